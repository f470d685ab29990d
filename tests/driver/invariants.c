#include "driver/invariants.h"

void note_sent_down(task *to, const gc_message *message)
{
    if (message->type == GC_MSG_VERDICT)
        run.epochs[message->epoch].gone[run.verdicts_sent[message->epoch][to->id]++] = run.out;
    bool is_answer = message->type == GC_MSG_REPLY || message->type == GC_MSG_REFUSAL;
    to->leave_answered |= to->phase >= LEAVING && is_answer && message->call == to->world.rpc.call;
}

static void check_verdict(task *self)
{
    require(self->phase == VOTING || self->phase == UPDATING);
    bool verdict = self->world.verdict;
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
}

void check_verdict_taken(const task *self, bool verdict)
{
    require(self->verdicts > 0 &&
            verdict == (epoch_of(self)->verdicts >> (self->verdicts - 1) & 1));
}

/* Unless something broke, every call that all members made has completed. */
static void check_revocation(const task *self, gc_status status)
{
    const epoch *shared = &run.epochs[self->world.epoch];
    require(self->world.state.revoked);
    require(status != GC_ERR_MISMATCH || run.stray);
    run.totals->broken_links += status == GC_ERR_TRANSPORT;
    if (status != GC_ERR_MISMATCH && !shared->broken) {
        require(self->world.state.completed >= shared->earliest_stop);
        run.totals->orderly_ends++;
    }
}

void check_received(task *self, const gc_message *message)
{
    if (message->group != WORLD || message->type == GC_MSG_CHECK)
        return;
    require(message->epoch == self->world.epoch && message->epoch < MOST_EPOCHS);
    run.totals->probes += message->type == GC_MSG_PROBE;
    if (self->phase == LEAVING)
        return;
    if (message->type == GC_MSG_LIMIT) {
        uint64_t *limit = &run.epochs[message->epoch].limit_heard[self->id];
        require(!*limit || message->sequence < *limit);
        *limit = message->sequence;
    } else if (message->type == GC_MSG_REVOKE) {
        check_revocation(self, message->value);
    } else if (message->type == GC_MSG_VERDICT) {
        check_verdict(self);
    }
}

/* A task that has completed the stray's call and stops or meets must have reported that call. */
void note_sent_up(const task *self, const gc_message *message)
{
    if (run.stray && self != run.stray && gc_message_has_history(message) &&
        message->group == WORLD && message->epoch == run.stray_epoch &&
        self->world.state.completed > run.stray_place)
        run.witnesses |= 1u << self->id;
}

static void break_epochs_of(const task *lost)
{
    /* It may be in an epoch that it has not heard of yet. */
    uint64_t first = lost->world.epoch;
    for (uint64_t number = first; number < MOST_EPOCHS && (number < first + 2 || !first); number++)
        run.epochs[number].broken = true;
}

void note_delivered_up(task *from, const gc_message *message)
{
    from->disconnected = !message->type;
    if (from->disconnected && from->announced != GC_TASK_LEFT)
        break_epochs_of(from);
    if (from->disconnected || (message->type == GC_MSG_LEAVE && message->group == WORLD))
        run.out |= 1u << from->id;
    if (message->type == GC_MSG_SUBSCRIBE && !from->subscribed) {
        from->subscribed = true;
        from->next_event = run.event_count;
    }
}

void note_driver_event(void *context, gc_task_id id, gc_task_state state)
{
    (void)context;
    task *self = &run.tasks[id];
    require(self->announced == (state == GC_TASK_RUNNING ? GC_TASK_UNKNOWN : GC_TASK_RUNNING));
    self->announced = state;
    run.events[run.event_count++] = (gc_wire_event){id, state};
}

void check_event(task *self, gc_wire_event event)
{
    require(self->subscribed && self->next_event < run.event_count);
    gc_wire_event expected = run.events[self->next_event++];
    require(event.task == expected.task && event.state == expected.state);
    run.totals->events++;
}

void note_stop(const task *self)
{
    epoch *shared = epoch_of(self);
    if (self->world.state.completed < shared->earliest_stop)
        shared->earliest_stop = self->world.state.completed;
}

void note_update(const task *self)
{
    epoch *shared = epoch_of(self);
    shared->updated[self->id] = true;
    shared->step[self->id] = self->step;
    shared->completed[self->id] = self->world.state.completed;
    note_stop(self);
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

/* All members see the same epoch. */
void check_epoch(task *self)
{
    const gc_members *members = &self->world.members;
    const gc_roster *roster = &members->roster;
    epoch *shared = epoch_of(self);
    if (shared->size == 0) {
        shared->size = roster->size;
        memcpy(shared->members, roster->tasks, shared->size * sizeof *shared->members);
        shared->source = roster->tasks[members->change.source];
        shared->root = -1;
        shared->earliest_stop = UINT64_MAX;
        run.totals->epochs++;
        run.totals->joins += members->change.joined_count;
    }
    require(shared->size == roster->size &&
            shared->source == roster->tasks[members->change.source]);
    require(memcmp(shared->members, roster->tasks, shared->size * sizeof *shared->members) == 0);
    if (members->change.epoch && shared[-1].size)
        check_succession(shared - 1, members);
    if (self->root >= 0 && gc_roster_find(roster, self->root) < 0) {
        self->root = shared->source;
        run.totals->replaced_roots++;
    }
    self->verdicts = 0;
}

/* A task that follows the root from epoch to epoch must agree with one that asks afresh. */
void check_root(task *self, const gc_wire_operator *fetched)
{
    epoch *shared = epoch_of(self);
    require(gc_roster_find(&self->world.members.roster, fetched->root) >= 0);
    require(self->root < 0 || self->root == fetched->root);
    require(shared->root < 0 || shared->root == fetched->root);
    self->root = shared->root = fetched->root;
}

/* A split has one outcome for all, and none succeeds after one has failed. */
void check_split(const task *self, bool made)
{
    epoch *shared = epoch_of(self);
    require(made || self->world.state.revoked);
    uint64_t number = self->world.state.completed + 1;
    if (made && number > shared->last_split)
        shared->last_split = number;
    if (!made)
        shared->failed_split = number;
    require(!shared->failed_split || shared->last_split < shared->failed_split);
    run.totals->splits[made]++;
}

/* It holds the parent's members of this colour, by key and then in their order. */
void check_subgroup(const task *self)
{
    const gc_roster *parent = &self->world.members.roster, *own = &self->subgroup.members.roster;
    uint64_t place = self->world.state.completed;
    int size = 0;
    for (int rank = 0; rank < parent->size; rank++) {
        if (colour_of(parent->tasks[rank], place) == colour_of(self->id, place)) {
            require(gc_roster_find(own, parent->tasks[rank]) >= 0);
            size++;
        }
    }
    require(size == own->size);
    for (int rank = 1; rank < size; rank++) {
        gc_task_id before = own->tasks[rank - 1], after = own->tasks[rank];
        require(key_of(before, place) <= key_of(after, place));
        if (key_of(before, place) == key_of(after, place))
            require(gc_roster_find(parent, before) < gc_roster_find(parent, after));
    }
}

void check_leave(task *self, gc_status status)
{
    self->left_in_order = true;
    if (status == GC_OK)
        return;
    require(status == GC_ERR_MISMATCH && run.stray && !self->world.saw_mismatch);
    run.mismatch_told = true;
    run.totals->late_mismatches++;
}

/* No subscriber lacks an event, and no member is still unaware of a loss in its epoch. */
void check_quiescent(const task *self)
{
    if (self->subscribed && self->phase != ENDED)
        require(self->next_event == run.event_count ||
                self->job.events_taken < self->job.event_count);
    if (self->phase < FETCHING || self->phase >= LEAVING || self->world.next_epoch.body)
        return;
    const gc_roster *roster = &self->world.members.roster;
    for (int rank = 0; rank < roster->size; rank++) {
        const task *peer = &run.tasks[roster->tasks[rank]];
        require(self->world.state.revoked || !peer->disconnected ||
                peer->announced == GC_TASK_LEFT || peer->leave_answered);
    }
}

void check_outcome(void)
{
    require(gc_job_is_over(run.job));
    for (const task *each = run.tasks; each < run.tasks + MOST_TASKS; each++) {
        require((each->phase == UNBORN || each->phase == ENDED) &&
                each->announced != GC_TASK_RUNNING);
        /* If both sides of a mismatch have left in good order, it has surfaced. */
        if (run.stray && run.stray->left_in_order && each->left_in_order)
            require(run.mismatch_told || !(run.witnesses >> each->id & 1));
    }
}
