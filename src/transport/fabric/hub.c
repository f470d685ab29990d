#include "transport/fabric/hub.h"

#include "base/error.h"

#include <stdlib.h>
#include <sys/queue.h>

enum {
    POSTED_RECEIVES = 16,
    MOST_SPARE = 16
};

/*
 * Packets travel untagged, with their tag in here. The tcp provider may save tagged messages or
 * send them by rendezvous, and either corrupts it when a peer dies, which a hub has to outlive.
 */
typedef struct header {
    uint64_t tag;
    uint64_t number;   /* Of a chunk, counted from 1; 0 if this only carries credit. */
    uint64_t released; /* How many of the recipient's chunks the sender has released. */
    int64_t sender;
} header;

typedef struct packet {
    gc_transfer transfer;
    TAILQ_ENTRY(packet) link; /* In the one queue that has it now. */
    header header;
    char chunk[GC_CHUNK_SIZE];
} packet;

TAILQ_HEAD(packets, packet);

typedef struct hub_pipe {
    gc_pipe base;
    gc_hub *hub;
    TAILQ_ENTRY(hub_pipe) link;
    bool connected;
    bool calling, greeted; /* This end makes the connection; the greeting has gone or come. */
    uint64_t address;
    packet *reserved;
    struct packets outbox, inbox;
    uint64_t committed, credited; /* Of chunks sent. */
    uint64_t released, reported;  /* Of chunks received. */
} hub_pipe;

struct gc_hub {
    gc_endpoint *endpoint;
    gc_task_id self;
    uint64_t tag;
    TAILQ_HEAD(, hub_pipe) pipes;
    /* A send to a lost task may never end, and stays posted until the hub closes. */
    struct packets posted, spare;
    int receives, spare_count;
    bool waiting;
    bool starved;          /* There was no memory for a chunk to send. */
    gc_time refused_since; /* 0 unless the provider is refusing a packet. */
    gc_transfer *ended[GC_ENDPOINT_BATCH];
    int ended_count;
};

static packet *take_first(struct packets *queue)
{
    packet *first = TAILQ_FIRST(queue);
    if (first)
        TAILQ_REMOVE(queue, first, link);
    return first;
}

static packet *new_packet(gc_hub *hub)
{
    packet *spare = take_first(&hub->spare);
    hub->spare_count -= spare != NULL;
    return spare ? spare : malloc(sizeof *spare);
}

static void recycle(gc_hub *hub, packet *used)
{
    if (hub->spare_count == MOST_SPARE) {
        free(used);
        return;
    }
    TAILQ_INSERT_HEAD(&hub->spare, used, link);
    hub->spare_count++;
}

static void free_packets(struct packets *queue)
{
    for (packet *each = TAILQ_FIRST(queue), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        free(each);
    }
}

static void call_for_turn(gc_hub *hub)
{
    if (hub->waiting)
        gc_endpoint_interrupt(hub->endpoint);
    hub->waiting = false;
}

static void queue_packet(hub_pipe *pipe, packet *out, uint64_t number, size_t size)
{
    out->header = (header){pipe->hub->tag, number, pipe->released, pipe->hub->self};
    out->transfer = (gc_transfer){
        .sending = true, .untagged = true, .buffer = &out->header, .size = sizeof(header) + size};
    pipe->reported = pipe->released;
    TAILQ_INSERT_TAIL(&pipe->outbox, out, link);
}

static void *reserve(gc_pipe *base)
{
    hub_pipe *pipe = (hub_pipe *)base;
    if (!pipe->connected || pipe->committed - pipe->credited >= GC_PIPE_DEPTH)
        return NULL;
    if (!pipe->reserved)
        pipe->reserved = new_packet(pipe->hub);
    if (!pipe->reserved) {
        pipe->hub->starved = true;
        call_for_turn(pipe->hub);
    }
    return pipe->reserved ? pipe->reserved->chunk : NULL;
}

static void commit(gc_pipe *base, size_t size)
{
    hub_pipe *pipe = (hub_pipe *)base;
    queue_packet(pipe, pipe->reserved, ++pipe->committed, size);
    pipe->reserved = NULL;
    call_for_turn(pipe->hub);
}

static bool is_delivered(gc_pipe *base)
{
    return ((hub_pipe *)base)->credited == ((hub_pipe *)base)->committed;
}

static const void *peek(gc_pipe *base, size_t *size)
{
    hub_pipe *pipe = (hub_pipe *)base;
    const packet *first = TAILQ_FIRST(&pipe->inbox);
    if (!first || first->header.number != pipe->released + 1)
        return NULL;
    *size = first->transfer.moved - sizeof(header);
    return first->chunk;
}

static void release(gc_pipe *base)
{
    hub_pipe *pipe = (hub_pipe *)base;
    recycle(pipe->hub, take_first(&pipe->inbox));
    pipe->released++;
    call_for_turn(pipe->hub);
}

static void close_pipe(gc_pipe *base)
{
    hub_pipe *pipe = (hub_pipe *)base;
    TAILQ_REMOVE(&pipe->hub->pipes, pipe, link);
    free_packets(&pipe->outbox);
    free_packets(&pipe->inbox);
    free(pipe->reserved);
    free(pipe);
}

gc_pipe *gc_hub_open_pipe(gc_hub *hub)
{
    static const gc_pipe_ops ops = {reserve, commit, is_delivered, peek, release, close_pipe};
    hub_pipe *pipe = calloc(1, sizeof *pipe);
    if (!pipe)
        return NULL;
    pipe->base = (gc_pipe){&ops, -1};
    pipe->hub = hub;
    TAILQ_INIT(&pipe->outbox);
    TAILQ_INIT(&pipe->inbox);
    TAILQ_INSERT_TAIL(&hub->pipes, pipe, link);
    return &pipe->base;
}

gc_status gc_hub_connect(gc_pipe *base, gc_task_id peer, const void *address)
{
    hub_pipe *pipe = (hub_pipe *)base;
    GC_TRY(gc_endpoint_add_peer(pipe->hub->endpoint, address, &pipe->address));
    pipe->connected = true;
    pipe->calling = pipe->hub->self < peer;
    return GC_OK;
}

gc_status gc_hub_open(const char *host, gc_task_id self, uint64_t tag, gc_hub **out)
{
    gc_hub *hub = calloc(1, sizeof *hub);
    if (!hub)
        return gc_fail_memory();
    hub->self = self;
    hub->tag = tag;
    TAILQ_INIT(&hub->pipes);
    TAILQ_INIT(&hub->posted);
    TAILQ_INIT(&hub->spare);
    gc_status status = gc_endpoint_open(host, &hub->endpoint);
    if (status != GC_OK) {
        free(hub);
        return status;
    }
    *out = hub;
    return GC_OK;
}

void gc_hub_close(gc_hub *hub)
{
    if (!hub)
        return;
    gc_endpoint_close(hub->endpoint);
    free_packets(&hub->posted);
    free_packets(&hub->spare);
    free(hub);
}

gc_endpoint *gc_hub_endpoint(const gc_hub *hub)
{
    return hub->endpoint;
}

/* Returns whether the pipe keeps the packet. Receives may end out of order. */
static bool file_packet(hub_pipe *pipe, packet *in)
{
    pipe->greeted = true;
    if (in->header.released > pipe->credited)
        pipe->credited = in->header.released;
    if (in->header.number == 0)
        return false;
    packet *before = TAILQ_LAST(&pipe->inbox, packets);
    while (before && before->header.number > in->header.number)
        before = TAILQ_PREV(before, packets, link);
    if (before)
        TAILQ_INSERT_AFTER(&pipe->inbox, before, in, link);
    else
        TAILQ_INSERT_HEAD(&pipe->inbox, in, link);
    return true;
}

/* A failed transfer means that its peer is lost, which the driver will say. */
void gc_hub_collect(gc_hub *hub, gc_hub_find_fn *find, void *context)
{
    hub->waiting = false;
    for (int i = 0; i < hub->ended_count; i++) {
        packet *ended = (packet *)hub->ended[i];
        const gc_transfer *transfer = &ended->transfer;
        TAILQ_REMOVE(&hub->posted, ended, link);
        hub->receives -= !transfer->sending;
        gc_pipe *pipe = NULL;
        if (!transfer->sending && !transfer->error && transfer->moved >= sizeof(header) &&
            ended->header.tag == hub->tag)
            pipe = find(context, (gc_task_id)ended->header.sender);
        if (!pipe || !file_packet((hub_pipe *)pipe, ended))
            recycle(hub, ended);
    }
    hub->ended_count = 0;
}

static gc_status post_receives(gc_hub *hub, bool *refused)
{
    for (bool accepted = true; accepted && hub->receives < POSTED_RECEIVES;) {
        packet *in = new_packet(hub);
        if (!in)
            return gc_fail_memory();
        in->transfer = (gc_transfer){
            .untagged = true, .buffer = &in->header, .size = sizeof(header) + GC_CHUNK_SIZE};
        gc_status status = gc_endpoint_post(hub->endpoint, &in->transfer, 0, &accepted);
        if (status != GC_OK || !accepted) {
            recycle(hub, in);
            *refused = true;
            return status;
        }
        TAILQ_INSERT_TAIL(&hub->posted, in, link);
        hub->receives++;
    }
    return GC_OK;
}

static gc_status post_sends(gc_hub *hub, hub_pipe *pipe, bool *refused)
{
    if (!pipe->calling && !pipe->greeted) {
        *refused = true; /* Accepting the connection may need a descriptor that is not there. */
        return GC_OK;
    }
    /* Any packet serves as a greeting. */
    if (pipe->reported != pipe->released || !pipe->greeted) {
        packet *credit = new_packet(hub);
        if (!credit)
            return gc_fail_memory();
        queue_packet(pipe, credit, 0, 0);
        pipe->greeted = true;
    }
    for (packet *out; (out = TAILQ_FIRST(&pipe->outbox));) {
        bool accepted = false;
        /* An error here concerns this peer alone, and is retried until the driver says it is gone.
         */
        gc_endpoint_post(hub->endpoint, &out->transfer, pipe->address, &accepted);
        if (!accepted) {
            *refused = true;
            break;
        }
        TAILQ_REMOVE(&pipe->outbox, out, link);
        TAILQ_INSERT_TAIL(&hub->posted, out, link);
    }
    return GC_OK;
}

gc_status gc_hub_dispatch(gc_hub *hub)
{
    if (hub->starved)
        return gc_fail_memory();
    bool refused = false;
    GC_TRY(post_receives(hub, &refused));
    hub_pipe *pipe;
    TAILQ_FOREACH (pipe, &hub->pipes, link)
        if (pipe->connected)
            GC_TRY(post_sends(hub, pipe, &refused));
    if (!refused || !hub->refused_since)
        hub->refused_since = refused ? gc_now() : 0;
    hub->waiting = true;
    if (refused && gc_now() - hub->refused_since > 100 * GC_MILLISECOND)
        return gc_endpoint_check_descriptors("connect to a peer");
    return GC_OK;
}

void gc_hub_await(gc_hub *hub)
{
    /* Connecting ends with no completion, so a refused send is retried by the clock. */
    gc_time longest = 200 * GC_MILLISECOND;
    gc_time sleep = hub->refused_since ? 1 + (gc_now() - hub->refused_since) / 8 : longest;
    hub->ended_count =
        gc_endpoint_poll(hub->endpoint, sleep < longest ? sleep : longest, hub->ended);
}
