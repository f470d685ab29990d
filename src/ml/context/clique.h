/*
 * A clique: NCCL's communicators among some GPUs of one process. A module of its own implements
 * it, so that nothing else in the ML layer needs NCCL.
 */
#ifndef GC_ML_CONTEXT_CLIQUE_H
#define GC_ML_CONTEXT_CLIQUE_H

#include "ml/context/device.h"

typedef struct gc_clique gc_clique;

/* Some bytes to copy, between two of the clique's GPUs or within one. */
typedef struct gc_clique_move {
    const gc_session *source, *target;
    const void *from;
    void *to;
    size_t bytes;
} gc_clique_move;

/* One thread at a time uses a clique. Failures set gc_last_error(). */
typedef struct gc_clique_ops {
    gc_status (*open)(const gc_device *gpus, int count, gc_clique **clique);
    /* Ends what is still queued. */
    void (*close)(gc_clique *clique);
    /* Queues moves that run at once, in their sessions' order. After a failure, only close it. */
    gc_status (*move)(gc_clique *clique, const gc_clique_move *moves, int count);
} gc_clique_ops;

/* As gc_gpu_module(). */
#define GC_CLIQUE_MODULE "libgroupcomm-ml-nccl.so"
GC_EXPORT const gc_clique_ops *gc_clique_module(const char *version);

#endif
