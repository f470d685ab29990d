/*
 * Each replica's entries are recorded, and those that any leader releases are given to one plain
 * job. All leaders must agree on them, and tasks must hear exactly what that job says.
 */
#include "driver/cluster.h"
#include "driver/tasks.h"

#include "base/hash.h"

enum {
    MOST_TERMS = 1024
};

typedef struct entry {
    const struct entry *parent;
    struct entry *allocated_before;
    uint64_t number, digest; /* The digest covers all its ancestors. */
    gc_task_id sender;
    gc_time time;
    gc_status status;
    gc_message message;
    uint64_t body[];
} entry;

static entry *last_allocated;
static const entry *last_released;
static unsigned keepers; /* A bit for each replica that the last release counted on. */
static struct {
    uint64_t term;
    const process *leader;
} terms[MOST_TERMS];
static int term_count;

/* NOLINTBEGIN(*-reserved-identifier,cert-dcl*): the linker's names. */
gc_status __real_gc_replica_apply(gc_replica *replica, gc_task_id sender, const gc_message *message,
                                  gc_time time, gc_task_id *id);
gc_status __wrap_gc_replica_apply(gc_replica *replica, gc_task_id sender, const gc_message *message,
                                  gc_time time, gc_task_id *id);

gc_status __wrap_gc_replica_apply(gc_replica *replica, gc_task_id sender, const gc_message *message,
                                  gc_time time, gc_task_id *id)
{
    process *self = cluster.processes;
    while (self->node.replica != replica)
        self++;
    entry *added = malloc(sizeof *added + message->body_size);
    require(added);
    uint64_t words[] = {sender, time, message->type, message->task, message->call};
    *added =
        (entry){.parent = self->history,
                .allocated_before = last_allocated,
                .number = replica->entries + 1,
                .digest = gc_hash(words, sizeof words, self->history ? self->history->digest : 0),
                .sender = sender,
                .time = time,
                .message = *message};
    require(added->number == (self->history ? self->history->number : 0) + 1);
    added->message.body = added->body;
    if (message->body_size)
        memcpy(added->body, message->body, message->body_size);
    self->history = last_allocated = added;
    return added->status = __real_gc_replica_apply(replica, sender, message, time, id);
}
/* NOLINTEND(*-reserved-identifier,cert-dcl*) */

static void require_next(const line *expected, const gc_message *message)
{
    require(expected->first < expected->end);
    const gc_message *next = &expected->messages[expected->first % LINE_DEPTH];
    size_t start = offsetof(gc_message, type);
    require(memcmp((const char *)next + start, (const char *)message + start,
                   GC_HEADER_SIZE - start) == 0);
    require(!message->body_size || memcmp(next->body, message->body, message->body_size) == 0);
}

static void empty(line *messages)
{
    for (gc_message message; line_pop(messages, &message);)
        free((void *)message.body);
}

static void replay_loss(const entry *loss)
{
    gc_task_id id = loss->message.task;
    bool excluded = loss->message.type == GC_MSG_EXCLUDED;
    require(excluded || process_of(id)->life == EXITED);
    require(!cluster.gentle || process_of(id)->afflicted || process_of(id)->life == EXITED);
    cluster.totals->exclusions += excluded;
    if (id == GC_FIRST_DRIVER)
        return;
    task *lost = &run.tasks[id];
    run.totals->losses += lost->announced == GC_TASK_RUNNING;
    empty(&lost->up);
    line_push(&lost->up, (gc_message){.value = loss->message.value});
    deliver_up(lost, loss->time);
}

static void replay(const entry *next)
{
    require(next);
    const gc_message *message = &next->message;
    gc_task_id id = message->task;
    if (next->sender >= 0) {
        require_next(&run.tasks[next->sender].up, message);
        deliver_up(&run.tasks[next->sender], next->time);
    } else if (message->type == GC_MSG_HELLO) {
        const gc_hello *hello = message->body;
        require(gc_job_admit(run.job, &hello->placement, 0, &id) == next->status);
    } else if (message->type == GC_MSG_RESERVE) {
        require(gc_job_reserve(run.job, &id) == next->status);
    } else if (message->type == GC_MSG_BOOK || message->type == GC_MSG_CANCEL_BOOKING) {
        bookings_replay(message, next->status);
    } else if (message->type == GC_MSG_PROCESS_ENDED) {
        require(gc_job_process_ended(run.job, id) == next->status);
    } else if (message->type == GC_MSG_GONE || message->type == GC_MSG_EXCLUDED) {
        replay_loss(next);
    } else if (message->type == GC_MSG_TICK) {
        gc_job_tick(run.job, next->time);
    }
}

static const entry *ancestor(const entry *from, uint64_t number)
{
    while (from && from->number > number)
        from = from->parent;
    return from;
}

void history_check_kept(const process *self)
{
    if (keepers & bit_of(self))
        require(self->history &&
                ancestor(self->history, last_released->number)->digest == last_released->digest);
}

static void check_release(const process *self)
{
    const entry *own = ancestor(self->history, self->released);
    uint64_t known = last_released ? last_released->number : 0;
    if (known) {
        uint64_t common = known < self->released ? known : self->released;
        require(ancestor(own, common)->digest == ancestor(last_released, common)->digest);
    }
    for (uint64_t number = known + 1; number <= self->released; number++)
        replay(last_released = ancestor(own, number));
    if (self->released <= known)
        return;
    const gc_replica *replica = self->node.replica;
    keepers = 0;
    for (int i = 0; i < replica->settled.count; i++) {
        gc_task_id id = replica->settled.replicas[i];
        if (gc_replica_standing(replica, id) == GC_STANDING_PRESENT)
            keepers |= bit_of(process_of(id));
        history_check_kept(process_of(id));
    }
}

static void check_term(const process *self)
{
    for (int i = 0; i < term_count; i++)
        require(terms[i].term != self->term || terms[i].leader == self);
    require(term_count < MOST_TERMS);
    terms[term_count].term = self->term;
    terms[term_count++].leader = self;
}

static void count_takeover(const process *self)
{
    int others = 0;
    bool from_silence = false;
    for_each_process (each) {
        others += each != self && each->life == SERVING;
        from_silence |= each != self && each->node.leader;
    }
    cluster.totals->takeovers++;
    cluster.totals->takeovers_from_silence += from_silence;
    cluster.totals->takeovers_alone += others == 0;
}

void history_check(process *self)
{
    const gc_leader *leader = self->node.leader;
    cluster.totals->resignations += self->term && !leader;
    if (gc_node_term(&self->node) != self->term) {
        self->term = gc_node_term(&self->node);
        if (leader)
            check_term(self);
    }
    if (!leader || leader->released == self->released)
        return;
    if (!self->released && self->id != GC_FIRST_DRIVER)
        count_takeover(self);
    self->released = leader->released;
    check_release(self);
}

void history_check_output(process *self, const gc_message *message)
{
    task *program = &run.tasks[self->id];
    require_next(&program->down, message);
    deliver_down(program);
}

void history_clear(void)
{
    for (entry *next; last_allocated; last_allocated = next) {
        next = last_allocated->allocated_before;
        free(last_allocated);
    }
    last_released = NULL;
    keepers = 0;
    term_count = 0;
    for (task *each = run.tasks; each < run.tasks + MOST_TASKS; each++) {
        empty(&each->up);
        empty(&each->down);
    }
}
