/* Copying sums out of the cache. */
#ifndef GC_ML_KVSTORE_REPLICA_STREAM_H
#define GC_ML_KVSTORE_REPLICA_STREAM_H

#include <stddef.h>

/*
 * Copies `size` bytes to `first`, and to `second` unless that is NULL. Meanwhile it fetches the
 * `next_size` bytes at `next` into the cache, since memory can be read while it is being written.
 */
void gc_kv_stream_out(const char *from, char *first, char *second, size_t size, const char *next,
                      size_t next_size);

#endif
