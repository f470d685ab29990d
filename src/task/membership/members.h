/* Who is in an epoch, as one member sees it. */
#ifndef GC_TASK_MEMBERS_H
#define GC_TASK_MEMBERS_H

#include "control/protocol.h"
#include "operators/call.h"

typedef struct gc_members {
    gc_roster roster;
    int rank;
    gc_network_choice network;
    gc_layout layout;
    gc_layout adjacent_layout; /* For non-commutative functions. */
    gc_tree tree;
    bool own_tree; /* The group was given its tree. */
    bool crowded, rationed;
    bool hosts_share;  /* The ranks of each host share memory. */
    bool uses_segment; /* This rank shares memory with others. */
    bool uses_fabric;
    gc_group_change change;
} gc_members;

/* Makes `next` from `members`, which is zeroed for a newcomer, and a GC_MSG_EPOCH. */
gc_status gc_members_advance(const gc_members *members, const gc_message *message, gc_task_id self,
                             gc_members *next);
void gc_members_release(gc_members *members);

/* A call of nothing: as it stands, a barrier. */
static inline void gc_members_blank_call(const gc_members *members, gc_kind kind, gc_call *call)
{
    *call = (gc_call){.kind = kind,
                      .rank = members->rank,
                      .size = members->roster.size,
                      .element_size = 1,
                      .reducer = {.element_size = 1, .partial_size = 1},
                      .layout = &members->layout,
                      .tree = members->own_tree ? &members->tree : NULL};
}

/* Whether the ranks of each host in the call's layout share one segment. */
static inline bool gc_members_share(const gc_members *members, const gc_call *call)
{
    return members->hosts_share && call->layout->host_count == members->layout.host_count;
}

#endif
