/* What the soak's workers and their tormentor share. */
#ifndef GC_TESTS_FAILURE_SOAK_H
#define GC_TESTS_FAILURE_SOAK_H

#include <gc/collective.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    SOAK_SLOTS = 8,
    SOAK_FACTS = 4096
};

typedef struct soak_slot {
    atomic_long steps; /* Taken by the worker now in the slot. */
    atomic_int task;   /* Its id, once it has taken a step. */
    atomic_bool told_to_leave, cut_off;
    const char *provider; /* That it must have at its end, unless NULL. */
} soak_slot;

typedef struct soak_path {
    atomic_long finished, failed; /* Calls, counted by each rank. */
} soak_path;

/* By kind. */
typedef struct soak_paths {
    soak_path pulled[GC_ALLTOALL + 1], staged[GC_ALLTOALL + 1];
} soak_paths;

/* Where this process counts. */
extern soak_paths *soak_counted_paths;

typedef struct soak_board {
    soak_slot slots[SOAK_SLOTS];
    int slot_count;        /* Those in use. */
    int extra_descriptors; /* That a worker may hold, beyond those of one TCP endpoint. */
    atomic_long epoch, step, messages;
    /* Rounds that some worker finished: with every buffer mapped, and with only some. */
    atomic_long mapped_rounds, mixed_rounds;
    atomic_long layered_rounds; /* Finished beside a neighbour on its host, and others elsewhere. */
    soak_paths paths;
    atomic_long resets_begun, resets_ended;
    _Atomic uint64_t facts[SOAK_FACTS]; /* On which all workers must agree. */
} soak_board;

/* An elastic loop that checks everything it is told, until it is told to leave or is out. */
void soak_work(soak_board *board, int slot);

#endif
