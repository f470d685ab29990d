/* Tasks: their ids, their arrival and their end. */
#include "driver/state.h"

#include "base/log.h"

#include <string.h>

enum {
    MOST_NAMES = 8,
    ERRORS_PER_SECOND = 8 /* Each goes to every task, and all may run short at once. */
};

void gc_name_list_add(gc_name_list *names, int rank, gc_task_id task, const char *remark)
{
    if (names->count++ >= MOST_NAMES)
        return;
    const char *separator = names->count > 1 ? ", " : "";
    if (rank < 0)
        gc_text_append(names->text, sizeof names->text, "%stask %d", separator, task);
    else
        gc_text_append(names->text, sizeof names->text, "%srank %d (task %d%s)", separator, rank,
                       task, remark);
}

const char *gc_name_list_finish(gc_name_list *names)
{
    if (names->count > MOST_NAMES)
        gc_text_append(names->text, sizeof names->text, " and %d more", names->count - MOST_NAMES);
    return names->text;
}

void gc_job_send(gc_job *job, gc_task_id task, gc_message message)
{
    job->config.send(job->config.context, task, &message);
}

void gc_job_refuse(gc_job *job, gc_task_id task, uint64_t call, gc_status status)
{
    gc_message refusal = {.type = GC_MSG_REFUSAL, .call = call, .value = status};
    gc_job_send(job, task, gc_message_with_text(refusal, gc_last_error()));
}

static gc_status add_task(gc_job *job)
{
    if (job->tasks.count > GC_MAX_TASK_ID)
        return gc_fail(GC_ERR_DRIVER, "the job has used all %d task ids", GC_MAX_TASK_ID + 1);
    return gc_array_push(&job->tasks, (gc_job_task){.state = GC_TASK_EXPECTED}) ? GC_OK
                                                                                : gc_fail_memory();
}

gc_status gc_job_create(const gc_job_config *config, gc_job **out)
{
    gc_job *job = calloc(1, sizeof *job);
    if (!job)
        return gc_fail_memory();
    job->config = *config;
    job->unsettled = config->size;
    gc_status status = gc_job_add_group(job, &(gc_wire_group){.name = "world"}, NULL, 0);
    while (status == GC_OK && job->tasks.count < config->size)
        status = add_task(job);
    if (status != GC_OK) {
        gc_job_free(job);
        return status;
    }
    *out = job;
    return GC_OK;
}

static void release_task(gc_job_task *task)
{
    free(task->memberships.items);
    free(task->watchers.items);
    gc_address_entry_release(&task->endpoint);
    task->memberships = (gc_member_list){0};
    task->watchers = (gc_task_list){0};
}

void gc_job_free(gc_job *job)
{
    if (!job)
        return;
    while (!LIST_EMPTY(&job->groups))
        gc_groups_remove(LIST_FIRST(&job->groups));
    for (int id = 0; id < job->tasks.count; id++)
        release_task(gc_job_task_of(job, id));
    free(job->tasks.items);
    free(job->machines.items);
    free(job->quotas.items);
    free(job->hosts.items);
    free(job->network.proven.items);
    free(job->events.items);
    free(job->event_waiters.items);
    free(job->paths.items);
    free(job);
}

gc_task_state gc_job_task_state(const gc_job *job, gc_task_id task)
{
    return task >= 0 && task < job->tasks.count ? gc_job_task_of(job, task)->state
                                                : GC_TASK_UNKNOWN;
}

int gc_job_size(const gc_job *job)
{
    return job->running > job->config.size ? job->running : job->config.size;
}

bool gc_job_task_took_part(const gc_job *job, gc_task_id task)
{
    return gc_job_task_of(job, task)->took_part;
}

bool gc_job_task_came_too_late(const gc_job *job, gc_task_id task)
{
    return gc_job_task_state(job, task) != GC_TASK_UNKNOWN &&
           gc_job_task_of(job, task)->found_finished && !gc_job_task_took_part(job, task);
}

bool gc_job_is_over(const gc_job *job)
{
    return job->running == 0 && (job->started || job->cannot_start.status || job->unsettled == 0);
}

gc_status gc_job_outcome(const gc_job *job)
{
    return gc_failure_raise(&job->mismatch);
}

gc_status gc_job_reserve(gc_job *job, gc_task_id *task)
{
    while (job->lowest_free < job->tasks.count &&
           !gc_job_task_is_free(gc_job_task_of(job, job->lowest_free)))
        job->lowest_free++;
    if (job->lowest_free >= job->config.size && !job->config.elastic)
        return gc_fail(GC_ERR_DRIVER, "the job has its %d tasks, and is not elastic",
                       job->config.size);
    if (job->lowest_free == job->tasks.count)
        GC_TRY(add_task(job));
    *task = job->lowest_free;
    gc_job_task_of(job, *task)->taken = true;
    return GC_OK;
}

gc_status gc_job_replace(gc_job *job, gc_task_id *id)
{
    gc_task_state state = gc_job_task_state(job, *id);
    if (state == GC_TASK_UNKNOWN || state == GC_TASK_LEFT)
        return GC_OK;
    if (!gc_job_has_ended(state))
        return gc_job_task_of(job, *id)->connected
                   ? gc_fail(GC_ERR_TIMEOUT, "task id %d is taken by a task that lives", *id)
                   : GC_OK;
    /* Not the lowest free one, which may belong to a task that has yet to come. */
    *id = job->tasks.count;
    return add_task(job);
}

static gc_status place(gc_job *job, gc_job_task *task, const gc_placement *placement)
{
    int index = job->machines.count - 1;
    while (index >= 0 && job->machines.items[index].id != placement->machine)
        index--;
    if (index < 0) {
        index = job->machines.count;
        if (!gc_array_push(&job->machines, (gc_job_machine){.id = placement->machine}))
            return gc_fail_memory();
    }
    gc_job_machine *machine = &job->machines.items[index];
    machine->cpu_count = 0;
    for (int word = 0; word < GC_CPU_MASK_WORDS; word++) {
        machine->cpus[word] |= placement->cpus[word];
        machine->cpu_count += __builtin_popcountll(machine->cpus[word]);
    }
    task->machine = index;
    GC_TRY(gc_quotas_place(job, task, placement));
    task->host_id = placement->host;
    task->fabric_only = placement->fabric_only;
    task->offer = placement->offer;
    return GC_OK;
}

gc_status gc_job_admit(gc_job *job, const gc_placement *placement, int expected_size,
                       gc_task_id *id)
{
    GC_TRY(gc_failure_raise(&job->cannot_start));
    if (expected_size && expected_size != job->config.size)
        return gc_fail(GC_ERR_DRIVER, "this task expects a job of %d tasks, but it has %d",
                       expected_size, job->config.size);
    GC_TRY(gc_networks_check(job, &placement->offer));
    if (*id == -1)
        GC_TRY(gc_job_reserve(job, id));
    gc_task_state state = gc_job_task_state(job, *id);
    if (state == GC_TASK_UNKNOWN)
        return gc_fail(GC_ERR_DRIVER, "the job has no task id %d", *id);
    gc_job_task *task = gc_job_task_of(job, *id);
    if (state != GC_TASK_EXPECTED || task->connected)
        return gc_fail(GC_ERR_DRIVER, "task id %d is taken; an id is never used twice", *id);
    task->taken = task->connected = true;
    if (!job->network.has_first)
        job->network = (gc_job_network){true, *id, .first = placement->offer};
    return place(job, task, placement);
}

static gc_status start(gc_job *job)
{
    job->started = true;
    for (int id = 0; id < job->tasks.count; id++) {
        if (gc_job_task_of(job, id)->state == GC_TASK_RUNNING) {
            GC_TRY(gc_networks_place(job, id));
            gc_job_send(job, id, (gc_message){.type = GC_MSG_START});
        }
    }
    return gc_groups_start(job);
}

static bool may_start_short(const gc_job *job)
{
    return job->config.elastic && !job->config.starts_whole;
}

static gc_status start_if_ready(gc_job *job)
{
    bool ready = job->running >= job->config.min_size || (job->unsettled == 0 && job->running > 0);
    return ready && !job->started && !job->cannot_start.status ? start(job) : GC_OK;
}

static gc_status set_state(gc_job *job, gc_task_id id, gc_task_state state)
{
    gc_job_task *task = gc_job_task_of(job, id);
    if (task->state == GC_TASK_EXPECTED && id < job->config.size)
        job->unsettled--;
    int change = (state == GC_TASK_RUNNING) - (task->state == GC_TASK_RUNNING);
    task->state = state;
    task->taken = true;
    if (change) {
        job->running += change;
        job->machines.items[task->machine].task_count += change;
        gc_quotas_count(job, task, change);
        job->config.event(job->config.context, id, state);
    }
    gc_directory_task_changed(job, id);
    return change ? gc_events_publish(job, id) : GC_OK;
}

static void send_failure_to_start(gc_job *job, gc_task_id id)
{
    gc_message fatal = {.type = GC_MSG_FATAL, .value = job->cannot_start.status};
    gc_job_send(job, id, gc_message_with_text(fatal, job->cannot_start.text));
}

/* This thread's last error is the reason. */
static void give_up_start(gc_job *job, gc_status status)
{
    gc_failure_set(&job->cannot_start, status, gc_last_error());
    for (int id = 0; id < job->tasks.count; id++)
        if (gc_job_task_of(job, id)->state == GC_TASK_RUNNING ||
            gc_job_task_of(job, id)->trial.waits)
            send_failure_to_start(job, id);
}

gc_status gc_job_arrive(gc_job *job, gc_task_id id)
{
    if (job->cannot_start.status) {
        send_failure_to_start(job, id);
        return GC_OK;
    }
    job->network.reach =
        gc_networks_merge(job->network.reach, gc_job_task_of(job, id)->offer.reach);
    gc_networks_update(job);
    if (job->started)
        GC_TRY(gc_networks_place(job, id));
    GC_TRY(set_state(job, id, GC_TASK_RUNNING));
    if (job->started)
        gc_job_send(job, id, (gc_message){.type = GC_MSG_START});
    return start_if_ready(job);
}

static gc_status end_task(gc_job *job, gc_task_id id, gc_task_state state)
{
    gc_task_state before = gc_job_task_state(job, id);
    if (before == GC_TASK_UNKNOWN || gc_job_has_ended(before))
        return GC_OK;
    GC_TRY(set_state(job, id, state));
    gc_job_task *task = gc_job_task_of(job, id);
    while (task->memberships.count)
        GC_TRY(gc_closing_depart(task->memberships.items[task->memberships.count - 1], state));
    release_task(task);
    gc_networks_vacate(job, id);

    if (!job->started && !job->cannot_start.status && !may_start_short(job))
        give_up_start(job,
                      gc_fail(GC_ERR_MEMBERSHIP, "task %d ended before the job could start", id));
    GC_TRY(gc_trials_task_ended(job, id));
    return start_if_ready(job);
}

gc_status gc_job_lose(gc_job *job, gc_task_id task, gc_task_state state)
{
    if (gc_job_task_state(job, task) == GC_TASK_RUNNING)
        gc_log(GC_LOG_WARNING, "task %d %s", task, state == GC_TASK_DEAD ? "died" : "is evicted");
    return end_task(job, task, state);
}

gc_status gc_job_process_ended(gc_job *job, gc_task_id task)
{
    if (gc_job_task_state(job, task) != GC_TASK_EXPECTED || gc_job_task_of(job, task)->connected)
        return GC_OK;
    return end_task(job, task, GC_TASK_DEAD);
}

void gc_job_cannot_accept(gc_job *job)
{
    if (job->started || job->cannot_start.status)
        return;
    int present = 0;
    for (int id = 0; id < job->tasks.count; id++) {
        const gc_job_task *task = gc_job_task_of(job, id);
        present += task->connected || gc_job_has_ended(task->state);
    }
    if (present < job->config.min_size)
        give_up_start(job, GC_ERR_DRIVER);
}

/* What follows from an error may reach a task by any path, so all hear of the error itself. */
static void relay_error(gc_job *job, gc_task_id sender, const char *text, gc_time now)
{
    gc_log(GC_LOG_WARNING, "task %d failed: %s", sender, text);
    if (!job->started && !job->cannot_start.status && !may_start_short(job))
        give_up_start(job, gc_fail(GC_ERR_MEMBERSHIP,
                                   "task %d failed before the job could start: %s", sender, text));
    if (now - job->errors_since >= GC_SECOND) {
        job->errors_since = now;
        job->errors_relayed = 0;
    }
    if (job->errors_relayed == ERRORS_PER_SECOND)
        return;
    job->errors_relayed++;
    gc_message error = {.type = GC_MSG_PEER_ERROR, .task = sender};
    for (int id = 0; id < job->tasks.count; id++)
        if (gc_job_task_of(job, id)->state == GC_TASK_RUNNING)
            gc_job_send(job, id, gc_message_with_text(error, text));
}

/* A task's wait has run out. If it waited for an elastic job to start, the job now does. */
static gc_status name_absent(gc_job *job, gc_task_id requester, const gc_message *message)
{
    gc_name_list names = {0};
    const gc_job_member *member = gc_member_find(job, requester, message->group);
    if (member && member->group->epoch == message->epoch) {
        bool update = message->value == GC_SYNC_UPDATE;
        gc_closing_name_absent(member->group, update ? GC_MARK_UPDATING : GC_MARK_VOTED, &names);
    } else if (gc_job_task_of(job, requester)->trial.waits) {
        strcpy(names.text, "the outcome of the trial of its host's network");
    } else if (!job->started && may_start_short(job) && job->config.min_size == job->config.size) {
        GC_TRY(start(job));
    } else if (!job->started && !job->cannot_start.status) {
        for (int id = 0; id < job->config.size; id++)
            if (gc_job_task_of(job, id)->state == GC_TASK_EXPECTED)
                gc_name_list_add(&names, -1, id, "");
        /* The requester is about to end, and the others would blame it rather than the absent. */
        if (!may_start_short(job)) {
            give_up_start(job,
                          gc_fail(GC_ERR_TIMEOUT,
                                  "task %d waited %g s for the job to start: %s did not arrive",
                                  requester, gc_seconds((gc_time)message->step),
                                  gc_name_list_finish(&names)));
            return GC_OK;
        }
    }
    gc_message reply = {.type = GC_MSG_REPLY, .call = message->call};
    gc_job_send(job, requester, gc_message_with_text(reply, gc_name_list_finish(&names)));
    return GC_OK;
}

static gc_status receive_for_group(gc_job *job, gc_task_id task, const gc_message *message,
                                   gc_time now)
{
    gc_job_member *member = gc_member_find(job, task, message->group);
    bool active = member && member->entered && member->rank >= 0 && !member->marks[GC_MARK_GONE];
    /* The epoch can have moved on under a task whose update timed out. */
    if (active && message->type == GC_MSG_LEAVE && message->epoch != member->group->epoch)
        return gc_closing_receive(member,
                                  &(gc_message){.type = GC_MSG_LEAVE, .call = message->call});
    if (!active || message->epoch != member->group->epoch) {
        if (message->call && message->type != GC_MSG_REPORT)
            gc_job_refuse(job, task, message->call,
                          gc_fail(GC_ERR_MEMBERSHIP, "the epoch is over; call gc_group_update()"));
        return GC_OK;
    }
    if (gc_message_has_history(message))
        GC_TRY(gc_diagnosis_compare(member, message));
    switch (message->type) {
    case GC_MSG_STALLED:
    case GC_MSG_BROKEN:
    case GC_MSG_REPORT:
        gc_diagnosis_receive(member, message, now);
        return GC_OK;
    case GC_MSG_SPLIT:
        return gc_subgroups_receive(member, message);
    case GC_MSG_PUBLISH:
    case GC_MSG_RESOLVE:
        return gc_directory_receive_for_group(member, message);
    case GC_MSG_DECLARE:
    case GC_MSG_FETCH:
        return gc_catalogue_receive(member, message);
    default:
        return gc_closing_receive(member, message);
    }
}

static gc_status out_of_turn(gc_task_id task, const gc_message *message)
{
    return gc_fail(GC_ERR_FORMAT, "task %d sent a message of type %u out of turn", task,
                   message->type);
}

gc_status gc_job_receive(gc_job *job, gc_task_id task, const gc_message *message, gc_time now)
{
    gc_task_state state = gc_job_task_state(job, task);
    if (message->type == GC_MSG_HEARTBEAT || gc_job_has_ended(state))
        return GC_OK;
    if (message->type == GC_MSG_ERROR) {
        relay_error(job, task, message->body, now);
        return GC_OK;
    }
    if (message->type == GC_MSG_TRIAL_ADDRESS || message->type == GC_MSG_TRIED)
        return gc_trials_receive(job, task, message);
    if (state == GC_TASK_EXPECTED && message->type == GC_MSG_READY)
        return gc_trials_ready(job, task);
    /* A task that waits for a trial may run out of time. */
    if (state == GC_TASK_EXPECTED &&
        !(message->type == GC_MSG_ASK_ABSENT && gc_job_task_of(job, task)->trial.waits))
        return out_of_turn(task, message);

    gc_message reply = {.type = GC_MSG_REPLY, .call = message->call};
    switch (message->type) {
    case GC_MSG_GOODBYE:
        if (gc_job_task_of(job, task)->left_in_mismatch)
            gc_job_refuse(job, task, message->call, gc_job_outcome(job));
        else
            gc_job_send(job, task, reply);
        return end_task(job, task, GC_TASK_LEFT);
    case GC_MSG_ASK_STATE:
        reply.value = gc_job_task_state(job, message->task);
        gc_job_send(job, task, reply);
        return GC_OK;
    case GC_MSG_SUBSCRIBE:
        return gc_events_subscribe(job, task, message);
    case GC_MSG_ASK_ABSENT:
        return name_absent(job, task, message);
    default:
        break;
    }
    if (!job->started || message->type < GC_MSG_ENTER || message->type >= GC_MSG_CHALLENGE)
        return out_of_turn(task, message);
    if (message->type == GC_MSG_ENTER)
        return gc_groups_enter(job, task, message);
    if (message->type == GC_MSG_SUSPECT &&
        (gc_trials_suspect(job, task, message, now) || message->value))
        return GC_OK;
    if (message->type == GC_MSG_SUSPECT || message->type == GC_MSG_CHECKED)
        return gc_cuts_receive(job, task, message, now);
    if (message->group == GC_NO_GROUP)
        return gc_directory_receive_for_task(job, task, message);
    return receive_for_group(job, task, message, now);
}

bool gc_job_has_timers(const gc_job *job)
{
    return job->diagnosing;
}

gc_time gc_job_tick(gc_job *job, gc_time now)
{
    gc_time next = GC_FOREVER;
    if (!job->diagnosing)
        return next;
    next = gc_cuts_tick(job, now);
    gc_job_group *group;
    LIST_FOREACH (group, &job->groups, link) {
        gc_time due = gc_diagnosis_tick(group, now);
        next = due < next ? due : next;
    }
    job->diagnosing = next != GC_FOREVER;
    return next;
}
