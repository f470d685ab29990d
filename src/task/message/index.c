#include "task/message/index.h"

#include "base/hash.h"

#include <stdlib.h>

enum {
    QUEUES_PER_BUCKET = 4 /* At most, while there is memory. */
};

static gc_index_entry **bucket_of(gc_index *index, gc_match_key key)
{
    return index->buckets ? &index->buckets[gc_hash(&key, sizeof key, 0) & index->mask]
                          : &index->only_bucket;
}

/* The link that leads to the queue's first entry, or that would. */
static gc_index_entry **find(gc_index *index, gc_match_key key)
{
    gc_index_entry **link = bucket_of(index, key);
    while (*link && ((*link)->key.tag != key.tag || (*link)->key.peer != key.peer ||
                     (*link)->key.group != key.group))
        link = &(*link)->next_queue;
    return link;
}

void *gc_index_first(gc_index *index, gc_match_key key)
{
    const gc_index_entry *first = index->queues ? *find(index, key) : NULL;
    return first ? first->owner : NULL;
}

static void grow(gc_index *index)
{
    size_t count = 8 * (index->mask + 1);
    gc_index grown = {calloc(count, sizeof(gc_index_entry *)), NULL, count - 1, index->queues};
    if (!grown.buckets)
        return;
    for (size_t i = 0; i <= index->mask; i++) {
        for (gc_index_entry *first = index->buckets ? index->buckets[i] : index->only_bucket, *next;
             first; first = next) {
            next = first->next_queue;
            gc_index_entry **bucket = bucket_of(&grown, first->key);
            first->next_queue = *bucket;
            *bucket = first;
        }
    }
    free(index->buckets);
    *index = grown;
}

void gc_index_add(gc_index *index, gc_index_entry *entry)
{
    gc_index_entry **link = find(index, entry->key), *first = *link, *after = first;
    if (!first) {
        *link = entry->previous = entry->next = entry;
        entry->next_queue = NULL;
        if (++index->queues > QUEUES_PER_BUCKET * (index->mask + 1))
            grow(index);
        return;
    }
    if (entry->order < first->order) {
        *link = entry;
        entry->next_queue = first->next_queue;
    } else if (entry->order < first->previous->order) {
        while (after->order < entry->order)
            after = after->next;
    }
    entry->next = after;
    entry->previous = after->previous;
    entry->previous->next = after->previous = entry;
}

void gc_index_remove(gc_index *index, gc_index_entry *entry)
{
    gc_index_entry **link = find(index, entry->key);
    entry->previous->next = entry->next;
    entry->next->previous = entry->previous;
    if (entry->next == entry) {
        *link = entry->next_queue;
        index->queues--;
    } else if (*link == entry) {
        entry->next->next_queue = entry->next_queue;
        *link = entry->next;
    }
}

void gc_index_release(gc_index *index)
{
    free(index->buckets);
}
