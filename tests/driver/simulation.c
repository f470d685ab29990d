/* One driver that never fails: the clock, and the order in which things happen. */
#include "driver/invariants.h"
#include "driver/program.h"
#include "driver/tasks.h"

enum {
    TURNS = 600
};

static bool deliver_all(void)
{
    bool any = false;
    for (bool moved = true; moved; any |= moved) {
        moved = false;
        for (task *each = run.tasks; each < run.tasks + MOST_TASKS; each++)
            while (deliver_up(each, run.now) || deliver_down(each))
                moved = true;
    }
    return any;
}

static void start_process(task *self)
{
    gc_task_id id = self->id, given;
    if (id >= run.config.size && (!run.config.elastic || self[-1].phase == UNBORN ||
                                  gc_job_task_state(run.job, id - 1) == GC_TASK_UNKNOWN))
        return;
    /* Reserving goes through the first tasks' ids before it makes new ones. */
    while (gc_job_task_state(run.job, id) == GC_TASK_UNKNOWN)
        require(gc_job_reserve(run.job, &given) == GC_OK);
    if (gc_job_admit(run.job, &(gc_placement){.host = draw(3)}, 0, &id) != GC_OK) {
        require(!run.config.elastic);
        self->phase = ENDED;
        return;
    }
    begin_program(self);
}

static void end_process(task *self, gc_task_state state)
{
    end_program(self);
    line_push(&self->up, (gc_message){.value = state});
}

static bool step(task *self, bool winding_down)
{
    bool moved = step_program(self, winding_down);
    if (moved && self->phase == ENDED)
        end_process(self, GC_TASK_DEAD);
    return moved;
}

static void suffer(task *self)
{
    if (self->phase == UNBORN && self->id < run.config.size) {
        self->phase = ENDED;
        require(gc_job_process_ended(run.job, self->id) == GC_OK);
    } else if (self->phase != UNBORN && self->phase != ENDED && !program_suffer(self)) {
        end_process(self, draw(2) ? GC_TASK_DEAD : GC_TASK_EVICTED);
        run.totals->losses++;
    }
}

static void take_turn(void)
{
    task *self = &run.tasks[draw(MOST_TASKS)];
    if (draw(4 * run.mishap_odds) == 0 || (self->phase == CALLING && draw(run.mishap_odds) == 0))
        suffer(self);
    else if (self->phase == UNBORN && (self->id < run.config.size || draw(8) == 0))
        start_process(self);
    for (int left = draw(4); left && deliver_down(self); left--)
        continue;
    for (int left = draw(5); left; left--)
        step(self, false);
    for (int left = draw(4); left && deliver_up(self, run.now); left--)
        continue;
    run.now += 5 * GC_MILLISECOND;
    gc_job_tick(run.job, run.now);
    if (draw(50) == 0) {
        deliver_all();
        for (const task *each = run.tasks; each < run.tasks + MOST_TASKS; each++)
            check_quiescent(each);
    }
}

/* With no further mishap, and no task's timeout to help, every task must get to its end. */
static void wind_down(void)
{
    for (bool moved = true; moved;) {
        run.now += 50 * GC_MILLISECOND;
        gc_job_tick(run.job, run.now);
        moved = deliver_all() || gc_job_tick(run.job, run.now) != GC_FOREVER;
        for (task *each = run.tasks; each < run.tasks + MOST_TASKS; each++) {
            if (each->phase == UNBORN && each->id < run.config.size) {
                start_process(each);
                moved = true;
            }
            moved |= step(each, true);
        }
    }
}

void simulate(unsigned seed, simulation_totals *totals)
{
    begin_run(seed, totals);
    for (int turn = 0; turn < TURNS; turn++)
        take_turn();
    wind_down();
    check_outcome();
    gc_job_free(run.job);
}
