/* Loads the GPU module, and answers questions about GPUs. */
#include "ml/context/gpu.h"

#include "base/sized.h"
#include "ml/context/fail.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

static const gc_device_ops *module;
static char why_absent[512];

static void load_module(void)
{
    void *library = dlopen(GC_GPU_MODULE, RTLD_NOW | RTLD_LOCAL);
    __typeof__(gc_gpu_module) *entry = library ? dlsym(library, "gc_gpu_module") : NULL;
    if (!entry) {
        snprintf(why_absent, sizeof why_absent, "%s", dlerror());
        return;
    }
    module = entry(gc_version());
    if (!module)
        snprintf(why_absent, sizeof why_absent, "%s is not from groupcomm %s", GC_GPU_MODULE,
                 gc_version());
}

gc_status gc_device_count(int *count)
{
    GC_ML_NEED(count);
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_module);
    if (!module)
        return gc_ml_fail(GC_ERR_DEVICE,
                          "no GPU can be used, because the CUDA module did not load (%s)",
                          why_absent);
    GC_ML_TRY(module->count(count));
    if (*count > GC_MAX_GPUS)
        *count = GC_MAX_GPUS;
    return GC_OK;
}

gc_status gc_gpu_ops(gc_device device, const gc_device_ops **ops)
{
    if (device < 0)
        return gc_ml_invalid("GPUs are numbered from 0, so %d is not one", device);
    int count;
    GC_ML_TRY(gc_device_count(&count));
    if (device >= count)
        return gc_ml_fail(GC_ERR_DEVICE, "there is no GPU %d: this process sees %d", device, count);
    *ops = module;
    return GC_OK;
}

gc_status gc_device_check(gc_device device)
{
    gc_session session = {.device = device};
    GC_ML_TRY(gc_gpu_ops(device, &session.ops));
    GC_ML_TRY(session.ops->open(&session));
    session.ops->close(&session);
    return GC_OK;
}

gc_status gc_device_find(gc_device start, gc_device *device)
{
    GC_ML_NEED(device);
    const gc_device_ops *ops;
    GC_ML_TRY(gc_gpu_ops(start, &ops));
    int count;
    GC_ML_TRY(gc_device_count(&count));
    for (gc_device candidate = start; candidate < count; candidate++) {
        if (gc_device_check(candidate) == GC_OK) {
            *device = candidate;
            return GC_OK;
        }
    }
    return gc_ml_fail(GC_ERR_DEVICE, "no GPU from %d on is usable: %s", start, gc_last_error());
}

gc_status gc_device_describe(gc_device device, gc_device_info *info)
{
    const gc_device_ops *ops;
    GC_ML_TRY(gc_gpu_ops(device, &ops));
    gc_device_info found = {0};
    GC_ML_TRY(ops->describe(device, &found));
    return gc_sized_give(info, &found, sizeof found, "gc_device_info");
}
