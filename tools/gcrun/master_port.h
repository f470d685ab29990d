/* The port at which PyTorch's rank 0 listens, if it wants to. */
#ifndef GCRUN_MASTER_PORT_H
#define GCRUN_MASTER_PORT_H

/*
 * Picks a free port. Until this process ends, the system gives it only to a listener that asks for
 * it by number, with SO_REUSEADDR. Returns -1, with errno set, on failure.
 */
int master_port_reserve(void);

#endif
