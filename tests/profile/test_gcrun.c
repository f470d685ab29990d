#include "gcrun/shell.h"
#include "profile/trace.h"

#include <math.h>
#include <stdio.h>

/* The last figure in the task's row of the table. */
static double time_awaited(const char *table, int task)
{
    char start[32];
    snprintf(start, sizeof start, "gcrun: %6d ", task);
    const char *row = strstr(table, start);
    check(row);
    const char *figure = memrchr(row, ' ', strcspn(row, "\n"));
    check(figure);
    return strtod(figure, NULL);
}

/* The milliseconds that calls in the trace waited for `task`. `count` gets how many took 10. */
static double sum_waits(const char *file, int task, int *count)
{
    json_t *events = json_load_file(file, 0, NULL), *event;
    double sum = 0, waited;
    int awaited;
    size_t index;
    *count = 0;
    json_array_foreach(events, index, event)
    {
        if (json_unpack(event, "{s:{s:i, s:F}}", "args", "waited_for", &awaited, "waited_us",
                        &waited) != 0 ||
            awaited != task)
            continue;
        sum += waited / 1e3;
        *count += waited > 1e4;
    }
    json_decref(events);
    return sum;
}

static void one_trace_holds_every_task_and_names_the_straggler(void **state)
{
    (void)state;
    const char *commands[] = {"gcrun -n 3 --profile t.json straggler",
                              "GC_TRANSPORT=fabric gcrun -n 2 --profile t.json straggler"};
    for (int i = 0; i < 2; i++) {
        const char *table = shell_run(commands[i], 0)->err;
        int size = 3 - i, waits[3];
        for (int task = 0; task < 3; task++)
            assert_int_equal(count_events("t.json", "barrier", task), task < size ? 5 : 0);
        for (int task = 0; task < size; task++)
            check(fabs(time_awaited(table, task) - sum_waits("t.json", task, &waits[task])) < 0.01);
        /* A task that the system pauses is the straggler of that barrier, for however long. */
        check(waits[1] >= 2 * (size - 1));
    }
}

static void a_profile_that_cannot_be_written_stops_the_job_early(void **state)
{
    (void)state;
    shell_check_error("gcrun -n 1 --profile missing/t.json straggler", 1, "missing/t.json");
    shell_check_error("GC_PROFILE=/missing/t.json straggler", 1, "cannot write the profile");
}

/* The tasks in $FULL can write no byte to a file, and ignore what gc_task_leave() says of it. */
#define WITH_A_FULL_DISK                                                                           \
    " gcrun -n 2 --profile t.json sh -c 'trap \"\" XFSZ; "                                         \
    "case $FULL in *$GC_TASK_ID*) ulimit -f 0; esac; exec actor join'"

static void a_trace_is_announced_only_as_far_as_it_was_written(void **state)
{
    (void)state;
    const char *said = shell_run("FULL=01" WITH_A_FULL_DISK, 0)->err;
    check_contains(said, "2 tasks did not write all events");
    check_contains(said, "there is no trace");
    check(!strstr(said, "trace is in"));

    said = shell_run("FULL=1" WITH_A_FULL_DISK, 0)->err;
    check_contains(said, "1 task did not write all events");
    check_contains(said, "part of the trace is in t.json");

    said = shell_run("FULL=none" WITH_A_FULL_DISK, 0)->err;
    check(strstr(said, "gcrun: the trace is in t.json") == said);

    said = shell_run("gcrun -n 1 --profile /dev/full actor world sum", 0)->err;
    check_contains(said, "there is no trace");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        shell_test(one_trace_holds_every_task_and_names_the_straggler),
        shell_test(a_trace_is_announced_only_as_far_as_it_was_written),
        shell_test(a_profile_that_cannot_be_written_stops_the_job_early)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
