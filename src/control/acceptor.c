#include "control/acceptor.h"

#include "base/error.h"
#include "base/fork.h"
#include "base/log.h"
#include "control/interfaces.h"
#include "control/lookup.h"
#include "control/ports.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#define CANNOT_LISTEN "cannot listen on %s"

enum {
    PORT_TRIES = 8 /* A port that is free at one address may be taken at the next. */
};

static const gc_sockaddrs every_address = {.items[0].v6.sin6_family = AF_INET6, .count = 1};

/* Returns an errno, or 0. All sockets take the port of the first. */
static int add_socket(gc_acceptor *acceptor, gc_sockaddr local)
{
    if (acceptor->count)
        local.v4.sin_port = gc_socket_local_address(acceptor->fds[0]).v4.sin_port;
    int fd = gc_socket_open(local.any.sa_family);
    if (fd < 0)
        return errno;
    gc_socket_set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (local.any.sa_family == AF_INET6)
        gc_socket_set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (bind(fd, &local.any, sizeof local) || listen(fd, INT_MAX)) {
        int error = errno;
        gc_fd_close(&fd);
        return error;
    }
    acceptor->fds[acceptor->count++] = fd;
    return 0;
}

/* EINVAL is for an address of link scope that names no link. */
static bool is_elsewhere(int error)
{
    return error == EADDRNOTAVAIL || error == EAFNOSUPPORT || error == EINVAL;
}

static int add_address(gc_acceptor *acceptor, const gc_sockaddr *local)
{
    if (!gc_sockaddr_is_wildcard(local))
        return add_socket(acceptor, *local);
    in_port_t port = local->v4.sin_port;
    int error =
        add_socket(acceptor, (gc_sockaddr){.v6 = {.sin6_family = AF_INET6, .sin6_port = port}});
    return is_elsewhere(error)
               ? add_socket(acceptor,
                            (gc_sockaddr){.v4 = {.sin_family = AF_INET, .sin_port = port}})
               : error;
}

static int add_addresses(gc_acceptor *acceptor, const gc_sockaddrs *addresses, int most)
{
    int error = EADDRNOTAVAIL;
    for (int i = 0; i < addresses->count && acceptor->count < most; i++) {
        error = add_address(acceptor, &addresses->items[i]);
        if (error && !is_elsewhere(error)) {
            gc_acceptor_close(acceptor);
            break;
        }
    }
    return acceptor->count ? 0 : error;
}

/* Takes the first `most` that this host has. Returns false, and sets errno, on failure. */
static bool open_some(gc_acceptor *acceptor, const gc_sockaddrs *addresses, int most)
{
    *acceptor = (gc_acceptor){0};
    int tries = addresses->count > 1 && !addresses->items[0].v4.sin_port ? PORT_TRIES : 1, error;
    do
        error = add_addresses(acceptor, addresses, most);
    while (error == EADDRINUSE && --tries);
    errno = error;
    return !error;
}

typedef struct opening {
    gc_acceptor *acceptor;
    gc_sockaddrs addresses;
    int most;
    int error;
} opening;

static gc_status open_at_port(void *context, int port, bool *taken)
{
    opening *self = context;
    for (int i = 0; port && i < self->addresses.count; i++)
        self->addresses.items[i].v4.sin_port = htons(port);
    self->error = open_some(self->acceptor, &self->addresses, self->most) ? 0 : errno;
    *taken = self->error == EADDRINUSE;
    return GC_OK;
}

/* The same, but any port is one of GC_PORTS, if other hosts may call it. `error` gets the errno. */
static gc_status open_in_range(gc_acceptor *acceptor, const gc_sockaddrs *addresses, int most,
                               int *error)
{
    opening self = {acceptor, *addresses, most, 0};
    gc_ports ports = {0};
    *acceptor = (gc_acceptor){0};
    if (!addresses->items[0].v4.sin_port && !gc_sockaddrs_have_loopback(addresses))
        GC_TRY(gc_ports_read(&ports));
    GC_TRY(gc_ports_listen(ports, open_at_port, &self));
    *error = errno = self.error;
    return GC_OK;
}

gc_status gc_acceptor_open(gc_acceptor *acceptor, const char *address, gc_time deadline,
                           char bound[GC_ADDRESS_TEXT_SIZE])
{
    gc_host_port name;
    gc_sockaddrs found;
    GC_TRY(gc_address_split(address, &name));
    gc_status status = gc_resolve(&name, deadline, &found);
    if (status != GC_OK)
        return status == GC_ERR_DRIVER ? GC_ERR_TIMEOUT : status;

    bool is_fixed = gc_host_is_fixed(name.host);
    if (gc_sockaddr_is_wildcard(found.items)) {
        gethostname(name.host, sizeof name.host);
    } else if (gc_name_hides_own_address(&name, &found)) {
        gc_log(GC_LOG_WARNING,
               "%s is a loopback address here, so the driver listens on every address of this "
               "host; to listen on one, give it as a number",
               name.host);
        found = every_address;
        found.items[0].v6.sin6_port = htons(name.port);
    }

    int error;
    GC_TRY(open_in_range(acceptor, &found, is_fixed ? 1 : GC_MOST_ADDRESSES, &error));
    if (!error) {
        gc_sockaddr first = gc_socket_local_address(acceptor->fds[0]);
        gc_address_format(name.host, ntohs(first.v4.sin_port), bound);
        return GC_OK;
    }
    if (is_fixed || !is_elsewhere(error))
        return gc_fail_errno(CANNOT_LISTEN, address);
    char hosts[GC_ERROR_TEXT_SIZE] = "";
    gc_sockaddrs_describe(&found, hosts, sizeof hosts);
    return gc_fail(GC_ERR_TIMEOUT, CANNOT_LISTEN ": the name means %s, which is not this host",
                   address, hosts);
}

gc_status gc_acceptor_open_at(gc_acceptor *acceptor, const gc_sockaddrs *addresses)
{
    char hosts[GC_ERROR_TEXT_SIZE] = "";
    gc_sockaddrs_describe(addresses, hosts, sizeof hosts);
    int error;
    GC_TRY(open_in_range(acceptor, addresses, GC_MOST_ADDRESSES, &error));
    return error ? gc_fail_errno(CANNOT_LISTEN, hosts) : GC_OK;
}

gc_status gc_acceptor_open_beside(gc_acceptor *acceptor, int connection, gc_challenge_flags flags,
                                  gc_contact *own)
{
    gc_sockaddr local = gc_socket_local_address(connection), twin;
    bool is_loopback = gc_sockaddr_is_loopback(&local);
    gc_sockaddrs wanted = {0};
    gc_sockaddrs_add(
        &wanted, is_loopback && flags & GC_CHALLENGE_EVERY_ADDRESS ? every_address.items[0] : local,
        0);
    if (!is_loopback && flags & GC_CHALLENGE_BOTH_FAMILIES && gc_sockaddr_find_twin(&local, &twin))
        gc_sockaddrs_add(&wanted, twin, 0);
    GC_TRY(gc_acceptor_open_at(acceptor, &wanted));

    *own = gc_sockaddr_contact(&local);
    own->port = ntohs(gc_socket_local_address(acceptor->fds[0]).v4.sin_port);
    if (acceptor->count > 1)
        memcpy(own->other_host, gc_sockaddr_contact(&twin).host, sizeof own->other_host);
    return GC_OK;
}

gc_sockaddrs gc_acceptor_addresses(const gc_acceptor *acceptor)
{
    gc_sockaddrs own = {.count = acceptor->count};
    for (int i = 0; i < own.count; i++)
        own.items[i] = gc_socket_local_address(acceptor->fds[i]);
    return own;
}

gc_challenge_flags gc_acceptor_flags(const gc_acceptor *acceptor)
{
    gc_sockaddrs own = gc_acceptor_addresses(acceptor);
    if (!own.count)
        return 0;
    bool has_all = gc_sockaddr_is_wildcard(own.items);
    bool has_both = (has_all || own.items[0].any.sa_family == AF_INET) &&
                    own.items[own.count - 1].any.sa_family == AF_INET6;
    return (has_all ? GC_CHALLENGE_EVERY_ADDRESS : 0) | (has_both ? GC_CHALLENGE_BOTH_FAMILIES : 0);
}

bool gc_acceptor_await(const gc_acceptor *acceptor, gc_time deadline)
{
    struct pollfd watched[GC_MOST_ADDRESSES];
    for (int i = 0; i < acceptor->count; i++)
        watched[i] = (struct pollfd){.fd = acceptor->fds[i], .events = POLLIN};
    return gc_socket_await_any(watched, acceptor->count, deadline);
}

int gc_acceptor_accept(const gc_acceptor *acceptor)
{
    int fd = -1;
    errno = EAGAIN;
    for (int i = 0; i < acceptor->count && fd < 0 && errno == EAGAIN; i++)
        fd = gc_fd_own(accept4(acceptor->fds[i], NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK));
    return fd;
}

void gc_acceptor_close(gc_acceptor *acceptor)
{
    while (acceptor->count)
        gc_fd_close(&acceptor->fds[--acceptor->count]);
}
