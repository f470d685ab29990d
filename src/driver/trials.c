/*
 * Trials of the preferred provider. The tasks of a new host wait until one of them has made an
 * exchange with a task that runs, so the hosts that are proven at least double in each round. One
 * failure, or one task that prefers another provider, settles the job on TCP.
 */
#include "driver/state.h"

#include <stdio.h>

static bool is_proven(const gc_job *job, uint64_t host)
{
    for (int i = job->network.proven.count - 1; i >= 0; i--)
        if (job->network.proven.items[i] == host)
            return true;
    return false;
}

static void order(gc_job *job, gc_task_id id, gc_task_id partner, gc_network_choice choice)
{
    gc_job_trial *trial = &gc_job_task_of(job, id)->trial;
    trial->is_under_way = partner >= 0;
    trial->has_passed = false;
    trial->partner = partner;
    trial->choice = choice;
    gc_job_send(job, id, (gc_message){.type = GC_MSG_TRIAL, .task = partner, .value = choice});
}

static void cover(gc_job *job, uint64_t host, bool is_covered)
{
    for (int id = 0; id < job->tasks.count; id++)
        if (gc_job_task_of(job, id)->host_id == host)
            gc_job_task_of(job, id)->trial.is_covered = is_covered;
}

static void begin(gc_job *job, gc_task_id newcomer, gc_task_id partner)
{
    const gc_job_task *task = gc_job_task_of(job, newcomer);
    uint32_t reach = gc_networks_merge(job->network.reach, task->offer.reach);
    gc_network_choice choice = gc_networks_choose(job, reach) | GC_NETWORK_PREFERRED;
    cover(job, task->host_id, true);
    order(job, newcomer, partner, choice);
    order(job, partner, newcomer, choice);
}

/* Returns the one of the two that waited. */
static gc_job_task *end(gc_job *job, gc_task_id id)
{
    gc_job_task *task = gc_job_task_of(job, id);
    gc_job_task *newcomer = task->trial.waits ? task : gc_job_task_of(job, task->trial.partner);
    order(job, task->trial.partner, -1, 0);
    order(job, id, -1, 0);
    cover(job, newcomer->host_id, false);
    return newcomer;
}

/* Lets in the tasks of `host`, or all if that is NULL. */
static gc_status release(gc_job *job, const uint64_t *host)
{
    if (host)
        GC_TRY(gc_array_append(&job->network.proven, *host));
    for (int id = 0; id < job->tasks.count; id++) {
        gc_job_task *task = gc_job_task_of(job, id);
        if (!task->trial.waits || (host && task->host_id != *host))
            continue;
        if (task->trial.is_under_way)
            end(job, id);
        task->trial.waits = false;
        GC_TRY(gc_job_arrive(job, id));
    }
    return GC_OK;
}

static bool is_free_partner(const gc_job_task *task)
{
    return task->state == GC_TASK_RUNNING && !task->trial.is_under_way;
}

static gc_status begin_trials(gc_job *job)
{
    for (int id = 0, partner = 0; id < job->tasks.count; id++) {
        const gc_job_task *task = gc_job_task_of(job, id);
        if (!task->trial.waits || task->trial.is_covered)
            continue;
        if (job->running == 0) { /* The first host is proven by the second. */
            job->network.proven.count = 0;
            GC_TRY(release(job, &task->host_id));
            continue;
        }
        while (partner < job->tasks.count && !is_free_partner(gc_job_task_of(job, partner)))
            partner++;
        if (partner < job->tasks.count)
            begin(job, id, partner);
    }
    return GC_OK;
}

static gc_status refuse(gc_job *job, const char *why)
{
    if (job->network.refusal[0])
        return GC_OK;
    snprintf(job->network.refusal, sizeof job->network.refusal, "%s", why);
    gc_networks_update(job);
    return release(job, NULL);
}

gc_status gc_trials_ready(gc_job *job, gc_task_id id)
{
    gc_job_task *task = gc_job_task_of(job, id);
    uint32_t preferred = task->offer.preferred;
    if (preferred != job->network.first.preferred) {
        char why[100];
        snprintf(why, sizeof why, "task %d does not offer it; gc-info says why on its host",
                 preferred ? job->network.first_task : id);
        GC_TRY(refuse(job, why));
    }
    if (!preferred || job->network.refusal[0] || is_proven(job, task->host_id))
        return gc_job_arrive(job, id);
    task->trial.waits = true;
    return begin_trials(job);
}

gc_status gc_trials_receive(gc_job *job, gc_task_id id, const gc_message *message)
{
    gc_job_trial *trial = &gc_job_task_of(job, id)->trial;
    if (!trial->is_under_way || trial->partner != message->task)
        return GC_OK;
    if (message->type == GC_MSG_TRIAL_ADDRESS) {
        gc_job_send(job, trial->partner,
                    (gc_message){.type = GC_MSG_TRIAL,
                                 .task = id,
                                 .value = trial->choice,
                                 .body = message->body,
                                 .body_size = message->body_size});
        return GC_OK;
    }
    const char *failure = message->body;
    if (failure[0]) {
        char why[sizeof job->network.refusal];
        snprintf(why, sizeof why, "a trial with task %d failed in task %d: %s", trial->partner, id,
                 failure);
        return refuse(job, why);
    }
    trial->has_passed = true;
    if (!gc_job_task_of(job, trial->partner)->trial.has_passed)
        return GC_OK;
    job->network.passed = true;
    gc_networks_update(job);
    GC_TRY(release(job, &end(job, id)->host_id));
    return begin_trials(job);
}

gc_status gc_trials_task_ended(gc_job *job, gc_task_id id)
{
    gc_job_trial *trial = &gc_job_task_of(job, id)->trial;
    if (trial->is_under_way)
        end(job, id);
    trial->waits = false;
    return job->network.first.preferred && !job->network.refusal[0] ? begin_trials(job) : GC_OK;
}
