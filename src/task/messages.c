/* The blocking point-to-point calls. */
#include "task/group.h"

static gc_status run(gc_group *group, const gc_collective *message, bool *found)
{
    GC_TRY(gc_group_check(group));
    return gc_messenger_run(group->task->messenger, group->id, message, found);
}

gc_status gc_send(gc_group *group, gc_task_id peer, int64_t tag, const void *buffer, size_t bytes)
{
    gc_collective send = {.kind = GC_SEND,
                          .send = buffer,
                          .count = bytes,
                          .type = GC_UINT8,
                          .peer = peer,
                          .tag = tag};
    return run(group, &send, NULL);
}

gc_status gc_receive(gc_group *group, gc_task_id peer, int64_t tag, void *buffer, size_t capacity,
                     gc_envelope *envelope)
{
    gc_collective receive = {.kind = GC_RECEIVE,
                             .recv = buffer,
                             .count = capacity,
                             .type = GC_UINT8,
                             .peer = peer,
                             .tag = tag,
                             .envelope = envelope};
    return run(group, &receive, NULL);
}

gc_status gc_probe(gc_group *group, gc_task_id peer, int64_t tag, double wait, bool *found,
                   gc_envelope *envelope)
{
    if (!found)
        return gc_fail(GC_ERR_INVALID, "gc_probe needs a place for the answer");
    gc_collective probe = {.kind = GC_RECEIVE,
                           .type = GC_UINT8,
                           .peer = peer,
                           .tag = tag,
                           .envelope = envelope,
                           .timeout = wait};
    return run(group, &probe, found);
}
