/* Which server a worker sends each share's requests to. */
#ifndef GC_ML_KVSTORE_CLIENT_ROUTES_H
#define GC_ML_KVSTORE_CLIENT_ROUTES_H

#include "ml/kvstore/protocol/endpoint.h"

/* A server hears who the workers are before it gets any request that counts on them. */
typedef struct gc_kv_routes {
    gc_kv_cluster *cluster;
    gc_kv_endpoint *endpoint;
    gc_kv_tasks servers; /* By rank; -1 where there is none. */
    gc_kv_tasks lost;
    gc_kv_tasks workers;
} gc_kv_routes;

/* `routes` is to be released after a failure too. */
gc_status gc_kv_routes_open(gc_kv_routes *routes, gc_kv_cluster *cluster, gc_kv_endpoint *endpoint);
void gc_kv_routes_release(gc_kv_routes *routes);

/* Follows a change of membership, in a store with backups. */
gc_status gc_kv_routes_update(gc_kv_routes *routes);

/* Notes that a transfer found `server` gone. Fails if the store has no backups. */
gc_status gc_kv_routes_lose(gc_kv_routes *routes, gc_task_id server);
bool gc_kv_routes_is_lost(const gc_kv_routes *routes, gc_task_id server);

/* The share's own server if there is one, or else its backup, or else -1. */
gc_task_id gc_kv_routes_primary(const gc_kv_routes *routes, int share);

/* Copies the list. If some of them are new, it passes the list on to the servers. */
gc_status gc_kv_routes_set_workers(gc_kv_routes *routes, const gc_kv_tasks *workers, bool has_new);

#endif
