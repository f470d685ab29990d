#include "roster.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

task_record *roster_add(roster *self, gc_task_id id, int slot, pid_t pid)
{
    task_record *tasks = reallocarray(self->tasks, self->count + 1, sizeof *tasks);
    if (!tasks)
        return NULL;
    self->tasks = tasks;
    tasks[self->count] = (task_record){
        .id = id, .serial = self->count, .slot = slot, .pid = pid, .state = GC_TASK_EXPECTED};
    self->alive++;
    return &tasks[self->count++];
}

static void note_state_elsewhere(roster *self, gc_task_id id, gc_task_state state)
{
    if (state == GC_TASK_RUNNING) {
        self->elsewhere.joined++;
        self->elsewhere.running++;
        return;
    }
    self->elsewhere.running--;
    self->clock++;
    if (state == GC_TASK_LEFT) {
        self->elsewhere.left++;
        if (!self->first_finish)
            self->first_finish = self->clock;
    } else if (!self->elsewhere.first_lost.ended) {
        self->elsewhere.first_lost = (task_record){
            .id = id, .serial = -1, .state = state, .fate = FATE_LOST, .ended = self->clock};
    }
}

task_record *roster_note_state(roster *self, gc_task_id id, gc_task_state state)
{
    const options *given = self->given;
    self->joined += state == GC_TASK_RUNNING;
    self->someone_left |= state == GC_TASK_LEFT;
    for (task_record *task = self->tasks; task < self->tasks + self->count; task++) {
        if (task->id != id)
            continue;
        task->state = state;
        if (state == GC_TASK_RUNNING)
            task->founder =
                id < given->size && (!given->min || given->servers || self->joined <= given->min);
        else if (!task->ended)
            task->ended = ++self->clock;
        return task;
    }
    note_state_elsewhere(self, id, state);
    return NULL;
}

void roster_note_driver_end(roster *self)
{
    self->driver_ended = true;
    memset(&self->elsewhere, 0, sizeof self->elsewhere);
}

task_record *roster_note_exit(roster *self, pid_t pid, int wait_status)
{
    for (task_record *task = self->tasks; task < self->tasks + self->count; task++) {
        if (task->pid != pid)
            continue;
        self->alive--;
        task->pid = 0;
        task->wait_status = wait_status;
        /* The driver's word comes first where there is one: survivors may exit before the cause. */
        if (!task->ended)
            task->ended = ++self->clock;
        if (task->fate == FATE_DISMISSED)
            return task;
        if (wait_status == 0 && task->state != GC_TASK_EVICTED)
            task->fate = FATE_FINISHED;
        else
            task->fate = task->state == GC_TASK_LEFT ? FATE_FAILED : FATE_LOST;
        if (task->fate == FATE_FINISHED && task->state != GC_TASK_EXPECTED &&
            (!self->first_finish || task->ended < self->first_finish))
            self->first_finish = task->ended;
        return task;
    }
    return NULL;
}

static int count_in_job(const roster *self, bool with_servers)
{
    int count = self->elsewhere.running;
    for (const task_record *task = self->tasks; task < self->tasks + self->count; task++)
        count += task->pid && task->state == GC_TASK_RUNNING &&
                 (with_servers || !options_is_server(self->given, task->slot));
    return count;
}

bool roster_members_finished(const roster *self)
{
    return self->first_finish && !self->driver_ended && count_in_job(self, true) == 0;
}

/* A store with one copy would turn a new server away. */
static bool is_replaceable(const roster *self, const task_record *task)
{
    const char *copies = getenv("GC_KVSTORE_COPIES");
    return !options_is_server(self->given, task->slot) || (copies && strtol(copies, NULL, 10) == 2);
}

bool roster_take_restart(roster *self, task_record *task)
{
    if (task->fate != FATE_LOST || task->too_late || !is_replaceable(self, task) ||
        self->restarts_used == self->given->restarts || roster_members_finished(self))
        return false;
    self->restarts_used++;
    task->replaced = true;
    task->was_last = task->state != GC_TASK_EXPECTED &&
                     count_in_job(self, options_is_server(self->given, task->slot)) == 0;
    return true;
}

/*
 * A task that the members finished without gets an error, which is no failure of the job. It hears
 * as soon as they are out of the group, and so may exit before they leave the job.
 */
static bool came_too_late(const roster *self, const task_record *task)
{
    if (task->fate == FATE_FAILED && task->took_part)
        return false;
    return self->given->elastic && !task->founder && self->first_finish &&
           (WIFEXITED(task->wait_status) || task->ended > self->first_finish);
}

static bool is_failure(const roster *self, const task_record *task)
{
    return (task->fate == FATE_LOST || task->fate == FATE_FAILED) && !task->replaced &&
           !came_too_late(self, task);
}

/* Whether the last server in the task's slot was a replacement that found nothing to take up. */
static bool was_replaced_in_vain(const roster *self, const task_record *task)
{
    if (!task->replaced || !options_is_server(self->given, task->slot))
        return false;
    const task_record *last = self->tasks + self->count - 1;
    while (last->slot != task->slot)
        last--;
    return last->fate != FATE_FINISHED && (last->fate != FATE_DISMISSED || !last->took_part);
}

/* The loss of the last member stays the cause if its replacement fails for want of a group. */
static bool is_cause(const roster *self, const task_record *task, bool survivors_only)
{
    /* A server that the store turned away is no failure of workers that did without it. */
    bool is_late_server = options_is_server(self->given, task->slot) && !task->founder;
    if (survivors_only)
        return task->fate == FATE_FAILED && is_failure(self, task) && !is_late_server;
    return task->was_last || was_replaced_in_vain(self, task) || is_failure(self, task);
}

static const task_record *first_failure(const roster *self, bool survivors_only)
{
    const task_record *first = &self->elsewhere.first_lost;
    if (!first->ended || survivors_only)
        first = NULL;
    for (const task_record *task = self->tasks; task < self->tasks + self->count; task++)
        if (is_cause(self, task, survivors_only) && (!first || task->ended < first->ended))
            first = task;
    return first;
}

static int minimum(const roster *self)
{
    return self->given->min && !self->driver_ended ? self->given->min : 1;
}

/* Only the statuses of the tasks still alive will tell whether it came too late. */
static bool may_be_too_late(const roster *self, const task_record *task)
{
    return !task->founder && self->alive > 0 && (task->too_late || self->someone_left);
}

/* Servers finish once the last worker has gone, which turns that one's replacement away. */
static bool was_turned_away(const roster *self, const task_record *task)
{
    return self->given->servers && !task->founder && !task->pid && !task->took_part &&
           task->fate != FATE_FINISHED;
}

/* Those that have finished count, and so do those that are yet to come. */
static int count_remaining(const roster *self)
{
    const options *given = self->given;
    int awaited = self->driver_ended ? 0 : given->size - given->tasks - self->elsewhere.joined;
    int remaining = self->elsewhere.running + self->elsewhere.left + (awaited > 0 ? awaited : 0);
    remaining += given->tasks + self->restarts_used - self->count;
    for (const task_record *task = self->tasks; task < self->tasks + self->count; task++)
        remaining += !task->replaced && !options_is_server(given, task->slot) &&
                     !was_turned_away(self, task) &&
                     (!is_failure(self, task) || may_be_too_late(self, task));
    return remaining;
}

bool roster_is_doomed(const roster *self)
{
    return first_failure(self, false) &&
           (!self->given->elastic || count_remaining(self) < minimum(self));
}

void roster_describe(const task_record *task, char *text)
{
    int used = task->id >= 0 ? sprintf(text, "task %d", task->id)
                             : sprintf(text, "task +%d", task->serial);
    size_t room = ROSTER_TEXT_BYTES - used;
    int status = task->wait_status;
    if (task->state == GC_TASK_EVICTED)
        snprintf(text + used, room, " was evicted: it was frozen or cut off");
    else if (task->too_late)
        snprintf(text + used, room, " came too late: no member was left to admit it");
    else if (task->serial < 0)
        snprintf(text + used, room, ", started elsewhere, ended without leaving the job");
    else if (WIFSIGNALED(status))
        snprintf(text + used, room, " was killed by signal %d (%s)", WTERMSIG(status),
                 strsignal(WTERMSIG(status)));
    else
        snprintf(text + used, room, " exited with status %d", WEXITSTATUS(status));
}

/* A task that exits with 0 while others need it is the cause of their errors. */
static const task_record *find_deserter(const roster *self, const task_record *failure)
{
    for (const task_record *task = self->tasks; task < self->tasks + self->count; task++)
        if (task->fate == FATE_FINISHED && task->state == GC_TASK_DEAD &&
            task->ended < failure->ended)
            return task;
    return NULL;
}

int roster_verdict(const roster *self, char *text)
{
    bool doomed = roster_is_doomed(self);
    const task_record *cause = first_failure(self, !doomed);
    text[0] = '\0';
    if (!cause)
        return 0;

    roster_describe(cause, text);
    size_t used = strlen(text);
    const task_record *deserter = find_deserter(self, cause);
    if (self->given->elastic && doomed)
        snprintf(text + used, ROSTER_TEXT_BYTES - used,
                 ", and the job fell below its minimum size of %d", minimum(self));
    else if (deserter)
        snprintf(text + used, ROSTER_TEXT_BYTES - used,
                 ", after task %d had exited without gc_task_leave()", deserter->id);

    if (WIFSIGNALED(cause->wait_status))
        return 128 + WTERMSIG(cause->wait_status);
    return cause->wait_status ? WEXITSTATUS(cause->wait_status) : EXIT_FAILURE;
}
