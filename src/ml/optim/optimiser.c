#include "base/sized.h"
#include "ml/optim/ops.h"
#include "ml/sparse/sparse.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    STEP, /* One int64 on the host. */
    M,
    V,
    STATE_COUNT
};

static const char *const state_names[STATE_COUNT] = {"step", "m", "v"};

struct gc_optimiser {
    gc_optimiser_spec spec;
    gc_tensor prototype; /* The weights' shape, type and device, with no data. */
    gc_tensor *state[STATE_COUNT];
};

static gc_status check_below(const char *name, double value, double limit)
{
    if (!(value >= 0 && value < limit))
        return gc_fail_invalid("%s is %g, which is not in [0, %g)", name, value, limit);
    return GC_OK;
}

static double beta_or(double beta, double fallback)
{
    return beta == 0 ? fallback : beta < 0 ? 0 : beta;
}

static gc_status complete_spec(gc_optimiser_spec *spec)
{
    if (spec->kind != GC_OPTIMISER_SGD && spec->kind != GC_OPTIMISER_ADAM)
        return gc_fail_invalid("%d is not a gc_optimiser_kind", spec->kind);
    bool adam = spec->kind == GC_OPTIMISER_ADAM;
    if (adam && spec->momentum != 0)
        return gc_fail_invalid("Adam has beta1, not momentum");
    if (!adam && (spec->beta1 != 0 || spec->beta2 != 0 || spec->epsilon != 0))
        return gc_fail_invalid("SGD has no beta1, beta2 or epsilon");
    if (!isfinite(spec->rescale) || isnan(spec->clip))
        return gc_fail_invalid("rescale is %g and clip is %g", spec->rescale, spec->clip);

    if (spec->learning_rate == 0)
        spec->learning_rate = adam ? 0.001 : 0.01;
    if (spec->rescale == 0)
        spec->rescale = 1;
    if (spec->clip <= 0)
        spec->clip = INFINITY;
    if (spec->epsilon == 0)
        spec->epsilon = 1e-8;
    spec->beta1 = beta_or(spec->beta1, 0.9);
    spec->beta2 = beta_or(spec->beta2, 0.999);

    GC_TRY(check_below("learning_rate", spec->learning_rate, INFINITY));
    GC_TRY(check_below("weight_decay", spec->weight_decay, INFINITY));
    GC_TRY(check_below("epsilon", spec->epsilon, INFINITY));
    GC_TRY(check_below("momentum", spec->momentum, 1));
    GC_TRY(check_below("beta1", spec->beta1, 1));
    return check_below("beta2", spec->beta2, 1);
}

static gc_status create_state(gc_context *context, gc_optimiser *optimiser)
{
    const gc_tensor *prototype = &optimiser->prototype;
    GC_TRY(gc_tensor_zeros(context, GC_DEVICE_CPU, GC_INT64, 0, NULL, &optimiser->state[STEP]));
    int last = optimiser->spec.kind == GC_OPTIMISER_ADAM ? V : optimiser->spec.momentum ? M : STEP;
    for (int part = M; part <= last; part++)
        GC_TRY(gc_tensor_zeros(context, prototype->device, prototype->type, prototype->ndim,
                               prototype->shape, &optimiser->state[part]));
    return GC_OK;
}

gc_status gc_optimiser_create(gc_context *context, const gc_optimiser_spec *spec,
                              const gc_tensor *weights, gc_optimiser **optimiser)
{
    GC_REQUIRE(optimiser);
    gc_optimiser_spec ours;
    GC_TRY(gc_sized_read(&ours, sizeof ours, spec, "gc_optimiser_spec"));
    GC_TRY(complete_spec(&ours));
    gc_call call;
    GC_TRY(gc_call_begin(context, GC_OPERANDS({"weights", weights, 0}), &call));

    gc_optimiser *made = malloc(sizeof *made);
    if (!made)
        return gc_fail_memory();
    *made = (gc_optimiser){.spec = ours, .prototype = *weights};
    made->prototype.storage = NULL;
    made->prototype.data = NULL;
    made->prototype.count = 0;
    gc_status status = create_state(context, made);
    if (status == GC_OK)
        *optimiser = made;
    else
        gc_optimiser_free(made);
    return status;
}

void gc_optimiser_free(gc_optimiser *optimiser)
{
    for (int part = 0; optimiser && part < STATE_COUNT; part++)
        gc_tensor_free(optimiser->state[part]);
    free(optimiser);
}

gc_status gc_optimiser_set_learning_rate(gc_optimiser *optimiser, double rate)
{
    GC_REQUIRE(optimiser);
    GC_TRY(check_below("the learning rate", rate, INFINITY));
    optimiser->spec.learning_rate = rate;
    return GC_OK;
}

/* `update` describes the gradient's layout; `values` are its numbers. */
static gc_status take_step(gc_context *context, gc_optimiser *optimiser, gc_update *update,
                           const gc_tensor *values, gc_tensor *weights)
{
    GC_REQUIRE(optimiser);
    gc_call call;
    GC_TRY(gc_call_begin(
        context,
        GC_OPERANDS({"the optimiser", &optimiser->prototype, 0},
                    {"weights", weights, GC_OPERAND_WRITTEN}, {"gradient", values, 0},
                    {"m", optimiser->state[M], GC_OPERAND_OPTIONAL | GC_OPERAND_WRITTEN},
                    {"v", optimiser->state[V], GC_OPERAND_OPTIONAL | GC_OPERAND_WRITTEN}),
        &call));
    GC_TRY(gc_expect_like("weights", weights, &optimiser->prototype));

    int64_t *steps = optimiser->state[STEP]->data;
    double t = (double)++*steps;
    update->spec = optimiser->spec;
    if (update->spec.kind == GC_OPTIMISER_ADAM)
        update->spec.learning_rate *=
            sqrt(1 - pow(update->spec.beta2, t)) / (1 - pow(update->spec.beta1, t));
    update->gradient = values->data;
    update->weights = weights->data;
    update->m = gc_tensor_data(optimiser->state[M]);
    update->v = gc_tensor_data(optimiser->state[V]);
    return weights->count ? call.kernels->optim->update(call.session, update) : GC_OK;
}

gc_status gc_optimiser_step(gc_context *context, gc_optimiser *optimiser, const gc_tensor *gradient,
                            gc_tensor *weights)
{
    GC_REQUIRE(weights);
    GC_TRY(gc_expect_like("gradient", gradient, weights));
    gc_update update = {.rows = 1, .width = weights->count};
    return take_step(context, optimiser, &update, gradient, weights);
}

gc_status gc_optimiser_step_rows(gc_context *context, gc_optimiser *optimiser,
                                 const gc_sparse *gradient, gc_tensor *weights)
{
    GC_REQUIRE(weights);
    GC_TRY(gc_expect_format("gradient", gradient, GC_SPARSE_ROWS));
    gc_tensor shape = gc_sparse_prototype(gradient);
    GC_TRY(gc_expect_like("gradient", &shape, weights));
    GC_TRY(gc_expect_apart("weights", weights, gradient));
    gc_update update = {.rows = gradient->shape[0],
                        .width = gradient->width,
                        .sparse = true,
                        .stored = gradient->indices->count,
                        .indices = gradient->indices->data};
    return take_step(context, optimiser, &update, gradient->values, weights);
}

/* NULL if memory ran out. */
static char *state_name(const char *name, int part)
{
    char *joined;
    return asprintf(&joined, "%s.%s", name, state_names[part]) < 0 ? NULL : joined;
}

gc_status gc_optimiser_save(const gc_optimiser *optimiser, const char *name,
                            gc_checkpoint *checkpoint)
{
    GC_REQUIRE(optimiser);
    GC_REQUIRE(name);
    gc_status status = GC_OK;
    for (int part = 0; status == GC_OK && part < STATE_COUNT && optimiser->state[part]; part++) {
        char *joined = state_name(name, part);
        status = joined ? gc_checkpoint_put(checkpoint, joined, optimiser->state[part])
                        : gc_fail_memory();
        free(joined);
    }
    return status;
}

/* Finds the saved form of `ours`, which must be absent where `ours` is. */
static gc_status find_state(const gc_checkpoint *checkpoint, const char *name,
                            const gc_tensor *ours, gc_tensor **saved)
{
    gc_status status = gc_checkpoint_get(checkpoint, name, saved);
    if (!ours)
        return status == GC_OK ? gc_fail_invalid("%s is from another kind of optimiser", name)
                               : GC_OK;
    GC_TRY(status);
    if ((*saved)->type != ours->type)
        return gc_fail_invalid("%s is %s, but must be %s", name, gc_type_name((*saved)->type),
                               gc_type_name(ours->type));
    return gc_expect_like(name, *saved, ours);
}

gc_status gc_optimiser_restore(gc_context *context, const gc_checkpoint *checkpoint,
                               const char *name, gc_optimiser *optimiser)
{
    GC_REQUIRE(name);
    GC_REQUIRE(optimiser);
    gc_tensor *saved[STATE_COUNT] = {0};
    for (int part = 0; part < STATE_COUNT; part++) {
        char *joined = state_name(name, part);
        gc_status status =
            joined ? find_state(checkpoint, joined, optimiser->state[part], &saved[part])
                   : gc_fail_memory();
        free(joined);
        GC_TRY(status);
    }
    int64_t steps;
    GC_TRY(gc_tensor_read(context, saved[STEP], &steps, sizeof steps));
    if (steps < 0 || steps > INT64_MAX / 2)
        return gc_fail_invalid("%s.step is %lld, which is no count of steps", name,
                               (long long)steps);
    for (int part = 0; part < STATE_COUNT && saved[part]; part++)
        GC_TRY(gc_tensor_copy(context, saved[part], optimiser->state[part]));
    return GC_OK;
}
