/*
 * Times a push-pull of 160 float32 keys, 100 MB in all, and between rounds one bare allreduce of
 * as many bytes among the workers. Run it under gcrun, with or without --servers.
 */
#include "job.h"

#include <math.h>

enum {
    KEYS = 160,
    TOTAL = 25000000,
    ROUNDS = 15
};

/* Twenty layers of these, in elements; mxnet_push_pull.py has the same. */
static const size_t sizes[8] = {64, 256, 1024, 4096, 16384, 65536, 162640, 1000000};

static double now(void)
{
    return 1e3 * seconds(CLOCK_MONOTONIC);
}

static void measure(gc_kvstore *store, gc_group *workers)
{
    gc_tensor *all[2], *views[KEYS][2];
    gc_kv_item items[KEYS];
    for (int side = 0; side < 2; side++) {
        must(gc_tensor_create(NULL, GC_FLOAT32, GC_SHAPE(TOTAL), &all[side]));
        for (size_t key = 0, at = 0; key < KEYS; at += sizes[key++ % 8])
            must(gc_tensor_view(all[side], at, 1, &sizes[key % 8], &views[key][side]));
    }
    for (int key = 0; key < KEYS; key++)
        items[key] = GC_KV_ITEM(.key = key, .value = views[key][0], .out = views[key][1]);
    must(gc_kvstore_init(store, items, KEYS));
    must(gc_kvstore_wait(store));
    float *in = gc_tensor_data(all[0]), *out = gc_tensor_data(all[1]);
    double ours = INFINITY, bare = INFINITY;
    for (int round = 1; round <= ROUNDS; round++) {
        must(gc_tensor_fill(NULL, round, all[0]));
        must(gc_barrier(workers));
        double start = now();
        must(gc_kvstore_push_pull(store, items, KEYS));
        must(gc_kvstore_wait(store));
        must(gc_barrier(workers));
        double middle = now();
        if (out[0] != round * gc_kvstore_size(store) || out[TOTAL - 1] != out[0])
            must(gc_set_error(GC_ERR_MISMATCH, "the sum is wrong"));
        must(gc_allreduce(workers, in, out, TOTAL, GC_FLOAT32, GC_SUM));
        must(gc_barrier(workers));
        ours = fmin(ours, middle - start);
        bare = fmin(bare, now() - middle);
    }
    if (gc_kvstore_rank(store) == 0)
        printf("push-pull %.1f ms, allreduce %.1f ms, ratio %.2f\n", ours, bare, ours / bare);
    for (int side = 0; side < 2; side++) {
        for (int key = 0; key < KEYS; key++)
            gc_tensor_free(views[key][side]);
        gc_tensor_free(all[side]);
    }
}

int main(void)
{
    job own = join_job();
    if (gc_kvstore_role(own.store) == GC_KV_WORKER)
        measure(own.store, own.alike);
    else
        must(gc_kvstore_run_server(own.store, NULL, NULL));
    must(gc_kvstore_free(own.store));
    must(gc_task_leave(own.task));
    return 0;
}
