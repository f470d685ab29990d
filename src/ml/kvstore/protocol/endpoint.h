/*
 * Messages between workers and servers, and between the servers of a share.
 * Requests and replies are records, fused into frames. A
 * small payload follows its record. A large one is sent by rendezvous: as a message of its own,
 * straight into its buffer, once the receive is posted. Nothing here blocks: a finished transfer
 * is queued for gc_kv_endpoint_dispatch(), and signals the node's wakeup.
 */
#ifndef GC_ML_KVSTORE_PROTOCOL_ENDPOINT_H
#define GC_ML_KVSTORE_PROTOCOL_ENDPOINT_H

#include "ml/kvstore/node/node.h"
#include "ml/kvstore/protocol/kinds.h"

#include <gc/collective.h>

enum {
    GC_KV_INLINE_BYTES = 32 << 10, /* The largest payload within a frame. */
    GC_KV_FRAME_TAG = 0,
    GC_KV_ADMISSION_TAG = 1
};

/* Kinds of record besides requests, which have a gc_kv_kind. */
enum {
    GC_KV_REPLY = 100,
    GC_KV_NOT_PRIMARY,   /* A reply: the request was not run, and is to be sent again. */
    GC_KV_CLEAR_TO_SEND, /* The server has posted the receive for the record's payload. */
    /* The ids of the workers. `number` says whether some are new, and `step` is the term. */
    GC_KV_WORKER_LIST,
    GC_KV_ACKNOWLEDGEMENT, /* A backup has applied the next entry of the log. */
    /* Such an entry is one of these two records, with its data, and then the third. */
    GC_KV_ENTRY_DENSE,
    GC_KV_ENTRY_BYTES,
    GC_KV_ENTRY
};

enum {
    GC_KV_RENDEZVOUS = 1,       /* This record's payload is a message of its own. */
    GC_KV_REPLY_RENDEZVOUS = 2, /* So is the reply's, even if it is empty. */
    GC_KV_WANTS_VALUE = 4,
    GC_KV_AS_ROWS = 8,
    GC_KV_AS_CODES = 16
};

/* In a frame, its text follows it, and then an inline payload. */
typedef struct gc_kv_record {
    int16_t kind, flags;
    int32_t share;
    int32_t status;     /* Of a reply, whose text then explains it. */
    uint32_t text_size; /* A request's is its key's label, after the layout in an init. */
    uint32_t key_index; /* On the worker, which has one request out per key. */
    uint32_t sequence;  /* Counts the worker's writes to the key; a repeat has the same. */
    uint64_t bytes;
    int64_t number; /* An op's number, or how many parts a state has. */
    uint64_t step;
} gc_kv_record;

/* A transfer that has finished. */
typedef struct gc_kv_completion {
    gc_kind kind; /* GC_SEND or GC_RECEIVE. */
    gc_task_id peer;
    void *owner; /* NULL for a frame. */
    gc_status status;
} gc_kv_completion;

typedef struct gc_kv_endpoint gc_kv_endpoint;

typedef struct gc_kv_handlers {
    gc_status (*on_record)(void *self, gc_task_id source, const gc_kv_record *record,
                           const char *text, const void *payload);
    /* Of a payload, or of a frame that could not be sent. gc_last_error() explains a failure. */
    gc_status (*on_transfer)(void *self, const gc_kv_completion *completion);
} gc_kv_handlers;

/* `endpoint` is set, and is to be closed, after a failure too. */
gc_status gc_kv_endpoint_open(gc_kv_node *node, gc_kv_endpoint **endpoint);

/* Only after gc_kv_cluster_withdraw(). It waits for the transfers to end. Accepts NULL. */
void gc_kv_endpoint_close(gc_kv_endpoint *endpoint);

/* Copies a record into the peer's frame; `payload` too, unless that goes by rendezvous. */
gc_status gc_kv_endpoint_put(gc_kv_endpoint *endpoint, gc_task_id peer, gc_kv_record record,
                             const void *text, const void *payload);
gc_status gc_kv_endpoint_flush(gc_kv_endpoint *endpoint);

/* Starts to send or receive the payload of `record`: all of `memory`, which it keeps alive. */
gc_status gc_kv_endpoint_transfer(gc_kv_endpoint *endpoint, gc_kind kind, gc_task_id peer,
                                  const gc_kv_record *record, const gc_tensor *memory, void *owner);

/*
 * In a store with backups, ends the receives from `peer` with GC_ERR_ABORTED. They would go on for
 * ever if it had left the store, but not the job.
 */
void gc_kv_endpoint_cancel(gc_kv_endpoint *endpoint, gc_task_id peer);

/* The bytes of the sends that have not been dispatched as finished. */
size_t gc_kv_endpoint_unsent(const gc_kv_endpoint *endpoint);

/* Calls the handlers for finished transfers. `busy` becomes true if there were any. */
gc_status gc_kv_endpoint_dispatch(gc_kv_endpoint *endpoint, const gc_kv_handlers *handlers,
                                  void *self, bool *busy);

#endif
