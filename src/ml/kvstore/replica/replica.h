/* A worker without servers. Each holds a replica of every key, and sums by collectives. */
#ifndef GC_ML_KVSTORE_REPLICA_REPLICA_H
#define GC_ML_KVSTORE_REPLICA_REPLICA_H

#include "ml/kvstore/engine/engine.h"

extern const gc_kv_backend gc_kv_replica_backend;

/* For a store that fails before this back end opens: the other workers would wait for it there. */
void gc_kv_replica_decline(gc_kv_node *node);

#endif
