/* TCP sockets of the control plane. All are non-blocking, and owned as in base/fork.h. */
#ifndef GC_CONTROL_SOCKET_H
#define GC_CONTROL_SOCKET_H

#include "base/clock.h"

#include <gc/status.h>

enum {
    GC_HOST_TEXT_SIZE = 256,
    GC_ADDRESS_TEXT_SIZE = GC_HOST_TEXT_SIZE + 16
};

/* `address` is "host", "host:port" or "[host]:port". `bound` gets what tasks should connect to. */
gc_status gc_socket_listen(const char *address, int *fd, char bound[GC_ADDRESS_TEXT_SIZE]);

/* One attempt; GC_ERR_DRIVER if it is worth another. */
gc_status gc_socket_connect(const char *address, gc_time deadline, int *fd);

/* Like accept(): -1 and errno on failure. */
int gc_socket_accept(int listener);

/* Has the kernel end the connection when the other host acknowledges nothing for so long. */
void gc_socket_set_timeout(int fd, gc_time timeout);

/* The numeric address of this end. Returns false, and gives loopback, if only this host has it. */
bool gc_socket_local_host(int fd, char host[GC_HOST_TEXT_SIZE]);

/* Whether `fd` had one of `events` before `deadline`. */
bool gc_socket_await(int fd, short events, gc_time deadline);

#endif
