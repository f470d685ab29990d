/* What a task can learn without a collective: events, revocation and its place on the host. */
#include "support/job.h"

#include <poll.h>
#include <signal.h>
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
    gc_driver *driver;
    check_ok(gc_driver_create(&(gc_driver_options){sizeof(gc_driver_options), 1, .elastic = true},
                              &driver));
    check_ok(gc_driver_start(driver));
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
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_subscriber_hears_of_a_death_and_a_leave),
        cmocka_unit_test(local_ranks_count_a_group_s_members_on_one_host),
        cmocka_unit_test(unread_events_keep_their_order_until_the_driver_is_lost)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
