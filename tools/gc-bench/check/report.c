#include "report.h"

#include "../output.h"

#include <stdio.h>
#include <string.h>

enum {
    MOST_PAIRS_NAMED = 20, /* In the summary; the table has them all. */
    LABEL_SIZE = 192,
    TEXT_SIZE = 1024
};

static const char *const verdict_names[VERDICT_COUNT] = {"ok", "high-latency", "slow",
                                                         "unreachable", "lost"};

static const char *plural(int count)
{
    return count == 1 ? "" : "s";
}

static int count_tasks(const census *taken, int endpoint)
{
    int count = 0;
    for (int i = 0; i < taken->member_count; i++)
        count += taken->members[i].endpoint == endpoint;
    return count;
}

static const char *fate_of(const member *lost)
{
    return lost->state == GC_TASK_DEAD      ? "died"
           : lost->state == GC_TASK_EVICTED ? "was evicted"
                                            : "left";
}

/* The host's name, with the interface's where hosts have several. */
static const char *label(const census *taken, int endpoint, char text[LABEL_SIZE])
{
    const introduction *about = taken->about[endpoint];
    bool several = taken->plan.most > 1;
    snprintf(text, LABEL_SIZE, "%s%s%s", about->host, several ? "/" : "",
             several ? about->network.interface : "");
    return text;
}

static const char *explain(const census *taken, const pair_finding *pair, char text[TEXT_SIZE])
{
    const bool *connects = pair->figures.connects;
    char from[LABEL_SIZE], to[LABEL_SIZE];
    if (connects[0] != connects[1])
        snprintf(text, TEXT_SIZE, "%s cannot connect to %s: %s",
                 label(taken, pair->ends[connects[0]], from),
                 label(taken, pair->ends[connects[1]], to), pair->cause);
    else
        snprintf(text, TEXT_SIZE, "%s: %s",
                 connects[0] ? "they connect, but a transfer failed" : "neither can connect",
                 pair->cause);
    return text;
}

static int host_width(const census *taken)
{
    size_t width = strlen("# host");
    for (int i = 0; i < taken->endpoints; i++)
        if (strlen(taken->about[i]->host) > width)
            width = strlen(taken->about[i]->host);
    return (int)width;
}

void report_hosts(const census *taken)
{
    const round_robin *plan = &taken->plan;
    printf("# network check, %d host%s, %d task%s, %d round%s\n", plan->hosts, plural(plan->hosts),
           taken->member_count, plural(taken->member_count), plan->rounds, plural(plan->rounds));
    for (int i = 0; i < taken->endpoints; i++) {
        const gc_network_info *network = &taken->about[i]->network;
        int tasks = count_tasks(taken, i);
        printf("# %s: %d task%s on %s, address %s, provider %s; task %d measures\n",
               taken->about[i]->host, tasks, plural(tasks), network->interface, network->address,
               network->provider, taken->tasks[i]);
    }
    fflush(stdout);
}

static void print_pair(const census *taken, const pair_finding *pair, int width)
{
    const introduction *a = taken->about[pair->ends[0]], *b = taken->about[pair->ends[1]];
    char provider[2 * sizeof a->network.provider];
    bool differ = strcmp(a->network.provider, b->network.provider) != 0;
    snprintf(provider, sizeof provider, "%s%s%s", a->network.provider, differ ? "/" : "",
             differ ? b->network.provider : "");
    printf("%-*s %-9s %-*s %-9s %-8s", width, a->host, a->network.interface, width, b->host,
           b->network.interface, provider);
    const pair_figures *figures = &pair->figures;
    if (figures->measured)
        printf(" %12.1f %#11.4g %#11.4g", figures->latency * 1e6, figures->bandwidth[0] / 1e9,
               figures->bandwidth[1] / 1e9);
    else
        printf(" %12s %11s %11s", "-", "-", "-");
    printf("  %s\n", verdict_names[pair->verdict]);
}

static void print_table(const census *taken, const findings *found)
{
    int width = host_width(taken);
    printf("%-*s %-9s %-*s %-9s %-8s %12s %11s %11s  %s\n", width, "# host", "interface", width,
           "peer", "interface", "provider", "latency (us)", "to (GB/s)", "from (GB/s)", "verdict");
    for (int i = 0; i < found->pair_count; i++)
        print_pair(taken, &found->pairs[i], width);

    printf("# %d pair%s", found->pair_count, plural(found->pair_count));
    for (int kind = 0; kind < VERDICT_COUNT; kind++)
        if (found->counts[kind])
            printf(", %d %s", found->counts[kind], verdict_names[kind]);
    if (found->usual_bandwidth > 0)
        printf("; the usual figures are %.1f us and %#.4g GB/s", found->usual_latency * 1e6,
               found->usual_bandwidth / 1e9);
    printf("\n");
}

static void name_blamed(const census *taken, const findings *found, int endpoint)
{
    char name[LABEL_SIZE], text[TEXT_SIZE];
    printf("# %s: %s, with every other host", verdict_names[found->blame[endpoint]],
           label(taken, endpoint, name));
    for (int i = 0; i < found->pair_count && found->blame[endpoint] == VERDICT_UNREACHABLE; i++) {
        const pair_finding *pair = &found->pairs[i];
        if (pair->cause && (pair->ends[0] == endpoint || pair->ends[1] == endpoint)) {
            printf("; %s", explain(taken, pair, text));
            break;
        }
    }
    printf("\n");
}

static void name_bad_pairs(const census *taken, const findings *found, verdict kind)
{
    for (int i = 0; i < taken->endpoints; i++)
        if (found->blame[i] == kind)
            name_blamed(taken, found, i);
    int count = 0;
    for (int i = 0; i < found->pair_count; i++) {
        const pair_finding *pair = &found->pairs[i];
        if (pair->verdict != kind || is_explained(found, pair) || ++count > MOST_PAIRS_NAMED)
            continue;
        char a[LABEL_SIZE], b[LABEL_SIZE], text[TEXT_SIZE];
        printf("# %s: %s and %s%s%s\n", verdict_names[kind], label(taken, pair->ends[0], a),
               label(taken, pair->ends[1], b), pair->cause ? "; " : "",
               pair->cause ? explain(taken, pair, text) : "");
    }
    if (count > MOST_PAIRS_NAMED)
        printf("# %s: %d more\n", verdict_names[kind], count - MOST_PAIRS_NAMED);
}

void report_pairs(const census *taken, const findings *found)
{
    if (found->pair_count)
        print_table(taken, found);
    else
        printf("# there is only one host, and so no network to check\n");
    for (verdict kind = VERDICT_HIGH_LATENCY; kind <= VERDICT_UNREACHABLE; kind++)
        name_bad_pairs(taken, found, kind);
    for (const member *each = taken->members; each < taken->members + taken->member_count; each++)
        if (each->state != GC_TASK_RUNNING)
            printf("# lost: task %d, on %s, %s\n", each->task,
                   each->endpoint < 0 ? "an unknown host" : each->said.host, fate_of(each));
}

static json_t *figure(bool is_known, double value)
{
    return is_known ? json_real(value) : json_null();
}

static json_t *endpoint_json(const census *taken, const findings *found, int endpoint)
{
    const introduction *about = taken->about[endpoint];
    verdict blame = found->blame[endpoint];
    return json_pack("{ss ss ss ss si si ss?}", "host", about->host, "interface",
                     about->network.interface, "address", about->network.address, "provider",
                     about->network.provider, "tasks", count_tasks(taken, endpoint), "task",
                     taken->tasks[endpoint], "blame", blame ? verdict_names[blame] : NULL);
}

static json_t *pair_json(const census *taken, const pair_finding *pair)
{
    const introduction *a = taken->about[pair->ends[0]], *b = taken->about[pair->ends[1]];
    const pair_figures *figures = &pair->figures;
    char text[TEXT_SIZE];
    /* The cause is left out if it is not UTF-8. */
    return json_pack("{ss ss ss ss ss ss so so so ss so*}", "host", a->host, "interface",
                     a->network.interface, "provider", a->network.provider, "peer", b->host,
                     "peer_interface", b->network.interface, "peer_provider", b->network.provider,
                     "latency_us", figure(figures->measured, figures->latency * 1e6), "to_gb_s",
                     figure(figures->measured, figures->bandwidth[0] / 1e9), "from_gb_s",
                     figure(figures->measured, figures->bandwidth[1] / 1e9), "verdict",
                     verdict_names[pair->verdict], "cause",
                     pair->cause ? json_string(explain(taken, pair, text)) : NULL);
}

gc_status report_json(const census *taken, const findings *found, bool passed)
{
    json_t *interfaces = json_array(), *results = json_array(), *lost = json_array();
    int failed = 0;
    for (int i = 0; i < taken->endpoints; i++)
        failed |= json_array_append_new(interfaces, endpoint_json(taken, found, i));
    for (int i = 0; i < found->pair_count; i++)
        failed |= json_array_append_new(results, pair_json(taken, &found->pairs[i]));
    for (const member *each = taken->members; each < taken->members + taken->member_count; each++)
        if (each->state != GC_TASK_RUNNING)
            failed |=
                json_array_append_new(lost, json_pack("{si ss? ss}", "task", each->task, "host",
                                                      each->endpoint < 0 ? NULL : each->said.host,
                                                      "fate", fate_of(each)));
    bool any = found->usual_bandwidth > 0;
    json_t *report =
        json_pack("{si si so so so so so sb}", "hosts", taken->plan.hosts, "ranks",
                  taken->member_count, "interfaces", interfaces, "results", results,
                  "usual_latency_us", figure(any, found->usual_latency * 1e6), "usual_gb_s",
                  figure(any, found->usual_bandwidth / 1e9), "lost", lost, "passed", passed);
    return output_json(report, !failed);
}
