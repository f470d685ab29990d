#include "ml/kvstore/values/compress.h"

#include "ml/tensor/operands.h"

static gc_status find_ops(gc_context *context, gc_device device, gc_session **session,
                          const gc_compress_ops **ops)
{
    GC_TRY(gc_context_session(context, device, session));
    *ops = (*session)->ops->compress;
    return GC_OK;
}

gc_status gc_kv_compress(gc_context *context, gc_quantiser quantiser, const gc_tensor *gradient,
                         gc_tensor *residual, gc_tensor *words)
{
    gc_session *session;
    const gc_compress_ops *ops;
    GC_TRY(find_ops(context, gradient->device, &session, &ops));
    if (!gradient->count)
        return GC_OK;
    return ops->compress(session, quantiser, gradient->count, gradient->data, residual->data,
                         words->data);
}

gc_status gc_kv_decompress(gc_context *context, gc_quantiser quantiser, const gc_tensor *words,
                           bool add, gc_tensor *out)
{
    gc_session *session;
    const gc_compress_ops *ops;
    GC_TRY(find_ops(context, out->device, &session, &ops));
    if (!out->count)
        return GC_OK;
    return ops->decompress(session, quantiser, out->count, words->data, add, out->data);
}
