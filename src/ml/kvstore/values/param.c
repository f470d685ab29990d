#include "ml/kvstore/values/param.h"

/* As gc_optimiser_save() names them, under the name "". */
static const char *const saved_names[GC_KV_PARTS] = {[GC_KV_M] = ".m", [GC_KV_V] = ".v"};
static const char saved_steps[] = ".step";

void gc_kv_rule_set_updater(gc_kv_rule *rule, gc_kv_updater_fn *updater, void *context)
{
    *rule = (gc_kv_rule){
        .updater = updater, .context = context, .generation = rule->generation + rule->optimises};
}

static bool differs_only_in_rate(const gc_optimiser_spec *a, const gc_optimiser_spec *b)
{
    return a->kind == b->kind && a->lazy == b->lazy && a->weight_decay == b->weight_decay &&
           a->rescale == b->rescale && a->clip == b->clip && a->momentum == b->momentum &&
           a->beta1 == b->beta1 && a->beta2 == b->beta2 && a->epsilon == b->epsilon;
}

void gc_kv_rule_set_optimiser(gc_kv_rule *rule, const gc_optimiser_spec *spec)
{
    if (!spec || !rule->optimises || !differs_only_in_rate(spec, &rule->spec))
        gc_kv_rule_set_updater(rule, NULL, NULL);
    if (!spec)
        return;
    rule->optimises = true;
    rule->spec = *spec;
    /* Spelt out, since gc_optimiser_set_learning_rate() knows no default. */
    if (spec->learning_rate == 0)
        rule->spec.learning_rate = spec->kind == GC_OPTIMISER_ADAM ? 0.001 : 0.01;
}

int gc_kv_rule_parts(const gc_kv_rule *rule)
{
    return rule->spec.kind == GC_OPTIMISER_ADAM ? 3 : rule->spec.momentum != 0 ? 2 : 1;
}

static void forget_optimiser(gc_kv_param *param)
{
    gc_optimiser_free(param->optimiser);
    param->optimiser = NULL;
    gc_kv_state_release(&param->restored);
}

void gc_kv_param_release(gc_kv_param *param)
{
    forget_optimiser(param);
    gc_tensor_free(param->value);
    param->value = NULL;
}

static gc_status restore_optimiser(gc_context *context, gc_kv_state *state, gc_optimiser *optimiser)
{
    gc_checkpoint *saved;
    GC_TRY(gc_checkpoint_create(&saved));
    gc_tensor steps = {
        .data = &state->steps, .type = GC_INT64, .device = GC_DEVICE_CPU, .count = 1};
    gc_status status = gc_checkpoint_put(saved, saved_steps, &steps);
    for (int part = GC_KV_M; status == GC_OK && part < GC_KV_PARTS && state->parts[part]; part++)
        status = gc_checkpoint_put(saved, saved_names[part], state->parts[part]);
    if (status == GC_OK)
        status = gc_optimiser_restore(context, saved, "", optimiser);
    gc_checkpoint_free(saved);
    return status;
}

static gc_status ready_optimiser(gc_context *context, const gc_kv_rule *rule, gc_kv_param *param)
{
    if (param->generation != rule->generation)
        forget_optimiser(param);
    param->generation = rule->generation;
    if (param->optimiser)
        return gc_optimiser_set_learning_rate(param->optimiser, rule->spec.learning_rate);
    gc_optimiser *made;
    GC_TRY(gc_optimiser_create(context, &rule->spec, param->value, &made));
    gc_status status =
        param->restored.steps ? restore_optimiser(context, &param->restored, made) : GC_OK;
    if (status != GC_OK) {
        gc_optimiser_free(made);
        return status;
    }
    gc_kv_state_release(&param->restored);
    param->optimiser = made;
    return GC_OK;
}

static gc_status optimise(gc_context *context, const gc_kv_rule *rule, const gc_kv_value *sum,
                          gc_kv_param *param)
{
    GC_TRY(ready_optimiser(context, rule, param));
    return sum->dense ? gc_optimiser_step(context, param->optimiser, sum->dense, param->value)
                      : gc_optimiser_step_rows(context, param->optimiser, sum->rows, param->value);
}

static gc_status replace(gc_context *context, gc_kv_value *sum, bool swappable, gc_kv_param *param)
{
    if (sum->rows)
        return gc_sparse_to_dense(context, sum->rows, param->value);
    if (!swappable)
        return gc_tensor_copy(context, sum->dense, param->value);
    gc_tensor *before = param->value;
    param->value = sum->dense;
    sum->dense = before;
    return GC_OK;
}

gc_status gc_kv_param_apply(gc_context *context, const gc_kv_rule *rule, const char *label,
                            const gc_kv_layout *layout, gc_kv_value *sum, bool swappable,
                            gc_kv_param *param)
{
    if (gc_kv_rule_replaces(rule))
        return replace(context, sum, swappable, param);
    gc_kv_update update = {.struct_size = sizeof update,
                           .name = layout->key < 0 ? label : NULL,
                           .key = layout->key < 0 ? 0 : layout->key,
                           .sum = sum->dense,
                           .sparse_sum = sum->rows,
                           .stored = param->value,
                           .offset = param->offset,
                           .context = context};
    uint64_t begun = gc_trace_begin();
    gc_status status =
        rule->updater ? rule->updater(&update, rule->context) : optimise(context, rule, sum, param);
    gc_trace_end(begun, "kvstore", "update", label, gc_tensor_bytes(param->value));
    if (status == GC_OK)
        return GC_OK;
    return gc_fail(rule->updater ? GC_ERR_CALLBACK : status, "the %s failed on key %s: %s",
                   rule->updater ? "updater" : "optimiser", label, gc_last_error());
}

gc_status gc_kv_param_gather(gc_context *context, const gc_kv_param *param, const gc_tensor *ids,
                             gc_tensor **rows)
{
    gc_tensor *made, prototype = *param->value;
    prototype.shape[0] = ids->count;
    GC_TRY(gc_kv_allocate_like(context, &prototype, &made));
    size_t width = ids->count ? made->count / ids->count : 0;
    return gc_tensor_publish(gc_move_rows(context, GC_ROWS_GATHER, ids, width, param->value, made),
                             made, rows);
}

static gc_status export_optimiser(const gc_optimiser *optimiser, gc_checkpoint *saved,
                                  gc_kv_state *state)
{
    gc_tensor *tensor;
    GC_TRY(gc_optimiser_save(optimiser, "", saved));
    GC_TRY(gc_checkpoint_get(saved, saved_steps, &tensor));
    state->steps = *(const int64_t *)tensor->data;
    for (int part = GC_KV_M; part < GC_KV_PARTS; part++)
        if (gc_checkpoint_get(saved, saved_names[part], &tensor) == GC_OK)
            GC_TRY(gc_tensor_share(tensor, &state->parts[part]));
    return GC_OK;
}

gc_status gc_kv_param_export(const gc_kv_param *param, const gc_kv_rule *rule, gc_kv_state *state)
{
    GC_TRY(gc_tensor_share(param->value, &state->parts[GC_KV_VALUE]));
    if (param->generation != rule->generation)
        return GC_OK;
    if (!param->optimiser) {
        state->steps = param->restored.steps;
        for (int part = GC_KV_M; part < GC_KV_PARTS && param->restored.parts[part]; part++)
            GC_TRY(gc_tensor_share(param->restored.parts[part], &state->parts[part]));
        return GC_OK;
    }
    gc_checkpoint *saved;
    GC_TRY(gc_checkpoint_create(&saved));
    gc_status status = export_optimiser(param->optimiser, saved, state);
    gc_checkpoint_free(saved);
    return status;
}

void gc_kv_param_import(gc_kv_param *param, const gc_kv_rule *rule, gc_kv_state *state)
{
    gc_kv_param_release(param);
    param->value = state->parts[GC_KV_VALUE];
    param->restored = *state;
    param->restored.parts[GC_KV_VALUE] = NULL;
    param->generation = rule->generation;
    *state = (gc_kv_state){0};
}

int gc_kv_state_parts(const gc_kv_state *state)
{
    int parts = 0;
    while (parts < GC_KV_PARTS && state->parts[parts])
        parts++;
    return parts;
}

void gc_kv_state_release(gc_kv_state *state)
{
    for (int part = 0; part < GC_KV_PARTS; part++)
        gc_tensor_free(state->parts[part]);
    *state = (gc_kv_state){0};
}

gc_status gc_kv_state_create(gc_context *context, const gc_tensor *prototype, int parts,
                             gc_kv_state *state)
{
    for (int part = 0; part < parts; part++)
        if (!state->parts[part])
            GC_TRY(gc_tensor_zeros(context, prototype->device, prototype->type, prototype->ndim,
                                   prototype->shape, &state->parts[part]));
    return GC_OK;
}

gc_status gc_kv_state_pack(gc_context *context, const gc_kv_state *state, gc_kv_range range,
                           gc_tensor **packed)
{
    int parts = gc_kv_state_parts(state);
    size_t bytes = range.count * gc_type_size(state->parts[GC_KV_VALUE]->type);
    gc_tensor *made;
    GC_TRY(gc_kv_bytes_create(parts * bytes, &made));
    gc_status status = GC_OK;
    for (int part = 0; status == GC_OK && part < parts; part++) {
        gc_tensor slice = gc_kv_slice(state->parts[part], range.offset, range.count);
        status = gc_tensor_read(context, &slice, (char *)made->data + part * bytes, bytes);
    }
    return gc_tensor_publish(status, made, packed);
}

gc_status gc_kv_state_unpack(gc_context *context, const void *packed, int parts, gc_kv_range range,
                             gc_kv_state *state)
{
    for (int part = 0; part < parts; part++) {
        gc_tensor slice = gc_kv_slice(state->parts[part], range.offset, range.count);
        size_t bytes = gc_tensor_bytes(&slice);
        GC_TRY(gc_tensor_write(context, (const char *)packed + part * bytes, bytes, &slice));
    }
    return GC_OK;
}
