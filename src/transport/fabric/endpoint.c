#include "transport/fabric/endpoint.h"

#include "base/array.h"
#include "base/error.h"
#include "base/fork.h"
#include "transport/fabric/flusher.h"
#include "transport/fabric/library.h"
#include "transport/fabric/sockets.h"

#include <errno.h>
#include <poll.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_tagged.h>
#include <string.h>

#ifndef FI_AV_USER_ID
#define FI_AV_USER_ID (1ULL << 41)
#endif

#define SHORTEST_NAP (GC_MILLISECOND / 20)
#define LONGEST_NAP (5 * GC_MILLISECOND)

_Static_assert(sizeof(((gc_transfer *)0)->provider_context) >= sizeof(struct fi_context2),
               "a transfer starts with room for the provider");

struct gc_endpoint {
    const gc_provider *provider;
    struct fi_info *info; /* The provider's, with this endpoint's port. */
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_cq *queue;
    struct fid_av *peers;
    struct fid_ep *endpoint;
    int wake;             /* -1 unless the queue has no wait object. */
    gc_time idle_since;   /* For such a queue; 0 after any work. */
    bool is_tcp;          /* It is open, and the provider is tcp or net. */
    pthread_mutex_t lock; /* Keeps the flusher out of the domain. */
    gc_flushed_queue flushed;
    uint64_t tag_mask;
    /* Of pending transfers, where the provider wants buffers registered. */
    GC_ARRAY(struct fid_mr *) registrations;
    uint64_t last_key;
    size_t address_size;
    char address[GC_MAX_ADDRESS];
};

/* EFA before libfabric 2.5 refuses every wait object. */
static gc_status open_queue(gc_endpoint *self)
{
    struct fi_cq_attr queue = {.format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_UNSPEC};
    int result = self->provider->must_not_wait
                     ? -FI_ENOSYS
                     : fi_cq_open(self->domain, &queue, &self->queue, NULL);
    if (result == -FI_ENOSYS) {
        GC_TRY(gc_event_open(&self->wake));
        queue.wait_obj = FI_WAIT_NONE;
        result = fi_cq_open(self->domain, &queue, &self->queue, NULL);
    }
    return gc_fabric_check(result, "open a queue");
}

static gc_status enable_at(void *context, int port, bool *taken)
{
    gc_endpoint *self = context;
    if (self->endpoint)
        fi_close(&self->endpoint->fid);
    self->endpoint = NULL;
    gc_fabric_set_port(self->info, port);
    struct fid_ep *endpoint;
    int result = fi_endpoint(self->domain, self->info, &endpoint, NULL);
    *taken = result == -FI_EADDRINUSE;
    GC_TRY(gc_fabric_check(result, "open an endpoint"));
    self->endpoint = endpoint;
    GC_TRY(gc_fabric_check(fi_ep_bind(endpoint, &self->queue->fid, FI_TRANSMIT | FI_RECV),
                           "bind the queue"));
    GC_TRY(gc_fabric_check(fi_ep_bind(endpoint, &self->peers->fid, 0), "bind the address table"));
    result = fi_enable(endpoint);
    *taken = result == -FI_EADDRINUSE;
    return gc_fabric_check(result, "enable the endpoint");
}

static gc_status build(gc_endpoint *self, gc_ports ports)
{
    struct fi_av_attr peers = {.type = FI_AV_TABLE};
    GC_TRY(gc_fabric_open(self->provider->info, &self->info, &self->fabric, &self->domain));
    GC_TRY(open_queue(self));
    GC_TRY(gc_fabric_check(fi_av_open(self->domain, &peers, &self->peers, NULL),
                           "open an address table"));
    GC_TRY(gc_ports_listen(self->provider->host[0] ? ports : (gc_ports){0}, enable_at, self));

    uint64_t format = self->info->ep_attr->mem_tag_format;
    self->tag_mask = format ? UINT64_MAX >> __builtin_clzll(format) : UINT64_MAX;
    self->address_size = sizeof self->address;
    GC_TRY(gc_fabric_check(fi_getname(&self->endpoint->fid, self->address, &self->address_size),
                           "name the endpoint"));
    self->is_tcp = self->provider->uses_sockets;
    self->flushed = (gc_flushed_queue){.queue = self->queue, .lock = &self->lock};
    return self->is_tcp ? gc_flusher_add(&self->flushed) : GC_OK;
}

gc_status gc_endpoint_open(const gc_provider *provider, gc_ports ports, gc_endpoint **out)
{
    gc_endpoint *self = calloc(1, sizeof *self);
    if (!self)
        return gc_fail_memory();
    pthread_mutex_init(&self->lock, NULL);
    self->provider = provider;
    self->wake = -1;
    gc_status status = build(self, ports);
    if (status != GC_OK) {
        gc_endpoint_close(self);
        return status;
    }
    *out = self;
    return GC_OK;
}

void gc_endpoint_close(gc_endpoint *self)
{
    if (!self)
        return;
    gc_strays strays = {0};
    if (self->is_tcp) {
        gc_flusher_remove(&self->flushed);
        strays = gc_strays_note(self->address, self->address_size);
    }
    if (self->endpoint)
        fi_close(&self->endpoint->fid);
    for (int i = 0; i < self->registrations.count; i++)
        fi_close(&self->registrations.items[i]->fid);
    if (self->peers)
        fi_close(&self->peers->fid);
    if (self->queue)
        fi_close(&self->queue->fid);
    gc_fabric_close(self->info, self->fabric, self->domain);
    gc_strays_close(strays);
    gc_fd_close(&self->wake);
    pthread_mutex_destroy(&self->lock);
    free(self->registrations.items);
    free(self);
}

const void *gc_endpoint_address(const gc_endpoint *self, size_t *size)
{
    *size = self->address_size;
    return self->address;
}

/*
 * tcp copies early tagged messages aside, and uses one after freeing it if its connection breaks
 * half way. It files them by their source's id, so those of a source that has none wait in their
 * socket instead. Only a second insertion can take the id away and leave the address usable.
 * Before libfabric 2.2 it fails, and does no harm.
 */
static void stop_saving_messages(gc_endpoint *self, const void *address)
{
    fi_av_insert(self->peers, address, 1, &(fi_addr_t){FI_ADDR_NOTAVAIL}, FI_AV_USER_ID, NULL);
}

gc_status gc_endpoint_add_peer(gc_endpoint *self, const void *address, uint64_t *peer)
{
    GC_TRY(gc_provider_check_peer(self->provider, address));
    pthread_mutex_lock(&self->lock);
    errno = 0;
    int added = fi_av_insert(self->peers, address, 1, peer, 0, NULL);
    if (added == 1 && self->is_tcp)
        stop_saving_messages(self, address);
    pthread_mutex_unlock(&self->lock);
    if (added == 0 && errno == ENOMEM)
        return gc_fabric_check(-FI_ENOMEM, "use a peer's address");
    return gc_fabric_check(added == 0 ? -FI_EADDRNOTAVAIL : added, "use a peer's address");
}

void gc_endpoint_keep_alive(gc_endpoint *self, uint64_t peer)
{
    char address[GC_MAX_ADDRESS];
    size_t size = sizeof address;
    pthread_mutex_lock(&self->lock);
    if (fi_av_lookup(self->peers, peer, address, &size) == 0)
        gc_sockets_keep_alive(address, size, false);
    pthread_mutex_unlock(&self->lock);
}

void gc_endpoint_keep_accepted_alive(gc_endpoint *self)
{
    pthread_mutex_lock(&self->lock);
    gc_sockets_keep_alive(self->address, self->address_size, true);
    pthread_mutex_unlock(&self->lock);
}

static gc_status register_buffer(gc_endpoint *self, gc_transfer *transfer)
{
    if (!gc_array_reserve(&self->registrations, self->registrations.count + 1))
        return gc_fail_memory();
    struct fid_mr *region;
    GC_TRY(gc_fabric_check(fi_mr_reg(self->domain, transfer->buffer, transfer->size,
                                     transfer->sending ? FI_SEND : FI_RECV, 0, ++self->last_key, 0,
                                     &region, NULL),
                           "register a buffer"));
    transfer->registration = self->registrations.items[self->registrations.count++] = region;
    if (!(self->info->domain_attr->mr_mode & FI_MR_ENDPOINT))
        return GC_OK;
    GC_TRY(gc_fabric_check(fi_mr_bind(region, &self->endpoint->fid, 0), "bind a buffer"));
    return gc_fabric_check(fi_mr_enable(region), "enable a buffer");
}

static ssize_t post(const gc_endpoint *self, gc_transfer *transfer, uint64_t peer)
{
    void *buffer = transfer->buffer;
    void *descriptor = transfer->registration ? fi_mr_desc(transfer->registration) : NULL;
    size_t size = transfer->size;
    uint64_t tag = transfer->tag & self->tag_mask;
    /* No fi_inject(): it may leave bytes queued until a next call that is an hour away. */
    if (transfer->untagged)
        return transfer->sending
                   ? fi_send(self->endpoint, buffer, size, descriptor, peer, transfer)
                   : fi_recv(self->endpoint, buffer, size, descriptor, FI_ADDR_UNSPEC, transfer);
    return transfer->sending
               ? fi_tsend(self->endpoint, buffer, size, descriptor, peer, tag, transfer)
               : fi_trecv(self->endpoint, buffer, size, descriptor, FI_ADDR_UNSPEC, tag, 0,
                          transfer);
}

gc_status gc_endpoint_post(gc_endpoint *self, gc_transfer *transfer, uint64_t peer, bool *accepted)
{
    if (self->info->domain_attr->mr_mode & FI_MR_LOCAL && transfer->size && !transfer->registration)
        GC_TRY(register_buffer(self, transfer));
    pthread_mutex_lock(&self->lock);
    ssize_t result = post(self, transfer, peer);
    pthread_mutex_unlock(&self->lock);
    if (self->is_tcp && transfer->sending)
        gc_flusher_note_send();
    self->idle_since = 0;
    *accepted = result == 0;
    return result == -FI_EAGAIN ? GC_OK
                                : gc_fabric_check(result, transfer->sending ? "send" : "receive");
}

void gc_endpoint_cancel(gc_endpoint *self, gc_transfer *receive)
{
    pthread_mutex_lock(&self->lock);
    fi_cancel(&self->endpoint->fid, receive);
    pthread_mutex_unlock(&self->lock);
}

int gc_endpoint_tcp_depth(const gc_endpoint *self)
{
    return self->is_tcp ? (int)self->info->tx_attr->size : 0;
}

static gc_transfer *end_transfer(gc_endpoint *self, gc_transfer *transfer, size_t size, int error)
{
    for (int i = 0; i < self->registrations.count; i++) {
        if (self->registrations.items[i] == transfer->registration) {
            fi_close(&self->registrations.items[i]->fid);
            gc_array_drop(&self->registrations, i);
            break;
        }
    }
    self->idle_since = 0;
    transfer->registration = NULL;
    transfer->moved = transfer->sending ? transfer->size : size;
    transfer->error = error;
    return transfer;
}

static int read_queue(gc_endpoint *self, gc_time sleep, gc_transfer *ended[GC_ENDPOINT_BATCH])
{
    struct fi_cq_msg_entry entries[GC_ENDPOINT_BATCH];
    ssize_t count = sleep ? fi_cq_sread(self->queue, entries, GC_ENDPOINT_BATCH, NULL,
                                        gc_fabric_milliseconds(sleep))
                          : fi_cq_read(self->queue, entries, GC_ENDPOINT_BATCH);
    if (count == -FI_EAVAIL) {
        struct fi_cq_err_entry failure = {0};
        if (fi_cq_readerr(self->queue, &failure, 0) != 1 || !failure.op_context)
            return 0;
        ended[0] = end_transfer(self, failure.op_context, 0, failure.err ? failure.err : FI_EIO);
        return 1;
    }
    for (ssize_t i = 0; i < count; i++)
        ended[i] = end_transfer(self, entries[i].op_context, entries[i].len, 0);
    return count > 0 ? (int)count : 0;
}

/* Without a wait object, it looks ever less often while nothing happens. */
static void nap(gc_endpoint *self, gc_time longest)
{
    gc_time now = gc_now();
    if (!self->idle_since)
        self->idle_since = now;
    gc_time length = gc_earlier(SHORTEST_NAP + (now - self->idle_since) / 16, LONGEST_NAP);
    struct timespec timeout = {.tv_nsec = gc_earlier(length, longest)};
    if (ppoll(&(struct pollfd){.fd = self->wake, .events = POLLIN}, 1, &timeout, NULL) > 0)
        gc_event_clear(self->wake);
}

int gc_endpoint_poll(gc_endpoint *self, gc_time sleep, gc_transfer *ended[GC_ENDPOINT_BATCH])
{
    if (sleep && self->wake >= 0) {
        nap(self, sleep);
        sleep = 0;
    }
    pthread_mutex_lock(&self->lock);
    int count = read_queue(self, sleep, ended);
    pthread_mutex_unlock(&self->lock);
    return count;
}

void gc_endpoint_interrupt(gc_endpoint *self)
{
    if (self->wake >= 0)
        gc_event_raise(self->wake);
    else
        fi_cq_signal(self->queue);
}
