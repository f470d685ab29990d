#include "ml/kvstore/protocol/inbox.h"

#include <math.h>
#include <string.h>
#include <sys/queue.h>

typedef struct frame {
    STAILQ_ENTRY(frame) next;
    struct source *source;
    gc_tensor *apart; /* The payload of its last record. */
    bool is_whole;
    size_t size;
    _Alignas(gc_kv_record) char bytes[];
} frame;

typedef STAILQ_HEAD(, frame) frame_queue;

typedef struct source {
    gc_kv_inbox *inbox;
    gc_task_id task;
    char *buffer; /* With the envelope, the posted receive's. */
    gc_envelope envelope;
    frame_queue arriving; /* From the first that is not whole. */
} source;

struct gc_kv_inbox {
    gc_kv_node *node;
    gc_kv_pool *pool;
    GC_ARRAY(source *) sources;
    int members_seen;

    pthread_mutex_t lock; /* Guards the rest, and the sources' queues. */
    frame_queue whole;
    int receives; /* Posted, or in their callbacks. */
    gc_failure failure;
};

/* Follows a receive, or a failure to post it. The cluster reports a peer that is lost. */
static void end_receive(source *from, frame *completed, gc_status status)
{
    gc_kv_inbox *inbox = from->inbox;
    pthread_mutex_lock(&inbox->lock);
    if (status != GC_ERR_MEMBERSHIP)
        gc_failure_keep_first(&inbox->failure, status);
    if (completed)
        completed->is_whole = true;
    bool has_news = status != GC_OK;
    for (frame *first; (first = STAILQ_FIRST(&from->arriving)) && first->is_whole;
         has_news = true) {
        STAILQ_REMOVE_HEAD(&from->arriving, next);
        STAILQ_INSERT_TAIL(&inbox->whole, first, next);
    }
    /* Under the lock, since the store may be freed as soon as its last receive has ended. */
    if (--inbox->receives == 0 || has_news)
        gc_kv_wakeup_signal(&inbox->node->wakeup);
    pthread_mutex_unlock(&inbox->lock);
}

static void post(source *from, gc_collective receive)
{
    gc_kv_inbox *inbox = from->inbox;
    receive.struct_size = sizeof receive;
    receive.kind = GC_RECEIVE;
    receive.type = GC_UINT8;
    receive.peer = from->task;
    receive.timeout = INFINITY;
    pthread_mutex_lock(&inbox->lock);
    inbox->receives++;
    pthread_mutex_unlock(&inbox->lock);
    gc_status status = gc_kv_cluster_post(inbox->node->cluster, &receive);
    if (status != GC_OK)
        end_receive(from, NULL, status);
}

/* After a failure the frame is never whole, so nothing is taken from beyond the gap. */
static void on_payload(gc_status status, void *context)
{
    frame *before = context;
    if (status != GC_OK) {
        gc_tensor_free(before->apart);
        before->apart = NULL;
    }
    end_receive(before->source, status == GC_OK ? before : NULL, status);
}

gc_status gc_kv_payload_create(gc_kv_pool *pool, const gc_kv_record *record, gc_tensor **payload)
{
    return record->flags & GC_KV_AS_DENSE ? gc_kv_pool_take(pool, record->bytes, payload)
                                          : gc_kv_bytes_create(record->bytes, payload);
}

static const gc_kv_record *last_record(const frame *taken)
{
    const gc_kv_record *record = NULL;
    for (size_t at = 0; at < taken->size; at += gc_kv_record_extent(record))
        record = (const gc_kv_record *)(taken->bytes + at);
    return record;
}

static gc_status take_frame(source *from)
{
    gc_kv_inbox *inbox = from->inbox;
    size_t size = from->envelope.bytes;
    frame *taken = malloc(sizeof *taken + size);
    if (!taken)
        return gc_fail_memory();
    *taken = (frame){.source = from, .size = size};
    memcpy(taken->bytes, from->buffer, size);
    const gc_kv_record *last = last_record(taken);
    bool has_payload = last && last->flags & GC_KV_APART && !gc_kv_is_reply(last);
    taken->is_whole = !has_payload;
    pthread_mutex_lock(&inbox->lock);
    STAILQ_INSERT_TAIL(&from->arriving, taken, next);
    pthread_mutex_unlock(&inbox->lock);
    if (!has_payload)
        return GC_OK;
    GC_TRY(gc_kv_payload_create(inbox->pool, last, &taken->apart));
    int servers = gc_kv_cluster_job(inbox->node->cluster)->servers;
    post(from, (gc_collective){.recv = taken->apart->data,
                               .count = last->bytes,
                               .tag = gc_kv_payload_tag(last, servers),
                               .on_done = on_payload,
                               .context = taken});
    return GC_OK;
}

static gc_done_fn on_frame;

static void listen_to(source *from)
{
    post(from, (gc_collective){.recv = from->buffer,
                               .count = GC_KV_LONGEST_LIST,
                               .tag = GC_KV_FRAME_TAG,
                               .envelope = &from->envelope,
                               .on_done = on_frame,
                               .context = from});
}

static void on_frame(gc_status status, void *context)
{
    source *from = context;
    if (status == GC_OK)
        status = take_frame(from);
    if (status == GC_OK) {
        listen_to(from);
    } else {
        free(from->buffer);
        from->buffer = NULL;
    }
    end_receive(from, NULL, status);
}

static gc_status add_source(gc_kv_inbox *inbox, gc_task_id task)
{
    source *made =
        gc_array_reserve(&inbox->sources, inbox->sources.count + 1) ? malloc(sizeof *made) : NULL;
    if (!made)
        return gc_fail_memory();
    /* Only a list of workers makes a frame longer than usual. */
    *made = (source){.inbox = inbox,
                     .task = task,
                     .buffer = malloc(GC_KV_LONGEST_LIST),
                     .envelope.struct_size = sizeof(gc_envelope)};
    STAILQ_INIT(&made->arriving);
    inbox->sources.items[inbox->sources.count++] = made;
    if (!made->buffer)
        return gc_fail_memory();
    listen_to(made);
    return GC_OK;
}

/* Workers send each other nothing. */
static gc_status add_sources(gc_kv_inbox *inbox)
{
    const gc_kv_node *node = inbox->node;
    gc_task_id task, self = gc_kv_cluster_job(node->cluster)->self;
    for (gc_kv_role role; gc_kv_cluster_member(node->cluster, inbox->members_seen, &task, &role);
         inbox->members_seen++)
        if (task != self && (role | node->options.role) & GC_KV_SERVER)
            GC_TRY(add_source(inbox, task));
    return GC_OK;
}

gc_status gc_kv_inbox_open(gc_kv_node *node, gc_kv_pool *pool, gc_kv_inbox **inbox)
{
    gc_kv_inbox *made = *inbox = malloc(sizeof *made);
    if (!made)
        return gc_fail_memory();
    *made = (gc_kv_inbox){.node = node, .pool = pool, .lock = PTHREAD_MUTEX_INITIALIZER};
    STAILQ_INIT(&made->whole);
    return GC_OK;
}

static void free_frames(frame_queue *frames)
{
    for (frame *each = STAILQ_FIRST(frames), *next; each; each = next) {
        next = STAILQ_NEXT(each, next);
        gc_tensor_free(each->apart);
        free(each);
    }
}

static bool is_receiving(gc_kv_inbox *inbox)
{
    pthread_mutex_lock(&inbox->lock);
    bool any = inbox->receives;
    pthread_mutex_unlock(&inbox->lock);
    return any;
}

void gc_kv_inbox_close(gc_kv_inbox *inbox)
{
    if (!inbox)
        return;
    while (is_receiving(inbox))
        gc_kv_wakeup_wait(&inbox->node->wakeup, GC_FOREVER);
    for (int i = 0; i < inbox->sources.count; i++) {
        free_frames(&inbox->sources.items[i]->arriving);
        free(inbox->sources.items[i]->buffer);
        free(inbox->sources.items[i]);
    }
    free_frames(&inbox->whole);
    free(inbox->sources.items);
    free(inbox);
}

static gc_status dispatch_frame(frame *taken, gc_kv_arrival_fn *handle, void *self)
{
    gc_status status = GC_OK;
    for (size_t at = 0; status == GC_OK && at < taken->size;) {
        const gc_kv_record *record = (const gc_kv_record *)(taken->bytes + at);
        const char *text = (const char *)(record + 1);
        at += gc_kv_record_extent(record);
        gc_kv_arrival arrival = {.source = taken->source->task,
                                 .record = record,
                                 .text = text,
                                 .payload = text + gc_kv_padded(record->text_size),
                                 .apart = at == taken->size ? taken->apart : NULL,
                                 .ends_frame = at == taken->size};
        status = handle(self, &arrival);
        if (arrival.ends_frame)
            taken->apart = arrival.apart;
    }
    return status;
}

/* It leaves what comes meanwhile, so that a busy server still follows membership. */
gc_status gc_kv_inbox_dispatch(gc_kv_inbox *inbox, gc_kv_arrival_fn *handle, void *self, bool *busy)
{
    GC_TRY(add_sources(inbox));
    frame_queue frames = STAILQ_HEAD_INITIALIZER(frames);
    pthread_mutex_lock(&inbox->lock);
    STAILQ_CONCAT(&frames, &inbox->whole);
    gc_status status = gc_failure_raise(&inbox->failure);
    pthread_mutex_unlock(&inbox->lock);
    for (frame *each = STAILQ_FIRST(&frames); each && status == GC_OK;
         each = STAILQ_NEXT(each, next)) {
        *busy = true;
        status = dispatch_frame(each, handle, self);
    }
    free_frames(&frames);
    return status;
}
