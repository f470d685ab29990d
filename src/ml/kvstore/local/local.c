#include "ml/kvstore/local/local.h"

typedef struct local {
    gc_kv_node *node;
    gc_kv_engine *engine;
} local;

static gc_status run_locally(const gc_kv_node *node, gc_kv_op *op)
{
    gc_kv_key *key = op->key;
    if (op->kind == GC_KV_INIT) {
        gc_kv_param_release(&key->param);
        GC_TRY(gc_tensor_share(op->inputs.items->dense, &key->param.value));
    } else if (op->kind == GC_KV_PUSH) {
        GC_TRY(gc_kv_op_prepare(node, op));
        GC_TRY(gc_kv_param_apply(node->context, &node->rule, key->label, &key->layout,
                                 op->inputs.items, false, &key->param));
    }
    return gc_kv_op_pull(node->context, op);
}

static gc_status open_local(gc_kv_node *node, gc_kv_engine *engine, void **state)
{
    local *self = *state = malloc(sizeof *self);
    if (!self)
        return gc_fail_memory();
    *self = (local){node, engine};
    gc_kv_engine_set_position(engine, 0, 1);
    return GC_OK;
}

static gc_status progress(void *state)
{
    local *self = state;
    for (gc_kv_op *op; (op = gc_kv_engine_take(self->engine));)
        gc_kv_engine_finish(self->engine, op, run_locally(self->node, op));
    gc_kv_wakeup_wait(&self->node->wakeup, GC_FOREVER);
    return GC_OK;
}

const gc_kv_backend gc_kv_local_backend = {.open = open_local, .progress = progress, .close = free};
