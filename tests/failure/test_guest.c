/* A task is a good guest: it waits without burning a core, forks safely, and needs no /dev/shm. */
#include "failure/stage.h"
#include "failure/sum.h"

#include <dirent.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#define IDLE_SECONDS 3.0

enum {
    READY,
    GO
};

/* NULL for a task that is not one of the `count` members. */
static gc_group *group_of(gc_task *task, const char *name, const gc_task_id *members, int count)
{
    gc_group_spec spec = {
        .struct_size = sizeof spec, .name = name, .members = members, .member_count = count};
    gc_group *group = NULL;
    for (int i = 0; i < count; i++)
        if (members[i] == gc_task_self(task))
            check_ok(gc_task_create_group(task, &spec, &group));
    return group;
}

/* The root waits for rank 0, while rank 2 runs ahead and its messages pile up unreceived. */
static void run_ahead(gc_group *group)
{
    static char block[8192], blocks[3][sizeof block];
    for (int i = 0; i < 40; i++)
        check_ok(gc_gather(group, block, blocks, sizeof block, GC_UINT8, 1));
}

static void pass_byte(gc_group *pair, gc_task_id self)
{
    char byte = 0;
    check_ok(self ? gc_receive(pair, 0, 0, &byte, 1, NULL) : gc_send(pair, 5, 0, &byte, 1));
}

/* Task 0 is late for everything, so that all the kinds of wait share the same three seconds. */
static void wait_idly(gc_task *task, gc_group *world)
{
    gc_task_id self = gc_task_self(task);
    gc_group *groups[] = {group_of(task, "ahead", (gc_task_id[]){0, 1, 2}, 3),
                          group_of(task, "sum", (gc_task_id[]){0, 3}, 2),
                          group_of(task, "update", (gc_task_id[]){0, 4}, 2),
                          group_of(task, "receive", (gc_task_id[]){0, 5}, 2)};
    for (int i = 0; i < 4; i++)
        check(!groups[i] || gc_barrier(groups[i]) == GC_OK);
    /* A pair's first message opens an endpoint, whose cost is not that of waiting. */
    if (groups[3])
        pass_byte(groups[3], self);
    check_ok(gc_barrier(world));

    double cpu = seconds_on(CLOCK_PROCESS_CPUTIME_ID), wall = seconds_on(CLOCK_MONOTONIC);
    if (self == 0)
        pause_for(IDLE_SECONDS);
    if (groups[0])
        run_ahead(groups[0]);
    if (groups[1])
        check_ok(checked_sum(groups[1], 0, 1000));
    if (groups[2])
        check_ok(gc_group_update(groups[2], NULL));
    if (groups[3])
        pass_byte(groups[3], self);
    cpu = seconds_on(CLOCK_PROCESS_CPUTIME_ID) - cpu;
    wall = seconds_on(CLOCK_MONOTONIC) - wall;
    print_message("task %d used %.2f%% of a core for %.1f s\n", self, 100 * cpu / wall, wall);
#if defined(__SANITIZE_ADDRESS__)
    cpu /= 5; /* Waking is that much slower. */
#endif
    check(cpu < 0.02 * wall);
}

static void a_wait_of_three_seconds_uses_under_two_percent_of_a_core(void **state)
{
    (void)state;
    stage_play((stage_plan){.size = 6, .heartbeat_timeout = 10}, wait_idly);
}

static void misuse_in_child(gc_task *task, gc_group *world)
{
    check_error(gc_barrier(world), GC_ERR_INVALID, "the process that forked");
    check(gc_send(world, 0, 0, "", 1) == GC_ERR_INVALID);
    check(gc_group_update(world, NULL) == GC_ERR_INVALID);
    check(gc_group_abort(world, NULL) == GC_ERR_INVALID);
    check(gc_group_free(world) == GC_ERR_INVALID);
    check(gc_task_leave(task) == GC_ERR_INVALID);
}

static void fork_and_die(gc_task *task, gc_group *world)
{
    check_ok(checked_sum(world, 0, SUM_MEBIBYTE));
    pid_t child = stage_fork();
    if (child == 0) {
        misuse_in_child(task, world);
        _exit(0);
    }
    _Atomic pid_t reaped = child;
    stage_reap(&reaped);

    /* This child outlives its parent, until the survivors have recovered. */
    if (fork() == 0) {
        cue_await(GO, 2);
        _exit(0);
    }
    check_error(sum_until_failure(world, SUM_MEBIBYTE, READY), GC_ERR_MEMBERSHIP, "(task 1)");
    check(strstr(gc_last_error(), "died"));
    recover_from(world, 1);
    cue_give(GO);
}

static void a_forked_child_neither_breaks_its_parent_nor_hides_its_death(void **state)
{
    (void)state;
    stage_open((stage_plan){.size = 3});
    stage_cast_all(fork_and_die);
    cue_await(READY, 3);
    stage_kill(&stage->tasks[1]);
    stage_close();
}

static void sum_256_mebibytes(gc_task *task, gc_group *world)
{
    size_t count = (256 << 20) / sizeof(int32_t);
    int32_t *values = aligned_alloc(2 << 20, count * sizeof *values);
    check(values);
    madvise(values, count * sizeof *values, MADV_HUGEPAGE); /* Page faults are most of the time. */
    for (size_t i = 0; i < count; i++)
        values[i] = (int32_t)i + gc_task_self(task);
    check_ok(gc_allreduce(world, values, values, count, GC_INT32, GC_SUM));
    for (size_t i = 0; i < count; i++)
        check(values[i] == 8 * (int32_t)i + 28);
    free(values);
}

static void eight_ranks_reduce_256_mebibytes_with_one_of_dev_shm(void **state)
{
    (void)state;
    if (stage_uses_fabric())
        skip();
    pid_t child = stage_fork();
    if (child == 0) {
        if ((unshare(CLONE_NEWNS) && unshare(CLONE_NEWUSER | CLONE_NEWNS)) ||
            mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
            mount("tmpfs", "/dev/shm", "tmpfs", 0, "size=1m"))
            _exit(77);
        stage_play((stage_plan){.size = 8, .timeout = 120}, sum_256_mebibytes);
        DIR *folder = opendir("/dev/shm");
        check(folder);
        for (const struct dirent *entry; (entry = readdir(folder));)
            check(entry->d_name[0] == '.');
        _exit(0);
    }
    int status;
    check(waitpid(child, &status, 0) == child);
    if (WIFEXITED(status) && WEXITSTATUS(status) == 77)
        skip();
    assert_int_equal(status, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wait_of_three_seconds_uses_under_two_percent_of_a_core),
        cmocka_unit_test(a_forked_child_neither_breaks_its_parent_nor_hides_its_death),
        cmocka_unit_test(eight_ranks_reduce_256_mebibytes_with_one_of_dev_shm),
    };
    return cmocka_run_group_tests(tests, stage_setup, NULL);
}
