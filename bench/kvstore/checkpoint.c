/*
 * Usage: gcrun -n W --servers S bench-kvstore-checkpoint FILE
 * Times saving and loading 100,000 keys of 16 float32 with Adam's state, in turns with the servers
 * and on a store of the workers alone.
 */
#include "job.h"

#include <math.h>
#include <unistd.h>

enum {
    KEYS = 100000,
    ELEMENTS = 16,
    TURNS = 3
};

typedef struct times {
    double save, load;
} times;

static void take_a_step(gc_kvstore *store)
{
    static gc_kv_item items[KEYS];
    gc_tensor *ones;
    gc_optimiser_spec adam = {.struct_size = sizeof adam, .kind = GC_OPTIMISER_ADAM};
    must(gc_tensor_create(NULL, GC_FLOAT32, GC_SHAPE(ELEMENTS), &ones));
    must(gc_tensor_fill(NULL, 1, ones));
    for (int key = 0; key < KEYS; key++)
        items[key] = GC_KV_ITEM(.key = key, .value = ones);
    must(gc_kvstore_set_optimiser(store, &adam));
    must(gc_kvstore_init(store, items, KEYS));
    must(gc_kvstore_push(store, items, KEYS));
    must(gc_kvstore_wait(store));
    gc_tensor_free(ones);
}

static void take_a_turn(gc_kvstore *store, const char *path, times *best)
{
    must(gc_kvstore_barrier(store));
    double start = seconds(CLOCK_MONOTONIC);
    if (gc_kvstore_rank(store) == 0)
        must(gc_kvstore_save(store, path));
    must(gc_kvstore_barrier(store));
    double middle = seconds(CLOCK_MONOTONIC);
    must(gc_kvstore_load(store, path));
    best->save = fmin(best->save, middle - start);
    best->load = fmin(best->load, seconds(CLOCK_MONOTONIC) - middle);
}

static void measure(const job *own, const char *path)
{
    gc_kvstore *alone = create_store(own->task, own->alike);
    times with = {INFINITY, INFINITY}, without = with;
    take_a_step(own->store);
    take_a_step(alone);
    for (int turn = 0; turn < TURNS; turn++) {
        take_a_turn(own->store, path, &with);
        take_a_turn(alone, path, &without);
    }
    if (gc_kvstore_rank(alone) == 0) {
        printf("save %.2f s, without servers %.2f s, ratio %.2f\n", with.save, without.save,
               with.save / without.save);
        printf("load %.2f s, without servers %.2f s, ratio %.2f\n", with.load, without.load,
               with.load / without.load);
        unlink(path);
    }
    must(gc_kvstore_free(alone));
}

int main(int argc, char **argv)
{
    if (argc != 2)
        must(gc_set_error(GC_ERR_INVALID, "name a file to write, and remove"));
    job own = join_job();
    if (gc_kvstore_role(own.store) == GC_KV_WORKER)
        measure(&own, argv[1]);
    else
        must(gc_kvstore_run_server(own.store, NULL, NULL));
    must(gc_kvstore_free(own.store));
    must(gc_task_leave(own.task));
    return 0;
}
