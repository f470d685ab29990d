/*
 * Carries records between workers and servers, and between the servers of a share, as the core's
 * messages. Nothing here blocks: what has arrived or finished is queued for
 * gc_kv_endpoint_dispatch(), and signals the node's wakeup.
 */
#ifndef GC_ML_KVSTORE_PROTOCOL_ENDPOINT_H
#define GC_ML_KVSTORE_PROTOCOL_ENDPOINT_H

#include "ml/kvstore/protocol/inbox.h"

/* A transfer that has finished. */
typedef struct gc_kv_completion {
    gc_task_id peer;
    void *owner;
    gc_status status;
} gc_kv_completion;

typedef struct gc_kv_endpoint gc_kv_endpoint;

typedef struct gc_kv_handlers {
    gc_kv_arrival_fn *on_record;
    /* Of one that has an owner, or of a send that failed. gc_last_error() explains a failure. */
    gc_status (*on_transfer)(void *self, const gc_kv_completion *completion);
} gc_kv_handlers;

/* `endpoint` is set, and is to be closed, after a failure too. */
gc_status gc_kv_endpoint_open(gc_kv_node *node, gc_kv_endpoint **endpoint);

/* Only after gc_kv_cluster_withdraw(). It waits for the transfers to end. Accepts NULL. */
void gc_kv_endpoint_close(gc_kv_endpoint *endpoint);

/* Where dense payloads that are apart get their memory. */
gc_kv_pool *gc_kv_endpoint_pool(gc_kv_endpoint *endpoint);

/* Copies a record into the peer's frame; `payload` too, unless that is apart. */
gc_status gc_kv_endpoint_put(gc_kv_endpoint *endpoint, gc_task_id peer, gc_kv_record record,
                             const void *text, const void *payload);
gc_status gc_kv_endpoint_flush(gc_kv_endpoint *endpoint);

/* Sends the payload of the record just put, which is apart: all of `memory`, kept alive. */
gc_status gc_kv_endpoint_send(gc_kv_endpoint *endpoint, gc_task_id peer, const gc_kv_record *record,
                              const gc_tensor *memory, void *owner);

/* Likewise receives the payload of the reply to `record`. */
gc_status gc_kv_endpoint_expect(gc_kv_endpoint *endpoint, gc_task_id peer,
                                const gc_kv_record *record, const gc_tensor *memory, void *owner);

/*
 * In a store with backups, ends what is expected from `peer` with GC_ERR_ABORTED. That would go on
 * for ever if it had left the store, but not the job.
 */
void gc_kv_endpoint_cancel(gc_kv_endpoint *endpoint, gc_task_id peer);

/* The bytes of the sends that have not been dispatched as finished. */
size_t gc_kv_endpoint_unsent(const gc_kv_endpoint *endpoint);

/* Calls the handlers for what has arrived or finished. `busy` becomes true if there was any. */
gc_status gc_kv_endpoint_dispatch(gc_kv_endpoint *endpoint, const gc_kv_handlers *handlers,
                                  void *self, bool *busy);

#endif
