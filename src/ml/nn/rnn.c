/* Checks RNN calls, and hands them to the device. */
#include "base/sized.h"
#include "ml/nn/dropout.h"
#include "ml/nn/rnn_layout.h"

#include <stdlib.h>

typedef struct saved_call {
    gc_rnn_problem problem;
    int32_t lengths[];
} saved_call;

static gc_status check_size(const char *name, size_t size)
{
    if (size < 1 || size > GC_RNN_MAX_SIZE)
        return gc_fail_invalid("%s is %zu, but must be from 1 to %d", name, size, GC_RNN_MAX_SIZE);
    return GC_OK;
}

static gc_status take_spec(const gc_rnn_spec *theirs, gc_rnn_spec *spec)
{
    GC_TRY(gc_sized_read(spec, sizeof *spec, theirs, "gc_rnn_spec"));
    if (spec->cell < GC_RNN_RELU || spec->cell > GC_RNN_GRU)
        return gc_fail_invalid("%d is not a gc_rnn_cell", spec->cell);
    if ((unsigned)spec->bias > GC_RNN_BIAS_NONE)
        return gc_fail_invalid("%d is not a gc_rnn_bias", spec->bias);
    GC_TRY(check_size("input_size", spec->input_size));
    GC_TRY(check_size("hidden_size", spec->hidden_size));
    if (spec->layers < 0 || spec->layers > GC_RNN_MAX_LAYERS)
        return gc_fail_invalid("layers is %d, but the limit is %d", spec->layers,
                               GC_RNN_MAX_LAYERS);
    if (!spec->layers)
        spec->layers = 1;
    if (spec->projection_size && spec->cell != GC_RNN_LSTM)
        return gc_fail_invalid("only an LSTM has a projection");
    if (spec->projection_size >= spec->hidden_size)
        return gc_fail_invalid("projection_size is %zu, but must be below hidden_size, %zu",
                               spec->projection_size, spec->hidden_size);
    if (spec->skip_input && spec->input_size != spec->hidden_size)
        return gc_fail_invalid("skip_input needs input_size, %zu, to equal hidden_size, %zu",
                               spec->input_size, spec->hidden_size);
    return GC_OK;
}

gc_status gc_rnn_weight_count(const gc_rnn_spec *spec, size_t *count)
{
    GC_REQUIRE(count);
    gc_rnn_spec ours;
    GC_TRY(take_spec(spec, &ours));
    *count = gc_rnn_total_size(&ours);
    return GC_OK;
}

gc_status gc_rnn_weight_view(const gc_rnn_spec *spec, const gc_tensor *weights, int layer,
                             int direction, gc_rnn_part part, gc_tensor **view)
{
    GC_REQUIRE(weights);
    gc_rnn_spec ours;
    GC_TRY(take_spec(spec, &ours));
    GC_TRY(gc_expect_shape("weights", weights, GC_SHAPE(gc_rnn_total_size(&ours))));
    if (layer < 0 || layer >= ours.layers || direction < 0 || direction > ours.bidirectional)
        return gc_fail_invalid("the RNN has no layer %d in direction %d", layer, direction);
    if ((unsigned)part > GC_RNN_RECURRENT_BIAS)
        return gc_fail_invalid("%d is not a gc_rnn_part", part);
    gc_rnn_place place = gc_rnn_locate(&ours, layer, direction, part);
    if (!place.rows)
        return gc_fail(GC_ERR_NOT_FOUND, "layer %d of this RNN has no part %d", layer, part);
    const size_t shape[] = {place.rows, place.columns};
    return gc_tensor_view(weights, place.offset, part < GC_RNN_INPUT_BIAS ? 2 : 1, shape, view);
}

static gc_status check_shapes(const gc_rnn_problem *problem, const gc_rnn_tensors *tensors)
{
    const gc_rnn_spec *spec = &problem->spec;
    size_t outer = spec->time_major ? problem->steps : problem->batch;
    size_t inner = spec->time_major ? problem->batch : problem->steps;
    GC_TRY(gc_expect_shape("weights", tensors->weights, GC_SHAPE(gc_rnn_total_size(spec))));
    GC_TRY(gc_expect_shape("x", tensors->x, GC_SHAPE(outer, inner, spec->input_size)));
    GC_TRY(gc_expect_shape("y", tensors->y, GC_SHAPE(outer, inner, gc_rnn_output_size(spec))));

    size_t state[] = {spec->layers * gc_rnn_directions(spec), problem->batch,
                      gc_rnn_state_size(spec)};
    GC_TRY(gc_expect_shape("hx", tensors->hx, 3, state));
    GC_TRY(gc_expect_shape("hy", tensors->hy, 3, state));
    if (spec->cell != GC_RNN_LSTM && (tensors->cx || tensors->cy))
        return gc_fail_invalid("cx and cy must be NULL, since only an LSTM has a cell");
    state[2] = spec->hidden_size;
    GC_TRY(gc_expect_shape("cx", tensors->cx, 3, state));
    return gc_expect_shape("cy", tensors->cy, 3, state);
}

/* A forward call has no gradients. */
static gc_status begin_call(gc_context *context, const gc_rnn_tensors *v, const gc_rnn_tensors *d,
                            gc_call *call)
{
    const unsigned maybe = GC_OPERAND_OPTIONAL, result = maybe | GC_OPERAND_WRITTEN;
    const unsigned output = d ? 0 : GC_OPERAND_WRITTEN;
    const gc_rnn_tensors none = {0};
    if (!d)
        d = &none;
    return gc_call_begin(
        context,
        GC_OPERANDS({"x", v->x, 0}, {"weights", v->weights, 0}, {"hx", v->hx, maybe},
                    {"cx", v->cx, maybe}, {"y", v->y, output}, {"hy", v->hy, maybe | output},
                    {"cy", v->cy, maybe | output}, {"dy", d->y, maybe}, {"dhy", d->hy, maybe},
                    {"dcy", d->cy, maybe}, {"dx", d->x, result}, {"dweights", d->weights, result},
                    {"dhx", d->hx, result}, {"dcx", d->cx, result}),
        call);
}

static gc_rnn_arrays arrays_of(const gc_rnn_tensors *t)
{
    return (gc_rnn_arrays){gc_tensor_data(t->weights), gc_tensor_data(t->x),  gc_tensor_data(t->y),
                           gc_tensor_data(t->hx),      gc_tensor_data(t->hy), gc_tensor_data(t->cx),
                           gc_tensor_data(t->cy)};
}

static gc_status place_workspace(const gc_call *call, gc_rnn_problem *problem)
{
    GC_TRY(gc_buffer_reserve(&call->session->workspace, call->session, problem->workspace_bytes));
    problem->workspace = call->session->workspace.data;
    return GC_OK;
}

static gc_status run_forward(const gc_call *call, gc_rnn_problem *problem,
                             const gc_rnn_tensors *values, gc_tape *tape)
{
    if (!problem->batch)
        return tape ? gc_tape_reserve(tape, call, 0) : GC_OK;
    GC_TRY(call->kernels->nn->rnn_sizes(call->session, problem));
    GC_TRY(place_workspace(call, problem));
    if (tape) {
        GC_TRY(gc_tape_reserve(tape, call, problem->reserve_bytes));
        problem->reserve = tape->reserve.data;
    }
    gc_rnn_arrays arrays = arrays_of(values);
    return call->kernels->nn->rnn_forward(call->session, problem, &arrays);
}

gc_status gc_rnn_forward(gc_context *context, const gc_rnn_spec *spec, const gc_rnn_tensors *values,
                         const int32_t *lengths, gc_tape *tape)
{
    gc_rnn_problem problem = {.training = tape};
    gc_rnn_tensors ours;
    gc_call call;
    GC_TRY(take_spec(spec, &problem.spec));
    GC_TRY(gc_sized_read(&ours, sizeof ours, values, "gc_rnn_tensors"));
    GC_TRY(begin_call(context, &ours, NULL, &call));
    GC_TRY(gc_expect_ndim("x", ours.x, 3));
    problem.batch = ours.x->shape[problem.spec.time_major];
    problem.steps = ours.x->shape[!problem.spec.time_major];
    GC_TRY(check_shapes(&problem, &ours));
    GC_TRY(gc_expect_lengths("lengths", lengths, problem.batch, problem.steps));
    GC_TRY(gc_dropout_source_of(problem.spec.dropout, &call, tape && problem.spec.layers > 1,
                                &problem.dropout));

    gc_tape inference = {0}, *kept = tape ? tape : &inference;
    GC_TRY(gc_tape_begin(kept, sizeof(saved_call) + problem.batch * sizeof *lengths));
    saved_call *kept_call = kept->saved;
    for (size_t i = 0; i < problem.batch; i++)
        kept_call->lengths[i] = lengths ? lengths[i] : (int32_t)problem.steps;
    problem.lengths = kept_call->lengths;
    gc_status status = run_forward(&call, &problem, &ours, tape);
    kept_call->problem = problem;
    if (status == GC_OK)
        kept->layer = GC_TAPE_RNN;
    free(inference.saved);
    return status;
}

gc_status gc_rnn_backward(gc_context *context, gc_tape *tape, const gc_rnn_tensors *values,
                          const gc_rnn_tensors *gradients)
{
    GC_TRY(gc_tape_expect(tape, GC_TAPE_RNN));
    gc_rnn_problem problem = ((const saved_call *)tape->saved)->problem;
    gc_rnn_tensors ours, derived;
    gc_call call;
    GC_TRY(gc_sized_read(&ours, sizeof ours, values, "gc_rnn_tensors"));
    GC_TRY(gc_sized_read(&derived, sizeof derived, gradients, "gc_rnn_tensors"));
    GC_TRY(begin_call(context, &ours, &derived, &call));
    GC_TRY(check_shapes(&problem, &ours));
    if (check_shapes(&problem, &derived) != GC_OK)
        return gc_fail_invalid("among the gradients, %s", gc_last_error());
    GC_TRY(gc_tape_consume(tape, &call));
    if (!problem.batch)
        return derived.weights ? gc_tensor_clear(context, derived.weights) : GC_OK;

    GC_TRY(place_workspace(&call, &problem));
    gc_rnn_arrays arrays = arrays_of(&ours), derived_arrays = arrays_of(&derived);
    return call.kernels->nn->rnn_backward(call.session, &problem, &arrays, &derived_arrays);
}
