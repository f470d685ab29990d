/*
 * RNNs on cuDNN's v8 calls, which work on copies of the caller's arrays:
 *
 * - The order of cuDNN's weights is its own, so each gate's are copied to where it says. It always
 *   has both biases and an input matrix: absent biases are zeros, and skip_input is the identity.
 * - Padding is zeroed on the way in and out, so that nothing depends on how cuDNN treats it.
 * - cuDNN's backward pass takes no sequence of length 0. Such a sequence runs for a step on zeros,
 * with no gradient, and its state passes around cuDNN.
 */
#include "ml/cuda/libraries.h"
#include "ml/cuda/parts.h"
#include "ml/nn/arena.h"
#include "ml/nn/rnn_layout.h"

#include <stdlib.h>

typedef struct rnn {
    gc_session *session;
    gc_type type;
    const gc_rnn_problem *problem;
    int32_t *host_lengths; /* At least 1. */

    cudnnHandle_t dnn;
    cudnnRNNDescriptor_t layers;
    cudnnDropoutDescriptor_t no_dropout;
    cudnnRNNDataDescriptor_t x_shape, y_shape;
    cudnnTensorDescriptor_t h_shape, matrix_shape, bias_shape;
    cudnnTensorDescriptor_t c_shape; /* NULL but for an LSTM, as cuDNN asks. */
    size_t weight_bytes, workspace_bytes, reserve_bytes;

    gc_sequence_rows x, y, h, c;
    int32_t *lengths; /* The caller's. cuDNN takes its own from the descriptors. */
    gc_rnn_arrays values, gradients;
    void *workspace, *reserve;
} rnn;

static cudnnForwardMode_t mode_of(const rnn *net)
{
    return net->problem->training ? CUDNN_FWD_MODE_TRAINING : CUDNN_FWD_MODE_INFERENCE;
}

static gc_status describe_layers(rnn *net)
{
    static const cudnnRNNMode_t cells[] = {[GC_RNN_RELU] = CUDNN_RNN_RELU,
                                           [GC_RNN_TANH] = CUDNN_RNN_TANH,
                                           [GC_RNN_LSTM] = CUDNN_LSTM,
                                           [GC_RNN_GRU] = CUDNN_GRU};
    const gc_rnn_spec *spec = &net->problem->spec;
    const gc_dropout_source *dropout = net->problem->dropout;
    if (!dropout) {
        GC_TRY(GC_CUDNN(cudnnCreateDropoutDescriptor, &net->no_dropout));
        GC_TRY(GC_CUDNN(cudnnSetDropoutDescriptor, net->no_dropout, net->dnn, 0, NULL, 0, 0));
    }
    cudnnDataType_t data = gc_cudnn_type(net->type);
    /* By default, cuDNN rounds float32 operands to TF32. */
    cudnnMathType_t math = net->type == GC_FLOAT32 ? CUDNN_FMA_MATH : CUDNN_DEFAULT_MATH;
    GC_TRY(GC_CUDNN(cudnnCreateRNNDescriptor, &net->layers));
    return GC_CUDNN(cudnnSetRNNDescriptor_v8, net->layers, CUDNN_RNN_ALGO_STANDARD,
                    cells[spec->cell], CUDNN_RNN_DOUBLE_BIAS,
                    spec->bidirectional ? CUDNN_BIDIRECTIONAL : CUDNN_UNIDIRECTIONAL,
                    CUDNN_LINEAR_INPUT, data, data, math, (int32_t)spec->input_size,
                    (int32_t)spec->hidden_size, (int32_t)gc_rnn_state_size(spec), spec->layers,
                    dropout ? dropout->descriptor : net->no_dropout, CUDNN_RNN_PADDED_IO_ENABLED);
}

static gc_status measure(const rnn *net, gc_sequence_order order, size_t slices, size_t width,
                         gc_sequence_rows *rows)
{
    size_t batch = net->problem->batch;
    if (gc_saturating_product(batch * slices, width) > INT32_MAX)
        return gc_fail(GC_ERR_UNSUPPORTED, "an RNN on a GPU needs tensors of under 2^31 elements");
    *rows = (gc_sequence_rows){order, batch, slices, width * gc_type_size(net->type), NULL};
    return GC_OK;
}

static gc_status describe_steps(const rnn *net, size_t width, gc_sequence_rows *rows,
                                cudnnRNNDataDescriptor_t *shape)
{
    const gc_rnn_problem *problem = net->problem;
    bool by_step = problem->spec.time_major;
    gc_factor padding = gc_factor_of(net->type, 0);
    GC_TRY(measure(net, by_step ? GC_BY_STEP : GC_BY_SEQUENCE, problem->steps, width, rows));
    GC_TRY(GC_CUDNN(cudnnCreateRNNDataDescriptor, shape));
    return GC_CUDNN(cudnnSetRNNDataDescriptor, *shape, gc_cudnn_type(net->type),
                    by_step ? CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_UNPACKED
                            : CUDNN_RNN_DATA_LAYOUT_BATCH_MAJOR_UNPACKED,
                    (int)problem->steps, (int)problem->batch, (int)width, net->host_lengths,
                    &padding);
}

static gc_status describe_state(const rnn *net, size_t width, gc_sequence_rows *rows,
                                cudnnTensorDescriptor_t *shape)
{
    const gc_rnn_spec *spec = &net->problem->spec;
    GC_TRY(measure(net, GC_BY_STATE, spec->layers * gc_rnn_directions(spec), width, rows));
    const int sizes[] = {(int)rows->slices, (int)rows->batch, (int)width};
    const int strides[] = {sizes[1] * sizes[2], sizes[2], 1};
    GC_TRY(GC_CUDNN(cudnnCreateTensorDescriptor, shape));
    return GC_CUDNN(cudnnSetTensorNdDescriptor, *shape, gc_cudnn_type(net->type), 3, sizes,
                    strides);
}

/* Call destroy_descriptors() whatever this returns. */
static gc_status describe(rnn *net)
{
    const gc_rnn_problem *problem = net->problem;
    const gc_rnn_spec *spec = &problem->spec;
    if (problem->steps > UINT16_MAX)
        return gc_fail(GC_ERR_UNSUPPORTED, "an RNN on a GPU takes at most %d steps, not %zu",
                       UINT16_MAX, problem->steps);
    net->host_lengths = calloc(problem->batch, sizeof *net->host_lengths);
    if (!net->host_lengths)
        return gc_fail_memory();
    for (size_t i = 0; i < problem->batch; i++)
        net->host_lengths[i] = problem->lengths[i] ? problem->lengths[i] : 1;

    GC_TRY(gc_cudnn_handle(net->session, &net->dnn));
    GC_TRY(describe_layers(net));
    GC_TRY(describe_steps(net, spec->input_size, &net->x, &net->x_shape));
    GC_TRY(describe_steps(net, gc_rnn_output_size(spec), &net->y, &net->y_shape));
    GC_TRY(describe_state(net, gc_rnn_state_size(spec), &net->h, &net->h_shape));
    if (spec->cell == GC_RNN_LSTM)
        GC_TRY(describe_state(net, spec->hidden_size, &net->c, &net->c_shape));
    GC_TRY(GC_CUDNN(cudnnCreateTensorDescriptor, &net->matrix_shape));
    GC_TRY(GC_CUDNN(cudnnCreateTensorDescriptor, &net->bias_shape));
    GC_TRY(GC_CUDNN(cudnnGetRNNWeightSpaceSize, net->dnn, net->layers, &net->weight_bytes));
    return GC_CUDNN(cudnnGetRNNTempSpaceSizes, net->dnn, net->layers, mode_of(net), net->x_shape,
                    &net->workspace_bytes, &net->reserve_bytes);
}

static void destroy_descriptors(rnn *net)
{
    cudnnTensorDescriptor_t shapes[] = {net->h_shape, net->c_shape, net->matrix_shape,
                                        net->bias_shape};
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++)
        if (shapes[i])
            cudnnDestroyTensorDescriptor(shapes[i]);
    if (net->x_shape)
        cudnnDestroyRNNDataDescriptor(net->x_shape);
    if (net->y_shape)
        cudnnDestroyRNNDataDescriptor(net->y_shape);
    if (net->layers)
        cudnnDestroyRNNDescriptor(net->layers);
    if (net->no_dropout)
        cudnnDestroyDropoutDescriptor(net->no_dropout);
    free(net->host_lengths);
}

static void *take_rows(gc_arena *arena, gc_sequence_rows rows)
{
    return gc_arena_take(arena, rows.batch * rows.slices, rows.row_bytes);
}

static gc_rnn_arrays take_arrays(const rnn *net, gc_arena *arena)
{
    gc_rnn_arrays arrays = {.weights = gc_arena_take(arena, net->weight_bytes, 1)};
    arrays.x = take_rows(arena, net->x);
    arrays.y = take_rows(arena, net->y);
    arrays.hx = take_rows(arena, net->h);
    arrays.hy = take_rows(arena, net->h);
    if (net->problem->spec.cell == GC_RNN_LSTM) {
        arrays.cx = take_rows(arena, net->c);
        arrays.cy = take_rows(arena, net->c);
    }
    return arrays;
}

static void place(rnn *net, gc_arena *reserve, gc_arena *workspace)
{
    bool training = net->problem->training;
    gc_arena *kept = training ? reserve : workspace;
    net->lengths = gc_arena_take(kept, net->problem->batch, sizeof(int32_t));
    net->x.lengths = net->y.lengths = net->h.lengths = net->c.lengths = net->lengths;
    net->values = take_arrays(net, kept);
    if (training) {
        net->gradients = take_arrays(net, workspace);
        net->reserve = gc_arena_take(reserve, net->reserve_bytes, 1);
    } else {
        net->reserve_bytes = 0;
    }
    net->workspace = gc_arena_take(workspace, net->workspace_bytes, 1);
}

gc_status gc_cuda_rnn_sizes(gc_session *session, gc_type type, gc_rnn_problem *problem)
{
    rnn net = {.session = session, .type = type, .problem = problem};
    gc_status status = describe(&net);
    if (status == GC_OK) {
        gc_arena reserve = {0}, workspace = {0};
        place(&net, &reserve, &workspace);
        problem->reserve_bytes = reserve.used;
        problem->workspace_bytes = workspace.used;
    }
    destroy_descriptors(&net);
    return status;
}

/* A copy of the weights into cuDNN's order, or of their gradient out of it. */
typedef struct transfer {
    const rnn *net;
    bool inward;
    char *ours;
    void *space;
    int layer, direction;
} transfer;

/* Moves one gate's rows of a part, or the whole projection. */
static gc_status move_share(const transfer *t, gc_rnn_part part, int gate, void *theirs)
{
    const rnn *net = t->net;
    gc_rnn_place place = gc_rnn_locate(&net->problem->spec, t->layer, t->direction, part);
    if (!theirs)
        return gc_fail(GC_ERR_DEVICE, "cuDNN has no place for part %d of the RNN's weights", part);
    if (!place.rows && part == GC_RNN_INPUT_WEIGHTS && t->inward)
        return gc_cuda_set_diagonal(net->session, net->type, place.columns, theirs);
    bool whole = part == GC_RNN_PROJECTION || !place.rows;
    size_t rows = whole ? place.rows : net->problem->spec.hidden_size;
    size_t size = gc_type_size(net->type), bytes = rows * place.columns * size;
    char *ours = t->ours + place.offset * size + gate * bytes;
    return gc_cuda_copy(net->session, t->inward ? ours : theirs, t->inward ? theirs : ours, bytes);
}

/* cuDNN numbers the gates' input weights, their recurrent ones, and then the projection. */
static gc_status move_linear_layer(const transfer *t, int id, int gates)
{
    const rnn *net = t->net;
    int index = t->layer * (int)gc_rnn_directions(&net->problem->spec) + t->direction;
    void *matrix, *bias;
    GC_TRY(GC_CUDNN(cudnnGetRNNWeightParams, net->dnn, net->layers, index, net->weight_bytes,
                    t->space, id, net->matrix_shape, &matrix, net->bias_shape, &bias));
    if (id == 2 * gates)
        return move_share(t, GC_RNN_PROJECTION, 0, matrix);
    bool input = id < gates;
    int gate = input ? id : id - gates;
    GC_TRY(move_share(t, input ? GC_RNN_INPUT_WEIGHTS : GC_RNN_RECURRENT_WEIGHTS, gate, matrix));
    return move_share(t, input ? GC_RNN_INPUT_BIAS : GC_RNN_RECURRENT_BIAS, gate, bias);
}

static gc_status move_weights(const rnn *net, bool inward, void *ours, void *space)
{
    const gc_rnn_spec *spec = &net->problem->spec;
    int gates = (int)(gc_rnn_gates_size(spec) / spec->hidden_size);
    transfer t = {.net = net, .inward = inward, .ours = ours, .space = space};
    for (t.layer = 0; t.layer < spec->layers; t.layer++)
        for (t.direction = 0; t.direction <= spec->bidirectional; t.direction++)
            for (int id = 0; id < 2 * gates + (spec->projection_size > 0); id++)
                GC_TRY(move_linear_layer(&t, id, gates));
    return GC_OK;
}

static gc_status select_rows(const rnn *net, gc_sequence_rows rows, const void *counted,
                             const void *others, void *to)
{
    return to ? gc_cuda_select_rows(net->session, rows, counted, others, to) : GC_OK;
}

static gc_status forward(const rnn *net, const gc_rnn_arrays *given)
{
    const gc_rnn_arrays *v = &net->values;
    size_t length_bytes = net->problem->batch * sizeof(int32_t);
    GC_TRY(gc_cuda_copy(net->session, net->problem->lengths, net->lengths, length_bytes));
    GC_TRY(gc_cuda_zero(net->session, v->weights, net->weight_bytes));
    GC_TRY(move_weights(net, true, given->weights, v->weights));
    GC_TRY(select_rows(net, net->x, given->x, NULL, v->x));
    GC_TRY(select_rows(net, net->h, given->hx, NULL, v->hx));
    GC_TRY(select_rows(net, net->c, given->cx, NULL, v->cx));
    /* In case the backward calls read what the forward one leaves unwritten for padding. */
    GC_TRY(gc_cuda_zero(net->session, net->reserve, net->reserve_bytes));
    GC_TRY(GC_CUDNN(cudnnRNNForward, net->dnn, net->layers, mode_of(net), NULL, net->x_shape, v->x,
                    net->y_shape, v->y, net->h_shape, v->hx, v->hy, net->c_shape, v->cx, v->cy,
                    net->weight_bytes, v->weights, net->workspace_bytes, net->workspace,
                    net->reserve_bytes, net->reserve));
    GC_TRY(select_rows(net, net->y, v->y, NULL, given->y));
    GC_TRY(select_rows(net, net->h, v->hy, given->hx, given->hy));
    return select_rows(net, net->c, v->cy, given->cx, given->cy);
}

static gc_status backward(const rnn *net, const gc_rnn_arrays *wanted)
{
    const gc_rnn_arrays *v = &net->values, *d = &net->gradients;
    GC_TRY(select_rows(net, net->y, wanted->y, NULL, d->y));
    GC_TRY(select_rows(net, net->h, wanted->hy, NULL, d->hy));
    GC_TRY(select_rows(net, net->c, wanted->cy, NULL, d->cy));
    GC_TRY(GC_CUDNN(cudnnRNNBackwardData_v8, net->dnn, net->layers, NULL, net->y_shape, v->y, d->y,
                    net->x_shape, d->x, net->h_shape, v->hx, d->hy, d->hx, net->c_shape, v->cx,
                    d->cy, d->cx, net->weight_bytes, v->weights, net->workspace_bytes,
                    net->workspace, net->reserve_bytes, net->reserve));
    GC_TRY(select_rows(net, net->x, d->x, NULL, wanted->x));
    GC_TRY(select_rows(net, net->h, d->hx, wanted->hy, wanted->hx));
    GC_TRY(select_rows(net, net->c, d->cx, wanted->cy, wanted->cx));
    if (!wanted->weights)
        return GC_OK;

    /* Adding is the only mode that cuDNN implements. */
    GC_TRY(gc_cuda_zero(net->session, d->weights, net->weight_bytes));
    GC_TRY(GC_CUDNN(cudnnRNNBackwardWeights_v8, net->dnn, net->layers, CUDNN_WGRAD_MODE_ADD, NULL,
                    net->x_shape, v->x, net->h_shape, v->hx, net->y_shape, v->y, net->weight_bytes,
                    d->weights, net->workspace_bytes, net->workspace, net->reserve_bytes,
                    net->reserve));
    return move_weights(net, false, wanted->weights, d->weights);
}

gc_status gc_cuda_rnn(gc_session *session, gc_type type, const gc_rnn_problem *problem,
                      const gc_rnn_arrays *values, const gc_rnn_arrays *gradients)
{
    rnn net = {.session = session, .type = type, .problem = problem};
    gc_status status = describe(&net);
    if (status == GC_OK) {
        gc_arena reserve = {problem->reserve, 0}, workspace = {problem->workspace, 0};
        place(&net, &reserve, &workspace);
        status = gradients ? backward(&net, gradients) : forward(&net, values);
    }
    destroy_descriptors(&net);
    return status;
}
