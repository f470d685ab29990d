/* A collective of equal blocks whose every word is known. Rank 0 is its root. */
#ifndef GC_TESTS_FAILURE_EXERCISE_H
#define GC_TESTS_FAILURE_EXERCISE_H

#include <gc/groupcomm.h>

typedef struct exercise {
    gc_group *group;
    gc_collective call;
    uint64_t *send, *recv; /* One allocation. */
    size_t sent, received; /* Words. */
    bool is_mapped;
} exercise;

/* `mapped_by` allocates the buffers, or malloc() if it is NULL. */
exercise exercise_open(gc_group *group, gc_kind kind, size_t count, gc_task *mapped_by);
void exercise_close(exercise *self);

/* Fails the test if GC_OK comes with a wrong result, or if the call harms its input. */
gc_status exercise_run(const exercise *self);

/* Overwrites both buffers, as their owner may once the call has returned. */
void exercise_scribble(const exercise *self);

#endif
