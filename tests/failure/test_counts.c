/* A block's two ends disagree on its count: every rank learns both, and no stray byte is written.
 */
#include "failure/stage.h"
#include "failure/sum.h"

#include "operators/kind.h"

#include <stdio.h>

enum {
    SIZE = 4,
    GAP = 64, /* Words around each block that is received. */
    /* Counts that go in a slot, in a shared buffer or a record, and in many steps or messages. */
    SHORT = 3,
    MIDDLING = 1000,
    LONG = 40000
};

/* Every block has the `usual` count, but one end of one block thinks it `odd`. */
typedef struct dispute {
    gc_kind kind;
    size_t usual, odd;
    int sender, reader;
    bool sender_is_odd;
} dispute;

typedef struct buffer {
    size_t counts[SIZE], offsets[SIZE], extent;
    uint32_t *words;
} buffer;

static bool uses_mapped;

static uint32_t word_of(int sender, int reader, size_t index)
{
    return (uint32_t)(1 + sender * SIZE + reader) << 24 | (uint32_t)index;
}

static bool flows(const dispute *what, int sender, int reader)
{
    return what->kind == GC_GATHER    ? reader == what->reader
           : what->kind == GC_SCATTER ? sender == what->sender
                                      : true;
}

static size_t count_of(const dispute *what, int sender, int reader, bool sending)
{
    bool is_odd =
        sender == what->sender && reader == what->reader && sending == what->sender_is_odd;
    return !flows(what, sender, reader) ? 0 : is_odd ? what->odd : what->usual;
}

/* An input has no gaps, so that a sanitizer sees a read past its end. */
static buffer make_buffer(gc_task *task, const dispute *what, int rank, bool sending)
{
    size_t gap = sending ? 0 : GAP;
    buffer made = {.extent = gap};
    for (int peer = 0; peer < SIZE; peer++) {
        made.counts[peer] =
            sending ? count_of(what, rank, peer, true) : count_of(what, peer, rank, false);
        made.offsets[peer] = made.extent;
        made.extent += made.counts[peer] + gap;
    }
    size_t bytes = made.extent * sizeof *made.words + 1;
    void *memory = uses_mapped ? NULL : calloc(bytes, 1);
    check(uses_mapped ? gc_alloc(task, bytes, &memory) == GC_OK : memory != NULL);
    made.words = memory;
    for (int peer = 0; sending && peer < SIZE; peer++)
        for (size_t i = 0; i < made.counts[peer]; i++)
            made.words[made.offsets[peer] + i] = word_of(rank, peer, i);
    return made;
}

static void free_buffer(gc_task *task, const buffer *own)
{
    if (uses_mapped)
        gc_free(task, own->words);
    else
        free(own->words);
}

static gc_collective describe(const dispute *what, const buffer *send, const buffer *recv)
{
    gc_collective call = {.struct_size = sizeof call,
                          .kind = what->kind,
                          .send = send->words,
                          .recv = recv->words,
                          .type = GC_UINT32,
                          .send_counts = send->counts,
                          .recv_counts = recv->counts,
                          .recv_offsets = recv->offsets};
    if (what->kind == GC_GATHER) {
        call.root = what->reader;
        call.count = send->counts[call.root];
    } else if (what->kind == GC_SCATTER) {
        call.root = what->sender;
        call.count = recv->counts[call.root];
        call.recv = recv->words + recv->offsets[call.root];
    }
    return call;
}

/* A call that failed may have left any word of a block unwritten. */
static void check_received(const buffer *recv, int rank, bool is_complete)
{
    size_t at = 0;
    for (int peer = 0; peer < SIZE; peer++) {
        for (; at < recv->offsets[peer]; at++)
            check(recv->words[at] == 0);
        for (size_t i = 0; i < recv->counts[peer]; i++, at++)
            check(recv->words[at] == word_of(peer, rank, i) || (!is_complete && !recv->words[at]));
    }
    for (; at < recv->extent; at++)
        check(recv->words[at] == 0);
}

static void quarrel(gc_task *task, gc_group *world, const dispute *what)
{
    int rank = gc_group_rank(world);
    char words[128];
    snprintf(words, sizeof words,
             "ranks disagree in %s: rank %d sends count %zu, but rank %d expects count %zu",
             gc_kind_name(what->kind), what->sender,
             count_of(what, what->sender, what->reader, true), what->reader,
             count_of(what, what->sender, what->reader, false));
    buffer send = make_buffer(task, what, rank, true), recv = make_buffer(task, what, rank, false);
    gc_collective call = describe(what, &send, &recv);
    gc_status status = gc_run(world, &call);
    check(status != GC_OK || rank != what->reader);
    check_error(status == GC_OK ? gc_barrier(world) : status, GC_ERR_MISMATCH, words);
    check(strstr(gc_last_error(), words)[strlen(words)] < '0');
    check_ok(gc_group_update(world, NULL));
    check_received(&recv, rank, status == GC_OK);
    free_buffer(task, &send);
    free_buffer(task, &recv);
}

static void quarrel_in_every_way(gc_task *task, gc_group *world)
{
    const size_t counts[][2] = {{SHORT, SHORT + 1}, {MIDDLING, MIDDLING + 1},
                                {LONG, LONG + 1},   {SHORT, 0},
                                {SHORT, LONG},      {LONG, SHORT},
                                {LONG, 0}};
    /* Where there are two hosts, only the first pair shares one. */
    const int pairs[][2] = {{1, 0}, {1, 3}};
    for (gc_kind kind = GC_GATHER; kind <= GC_ALLTOALL; kind++) {
        for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
            for (int form = 0; form < 4; form++) {
                const int *pair = pairs[form / 2];
                quarrel(task, world,
                        &(dispute){kind, counts[i][0], counts[i][1], pair[0], pair[1],
                                   .sender_is_odd = form % 2});
            }
        }
    }
    check_ok(checked_sum(world, 0, 1));
}

static void on_one_host(void **state)
{
    (void)state;
    stage_play((stage_plan){.size = SIZE}, quarrel_in_every_way);
}

/* A rank that fails at a peer's count has not yet taken that peer's heap from its door. */
static void quarrel_on_mapped_buffers(gc_task *task, gc_group *world)
{
    int descriptors = count_descriptors(0) + 1; /* For its own heap. */
    stage_meet();
    uses_mapped = true;
    quarrel_in_every_way(task, world);
    check_ok(gc_group_update(world, NULL));
    check(count_segments() == 0);
    await_descriptors(descriptors);
}

static void on_mapped_buffers(void **state)
{
    (void)state;
    stage_play((stage_plan){.size = SIZE}, quarrel_on_mapped_buffers);
}

static void on_equal_hosts(void **state)
{
    (void)state;
    stage_play((stage_plan){.size = SIZE, .hosts = "aabb"}, quarrel_in_every_way);
}

static void over_the_fabric(void **state)
{
    (void)state;
    stage_play((stage_plan){.size = SIZE, .hosts = "abcd"}, quarrel_in_every_way);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(on_one_host), cmocka_unit_test(on_mapped_buffers),
        cmocka_unit_test(on_equal_hosts), cmocka_unit_test(over_the_fabric)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
