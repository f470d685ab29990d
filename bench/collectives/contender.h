/* What the timing loop needs of a library. Any failure ends the program. */
#ifndef GC_BENCH_CONTENDER_H
#define GC_BENCH_CONTENDER_H

void contender_start(int *rank, int *size);
void contender_end(void);
void contender_barrier(void);
/* Replaces each value with the largest of any rank. */
void contender_maximum(double *values, int count);

/* The timed calls: float32 sums, with root 0. A broadcast uses `recv` only. */
typedef void contender_call(const float *send, float *recv, int recv_count);
contender_call contender_allreduce, contender_broadcast, contender_reduce, contender_reduce_scatter,
    contender_allgather;

/*
 * Messages between 2 ranks, each from `send` to the other's `recv`. A ping-pong is a round trip
 * from rank 0, with blocking calls. In an exchange both post a receive, start a send and wait.
 */
contender_call contender_ping_pong, contender_exchange;

#endif
