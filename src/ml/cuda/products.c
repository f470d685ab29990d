/* Dense products on cuBLAS, and sparse ones on cuSPARSE. */
#include "ml/cuda/libraries.h"
#include "ml/cuda/parts.h"

static cudaDataType data_type(gc_type type)
{
    return type == GC_FLOAT32 ? CUDA_R_32F : CUDA_R_64F;
}

/* cuBLAS is column-major, so it sees every matrix transposed, and computes c' = b' a'. */
gc_status gc_cuda_gemm(gc_session *session, gc_type type, const gc_gemm *g)
{
    cublasHandle_t blas;
    GC_TRY(gc_cublas_handle(session, &blas));
    gc_factor alpha = gc_factor_of(type, g->alpha), beta = gc_factor_of(type, g->beta);
    cublasOperation_t on_a = g->flags & GC_TRANSPOSE_A ? CUBLAS_OP_T : CUBLAS_OP_N;
    cublasOperation_t on_b = g->flags & GC_TRANSPOSE_B ? CUBLAS_OP_T : CUBLAS_OP_N;
    cudaDataType data = data_type(type);
    /* Unlike the _FAST_ types, these never round the operands to TF32. */
    cublasComputeType_t compute = type == GC_FLOAT32 ? CUBLAS_COMPUTE_32F : CUBLAS_COMPUTE_64F;
    if (g->batch == 1)
        return GC_CUBLAS(cublasGemmEx, blas, on_b, on_a, (int)g->n, (int)g->m, (int)g->k, &alpha,
                         g->b.data, data, (int)g->b.pitch, g->a.data, data, (int)g->a.pitch, &beta,
                         g->c.data, data, (int)g->c.pitch, compute, CUBLAS_GEMM_DEFAULT);
    if (g->batch > INT32_MAX)
        return gc_fail(GC_ERR_UNSUPPORTED, "a GPU multiplies under 2^31 matrices at once");
    return GC_CUBLAS(cublasGemmStridedBatchedEx, blas, on_b, on_a, (int)g->n, (int)g->m, (int)g->k,
                     &alpha, g->b.data, data, (int)g->b.pitch, (long long)g->b.stride, g->a.data,
                     data, (int)g->a.pitch, (long long)g->a.stride, &beta, g->c.data, data,
                     (int)g->c.pitch, (long long)g->c.stride, (int)g->batch, compute,
                     CUBLAS_GEMM_DEFAULT);
}

typedef struct sparse_call {
    cusparseConstSpMatDescr_t a;
    cusparseConstDnMatDescr_t b;
    cusparseDnMatDescr_t c;
} sparse_call;

static gc_status multiply(gc_session *session, gc_type type, const gc_csr_product *p,
                          sparse_call *call)
{
    cusparseHandle_t sparse;
    GC_TRY(gc_cusparse_handle(session, &sparse));
    cudaDataType data = data_type(type);
    int64_t rows = (int64_t)p->rows, columns = (int64_t)p->columns, width = (int64_t)p->width;
    GC_TRY(GC_CUSPARSE(cusparseCreateConstCsr, &call->a, rows, columns, (int64_t)p->stored,
                       p->offsets, p->indices, p->values, CUSPARSE_INDEX_64I, CUSPARSE_INDEX_64I,
                       CUSPARSE_INDEX_BASE_ZERO, data));
    GC_TRY(GC_CUSPARSE(cusparseCreateConstDnMat, &call->b, p->transposed ? rows : columns, width,
                       width, p->b, data, CUSPARSE_ORDER_ROW));
    GC_TRY(GC_CUSPARSE(cusparseCreateDnMat, &call->c, p->transposed ? columns : rows, width, width,
                       p->c, data, CUSPARSE_ORDER_ROW));

    const cusparseOperation_t plain = CUSPARSE_OPERATION_NON_TRANSPOSE;
    cusparseOperation_t on_a = p->transposed ? CUSPARSE_OPERATION_TRANSPOSE : plain;
    gc_factor alpha = gc_factor_of(type, p->alpha), one = gc_factor_of(type, 1);
    size_t bytes;
    void *buffer;
    GC_TRY(GC_CUSPARSE(cusparseSpMM_bufferSize, sparse, on_a, plain, &alpha, call->a, call->b, &one,
                       call->c, data, CUSPARSE_SPMM_ALG_DEFAULT, &bytes));
    GC_TRY(gc_cuda_scratch(session, GC_SCRATCH_INNER, bytes, &buffer));
    return GC_CUSPARSE(cusparseSpMM, sparse, on_a, plain, &alpha, call->a, call->b, &one, call->c,
                       data, CUSPARSE_SPMM_ALG_DEFAULT, buffer);
}

gc_status gc_cuda_add_csr_product(gc_session *session, gc_type type, const gc_csr_product *product)
{
    sparse_call call = {0};
    gc_status status = multiply(session, type, product, &call);
    if (call.a)
        cusparseDestroySpMat(call.a);
    if (call.b)
        cusparseDestroyDnMat(call.b);
    if (call.c)
        cusparseDestroyDnMat(call.c);
    return status;
}
