#include "task/message/mailbox.h"

#include "base/sized.h"

#include <string.h>

/* Past this much of one peer's unreceived messages, its transport is left to fill. */
#define MOST_HELD ((size_t)64 << 20)

/* A long message waits for its receive for about the time that a copy of it would take. */
#define SHORTEST_DEFERRED ((size_t)16 << 10)
#define LONGEST_DEFERRAL GC_MILLISECOND
#define BYTES_PER_NANOSECOND 2

/*
 * The receipt for a synchronous send is an empty message with its tag, in a group of its own. Sends
 * of one tag are received in order, so each receipt is for the oldest that has none.
 */
#define TAG_WANTS_RECEIPT ((uint64_t)1 << 63)
#define GROUP_OF_RECEIPTS ((uint32_t)1 << 31)

enum {
    ANY_TAG = 1,
    ANY_PEER = 2
};

/* A message that came before its receive. It is indexed under every pattern that would take it. */
typedef struct gc_arrival {
    LIST_ENTRY(gc_arrival) link;
    gc_index_entry entries[GC_PATTERNS];
    gc_peer *peer;
    size_t size;
    char *bytes; /* NULL while it is paused. */
    bool stays;  /* A receive gave it up half way, and the next may too. */
    bool wants_receipt;
} gc_arrival;

static gc_match_key key_of(const gc_peer *peer)
{
    return (gc_match_key){(int64_t)(peer->incoming.tag & ~TAG_WANTS_RECEIPT), peer->incoming.group,
                          peer->id};
}

static gc_operation *new_detached(gc_match_key key, bool sending)
{
    gc_operation *operation = malloc(sizeof *operation);
    if (!operation)
        return NULL;
    *operation = (gc_operation){.sending = sending, .timeout = GC_FOREVER, .entry.key = key};
    gc_request_init(&operation->request, NULL, &(gc_collective){0}, true);
    return operation;
}

static void owe_receipt(gc_mailbox *mailbox, gc_match_key key)
{
    key.group |= GROUP_OF_RECEIPTS;
    gc_operation *receipt = new_detached(key, true);
    if (receipt)
        TAILQ_INSERT_TAIL(&mailbox->receipts, receipt, link);
    else
        mailbox->starved = true;
}

static void acknowledge_incoming(gc_mailbox *mailbox, const gc_peer *peer)
{
    if (peer->incoming.tag & TAG_WANTS_RECEIPT)
        owe_receipt(mailbox, key_of(peer));
}

static gc_match_key under_pattern(gc_match_key key, int pattern)
{
    return (gc_match_key){pattern & ANY_TAG ? GC_ANY_TAG : key.tag, key.group,
                          pattern & ANY_PEER ? GC_ANY_TASK : key.peer};
}

static void count_posted(gc_mailbox *mailbox, const gc_operation *receive, int change)
{
    int pattern =
        (receive->entry.key.tag == GC_ANY_TAG ? ANY_TAG : 0) | (receive->peer ? 0 : ANY_PEER);
    mailbox->posted_by_pattern[pattern] += change;
    if (receive->peer)
        receive->peer->awaited += change;
}

static void unpost(gc_mailbox *mailbox, gc_operation *receive)
{
    gc_index_remove(&mailbox->posted, &receive->entry);
    count_posted(mailbox, receive, -1);
}

/* The operation may be gone on return. */
static void finish(gc_mailbox *mailbox, gc_operation *operation, gc_status status, const char *text)
{
    TAILQ_REMOVE(operation->sending ? &operation->peer->sends : &mailbox->receives, operation,
                 link);
    operation->pending = false;
    if (status != GC_OK)
        gc_request_fail(&operation->request, status, text);
    if (operation->request.on_done)
        TAILQ_INSERT_TAIL(&mailbox->callbacks, operation, link);
    else if (operation->is_shared)
        gc_request_end(&operation->request);
    else
        gc_request_end_at_start(&operation->request);
}

/* Returns whether the receive takes the message. If not, it has ended. */
static bool accepts(gc_mailbox *mailbox, gc_operation *receive, gc_match_key key, size_t size)
{
    if (receive->envelope)
        gc_sized_write(receive->envelope,
                       &(gc_envelope){.source = key.peer, .tag = key.tag, .bytes = size},
                       sizeof(gc_envelope));
    if (receive->found) {
        *receive->found = true;
        finish(mailbox, receive, GC_OK, NULL);
        return false;
    }
    if (size <= receive->size)
        return true;
    gc_set_error(GC_ERR_TRUNCATED, "a message of %zu bytes from task %d does not fit in %zu", size,
                 key.peer, receive->size);
    finish(mailbox, receive, GC_ERR_TRUNCATED, gc_last_error());
    return false;
}

static bool discards(const gc_operation *receive, size_t size)
{
    return receive->discards_truncated && size > receive->size;
}

/* The oldest posted receive that takes the peer's incoming message; NULL if none, or `dropped`. */
static gc_operation *take_receive(gc_mailbox *mailbox, const gc_peer *peer, bool *dropped)
{
    for (*dropped = false; !*dropped;) {
        gc_operation *oldest = NULL;
        for (int pattern = 0; pattern < GC_PATTERNS; pattern++) {
            gc_operation *first =
                mailbox->posted_by_pattern[pattern]
                    ? gc_index_first(&mailbox->posted, under_pattern(key_of(peer), pattern))
                    : NULL;
            if (first && (!oldest || first->entry.order < oldest->entry.order))
                oldest = first;
        }
        if (!oldest)
            return NULL;
        unpost(mailbox, oldest);
        *dropped = discards(oldest, peer->incoming.size);
        if (accepts(mailbox, oldest, key_of(peer), peer->incoming.size))
            return oldest;
    }
    return NULL;
}

static void index_arrival(gc_mailbox *mailbox, gc_arrival *arrival)
{
    for (int pattern = 0; pattern < GC_PATTERNS; pattern++) {
        arrival->entries[pattern] =
            (gc_index_entry){.key = under_pattern(key_of(arrival->peer), pattern),
                             .order = ++mailbox->last_order,
                             .owner = arrival};
        gc_index_add(&mailbox->arrivals, &arrival->entries[pattern]);
    }
}

static void unindex_arrival(gc_mailbox *mailbox, gc_arrival *arrival)
{
    for (int pattern = 0; pattern < GC_PATTERNS && arrival->entries[pattern].owner; pattern++) {
        gc_index_remove(&mailbox->arrivals, &arrival->entries[pattern]);
        arrival->entries[pattern].owner = NULL;
    }
}

static void direct_incoming(gc_mailbox *mailbox, gc_peer *peer, char *buffer)
{
    if (peer->incoming.paused) {
        LIST_REMOVE(peer, paused_link);
        mailbox->resumed = true;
    }
    peer->incoming.paused = false;
    peer->incoming.buffer = buffer;
}

static void free_arrival(gc_mailbox *mailbox, gc_arrival *arrival)
{
    gc_peer *peer = arrival->peer;
    if (peer->arrival == arrival) {
        peer->arrival = NULL;
        direct_incoming(mailbox, peer, NULL);
    }
    if (arrival->bytes)
        peer->held -= sizeof *arrival + arrival->size;
    unindex_arrival(mailbox, arrival);
    LIST_REMOVE(arrival, link);
    free(arrival->bytes);
    free(arrival);
}

/* A receive has had the message, or has discarded it. */
static void consume_arrival(gc_mailbox *mailbox, gc_arrival *arrival)
{
    if (arrival->peer->arrival == arrival)
        arrival->peer->is_discarded = true;
    else if (arrival->wants_receipt)
        owe_receipt(mailbox, arrival->entries[0].key);
    if (arrival->peer->arrival == arrival && arrival->peer->incoming.pinned)
        unindex_arrival(mailbox, arrival); /* It is freed once the network lets go of its bytes. */
    else
        free_arrival(mailbox, arrival);
}

/* For the incoming message, which is then paused. False if there is no memory. */
static bool add_arrival(gc_mailbox *mailbox, gc_peer *peer)
{
    peer->arrival = malloc(sizeof *peer->arrival);
    if (!peer->arrival)
        return false;
    *peer->arrival = (gc_arrival){.peer = peer,
                                  .size = peer->incoming.size,
                                  .wants_receipt = peer->incoming.tag & TAG_WANTS_RECEIPT};
    LIST_INSERT_HEAD(&mailbox->all_arrivals, peer->arrival, link);
    index_arrival(mailbox, peer->arrival);
    LIST_INSERT_HEAD(&mailbox->paused, peer, paused_link);
    peer->incoming.paused = true;
    peer->hold_at = 0;
    return true;
}

static bool hold(gc_mailbox *mailbox, gc_peer *peer)
{
    gc_arrival *arrival = peer->arrival;
    arrival->bytes = malloc(arrival->size + 1);
    if (!arrival->bytes)
        return false;
    peer->held += sizeof *arrival + arrival->size;
    direct_incoming(mailbox, peer, arrival->bytes);
    return true;
}

/* Past the limit a message is held only if it stands before one that someone waits for. */
static void hold_if_due(gc_mailbox *mailbox, gc_peer *peer)
{
    bool is_needed = peer->ending || peer->awaited || mailbox->posted_by_pattern[ANY_PEER] ||
                     mailbox->posted_by_pattern[ANY_PEER | ANY_TAG];
    if (!is_needed && peer->hold_at && gc_now() < peer->hold_at)
        return;
    peer->hold_at = 0;
    if (is_needed || peer->held + peer->arrival->size <= MOST_HELD)
        mailbox->starved |= !hold(mailbox, peer) && is_needed;
}

gc_time gc_mailbox_resume(gc_mailbox *mailbox)
{
    gc_time due = GC_FOREVER;
    for (gc_peer *peer = LIST_FIRST(&mailbox->paused), *next; peer; peer = next) {
        next = LIST_NEXT(peer, paused_link);
        hold_if_due(mailbox, peer);
        if (peer->hold_at && peer->hold_at < due)
            due = peer->hold_at;
    }
    return due;
}

static void stream_into(gc_mailbox *mailbox, gc_peer *peer, gc_operation *receive)
{
    peer->receive = receive;
    receive->source = peer;
    if (peer->arrival && (peer->incoming.pinned || peer->arrival->stays)) {
        unindex_arrival(mailbox, peer->arrival); /* It is copied once it is whole. */
        return;
    }
    if (peer->arrival && peer->incoming.moved)
        memcpy(receive->buffer, peer->arrival->bytes, peer->incoming.moved);
    if (peer->arrival)
        free_arrival(mailbox, peer->arrival);
    peer->incoming.buffer = receive->buffer;
}

static void deliver(gc_mailbox *mailbox, gc_operation *receive, gc_arrival *arrival)
{
    if (arrival->size)
        memcpy(receive->buffer, arrival->bytes, arrival->size);
    consume_arrival(mailbox, arrival);
    finish(mailbox, receive, GC_OK, NULL);
}

/* Returns whether the receive is still pending. */
static bool seek_message(gc_mailbox *mailbox, gc_operation *receive)
{
    const gc_peer *peer = receive->peer;
    gc_arrival *arrival = gc_index_first(&mailbox->arrivals, receive->entry.key);
    if (arrival) {
        bool dropped = discards(receive, arrival->size);
        if (!accepts(mailbox, receive, arrival->entries[0].key, arrival->size)) {
            if (dropped)
                consume_arrival(mailbox, arrival);
            return false;
        }
        bool is_whole = arrival->peer->arrival != arrival;
        if (is_whole)
            deliver(mailbox, receive, arrival);
        else
            stream_into(mailbox, arrival->peer, receive);
        return !is_whole;
    }
    if (peer && peer->failure.status && !peer->ending) {
        finish(mailbox, receive, peer->failure.status, peer->failure.text);
        return false;
    }
    gc_index_add(&mailbox->posted, &receive->entry);
    count_posted(mailbox, receive, 1);
    return true;
}

static bool is_barred(const gc_mailbox *mailbox, uint32_t group)
{
    return group / 8 < (uint32_t)mailbox->barred.count &&
           mailbox->barred.items[group / 8] >> group % 8 & 1;
}

gc_transfer *gc_mailbox_match(gc_mailbox *mailbox, const gc_header *header)
{
    gc_peer *peer = gc_table_find(&mailbox->peers, header->peer);
    gc_transfer_init(&peer->incoming, false, *header, NULL);
    peer->is_discarded = false;
    if (is_barred(mailbox, header->group & ~GROUP_OF_RECEIPTS))
        return &peer->incoming;
    bool dropped;
    gc_operation *receive = take_receive(mailbox, peer, &dropped);
    if (receive) {
        stream_into(mailbox, peer, receive);
    } else if (dropped) {
        peer->is_discarded = true;
    } else if (add_arrival(mailbox, peer)) {
        gc_time deferral = (gc_time)(header->size / BYTES_PER_NANOSECOND);
        if (header->size >= SHORTEST_DEFERRED && !peer->held)
            peer->hold_at = gc_now() + (deferral < LONGEST_DEFERRAL ? deferral : LONGEST_DEFERRAL);
        bool resumed = mailbox->resumed;
        hold_if_due(mailbox, peer);
        mailbox->resumed = resumed;
    } else {
        mailbox->starved = true;
    }
    return &peer->incoming;
}

static gc_operation *detach_receive(gc_peer *peer)
{
    gc_operation *receive = peer->receive;
    if (receive)
        receive->source = NULL;
    peer->receive = NULL;
    return receive;
}

/* Its receive, if it had one, waits again in its old place. */
static void abandon_incoming(gc_mailbox *mailbox, gc_peer *peer)
{
    gc_operation *receive = detach_receive(peer);
    if (peer->arrival)
        free_arrival(mailbox, peer->arrival);
    peer->incoming.buffer = NULL;
    if (receive)
        seek_message(mailbox, receive);
}

static void reclaim_incoming(gc_peer *peer)
{
    if (peer->incoming.pinned)
        peer->transport->ops->reclaim(peer->transport, &peer->incoming);
}

static void set_deadline(gc_mailbox *mailbox, gc_operation *operation)
{
    operation->deadline =
        (operation->timeout < GC_SECOND ? gc_now() : gc_now_rounded_up()) + operation->timeout;
    if (operation->timeout && operation->deadline < mailbox->due)
        mailbox->due = operation->deadline;
}

/* For a send that has gone. Returns whether it is still pending, for its receipt. */
static bool end_send(gc_mailbox *mailbox, gc_operation *send)
{
    if (!send->synchronous) {
        finish(mailbox, send, GC_OK, NULL);
        return false;
    }
    TAILQ_REMOVE(&send->peer->sends, send, link);
    TAILQ_INSERT_TAIL(&mailbox->receives, send, link);
    send->sending = false;
    send->size = 0;
    send->entry.key.group |= GROUP_OF_RECEIPTS;
    set_deadline(mailbox, send);
    return seek_message(mailbox, send);
}

/* The receipt of a send that was given up must not pass for that of a later one. */
static void leave_placeholder(gc_mailbox *mailbox, const gc_operation *send)
{
    gc_operation *placeholder = new_detached(send->entry.key, false);
    if (!placeholder) {
        mailbox->starved = true;
        return;
    }
    placeholder->pending = placeholder->is_shared = true;
    placeholder->peer = send->peer;
    placeholder->deadline = GC_FOREVER;
    placeholder->entry.order = send->entry.order;
    placeholder->entry.owner = placeholder;
    TAILQ_INSERT_TAIL(&mailbox->receives, placeholder, link);
    gc_index_add(&mailbox->posted, &placeholder->entry);
    count_posted(mailbox, placeholder, 1);
}

void gc_mailbox_transfer_ended(gc_mailbox *mailbox, gc_transfer *transfer)
{
    if (transfer->sending) {
        gc_operation *send = (gc_operation *)((char *)transfer - offsetof(gc_operation, transfer));
        send->peer->sent.ended += 1 + transfer->size;
        end_send(mailbox, send);
        return;
    }
    gc_peer *peer = (gc_peer *)((char *)transfer - offsetof(gc_peer, incoming));
    peer->received.ended += 1 + transfer->size;
    if (transfer->error) {
        abandon_incoming(mailbox, peer);
        return;
    }
    gc_arrival *arrival = peer->arrival;
    peer->arrival = NULL;
    if (peer->receive && arrival) {
        deliver(mailbox, detach_receive(peer), arrival);
    } else if (peer->receive) {
        acknowledge_incoming(mailbox, peer);
        finish(mailbox, detach_receive(peer), GC_OK, NULL);
    } else if (peer->is_discarded) {
        acknowledge_incoming(mailbox, peer);
        if (arrival)
            free_arrival(mailbox, arrival);
    }
}

/* Returns whether the send is still pending. */
static bool post_send(gc_mailbox *mailbox, gc_operation *send)
{
    gc_peer *peer = send->peer;
    gc_header header = {peer->id, send->entry.key.group, send->entry.key.tag, send->size};
    if (send->synchronous)
        header.tag |= TAG_WANTS_RECEIPT;
    gc_transfer_init(&send->transfer, true, header, send->buffer);
    TAILQ_INSERT_TAIL(&peer->sends, send, link);
    if (peer->failure.status)
        finish(mailbox, send, peer->failure.status, peer->failure.text);
    else if (peer->takes_sends)
        peer->transport->ops->post(peer->transport, &send->transfer);
    return send->pending;
}

void gc_mailbox_post(gc_mailbox *mailbox, gc_operation *operation)
{
    operation->pending = true;
    operation->source = NULL;
    operation->entry.order = ++mailbox->last_order;
    operation->entry.owner = operation;
    if (!operation->sending)
        TAILQ_INSERT_TAIL(&mailbox->receives, operation, link);
    if (operation->sending ? post_send(mailbox, operation) : seek_message(mailbox, operation))
        set_deadline(mailbox, operation);
    if (!LIST_EMPTY(&mailbox->paused))
        gc_mailbox_resume(mailbox);
}

void gc_mailbox_open_sends(gc_peer *peer)
{
    if (peer->takes_sends)
        return;
    peer->takes_sends = true;
    for (gc_operation *send = TAILQ_FIRST(&peer->sends), *next; send; send = next) {
        next = TAILQ_NEXT(send, link);
        peer->transport->ops->post(peer->transport, &send->transfer);
    }
}

/* Moves what a receive has taken of its message into an arrival. False if there is no memory. */
static bool keep_incoming(gc_mailbox *mailbox, gc_peer *peer)
{
    if (peer->arrival) {
        index_arrival(mailbox, peer->arrival);
        return true;
    }
    bool has_begun = peer->incoming.moved || peer->incoming.pinned;
    reclaim_incoming(peer);
    const char *taken = peer->incoming.buffer;
    if (!add_arrival(mailbox, peer))
        return false;
    peer->arrival->stays = has_begun && hold(mailbox, peer);
    if (peer->incoming.moved && !peer->arrival->stays)
        return false;
    if (peer->incoming.moved)
        memcpy(peer->arrival->bytes, taken, peer->incoming.moved);
    mailbox->resumed = true;
    return true;
}

void gc_mailbox_withdraw(gc_mailbox *mailbox, gc_operation *operation, gc_status status,
                         const char *text)
{
    gc_peer *peer = operation->peer;
    if (operation->sending && peer->takes_sends) {
        peer->transport->ops->reclaim(peer->transport, &operation->transfer);
        if (operation->transfer.done && !end_send(mailbox, operation))
            return;
    }
    gc_peer *source = operation->source;
    if (!operation->sending && !source)
        unpost(mailbox, operation);
    if (!operation->sending && operation->synchronous && !peer->failure.status)
        leave_placeholder(mailbox, operation);
    if (source) {
        detach_receive(source);
        if (!keep_incoming(mailbox, source)) {
            abandon_incoming(mailbox, source);
            finish(mailbox, operation, GC_ERR_NOMEM,
                   "out of memory for a message that is half taken");
            return;
        }
    }
    finish(mailbox, operation, status, text);
    bool dropped = false;
    gc_operation *next = source ? take_receive(mailbox, source, &dropped) : NULL;
    if (next)
        stream_into(mailbox, source, next);
    else if (dropped)
        consume_arrival(mailbox, source->arrival);
}

static void fail_sends(gc_mailbox *mailbox, gc_peer *peer, const gc_failure *failure)
{
    for (gc_operation *send = TAILQ_FIRST(&peer->sends), *next; send; send = next) {
        next = TAILQ_NEXT(send, link);
        gc_mailbox_withdraw(mailbox, send, failure->status, failure->text);
    }
}

/* Those of one peer, or of one group, or with NULL and 0 all. */
static void fail_receives(gc_mailbox *mailbox, const gc_peer *peer, uint32_t group,
                          const gc_failure *failure)
{
    for (gc_operation *receive = TAILQ_FIRST(&mailbox->receives), *next; receive; receive = next) {
        next = TAILQ_NEXT(receive, link);
        gc_peer *source = receive->source;
        if ((peer && receive->peer != peer) || (group && receive->entry.key.group != group))
            continue;
        if (source) {
            detach_receive(source);
            reclaim_incoming(source);
            abandon_incoming(mailbox, source);
        } else {
            unpost(mailbox, receive);
        }
        finish(mailbox, receive, failure->status, failure->text);
    }
}

void gc_mailbox_end_peer(gc_mailbox *mailbox, gc_peer *peer)
{
    peer->ending = false;
    fail_sends(mailbox, peer, &peer->failure);
    reclaim_incoming(peer);
    abandon_incoming(mailbox, peer);
    fail_receives(mailbox, peer, 0, &peer->failure);
    if (peer->transport)
        peer->transport->ops->remove_peer(peer->transport, peer->id);
    peer->transport = NULL;
    peer->takes_sends = false;
}

static void forget(gc_mailbox *mailbox, uint32_t group, const gc_failure *failure)
{
    fail_receives(mailbox, NULL, group, failure);
    gc_match_key any = {GC_ANY_TAG, group, GC_ANY_TASK};
    for (gc_arrival *arrival; (arrival = gc_index_first(&mailbox->arrivals, any));) {
        if (arrival->peer->arrival == arrival)
            reclaim_incoming(arrival->peer);
        free_arrival(mailbox, arrival);
    }
}

void gc_mailbox_forget(gc_mailbox *mailbox, uint32_t group, const gc_failure *failure)
{
    forget(mailbox, group, failure);
    forget(mailbox, group | GROUP_OF_RECEIPTS, failure);
    gc_mailbox_resume(mailbox);
}

void gc_mailbox_bar(gc_mailbox *mailbox, uint32_t group)
{
    while ((uint32_t)mailbox->barred.count <= group / 8)
        if (!gc_array_push(&mailbox->barred, 0))
            return;
    mailbox->barred.items[group / 8] |= 1 << group % 8;
}

void gc_mailbox_fail(gc_mailbox *mailbox, const gc_failure *failure)
{
    for (int i = 0; i < mailbox->peers.all.count; i++)
        fail_sends(mailbox, mailbox->peers.all.items[i], failure);
    fail_receives(mailbox, NULL, 0, failure); /* Last, since sends may leave placeholders. */
}

gc_peer *gc_mailbox_add_peer(gc_mailbox *mailbox, gc_task_id id)
{
    gc_peer *peer = gc_table_add(&mailbox->peers, id, sizeof *peer);
    if (peer) {
        peer->id = id;
        TAILQ_INIT(&peer->sends);
    }
    return peer;
}

void gc_mailbox_init(gc_mailbox *mailbox)
{
    *mailbox = (gc_mailbox){0};
    TAILQ_INIT(&mailbox->receives);
    TAILQ_INIT(&mailbox->callbacks);
    TAILQ_INIT(&mailbox->receipts);
}

void gc_mailbox_release(gc_mailbox *mailbox)
{
    for (gc_arrival *arrival = LIST_FIRST(&mailbox->all_arrivals), *next; arrival; arrival = next) {
        next = LIST_NEXT(arrival, link);
        free(arrival->bytes);
        free(arrival);
    }
    gc_index_release(&mailbox->posted);
    gc_index_release(&mailbox->arrivals);
    gc_table_release(&mailbox->peers);
    free(mailbox->barred.items);
}
