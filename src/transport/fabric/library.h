/* libfabric, loaded on first use so that a job on one host never pays for it. */
#ifndef GC_TRANSPORT_FABRIC_LIBRARY_H
#define GC_TRANSPORT_FABRIC_LIBRARY_H

#include "base/clock.h"

#include <gc/status.h>
#include <rdma/fabric.h>

/* The rest of libfabric is inline functions that call through its objects. */
typedef struct gc_libfabric_calls {
    __typeof__(fi_version) *version;
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_fabric) *fabric;
    const char *(*strerror)(int);
} gc_libfabric_calls;

/* Set by a successful gc_libfabric_run(). */
extern gc_libfabric_calls gc_libfabric;

/* Loads it, calls `query`, and undoes the signal handlers of both. One thread at a time. */
gc_status gc_libfabric_run(gc_status (*query)(void *context), void *context);

/* The rest follow it. */
const char *gc_fabric_error(int code);
gc_status gc_fabric_fail_connection(int rank, int code);
/* Fails if `result` is negative, with "libfabric cannot <what>". */
gc_status gc_fabric_check(ssize_t result, const char *what);
/* Fails if no descriptor is left, which providers report as some other error or not at all. */
gc_status gc_fabric_check_descriptors(const char *what);

/* `info` gets a copy of `given`. The caller closes the three even after a failure. */
gc_status gc_fabric_open(const struct fi_info *given, struct fi_info **info,
                         struct fid_fabric **fabric, struct fid_domain **domain);
void gc_fabric_close(struct fi_info *info, struct fid_fabric *fabric, struct fid_domain *domain);
/* Of a source address of IP. 0 does nothing. */
void gc_fabric_set_port(struct fi_info *info, int port);

/* For a sleep in a queue: rounded up, and at most a second. The session keeps the clock running. */
static inline int gc_fabric_milliseconds(gc_time duration)
{
    return duration <= 0 ? 0 : (int)((gc_earlier(duration, GC_SECOND) - 1) / GC_MILLISECOND + 1);
}

#endif
