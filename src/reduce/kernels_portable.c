/* Sixteen bytes at a time: SSE2, NEON, or whatever else the compiler makes of it. */
#define VECTOR_BYTES 16
#define VECTOR_TARGET
#ifdef __aarch64__
#include <arm_neon.h>

#define VECTOR_WIDEN_FLOAT16(halves) vcvt_f32_f16((float16x4_t)(halves))
#define VECTOR_NARROW_FLOAT16(floats) vcvt_f16_f32((float32x4_t)(floats))
#define VECTOR_WIDEN_UINT16(halves) vmovl_u16((uint16x4_t)(halves))
#endif
#include "reduce/vector_kernels.h"

const gc_kernel_set gc_kernels_portable = {VECTOR_KERNELS};
