/* A replicated driver: its processes' lives, their clocks, and the order in which things happen. */
#include "driver/cluster.h"
#include "driver/program.h"
#include "driver/tasks.h"

enum {
    TURNS = 250,
    MOST_TURNS = 20000
};

simulated_cluster cluster;

static void submit(const task *self, const gc_message *message)
{
    process *own = process_of(self->id);
    gc_node_submit(&own->node, message);
    own->due = 0;
}

static void prepare_node(process *self)
{
    self->node = (gc_node){.io = links_io(self), .timeout = HEARTBEAT_TIMEOUT, .now = self->clock};
}

void exit_process(process *self)
{
    task *program = self->id < 0 ? NULL : &run.tasks[self->id];
    if (program && program->phase != UNBORN && program->phase != ENDED)
        end_program(program);
    if (program)
        program->phase = ENDED;
    /* Several such delays in a row could outlast a lease as short as this one. */
    self->swallows_call = draw(4) == 0 && (!cluster.gentle || self->node.leader);
    links_close_all(self);
    gc_node_release(&self->node);
    self->life = EXITED;
}

static process *find_any_leader(void)
{
    for (int i = 0, first = draw(MOST_PROCESSES); i < MOST_PROCESSES; i++) {
        process *each = &cluster.processes[(first + i) % MOST_PROCESSES];
        if (each->node.leader && each->node.leader->established && !is_paused(each) &&
            !each->node.failure.status)
            return each;
    }
    return NULL;
}

static gc_status command(process *leader, gc_message message)
{
    leader->node.now = leader->clock;
    leader->due = 0;
    return gc_node_command(&leader->node, &message, &(gc_task_id){0});
}

static void start_process(process *self)
{
    process *leader = find_any_leader();
    if (!leader || (self->id >= run.config.size && !run.config.elastic))
        return;
    while (gc_job_task_state(leader->node.replica->job, self->id) == GC_TASK_UNKNOWN)
        require(command(leader, (gc_message){.type = GC_MSG_RESERVE}) == GC_OK);
    self->life = JOINING;
    prepare_node(self);
    links_join(self, leader, 0);
}

/* As a launcher does, for a task that ended before it was admitted. */
static void report_end(const process *self)
{
    process *leader = find_any_leader();
    if (leader && gc_job_task_state(leader->node.replica->job, self->id) == GC_TASK_EXPECTED)
        command(leader, (gc_message){.type = GC_MSG_PROCESS_ENDED, .task = self->id});
}

/* Fills the driver's directory and its suspicions, which a successor must have too. */
static void ask_about_peer(task *program)
{
    static const gc_message_type types[] = {GC_MSG_PUBLISH, GC_MSG_RESOLVE, GC_MSG_WATCH,
                                            GC_MSG_SUSPECT};
    const gc_roster *roster = &program->world.members.roster;
    int rank = draw(roster->size);
    gc_message message = {.type = types[draw(4)], .task = roster->tasks[rank], .value = rank};
    if (message.type == GC_MSG_PUBLISH) {
        message.body = &run.now;
        message.body_size = sizeof run.now;
    }
    if (message.type != GC_MSG_WATCH && draw(2))
        message = gc_group_view_address(&program->world, message);
    gc_job_view_send(&program->job, message);
}

static void run_program(process *self, bool winding_down)
{
    task *program = &run.tasks[self->id];
    if (program->phase == ENDED) {
        bool answered =
            program->announced == GC_TASK_LEFT && program->down.first == program->down.end;
        bool may_go = !cluster.gentle || cluster.ending || cluster_is_calm();
        if (answered && may_go && gc_node_is_idle(&self->node))
            exit_process(self);
        return;
    }
    if (!winding_down && draw(4 * run.mishap_odds) == 0)
        program_suffer(program);
    if (!winding_down && program->phase == IDLE && draw(3) == 0)
        ask_about_peer(program);
    for (int left = draw(4); left && step_program(program, winding_down); left--)
        continue;
    if (program->phase == ENDED)
        end_program(program);
}

static void tick(process *self)
{
    self->node.now = self->clock;
    if (!self->node.failure.status && self->clock.running >= self->due)
        self->due = gc_node_tick(&self->node);
    history_check(self);
    if (!self->node.failure.status)
        return;
    bool is_needed = self->id < 0 || run.tasks[self->id].announced == GC_TASK_RUNNING;
    /* The job could not start, so nothing is promised. */
    cluster.gentle &= self->node.failure.status != GC_ERR_MEMBERSHIP;
    if (cluster.gentle && is_needed && !self->afflicted)
        fail_msg("seed %u: process %d was spared, but %s", run.seed, self->id,
                 self->node.failure.text);
    cluster.totals->outvoted += strstr(self->node.failure.text, "no majority") != NULL;
    exit_process(self);
}

static void serve(process *self, bool winding_down)
{
    bool is_first = self->id < run.config.size;
    if (self->life == NOT_STARTED) {
        if (is_first ? draw(4) == 0
                     : !winding_down && self[-1].life != NOT_STARTED && draw(40) == 0 &&
                           (!cluster.gentle || cluster_is_calm()))
            start_process(self);
    } else if (self->life == EXITED) {
        if (is_first && self->id >= 0 && draw(8) == 0)
            report_end(self);
    } else if (self->life == SERVING && !is_paused(self)) {
        self->node.now = self->clock;
        if (self->id >= 0 && !self->node.failure.status)
            run_program(self, winding_down);
        if (self->life == SERVING)
            tick(self);
    }
}

/* Returns whether any task is left. */
static bool take_turn(bool winding_down)
{
    run.now += TURN;
    for_each_process (each) {
        each->clock.monotonic += TURN / 100 * each->clock_rate;
        each->clock.running += is_paused(each) ? 0 : TURN / 100 * each->clock_rate;
    }
    faults_take_turn(!winding_down);
    cluster.ending |= winding_down && cluster_is_calm();
    if (!winding_down && draw(8) == 0)
        bookings_take_turn(find_any_leader());
    links_deliver();
    bool any = false;
    for_each_process (each) {
        serve(each, winding_down);
        any |= each->id >= 0 && (each->life == JOINING || each->life == SERVING);
    }
    return any;
}

void simulate_failover(unsigned seed, failover_totals *totals)
{
    begin_run(seed, &totals->job);
    run.submit = submit;
    run.mishap_odds *= 2;
    cluster = (simulated_cluster){.totals = totals, .gentle = seed % 2, .hosted = draw(2)};
    for_each_process (each) {
        each->id = (gc_task_id)(each - cluster.processes) - 1;
        each->clock = (gc_instant){(1 + draw(1000)) * GC_SECOND, (1 + draw(1000)) * GC_SECOND};
        each->clock_rate = 96 + draw(9);
    }
    process *driver = process_of(GC_FIRST_DRIVER);
    prepare_node(driver);
    driver->life = SERVING;
    require(gc_node_start_driver(&driver->node, &run.config, true) == GC_OK);
    require(gc_job_add_operator(driver->node.replica->job, "world", &run.model) == GC_OK);

    for (int turn = 0; turn < TURNS; turn++)
        take_turn(false);
    /* With no further fault, and no program's timeout to help, every task must get to its end. */
    for (int turn = 0; take_turn(true); turn++)
        require(turn < MOST_TURNS);

    gc_node_release(&driver->node);
    faults_clear();
    bookings_clear();
    links_clear();
    history_clear();
    gc_job_free(run.job);
}
