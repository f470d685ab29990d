#include "driver/program.h"

#include "driver/invariants.h"
#include "operators/kind.h"

/* All members run one program: allreduces, broadcasts from rank 0, splits and agreements. */
static int kind_at(const task *self, uint64_t place)
{
    static const int kinds[] = {GC_KIND_AGREE, GC_BROADCAST,  GC_BROADCAST,
                                GC_ALLREDUCE,  GC_KIND_SPLIT, GC_ALLREDUCE};
    return kinds[(place + self->world.epoch + run.seed) % 6];
}

static void say_goodbye(task *self)
{
    gc_job_view_call(&self->job, (gc_message){.type = GC_MSG_GOODBYE}, &self->rpc);
    self->phase = ENDED;
}

static void enter(task *self)
{
    gc_wire_group spec = {.name = "world"};
    if (draw(2))
        gc_job_view_send(&self->job, (gc_message){.type = GC_MSG_SUBSCRIBE});
    gc_group_view_enter(
        &self->world, (gc_message){.type = GC_MSG_ENTER, .body = &spec, .body_size = sizeof spec});
    self->phase = ENTERING;
}

static void adopt(task *self)
{
    gc_group_view *world = &self->world;
    require(self->phase == ENTERING || world->epoch == world->members.change.epoch + 1);
    require(gc_group_view_adopt(world) == GC_OK);
    check_epoch(self);
    self->step = draw(4) ? world->members.change.step : self->step;
    gc_wire_operator wanted = {.name = "model"};
    gc_message fetch = {.type = GC_MSG_FETCH, .body = &wanted, .body_size = sizeof wanted};
    gc_job_view_call(&self->job, gc_group_view_address(world, fetch), &self->rpc);
    self->phase = FETCHING;
}

static void fail_call(task *self)
{
    gc_status status = gc_group_view_raise(&self->world);
    require(status != GC_OK);
    run.mismatch_told |= status == GC_ERR_MISMATCH;
    self->phase = IDLE;
}

static void update(task *self)
{
    note_update(self);
    gc_group_view_update(&self->world, self->step);
    self->phase = UPDATING;
}

static void leave(task *self)
{
    note_stop(self);
    gc_group_view_leave(&self->world, draw(2));
    self->phase = LEAVING;
    run.totals->leaves++;
}

static void vote(task *self)
{
    bool aye = draw(8);
    epoch_of(self)->ayes[self->id] |= (uint64_t)aye << self->verdicts;
    gc_group_view_vote(&self->world, aye);
    self->phase = VOTING;
}

static void begin_split(task *self, int colour, int key)
{
    self->has_subgroup = colour >= 0;
    if (self->has_subgroup)
        gc_group_view_init(&self->subgroup, &self->job, self);
    gc_group_view_split(&self->world, colour, key, self->has_subgroup ? &self->subgroup : NULL);
    self->phase = SPLITTING;
}

/* The task leaves its subgroup at once. */
static void end_split(task *self)
{
    bool made = gc_job_view_end_call(&self->world.rpc) == GC_OK;
    gc_group_view *subgroup = self->has_subgroup ? &self->subgroup : NULL;
    require(!subgroup || made == (subgroup->next_epoch.body != NULL));
    check_split(self, made);
    if (made && subgroup) {
        require(gc_group_view_adopt(subgroup) == GC_OK);
        check_subgroup(self);
        gc_group_view_leave(subgroup, false);
        gc_job_view_end_call(&subgroup->rpc);
    }
    if (subgroup)
        gc_group_view_release(subgroup);
    self->has_subgroup = false;
    self->phase = IDLE;
    if (made)
        gc_epoch_complete_call(&self->world.state);
    else
        fail_call(self);
}

static void begin_call(task *self)
{
    gc_epoch_state *state = &self->world.state;
    uint64_t place = state->started;
    int kind = kind_at(self, place), rank = self->world.members.rank;
    bool strays =
        kind == GC_BROADCAST && rank && place < state->limit && !run.stray && draw(4) == 0;
    bool can_complete =
        gc_epoch_start_call(state, &(gc_signature){.kind = kind, .root = strays ? rank : 0});
    if (kind == GC_KIND_AGREE) {
        gc_epoch_complete_call(state);
        vote(self);
    } else if (!can_complete) {
        self->phase = STUCK;
    } else if (kind == GC_KIND_SPLIT) {
        begin_split(self, colour_of(self->id, place), key_of(self->id, place));
    } else if (strays) {
        run.stray = self;
        run.stray_epoch = self->world.epoch;
        run.stray_place = place;
        gc_epoch_complete_call(state);
    } else {
        self->phase = CALLING;
        epoch_of(self)->started[self->id] = place + 1;
    }
}

/* A broadcast needs its root to have started it, and an allreduce every member. */
static bool finish_call(task *self)
{
    const epoch *shared = epoch_of(self);
    uint64_t place = self->world.state.completed;
    int needed = kind_at(self, place) == GC_BROADCAST ? 1 : shared->size;
    for (int rank = 0; rank < needed; rank++)
        if (shared->started[shared->members[rank]] <= place)
            return false;
    gc_epoch_complete_call(&self->world.state);
    self->step += draw(2);
    self->phase = IDLE;
    return true;
}

static void choose(task *self, bool winding_down)
{
    gc_group_view *world = &self->world;
    int choice = draw(run.mishap_odds);
    bool strayed = self == run.stray && world->epoch == run.stray_epoch &&
                   world->state.completed == run.stray_place + 1;
    bool may_vote = self->verdicts <= MOST_VERDICTS / 2;
    /* It may make no further call in a revoked epoch, and so never see the cause. */
    if (world->state.revoked && draw(3) == 0)
        fail_call(self);
    if (choice == 0 || (winding_down && draw(4) == 0) || (strayed && draw(2))) {
        leave(self);
    } else if (world->state.revoked) {
        draw(3) || !may_vote ? update(self) : vote(self);
    } else if (choice == 1) {
        note_stop(self);
        gc_group_view_break(world, GC_MSG_REJECTED, GC_ERR_INVALID, "bad arguments");
    } else if (choice < 5 || strayed || !may_vote) {
        update(self);
    } else {
        begin_call(self);
    }
}

bool program_step(task *self, bool winding_down)
{
    gc_group_view *world = &self->world;
    phase now = self->phase;
    gc_wire_event event;
    if (draw(4) == 0 && gc_job_view_take_event(&self->job, &event)) {
        check_event(self, event);
    } else if (self->job.failure.status) {
        require(now == STARTING && !run.config.elastic);
        self->phase = ENDED;
    } else if (now == STARTING && self->job.started) {
        enter(self);
    } else if (now == ENTERING && world->denial.status) {
        require(strstr(world->denial.text, "has finished"));
        say_goodbye(self);
    } else if (world->next_epoch.body) {
        adopt(self);
    } else if (now == FETCHING && self->rpc.answered) {
        require(gc_job_view_end_call(&self->rpc) == GC_OK);
        check_root(self, (const gc_wire_operator *)self->rpc.body);
        self->phase = IDLE;
    } else if (now == IDLE) {
        choose(self, winding_down);
    } else if ((now == CALLING || now == STUCK) && world->state.revoked) {
        fail_call(self);
    } else if (now == SPLITTING && world->rpc.answered) {
        end_split(self);
    } else if (now == VOTING && world->has_verdict) {
        check_verdict_taken(self, gc_group_view_take_verdict(world));
        self->phase = IDLE;
    } else if (now == LEAVING && world->rpc.answered) {
        check_leave(self, gc_job_view_end_call(&world->rpc));
        say_goodbye(self);
    } else {
        return now == CALLING && finish_call(self);
    }
    return true;
}

bool program_suffer(task *self)
{
    gc_group_view *world = &self->world;
    int choice = draw(4);
    if (self->phase == VOTING && choice < 2) {
        update(self); /* Its wait has run out. */
    } else if ((self->phase == CALLING || self->phase == SPLITTING) && choice == 0) {
        epoch_of(self)->broken = true;
        gc_group_view_break(world, GC_MSG_FAULT, GC_ERR_CALLBACK, "a callback failed");
    } else if (self->phase == CALLING && choice == 1) {
        epoch_of(self)->broken = true;
        gc_group_view_report_broken(world, "the connection was reset");
        self->phase = STUCK;
    } else if (self->phase == CALLING && choice == 2) {
        gc_group_view_report_stall(world, 0, 0);
    } else {
        return false;
    }
    return true;
}
