/* A group's calls as a sequence: their signatures, and what a failure of one does to the rest. */
#include "task/group.h"

#include "base/hash.h"
#include "base/trace.h"
#include "operators/select.h"

#include <string.h>

/* How long the driver may take to say what is really wrong. */
#define VERDICT_PATIENCE (2 * GC_SECOND)

/* After this many calls that only send or receive, all ranks meet. That bounds how far one runs
 * ahead, and so the messages that others must hold and the history that a diagnosis needs. */
enum {
    MOST_ONE_WAY_CALLS = GC_HISTORY / 2
};

static void await_revocation(gc_group *group)
{
    gc_time deadline = gc_now() + VERDICT_PATIENCE;
    while (!group->standing.revoked &&
           gc_cond_wait_until(&group->task->changed, &group->task->lock, deadline))
        continue;
}

static void report_stall(gc_wait_policy *policy, int peer, bool timed_out)
{
    gc_group *group = (gc_group *)((char *)policy - offsetof(gc_group, wait_policy));
    pthread_mutex_lock(&group->task->lock);
    gc_standing_report(group, 0);
    gc_message stall = {.type = GC_MSG_STALLED,
                        .sequence = group->standing.completed,
                        .task = peer,
                        .step = timed_out ? policy->timeout : 0};
    gc_session_send(group->task, gc_standing_address(group, stall));
    if (timed_out) {
        await_revocation(group);
        gc_set_error(GC_ERR_TIMEOUT,
                     "rank %d of group \"%s\" waited %g s for rank %d, and the driver is silent",
                     group->members.rank, group->name, gc_seconds(policy->timeout), peer);
        gc_standing_break(group, GC_MSG_FAULT, GC_ERR_TIMEOUT, gc_last_error());
    }
    pthread_mutex_unlock(&group->task->lock);
}

void gc_sequence_init(gc_group *group)
{
    uint64_t identity[] = {group->id, group->standing.epoch};
    group->digest = gc_hash(identity, sizeof identity, group->task->tag_seed);
    group->one_way_calls = 0;
    memset(group->plan_cache, 0, sizeof group->plan_cache);
    group->wait_policy = (gc_wait_policy){.revoked = &group->standing.revoked,
                                          .report_period = 700 * GC_MILLISECOND *
                                                           (1 + group->members.roster.size / 256),
                                          .crowded = group->members.crowded,
                                          .report = report_stall};
}

gc_status gc_sequence_await(gc_group *group, int peer, bool (*ready)(gc_group *, void *),
                            void *context)
{
    gc_task *task = group->task;
    gc_wait_state wait = {0};
    for (gc_time sleep = 0;;) {
        pthread_mutex_lock(&task->lock);
        bool is_ready = ready(group, context);
        if (!is_ready && !group->standing.revoked)
            gc_cond_wait_until(&task->changed, &task->lock, gc_now() + sleep + GC_MILLISECOND);
        pthread_mutex_unlock(&task->lock);
        if (is_ready) {
            gc_wait_end(&wait, &group->wait_policy, peer);
            return GC_OK;
        }
        GC_TRY(gc_wait_pause(&wait, &group->wait_policy, peer, &sleep));
    }
}

static bool never(gc_group *group, void *context)
{
    (void)group, (void)context;
    return false;
}

static gc_status raise_cause(gc_group *group)
{
    pthread_mutex_lock(&group->task->lock);
    gc_status status = group->standing.revoked ? gc_failure_raise(&group->standing.cause)
                                               : gc_group_fail_updating(group);
    group->standing.saw_mismatch |= status == GC_ERR_MISMATCH;
    pthread_mutex_unlock(&group->task->lock);
    return status;
}

static bool is_usable(const gc_group *group)
{
    return !atomic_load_explicit(&group->standing.revoked, memory_order_relaxed) &&
           !group->updating;
}

/* Each digest covers all earlier ones, so a rank that only sent learns of a mismatch next time. */
static uint64_t record(gc_group *group, gc_signature *signature)
{
    gc_standing *standing = &group->standing;
    uint64_t place = atomic_load_explicit(&standing->started, memory_order_relaxed);
    signature->sequence = place;
    group->digest = gc_hash(signature, GC_SIGNATURE_COMPARED, group->digest);
    for (int word = 0; word < GC_SIGNATURE_WORDS; word++) {
        uint64_t value;
        memcpy(&value, (const char *)signature + word * sizeof value, sizeof value);
        atomic_store_explicit(&standing->history[place % GC_HISTORY][word], value,
                              memory_order_release);
    }
    atomic_store_explicit(&standing->started, place + 1, memory_order_release);
    return place;
}

static void complete(gc_standing *standing)
{
    atomic_store_explicit(&standing->completed,
                          atomic_load_explicit(&standing->started, memory_order_relaxed),
                          memory_order_release);
}

void gc_sequence_mark(gc_group *group, int kind)
{
    if (!is_usable(group))
        return;
    record(group, &(gc_signature){.kind = kind});
    complete(&group->standing);
}

static gc_status break_off(gc_group *group, gc_status status)
{
    pthread_mutex_lock(&group->task->lock);
    /* Only the driver can tell a broken connection from a death. */
    if (status == GC_ERR_TRANSPORT && group->channel.open && !group->standing.revoked) {
        gc_message broken = {.type = GC_MSG_BROKEN, .sequence = group->standing.completed};
        gc_session_send(group->task,
                        gc_standing_address(group, gc_message_with_text(broken, gc_last_error())));
        await_revocation(group);
    }
    gc_standing_break(group, GC_MSG_FAULT, status, gc_last_error());
    pthread_mutex_unlock(&group->task->lock);
    gc_channel_close(group);
    return raise_cause(group);
}

gc_status gc_sequence_begin(gc_group *group, gc_signature *signature, double timeout)
{
    if (!is_usable(group))
        return raise_cause(group);
    group->wait_policy.timeout = timeout > 0 ? gc_duration(timeout) : group->task->timeout;
    gc_status status = GC_OK;
    /* Past the limit, the revocation comes as soon as the slowest member has reached it. */
    if (record(group, signature) >=
        atomic_load_explicit(&group->standing.limit, memory_order_relaxed))
        status = gc_sequence_await(group, -1, never, NULL);
    else if (!group->channel.open)
        status = gc_channel_open(group);
    return status == GC_OK ? GC_OK : break_off(group, status);
}

static gc_status meet(gc_group *group)
{
    gc_call barrier;
    gc_members_blank_call(&group->members, GC_BARRIER, &barrier);
    barrier.algorithm = gc_algorithm_select(&barrier, group->members.all_share, GC_ALGORITHM_AUTO);
    group->digest = gc_hash("meet", 4, group->digest);
    return gc_channel_run(group, &barrier);
}

gc_status gc_sequence_end(gc_group *group, gc_status status, bool mutual)
{
    group->one_way_calls = mutual ? 0 : group->one_way_calls + 1;
    if (status == GC_OK && group->one_way_calls == MOST_ONE_WAY_CALLS) {
        group->one_way_calls = 0;
        status = meet(group);
    }
    if (status != GC_OK)
        return break_off(group, status);
    complete(&group->standing);
    return GC_OK;
}

static gc_status run_plan(gc_group *group, gc_plan *plan)
{
    if (plan->signature.flags & GC_SIGNATURE_GPU)
        return gc_gpu_perform(group, plan);
    gc_call *call = &plan->call;
    GC_TRY(gc_sequence_begin(group, &plan->signature, plan->timeout));
    gc_status status = gc_channel_run(group, call);
    if (status == GC_OK && plan->front)
        memmove(plan->front, call->recv, call->recv_blocks.count * call->element_size);
    return gc_sequence_end(group, status, gc_kind_synchronises(call->kind));
}

__attribute__((cold)) static gc_status perform_traced(gc_group *group, gc_plan *plan,
                                                      gc_status (*perform)(gc_group *, gc_plan *))
{
    const gc_roster *roster = &group->members.roster;
    gc_trace_event event = {.category = "collective",
                            .name = gc_kind_name(plan->signature.kind),
                            .group = group->name,
                            .algorithm = gc_algorithm_names[plan->call.algorithm],
                            .bytes = gc_call_bytes(&plan->call),
                            .task = group->task->id};
    if (plan->signature.flags & GC_SIGNATURE_GPU)
        event.algorithm = plan->gpu.route == GC_ROUTE_NCCL ? "nccl" : "staged";
    gc_time *waits = group->wait_policy.waits = calloc(roster->size, sizeof *waits);
    event.start = gc_monotonic();
    event.status = perform(group, plan);
    group->wait_policy.waits = NULL;
    for (int rank = 0; waits && rank < roster->size; rank++) {
        if (waits[rank])
            gc_trace_add_wait(roster->tasks[rank], waits[rank]);
        if (waits[rank] > event.waited) {
            event.waited = waits[rank];
            event.awaited = roster->tasks[rank];
        }
    }
    free(waits);
    gc_trace_record(event);
    return event.status;
}

gc_status gc_sequence_perform_with(gc_group *group, gc_plan *plan,
                                   gc_status (*perform)(gc_group *, gc_plan *))
{
    return atomic_load_explicit(&gc_trace_recording, memory_order_relaxed)
               ? perform_traced(group, plan, perform)
               : perform(group, plan);
}

gc_status gc_sequence_perform(gc_group *group, gc_plan *plan)
{
    return gc_sequence_perform_with(group, plan, run_plan);
}

gc_status gc_sequence_refuse(gc_group *group, gc_status status)
{
    /* A group of one has nobody to fall out of step with. */
    if (group->members.roster.size == 1 || group->updating)
        return status;
    pthread_mutex_lock(&group->task->lock);
    gc_standing_break(group, GC_MSG_REJECTED, status, gc_last_error());
    pthread_mutex_unlock(&group->task->lock);
    return status;
}
