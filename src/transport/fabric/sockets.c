#include "transport/fabric/sockets.h"

#include "base/fork.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <errno.h>
#include <linux/tcp.h> /* The C library's tcp_info lacks the counts of bytes. */
#include <string.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <unistd.h>

/* With no descriptor left to list the others, none below the limit is unused. */
static int count_to_search(void)
{
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return errno == EMFILE ? getdtablesize() : FD_SETSIZE;
    long highest = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        long fd = strtol(entry->d_name, NULL, 10);
        highest = fd > highest ? fd : highest;
    }
    closedir(folder);
    return (int)highest + 1;
}

static uint64_t cookie_of(int fd)
{
    uint64_t cookie = 0;
    getsockopt(fd, SOL_SOCKET, SO_COOKIE, &cookie, &(socklen_t){sizeof cookie});
    return cookie;
}

/* `get` is getsockname() or getpeername(). */
static bool has_address(int fd, __typeof__(getsockname) *get, const void *address, size_t size)
{
    struct sockaddr_storage found;
    socklen_t found_size = sizeof found;
    return get(fd, (struct sockaddr *)&found, &found_size) == 0 && found_size == size &&
           memcmp(&found, address, size) == 0;
}

gc_strays gc_strays_note(const void *address, size_t size)
{
    gc_strays strays = {0};
    for (int fd = 0, end = count_to_search(); fd < end; fd++) {
        if (has_address(fd, getsockname, address, size) &&
            !gc_array_push(&strays, (gc_stray){fd, cookie_of(fd)}))
            break;
    }
    return strays;
}

void gc_strays_close(gc_strays strays)
{
    for (int i = 0; i < strays.count; i++)
        if (strays.items[i].cookie && cookie_of(strays.items[i].fd) == strays.items[i].cookie)
            close(strays.items[i].fd);
    free(strays.items);
}

void gc_sockets_keep_alive(const void *address, size_t size, bool is_own)
{
    for (int fd = 0, end = count_to_search(); fd < end; fd++) {
        if (has_address(fd, is_own ? getsockname : getpeername, address, size)) {
            setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
            setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){1}, sizeof(int));
        }
    }
}

bool gc_socket_route_init(gc_socket_route *route, const char *host, const void *address,
                          size_t size)
{
    bool is_v4 = size == sizeof route->remote.v4;
    if (!is_v4 && size != sizeof route->remote.v6)
        return false;
    *route = (gc_socket_route){.size = (socklen_t)size};
    memcpy(&route->remote, address, size);
    int family = route->local.any.sa_family = is_v4 ? AF_INET : AF_INET6;
    void *local = is_v4 ? (void *)&route->local.v4.sin_addr : &route->local.v6.sin6_addr;
    return route->remote.any.sa_family == family && inet_pton(family, host, local) == 1;
}

int gc_socket_route_open(const gc_socket_route *route)
{
    int type = SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK;
    int fd = gc_fd_own(socket(route->local.any.sa_family, type, 0));
    if (fd >= 0 && bind(fd, &route->local.any, route->size))
        gc_fd_close(&fd);
    return fd;
}

int gc_socket_route_connect(const gc_socket_route *route, int fd)
{
    return connect(fd, &route->remote.any, route->size) ? errno : 0;
}

uint64_t gc_sockets_count_delivered(const gc_socket_route *route)
{
    uint64_t count = 0;
    for (int fd = 0, end = count_to_search(); fd < end; fd++) {
        struct tcp_info info = {0};
        if (has_address(fd, getpeername, &route->remote, route->size))
            getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
        count += info.tcpi_bytes_acked + info.tcpi_bytes_received;
    }
    return count;
}
