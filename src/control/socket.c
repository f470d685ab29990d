#include "control/socket.h"

#include "base/error.h"
#include "base/fork.h"
#include "base/text.h"
#include "control/interfaces.h"
#include "control/lookup.h"

#include <errno.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>

void gc_socket_set_option(int fd, int level, int option, int value)
{
    setsockopt(fd, level, option, &value, sizeof value);
}

int gc_socket_open(int family)
{
    int fd = gc_fd_own(socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (fd >= 0)
        gc_socket_set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1); /* Accepted sockets inherit it. */
    return fd;
}

gc_sockaddr gc_socket_local_address(int fd)
{
    gc_sockaddr local = {.v6 = {0}};
    getsockname(fd, &local.any, &(socklen_t){sizeof local});
    return gc_sockaddr_from(&local.any);
}

gc_contact gc_socket_local_contact(int fd)
{
    gc_sockaddr local = gc_socket_local_address(fd);
    return gc_sockaddr_contact(&local);
}

gc_contact gc_socket_remote_contact(int fd)
{
    gc_sockaddr remote = {.v6 = {0}};
    getpeername(fd, &remote.any, &(socklen_t){sizeof remote});
    remote = gc_sockaddr_from(&remote.any);
    return gc_sockaddr_contact(&remote);
}

static gc_status call(const gc_sockaddr *remote, int *fd)
{
    *fd = gc_socket_open(remote->any.sa_family);
    if (*fd < 0)
        return errno == EAFNOSUPPORT ? GC_OK : gc_fail_errno("cannot make a socket");
    if (connect(*fd, &remote->any, sizeof *remote) && errno != EINPROGRESS) {
        int error = errno;
        gc_fd_close(fd);
        errno = error;
    }
    return GC_OK;
}

gc_status gc_socket_call(const gc_contact *callee, const gc_contact *caller, int *fd)
{
    const char *host = gc_contact_choose_host(callee, caller);
    gc_sockaddr remote;
    if (!gc_sockaddr_parse(host, callee->port, &remote))
        return gc_fail(GC_ERR_SYSTEM, "cannot read the address \"%s\"", host);
    return call(&remote, fd);
}

/* With no route there is no `source`, and then all of this host's addresses say why. */
static void explain_failure(const gc_sockaddr *remote, const gc_sockaddr *source, int error,
                            char text[GC_ERROR_TEXT_SIZE])
{
    gc_sockaddrs own = {0};
    if (source)
        gc_sockaddrs_add(&own, *source, 0);
    else
        gc_sockaddrs_add_own(&own, 0);
    gc_text_append(text, GC_ERROR_TEXT_SIZE, "%s%s (to %s from %s", text[0] ? "; " : "",
                   strerror_r(error, (char[128]){0}, 128), gc_sockaddr_contact(remote).host,
                   own.count ? "" : "a host that has only loopback");
    gc_sockaddrs_describe(&own, text, GC_ERROR_TEXT_SIZE);
    gc_text_append(text, GC_ERROR_TEXT_SIZE, ")");
}

/* If it cannot connect, `fd` is -1 and the reason is added to `failures`. */
static gc_status connect_to(const gc_sockaddr *remote, gc_time deadline, int *fd,
                            char failures[GC_ERROR_TEXT_SIZE])
{
    GC_TRY(call(remote, fd));
    if (*fd < 0) {
        explain_failure(remote, NULL, errno, failures);
        return GC_OK;
    }
    /* A port that closes as it is called may drop the connection unseen, and it speaks first. */
    gc_socket_set_option(*fd, IPPROTO_TCP, TCP_KEEPIDLE, 1);
    gc_socket_set_option(*fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    gc_sockaddr source = gc_socket_local_address(*fd);
    int error = gc_socket_await(*fd, POLLOUT, deadline) ? gc_socket_error(*fd) : ETIMEDOUT;
    if (error) {
        gc_fd_close(fd);
        explain_failure(remote, gc_sockaddr_is_wildcard(&source) ? NULL : &source, error, failures);
    }
    return GC_OK;
}

/* GC_ERR_DRIVER, with no error text, if none of them can be reached. */
static gc_status connect_to_any(const gc_sockaddrs *remotes, gc_time patience, gc_time deadline,
                                int *fd, char failures[GC_ERROR_TEXT_SIZE])
{
    for (int i = 0; i < remotes->count; i++) {
        gc_time limit = gc_earlier(gc_now() + patience, deadline);
        GC_TRY(connect_to(&remotes->items[i], limit, fd, failures));
        if (*fd >= 0)
            return GC_OK;
    }
    return GC_ERR_DRIVER;
}

gc_status gc_socket_connect(const char *address, gc_time patience, gc_time deadline, int *fd)
{
    gc_host_port name;
    gc_sockaddrs found;
    GC_TRY(gc_address_split(address, &name));
    if (name.port == 0)
        return gc_fail(GC_ERR_INVALID, "the driver's address \"%s\" needs a port", address);
    GC_TRY(gc_resolve(&name, deadline, &found));

    char failures[GC_ERROR_TEXT_SIZE] = "";
    gc_status status = connect_to_any(&found, patience, deadline, fd, failures);
    if (status == GC_ERR_DRIVER && gc_name_hides_own_address(&name, &found)) {
        /* The driver may listen only where other hosts find this one. */
        gc_sockaddrs own = {0};
        gc_sockaddrs_add_own(&own, name.port);
        status = connect_to_any(&own, patience, deadline, fd, failures);
    }
    if (status != GC_ERR_DRIVER)
        return status;
    return gc_fail(GC_ERR_DRIVER, "cannot reach the driver at %s: %s", address, failures);
}

int gc_socket_error(int fd)
{
    int error = 0;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    return error;
}

void gc_socket_set_timeout(int fd, gc_time timeout)
{
    gc_socket_set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 0);
    gc_time milliseconds = timeout / GC_MILLISECOND;
    gc_socket_set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT,
                         milliseconds < INT_MAX ? (int)milliseconds : 0);
}

void gc_socket_keep_alive(int fd, gc_time timeout)
{
    gc_socket_set_timeout(fd, timeout);
    gc_socket_set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE,
                         (int)gc_earlier(timeout / 2 / GC_SECOND + 1, INT16_MAX));
    gc_socket_set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 1);
    gc_socket_set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
}

bool gc_socket_local_host(int fd, char host[GC_HOST_TEXT_SIZE])
{
    gc_sockaddr local = gc_socket_local_address(fd);
    bool internet = local.any.sa_family == AF_INET || local.any.sa_family == AF_INET6;
    bool external = internet && !gc_sockaddr_is_loopback(&local);
    snprintf(host, GC_HOST_TEXT_SIZE, "%s",
             external ? gc_sockaddr_contact(&local).host : GC_LOOPBACK);
    return external;
}

bool gc_socket_await_any(struct pollfd *watched, int count, gc_time deadline)
{
    do {
        if (poll(watched, count, gc_milliseconds(deadline - gc_now())) > 0)
            return true;
    } while (gc_now() < deadline);
    return false;
}

bool gc_socket_await(int fd, short events, gc_time deadline)
{
    return gc_socket_await_any(&(struct pollfd){.fd = fd, .events = events}, 1, deadline);
}
