/* The server's role: it holds shards of the keys, and sums and applies the workers' pushes. */
#ifndef GC_ML_KVSTORE_SERVER_SERVER_H
#define GC_ML_KVSTORE_SERVER_SERVER_H

#include "ml/kvstore/node/node.h"

/* Serves until every worker is done or lost, and then withdraws from the cluster. */
gc_status gc_kv_serve(gc_kv_node *node, gc_kv_controller_fn *controller, void *context);

#endif
