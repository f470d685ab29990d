#include "transport/fabric/provider.h"

#include "base/array.h"
#include "base/log.h"
#include "base/settings.h"
#include "control/address.h"
#include "transport/fabric/library.h"

#include <netdb.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define API_VERSION FI_VERSION(1, 11)
/* The flag by which one provider finds another that FI_PROVIDER leaves out. No header has it. */
#define GETINFO_HIDDEN (UINT64_C(1) << 60)

typedef struct entry {
    gc_network network;
    gc_provider provider;
    struct entry *next;
} entry;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static entry *entries;

/* With a `host`, providers that speak IP answer only if they have that address. */
static int query(const char *name, const char *host, enum fi_ep_type type, int mr_mode,
                 struct fi_info **found)
{
    struct fi_info *hints = gc_libfabric.dupinfo(NULL);
    if (!hints)
        return -FI_ENOMEM;
    hints->caps = FI_MSG | (type == FI_EP_RDM ? FI_TAGGED : 0);
    hints->mode = FI_CONTEXT | FI_CONTEXT2 | (type == FI_EP_MSG ? FI_RX_CQ_DATA : 0);
    hints->ep_attr->type = type;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->mr_mode =
        mr_mode | FI_MR_ALLOCATED | FI_MR_VIRT_ADDR | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
    hints->fabric_attr->prov_name = name[0] ? strdup(name) : NULL;
    uint64_t flags =
        (host ? FI_SOURCE : 0) | (name[0] && gc_variable_text("FI_PROVIDER") ? GETINFO_HIDDEN : 0);
    int error = gc_libfabric.getinfo(API_VERSION, host, NULL, flags, hints, found);
    gc_libfabric.freeinfo(hints);
    return error;
}

/* Whether `name` is one of the layers of the provider, as in "verbs;ofi_rxm". */
static bool has_layer(const char *provider, const char *name)
{
    for (size_t length; *provider; provider += length + (provider[length] != '\0')) {
        length = strcspn(provider, ";");
        if (length == strlen(name) && strncasecmp(provider, name, length) == 0)
            return true;
    }
    return false;
}

/* Why the provider cannot work, or NULL. */
static const char *fault_of(const char *provider)
{
    if (has_layer(provider, "shm") || has_layer(provider, "sm2"))
        return "it cannot reach another host, and groupcomm has shared memory of its own";
    return NULL;
}

static gc_status refuse(const char *provider)
{
    return gc_fail(GC_ERR_UNSUPPORTED,
                   "libfabric's provider \"%s\" is refused: %s; set GC_PROVIDER", provider,
                   fault_of(provider));
}

static const struct sockaddr *ip_address_of(const struct fi_info *info)
{
    const struct sockaddr *address = info->src_addr;
    uint32_t format = info->addr_format;
    bool is_socket = format == FI_SOCKADDR || format == FI_SOCKADDR_IN || format == FI_SOCKADDR_IN6;
    return is_socket && address ? address : NULL;
}

/* How well an entry suits a network whose own address the provider cannot use; 0 for not at all. */
static int merit_of(const struct fi_info *info, const gc_network *network)
{
    const struct sockaddr *address = ip_address_of(info);
    if (!address)
        return info->addr_format != FI_SOCKADDR_IB;
    if (network->host_is_chosen)
        return 0;
    gc_sockaddr own = gc_sockaddr_from(address);
    if (gc_sockaddr_is_loopback(&own))
        return 0;
    return own.any.sa_family == AF_INET ? 3 : IN6_IS_ADDR_LINKLOCAL(&own.v6.sin6_addr) ? 0 : 2;
}

static bool is_same_provider(const struct fi_info *a, const struct fi_info *b)
{
    return strcmp(a->fabric_attr->prov_name, b->fabric_attr->prov_name) == 0;
}

/* Whether it is the first entry for its device, of those that follow `first`. */
static bool is_new_device(const struct fi_info *first, const struct fi_info *info)
{
    for (; first != info; first = first->next)
        if (is_same_provider(first, info) &&
            strcmp(first->domain_attr->name, info->domain_attr->name) == 0)
            return false;
    return true;
}

/* Devices without IP all reach each other, so a host's tasks spread over them unasked. */
static struct fi_info *spread(struct fi_info *first, int place)
{
    int count = 0;
    for (struct fi_info *each = first; each; each = each->next)
        if (is_same_provider(first, each) && is_new_device(first, each) && count++ == place)
            return each;
    return count ? spread(first, place % count) : first;
}

/* Where verbs has no IP address, libfabric offers its datagrams under rxd instead. */
static bool is_wanted(const struct fi_info *info, const gc_network *network)
{
    const char *name = info->fabric_attr->prov_name;
    return !fault_of(name) &&
           !(has_layer(name, "ofi_rxd") && strcmp(network->provider, "verbs") == 0);
}

static struct fi_info *pick(struct fi_info *list, const gc_network *network, bool has_host)
{
    struct fi_info *best = NULL;
    for (struct fi_info *each = list; each; each = each->next) {
        if (!is_wanted(each, network) || (best && !is_same_provider(best, each)))
            continue;
        if (has_host && ip_address_of(each))
            return each;
        if (merit_of(each, network) > (best ? merit_of(best, network) : 0))
            best = each;
    }
    return best && !ip_address_of(best) ? spread(best, network->place) : best;
}

/*
 * A provider that is offered FI_MR_LOCAL takes it even if it could do without, and then every
 * transfer registers its buffer.
 */
static gc_status search(const char *name, const gc_network *network, struct fi_info **info)
{
    bool is_tcp = strcmp(network->provider, GC_TCP_PROVIDER) == 0;
    const char *filter = gc_variable_text("FI_PROVIDER");
    int error = -FI_ENODATA;
    for (int turn = 0; turn < (is_tcp ? 1 : 4) && error == -FI_ENODATA; turn++) {
        struct fi_info *list;
        bool has_host = turn < 2;
        error = query(name, has_host ? network->host : NULL, FI_EP_RDM, turn % 2 ? FI_MR_LOCAL : 0,
                      &list);
        if (error)
            continue;
        struct fi_info *found = pick(list, network, has_host);
        *info = found ? gc_libfabric.dupinfo(found) : NULL;
        gc_libfabric.freeinfo(list);
        error = *info ? 0 : found ? -FI_ENOMEM : -FI_ENODATA;
    }
    if (!error)
        return GC_OK;
    return gc_fail(GC_ERR_TRANSPORT, "libfabric has no provider \"%s\" for address %s: %s",
                   name[0] ? name : filter, network->host, gc_fabric_error(error));
}

static void warn_of_tcp_settings(uint32_t version)
{
    if (getenv("FI_TCP_MAX_SAVED_SIZE"))
        gc_log(GC_LOG_WARNING, "unset FI_TCP_MAX_SAVED_SIZE: with it, libfabric's tcp provider "
                               "corrupts its memory when a connection breaks");
    const char *saved = getenv("FI_TCP_MAX_SAVED");
    if (FI_VERSION_LT(version, FI_VERSION(2, 2)) && (!saved || strcmp(saved, "0") != 0))
        gc_log(GC_LOG_WARNING, "set FI_TCP_MAX_SAVED=0, or use libfabric 2.2 or later: this one "
                               "can corrupt its memory when a task dies during a collective");
}

static void describe(struct fi_info *info, uint32_t version, gc_provider *provider)
{
    const char *name = info->fabric_attr->prov_name;
    *provider = (gc_provider){.info = info,
                              .name = name,
                              .device = info->domain_attr->name,
                              .major = FI_MAJOR(version),
                              .minor = FI_MINOR(version),
                              .is_connected = info->ep_attr->type == FI_EP_MSG,
                              .uses_sockets = strcmp(name, "tcp") == 0 || strcmp(name, "net") == 0,
                              .must_not_wait = has_layer(name, "opx") /* It would abort. */};
    if (ip_address_of(info))
        getnameinfo(info->src_addr, info->src_addrlen, provider->host, sizeof provider->host, NULL,
                    0, NI_NUMERICHOST);
}

/* Takes the connected endpoints on which rxm would run. */
static gc_status bypass_rxm(gc_provider *provider)
{
    char name[GC_PROVIDER_SIZE];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(provider->name, ";"), provider->name);
    struct fi_info *layered = provider->info, *info;
    int error = query(name, provider->host, FI_EP_MSG, FI_MR_LOCAL, &info);
    gc_libfabric.freeinfo(layered);
    if (error)
        return gc_fail(GC_ERR_TRANSPORT, "libfabric's provider \"%s\" cannot connect from %s: %s",
                       name, provider->host, gc_fabric_error(error));
    describe(info, gc_libfabric.version(), provider);
    return GC_OK;
}

static gc_status choose(void *context)
{
    entry *self = context;
    const char *name = self->network.provider, *filter = gc_variable_text("FI_PROVIDER");
    if (fault_of(name[0] || !filter ? name : filter))
        return refuse(name[0] ? name : filter);
    /* Before 1.18, tcp has only connected endpoints, which take two more copies. */
    uint32_t version = gc_libfabric.version();
    if (strcmp(name, GC_TCP_PROVIDER) == 0 && FI_VERSION_LT(version, FI_VERSION(1, 18)))
        name = "net";
    struct fi_info *info;
    GC_TRY(search(name, &self->network, &info));
    describe(info, version, &self->provider);
    if (has_layer(self->provider.name, "ofi_rxm"))
        GC_TRY(bypass_rxm(&self->provider));
    else if (strcmp(self->provider.name, "tcp") == 0)
        warn_of_tcp_settings(version);
    gc_log(GC_LOG_INFO, "libfabric provider %s serves %s %s", self->provider.name,
           self->provider.device, self->provider.host);
    return GC_OK;
}

static bool serves(const entry *known, const gc_network *network)
{
    const gc_network *own = &known->network;
    return strcmp(own->provider, network->provider) == 0 && strcmp(own->host, network->host) == 0 &&
           own->host_is_chosen == network->host_is_chosen &&
           (known->provider.host[0] || own->place == network->place);
}

static gc_status find(const gc_network *network, const gc_provider **provider)
{
    entry *found = entries;
    while (found && !serves(found, network))
        found = found->next;
    if (!found) {
        found = malloc(sizeof *found);
        if (!found)
            return gc_fail_memory();
        *found = (entry){.network = *network, .next = entries};
        gc_status status = gc_libfabric_run(choose, found);
        if (status != GC_OK) {
            free(found);
            return status;
        }
        entries = found;
    }
    *provider = &found->provider;
    return GC_OK;
}

gc_status gc_provider_find(const gc_network *network, const gc_provider **provider)
{
    pthread_mutex_lock(&lock);
    gc_status status = find(network, provider);
    pthread_mutex_unlock(&lock);
    return status;
}

gc_status gc_provider_check_peer(const gc_provider *provider, const void *address)
{
    const struct sockaddr *own = ip_address_of(provider->info), *other = address;
    if (!own || own->sa_family == other->sa_family)
        return GC_OK;
    char host[GC_NUMERIC_HOST_SIZE] = "an address of another provider";
    getnameinfo(other,
                other->sa_family == AF_INET ? sizeof(struct sockaddr_in)
                                            : sizeof(struct sockaddr_in6),
                host, sizeof host, NULL, 0, NI_NUMERICHOST);
    return gc_fail(GC_ERR_TRANSPORT,
                   "%s cannot reach %s: the tasks have no version of IP in common", provider->host,
                   host);
}
