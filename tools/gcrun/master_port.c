#include "master_port.h"

#include <errno.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

/* The socket stays bound to every address, and never listens. */
static int reserve(sa_family_t family)
{
    union {
        struct sockaddr_in6 v6;
        struct sockaddr_in v4;
        struct sockaddr any;
    } local = {.v6.sin6_family = family};
    socklen_t size = sizeof local;
    int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    if (family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(fd, &local.any, size) == 0 && getsockname(fd, &local.any, &size) == 0)
        return ntohs(local.v4.sin_port);
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

int master_port_reserve(void)
{
    int port = reserve(AF_INET6);
    return port < 0 ? reserve(AF_INET) : port;
}
