/* The network by which a task reaches other hosts. */
#ifndef GC_BENCH_NETWORK_H
#define GC_BENCH_NETWORK_H

#include <gc/task.h>

typedef struct network_description {
    char provider[64], interface[16], address[64];
} network_description;

/* A failure leaves the fields that were not found as they were. */
gc_status describe_network(gc_task *task, network_description *out);

#endif
