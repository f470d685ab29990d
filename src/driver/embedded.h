#ifndef GC_DRIVER_EMBEDDED_H
#define GC_DRIVER_EMBEDDED_H

#include <gc/driver.h>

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
