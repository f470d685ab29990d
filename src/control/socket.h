/* TCP sockets of the control plane. All are non-blocking, and owned as in base/fork.h. */
#ifndef GC_CONTROL_SOCKET_H
#define GC_CONTROL_SOCKET_H

#include "base/clock.h"
#include "control/address.h"

#include <poll.h>

/* Like socket(): -1 and errno on failure. */
int gc_socket_open(int family);
void gc_socket_set_option(int fd, int level, int option, int value);

/*
 * Looks the name up anew, and tries each of its addresses once, for `patience` at most.
 * GC_ERR_DRIVER if it is worth another attempt; so is GC_ERR_TIMEOUT, a name server's failure.
 */
gc_status gc_socket_connect(const char *address, gc_time patience, gc_time deadline, int *fd);

/* One end of a socket. */
gc_sockaddr gc_socket_local_address(int fd);
gc_contact gc_socket_local_contact(int fd);
gc_contact gc_socket_remote_contact(int fd);

/*
 * Starts to connect, without waiting. If that fails at once, `fd` is -1 and errno says why. An
 * error means that a resource has run out.
 */
gc_status gc_socket_call(const gc_contact *callee, const gc_contact *caller, int *fd);
/* Takes a socket's pending errno, or 0. */
int gc_socket_error(int fd);

/* Has the kernel end the connection when the other host acknowledges nothing for so long.
 * It is for one that carries heartbeats, and ends the keep-alives of gc_socket_connect(). */
void gc_socket_set_timeout(int fd, gc_time timeout);

/* The same for one that carries none: the kernel probes it instead. */
void gc_socket_keep_alive(int fd, gc_time timeout);

/* The numeric address of this end. Returns false, and gives loopback, if only this host has it. */
bool gc_socket_local_host(int fd, char host[GC_HOST_TEXT_SIZE]);

/* Whether `fd` had one of `events` before `deadline`. */
bool gc_socket_await(int fd, short events, gc_time deadline);
bool gc_socket_await_any(struct pollfd *watched, int count, gc_time deadline);

#endif
