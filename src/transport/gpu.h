/* What the library needs of CUDA and NCCL: the table of the loadable module in nccl/. */
#ifndef GC_TRANSPORT_GPU_H
#define GC_TRANSPORT_GPU_H

#include <gc/collective.h>
#include <stdatomic.h>

/* One user's hold on one GPU: the order of its work there, and at most one communicator. */
typedef struct gc_port gc_port;

typedef struct gc_gpu_identity {
    unsigned char uuid[16];
    int32_t pci[3]; /* Domain, bus and device, which the instances of a partitioned GPU share. */
} gc_gpu_identity;

typedef struct gc_nccl_id {
    char bytes[128];
} gc_nccl_id;

/* One NCCL call. Without an operation, `type` is GC_UINT8. */
typedef struct gc_nccl_step {
    gc_kind kind; /* One that NCCL has a function for. */
    int peer;     /* Or the root. */
    const void *send;
    void *recv;
    size_t count;
    gc_type type;
    const gc_op *op;
} gc_nccl_step;

/* Every call leaves the thread's current GPU as it was, except from `begin` to `end`. */
typedef struct gc_gpu_table {
    /* Which GPU `stream` is on. Fails without a driver or GPU, and for a capturing stream. */
    gc_status (*locate)(void *stream, int *device);
    gc_status (*check_buffer)(const void *buffer, int device, const char *name);
    gc_status (*open)(int device, gc_port **port, gc_gpu_identity *identity);
    void (*close)(gc_port *port);
    /* Host memory that copies and marks can reach. Either call may wait for the whole GPU. */
    gc_status (*pin)(gc_port *port, size_t bytes, void **memory);
    void (*unpin)(gc_port *port, void *memory);
    /* Fails once the GPU has. Thread-safe, but it may wait for another thread's CUDA call. */
    gc_status (*check_health)(gc_port *port);

    /*
     * One thread at a time enqueues, between `begin` and `end`, which is called whatever failed.
     * With `in_turn`, the work also follows the port's earlier work on other streams.
     */
    gc_status (*begin)(gc_port *port, void *stream, bool in_turn);
    gc_status (*end)(gc_port *port);
    gc_status (*copy)(gc_port *port, void *to, const void *from, size_t bytes);
    /* The stream stores `value` in a pinned word, or waits for the word to reach it cyclically. */
    gc_status (*mark)(gc_port *port, _Atomic uint32_t *word, uint32_t value);
    gc_status (*await_mark)(gc_port *port, _Atomic uint32_t *word, uint32_t value);
    /* Device memory, for the work that is enqueued between the two. */
    gc_status (*borrow)(gc_port *port, size_t bytes, void **memory);
    gc_status (*give_back)(gc_port *port, void *memory);
    /* The steps, as one group. They are on the stream only once `poll` says so. */
    gc_status (*launch)(gc_port *port, const gc_nccl_step *steps, int count);

    gc_status (*make_id)(gc_nccl_id *id);
    gc_status (*connect)(gc_port *port, const gc_nccl_id *id, int rank, int size);
    /* Whether `connect` or `launch` is still at work. Thread-safe, and never calls CUDA. */
    gc_status (*poll)(gc_port *port, bool *busy);
    /*
     * Ends the communicator, if any, and its kernels. Thread-safe. It may wait for the whole GPU,
     * and for the aborts of the host's other ranks; every `launch` on the GPU waits for it.
     */
    void (*abort)(gc_port *port);
} gc_gpu_table;

/* The module's one export. It reports through `set_error`, and refuses another version: NULL. */
GC_EXPORT const gc_gpu_table *gc_nccl_module(const char *version,
                                             __typeof__(gc_set_error) *set_error);

/* Loads the module on first use. Thread-safe. */
gc_status gc_gpu_table_load(const gc_gpu_table **table);

#endif
