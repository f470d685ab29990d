/* Threads that share a task, for ThreadSanitizer. Tasks are threads too, so that it sees them all.
 */
#include "operators/sweep.h"

#include <pthread.h>
#include <stdatomic.h>

enum {
    TASKS = 3,
    ROUNDS = 5 * TEST_KINDS
};

typedef struct worker {
    const test_job *job;
    const gc_driver *driver;
    gc_task_id id;
    gc_task *task;
    gc_group *world;
    int fanout; /* Tells a task's two threads, and so their groups, apart. */
} worker;

static void count_end(gc_status status, void *ends)
{
    check(status == GC_OK);
    ++*(atomic_int *)ends;
}

/* Both threads pass messages in one group, beside a collective in their own. */
static void take_turn(const worker *self, const test_circle *circle, int round)
{
    test_trial trial =
        test_trial_draw(test_kind_at(round), TASKS, round % 5 ? 200 : 400000, round + self->fanout);
    test_part part;
    atomic_int ends = 0;
    int got = -1;
    test_part_prepare(&part, &trial, &circle->shape, self->id);
    gc_collective receive = {.struct_size = sizeof receive,
                             .kind = GC_RECEIVE,
                             .recv = &got,
                             .count = 1,
                             .type = GC_INT32,
                             .peer = round % 2 ? GC_ANY_TASK : (self->id + TASKS - 1) % TASKS,
                             .tag = self->fanout};
    part.collective.on_done = receive.on_done = count_end;
    part.collective.context = receive.context = &ends;
    gc_request *collective, *message;
    check_ok(gc_start(circle->group, &part.collective, &collective));
    check_ok(gc_start(self->world, &receive, &message));
    check_ok(gc_send(self->world, (self->id + 1) % TASKS, self->fanout, &round, sizeof round));
    check_ok(gc_probe(self->world, GC_ANY_TASK, GC_ANY_TAG, 0, &(bool){false}, NULL));
    while (round % 3 == 0 && !gc_test(collective))
        continue;
    check_ok(gc_wait(message));
    check_ok(gc_wait(collective));
    check(got == round && ends == 2);
    test_part_verify(&part);
    test_trial_run(circle->group, &circle->shape, &trial);
}

static void *use_a_group(void *context)
{
    const worker *self = context;
    test_circle circle;
    check(test_circle_open(&circle, self->task, self->job, TASKS, self->fanout));
    for (int round = 0; round < ROUNDS; round++) {
        take_turn(self, &circle, round);
        if (round % 20 == 10) {
            check_ok(gc_group_agree(circle.group, true, &(bool){false}));
            check_ok(gc_group_update(circle.group, NULL));
        }
    }
    test_circle_close(&circle);
    return NULL;
}

static void *be_a_task(void *context)
{
    worker *self = context;
    char host[2] = {self->job->hosts[self->id]};
    gc_task_options options = {.struct_size = sizeof options,
                               .driver = gc_driver_address(self->driver),
                               .token = gc_driver_token(self->driver),
                               .rank = self->id,
                               .size = TASKS,
                               .timeout = 60,
                               .host = host};
    check_ok(gc_task_join(&options, &self->task));
    check_ok(gc_task_group(self->task, "world", &self->world));
    worker second = *self;
    second.fanout = 2;
    pthread_t thread;
    check(pthread_create(&thread, NULL, use_a_group, &second) == 0);
    use_a_group(self);
    pthread_join(thread, NULL);
    check_ok(gc_task_leave(self->task));
    return NULL;
}

static void run_on(const char *hosts)
{
    gc_driver *driver;
    gc_driver_options options = {
        .struct_size = sizeof options, .size = TASKS, .heartbeat_timeout = 60};
    check_ok(gc_driver_create(&options, &driver));
    check_ok(gc_driver_start(driver));
    test_job job = {.hosts = hosts};
    worker workers[TASKS];
    pthread_t threads[TASKS];
    for (int id = 0; id < TASKS; id++) {
        workers[id] = (worker){.job = &job, .driver = driver, .id = id};
        check(pthread_create(&threads[id], NULL, be_a_task, &workers[id]) == 0);
    }
    for (int id = 0; id < TASKS; id++)
        pthread_join(threads[id], NULL);
    gc_driver_free(driver);
}

static void two_threads_use_two_groups_on_one_host(void **state)
{
    (void)state;
    run_on("aaa");
}

static void two_threads_use_two_groups_across_hosts(void **state)
{
    (void)state;
    test_preload_fabric();
    run_on("aba");
}

int main(void)
{
    /* A failure on another thread cannot jump back into the runner. */
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    const struct CMUnitTest tests[] = {cmocka_unit_test(two_threads_use_two_groups_on_one_host),
                                       cmocka_unit_test(two_threads_use_two_groups_across_hosts)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
