#include "task/message/mailbox.h"

#include "base/sized.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Past this much of one peer's unreceived messages, its pipe is left to fill. */
#define MOST_HELD ((size_t)64 << 20)

typedef struct chunk_header {
    uint64_t size, offset; /* Offset 0 starts a message, and abandons any that is unfinished. */
    int64_t tag;
    uint64_t group;
} chunk_header;

enum {
    CHUNK_PAYLOAD = GC_CHUNK_SIZE - sizeof(chunk_header)
};

/* A message that has at least begun to arrive. */
typedef struct gc_arrival {
    TAILQ_ENTRY(gc_arrival) link, peer_link;
    gc_peer *peer;
    chunk_header header;
    size_t received;
    char *bytes; /* Its own copy, if it is held. */
    gc_errand *receive;
} gc_arrival;

void gc_mailbox_init(gc_mailbox *mailbox)
{
    *mailbox = (gc_mailbox){0};
    TAILQ_INIT(&mailbox->peers);
    TAILQ_INIT(&mailbox->receives);
    TAILQ_INIT(&mailbox->arrivals);
    TAILQ_INIT(&mailbox->ended);
}

gc_peer *gc_mailbox_find_peer(const gc_mailbox *mailbox, gc_task_id id)
{
    return id >= 0 && id < mailbox->by_id.count ? mailbox->by_id.items[id] : NULL;
}

gc_peer *gc_mailbox_add_peer(gc_mailbox *mailbox, gc_task_id id)
{
    while (mailbox->by_id.count <= id)
        if (!gc_array_push(&mailbox->by_id, NULL))
            return NULL;
    gc_peer *peer = calloc(1, sizeof *peer);
    if (!peer)
        return NULL;
    peer->id = id;
    TAILQ_INIT(&peer->sends);
    TAILQ_INIT(&peer->arrivals);
    TAILQ_INSERT_TAIL(&mailbox->peers, peer, link);
    return mailbox->by_id.items[id] = peer;
}

static void end_errand(gc_mailbox *mailbox, gc_errand *errand, gc_status status, const char *text)
{
    struct gc_errands *list = errand->kind == GC_ERRAND_SEND
                                  ? &gc_mailbox_find_peer(mailbox, errand->peer)->sends
                                  : &mailbox->receives;
    TAILQ_REMOVE(list, errand, link);
    TAILQ_INSERT_TAIL(&mailbox->ended, errand, link);
    if (errand->arrival)
        errand->arrival->receive = NULL;
    if (status != GC_OK)
        gc_failure_set(&errand->request.outcome, status, text);
}

static bool hold(gc_arrival *arrival)
{
    arrival->bytes = malloc(arrival->header.size + 1);
    if (arrival->bytes)
        arrival->peer->held += sizeof *arrival + arrival->header.size;
    return arrival->bytes != NULL;
}

static void unhold(gc_arrival *arrival)
{
    if (arrival->bytes)
        arrival->peer->held -= sizeof *arrival + arrival->header.size;
    free(arrival->bytes);
    arrival->bytes = NULL;
}

static void drop(gc_mailbox *mailbox, gc_arrival *arrival)
{
    if (arrival->receive)
        arrival->receive->arrival = NULL;
    if (arrival->peer->arriving == arrival)
        arrival->peer->arriving = NULL;
    unhold(arrival);
    TAILQ_REMOVE(&mailbox->arrivals, arrival, link);
    TAILQ_REMOVE(&arrival->peer->arrivals, arrival, peer_link);
    free(arrival);
}

static bool wants_peer(const gc_errand *errand, const gc_peer *peer)
{
    return !errand->arrival && (errand->peer == GC_ANY_TASK || errand->peer == peer->id);
}

static bool matches(const gc_errand *errand, const gc_arrival *arrival)
{
    return !arrival->receive && wants_peer(errand, arrival->peer) &&
           errand->group == arrival->header.group &&
           (errand->tag == GC_ANY_TAG || errand->tag == arrival->header.tag);
}

static void end_receive(gc_mailbox *mailbox, gc_arrival *arrival)
{
    end_errand(mailbox, arrival->receive, GC_OK, NULL);
    drop(mailbox, arrival);
}

/* Returns whether the errand takes the message, which may then be gone. */
static bool pair(gc_mailbox *mailbox, gc_errand *errand, gc_arrival *arrival)
{
    gc_envelope envelope = {
        .source = arrival->peer->id, .tag = arrival->header.tag, .bytes = arrival->header.size};
    gc_sized_write(errand->envelope, &envelope, sizeof envelope);
    if (errand->kind == GC_ERRAND_PROBE) {
        *errand->found = true;
        end_errand(mailbox, errand, GC_OK, NULL);
        return false;
    }
    if (envelope.bytes > errand->size) {
        gc_set_error(GC_ERR_TRUNCATED, "a message of %zu bytes from task %d does not fit in %zu",
                     envelope.bytes, envelope.source, errand->size);
        end_errand(mailbox, errand, GC_ERR_TRUNCATED, gc_last_error());
        return false;
    }
    errand->arrival = arrival;
    arrival->receive = errand;
    if (arrival->bytes && arrival->received)
        memcpy(errand->buffer, arrival->bytes, arrival->received);
    unhold(arrival);
    if (arrival->peer->arriving != arrival)
        end_receive(mailbox, arrival);
    return true;
}

static void seek_message(gc_mailbox *mailbox, gc_errand *errand)
{
    const gc_peer *peer = gc_mailbox_find_peer(mailbox, errand->peer);
    gc_arrival *arrival = peer ? TAILQ_FIRST(&peer->arrivals) : TAILQ_FIRST(&mailbox->arrivals);
    while (arrival && !matches(errand, arrival))
        arrival = peer ? TAILQ_NEXT(arrival, peer_link) : TAILQ_NEXT(arrival, link);
    if (arrival)
        pair(mailbox, errand, arrival);
    else if (peer && peer->failure.status && !peer->ending)
        end_errand(mailbox, errand, peer->failure.status, peer->failure.text);
}

static void seek_for_all(gc_mailbox *mailbox)
{
    for (gc_errand *errand = TAILQ_FIRST(&mailbox->receives), *next; errand; errand = next) {
        next = TAILQ_NEXT(errand, link);
        if (!errand->arrival)
            seek_message(mailbox, errand);
    }
}

static void seek_receive(gc_mailbox *mailbox, gc_arrival *arrival)
{
    for (gc_errand *errand = TAILQ_FIRST(&mailbox->receives), *next; errand; errand = next) {
        next = TAILQ_NEXT(errand, link);
        if (matches(errand, arrival) && pair(mailbox, errand, arrival))
            return;
    }
}

void gc_mailbox_post(gc_mailbox *mailbox, gc_errand *errand)
{
    if (errand->deadline < mailbox->due)
        mailbox->due = errand->deadline;
    if (errand->kind == GC_ERRAND_SEND) {
        TAILQ_INSERT_TAIL(&gc_mailbox_find_peer(mailbox, errand->peer)->sends, errand, link);
        return;
    }
    TAILQ_INSERT_TAIL(&mailbox->receives, errand, link);
    seek_message(mailbox, errand);
}

static void push(gc_mailbox *mailbox, gc_peer *peer)
{
    for (gc_errand *send; (send = TAILQ_FIRST(&peer->sends));) {
        if (peer->failure.status) {
            end_errand(mailbox, send, peer->failure.status, peer->failure.text);
            continue;
        }
        chunk_header *chunk = peer->out ? peer->out->ops->reserve(peer->out) : NULL;
        if (!chunk)
            return;
        size_t size =
            send->size - send->sent < CHUNK_PAYLOAD ? send->size - send->sent : CHUNK_PAYLOAD;
        *chunk = (chunk_header){send->size, send->sent, send->tag, send->group};
        if (size)
            memcpy(chunk + 1, send->buffer + send->sent, size);
        peer->out->ops->commit(peer->out, sizeof *chunk + size);
        send->sent += size;
        peer->last_pushed = gc_now();
        if (send->sent == send->size)
            end_errand(mailbox, send, GC_OK, NULL);
    }
}

/* Whether what the peer has sent cannot be left in its pipe. */
static bool is_needed(const gc_mailbox *mailbox, const gc_peer *peer)
{
    if (peer->ending)
        return true;
    const gc_errand *errand;
    TAILQ_FOREACH (errand, &mailbox->receives, link)
        if (wants_peer(errand, peer))
            return true;
    return false;
}

/* Past the limit a message is held only if it stands before one that someone waits for. */
static bool may_hold(const gc_mailbox *mailbox, const gc_arrival *arrival)
{
    return arrival->peer->held + arrival->header.size <= MOST_HELD ||
           is_needed(mailbox, arrival->peer);
}

static bool is_barred(const gc_mailbox *mailbox, uint64_t group)
{
    return group / 8 < (uint64_t)mailbox->barred.count &&
           mailbox->barred.items[group / 8] >> group % 8 & 1;
}

static bool begin_arrival(gc_mailbox *mailbox, gc_peer *peer, const chunk_header *header)
{
    if (peer->arriving) {
        drop(mailbox, peer->arriving);
        seek_for_all(mailbox);
    }
    if (is_barred(mailbox, header->group))
        return true;
    gc_arrival *arrival = peer->arriving = calloc(1, sizeof *arrival);
    if (!arrival)
        return false;
    arrival->peer = peer;
    arrival->header = *header;
    TAILQ_INSERT_TAIL(&mailbox->arrivals, arrival, link);
    TAILQ_INSERT_TAIL(&peer->arrivals, arrival, peer_link);
    seek_receive(mailbox, arrival);
    return true;
}

/* Returns false if the chunk must stay in its pipe for now. */
static bool take_chunk(gc_mailbox *mailbox, gc_peer *peer, const chunk_header *header, size_t size)
{
    bool seen_before = peer->arriving && peer->arriving->received == 0;
    if (header->offset == 0 && !seen_before && !begin_arrival(mailbox, peer, header))
        return false;
    gc_arrival *arrival = peer->arriving;
    if (!arrival || size > arrival->header.size - arrival->received)
        return true; /* The rest of a message that was dropped. */
    if (!arrival->receive && !arrival->bytes && !(may_hold(mailbox, arrival) && hold(arrival)))
        return false;

    char *target = arrival->receive ? arrival->receive->buffer : arrival->bytes;
    if (size)
        memcpy(target + arrival->received, header + 1, size);
    arrival->received += size;
    if (arrival->received == arrival->header.size) {
        peer->arriving = NULL;
        if (arrival->receive)
            end_receive(mailbox, arrival);
    } else if (arrival->receive) {
        arrival->receive->deadline = gc_now() + arrival->receive->timeout;
    }
    return true;
}

static void close_pipes(gc_peer *peer)
{
    if (peer->out && peer->out != peer->in)
        peer->out->ops->close(peer->out);
    if (peer->in)
        peer->in->ops->close(peer->in);
    peer->in = peer->out = NULL;
}

static bool pull(gc_mailbox *mailbox, gc_peer *peer)
{
    size_t size;
    for (const chunk_header *chunk; peer->in && (chunk = peer->in->ops->peek(peer->in, &size));) {
        if (!take_chunk(mailbox, peer, chunk, size - sizeof *chunk))
            return !is_needed(mailbox, peer);
        peer->in->ops->release(peer->in);
    }
    if (!peer->ending)
        return true;
    peer->ending = false;
    close_pipes(peer);
    if (peer->arriving)
        drop(mailbox, peer->arriving);
    seek_for_all(mailbox);
    return true;
}

bool gc_mailbox_pump(gc_mailbox *mailbox)
{
    bool enough = true;
    gc_peer *peer;
    TAILQ_FOREACH (peer, &mailbox->peers, link) {
        push(mailbox, peer);
        enough &= pull(mailbox, peer);
    }
    return enough;
}

/* What a receive had taken of a message goes back, so that a later one gets it whole. */
static void time_out(gc_mailbox *mailbox, gc_errand *errand)
{
    gc_arrival *arrival = errand->arrival;
    if (arrival && arrival->received) {
        if (!hold(arrival)) {
            drop(mailbox, arrival);
            end_errand(mailbox, errand, GC_ERR_NOMEM, "out of memory for a message that stalled");
            return;
        }
        memcpy(arrival->bytes, errand->buffer, arrival->received);
    }
    char peer[32] = "any task";
    if (errand->peer != GC_ANY_TASK)
        snprintf(peer, sizeof peer, "task %d", errand->peer);
    gc_set_error(GC_ERR_TIMEOUT, "a %s %s with tag %" PRId64 " waited %g s",
                 errand->kind == GC_ERRAND_SEND ? "send to" : "receive from", peer, errand->tag,
                 gc_seconds(errand->timeout));
    end_errand(mailbox, errand, errand->kind == GC_ERRAND_PROBE ? GC_OK : GC_ERR_TIMEOUT,
               gc_last_error());
}

gc_time gc_mailbox_expire(gc_mailbox *mailbox, gc_time now)
{
    if (now < mailbox->due)
        return mailbox->due;
    gc_time due = GC_FOREVER;
    bool freed_message = false;
    for (gc_errand *errand = TAILQ_FIRST(&mailbox->receives), *next; errand; errand = next) {
        next = TAILQ_NEXT(errand, link);
        if (errand->deadline <= now) {
            freed_message |= errand->arrival != NULL;
            time_out(mailbox, errand);
        } else if (errand->deadline < due) {
            due = errand->deadline;
        }
    }
    if (freed_message)
        seek_for_all(mailbox);

    gc_peer *peer;
    TAILQ_FOREACH (peer, &mailbox->peers, link) {
        for (gc_errand *send = TAILQ_FIRST(&peer->sends), *next; send; send = next) {
            next = TAILQ_NEXT(send, link);
            /* A send waits only while nothing moves to its peer. */
            if (send->deadline < peer->last_pushed + send->timeout)
                send->deadline = peer->last_pushed + send->timeout;
            if (send->deadline <= now)
                time_out(mailbox, send);
            else if (send->deadline < due)
                due = send->deadline;
        }
    }
    return mailbox->due = due;
}

void gc_mailbox_forget(gc_mailbox *mailbox, uint32_t group, const gc_failure *failure)
{
    for (gc_arrival *arrival = TAILQ_FIRST(&mailbox->arrivals), *next; arrival; arrival = next) {
        next = TAILQ_NEXT(arrival, link);
        if (arrival->header.group == group)
            drop(mailbox, arrival);
    }
    for (gc_errand *errand = TAILQ_FIRST(&mailbox->receives), *next; errand; errand = next) {
        next = TAILQ_NEXT(errand, link);
        if (errand->group == group)
            end_errand(mailbox, errand, failure->status, failure->text);
    }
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
    for (gc_errand *errand = TAILQ_FIRST(&mailbox->receives), *next; errand; errand = next) {
        next = TAILQ_NEXT(errand, link);
        gc_arrival *half_taken = errand->arrival;
        end_errand(mailbox, errand, failure->status, failure->text);
        if (half_taken)
            drop(mailbox, half_taken);
    }
    gc_peer *peer;
    TAILQ_FOREACH (peer, &mailbox->peers, link)
        while (!TAILQ_EMPTY(&peer->sends))
            end_errand(mailbox, TAILQ_FIRST(&peer->sends), failure->status, failure->text);
}

void gc_mailbox_release(gc_mailbox *mailbox)
{
    for (gc_arrival *arrival = TAILQ_FIRST(&mailbox->arrivals), *next; arrival; arrival = next) {
        next = TAILQ_NEXT(arrival, link);
        drop(mailbox, arrival);
    }
    for (gc_peer *peer = TAILQ_FIRST(&mailbox->peers), *next; peer; peer = next) {
        next = TAILQ_NEXT(peer, link);
        close_pipes(peer);
        free(peer->address);
        free(peer);
    }
    free(mailbox->by_id.items);
    free(mailbox->barred.items);
}
