#include "task/device/private.h"

gc_status gc_device_group_create(gc_queue *queue, gc_messenger *messenger, gc_device_group **out)
{
    gc_device_group *group = calloc(1, sizeof *group);
    if (!group)
        return gc_fail_memory();
    group->queue = queue;
    group->sequence = gc_queue_sequence(queue);
    group->membership = gc_sequence_membership(group->sequence);
    group->members = gc_membership_members(group->membership);
    group->messenger = messenger;
    *out = group;
    return GC_OK;
}

void gc_device_group_free(gc_device_group *group)
{
    if (!group)
        return;
    gc_staged_messages_free(group->staged_messages);
    gc_gpu_free(group->gpu);
    free(group);
}
