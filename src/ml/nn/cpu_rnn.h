/* RNNs on the CPU; see tensor/cpu_real.h. Only the recurrent product is done step by step. */
#ifndef GC_ML_NN_CPU_RNN_H
#define GC_ML_NN_CPU_RNN_H

#include "ml/nn/cpu_cells.h"
#include "ml/nn/cpu_packing.h"
#include "ml/nn/cpu_pointwise.h"

/* One direction of one layer. */
typedef struct pass {
    const rnn *net;
    int layer, direction;
    size_t index; /* Among the states. */
    real *input;
    size_t input_width;
    real *output; /* Its first column in the layer's. */
    trace kept;
    real *weights[GC_RNN_RECURRENT_BIAS + 1]; /* NULL where there are none. */
} pass;

static real *part_of(const pass *p, real *weights, gc_rnn_part part)
{
    gc_rnn_place place = gc_rnn_locate(p->net->spec, p->layer, p->direction, part);
    return place.rows ? weights + place.offset : NULL;
}

static pass begin_pass(const rnn *net, int layer, int direction, real *weights)
{
    layer_memory memory = memory_of(net, layer);
    pass p = {.net = net,
              .layer = layer,
              .direction = direction,
              .index = layer * gc_rnn_directions(net->spec) + direction,
              .input = layer ? memory_of(net, layer - 1).output : net->x,
              .input_width = layer ? net->output : net->spec->input_size,
              .output = memory.output + direction * net->state,
              .kept = memory.directions[direction]};
    for (gc_rnn_part part = 0; part <= GC_RNN_RECURRENT_BIAS; part++)
        p.weights[part] = part_of(&p, weights, part);
    return p;
}

static void multiply(unsigned flags, size_t m, size_t n, size_t k, real *a, real *b, double beta,
                     real *c)
{
    gc_gemm gemm = gc_dense_gemm(flags, m, n, k, a, b, beta, c);
    if (m)
        cpu_tensor.gemm(NULL, &gemm);
}

/* Adds rows that are `pitch` apart, 0 for a bias, to consecutive ones. NULL adds nothing. */
static void add_rows(size_t rows, size_t width, const real *restrict from, size_t pitch,
                     real *restrict to)
{
    for (size_t row = 0; from && row < rows; row++)
        for (size_t j = 0; j < width; j++)
            to[row * width + j] += from[row * pitch + j];
}

static void weigh_input(const pass *p)
{
    const rnn *net = p->net;
    real *gates = p->kept.gates;
    if (p->weights[GC_RNN_INPUT_WEIGHTS]) {
        multiply(GC_TRANSPOSE_B, net->rows, net->gates, p->input_width, p->input,
                 p->weights[GC_RNN_INPUT_WEIGHTS], 0, gates);
    } else {
        for (size_t row = 0; row < net->rows; row++)
            for (size_t gate = 0; gate < net->gates; gate += net->hidden)
                memcpy(gates + row * net->gates + gate, p->input + row * net->hidden,
                       net->hidden * sizeof(real));
    }
}

/* `first` is the step's first row, and `count` its number of rows. */
static void step_forward(const pass *p, size_t first, size_t count)
{
    const rnn *net = p->net;
    const trace *kept = &p->kept;
    gc_rnn_cell cell = net->spec->cell;
    size_t n = net->hidden;
    real *gates = kept->gates + first * net->gates, *projection = p->weights[GC_RNN_PROJECTION];
    real *sums = cell == GC_RNN_GRU ? kept->recurrent + first * net->gates : gates;
    real *h = projection ? kept->unprojected + first * n : net->h;

    memcpy(kept->h_before + first * net->state, net->h, count * net->state * sizeof(real));
    multiply(GC_TRANSPOSE_B, count, net->gates, net->state, net->h,
             p->weights[GC_RNN_RECURRENT_WEIGHTS], sums == gates, sums);
    add_rows(count, net->gates, p->weights[GC_RNN_INPUT_BIAS], 0, gates);
    add_rows(count, net->gates, p->weights[GC_RNN_RECURRENT_BIAS], 0, sums);
    for (size_t i = 0; i < count; i++, gates += net->gates) {
        if (cell == GC_RNN_LSTM)
            lstm_forward(n, gates, net->c + i * n, kept->c_before + (first + i) * n,
                         kept->tanh_c + (first + i) * n, h + i * n);
        else if (cell == GC_RNN_GRU)
            gru_forward(n, gates, sums + i * net->gates, h + i * n);
        else
            plain_forward(cell == GC_RNN_RELU, n, gates, h + i * n);
    }
    if (projection)
        multiply(GC_TRANSPOSE_B, count, net->state, n, h, projection, 0, net->h);
    for (size_t i = 0; i < count; i++)
        memcpy(p->output + (first + i) * net->output, net->h + i * net->state,
               net->state * sizeof(real));
}

static void step_backward(const pass *p, size_t first, size_t count)
{
    const rnn *net = p->net;
    const trace *kept = &p->kept;
    gc_rnn_cell cell = net->spec->cell;
    size_t n = net->hidden;
    real *gates = kept->gates + first * net->gates, *projection = p->weights[GC_RNN_PROJECTION];
    real *sums = cell == GC_RNN_GRU ? kept->recurrent + first * net->gates : gates;
    real *dh = projection ? net->dunprojected : net->h;

    add_rows(count, net->state, net->doutput + first * net->output + p->direction * net->state,
             net->output, net->h);
    if (projection) {
        memcpy(net->dprojected + first * net->state, net->h, count * net->state * sizeof(real));
        multiply(0, count, n, net->state, net->h, projection, 0, dh);
    }
    for (size_t i = 0; i < count; i++, gates += net->gates) {
        if (cell == GC_RNN_LSTM)
            lstm_backward(n, gates, gates + n, gates + 2 * n, gates + 3 * n,
                          kept->c_before + (first + i) * n, kept->tanh_c + (first + i) * n,
                          dh + i * n, net->c + i * n);
        else if (cell == GC_RNN_GRU)
            gru_backward(n, gates, gates + n, gates + 2 * n, sums + i * net->gates,
                         kept->h_before + (first + i) * n, dh + i * n);
        else
            plain_backward(cell == GC_RNN_RELU, n, gates, dh + i * n);
    }
    multiply(0, count, net->state, net->gates, sums, p->weights[GC_RNN_RECURRENT_WEIGHTS],
             cell == GC_RNN_GRU, net->h);
}

/* Takes the state, or going backward its gradient, through every step. */
static void run_steps(const pass *p, bool backward, const gc_rnn_arrays *arrays)
{
    const rnn *net = p->net;
    size_t steps = net->problem->steps;
    move_state(net, PACK, net->state, backward ? arrays->hy : arrays->hx, p->index, net->h);
    move_state(net, PACK, net->hidden, backward ? arrays->cy : arrays->cx, p->index, net->c);
    for (size_t i = 0; i < steps; i++) {
        size_t step = p->direction == backward ? i : steps - 1 - i;
        size_t first = net->starts[step], count = net->starts[step + 1] - first;
        (backward ? step_backward : step_forward)(p, first, count);
    }
    move_state(net, UNPACK, net->state, backward ? arrays->hx : arrays->hy, p->index, net->h);
    move_state(net, UNPACK, net->hidden, backward ? arrays->cx : arrays->cy, p->index, net->c);
}

static gc_status rnn_forward(gc_session *session, const gc_rnn_problem *problem,
                             const gc_rnn_arrays *values)
{
    rnn net = begin_rnn(problem);
    int last = net.spec->layers - 1;
    move_steps(&net, PACK, net.spec->input_size, values->x, net.x);
    for (int layer = 0; layer <= last; layer++) {
        for (int direction = 0; direction <= net.spec->bidirectional; direction++) {
            pass p = begin_pass(&net, layer, direction, values->weights);
            weigh_input(&p);
            run_steps(&p, false, values);
        }
        layer_memory memory = memory_of(&net, layer);
        if (layer == last)
            move_steps(&net, UNPACK, net.output, values->y, memory.output);
        else if (problem->dropout)
            dropout(session, problem->dropout, net.rows * net.output, memory.output, memory.output,
                    memory.mask);
    }
    return GC_OK;
}

static void derive_weights(const pass *p, real *dweights)
{
    const rnn *net = p->net;
    real *dsums = net->spec->cell == GC_RNN_GRU ? p->kept.recurrent : p->kept.gates;
    const struct {
        real *dy, *x;
    } sides[] = {[GC_RNN_INPUT_WEIGHTS] = {p->kept.gates, p->input},
                 [GC_RNN_RECURRENT_WEIGHTS] = {dsums, p->kept.h_before},
                 [GC_RNN_PROJECTION] = {net->dprojected, p->kept.unprojected},
                 [GC_RNN_INPUT_BIAS] = {p->kept.gates, NULL},
                 [GC_RNN_RECURRENT_BIAS] = {dsums, NULL}};
    for (gc_rnn_part part = 0; part <= GC_RNN_RECURRENT_BIAS; part++) {
        gc_rnn_place place = gc_rnn_locate(net->spec, p->layer, p->direction, part);
        if (part < GC_RNN_INPUT_BIAS)
            multiply(GC_TRANSPOSE_A, place.rows, place.columns, net->rows, sides[part].dy,
                     sides[part].x, 0, dweights + place.offset);
        else if (place.rows)
            cpu_tensor.reduce(NULL, GC_REDUCTION_SUM, 1, net->rows, place.rows, sides[part].dy,
                              dweights + place.offset);
    }
}

/* The second direction adds to what the first wrote. */
static void derive_input(const pass *p)
{
    const rnn *net = p->net;
    if (p->weights[GC_RNN_INPUT_WEIGHTS]) {
        multiply(0, net->rows, p->input_width, net->gates, p->kept.gates,
                 p->weights[GC_RNN_INPUT_WEIGHTS], p->direction, net->dinput);
        return;
    }
    if (!p->direction)
        memset(net->dinput, 0, net->rows * net->hidden * sizeof(real));
    for (size_t gate = 0; gate < net->gates; gate += net->hidden)
        add_rows(net->rows, net->hidden, p->kept.gates + gate, net->gates, net->dinput);
}

static gc_status rnn_backward(gc_session *session, const gc_rnn_problem *problem,
                              const gc_rnn_arrays *values, const gc_rnn_arrays *gradients)
{
    rnn net = begin_rnn(problem);
    move_steps(&net, PACK, net.output, gradients->y, net.doutput);
    for (int layer = net.spec->layers - 1; layer >= 0; layer--) {
        for (int direction = 0; direction <= net.spec->bidirectional; direction++) {
            pass p = begin_pass(&net, layer, direction, values->weights);
            run_steps(&p, true, gradients);
            if (gradients->weights)
                derive_weights(&p, gradients->weights);
            if (layer || gradients->x)
                derive_input(&p);
        }
        real *derived = net.dinput;
        net.dinput = net.doutput;
        net.doutput = derived;
        if (!layer)
            move_steps(&net, UNPACK, net.spec->input_size, gradients->x, derived);
        else if (problem->dropout)
            apply_mask(session, problem->dropout, net.rows * net.output, derived, derived,
                       memory_of(&net, layer - 1).mask);
    }
    return GC_OK;
}

#endif
