/*
 * Usage: test.ml.kvstore.backups [FIRST_SEED SEEDS]
 * A store with two copies gives exact values while its servers are lost.
 */
#include "ml/kvstore/losses.h"

#include <stdio.h>

static unsigned first_seed = 1, seeds = 1;

static void run_seeds(void **state)
{
    trial what = *(const trial *)*state;
    for (what.seed = first_seed; what.seed < first_seed + seeds; what.seed++) {
        print_message("seed %u\n", what.seed);
        run_trial(what);
    }
}

#define TRIAL(title, ...)                                                                          \
    {                                                                                              \
        .name = (title), .test_func = run_seeds, .initial_state = &(trial)                         \
        {                                                                                          \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

static void expect_refusal(gc_task *task, gc_group *world, int servers, size_t copies,
                           gc_status status, const char *words)
{
    gc_kvstore_options options = {.struct_size = sizeof options,
                                  .task = task,
                                  .group = world,
                                  .role =
                                      gc_task_self(task) < servers ? GC_KV_SERVER : GC_KV_WORKER,
                                  .copies = copies};
    check_error(gc_kvstore_create("dist_sync", &options, &(gc_kvstore *){NULL}), status, words);
}

static void ask_for_the_impossible(gc_task *task, gc_group *world, void *context)
{
    (void)context;
    expect_refusal(task, world, 2, 3, GC_ERR_INVALID, "1 or 2 copies, not 3");
    expect_refusal(task, world, 1, 2, GC_ERR_INVALID, "need two servers");
    expect_refusal(task, world, 2, 1 + gc_task_self(task) % 2, GC_ERR_MISMATCH, "copies");
    setenv("GC_KVSTORE_COPIES", "yes", 1);
    expect_refusal(task, world, 2, 0, GC_ERR_INVALID, "GC_KVSTORE_COPIES is \"yes\"");
    setenv("GC_KVSTORE_COPIES", "2", 1);
    check_ok(gc_check_settings());
    expect_refusal(task, world, 1, 0, GC_ERR_INVALID, "need two servers");

    /* Without servers, every worker has a copy already. */
    int missing = -1;
    gc_kvstore *store = open_store(&(setting){task, world, .type = "dist_sync"}, NULL, NULL);
    check(gc_kvstore_missing_servers(store, &missing) == GC_OK && missing == 0);
    close_store(store);
    setenv("GC_KVSTORE_COPYES", "2", 1);
    check_error(gc_check_settings(), GC_ERR_INVALID, "did you mean GC_KVSTORE_COPIES");
}

static void refuses_what_cannot_work(void **state)
{
    (void)state;
    test_job_run(&(test_job){.size = 3, .body = ask_for_the_impossible});
}

/* Server 1 gives up for want of an updater, while the worker waits to receive from it. */
static void fail_and_stay(gc_task *task, gc_group *world, void *context)
{
    (void)context;
    gc_task_id self = gc_task_self(task);
    gc_kvstore_options options = {.struct_size = sizeof options,
                                  .task = task,
                                  .group = world,
                                  .role = self < 2 ? GC_KV_SERVER : GC_KV_WORKER,
                                  .shard_bound = 1000,
                                  .timeout = 30,
                                  .copies = 2};
    gc_kvstore *store;
    check_ok(gc_kvstore_create("dist_sync", &options, &store));
    if (self == 0) {
        check_ok(gc_kvstore_set_updater(store, add, NULL));
        check_ok(gc_kvstore_run_server(store, NULL, NULL));
    } else if (self == 1) {
        check_error(gc_kvstore_run_server(store, NULL, NULL), GC_ERR_MISMATCH, "has no updater");
    } else {
        int missing;
        gc_tensor *value = filled(40000, 3), *out = filled(40000, 0);
        check_ok(gc_kvstore_broadcast(store, ITEM(.value = value, .out = out)));
        check(gc_kvstore_wait(store) == GC_OK && equal(value, out));
        check(gc_kvstore_missing_servers(store, &missing) == GC_OK && missing == 1);
    }
    close_store(store);
    check_ok(gc_barrier(world));
}

static void a_server_that_fails_may_stay_in_the_job(void **state)
{
    (void)state;
    test_job_run(&(test_job){.size = 3, .body = fail_and_stay});
}

int main(int argc, char **argv)
{
    if (argc == 3) {
        first_seed = strtoul(argv[1], NULL, 10);
        seeds = strtoul(argv[2], NULL, 10);
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(refuses_what_cannot_work),
        cmocka_unit_test(a_server_that_fails_may_stay_in_the_job),
        TRIAL("adam", "dist_sync", .workers = 3, .servers = 3, .losses = 4, .rule = ADAM),
        TRIAL("updater", "dist_sync", .workers = 2, .servers = 2, .losses = 4, .rule = UPDATER),
        TRIAL("compression", "dist_sync", .workers = 2, .servers = 3, .losses = 3, .rule = MOMENTUM,
              .compresses = true, .schedule = SPARES),
        TRIAL("fabric", "dist_sync", .transport = "fabric", .workers = 2, .servers = 2, .losses = 2,
              .rule = ADAM),
        TRIAL("eviction", "dist_sync", .workers = 2, .servers = 2, .losses = 2, .rule = MOMENTUM,
              .schedule = FREEZES),
        TRIAL("workers change", "dist_sync", .workers = 3, .servers = 2, .losses = 4, .rule = ADAM,
              .workers_change = true),
        TRIAL("driver in a server", "dist_sync", .workers = 2, .servers = 2, .losses = 3,
              .rule = ADAM, .launch = DRIVER_IN_SERVER),
        TRIAL("scheduler", "dist_sync", .workers = 1, .servers = 2, .losses = 3, .rule = ADAM,
              .launch = SCHEDULER),
        TRIAL("async", "dist_async", .workers = 3, .servers = 3, .losses = 4,
              .workers_change = true),
        TRIAL("large", "dist_async", .workers = 2, .servers = 2, .losses = 3, .is_large = true),
        TRIAL("async adam", "dist_async", .workers = 1, .servers = 2, .losses = 3, .rule = ADAM),
        TRIAL("apart", "dist_sync", .workers = 2, .servers = 4, .rule = REPLACE, .schedule = APART),
        TRIAL("together", "dist_async", .workers = 2, .servers = 3, .schedule = TOGETHER),
        TRIAL("carelessly", "dist_sync", .workers = 1, .servers = 3, .losses = 6, .rule = ADAM,
              .schedule = CARELESSLY),
        TRIAL("async carelessly", "dist_async", .workers = 2, .servers = 2, .losses = 6,
              .schedule = CARELESSLY)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
