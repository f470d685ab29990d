#include "transport/fabric/sockets.h"

#include <dirent.h>
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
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
