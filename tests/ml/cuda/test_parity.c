/* The GPU's table against the CPU's, where the public tests are too small or do not reach. */
#include "ml/context/context.h"
#include "ml/kvstore/values/compress.h"
#include "ml/linear/algebra.h"
#include "ml/linear/passes.h"
#include "ml/tensor/ops.h"
#include "support/check.h"

#include <gc/ml/rnn.h>
#include <math.h>
#include <stdio.h>

static gc_session *sessions[2]; /* The CPU's and the GPU's. */
static unsigned short seed[3] = {1, 2, 3};

static void *random_bytes(size_t bytes)
{
    uint8_t *made = malloc(bytes + 1);
    check(made);
    for (size_t i = 0; i < bytes; i++)
        made[i] = (uint8_t)nrand48(seed);
    return made;
}

static void *upload(gc_session *session, const void *host, size_t bytes)
{
    void *memory;
    check_ok(session->ops->allocate(session, bytes, &memory));
    check_ok(session->ops->copy(session, host, memory, bytes));
    return memory;
}

/* Frees both. */
static void check_same(void *const memory[2], size_t bytes)
{
    void *fetched = random_bytes(bytes);
    check_ok(sessions[1]->ops->copy(sessions[1], memory[1], fetched, bytes));
    check(memcmp(memory[0], fetched, bytes) == 0);
    free(fetched);
    for (int side = 0; side < 2; side++)
        sessions[side]->ops->release(sessions[side]->device, memory[side]);
}

/* Small whole numbers add up exactly in any order, and tie often. */
static void reductions_agree_over_many_stages(void **state)
{
    (void)state;
    const size_t shapes[][3] = {{1, 70001, 1}, {3, 4099, 5}, {700, 33, 1}, {2, 17, 900}, {5, 1, 3}};
    for (size_t n = 0; n < sizeof shapes / sizeof *shapes; n++) {
        size_t outer = shapes[n][0], length = shapes[n][1], inner = shapes[n][2];
        size_t count = outer * length * inner;
        double *x = random_bytes(count * sizeof *x);
        for (size_t i = 0; i < count; i++)
            x[i] = (double)(nrand48(seed) % 2000 - 1000);
        for (gc_reduction op = GC_REDUCTION_SUM; op <= GC_REDUCTION_ARGMAX; op++) {
            if (op == GC_REDUCTION_ARGMAX && n == 1)
                x[5000] = x[6000] = NAN;
            void *in[2], *out[2];
            for (int side = 0; side < 2; side++) {
                gc_session *s = sessions[side];
                in[side] = upload(s, x, count * sizeof *x);
                out[side] = upload(s, x, outer * inner * sizeof *x);
                check_ok(s->ops->float64.tensor->reduce(s, op, outer, length, inner, in[side],
                                                        out[side]));
            }
            check_same(out, outer * inner * sizeof *x);
            check_same(in, count * sizeof *x);
        }
        free(x);
    }
}

static void compression_gives_the_same_bits(void **state)
{
    (void)state;
    float gradient[1237];
    for (size_t i = 0; i < sizeof gradient / sizeof *gradient; i++)
        gradient[i] = (float)(nrand48(seed) % 17 - 8) / 8;
    for (size_t count = 1; count <= 1237; count += count < 40 ? 1 : 399) {
        for (gc_quantiser quantiser = {1, 0.5F}; quantiser.bits <= 2; quantiser.bits++) {
            size_t bytes = count * sizeof(float),
                   code_bytes = 4 * gc_quantiser_words(quantiser, count);
            void *in[2], *residual[2], *codes[2], *out[2];
            for (int side = 0; side < 2; side++) {
                gc_session *s = sessions[side];
                const gc_compress_ops *ops = s->ops->compress;
                in[side] = upload(s, gradient, bytes);
                residual[side] = upload(s, gradient, bytes);
                out[side] = upload(s, gradient, bytes);
                codes[side] = upload(s, gradient, code_bytes);
                for (int round = 0; round < 3; round++) {
                    check_ok(
                        ops->compress(s, quantiser, count, in[side], residual[side], codes[side]));
                    check_ok(ops->decompress(s, quantiser, count, codes[side], round, out[side]));
                }
            }
            check_same(codes, code_bytes);
            check_same(residual, bytes);
            check_same(out, bytes);
            check_same(in, bytes);
        }
    }
}

enum {
    ROWS = 1300,
    FEATURES = 19,
    CLASSES = 3,
    WEIGHTS = (FEATURES + 1) * CLASSES,
    AREA = (FEATURES + 1) * (FEATURES + 1)
};

typedef struct pass_results {
    double loss, gradient[WEIGHTS], diagonal[WEIGHTS], block[AREA];
    double loss_at, gradient_at[WEIGHTS], row_sums[WEIGHTS];
    double changes[GC_SEARCH_STEPS], curvature; /* Only these come straight to the host. */
} pass_results;

static pass_results run_passes(gc_session *session, gc_linear_problem problem,
                               const double *host_weights)
{
    const gc_linear_passes *passes = session->ops->linear;
    pass_results found = {0};
    double steps[GC_SEARCH_STEPS];
    for (int i = 0; i < GC_SEARCH_STEPS; i++)
        steps[i] = ldexp(1, i - 10);
    void *state;
    problem.session = session;
    double *weights = upload(session, host_weights, 2 * sizeof found.gradient);
    pass_results *there = upload(session, &found, sizeof found);
    check_ok(passes->open(&problem, &state));
    check_ok(passes->set_weights(state, weights));
    check_ok(passes->set_direction(state, weights + WEIGHTS));
    check_ok(passes->search(state, steps, found.changes));
    check_ok(passes->advance(state, 0.25));
    check_ok(passes->diagonal(state, there->diagonal));
    check_ok(passes->gradient(state, &there->loss, there->gradient));
    check_ok(passes->curvature(state, problem.outputs - 1, &found.curvature));
    check_ok(passes->block(state, problem.outputs - 1, found.curvature / 300, there->block));
    static double factors[ROWS * CLASSES];
    for (size_t i = 0; i < sizeof factors / sizeof *factors; i++)
        factors[i] = (double)(i % 7) - 3;
    check_ok(passes->sum_rows(state, factors, there->row_sums));
    check_ok(passes->gradient_at(state, weights, &there->loss_at, there->gradient_at));
    passes->close(state);
    check_ok(session->ops->copy(session, there, &found, offsetof(pass_results, changes)));
    session->ops->release(session->device, there);
    session->ops->release(session->device, weights);
    for (size_t i = 0; i < problem.width * problem.width; i++)
        if (i % problem.width > i / problem.width)
            found.block[i] = 0;
    return found;
}

static void compare_passes(const gc_linear_problem *problem, double scale)
{
    double weights[2 * WEIGHTS];
    for (size_t i = 0; i < 2 * WEIGHTS; i++)
        weights[i] = (i < WEIGHTS ? scale : 4) * (erand48(seed) - 0.5);
    union {
        pass_results results;
        double all[sizeof(pass_results) / sizeof(double)];
    } cpu = {run_passes(sessions[0], *problem, weights)},
      gpu = {run_passes(sessions[1], *problem, weights)};
    for (size_t i = 0; i < sizeof cpu.all / sizeof *cpu.all; i++)
        if (!(fabs(cpu.all[i] - gpu.all[i]) <= 1e-10 * (scale + fabs(cpu.all[i]))))
            fail_msg("result %zu is %.17g, not %.17g", i, gpu.all[i], cpu.all[i]);
}

static void the_trainers_passes_agree(void **state)
{
    (void)state;
    static uint8_t bytes[ROWS * FEATURES];
    static double dense[ROWS * FEATURES], sparse[ROWS * FEATURES], targets[ROWS], factors[ROWS];
    static uint32_t columns[ROWS * FEATURES];
    static size_t starts[ROWS + 1];
    gc_linear_problem problem = {.data = {.first_row = 77,
                                          .features = FEATURES,
                                          .columns = columns,
                                          .row_starts = starts,
                                          .bytes = bytes},
                                 .targets = targets};
    for (size_t row = 0; row < ROWS; row++) {
        size_t *end = &starts[row + 1];
        *end = starts[row];
        factors[row] = (double)(row % 4) / 2;
        for (size_t i = row * FEATURES; row % 9 && i < (row + 1) * FEATURES;
             i += 1 + nrand48(seed) % 3) {
            bytes[i] = (uint8_t)nrand48(seed);
            sparse[*end] = dense[i] = bytes[i] / 255.0;
            columns[(*end)++] = i % FEATURES;
        }
    }
    for (int choice = 0; choice < 5 * 3 * 2 * 3; choice++) {
        problem.loss = choice % 5 < 4 ? choice % 5 : GC_LINEAR_SQUARED_HINGE;
        problem.data.layout = GC_DATASET_SPARSE + choice / 5 % 3;
        problem.intercept = choice / 15 % 2;
        problem.data.rows = choice / 30 == 2 ? 0 : ROWS;
        problem.hinge_reach = problem.intercept;
        problem.factors = choice / 30 ? factors : NULL;
        problem.data.values = problem.data.layout == GC_DATASET_SPARSE ? sparse : dense;
        problem.width = FEATURES + problem.intercept;
        problem.outputs = problem.loss == GC_LINEAR_SOFTMAX || choice % 5 == 4 ? CLASSES : 1;
        problem.class_weights[0] = problem.loss == GC_LINEAR_LOGISTIC ? 0.5 : 1;
        problem.class_weights[1] = problem.loss == GC_LINEAR_LOGISTIC ? 3 : 1;
        for (size_t row = 0; row < ROWS; row++)
            targets[row] = (double)(nrand48(seed) % (problem.outputs > 1 ? CLASSES : 2));
        compare_passes(&problem, 1);
        compare_passes(&problem, 3000); /* Scores that overflow exp(). */
    }
}

/* Inverts as two ranks would, and multiplies x. */
static void solve_on(gc_session *session, gc_curvature c, double x[WEIGHTS])
{
    const gc_linear_algebra *algebra = session->ops->algebra;
    size_t bytes = WEIGHTS * sizeof *x;
    double *arrays[] = {upload(session, x, bytes), upload(session, x, bytes),
                        upload(session, c.diagonal, bytes),
                        c.blocks ? upload(session, c.blocks, sizeof *x * CLASSES * AREA) : NULL};
    c.scratch = arrays[1];
    c.diagonal = arrays[2];
    c.blocks = arrays[3];
    for (size_t rank = 0; rank < (c.blocks ? 2U : 1U); rank++)
        check_ok(algebra->invert(session, &c, rank, 2));
    check_ok(algebra->solve(session, &c, arrays[0]));
    check_ok(session->ops->copy(session, arrays[0], x, bytes));
    for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++)
        session->ops->release(session->device, arrays[i]);
}

static void the_preconditioners_agree(void **state)
{
    (void)state;
    const size_t width = FEATURES + 1;
    double blocks[CLASSES * AREA], diagonal[WEIGHTS];
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++) {
        size_t row = i / width % width, column = i % width;
        /* Block 1 is not positive definite, and no upper triangle may be read. */
        double across = (erand48(seed) - 0.5) * (i / AREA == 1 ? 100 : 1);
        blocks[i] = column > row ? NAN : column == row ? 5 + erand48(seed) : across;
    }
    for (size_t i = 0; i < WEIGHTS; i++)
        diagonal[i] = 20 * erand48(seed);
    const size_t counts[] = {0, 1, CLASSES};
    for (size_t n = 0; n < sizeof counts / sizeof *counts; n++) {
        gc_curvature c = {width,     CLASSES, 0.25,  0.01, diagonal, n ? blocks : NULL,
                          counts[n], NULL,    n != 1};
        double x[2][WEIGHTS];
        for (size_t i = 0; i < WEIGHTS; i++)
            x[0][i] = x[1][i] = erand48(seed) - 0.5;
        for (int side = 0; side < 2; side++)
            solve_on(sessions[side], c, x[side]);
        for (size_t i = 0; i < WEIGHTS; i++)
            check(fabs(x[0][i] - x[1][i]) <= 1e-13 * (1 + fabs(x[0][i])));
    }
}

static void an_rnn_past_cudnns_limit_is_refused(void **state)
{
    (void)state;
    gc_rnn_spec spec = {.struct_size = sizeof spec,
                        .cell = GC_RNN_TANH,
                        .input_size = 1,
                        .hidden_size = 1,
                        .layers = 1};
    gc_rnn_tensors values = {.struct_size = sizeof values};
    check_ok(gc_tensor_create(NULL, GC_FLOAT32, GC_SHAPE(4), &values.weights));
    check_ok(gc_tensor_create(NULL, GC_FLOAT32, GC_SHAPE(1, 65536, 1), &values.x));
    check_ok(gc_tensor_create(NULL, GC_FLOAT32, GC_SHAPE(1, 65536, 1), &values.y));
    check_error(gc_rnn_forward(NULL, &spec, &values, NULL, NULL), GC_ERR_UNSUPPORTED,
                "65535 steps");
    gc_tensor_free(values.weights);
    gc_tensor_free(values.x);
    gc_tensor_free(values.y);
}

static void exhausted_memory_is_an_error_that_passes(void **state)
{
    (void)state;
    gc_tensor *tensor;
    check_error(gc_tensor_create(NULL, GC_FLOAT32, GC_SHAPE((size_t)1 << 42), &tensor),
                GC_ERR_NOMEM, "GPU 0 is out of memory");
    check_ok(gc_tensor_create(NULL, GC_FLOAT32, GC_SHAPE(8), &tensor));
    check_ok(gc_tensor_fill(NULL, 1, tensor));
    check_ok(gc_context_synchronize(NULL));
    gc_tensor_free(tensor);
}

int main(void)
{
    if (gc_context_set_mode(NULL, GC_MODE_GPU) != GC_OK ||
        gc_context_session(NULL, GC_DEVICE_CPU, &sessions[0]) != GC_OK ||
        gc_context_session(NULL, 0, &sessions[1]) != GC_OK) {
        puts(gc_last_error());
        return 1;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reductions_agree_over_many_stages),
        cmocka_unit_test(compression_gives_the_same_bits),
        cmocka_unit_test(the_trainers_passes_agree),
        cmocka_unit_test(the_preconditioners_agree),
        cmocka_unit_test(an_rnn_past_cudnns_limit_is_refused),
        cmocka_unit_test(exhausted_memory_is_an_error_that_passes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
