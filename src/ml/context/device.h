/*
 * The device interface: the one table of functions behind every tensor, sparse, layer and
 * optimiser call. The CPU back end fills it, and so does the GPU module.
 *
 * Arguments are checked above the table, which never sees an empty output. Pointers are to the
 * session's device unless they are marked as host memory. Work may be queued in the session's
 * order, but descriptors and host memory are free again on return. Failures set gc_last_error().
 */
#ifndef GC_ML_CONTEXT_DEVICE_H
#define GC_ML_CONTEXT_DEVICE_H

#include <gc/ml/context.h>
#include <gc/type.h>

/* Marks arithmetic that the CPU's loops and the GPU's kernels share. */
#ifdef __CUDACC__
#define GC_PER_ELEMENT static inline __device__
#else
#define GC_PER_ELEMENT static inline
#endif

GC_BEGIN_DECLS

enum {
    GC_MAX_GPUS = 64,
    GC_DEVICE_ALIGNMENT = 256
};

typedef struct gc_device_ops gc_device_ops;

/* Device memory that only grows. Zeroed, it is empty. */
typedef struct gc_buffer {
    const gc_device_ops *ops;
    gc_device device;
    void *data;
    size_t size;
} gc_buffer;

/* One context's use of one device. */
typedef struct gc_session {
    const gc_device_ops *ops;
    gc_device device;
    void *stream;        /* Set by open(). */
    void *handles;       /* The back end's own. */
    gc_buffer workspace; /* Scratch for the code above the table, within one public call. */
} gc_session;

/* The arithmetic for one floating-point type. Each part is defined in its folder's ops.h. */
typedef struct gc_typed_ops {
    const struct gc_tensor_ops *tensor;
    const struct gc_sparse_ops *sparse;
    const struct gc_nn_ops *nn;
    const struct gc_optim_ops *optim;
} gc_typed_ops;

struct gc_device_ops {
    /* GPUs only. count() fails, with the cause, if there is no driver or no device. */
    gc_status (*count)(int *count);
    gc_status (*describe)(gc_device device, gc_device_info *info);

    gc_status (*open)(gc_session *session);
    void (*close)(gc_session *session); /* Waits first. */
    gc_status (*synchronize)(gc_session *session);

    /* Aligned to GC_DEVICE_ALIGNMENT. release() may come from any thread, with work queued. */
    gc_status (*allocate)(gc_session *session, size_t bytes, void **memory);
    void (*release)(gc_device device, void *memory);
    gc_status (*zero)(gc_session *session, void *memory, size_t bytes);
    /* One side may be on the host, and the copy is then complete on return; or on another GPU. */
    gc_status (*copy)(gc_session *session, const void *from, void *to, size_t bytes);

    const struct gc_convert_ops *convert; /* These three serve every element type. */
    const struct gc_row_ops *rows;
    const struct gc_dropout_ops *dropout;
    gc_typed_ops float32;
    gc_typed_ops float64;
    const struct gc_compress_ops *compress;
    const struct gc_linear_passes *linear;
    const struct gc_linear_algebra *algebra;
};

/* Defined in ml/cpu, which like ml/cuda lies above the folders whose parts it lists. */
extern const gc_device_ops gc_cpu_device;

/*
 * The GPU module is a shared library that exports this function. It returns NULL unless `version`
 * is the gc_version() it was built with, because this interface changes between releases.
 */
#define GC_GPU_MODULE "libgroupcomm-cuda.so"
GC_EXPORT const gc_device_ops *gc_gpu_module(const char *version);

GC_END_DECLS

#endif
