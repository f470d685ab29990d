#include "options.h"

#include "../arguments.h"

#include <argp.h>
#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    OPTION_JSON = 256,
    OPTION_IN_PLACE,
    OPTION_MAPPED,
    OPTION_DEVICE,
    OPTION_CHECK_NETWORK,
    OPTION_TIMEOUT,
    OPTION_MIN_BANDWIDTH,
    CHECK_GROUP = 4,
    MAX_TIMEOUT = 60,
    MAX_GB_S = 1000,
    MAX_ITERATIONS = 10000000,
    DEFAULT_MIN_BYTES = 32,
    DEFAULT_MAX_BYTES = 32 << 20
};

static const operator_info operators[] = {
    {"allreduce", GC_ALLREDUCE, .reduces = true},
    {"broadcast", GC_BROADCAST, .root_sends = true},
    {"reduce", GC_REDUCE, .reduces = true, .root_receives = true},
    {"reduce-scatter", GC_REDUCE_SCATTER, .reduces = true, .send_blocks = true},
    {"allgather", GC_ALLGATHER, .recv_blocks = true},
    {"gather", GC_GATHER, .recv_blocks = true, .root_receives = true},
    {"scatter", GC_SCATTER, .send_blocks = true, .root_sends = true},
    {"alltoall", GC_ALLTOALL, .send_blocks = true, .recv_blocks = true},
    {"barrier", GC_BARRIER, .reduces = false},
    {"scan", GC_SCAN, .reduces = true},
    {"exclusive-scan", GC_EXCLUSIVE_SCAN, .reduces = true},
};

static const struct argp_option known[] = {
    {"min-bytes", 'b', "SIZE", 0, "The first size; K, M and G are powers of 1024 (32)", 1},
    {"max-bytes", 'e', "SIZE", 0, "The largest size (32M)", 1},
    {"factor", 'f', "N", 0, "Multiplies the size at each step (2)", 1},
    {"operator", 'O', "NAME", 0,
     "allreduce (the default), broadcast, reduce, reduce-scatter, allgather, gather, scatter, "
     "alltoall, barrier, scan or exclusive-scan",
     2},
    {"type", 'd', "NAME", 0,
     "int8 to int64, uint8 to uint64, float16, bfloat16, float32 (the default) or float64", 2},
    {"op", 'o', "NAME", 0, "sum (the default), prod, min, max, avg, and, or or xor", 2},
    {"root", 'r', "RANK", 0, "The root, where there is one (0)", 2},
    {"in-place", OPTION_IN_PLACE, NULL, 0, "Send and receive in one buffer", 2},
    {"mapped", OPTION_MAPPED, NULL, 0, "Take the buffers from gc_alloc, not malloc", 2},
    {"device", OPTION_DEVICE, "NAME", 0, "Where the buffers are: cpu (the default) or gpu", 2},
    {"iterations", 'n', "N", 0, "Timed samples of each size (20)", 3},
    {"warmup", 'w', "N", 0, "Samples before those (5)", 3},
    {"json", OPTION_JSON, NULL, 0, "Print one JSON object instead of a table", 3},
    {"check-network", OPTION_CHECK_NETWORK, NULL, 0,
     "Instead, measure the latency and bandwidth of each pair of hosts, and name those that are "
     "slow or unreachable",
     CHECK_GROUP},
    {"timeout", OPTION_TIMEOUT, "SECONDS", 0,
     "How long a pair may be silent before it counts as unreachable (5)", CHECK_GROUP + 1},
    {"min-bandwidth", OPTION_MIN_BANDWIDTH, "GB/S", 0,
     "Fail the check if a pair is slower; without it, only unreachable pairs and lost tasks do",
     CHECK_GROUP + 1},
    {0},
};

static size_t parse_size(struct argp_state *state, const char *option, const char *text)
{
    static const char units[] = "KMG";
    char *end;
    unsigned long long number = strtoull(text, &end, 10);
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    int shift = unit ? 10 * (int)(unit - units + 1) : 0;
    if (!isdigit((unsigned char)*text) || end[unit != NULL])
        argp_error(state, "%s is \"%s\", but must be a size such as 8, 64K, 16M or 1G", option,
                   text);
    if (number > (size_t)PTRDIFF_MAX >> shift)
        argp_error(state, "%s is \"%s\", which no memory can hold", option, text);
    return (size_t)number << shift;
}

static double parse_positive(struct argp_state *state, const char *option, const char *text,
                             int most)
{
    char *end;
    double number = strtod(text, &end);
    if (*end || !(number > 0 && number <= most))
        argp_error(state, "%s is \"%s\", but must be a number above 0 and up to %d", option, text,
                   most);
    return number;
}

/* Each names the choices from 1 up, and gives NULL after the last. */
typedef const char *choice_fn(uint64_t number);

static const char *operator_choice(uint64_t number)
{
    return number <= sizeof operators / sizeof *operators ? operators[number - 1].name : NULL;
}

static const char *op_choice(uint64_t number)
{
    return gc_op_name((const gc_op *)(uintptr_t)number);
}

static const char *device_choice(uint64_t number)
{
    return number == 1 ? "cpu" : number == 2 ? "gpu" : NULL;
}

static uint64_t parse_choice(struct argp_state *state, const char *option, const char *text,
                             choice_fn *choice)
{
    char choices[256] = "";
    for (uint64_t number = 1; choice(number); number++) {
        if (strcmp(text, choice(number)) == 0)
            return number;
        size_t used = strlen(choices);
        snprintf(choices + used, sizeof choices - used, "%s%s", used ? ", " : "", choice(number));
    }
    argp_error(state, "%s is \"%s\", but must be one of: %s", option, text, choices);
    return 1;
}

/* A bound that was not given moves aside for one that was. */
static void settle_sizes(struct argp_state *state, bench_options *options)
{
    if (options->min_bytes == SIZE_MAX)
        options->min_bytes =
            options->max_bytes < DEFAULT_MIN_BYTES ? options->max_bytes : DEFAULT_MIN_BYTES;
    if (options->max_bytes == SIZE_MAX)
        options->max_bytes =
            options->min_bytes > DEFAULT_MAX_BYTES ? options->min_bytes : DEFAULT_MAX_BYTES;
    if (options->min_bytes > options->max_bytes)
        argp_error(state, "--min-bytes is above --max-bytes");
    if (options->collective->kind == GC_BARRIER)
        options->min_bytes = options->max_bytes = 0;
}

/* An option of the other mode would be ignored, which its user would not notice. */
static void check_mode(struct argp_state *state, const bench_options *options, int key)
{
    static const char *given[2]; /* One of the sweep's, and one of the check's. */
    for (const struct argp_option *each = known; each->name; each++)
        if (each->key == key && key != OPTION_JSON)
            given[each->group >= CHECK_GROUP] = each->name;
    const char *stray = given[!options->checks_network];
    if (key == ARGP_KEY_END && stray)
        argp_error(state, "--%s %s --check-network", stray,
                   options->checks_network ? "cannot go with" : "needs");
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    bench_options *options = state->input;
    check_mode(state, options, key);
    switch (key) {
    case 'b':
        options->min_bytes = parse_size(state, "--min-bytes", text);
        return 0;
    case 'e':
        options->max_bytes = parse_size(state, "--max-bytes", text);
        return 0;
    case 'f':
        options->factor = parse_integer(state, "--factor", text, 2, INT_MAX);
        return 0;
    case 'O':
        options->collective =
            &operators[parse_choice(state, "--operator", text, operator_choice) - 1];
        return 0;
    case 'd':
        options->type = parse_choice(state, "--type", text, gc_type_name);
        return 0;
    case 'o':
        options->op = (const gc_op *)(uintptr_t)parse_choice(state, "--op", text, op_choice);
        return 0;
    case 'r':
        options->root = parse_integer(state, "--root", text, 0, INT_MAX);
        return 0;
    case 'n':
        options->iterations = parse_integer(state, "--iterations", text, 1, MAX_ITERATIONS);
        return 0;
    case 'w':
        options->warmup = parse_integer(state, "--warmup", text, 0, MAX_ITERATIONS);
        return 0;
    case OPTION_IN_PLACE:
        options->in_place = true;
        return 0;
    case OPTION_MAPPED:
        options->mapped = true;
        return 0;
    case OPTION_DEVICE:
        options->on_gpu = parse_choice(state, "--device", text, device_choice) == 2;
        return 0;
    case OPTION_JSON:
        options->json = true;
        return 0;
    case OPTION_CHECK_NETWORK:
        options->checks_network = true;
        return 0;
    case OPTION_TIMEOUT:
        options->timeout = parse_positive(state, "--timeout", text, MAX_TIMEOUT);
        return 0;
    case OPTION_MIN_BANDWIDTH:
        options->min_bandwidth = 1e9 * parse_positive(state, "--min-bandwidth", text, MAX_GB_S);
        return 0;
    case ARGP_KEY_END:
        if (options->mapped && options->on_gpu)
            argp_error(state, "--mapped is host memory, and cannot go with --device gpu");
        settle_sizes(state, options);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

bench_options parse_options(int argc, char **argv)
{
    static const struct argp parser = {
        .options = known,
        .parser = parse_option,
        .doc = "Times a collective over a range of sizes, and checks its results; or checks a "
               "cluster's network before a job.\v"
               "Examples:\n  gcrun -n 4 gc-bench -b 8 -e 128M -f 2\n"
               "  mpirun --map-by ppr:1:node gc-bench --check-network"};
    bench_options options = {.min_bytes = SIZE_MAX,
                             .max_bytes = SIZE_MAX,
                             .factor = 2,
                             .collective = &operators[0],
                             .type = GC_FLOAT32,
                             .op = GC_SUM,
                             .iterations = 20,
                             .warmup = 5,
                             .timeout = 5};
    argp_program_version_hook = print_version;
    argp_err_exit_status = 2;
    argp_parse(&parser, argc, argv, 0, NULL, &options);
    return options;
}
