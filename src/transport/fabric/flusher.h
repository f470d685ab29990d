/*
 * When a socket is full, the TCP providers copy a short send aside and report it as done. Those
 * bytes move only while the queue is polled, and the sender's next call may be an hour away. So one
 * thread of the process polls the queues that nobody else does. It takes no completions. It looks
 * ever less often while the process sends nothing.
 */
#ifndef GC_TRANSPORT_FABRIC_FLUSHER_H
#define GC_TRANSPORT_FABRIC_FLUSHER_H

#include <gc/status.h>
#include <pthread.h>
#include <sys/queue.h>

struct fid_cq;

typedef struct gc_flushed_queue {
    LIST_ENTRY(gc_flushed_queue) link;
    struct fid_cq *queue;
    pthread_mutex_t *lock; /* Held by whoever calls into the queue's domain. */
} gc_flushed_queue;

/* Borrows `entry` until it is removed. The thread runs while it has any. Thread-safe. */
gc_status gc_flusher_add(gc_flushed_queue *entry);

/* Follows each send. Thread-safe, and it seldom does more than read a flag. */
void gc_flusher_note_send(void);

/* Does nothing for a zeroed entry, or one that could not be added. */
void gc_flusher_remove(gc_flushed_queue *entry);

#endif
