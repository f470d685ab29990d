/* A server's state. A key's requests wait in a round until every worker has sent one. */
#ifndef GC_ML_KVSTORE_SERVER_PRIVATE_H
#define GC_ML_KVSTORE_SERVER_PRIVATE_H

#include "ml/kvstore/protocol/endpoint.h"

#include <jansson.h>
#include <sys/queue.h>

typedef struct gc_kv_request {
    LIST_ENTRY(gc_kv_request) entry;
    gc_task_id worker;
    gc_kv_record record;
    gc_kv_layout layout; /* Of an init. */
    struct gc_kv_shard *shard;
    gc_kv_value value; /* Its payload: like the stored value for a dense push, else bytes. */
    bool pooled;       /* The payload belongs to the shard's pool. */
} gc_kv_request;

/*
 * Idle buffers for pushes to arrive in, shared by the shards of one type and shape. A server thus
 * holds only as many as were ever in use at once, and the next is the likeliest to be in cache.
 */
typedef GC_ARRAY(gc_tensor *) gc_kv_pool;

typedef struct gc_kv_shard {
    gc_kv_label label; /* Empty for barriers and commands. */
    gc_kv_layout layout;
    gc_kv_param param;
    GC_ARRAY(gc_kv_request *) round;
    gc_time opened;   /* When the round began. */
    gc_kv_pool *pool; /* Its own, or an older shard's. */
    gc_kv_pool own_pool;
} gc_kv_shard;

typedef struct gc_kv_server {
    gc_kv_node *node;
    const gc_kv_job *job;
    gc_kv_controller_fn *controller;
    void *context;
    gc_kv_endpoint *endpoint;
    gc_kv_tasks workers; /* In rank order. */
    json_t *indices;     /* From a label to its index in `shards`. */
    json_t *pools;       /* From a type and shape to the index of the shard with their pool. */
    GC_ARRAY(gc_kv_shard *) shards;
    LIST_HEAD(, gc_kv_request) requests;
    uint64_t membership_version, step;
} gc_kv_server;

/* server.c. A reply frees the request; `payload` may be NULL. */
gc_status gc_kv_reply(gc_kv_server *server, gc_kv_request *request, gc_status status,
                      const gc_tensor *payload);
gc_status gc_kv_server_admit(gc_kv_server *server);
gc_status gc_kv_shard_borrow(gc_kv_server *server, gc_kv_shard *shard, gc_tensor **buffer);

/* rounds.c: runs a request whose payload has arrived, or a round that is full. */
gc_status gc_kv_server_handle(gc_kv_server *server, gc_kv_request *request);
gc_status gc_kv_server_close_round(gc_kv_server *server, gc_kv_shard *shard);

/* profile.c: runs a request of gc_kvstore_profile_servers() on server `rank`. */
gc_status gc_kv_profile_execute(int rank, int64_t action, const gc_tensor *body);

#endif
