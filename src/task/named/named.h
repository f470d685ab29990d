#ifndef GC_TASK_NAMED_H
#define GC_TASK_NAMED_H

#include "task/group.h"

struct gc_operator {
    LIST_ENTRY(gc_operator) link;
    gc_group *group;
    gc_wire_operator spec; /* Its root follows the epochs. */
    int root_rank;
    gc_registration function, codec;
};

#endif
