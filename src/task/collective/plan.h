/* Checks a user's description of a collective, and turns it into a call and its signature. */
#ifndef GC_TASK_PLAN_H
#define GC_TASK_PLAN_H

#include "operators/kind.h"
#include "task/membership/members.h"

typedef enum gc_route {
    GC_ROUTE_NCCL,
    GC_ROUTE_STAGED,
    GC_ROUTE_COPY /* For a group of one. */
} gc_route;

typedef struct gc_gpu_plan {
    gc_route route;
    uint32_t first_mark, rounds;
    bool begun; /* It has its place in the sequence already. */
} gc_gpu_plan;

typedef struct gc_plan {
    gc_call call;
    gc_signature signature;
    gc_type type; /* The signature's may be a hash, with the type's name. */
    double timeout;
    size_t *tables; /* Copies of unequal counts and offsets, or NULL. */
    /* Where an in-place reduce-scatter's result goes once it is whole; otherwise NULL. */
    char *front;
    size_t *received_counts, recv_capacity; /* Set only with GC_SIGNATURE_LEARNS. */
    gc_gpu_plan gpu;                        /* Set only with GC_SIGNATURE_GPU. */
} gc_plan;

/* On success, free() the plan's tables when the call has ended. */
gc_status gc_plan_make(const gc_members *members, gc_algorithm forced, const gc_collective *given,
                       gc_plan *plan);

/* With GC_SIGNATURE_LEARNS: the alltoall that tells each rank its counts, and what follows it. */
void gc_plan_count_exchange(const gc_members *members, const gc_plan *plan, gc_call *exchange);
gc_status gc_plan_adopt_counts(gc_plan *plan);

void gc_signature_set_op(gc_signature *signature, const gc_name name, uint64_t name_hash);

#endif
