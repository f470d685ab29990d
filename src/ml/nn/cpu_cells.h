/*
 * One step of one sequence through each kind of RNN cell; see tensor/cpu_real.h. Forward, `gates`
 * comes as the weighted sums and leaves activated. Backward, it leaves as those sums' gradient.
 */
#ifndef GC_ML_NN_CPU_CELLS_H
#define GC_ML_NN_CPU_CELLS_H

#include "ml/nn/functions.h"

static void plain_forward(bool rectify, size_t n, real *restrict gates, real *restrict h)
{
    for (size_t j = 0; j < n; j++)
        h[j] = gates[j] = rectify ? relu(gates[j]) : hyperbolic_tangent(gates[j]);
}

static void plain_backward(bool rectify, size_t n, real *restrict gates, const real *restrict dh)
{
    for (size_t j = 0; j < n; j++)
        gates[j] = rectify ? (gates[j] <= 0 ? 0 : dh[j]) : dh[j] * (1 - gates[j] * gates[j]);
}

static void sigmoid_run(size_t count, real *x)
{
    for (size_t j = 0; j < count; j++)
        x[j] = sigmoid(x[j]);
}

static void lstm_forward(size_t n, real *restrict gates, real *restrict c, real *restrict c_before,
                         real *restrict tanh_c, real *restrict h)
{
    real *input = gates, *forget = gates + n, *candidate = gates + 2 * n, *output = gates + 3 * n;
    sigmoid_run(2 * n, input);
    sigmoid_run(n, output);
    for (size_t j = 0; j < n; j++)
        candidate[j] = hyperbolic_tangent(candidate[j]);
    for (size_t j = 0; j < n; j++) {
        c_before[j] = c[j];
        c[j] = forget[j] * c[j] + input[j] * candidate[j];
        tanh_c[j] = hyperbolic_tangent(c[j]);
        h[j] = output[j] * tanh_c[j];
    }
}

/* `dc` moves back one step. */
static void lstm_backward(size_t n, real *restrict input, real *restrict forget,
                          real *restrict candidate, real *restrict output,
                          const real *restrict c_before, const real *restrict tanh_c,
                          const real *restrict dh, real *restrict dc)
{
    for (size_t j = 0; j < n; j++) {
        real i = input[j], f = forget[j], g = candidate[j], o = output[j];
        real total = dc[j] + dh[j] * o * (1 - tanh_c[j] * tanh_c[j]);
        input[j] = total * g * i * (1 - i);
        forget[j] = total * c_before[j] * f * (1 - f);
        candidate[j] = total * i * (1 - g * g);
        output[j] = dh[j] * tanh_c[j] * o * (1 - o);
        dc[j] = total * f;
    }
}

/* A GRU keeps the recurrent sums apart from the input's, because the reset gate scales one. */
static void gru_forward(size_t n, real *restrict gates, const real *restrict recurrent,
                        real *restrict h)
{
    real *reset = gates, *update = gates + n, *candidate = gates + 2 * n;
    for (size_t j = 0; j < 2 * n; j++)
        gates[j] = sigmoid(gates[j] + recurrent[j]);
    for (size_t j = 0; j < n; j++) {
        candidate[j] = hyperbolic_tangent(candidate[j] + reset[j] * recurrent[2 * n + j]);
        h[j] = (1 - update[j]) * candidate[j] + update[j] * h[j];
    }
}

/* `recurrent` leaves as its gradient, and `dh` as the part that bypasses the weights. */
static void gru_backward(size_t n, real *restrict reset, real *restrict update,
                         real *restrict candidate, real *restrict recurrent,
                         const real *restrict h_before, real *restrict dh)
{
    for (size_t j = 0; j < n; j++) {
        real r = reset[j], z = update[j], g = candidate[j];
        candidate[j] = dh[j] * (1 - z) * (1 - g * g);
        update[j] = dh[j] * (h_before[j] - g) * z * (1 - z);
        reset[j] = candidate[j] * recurrent[2 * n + j] * r * (1 - r);
        recurrent[2 * n + j] = candidate[j] * r;
        dh[j] *= z;
    }
    memcpy(recurrent, reset, n * sizeof(real));
    memcpy(recurrent + n, update, n * sizeof(real));
}

#endif
