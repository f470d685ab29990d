/* A resource runs out at each point of a job in turn, in a task or in the driver. */
#include "failure/stage.h"

#include "support/port.h"
#include "task/message/messenger.h"
#include "transport/shm/doorbell.h"
#include "transport/shm/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    FAILURES,
    REFUSALS,
    SPLITS,
    ENDED
};

enum {
    THE_DRIVER = 2
};

typedef enum resource {
    DESCRIPTORS,
    ONE_ALLOCATION, /* Threads and mappings count too. */
    ALL_MEMORY,
    FILE_SIZE
} resource;

static const char *const causes[] = {"Too many open files", "memory", "memory", "ulimit -f"};

static resource scarce;
static int victim, allowance;
static bool hosted;          /* Task 0 runs the driver. */
static atomic_int countdown; /* The allocation that brings it to 0 is refused. */

static bool refuse(void)
{
    if (countdown <= 0 || --countdown > 0)
        return false;
    countdown = scarce == ALL_MEMORY;
    cue_give(REFUSALS);
    errno = ENOMEM;
    return true;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap chooses these names. */
__typeof__(malloc) __real_malloc;
__typeof__(calloc) __real_calloc;
__typeof__(reallocarray) __real_reallocarray;
__typeof__(mmap) __real_mmap;
__typeof__(pthread_create) __real_pthread_create;

void *__wrap_malloc(size_t size)
{
    return refuse() ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return refuse() ? NULL : __real_calloc(count, size);
}

void *__wrap_reallocarray(void *items, size_t count, size_t size)
{
    return refuse() ? NULL : __real_reallocarray(items, count, size);
}

void *__wrap_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    return refuse() ? MAP_FAILED : __real_mmap(address, size, protection, flags, fd, offset);
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument)
{
    return refuse() ? EAGAIN : __real_pthread_create(thread, attributes, run, argument);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void set_limit(int which, rlim_t value)
{
    struct rlimit limit;
    check(getrlimit(which, &limit) == 0);
    limit.rlim_cur = value < limit.rlim_max ? value : limit.rlim_max;
    check(setrlimit(which, &limit) == 0);
}

static void ration(void)
{
    if (scarce == DESCRIPTORS) {
        int limit = 0;
        for (int left = allowance; fcntl(limit, F_GETFD) >= 0 || left-- > 0;)
            limit++;
        set_limit(RLIMIT_NOFILE, limit);
    } else if (scarce == FILE_SIZE) {
        set_limit(RLIMIT_FSIZE, (rlim_t)1 << (16 + allowance));
    } else {
        countdown = allowance + 1;
    }
}

static void stop_rationing(void)
{
    countdown = 0;
    set_limit(RLIMIT_NOFILE, 1024);
    set_limit(RLIMIT_FSIZE, RLIM_INFINITY);
}

/* Below this allowance, the victim cannot reach anybody to say what is wrong. */
static int least_allowance(void)
{
    if (victim == THE_DRIVER || scarce == ONE_ALLOCATION || scarce == FILE_SIZE)
        return 0;
    int for_one_socket = scarce == DESCRIPTORS ? 1 : 4;
    return hosted && victim == 0 ? 2 * for_one_socket : for_one_socket;
}

/* Everyone who fails gives the cause, and nobody has waited for a limit to run out. */
static bool succeeds(gc_status status)
{
    if (status == GC_OK)
        return true;
    cue_give(FAILURES);
    if (status == GC_ERR_TIMEOUT || !strstr(gc_last_error(), causes[scarce]))
        fail_msg("victim %d with an allowance of %d: %s", victim, allowance, gc_last_error());
    return false;
}

static bool sums(gc_group *group)
{
    static int32_t values[1 << 14];
    for (size_t i = 0; i < sizeof values / sizeof *values; i++)
        values[i] = 1;
    if (!succeeds(gc_allreduce(group, values, values, 1 << 14, GC_INT32, GC_SUM)))
        return false;
    check(values[0] == gc_group_size(group) && values[(1 << 14) - 1] == values[0]);
    return true;
}

/* A split that fails on a task that survives has succeeded on none. */
static bool splits(gc_task *task, gc_group *world, gc_group **copy)
{
    bool made = succeeds(gc_group_split(world, 0, copy));
    if (made)
        cue_give(SPLITS);
    else if (gc_task_peer_state(task, 0, &(gc_task_state){0}) == GC_OK)
        check(stage->cues[SPLITS] == 0);
    return made;
}

static bool work(gc_task *task)
{
    gc_group *world, *copy, *made;
    gc_request *request;
    gc_collective barrier = {.struct_size = sizeof barrier, .kind = GC_BARRIER};
    gc_group_spec pair = {.struct_size = sizeof pair,
                          .name = "pair",
                          .members = (gc_task_id[]){1, 0},
                          .member_count = 2};
    gc_operator_spec spec = {.struct_size = sizeof spec, .name = "meeting", .kind = GC_BARRIER};
    gc_operator *meeting;
    gc_task_id peer = 1 - gc_task_self(task);
    bool verdict;
    return succeeds(gc_task_group(task, "world", &world)) && sums(world) &&
           succeeds(gc_group_update(world, NULL)) && sums(world) && splits(task, world, &copy) &&
           succeeds(gc_start(copy, &barrier, &request)) && succeeds(gc_wait(request)) &&
           succeeds(gc_task_create_group(task, &pair, &made)) &&
           succeeds(gc_group_add_operator(made, &spec)) &&
           succeeds(gc_group_operator(made, "meeting", GC_ROLE_ANY, &meeting)) &&
           succeeds(gc_operator_run(meeting, NULL, NULL, 0)) &&
           succeeds(gc_send(world, peer, 1, "", 1)) && succeeds(gc_send(world, peer, 0, "", 1)) &&
           succeeds(gc_receive(world, peer, 0, &(char){0}, 1, NULL)) &&
           succeeds(gc_group_agree(world, true, &verdict));
}

static void live(int id)
{
    int held = count_descriptors(0);
    gc_task_options options = stage_options(id);
    options.host_driver = hosted;
    if (id == victim)
        ration();
    gc_task *task;
    if (succeeds(gc_task_join(&options, &task))) {
        /* A program may as well exit, so leaving must not be what spreads the cause. */
        if (!work(task) && id == victim && allowance % 2)
            _Exit(0);
        succeeds(gc_task_leave(task));
    }
    stop_rationing();
    /* Finding the sockets that libfabric leaves behind takes memory. */
    check(count_descriptors(0) == held || (scarce == ALL_MEMORY && stage_uses_fabric()));
}

static void ration_the_driver(gc_driver *driver)
{
    (void)driver;
    if (victim == THE_DRIVER)
        ration();
}

static void relieve_the_driver(gc_driver *driver)
{
    (void)driver;
    cue_await(ENDED, 1);
    stop_rationing();
}

/* No launcher tells the driver of a process that has ended. */
static void open_stage(int size)
{
    stage_plan plan = {.size = size, .started = ration_the_driver, .watch = relieve_the_driver};
    if (hosted) {
        stage_clear(plan);
        snprintf(stage->address, sizeof stage->address, "%s", getenv("FREE_ADDRESS"));
    } else {
        stage_open(plan);
    }
}

static void close_stage(void)
{
    for (int id = 0; id < STAGE_TASKS; id++)
        if (stage->tasks[id])
            stage_reap(&stage->tasks[id]);
    cue_give(ENDED);
    stage_close();
}

/* Returns whether anything ran short. */
static bool run_once(void)
{
    open_stage(2);
    stage_spawn(0, live);
    stage_spawn(1, live);
    close_stage();
    return stage->cues[FAILURES] || stage->cues[REFUSALS];
}

static void run_with_every_allowance(resource which, int who, bool in_task_0)
{
    scarce = which;
    victim = who;
    hosted = in_task_0;
    for (allowance = least_allowance(); run_once(); allowance++)
        check(allowance < 500);
    bool needless = which == FILE_SIZE && stage_uses_fabric();
    check((allowance == least_allowance()) == needless);
}

static void strike_everyone(resource which)
{
    for (int who = 0; who <= THE_DRIVER; who++)
        run_with_every_allowance(which, who, false);
    run_with_every_allowance(which, 0, true);
}

static void every_task_hears_that_descriptors_ran_out(void **state)
{
    (void)state;
    strike_everyone(DESCRIPTORS);
    run_with_every_allowance(DESCRIPTORS, 1, true);
}

static void every_task_hears_that_an_allocation_failed(void **state)
{
    (void)state;
    strike_everyone(ONE_ALLOCATION);
}

static void every_task_hears_that_memory_ran_out_for_good(void **state)
{
    (void)state;
    run_with_every_allowance(ALL_MEMORY, 1, false);
    run_with_every_allowance(ALL_MEMORY, THE_DRIVER, false);
}

static void every_task_hears_that_shared_memory_is_over_the_limit(void **state)
{
    (void)state;
    for (int who = 0; who < THE_DRIVER; who++)
        run_with_every_allowance(FILE_SIZE, who, false);
}

static void fail_to_join(int id)
{
    gc_task_options options = stage_options(id);
    options.host_driver = hosted;
    if (id == victim)
        ration();
    check(!succeeds(gc_task_join(&options, &(gc_task *){NULL})));
    stop_rationing();
}

/* Task 0 and its driver would be gone by then, if it did not wait. */
static void a_task_that_comes_after_the_failure_hears_the_cause(void **state)
{
    (void)state;
    scarce = DESCRIPTORS;
    allowance = 2;
    for (int turn = 0; turn < 4; turn++) {
        hosted = turn / 2;
        victim = turn % 2;
        open_stage(3);
        stage_spawn(0, fail_to_join);
        stage_spawn(1, fail_to_join);
        stage_reap(&stage->tasks[1]);
        stage_spawn(2, fail_to_join);
        close_stage();
    }
}

static void hear_of_the_failure(int id)
{
    check_error(stage_join(id, &(gc_task *){NULL}), GC_ERR_DRIVER,
                "the driver failed: out of memory");
}

static void a_driver_that_has_failed_tells_latecomers_why(void **state)
{
    (void)state;
    scarce = ONE_ALLOCATION;
    victim = THE_DRIVER;
    allowance = 1; /* For the first caller's record, but not for its challenge. */
    stage_open((stage_plan){.size = 2, .started = ration_the_driver});
    for (int id = 0; id < 2; id++) {
        stage_spawn(id, hear_of_the_failure);
        stage_reap(&stage->tasks[id]);
    }
    stage_close();
}

static bool starts_alone(bool as_task)
{
    gc_task *task = NULL;
    gc_driver *driver = NULL;
    gc_driver_options options = {.struct_size = sizeof options, .size = 2};
    int held = count_descriptors(0);
    ration();
    gc_status status = as_task ? gc_task_join(NULL, &task) : gc_driver_create(&options, &driver);
    if (status == GC_OK && driver)
        status = gc_driver_start(driver);
    stop_rationing();
    check(status == GC_OK || strstr(gc_last_error(), causes[scarce]));
    gc_task_leave(task);
    gc_driver_free(driver);
    check(count_descriptors(0) == held);
    return status == GC_OK;
}

static void a_driver_or_lone_task_that_cannot_start_says_why(void **state)
{
    (void)state;
    stage_clear((stage_plan){0});
    for (int turn = 0; turn < 4; turn++) {
        scarce = turn % 2 ? DESCRIPTORS : ONE_ALLOCATION;
        for (allowance = 0; !starts_alone(turn / 2); allowance++)
            check(allowance < 500);
        check(allowance >= 2);
    }
}

static void ignore_message(void *context, const gc_message *message)
{
    (void)context, (void)message;
}

static void ignore_failure(void *context, gc_status status, const char *text)
{
    (void)context, (void)status, (void)text;
}

/* A peer's first message starts the messenger, and the program's call may come straight after. */
static void a_messenger_that_could_not_start_is_not_started_again(void **state)
{
    (void)state;
    stage_clear((stage_plan){0});
    scarce = ONE_ALLOCATION;
    gc_status accepted = GC_ERR_NOMEM;
    for (allowance = 0; accepted != GC_OK; allowance++) {
        int held = count_descriptors(0), doorbell;
        gc_messenger *messenger;
        gc_messenger_options options = {.send = ignore_message, .fail = ignore_failure};
        check_ok(gc_messenger_create(&options, &messenger));
        check_ok(gc_shared_create(sizeof(gc_doorbell), &doorbell));
        ration();
        accepted = gc_messenger_accept(messenger, &(gc_grant){.sender = 1}, doorbell);
        stop_rationing();
        gc_collective probe = {.kind = GC_RECEIVE, .type = GC_INT32, .peer = 1};
        gc_status probed = gc_messenger_run(messenger, 1, &probe, &(bool){false});
        check(probed == GC_OK || probed == accepted);
        gc_messenger_free(messenger);
        check(count_descriptors(0) == held && allowance < 500);
    }
    check(allowance >= 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_task_hears_that_descriptors_ran_out),
        cmocka_unit_test(every_task_hears_that_an_allocation_failed),
        cmocka_unit_test(every_task_hears_that_memory_ran_out_for_good),
        cmocka_unit_test(every_task_hears_that_shared_memory_is_over_the_limit),
        cmocka_unit_test(a_task_that_comes_after_the_failure_hears_the_cause),
        cmocka_unit_test(a_driver_that_has_failed_tells_latecomers_why),
        cmocka_unit_test(a_driver_or_lone_task_that_cannot_start_says_why),
        cmocka_unit_test(a_messenger_that_could_not_start_is_not_started_again),
    };
    test_reserve_port("FREE_ADDRESS", "127.0.0.1:");
    return cmocka_run_group_tests(tests, stage_setup, NULL);
}
