#include "sweep.h"

#include "gpu.h"
#include "pattern.h"
#include "timing.h"

#include <gc/group.h>
#include <gc/memory.h>

#include <stdlib.h>
#include <string.h>

/* One small call is too short for the clock. */
enum {
    SMALL_BYTES = 1024,
    SMALL_CALLS = 10
};

struct sweep {
    const bench_options *options;
    gc_task *task;
    gc_group *group;
    int rank, ranks;
    size_t send_blocks, recv_blocks, blocks; /* The last is the larger. */
    char *send, *recv;                       /* In place, `send` serves for both. */
    char *gpu_send, *gpu_recv;               /* Their twins, with --device gpu. */
    void *stream;
    double *samples;
    size_t shift; /* Of the inputs, so that no sample's result fits the next. */
    pattern input, reduced;
};

size_t sweep_count(const sweep *bench, size_t bytes)
{
    size_t count = bytes / gc_type_size(bench->options->type) / bench->blocks;
    return count || !bytes ? count : 1;
}

static gc_status make_buffer(const sweep *bench, size_t bytes, char **buffer)
{
    void *made = NULL;
    gc_status status = GC_OK;
    if (bench->options->mapped)
        status = gc_alloc(bench->task, bytes, &made);
    else if (!(made = malloc(bytes)))
        status = gc_set_error(GC_ERR_NOMEM, "out of memory for buffers of %zu bytes (--max-bytes)",
                              bench->options->max_bytes);
    *buffer = made;
    return status;
}

static void free_buffer(const sweep *bench, char *buffer)
{
    if (bench->options->mapped)
        gc_free(bench->task, buffer);
    else
        free(buffer);
}

/* How many ranks, from 0 on, this rank's result is reduced over. */
static int terms(const sweep *bench)
{
    gc_kind kind = bench->options->collective->kind;
    return kind == GC_SCAN             ? bench->rank + 1
           : kind == GC_EXCLUSIVE_SCAN ? bench->rank
                                       : bench->ranks;
}

void sweep_free(sweep *bench)
{
    if (!bench)
        return;
    free_buffer(bench, bench->send);
    free_buffer(bench, bench->recv);
    gpu_free(bench->gpu_send);
    gpu_free(bench->gpu_recv);
    free(bench->samples);
    free(bench);
}

static gc_status make_twins(sweep *bench, size_t send_bytes, size_t recv_bytes)
{
    gc_status status = gpu_open(bench->rank, &bench->stream);
    if (status == GC_OK)
        status = gpu_allocate(send_bytes, &bench->gpu_send);
    return status == GC_OK ? gpu_allocate(recv_bytes, &bench->gpu_recv) : status;
}

gc_status sweep_create(const bench_options *options, gc_task *task, gc_group *group, sweep **made)
{
    int ranks = gc_group_size(group);
    if (options->root >= ranks)
        return gc_set_error(GC_ERR_INVALID, "--root is %d, but the job's ranks are 0 to %d",
                            options->root, ranks - 1);
    sweep *bench = calloc(1, sizeof *bench);
    if (!bench)
        return gc_set_error(GC_ERR_NOMEM, "out of memory");
    bench->options = options;
    bench->task = task;
    bench->group = group;
    bench->rank = gc_group_rank(group);
    bench->ranks = ranks;
    bench->send_blocks = options->collective->send_blocks ? ranks : 1;
    bench->recv_blocks = options->collective->recv_blocks ? ranks : 1;
    bench->blocks = options->collective->send_blocks ? bench->send_blocks : bench->recv_blocks;

    size_t block_bytes = sweep_count(bench, options->max_bytes) * gc_type_size(options->type);
    size_t send_bytes = block_bytes * (options->in_place ? bench->blocks : bench->send_blocks) + 1;
    size_t recv_bytes = block_bytes * (options->in_place ? 0 : bench->recv_blocks) + 1;
    bench->samples = calloc(options->iterations, sizeof *bench->samples);
    gc_status status = bench->samples ? make_buffer(bench, send_bytes, &bench->send)
                                      : gc_set_error(GC_ERR_NOMEM, "out of memory");
    if (status == GC_OK)
        status = make_buffer(bench, recv_bytes, &bench->recv);
    if (status == GC_OK && options->on_gpu)
        status = make_twins(bench, send_bytes, recv_bytes);
    if (status != GC_OK) {
        sweep_free(bench);
        return status;
    }
    pattern_make(&bench->input, options->type, options->op, bench->rank, 1);
    if (terms(bench))
        pattern_make(&bench->reduced, options->type, options->op, 0, terms(bench));
    *made = bench;
    return GC_OK;
}

/* A buffer that this rank does not use is NULL. */
static gc_collective describe(const sweep *bench, size_t count, bool on_gpu)
{
    const bench_options *options = bench->options;
    char *send = on_gpu ? bench->gpu_send : bench->send,
         *recv = on_gpu ? bench->gpu_recv : bench->recv;
    if (options->in_place) {
        char *whole = send, *own = whole + bench->rank * count * gc_type_size(options->type);
        send = bench->send_blocks < bench->blocks ? own : whole;
        recv = bench->recv_blocks < bench->blocks ? own : whole;
    }
    bool root = bench->rank == options->root;
    return (gc_collective){.struct_size = sizeof(gc_collective),
                           .kind = options->collective->kind,
                           .root = options->root,
                           .send = root || !options->collective->root_sends ? send : NULL,
                           .recv = root || !options->collective->root_receives ? recv : NULL,
                           .count = count,
                           .type = options->type,
                           .op = options->op,
                           .memory = on_gpu ? GC_MEMORY_CUDA : GC_MEMORY_HOST,
                           .stream = bench->stream};
}

static void rewrite_buffers(sweep *bench, const gc_collective *call)
{
    bench->shift++;
    if (call->recv)
        memset(call->recv, 0xff, bench->recv_blocks * call->count * gc_type_size(call->type));
    if (call->send)
        pattern_fill(&bench->input, bench->shift, (void *)call->send,
                     bench->send_blocks * call->count);
}

static uint64_t count_wrong(const sweep *bench, const gc_collective *call)
{
    const operator_info *collective = bench->options->collective;
    if (!call->recv || !terms(bench))
        return 0;
    size_t start = bench->shift + (collective->send_blocks ? bench->rank * call->count : 0);
    if (collective->reduces)
        return pattern_count_wrong(&bench->reduced, start, call->recv, call->count);
    uint64_t wrong = 0;
    for (size_t block = 0; block < bench->recv_blocks; block++) {
        pattern sent;
        pattern_make(&sent, call->type, call->op, collective->root_sends ? call->root : (int)block,
                     1);
        const char *got = (char *)call->recv + block * call->count * sent.element_size;
        wrong += pattern_count_wrong(&sent, start, got, call->count);
    }
    return wrong;
}

static gc_status copy_buffers(const sweep *bench, const gc_collective *to,
                              const gc_collective *from)
{
    size_t block_bytes = to->count * gc_type_size(to->type);
    gc_status status =
        to->recv ? gpu_copy(to->recv, from->recv, bench->recv_blocks * block_bytes) : GC_OK;
    if (status == GC_OK && to->send)
        status = gpu_copy((void *)to->send, from->send, bench->send_blocks * block_bytes);
    return status;
}

/* As a program would: all are enqueued before any is waited for. */
static gc_status run_on_stream(gc_group *group, const gc_collective *call, int calls)
{
    gc_request *requests[SMALL_CALLS];
    gc_status status = GC_OK;
    int started = 0;
    while (started < calls && (status = gc_start(group, call, &requests[started])) == GC_OK)
        started++;
    for (int i = 0; i < started; i++) {
        gc_status ended = gc_wait(requests[i]);
        status = ended == GC_OK ? status : ended;
    }
    return status;
}

static gc_status take_sample(sweep *bench, const gc_collective *call, int calls, double *seconds)
{
    rewrite_buffers(bench, call);
    bool on_gpu = bench->options->on_gpu;
    gc_collective twin = describe(bench, call->count, on_gpu);
    gc_status status = on_gpu ? copy_buffers(bench, &twin, call) : GC_OK;
    if (status == GC_OK)
        status = gc_barrier(bench->group);
    struct timespec start = start_timing();
    if (on_gpu && status == GC_OK)
        status = run_on_stream(bench->group, &twin, calls);
    for (int i = 0; i < calls && !on_gpu && status == GC_OK; i++)
        status = gc_run(bench->group, call);
    *seconds = seconds_since(start) / calls;
    /* Nobody's rewriting may compete with a rank that is still being timed. */
    return status == GC_OK ? gc_barrier(bench->group) : status;
}

/* What the busiest link must carry, as a share of the size; the convention is nccl-tests'. */
static double bus_share(const sweep *bench)
{
    gc_kind kind = bench->options->collective->kind;
    if (kind == GC_BROADCAST || kind == GC_REDUCE || kind == GC_SCAN || kind == GC_EXCLUSIVE_SCAN)
        return 1;
    return (kind == GC_ALLREDUCE ? 2.0 : 1.0) * (bench->ranks - 1) / bench->ranks;
}

gc_status sweep_measure(sweep *bench, size_t count, sweep_row *row)
{
    const bench_options *options = bench->options;
    gc_collective call = describe(bench, count, false);
    *row = (sweep_row){.bytes = count * bench->blocks * gc_type_size(call.type), .count = count};
    int calls = row->bytes <= SMALL_BYTES || options->on_gpu ? SMALL_CALLS : 1,
        samples = options->iterations;

    gc_status status = GC_OK;
    for (int i = -options->warmup; i < samples && status == GC_OK; i++)
        status = take_sample(bench, &call, calls, &bench->samples[i < 0 ? 0 : i]);
    /* A call of its own is checked: repeated in place, a call changes its input. */
    double untimed;
    if (status == GC_OK)
        status = take_sample(bench, &call, 1, &untimed);
    gc_collective twin = describe(bench, count, options->on_gpu);
    if (status == GC_OK && options->on_gpu)
        status = copy_buffers(bench, &call, &twin);
    if (status != GC_OK)
        return status;

    uint64_t wrong = count_wrong(bench, &call);
    status = gc_allreduce(bench->group, &wrong, &row->wrong, 1, GC_UINT64, GC_SUM);
    if (status == GC_OK)
        status =
            gc_allreduce(bench->group, bench->samples, bench->samples, samples, GC_FLOAT64, GC_MAX);
    if (status != GC_OK)
        return status;
    /* The sum is the library's work too, and must not hide what this rank saw. */
    if (row->wrong < wrong)
        row->wrong = wrong;

    row->seconds = median(bench->samples, samples);
    row->algorithm_bandwidth = row->seconds > 0 ? (double)row->bytes / row->seconds : 0;
    row->bus_bandwidth = row->algorithm_bandwidth * bus_share(bench);
    return GC_OK;
}
