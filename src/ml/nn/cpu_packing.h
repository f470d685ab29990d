/*
 * The memory of an RNN call on the CPU; see tensor/cpu_real.h.
 *
 * Sequences are sorted, longest first, and packed: a row for each that has a first step, then one
 * for each that has a second, and so on. Each step is then one product, with no work on padding.
 */
#ifndef GC_ML_NN_CPU_PACKING_H
#define GC_ML_NN_CPU_PACKING_H

#include "ml/nn/arena.h"
#include "ml/nn/ops.h"
#include "ml/nn/rnn_layout.h"
#include "ml/tensor/cpu_real.h"

#include <string.h>

/* What one direction of one layer keeps, by packed row. */
typedef struct trace {
    real *gates;
    real *h_before;
    real *recurrent;         /* Of a GRU. */
    real *c_before, *tanh_c; /* Of an LSTM. */
    real *unprojected;
} trace;

typedef struct layer_memory {
    real *output; /* After dropout. */
    uint8_t *mask;
    trace directions[2];
} layer_memory;

typedef struct rnn {
    const gc_rnn_problem *problem;
    const gc_rnn_spec *spec;
    size_t rows, hidden, gates, state, output;

    real *x;
    char *layers; /* Memory for each layer, or in inference for two that take turns. */
    size_t layer_bytes;

    size_t *order;   /* The sequence at each sorted place. */
    size_t *starts;  /* Each step's first row, and the end. */
    size_t *cursors; /* For sorting. */
    real *h, *c;     /* The running state, or its gradient, by sorted place. */
    real *doutput, *dinput, *dprojected, *dunprojected;
} rnn;

static real *take_rows(gc_arena *arena, size_t rows, size_t width)
{
    return gc_arena_take(arena, rows * width, sizeof(real));
}

static layer_memory place_layer(const rnn *net, gc_arena *arena)
{
    const gc_rnn_spec *spec = net->spec;
    size_t lstm_width = spec->cell == GC_RNN_LSTM ? net->hidden : 0;
    layer_memory memory = {.output = take_rows(arena, net->rows, net->output)};
    memory.mask = gc_arena_take(arena, net->problem->dropout ? net->rows : 0, net->output);
    for (size_t direction = 0; direction < gc_rnn_directions(spec); direction++) {
        trace *kept = &memory.directions[direction];
        kept->gates = take_rows(arena, net->rows, net->gates);
        kept->h_before = take_rows(arena, net->rows, net->state);
        kept->recurrent = take_rows(arena, net->rows, spec->cell == GC_RNN_GRU ? net->gates : 0);
        kept->c_before = take_rows(arena, net->rows, lstm_width);
        kept->tanh_c = take_rows(arena, net->rows, lstm_width);
        kept->unprojected = take_rows(arena, net->rows, spec->projection_size ? net->hidden : 0);
    }
    return memory;
}

static layer_memory memory_of(const rnn *net, int layer)
{
    gc_arena arena = {net->layers + (net->problem->training ? layer : layer % 2) * net->layer_bytes,
                      0};
    return place_layer(net, &arena);
}

static rnn place_rnn(const gc_rnn_problem *problem, gc_arena *reserve, gc_arena *workspace)
{
    const gc_rnn_spec *spec = &problem->spec;
    rnn net = {.problem = problem,
               .spec = spec,
               .hidden = spec->hidden_size,
               .gates = gc_rnn_gates_size(spec),
               .state = gc_rnn_state_size(spec),
               .output = gc_rnn_output_size(spec)};
    for (size_t i = 0; i < problem->batch; i++)
        net.rows += problem->lengths[i];
    gc_arena one_layer = {0}, *kept = problem->training ? reserve : workspace;
    place_layer(&net, &one_layer);
    net.layer_bytes = one_layer.used;
    net.x = take_rows(kept, net.rows, spec->input_size);
    net.layers = gc_arena_take(kept, problem->training || spec->layers < 2 ? spec->layers : 2,
                               net.layer_bytes);

    net.order = gc_arena_take(workspace, problem->batch, sizeof(size_t));
    net.starts = gc_arena_take(workspace, problem->steps + 1, sizeof(size_t));
    net.cursors = gc_arena_take(workspace, problem->steps + 1, sizeof(size_t));
    net.h = take_rows(workspace, problem->batch, net.state);
    net.c = take_rows(workspace, problem->batch, net.hidden);
    if (problem->training) {
        size_t widest = net.output > spec->input_size ? net.output : spec->input_size;
        net.doutput = take_rows(workspace, net.rows, widest);
        net.dinput = take_rows(workspace, net.rows, widest);
        net.dprojected = take_rows(workspace, net.rows, spec->projection_size);
        net.dunprojected = take_rows(workspace, problem->batch, net.hidden);
    }
    return net;
}

static gc_status rnn_sizes(gc_session *session, gc_rnn_problem *problem)
{
    (void)session;
    gc_arena reserve = {0}, workspace = {0};
    place_rnn(problem, &reserve, &workspace);
    problem->reserve_bytes = reserve.used;
    problem->workspace_bytes = workspace.used;
    return GC_OK;
}

/* Places the arrays, and sorts the sequences by counting. */
static rnn begin_rnn(const gc_rnn_problem *problem)
{
    gc_arena reserve = {problem->reserve, 0}, workspace = {problem->workspace, 0};
    rnn net = place_rnn(problem, &reserve, &workspace);

    /* cursors[n] becomes the number of sequences longer than n, which is step n's row count. */
    memset(net.cursors, 0, (problem->steps + 1) * sizeof *net.cursors);
    for (size_t i = 0; i < problem->batch; i++)
        if (problem->lengths[i])
            net.cursors[problem->lengths[i] - 1]++;
    for (size_t step = problem->steps; step-- > 0;)
        net.cursors[step] += net.cursors[step + 1];
    net.starts[0] = 0;
    for (size_t step = 0; step < problem->steps; step++)
        net.starts[step + 1] = net.starts[step] + net.cursors[step];
    for (size_t i = 0; i < problem->batch; i++)
        net.order[net.cursors[problem->lengths[i]]++] = i;
    return net;
}

typedef enum transfer {
    PACK,
    UNPACK
} transfer;

/* Packing NULL gives zeros; unpacking into it does nothing. Unpacked padding is zero. */
static void move_steps(const rnn *net, transfer way, size_t width, real *padded, real *packed)
{
    size_t batch = net->problem->batch, steps = net->problem->steps, bytes = width * sizeof(real);
    if (!padded) {
        if (way == PACK)
            memset(packed, 0, net->rows * bytes);
        return;
    }
    for (size_t step = 0; step < steps; step++) {
        for (size_t place = 0; place < batch; place++) {
            size_t sequence = net->order[place], row = net->starts[step] + place;
            real *outside = padded + width * (net->spec->time_major ? step * batch + sequence
                                                                    : sequence * steps + step);
            bool present = row < net->starts[step + 1];
            if (way == PACK && present)
                memcpy(packed + row * width, outside, bytes);
            else if (present)
                memcpy(outside, packed + row * width, bytes);
            else if (way == UNPACK)
                memset(outside, 0, bytes);
        }
    }
}

/* The same, for slice `index` of a state. */
static void move_state(const rnn *net, transfer way, size_t width, real *given, size_t index,
                       real *sorted)
{
    size_t batch = net->problem->batch, bytes = width * sizeof(real);
    if (!given && way == PACK)
        memset(sorted, 0, batch * bytes);
    for (size_t place = 0; given && place < batch; place++) {
        real *outside = given + (index * batch + net->order[place]) * width;
        real *inside = sorted + place * width;
        memcpy(way == PACK ? inside : outside, way == PACK ? outside : inside, bytes);
    }
}

#endif
