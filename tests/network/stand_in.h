/*
 * Providers that behave as others do by their sources, on top of the TCP one:
 *
 *   efa      refuses every wait object, and takes FI_MR_LOCAL if it is offered
 *   opx      aborts in a blocking read of its queue
 *   pinning  needs FI_MR_LOCAL, and aborts on a buffer that is not registered
 */
#ifndef GC_TESTS_NETWORK_STAND_IN_H
#define GC_TESTS_NETWORK_STAND_IN_H

#include <stdatomic.h>

/* Shared by this process and those that it forks. */
typedef struct stand_in_board {
    atomic_long sends, registrations;
    atomic_bool is_down; /* They then accept no send. */
} stand_in_board;

extern stand_in_board *stand_in;

void stand_in_install(void);

#endif
