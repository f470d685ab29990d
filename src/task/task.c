/* What a task knows of itself, and learns of the others. */
#include "task/task.h"

#include "base/sized.h"
#include "transport/fabric/provider.h"

#include <math.h>
#include <stdio.h>

gc_task_id gc_task_self(const gc_task *task)
{
    return task ? task->config.id : -1;
}

double gc_task_timeout(const gc_task *task)
{
    if (!task)
        return 0;
    return task->config.timeout < GC_FOREVER ? gc_seconds(task->config.timeout) : INFINITY;
}

gc_status gc_task_peer_state(gc_task *task, gc_task_id peer, gc_task_state *state)
{
    GC_TRY(gc_task_check(task));
    if (!state)
        return gc_fail(GC_ERR_INVALID, "gc_task_peer_state needs a place for the state");
    return gc_session_peer_state(task->session, peer, state);
}

gc_status gc_task_network(gc_task *task, gc_network_info *info)
{
    GC_TRY(gc_task_check(task));
    GC_TRY(gc_sized_require(info, "gc_network_info"));
    gc_network network;
    const gc_provider *provider;
    GC_TRY(gc_session_locate(task->session, gc_messenger_network(task->messenger), &network));
    GC_TRY(gc_provider_find(&network, &provider));
    gc_network_info own = {0};
    snprintf(own.provider, sizeof own.provider, "%s", provider->name);
    snprintf(own.interface, sizeof own.interface, "%s", provider->device);
    snprintf(own.address, sizeof own.address, "%s", provider->host);
    gc_sized_write(info, &own, sizeof own);
    return GC_OK;
}

gc_status gc_task_subscribe(gc_task *task, int *fd)
{
    GC_TRY(gc_task_check(task));
    return gc_session_subscribe(task->session, fd);
}

gc_status gc_task_next_event(gc_task *task, double wait, gc_task_event *event)
{
    GC_TRY(gc_task_check(task));
    GC_TRY(gc_sized_require(event, "gc_task_event"));
    gc_wire_event next;
    GC_TRY(gc_session_next_event(task->session, gc_duration(wait), &next));
    gc_sized_write(event, &(gc_task_event){.task = next.task, .state = next.state}, sizeof *event);
    return GC_OK;
}
