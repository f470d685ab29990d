/* What transport/pipe.h promises, of each kind of pipe. Both ends are in this process. */
#include "base/fork.h"
#include "support/check.h"
#include "transport/fabric/hub.h"
#include "transport/shm/pipe.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    WRITER,
    READER,
    CHUNKS = 5 * GC_PIPE_DEPTH,
    TAG = 99
};

static gc_pipe *ends[2];
static gc_hub *hubs[2];

static int open_shared(void **state)
{
    (void)state;
    int memory, sockets[2];
    check_ok(gc_shm_pipe_create_memory(&memory));
    check(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, sockets) == 0);
    for (int end = 0; end < 2; end++)
        check_ok(gc_shm_pipe_open(gc_fd_own(dup(memory)), gc_fd_own(sockets[end]), &ends[end]));
    gc_fd_close(&memory);
    return 0;
}

static void open_pipe(int end)
{
    ends[end] = gc_hub_open_pipe(hubs[end]);
    check(ends[end] && !ends[end]->ops->reserve(ends[end]));
}

static int open_unconnected_hubs(void **state)
{
    (void)state;
    for (int end = 0; end < 2; end++) {
        check_ok(gc_hub_open("127.0.0.1", end, TAG, &hubs[end]));
        open_pipe(end);
    }
    return 0;
}

static void connect_end(int end)
{
    const void *address = gc_endpoint_address(gc_hub_endpoint(hubs[1 - end]), &(size_t){0});
    check_ok(gc_hub_connect(ends[end], 1 - end, address));
}

static int open_hubs(void **state)
{
    open_unconnected_hubs(state);
    connect_end(0);
    connect_end(1);
    return 0;
}

static void close_end(int end)
{
    if (ends[end])
        ends[end]->ops->close(ends[end]);
    gc_hub_close(hubs[end]);
    ends[end] = NULL;
    hubs[end] = NULL;
}

static int close_ends(void **state)
{
    (void)state;
    close_end(WRITER);
    close_end(READER);
    return 0;
}

static gc_pipe *find_pipe(void *context, gc_task_id sender)
{
    (void)context;
    return ends[1 - sender];
}

static void take_turns(void)
{
    for (int end = 0; end < 2 && hubs[end]; end++) {
        check_ok(gc_hub_dispatch(hubs[end]));
        gc_endpoint_interrupt(gc_hub_endpoint(hubs[end]));
        gc_hub_await(hubs[end]);
        gc_hub_collect(hubs[end], find_pipe, NULL);
    }
}

static size_t size_of(int chunk)
{
    return chunk % 3 ? (size_t)chunk : GC_CHUNK_SIZE;
}

static bool write_chunk(int chunk)
{
    void *room = ends[WRITER]->ops->reserve(ends[WRITER]);
    if (room) {
        memset(room, chunk, size_of(chunk));
        ends[WRITER]->ops->commit(ends[WRITER], size_of(chunk));
    }
    return room != NULL;
}

static bool read_chunk(int chunk)
{
    size_t size;
    const char *bytes = ends[READER]->ops->peek(ends[READER], &size);
    if (bytes) {
        check(size == size_of(chunk) && bytes[0] == chunk && bytes[size - 1] == chunk);
        ends[READER]->ops->release(ends[READER]);
    }
    return bytes != NULL;
}

static void chunks_arrive_in_order_and_a_full_pipe_waits(void **state)
{
    (void)state;
    int written = 0, taken = 0;
    check(!read_chunk(0));
    for (int turn = 0; turn < 100; turn++) {
        written += write_chunk(written);
        take_turns();
    }
    check(written == GC_PIPE_DEPTH);
    gc_time deadline = gc_now() + 60 * GC_SECOND;
    while (taken < CHUNKS || !ends[WRITER]->ops->is_delivered(ends[WRITER])) {
        check(gc_now() < deadline);
        while (written < CHUNKS && write_chunk(written))
            written++;
        check(written - taken <= GC_PIPE_DEPTH);
        take_turns();
        taken += read_chunk(taken);
    }
    check(!read_chunk(0));
}

static bool rings(int end)
{
    bool rung = poll(&(struct pollfd){ends[end]->bell, POLLIN, 0}, 1, 0) == 1;
    gc_shm_pipe_hush(ends[end]);
    return rung;
}

static void a_bell_rings_when_its_end_may_go_on(void **state)
{
    (void)state;
    check(!rings(READER) && write_chunk(0) && rings(READER));
    for (int chunk = 1; chunk < GC_PIPE_DEPTH; chunk++)
        check(write_chunk(chunk) && !rings(READER));
    check(!rings(WRITER) && read_chunk(0) && rings(WRITER));

    ends[WRITER]->ops->close(ends[WRITER]);
    ends[WRITER] = NULL;
    check(rings(READER) && ends[READER]->bell == -1 && read_chunk(1));
}

static void the_higher_task_waits_to_be_greeted(void **state)
{
    (void)state;
    connect_end(1);
    check(ends[1]->ops->reserve(ends[1]));
    ends[1]->ops->commit(ends[1], 0);
    size_t size;
    for (int i = 0; i < 50; i++) {
        take_turns();
        check(!ends[0]->ops->peek(ends[0], &size));
    }
    connect_end(0);
    while (!ends[0]->ops->peek(ends[0], &size))
        take_turns();
}

static void replace_reader(uint64_t tag)
{
    close_end(READER);
    ends[WRITER]->ops->close(ends[WRITER]);
    check_ok(gc_hub_open("127.0.0.1", READER, tag, &hubs[READER]));
    open_pipe(WRITER);
    open_pipe(READER);
    connect_end(WRITER);
    connect_end(READER);
}

static void a_hub_outlives_the_readers_that_it_writes_to(void **state)
{
    for (int death = 0; death < 3; death++) {
        chunks_arrive_in_order_and_a_full_pipe_waits(state);
        close_end(READER);
        for (int chunk = 0; chunk < GC_PIPE_DEPTH; chunk++)
            check(write_chunk(0));
        for (int turn = 0; turn < 50; turn++)
            take_turns();
        replace_reader(TAG);
    }
    chunks_arrive_in_order_and_a_full_pipe_waits(state);
}

static void chunks_of_another_job_are_dropped(void **state)
{
    (void)state;
    replace_reader(TAG + 1);
    check(write_chunk(1));
    for (int turn = 0; turn < 1000; turn++) {
        take_turns();
        check(!read_chunk(1));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_hub_outlives_the_readers_that_it_writes_to, open_hubs,
                                        close_ends),
        cmocka_unit_test_setup_teardown(chunks_of_another_job_are_dropped, open_hubs, close_ends),
        cmocka_unit_test_setup_teardown(the_higher_task_waits_to_be_greeted, open_unconnected_hubs,
                                        close_ends),
        cmocka_unit_test_setup_teardown(chunks_arrive_in_order_and_a_full_pipe_waits, open_shared,
                                        close_ends),
        cmocka_unit_test_setup_teardown(chunks_arrive_in_order_and_a_full_pipe_waits, open_hubs,
                                        close_ends),
        cmocka_unit_test_setup_teardown(a_bell_rings_when_its_end_may_go_on, open_shared,
                                        close_ends)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
