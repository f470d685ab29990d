/* gc-info: describes this build and its settings, or draws a topology. */
#include "../arguments.h"
#include "base/settings.h"
#include "network.h"
#include "operators/select.h"
#include "reduce/reducer.h"
#include "topology/tree.h"

#include <argp.h>
#include <errno.h>
#include <error.h>
#include <gc/task.h>
#include <stdlib.h>
#include <string.h>

typedef struct options {
    const char *topology;
    int ranks;
    int fanout;
    bool graphviz;
    gc_tree tree;
} options;

enum {
    KEY_TOPOLOGY = 256,
    KEY_FANOUT,
    KEY_GRAPHVIZ,
    MAX_RANKS = 65536
};

static const struct argp_option table[] = {
    {"topology", KEY_TOPOLOGY, "KIND", 0, "Print a topology: flat, tree or binomial", 1},
    {"ranks", 'n', "N", 0, "The number of its ranks", 2},
    {"fanout", KEY_FANOUT, "K", 0, "The children of each node of a tree (2)", 3},
    {"graphviz", KEY_GRAPHVIZ, NULL, 0, "Print it in Graphviz's DOT language", 4},
    {0}};

static void choose_tree(struct argp_state *state, options *given)
{
    gc_topology kind = GC_TOPOLOGY_AUTO;
    if (strcmp(given->topology, "flat") == 0)
        kind = GC_TOPOLOGY_FLAT;
    else if (strcmp(given->topology, "tree") == 0)
        kind = GC_TOPOLOGY_TREE;
    else if (strcmp(given->topology, "binomial") != 0)
        argp_error(state, "--topology is \"%s\", but must be flat, tree or binomial",
                   given->topology);
    if (!given->ranks)
        argp_error(state, "say how many ranks with -n N");
    if (given->fanout && kind != GC_TOPOLOGY_TREE)
        argp_error(state, "only a tree has a --fanout");
    given->tree = gc_tree_of(kind, given->fanout ? given->fanout : 2, given->ranks);
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    options *given = state->input;
    switch (key) {
    case KEY_TOPOLOGY:
        given->topology = text;
        return 0;
    case 'n':
        given->ranks = parse_integer(state, "-n", text, 1, MAX_RANKS);
        return 0;
    case KEY_FANOUT:
        given->fanout = parse_integer(state, "--fanout", text, 1, MAX_RANKS);
        return 0;
    case KEY_GRAPHVIZ:
        given->graphviz = true;
        return 0;
    case ARGP_KEY_END:
        if (given->topology)
            choose_tree(state, given);
        else if (given->ranks || given->fanout || given->graphviz)
            argp_error(state, "-n, --fanout and --graphviz need --topology");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static void print_build(void)
{
    printf("version     %s\n", gc_version());
    printf("transports  shared memory\n");
    print_network();
    printf("kernels     %s\n", gc_kernels_name());
    printf("algorithms ");
    for (const char *const *name = gc_algorithm_names; *name; name++)
        printf(" %s", *name);
    printf("\n");
}

static void print_settings(void)
{
    printf("\n%-21s %-16s %s\n", "setting", "value", "meaning");
    for (gc_setting setting = 0; setting < GC_SETTING_COUNT; setting++) {
        const gc_setting_info *info = &gc_settings[setting];
        const char *value = gc_setting_text(setting);
        printf("%-21s %-16s %s", info->name,
               !value         ? "(unset)"
               : info->secret ? "(hidden)"
                              : value,
               info->meaning);
        if (value && info->fallback && strcmp(value, info->fallback) != 0)
            printf(" (default: %s)", info->fallback);
        printf("\n");
    }
}

static void print_table(gc_tree tree)
{
    printf(" rank  parent  children\n");
    for (int rank = 0; rank < tree.size; rank++) {
        if (rank == 0)
            printf("%5d %7s", rank, "-");
        else
            printf("%5d %7d", rank, gc_tree_parent(tree, rank));
        for (int i = 0, child; (child = gc_tree_child(tree, rank, i)) >= 0; i++)
            printf("%s %d", i ? "" : " ", child);
        printf("\n");
    }
}

static void print_graphviz(const char *name, gc_tree tree)
{
    printf("digraph %s {\n    0;\n", name);
    for (int rank = 1; rank < tree.size; rank++)
        printf("    %d -> %d;\n", gc_tree_parent(tree, rank), rank);
    printf("}\n");
}

int main(int argc, char **argv)
{
    const struct argp parser = {
        .options = table,
        .parser = parse_option,
        .doc = "Prints groupcomm's version, transports, CPU kernels, algorithms and settings; or, "
               "with --topology, how a group's ranks are linked."};
    options given = {0};
    argp_program_version_hook = print_version;
    argp_parse(&parser, argc, argv, 0, NULL, &given);
    if (gc_check_settings() != GC_OK)
        error(0, 0, "warning: %s", gc_last_error());

    if (!given.topology) {
        print_build();
        print_settings();
    } else if (given.graphviz) {
        print_graphviz(given.topology, given.tree);
    } else {
        print_table(given.tree);
    }
    if (fflush(stdout) != 0 || ferror(stdout))
        error(EXIT_FAILURE, errno, "cannot write the output");
    return EXIT_SUCCESS;
}
