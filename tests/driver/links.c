/* Connections between simulated processes: in order, with delays, cuts, resets and refusals. */
#include "driver/cluster.h"
#include "driver/tasks.h"

enum {
    MOST_ENDS = 4096
};

/* A message of type 0 ends the connection, as refused if it has a value. */
typedef struct packet {
    struct packet *next;
    gc_time due;
    const struct entry *history; /* The sender's, which a snapshot stands for. */
    gc_message message;
    uint64_t body[];
} packet;

typedef struct end {
    gc_link link;
    process *owner, *remote;
    struct end *other; /* NULL once that is closed. */
    packet *first, *last;
    bool accepted, closed;
} end;

static end *ends[MOST_ENDS];
static int end_count;

gc_contact contact_of(const process *self)
{
    gc_contact contact = {.host = "host a", .port = self->id + 1};
    contact.host[5] += (char)((self->id + 1) * run.seed % 3);
    return contact;
}

static void post(end *to, const gc_message *message)
{
    if (!to)
        return;
    packet *sent = malloc(sizeof *sent + message->body_size);
    require(sent);
    gc_time delay = (cluster.gentle || draw(200) ? draw(2) : draw(40)) * TURN;
    *sent = (packet){.due = run.now + delay, .history = to->remote->history, .message = *message};
    sent->message.body = sent->body;
    if (message->body_size)
        memcpy(sent->body, message->body, message->body_size);
    to->last = *(to->first ? &to->last->next : &to->first) = sent;
}

static void drop_packets(end *self)
{
    for (packet *next; self->first; self->first = next) {
        next = self->first->next;
        free(self->first);
    }
}

static void close_end(end *self, bool refused)
{
    require(!self->closed);
    self->closed = true;
    drop_packets(self);
    if (self->other) {
        post(self->other, &(gc_message){.value = refused});
        self->other->other = NULL;
    }
    self->other = NULL;
}

static end *connect_to(process *self, process *callee, const gc_message *first)
{
    end *near = calloc(1, sizeof *near), *far = calloc(1, sizeof *far);
    require(near && far && end_count + 2 <= MOST_ENDS);
    *near = (end){.owner = self, .remote = callee, .other = far, .accepted = true};
    *far = (end){.owner = callee, .remote = self, .other = near};
    strcpy(far->link.reached_at, "host a");
    ends[end_count++] = near;
    ends[end_count++] = far;
    post(far, first);
    return near;
}

void links_join(process *self, process *leader, int ids_wanted)
{
    gc_hello hello = {.contact = contact_of(self), .placement.host = draw(3)};
    connect_to(self, leader,
               &(gc_message){.type = GC_MSG_HELLO,
                             .task = self->id,
                             .step = ids_wanted,
                             .body = &hello,
                             .body_size = sizeof hello});
}

static gc_link *on_call(void *self, const gc_contact *callee, const gc_message *claim,
                        bool *refused)
{
    *refused = false;
    return &connect_to(self, &cluster.processes[callee->port], claim)->link;
}

static void on_send(void *self, gc_link *link, const gc_message *message)
{
    end *from = (end *)link;
    require(from->owner == self && !from->closed);
    post(from->other, message);
}

static void on_close(void *self, gc_link *link)
{
    end *own = (end *)link;
    require(own->owner == self);
    /* A call that is given up has seldom got through its handshake. */
    if (own->other && !own->other->accepted && draw(4))
        drop_packets(own->other);
    close_end(own, false);
}

static bool has_arrived(const end *self)
{
    return self->first && self->first->due <= run.now &&
           !(self->owner->cut_from & bit_of(self->remote));
}

static bool on_has_input(void *self, gc_link *link)
{
    (void)self;
    return has_arrived((end *)link);
}

static void on_deliver(void *self, const gc_message *message)
{
    history_check_output(self, message);
}

static void on_event(void *self, gc_task_id id, gc_task_state state)
{
    (void)self, (void)id, (void)state;
}

gc_node_io links_io(process *self)
{
    return (gc_node_io){on_call, on_send, on_close, on_has_input, on_deliver, on_event, self};
}

static void finish_joining(end *self, const gc_message *message)
{
    process *owner = self->owner;
    if (message->type != GC_MSG_WELCOME) {
        exit_process(owner);
        return;
    }
    gc_contact leader = contact_of(self->remote);
    require(message->task == owner->id);
    require(gc_node_start_task(&owner->node, &self->link, &leader, message) == GC_OK);
    owner->life = SERVING;
    begin_program(&run.tasks[owner->id]);
}

static void hand_over(end *self, const packet *arrived)
{
    process *owner = self->owner;
    const gc_message *message = &arrived->message;
    owner->node.now = owner->clock;
    owner->due = 0;
    self->accepted = true;
    if (owner->life == BOOKING) {
        if (message->type == GC_MSG_BOOKED)
            bookings_check_answer(owner, message);
    } else if (owner->life == JOINING) {
        finish_joining(self, message);
    } else if (message->type == 0) {
        close_end(self, false);
        gc_node_closed(&owner->node, &self->link, message->value);
    } else if (gc_node_receive(&owner->node, &self->link, message) != GC_OK) {
        require(message->type == GC_MSG_HELLO);
        close_end(self, false);
    } else if (message->type == GC_MSG_SNAPSHOT) {
        owner->history = arrived->history;
        history_check_kept(owner);
    }
}

static void deliver_to(end *self)
{
    const process *owner = self->owner;
    while (has_arrived(self)) {
        if (owner->life == EXITED && owner->swallows_call &&
            self->first->message.type == GC_MSG_CLAIM) {
            self->owner->swallows_call = false;
            drop_packets(self);
            return;
        }
        if (owner->life == EXITED) {
            close_end(self, self->first->message.type != 0);
            return;
        }
        if (is_paused(owner) || owner->node.failure.status ||
            (owner->life == JOINING && !self->accepted))
            return;
        packet *arrived = self->first;
        self->first = arrived->next;
        hand_over(self, arrived);
        free(arrived);
    }
}

void links_deliver(void)
{
    int kept = 0;
    for (int i = 0; i < end_count; i++) {
        if (ends[i]->closed)
            free(ends[i]);
        else
            ends[kept++] = ends[i];
    }
    end_count = kept;
    for (int i = 0, first = kept ? draw(kept) : 0; i < kept; i++)
        if (ends[(first + i) % kept]->first)
            deliver_to(ends[(first + i) % kept]);
}

static void reset(end *one)
{
    if (!one->other)
        return;
    end *both[] = {one, one->other};
    for (int i = 0; i < 2; i++) {
        drop_packets(both[i]);
        post(both[i], &(gc_message){0});
        both[i]->other = NULL;
    }
}

void links_reset_one(void)
{
    if (end_count)
        reset(ends[draw(end_count)]);
}

void links_reset_between(const process *one, const process *other)
{
    for (int i = 0; i < end_count; i++)
        if (ends[i]->owner == one && ends[i]->remote == other)
            reset(ends[i]);
}

/* What it has sent may not have left its host. */
void links_close_all(const process *self)
{
    for (int i = 0; i < end_count; i++) {
        end *own = ends[i];
        if (own->owner != self || own->closed || !own->accepted)
            continue;
        if (own->other && self->afflicted && (self->life == JOINING || draw(2)))
            drop_packets(own->other);
        close_end(own, false);
    }
}

void links_clear(void)
{
    while (end_count) {
        drop_packets(ends[--end_count]);
        free(ends[end_count]);
    }
}
