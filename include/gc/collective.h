/* Collectives. */
#ifndef GROUPCOMM_COLLECTIVE_H
#define GROUPCOMM_COLLECTIVE_H

#include <gc/message.h>
#include <gc/op.h>
#include <gc/type.h>

GC_BEGIN_DECLS

/*
 * Every member issues a group's collectives in the same order, from one thread at a time.
 *
 * Any failure revokes the group: every member's pending and later collectives return that status
 * until gc_group_update(). After a failure, send buffers are intact (in-place ones are undefined)
 * and no buffer is touched again. A rank that only sends may return GC_OK and learn of a failure
 * at its next call.
 *
 * send == recv is in place: a rank's own block is then block `rank` of the buffer, except that
 * reduce-scatter writes block 0. Naming that block by its own address works too. Off the root of a
 * gather or scatter, the buffer is just that one block. Any other overlap is invalid.
 */

typedef enum gc_kind {
    GC_BARRIER = 1,
    GC_BROADCAST = 2,       /**< Into recv, from the root's send (or its recv, if send is NULL). */
    GC_REDUCE = 3,          /**< recv is ignored off the root. */
    GC_ALLREDUCE = 4,       /**< count elements from send, reduced into every rank's recv. */
    GC_REDUCE_SCATTER = 5,  /**< send has a block for each rank; every rank gives send_counts. */
    GC_ALLGATHER = 6,       /**< recv has a block for each rank; every rank gives recv_counts. */
    GC_GATHER = 7,          /**< Each rank sends count elements; the root gives recv_counts. */
    GC_SCATTER = 8,         /**< Each rank receives count elements; the root gives send_counts. */
    GC_ALLTOALL = 9,        /**< send and recv both have a block for each rank. */
    GC_SEND = 10,           /**< As gc_send(), of count elements. Not a collective. */
    GC_RECEIVE = 11,        /**< As gc_receive(), of up to count elements. Not a collective. */
    GC_SCAN = 12,           /**< Rank r gets the reduction over ranks 0 to r. */
    GC_EXCLUSIVE_SCAN = 13, /**< Over ranks 0 to r - 1. On rank 0, recv is ignored. */
    /** As gc_quantised_allreduce(). The type must be GC_FLOAT32. */
    GC_QUANTISED_ALLREDUCE = 14
} gc_kind;

/*
 * On GC_MEMORY_CUDA, an operation is work on a stream. When gc_start() returns, it is enqueued:
 * it reads what earlier work on the stream wrote, and later work sees its result. Its request ends
 * once the stream is past it, and only the request tells whether the result is good. A failure
 * lets the stream go on, and leaves a collective's recv undefined.
 *
 * gc_start() waits neither for the stream nor for other ranks, except to set up: above all in an
 * epoch's first such collective, where the ranks meet. docs/gpu-collectives.md has the details.
 */
typedef enum gc_memory {
    GC_MEMORY_HOST = 0,
    GC_MEMORY_CUDA = 1
} gc_memory;

/** Reduces device memory to the very bits that host memory would get, at the cost of staging. */
#define GC_CANONICAL ((uint64_t)1)
/**
 * A send from host memory ends only once a receive has taken it. If it times out or is cancelled
 * first, the message may still be received.
 */
#define GC_SYNCHRONOUS ((uint64_t)2)
/** A receive into host memory that fails with GC_ERR_TRUNCATED also drops the message. */
#define GC_DISCARD_TRUNCATED ((uint64_t)4)

/**
 * Runs once when a request ends, before gc_wait() returns, on a library thread or one that waits.
 * gc_last_error() explains a failure. It may call gc_start() on host memory, but nothing that
 * waits, and no CUDA function.
 */
typedef void gc_done_fn(gc_status status, void *context);

/** One operation. Fields that its kind does not use are ignored. */
typedef struct gc_collective {
    size_t struct_size;
    gc_kind kind;
    int root; /**< A rank. */
    const void *send;
    void *recv;
    size_t count; /**< Elements; in each block, where a buffer has one for each rank. */
    gc_type type;
    const gc_op *op;

    /* Unequal blocks, in elements, one entry for each rank. Without offsets they are packed. */
    const size_t *send_counts;
    const size_t *send_offsets;
    const size_t *recv_counts;
    const size_t *recv_offsets;

    gc_memory memory;
    gc_task_id peer;       /**< Of a send or receive. */
    int64_t tag;           /**< Of a send or receive. */
    gc_envelope *envelope; /**< Filled in by a receive; may be NULL. */
    void *stream;          /**< The cudaStream_t of device memory. */
    double timeout;        /**< Seconds that one wait may last; 0 means the task's. */
    gc_done_fn *on_done;
    void *context;
    uint64_t flags; /**< GC_CANONICAL, GC_SYNCHRONOUS, GC_DISCARD_TRUNCATED, or 0. */
    /**
     * For elements that `type` does not identify, such as a binding's booleans, carried as
     * GC_UINT8: ranks that differ in it are mismatched. It is read only while the call starts.
     */
    const char *type_name;

    /**
     * Makes an alltoall on host memory whose receivers learn their counts from the call. Every
     * rank sets it, in place of recv_counts, to room for one entry for each rank, which is borrowed
     * as the buffers are. The blocks arrive packed in rank order, and cannot be in place.
     */
    size_t *received_counts;
    /**
     * The elements that recv can then hold. A rank that is sent more fails the call with
     * GC_ERR_INVALID, having filled in received_counts. Others may fail before they know their
     * counts, which are then all 0.
     */
    size_t recv_capacity;

    float *residual; /**< Of a quantised allreduce, borrowed as the buffers are; may be NULL. */
} gc_collective;

typedef struct gc_request gc_request;

/**
 * Starts @p collective, which then progresses in the background. A group's collectives complete
 * in the order started. The descriptor, counts and offsets are copied; buffers, operation and
 * envelope are borrowed until the request ends. gc_wait() frees @p request, which may be NULL if
 * there is an on_done. If this call fails, there is no request and on_done does not run.
 */
GC_EXPORT gc_status gc_start(gc_group *group, const gc_collective *collective,
                             gc_request **request);

/** Whether @p request has ended, so that gc_wait() would return at once. Thread-safe. */
GC_EXPORT bool gc_test(const gc_request *request);

/** Waits for @p request, frees it and returns its status. Any one thread may call it. */
GC_EXPORT gc_status gc_wait(gc_request *request);

/**
 * Waits up to @p wait seconds, where 0 does not wait, until one of @p count requests has ended. It
 * frees none: gc_wait() then returns that one's status at once. @p index gets its place, or -1 if
 * none has ended. NULL entries are passed over, and if all are NULL it returns at once.
 * Thread-safe, until gc_wait() is called on one of them. Fails only on a bad argument.
 */
GC_EXPORT gc_status gc_wait_any(gc_request *const *requests, int count, double wait, int *index);

/**
 * Ends a send or receive with GC_ERR_ABORTED, unless it is over already; gc_wait() must still free
 * it, and says which. Without an on_done, it has ended on return. A receive loses no message: one
 * that had begun to arrive stays whole for the next. A send that it ends does not arrive, unless it
 * is GC_SYNCHRONOUS. Thread-safe, even while another thread waits, as long as that has not freed
 * @p request.
 *
 * @retval GC_ERR_UNSUPPORTED It is not a message of host memory, and goes on.
 */
GC_EXPORT gc_status gc_cancel(gc_request *request);

/**
 * Gives a descriptor that polls readable from when @p request has ended. Do not read or close it:
 * gc_wait() closes it. One thread at a time may call this on a request.
 *
 * @retval GC_ERR_SYSTEM No descriptor is left; the request goes on.
 */
GC_EXPORT gc_status gc_request_fd(gc_request *request, int *fd);

/** gc_start() and gc_wait() in one, without their hand-over between threads. */
GC_EXPORT gc_status gc_run(gc_group *group, const gc_collective *collective);

/* Shorthands for gc_run() on host memory with equal blocks. */
GC_EXPORT gc_status gc_barrier(gc_group *group);
GC_EXPORT gc_status gc_broadcast(gc_group *group, void *buffer, size_t count, gc_type type,
                                 int root);
GC_EXPORT gc_status gc_reduce(gc_group *group, const void *send, void *recv, size_t count,
                              gc_type type, const gc_op *op, int root);
GC_EXPORT gc_status gc_allreduce(gc_group *group, const void *send, void *recv, size_t count,
                                 gc_type type, const gc_op *op);
GC_EXPORT gc_status gc_reduce_scatter(gc_group *group, const void *send, void *recv,
                                      size_t recv_count, gc_type type, const gc_op *op);
GC_EXPORT gc_status gc_allgather(gc_group *group, const void *send, void *recv, size_t send_count,
                                 gc_type type);
GC_EXPORT gc_status gc_gather(gc_group *group, const void *send, void *recv, size_t send_count,
                              gc_type type, int root);
GC_EXPORT gc_status gc_scatter(gc_group *group, const void *send, void *recv, size_t recv_count,
                               gc_type type, int root);
GC_EXPORT gc_status gc_alltoall(gc_group *group, const void *send, void *recv, size_t count,
                                gc_type type);

/**
 * An allreduce for slow links: GC_SUM or GC_AVG of host memory, which travels as 8 bits with a
 * scale for each 256 elements. All ranks get the same bits, and docs/api.md bounds the error. It is
 * issued, and fails, as any collective. A group of one only copies.
 *
 * @p residual is NULL, or @p count floats of the caller's, which start as zeros and overlap neither
 * buffer. The call adds them to its input, and leaves in them what it lost, for the next call. They
 * stay as they were if it fails, and become zeros if any of its result is infinite or NaN.
 */
GC_EXPORT gc_status gc_quantised_allreduce(gc_group *group, const float *send, float *recv,
                                           size_t count, const gc_op *op, float *residual);

GC_END_DECLS

#endif
