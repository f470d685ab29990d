#include "ml/kvstore/support.h"

#include <math.h>
#include <unistd.h>

static setting local = {.type = "LoCal"};

static void follows_the_examples_and_the_model(void **state)
{
    (void)state;
    check_examples(&local);
    for (uint64_t seed = 1; seed <= (on_gpu ? 2 : 4); seed++)
        check_model(&local, seed, 40);
}

static void refuses_what_it_cannot_be(void **state)
{
    (void)state;
    gc_kvstore *store;
    check_error(gc_kvstore_create("dist_synch", NULL, &store), GC_ERR_INVALID, "no kvstore type");
    check_error(gc_kvstore_create("dist_async", NULL, &store), GC_ERR_INVALID, "needs a server");
    const char *const types[] = {"device", "nccl", "dist_device_sync"};
    for (int i = 0; i < 3; i++) {
        if (gc_device_check(0) == GC_OK)
            check_ok(gc_kvstore_create(types[i], NULL, &store) || gc_kvstore_free(store));
        else
            check_error(gc_kvstore_create(types[i], NULL, &store), GC_ERR_DEVICE, "needs a GPU");
    }
}

static gc_status refuse(const gc_kv_update *update, void *context)
{
    (void)context;
    return gc_set_error(GC_ERR_INVALID, "no %s today", update->name);
}

static void reports_a_failed_updater_once(void **state)
{
    (void)state;
    gc_kvstore *store = open_store(&local, refuse, NULL);
    check(strcmp(gc_kvstore_type(store), on_gpu ? local.type : "local") == 0);
    check(gc_kvstore_rank(store) == 0 && gc_kvstore_size(store) == 1);
    check_ok(gc_kvstore_init(store, ITEM(.name = "w", .value = filled(1, 0))));
    check_ok(gc_kvstore_push(store, ITEM(.name = "w", .value = filled(1, 1))));
    check_error(gc_kvstore_wait(store), GC_ERR_CALLBACK, "no w today");
    check_ok(gc_kvstore_wait(store));
    close_store(store);
}

static void runs_by_priority_and_then_by_key(void **state)
{
    (void)state;
    adder updater = {.factor = 1};
    gc_kvstore *store = open_store(&local, add, &updater);
    gc_kv_item items[6];
    for (int i = 0; i < 6; i++)
        items[i] = GC_KV_ITEM(.key = 5 - i, .value = filled(1, 1), .priority = i % 3);
    check_ok(gc_kvstore_init(store, items, 6));
    check_ok(gc_kvstore_wait(store));
    check_ok(gc_kvstore_push(store, items, 6));
    check_ok(gc_kvstore_wait(store));
    assert_memory_equal(updater.keys, ((int64_t[]){0, 3, 1, 4, 2, 5}), 6 * sizeof(int64_t));
    close_store(store);
}

/* Two inputs each round, of which one is on the host. Their sum alone would give other codes. */
static void compresses_each_input(void **state)
{
    (void)state;
    gc_kvstore *store = open_store(&local, NULL, NULL);
    float gradient[] = {0.75f, -0.5f, 0.25f, -1.75f};
    gc_tensor *far, *near = floats(4, gradient), *out = filled(4, 0);
    check_ok(gc_tensor_wrap(GC_DEVICE_CPU, gradient, GC_FLOAT32, GC_SHAPE(4), &far));
    bool compresses = on_gpu && takes_rows(store);
    check(gc_kvstore_set_compression(store, "2bit", 0.5) ==
          (takes_rows(store) ? GC_OK : GC_ERR_UNSUPPORTED));
    check_ok(gc_kvstore_init(store, ITEM(.value = out)));
    for (int round = 0; round < 2; round++) {
        check_ok(gc_kvstore_push_pull(
            store, ITEMS(GC_KV_ITEM(.value = near, .out = out), GC_KV_ITEM(.value = far))));
        check_ok(gc_kvstore_wait(store));
        check(equal(out, compresses ? floats(LIST(float, 1, -1, round, -1))
                                    : floats(LIST(float, 1.5f, -1, 0.5f, -3.5f))));
    }
    gc_sparse *row = rows(4, ids(LIST(int64_t, 2)), filled(1, 1));
    check(gc_kvstore_push(store, ITEM(.sparse_value = row)) ==
          (takes_rows(store) ? GC_OK : GC_ERR_UNSUPPORTED));
    close_store(store);
    gc_tensor_free(far);
}

/* Pulls one row of key 0, by an id that is converted to `type`. */
static gc_status pull_row(gc_kvstore *store, gc_type type, double id, gc_tensor *out)
{
    gc_tensor *given, *typed = zeros(type, GC_SHAPE(1, 1));
    check_ok(gc_tensor_wrap(GC_DEVICE_CPU, &id, GC_FLOAT64, GC_SHAPE(1, 1), &given));
    check_ok(gc_tensor_copy(NULL, given, typed));
    gc_tensor_free(given);
    gc_status status = gc_kvstore_pull_rows(store, ITEM(.out = out, .row_ids = typed));
    return status == GC_OK ? gc_kvstore_wait(store) : status;
}

static void takes_only_exact_row_ids(void **state)
{
    (void)state;
    enum {
        HEIGHT = 4096
    };
    gc_kvstore *store = open_store(&local, NULL, NULL);
    if (!takes_rows(store)) {
        close_store(store);
        return;
    }
    gc_sparse *value = rows(HEIGHT, ids(LIST(int64_t, 1, 100)), floats(LIST(float, 5, 7)));
    gc_tensor *out = filled(HEIGHT, -1);
    check_ok(gc_kvstore_init(store, ITEM(.sparse_value = value)));
    for (gc_type type = GC_INT8; type <= GC_FLOAT64; type++) {
        check_ok(pull_row(store, type, 100, out));
        const float *pulled = data(out);
        check(pulled[1] == 0 && pulled[100] == 7);
    }
    const struct {
        gc_type type;
        double id;
        const char *cause;
    } refused[] = {{GC_FLOAT32, 1.5, "id 1.5 is not"},
                   {GC_FLOAT64, -0.5, "id -0.5 is not"},
                   {GC_FLOAT16, NAN, "nan is not"},
                   {GC_BFLOAT16, INFINITY, "id inf is not"},
                   {GC_INT8, -1, "id -1 is not"},
                   {GC_INT64, HEIGHT, "id 4096 is not"},
                   {GC_UINT64, 0x1p63 + 0x1p62, "id 1.3835058055282164e+19 is not"},
                   {GC_FLOAT16, 2049, "from 2048 on"},
                   {GC_BFLOAT16, 257, "from 256 on"}};
    for (size_t i = 0; i < sizeof refused / sizeof *refused; i++)
        check_error(pull_row(store, refused[i].type, refused[i].id, out), GC_ERR_INVALID,
                    refused[i].cause);
    check_ok(pull_row(store, GC_FLOAT16, 2047, out));
    check_ok(pull_row(store, GC_FLOAT32, HEIGHT - 1, out));
    close_store(store);
}

static void refuses_settings_that_it_would_change(void **state)
{
    (void)state;
    const char *settings[][2] = {{"GC_TIMEOUT", "10m"},
                                 {"MXNET_KVSTORE_BIGARRAY_BOUND", "1e6"},
                                 {"MXNET_KVSTORE_BIGARRAY_BOUND", "9223372036854775808"}};
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++) {
        gc_kvstore *store;
        setenv(settings[i][0], settings[i][1], 1);
        gc_status status = gc_kvstore_create("local", NULL, &store);
        unsetenv(settings[i][0]);
        check_error(status, GC_ERR_INVALID, settings[i][1]);
    }
}

static void refuses_a_step_that_does_not_fit(void **state)
{
    (void)state;
    char path[] = "/tmp/groupcomm-step-XXXXXX";
    check(close(mkstemp(path)) == 0);
    gc_checkpoint *file;
    check_ok(gc_checkpoint_create(&file));
    check_ok(gc_checkpoint_put_metadata(file, "kvstore.step", "18446744073709551616"));
    check_ok(gc_checkpoint_save(NULL, file, path));
    gc_checkpoint_free(file);
    gc_kvstore *store = open_store(&local, NULL, NULL);
    gc_status status = gc_kvstore_load(store, path);
    unlink(path);
    check_error(status, GC_ERR_FORMAT, "is no step");
    close_store(store);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(follows_the_examples_and_the_model),
                                       cmocka_unit_test(refuses_what_it_cannot_be),
                                       cmocka_unit_test(refuses_settings_that_it_would_change),
                                       cmocka_unit_test(refuses_a_step_that_does_not_fit),
                                       cmocka_unit_test(takes_only_exact_row_ids),
                                       cmocka_unit_test(reports_a_failed_updater_once),
                                       cmocka_unit_test(runs_by_priority_and_then_by_key),
                                       cmocka_unit_test(compresses_each_input)};
    choose_device(argc, argv);
    if (!on_gpu)
        return cmocka_run_group_tests(tests, NULL, NULL);
    local.type = "device";
    int failures = cmocka_run_group_tests_name(local.type, tests, NULL, NULL);
    local.type = "nccl";
    return failures + cmocka_run_group_tests_name(local.type, tests, NULL, NULL);
}
