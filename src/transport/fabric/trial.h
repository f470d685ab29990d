/* A trial of a network: one exchange between two endpoints of its own. One thread uses each end. */
#ifndef GC_TRANSPORT_FABRIC_TRIAL_H
#define GC_TRANSPORT_FABRIC_TRIAL_H

#include "base/clock.h"
#include "transport/fabric/network.h"

typedef struct gc_trial gc_trial;

/* Fails unless the provider serves every interface that a host's tasks may spread over. */
gc_status gc_trial_check_interfaces(const gc_network_settings *settings, gc_network_choice choice);

/* The two ends differ in `self`. */
gc_status gc_trial_open(const gc_network *network, int self, gc_trial **out);
/* NULL is ignored. */
void gc_trial_close(gc_trial *trial);

const void *gc_trial_address(gc_trial *trial, size_t *size);
gc_status gc_trial_begin(gc_trial *trial, int peer, const void *address, size_t size);

/* Waits up to `sleep`. An end that has `passed` must go on until the other has. */
gc_status gc_trial_poll(gc_trial *trial, gc_time sleep, bool *passed);

/* Runs both ends, which shows whether this host can use the network at all. */
gc_status gc_trial_run_alone(const gc_network *network, gc_time limit);

#endif
