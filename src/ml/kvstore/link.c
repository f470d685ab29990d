#include "ml/kvstore/link.h"

#include <math.h>
#include <string.h>

enum {
    FRAME_BYTES = 96 << 10,
    /* Only a roster makes a frame larger, and this holds the largest job's. */
    INBOX_BYTES = 65536 * sizeof(gc_task_id) + 1024,
    FIRST_PAYLOAD_TAG = 2
};

static size_t padded(size_t bytes)
{
    return (bytes + 7) / 8 * 8;
}

static void on_done(gc_status status, void *context)
{
    gc_kv_event *event = context;
    gc_kv_bell *bell = event->link->cluster->bell;
    event->status = status;
    event->text = status == GC_OK ? NULL : strdup(gc_last_error());
    pthread_mutex_lock(&bell->lock);
    STAILQ_INSERT_TAIL(&event->link->events, event, queue);
    gc_kv_bell_ring(bell);
    pthread_mutex_unlock(&bell->lock);
}

static void free_event(gc_kv_event *event)
{
    gc_tensor_free(event->keep);
    free(event->text);
    free(event);
}

static gc_status start(gc_kv_link *link, gc_kind kind, gc_task_id peer, int64_t tag,
                       const gc_tensor *memory, size_t bytes, void *owner)
{
    gc_kv_event *event = malloc(sizeof *event);
    if (!event)
        return gc_fail_memory();
    *event = (gc_kv_event){.link = link,
                           .kind = kind,
                           .peer = peer,
                           .owner = owner,
                           .bytes = kind == GC_SEND ? bytes : 0,
                           .envelope.struct_size = sizeof(gc_envelope)};
    gc_collective transfer = {.struct_size = sizeof transfer,
                              .kind = kind,
                              .send = memory->data,
                              .recv = memory->data,
                              .count = bytes,
                              .type = GC_UINT8,
                              .peer = peer,
                              .tag = tag,
                              .envelope = &event->envelope,
                              .timeout = kind == GC_SEND ? link->timeout : INFINITY,
                              .on_done = on_done,
                              .context = event};
    gc_status status = gc_tensor_share(memory, &event->keep);
    if (status == GC_OK)
        status = gc_start(link->cluster->group, &transfer, NULL);
    if (status != GC_OK) {
        free_event(event);
        return status;
    }
    link->transfers++;
    link->unsent += kind == GC_SEND ? bytes : 0;
    return GC_OK;
}

gc_status gc_kv_link_transfer(gc_kv_link *link, gc_kind kind, gc_task_id peer, uint64_t ticket,
                              const gc_tensor *memory, void *owner)
{
    return start(link, kind, peer, FIRST_PAYLOAD_TAG + (int64_t)ticket, memory,
                 gc_tensor_bytes(memory), owner);
}

static gc_status await_frame(gc_kv_link *link)
{
    return start(link, GC_RECEIVE, GC_ANY_TASK, GC_KV_FRAME_TAG, link->inbox, INBOX_BYTES, NULL);
}

gc_status gc_kv_link_open(gc_kv_link *link, gc_kv_cluster *cluster, double timeout)
{
    *link = (gc_kv_link){.cluster = cluster, .timeout = timeout};
    STAILQ_INIT(&link->events);
    GC_TRY(gc_kv_bytes_create(INBOX_BYTES, &link->inbox));
    return await_frame(link);
}

static gc_kv_event *take_event(gc_kv_link *link)
{
    pthread_mutex_lock(&link->cluster->bell->lock);
    gc_kv_event *event = STAILQ_FIRST(&link->events);
    if (event) {
        STAILQ_REMOVE_HEAD(&link->events, queue);
        link->transfers--;
        link->unsent -= event->bytes;
    }
    pthread_mutex_unlock(&link->cluster->bell->lock);
    return event;
}

void gc_kv_link_close(gc_kv_link *link)
{
    while (link->transfers) {
        gc_kv_event *event = take_event(link);
        if (event)
            free_event(event);
        else
            gc_kv_bell_await(link->cluster->bell, INFINITY);
    }
    for (size_t i = 0; i < link->frames.count; i++)
        gc_tensor_free(link->frames.items[i].bytes);
    free(link->frames.items);
    gc_tensor_free(link->inbox);
}

static gc_status send_frame(gc_kv_link *link, gc_kv_frame *frame)
{
    gc_status status =
        start(link, GC_SEND, frame->peer, GC_KV_FRAME_TAG, frame->bytes, frame->used, NULL);
    gc_tensor_free(frame->bytes);
    *frame = link->frames.items[--link->frames.count];
    return status;
}

static gc_status find_room(gc_kv_link *link, gc_task_id peer, size_t size, gc_kv_frame **frame)
{
    for (size_t i = 0; i < link->frames.count; i++) {
        *frame = &link->frames.items[i];
        if ((*frame)->peer != peer)
            continue;
        if ((*frame)->used + size <= (*frame)->bytes->count)
            return GC_OK;
        GC_TRY(send_frame(link, *frame));
        break;
    }
    GC_TRY(gc_kv_append(&link->frames, (gc_kv_frame){.peer = peer}));
    *frame = &link->frames.items[link->frames.count - 1];
    return gc_kv_bytes_create(size > FRAME_BYTES ? size : FRAME_BYTES, &(*frame)->bytes);
}

static char *append(char *end, const void *bytes, size_t size)
{
    if (size)
        memcpy(end, bytes, size);
    memset(end + size, 0, padded(size) - size);
    return end + padded(size);
}

static size_t inline_bytes(const gc_kv_record *record)
{
    return record->flags & GC_KV_APART ? 0 : record->bytes;
}

static size_t extent(const gc_kv_record *record)
{
    return sizeof *record + padded(record->note_size) + padded(inline_bytes(record));
}

gc_status gc_kv_link_put(gc_kv_link *link, gc_task_id peer, gc_kv_record record, const void *note,
                         const void *payload)
{
    gc_kv_frame *frame;
    GC_TRY(find_room(link, peer, extent(&record), &frame));
    char *end = append((char *)frame->bytes->data + frame->used, &record, sizeof record);
    append(append(end, note, record.note_size), payload, inline_bytes(&record));
    frame->used += extent(&record);
    return GC_OK;
}

gc_status gc_kv_link_flush(gc_kv_link *link)
{
    while (link->frames.count)
        GC_TRY(send_frame(link, link->frames.items));
    return GC_OK;
}

static gc_status hand_over(gc_kv_link *link, const gc_kv_event *event,
                           const gc_kv_listener *listener, void *self)
{
    if (event->status != GC_OK)
        gc_set_error(event->status, "%s", event->text ? event->text : "out of memory");
    if (event->owner || event->kind == GC_SEND)
        return event->owner || event->status ? listener->on_transfer(self, event) : GC_OK;
    GC_TRY(event->status);
    for (size_t at = 0; at < event->envelope.bytes;) {
        const gc_kv_record *record = (const gc_kv_record *)((const char *)link->inbox->data + at);
        const char *note = (const char *)(record + 1);
        GC_TRY(listener->on_record(self, event->envelope.source, record, note,
                                   note + padded(record->note_size)));
        at += extent(record);
    }
    return await_frame(link);
}

gc_status gc_kv_link_dispatch(gc_kv_link *link, const gc_kv_listener *listener, void *self,
                              bool *busy)
{
    /* A busy server never runs out of events, but must hear news too. Later ones ring the bell. */
    gc_kv_event *event;
    for (size_t left = link->transfers; left && (event = take_event(link)); left--) {
        *busy = true;
        gc_status status = hand_over(link, event, listener, self);
        free_event(event);
        GC_TRY(status);
        GC_TRY(gc_kv_link_flush(link));
    }
    return GC_OK;
}
