/* Who is where in a group's current epoch. */
#include "task/group.h"

int gc_group_rank(const gc_group *group)
{
    return group ? group->members->rank : -1;
}

int gc_group_size(const gc_group *group)
{
    return group ? group->members->roster.size : -1;
}

int gc_group_local_rank(const gc_group *group)
{
    return group ? group->members->layout.index_of[group->members->rank] : -1;
}

int gc_group_local_size(const gc_group *group)
{
    if (!group)
        return -1;
    const gc_layout *layout = &group->members->layout;
    return gc_layout_host_size(layout, layout->host_of[group->members->rank]);
}

static bool has_rank(const gc_group *group, int rank)
{
    return rank >= 0 && rank < gc_group_size(group);
}

int gc_group_host(const gc_group *group, int rank)
{
    return has_rank(group, rank) ? group->members->layout.host_of[rank] : -1;
}

gc_task_id gc_group_member(const gc_group *group, int rank)
{
    return has_rank(group, rank) ? group->members->roster.tasks[rank] : -1;
}

int gc_group_parent(const gc_group *group, int rank)
{
    return has_rank(group, rank) ? gc_tree_parent(group->members->tree, rank) : -1;
}

int gc_group_children(const gc_group *group, int rank, int *children, int capacity)
{
    int count = 0;
    for (int child;
         has_rank(group, rank) && (child = gc_tree_child(group->members->tree, rank, count)) >= 0;
         count++)
        if (children && count < capacity)
            children[count] = child;
    return count;
}
