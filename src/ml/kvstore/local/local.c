#include "ml/kvstore/local/local.h"

#include "ml/kvstore/local/nccl.h"

typedef struct local {
    gc_kv_node *node;
    gc_kv_engine *engine;
    gc_kv_nccl nccl;
} local;

/* Integers are summed and kept on the host. */
static bool needs_nccl(const gc_kv_node *node, const gc_tensor *operand)
{
    return node->type->uses_nccl && gc_kv_is_real(operand->type) &&
           operand->device != GC_DEVICE_CPU && operand->device != node->device;
}

/* Inputs are widened where they lie, and those on the host go to the store's GPU. */
static gc_status sum_by_nccl(local *self, gc_kv_op *op)
{
    const gc_kv_node *node = self->node;
    for (int i = 0; i < op->inputs.count; i++) {
        gc_device device = op->inputs.items[i].dense->device;
        gc_tensor near =
            gc_kv_key_prototype(op->key, device == GC_DEVICE_CPU ? node->device : device);
        GC_TRY(gc_kv_value_densify(node->context, &near, false, &op->inputs.items[i]));
    }
    gc_tensor prototype = gc_kv_key_prototype(op->key, node->device);
    if (!op->key->sum_buffer)
        GC_TRY(gc_kv_allocate_like(node->context, &prototype, &op->key->sum_buffer));
    return gc_kv_nccl_sum(&self->nccl, op->inputs.items, op->inputs.count, op->key->sum_buffer);
}

static gc_status push(local *self, gc_kv_op *op)
{
    const gc_kv_node *node = self->node;
    gc_kv_key *key = op->key;
    bool by_nccl = false;
    for (int i = 0; i < op->inputs.count && op->inputs.items[i].dense; i++)
        by_nccl |= needs_nccl(node, op->inputs.items[i].dense);
    GC_TRY(by_nccl ? sum_by_nccl(self, op) : gc_kv_op_prepare(node, op));
    gc_kv_value buffer = {.dense = key->sum_buffer};
    gc_status status =
        gc_kv_param_apply(node->context, &node->rule, key->label, &key->layout,
                          by_nccl ? &buffer : op->inputs.items, by_nccl, &key->param);
    key->sum_buffer = buffer.dense;
    return status;
}

/* NCCL fills the first output on each other GPU, and any more there are copies of that. */
static gc_status pull_by_nccl(local *self, const gc_kv_op *op, const gc_tensor *value)
{
    gc_tensor *targets[GC_MAX_GPUS];
    const gc_tensor *first_on[GC_MAX_GPUS] = {0};
    int count = 0;
    for (int i = 0; i < op->outputs.count; i++) {
        gc_tensor *out = op->outputs.items[i].dense;
        if (needs_nccl(self->node, out) && !first_on[out->device])
            first_on[out->device] = targets[count++] = out;
    }
    GC_TRY(gc_kv_nccl_broadcast(&self->nccl, value, targets, count));
    for (int i = 0; i < op->outputs.count; i++) {
        gc_tensor *out = op->outputs.items[i].dense;
        GC_TRY(gc_tensor_copy(self->node->context,
                              needs_nccl(self->node, out) ? first_on[out->device] : value, out));
    }
    return GC_OK;
}

static gc_status pull(local *self, gc_kv_op *op)
{
    gc_context *context = self->node->context;
    bool by_nccl = false;
    for (int i = 0; i < op->outputs.count && op->outputs.items[i].dense; i++)
        by_nccl |= needs_nccl(self->node, op->outputs.items[i].dense);
    if (!by_nccl)
        return gc_kv_op_pull(context, op);
    gc_kv_value value = {0};
    gc_tensor narrow = gc_kv_key_prototype(op->key, self->node->device);
    narrow.type = op->key->layout.type;
    GC_TRY(gc_tensor_share(op->key->param.value, &value.dense));
    gc_status status = gc_kv_value_densify(context, &narrow, false, &value);
    if (status == GC_OK)
        status = pull_by_nccl(self, op, value.dense);
    gc_kv_value_release(&value);
    return status;
}

static gc_status run_locally(local *self, gc_kv_op *op)
{
    if (op->kind == GC_KV_INIT) {
        gc_kv_param_release(&op->key->param);
        GC_TRY(gc_tensor_share(op->inputs.items->dense, &op->key->param.value));
    } else if (op->kind == GC_KV_PUSH) {
        GC_TRY(push(self, op));
    }
    return pull(self, op);
}

static gc_status open_local(gc_kv_node *node, gc_kv_engine *engine, void **state)
{
    local *self = *state = malloc(sizeof *self);
    if (!self)
        return gc_fail_memory();
    *self = (local){node, engine, {.context = node->context}};
    gc_kv_engine_set_position(engine, 0, 1);
    return GC_OK;
}

static gc_status progress(void *state)
{
    local *self = state;
    for (gc_kv_op *op; (op = gc_kv_engine_take(self->engine));)
        gc_kv_engine_finish(self->engine, op, run_locally(self, op));
    gc_kv_wakeup_wait(&self->node->wakeup, GC_FOREVER);
    return GC_OK;
}

static void close_local(void *state)
{
    local *self = state;
    gc_kv_nccl_release(&self->nccl);
    free(self);
}

const gc_kv_backend gc_kv_local_backend = {
    .open = open_local, .progress = progress, .close = close_local};
