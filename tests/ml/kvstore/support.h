/* Shorthands for the kvstore's tests. What they make is freed when the store is closed. */
#ifndef GC_TESTS_KVSTORE_SUPPORT_H
#define GC_TESTS_KVSTORE_SUPPORT_H

#include "support/job.h"

#include <gc/ml.h>

#define ITEMS(...)                                                                                 \
    (const gc_kv_item[]){__VA_ARGS__}, sizeof((gc_kv_item[]){__VA_ARGS__}) / sizeof(gc_kv_item)
#define ITEM(...) &GC_KV_ITEM(__VA_ARGS__), 1
#define LIST(type, ...) sizeof((type[]){__VA_ARGS__}) / sizeof(type), ((type[]){__VA_ARGS__})

/* Where stores are made. Without a task they are local. The servers are the first tasks. */
typedef struct setting {
    gc_task *task;
    gc_group *world;
    int servers;
    const char *type;
    size_t shard_bound;
    double timeout;
    gc_kv_controller_fn *controller;
} setting;

/*
 * Reads a test's argument. With "gpu", workers' tensors and "dist_sync" stores
 * move to a GPU; without one, the test ends. CUDA stays untouched here, so the caller may fork.
 */
void choose_device(int argc, char **argv);
extern bool on_gpu;
/* Does that for this worker, and returns the type to use. Workers that share a GPU use NCCL too. */
const char *enter_device(const char *type);

/* On a server it serves until the store ends, and returns NULL. */
gc_kvstore *open_store(const setting *where, gc_kv_updater_fn *updater, void *context);
void close_store(gc_kvstore *store);

gc_tensor *zeros(gc_type type, int ndim, const size_t *shape);
gc_tensor *filled(size_t count, float value);
gc_tensor *floats(size_t count, const float *values);
gc_tensor *ids(size_t count, const int64_t *values);
gc_sparse *rows(size_t height, const gc_tensor *indices, const gc_tensor *values);
/* The elements on the host: for a GPU, a copy of them as they are now. */
const float *data(const gc_tensor *tensor);
bool equal(const gc_tensor *a, const gc_tensor *b);

/* Pulls an integer key of `count` float32, and waits. */
gc_tensor *pulled(gc_kvstore *store, int64_t key, size_t count);

/* Whether the store takes row-sparse values. */
bool takes_rows(const gc_kvstore *store);

/* An updater: stored += factor * sum. */
typedef struct adder {
    double factor;
    int calls;
    int64_t keys[8]; /* Of the first calls. */
    size_t offset, count;
    gc_device device;
} adder;
gc_status add(const gc_kv_update *update, void *context);

/* examples.c and model.c: checks that hold for any synchronous store. */
void check_examples(const setting *where);
void check_model(const setting *where, uint64_t seed, int calls);

#endif
