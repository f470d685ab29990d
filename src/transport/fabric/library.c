#include "transport/fabric/library.h"

#include "base/error.h"

#include <dlfcn.h>
#include <link.h>
#include <netinet/in.h>
#include <rdma/fi_domain.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define LIBRARY "libfabric.so.1"

gc_libfabric_calls gc_libfabric;

typedef struct object_search {
    const void *first, *wanted; /* Where two loaded objects start. */
    bool past_first;
} object_search;

static int visit_object(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    object_search *search = context;
    search->past_first |= object->dlpi_addr == (uintptr_t)search->first;
    return search->past_first && object->dlpi_addr == (uintptr_t)search->wanted;
}

/* Whether the code is in libfabric, or in an object that was loaded after it. */
static bool came_with_libfabric(const void *code)
{
    Dl_info libfabric, owner;
    return dladdr(gc_libfabric.version, &libfabric) && dladdr(code, &owner) &&
           dl_iterate_phdr(visit_object,
                           &(object_search){libfabric.dli_fbase, owner.dli_fbase, false});
}

/*
 * Debian's libfabric pulls in a library that takes over SIGSEGV, SIGINT and others. A handler that
 * another thread of the program has installed meanwhile stays.
 */
static void restore_signals(const struct sigaction before[NSIG])
{
    for (int number = 1; number < NSIG; number++) {
        struct sigaction now;
        if (sigaction(number, NULL, &now) == 0 && now.sa_handler != before[number].sa_handler &&
            came_with_libfabric(now.sa_handler))
            sigaction(number, &before[number], NULL);
    }
}

static gc_status load(void)
{
    static bool loaded;
    if (loaded)
        return GC_OK;
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library || !(gc_libfabric.version = dlsym(library, "fi_version")) ||
        !(gc_libfabric.getinfo = dlsym(library, "fi_getinfo")) ||
        !(gc_libfabric.dupinfo = dlsym(library, "fi_dupinfo")) ||
        !(gc_libfabric.freeinfo = dlsym(library, "fi_freeinfo")) ||
        !(gc_libfabric.fabric = dlsym(library, "fi_fabric")) ||
        !(gc_libfabric.strerror = dlsym(library, "fi_strerror")))
        return gc_fail(GC_ERR_TRANSPORT, "cannot load libfabric: %s", dlerror());
    uint32_t version = gc_libfabric.version();
    if (FI_VERSION_LT(version, FI_VERSION(1, 16)))
        return gc_fail(GC_ERR_TRANSPORT,
                       "cannot load libfabric: it is %u.%u, and 1.16 or later is needed",
                       FI_MAJOR(version), FI_MINOR(version));
    loaded = true;
    return GC_OK;
}

gc_status gc_libfabric_run(gc_status (*query)(void *context), void *context)
{
    struct sigaction handlers[NSIG] = {0};
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &handlers[number]);
    gc_status status = load();
    restore_signals(handlers);
    /* Providers that are libraries of their own are loaded by the first query. */
    if (status == GC_OK)
        status = query(context);
    restore_signals(handlers);
    return status;
}

const char *gc_fabric_error(int code)
{
    return gc_libfabric.strerror(abs(code));
}

gc_status gc_fabric_fail_connection(int rank, int code)
{
    return gc_fail(GC_ERR_TRANSPORT, "the connection to rank %d failed: %s", rank,
                   gc_fabric_error(code));
}

gc_status gc_fabric_check_descriptors(const char *what)
{
    int fd = eventfd(0, EFD_CLOEXEC);
    if (fd < 0)
        return gc_fail_errno("libfabric cannot %s", what);
    close(fd);
    return GC_OK;
}

gc_status gc_fabric_check(ssize_t result, const char *what)
{
    if (result >= 0)
        return GC_OK;
    GC_TRY(gc_fabric_check_descriptors(what));
    gc_status status = result == -FI_ENOMEM   ? GC_ERR_NOMEM
                       : result == -FI_EMFILE ? GC_ERR_SYSTEM
                                              : GC_ERR_TRANSPORT;
    return gc_fail(status, "libfabric cannot %s: %s", what, gc_fabric_error((int)result));
}

gc_status gc_fabric_open(const struct fi_info *given, struct fi_info **info,
                         struct fid_fabric **fabric, struct fid_domain **domain)
{
    *info = gc_libfabric.dupinfo(given);
    if (!*info)
        return gc_fail_memory();
    GC_TRY(gc_fabric_check(gc_libfabric.fabric((*info)->fabric_attr, fabric, NULL),
                           "open the fabric"));
    return gc_fabric_check(fi_domain(*fabric, *info, domain, NULL), "open a domain");
}

void gc_fabric_close(struct fi_info *info, struct fid_fabric *fabric, struct fid_domain *domain)
{
    if (domain)
        fi_close(&domain->fid);
    if (fabric)
        fi_close(&fabric->fid);
    gc_libfabric.freeinfo(info);
}

void gc_fabric_set_port(struct fi_info *info, int port)
{
    if (port) /* It is at the same offset in both families. */
        ((struct sockaddr_in *)info->src_addr)->sin_port = htons(port);
}
