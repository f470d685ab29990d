/* What a task learns from its options, its environment and its machine. */
#ifndef GC_TASK_LAUNCH_H
#define GC_TASK_LAUNCH_H

#include "base/error.h"
#include "control/protocol.h"
#include "operators/call.h"
#include "transport/fabric/network.h"

/* The options with every setting filled in. `id` is -1 if the driver is to pick. */
typedef struct gc_launch {
    const char *driver, *token, *host;
    gc_task_id id, preferred_id;
    int size;
    double timeout;
    bool fabric_only, host_driver, failover;
    bool driver_may_run_apart; /* Task 0 takes an address that it cannot bind for a sign of that. */
    gc_algorithm algorithm;
    gc_network_settings network;
    bool through_pmix;                /* The launcher is to carry the driver's address and token, */
    char contact[GC_ERROR_TEXT_SIZE]; /* which are then kept here. */
} gc_launch;

gc_status gc_launch_read(const gc_task_options *options, gc_launch *launch);
void gc_launch_place(const gc_launch *launch, gc_placement *placement);

#endif
