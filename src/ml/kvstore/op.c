/* What every back end does to an op before and after it travels. */
#include "ml/kvstore/store.h"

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
    for (size_t i = 0; i < op->inputs.count; i++)
        gc_kv_value_release(&op->inputs.items[i]);
    for (size_t i = 0; i < op->outputs.count; i++)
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

gc_tensor gc_kv_key_model(const gc_kv_key *key, gc_device device)
{
    return gc_kv_form_model(&key->form, (gc_kv_range){0, gc_kv_form_count(&key->form)}, device);
}

/* Compresses where `gradient` is, with the key's residual number `sender`. */
static gc_status compress(gc_context *context, gc_kv_key *key, size_t sender,
                          const gc_tensor *gradient, gc_device target, gc_tensor **words)
{
    while (key->residuals.count <= sender)
        GC_TRY(gc_kv_append(&key->residuals, NULL));
    gc_tensor **residual = &key->residuals.items[sender], *near, *made;
    if (!*residual)
        GC_TRY(gc_tensor_zeros(context, gradient->device, GC_FLOAT32, gradient->ndim,
                               gradient->shape, residual));
    gc_device device = (*residual)->device;
    size_t count = gc_quantiser_words(key->form.quantiser, gradient->count);
    GC_TRY(gc_tensor_allocate(context, device, GC_UINT32, 1, &count, &made));
    gc_status status = gc_tensor_mirror(context, gradient, device, &near);
    if (status == GC_OK) {
        status = gc_kv_compress(context, key->form.quantiser, near, *residual, made);
        gc_tensor_free(near);
    }
    if (status == GC_OK)
        status = gc_tensor_mirror(context, made, target, words);
    gc_tensor_free(made);
    return status;
}

/* Within a process, each input crosses to the store's GPU compressed. */
static gc_status sum_compressed(gc_context *context, const gc_tensor *model, gc_kv_op *op)
{
    gc_tensor *sum;
    GC_TRY(gc_kv_allocate_like(context, model, &sum));
    gc_status status = GC_OK;
    for (size_t i = 0; status == GC_OK && i < op->inputs.count; i++) {
        gc_tensor *words = NULL;
        status = compress(context, op->key, i, op->inputs.items[i].dense, model->device, &words);
        if (status == GC_OK)
            status = gc_kv_decompress(context, op->key->form.quantiser, words, i > 0, sum);
        gc_tensor_free(words);
    }
    gc_kv_value_release(op->inputs.items);
    op->inputs.items->dense = sum;
    return status;
}

gc_status gc_kv_op_prepare(gc_kvstore *store, gc_kv_op *op)
{
    if (op->prepared)
        return GC_OK;
    op->prepared = true;
    gc_tensor model = gc_kv_key_model(op->key, store->device);
    bool compresses = op->key->form.quantiser.bits;
    for (size_t i = 0; i < op->inputs.count; i++)
        compresses = compresses && op->inputs.items[i].dense;
    if (compresses && !store->type->distributed)
        return sum_compressed(store->context, &model, op);
    GC_TRY(gc_kv_sum(store->context, &model, op->inputs.items, op->inputs.count, false));
    if (!compresses)
        return GC_OK;
    return compress(store->context, op->key, 0, op->inputs.items->dense, store->device, &op->body);
}

static gc_status make_sparse(gc_context *context, const gc_kv_op *op, const gc_tensor *pulled,
                             gc_device device, gc_sparse **sparse)
{
    gc_tensor model = gc_kv_key_model(op->key, device);
    model.type = op->key->form.type;
    if (op->ids)
        return gc_kv_rows_create(context, &model, op->ids, pulled, sparse);
    gc_sparse *rows;
    GC_TRY(gc_sparse_from_dense(context, GC_SPARSE_ROWS, pulled, &rows));
    gc_status status = gc_kv_rows_create(context, &model, rows->host_indices, rows->values, sparse);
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
    for (size_t i = 0; i < op->outputs.count; i++)
        GC_TRY(fill(context, op, pulled, op->outputs.items[i]));
    return GC_OK;
}

gc_status gc_kv_op_pull(gc_context *context, gc_kv_op *op)
{
    if (!op->ids)
        return gc_kv_op_deliver(context, op, op->key->slot.value);
    gc_tensor *rows;
    GC_TRY(gc_kv_slot_gather(context, &op->key->slot, op->ids, &rows));
    gc_status status = gc_kv_op_deliver(context, op, rows);
    gc_tensor_free(rows);
    return status;
}
