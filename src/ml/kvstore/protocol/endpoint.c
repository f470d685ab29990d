#include "ml/kvstore/protocol/endpoint.h"

#include <math.h>
#include <string.h>
#include <sys/queue.h>

enum {
    FRAME_BYTES = 96 << 10
};

typedef struct transfer {
    STAILQ_ENTRY(transfer) next;
    LIST_ENTRY(transfer) receive;
    gc_request *request; /* Only of a receive that may be cancelled. */
    gc_kv_endpoint *endpoint;
    gc_kv_completion completion;
    char *error;
    gc_tensor *memory; /* Keeps the buffer alive. */
    size_t sent;
} transfer;

typedef struct open_frame {
    gc_task_id peer;
    gc_tensor *bytes;
    size_t used;
} open_frame;

struct gc_kv_endpoint {
    gc_kv_node *node;
    gc_kv_pool pool;
    gc_kv_inbox *inbox;
    GC_ARRAY(open_frame) frames;
    LIST_HEAD(, transfer) receives; /* Those that have a request. */
    size_t transfers, unsent;       /* How many are not dispatched yet, and the sends' bytes. */
    pthread_mutex_t lock;           /* Guards `finished`. */
    STAILQ_HEAD(, transfer) finished;
};

static void on_done(gc_status status, void *context)
{
    transfer *done = context;
    gc_kv_endpoint *endpoint = done->endpoint;
    done->completion.status = status;
    done->error = status == GC_OK ? NULL : strdup(gc_last_error());
    pthread_mutex_lock(&endpoint->lock);
    STAILQ_INSERT_TAIL(&endpoint->finished, done, next);
    /* Under the lock, since the store may be freed as soon as its last transfer is taken. */
    gc_kv_wakeup_signal(&endpoint->node->wakeup);
    pthread_mutex_unlock(&endpoint->lock);
}

static void free_transfer(transfer *done)
{
    if (done->request) {
        LIST_REMOVE(done, receive);
        gc_wait(done->request);
    }
    gc_tensor_free(done->memory);
    free(done->error);
    free(done);
}

static gc_status start(gc_kv_endpoint *endpoint, gc_kind kind, gc_task_id peer, int64_t tag,
                       const gc_tensor *memory, size_t bytes, void *owner)
{
    transfer *made = malloc(sizeof *made);
    if (!made)
        return gc_fail_memory();
    size_t sent = kind == GC_SEND ? bytes : 0;
    *made = (transfer){
        .endpoint = endpoint, .completion = {.peer = peer, .owner = owner}, .sent = sent};
    gc_collective message = {.struct_size = sizeof message,
                             .kind = kind,
                             .send = memory->data,
                             .recv = memory->data,
                             .count = bytes,
                             .type = GC_UINT8,
                             .peer = peer,
                             .tag = tag,
                             .timeout =
                                 kind == GC_SEND ? endpoint->node->options.timeout : INFINITY,
                             .on_done = on_done,
                             .context = made};
    gc_status status = gc_tensor_share(memory, &made->memory);
    gc_kv_cluster *cluster = endpoint->node->cluster;
    bool cancellable = kind == GC_RECEIVE && gc_kv_cluster_job(cluster)->has_backups;
    gc_request *request = NULL;
    if (status == GC_OK)
        status = gc_start(gc_kv_cluster_group(cluster), &message, cancellable ? &request : NULL);
    if (status != GC_OK) {
        free_transfer(made);
        return status;
    }
    made->request = request;
    if (request)
        LIST_INSERT_HEAD(&endpoint->receives, made, receive);
    endpoint->transfers++;
    endpoint->unsent += sent;
    return GC_OK;
}

void gc_kv_endpoint_cancel(gc_kv_endpoint *endpoint, gc_task_id peer)
{
    for (transfer *each = LIST_FIRST(&endpoint->receives); each; each = LIST_NEXT(each, receive))
        if (each->completion.peer == peer)
            gc_cancel(each->request);
}

size_t gc_kv_endpoint_unsent(const gc_kv_endpoint *endpoint)
{
    return endpoint->unsent;
}

static gc_status start_payload(gc_kv_endpoint *endpoint, gc_kind kind, gc_task_id peer,
                               const gc_kv_record *record, const gc_tensor *memory, void *owner)
{
    int64_t tag = gc_kv_payload_tag(record, gc_kv_cluster_job(endpoint->node->cluster)->servers);
    return start(endpoint, kind, peer, tag, memory, gc_tensor_bytes(memory), owner);
}

gc_status gc_kv_endpoint_expect(gc_kv_endpoint *endpoint, gc_task_id peer,
                                const gc_kv_record *record, const gc_tensor *memory, void *owner)
{
    return start_payload(endpoint, GC_RECEIVE, peer, record, memory, owner);
}

gc_kv_pool *gc_kv_endpoint_pool(gc_kv_endpoint *endpoint)
{
    return &endpoint->pool;
}

gc_status gc_kv_endpoint_open(gc_kv_node *node, gc_kv_endpoint **endpoint)
{
    const gc_kv_job *job = gc_kv_cluster_job(node->cluster);
    gc_kv_endpoint *made = *endpoint = malloc(sizeof *made);
    if (!made)
        return gc_fail_memory();
    *made = (gc_kv_endpoint){.node = node,
                             .pool = GC_KV_POOL_INITIALIZER(job->shares_host ? job->task : NULL),
                             .lock = PTHREAD_MUTEX_INITIALIZER};
    STAILQ_INIT(&made->finished);
    return gc_kv_inbox_open(node, &made->pool, &made->inbox);
}

static transfer *take_finished(gc_kv_endpoint *endpoint)
{
    pthread_mutex_lock(&endpoint->lock);
    transfer *done = STAILQ_FIRST(&endpoint->finished);
    if (done) {
        STAILQ_REMOVE_HEAD(&endpoint->finished, next);
        endpoint->transfers--;
        endpoint->unsent -= done->sent;
    }
    pthread_mutex_unlock(&endpoint->lock);
    return done;
}

void gc_kv_endpoint_close(gc_kv_endpoint *endpoint)
{
    if (!endpoint)
        return;
    while (endpoint->transfers) {
        transfer *done = take_finished(endpoint);
        if (done)
            free_transfer(done);
        else
            gc_kv_wakeup_wait(&endpoint->node->wakeup, GC_FOREVER);
    }
    for (int i = 0; i < endpoint->frames.count; i++)
        gc_tensor_free(endpoint->frames.items[i].bytes);
    free(endpoint->frames.items);
    gc_kv_inbox_close(endpoint->inbox);
    gc_kv_pool_release(&endpoint->pool);
    free(endpoint);
}

static gc_status send_frame(gc_kv_endpoint *endpoint, open_frame *frame)
{
    gc_status status =
        start(endpoint, GC_SEND, frame->peer, GC_KV_FRAME_TAG, frame->bytes, frame->used, NULL);
    gc_tensor_free(frame->bytes);
    *frame = endpoint->frames.items[--endpoint->frames.count];
    return status;
}

static open_frame *find_frame(const gc_kv_endpoint *endpoint, gc_task_id peer)
{
    for (int i = 0; i < endpoint->frames.count; i++)
        if (endpoint->frames.items[i].peer == peer)
            return &endpoint->frames.items[i];
    return NULL;
}

static gc_status find_room(gc_kv_endpoint *endpoint, gc_task_id peer, size_t size,
                           open_frame **frame)
{
    *frame = find_frame(endpoint, peer);
    if (*frame && (*frame)->used + size <= (*frame)->bytes->count)
        return GC_OK;
    if (*frame)
        GC_TRY(send_frame(endpoint, *frame));
    GC_TRY(gc_array_append(&endpoint->frames, (open_frame){.peer = peer}));
    *frame = &endpoint->frames.items[endpoint->frames.count - 1];
    return gc_kv_bytes_create(size > FRAME_BYTES ? size : FRAME_BYTES, &(*frame)->bytes);
}

static char *append(char *end, const void *bytes, size_t size)
{
    if (size)
        memcpy(end, bytes, size);
    memset(end + size, 0, gc_kv_padded(size) - size);
    return end + gc_kv_padded(size);
}

gc_status gc_kv_endpoint_put(gc_kv_endpoint *endpoint, gc_task_id peer, gc_kv_record record,
                             const void *text, const void *payload)
{
    open_frame *frame;
    GC_TRY(find_room(endpoint, peer, gc_kv_record_extent(&record), &frame));
    char *end = append((char *)frame->bytes->data + frame->used, &record, sizeof record);
    append(append(end, text, record.text_size), payload, gc_kv_record_inline_bytes(&record));
    frame->used += gc_kv_record_extent(&record);
    return GC_OK;
}

/* A reply's receive is posted already, so its record may wait for others. */
gc_status gc_kv_endpoint_send(gc_kv_endpoint *endpoint, gc_task_id peer, const gc_kv_record *record,
                              const gc_tensor *memory, void *owner)
{
    if (!gc_kv_is_reply(record))
        GC_TRY(send_frame(endpoint, find_frame(endpoint, peer)));
    return start_payload(endpoint, GC_SEND, peer, record, memory, owner);
}

gc_status gc_kv_endpoint_flush(gc_kv_endpoint *endpoint)
{
    while (endpoint->frames.count)
        GC_TRY(send_frame(endpoint, endpoint->frames.items));
    return GC_OK;
}

gc_status gc_kv_endpoint_dispatch(gc_kv_endpoint *endpoint, const gc_kv_handlers *handlers,
                                  void *self, bool *busy)
{
    gc_status status = GC_OK;
    for (transfer *done; status == GC_OK && (done = take_finished(endpoint));) {
        const gc_kv_completion *completion = &done->completion;
        *busy = true;
        if (completion->status != GC_OK)
            gc_set_error(completion->status, "%s", done->error ? done->error : "out of memory");
        if (completion->owner || completion->status != GC_OK)
            status = handlers->on_transfer(self, completion);
        free_transfer(done);
    }
    GC_TRY(status);
    return gc_kv_inbox_dispatch(endpoint->inbox, handlers->on_record, self, busy);
}
