/* From one epoch to the next: status, abort, agreement and update. */
#include "task/group.h"

#include "base/sized.h"

gc_status gc_group_status(const gc_group *group)
{
    GC_TRY(gc_group_check(group));
    return gc_membership_status(group->membership);
}

gc_status gc_group_subscribe(gc_group *group, int *fd)
{
    GC_TRY(gc_group_check(group));
    if (!fd)
        return gc_fail(GC_ERR_INVALID, "gc_group_subscribe needs a place for the descriptor");
    return gc_membership_subscribe(group->membership, fd);
}

gc_status gc_group_abort(gc_group *group, const char *reason)
{
    GC_TRY(gc_group_check(group));
    char text[GC_ERROR_TEXT_SIZE] = "gc_group_abort() was called";
    if (reason)
        gc_text_append(text, sizeof text, ": %s", reason);
    gc_membership_abort(group->membership, text);
    return GC_OK;
}

gc_status gc_group_poll(gc_group *group, bool *waiting)
{
    GC_TRY(gc_group_check(group));
    if (!waiting)
        return gc_queue_reject(group->queue,
                               gc_fail(GC_ERR_INVALID, "there is no place for the answer"));
    uint8_t heard = gc_membership_joiners_wait(group->membership);
    gc_collective any = {.kind = GC_ALLREDUCE,
                         .send = &heard,
                         .recv = &heard,
                         .count = 1,
                         .type = GC_UINT8,
                         .op = GC_OR};
    gc_queue_drain(group->queue);
    GC_TRY(gc_sequence_run(group->sequence, &any, GC_KIND_POLL));
    *waiting = heard;
    return GC_OK;
}

gc_status gc_group_agree(gc_group *group, bool vote, bool *verdict)
{
    GC_TRY(gc_group_check(group));
    if (!verdict)
        return gc_queue_reject(group->queue,
                               gc_fail(GC_ERR_INVALID, "there is no place for the verdict"));
    gc_queue_drain(group->queue);
    return gc_sequence_agree(group->sequence, vote, verdict);
}

void gc_group_set_step(gc_group *group, uint64_t step)
{
    if (group)
        group->step = step;
}

gc_status gc_group_update(gc_group *group, gc_group_change *change)
{
    GC_TRY(gc_group_check(group));
    GC_TRY(gc_sized_check(change, "gc_group_change"));
    gc_queue_drain(group->queue);
    GC_TRY(gc_membership_update(group->membership, group->step));
    /* Only now is every member done with the old epoch's transports. */
    gc_sequence_end_epoch(group->sequence);
    GC_TRY(gc_membership_adopt(group->membership));
    gc_sequence_begin_epoch(group->sequence);
    gc_operators_begin_epoch(group->operators);
    gc_sized_write(change, &group->members->change, sizeof *change);
    return GC_OK;
}

gc_status gc_group_last_change(const gc_group *group, gc_group_change *change)
{
    GC_TRY(gc_group_check(group));
    if (!change)
        return gc_fail(GC_ERR_INVALID, "gc_group_last_change needs a place for the change");
    return gc_sized_give(change, &group->members->change, sizeof *change, "gc_group_change");
}
