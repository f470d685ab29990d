/* More elements than an int can count. */
#include "operators/sweep.h"

static void reduce_and_broadcast(gc_task *task, gc_group *world, void *job)
{
    test_circle circle;
    check(test_circle_open(&circle, task, job, gc_group_size(world), 0));
    for (gc_kind kind = GC_BROADCAST; kind <= GC_REDUCE; kind++) {
        test_trial trial = {.kind = kind,
                            .payload = TEST_BYTE_SUM,
                            .count = ((size_t)1 << 31) + 8,
                            .root = 1,
                            .seed = kind};
        test_trial_run(circle.group, &circle.shape, &trial);
    }
    test_circle_close(&circle);
}

static void over_shared_memory(void **state)
{
    (void)state;
    test_run_described((test_job){.size = 2, .body = reduce_and_broadcast, .timeout = 300});
}

static void over_the_fabric(void **state)
{
    (void)state;
    test_run_described(
        (test_job){.size = 2, .body = reduce_and_broadcast, .timeout = 300, .transport = "fabric"});
}

/* An argument picks tests by name; it may hold a "*". */
int main(int argc, char **argv)
{
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    const struct CMUnitTest tests[] = {cmocka_unit_test(over_shared_memory),
                                       cmocka_unit_test(over_the_fabric)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
