#include "network/stand_in.h"

#include "support/network.h"
#include "transport/fabric/library.h"

#include <pthread.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_tagged.h>
#include <sys/mman.h>

stand_in_board *stand_in;

static const char *tcp;        /* The real provider's name. */
static const char *_Atomic as; /* The stand-in that this process has opened. */

static struct {
    gc_libfabric_calls library;
    struct fi_ops_fabric fabric;
    struct fi_ops_domain domain;
    struct fi_ops_mr mr;
    struct fi_ops_cq queue;
    struct fi_ops_tagged tagged;
} real, own;

/* The real provider's tables are static, so one copy of each serves all threads. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

#define OVERRIDE(table, kind, ...)                                                                 \
    do {                                                                                           \
        pthread_mutex_lock(&lock);                                                                 \
        if (!own.kind.size) {                                                                      \
            own.kind = real.kind = *(table);                                                       \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
        (table) = &own.kind;                                                                       \
        pthread_mutex_unlock(&lock);                                                               \
    } while (0)

static const char *find(const char *name)
{
    static const char *const names[] = {"efa", "opx", "pinning"};
    for (size_t i = 0; name && i < sizeof names / sizeof *names; i++)
        if (strcmp(name, names[i]) == 0)
            return names[i];
    return NULL;
}

static struct fi_info *renamed(const struct fi_info *info, const char *name)
{
    struct fi_info *copy = real.library.dupinfo(info);
    free(copy->fabric_attr->prov_name);
    copy->fabric_attr->prov_name = strdup(name);
    return copy;
}

static ssize_t send_tagged(struct fid_ep *endpoint, const void *buffer, size_t size,
                           void *descriptor, fi_addr_t peer, uint64_t tag, void *context)
{
    if (size && strcmp(as, "pinning") == 0)
        check(stand_in->registrations > 0 && ((gc_transfer *)context)->registration);
    if (stand_in->is_down)
        return -FI_EAGAIN;
    stand_in->sends++;
    return real.tagged.send(endpoint, buffer, size, descriptor, peer, tag, context);
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **endpoint,
                         void *context)
{
    if (info->ep_attr->type != FI_EP_RDM) /* One of the real provider's connections. */
        return real.domain.endpoint(domain, info, endpoint, context);
    struct fi_info *plain = renamed(info, tcp);
    int error = real.domain.endpoint(domain, plain, endpoint, context);
    real.library.freeinfo(plain);
    if (!error)
        OVERRIDE((*endpoint)->tagged, tagged, own.tagged.send = send_tagged);
    return error;
}

static ssize_t read_blocking(struct fid_cq *queue, void *entries, size_t count, const void *until,
                             int timeout)
{
    check(strcmp(as, "opx") != 0);
    return real.queue.sread(queue, entries, count, until, timeout);
}

static int open_queue(struct fid_domain *domain, struct fi_cq_attr *attributes,
                      struct fid_cq **queue, void *context)
{
    if (strcmp(as, "efa") == 0 && attributes->wait_obj != FI_WAIT_NONE)
        return -FI_ENOSYS;
    int error = real.domain.cq_open(domain, attributes, queue, context);
    if (!error)
        OVERRIDE((*queue)->ops, queue, own.queue.sread = read_blocking);
    return error;
}

static int register_buffer(struct fid *domain, const void *buffer, size_t size, uint64_t access,
                           uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **region,
                           void *context)
{
    stand_in->registrations++;
    return real.mr.reg(domain, buffer, size, access, offset, key, flags, region, context);
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
                       void *context)
{
    struct fi_info *plain = renamed(info, tcp);
    int error = real.fabric.domain(fabric, plain, domain, context);
    real.library.freeinfo(plain);
    if (error)
        return error;
    OVERRIDE((*domain)->ops, domain, own.domain.cq_open = open_queue,
             own.domain.endpoint = open_endpoint);
    OVERRIDE((*domain)->mr, mr, own.mr.reg = register_buffer);
    return 0;
}

static int open_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **fabric, void *context)
{
    if (!find(attributes->prov_name))
        return real.library.fabric(attributes, fabric, context);
    as = find(attributes->prov_name);
    struct fi_fabric_attr plain = *attributes;
    plain.prov_name = (char *)tcp;
    int error = real.library.fabric(&plain, fabric, context);
    if (!error)
        OVERRIDE((*fabric)->ops, fabric, own.fabric.domain = open_domain);
    return error;
}

static int get_info(uint32_t version, const char *node, const char *service, uint64_t flags,
                    const struct fi_info *hints, struct fi_info **info)
{
    const char *name = find(hints->fabric_attr->prov_name);
    int local = hints->domain_attr->mr_mode & FI_MR_LOCAL;
    if (!name)
        return real.library.getinfo(version, node, service, flags, hints, info);
    if (strcmp(name, "pinning") == 0 && !local)
        return -FI_ENODATA;
    struct fi_info *plain = renamed(hints, tcp), *found;
    int error = real.library.getinfo(version, node, service, flags, plain, &found);
    real.library.freeinfo(plain);
    if (error)
        return error;
    *info = renamed(found, name);
    (*info)->domain_attr->mr_mode |= local;
    real.library.freeinfo(found);
    return 0;
}

void stand_in_install(void)
{
    stand_in =
        mmap(NULL, sizeof *stand_in, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    check(stand_in != MAP_FAILED);
    tcp = test_provider(GC_LOOPBACK)->name;
    real.library = gc_libfabric;
    gc_libfabric.getinfo = get_info;
    gc_libfabric.fabric = open_fabric;
}
