/* Loads the GPU module, and answers questions about GPUs. */
#include "ml/context/gpu.h"

#include "base/error.h"
#include "base/module.h"
#include "base/sized.h"

#include <pthread.h>

static const gc_device_ops *module;
static gc_failure load_failure;

static gc_status open_module(void)
{
    void *address;
    GC_TRY(gc_module_open(GC_GPU_MODULE, "gc_gpu_module", GC_ERR_DEVICE, &address));
    __typeof__(gc_gpu_module) *entry = address;
    module = entry(gc_version());
    if (!module)
        return gc_fail(GC_ERR_DEVICE, "%s is not from groupcomm %s", GC_GPU_MODULE, gc_version());
    return GC_OK;
}

static void load_module(void)
{
    gc_failure_keep_first(&load_failure, open_module());
}

gc_status gc_device_count(int *count)
{
    GC_REQUIRE(count);
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_module);
    if (!module)
        return gc_fail(GC_ERR_DEVICE,
                       "no GPU can be used, because the CUDA module did not load (%s)",
                       load_failure.text);
    GC_TRY(module->count(count));
    if (*count > GC_MAX_GPUS)
        *count = GC_MAX_GPUS;
    return GC_OK;
}

gc_status gc_gpu_ops(gc_device device, const gc_device_ops **ops)
{
    if (device < 0)
        return gc_fail_invalid("GPUs are numbered from 0, so %d is not one", device);
    int count;
    GC_TRY(gc_device_count(&count));
    if (device >= count)
        return gc_fail(GC_ERR_DEVICE, "there is no GPU %d: this process sees %d", device, count);
    *ops = module;
    return GC_OK;
}

gc_status gc_gpu_clique_ops(const gc_clique_ops **ops)
{
    void *address;
    if (gc_module_open(GC_CLIQUE_MODULE, "gc_clique_module", GC_ERR_DEVICE, &address) != GC_OK)
        return gc_fail(GC_ERR_DEVICE, "NCCL's module did not load (%s)", gc_last_error());
    __typeof__(gc_clique_module) *entry = address;
    *ops = entry(gc_version());
    return *ops ? GC_OK
                : gc_fail(GC_ERR_DEVICE, "%s is not from groupcomm %s", GC_CLIQUE_MODULE,
                          gc_version());
}

gc_status gc_device_check(gc_device device)
{
    gc_session session = {.device = device};
    GC_TRY(gc_gpu_ops(device, &session.ops));
    GC_TRY(session.ops->open(&session));
    session.ops->close(&session);
    return GC_OK;
}

gc_status gc_device_find(gc_device start, gc_device *device)
{
    GC_REQUIRE(device);
    const gc_device_ops *ops;
    GC_TRY(gc_gpu_ops(start, &ops));
    int count;
    GC_TRY(gc_device_count(&count));
    for (gc_device candidate = start; candidate < count; candidate++) {
        if (gc_device_check(candidate) == GC_OK) {
            *device = candidate;
            return GC_OK;
        }
    }
    return gc_fail(GC_ERR_DEVICE, "no GPU from %d on is usable: %s", start, gc_last_error());
}

gc_status gc_device_describe(gc_device device, gc_device_info *info)
{
    const gc_device_ops *ops;
    GC_TRY(gc_gpu_ops(device, &ops));
    gc_device_info found = {0};
    GC_TRY(ops->describe(device, &found));
    return gc_sized_give(info, &found, sizeof found, "gc_device_info");
}
