/* Which tasks share a CPU quota. No task can tell alone: a container sees only its own cgroup. */
#include "driver/state.h"

gc_status gc_quotas_place(gc_job *job, gc_job_task *task, const gc_placement *placement)
{
    task->quota_count = 0;
    for (int i = 0; i < placement->quotas.count && i < GC_MOST_QUOTAS; i++) {
        const gc_cpu_quota *given = &placement->quotas.items[i];
        int index = job->quotas.count - 1;
        while (index >= 0 && (job->quotas.items[index].machine != task->machine ||
                              job->quotas.items[index].limit.cgroup != given->cgroup))
            index--;
        if (index < 0) {
            index = job->quotas.count;
            GC_TRY(gc_array_append(&job->quotas, (gc_job_quota){.machine = task->machine}));
        }
        job->quotas.items[index].limit = *given;
        task->quotas[task->quota_count++] = index;
    }
    return GC_OK;
}

void gc_quotas_count(gc_job *job, const gc_job_task *task, int change)
{
    for (int i = 0; i < task->quota_count; i++)
        job->quotas.items[task->quotas[i]].task_count += change;
}

bool gc_quotas_are_short(const gc_job *job, const gc_job_task *task)
{
    for (int i = 0; i < task->quota_count; i++) {
        const gc_job_quota *quota = &job->quotas.items[task->quotas[i]];
        /* Tasks cannot use up a quota that covers all their cores. */
        if (quota->limit.cpus < quota->task_count &&
            quota->limit.cpus < job->machines.items[task->machine].cpu_count)
            return true;
    }
    return false;
}
