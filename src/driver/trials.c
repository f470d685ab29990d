/*
 * Trials of the preferred provider. The tasks of a new host wait until one of them has made an
 * exchange with a task that runs, so the hosts that are proven at least double in each round. Two
 * tasks between which nothing moves make one too. One failure, or one task that prefers another
 * provider, settles the job on TCP.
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

static void order(gc_job *job, gc_task_id id, gc_message message)
{
    gc_job_trial *trial = &gc_job_task_of(job, id)->trial;
    message.type = GC_MSG_TRIAL;
    trial->order = message;
    trial->has_reported = trial->has_failed = false;
    gc_job_send(job, id, message);
}

/* Marks the waiting tasks of a host by whether one of them is in a trial. */
static void cover(gc_job *job, uint64_t host)
{
    bool is_covered = false;
    for (int id = 0; id < job->tasks.count; id++) {
        const gc_job_task *task = gc_job_task_of(job, id);
        is_covered |= task->trial.waits && task->host_id == host && task->trial.order.call;
    }
    for (int id = 0; id < job->tasks.count; id++)
        if (gc_job_task_of(job, id)->host_id == host)
            gc_job_task_of(job, id)->trial.is_covered = is_covered;
}

static void begin(gc_job *job, gc_task_id id, gc_task_id partner, gc_network_choice choice,
                  gc_time limit)
{
    gc_message message = {
        .call = ++job->network.trials, .task = partner, .value = choice, .step = limit};
    order(job, id, message);
    message.task = id;
    order(job, partner, message);
}

/* Returns the one of the two that waits, or NULL. */
static gc_job_task *end(gc_job *job, gc_task_id id)
{
    gc_job_task *task = gc_job_task_of(job, id);
    gc_job_task *newcomer = task->trial.waits ? task : gc_job_task_of(job, task->trial.order.task);
    order(job, task->trial.order.task, (gc_message){0});
    order(job, id, (gc_message){0});
    cover(job, newcomer->host_id);
    return newcomer->trial.waits ? newcomer : NULL;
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
        if (task->trial.order.call)
            end(job, id);
        task->trial.waits = false;
        GC_TRY(gc_job_arrive(job, id));
    }
    return GC_OK;
}

static bool is_free_partner(const gc_job *job, gc_task_id id)
{
    return gc_job_task_state(job, id) == GC_TASK_RUNNING &&
           !gc_job_task_of(job, id)->trial.order.call;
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
        while (partner < job->tasks.count && !is_free_partner(job, partner))
            partner++;
        if (partner == job->tasks.count)
            break;
        uint32_t reach = gc_networks_merge(job->network.reach, task->offer.reach);
        begin(job, id, partner, gc_networks_choose(job, reach) | GC_NETWORK_PREFERRED, 0);
        cover(job, task->host_id);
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
    cover(job, task->host_id);
    return begin_trials(job);
}

bool gc_trials_suspect(gc_job *job, gc_task_id id, const gc_message *message, gc_time now)
{
    const gc_job_member *member = gc_member_find(job, id, message->group);
    gc_network_choice choice = member ? member->group->network : job->network.choice;
    gc_job_trial *trial = &gc_job_task_of(job, id)->trial;
    if (!(choice & GC_NETWORK_PREFERRED))
        return false;
    if (message->task != id && now >= trial->rests_until && is_free_partner(job, id) &&
        is_free_partner(job, message->task)) {
        trial->rests_until = now + job->config.heartbeat_timeout;
        begin(job, id, message->task, choice, job->config.heartbeat_timeout);
    }
    return true;
}

/* The groups that need the pair get TCP with their next epoch. */
static gc_status fail(gc_job *job, gc_task_id id)
{
    const gc_job_task *task = gc_job_task_of(job, id);
    gc_task_id partner = task->trial.order.task;
    char why[GC_ERROR_TEXT_SIZE];
    snprintf(why, sizeof why, "a trial between tasks %d and %d failed: %s",
             id < partner ? id : partner, id < partner ? partner : id, job->network.failure);
    end(job, id);
    for (int i = 0; i < task->memberships.count; i++) {
        gc_job_group *group = task->memberships.items[i]->group;
        if (group->network & GC_NETWORK_PREFERRED && gc_member_find(job, partner, group->id))
            gc_closing_revoke(group, GC_ERR_TRANSPORT, why);
    }
    return refuse(job, why);
}

/* A failed exchange counts once both ends have spoken, since the end of either would explain it. */
static gc_status take_report(gc_job *job, gc_task_id id, const gc_message *report)
{
    gc_job_trial *trial = &gc_job_task_of(job, id)->trial;
    const gc_job_trial *other = &gc_job_task_of(job, trial->order.task)->trial;
    bool is_void = trial->order.step && gc_is_shortage(report->value); /* It must not end a job. */
    trial->has_reported = true;
    trial->has_failed = report->value != GC_OK;
    if (trial->has_failed)
        snprintf(job->network.failure, sizeof job->network.failure, "%s",
                 (const char *)report->body);
    if (!is_void && report->step && !other->has_reported)
        return GC_OK;
    if (!is_void && (trial->has_failed || other->has_failed))
        return fail(job, id);
    const gc_job_task *newcomer = end(job, id);
    if (newcomer) {
        job->network.passed = true;
        gc_networks_update(job);
        GC_TRY(release(job, &newcomer->host_id));
    }
    return begin_trials(job);
}

gc_status gc_trials_receive(gc_job *job, gc_task_id id, const gc_message *message)
{
    const gc_message *own = &gc_job_task_of(job, id)->trial.order;
    if (!own->call || own->call != message->call)
        return GC_OK;
    if (message->type == GC_MSG_TRIED)
        return take_report(job, id, message);
    gc_message relayed = gc_job_task_of(job, own->task)->trial.order;
    relayed.body = message->body;
    relayed.body_size = message->body_size;
    gc_job_send(job, own->task, relayed);
    return GC_OK;
}

gc_status gc_trials_task_ended(gc_job *job, gc_task_id id)
{
    gc_job_trial *trial = &gc_job_task_of(job, id)->trial;
    if (trial->order.call)
        end(job, id);
    trial->waits = false;
    return job->network.first.preferred && !job->network.refusal[0] ? begin_trials(job) : GC_OK;
}
