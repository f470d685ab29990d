#include "failure/soak.h"

#include "failure/stage.h"
#include "failure/sum.h"

#include <malloc.h>
#include <stdio.h>

enum {
    MOST_TASKS = 1 << 14,
    LONGEST_MESSAGE = 40000 /* Words. */
};

/* Where a message was sent. Its other words follow from its number. */
enum {
    WORD_NUMBER,
    WORD_EPOCH,
    WORD_STEP,
    HEADER_WORDS
};

typedef struct worker {
    gc_task *task;
    soak_board *board;
    soak_slot *slot;
    gc_group *world;
    gc_group_change change;
    struct {
        uint64_t step;
        uint64_t
            history; /* Of who took part in each step; a sum is wrong if members differ in it. */
    } state;
    long resets_before; /* Those that had ended before the epoch began. */
    int descriptors;
    size_t heap;
    uint32_t sent[MOST_TASKS], received[MOST_TASKS]; /* Messages, by task. */
    uint64_t words[LONGEST_MESSAGE];
} worker;

static uint64_t members_of(const gc_group *group)
{
    uint64_t digest = 0;
    for (int rank = 0; rank < gc_group_size(group); rank++)
        digest = digest * 1009 + gc_group_member(group, rank) + 1;
    return digest;
}

/* Every worker that testifies to `topic` in this epoch must give the same `value`. */
static void testify(const worker *self, uint64_t topic, uint16_t value)
{
    uint64_t key = self->change.epoch << 28 | topic;
    uint64_t earlier =
        atomic_exchange(&self->board->facts[key % (SOAK_FACTS - 3)], key << 16 | value);
    check(earlier >> 16 != key || (uint16_t)earlier == value);
}

static int count_segments(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    check(maps);
    int count = 0;
    for (char line[512]; fgets(line, sizeof line, maps);)
        count += strstr(line, "memfd:groupcomm") != NULL;
    fclose(maps);
    return count;
}

/*
 * Between epochs a worker holds no more than it did in its first, bar what is at its door: this
 * epoch's segment and its caller, and the same from each maker that was late or is frozen.
 * Messages add an endpoint, and rings or a connection for each live worker.
 */
static void check_for_leaks(worker *self)
{
    size_t heap = mallinfo2().uordblks;
    if (!self->descriptors) {
        self->descriptors = count_descriptors(0);
        self->heap = heap;
    }
    check(count_descriptors(0) <= self->descriptors + 6 + 4 * SOAK_SLOTS);
    check(count_segments() <= 4 * SOAK_SLOTS);
    check(heap < self->heap + (32 << 20));
}

static gc_status take_state(worker *self)
{
    self->change.struct_size = sizeof self->change;
    check_ok(gc_group_last_change(self->world, &self->change));
    testify(self, 1, (uint16_t)(members_of(self->world) * 8 + self->change.source));
    check(self->change.step >= self->state.step);
    check_for_leaks(self);
    self->board->epoch = (long)self->change.epoch;

    __typeof__(self->state) copy = self->state;
    gc_status status = gc_broadcast(self->world, &copy, sizeof copy, GC_UINT8, self->change.source);
    if (status == GC_OK) {
        check(copy.step == self->change.step);
        self->state = copy;
        gc_group_set_step(self->world, copy.step);
    }
    return status;
}

static size_t words_in(uint64_t number)
{
    return (size_t[]){HEADER_WORDS, 100, LONGEST_MESSAGE, 5000}[number % 4];
}

static gc_task_id neighbour(const worker *self, int distance)
{
    int size = gc_group_size(self->world);
    gc_task_id task =
        gc_group_member(self->world, (gc_group_rank(self->world) + distance + size) % size);
    check(task < MOST_TASKS);
    return task;
}

/* A message may fail only because one of its two tasks is out, as the next collective will say. */
static bool got_through(const worker *self, gc_status status, gc_task_id peer)
{
    gc_task_state state = GC_TASK_UNKNOWN;
    if (status == GC_ERR_MEMBERSHIP)
        check(gc_task_peer_state(self->task, peer, &state) != GC_OK || state != GC_TASK_RUNNING);
    else
        check(status == GC_OK || status == GC_ERR_EVICTED ||
              (status == GC_ERR_DRIVER && self->slot->cut_off));
    return status == GC_OK;
}

static void send_to_next(worker *self)
{
    gc_task_id peer = neighbour(self, 1);
    uint64_t number = self->sent[peer]++;
    self->words[WORD_NUMBER] = number;
    self->words[WORD_EPOCH] = self->change.epoch;
    self->words[WORD_STEP] = self->state.step;
    for (size_t i = HEADER_WORDS; i < words_in(number); i++)
        self->words[i] = number * LONGEST_MESSAGE + i;
    size_t bytes = words_in(number) * sizeof *self->words;
    got_through(self, gc_send(self->world, peer, 0, self->words, bytes), peer);
}

/* Takes this step's message, and before it any that were sent for steps that failed. */
static void receive_from_previous(worker *self)
{
    gc_task_id peer = neighbour(self, -1);
    do {
        gc_envelope envelope = {.struct_size = sizeof envelope};
        gc_status status =
            gc_receive(self->world, peer, 0, self->words, sizeof self->words, &envelope);
        if (!got_through(self, status, peer))
            return;
        uint64_t number = self->received[peer]++;
        check(self->words[WORD_NUMBER] == number);
        check(envelope.bytes == words_in(number) * sizeof *self->words);
        for (size_t i = HEADER_WORDS; i < words_in(number); i++)
            check(self->words[i] == number * LONGEST_MESSAGE + i);
        self->board->messages++;
    } while (self->words[WORD_EPOCH] != self->change.epoch ||
             self->words[WORD_STEP] != self->state.step);
}

/* Odd steps are committed by agreement, and even ones by whoever finishes them. */
static gc_status take_step(worker *self)
{
    uint64_t step = self->state.step;
    size_t count = (size_t[]){1, 100, 5000, 1, SUM_MEBIBYTE / 8}[step % 5];
    send_to_next(self);
    gc_status status = checked_sum(self->world, self->state.history % 1000, count);
    if (status == GC_OK)
        receive_from_previous(self);
    if (step % 2) {
        bool verdict;
        gc_status agreed = gc_group_agree(self->world, status == GC_OK, &verdict);
        if (agreed != GC_OK)
            return agreed;
        testify(self, 2 + step, verdict);
        check(status == GC_OK || !verdict);
        if (status == GC_OK && !verdict)
            status = GC_ERR_MEMBERSHIP;
    }
    if (status != GC_OK)
        return status;
    self->state.history = self->state.history * 31 + members_of(self->world);
    gc_group_set_step(self->world, ++self->state.step);
    self->slot->steps++;
    self->board->step = (long)step;

    if (step % 4 == 0 && (int)(step / 4 % gc_group_size(self->world)) == gc_group_rank(self->world))
        pause_for(0.002); /* The others fall asleep in the next collective. */
    bool waiting;
    status = gc_group_poll(self->world, &waiting);
    return status == GC_OK && waiting ? GC_ERR_MEMBERSHIP : status;
}

static gc_status work(worker *self)
{
    for (;;) {
        gc_status status = take_state(self);
        while (status == GC_OK && !self->slot->told_to_leave)
            status = take_step(self);
        bool may_break = self->slot->cut_off || self->board->resets_begun > self->resets_before;
        if (status != GC_ERR_MEMBERSHIP && !(status == GC_ERR_TRANSPORT && may_break))
            return status;
        self->resets_before = self->board->resets_ended;
        status = gc_group_update(self->world, NULL);
        if (status != GC_OK)
            return status;
    }
}

void soak_work(soak_board *board, int slot)
{
    worker self = {
        .board = board, .slot = &board->slots[slot], .resets_before = board->resets_ended};
    int held = count_descriptors(0);
    size_t heap = mallinfo2().uordblks;
    gc_task *task = NULL;
    gc_status status = stage_join(-1, &task);
    self.task = task;
    self.slot->task = gc_task_self(task);
    if (status == GC_OK)
        status = gc_task_group(task, "world", &self.world);
    if (status == GC_OK)
        status = work(&self);
    check(status == GC_OK || status == GC_ERR_EVICTED ||
          (status == GC_ERR_DRIVER && self.slot->cut_off) ||
          (!self.world && self.slot->told_to_leave && status == GC_ERR_MEMBERSHIP));
    gc_task_leave(task);
    check(count_descriptors(0) == held && count_segments() == 0);
    check(mallinfo2().uordblks < heap + (1 << 20));
}
