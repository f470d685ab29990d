#include "supervisor.h"

#include "clock.h"
#include "signals.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* How long a task's children get to follow it, and the least that tasks get to report a failure. */
static const double MOMENT_SECONDS = 0.5;

typedef enum phase {
    PHASE_RUNNING,
    PHASE_SETTLING,  /* The job is over; at the deadline, tasks get SIGTERM. */
    PHASE_SIGNALLED, /* At the deadline, they are killed. */
    PHASE_OVER
} phase;

typedef struct supervisor {
    job *job;
    roster roster;
    phase phase;
    double deadline;
    int next_slot;
    bool input_is_terminal;
    bool has_lost_majority;
    outcome outcome; /* Set early where the cause is no task's end. */
} supervisor;

static void enter(supervisor *self, phase next, double seconds)
{
    if (self->phase < next) {
        self->phase = next;
        self->deadline = gc_running_time() + seconds;
    }
}

__attribute__((format(printf, 3, 4))) static void give_up(supervisor *self, int status,
                                                          const char *format, ...)
{
    if (!self->outcome.status) {
        self->outcome.status = status;
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(self->outcome.reason, sizeof self->outcome.reason, format, arguments);
        va_end(arguments);
    }
    enter(self, PHASE_SETTLING, 0);
}

/* Only the terminal's foreground group may read it, so task 0 is then in gcrun's own. */
static bool shares_group(const supervisor *self, gc_task_id id)
{
    return id == 0 && self->input_is_terminal;
}

static void signal_task(const supervisor *self, const task_record *task, int number)
{
    if (task->pid)
        kill(shares_group(self, task->id) ? task->pid : -task->pid, number);
}

static void signal_tasks(const supervisor *self, int number, bool from_keyboard)
{
    for (int i = 0; i < self->roster.count; i++)
        if (!(from_keyboard && shares_group(self, self->roster.tasks[i].id)))
            signal_task(self, &self->roster.tasks[i], number);
}

static void ask_tasks_to_end(supervisor *self, int number, bool from_keyboard)
{
    for (int i = 0; i < self->roster.count; i++)
        if (self->roster.tasks[i].pid)
            self->roster.tasks[i].fate = FATE_DISMISSED;
    signal_tasks(self, number, from_keyboard);
    signal_tasks(self, SIGCONT, false);
    enter(self, PHASE_SIGNALLED, self->job->given->grace);
}

static void start_task(supervisor *self, gc_task_id id, int slot, int restarts)
{
    const options *given = self->job->given;
    char tag[32] = "";
    if (given->tag)
        snprintf(tag, sizeof tag, "[%s%d] ", id < 0 ? "+" : "", id < 0 ? self->roster.count : id);
    int outputs[2];
    if (!output_add_task(self->job->output, tag, outputs)) {
        give_up(self, EXIT_FAILURE, "cannot take a task's output: %s", strerror(errno));
        return;
    }
    keeper_request request = {.place = {.id = id, .slot = slot, .restarts = restarts},
                              .takes_input = id == 0,
                              .shares_group = shares_group(self, id)};
    pid_t pid = keeper_start(&self->job->keeper, &request, outputs);
    if (pid < 0 || !roster_add(&self->roster, id, slot, pid))
        give_up(self, errno == ENOENT ? 127 : 126, "cannot run %s: %s", given->command[0],
                strerror(errno));
    close(outputs[0]);
    close(outputs[1]);
}

static void replace_task(supervisor *self, int slot, const char *loss)
{
    gc_task_id id = -1;
    if (self->job->driver && gc_driver_reserve_task(self->job->driver, &id) != GC_OK) {
        give_up(self, EXIT_FAILURE, "%s, and cannot be replaced: %s", loss, gc_last_error());
        return;
    }
    output_say(self->job->output, "%s; task %s%d replaces it (restart %d of %d)", loss,
               id < 0 ? "+" : "", id < 0 ? self->roster.count : id, self->roster.restarts_used,
               self->job->given->restarts);
    start_task(self, id, slot, self->roster.restarts_used);
}

static void take_signals(supervisor *self)
{
    caught_signal caught;
    while (signals_take(self->job->signals, &caught)) {
        if (caught.effect == SIGNAL_PASSES) {
            signal_tasks(self, caught.number, false);
        } else if (caught.effect == SIGNAL_SUSPENDS) {
            signal_tasks(self, SIGTSTP, caught.from_keyboard);
            signals_suspend(caught.number);
            signal_tasks(self, SIGCONT, false);
        } else if (self->outcome.interrupted) {
            /* timeout(1) signals twice at once, but a person who does is out of patience. */
            if (caught.from_keyboard)
                enter(self, PHASE_OVER, 0);
        } else {
            self->outcome.interrupted = true;
            if (self->phase == PHASE_RUNNING)
                self->outcome.status = 128 + caught.number;
            ask_tasks_to_end(self, caught.number, caught.from_keyboard);
        }
    }
}

static void take_events(supervisor *self)
{
    gc_driver_event event = {.struct_size = sizeof event};
    while (self->job->driver && gc_driver_next_event(self->job->driver, 0, &event) == GC_OK) {
        task_record *task = roster_note_state(&self->roster, event.task, event.state);
        if (task)
            task->took_part = event.took_part;
        if (task && event.state == GC_TASK_EVICTED)
            signal_task(self, task, SIGKILL);
        bool lost = event.state == GC_TASK_DEAD || event.state == GC_TASK_EVICTED;
        if (!task && lost && self->job->given->elastic && self->phase == PHASE_RUNNING) {
            char loss[ROSTER_TEXT_BYTES];
            task_record other = {.id = event.task, .serial = -1, .state = event.state};
            other.too_late = gc_driver_task_came_too_late(self->job->driver, event.task);
            roster_describe(&other, loss);
            output_say(self->job->output, "%s", loss);
        }
    }
}

static void take_exit(supervisor *self, pid_t pid, int status)
{
    /* The driver may know of an earlier end, or that this task had left. */
    take_events(self);
    task_record *task = roster_note_exit(&self->roster, pid, status);
    if (!task)
        return;
    if (self->job->driver) {
        gc_driver_task_ended(self->job->driver, task->id);
        task->too_late =
            WIFEXITED(status) && gc_driver_task_came_too_late(self->job->driver, task->id);
    }
    if (task->fate != FATE_LOST || self->phase != PHASE_RUNNING)
        return;

    /* If this was a wrapper, the program under it must not carry on. */
    kill(-pid, SIGKILL);
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGPIPE && output_is_broken(self->job->output)) {
        self->outcome.status = 128 + SIGPIPE;
        enter(self, PHASE_SETTLING, 0);
    } else if (self->job->given->elastic) {
        char loss[ROSTER_TEXT_BYTES];
        roster_describe(task, loss);
        if (roster_take_restart(&self->roster, task))
            replace_task(self, task->slot, loss);
        else
            output_say(self->job->output, "%s", loss);
    }
}

static void dismiss_latecomers(supervisor *self)
{
    for (int i = 0; i < self->roster.count; i++) {
        task_record *task = &self->roster.tasks[i];
        if (task->state == GC_TASK_EXPECTED && task->fate == FATE_RUNNING) {
            task->fate = FATE_DISMISSED;
            signal_task(self, task, SIGKILL);
        }
    }
}

/* Unless it was `replaced`, the tasks here have been told to stop, or are frozen. */
static void outlive_driver(supervisor *self, bool replaced)
{
    if (self->job->given->driver_only)
        give_up(self, EXIT_FAILURE, "%s", gc_last_error());
    else if (replaced)
        output_say(self->job->output, "%s; from now on, only the tasks started here are watched",
                   gc_last_error());
    else
        output_say(self->job->output, "%s", gc_last_error());
    take_events(self);
    gc_driver_free(self->job->driver); /* A task can then take its port. */
    self->job->driver = NULL;
    roster_note_driver_end(&self->roster);
    if (!replaced) {
        self->has_lost_majority = true;
        enter(self, PHASE_SETTLING, fmax(MOMENT_SECONDS, self->job->given->grace / 2));
    }
}

static void end_job_if_over(supervisor *self)
{
    const options *given = self->job->given;
    gc_status over = self->job->driver ? gc_driver_wait(self->job->driver, 0) : GC_OK;
    if (over == GC_ERR_MISMATCH) /* The tasks get to report it first. */
        over = GC_OK;
    if ((over == GC_ERR_DRIVER || over == GC_ERR_EVICTED) && given->failover) {
        outlive_driver(self, over == GC_ERR_EVICTED);
        if (self->phase != PHASE_RUNNING)
            return;
        over = GC_OK;
    }
    if (over != GC_OK && over != GC_ERR_TIMEOUT) {
        give_up(self, EXIT_FAILURE, "%s", gc_last_error());
        return;
    }
    take_events(self);
    if (given->elastic && roster_members_finished(&self->roster))
        dismiss_latecomers(self);

    bool none_left =
        self->next_slot == given->tasks && !self->roster.alive && !self->roster.elsewhere.running;
    bool none_to_come = given->size == given->tasks || over == GC_OK;
    if (none_left && none_to_come)
        enter(self, PHASE_SETTLING, MOMENT_SECONDS);
    else if (roster_is_doomed(&self->roster))
        enter(self, PHASE_SETTLING, fmax(MOMENT_SECONDS, given->grace / 2));
    else if (none_left || (given->failover && self->job->driver))
        /* Neither a failure to start nor the driver's end makes an event. */
        self->deadline = gc_running_time() + MOMENT_SECONDS;
    else
        self->deadline = INFINITY;

    if (none_left && over == GC_OK && !given->tasks && !self->roster.elsewhere.joined)
        give_up(self, EXIT_FAILURE, "the tasks ended before the job could start");
}

static void advance(supervisor *self)
{
    if (self->phase == PHASE_RUNNING)
        end_job_if_over(self);
    if (self->job->keeper.lost) {
        give_up(self, EXIT_FAILURE, "gc-keeper, the tasks' parent process, was killed");
        signal_tasks(self, SIGKILL, false);
        enter(self, PHASE_OVER, 0);
    }
    if (self->phase == PHASE_RUNNING)
        return;

    /* Tasks elsewhere get the moment too: without the driver they could not name the cause. */
    bool awaits_others = self->phase == PHASE_SETTLING && self->roster.elsewhere.running > 0;
    bool is_due = gc_running_time() >= self->deadline;
    if (self->phase == PHASE_SETTLING && is_due && self->roster.alive)
        ask_tasks_to_end(self, SIGTERM, false);
    else if (is_due || (self->job->keeper.idle && !awaits_others))
        enter(self, PHASE_OVER, 0);
}

static void wait_for_news(const supervisor *self)
{
    const job *running = self->job;
    struct pollfd watched[] = {
        {.fd = running->signals, .events = POLLIN},
        {.fd = running->keeper.exits, .events = POLLIN},
        {.fd = running->driver ? gc_driver_event_fd(running->driver) : -1, .events = POLLIN}};
    poll(watched, sizeof watched / sizeof *watched, clock_timeout(self->deadline));
}

outcome supervise(job *running)
{
    supervisor self = {.job = running,
                       .roster = {.given = running->given},
                       .deadline = INFINITY,
                       .input_is_terminal = tcgetpgrp(STDIN_FILENO) > 0};
    while (self.phase != PHASE_OVER) {
        if (self.phase == PHASE_RUNNING && self.next_slot < running->given->tasks) {
            int slot = self.next_slot++;
            start_task(&self, running->driver ? slot : -1, slot, 0);
        } else {
            wait_for_news(&self);
        }
        take_signals(&self);
        take_events(&self);
        pid_t pid;
        for (int status; keeper_next_exit(&running->keeper, &pid, &status);)
            take_exit(&self, pid, status);
        advance(&self);
    }
    if (running->driver && gc_driver_wait(running->driver, 0) == GC_ERR_MISMATCH &&
        !roster_verdict(&self.roster, (char[ROSTER_TEXT_BYTES]){0}))
        give_up(&self, EXIT_FAILURE, "%s", gc_last_error());
    if (!self.outcome.status)
        self.outcome.status = roster_verdict(&self.roster, self.outcome.reason);
    if (self.has_lost_majority)
        give_up(&self, EXIT_FAILURE, "the tasks here were left without a driver");
    int others = running->given->failover ? self.roster.elsewhere.running : 0;
    if (others)
        output_say(running->output, "the tasks started elsewhere are left to carry on");
    self.outcome.job_may_go_on = others || self.roster.driver_ended;
    self.outcome.roster = self.roster;
    return self.outcome;
}
