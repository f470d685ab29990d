#include "transport/fabric/connector.h"

#include "base/error.h"
#include "base/fork.h"
#include "transport/fabric/flusher.h"
#include "transport/fabric/library.h"
#include "transport/fabric/sockets.h"

#include <poll.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <string.h>
#include <sys/mman.h>

enum {
    FRAMES = GC_SEND_FRAMES + GC_RECEIVE_FRAMES,
    MEMORY_SIZE = FRAMES * GC_FRAME_SIZE,
    QUEUE_SIZE = 32767, /* The most that every device has. Overrunning it would be fatal. */
    MOST_PAIRS = QUEUE_SIZE / FRAMES,
    LONGEST_CALL_DATA = 256
};

LIST_HEAD(pair_list, gc_queue_pair);

struct gc_connector {
    const gc_provider *provider;
    struct fi_info *info; /* The provider's, with the listener's port. */
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_eq *events;
    struct fid_cq *queue;
    struct fid_pep *listener;
    struct pollfd watched[3]; /* The two queues, and an event for interrupts. */
    struct pair_list open, closing;
    int pair_count;
    pthread_mutex_t lock; /* Keeps the flusher out of the domain. */
    gc_flushed_queue flushed;
    size_t address_size;
    _Alignas(8) char address[GC_MAX_ADDRESS];
};

static gc_status listen_at(void *context, int port, bool *taken)
{
    gc_connector *self = context;
    if (self->listener)
        fi_close(&self->listener->fid);
    self->listener = NULL;
    gc_fabric_set_port(self->info, port);
    struct fid_pep *listener;
    int result = fi_passive_ep(self->fabric, self->info, &listener, NULL);
    if (result == 0) {
        self->listener = listener;
        result = fi_pep_bind(listener, &self->events->fid, 0);
    }
    if (result == 0)
        result = fi_listen(listener);
    *taken = result == -FI_EADDRINUSE;
    return gc_fabric_check(result, "listen");
}

static gc_status build(gc_connector *self, gc_ports ports)
{
    struct fi_eq_attr events = {.wait_obj = FI_WAIT_FD};
    struct fi_cq_attr queue = {
        .size = QUEUE_SIZE, .format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
    GC_TRY(gc_fabric_open(self->provider->info, &self->info, &self->fabric, &self->domain));
    GC_TRY(gc_fabric_check(fi_eq_open(self->fabric, &events, &self->events, NULL), "open a queue"));
    GC_TRY(gc_fabric_check(fi_cq_open(self->domain, &queue, &self->queue, NULL), "open a queue"));
    GC_TRY(gc_fabric_check(fi_control(&self->events->fid, FI_GETWAIT, &self->watched[0].fd),
                           "wait for events"));
    GC_TRY(gc_fabric_check(fi_control(&self->queue->fid, FI_GETWAIT, &self->watched[1].fd),
                           "wait for completions"));
    GC_TRY(gc_event_open(&self->watched[2].fd));
    GC_TRY(gc_ports_listen(ports, listen_at, self));
    size_t size = sizeof self->address;
    GC_TRY(gc_fabric_check(fi_getname(&self->listener->fid, self->address, &size),
                           "name the endpoint"));
    self->address_size = size;
    self->flushed = (gc_flushed_queue){.queue = self->queue, .lock = &self->lock};
    return self->provider->uses_sockets ? gc_flusher_add(&self->flushed) : GC_OK;
}

gc_status gc_connector_open(const gc_provider *provider, gc_ports ports, gc_connector **out)
{
    gc_connector *self = malloc(sizeof *self);
    if (!self)
        return gc_fail_memory();
    *self = (gc_connector){.provider = provider,
                           .watched = {{-1, POLLIN, 0}, {-1, POLLIN, 0}, {-1, POLLIN, 0}},
                           .lock = PTHREAD_MUTEX_INITIALIZER};
    gc_status status = build(self, ports);
    if (status == GC_OK)
        *out = self;
    else
        gc_connector_close(self);
    return status;
}

static void close_endpoint(gc_queue_pair *pair)
{
    if (pair->endpoint)
        fi_close(&pair->endpoint->fid);
    pair->endpoint = NULL;
}

static void free_pair(gc_queue_pair *pair)
{
    close_endpoint(pair);
    if (pair->region)
        fi_close(&pair->region->fid);
    if (pair->memory)
        munmap(pair->memory, MEMORY_SIZE);
    LIST_REMOVE(pair, link);
    pair->connector->pair_count--;
    free(pair);
}

/* verbs reads an endpoint for each of its completions, so it stays until those are out. */
void gc_queue_pair_close(gc_queue_pair *pair)
{
    if (!pair)
        return;
    gc_connector *self = pair->connector;
    pair->user = NULL;
    LIST_REMOVE(pair, link);
    LIST_INSERT_HEAD(&self->closing, pair, link);
    pthread_mutex_lock(&self->lock);
    if (pair->was_connected)
        fi_shutdown(pair->endpoint, 0);
    else
        close_endpoint(pair);
    pthread_mutex_unlock(&self->lock);
}

void gc_connector_close(gc_connector *self)
{
    if (!self)
        return;
    gc_flusher_remove(&self->flushed);
    while (!LIST_EMPTY(&self->open))
        gc_queue_pair_close(LIST_FIRST(&self->open));
    for (bool drained = LIST_EMPTY(&self->closing); !drained;)
        gc_connector_poll(self, (gc_frame *[GC_FRAME_BATCH]){0}, &drained);
    for (gc_queue_pair *pair = LIST_FIRST(&self->closing), *next; pair; pair = next) {
        next = LIST_NEXT(pair, link);
        free_pair(pair);
    }
    for (gc_connector_event event; self->listener && (event = gc_connector_next_event(self)).kind;)
        gc_connector_reject(self, event.request);
    gc_strays strays = {0}; /* Only now, since reading a queue accepts callers. */
    if (self->provider->uses_sockets && self->address_size)
        strays = gc_strays_note(self->address, self->address_size);
    if (self->listener)
        fi_close(&self->listener->fid);
    if (self->queue)
        fi_close(&self->queue->fid);
    if (self->events)
        fi_close(&self->events->fid);
    gc_fabric_close(self->info, self->fabric, self->domain);
    gc_strays_close(strays);
    gc_fd_close(&self->watched[2].fd);
    free(self);
}

const void *gc_connector_address(const gc_connector *self, size_t *size)
{
    *size = self->address_size;
    return self->address;
}

static int post_locked(gc_frame *frame, size_t size)
{
    gc_queue_pair *pair = frame->pair;
    ssize_t result = frame->sending
                         ? fi_send(pair->endpoint, frame->bytes, size, pair->descriptor, 0, frame)
                         : fi_recv(pair->endpoint, frame->bytes, size, pair->descriptor, 0, frame);
    pair->lent += result == 0;
    if (frame->sending)
        gc_flusher_note_send();
    return (int)-result;
}

int gc_frame_post(gc_frame *frame, size_t size)
{
    pthread_mutex_lock(&frame->pair->connector->lock);
    int error = post_locked(frame, size);
    pthread_mutex_unlock(&frame->pair->connector->lock);
    return error;
}

static gc_status add_frames(gc_connector *self, gc_queue_pair *pair)
{
    void *memory =
        mmap(NULL, MEMORY_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return gc_fail_memory();
    pair->memory = memory;
    madvise(memory, MEMORY_SIZE, MADV_DONTFORK); /* A fork must not move pages that are pinned. */
    for (int i = 0; i < FRAMES; i++) {
        bool sending = i < GC_SEND_FRAMES;
        *(sending ? &pair->sends[i] : &pair->receives[i - GC_SEND_FRAMES]) = (gc_frame){
            .pair = pair, .sending = sending, .bytes = pair->memory + (size_t)i * GC_FRAME_SIZE};
    }
    if (!(self->info->domain_attr->mr_mode & FI_MR_LOCAL))
        return GC_OK;
    int result = fi_mr_reg(self->domain, memory, MEMORY_SIZE, FI_SEND | FI_RECV, 0, (uintptr_t)pair,
                           0, &pair->region, NULL);
    if (result)
        return gc_fail(GC_ERR_SYSTEM, "libfabric cannot register %d bytes: %s; see ulimit -l",
                       MEMORY_SIZE, gc_fabric_error(result));
    pair->descriptor = fi_mr_desc(pair->region);
    return GC_OK;
}

static gc_status enable(gc_connector *self, struct fi_info *info, gc_queue_pair *pair)
{
    info->tx_attr->size = info->rx_attr->size = FRAMES;
    struct fid_ep *endpoint;
    GC_TRY(gc_fabric_check(fi_endpoint(self->domain, info, &endpoint, pair), "open an endpoint"));
    pair->endpoint = endpoint;
    GC_TRY(gc_fabric_check(fi_ep_bind(endpoint, &self->events->fid, 0), "bind a queue"));
    GC_TRY(gc_fabric_check(fi_ep_bind(endpoint, &self->queue->fid, FI_TRANSMIT | FI_RECV),
                           "bind a queue"));
    GC_TRY(gc_fabric_check(fi_enable(endpoint), "enable the endpoint"));
    for (int i = 0; i < GC_RECEIVE_FRAMES; i++)
        GC_TRY(gc_fabric_check(-post_locked(&pair->receives[i], GC_FRAME_SIZE), "receive"));
    return GC_OK;
}

/* It calls with a `card`, and accepts without. `used` says whether an endpoint has the `info`. */
static gc_status make_pair(gc_connector *self, struct fi_info *info, const gc_calling_card *card,
                           void *user, gc_queue_pair **out, bool *used)
{
    if (self->pair_count == MOST_PAIRS)
        return gc_fail(GC_ERR_UNSUPPORTED,
                       "over %s, a task has at most %d peers on other hosts in one group; set "
                       "GC_PROVIDER=tcp",
                       self->provider->name, MOST_PAIRS);
    gc_queue_pair *pair = calloc(1, sizeof *pair);
    if (!pair)
        return gc_fail_memory();
    pair->user = user;
    pair->connector = self;
    LIST_INSERT_HEAD(&self->open, pair, link);
    self->pair_count++;
    pthread_mutex_lock(&self->lock);
    gc_status status = add_frames(self, pair);
    if (status == GC_OK)
        status = enable(self, info, pair);
    if (status == GC_OK)
        status =
            gc_fabric_check(card ? fi_connect(pair->endpoint, info->dest_addr, card, sizeof *card)
                                 : fi_accept(pair->endpoint, NULL, 0),
                            "connect");
    pthread_mutex_unlock(&self->lock);
    *used = pair->endpoint;
    if (status == GC_OK)
        *out = pair;
    else
        gc_queue_pair_close(pair);
    return status;
}

gc_status gc_connector_call(gc_connector *self, const void *address, const gc_calling_card *card,
                            void *user, gc_queue_pair **out)
{
    struct fi_info *info = gc_libfabric.dupinfo(self->provider->info);
    if (!info)
        return gc_fail_memory();
    info->dest_addr = (void *)address;
    info->dest_addrlen = self->address_size;
    gc_status status = make_pair(self, info, card, user, out, &(bool){false});
    info->dest_addr = NULL;
    gc_libfabric.freeinfo(info);
    return status;
}

gc_status gc_connector_accept(gc_connector *self, struct fi_info *request, void *user,
                              gc_queue_pair **out)
{
    bool used = false;
    gc_status status = make_pair(self, request, NULL, user, out, &used);
    if (used)
        gc_libfabric.freeinfo(request);
    else
        gc_connector_reject(self, request);
    return status;
}

void gc_connector_reject(gc_connector *self, struct fi_info *request)
{
    if (!request)
        return;
    pthread_mutex_lock(&self->lock);
    fi_reject(self->listener, request->handle, NULL, 0);
    pthread_mutex_unlock(&self->lock);
    gc_libfabric.freeinfo(request);
}

/* Returns false for an event of a pair that is closed. */
static bool read_event(gc_connector *self, gc_connector_event *event)
{
    uint32_t kind = FI_SHUTDOWN;
    _Alignas(8) char bytes[sizeof(struct fi_eq_cm_entry) + LONGEST_CALL_DATA] = {0};
    struct fi_eq_cm_entry *entry = (struct fi_eq_cm_entry *)bytes;
    struct fi_eq_err_entry failure = {0};
    ssize_t size = fi_eq_read(self->events, &kind, entry, sizeof bytes, 0);
    *event = (gc_connector_event){.error = FI_ECONNRESET};
    if (size == -FI_EAVAIL && fi_eq_readerr(self->events, &failure, 0) > 0) {
        kind = FI_SHUTDOWN;
        entry->fid = failure.fid;
        event->error = failure.err ? failure.err : FI_EIO;
    } else if (size < 0) {
        return true;
    }
    if (kind == FI_CONNREQ) {
        event->kind = GC_CONNECTOR_REQUEST;
        event->request = entry->info;
        memcpy(&event->card, entry->data, sizeof event->card);
        return true;
    }
    gc_queue_pair *pair = entry->fid ? entry->fid->context : NULL;
    if (!pair || !pair->user)
        return false;
    pair->was_connected |= kind == FI_CONNECTED;
    event->kind = kind == FI_CONNECTED ? GC_CONNECTOR_CONNECTED : GC_CONNECTOR_ENDED;
    event->user = pair->user;
    return true;
}

gc_connector_event gc_connector_next_event(gc_connector *self)
{
    gc_connector_event event;
    pthread_mutex_lock(&self->lock);
    while (!read_event(self, &event))
        continue;
    pthread_mutex_unlock(&self->lock);
    return event;
}

/* When the queue is empty, since closing an endpoint may have left its frames there. */
static void reap(gc_connector *self)
{
    for (gc_queue_pair *pair = LIST_FIRST(&self->closing), *next; pair; pair = next) {
        next = LIST_NEXT(pair, link);
        if (!pair->endpoint || !pair->lent)
            free_pair(pair);
    }
}

int gc_connector_poll(gc_connector *self, gc_frame *frames[GC_FRAME_BATCH], bool *drained)
{
    struct fi_cq_msg_entry entries[GC_FRAME_BATCH];
    struct fi_cq_err_entry failure = {0};
    pthread_mutex_lock(&self->lock);
    ssize_t count = fi_cq_read(self->queue, entries, GC_FRAME_BATCH);
    if (count == -FI_EAVAIL && fi_cq_readerr(self->queue, &failure, 0) == 1) {
        entries[0] = (struct fi_cq_msg_entry){.op_context = failure.op_context};
        failure.err = failure.err ? failure.err : FI_EIO;
        count = 1;
    }
    *drained = count <= 0;
    if (*drained)
        reap(self);
    pthread_mutex_unlock(&self->lock);
    int kept = 0;
    for (ssize_t i = 0; i < count; i++) {
        gc_frame *frame = entries[i].op_context;
        if (!frame)
            continue;
        frame->pair->lent--;
        frame->size = entries[i].len;
        frame->error = failure.err;
        if (frame->pair->user)
            frames[kept++] = frame;
    }
    return kept;
}

void gc_connector_sleep(gc_connector *self, gc_time longest)
{
    struct fid *queues[] = {&self->events->fid, &self->queue->fid};
    pthread_mutex_lock(&self->lock);
    bool may_sleep = fi_trywait(self->fabric, queues, 2) == 0;
    pthread_mutex_unlock(&self->lock);
    if (may_sleep && poll(self->watched, 3, gc_fabric_milliseconds(longest)) > 0 &&
        self->watched[2].revents)
        gc_event_clear(self->watched[2].fd);
}

void gc_connector_interrupt(gc_connector *self)
{
    gc_event_raise(self->watched[2].fd);
}
