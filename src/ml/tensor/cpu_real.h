/*
 * The CPU kernels are written once, over `real`, and compiled twice: each folder's cpu_float32.c
 * and cpu_float64.c define GC_REAL_BITS and include its cpu_kernels.h.
 */
#ifndef GC_ML_TENSOR_CPU_REAL_H
#define GC_ML_TENSOR_CPU_REAL_H

#include "ml/context/device.h"
#include "ml/tensor/ops.h"

#include <math.h>

#if GC_REAL_BITS == 32
typedef float real;
#define BY_WIDTH(for_float32, for_float64) for_float32
#else
typedef double real;
#define BY_WIDTH(for_float32, for_float64) for_float64
#endif

#define real_abs BY_WIDTH(fabsf, fabs)
#define cpu_tensor BY_WIDTH(gc_cpu_tensor_float32, gc_cpu_tensor_float64)
#define real_sqrt BY_WIDTH(sqrtf, sqrt)

/* Called with a constant, such a function loses its branches on it, and its loops vectorise. */
#define SPECIALISED static inline __attribute__((always_inline))
#define SPECIALISE(constant, function, ...)                                                        \
    case constant:                                                                                 \
        function(constant, __VA_ARGS__);                                                           \
        break

#endif
