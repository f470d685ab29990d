#include "check.h"

#include "../output.h"
#include "notes.h"
#include "report.h"
#include "survey.h"

#include <err.h>
#include <math.h>
#include <stdlib.h>

/* A host that cannot reach the driver is named only when the others stop waiting for it. */
#define START_SECONDS 60

gc_status check_join(gc_task **task)
{
    /* Failover makes a job elastic, and that would evict one end of each unreachable pair. */
    unsetenv("GC_FAILOVER");
    /* As gcrun does. A task opens many endpoints at once, and each would take 16 MB. */
    setenv("FI_TCP_MAX_RX_SIZE", "1024", 0);
    const char *timeout = getenv("GC_TIMEOUT");
    gc_task_options options = {.struct_size = sizeof options,
                               .timeout = timeout && *timeout ? 0 : START_SECONDS};
    return gc_task_join(&options, task);
}

static int by_ends(const void *left, const void *right)
{
    const int *a = ((const pair_finding *)left)->ends, *b = ((const pair_finding *)right)->ends;
    return a[0] != b[0] ? a[0] - b[0] : a[1] - b[1];
}

static gc_status conclude(const bench_options *options, gc_task *task, census *taken,
                          findings *found, bool *passed)
{
    int lost = 0;
    for (member *each = taken->members; each < taken->members + taken->member_count; each++) {
        gc_status status = gc_task_peer_state(task, each->task, &each->state);
        if (status != GC_OK)
            return status;
        lost += each->state != GC_TASK_RUNNING;
    }
    found->hosts = taken->plan.hosts;
    found->endpoints = taken->endpoints;
    if (found->pairs)
        qsort(found->pairs, found->pair_count, sizeof *found->pairs, by_ends);
    if (!judge(found, options->min_bandwidth))
        return gc_set_error(GC_ERR_NOMEM, "out of memory");
    int unreachable = found->counts[VERDICT_UNREACHABLE];
    *passed = !unreachable && !lost && !found->too_slow;

    gc_status status = GC_OK;
    if (options->json)
        status = report_json(taken, found, *passed);
    else
        report_pairs(taken, found);
    if (status == GC_OK)
        status = output_flush();
    if (unreachable)
        warnx("unreachable pairs: %d", unreachable);
    if (lost)
        warnx("lost tasks: %d", lost);
    if (found->too_slow)
        warnx("pairs under --min-bandwidth: %d", found->too_slow);
    return status;
}

/* A task that exits with a failure ends the job, so the others wait until the report is out. */
static gc_status share_outcome(gc_task *task, const census *taken, bool *passed)
{
    if (gc_task_self(task) != taken->reporter)
        return note_receive(task, taken->reporter, INFINITY, passed, sizeof *passed);
    gc_status status = GC_OK;
    for (int i = 0; i < taken->member_count && status == GC_OK; i++)
        if (taken->members[i].task != taken->reporter)
            status = note_send(task, taken->members[i].task, passed, sizeof *passed);
    return status;
}

gc_status check_network(const bench_options *options, gc_task *task, gc_group *world, bool *passed)
{
    bool reports = gc_group_rank(world) == 0;
    census taken;
    findings found = {0};
    gc_status status = census_take(task, world, &taken);
    if (status == GC_OK && reports && !options->json)
        report_hosts(&taken);
    if (status == GC_OK && taken.own >= 0)
        status = survey_run(task, &taken, options->timeout, &found);
    if (status == GC_OK && reports)
        status = conclude(options, task, &taken, &found, passed);
    if (status == GC_OK)
        status = share_outcome(task, &taken, passed);
    findings_release(&found);
    census_release(&taken);
    return status;
}
