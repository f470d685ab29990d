/* Copying sums out of the cache. */
#ifndef GC_ML_KVSTORE_REPLICA_STREAM_H
#define GC_ML_KVSTORE_REPLICA_STREAM_H

#include <stddef.h>

/*
 * Copies without reading `to` into the cache, where the processor can. Meanwhile it fetches as many
 * bytes from the end of `from` on, which need not exist: memory can be read while it is written.
 */
void gc_kv_stream_out(const char *from, char *to, size_t size);

#endif
