/* Making an epoch, and telling its members. */
#include "driver/state.h"

#include "base/log.h"

#include <string.h>

void gc_epoch_send(const gc_job_member *member, gc_message message)
{
    message.group = member->group->id;
    message.epoch = member->group->epoch;
    gc_job_send(member->group->job, member->task, message);
}

void gc_epoch_broadcast(const gc_job_group *group, gc_message message)
{
    for (int rank = 0; rank < group->members.count; rank++) {
        const gc_job_member *member = group->members.items[rank];
        if (member->entered && !member->marks[GC_MARK_GONE])
            gc_epoch_send(member, message);
    }
}

void gc_epoch_mark(gc_job_member *member, gc_mark mark)
{
    member->group->missing[mark] -= !member->marks[mark];
    member->marks[mark] = true;
}

void gc_epoch_unmark(gc_job_group *group, gc_mark mark, gc_mark unless)
{
    for (int rank = 0; rank < group->members.count; rank++) {
        gc_job_member *member = group->members.items[rank];
        if (member->marks[mark] && !member->marks[unless]) {
            member->marks[mark] = false;
            group->missing[mark]++;
        }
    }
}

/* Numbers the members, and clears what belongs to one epoch. The caller releases `roster`. */
static gc_status open_epoch(gc_job_group *group, gc_roster *roster)
{
    int size = group->members.count;
    if (!gc_array_reserve(&group->runs, size))
        return gc_fail_memory();
    GC_TRY(gc_roster_init(roster, size));
    group->fabric_only = false;
    uint32_t reach = 0;
    for (int rank = 0; rank < size; rank++) {
        gc_job_member *member = group->members.items[rank];
        const gc_job_task *task = gc_job_task_of(group->job, member->task);
        member->rank = rank;
        member->started = 0;
        memset(member->marks, 0, sizeof member->marks);
        gc_address_entry_release(&member->endpoint);
        roster->tasks[rank] = member->task;
        roster->hosts[rank] = task->host;
        group->fabric_only |= task->fabric_only;
        reach = gc_networks_merge(reach, task->offer.reach);
        if (member->precedence == 0)
            group->source = rank;
    }
    group->network = gc_networks_choose(group->job, reach);
    group->runs.count = gc_roster_pack(roster, 0, group->runs.items);
    for (int mark = 0; mark < GC_MARK_COUNT; mark++)
        group->missing[mark] = size;
    group->voters = 0;
    group->limit = GC_NO_LIMIT;
    group->revoked = false;
    gc_diagnosis_reset(&group->diagnosis);
    gc_catalogue_replace_lost_roots(group);
    return GC_OK;
}

typedef struct epoch_body {
    gc_wire_epoch *body;
    uint32_t size;
} epoch_body;

static gc_status compose(const gc_job_group *group, const gc_roster_run *runs, int run_count,
                         const gc_task_list *left, int joined_count, epoch_body *out)
{
    size_t run_bytes = run_count * sizeof *runs, left_bytes = left->count * sizeof *left->items;
    out->size = (uint32_t)(sizeof *out->body + run_bytes + left_bytes);
    out->body = malloc(out->size);
    if (!out->body)
        return gc_fail_memory();
    *out->body = (gc_wire_epoch){.topology = group->spec.topology,
                                 .fanout = group->spec.fanout,
                                 .source = group->source,
                                 .joined_count = joined_count,
                                 .run_count = run_count,
                                 .fabric_only = group->fabric_only,
                                 .network = group->network};
    memcpy(out->body + 1, runs, run_bytes);
    if (left_bytes)
        memcpy((char *)(out->body + 1) + run_bytes, left->items, left_bytes);
    return GC_OK;
}

static void announce(const gc_job_member *member, const epoch_body *encoded)
{
    const gc_job_group *group = member->group;
    gc_job_task *task = gc_job_task_of(group->job, member->task);
    const gc_job_machine *machine = &group->job->machines.items[task->machine];
    task->took_part = true;
    encoded->body->crowded = machine->task_count > machine->cpu_count;
    encoded->body->rationed = gc_quotas_are_short(group->job, task);
    gc_epoch_send(member, (gc_message){.type = GC_MSG_EPOCH,
                                       .call = member->entry_call,
                                       .step = group->members.items[group->source]->step,
                                       .body = encoded->body,
                                       .body_size = encoded->size});
}

gc_status gc_epoch_begin_first(gc_job_group *group)
{
    for (int rank = 0; rank < group->members.count; rank++)
        group->members.items[rank]->precedence = rank;
    gc_roster roster;
    GC_TRY(open_epoch(group, &roster));
    gc_roster_release(&roster);
    return GC_OK;
}

/* A member of a first epoch asks for it late, and hears all that it has missed. */
gc_status gc_epoch_introduce(gc_job_member *member, uint64_t call)
{
    const gc_job_group *group = member->group;
    member->entered = true;
    member->entry_call = call;
    if (member->rank < 0)
        return GC_OK;
    epoch_body encoded;
    GC_TRY(compose(group, group->runs.items, group->runs.count, &(gc_task_list){0}, 0, &encoded));
    announce(member, &encoded);
    free(encoded.body);

    if (group->joiners.count)
        gc_epoch_send(member, (gc_message){.type = GC_MSG_JOINERS, .value = true});
    if (group->revoked) {
        gc_message revoke = {.type = GC_MSG_REVOKE, .value = group->cause.status};
        gc_epoch_send(member, gc_message_with_text(revoke, group->cause.text));
    } else if (group->limit != GC_NO_LIMIT) {
        gc_epoch_send(member, (gc_message){.type = GC_MSG_LIMIT, .sequence = group->limit});
    }
    return GC_OK;
}

static int compare_progress(const void *left, const void *right)
{
    const gc_job_member *a = *(gc_job_member *const *)left, *b = *(gc_job_member *const *)right;
    if (a->step != b->step)
        return a->step > b->step ? -1 : 1;
    if (a->completed != b->completed)
        return a->completed > b->completed ? -1 : 1;
    return a->precedence - b->precedence;
}

static int compare_ranks(const void *left, const void *right)
{
    return (*(gc_job_member *const *)left)->rank - (*(gc_job_member *const *)right)->rank;
}

/* Moves the members that are gone to `left`, orders the survivors by progress, and appends the
 * joiners. */
static gc_status rebuild_members(gc_job_group *group, gc_task_list *left)
{
    gc_member_list *members = &group->members;
    if (!gc_array_reserve(left, members->count) ||
        !gc_array_reserve(members, members->count + group->joiners.count))
        return gc_fail_memory();
    int count = 0;
    for (int rank = 0; rank < members->count; rank++) {
        gc_job_member *member = members->items[rank];
        if (member->marks[GC_MARK_GONE]) {
            left->items[left->count++] = member->task;
            gc_member_free(member);
        } else {
            members->items[count++] = member;
        }
    }
    qsort(members->items, count, sizeof *members->items, compare_progress);
    int survivors = count;
    for (int i = 0; i < group->joiners.count; i++)
        members->items[count++] = group->joiners.items[i];
    for (int i = 0; i < count; i++)
        members->items[i]->precedence = i;
    qsort(members->items, survivors, sizeof *members->items, compare_ranks);
    members->count = count;
    group->joiners.count = 0;
    return GC_OK;
}

/* Survivors hear only the difference; joiners hear of everyone. */
static gc_status announce_change(gc_job_group *group, const gc_roster *roster,
                                 const gc_task_list *left, int joined)
{
    int survivors = roster->size - joined;
    epoch_body difference = {0}, whole = {0};
    gc_roster_run *runs = calloc(joined + 1, sizeof *runs);
    if (!runs)
        return gc_fail_memory();
    int run_count = gc_roster_pack(roster, survivors, runs);
    gc_status status = compose(group, runs, run_count, left, joined, &difference);
    if (status == GC_OK)
        status = compose(group, group->runs.items, group->runs.count, left, joined, &whole);
    for (int rank = 0; status == GC_OK && rank < roster->size; rank++)
        announce(group->members.items[rank], rank < survivors ? &difference : &whole);
    free(runs);
    free(difference.body);
    free(whole.body);
    return status;
}

gc_status gc_epoch_begin_next(gc_job_group *group)
{
    int joined = group->joiners.count;
    gc_task_list left = {0};
    gc_roster roster = {0};
    group->epoch++;
    gc_status status = rebuild_members(group, &left);
    if (status == GC_OK)
        status = open_epoch(group, &roster);
    if (status == GC_OK)
        status = announce_change(group, &roster, &left, joined);
    gc_log(GC_LOG_INFO, "group \"%s\" starts epoch %llu with %d members: %d left, %d joined",
           group->spec.name, (unsigned long long)group->epoch, roster.size, left.count, joined);
    gc_roster_release(&roster);
    free(left.items);
    return status;
}
