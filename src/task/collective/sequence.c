#include "task/collective/private.h"

#include "base/hash.h"
#include "base/trace.h"
#include "operators/select.h"

/* How long the driver may take to say what is really wrong. */
#define DIAGNOSIS_TIMEOUT (2 * GC_SECOND)

/* After this many calls that only send or receive, all ranks meet. That bounds how far one runs
 * ahead, and so the messages that others must hold and the history that a diagnosis needs. */
enum {
    MOST_ONE_WAY_CALLS = GC_HISTORY / 2
};

typedef gc_status perform_fn(gc_sequence *sequence, gc_plan *plan, void *context);

gc_status gc_sequence_create(gc_membership *membership, gc_sequence **out)
{
    gc_sequence *sequence = calloc(1, sizeof *sequence);
    if (!sequence)
        return gc_fail_memory();
    sequence->membership = membership;
    sequence->config = gc_membership_config(membership);
    sequence->members = gc_membership_members(membership);
    sequence->epoch = gc_membership_epoch_state(membership);
    *out = sequence;
    return GC_OK;
}

void gc_sequence_free(gc_sequence *sequence)
{
    free(sequence);
}

gc_membership *gc_sequence_membership(const gc_sequence *sequence)
{
    return sequence->membership;
}

gc_wait_policy *gc_sequence_wait_policy(gc_sequence *sequence)
{
    return &sequence->wait_policy;
}

void gc_sequence_attach_device(gc_sequence *sequence, const gc_device_ops *ops, void *device)
{
    sequence->device_ops = ops;
    sequence->device = device;
}

static void report_stall(void *self, int peer, bool timed_out)
{
    const gc_sequence *sequence = self;
    gc_membership *membership = sequence->membership;
    gc_time timeout = sequence->wait_policy.timeout;
    gc_channel_suspect_cut(&sequence->channel);
    gc_membership_report_stall(membership, peer, timed_out ? timeout : 0);
    if (!timed_out)
        return;
    gc_membership_await_revocation(membership, DIAGNOSIS_TIMEOUT);
    gc_set_error(
        GC_ERR_TIMEOUT, "rank %d of group \"%s\" waited %g s for rank %d, and the driver is silent",
        sequence->members->rank, gc_membership_name(membership), gc_seconds(timeout), peer);
    gc_membership_fault(membership, GC_ERR_TIMEOUT);
}

void gc_sequence_begin_epoch(gc_sequence *sequence)
{
    const gc_members *members = sequence->members;
    uint64_t identity[] = {gc_membership_group_id(sequence->membership), members->change.epoch};
    sequence->digest = gc_hash(identity, sizeof identity, sequence->config->tag_seed);
    sequence->one_way_calls = 0;
    memset(sequence->plan_cache, 0, sizeof sequence->plan_cache);
    gc_wait_ration(members->rationed);
    sequence->wait_policy =
        (gc_wait_policy){.revoked = &sequence->epoch->revoked,
                         .report_period = 700 * GC_MILLISECOND * (1 + members->roster.size / 256),
                         .crowded = members->crowded,
                         .report = report_stall,
                         .context = sequence};
}

void gc_sequence_end_epoch(gc_sequence *sequence)
{
    if (sequence->device_ops)
        sequence->device_ops->end_epoch(sequence->device);
    gc_channel_close(&sequence->channel);
}

void gc_sequence_preload(const gc_sequence *sequence)
{
    gc_channel_preload(sequence->membership);
}

bool gc_sequence_needs_drain(const gc_sequence *sequence)
{
    return gc_channel_needs_drain(&sequence->channel);
}

gc_status gc_sequence_plan(const gc_sequence *sequence, const gc_collective *given, gc_plan *plan)
{
    return gc_plan_make(sequence->members, sequence->config->forced_algorithm, given, plan);
}

/* Each digest covers all earlier ones, so a rank that only sent learns of a mismatch next time. */
static bool start_call(gc_sequence *sequence, gc_signature *signature)
{
    sequence->digest = gc_hash(signature, GC_SIGNATURE_COMPARED, sequence->digest);
    return gc_epoch_start_call(sequence->epoch, signature);
}

static gc_status break_off(gc_sequence *sequence, gc_status status)
{
    /* Only the driver can tell a broken connection from a death. */
    if (status == GC_ERR_TRANSPORT && sequence->channel.open) {
        gc_membership_report_broken(sequence->membership);
        gc_membership_await_revocation(sequence->membership, DIAGNOSIS_TIMEOUT);
    }
    gc_membership_fault(sequence->membership, status);
    gc_sequence_end_epoch(sequence);
    return gc_membership_raise(sequence->membership);
}

/* Past the limit, the revocation comes as soon as the slowest member has reached it. */
static gc_status await_revocation(gc_sequence *sequence)
{
    gc_wait_state wait = {0};
    for (gc_time sleep = 0;;) {
        gc_membership_await_revocation(sequence->membership, sleep + GC_MILLISECOND);
        GC_TRY(gc_wait_pause(&wait, &sequence->wait_policy, -1, &sleep));
    }
}

gc_status gc_sequence_begin(gc_sequence *sequence, gc_signature *signature, double timeout)
{
    if (!gc_epoch_is_usable(sequence->epoch))
        return gc_membership_raise(sequence->membership);
    sequence->wait_policy.timeout = timeout > 0 ? gc_duration(timeout) : sequence->config->timeout;
    gc_status status = GC_OK;
    if (!start_call(sequence, signature))
        status = await_revocation(sequence);
    else if (!sequence->channel.open)
        status = gc_channel_open(&sequence->channel, sequence->membership, &sequence->wait_policy);
    return status == GC_OK ? GC_OK : break_off(sequence, status);
}

/* It has no signature, but a digest of its own keeps its data apart from the rest of the call's. */
static gc_status run_nested(gc_sequence *sequence, gc_call *call)
{
    call->digest = sequence->digest = gc_hash("", 0, sequence->digest);
    return gc_channel_run(&sequence->channel, call);
}

gc_status gc_sequence_run_nested(gc_sequence *sequence, const gc_collective *collective)
{
    gc_plan plan;
    GC_TRY(gc_sequence_plan(sequence, collective, &plan));
    gc_status status = run_nested(sequence, &plan.call);
    free(plan.tables);
    return status;
}

gc_status gc_sequence_run_schedule(gc_sequence *sequence, gc_call *call, gc_build_fn *build)
{
    call->digest = sequence->digest;
    return gc_channel_run_schedule(&sequence->channel, call, build);
}

static gc_status meet(gc_sequence *sequence)
{
    gc_call barrier;
    gc_members_blank_call(sequence->members, GC_BARRIER, &barrier);
    barrier.algorithm =
        gc_algorithm_select(&barrier, sequence->members->hosts_share, GC_ALGORITHM_AUTO);
    return run_nested(sequence, &barrier);
}

gc_status gc_sequence_end(gc_sequence *sequence, gc_status status, bool mutual)
{
    sequence->one_way_calls = mutual ? 0 : sequence->one_way_calls + 1;
    if (status == GC_OK && sequence->one_way_calls == MOST_ONE_WAY_CALLS) {
        sequence->one_way_calls = 0;
        status = meet(sequence);
    }
    if (status != GC_OK)
        return break_off(sequence, status);
    gc_epoch_complete_call(sequence->epoch);
    return GC_OK;
}

gc_status gc_sequence_reject(gc_sequence *sequence, gc_status status)
{
    /* A group of one has nobody to fall out of step with. */
    if (sequence->members->roster.size > 1 && !sequence->epoch->updating)
        gc_membership_reject(sequence->membership, status);
    return status;
}

__attribute__((cold)) static gc_status perform_traced(gc_sequence *sequence, gc_plan *plan,
                                                      perform_fn *perform, void *context)
{
    const gc_roster *roster = &sequence->members->roster;
    gc_trace_event event = {.category = "collective",
                            .name = gc_kind_name(plan->signature.kind),
                            .group = gc_membership_name(sequence->membership),
                            .algorithm = gc_algorithm_names[plan->call.algorithm],
                            .bytes = gc_call_bytes(&plan->call),
                            .task = sequence->config->id};
    if (plan->signature.flags & GC_SIGNATURE_GPU)
        event.algorithm = plan->gpu.route == GC_ROUTE_NCCL ? "nccl" : "staged";
    gc_time *waits = sequence->wait_policy.waits = calloc(roster->size, sizeof *waits);
    event.start = gc_monotonic();
    event.status = perform(sequence, plan, context);
    sequence->wait_policy.waits = NULL;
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

static gc_status perform_with(gc_sequence *sequence, gc_plan *plan, perform_fn *perform,
                              void *context)
{
    return atomic_load_explicit(&gc_trace_recording, memory_order_relaxed)
               ? perform_traced(sequence, plan, perform, context)
               : perform(sequence, plan, context);
}

static gc_status learn_counts(gc_sequence *sequence, gc_plan *plan)
{
    gc_call exchange;
    gc_plan_count_exchange(sequence->members, plan, &exchange);
    GC_TRY(run_nested(sequence, &exchange));
    GC_TRY(gc_plan_adopt_counts(plan));
    return run_nested(sequence, &plan->call);
}

static gc_status perform_plan(gc_sequence *sequence, gc_plan *plan, void *context)
{
    (void)context;
    if (plan->signature.flags & GC_SIGNATURE_GPU)
        return sequence->device_ops->perform(sequence->device, plan);
    gc_call *call = &plan->call;
    bool learns = plan->signature.flags & GC_SIGNATURE_LEARNS;
    if (learns) /* Another rank's overflow may end the call before they are known. */
        memset(plan->received_counts, 0, call->size * sizeof *plan->received_counts);
    GC_TRY(gc_sequence_begin(sequence, &plan->signature, plan->timeout));
    call->digest = sequence->digest;
    gc_status status =
        learns ? learn_counts(sequence, plan) : gc_channel_run(&sequence->channel, call);
    if (status == GC_OK && plan->front)
        memmove(plan->front, call->recv, call->recv_blocks.count * call->element_size);
    return gc_sequence_end(sequence, status, gc_kind_synchronises(call->kind));
}

gc_status gc_sequence_perform(gc_sequence *sequence, gc_plan *plan)
{
    return perform_with(sequence, plan, perform_plan, NULL);
}

typedef struct split {
    int colour, key;
    gc_membership *subgroup;
} split;

/* The driver decides the outcome, so that every survivor has the same one. */
static gc_status perform_split(gc_sequence *sequence, gc_plan *plan, void *context)
{
    const split *self = context;
    gc_membership *membership = sequence->membership;
    GC_TRY(gc_sequence_begin(sequence, &plan->signature, 0));
    gc_membership_begin_split(membership, self->colour, self->key, self->subgroup);
    gc_wait_state wait = {0};
    for (gc_time sleep = 0; !gc_membership_poll_split(membership, sleep);)
        if (gc_wait_pause(&wait, &sequence->wait_policy, -1, &sleep) != GC_OK)
            break;
    return gc_sequence_end(sequence, gc_membership_end_split(membership, self->subgroup), true);
}

gc_status gc_sequence_split(gc_sequence *sequence, int colour, int key, gc_membership *subgroup)
{
    gc_plan plan = {.signature.kind = GC_KIND_SPLIT};
    gc_members_blank_call(sequence->members, GC_BARRIER, &plan.call);
    return perform_with(sequence, &plan, perform_split, &(split){colour, key, subgroup});
}

gc_status gc_sequence_agree(gc_sequence *sequence, bool vote, bool *verdict)
{
    if (gc_epoch_is_usable(sequence->epoch) && !gc_membership_is_voting(sequence->membership)) {
        start_call(sequence, &(gc_signature){.kind = GC_KIND_AGREE});
        gc_epoch_complete_call(sequence->epoch);
    }
    return gc_membership_agree(sequence->membership, vote, verdict);
}
