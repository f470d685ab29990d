#include "transport/shm/transport.h"

#include "base/error.h"
#include "base/table.h"
#include "transport/transfers.h"

#include <errno.h>
#include <string.h>

enum {
    LONGEST_FRAGMENT = 32 << 10,
    AWAITS_RINGS = -1
};

/* Announces one fragment of a send. The reader polls it, so a short send costs one cache miss. */
typedef struct slot {
    _Alignas(GC_CACHE_LINE) _Atomic uint32_t number; /* From 1; written last. */
    uint32_t length;
    uint32_t group;
    uint32_t is_first; /* It also cancels a send that is unfinished. */
    uint64_t tag, size;
    char bytes[32]; /* A longer fragment takes the next whole lines of the ring's data. */
} slot;

/* All that one side of a pair writes. The data follows the slots. */
typedef struct ring {
    _Alignas(GC_CACHE_LINE) _Atomic uint32_t slots_read; /* From the other side's ring. */
    _Atomic uint32_t bytes_read;
    _Alignas(2 * GC_CACHE_LINE) atomic_bool wants_room;
    _Alignas(2 * GC_CACHE_LINE) slot slots[];
} ring;

/* Counts that wrap around. */
typedef struct position {
    uint32_t slots, bytes;
} position;

typedef struct peer {
    int id;
    ring *own;
    const ring *theirs;
    gc_doorbell *doorbell;
    position capacity;
    position written, limit; /* The limit is a copy, so that the reader's line is seldom read. */
    position read;
    bool wants_room;
    gc_transfer_queue sends, receives;
    gc_transfer *arriving;
} peer;

typedef struct shm_transport {
    gc_transport base;
    gc_doorbell *doorbell;
    bool armed, asleep;
    gc_table peers;
} shm_transport;

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

static uint32_t slot_count(size_t capacity)
{
    return capacity < 16 << 10 ? 16 : least(capacity / 1024, 256);
}

size_t gc_shm_ring_size(size_t capacity)
{
    return sizeof(ring) + slot_count(capacity) * sizeof(slot) + capacity;
}

static slot *slot_at(const peer *other, const ring *side, position at)
{
    return (slot *)&side->slots[at.slots & (other->capacity.slots - 1)];
}

static char *bytes_at(const peer *other, const ring *side, position at, uint32_t length)
{
    if (length <= sizeof side->slots->bytes)
        return slot_at(other, side, at)->bytes;
    return (char *)&side->slots[other->capacity.slots] + (at.bytes & (other->capacity.bytes - 1));
}

static void advance(position *at, uint32_t length)
{
    at->slots++;
    if (length > sizeof((slot *)0)->bytes)
        at->bytes += (length + GC_CACHE_LINE - 1) / GC_CACHE_LINE * GC_CACHE_LINE;
}

/* Orders earlier stores before later loads, so that no sleeper is missed. */
static void fence(void)
{
#ifdef __SANITIZE_THREAD__ /* It has no fences. */
    static atomic_int word;
    word++;
#else
    atomic_thread_fence(memory_order_seq_cst);
#endif
}

/* Returns false if there is no room. */
static bool write_fragment(peer *other, gc_transfer *send)
{
    position at = other->written;
    uint32_t length = least(send->size - send->moved, LONGEST_FRAGMENT);
    if (at.slots == other->limit.slots || (length && at.bytes == other->limit.bytes))
        return false;
    length = least(length, least(other->limit.bytes - at.bytes,
                                 other->capacity.bytes - (at.bytes & (other->capacity.bytes - 1))));
    if (length)
        memcpy(bytes_at(other, other->own, at, length), (char *)send->buffer + send->moved, length);
    slot *next = slot_at(other, other->own, at);
    next->length = length;
    next->group = send->group;
    next->is_first = send->moved == 0;
    next->tag = send->tag;
    next->size = send->size;
    atomic_store_explicit(&next->number, at.slots + 1, memory_order_release);
    advance(&other->written, length);
    send->moved += length;
    return true;
}

/* Returns whether all sends are written. */
static bool write_sends(shm_transport *self, peer *other)
{
    for (gc_transfer *send; (send = other->sends.first);) {
        if (!write_fragment(other, send))
            return false;
        if (send->moved == send->size) {
            gc_transfer_dequeue(&other->sends, NULL, send);
            gc_transfer_end(&self->base, send, 0);
        }
    }
    return true;
}

static void set_wants_room(peer *other, bool wants_room)
{
    if (other->wants_room != wants_room)
        atomic_store(&other->own->wants_room, other->wants_room = wants_room);
}

static bool push(shm_transport *self, peer *other)
{
    uint32_t start = other->written.slots;
    if (!write_sends(self, other)) {
        set_wants_room(other, true);
        if (other->theirs)
            other->limit = (position){other->theirs->slots_read + other->capacity.slots,
                                      other->theirs->bytes_read + other->capacity.bytes};
        write_sends(self, other);
    }
    set_wants_room(other, other->sends.first != NULL);
    if (other->written.slots == start)
        return false;
    fence();
    if (other->doorbell)
        gc_doorbell_ring(other->doorbell);
    return true;
}

static void end_arrival(shm_transport *self, peer *other, int error)
{
    gc_transfer *receive = other->arriving;
    other->arriving = NULL;
    gc_transfer_end(&self->base, receive, error);
}

static bool read_fragment(shm_transport *self, peer *other)
{
    const slot *next = slot_at(other, other->theirs, other->read);
    if (atomic_load(&next->number) != other->read.slots + 1)
        return false;
    if (next->is_first && other->arriving && other->arriving->moved)
        end_arrival(self, other, ECANCELED);
    if (!other->arriving)
        other->arriving =
            gc_transfer_match(&self->base, &other->receives,
                              &(gc_header){other->id, next->group, next->tag, next->size});
    gc_transfer *receive = other->arriving;
    if (!receive || receive->paused)
        return false;

    uint32_t length = next->length;
    if (length && receive->buffer)
        memcpy((char *)receive->buffer + receive->moved,
               bytes_at(other, other->theirs, other->read, length), length);
    receive->moved += length;
    advance(&other->read, length);
    atomic_store_explicit(&other->own->bytes_read, other->read.bytes, memory_order_release);
    atomic_store_explicit(&other->own->slots_read, other->read.slots, memory_order_release);
    if (receive->moved == receive->size)
        end_arrival(self, other, 0);
    return true;
}

/* It reads one ringful at most, so that sends get their turn. */
static bool pull(shm_transport *self, peer *other, bool one_send)
{
    position start = other->read;
    while (read_fragment(self, other) && (other->arriving || !one_send) &&
           other->read.slots - start.slots < other->capacity.slots &&
           other->read.bytes - start.bytes < other->capacity.bytes)
        continue;
    if (other->read.slots == start.slots)
        return false;
    fence();
    if (other->theirs->wants_room && other->doorbell)
        gc_doorbell_ring(other->doorbell);
    return true;
}

static bool poll_peer(shm_transport *self, peer *other, bool one_send)
{
    bool moved = other->sends.first && push(self, other);
    bool listens = self->base.listener.match || other->receives.first || other->arriving;
    return (listens && other->theirs && pull(self, other, one_send)) || moved;
}

static gc_status poll_rings(gc_transport *base, int id, bool *moved)
{
    shm_transport *self = (shm_transport *)base;
    peer *named = gc_table_find(&self->peers, id);
    /* A caller that names a peer may post a receive before that peer's next send is read. */
    bool any = named && poll_peer(self, named, true);
    for (int i = 0; !named && i < self->peers.all.count; i++)
        any |= poll_peer(self, self->peers.all.items[i], false);
    if (any && self->armed && !self->asleep) {
        self->armed = false;
        gc_doorbell_disarm(self->doorbell);
    }
    *moved |= any;
    return GC_OK;
}

static void post(gc_transport *base, gc_transfer *transfer)
{
    shm_transport *self = (shm_transport *)base;
    peer *other = gc_table_find(&self->peers, transfer->peer);
    base->pending++;
    gc_transfer_enqueue(transfer->sending ? &other->sends : &other->receives, transfer);
    if (transfer->sending)
        push(self, other);
}

static bool reclaim(gc_transport *base, gc_transfer *transfer)
{
    peer *other = gc_table_find(&((shm_transport *)base)->peers, transfer->peer);
    if (transfer->sending)
        base->pending -= gc_transfer_remove(&other->sends, transfer);
    return true;
}

static void sleep_on_doorbell(gc_transport *base, gc_time longest, pthread_mutex_t *lock)
{
    shm_transport *self = (shm_transport *)base;
    self->armed = true;
    if (!gc_doorbell_arm(self->doorbell, AWAITS_RINGS))
        return;
    self->asleep = true;
    if (lock)
        pthread_mutex_unlock(lock);
    gc_doorbell_sleep(self->doorbell, AWAITS_RINGS, longest);
    if (lock)
        pthread_mutex_lock(lock);
    self->asleep = false;
}

static void interrupt(gc_transport *base)
{
    gc_doorbell_ring(((shm_transport *)base)->doorbell);
}

static gc_status add_peer(gc_transport *base, int id, const void *address, size_t size)
{
    (void)size;
    shm_transport *self = (shm_transport *)base;
    const gc_shm_address *given = address;
    peer *other = gc_table_find(&self->peers, id);
    if (!other) {
        other = gc_table_add(&self->peers, id, sizeof *other);
        if (!other)
            return gc_fail_memory();
        position capacity = {slot_count(given->capacity), given->capacity};
        *other = (peer){.id = id, .own = given->own, .capacity = capacity, .limit = capacity};
    }
    other->theirs = given->theirs;
    other->doorbell = given->doorbell;
    if (other->doorbell && (other->written.slots || other->read.slots))
        gc_doorbell_ring(other->doorbell); /* For what could not be announced before. */
    return GC_OK;
}

static void remove_peer(gc_transport *base, int id)
{
    shm_transport *self = (shm_transport *)base;
    const peer *other = gc_table_find(&self->peers, id);
    base->pending -= other && other->arriving;
    gc_table_remove(&self->peers, id);
}

static const void *no_address(gc_transport *base, size_t *size)
{
    (void)base;
    *size = 0;
    return NULL;
}

/* Shared memory outlives its writer. */
static bool is_flushed(gc_transport *base, int id)
{
    (void)base, (void)id;
    return true;
}

static gc_status open_rings(const gc_transport_options *options, gc_transport **out)
{
    shm_transport *self = malloc(sizeof *self);
    if (!self)
        return gc_fail_memory();
    *self = (shm_transport){.base = {&gc_shm_transport, options->listener, 0},
                            .doorbell = options->doorbell};
    *out = &self->base;
    return GC_OK;
}

static void close_rings(gc_transport *base)
{
    gc_table_release(&((shm_transport *)base)->peers);
    free(base);
}

const gc_transport_ops gc_shm_transport = {.open = open_rings,
                                           .address = no_address,
                                           .add_peer = add_peer,
                                           .remove_peer = remove_peer,
                                           .post = post,
                                           .reclaim = reclaim,
                                           .poll = poll_rings,
                                           .sleep = sleep_on_doorbell,
                                           .interrupt = interrupt,
                                           .is_flushed = is_flushed,
                                           .close = close_rings};
