/* Long sends from mapped buffers, which their reader copies in place. */
#include "support/job.h"
#include "transport/shm/transport.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>

enum {
    CAPACITY = 4096,
    SIZE = 10 * CAPACITY + 5,
    MESSAGE_SIZE = (3 << 20) + 1
};

/* Peer 0 writes and peer 1 reads, each only when the test polls it. */
static struct rig {
    gc_transport *sides[2];
    void *rings[2];
    gc_doorbell doorbells[2];
    gc_heap_view heap;
    char *mapped, got[SIZE];
    gc_transfer arrival;
    int heap_requests, arrivals, cancellations;
} rig;

static gc_transfer *match(void *context, const gc_header *header)
{
    (void)context;
    gc_transfer_init(&rig.arrival, false, *header, rig.got);
    return &rig.arrival;
}

static void ended(void *context, gc_transfer *transfer)
{
    (void)context;
    rig.arrivals += !transfer->sending && !transfer->error;
    rig.cancellations += transfer->error == ECANCELED;
}

static void need_heap(void *context, int peer)
{
    (void)context, (void)peer;
    rig.heap_requests++;
}

static void add_other(int side, gc_heap_view *heap)
{
    gc_shm_address address = {rig.rings[side], rig.rings[!side], CAPACITY, &rig.doorbells[!side],
                              heap};
    check_ok(rig.sides[side]->ops->add_peer(rig.sides[side], !side, &address, sizeof address));
}

static int open_rig(void **state)
{
    (void)state;
    rig = (struct rig){0};
    size_t size = gc_whole_pages(gc_shm_ring_size(CAPACITY));
    for (int side = 0; side < 2; side++) {
        gc_transport_options options = {
            .self = side,
            .listener = {.match = match, .ended = ended, .need_heap = need_heap},
            .doorbell = &rig.doorbells[side]};
        check_ok(gc_shm_transport.open(&options, &rig.sides[side]));
        check_ok(posix_memalign(&rig.rings[side], 128, size));
        memset(rig.rings[side], 0, size);
    }
    add_other(0, NULL);
    add_other(1, NULL);
    check_ok(gc_heap_allocate(SIZE + 3, (void **)&rig.mapped));
    check_ok(gc_heap_view_open(&rig.heap, gc_heap_descriptor()));
    for (int i = 0; i < SIZE + 3; i++)
        rig.mapped[i] = (char)(i % 251);
    return 0;
}

static int close_rig(void **state)
{
    (void)state;
    for (int side = 0; side < 2; side++) {
        check(rig.sides[side]->pending == 0);
        gc_transport_close(rig.sides[side]);
        free(rig.rings[side]);
    }
    gc_heap_view_close(&rig.heap);
    gc_heap_free(rig.mapped);
    return 0;
}

static void post(gc_transfer *send, size_t size)
{
    gc_transfer_init(send, true, (gc_header){.peer = 1, .size = size}, rig.mapped + 3);
    rig.sides[0]->ops->post(rig.sides[0], send);
}

static void poll_side(int side, int times)
{
    for (int i = 0; i < times; i++)
        check_ok(rig.sides[side]->ops->poll(rig.sides[side], GC_ANY_PEER, &(bool){false}));
}

static void await_arrivals(int count)
{
    for (int turn = 0; turn < 1000 && rig.arrivals < count; turn++)
        poll_side(turn % 2, 1);
    poll_side(0, 1);
    check(rig.arrivals == count && memcmp(rig.got, rig.mapped + 3, rig.arrival.size) == 0);
}

static void a_send_is_lent_once_the_reader_has_the_heap(void **state)
{
    (void)state;
    gc_transfer send, behind;
    post(&send, CAPACITY);
    check(send.done && rig.heap_requests == 0);
    post(&send, SIZE);
    poll_side(1, 100);
    check(rig.arrivals == 1 && rig.heap_requests > 0);
    add_other(1, &rig.heap);
    await_arrivals(2);

    /* Often enough for the slots to wrap around. */
    for (int arrivals = 2; arrivals < 80; arrivals += 2) {
        memset(rig.got, 0, SIZE);
        post(&send, SIZE);
        post(&behind, 7);
        poll_side(1, 100);
        check(rig.arrivals == arrivals + 1 && memcmp(rig.got, rig.mapped + 3, SIZE) == 0);
        check(!send.done && !behind.done);
        await_arrivals(arrivals + 2);
        check(send.done && behind.done);
    }
}

static void a_loan_that_is_taken_back_arrives_whole_or_not_at_all(void **state)
{
    (void)state;
    add_other(1, &rig.heap);
    for (int polls = 0; polls <= SIZE / CAPACITY + 1; polls++) {
        gc_transfer send;
        rig.arrivals = rig.cancellations = 0;
        post(&send, SIZE);
        poll_side(1, polls);
        bool is_whole = rig.arrivals;
        check(is_whole == (polls > SIZE / CAPACITY));
        if (!is_whole) {
            poll_side(0, 1); /* A timeout goes by this. */
            check(send.moved == (size_t)polls * CAPACITY);
        }
        check(rig.sides[0]->ops->reclaim(rig.sides[0], &send) && send.done == is_whole);
        memset(rig.mapped, polls, SIZE + 3);
        post(&send, SIZE);
        await_arrivals(1 + is_whole);
        check(send.done && rig.cancellations == !is_whole);
    }
}

static void a_paused_receive_holds_the_loan(void **state)
{
    (void)state;
    gc_transfer send;
    add_other(1, &rig.heap);
    post(&send, SIZE);
    poll_side(1, 2);
    rig.arrival.paused = true;
    poll_side(1, 100);
    check(rig.arrival.moved == (size_t)2 * CAPACITY);
    rig.arrival.paused = false;
    await_arrivals(1);
}

static void a_reader_that_cannot_map_the_bytes_gets_a_copy(void **state)
{
    (void)state;
    gc_transfer send;
    gc_heap_view unaligned = {rig.heap.base + 1, 1};
    add_other(1, &unaligned);
    for (int arrivals = 1; arrivals <= 2; arrivals++) {
        post(&send, SIZE);
        await_arrivals(arrivals);
        check(send.done && rig.cancellations == 0);
    }
}

/* A collective of two. It goes by the file, since an epoch's segment has a read-only view too. */
static bool has_a_peers_heap(gc_group *world)
{
    struct stat heap;
    check(fstat(gc_heap_descriptor(), &heap) == 0);
    uint64_t own = heap.st_ino, inodes[2];
    check_ok(gc_allgather(world, &own, inodes, 1, GC_UINT64));
    char inode[32];
    snprintf(inode, sizeof inode, " %" PRIu64 " ", inodes[!gc_group_rank(world)]);
    FILE *maps = fopen("/proc/self/maps", "re");
    check(maps);
    bool found = false;
    for (char line[512]; fgets(line, sizeof line, maps);)
        found |= strstr(line, inode) && strstr(line, "/memfd:");
    fclose(maps);
    return found;
}

/* Both send before either receives, and each overwrites its buffer as soon as it may. */
static void swap_mapped_messages(gc_task *task, gc_group *world, void *context)
{
    (void)context;
    int self = gc_task_self(task);
    char *mapped, *got = malloc(MESSAGE_SIZE);
    check(got);
    check_ok(gc_alloc(task, MESSAGE_SIZE, (void **)&mapped));
    for (int round = 0, with_heaps = 0; with_heaps < 20; round++) {
        memset(mapped, round + self, MESSAGE_SIZE);
        gc_collective send = {.struct_size = sizeof send,
                              .kind = GC_SEND,
                              .send = mapped,
                              .count = MESSAGE_SIZE,
                              .type = GC_UINT8,
                              .peer = !self};
        check_ok(gc_run(world, &send));
        memset(mapped, round + !self, MESSAGE_SIZE);
        check_ok(gc_receive(world, !self, 0, got, MESSAGE_SIZE, NULL));
        check(memcmp(got, mapped, MESSAGE_SIZE) == 0 && round < 2000);
        int both = has_a_peers_heap(world);
        check_ok(gc_allreduce(world, &both, &both, 1, GC_INT32, GC_MIN));
        with_heaps += both;
    }
    gc_free(task, mapped);
    free(got);
}

static void tasks_pass_their_heaps_for_messages(void **state)
{
    (void)state;
    test_job_run(&(test_job){.size = 2, .body = swap_mapped_messages});
}

static void hold_thread(gc_status status, void *gate)
{
    check_ok(status);
    pthread_barrier_wait(gate);
    pthread_barrier_wait(gate);
}

/* A callback keeps task 0's thread from the route until task 1's ring and the send are there. */
static void send_before_the_route_opens(gc_task *task, gc_group *world, void *context)
{
    (void)context;
    static pthread_barrier_t gate;
    int self = gc_task_self(task), arrived = 0;
    char *mapped;
    check_ok(gc_alloc(task, MESSAGE_SIZE, (void **)&mapped));
    gc_collective send = {.struct_size = sizeof send, .kind = GC_SEND, .type = GC_UINT8};
    if (self == 0) {
        check(pthread_barrier_init(&gate, NULL, 2) == 0);
        send.on_done = hold_thread;
        send.context = &gate;
        check_ok(gc_start(world, &send, NULL));
        pthread_barrier_wait(&gate);
    }
    check_ok(gc_barrier(world));
    if (self == 1)
        check_ok(gc_send(world, 0, 0, NULL, 0));
    for (int i = 0; i < 2; i++) /* The thread that reads the verdicts also serves the door. */
        check_ok(gc_group_agree(world, true, &(bool){false}));
    if (self == 0) {
        gc_request *request;
        send = (gc_collective){.struct_size = sizeof send,
                               .kind = GC_SEND,
                               .send = mapped,
                               .count = MESSAGE_SIZE,
                               .type = GC_UINT8,
                               .peer = 1};
        check_ok(gc_start(world, &send, &request));
        pthread_barrier_wait(&gate);
        check_ok(gc_wait(request));
    } else {
        check_ok(gc_receive(world, 0, 0, mapped, MESSAGE_SIZE, NULL));
    }
    for (gc_time deadline = gc_now() + 20 * GC_SECOND; !arrived;) {
        check(gc_now() < deadline);
        arrived = has_a_peers_heap(world);
        check_ok(gc_allreduce(world, &arrived, &arrived, 1, GC_INT32, GC_MAX));
    }
    gc_free(task, mapped);
}

static void a_pairs_first_send_passes_the_heap(void **state)
{
    (void)state;
    test_job_run(&(test_job){.size = 2, .body = send_before_the_route_opens});
}

#define RIGGED(test) cmocka_unit_test_setup_teardown(test, open_rig, close_rig)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tasks_pass_their_heaps_for_messages),
        cmocka_unit_test(a_pairs_first_send_passes_the_heap),
        RIGGED(a_send_is_lent_once_the_reader_has_the_heap),
        RIGGED(a_loan_that_is_taken_back_arrives_whole_or_not_at_all),
        RIGGED(a_paused_receive_holds_the_loan),
        RIGGED(a_reader_that_cannot_map_the_bytes_gets_a_copy)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
