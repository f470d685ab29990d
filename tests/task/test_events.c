/* What a task can learn without a collective: events, revocation and its place on the host. */
#include "support/job.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

static bool is_readable(int fd, int milliseconds)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, milliseconds) == 1;
}

static void expect_event(gc_task *task, gc_task_id id, gc_task_state state)
{
    gc_task_event event = {.struct_size = sizeof event};
    check_ok(gc_task_next_event(task, 30, &event));
    assert_int_equal(event.task, id);
    assert_int_equal(event.state, state);
}

static gc_status await_revocation(const gc_group *group)
{
    for (int naps = 0; gc_group_status(group) == GC_OK && naps < 30000; naps++)
        usleep(1000);
    return gc_group_status(group);
}

static void watch_peers_end(gc_task *task, gc_group *world, void *context)
{
    (void)context;
    int self = gc_task_self(task), fd = -1, same = -1;
    gc_task_event event = {.struct_size = sizeof event};
    if (self != 0) {
        check_ok(gc_receive(world, 0, 0, NULL, 0, NULL));
        if (self == 1)
            raise(SIGKILL);
        return;
    }
    check_error(gc_task_next_event(task, 0, &event), GC_ERR_INVALID, "gc_task_subscribe");
    check_ok(gc_task_subscribe(task, &fd));
    check_error(gc_task_next_event(task, 0, NULL), GC_ERR_INVALID, "gc_task_event");
    check_error(gc_task_next_event(task, 0.01, &event), GC_ERR_TIMEOUT, "no event");
    check(!is_readable(fd, 0) && gc_group_status(world) == GC_OK);

    check_ok(gc_send(world, 1, 0, NULL, 0));
    check(is_readable(fd, 30000));
    check_ok(gc_task_subscribe(task, &same));
    expect_event(task, 1, GC_TASK_DEAD);
    check(same == fd && !is_readable(fd, 0));
    check_error(await_revocation(world), GC_ERR_MEMBERSHIP, "(task 1) of group \"world\" died");

    check_ok(gc_send(world, 2, 0, NULL, 0));
    expect_event(task, 2, GC_TASK_LEFT);
    check_ok(gc_group_update(world, NULL));
    check(gc_group_status(world) == GC_OK && gc_group_local_size(world) == 1);
}

static void a_subscriber_hears_of_a_death_and_a_leave(void **state)
{
    (void)state;
    test_job_run(&(test_job){.size = 3, .body = watch_peers_end, .deaths = 1});
}

static gc_driver *start_driver(void)
{
    gc_driver *driver;
    gc_driver_options options = {sizeof options, .size = 1, .heartbeat_timeout = 60,
                                 .elastic = true};
    check_ok(gc_driver_create(&options, &driver));
    check_ok(gc_driver_start(driver));
    return driver;
}

static gc_task *join(const gc_driver *driver)
{
    gc_task *task;
    gc_task_options options = {sizeof options, .driver = gc_driver_address(driver),
                               .token = gc_driver_token(driver)};
    check_ok(gc_task_join(&options, &task));
    return task;
}

static void unread_events_keep_their_order_until_the_driver_is_lost(void **state)
{
    (void)state;
    enum {
        JOINERS = 70
    }; /* Their events fill more than two batches. */
    gc_driver *driver = start_driver();
    gc_task *task = join(driver);
    check_ok(gc_task_leave(join(driver)));
    int fd = -1;
    check_ok(gc_task_subscribe(task, &fd));
    for (int i = 0; i < JOINERS; i++)
        check_ok(gc_task_leave(join(driver)));
    for (gc_task_id id = 2; id < 2 + JOINERS; id++) {
        expect_event(task, id, GC_TASK_RUNNING);
        expect_event(task, id, GC_TASK_LEFT);
    }
    check(!is_readable(fd, 0));

    gc_driver_free(driver);
    gc_task_event event = {.struct_size = sizeof event};
    check(gc_task_next_event(task, 30, &event) == GC_ERR_DRIVER && is_readable(fd, 0));
    check(gc_task_subscribe(task, NULL) == GC_ERR_DRIVER && gc_task_leave(task) == GC_ERR_DRIVER);
}

static void *visit_world(void *driver)
{
    gc_task *task = join(driver);
    check_ok(gc_task_group(task, "world", &(gc_group *){NULL}));
    check_ok(gc_task_leave(task));
    return NULL;
}

static void a_groups_descriptor_says_when_an_update_is_due(void **state)
{
    (void)state;
    gc_driver *driver = start_driver();
    gc_task *task = join(driver);
    gc_group *world;
    int fd = -1, same = -1;
    check_ok(gc_task_group(task, "world", &world));
    check_error(gc_group_subscribe(world, NULL), GC_ERR_INVALID, "descriptor");
    check_ok(gc_group_abort(world, "before"));
    check(await_revocation(world) == GC_ERR_ABORTED);
    check(gc_group_subscribe(world, &fd) == GC_OK && is_readable(fd, 0));
    check(gc_group_update(world, NULL) == GC_OK && !is_readable(fd, 0));
    check(gc_group_subscribe(world, &same) == GC_OK && same == fd);

    pthread_t visitor;
    check(pthread_create(&visitor, NULL, visit_world, driver) == 0);
    check(is_readable(fd, 30000) && gc_group_status(world) == GC_OK);
    check(gc_group_update(world, NULL) == GC_OK && gc_group_size(world) == 2);
    check(pthread_join(visitor, NULL) == 0 && is_readable(fd, 30000));
    check(gc_group_update(world, NULL) == GC_OK && gc_group_size(world) == 1);
    check(!is_readable(fd, 0));

    gc_driver_free(driver);
    check(is_readable(fd, 30000) && gc_group_update(world, NULL) == GC_ERR_DRIVER);
    check(gc_task_leave(task) == GC_ERR_DRIVER);
}

enum {
    WATCHERS = 3,
    VISITORS = 20
};

typedef struct shared {
    gc_task *task;
    gc_group *_Atomic world;
    atomic_int subscribed, events_taken;
    atomic_int seen[1 + VISITORS];
} shared;

static void *watch(void *context)
{
    shared *self = context;
    gc_group *world, *first = NULL;
    check_error(gc_task_group(self->task, "nobody", &world), GC_ERR_NOT_FOUND, "nobody");
    check_ok(gc_task_group(self->task, "world", &world));
    check(atomic_compare_exchange_strong(&self->world, &first, world) || first == world);
    check_ok(gc_task_subscribe(self->task, NULL));
    self->subscribed++;
    while (self->events_taken < 2 * VISITORS) {
        gc_status status = gc_group_status(world);
        check(status == GC_OK || (status == GC_ERR_ABORTED && strstr(gc_last_error(), "again")));
        gc_task_event event = {.struct_size = sizeof event};
        status = gc_task_next_event(self->task, 0.001, &event);
        check(status == GC_OK || status == GC_ERR_TIMEOUT);
        if (status == GC_OK) {
            self->seen[event.task] += (int)event.state;
            self->events_taken++;
        }
    }
    return NULL;
}

static void threads_share_the_events_while_epochs_change(void **state)
{
    (void)state;
    gc_driver *driver = start_driver();
    shared self = {.task = join(driver)};
    pthread_t threads[WATCHERS];
    for (int i = 0; i < WATCHERS; i++)
        check(pthread_create(&threads[i], NULL, watch, &self) == 0);
    while (self.subscribed < WATCHERS)
        usleep(1000);
    for (int i = 0; i < VISITORS; i++) {
        check_ok(gc_group_abort(self.world, "again"));
        check_error(gc_group_status(self.world), GC_ERR_ABORTED, "again");
        check_ok(gc_task_leave(join(driver)));
        check_ok(gc_group_update(self.world, NULL));
    }
    for (int i = 0; i < WATCHERS; i++)
        pthread_join(threads[i], NULL);
    for (gc_task_id id = 1; id <= VISITORS; id++)
        assert_int_equal(self.seen[id], GC_TASK_RUNNING + GC_TASK_LEFT);
    check_ok(gc_task_leave(self.task));
    gc_driver_free(driver);
}

static void check_local_ranks(gc_task *task, gc_group *world, void *context)
{
    (void)context;
    int self = gc_task_self(task);
    check(gc_group_local_rank(world) == "00112"[self] - '0');
    check(gc_group_local_size(world) == "32233"[self] - '0');
    gc_group *odd;
    check_ok(gc_group_split(world, self % 2 ? 0 : -1, &odd));
    check(gc_group_local_rank(odd) == (odd ? 0 : -1) && gc_group_local_size(odd) == (odd ? 1 : -1));
}

static void local_ranks_count_a_group_s_members_on_one_host(void **state)
{
    (void)state;
    test_job_run(&(test_job){.size = 5, .body = check_local_ranks, .hosts = "abbaa"});
}

int main(void)
{
    /* A failure on another thread cannot jump back into the runner. */
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_subscriber_hears_of_a_death_and_a_leave),
        cmocka_unit_test(local_ranks_count_a_group_s_members_on_one_host),
        cmocka_unit_test(unread_events_keep_their_order_until_the_driver_is_lost),
        cmocka_unit_test(a_groups_descriptor_says_when_an_update_is_due),
        cmocka_unit_test(threads_share_the_events_while_epochs_change)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
