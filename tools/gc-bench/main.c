/* gc-bench: sweeps the sizes or checks the network, and reports from rank 0. */
#include "check/check.h"
#include "output.h"
#include "sweep.h"

#include <gc/groupcomm.h>

#include <err.h>
#include <inttypes.h>

enum {
    MAX_ROWS = 65 /* Zero, then at most one for each bit of a size. */
};

static bool has_root(const bench_options *options)
{
    return options->collective->root_sends || options->collective->root_receives;
}

static void print_heading(const bench_options *options, int ranks)
{
    printf("# %s, %d rank%s", options->collective->name, ranks, ranks == 1 ? "" : "s");
    if (options->collective->kind != GC_BARRIER)
        printf(", %s", gc_type_name(options->type));
    if (options->collective->reduces)
        printf(" %s", gc_op_name(options->op));
    if (has_root(options))
        printf(", root %d", options->root);
    if (options->mapped)
        printf(", mapped");
    if (options->on_gpu)
        printf(", on GPUs");
    printf("%s; the slowest rank's time, median of %d\n", options->in_place ? ", in place" : "",
           options->iterations);
    printf("#%11s %12s %12s %12s %12s %8s\n", "size (B)", "count", "time (us)", "algbw (GB/s)",
           "busbw (GB/s)", "wrong");
}

static void print_row(const sweep_row *row)
{
    printf("%12zu %12zu %12.3f %12.3f %12.3f %8" PRIu64 "\n", row->bytes, row->count,
           row->seconds * 1e6, row->algorithm_bandwidth / 1e9, row->bus_bandwidth / 1e9,
           row->wrong);
    fflush(stdout);
}

static gc_status print_json(const bench_options *options, int ranks, const sweep_row *rows,
                            int row_count, uint64_t wrong)
{
    json_t *results = json_array();
    int failed = 0;
    for (const sweep_row *row = rows; row < rows + row_count; row++)
        failed |= json_array_append_new(
            results, json_pack("{sI sI sf sf sf sI}", "bytes", (json_int_t)row->bytes, "count",
                               (json_int_t)row->count, "time_us", row->seconds * 1e6, "algbw_gb_s",
                               row->algorithm_bandwidth / 1e9, "busbw_gb_s",
                               row->bus_bandwidth / 1e9, "wrong", (json_int_t)row->wrong));
    json_t *report = json_pack(
        "{ss si ss* ss* so* sb sb ss si so sI}", "operator", options->collective->name, "ranks",
        ranks, "type", options->collective->kind == GC_BARRIER ? NULL : gc_type_name(options->type),
        "op", options->collective->reduces ? gc_op_name(options->op) : NULL, "root",
        has_root(options) ? json_integer(options->root) : NULL, "in_place", options->in_place,
        "mapped", options->mapped, "device", options->on_gpu ? "gpu" : "cpu", "iterations",
        options->iterations, "results", results, "wrong", (json_int_t)wrong);
    return output_json(report, !failed);
}

static gc_status run(const bench_options *options, gc_group *world, sweep *bench, uint64_t *wrong)
{
    bool reports = gc_group_rank(world) == 0;
    sweep_row rows[MAX_ROWS];
    int row_count = 0;
    for (size_t bytes = options->min_bytes;; bytes = bytes ? bytes * options->factor : 1) {
        size_t count = sweep_count(bench, bytes);
        if (row_count == 0 || count != rows[row_count - 1].count) {
            sweep_row *row = &rows[row_count++];
            gc_status status = sweep_measure(bench, count, row);
            if (status != GC_OK)
                return status;
            *wrong += row->wrong;
            if (reports && !options->json && row_count == 1)
                print_heading(options, gc_group_size(world));
            if (reports && !options->json)
                print_row(row);
        }
        if (bytes == options->max_bytes || bytes > options->max_bytes / options->factor)
            break;
    }
    gc_status status = GC_OK;
    if (reports && options->json)
        status = print_json(options, gc_group_size(world), rows, row_count, *wrong);
    if (status == GC_OK)
        status = output_flush();
    /* A rank that exits with a failure ends the job, so the report has to be out first. */
    return status == GC_OK ? gc_barrier(world) : status;
}

int main(int argc, char **argv)
{
    bench_options options = parse_options(argc, argv);
    gc_task *task = NULL;
    gc_group *world = NULL;
    sweep *bench = NULL;
    uint64_t wrong = 0;
    bool passed = true;

    gc_status status = options.checks_network ? check_join(&task) : gc_task_join(NULL, &task);
    if (status == GC_OK)
        status = gc_task_group(task, "world", &world);
    if (status == GC_OK)
        status = options.checks_network ? check_network(&options, task, world, &passed)
                                        : sweep_create(&options, task, world, &bench);
    if (bench)
        status = run(&options, world, bench, &wrong);
    if (status != GC_OK)
        warnx("%s", gc_last_error());
    else if (wrong)
        warnx("wrong elements: %" PRIu64, wrong);

    sweep_free(bench);
    if (gc_task_leave(task) != GC_OK && status == GC_OK)
        errx(1, "%s", gc_last_error());
    return status != GC_OK || wrong || !passed;
}
