#include "transport/shm/transport.h"

#include "base/error.h"
#include "base/table.h"
#include "transport/shm/copy.h"
#include "transport/shm/loan.h"
#include "transport/transfers.h"

#include <errno.h>
#include <string.h>

enum {
    SLOTS = 32,
    BUFFERS = 8, /* Of each side, and the most that one side's fragments take at once. */
    NO_BUFFER = 2 * BUFFERS,
    LOAN,                     /* In place of a buffer. */
    LONG_FRAGMENT = 64 << 10, /* Only these are streamed to a reader that is far. */
    AWAITS_RINGS = -1
};

/* Announces one fragment of a send. The reader polls it, so a short send costs one cache miss. */
typedef struct slot {
    _Alignas(GC_CACHE_LINE) _Atomic uint32_t number; /* From 1; written last. */
    uint32_t length;
    uint32_t group;
    uint16_t is_first; /* It also cancels a send that is unfinished. */
    uint16_t buffer;   /* Of a fragment that does not fit in here. The writer's own come first. */
    uint64_t tag, size;
    union {
        char bytes[32];
        gc_loan loan; /* Of the whole send. */
    };
} slot;

/*
 * Either side of a pair may fill any of its buffers, and prefers those that it has just read: it
 * then stores into cache lines that it owns, instead of taking each back from the reader.
 */
typedef struct buffer {
    _Alignas(GC_CACHE_LINE) atomic_bool busy;
    _Alignas(GC_CACHE_LINE) char bytes[];
} buffer;

/* One side's slots, and its half of the buffers. */
typedef struct ring {
    _Alignas(GC_CACHE_LINE) _Atomic uint32_t slots_read; /* From the other side's ring. */
    _Atomic uint32_t buffers_read;
    _Alignas(2 * GC_CACHE_LINE) atomic_bool wants_room;
    atomic_bool takes_loans;
    char gap[8 * GC_CACHE_LINE]; /* Keeps the target beyond the prefetchers' reach. */
    gc_latency_target latency_target;
    _Alignas(2 * GC_CACHE_LINE) slot slots[SLOTS];
    char buffers[];
} ring;

/* Counts that wrap around. */
typedef struct position {
    uint32_t slots, buffers;
} position;

typedef struct peer {
    int id;
    ring *own, *theirs;
    gc_doorbell *doorbell;
    size_t buffer_size;
    position written, limit; /* The limit is a copy, so that the reader's line is seldom read. */
    position read;
    uint8_t recent[BUFFERS]; /* A stack of the buffers last read, which overwrites its bottom. */
    unsigned recent_top, recent_count, next_buffer;
    bool wants_room;
    gc_latency_estimate latency;
    gc_transfer_queue sends, receives;
    gc_transfer *arriving;
    gc_loan *lent;     /* The first send's, which holds up the others. */
    gc_loan *borrowed; /* In the next slot to read. */
    gc_heap_view *heap;
} peer;

typedef struct shm_transport {
    gc_transport base;
    gc_doorbell *doorbell;
    bool armed, asleep;
    size_t
        shortest_streamed; /* It would not stay in the cache, beside both sides' other buffers. */
    gc_table peers;
} shm_transport;

size_t gc_shm_ring_size(size_t capacity)
{
    return sizeof(ring) + BUFFERS * sizeof(buffer) + capacity;
}

static buffer *buffer_at(const peer *other, unsigned index)
{
    ring *side = (ring *[]){other->own, other->theirs}[index / BUFFERS];
    return (buffer *)(side->buffers + index % BUFFERS * (sizeof(buffer) + other->buffer_size));
}

static bool claim(const peer *other, unsigned index)
{
    return (index < BUFFERS || other->theirs) &&
           !atomic_exchange_explicit(&buffer_at(other, index)->busy, true, memory_order_acquire);
}

static unsigned claim_buffer(peer *other)
{
    while (other->recent_count) {
        other->recent_count--;
        unsigned index = other->recent[--other->recent_top % BUFFERS];
        if (claim(other, index))
            return index;
    }
    for (int tries = 0; tries < 2 * BUFFERS; tries++) {
        unsigned index = other->next_buffer++ % (2 * BUFFERS);
        if (claim(other, index))
            return index;
    }
    return NO_BUFFER;
}

static void release_buffer(peer *other, unsigned index)
{
    atomic_store_explicit(&buffer_at(other, index)->busy, false, memory_order_release);
    other->recent[other->recent_top++ % BUFFERS] = index;
    other->recent_count += other->recent_count < BUFFERS;
    atomic_store_explicit(&other->own->buffers_read, ++other->read.buffers, memory_order_release);
}

/* A send that overflows the ring, or follows no read, must take its lines back from the reader. */
static bool is_better_streamed(peer *other, const gc_transfer *send, bool follows_read)
{
    return (send->size > BUFFERS * other->buffer_size || !follows_read) && other->theirs &&
           gc_reader_is_far(&other->latency, &other->theirs->latency_target);
}

static void publish(peer *other, slot *next, const gc_transfer *send, size_t length, unsigned index)
{
    next->length = length;
    next->group = send->group;
    next->is_first = send->moved == 0;
    next->buffer = index;
    next->tag = send->tag;
    next->size = send->size;
    atomic_store_explicit(&next->number, ++other->written.slots, memory_order_release);
}

/* Returns false if there is no room. */
static bool write_fragment(peer *other, gc_transfer *send)
{
    size_t left = send->size - send->moved;
    size_t length = left < other->buffer_size ? left : other->buffer_size;
    slot *next = &other->own->slots[other->written.slots % SLOTS];
    char *bytes = next->bytes;
    unsigned index = NO_BUFFER;
    bool follows_read = other->recent_count > 0;
    if (other->written.slots == other->limit.slots)
        return false;
    if (length > sizeof next->bytes) {
        if (other->written.buffers == other->limit.buffers ||
            (index = claim_buffer(other)) == NO_BUFFER)
            return false;
        other->written.buffers++;
        bytes = buffer_at(other, index)->bytes;
    }
    if (length >= LONG_FRAGMENT && is_better_streamed(other, send, follows_read))
        gc_copy_streaming(bytes, (char *)send->buffer + send->moved, length);
    else if (length)
        gc_copy(bytes, (char *)send->buffer + send->moved, length);
    publish(other, next, send, length, index);
    send->moved += length;
    return true;
}

/* Only a send that overflows the ring is lent, since it would wait for the reader in any case. */
static void lend_if_mapped(shm_transport *self, peer *other, const gc_transfer *send)
{
    const gc_listener *listener = &self->base.listener;
    if (other->lent || send->moved || !listener->need_heap ||
        other->written.slots == other->limit.slots)
        return;
    uint64_t offset = gc_heap_find(send->buffer, send->size);
    if (offset == GC_NOT_MAPPED)
        return;
    if (!other->theirs || !other->theirs->takes_loans) {
        listener->need_heap(listener->context, other->id);
        return;
    }
    slot *next = &other->own->slots[other->written.slots % SLOTS];
    other->lent = &next->loan;
    gc_loan_open(other->lent, offset);
    publish(other, next, send, 0, LOAN);
}

/* Returns false while the reader has it. One that is refused goes through the ring instead. */
static bool follow_loan(peer *other, gc_transfer *send)
{
    uint64_t taken = other->lent->taken;
    send->moved = taken == GC_LOAN_VOID ? 0 : taken;
    if (taken < send->size)
        return false;
    other->lent = NULL;
    return true;
}

/* Returns whether all sends are written. */
static bool write_sends(shm_transport *self, peer *other)
{
    for (gc_transfer *send; (send = other->sends.first);) {
        if (send->size > BUFFERS * other->buffer_size)
            lend_if_mapped(self, other, send);
        if (!(other->lent ? follow_loan(other, send) : write_fragment(other, send)))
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
            other->limit = (position){other->theirs->slots_read + SLOTS,
                                      other->theirs->buffers_read + BUFFERS};
        write_sends(self, other);
    }
    set_wants_room(other, other->sends.first != NULL);
    if (other->written.slots == start)
        return false;
    gc_fence(); /* So that no sleeper is missed. */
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

/* NULL if the slot's bytes must wait. */
static gc_transfer *find_receive(shm_transport *self, peer *other, const slot *next)
{
    if (!other->arriving)
        other->arriving =
            gc_transfer_match(&self->base, &other->receives,
                              &(gc_header){other->id, next->group, next->tag, next->size});
    return other->arriving && !other->arriving->paused ? other->arriving : NULL;
}

static void return_loan(peer *other)
{
    other->borrowed = NULL;
    other->own->slots_read = ++other->read.slots;
    if (other->doorbell)
        gc_doorbell_ring(other->doorbell);
}

/* It takes as much at a time as a ring holds. Streaming stores overlap with the loads. */
static bool read_loan(shm_transport *self, peer *other)
{
    const slot *next = &other->theirs->slots[other->read.slots % SLOTS];
    gc_loan *loan = other->borrowed;
    if (!other->arriving && gc_heap_view_extend(other->heap, loan->offset + next->size) != GC_OK) {
        other->own->takes_loans = false;
        gc_loan_void(loan);
        return_loan(other);
        return true;
    }
    gc_transfer *receive = find_receive(self, other, next);
    if (!receive)
        return false;
    size_t left = receive->size - receive->moved, most = BUFFERS * other->buffer_size;
    size_t length = left < most ? left : most;
    if (receive->buffer)
        gc_copy_streaming((char *)receive->buffer + receive->moved,
                          other->heap->base + loan->offset + receive->moved, length);
    bool is_valid = gc_loan_take(loan, receive->moved, length);
    receive->moved += is_valid ? length : 0;
    if (!is_valid || length == left) {
        return_loan(other);
        end_arrival(self, other, is_valid ? 0 : ECANCELED);
    }
    return true;
}

static bool read_fragment(shm_transport *self, peer *other)
{
    slot *next = &other->theirs->slots[other->read.slots % SLOTS];
    if (atomic_load(&next->number) != other->read.slots + 1)
        return false;
    if (next->is_first && other->arriving && other->arriving->moved)
        end_arrival(self, other, ECANCELED);
    if (next->buffer == LOAN) {
        other->borrowed = &next->loan;
        return false;
    }
    gc_transfer *receive = find_receive(self, other, next);
    if (!receive)
        return false;

    uint32_t length = next->length;
    unsigned index = next->buffer == NO_BUFFER ? NO_BUFFER : next->buffer ^ BUFFERS;
    const char *bytes = index == NO_BUFFER ? next->bytes : buffer_at(other, index)->bytes;
    if (receive->buffer && receive->size >= self->shortest_streamed)
        gc_copy_streaming((char *)receive->buffer + receive->moved, bytes, length);
    else if (receive->buffer)
        gc_copy((char *)receive->buffer + receive->moved, bytes, length);
    receive->moved += length;
    if (length >= LONG_FRAGMENT)
        atomic_store_explicit(&other->own->latency_target.counter, other->read.slots,
                              memory_order_relaxed);
    if (index != NO_BUFFER)
        release_buffer(other, index);
    atomic_store_explicit(&other->own->slots_read, ++other->read.slots, memory_order_release);
    if (receive->moved == receive->size)
        end_arrival(self, other, 0);
    return true;
}

/* While sends wait, it reads one buffer at a time, for them to fill. */
static bool pull(shm_transport *self, peer *other, bool one_send)
{
    position start = other->read;
    while (read_fragment(self, other) && (other->arriving || !one_send) &&
           other->read.slots - start.slots < SLOTS && !other->sends.first)
        continue;
    if (other->read.slots == start.slots)
        return false;
    /* A writer that wants room has BUFFERS slots or more unread, so not every read need be sure. */
    if (other->read.slots / (BUFFERS / 2) != start.slots / (BUFFERS / 2))
        gc_fence();
    if (atomic_load_explicit(&other->theirs->wants_room, memory_order_relaxed) && other->doorbell)
        gc_doorbell_ring(other->doorbell);
    return true;
}

static bool poll_peer(shm_transport *self, peer *other, bool one_send)
{
    bool moved = other->sends.first && push(self, other);
    bool listens = self->base.listener.match || other->receives.first || other->arriving;
    moved |= listens && other->theirs && !other->borrowed && pull(self, other, one_send);
    return (other->borrowed && read_loan(self, other)) || moved;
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
    if (transfer->sending && other->lent && transfer == other->sends.first) {
        transfer->done = gc_loan_void(other->lent) == transfer->size;
        other->lent = NULL;
    }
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
        *other = (peer){.id = id,
                        .own = given->own,
                        .buffer_size = given->capacity / BUFFERS,
                        .limit = {SLOTS, BUFFERS}};
    }
    other->theirs = given->theirs;
    other->doorbell = given->doorbell;
    if (given->heap && !other->heap) {
        other->heap = given->heap;
        other->own->takes_loans = true;
    }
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
                            .doorbell = options->doorbell,
                            .shortest_streamed = gc_cache_share(4)};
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
