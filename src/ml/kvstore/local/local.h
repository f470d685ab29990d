/* The back end of a store within one process. */
#ifndef GC_ML_KVSTORE_LOCAL_LOCAL_H
#define GC_ML_KVSTORE_LOCAL_LOCAL_H

#include "ml/kvstore/engine/engine.h"

extern const gc_kv_backend gc_kv_local_backend;

#endif
