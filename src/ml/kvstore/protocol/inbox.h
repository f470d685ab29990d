/*
 * An endpoint's receiving half. A receive for frames is posted for each peer. Its callback posts
 * the one for the payload that follows, so that this goes straight to its buffer, however busy the
 * store's thread is.
 */
#ifndef GC_ML_KVSTORE_PROTOCOL_INBOX_H
#define GC_ML_KVSTORE_PROTOCOL_INBOX_H

#include "ml/kvstore/node/node.h"
#include "ml/kvstore/protocol/record.h"
#include "ml/kvstore/values/pool.h"

/* A record that has arrived. Those of one source keep their order. */
typedef struct gc_kv_arrival {
    gc_task_id source;
    const gc_kv_record *record;
    const char *text;
    const void *payload; /* If it is inline. */
    /* If it is apart, and no reply's: its bytes, which the handler may take, leaving NULL. */
    gc_tensor *apart;
    bool ends_frame;
} gc_kv_arrival;

typedef gc_status gc_kv_arrival_fn(void *self, gc_kv_arrival *arrival);

typedef struct gc_kv_inbox gc_kv_inbox;

/* Room for a record's payload. A dense one's comes from `pool`, and is to go back there. */
gc_status gc_kv_payload_create(gc_kv_pool *pool, const gc_kv_record *record, gc_tensor **payload);

gc_status gc_kv_inbox_open(gc_kv_node *node, gc_kv_pool *pool, gc_kv_inbox **inbox);

/* Only after gc_kv_cluster_withdraw(). It waits for the receives to end. Accepts NULL. */
void gc_kv_inbox_close(gc_kv_inbox *inbox);

/* Listens to new members, and handles the records that are here. `busy` becomes true if any are. */
gc_status gc_kv_inbox_dispatch(gc_kv_inbox *inbox, gc_kv_arrival_fn *handle, void *self,
                               bool *busy);

#endif
