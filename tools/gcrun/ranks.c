#include "ranks.h"

#include <stdlib.h>

gc_status ranks_find(job_ranks *self, const options *given, const job_contact *contact)
{
    *self = (job_ranks){
        .job = {.struct_size = sizeof self->job, .count = given->tasks, .size = given->size}};
    if (!given->join)
        return GC_OK;
    self->ids = calloc(given->tasks, sizeof *self->ids);
    if (!self->ids)
        return gc_set_error(GC_ERR_NOMEM, "out of memory");
    gc_status status = gc_booking_create(contact->driver, contact->token, given->tasks, self->ids,
                                         &self->job, &self->booking);
    if (status != GC_OK)
        gc_set_error(status, "cannot join the job in %s: %s", given->join, gc_last_error());
    return status;
}

void ranks_free(job_ranks *self)
{
    gc_booking_free(self->booking);
    free(self->ids);
}

task_rank ranks_of_slot(const job_ranks *self, const options *given, int slot)
{
    const gc_booking_info *job = &self->job;
    if (slot < job->count)
        return (task_rank){self->ids ? self->ids[slot] : slot, job->size, true};
    /* Only a group can tell an added task its rank, so this is the likely one. */
    int first = (job->running > job->size ? job->running : job->size) - job->count;
    return (task_rank){first + slot, first + given->tasks, false};
}
