/*
 * Requests and replies are records, fused into frames. A small payload lies in the frame too. A
 * large one is a message of its own, which follows the frame that its record ends.
 */
#ifndef GC_ML_KVSTORE_PROTOCOL_RECORD_H
#define GC_ML_KVSTORE_PROTOCOL_RECORD_H

#include "ml/kvstore/protocol/kinds.h"

#include <stddef.h>
#include <stdint.h>

enum {
    GC_KV_INLINE_BYTES = 32 << 10 /* The largest payload within a frame. */
};

enum {
    GC_KV_FRAME_TAG,
    GC_KV_ADMISSION_TAG,
    GC_KV_FIRST_PAYLOAD_TAG
};

/* Kinds of record besides requests, which have a gc_kv_kind. */
enum {
    GC_KV_REPLY = 100,
    GC_KV_NOT_PRIMARY, /* A reply: the request was not run, and is to be sent again. */
    /* The ids of the workers. `number` says whether some are new, and `step` is the term. */
    GC_KV_WORKER_LIST,
    GC_KV_ACKNOWLEDGEMENT, /* A backup has applied the next entry of the log. */
    GC_KV_ENTRY_DATA,      /* Such an entry is these two records. */
    GC_KV_ENTRY
};

enum {
    GC_KV_APART = 1,       /* This record's payload is a message of its own. */
    GC_KV_REPLY_APART = 2, /* So is the reply's, even if it is empty: its receive is posted. */
    GC_KV_WANTS_VALUE = 4,
    GC_KV_AS_DENSE = 8, /* The payload is like the shard's value. */
    GC_KV_AS_ROWS = 16,
    GC_KV_AS_CODES = 32
};

/* In a frame, its text follows it, and then an inline payload. */
typedef struct gc_kv_record {
    int16_t kind, flags;
    int32_t share;
    int32_t status;     /* Of a reply, whose text then explains it. */
    uint32_t text_size; /* A request's is its key's label, after the layout in an init. */
    uint32_t key_index; /* On the worker, which has one request out per key. */
    uint32_t sequence;  /* Counts the worker's writes to the key; a repeat has the same. */
    uint64_t bytes;
    int64_t number; /* An op's number, or how many parts a state has. */
    uint64_t step;
} gc_kv_record;

static inline bool gc_kv_is_reply(const gc_kv_record *record)
{
    return record->kind == GC_KV_REPLY || record->kind == GC_KV_NOT_PRIMARY;
}

static inline int64_t gc_kv_payload_tag(const gc_kv_record *record, int servers)
{
    return GC_KV_FIRST_PAYLOAD_TAG + (int64_t)record->key_index * servers + record->share;
}

static inline size_t gc_kv_padded(size_t bytes)
{
    return (bytes + 7) / 8 * 8;
}

static inline size_t gc_kv_record_inline_bytes(const gc_kv_record *record)
{
    return record->flags & GC_KV_APART ? 0 : record->bytes;
}

/* Its length in a frame. */
static inline size_t gc_kv_record_extent(const gc_kv_record *record)
{
    return sizeof *record + gc_kv_padded(record->text_size) +
           gc_kv_padded(gc_kv_record_inline_bytes(record));
}

#endif
