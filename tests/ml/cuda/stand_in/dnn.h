/* cuDNN's objects. The arithmetic behind them is the CPU back end's. */
#ifndef GC_TESTS_ML_CUDA_DNN_H
#define GC_TESTS_ML_CUDA_DNN_H

#include "ml/nn/ops.h"
#include "stand_in.h"

#include <cudnn.h>

struct cudnnContext {
    cudaStream_t stream;
};

struct cudnnTensorStruct {
    size_t element, sizes[3];
};

struct cudnnDropoutStruct {
    gc_dropout_source source;
};

static inline size_t element_size(cudnnDataType_t type)
{
    demand(type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_DOUBLE);
    return type == CUDNN_DATA_FLOAT ? sizeof(float) : sizeof(double);
}

static inline const gc_nn_ops *cpu_layers(size_t element)
{
    return element == sizeof(float) ? &gc_cpu_nn_float32 : &gc_cpu_nn_float64;
}

static inline bool is_tensor(const struct cudnnTensorStruct *shape, const void *data)
{
    return on_device(data, shape->sizes[0] * shape->sizes[1] * shape->sizes[2] * shape->element);
}

#endif
