#include "failure/soak.h"

#include "failure/stage.h"
#include "failure/sum.h"
#include "support/network.h"

#include <malloc.h>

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

/* Memory for the rounds, which is kept from one to the next. */
typedef struct buffer {
    uint64_t *words;
    size_t capacity;
} buffer;

/* One collective. All members draw the same, from the step and the epoch. */
typedef struct round_plan {
    uint64_t seed;
    gc_kind kind;
    int rank, size, root;
    size_t count;
    bool in_place, unequal;
    bool learned; /* The receivers learn their counts from the call. */
} round_plan;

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
    buffer buffers[2][2]; /* Plain or mapped; to send or to receive. */
    bool has_mapped;
    uint64_t seal; /* The digest of all buffers after a round that failed, or 0. */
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

/*
 * Between epochs a worker holds no more than it did in its first, bar what is at its door: this
 * epoch's segment and its caller, and the same from each maker that was late or is frozen.
 * Messages add an endpoint, and rings or a connection for each live worker. Mapped buffers add
 * their file, two mappings, and a view of each peer's.
 */
static void check_for_leaks(worker *self)
{
    size_t heap = mallinfo2().uordblks;
    if (!self->descriptors) {
        self->descriptors = count_descriptors(0);
        self->heap = heap;
    }
    check(count_descriptors(0) <=
          self->descriptors + self->board->extra_descriptors + 7 + 4 * self->board->slot_count);
    check(count_segments() <= 2 + 5 * self->board->slot_count);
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

static uint64_t draw(uint64_t seed, uint64_t topic)
{
    uint64_t bits = (seed * 1021 + topic + 1) * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 31) * 0xbf58476d1ce4e5b9;
    return bits >> 24;
}

/* What is drawn from a round's seed. Those from FOR_RANK on differ by rank. */
enum {
    FOR_ROOT,
    FOR_SCALE,
    FOR_COUNT,
    FOR_PLACE,
    FOR_MEMORY,
    FOR_RANK
};

static bool has_blocks(gc_kind kind)
{
    return kind >= GC_REDUCE_SCATTER && kind <= GC_ALLTOALL;
}

static round_plan draw_round(const worker *self)
{
    /* Their number has no factor in common with the other cycles of a step. */
    static const round_plan forms[] = {{.kind = GC_ALLREDUCE},
                                       {.kind = GC_ALLTOALL},
                                       {.kind = GC_BROADCAST},
                                       {.kind = GC_REDUCE_SCATTER},
                                       {.kind = GC_GATHER},
                                       {.kind = GC_ALLREDUCE},
                                       {.kind = GC_SCATTER},
                                       {.kind = GC_ALLTOALL, .unequal = true},
                                       {.kind = GC_REDUCE},
                                       {.kind = GC_ALLGATHER},
                                       {.kind = GC_SCAN},
                                       {.kind = GC_EXCLUSIVE_SCAN},
                                       {.kind = GC_ALLTOALL, .unequal = true, .learned = true}};
    round_plan drawn = forms[self->state.step % (sizeof forms / sizeof *forms)];
    drawn.seed = draw(self->state.step, self->change.epoch << 20);
    drawn.rank = gc_group_rank(self->world);
    drawn.size = gc_group_size(self->world);
    drawn.root = (int)(draw(drawn.seed, FOR_ROOT) % drawn.size);
    drawn.in_place = !drawn.unequal && draw(drawn.seed, FOR_PLACE) % 2;

    const size_t large = SUM_MEBIBYTE / 32;
    uint64_t scale = draw(drawn.seed, FOR_SCALE) % 16, any = draw(drawn.seed, FOR_COUNT);
    drawn.count = scale < 3 ? 1 + any % 200 : large + any % large;
    if (scale == 15)
        drawn.count += SUM_MEBIBYTE / (has_blocks(drawn.kind) ? drawn.size : 1);
    return drawn;
}

/* Of unequal blocks, the root gets the most and some ranks get none. */
static size_t block_size(const round_plan *now, int from, int to)
{
    if (!now->unequal || to == now->root)
        return now->count;
    uint64_t any = draw(draw(now->seed, FOR_RANK + from), to);
    return any % 4 ? any % now->count : 0;
}

/* Word i of a rank's send buffer is its weight times (seed + i), so sums have a closed form. */
static uint64_t weight_of(const round_plan *now, int first, int end)
{
    uint64_t sum = 0;
    for (int rank = first; rank < end; rank++)
        sum += draw(now->seed, FOR_RANK + rank) | 1;
    return sum;
}

/* The words are inverted by now. Returns their end. */
static const uint64_t *check_words(const round_plan *now, const uint64_t *words, size_t count,
                                   uint64_t weight, size_t start)
{
    for (size_t i = 0; i < count; i++)
        if (~words[i] != weight * (now->seed + start + i))
            fail_msg("kind %d, rank %d of %d, root %d, in place %d: word %zu of %zu is wrong",
                     now->kind, now->rank, now->size, now->root, now->in_place, i, count);
    return words + count;
}

static void check_result(const round_plan *now, const uint64_t *recv)
{
    size_t own_block = now->rank * now->count;
    if (now->kind == GC_BROADCAST || now->kind == GC_SCATTER) {
        check_words(now, recv, now->count, weight_of(now, now->root, now->root + 1),
                    now->kind == GC_SCATTER ? own_block : 0);
    } else if (now->kind == GC_ALLGATHER || now->kind == GC_GATHER || now->kind == GC_ALLTOALL) {
        for (int from = 0; from < now->size; from++) {
            size_t start = 0;
            for (int to = 0; now->kind == GC_ALLTOALL && to < now->rank; to++)
                start += block_size(now, from, to);
            recv = check_words(now, recv, block_size(now, from, now->rank),
                               weight_of(now, from, from + 1), start);
        }
    } else {
        int end = now->kind == GC_SCAN             ? now->rank + 1
                  : now->kind == GC_EXCLUSIVE_SCAN ? now->rank
                                                   : now->size;
        check_words(now, recv, now->count, weight_of(now, 0, end),
                    now->kind == GC_REDUCE_SCATTER ? own_block : 0);
    }
}

static uint64_t digest_buffers(const worker *self)
{
    uint64_t digest = 0;
    for (int which = 0; which < 4; which++) {
        const buffer *own = &self->buffers[which / 2][which % 2];
        for (size_t i = 0; i < own->capacity; i++)
            digest += own->words[i] * (2 * i + 1);
    }
    return digest << 1 | 1;
}

static void release(gc_task *task, buffer *own, bool mapped)
{
    if (mapped)
        gc_free(task, own->words);
    else
        free(own->words);
    *own = (buffer){0};
}

/* Room for `count` words, which need not start where their buffer does. */
static uint64_t *borrow(worker *self, bool mapped, bool receives, size_t count, uint64_t seed)
{
    buffer *own = &self->buffers[mapped][receives];
    size_t skipped = draw(seed, receives) % 3 * 333, needed = skipped + count + 1;
    if (own->capacity < needed || draw(seed, 2 + receives) % 8 == 0) {
        release(self->task, own, mapped);
        void *words = mapped ? NULL : calloc(needed, sizeof *own->words);
        check(mapped ? gc_alloc(self->task, needed * sizeof *own->words, &words) == GC_OK
                     : words != NULL);
        *own = (buffer){words, needed};
        self->has_mapped |= mapped;
    }
    return own->words + skipped;
}

static void invert(uint64_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        words[i] = ~words[i];
}

/*
 * Runs a collective, and inverts its buffers as soon as it returns. That spoils the result of a
 * peer that reads them late and trusts them, but still lets this worker check them.
 */
static gc_status run_round(worker *self, const round_plan *now, bool send_mapped, bool recv_mapped)
{
    size_t send_counts[now->size], recv_counts[now->size], all_sent = 0, all_received = 0;
    for (int rank = 0; rank < now->size; rank++) {
        all_sent += send_counts[rank] = block_size(now, now->rank, rank);
        all_received += recv_counts[rank] = block_size(now, rank, now->rank);
    }
    gc_kind kind = now->kind;
    bool is_root = now->rank == now->root;
    bool spreads = kind == GC_SCATTER || kind == GC_REDUCE_SCATTER || kind == GC_ALLTOALL;
    bool collects = kind == GC_GATHER || kind == GC_ALLGATHER || kind == GC_ALLTOALL;
    size_t sent = spreads ? all_sent : now->count, received = collects ? all_received : now->count;
    if (!is_root && (kind == GC_BROADCAST || kind == GC_SCATTER))
        sent = 0;
    if (!is_root && (kind == GC_REDUCE || kind == GC_GATHER))
        received = 0;
    if (now->rank == 0 && kind == GC_EXCLUSIVE_SCAN)
        received = 0;

    uint64_t seed = draw(now->seed, FOR_RANK + now->rank);
    size_t span = now->in_place && received > sent ? received : sent;
    uint64_t *send = borrow(self, send_mapped, false, span, seed);
    uint64_t *recv = now->in_place ? send : borrow(self, recv_mapped, true, received, seed);
    uint64_t *input = send, *output = recv, weight = weight_of(now, now->rank, now->rank + 1);
    if (now->in_place && received && (kind == GC_GATHER || kind == GC_ALLGATHER))
        input += now->rank * now->count;
    if (now->in_place && sent && kind == GC_SCATTER)
        output += now->rank * now->count;
    for (size_t i = 0; i < sent; i++)
        input[i] = weight * (now->seed + i);

    gc_collective call = {.struct_size = sizeof call,
                          .kind = kind,
                          .root = now->root,
                          .send = send,
                          .recv = recv,
                          .count = now->count,
                          .type = GC_UINT64,
                          .op = GC_SUM,
                          .send_counts = now->unequal ? send_counts : NULL,
                          .recv_counts = now->unequal ? recv_counts : NULL};
    size_t learned[now->size];
    if (now->learned) {
        memset(learned, 0xff, sizeof learned);
        call.recv_counts = NULL;
        call.received_counts = learned;
        call.recv_capacity = received + seed % 2;
    }
    gc_status status = gc_run(self->world, &call);
    invert(send, span);
    if (!now->in_place) {
        invert(recv, received);
        check_words(now, send, sent, weight, 0);
    }
    if (status == GC_OK && now->learned)
        check(memcmp(learned, recv_counts, sizeof learned) == 0);
    if (status == GC_OK && received)
        check_result(now, output);
    return status;
}

/* In half of the rounds all buffers are mapped, and in most others each rank picks for itself. */
static gc_status take_round(worker *self)
{
    check(!self->seal || self->seal == digest_buffers(self));
    round_plan now = draw_round(self);
    uint64_t memory = draw(now.seed, FOR_MEMORY) % 8, pick = draw(now.seed + 1, now.rank);
    bool all = memory < 4, some = !all && memory < 7;
    gc_status status = run_round(self, &now, all || (some && pick & 1), all || (some && pick & 2));
    self->seal = status == GC_OK ? 0 : digest_buffers(self);
    if (status == GC_OK) {
        int here = gc_group_local_size(self->world);
        self->board->mapped_rounds += all;
        self->board->mixed_rounds += some;
        self->board->layered_rounds += here > 1 && here < now.size;
    }
    return status;
}

/* Odd steps are committed by agreement, and even ones by whoever finishes them. */
static gc_status take_step(worker *self)
{
    uint64_t step = self->state.step;
    size_t count = (size_t[]){1, 100, 5000, 1, SUM_MEBIBYTE / 8}[step % 5];
    send_to_next(self);
    gc_status status = take_round(self);
    /* Unlike a round that has a root, a sum shows that the previous rank has sent its message. */
    if (status == GC_OK)
        status = checked_sum(self->world, self->state.history % 1000, count);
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
    test_open_rdma_device();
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
    if (self.slot->provider) {
        gc_network_info network = {.struct_size = sizeof network};
        check_ok(gc_task_network(task, &network));
        assert_string_equal(network.provider, self.slot->provider);
    }
    gc_task_leave(task);
    check(!self.seal || self.seal == digest_buffers(&self));
    for (int which = 0; which < 4; which++)
        release(NULL, &self.buffers[which / 2][which % 2], which / 2);
    /* The file of the mapped buffers is the process's, and stays open. */
    check(count_descriptors(0) == held + self.has_mapped && count_segments() == 0);
    check(mallinfo2().uordblks < heap + (1 << 20));
}
