/* Where this gcrun's tasks stand in the job, as far as that is known before they start. */
#ifndef GCRUN_RANKS_H
#define GCRUN_RANKS_H

#include "job_file.h"
#include "options.h"

#include <gc/booking.h>

typedef struct job_ranks {
    gc_booking_info job; /* Its `count` says how many slots have one of the job's first tasks. */
    gc_task_id *ids;     /* Theirs; NULL if they are the slots' own numbers. */
    gc_booking *booking;
} job_ranks;

typedef struct task_rank {
    int rank, world_size;
    bool starts_job; /* The rank is its id. */
} task_rank;

/* Under --join it asks the driver. ranks_free() is due whatever it returns. */
gc_status ranks_find(job_ranks *self, const options *given, const job_contact *contact);
void ranks_free(job_ranks *self);

task_rank ranks_of_slot(const job_ranks *self, const options *given, int slot);

#endif
