#include "driver/simulation.h"

#include "support/check.h"

#include "driver/job.h"
#include "operators/kind.h"
#include "task/membership/members.h"

#include <stdio.h>

enum {
    MOST_TASKS = 12,
    MOST_EPOCHS = 128,
    MOST_VERDICTS = 64,
    LINE_DEPTH = 128,
    TURNS = 600,
    WORLD = 1
};

/* The numbers of a task's questions. */
enum {
    ENTRY = 1,
    FETCH,
    FAREWELL,
    SPLIT,
    GOODBYE
};

#define require(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fail_msg("seed %u: %s is false", run.seed, #condition);                                \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

/* One direction of a connection: in order, with any delay. A message of type 0 closes it. */
typedef struct line {
    gc_message messages[LINE_DEPTH];
    int first, end;
} line;

typedef enum phase {
    UNBORN,
    STARTING,
    STARTED,
    ENTERING,
    FREE,
    CALLING,
    SPLITTING,
    VOTING,
    UPDATING,
    LINGERING,
    ENDED
} phase;

typedef struct task {
    phase phase;
    line up, down;
    bool cut_off; /* The driver has been told of its end. */
    gc_members members;
    uint64_t step, completed, limit;
    uint64_t recorded, reported; /* Signatures. */
    bool revoked, owes_drained, saw_mismatch;
    bool has_subgroup, farewell_sent, farewell_heard;
    int verdicts;
    gc_task_id root;
    gc_task_state announced;
} task;

/* What is known of an epoch, for its members to be held to. Arrays are by task id. */
typedef struct epoch {
    int size;
    gc_task_id members[MOST_TASKS], source, root;
    bool broken; /* By a loss or a fault, which may revoke it before all have caught up. */
    uint64_t started[MOST_TASKS], earliest_stop;
    bool updated[MOST_TASKS];
    uint64_t step[MOST_TASKS], completed[MOST_TASKS];
    uint64_t ayes[MOST_TASKS]; /* A bit for each agreement. */
    uint64_t decided, verdicts;
    uint64_t last_split, failed_split; /* Numbers of calls, from 1. */
    unsigned gone[MOST_VERDICTS]; /* A bit for each task that was out when the verdict was given. */
} epoch;

static struct {
    unsigned seed;
    unsigned short random[3];
    simulation_totals *totals;
    gc_job *job;
    gc_job_config config;
    task tasks[MOST_TASKS];
    epoch epochs[MOST_EPOCHS];
    int verdicts_sent[MOST_EPOCHS][MOST_TASKS];
    unsigned out; /* A bit for each task whose loss or leave the driver has been given. */
    int mishap_odds;
    /* At most one task strays: it takes itself for the root of one broadcast. */
    const task *stray;
    uint64_t stray_epoch, stray_place;
    unsigned witnesses; /* A bit for each other task that has sent its signature of that call. */
    bool mismatch_told; /* A task's program has had the error. */
} run;

static int draw(int count)
{
    return (int)((nrand48(run.random) >> 8) % count);
}

static epoch *epoch_of(const task *self)
{
    return &run.epochs[self->members.change.epoch];
}

static void push(line *to, gc_message message)
{
    require(to->end - to->first < LINE_DEPTH);
    void *body = message.body_size ? malloc(message.body_size) : NULL;
    message.body = body ? memcpy(body, message.body, message.body_size) : NULL;
    to->messages[to->end++ % LINE_DEPTH] = message;
}

static void tell(task *self, gc_message message)
{
    message.group = WORLD;
    message.epoch = self->members.change.epoch;
    push(&self->up, message);
}

/* All members run one program: allreduces, broadcasts from rank 0, splits and agreements. */
static int kind_at(const task *self, uint64_t place)
{
    static const int kinds[] = {GC_KIND_AGREE, GC_BROADCAST,  GC_BROADCAST,
                                GC_ALLREDUCE,  GC_KIND_SPLIT, GC_ALLREDUCE};
    return kinds[(place + self->members.change.epoch + run.seed) % 6];
}

static int colour_of(gc_task_id id, uint64_t place)
{
    return (int)((id * (place + 1) + run.seed) % 4) - 1;
}

static bool is_stray_call(const task *self, uint64_t place)
{
    return run.stray && self->members.change.epoch == run.stray_epoch && place == run.stray_place;
}

static void tell_with_history(task *self, gc_message message)
{
    gc_signature history[GC_HISTORY];
    int count = 0;
    for (uint64_t place = self->reported; place < self->recorded; place++) {
        bool odd = is_stray_call(self, place) && self == run.stray;
        history[count++] = (gc_signature){
            .kind = kind_at(self, place), .sequence = place, .root = odd ? self->members.rank : 0};
        if (is_stray_call(self, place) && !odd && place < self->completed)
            run.witnesses |= 1u << (self - run.tasks);
    }
    message.sequence = self->reported = self->completed;
    message.body = history;
    message.body_size = count * sizeof *history;
    tell(self, message);
}

static void send_down(void *context, gc_task_id id, const gc_message *message)
{
    (void)context;
    if (message->type == GC_MSG_VERDICT)
        run.epochs[message->epoch].gone[run.verdicts_sent[message->epoch][id]++] = run.out;
    run.tasks[id].farewell_sent |= message->call == FAREWELL;
    push(&run.tasks[id].down, *message);
}

static void note_event(void *context, gc_task_id id, gc_task_state state)
{
    (void)context;
    task *self = &run.tasks[id];
    require(self->announced == (state == GC_TASK_RUNNING ? GC_TASK_UNKNOWN : GC_TASK_RUNNING));
    self->announced = state;
}

static void end(task *self, gc_task_state state)
{
    self->phase = ENDED;
    push(&self->up, (gc_message){.value = state});
}

static void say_goodbye(task *self)
{
    tell(self, (gc_message){.type = GC_MSG_GOODBYE, .call = GOODBYE});
    end(self, GC_TASK_DEAD);
}

/* Survivors keep their order, joiners come last, and the source is as far on as any survivor. */
static void check_succession(const epoch *before, const gc_members *next)
{
    const gc_group_change *change = &next->change;
    int survivors = 0, left = 0;
    for (int rank = 0; rank < before->size; rank++) {
        gc_task_id id = before->members[rank];
        if (left < change->left_count && change->left[left] == id) {
            require(run.out >> id & 1);
            left++;
            continue;
        }
        require(before->updated[id] && next->roster.tasks[survivors++] == id);
        gc_task_id source = next->roster.tasks[change->source];
        require(before->step[source] == change->step && before->step[id] <= change->step);
        require(before->step[id] < change->step ||
                before->completed[id] <= before->completed[source]);
    }
    require(left == change->left_count && change->source < survivors);
    require(survivors + change->joined_count == next->roster.size);
}

static void adopt(task *self, const gc_message *news)
{
    gc_members next;
    require(self->phase == ENTERING ||
            (self->phase == UPDATING && news->epoch == self->members.change.epoch + 1));
    require(news->epoch < MOST_EPOCHS);
    require(gc_members_advance(&self->members, news, self - run.tasks, &next) == GC_OK);
    epoch *shared = &run.epochs[news->epoch];
    if (shared->size == 0) {
        shared->size = next.roster.size;
        memcpy(shared->members, next.roster.tasks, shared->size * sizeof *shared->members);
        shared->source = next.roster.tasks[next.change.source];
        shared->root = -1;
        shared->earliest_stop = UINT64_MAX;
        run.totals->epochs++;
        run.totals->joins += next.change.joined_count;
    }
    require(shared->size == next.roster.size);
    require(shared->source == next.roster.tasks[next.change.source]);
    for (int rank = 0; rank < shared->size; rank++)
        require(shared->members[rank] == next.roster.tasks[rank]);
    if (news->epoch && shared[-1].size)
        check_succession(shared - 1, &next);
    if (self->root >= 0 && gc_roster_find(&next.roster, self->root) < 0) {
        self->root = shared->source;
        run.totals->replaced_roots++;
    }

    gc_members_release(&self->members);
    self->members = next;
    self->step = draw(4) ? news->step : self->step;
    self->recorded = self->reported = self->completed = self->verdicts = 0;
    self->limit = UINT64_MAX;
    self->revoked = self->owes_drained = self->saw_mismatch = false;
    self->phase = FREE;
    gc_wire_operator wanted = {.name = "model"};
    tell(self,
         (gc_message){
             .type = GC_MSG_FETCH, .call = FETCH, .body = &wanted, .body_size = sizeof wanted});
}

/* A task that follows the root from epoch to epoch must agree with one that asks afresh. */
static void take_root(task *self, const gc_wire_operator *fetched)
{
    epoch *shared = epoch_of(self);
    require(gc_roster_find(&self->members.roster, fetched->root) >= 0);
    require(self->root < 0 || self->root == fetched->root);
    require(shared->root < 0 || shared->root == fetched->root);
    self->root = shared->root = fetched->root;
}

static void take_verdict(task *self, bool verdict)
{
    require(self->phase == VOTING || self->phase == UPDATING);
    epoch *shared = epoch_of(self);
    int round = self->verdicts++;
    bool unanimous = true;
    for (int rank = 0; rank < shared->size; rank++) {
        gc_task_id id = shared->members[rank];
        unanimous &= (shared->gone[round] >> id & 1) || (shared->ayes[id] >> round & 1);
    }
    /* One that voted, gave up waiting and updated has taken its vote back. */
    require(verdict == unanimous || (!verdict && shared->earliest_stop != UINT64_MAX));
    uint64_t bit = UINT64_C(1) << round;
    require(!(shared->decided & bit) || verdict == !!(shared->verdicts & bit));
    shared->decided |= bit;
    shared->verdicts |= verdict ? bit : 0;
    run.totals->verdicts[verdict]++;
    if (self->phase == VOTING)
        self->phase = FREE;
}

/* It holds the parent's members of this colour, in their order. The task leaves it at once. */
static void take_subgroup(task *self, const gc_message *news)
{
    gc_task_id id = (gc_task_id)(self - run.tasks);
    gc_members subgroup;
    require(self->phase == SPLITTING && news->call == SPLIT && !self->has_subgroup);
    require(gc_members_advance(&(gc_members){0}, news, id, &subgroup) == GC_OK);
    int size = 0;
    for (int rank = 0; rank < self->members.roster.size; rank++) {
        gc_task_id peer = self->members.roster.tasks[rank];
        if (colour_of(peer, self->completed) == colour_of(id, self->completed))
            require(size < subgroup.roster.size && subgroup.roster.tasks[size++] == peer);
    }
    require(size == subgroup.roster.size);
    gc_members_release(&subgroup);
    self->has_subgroup = true;
    push(&self->up, (gc_message){.type = GC_MSG_LEAVE, .group = news->group});
}

static void take_split(task *self, bool made)
{
    epoch *shared = epoch_of(self);
    bool coloured = colour_of((gc_task_id)(self - run.tasks), self->completed) >= 0;
    require(self->phase == SPLITTING && self->has_subgroup == (made && coloured));
    require(made || self->revoked);
    uint64_t number = self->completed + 1;
    if (made && number > shared->last_split)
        shared->last_split = number;
    if (!made)
        shared->failed_split = number;
    require(!shared->failed_split || shared->last_split < shared->failed_split);
    self->completed += made;
    self->has_subgroup = false;
    self->phase = FREE;
    run.totals->splits[made]++;
}

static void take_farewell(task *self, const gc_message *answer)
{
    if (answer->type == GC_MSG_REFUSAL) {
        require(answer->value == GC_ERR_MISMATCH && run.stray && !self->saw_mismatch);
        run.mismatch_told = true;
        run.totals->late_mismatches++;
    }
    self->farewell_heard = true;
    say_goodbye(self);
}

static void take_revocation(task *self, gc_status status)
{
    const epoch *shared = epoch_of(self);
    if (status == GC_ERR_MISMATCH) {
        /* The program may make no further call in this epoch. */
        require(run.stray);
        self->saw_mismatch = self->phase != UPDATING && draw(2);
        run.mismatch_told |= self->saw_mismatch;
    } else if (!shared->broken) {
        require(self->completed >= shared->earliest_stop);
        run.totals->orderly_ends++;
    }
    self->revoked = true;
    if (self->phase == CALLING)
        self->phase = FREE;
}

static void hear(task *self, const gc_message *message)
{
    if (self->phase == ENDED)
        return;
    if (message->group > WORLD) {
        if (message->type == GC_MSG_EPOCH)
            take_subgroup(self, message);
        return;
    }
    if (message->group && message->type != GC_MSG_EPOCH)
        require(self->phase > ENTERING && message->epoch == self->members.change.epoch);
    if (message->type == GC_MSG_FATAL) {
        require(self->phase == STARTING && !run.config.elastic);
        end(self, GC_TASK_DEAD);
    } else if (message->type == GC_MSG_START) {
        require(self->phase == STARTING);
        self->phase = STARTED;
    } else if (message->call == SPLIT) {
        take_split(self, message->type == GC_MSG_REPLY);
    } else if (message->call == FAREWELL) {
        take_farewell(self, message);
    } else if (message->type == GC_MSG_REFUSAL) {
        require(self->phase == ENTERING && strstr(message->body, "has finished"));
        say_goodbye(self);
    } else if (message->type == GC_MSG_EPOCH) {
        adopt(self, message);
    } else if (message->type == GC_MSG_REPLY && message->call == FETCH) {
        take_root(self, message->body);
    } else if (self->phase == LINGERING) {
        return;
    } else if (message->type == GC_MSG_LIMIT) {
        require(message->sequence < self->limit);
        self->limit = message->sequence;
        self->owes_drained = true;
    } else if (message->type == GC_MSG_REVOKE) {
        take_revocation(self, message->value);
    } else if (message->type == GC_MSG_VERDICT) {
        take_verdict(self, message->value);
    }
}

static void break_epochs_of(gc_task_id id)
{
    /* It may be in an epoch that it has not heard of yet. */
    uint64_t first = run.tasks[id].members.change.epoch;
    for (uint64_t number = first; number < MOST_EPOCHS && (number < first + 2 || !first); number++)
        run.epochs[number].broken = true;
}

static bool deliver_up(task *self)
{
    if (self->up.first == self->up.end)
        return false;
    gc_task_id id = (gc_task_id)(self - run.tasks);
    gc_message message = self->up.messages[self->up.first++ % LINE_DEPTH];
    if (!message.type && self->announced != GC_TASK_LEFT)
        break_epochs_of(id);
    if (!message.type || message.call == FAREWELL)
        run.out |= 1u << id;
    self->cut_off = !message.type;
    require((message.type ? gc_job_receive(run.job, id, &message, 1)
                          : gc_job_lose(run.job, id, message.value)) == GC_OK);
    /* A leaver waits for no other member, unless it asks to. */
    require(message.call != FAREWELL || message.value & GC_STOP_AWAITS_DRAIN ||
            self->farewell_sent);
    free((void *)message.body);
    return true;
}

static bool deliver_down(task *self)
{
    if (self->down.first == self->down.end)
        return false;
    gc_message message = self->down.messages[self->down.first++ % LINE_DEPTH];
    hear(self, &message);
    free((void *)message.body);
    return true;
}

static void be_born(task *self)
{
    gc_task_id id = (gc_task_id)(self - run.tasks), given = id;
    if (id >= run.config.size && (!run.config.elastic || self[-1].phase == UNBORN ||
                                  gc_job_task_state(run.job, id - 1) == 0))
        return;
    /* Reserving goes through the first tasks' ids before it makes new ones. */
    while (gc_job_task_state(run.job, id) == GC_TASK_UNKNOWN)
        require(gc_job_reserve(run.job, &given) == GC_OK);
    self->phase = STARTING;
    self->root = -1;
    if (gc_job_admit(run.job, &(gc_placement){.host = draw(3)}, 0, &id) == GC_OK) {
        tell(self, (gc_message){.type = GC_MSG_READY});
    } else {
        require(!run.config.elastic);
        self->phase = ENDED;
    }
}

static void stop(task *self, gc_message message)
{
    epoch *shared = epoch_of(self);
    if (self->completed < shared->earliest_stop)
        shared->earliest_stop = self->completed;
    message.sequence = self->completed;
    if (message.type == GC_MSG_REJECTED) {
        tell(self, message);
        return;
    }
    message.value |= self->saw_mismatch ? GC_STOP_SAW_MISMATCH : 0;
    tell_with_history(self, message);
}

static void update(task *self)
{
    epoch *shared = epoch_of(self);
    shared->updated[self - run.tasks] = true;
    shared->step[self - run.tasks] = self->step;
    shared->completed[self - run.tasks] = self->completed;
    stop(self, (gc_message){.type = GC_MSG_UPDATE, .step = self->step});
    self->phase = UPDATING;
}

static void leave(task *self)
{
    stop(self, (gc_message){.type = GC_MSG_LEAVE,
                            .call = FAREWELL,
                            .value = draw(2) ? GC_STOP_AWAITS_DRAIN : 0});
    self->phase = LINGERING;
    run.totals->leaves++;
}

static void vote(task *self)
{
    bool aye = draw(8);
    epoch_of(self)->ayes[self - run.tasks] |= (uint64_t)aye << self->verdicts;
    tell_with_history(self, (gc_message){.type = GC_MSG_VOTE, .value = aye});
    self->phase = VOTING;
}

static bool finish_call(task *self)
{
    const epoch *shared = epoch_of(self);
    int needed = kind_at(self, self->completed) == GC_BROADCAST ? 1 : shared->size;
    for (int rank = 0; rank < needed; rank++)
        if (shared->started[shared->members[rank]] <= self->completed)
            return false;
    self->completed++;
    self->step += draw(2);
    self->phase = FREE;
    return true;
}

static void begin_call(task *self)
{
    gc_task_id id = (gc_task_id)(self - run.tasks);
    uint64_t place = self->recorded++;
    int kind = kind_at(self, place);
    if (kind == GC_KIND_AGREE) {
        self->completed++;
        vote(self);
    } else if (place >= self->limit) {
        self->phase = CALLING;
    } else if (kind == GC_KIND_SPLIT) {
        tell_with_history(
            self, (gc_message){.type = GC_MSG_SPLIT, .call = SPLIT, .value = colour_of(id, place)});
        self->phase = SPLITTING;
    } else if (kind == GC_BROADCAST && self->members.rank && !run.stray && draw(4) == 0) {
        run.stray = self;
        run.stray_epoch = self->members.change.epoch;
        run.stray_place = self->completed++;
    } else {
        self->phase = CALLING;
        epoch_of(self)->started[id] = place + 1;
    }
}

static void choose(task *self, bool winding_down)
{
    int choice = draw(run.mishap_odds);
    bool strayed = self == run.stray && is_stray_call(self, self->completed - 1);
    if (choice == 0 || (winding_down && draw(4) == 0) || (strayed && draw(2))) {
        leave(self);
    } else if (self->revoked) {
        draw(3) || self->verdicts > MOST_VERDICTS / 2 ? update(self) : vote(self);
    } else if (choice == 1) {
        gc_message refrain = {.type = GC_MSG_REJECTED, .value = GC_ERR_INVALID};
        stop(self, gc_message_with_text(refrain, "bad arguments"));
        self->revoked = true;
    } else if (choice < 5 || strayed || self->verdicts > MOST_VERDICTS / 2) {
        update(self);
    } else {
        begin_call(self);
    }
}

/* Returns whether the task could do anything. */
static bool act(task *self, bool winding_down)
{
    if (self->owes_drained && self->completed >= self->limit && !self->revoked &&
        self->phase < LINGERING) {
        self->owes_drained = false;
        tell_with_history(self, (gc_message){.type = GC_MSG_DRAINED});
    } else if (self->phase == STARTED) {
        gc_wire_group world = {.name = "world"};
        tell(self,
             (gc_message){
                 .type = GC_MSG_ENTER, .call = ENTRY, .body = &world, .body_size = sizeof world});
        self->phase = ENTERING;
    } else if (self->phase == FREE) {
        choose(self, winding_down);
    } else {
        return self->phase == CALLING && finish_call(self);
    }
    return true;
}

static void suffer(task *self)
{
    if (self->phase == UNBORN && self - run.tasks < run.config.size) {
        self->phase = ENDED;
        require(gc_job_process_ended(run.job, self - run.tasks) == GC_OK);
    } else if ((self->phase == CALLING || self->phase == SPLITTING) && draw(2)) {
        gc_message fault = {.type = GC_MSG_FAULT, .value = GC_ERR_CALLBACK};
        tell(self, gc_message_with_text(fault, "a callback failed"));
        epoch_of(self)->broken = self->revoked = true;
        if (self->phase == CALLING)
            self->phase = FREE;
    } else if (self->phase == VOTING && draw(2)) {
        update(self); /* Its wait has run out. */
    } else if (self->phase != UNBORN && self->phase != ENDED) {
        end(self, draw(2) ? GC_TASK_DEAD : GC_TASK_EVICTED);
        run.totals->losses++;
    }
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

/* Once nothing is in flight, no member is still unaware of a loss in its epoch. */
static void check_losses_are_known(void)
{
    deliver_all();
    for (const task *each = run.tasks; each < run.tasks + MOST_TASKS; each++) {
        if (each->phase < FREE || each->phase >= LINGERING)
            continue;
        for (int rank = 0; rank < each->members.roster.size; rank++) {
            const task *peer = &run.tasks[each->members.roster.tasks[rank]];
            require(each->revoked || !peer->cut_off || peer->announced == GC_TASK_LEFT ||
                    peer->farewell_sent);
        }
    }
}

static void take_turn(void)
{
    task *self = &run.tasks[draw(MOST_TASKS)];
    if (draw(4 * run.mishap_odds) == 0)
        suffer(self);
    else if (self->phase == UNBORN && (self - run.tasks < run.config.size || draw(8) == 0))
        be_born(self);
    for (int left = draw(4); left && deliver_down(self); left--)
        continue;
    for (int left = draw(4); left; left--)
        act(self, false);
    for (int left = draw(4); left && deliver_up(self); left--)
        continue;
    if (draw(50) == 0)
        check_losses_are_known();
}

/* With no further mishap, and no timeout to help, every task must get to its end. */
static void wind_down(void)
{
    for (bool moved = true; moved;) {
        moved = deliver_all();
        for (task *each = run.tasks; each < run.tasks + MOST_TASKS; each++) {
            if (each->phase == UNBORN && each - run.tasks < run.config.size) {
                be_born(each);
                moved = true;
            }
            moved |= act(each, true);
        }
    }
    for (task *each = run.tasks; each < run.tasks + MOST_TASKS; each++) {
        require(each->phase == UNBORN || each->phase == ENDED);
        require(each->announced != GC_TASK_RUNNING);
        gc_members_release(&each->members);
    }
    require(gc_job_is_over(run.job));
    /* If both sides of a mismatch have left in good order, it has surfaced. */
    for (int id = 0; run.stray && run.stray->farewell_heard && id < MOST_TASKS; id++)
        require(run.mismatch_told || !(run.witnesses >> id & 1) || !run.tasks[id].farewell_heard);
}

void simulate(unsigned seed, simulation_totals *totals)
{
    memset(&run, 0, sizeof run);
    run.seed = seed;
    memcpy(run.random, &(uint64_t){(seed + 1) * UINT64_C(0x9e3779b97f4a7c15) >> 16},
           sizeof run.random);
    run.totals = totals;
    run.mishap_odds = 10 << draw(4);
    int size = 1 + draw(MOST_TASKS * 2 / 3);
    bool elastic = draw(4);
    run.config = (gc_job_config){.size = size,
                                 .min_size = elastic ? 1 + draw(size) : size,
                                 .elastic = elastic,
                                 .send = send_down,
                                 .event = note_event};
    require(gc_job_create(&run.config, &run.job) == GC_OK);
    gc_wire_operator model = {.name = "model", .kind = GC_BROADCAST, .root = draw(size)};
    require(gc_job_add_operator(run.job, "world", &model) == GC_OK);
    for (int turn = 0; turn < TURNS; turn++)
        take_turn();
    wind_down();
    gc_job_free(run.job);
}
