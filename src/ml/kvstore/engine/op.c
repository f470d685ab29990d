#include "ml/kvstore/engine/op.h"

void gc_kv_key_free(gc_kv_key *key)
{
    gc_kv_param_release(&key->param);
    gc_tensor_free(key->sum_buffer);
    for (int i = 0; i < key->residuals.count; i++)
        gc_tensor_free(key->residuals.items[i]);
    free(key->residuals.items);
    free(key);
}

gc_status gc_kv_op_create(gc_kv_kind kind, gc_kv_key *key, gc_kv_op **op)
{
    *op = malloc(sizeof **op);
    if (!*op)
        return gc_fail_memory();
    **op = (gc_kv_op){.kind = kind, .key = key};
    return GC_OK;
}

void gc_kv_op_release(gc_kv_op *op)
{
    for (int i = 0; i < op->inputs.count; i++)
        gc_kv_value_release(&op->inputs.items[i]);
    for (int i = 0; i < op->outputs.count; i++)
        gc_tensor_free(op->outputs.items[i].dense);
    free(op->inputs.items);
    free(op->outputs.items);
    gc_tensor_free(op->ids);
    gc_tensor_free(op->body);
}

void gc_kv_op_free(gc_kv_op *op)
{
    gc_kv_op_release(op);
    free(op);
}

gc_tensor gc_kv_key_prototype(const gc_kv_key *key, gc_device device)
{
    return gc_kv_layout_prototype(&key->layout, (gc_kv_range){0, gc_kv_layout_count(&key->layout)},
                                  device);
}

/* Compresses where `gradient` is, with the key's residual number `sender`. */
static gc_status compress(gc_context *context, gc_kv_key *key, int sender,
                          const gc_tensor *gradient, gc_device target, gc_tensor **words)
{
    while (key->residuals.count <= sender)
        GC_TRY(gc_array_append(&key->residuals, NULL));
    gc_tensor **residual = &key->residuals.items[sender], *near, *made;
    if (!*residual)
        GC_TRY(gc_tensor_zeros(context, gradient->device, GC_FLOAT32, gradient->ndim,
                               gradient->shape, residual));
    gc_device device = (*residual)->device;
    size_t count = gc_quantiser_words(key->layout.quantiser, gradient->count);
    GC_TRY(gc_tensor_allocate(context, device, GC_UINT32, 1, &count, &made));
    gc_status status = gc_tensor_mirror(context, gradient, device, &near);
    if (status == GC_OK) {
        status = gc_kv_compress(context, key->layout.quantiser, near, *residual, made);
        gc_tensor_free(near);
    }
    if (status == GC_OK)
        status = gc_tensor_mirror(context, made, target, words);
    gc_tensor_free(made);
    return status;
}

/* Within a process, each input crosses to the store's GPU compressed. */
static gc_status sum_compressed(gc_context *context, const gc_tensor *prototype, gc_kv_op *op)
{
    gc_tensor *sum;
    GC_TRY(gc_kv_allocate_like(context, prototype, &sum));
    gc_status status = GC_OK;
    for (int i = 0; status == GC_OK && i < op->inputs.count; i++) {
        gc_tensor *words = NULL;
        status =
            compress(context, op->key, i, op->inputs.items[i].dense, prototype->device, &words);
        if (status == GC_OK)
            status = gc_kv_decompress(context, op->key->layout.quantiser, words, i > 0, sum);
        gc_tensor_free(words);
    }
    gc_kv_value_release(op->inputs.items);
    op->inputs.items->dense = sum;
    return status;
}

gc_status gc_kv_op_prepare(const gc_kv_node *node, gc_kv_op *op)
{
    if (op->prepared)
        return GC_OK;
    op->prepared = true;
    gc_tensor prototype = gc_kv_key_prototype(op->key, node->device);
    bool compresses = op->key->layout.quantiser.bits;
    for (int i = 0; i < op->inputs.count; i++)
        compresses = compresses && op->inputs.items[i].dense;
    if (compresses && !node->type->distributed)
        return sum_compressed(node->context, &prototype, op);
    GC_TRY(gc_kv_sum(node->context, &prototype, op->inputs.items, op->inputs.count, false));
    if (!compresses)
        return GC_OK;
    return compress(node->context, op->key, 0, op->inputs.items->dense, node->device, &op->body);
}

static gc_status make_sparse(gc_context *context, const gc_kv_op *op, const gc_tensor *pulled,
                             gc_device device, gc_sparse **sparse)
{
    gc_tensor prototype = gc_kv_key_prototype(op->key, device);
    prototype.type = op->key->layout.type;
    if (op->ids)
        return gc_kv_rows_create(context, &prototype, op->ids, pulled, sparse);
    gc_sparse *rows;
    GC_TRY(gc_sparse_from_dense(context, GC_SPARSE_ROWS, pulled, &rows));
    gc_status status =
        gc_kv_rows_create(context, &prototype, rows->host_indices, rows->values, sparse);
    gc_sparse_free(rows);
    return status;
}

static gc_status fill(gc_context *context, const gc_kv_op *op, const gc_tensor *pulled,
                      gc_kv_output output)
{
    if (output.dense && !op->ids)
        return gc_tensor_copy(context, pulled, output.dense);
    gc_sparse *made;
    GC_TRY(make_sparse(context, op, pulled, output.device, &made));
    gc_status status = GC_OK;
    if (output.dense) {
        status = gc_sparse_to_dense(context, made, output.dense);
        gc_sparse_free(made);
    } else {
        gc_sparse_free(*output.sparse);
        *output.sparse = made;
    }
    return status;
}

gc_status gc_kv_op_deliver(gc_context *context, gc_kv_op *op, const gc_tensor *pulled)
{
    for (int i = 0; i < op->outputs.count; i++)
        GC_TRY(fill(context, op, pulled, op->outputs.items[i]));
    return GC_OK;
}

gc_status gc_kv_op_pull(gc_context *context, gc_kv_op *op)
{
    if (!op->ids)
        return gc_kv_op_deliver(context, op, op->key->param.value);
    gc_tensor *rows;
    GC_TRY(gc_kv_param_gather(context, &op->key->param, op->ids, &rows));
    gc_status status = gc_kv_op_deliver(context, op, rows);
    gc_tensor_free(rows);
    return status;
}
