/* This process's place in the job. */
#ifndef GC_MPI_JOB_H
#define GC_MPI_JOB_H

#include <gc/groupcomm.h>
#include <math.h>

/* It is set while MPI is initialised. */
extern struct mpi_job {
    gc_task *task;
    gc_group *notices; /* Of all ranks, for the layer's own messages: aborts and revocations. */
    double timeout;
} job;

enum {
    TAG_ABORT = 0 /* Any other notice revokes the communicator that has its tag. */
};

/* From MPI_Init to MPI_Finalize, a thread looks out for another rank's abort. */
int job_watch(void);
void job_stop_watching(void);

/* Ends every rank's process with `code`. */
_Noreturn void job_abort(int code);

/* What has become of a rank of the world. It asks the driver, until the answer is final. */
gc_task_state job_fate(gc_task_id task);

/* A descriptor of a message of bytes, without a limit on its time. */
static inline gc_collective job_message(gc_kind kind, gc_task_id peer, int64_t tag, void *data,
                                        size_t bytes)
{
    return (gc_collective){.struct_size = sizeof(gc_collective),
                           .kind = kind,
                           .send = data,
                           .recv = data,
                           .count = bytes,
                           .type = GC_UINT8,
                           .peer = peer,
                           .tag = tag,
                           .timeout = INFINITY};
}

/* Starts a send that nobody waits for. It frees `owned` afterwards, or on failure. */
gc_status job_send_detached(gc_group *group, gc_task_id peer, int64_t tag, void *owned,
                            size_t bytes);

#endif
