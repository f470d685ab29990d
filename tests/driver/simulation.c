/* The connections, the clock, and the order in which things happen. */
#include "driver/invariants.h"
#include "driver/program.h"

enum {
    TURNS = 600
};

simulation run;

static void push(line *to, gc_message message)
{
    require(to->end - to->first < LINE_DEPTH);
    void *body = message.body_size ? malloc(message.body_size) : NULL;
    message.body = body ? memcpy(body, message.body, message.body_size) : NULL;
    to->messages[to->end++ % LINE_DEPTH] = message;
}

static bool pop(line *from, gc_message *message)
{
    if (from->first == from->end)
        return false;
    *message = from->messages[from->first++ % LINE_DEPTH];
    return true;
}

static void send_down(void *context, gc_task_id id, const gc_message *message)
{
    (void)context;
    note_sent_down(&run.tasks[id], message);
    push(&run.tasks[id].down, *message);
}

static bool send_up(void *self, const gc_message *message)
{
    note_sent_up(self, message);
    push(&((task *)self)->up, *message);
    return true;
}

/* Only the driver fails a simulated task. */
static void on_failure(void *self, const gc_failure *failure, bool tell_driver)
{
    (void)self;
    require(failure->status == GC_ERR_MEMBERSHIP && !tell_driver);
}

static void on_interrupt(void *self)
{
    (void)self;
}

static bool deliver_up(task *self)
{
    gc_message message;
    if (!pop(&self->up, &message))
        return false;
    note_delivered_up(self, &message);
    require((message.type ? gc_job_receive(run.job, self->id, &message, run.now)
                          : gc_job_lose(run.job, self->id, message.value)) == GC_OK);
    /* A leaver waits for no other member, unless it asks to. */
    if (message.type == GC_MSG_LEAVE && message.group == WORLD)
        require(message.value & GC_STOP_AWAITS_DRAIN || self->leave_answered);
    free((void *)message.body);
    return true;
}

static bool deliver_down(task *self)
{
    gc_message message;
    if (!pop(&self->down, &message))
        return false;
    if (self->phase != ENDED) {
        require(gc_job_view_receive(&self->job, &message, run.now) == GC_OK);
        check_received(self, &message);
    }
    free((void *)message.body);
    return true;
}

static bool deliver_all(void)
{
    bool any = false;
    for (bool moved = true; moved; any |= moved) {
        moved = false;
        for (task *each = run.tasks; each < run.tasks + MOST_TASKS; each++)
            while (deliver_up(each) || deliver_down(each))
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
    self->phase = STARTING;
    gc_job_view_init(&self->job, id, &(gc_view_outputs){send_up, on_failure, on_interrupt, self});
    gc_group_view_init(&self->world, &self->job, self);
    gc_job_view_send(&self->job, (gc_message){.type = GC_MSG_READY});
}

static void end_process(task *self, gc_task_state state)
{
    self->phase = ENDED;
    push(&self->up, (gc_message){.value = state});
    if (self->has_subgroup)
        gc_group_view_release(&self->subgroup);
    gc_group_view_release(&self->world);
}

/* One step of the task's timers or of its program. Returns whether it could do anything. */
static bool step(task *self, bool winding_down)
{
    if (self->phase == UNBORN || self->phase == ENDED)
        return false;
    int sent = self->up.end;
    gc_job_view_tick(&self->job, run.now);
    bool moved = self->up.end != sent || program_step(self, winding_down);
    if (self->phase == ENDED)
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
    for (int left = draw(4); left && deliver_up(self); left--)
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
    memset(&run, 0, sizeof run);
    run.seed = seed;
    memcpy(run.random, &(uint64_t){(seed + 1) * UINT64_C(0x9e3779b97f4a7c15) >> 16},
           sizeof run.random);
    run.totals = totals;
    run.mishap_odds = 10 << draw(4);
    for (gc_task_id id = 0; id < MOST_TASKS; id++) {
        run.tasks[id].id = id;
        run.tasks[id].root = -1;
    }
    int size = 1 + draw(MOST_TASKS * 2 / 3);
    bool elastic = draw(4);
    run.config = (gc_job_config){.size = size,
                                 .min_size = elastic ? 1 + draw(size) : size,
                                 .elastic = elastic,
                                 .send = send_down,
                                 .event = note_driver_event};
    require(gc_job_create(&run.config, &run.job) == GC_OK);
    gc_wire_operator model = {.name = "model", .kind = GC_BROADCAST, .root = draw(size)};
    require(gc_job_add_operator(run.job, "world", &model) == GC_OK);
    for (int turn = 0; turn < TURNS; turn++)
        take_turn();
    wind_down();
    check_outcome();
    gc_job_free(run.job);
}
