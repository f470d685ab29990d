/* The drivers that run inside tasks. */
#include "driver/driver_private.h"

#include "base/fork.h"

#include <sys/resource.h>
#include <sys/socket.h>

enum {
    SPARE_DESCRIPTORS = 64
};

gc_status gc_driver_create_hosted(gc_driver_options options, gc_time deadline, gc_driver **driver)
{
    options.listen = options.listen ? options.listen : GC_LOOPBACK;
    GC_TRY(gc_driver_make(&options, true, deadline, driver));
    return gc_driver_start(*driver);
}

static gc_status open_pair(int ends[2])
{
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends))
        return gc_fail_errno("cannot make a socket");
    ends[0] = gc_fd_own(ends[0]);
    ends[1] = gc_fd_own(ends[1]);
    if (ends[0] >= 0 && ends[1] >= 0)
        return GC_OK;
    gc_fd_close(&ends[0]);
    gc_fd_close(&ends[1]);
    return gc_fail_memory();
}

gc_status gc_driver_create_private(gc_driver **driver, int *fd)
{
    GC_TRY(
        gc_driver_make(&(gc_driver_options){.size = 1, .heartbeat_timeout = 1e9}, true, 0, driver));
    int ends[2];
    GC_TRY(open_pair(ends));
    *fd = ends[0];
    GC_TRY(gc_server_adopt(&(*driver)->server, ends[1]));
    return gc_driver_start(*driver);
}

void gc_admission_close(gc_admission *admission)
{
    gc_acceptor_close(&admission->listener);
    gc_connection_close(&admission->connection);
    *admission = GC_NO_ADMISSION;
}

/* Any task may come to lead, and then needs a descriptor for each. */
static gc_status check_descriptors(uint64_t tasks)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < tasks + SPARE_DESCRIPTORS)
        return gc_fail(GC_ERR_SYSTEM,
                       "failover among %llu tasks needs %llu file descriptors in each, but the "
                       "limit on open files is %llu (ulimit -n)",
                       (unsigned long long)tasks, (unsigned long long)tasks + SPARE_DESCRIPTORS,
                       (unsigned long long)limit.rlim_cur);
    return GC_OK;
}

gc_status gc_driver_create_standby(gc_admission *admission, const char *addresses,
                                   gc_driver **driver)
{
    GC_TRY(check_descriptors(admission->welcome.sequence));
    GC_TRY(gc_driver_allocate(driver));
    gc_server *server = &(*driver)->server;
    server->node.timeout = admission->timeout;
    server->stranger_limit = GC_SPARE_STRANGERS;
    server->flags = GC_CHALLENGE_FAILOVER;
    int ends[2];
    gc_sockaddrs own = gc_acceptor_addresses(&admission->listener);
    GC_TRY(gc_server_open(server, &admission->listener, &admission->key, admission->job_nonce));
    GC_TRY(open_pair(ends));
    gc_status status = gc_server_follow(server, admission, ends[1]);
    if (status != GC_OK) {
        gc_fd_close(&ends[0]);
        return status;
    }
    admission->connection = (gc_connection){.fd = ends[0], .trusted = true};
    GC_TRY(gc_driver_start(*driver));
    /* A name server may be slow, so heartbeats go meanwhile. */
    gc_known_ports found;
    status = gc_known_ports_find(&found, &own, addresses);
    pthread_mutex_lock(&(*driver)->lock);
    (*driver)->known_ports = found;
    gc_event_raise(server->wake);
    pthread_mutex_unlock(&(*driver)->lock);
    return status;
}
