/* Queues by group, peer and tag, found by hash. Adding never fails: the entries hold the links. */
#ifndef GC_TASK_MESSAGE_INDEX_H
#define GC_TASK_MESSAGE_INDEX_H

#include <gc/message.h>

typedef struct gc_match_key {
    int64_t tag;
    uint32_t group;
    gc_task_id peer;
} gc_match_key;

typedef struct gc_index_entry {
    gc_match_key key;
    uint64_t order; /* A queue ascends in this. */
    void *owner;
    struct gc_index_entry *previous, *next; /* In a circle. */
    struct gc_index_entry *next_queue;      /* In the bucket; set only in a queue's first. */
} gc_index_entry;

/* A zeroed one is empty. */
typedef struct gc_index {
    gc_index_entry **buckets; /* NULL while `only_bucket` serves. */
    gc_index_entry *only_bucket;
    size_t mask, queues;
} gc_index;

/* The owner of the queue's first entry, or NULL. */
void *gc_index_first(gc_index *index, gc_match_key key);

/* With key, order and owner set. */
void gc_index_add(gc_index *index, gc_index_entry *entry);
void gc_index_remove(gc_index *index, gc_index_entry *entry);
void gc_index_release(gc_index *index);

#endif
