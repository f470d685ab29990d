/*
 * A split. The driver makes every subgroup in one step, when the last member asks, so an epoch that
 * ends before then fails the split on all members, and one that ends later fails it on none.
 */
#include "driver/state.h"

void gc_subgroups_refuse(gc_job_member *member)
{
    if (member->split_call)
        gc_job_refuse(member->group->job, member->task, member->split_call,
                      gc_failure_raise(&member->group->cause));
    member->split_call = 0;
}

static int compare_places(const void *left, const void *right)
{
    const gc_job_member *a = *(gc_job_member *const *)left, *b = *(gc_job_member *const *)right;
    if (a->colour != b->colour)
        return a->colour > b->colour ? 1 : -1;
    if (a->key != b->key)
        return a->key > b->key ? 1 : -1;
    return a->rank - b->rank;
}

/* `members` are the parent's, of one colour; `tasks` is room for their ids. */
static gc_status make_subgroup(gc_job_member *const *members, int count, gc_task_id *tasks,
                               gc_message split)
{
    gc_wire_group spec = {0};
    split.value = members[0]->colour;
    gc_split_name(spec.name, &split);
    for (int rank = 0; rank < count; rank++)
        tasks[rank] = members[rank]->task;
    gc_job_group *subgroup;
    GC_TRY(gc_groups_add(members[0]->group->job, &spec, tasks, count, &subgroup));
    for (int rank = 0; rank < count; rank++)
        GC_TRY(gc_epoch_introduce(subgroup->members.items[rank], members[rank]->split_call));
    return GC_OK;
}

static gc_status make_subgroups(const gc_job_group *parent, const gc_message *split)
{
    int size = parent->members.count;
    gc_member_list sorted = {0};
    gc_task_list tasks = {0};
    gc_status status = GC_OK;
    if (gc_array_reserve(&sorted, size) && gc_array_reserve(&tasks, size)) {
        for (int rank = 0; rank < size; rank++)
            sorted.items[rank] = parent->members.items[rank];
        qsort(sorted.items, size, sizeof *sorted.items, compare_places);
    } else {
        status = gc_fail_memory();
    }
    for (int first = 0, end = 0; status == GC_OK && first < size; first = end) {
        int colour = sorted.items[first]->colour;
        while (end < size && sorted.items[end]->colour == colour)
            end++;
        if (colour >= 0)
            status = make_subgroup(sorted.items + first, end - first, tasks.items, *split);
    }
    free(sorted.items);
    free(tasks.items);
    return status;
}

gc_status gc_subgroups_receive(gc_job_member *member, const gc_message *message)
{
    gc_job_group *group = member->group;
    member->split_call = message->call;
    member->colour = message->value;
    member->key = message->task;
    gc_epoch_mark(member, GC_MARK_SPLITTING);
    if (group->revoked)
        gc_subgroups_refuse(member);
    /* A member that has set a limit will never ask. */
    if (group->revoked || group->limit != GC_NO_LIMIT || group->missing[GC_MARK_SPLITTING])
        return GC_OK;

    GC_TRY(make_subgroups(group, message));
    for (int rank = 0; rank < group->members.count; rank++) {
        gc_job_member *each = group->members.items[rank];
        gc_job_send(group->job, each->task,
                    (gc_message){.type = GC_MSG_REPLY, .call = each->split_call});
        each->split_call = 0;
    }
    gc_epoch_unmark(group, GC_MARK_SPLITTING, GC_MARK_GONE);
    return GC_OK;
}
