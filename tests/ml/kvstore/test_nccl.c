/* The nccl type, on up to four GPUs. Its bits are those of the type "local" on the host. */
#include "gpu/stand_in/stand_in.h"
#include "ml/kvstore/local/nccl.h"
#include "ml/kvstore/support.h"

#include <dlfcn.h>
#include <stdio.h>

enum {
    MOST_OPERANDS = 7
};

static int gpus;
static stand_in_panel *panel; /* NULL on a card. */

/* A tensor of zeros; GPUs are counted round. */
static gc_tensor *zeros_on(int gpu, gc_type type, size_t count)
{
    if (gpu != GC_DEVICE_CPU)
        check_ok(gc_context_set_device(NULL, gpu % gpus));
    check_ok(gc_context_set_mode(NULL, gpu == GC_DEVICE_CPU ? GC_MODE_CPU : GC_MODE_GPU));
    gc_tensor *tensor = zeros(type, 1, &count);
    check_ok(gc_context_set_device(NULL, 0));
    return tensor;
}

static gc_tensor *copy_on(int gpu, const gc_tensor *tensor)
{
    gc_tensor *copy = zeros_on(gpu, tensor->type, tensor->count);
    check_ok(gc_tensor_copy(NULL, tensor, copy));
    check_ok(gc_context_synchronize(NULL));
    return copy;
}

/* Their sum depends on the order. */
static gc_tensor *random_on_host(gc_type type, size_t count)
{
    gc_tensor *wide = zeros_on(GC_DEVICE_CPU, GC_FLOAT64, count);
    gc_tensor *tensor = zeros_on(GC_DEVICE_CPU, type, count);
    for (size_t i = 0; i < count; i++)
        ((double *)wide->data)[i] = drand48() * (1 << lrand48() % 8) - 20;
    check_ok(gc_tensor_copy(NULL, wide, tensor));
    return tensor;
}

static gc_kvstore *create_store(const char *type)
{
    gc_kvstore *store;
    check_ok(gc_kvstore_create(type, NULL, &store));
    return store;
}

/* On one card this is NCCL with one rank, whose sends go to itself. */
static void moves_slices_with_nccl(void **state)
{
    (void)state;
    const size_t counts[] = {1, 129, 300001};
    gc_kv_nccl nccl = {0};
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
        gc_kv_value parts[5], on_host[5];
        gc_tensor *targets[3], *sum = zeros_on(0, GC_FLOAT32, counts[i]);
        for (int part = 0; part < 5; part++) {
            on_host[part] = (gc_kv_value){.dense = random_on_host(GC_FLOAT32, counts[i])};
            parts[part] = (gc_kv_value){.dense = copy_on(part, on_host[part].dense)};
        }
        for (int target = 0; target < 3; target++)
            targets[target] = zeros_on(1 + target, GC_FLOAT32, counts[i]);
        check_ok(gc_kv_nccl_sum(&nccl, parts, 5, sum));
        check_ok(gc_kv_nccl_broadcast(&nccl, sum, targets, 3));
        for (int part = 0; part < 5; part++)
            check(equal(parts[part].dense, on_host[part].dense));
        check_ok(gc_kv_sum(NULL, on_host->dense, on_host, 5, true));
        for (int target = 0; target < 3; target++)
            check(equal(targets[target], on_host->dense));
    }
    gc_kv_nccl_release(&nccl);
    close_store(NULL);
}

typedef struct placement {
    int count;
    int gpus[MOST_OPERANDS];
} placement;

/* Each operand is pushed, and is then an output. */
static void push_pull_on_both(gc_kvstore *const stores[2], int64_t key, gc_type type, size_t count,
                              const placement *where)
{
    gc_kv_item items[2][MOST_OPERANDS];
    for (int i = 0; i < where->count; i++) {
        gc_tensor *near = random_on_host(type, count), *far = copy_on(where->gpus[i], near);
        items[0][i] = GC_KV_ITEM(.key = key, .value = near, .out = near);
        items[1][i] = GC_KV_ITEM(.key = key, .value = far, .out = far);
    }
    for (int side = 0; side < 2; side++) {
        check_ok(gc_kvstore_push_pull(stores[side], items[side], where->count));
        check_ok(gc_kvstore_wait(stores[side]));
    }
    for (int i = 0; i < where->count; i++)
        check(equal(items[0][i].out, items[1][i].out));
}

static void gives_the_bits_of_the_host(void **state)
{
    (void)state;
    static const placement placements[] = {{2, {0, 0}},
                                           {1, {1}},
                                           {2, {2, 1}},
                                           {4, {0, 1, 2, 3}},
                                           {7, {3, GC_DEVICE_CPU, 1, 3, 0, 2, 1}}};
    const gc_type types[] = {GC_FLOAT32, GC_FLOAT64, GC_FLOAT16, GC_BFLOAT16, GC_INT32};
    const size_t counts[] = {70001, 0, 3, 512, 700};
    gc_kvstore *stores[] = {create_store("local"), create_store("nccl")};
    for (int key = 0; key < 10; key++) {
        gc_type type = types[key % 5];
        size_t count = counts[(key + key / 5) % 5];
        gc_tensor *first = random_on_host(type, count);
        /* Halving is exact, so a GPU's update has the host's bits. */
        gc_optimiser_spec descent = {.struct_size = sizeof descent, .learning_rate = 0.5};
        for (int side = 0; side < 2; side++) {
            check_ok(gc_kvstore_init(stores[side], ITEM(.key = key, .value = first)));
            check_ok(gc_kvstore_set_optimiser(stores[side], key > 4 && key < 9 ? &descent : NULL));
        }
        for (size_t i = 0; i < sizeof placements / sizeof *placements; i++) {
            int before = panel ? panel->nccl_launches : 0;
            push_pull_on_both(stores, key, type, count, &placements[i]);
            bool crosses = gpus > 1 && i > 0 && count && type != GC_INT32;
            check(!panel || (panel->nccl_launches > before) == crosses);
            check(!panel || panel->communicators <= gpus);
        }
    }
    check_ok(gc_kvstore_free(stores[0]));
    close_store(stores[1]);
    check(!panel || panel->communicators == 0);
}

/* A free waits for NCCL's kernel on one GPU, and keeps its partner from another. */
static void lets_the_caller_free_memory_meanwhile(void **state)
{
    (void)state;
    gc_kvstore *store = create_store("nccl");
    gc_tensor *value = random_on_host(GC_FLOAT32, 1000), *scratch;
    gc_kv_item items[4];
    for (int i = 0; i < 4; i++)
        items[i] = GC_KV_ITEM(.value = copy_on(i, value), .out = zeros_on(i, GC_FLOAT32, 1000));
    check_ok(gc_kvstore_init(store, ITEM(.value = value)));
    for (int round = 0; round < 20; round++) {
        check_ok(gc_kvstore_push_pull(store, items, 4));
        for (int i = 0; i < 50; i++) {
            check_ok(gc_tensor_create(NULL, GC_FLOAT32, GC_SHAPE(1), &scratch));
            gc_tensor_free(scratch);
        }
    }
    check_ok(gc_kvstore_wait(store));
    for (size_t i = 0; i < value->count; i++)
        ((float *)value->data)[i] *= 4;
    for (int i = 0; i < 4; i++)
        check(equal(items[i].out, value));
    close_store(store);
}

static void keeps_the_value_when_nccl_fails(void **state)
{
    (void)state;
    gc_kvstore *store = create_store("nccl");
    gc_tensor *first = random_on_host(GC_FLOAT32, 9), *second = random_on_host(GC_FLOAT32, 9);
    gc_kv_item push = GC_KV_ITEM(.value = copy_on(1, second));
    check_ok(gc_kvstore_init(store, ITEM(.value = first)));
    panel->network_failed = true;
    check_ok(gc_kvstore_push(store, &push, 1));
    check_error(gc_kvstore_wait(store), GC_ERR_DEVICE, "NCCL cannot send");
    panel->network_failed = false;
    check(equal(pulled(store, 0, 9), first));
    check_ok(gc_kvstore_push(store, &push, 1));
    check(equal(pulled(store, 0, 9), second));
    close_store(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(moves_slices_with_nccl),
                                       cmocka_unit_test(gives_the_bits_of_the_host),
                                       cmocka_unit_test(lets_the_caller_free_memory_meanwhile)};
    const struct CMUnitTest faults[] = {cmocka_unit_test(keeps_the_value_when_nccl_fails)};
    setenv("NCCL_SOCKET_IFNAME", "lo", 1); /* Its ranks meet over sockets, even in one process. */
    setenv("NCCL_IB_DISABLE", "1", 1);
    if (gc_device_count(&gpus) != GC_OK) {
        fprintf(stderr, "%s\n", gc_last_error());
        return 1;
    }
    gpus = gpus < 4 ? gpus : 4;
    panel = dlsym(dlopen(GC_GPU_MODULE, RTLD_NOW | RTLD_NOLOAD), "stand_in");
    printf("%d GPUs, %s\n", gpus, panel ? "on the stand-ins" : "real");
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    return panel && gpus > 1 ? failures + cmocka_run_group_tests(faults, NULL, NULL) : failures;
}
