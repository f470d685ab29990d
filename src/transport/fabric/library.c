#include "transport/fabric/library.h"

#include "base/array.h"
#include "base/error.h"
#include "base/log.h"

#include <dlfcn.h>
#include <pthread.h>
#include <rdma/fabric.h>
#include <stdio.h>
#include <string.h>

#define LIBRARY "libfabric.so.1"
#define API_VERSION FI_VERSION(1, 11)

/* The rest of libfabric is inline functions that call through its objects. */
static struct {
    __typeof__(fi_version) *version;
    __typeof__(fi_getparams) *getparams;
    __typeof__(fi_freeparams) *freeparams;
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

static void set_variables(void)
{
    /* Debian's libfabric pulls in a library that would take over SIGSEGV, SIGINT and others. */
    setenv("IPATH_NO_BACKTRACE", "1", 0);
    /* Untuned, the tcp provider takes 20 MB. */
    setenv("FI_TCP_MAX_RX_SIZE", "1024", 0);
    /* Above this size tcp sends by rendezvous, and frees such a send twice if its peer dies. */
    unsetenv("FI_TCP_MAX_SAVED_SIZE");
    /* Otherwise a short send to a full socket ends with its bytes still in the provider, where they
     * stay until the sender's next collective. */
    setenv("FI_NET_STAGING_SBUF_SIZE", "0", 0);
    setenv("FI_TCP_STAGING_SBUF_SIZE", "0", 0);
}

/*
 * tcp saves early messages of any size, and uses one after freeing it if its sender dies half way.
 * Unsaved, they wait in their socket. An MPI may rely on the saving, so it stays on if libfabric is
 * `shared` with one, and the variable is gone again once the providers have read it.
 */
static void start_providers(bool shared)
{
    if (shared || getenv("FI_TCP_MAX_SAVED"))
        return;
    setenv("FI_TCP_MAX_SAVED", "0", 1);
    struct fi_param *parameters;
    if (calls.getparams(&parameters, &(int){0}) == 0)
        calls.freeparams(parameters);
    unsetenv("FI_TCP_MAX_SAVED");
}

static gc_status load(void)
{
    static bool loaded;
    if (loaded)
        return GC_OK;
    set_variables();
    void *present = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD);
    void *library = present ? present : dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library || !(calls.version = dlsym(library, "fi_version")) ||
        !(calls.getparams = dlsym(library, "fi_getparams")) ||
        !(calls.freeparams = dlsym(library, "fi_freeparams")) ||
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
    start_providers(present != NULL);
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
    GC_TRY(load());
    GC_TRY(choose(host, info));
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
