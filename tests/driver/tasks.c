#include "driver/tasks.h"

#include "driver/invariants.h"
#include "driver/program.h"

simulation run;

void line_push(line *to, gc_message message)
{
    require(to->end - to->first < LINE_DEPTH);
    void *body = message.body_size ? malloc(message.body_size) : NULL;
    message.body = body ? memcpy(body, message.body, message.body_size) : NULL;
    to->messages[to->end++ % LINE_DEPTH] = message;
}

bool line_pop(line *from, gc_message *message)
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
    line_push(&run.tasks[id].down, *message);
}

static bool send_up(void *self, const gc_message *message)
{
    note_sent_up(self, message);
    line_push(&((task *)self)->up, *message);
    if (run.submit)
        run.submit(self, message);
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

bool deliver_up(task *self, gc_time now)
{
    gc_message message;
    if (!line_pop(&self->up, &message))
        return false;
    note_delivered_up(self, &message);
    require((message.type ? gc_job_receive(run.job, self->id, &message, now)
                          : gc_job_lose(run.job, self->id, message.value)) == GC_OK);
    /* A leaver waits for no other member, unless it asks to. */
    if (message.type == GC_MSG_LEAVE && message.group == WORLD)
        require(message.value & GC_STOP_AWAITS_DRAIN || self->leave_answered);
    free((void *)message.body);
    return true;
}

bool deliver_down(task *self)
{
    gc_message message;
    if (!line_pop(&self->down, &message))
        return false;
    if (self->phase != ENDED) {
        require(gc_job_view_receive(&self->job, &message, run.now) == GC_OK);
        check_received(self, &message);
    }
    free((void *)message.body);
    return true;
}

void begin_program(task *self)
{
    self->phase = STARTING;
    gc_job_view_init(&self->job, self->id,
                     &(gc_view_outputs){send_up, on_failure, on_interrupt, self});
    gc_group_view_init(&self->world, &self->job, self);
    gc_job_view_send(&self->job, (gc_message){.type = GC_MSG_READY});
}

void end_program(task *self)
{
    self->phase = ENDED;
    if (self->has_subgroup)
        gc_group_view_release(&self->subgroup);
    gc_group_view_release(&self->world);
}

bool step_program(task *self, bool winding_down)
{
    if (self->phase == UNBORN || self->phase == ENDED)
        return false;
    int sent = self->up.end;
    gc_job_view_tick(&self->job, run.now);
    return self->up.end != sent || program_step(self, winding_down);
}

void begin_run(unsigned seed, simulation_totals *totals)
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
                                 .event = note_driver_event,
                                 .heartbeat_timeout = GC_SECOND};
    require(gc_job_create(&run.config, &run.job) == GC_OK);
    run.model = (gc_wire_operator){.name = "model", .kind = GC_BROADCAST, .root = draw(size)};
    require(gc_job_add_operator(run.job, "world", &run.model) == GC_OK);
}
