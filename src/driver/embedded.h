#ifndef GC_DRIVER_EMBEDDED_H
#define GC_DRIVER_EMBEDDED_H

#include "base/clock.h"
#include "control/acceptor.h"
#include "control/auth.h"
#include "control/connection.h"

#include <gc/driver.h>

/* What a task has from its handshake. */
typedef struct gc_admission {
    gc_connection connection;
    gc_message welcome;
    gc_time timeout; /* The heartbeat timeout. */
    gc_key key;
    uint8_t job_nonce[GC_NONCE_SIZE];
    gc_acceptor listener; /* The task's port under failover; otherwise closed. */
    gc_contact leader;
} gc_admission;

#define GC_NO_ADMISSION ((gc_admission){.connection.fd = -1})

void gc_admission_close(gc_admission *admission);

/*
 * Starts a task's node, which may come to run the driver. It takes over the listener and the
 * connection, and leaves one in `admission` that outlasts any leader. Joiners know `addresses`.
 */
gc_status gc_driver_create_standby(gc_admission *admission, const char *addresses,
                                   gc_driver **driver);

/*
 * A started driver in task 0, which the caller frees even after a failure. With failover it admits
 * tasks later, but never starts without one: task 0 may have been restarted beside a running job.
 * It tries once to listen, and fails as gc_acceptor_open() does.
 */
gc_status gc_driver_create_hosted(gc_driver_options options, gc_time deadline, gc_driver **driver);

/* A started driver of one task, which listens nowhere; `fd` is that task's connection. */
gc_status gc_driver_create_private(gc_driver **driver, int *fd);

/* Waits, a second at most, until the driver has acted on what this process has sent it. */
void gc_driver_catch_up(gc_driver *driver);

/*
 * gc_driver_free() that gives the connected tasks a `reason`. Returns how many clients the driver
 * had admitted or refused in all.
 */
int gc_driver_abandon(gc_driver *driver, const char *reason);

/* Tells the client on an accepted socket why there is no driver for it, and closes the socket. */
void gc_driver_reject(int fd, const char *text);

#endif
