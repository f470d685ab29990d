/* A worker that has servers: each op becomes a request to every server that holds part of it. */
#ifndef GC_ML_KVSTORE_CLIENT_CLIENT_H
#define GC_ML_KVSTORE_CLIENT_CLIENT_H

#include "ml/kvstore/engine/engine.h"

extern const gc_kv_backend gc_kv_client_backend;

#endif
