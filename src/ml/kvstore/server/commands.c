/* Requests that act on a server's process: a user's commands, and calls of the profiler. */
#include "ml/kvstore/server/private.h"

static gc_status execute(const gc_kv_share *share, gc_kv_command command, bool is_replay)
{
    const gc_kv_server *server = share->server;
    int head = (int)command.number;
    if (command.kind == GC_KV_COMMAND && !server->controller)
        return gc_fail_invalid("server %d has no controller for command %d", share->index, head);
    /* A server that stands in for another gets the command for its own share too. */
    if (!share->is_own)
        return GC_OK;
    if (command.kind == GC_KV_PROFILE)
        return gc_kv_profile_execute(share->index, command.number, command.body, is_replay);
    if (server->controller(head, command.body->data, command.body->count, server->context) != GC_OK)
        return gc_fail(GC_ERR_CALLBACK, "server %d failed on command %d: %s", share->index, head,
                       gc_last_error());
    return GC_OK;
}

gc_status gc_kv_command_keep(gc_kv_share *share, gc_kv_command command)
{
    if (!gc_array_reserve(&share->commands, share->commands.count + 1))
        return gc_fail_memory();
    GC_TRY(gc_tensor_share(command.body, &command.body));
    share->commands.items[share->commands.count++] = command;
    return GC_OK;
}

gc_status gc_kv_command_run(gc_kv_share *share, gc_kv_command command)
{
    if (share->server->job->has_backups) {
        GC_TRY(execute(share, command, false));
        return gc_kv_command_keep(share, command);
    }
    /* MXNet's programs set the rule from their controller. */
    gc_kv_rule *rule = &share->server->node->rule;
    *rule = share->rule;
    gc_status status = execute(share, command, false);
    share->rule = *rule;
    return status;
}

/* Nobody waits for these, so a failure has nowhere to go. */
void gc_kv_commands_replay(const gc_kv_share *share)
{
    for (int i = 0; i < share->commands.count; i++)
        execute(share, share->commands.items[i], true);
}
