#include "task/membership/members.h"

#include "base/error.h"

#include <stdlib.h>
#include <string.h>

static gc_status build(const gc_members *members, const gc_message *message, gc_task_id self,
                       gc_members *next)
{
    const gc_wire_epoch *epoch = message->body;
    const gc_roster_run *runs = (const gc_roster_run *)(epoch + 1);
    size_t listed = message->body_size - sizeof *epoch;
    if (epoch->run_count < 0 || epoch->run_count * sizeof *runs > listed)
        return gc_fail(GC_ERR_DRIVER, "the driver sent a malformed epoch");
    size_t left_bytes = listed - epoch->run_count * sizeof *runs;
    gc_task_id *left = malloc(left_bytes + 1);
    if (!left)
        return gc_fail_memory();
    memcpy(left, runs + epoch->run_count, left_bytes);
    next->change = (gc_group_change){.epoch = message->epoch,
                                     .left = left,
                                     .left_count = (int)(left_bytes / sizeof *left),
                                     .joined_count = epoch->joined_count,
                                     .source = epoch->source,
                                     .step = message->step};

    gc_roster *roster = &next->roster;
    GC_TRY(gc_roster_advance(&members->roster, left, next->change.left_count, runs,
                             epoch->run_count, roster));
    next->rank = gc_roster_find(roster, self);
    if (next->rank < 0 || epoch->source < 0 || epoch->source >= roster->size ||
        epoch->joined_count < 0 || epoch->joined_count > roster->size)
        return gc_fail(GC_ERR_DRIVER, "the driver sent a malformed epoch");
    next->change.joined = roster->tasks + roster->size - epoch->joined_count;

    GC_TRY(gc_layout_init(&next->layout, roster->hosts, roster->size, false));
    GC_TRY(gc_layout_init(&next->adjacent_layout, roster->hosts, roster->size, true));
    next->tree = gc_tree_of(epoch->topology, epoch->fanout, roster->size);
    next->own_tree = epoch->topology != GC_TOPOLOGY_AUTO;
    next->crowded = epoch->crowded;
    next->network = epoch->network;
    next->rationed = epoch->rationed;
    int neighbours = gc_layout_host_size(&next->layout, next->layout.host_of[next->rank]);
    next->hosts_share = !epoch->fabric_only;
    next->uses_segment = next->hosts_share && neighbours > 1;
    next->uses_fabric = roster->size > (next->uses_segment ? neighbours : 1);
    return GC_OK;
}

gc_status gc_members_advance(const gc_members *members, const gc_message *message, gc_task_id self,
                             gc_members *next)
{
    *next = (gc_members){0};
    gc_status status = build(members, message, self, next);
    if (status != GC_OK)
        gc_members_release(next);
    return status;
}

void gc_members_release(gc_members *members)
{
    gc_roster_release(&members->roster);
    gc_layout_release(&members->layout);
    gc_layout_release(&members->adjacent_layout);
    free((void *)members->change.left);
    *members = (gc_members){0};
}
