/* What NCCL's stand-in puts on a stream. */
#ifndef GC_TESTS_NCCL_KERNEL_H
#define GC_TESTS_NCCL_KERNEL_H

#include "stand_in.h"

#include <nccl.h>
#include <pthread.h>

enum {
    MOST_RANKS = 8,
    MOST_OPERATIONS = 64, /* Of one rank in a group. */
    RING_SIZE = 1 << 20
};

typedef struct ring {
    atomic_size_t written, read;
    char bytes[RING_SIZE];
} ring;

/* Shared by the ranks. A collective never pairs with a send or a receive. */
typedef struct fabric {
    atomic_int gpus[MOST_RANKS]; /* 0 until the rank has come. */
    ring rings[2][MOST_RANKS][MOST_RANKS];
} fabric;

typedef enum verb {
    BROADCAST,
    REDUCE,
    ALLREDUCE,
    REDUCE_SCATTER,
    ALLGATHER,
    SEND,
    RECEIVE
} verb;

typedef struct operation {
    verb verb;
    const char *send;
    char *recv;
    size_t count;
    ncclDataType_t type;
    ncclRedOp_t op;
    int peer;
} operation;

typedef struct kernel {
    ncclComm_t comm;
    cudaStream_t stream;
    int count;
    operation operations[MOST_OPERATIONS];
} kernel;

struct ncclComm {
    fabric *fabric;
    int rank, size, device;
    int memory; /* The fabric's file, under a shared lock until this rank aborts or dies. */
    atomic_bool aborted, in_call, launched;
    bool ready, blocking, has_launcher;
    bool is_local; /* From ncclCommInitAll(). */
    kernel *launching;
    pthread_t launcher;
};

void run_kernel(void *work);

#endif
