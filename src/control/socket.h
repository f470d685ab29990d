/* TCP sockets of the control plane. All are non-blocking, and owned as in base/fork.h. */
#ifndef GC_CONTROL_SOCKET_H
#define GC_CONTROL_SOCKET_H

#include "base/clock.h"
#include "control/protocol.h"

enum {
    GC_HOST_TEXT_SIZE = 256,
    GC_ADDRESS_TEXT_SIZE = GC_HOST_TEXT_SIZE + 16
};

/* `address` is "host", "host:port" or "[host]:port". `bound` gets what tasks should connect to. */
gc_status gc_socket_listen(const char *address, int *fd, char bound[GC_ADDRESS_TEXT_SIZE]);

/* One attempt; GC_ERR_DRIVER if it is worth another. */
gc_status gc_socket_connect(const char *address, gc_time deadline, int *fd);

/* Copies the first address of a `list` with commas, and moves past it. False at the end. */
bool gc_address_list_next(const char **list, char address[GC_ADDRESS_TEXT_SIZE]);

/* The port is set even if the name is unknown. */
gc_status gc_contact_resolve(const char *address, gc_contact *contact);
void gc_contact_format(const gc_contact *contact, char address[GC_ADDRESS_TEXT_SIZE]);
bool gc_contact_is_loopback(const gc_contact *contact);
/* Port 0 means any. */
gc_status gc_socket_listen_at(const gc_contact *contact, int *fd);
/* One end of a socket. */
gc_contact gc_socket_local_contact(int fd);
gc_contact gc_socket_remote_contact(int fd);

/*
 * Starts to connect, without waiting. If that fails at once, `fd` is -1 and errno says why. An
 * error means that a resource has run out.
 */
gc_status gc_socket_call(const gc_contact *contact, int *fd);
/* Takes a socket's pending errno, or 0. */
int gc_socket_error(int fd);

/* Like accept(): -1 and errno on failure. */
int gc_socket_accept(int listener);

/* Has the kernel end the connection when the other host acknowledges nothing for so long.
 * It is for one that carries heartbeats, and ends the keep-alives of gc_socket_connect(). */
void gc_socket_set_timeout(int fd, gc_time timeout);

/* The same for one that carries none: the kernel probes it instead. */
void gc_socket_keep_alive(int fd, gc_time timeout);

/* The numeric address of this end. Returns false, and gives loopback, if only this host has it. */
bool gc_socket_local_host(int fd, char host[GC_HOST_TEXT_SIZE]);

/* Whether `fd` had one of `events` before `deadline`. */
bool gc_socket_await(int fd, short events, gc_time deadline);

#endif
