/* A group's state on its GPU: the communicator of each epoch, and the watchdog. */
#include "task/device/private.h"

#include "base/log.h"
#include "base/settings.h"

#include <sched.h>
#include <string.h>

typedef enum choice {
    CHOICE_AUTO,
    CHOICE_NCCL,
    CHOICE_STAGED
} choice;

static const char *const choice_names[] = {"auto", "nccl", "staged", NULL};

/* What each rank tells the others. */
typedef struct rank_info {
    gc_gpu_identity gpu;
    int choice;
} rank_info;

gc_status gc_gpu_locate(gc_device_group *group, void *stream, const gc_gpu_table **table,
                        int *device)
{
    if (gc_queue_runs_here(group->queue) || gc_staged_messages_runs_here(group->staged_messages))
        return gc_fail(GC_ERR_INVALID, "a callback cannot start work on device memory");
    GC_TRY(gc_gpu_table_load(table));
    return (*table)->locate(stream, device);
}

gc_status gc_gpu_check_same(const gc_device_group *group, const gc_gpu *gpu, int device)
{
    if (device == gpu->device)
        return GC_OK;
    return gc_fail(GC_ERR_INVALID, "the stream is on GPU %d, but group \"%s\" uses GPU %d", device,
                   gc_membership_name(group->membership), gpu->device);
}

gc_status gc_gpu_create(const gc_gpu_table *table, int device, gc_gpu **out)
{
    gc_gpu *gpu = calloc(1, sizeof *gpu);
    if (!gpu)
        return gc_fail_memory();
    gpu->table = table;
    gpu->device = device;
    sem_init(&gpu->wakeup, 0, 0);
    gc_status status = table->open(device, &gpu->port, &gpu->identity);
    if (status == GC_OK)
        status = table->pin(gpu->port, sizeof *gpu->marks, (void **)&gpu->marks);
    if (status == GC_OK)
        *out = gpu;
    else
        gc_gpu_free(gpu);
    return status;
}

void gc_gpu_free(gc_gpu *gpu)
{
    if (gpu && gpu->marks)
        gc_gpu_halt(gpu);
    if (gpu && gpu->port) {
        gpu->table->unpin(gpu->port, gpu->slots);
        gpu->table->unpin(gpu->port, gpu->marks);
        gpu->table->close(gpu->port);
    }
    free(gpu);
}

void gc_gpu_set_failure(gc_gpu *gpu, gc_status status)
{
    if (!atomic_exchange(&gpu->failure_claimed, true)) {
        gc_failure_set(&gpu->failure, status, gc_last_error());
        gpu->failed = true;
    }
    /* Another thread may still be writing the failure, which must be visible on return. */
    while (!gpu->failed)
        sched_yield();
}

void gc_gpu_back_off(gc_time since)
{
    const gc_time longest = 2 * GC_MILLISECOND;
    gc_time waited = gc_now() - since;
    struct timespec pause = gc_timespec(waited / 64 < longest ? waited / 64 : longest);
    if (waited < 200 * GC_MICROSECOND)
        sched_yield();
    else
        nanosleep(&pause, NULL);
}

void gc_gpu_back_off_and_check(gc_gpu *gpu, gc_time since, gc_time *checked)
{
    gc_time now = gc_now();
    if (now - (*checked > since ? *checked : since) > 50 * GC_MILLISECOND) {
        sem_post(&gpu->wakeup);
        *checked = now;
    }
    gc_gpu_back_off(since);
}

static bool is_revoked_and_idle(gc_device_group *group)
{
    return gc_membership_epoch_state(group->membership)->revoked && gc_queue_is_empty(group->queue);
}

/*
 * Returns whether it was woken. If the group is revoked while no collective runs, it aborts the
 * communicator itself: another rank's abort may wait for this one's, while this task's own thread
 * waits for that rank.
 */
static bool await_wakeup(gc_gpu *gpu)
{
    if (!gpu->connected)
        return sem_wait(&gpu->wakeup) == 0;
    struct timespec until = gc_timespec(gc_monotonic() + 50 * GC_MILLISECOND);
    if (sem_clockwait(&gpu->wakeup, CLOCK_MONOTONIC, &until) == 0)
        return true;
    if (is_revoked_and_idle(gpu->connected)) {
        /* A call may be just starting, and its aborted kernel would look like a success. */
        gc_gpu_set_failure(gpu, gc_fail(GC_ERR_ABORTED, "the group was revoked"));
        gpu->table->abort(gpu->port);
        gpu->connected = NULL;
    }
    return false;
}

static void *run_watchdog(void *self)
{
    gc_gpu *gpu = self;
    while (!gpu->stopping) {
        if (!await_wakeup(gpu) || gpu->stopping)
            continue;
        gc_status status = gpu->connected ? gpu->table->poll(gpu->port, &(bool){false}) : GC_OK;
        if (status == GC_OK)
            status = gpu->table->check_health(gpu->port);
        if (status != GC_OK)
            gc_gpu_set_failure(gpu, status);
    }
    return NULL;
}

gc_status gc_gpu_start_watchdog(gc_gpu *gpu)
{
    return gc_thread_start(&gpu->watchdog, "gc-watchdog", run_watchdog, gpu);
}

void gc_gpu_halt(gc_gpu *gpu)
{
    if (gpu->stopping)
        return;
    gpu->stopping = true;
    /* Releases every wait on the stream, even those still being enqueued. It comes first because
     * the abort waits for the stream. */
    gpu->marks->released = gpu->submitted + (1U << 30);
    gpu->table->abort(gpu->port);
    sem_post(&gpu->wakeup);
    gc_thread_join(&gpu->watchdog);
}

static bool share_gpu(const gc_device_group *group, const rank_info *infos, int one, int other)
{
    const gc_gpu_identity *a = &infos[one].gpu, *b = &infos[other].gpu;
    const int *hosts = group->members->roster.hosts;
    return memcmp(a->uuid, b->uuid, sizeof a->uuid) == 0 ||
           (hosts[one] == hosts[other] && memcmp(a->pci, b->pci, sizeof a->pci) == 0);
}

static gc_status decide(const gc_device_group *group, const rank_info *infos, bool *has_nccl)
{
    int size = group->members->roster.size;
    for (int rank = 1; rank < size; rank++)
        if (infos[rank].choice != infos[0].choice)
            return gc_fail(GC_ERR_MISMATCH, "%s is \"%s\" on rank 0, but \"%s\" on rank %d",
                           gc_settings[GC_SETTING_GPU_TRANSPORT].name,
                           choice_names[infos[0].choice], choice_names[infos[rank].choice], rank);
    *has_nccl = infos[0].choice == CHOICE_NCCL || (infos[0].choice == CHOICE_AUTO && size > 1);
    for (int rank = 1; rank < size && *has_nccl && infos[0].choice == CHOICE_AUTO; rank++)
        for (int lower = 0; lower < rank; lower++)
            *has_nccl &= !share_gpu(group, infos, lower, rank);
    return GC_OK;
}

static gc_status agree_on_transport(gc_device_group *group)
{
    rank_info own = {.gpu = group->gpu->identity};
    GC_TRY(gc_setting_choice(GC_SETTING_GPU_TRANSPORT, choice_names, &own.choice));
    rank_info *infos = calloc(group->members->roster.size, sizeof *infos);
    if (!infos)
        return gc_fail_memory();
    gc_collective exchange = {
        .kind = GC_ALLGATHER, .send = &own, .recv = infos, .count = sizeof own, .type = GC_UINT8};
    gc_status status = gc_sequence_run_nested(group->sequence, &exchange);
    if (status == GC_OK)
        status = decide(group, infos, &group->gpu->has_nccl);
    free(infos);
    return status;
}

static gc_status connect_nccl(gc_device_group *group)
{
    gc_gpu *gpu = group->gpu;
    gc_nccl_id id = {0};
    if (group->members->rank == 0)
        GC_TRY(gpu->table->make_id(&id));
    gc_collective share = {.kind = GC_BROADCAST, .recv = &id, .count = sizeof id, .type = GC_UINT8};
    GC_TRY(gc_sequence_run_nested(group->sequence, &share));
    GC_TRY(gpu->table->connect(gpu->port, &id, group->members->rank, group->members->roster.size));

    gc_wait_state wait = {0};
    for (;;) {
        bool busy;
        gc_time sleep;
        GC_TRY(gpu->table->poll(gpu->port, &busy));
        if (!busy)
            return GC_OK;
        GC_TRY(
            gc_wait_pause(&wait, gc_sequence_wait_policy(group->sequence), GC_AWAITED_GPU, &sleep));
        if (sleep)
            gc_gpu_back_off(wait.since);
    }
}

gc_status gc_gpu_open_epoch(gc_device_group *group)
{
    gc_gpu *gpu = group->gpu;
    gpu->has_epoch = true;
    gpu->epoch = group->members->change.epoch;
    gpu->marks->reached = gpu->marks->released = gpu->submitted;
    gpu->mark_failed = gpu->failure_claimed = gpu->failed = gpu->stopping = false;
    GC_TRY(agree_on_transport(group));
    if (gpu->has_nccl)
        GC_TRY(connect_nccl(group));
    gc_log(GC_LOG_INFO, "rank %d of group \"%s\" uses GPU %d, %s NCCL", group->members->rank,
           gc_membership_name(group->membership), gpu->device, gpu->has_nccl ? "with" : "without");
    gpu->connected = gpu->has_nccl ? group : NULL;
    return gc_gpu_start_watchdog(gpu);
}
