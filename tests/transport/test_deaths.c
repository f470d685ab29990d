/* Tasks die one after another in mid-transfer over libfabric, and the survivors' data stays right.
 */
#include "support/job.h"

#include <signal.h>
#include <unistd.h>

enum {
    TASKS = 7,
    SURVIVORS = 2,
    BYTES = 2 << 20
};

typedef gc_status exchange_fn(gc_group *world, char *bytes);

static gc_status send_to_last_rank(gc_group *world, char *bytes)
{
    int rank = gc_group_rank(world), last = gc_group_size(world) - 1;
    if (rank == 0)
        return gc_send(world, gc_group_member(world, last), 0, bytes, BYTES);
    return rank == last ? gc_receive(world, 0, 0, bytes, BYTES, NULL) : gc_barrier(world);
}

static gc_status broadcast(gc_group *world, char *bytes)
{
    return gc_broadcast(world, bytes, BYTES, GC_UINT8, 0);
}

static gc_status exchange_and_check(gc_group *world, exchange_fn *exchange, int turn)
{
    static char bytes[BYTES], expected[BYTES];
    memset(expected, 1 + turn % 100, BYTES);
    memset(bytes, gc_group_rank(world) == 0 ? *expected : 0, BYTES);
    gc_status status = exchange(world, bytes);
    check(status != GC_OK || memcmp(bytes, expected, BYTES) == 0);
    return status;
}

static void die(int number)
{
    (void)number;
    raise(SIGKILL);
}

static void lose_the_last_rank_repeatedly(gc_task *task, gc_group *world, void *exchange)
{
    (void)task;
    signal(SIGALRM, die);
    for (int size = TASKS; size > SURVIVORS; size--) {
        gc_status status;
        for (int turn = 0; (status = exchange_and_check(world, exchange, turn)) == GC_OK; turn++)
            if (turn == 0 && gc_group_rank(world) == size - 1)
                ualarm(300 * size, 0);
        check(status == GC_ERR_MEMBERSHIP);
        check_ok(gc_group_update(world, NULL));
        check(gc_group_size(world) == size - 1);
    }
    for (int turn = 0; turn < 10; turn++)
        check_ok(exchange_and_check(world, exchange, turn));
}

static void survivors_carry_on(void **exchange)
{
    test_job_run(&(test_job){.size = TASKS,
                             .body = lose_the_last_rank_repeatedly,
                             .context = *exchange,
                             .transport = "fabric",
                             .timeout = 30,
                             .elastic = true,
                             .deaths = TASKS - SURVIVORS});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        {.name = "messages", .test_func = survivors_carry_on, .initial_state = send_to_last_rank},
        {.name = "collectives", .test_func = survivors_carry_on, .initial_state = broadcast}};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
