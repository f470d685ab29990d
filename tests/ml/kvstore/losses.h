/* Runs a store with two copies as real processes, and kills or freezes them at random moments. */
#ifndef GC_TESTS_KVSTORE_LOSSES_H
#define GC_TESTS_KVSTORE_LOSSES_H

#include "ml/kvstore/support.h"

#include <stdatomic.h>

enum {
    MOST_NODES = 48
};

typedef enum rule {
    REPLACE,
    UPDATER,
    MOMENTUM,
    ADAM
} rule;

typedef enum schedule {
    IN_TURN,   /* Each server is replaced before the next is lost, but for the last. */
    SPARES,    /* The same, with the replacement there beforehand. */
    FREEZES,   /* The first is evicted, and then runs on. */
    APART,     /* Every other server at once, with no replacement. */
    TOGETHER,  /* Servers 1 and 2 at once, which ends the store. */
    CARELESSLY /* With no wait for the copies, which may end it. */
} schedule;

typedef enum launch {
    OWN_DRIVER,       /* The test runs the driver. */
    DRIVER_IN_SERVER, /* Server 0 does, with failover, and is the first to be lost. */
    SCHEDULER         /* One does, and gives out the ids, so only one worker's place is known. */
} launch;

/* A worker whose store ends leaves the others' rounds, so a synchronous one that may is alone. */
typedef struct trial {
    const char *type;
    const char *transport;
    int workers, servers, losses;
    rule rule;
    schedule schedule;
    launch launch;
    bool compresses;
    bool is_large;       /* Of an asynchronous store: a share is more than its log sends at once. */
    bool workers_change; /* All but the first may be killed too, and others join. */
    unsigned seed;
} trial;

/* Memory that the test shares with its nodes. */
typedef struct board {
    trial trial;
    char folder[32];
    atomic_bool stop;
    atomic_int steps, size; /* As the first worker sees them. */
    /* That worker sets the second to the first when no server is missing. */
    atomic_int losses, restored;
    atomic_bool is_working[MOST_NODES];
    atomic_int pushes[MOST_NODES]; /* That a wait has covered, by node. */
} board;

void run_trial(trial what);

/* workloads.c. `node` numbers the processes, with the founding workers first. */
gc_status serve(gc_kvstore *store, const board *shared);
/* Checks every value that it pulls. Returns at the board's word, or when the store ends. */
gc_status work(gc_kvstore *store, board *shared, int node);

#endif
