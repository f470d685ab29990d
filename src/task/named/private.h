#ifndef GC_TASK_NAMED_PRIVATE_H
#define GC_TASK_NAMED_PRIVATE_H

#include "task/named/named.h"

struct gc_operator {
    gc_operator *next;
    unsigned generation;
    gc_queue *queue;
    gc_sequence *sequence;
    const gc_members *members;
    gc_wire_operator spec; /* Its root follows the epochs. */
    int root_rank;
    gc_registration function, codec;
};

/* Fails for NULL, and in a forked child. */
gc_status gc_operator_check(const gc_operator *named);

#endif
