#include "ml/kvstore/support.h"

#include <stdio.h>
#include <unistd.h>

bool on_gpu;

static gc_tensor *tensors[8192];
static gc_sparse *arrays[1024];
static size_t tensor_count, array_count;

void choose_device(int argc, char **argv)
{
    on_gpu = argc > 1 && strcmp(argv[1], "gpu") == 0;
}

const char *enter_device(const char *type)
{
    if (!on_gpu)
        return type;
    if (!getenv("NCCL_HOSTID")) {
        char host[24];
        snprintf(host, sizeof host, "host%d", getpid());
        setenv("NCCL_HOSTID", host, 1);
        setenv("NCCL_SOCKET_IFNAME", "lo", 1);
        setenv("NCCL_IB_DISABLE", "1", 1);
        setenv("GC_GPU_TRANSPORT", "nccl", 0);
    }
    check_ok(gc_context_set_mode(NULL, GC_MODE_GPU));
    return strcmp(type, "dist_sync") == 0 ? "dist_device_sync" : type;
}

gc_kvstore *open_store(const setting *where, gc_kv_updater_fn *updater, void *context)
{
    bool serves = where->task && gc_task_self(where->task) < where->servers;
    gc_kvstore_options options = {.struct_size = sizeof options,
                                  .task = where->task,
                                  .group = where->world,
                                  .role = serves ? GC_KV_SERVER : GC_KV_WORKER,
                                  .shard_bound = where->shard_bound,
                                  .timeout = where->timeout > 0 ? where->timeout : 60};
    gc_kvstore *store;
    check_ok(gc_kvstore_create(enter_device(where->type), &options, &store));
    check_ok(gc_kvstore_set_updater(store, updater, context));
    if (!serves)
        return store;
    check(gc_kvstore_role(store) == GC_KV_SERVER);
    check(gc_kvstore_rank(store) == gc_task_self(where->task));
    check_ok(gc_kvstore_run_server(store, where->controller, context));
    check_ok(gc_kvstore_free(store));
    return NULL;
}

void close_store(gc_kvstore *store)
{
    check_ok(gc_kvstore_free(store));
    while (tensor_count)
        gc_tensor_free(tensors[--tensor_count]);
    while (array_count)
        gc_sparse_free(arrays[--array_count]);
}

gc_tensor *zeros(gc_type type, int ndim, const size_t *shape)
{
    check(tensor_count < sizeof tensors / sizeof *tensors);
    check_ok(gc_tensor_create(NULL, type, ndim, shape, &tensors[tensor_count]));
    return tensors[tensor_count++];
}

gc_tensor *filled(size_t count, float value)
{
    gc_tensor *tensor = zeros(GC_FLOAT32, 1, &count);
    check_ok(gc_tensor_fill(NULL, value, tensor));
    return tensor;
}

gc_tensor *floats(size_t count, const float *values)
{
    gc_tensor *tensor = zeros(GC_FLOAT32, 1, &count);
    check_ok(gc_tensor_write(NULL, values, count * sizeof *values, tensor));
    return tensor;
}

gc_tensor *ids(size_t count, const int64_t *values)
{
    gc_tensor *tensor = zeros(GC_INT64, 1, &count);
    check_ok(gc_tensor_write(NULL, values, count * sizeof *values, tensor));
    return tensor;
}

gc_sparse *rows(size_t height, const gc_tensor *indices, const gc_tensor *values)
{
    check(array_count < sizeof arrays / sizeof *arrays);
    check_ok(gc_sparse_create_rows(NULL, height, indices, values, &arrays[array_count]));
    return arrays[array_count++];
}

const float *data(const gc_tensor *tensor)
{
    if (gc_tensor_device(tensor) == GC_DEVICE_CPU)
        return gc_tensor_data(tensor);
    check_ok(gc_context_set_mode(NULL, GC_MODE_CPU));
    gc_tensor *copy =
        zeros(gc_tensor_type(tensor), gc_tensor_ndim(tensor), gc_tensor_shape(tensor));
    check_ok(gc_context_set_mode(NULL, GC_MODE_GPU));
    check_ok(gc_tensor_copy(NULL, tensor, copy));
    return gc_tensor_data(copy);
}

bool equal(const gc_tensor *a, const gc_tensor *b)
{
    size_t count = gc_tensor_count(a), size = gc_type_size(gc_tensor_type(a));
    return count == gc_tensor_count(b) && gc_tensor_type(a) == gc_tensor_type(b) &&
           memcmp((const void *)data(a), (const void *)data(b), count * size) == 0;
}

gc_tensor *pulled(gc_kvstore *store, int64_t key, size_t count)
{
    gc_tensor *out = filled(count, -99);
    check_ok(gc_kvstore_pull(store, ITEM(.key = key, .out = out)));
    check_ok(gc_kvstore_wait_for(store, ITEM(.key = key)));
    return out;
}

bool takes_rows(const gc_kvstore *store)
{
    return strcmp(gc_kvstore_type(store), "nccl") != 0;
}

gc_status add(const gc_kv_update *update, void *context)
{
    adder *self = context;
    if (self->calls < 8)
        self->keys[self->calls] = update->key;
    self->calls++;
    self->device = gc_tensor_device(update->stored);
    self->offset = update->offset;
    self->count = gc_tensor_count(update->stored);
    return gc_tensor_axpby(update->context, self->factor, update->sum, 1, update->stored);
}
