#include "ml/nn/attention_plan.h"

#include "base/sized.h"
#include "ml/nn/arena.h"

#include <math.h>

static const char *const names[2][3][GC_PATH_COUNT] = {
    {{"q", "k", "v", "y"},
     {"q_weights", "k_weights", "v_weights", "y_weights"},
     {"q_bias", "k_bias", "v_bias", "y_bias"}},
    {{"dq", "dk", "dv", "dy"},
     {"dq_weights", "dk_weights", "dv_weights", "dy_weights"},
     {"dq_bias", "dk_bias", "dv_bias", "dy_bias"}}};

enum {
    DATA,
    WEIGHTS,
    BIAS
};

gc_status gc_attention_take(const gc_attention_tensors *theirs, gc_attention_operands *operands)
{
    gc_attention_tensors t;
    GC_TRY(gc_sized_read(&t, sizeof t, theirs, "gc_attention_tensors"));
    *operands = (gc_attention_operands){{t.q, t.k, t.v, t.y},
                                        {t.q_weights, t.k_weights, t.v_weights, t.y_weights},
                                        {t.q_bias, t.k_bias, t.v_bias, t.y_bias}};
    return GC_OK;
}

/* A forward call has no gradients, and a backward one does not use y. */
static gc_status begin_call(gc_context *context, const gc_attention_operands *values,
                            const gc_attention_operands *gradients, gc_call *call)
{
    const unsigned result = GC_OPERAND_OPTIONAL | GC_OPERAND_WRITTEN;
    gc_operand list[6 * GC_PATH_COUNT + 1] = {0}, *next = list;
    for (int path = 0; path < GC_PATH_COUNT; path++) {
        bool output = path == GC_PATH_Y;
        if (!output || !gradients)
            *next++ = (gc_operand){names[0][DATA][path], values->data[path],
                                   output ? GC_OPERAND_WRITTEN : 0};
        *next++ = (gc_operand){names[0][WEIGHTS][path], values->weights[path], GC_OPERAND_OPTIONAL};
        *next++ = (gc_operand){names[0][BIAS][path], values->bias[path], GC_OPERAND_OPTIONAL};
        if (!gradients)
            continue;
        *next++ = (gc_operand){names[1][DATA][path], gradients->data[path],
                               output ? 0 : result | GC_OPERAND_IN_PLACE};
        *next++ = (gc_operand){names[1][WEIGHTS][path], gradients->weights[path], result};
        *next++ = (gc_operand){names[1][BIAS][path], gradients->bias[path], result};
    }
    return gc_call_begin(context, list, call);
}

static gc_status check_shapes(const gc_attention_plan *plan, const gc_attention_operands *operands,
                              bool gradients)
{
    for (int path = 0; path < GC_PATH_COUNT; path++) {
        const gc_projection *p = &plan->paths[path];
        const gc_tensor *weights = operands->weights[path], *bias = operands->bias[path];
        if ((weights && !p->weighted) || (bias && !p->biased) ||
            (!gradients && !weights && p->weighted))
            return gc_fail_invalid("%s or %s differs from the forward call in being NULL or not",
                                   names[gradients][WEIGHTS][path], names[gradients][BIAS][path]);
        GC_TRY(gc_expect_shape(names[gradients][WEIGHTS][path], weights, GC_SHAPE(p->out, p->in)));
        GC_TRY(gc_expect_shape(names[gradients][BIAS][path], bias, GC_SHAPE(p->out)));
        GC_TRY(gc_expect_shape(
            names[gradients][DATA][path], operands->data[path],
            GC_SHAPE(plan->mask.batch, p->steps, path == GC_PATH_Y ? p->out : p->in)));
    }
    return GC_OK;
}

static gc_status measure_paths(const gc_attention_operands *values, const int32_t *const lengths[2],
                               gc_projection *paths)
{
    for (int path = 0; path < GC_PATH_COUNT; path++) {
        const gc_tensor *weights = values->weights[path];
        GC_TRY(gc_expect_ndim(names[0][DATA][path], values->data[path], 3));
        GC_TRY(gc_expect_ndim(names[0][WEIGHTS][path], weights, 2));
        if (values->bias[path] && !weights)
            return gc_fail_invalid("%s needs %s", names[0][BIAS][path], names[0][WEIGHTS][path]);
        bool of_keys = path == GC_PATH_K || path == GC_PATH_V;
        size_t in = path == GC_PATH_Y ? paths[GC_PATH_V].out : values->data[path]->shape[2];
        paths[path] =
            (gc_projection){.steps = values->data[of_keys ? GC_PATH_K : GC_PATH_Q]->shape[1],
                            .in = in,
                            .out = weights ? weights->shape[0] : in,
                            .weighted = weights,
                            .biased = values->bias[path],
                            .padded = lengths[of_keys]};
        if (!in || !paths[path].out)
            return gc_fail_invalid("%s has no features", names[0][DATA][path]);
        GC_TRY(gc_expect_blas_size(in > paths[path].out ? in : paths[path].out));
    }
    return GC_OK;
}

static gc_status apply_spec(const gc_attention_spec *spec, gc_attention_plan *plan)
{
    const gc_projection *paths = plan->paths;
    size_t heads = spec->heads ? spec->heads : 1;
    if (paths[GC_PATH_Q].out != paths[GC_PATH_K].out)
        return gc_fail_invalid("after their projections, q is %zu wide but k is %zu",
                               paths[GC_PATH_Q].out, paths[GC_PATH_K].out);
    if (spec->heads < 0 || paths[GC_PATH_Q].out % heads || paths[GC_PATH_V].out % heads)
        return gc_fail_invalid("%d heads cannot share widths of %zu and %zu equally", spec->heads,
                               paths[GC_PATH_Q].out, paths[GC_PATH_V].out);
    if (!isfinite(spec->scale))
        return gc_fail_invalid("the scale is %g", spec->scale);
    if (spec->first_query > INT32_MAX)
        return gc_fail_invalid("first_query is %zu, but the limit is %d", spec->first_query,
                               INT32_MAX);

    size_t head_width = paths[GC_PATH_Q].out / heads;
    plan->scale = spec->scale != 0 ? spec->scale : 1 / sqrt((double)head_width);
    const size_t unlimited = (size_t)1 << 40;
    gc_attention_mask *mask = &plan->mask;
    mask->heads = heads;
    mask->first_query = (int64_t)spec->first_query;
    mask->before =
        (int64_t)(spec->window && spec->window < unlimited ? spec->window - 1 : unlimited);
    mask->after = spec->causal ? 0 : mask->before;
    plan->scores = gc_saturating_product(mask->batch * mask->queries, heads * mask->keys);
    return GC_OK;
}

gc_status gc_attention_check_forward(gc_context *context, const gc_attention_spec *spec,
                                     const gc_attention_operands *values,
                                     const int32_t *const lengths[2], bool training, gc_call *call,
                                     gc_attention_plan *plan)
{
    gc_attention_spec ours;
    GC_TRY(gc_sized_read(&ours, sizeof ours, spec, "gc_attention_spec"));
    GC_TRY(begin_call(context, values, NULL, call));
    GC_TRY(measure_paths(values, lengths, plan->paths));
    gc_attention_mask *mask = &plan->mask;
    *mask = (gc_attention_mask){.batch = values->data[GC_PATH_Q]->shape[0],
                                .queries = plan->paths[GC_PATH_Q].steps,
                                .keys = plan->paths[GC_PATH_K].steps};
    GC_TRY(check_shapes(plan, values, false));
    GC_TRY(gc_expect_lengths("query_lengths", lengths[0], mask->batch, mask->queries));
    GC_TRY(gc_expect_lengths("key_lengths", lengths[1], mask->batch, mask->keys));
    GC_TRY(apply_spec(&ours, plan));

    GC_TRY(gc_dropout_source_of(ours.attention_dropout, call, training, &plan->score_dropout));
    GC_TRY(gc_dropout_source_of(ours.output_dropout, call, training, &plan->output_dropout));
    GC_TRY(gc_dropout_mask_size(plan->score_dropout, call, plan->scores, &plan->score_mask_bytes));
    return gc_dropout_mask_size(plan->output_dropout, call, values->data[GC_PATH_Y]->count,
                                &plan->output_mask_bytes);
}

gc_status gc_attention_check_backward(gc_context *context, const gc_attention_plan *plan,
                                      const gc_attention_operands *values,
                                      const gc_attention_operands *gradients, gc_call *call)
{
    GC_TRY(begin_call(context, values, gradients, call));
    GC_TRY(check_shapes(plan, values, false));
    return check_shapes(plan, gradients, true);
}
