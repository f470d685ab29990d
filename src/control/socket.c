#include "control/socket.h"

#include "base/error.h"
#include "base/fork.h"
#include "base/log.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} socket_address;

static bool is_loopback(const socket_address *address)
{
    if (address->any.sa_family == AF_INET)
        return ntohl(address->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

static bool is_wildcard(const socket_address *address)
{
    if (address->any.sa_family == AF_INET)
        return address->v4.sin_addr.s_addr == INADDR_ANY;
    return IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr);
}

static void set_option(int fd, int level, int option, int value)
{
    setsockopt(fd, level, option, &value, sizeof value);
}

static gc_status split_address(const char *address, char host[GC_HOST_TEXT_SIZE], const char **port)
{
    const char *start = address, *end = strrchr(address, ':');
    if (address[0] == '[' && strchr(address, ']')) {
        start++;
        end = strchr(address, ']');
        *port = end[1] == ':' ? end + 2 : end[1] ? "" : "0";
    } else if (end && end == strchr(address, ':')) {
        *port = end + 1;
    } else {
        end = address + strlen(address);
        *port = "0";
    }
    size_t digits = strspn(*port, "0123456789");
    if (end == start || end - start >= GC_HOST_TEXT_SIZE || digits == 0 || (*port)[digits] ||
        strtol(*port, NULL, 10) > 65535)
        return gc_fail(GC_ERR_INVALID, "\"%s\" is not an address of the form host:port", address);
    snprintf(host, GC_HOST_TEXT_SIZE, "%.*s", (int)(end - start), start);
    return GC_OK;
}

static void format_address(const char *host, unsigned port, char address[GC_ADDRESS_TEXT_SIZE])
{
    snprintf(address, GC_ADDRESS_TEXT_SIZE, strchr(host, ':') ? "[%s]:%u" : "%s:%u", host, port);
}

/* Prefers IPv4, so that a driver and its tasks pick the same one of a name's addresses. */
static gc_status resolve(const char *host, const char *port, gc_status failure, socket_address *out)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *found;
    int error = getaddrinfo(host, port, &hints, &found);
    if (error) {
        gc_clock_count_gap(); /* A silent name server takes seconds, and joining tries again. */
        return gc_fail(failure, "cannot resolve \"%s\": %s", host, gai_strerror(error));
    }
    const struct addrinfo *chosen = found;
    for (const struct addrinfo *each = found->ai_next; each; each = each->ai_next)
        if (each->ai_family == AF_INET && chosen->ai_family != AF_INET)
            chosen = each;
    memset(out, 0, sizeof *out);
    memcpy(out, chosen->ai_addr, chosen->ai_addrlen);
    freeaddrinfo(found);
    return GC_OK;
}

static gc_status open_socket(const socket_address *address, int *fd)
{
    *fd = gc_fd_own(socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (*fd < 0)
        return gc_fail_errno("cannot make a socket");
    set_option(*fd, IPPROTO_TCP, TCP_NODELAY, 1); /* Accepted sockets inherit it. */
    return GC_OK;
}

/* Whether `host` means loopback on every host: a number, or one of the names kept for that. */
static bool always_means_loopback(const char *host)
{
    static const char *const names[] = {"localhost",    "localhost[.46]*",  "*.localhost",
                                        "*.localhost.", "ip[46]-localhost", "ip[46]-loopback"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (fnmatch(names[i], host, FNM_CASEFOLD) == 0)
            return true;
    return inet_aton(host, &(struct in_addr){0});
}

gc_status gc_socket_listen(const char *address, int *fd, char bound[GC_ADDRESS_TEXT_SIZE])
{
    char host[GC_HOST_TEXT_SIZE];
    const char *port;
    socket_address local;
    GC_TRY(split_address(address, host, &port));
    GC_TRY(resolve(host, port, GC_ERR_INVALID, &local));

    if (is_wildcard(&local)) {
        gethostname(host, sizeof host);
    } else if (local.any.sa_family == AF_INET && is_loopback(&local) &&
               !always_means_loopback(host)) {
        /* Debian maps a host's own name to 127.0.1.1; to other hosts it means a real address. */
        gc_log(GC_LOG_WARNING,
               "%s is a loopback address here, so the driver listens on every IPv4 address of this "
               "host; to listen on one, give it as a number",
               host);
        local.v4.sin_addr.s_addr = INADDR_ANY;
    }

    GC_TRY(open_socket(&local, fd));
    set_option(*fd, SOL_SOCKET, SO_REUSEADDR, 1);
    socklen_t size = sizeof local;
    if (bind(*fd, &local.any, size) || listen(*fd, INT_MAX) ||
        getsockname(*fd, &local.any, &size)) {
        gc_fd_close(fd);
        return gc_fail_errno("cannot listen on %s", address);
    }
    format_address(host, ntohs(local.v4.sin_port), bound);
    return GC_OK;
}

gc_status gc_socket_connect(const char *address, gc_time deadline, int *fd)
{
    char host[GC_HOST_TEXT_SIZE];
    const char *port;
    socket_address remote;
    GC_TRY(split_address(address, host, &port));
    if (strtol(port, NULL, 10) == 0)
        return gc_fail(GC_ERR_INVALID, "the driver's address \"%s\" needs a port", address);
    GC_TRY(resolve(host, port, GC_ERR_DRIVER, &remote));
    GC_TRY(open_socket(&remote, fd));

    /* A port that closes as it is called may drop the connection unseen, and it speaks first. */
    set_option(*fd, IPPROTO_TCP, TCP_KEEPIDLE, 1);
    set_option(*fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    int error = connect(*fd, &remote.any, sizeof remote) ? errno : 0;
    if (error == EINPROGRESS) {
        error = ETIMEDOUT;
        if (gc_socket_await(*fd, POLLOUT, deadline))
            error = gc_socket_error(*fd);
    }
    if (!error)
        return GC_OK;
    gc_fd_close(fd);
    errno = error;
    gc_explain_errno("cannot reach the driver at %s", address);
    return GC_ERR_DRIVER;
}

bool gc_address_list_next(const char **list, char address[GC_ADDRESS_TEXT_SIZE])
{
    *list += strspn(*list, ", ");
    int length = (int)strcspn(*list, ", ");
    snprintf(address, GC_ADDRESS_TEXT_SIZE, "%.*s", length, *list);
    *list += length;
    return length > 0;
}

static void unmap_ipv4(socket_address *address)
{
    if (address->any.sa_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&address->v6.sin6_addr))
        address->v4 = (struct sockaddr_in){.sin_family = AF_INET,
                                           .sin_port = address->v6.sin6_port,
                                           .sin_addr.s_addr = address->v6.sin6_addr.s6_addr32[3]};
}

static gc_contact contact_of(socket_address address)
{
    unmap_ipv4(&address);
    gc_contact contact = {.port = ntohs(address.v4.sin_port)};
    getnameinfo(&address.any, sizeof address, contact.host, sizeof contact.host, NULL, 0,
                NI_NUMERICHOST);
    return contact;
}

gc_status gc_contact_resolve(const char *address, gc_contact *contact)
{
    char host[GC_HOST_TEXT_SIZE];
    const char *port;
    socket_address found;
    GC_TRY(split_address(address, host, &port));
    contact->port = (uint32_t)strtol(port, NULL, 10);
    GC_TRY(resolve(host, port, GC_ERR_DRIVER, &found));
    *contact = contact_of(found);
    return GC_OK;
}

void gc_contact_format(const gc_contact *contact, char address[GC_ADDRESS_TEXT_SIZE])
{
    format_address(contact->host, contact->port, address);
}

bool gc_contact_is_loopback(const gc_contact *contact)
{
    return strncmp(contact->host, "127.", 4) == 0 || strcmp(contact->host, "::1") == 0;
}

gc_status gc_socket_listen_at(const gc_contact *contact, int *fd)
{
    char address[GC_ADDRESS_TEXT_SIZE], bound[GC_ADDRESS_TEXT_SIZE];
    gc_contact_format(contact, address);
    return gc_socket_listen(address, fd, bound);
}

gc_contact gc_socket_local_contact(int fd)
{
    socket_address local = {0};
    getsockname(fd, &local.any, &(socklen_t){sizeof local});
    return contact_of(local);
}

gc_contact gc_socket_remote_contact(int fd)
{
    socket_address remote = {0};
    getpeername(fd, &remote.any, &(socklen_t){sizeof remote});
    return contact_of(remote);
}

gc_status gc_socket_call(const gc_contact *contact, int *fd)
{
    socket_address remote;
    GC_TRY(resolve(contact->host, "0", GC_ERR_SYSTEM, &remote));
    remote.v4.sin_port = htons(contact->port);
    GC_TRY(open_socket(&remote, fd));
    if (connect(*fd, &remote.any, sizeof remote) && errno != EINPROGRESS) {
        int error = errno;
        gc_fd_close(fd);
        errno = error;
    }
    return GC_OK;
}

int gc_socket_error(int fd)
{
    int error = 0;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    return error;
}

int gc_socket_accept(int listener)
{
    return gc_fd_own(accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK));
}

void gc_socket_set_timeout(int fd, gc_time timeout)
{
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 0);
    gc_time milliseconds = timeout / GC_MILLISECOND;
    set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, milliseconds < INT_MAX ? (int)milliseconds : 0);
}

void gc_socket_keep_alive(int fd, gc_time timeout)
{
    gc_socket_set_timeout(fd, timeout);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE,
               (int)gc_earlier(timeout / 2 / GC_SECOND + 1, INT16_MAX));
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 1);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
}

bool gc_socket_local_host(int fd, char host[GC_HOST_TEXT_SIZE])
{
    socket_address local = {0};
    getsockname(fd, &local.any, &(socklen_t){sizeof local});
    unmap_ipv4(&local);
    bool internet = local.any.sa_family == AF_INET || local.any.sa_family == AF_INET6;
    if (internet && !is_loopback(&local) &&
        getnameinfo(&local.any, sizeof local, host, GC_HOST_TEXT_SIZE, NULL, 0, NI_NUMERICHOST) ==
            0)
        return true;
    snprintf(host, GC_HOST_TEXT_SIZE, GC_LOOPBACK);
    return false;
}

bool gc_socket_await(int fd, short events, gc_time deadline)
{
    struct pollfd watched = {.fd = fd, .events = events};
    do {
        if (poll(&watched, 1, gc_milliseconds(deadline - gc_now())) > 0)
            return true;
    } while (gc_now() < deadline);
    return false;
}
