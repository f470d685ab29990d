/* Ids that launchers keep for the tasks that they are about to start. */
#include "driver/state.h"

static bool is_bookable(const gc_job *job, gc_task_id id)
{
    /* A script takes rank 0 for the one that has been there from the start. */
    return gc_job_task_is_free(gc_job_task_of(job, id)) && (id > 0 || !job->started);
}

static int choose_number(const gc_job *job)
{
    if (is_bookable(job, 0))
        return 0;
    uint8_t used[GC_MAX_GROUP_SIZE / 8 + 1] = {0};
    for (gc_task_id id = 0; id < job->config.size; id++) {
        const gc_job_task *task = gc_job_task_of(job, id);
        used[task->booking / 8] |= task->booked << task->booking % 8;
    }
    int number = 1;
    while (used[number / 8] & 1 << number % 8)
        number++;
    return number;
}

gc_status gc_job_book(gc_job *job, int count, int *number)
{
    GC_TRY(gc_failure_raise(&job->cannot_start));
    int room = 0;
    for (gc_task_id id = 0; id < job->config.size; id++)
        room += is_bookable(job, id);
    if (room < count && !job->config.elastic)
        return gc_fail(GC_ERR_DRIVER,
                       "the job has room for %d more of its %d tasks, not %d, and is not elastic",
                       room, job->config.size, count);

    *number = choose_number(job);
    for (gc_task_id id = 0; id < job->config.size && count > 0; id++) {
        if (is_bookable(job, id)) {
            gc_job_task_of(job, id)->booked = true;
            gc_job_task_of(job, id)->booking = *number;
            count--;
        }
    }
    return GC_OK;
}

static bool is_kept_for(const gc_job_task *task, int number)
{
    return task->booked && task->booking == number && !task->taken;
}

gc_message gc_job_describe_booking(const gc_job *job, int number, gc_task_id *ids)
{
    gc_message answer = {.type = GC_MSG_BOOKED,
                         .task = number,
                         .value = job->config.size,
                         .sequence = job->running,
                         .body = ids};
    for (gc_task_id id = 0; id < job->config.size; id++) {
        if (is_kept_for(gc_job_task_of(job, id), number)) {
            *ids++ = id;
            answer.body_size += sizeof id;
        }
    }
    return answer;
}

void gc_job_cancel_booking(gc_job *job, int number)
{
    for (gc_task_id id = 0; id < job->config.size; id++)
        if (is_kept_for(gc_job_task_of(job, id), number))
            gc_job_task_of(job, id)->booked = false;
    job->lowest_free = 0;
}

gc_task_id gc_job_prefer(const gc_job *job, uint64_t id)
{
    bool available = id < (uint64_t)job->config.size && !gc_job_task_of(job, (gc_task_id)id)->taken;
    return available ? (gc_task_id)id : -1;
}
