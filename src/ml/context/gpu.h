#ifndef GC_ML_CONTEXT_GPU_H
#define GC_ML_CONTEXT_GPU_H

#include "ml/context/clique.h"

/* The table for a GPU that exists. The module is loaded on first use. Thread-safe. */
gc_status gc_gpu_ops(gc_device device, const gc_device_ops **ops);

/* The same for NCCL's module. */
gc_status gc_gpu_clique_ops(const gc_clique_ops **ops);

#endif
