/* An op as requests to the servers: one part for each share that it involves. */
#ifndef GC_ML_KVSTORE_CLIENT_REQUEST_H
#define GC_ML_KVSTORE_CLIENT_REQUEST_H

#include "ml/kvstore/engine/op.h"
#include "ml/kvstore/protocol/endpoint.h"

/* One sending of a part. A part is sent again if its server is lost, or is not the primary. */
typedef struct gc_kv_attempt {
    gc_task_id server; /* -1 while it is unsent. */
    int transfers;     /* Of payloads, unfinished. */
    bool is_answered, has_failed;
} gc_kv_attempt;

typedef struct gc_kv_request_part {
    struct gc_kv_client_request *request; /* NULL if the share is not involved, or is done. */
    gc_kv_range range;
    gc_kv_record record;
    gc_tensor *payload;
    gc_tensor *target; /* Of the reply's payload. */
    int state_parts;   /* Of a fetched state. */
    gc_kv_attempt attempt;
} gc_kv_request_part;

typedef struct gc_kv_client_request {
    gc_kv_op *op;
    int unfinished;       /* Parts. */
    gc_time first_failed; /* When an attempt first did; 0 if none has. */
    gc_tensor *pulled;    /* On the host. */
    gc_failure failure;
    int shares;
    gc_kv_request_part parts[];
} gc_kv_client_request;

/* `request` is set, and is to be freed, after a failure too. It does not own `op`. */
gc_status gc_kv_client_request_create(const gc_kv_node *node, gc_kv_op *op,
                                      gc_kv_client_request **request);
void gc_kv_client_request_free(gc_kv_client_request *request);

/* Puts the part's record into the frame to `server`. */
gc_status gc_kv_request_part_put(const gc_kv_request_part *part, gc_kv_endpoint *endpoint,
                                 gc_task_id server);

void gc_kv_request_part_take_reply(gc_kv_request_part *part, const gc_kv_record *reply,
                                   const char *text, const void *payload);

/* Once every part is done, fills the op's outputs and returns its status. */
gc_status gc_kv_client_request_deliver(gc_context *context, const gc_kv_client_request *request);

#endif
