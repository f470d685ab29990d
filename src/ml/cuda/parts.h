/* What the module's C files and its kernels give each other. See context/device.h for the rules. */
#ifndef GC_ML_CUDA_PARTS_H
#define GC_ML_CUDA_PARTS_H

#include "ml/cuda/session.h"
#include "ml/kvstore/values/compress.h"
#include "ml/linear/algebra.h"
#include "ml/linear/passes.h"
#include "ml/nn/ops.h"
#include "ml/optim/ops.h"
#include "ml/sparse/ops.h"
#include "ml/tensor/ops.h"

GC_BEGIN_DECLS

extern const gc_convert_ops gc_cuda_convert;
extern const gc_row_ops gc_cuda_rows;
extern const gc_dropout_ops gc_cuda_dropout;
extern const gc_compress_ops gc_cuda_compress;
extern const gc_linear_passes gc_cuda_passes;
extern const gc_linear_algebra gc_cuda_algebra;
extern const gc_tensor_ops gc_cuda_tensor_float32, gc_cuda_tensor_float64;
extern const gc_sparse_ops gc_cuda_sparse_float32, gc_cuda_sparse_float64;
extern const gc_nn_ops gc_cuda_nn_float32, gc_cuda_nn_float64;
extern const gc_optim_ops gc_cuda_optim_float32, gc_cuda_optim_float64;

/* cuBLAS. k is not 0. */
gc_status gc_cuda_gemm(gc_session *session, gc_type type, const gc_gemm *gemm);

/* cuSPARSE. The matrix stores something, and c is added to, whatever beta says. */
gc_status gc_cuda_add_csr_product(gc_session *session, gc_type type, const gc_csr_product *product);

/* cuDNN. Softmax runs forward from x if `dy` is NULL, and else backward from y. */
gc_status gc_cuda_softmax(gc_session *session, gc_type type, gc_softmax kind, size_t rows,
                          size_t width, const void *x_or_y, const void *dy, void *out);
/* Sets kept[i] to 0 or 1. */
gc_status gc_cuda_draw_mask(gc_session *session, const gc_dropout_source *source, size_t count,
                            uint8_t *kept);
gc_status gc_cuda_rnn_sizes(gc_session *session, gc_type type, gc_rnn_problem *problem);
/* Forward if `gradients` is NULL. */
gc_status gc_cuda_rnn(gc_session *session, gc_type type, const gc_rnn_problem *problem,
                      const gc_rnn_arrays *values, const gc_rnn_arrays *gradients);

typedef enum gc_sequence_order {
    GC_BY_SEQUENCE, /* [batch, slices]: a slice is a step, and counts within the length. */
    GC_BY_STEP,     /* [slices, batch], likewise. */
    GC_BY_STATE     /* [slices, batch]: every slice counts, unless the length is 0. */
} gc_sequence_order;

typedef struct gc_sequence_rows {
    gc_sequence_order order;
    size_t batch, slices, row_bytes; /* Rows are whole 4-byte words. */
    const int32_t *lengths;
} gc_sequence_rows;

/* Takes the rows that count from `counted`, and the rest from `others`. NULL gives zeros. */
gc_status gc_cuda_select_rows(gc_session *session, gc_sequence_rows rows, const void *counted,
                              const void *others, void *to);

/* Writes ones along the diagonal of a square matrix. */
gc_status gc_cuda_set_diagonal(gc_session *session, gc_type type, size_t size, void *matrix);

GC_END_DECLS

#endif
