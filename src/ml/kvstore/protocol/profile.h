/* The payload of GC_KV_PROFILE, which drives a server's profiler. */
#ifndef GC_ML_KVSTORE_PROTOCOL_PROFILE_H
#define GC_ML_KVSTORE_PROTOCOL_PROFILE_H

#include <gc/ml/kvstore.h>

typedef struct gc_kv_profile_request {
    double period;
    bool append;
    char file[4096];
} gc_kv_profile_request;

#endif
