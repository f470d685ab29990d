#include "transport/fabric/library.h"

#include "base/array.h"
#include "base/error.h"
#include "base/log.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <rdma/fabric.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#define LIBRARY "libfabric.so.1"
#define API_VERSION FI_VERSION(1, 11)

/* The rest of libfabric is inline functions that call through its objects. */
static struct {
    __typeof__(fi_version) *version;
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_fabric) *fabric;
    const char *(*strerror)(int);
} calls;

typedef struct choice {
    char host[256];
    struct fi_info *info;
} choice;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static GC_ARRAY(choice) choices;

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
    return dladdr(calls.version, &libfabric) && dladdr(code, &owner) &&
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
    if (!library || !(calls.version = dlsym(library, "fi_version")) ||
        !(calls.getinfo = dlsym(library, "fi_getinfo")) ||
        !(calls.dupinfo = dlsym(library, "fi_dupinfo")) ||
        !(calls.freeinfo = dlsym(library, "fi_freeinfo")) ||
        !(calls.fabric = dlsym(library, "fi_fabric")) ||
        !(calls.strerror = dlsym(library, "fi_strerror")))
        return gc_fail(GC_ERR_TRANSPORT, "cannot load libfabric: %s", dlerror());
    uint32_t version = calls.version();
    if (FI_VERSION_LT(version, FI_VERSION(1, 16)))
        return gc_fail(GC_ERR_TRANSPORT,
                       "cannot load libfabric: it is %u.%u, and 1.16 or later is needed",
                       FI_MAJOR(version), FI_MINOR(version));
    loaded = true;
    return GC_OK;
}

/* With a `host`, only providers that speak IP from that address answer. */
static int query(const char *provider, const char *host, struct fi_info **found)
{
    struct fi_info *hints = calls.dupinfo(NULL);
    if (!hints)
        return -FI_ENOMEM;
    hints->caps = FI_TAGGED | FI_MSG;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->mr_mode =
        FI_MR_LOCAL | FI_MR_ALLOCATED | FI_MR_VIRT_ADDR | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
    hints->fabric_attr->prov_name = provider ? strdup(provider) : NULL;
    int error = calls.getinfo(API_VERSION, host, NULL, host ? FI_SOURCE : 0, hints, found);
    calls.freeinfo(hints);
    return error;
}

static void warn_of_tcp_settings(void)
{
    if (getenv("FI_TCP_MAX_SAVED_SIZE"))
        gc_log(GC_LOG_WARNING, "unset FI_TCP_MAX_SAVED_SIZE: with it, libfabric's tcp provider "
                               "corrupts its memory when a connection breaks");
    const char *saved = getenv("FI_TCP_MAX_SAVED");
    if (FI_VERSION_LT(calls.version(), FI_VERSION(2, 2)) && (!saved || strcmp(saved, "0") != 0))
        gc_log(GC_LOG_WARNING, "set FI_TCP_MAX_SAVED=0, or use libfabric 2.2 or later: this one "
                               "can corrupt its memory when a task dies during a collective");
}

static gc_status choose(const char *host, struct fi_info **info)
{
    int error;
    const char *named = getenv("FI_PROVIDER");
    if (named && *named) {
        error = query(NULL, host, info);
        if (error == -FI_ENODATA)
            error = query(NULL, NULL, info);
    } else {
        /* Not tcp before 1.18: it runs under rxm there, which can crash when a peer dies. */
        named = FI_VERSION_GE(calls.version(), FI_VERSION(1, 18)) ? "tcp" : "net";
        error = query(named, host, info);
    }
    if (error)
        return gc_fail(GC_ERR_TRANSPORT, "libfabric has no provider \"%s\" for address %s: %s",
                       named, host, calls.strerror(-error));
    if (strcmp((*info)->fabric_attr->prov_name, "tcp") == 0)
        warn_of_tcp_settings();
    gc_log(GC_LOG_INFO, "libfabric provider %s serves address %s", (*info)->fabric_attr->prov_name,
           host);
    return GC_OK;
}

static gc_status find(const char *host, struct fi_info **info)
{
    for (int i = 0; i < choices.count; i++) {
        if (strcmp(choices.items[i].host, host) == 0) {
            *info = choices.items[i].info;
            return GC_OK;
        }
    }
    if (!gc_array_reserve(&choices, choices.count + 1))
        return gc_fail_memory();
    /* Providers that are libraries of their own are loaded by the first query. */
    struct sigaction handlers[NSIG] = {0};
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &handlers[number]);
    gc_status status = load();
    restore_signals(handlers);
    GC_TRY(status);
    status = choose(host, info);
    restore_signals(handlers);
    GC_TRY(status);
    choice *made = &choices.items[choices.count++];
    snprintf(made->host, sizeof made->host, "%s", host);
    made->info = *info;
    return GC_OK;
}

gc_status gc_fabric_find(const char *host, struct fi_info **info)
{
    pthread_mutex_lock(&lock);
    gc_status status = find(host, info);
    pthread_mutex_unlock(&lock);
    return status;
}

int gc_fabric_open(struct fi_fabric_attr *attributes, struct fid_fabric **fabric)
{
    return calls.fabric(attributes, fabric, NULL);
}

const char *gc_fabric_error(int code)
{
    return calls.strerror(abs(code));
}

gc_status gc_fabric_describe(char *text, size_t size)
{
    struct fi_info *info = NULL;
    GC_TRY(gc_fabric_find("127.0.0.1", &info));
    snprintf(text, size, "libfabric %u.%u, provider %s", FI_MAJOR(calls.version()),
             FI_MINOR(calls.version()), info->fabric_attr->prov_name);
    return GC_OK;
}
