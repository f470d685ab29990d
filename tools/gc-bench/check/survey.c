/*
 * Pairs first only connect, many rounds at once, so that the unreachable ones share one timeout.
 * The others are then measured a round at a time. A pair's first end sends the result.
 */
#include "survey.h"

#include "notes.h"
#include "pair.h"

#include <stdlib.h>
#include <string.h>

enum {
    CONTACTS_AT_ONCE = 16 /* For one task; each takes two threads and two fabric endpoints. */
};

/* This task's part in one round. */
typedef struct turn {
    bool plays, is_first;
    gc_task_id ends[2];
    contact attempt;
    pair_result result;
} turn;

typedef struct survey {
    gc_task *task;
    const census *taken;
    double timeout;
    gc_group *all; /* The tasks that measure. It only meets, at the driver. */
    turn *turns;
    void *buffer;
    findings *found; /* NULL but at the reporter. */
    int *starts;     /* There, the first of each round's pairs. */
} survey;

static bool both_connect(const pair_figures *figures)
{
    return figures->connects[0] && figures->connects[1];
}

static void find_own_turns(survey *self)
{
    const census *taken = self->taken;
    for (int round = 0, ends[2]; round < taken->plan.rounds; round++)
        if (round_robin_pair(&taken->plan, round, taken->host, ends))
            self->turns[round] = (turn){.plays = ends[0] == taken->own || ends[1] == taken->own,
                                        .is_first = ends[0] == taken->own,
                                        .ends = {taken->tasks[ends[0]], taken->tasks[ends[1]]}};
}

static bool list_pairs(survey *self)
{
    const round_robin *plan = &self->taken->plan;
    findings *found = self->found;
    found->pairs = calloc((size_t)plan->rounds * (plan->hosts / 2), sizeof *found->pairs);
    self->starts = calloc(plan->rounds + 1, sizeof *self->starts);
    if (!found->pairs || !self->starts)
        return false;
    for (int round = 0; round < plan->rounds; round++) {
        for (int host = 0, ends[2]; host < plan->hosts; host++)
            if (round_robin_pair(plan, round, host, ends) && ends[0] >= plan->first[host])
                found->pairs[found->pair_count++] = (pair_finding){.ends = {ends[0], ends[1]}};
        self->starts[round + 1] = found->pair_count;
    }
    return true;
}

static gc_status send_result(const survey *self, const turn *own)
{
    if (!own->is_first || self->found)
        return GC_OK;
    return note_send(self->task, self->taken->reporter, &own->result, sizeof own->result);
}

static gc_status record_failure(const survey *self, pair_finding *pair, const char *cause)
{
    pair->verdict = VERDICT_UNREACHABLE;
    for (int side = 0; side < 2; side++) {
        gc_task_state state;
        gc_status status =
            gc_task_peer_state(self->task, self->taken->tasks[pair->ends[side]], &state);
        if (status != GC_OK)
            return status;
        if (state != GC_TASK_RUNNING)
            pair->verdict = VERDICT_LOST;
    }
    if (pair->verdict == VERDICT_UNREACHABLE && !(pair->cause = strdup(cause)))
        return gc_set_error(GC_ERR_NOMEM, "out of memory");
    return GC_OK;
}

/* At the reporter, takes the results of the round's pairs that have not failed before. */
static gc_status collect_results(const survey *self, int round)
{
    gc_status status = GC_OK;
    if (!self->found)
        return status;
    for (int i = self->starts[round]; i < self->starts[round + 1] && status == GC_OK; i++) {
        pair_finding *pair = &self->found->pairs[i];
        if (pair->verdict != VERDICT_OK)
            continue;
        pair_result result = self->turns[round].result;
        if (pair->ends[0] != self->taken->own)
            status = note_receive(self->task, self->taken->tasks[pair->ends[0]], PATIENCE, &result,
                                  sizeof result);
        if (status == GC_ERR_MEMBERSHIP) {
            pair->verdict = VERDICT_LOST;
            status = GC_OK;
        } else if (status == GC_OK) {
            pair->figures = result.figures;
            if (result.cause[0])
                status = record_failure(self, pair, result.cause);
        }
    }
    return status;
}

static gc_status connect_rounds(survey *self, int first, int end)
{
    gc_status status = agree_within(self->all, PATIENCE, true, NULL);
    int started = first;
    for (; started < end && status == GC_OK; started++) {
        turn *own = &self->turns[started];
        if (own->plays)
            status = contact_start(self->task, own->ends, self->timeout, &own->attempt);
    }
    for (turn *own = &self->turns[first]; own < &self->turns[started]; own++) {
        gc_status finished = own->plays ? contact_finish(&own->attempt, &own->result) : GC_OK;
        if (status == GC_OK)
            status = finished == GC_OK ? send_result(self, own) : finished;
    }
    for (int round = first; round < end && status == GC_OK; round++)
        status = collect_results(self, round);
    return status;
}

static gc_status measure_round(survey *self, int round)
{
    turn *own = &self->turns[round];
    gc_status status = agree_within(self->all, PATIENCE, true, NULL);
    if (status == GC_OK && both_connect(&own->result.figures)) {
        status = pair_measure(self->task, own->ends, self->timeout, self->buffer, &own->result);
        if (status == GC_OK)
            status = send_result(self, own);
    }
    return status == GC_OK ? collect_results(self, round) : status;
}

static gc_status run_rounds(survey *self)
{
    const census *taken = self->taken;
    gc_group_spec spec = {.struct_size = sizeof spec,
                          .name = "survey",
                          .members = taken->tasks,
                          .member_count = taken->endpoints};
    gc_status status = gc_task_create_group(self->task, &spec, &self->all);
    int rounds = taken->plan.rounds, batch = CONTACTS_AT_ONCE * taken->plan.fewest;
    for (int first = 0; first < rounds && status == GC_OK; first += batch)
        status = connect_rounds(self, first, first + batch < rounds ? first + batch : rounds);
    for (int round = 0; round < rounds && status == GC_OK; round++)
        status = measure_round(self, round);
    return status;
}

gc_status survey_run(gc_task *task, const census *taken, double timeout, findings *found)
{
    if (taken->plan.rounds == 0)
        return GC_OK;
    survey self = {.task = task,
                   .taken = taken,
                   .timeout = timeout,
                   .turns = calloc(taken->plan.rounds, sizeof *self.turns),
                   .buffer = malloc(PAIR_BUFFER_BYTES),
                   .found = gc_task_self(task) == taken->reporter ? found : NULL};
    gc_status status;
    if (self.turns && self.buffer && (!self.found || list_pairs(&self))) {
        memset(self.buffer, 1, PAIR_BUFFER_BYTES); /* Page faults are no part of the network. */
        find_own_turns(&self);
        status = run_rounds(&self);
    } else {
        status = gc_set_error(GC_ERR_NOMEM, "out of memory");
    }
    free(self.turns);
    free(self.buffer);
    free(self.starts);
    return status;
}
