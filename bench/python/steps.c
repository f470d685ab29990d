/*
 * Usage: bench-kvstore-steps KEYS ELEMENTS STEPS [updater]
 * Prints the mean microseconds of a push-pull and wait. kvstore.py does the same from Python.
 */
#include "../kvstore/job.h"

static gc_status descend(const gc_kv_update *update, void *unused)
{
    (void)unused;
    return gc_tensor_binary(update->context, GC_BINARY_SUBTRACT, update->stored, update->sum,
                            update->stored);
}

static void measure(gc_kvstore *store, size_t keys, size_t elements, long steps)
{
    gc_kv_item *items = calloc(keys, sizeof *items);
    if (!items)
        abort();
    for (size_t key = 0; key < keys; key++) {
        gc_tensor *value, *out;
        must(gc_tensor_create(NULL, GC_FLOAT32, GC_SHAPE(elements), &value));
        must(gc_tensor_create(NULL, GC_FLOAT32, GC_SHAPE(elements), &out));
        must(gc_tensor_fill(NULL, 1, value));
        items[key] = GC_KV_ITEM(.key = (int64_t)key, .value = value, .out = out);
    }
    must(gc_kvstore_init(store, items, keys));
    double start = 0;
    for (long step = -steps / 4; step < steps; step++) {
        if (step == 0)
            start = seconds(CLOCK_MONOTONIC);
        must(gc_kvstore_push_pull(store, items, keys));
        must(gc_kvstore_wait(store));
    }
    if (gc_kvstore_rank(store) == 0)
        printf("%f\n", 1e6 * (seconds(CLOCK_MONOTONIC) - start) / (double)steps);
    for (size_t key = 0; key < keys; key++) {
        gc_tensor_free((gc_tensor *)items[key].value);
        gc_tensor_free(items[key].out);
    }
    free(items);
}

int main(int count, char **words)
{
    if (count < 4)
        must(gc_set_error(GC_ERR_INVALID, "give KEYS ELEMENTS STEPS [updater]"));
    gc_kvstore *store;
    must(gc_kvstore_create("dist_sync", NULL, &store));
    if (count > 4)
        must(gc_kvstore_set_updater(store, descend, NULL));
    if (gc_kvstore_role(store) == GC_KV_WORKER)
        measure(store, strtoul(words[1], NULL, 10), strtoul(words[2], NULL, 10),
                strtol(words[3], NULL, 10));
    else
        must(gc_kvstore_run_server(store, NULL, NULL));
    must(gc_kvstore_free(store));
    return 0;
}
