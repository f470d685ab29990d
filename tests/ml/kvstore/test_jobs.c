/* Three workers, with and without three servers, over both transports or on a GPU. */
#include "ml/kvstore/support.h"

#include <dlfcn.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

static atomic_size_t bytes_sent, transfers;

/*
 * The store reaches the network through these calls, so standing in for them measures it. On a GPU
 * only collectives on device memory count.
 */
gc_status gc_start(gc_group *group, const gc_collective *collective, gc_request **request)
{
    bytes_sent += collective->kind == GC_SEND ? collective->count : 0;
    transfers += collective->kind == GC_SEND;
    return ((__typeof__(gc_start) *)dlsym(RTLD_NEXT, "gc_start"))(group, collective, request);
}

gc_status gc_run(gc_group *group, const gc_collective *collective)
{
    bool on_device = collective->memory == GC_MEMORY_CUDA;
    if ((collective->type == GC_FLOAT32 || collective->type == GC_UINT32) && on_device == on_gpu) {
        bytes_sent += 4 * collective->count;
        transfers++;
    }
    return ((__typeof__(gc_run) *)dlsym(RTLD_NEXT, "gc_run"))(group, collective);
}

static void rounds_sum_every_worker(setting where, const char *type, bool updates)
{
    where.type = type;
    bool async = strcmp(type, "dist_async") == 0;
    adder updater = {.factor = 0.5};
    gc_kvstore *store = open_store(&where, updates ? add : NULL, &updater);
    if (!store) {
        check(gc_task_self(where.task) || updater.calls == (!updates ? 0 : async ? 3 : 2));
        return;
    }
    int rank = gc_kvstore_rank(store);
    check(gc_kvstore_size(store) == 3 && rank == gc_task_self(where.task) - where.servers);
    check_ok(gc_kvstore_init(store, ITEM(.value = filled(1, 2 + rank))));
    check(*data(pulled(store, 0, 1)) == 2);
    check_ok(gc_kvstore_barrier(store));
    for (int round = 1; round <= (async ? 1 : 2); round++) {
        check_ok(gc_kvstore_push(store, ITEM(.value = filled(1, 2 * (rank + 1)))));
        check(gc_kvstore_wait(store) == (async && !updates ? GC_ERR_INVALID : GC_OK));
        check_ok(gc_kvstore_barrier(store));
        check(*data(pulled(store, 0, 1)) == (updates ? 2 + 6 * round : async ? 2 : 12));
    }
    close_store(store);
}

/* The worked examples' four elements, repeated so that every server holds some. */
static gc_tensor *tiled(size_t count, const float *four, float factor)
{
    float *values = malloc(count * sizeof *values);
    check(values);
    for (size_t i = 0; i < count; i++)
        values[i] = factor * four[i % 4];
    gc_tensor *tensor = floats(count, values);
    free(values);
    return tensor;
}

static void compresses(const setting *where, int bits)
{
    static const float pushes[2][2][4] = {
        {{2, 0.5f, -0.25f, 0.75f}, {0}},
        {{0.75f, -0.5f, 0.25f, -1.75f}, {0.75f, -0.5f, 0.25f, -1.75f}}};
    static const float sent[2][2][4] = {{{1, -1, -1, 1}, {1, 1, 1, -1}},
                                        {{0.5f, -0.5f, 0, -0.5f}, {0.5f, -0.5f, 0.5f, -0.5f}}};
    const size_t count = 400003;
    gc_kvstore *store = open_store(where, NULL, NULL);
    if (!store)
        return;
    check_ok(gc_kvstore_set_compression(store, bits == 1 ? "1bit" : "2bit", 0.5));
    check_ok(gc_kvstore_init(store, ITEM(.value = filled(count, 0.1f))));
    check(equal(pulled(store, 0, count), filled(count, 0.1f)));
    for (int round = 0; round < 2; round++) {
        bytes_sent = 0;
        check_ok(gc_kvstore_push(store, ITEM(.value = tiled(count, pushes[bits - 1][round], 1))));
        check_ok(gc_kvstore_wait(store));
        check(bytes_sent >= count * bits / 8 && bytes_sent < count * bits / 8 + 200);
        check(equal(pulled(store, 0, count), tiled(count, sent[bits - 1][round], 3)));
    }
    close_store(store);
}

/* One worker's rows make the others' codes travel as numbers. */
static void mixes_rows_with_codes(const setting *where)
{
    gc_kvstore *store = open_store(where, NULL, NULL);
    gc_kv_item item = GC_KV_ITEM(.value = floats(LIST(float, 0.75f, -2, 0.25f)));
    check_ok(gc_kvstore_set_compression(store, "2bit", 0.5));
    check_ok(gc_kvstore_init(store, &item, 1));
    if (gc_kvstore_rank(store) == 1)
        item = GC_KV_ITEM(.sparse_value = rows(3, ids(LIST(int64_t, 2)), filled(1, 7)));
    check_ok(gc_kvstore_push(store, &item, 1));
    check(equal(pulled(store, 0, 3), floats(LIST(float, 1, -1, 7))));
    check(!item.value || equal(item.value, floats(LIST(float, 0.75f, -2, 0.25f))));
    close_store(store);
}

/* The output starts and ends within a cache line, and its last piece is shorter than one. */
static void fills_only_its_output(const setting *where)
{
    enum {
        COUNT = 2 * 32768 + 3
    };
    static float pushed[COUNT], expected[COUNT + 2];
    gc_kvstore *store = open_store(where, NULL, NULL);
    for (int i = 0; i < COUNT; i++) {
        pushed[i] = (float)i;
        expected[i + 1] = 3.0f * (float)i;
    }
    gc_tensor *value = floats(COUNT, pushed), *around = filled(COUNT + 2, 0), *out;
    check_ok(gc_tensor_view(around, 1, GC_SHAPE(COUNT), &out));
    check_ok(gc_kvstore_init(store, ITEM(.value = value)));
    check_ok(gc_kvstore_push_pull(store, ITEM(.value = value, .out = out)));
    check(equal(pulled(store, 0, COUNT), floats(COUNT, expected + 1)));
    check(equal(around, floats(COUNT + 2, expected)));
    gc_tensor_free(out);
    close_store(store);
}

static void shards(setting where, size_t count)
{
    static const size_t bounds[] = {0, 333333, 666667, 1000000};
    adder updater = {.factor = 1};
    where.shard_bound = 0;
    gc_kvstore *store = open_store(&where, add, &updater);
    int server = gc_task_self(where.task);
    if (store) {
        gc_tensor *value = filled(count, 1);
        check_ok(gc_kvstore_init(store, ITEM(.key = 5, .value = value)));
        check_ok(gc_kvstore_push_pull(store, ITEM(.key = 5, .value = value, .out = value)));
        check_ok(gc_kvstore_wait(store));
        check(equal(value, filled(count, 4)));
    } else if (count < 1000000) {
        check(updater.count == (server == 2 ? count : 0));
    } else {
        check(updater.offset == bounds[server] &&
              updater.count == bounds[server + 1] - bounds[server]);
    }
    close_store(store);
}

/* Keys that are multiples of 3 share server 0. The barrier does not wait for the early pushes. */
static void orders_and_fuses(const setting *where)
{
    adder updater = {.factor = 1};
    gc_kvstore *store = open_store(where, add, &updater);
    gc_kv_item items[100];
    if (store) {
        int rank = gc_kvstore_rank(store);
        for (int i = 0; i < 100; i++)
            items[i] = GC_KV_ITEM(.key = 3 * i, .value = filled(2, 1), .priority = i);
        check_ok(gc_kvstore_init(store, items, 100));
        check_ok(gc_kvstore_wait(store));
        for (int i = 0; rank < 2 && i < 100; i++)
            check_ok(gc_kvstore_push(store, &items[rank ? i : 99 - i], 1));
        check_ok(gc_kvstore_barrier(store));
        transfers = 0;
        if (rank == 2)
            check_ok(gc_kvstore_push(store, items, 100));
        check_ok(gc_kvstore_wait(store));
        check(rank < 2 || transfers == 1);
    }
    for (int i = 0; (!where->servers || gc_task_self(where->task) == 0) && i < 8; i++)
        check(updater.keys[i] == 3 * (99 - i));
    close_store(store);
}

static gc_status control(int head, const void *body, size_t bytes, void *context)
{
    ((adder *)context)->calls += bytes == 3 && memcmp(body, "abc", 3) == 0;
    return head == 7 ? GC_OK : gc_set_error(GC_ERR_INVALID, "unheard of");
}

static void profile_servers(gc_kvstore *store)
{
    char folder[] = "/tmp/gc-kvstore-XXXXXX", file[64];
    check(mkdtemp(folder));
    snprintf(file, sizeof file, "%s/trace.json", folder);
    gc_profile_options options = {.struct_size = sizeof options, .file = file};
    gc_optimiser_spec spec = {.struct_size = sizeof spec};
    check_ok(gc_kvstore_set_optimiser(store, &spec));
    check(gc_kvstore_profile_servers(store, GC_KV_PROFILE_DUMP, NULL) == GC_ERR_INVALID);
    check_ok(gc_kvstore_profile_servers(store, GC_KV_PROFILE_CONFIGURE, &options));
    check_ok(gc_kvstore_profile_servers(store, GC_KV_PROFILE_START, NULL));
    check_ok(gc_kvstore_push(store, ITEM(.value = filled(3000, 1))));
    check_ok(gc_kvstore_wait(store));
    check_ok(gc_kvstore_profile_servers(store, GC_KV_PROFILE_STOP, NULL));
    for (int server = 0; server < 3; server++) {
        static char text[1 << 20];
        snprintf(file, sizeof file, "%s/rank%d_trace.json", folder, server);
        FILE *trace = fopen(file, "r");
        check(trace);
        text[fread(text, 1, sizeof text - 1, trace)] = 0;
        check(fclose(trace) == 0 && unlink(file) == 0 && strstr(text, "\"update\""));
    }
    check(rmdir(folder) == 0);
}

static void refuses_disagreement_and_obeys(setting where)
{
    adder commands = {0};
    where.controller = control;
    gc_kvstore *store = open_store(&where, NULL, &commands);
    if (!store) {
        check(commands.calls == 3);
        return;
    }
    int rank = gc_kvstore_rank(store), dead = -1;
    check_ok(gc_kvstore_init(store, ITEM(.value = filled(rank == 1 ? 1 : 3000, 0))));
    check_error(gc_kvstore_wait(store), GC_ERR_MISMATCH, "key 0");
    check_ok(gc_kvstore_init(store, ITEM(.value = filled(3000, 0))));
    check_ok(gc_kvstore_send_command(store, 7, "abc", 3));
    if (where.servers)
        check_error(gc_kvstore_send_command(store, 8, NULL, 0), GC_ERR_CALLBACK, "unheard of");
    check(gc_kvstore_dead_nodes(store, 7, &dead) == GC_OK && dead == 0);
    if (where.servers && rank == 0)
        profile_servers(store);
    else
        check_ok(gc_kvstore_push(store, ITEM(.value = filled(3000, 1))));
    close_store(store);
}

static void run_checks(gc_task *task, gc_group *world, void *context)
{
    setting where = {.task = task,
                     .world = world,
                     .servers = *(int *)context,
                     .type = "dist_sync",
                     .shard_bound = 4};
    check_examples(&where);
    check_model(&where, 7 + where.servers, 40);
    for (int updates = 0; updates < 2; updates++) {
        rounds_sum_every_worker(where, "dist_sync", updates);
        if (where.servers)
            rounds_sum_every_worker(where, "dist_async", updates);
    }
    compresses(&where, 1);
    compresses(&where, 2);
    if (!where.servers) {
        mixes_rows_with_codes(&where);
        fills_only_its_output(&where);
    }
    orders_and_fuses(&where);
    refuses_disagreement_and_obeys(where);
    for (size_t count = 999999; where.servers && count <= 1000000; count++)
        shards(where, count);
}

static gc_status choose_optimiser(int head, const void *body, size_t bytes, void *store)
{
    (void)body, (void)bytes;
    gc_optimiser_spec spec = {.struct_size = sizeof spec, .learning_rate = head};
    return gc_kvstore_set_optimiser(store, &spec);
}

/* As MXNet's programs do. It is not promised, but such programs exist. */
static void set_rule_by_command(gc_task *task, gc_group *world, void *context)
{
    (void)context;
    bool serves = gc_task_self(task) == 0;
    gc_kvstore_options options = {.struct_size = sizeof options,
                                  .task = task,
                                  .group = world,
                                  .role = serves ? GC_KV_SERVER : GC_KV_WORKER,
                                  .copies = 1};
    gc_kvstore *store;
    check_ok(gc_kvstore_create("dist_sync", &options, &store));
    if (serves) {
        check_ok(gc_kvstore_run_server(store, choose_optimiser, store));
    } else {
        check_ok(gc_kvstore_init(store, ITEM(.value = filled(1, 10))));
        check_ok(gc_kvstore_send_command(store, 3, NULL, 0));
        check_ok(gc_kvstore_push(store, ITEM(.value = filled(1, 1))));
        check(*data(pulled(store, 0, 1)) == 7);
    }
    close_store(store);
}

static void a_controller_sets_the_rule(void **state)
{
    (void)state;
    test_job_run(&(test_job){.size = 2, .body = set_rule_by_command});
}

static gc_status note_heap(const gc_kv_update *update, void *context)
{
    size_t *in_use = context; /* After the first updates, and after the last. */
    struct mallinfo2 heap = mallinfo2();
    in_use[*(float *)gc_tensor_data(update->sum) > 20] = heap.uordblks + heap.hblkhd;
    return GC_OK;
}

/* A push of 32 KiB is the largest within a frame, and the smallest whose buffer is kept. */
static void push_many_times(gc_task *task, gc_group *world, void *context)
{
    (void)context;
    size_t in_use[2] = {0};
    setting where = {.task = task, .world = world, .servers = 1, .type = "dist_sync"};
    setenv("GC_KVSTORE_COPIES", "1", 1);
    gc_kvstore *store = open_store(&where, note_heap, in_use);
    if (!store) {
        check(in_use[1] < in_use[0] + (2 << 20));
        return;
    }
    gc_kv_item items[] = {GC_KV_ITEM(.key = 0, .value = filled(8192, 0)),
                          GC_KV_ITEM(.key = 1, .value = filled(8193, 0))};
    check_ok(gc_kvstore_init(store, items, 2));
    for (int round = 1; round <= 300; round++) {
        for (int key = 0; key < 2; key++)
            items[key].value = filled(8192 + key, (float)round);
        check_ok(gc_kvstore_push(store, items, 2));
        check_ok(gc_kvstore_wait(store));
    }
    close_store(store);
}

static void a_server_reuses_its_buffers(void **state)
{
    (void)state;
    test_job_run(&(test_job){.size = 2, .body = push_many_times});
}

static void run_jobs(void **state)
{
    for (int servers = 0; servers <= 3; servers += 3)
        test_job_run(&(test_job){
            .size = 3 + servers, .body = run_checks, .context = &servers, .transport = *state});
}

/* Ranks that share a GPU reach each other through pinned memory. */
static void run_staged(void **state)
{
    (void)state;
    setenv("GC_GPU_TRANSPORT", "staged", 1);
    test_job_run(&(test_job){.size = 3, .body = run_checks, .context = &(int){0}});
}

int main(int argc, char **argv)
{
    const struct CMUnitTest gpu_tests[] = {cmocka_unit_test(run_jobs),
                                           cmocka_unit_test(run_staged)};
    const struct CMUnitTest tests[] = {
        {.name = "shared memory", .test_func = run_jobs},
        {.name = "fabric", .test_func = run_jobs, .initial_state = "fabric"},
        cmocka_unit_test(a_server_reuses_its_buffers),
        cmocka_unit_test(a_controller_sets_the_rule)};
    choose_device(argc, argv);
    return on_gpu ? cmocka_run_group_tests(gpu_tests, NULL, NULL)
                  : cmocka_run_group_tests(tests, NULL, NULL);
}
