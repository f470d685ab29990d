#include "ml/context/context.h"

#include "base/error.h"
#include "base/sized.h"
#include "ml/context/blas_threads.h"
#include "ml/context/gpu.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Zeroed, it is a new context. */
struct gc_context {
    gc_mode mode;
    gc_device gpu;
    gc_solver solver;
    bool seeded;
    gc_draw stream;
    gc_session *sessions[1 + GC_MAX_GPUS]; /* The CPU's comes first. */
};

static _Thread_local gc_context thread_default;

#define OR_DEFAULT(context) ((context) ? (context) : &thread_default)

static void close_sessions(void *closed)
{
    gc_context *context = closed;
    for (int i = 0; i <= GC_MAX_GPUS; i++) {
        gc_session *session = context->sessions[i];
        if (!session)
            continue;
        session->ops->close(session);
        gc_buffer_release(&session->workspace);
        free(session);
        context->sessions[i] = NULL;
    }
}

static pthread_key_t thread_exit;
static int thread_exit_error;

static void create_thread_exit(void)
{
    thread_exit_error = pthread_key_create(&thread_exit, close_sessions);
}

static gc_status close_at_thread_exit(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_thread_exit);
    if (thread_exit_error || pthread_setspecific(thread_exit, &thread_default))
        return gc_fail(GC_ERR_SYSTEM, "the process has run out of thread-specific keys");
    return GC_OK;
}

static gc_status open_session(gc_context *context, gc_device device)
{
    const gc_device_ops *ops = &gc_cpu_device;
    if (device != GC_DEVICE_CPU)
        GC_TRY(gc_gpu_ops(device, &ops));
    if (context == &thread_default)
        GC_TRY(close_at_thread_exit());

    gc_session *session = malloc(sizeof *session);
    if (!session)
        return gc_fail_memory();
    *session = (gc_session){.ops = ops, .device = device};
    gc_status status = ops->open(session);
    if (status == GC_OK)
        context->sessions[device + 1] = session;
    else
        free(session);
    return status;
}

gc_status gc_context_session(gc_context *context, gc_device device, gc_session **session)
{
    context = OR_DEFAULT(context);
    if (device < GC_DEVICE_CPU || device >= GC_MAX_GPUS || !context->sessions[device + 1])
        GC_TRY(open_session(context, device));
    *session = context->sessions[device + 1];
    return GC_OK;
}

gc_status gc_context_create(gc_context **context)
{
    GC_REQUIRE(context);
    gc_context *created = calloc(1, sizeof *created);
    if (!created)
        return gc_fail_memory();
    *context = created;
    return GC_OK;
}

gc_status gc_context_inherit(gc_context *parent, gc_context **context)
{
    GC_REQUIRE(context);
    parent = OR_DEFAULT(parent);
    uint32_t seed[2];
    GC_TRY(gc_context_random(parent, seed, 2));
    GC_TRY(gc_context_create(context));
    (*context)->mode = parent->mode;
    (*context)->gpu = parent->gpu;
    (*context)->solver = parent->solver;
    gc_context_set_seed(*context, (uint64_t)seed[1] << 32 | seed[0]);
    return GC_OK;
}

void gc_context_free(gc_context *context)
{
    if (context)
        close_sessions(context);
    free(context);
}

gc_mode gc_context_mode(const gc_context *context)
{
    return OR_DEFAULT(context)->mode;
}

gc_status gc_context_set_mode(gc_context *context, gc_mode mode)
{
    context = OR_DEFAULT(context);
    if (mode != GC_MODE_CPU && mode != GC_MODE_GPU)
        return gc_fail_invalid("%d is not a gc_mode", mode);
    if (mode == GC_MODE_GPU)
        GC_TRY(gc_context_set_device(context, context->gpu));
    context->mode = mode;
    return GC_OK;
}

gc_device gc_context_device(const gc_context *context)
{
    return OR_DEFAULT(context)->gpu;
}

gc_status gc_context_set_device(gc_context *context, gc_device device)
{
    if (device < 0)
        return gc_fail_invalid("%d is no GPU; gc_context_set_mode() chooses the CPU", device);
    gc_session *session;
    GC_TRY(gc_context_session(context, device, &session));
    OR_DEFAULT(context)->gpu = device;
    return GC_OK;
}

gc_device gc_context_default_device(const gc_context *context)
{
    return gc_context_mode(context) == GC_MODE_GPU ? gc_context_device(context) : GC_DEVICE_CPU;
}

gc_status gc_context_stream(gc_context *context, gc_device device, void **stream)
{
    GC_REQUIRE(stream);
    gc_session *session;
    GC_TRY(gc_context_session(context, device, &session));
    *stream = session->stream;
    return GC_OK;
}

gc_status gc_context_synchronize(gc_context *context)
{
    context = OR_DEFAULT(context);
    for (int i = 0; i <= GC_MAX_GPUS; i++)
        if (context->sessions[i])
            GC_TRY(context->sessions[i]->ops->synchronize(context->sessions[i]));
    return GC_OK;
}

void gc_context_set_seed(gc_context *context, uint64_t seed)
{
    context = OR_DEFAULT(context);
    context->stream = (gc_draw){.seed = seed};
    context->seeded = true;
}

gc_status gc_context_draw(gc_context *context, size_t words, gc_draw *draw)
{
    context = OR_DEFAULT(context);
    if (!context->seeded) {
        uint64_t seed;
        if (getentropy(&seed, sizeof seed) != 0)
            return gc_fail(GC_ERR_SYSTEM, "the system gives no random seed: %s", strerror(errno));
        gc_context_set_seed(context, seed);
    }
    *draw = context->stream;
    context->stream.position += gc_draw_blocks(words);
    return GC_OK;
}

gc_status gc_context_random_state(gc_context *context, gc_random_state *state)
{
    gc_draw draw;
    GC_TRY(gc_context_draw(context, 0, &draw));
    gc_random_state ours = {.seed = draw.seed, .position = draw.position};
    return gc_sized_give(state, &ours, sizeof ours, "gc_random_state");
}

gc_status gc_context_set_random_state(gc_context *context, const gc_random_state *state)
{
    gc_random_state ours;
    GC_TRY(gc_sized_read(&ours, sizeof ours, state, "gc_random_state"));
    gc_context_set_seed(context, ours.seed);
    OR_DEFAULT(context)->stream.position = ours.position;
    return GC_OK;
}

gc_status gc_context_random(gc_context *context, uint32_t *words, size_t count)
{
    if (count)
        GC_REQUIRE(words);
    gc_draw draw;
    GC_TRY(gc_context_draw(context, count, &draw));
    for (size_t i = 0; i < count; i += 4) {
        philox4x32_ctr_t block = gc_draw_block(draw, GC_DRAW_CONTEXT, i / 4);
        memcpy(words + i, block.v, (count - i < 4 ? count - i : 4) * sizeof *words);
    }
    return GC_OK;
}

gc_status gc_context_solver(const gc_context *context, gc_solver *solver)
{
    gc_solver ours = OR_DEFAULT(context)->solver;
    if (!ours.count)
        ours.count = 1;
    return gc_sized_give(solver, &ours, sizeof ours, "gc_solver");
}

gc_status gc_context_set_solver(gc_context *context, const gc_solver *solver)
{
    gc_solver ours;
    GC_TRY(gc_sized_read(&ours, sizeof ours, solver, "gc_solver"));
    if (!ours.count)
        ours.count = 1;
    if (ours.rank < 0 || ours.rank >= ours.count)
        return gc_fail_invalid("there is no rank %d among %d solvers", ours.rank, ours.count);
    OR_DEFAULT(context)->solver = ours;
    gc_blas_share_cores(ours.count);
    return GC_OK;
}

gc_status gc_context_set_group(gc_context *context, const gc_group *group)
{
    GC_REQUIRE(group);
    int count = gc_group_size(group);
    gc_solver solver = {sizeof solver, gc_group_rank(group), count, count > 1};
    return gc_context_set_solver(context, &solver);
}

bool gc_context_is_root(const gc_context *context)
{
    return OR_DEFAULT(context)->solver.rank == 0;
}
