/* A table of passes, in every layout and loss, against the definitions in long double. */
#include "ml/linear/passes.h"
#include "support/check.h"

#include <math.h>

enum {
    ROWS = 150,
    FEATURES = 19,
    WIDTH = FEATURES + 1,
    MOST_OUTPUTS = 11,
    MOST_WEIGHTS = WIDTH * MOST_OUTPUTS
};

static uint8_t bytes[ROWS * FEATURES];
static double dense[ROWS * FEATURES], sparse[ROWS * FEATURES], targets[ROWS], factors[ROWS];
static uint32_t columns[ROWS * FEATURES];
static size_t row_starts[ROWS + 1];
static unsigned short seed[3] = {4, 5, 6};

static int make_rows(void **state)
{
    (void)state;
    for (size_t i = 0, stored = 0; i < sizeof bytes; i++) {
        bytes[i] = i < FEATURES || erand48(seed) < (i / FEATURES % 2 ? 0.5 : 0.85)
                       ? 0
                       : (uint8_t)nrand48(seed);
        dense[i] = bytes[i] / 255.0;
        if (bytes[i]) {
            sparse[stored] = dense[i];
            columns[stored++] = i % FEATURES;
        }
        row_starts[i / FEATURES + 1] = stored;
    }
    return 0;
}

static long double loss_at(const gc_linear_problem *problem, const double *weights,
                           const double *direction, long double step)
{
    long double sum = 0;
    for (size_t row = 0; row < ROWS; row++) {
        long double scores[MOST_OUTPUTS] = {0}, top = -INFINITY, all = 0;
        for (size_t feature = 0, i = 0; feature < WIDTH; feature++) {
            for (size_t k = 0; k < problem->outputs; k++, i++)
                scores[k] += (weights[i] + step * direction[i]) *
                             (feature < FEATURES ? dense[row * FEATURES + feature] : 1);
        }
        long double factor = problem->factors ? factors[row] : 1;
        if (problem->loss == GC_LINEAR_SQUARED) {
            sum += factor * (scores[0] - targets[row]) * (scores[0] - targets[row]);
            continue;
        }
        if (problem->loss == GC_LINEAR_SQUARED_HINGE) {
            for (size_t k = 0; k < problem->outputs; k++)
                sum += factor *
                       powl(fmaxl(0, 1 - (targets[row] == (double)k ? scores[k] : -scores[k])), 2);
            continue;
        }
        /* The logistic loss is softmax over the score and zero. */
        bool logistic = problem->loss == GC_LINEAR_LOGISTIC;
        size_t classes = logistic ? 2 : problem->outputs, target = (size_t)targets[row];
        for (size_t k = 0; k < classes; k++)
            top = fmaxl(top, scores[k]);
        for (size_t k = 0; k < classes; k++)
            all += expl(scores[k] - top);
        sum += factor * (logistic ? problem->class_weights[target] : 1) *
               (top + logl(all) - scores[logistic ? 1 - target : target]);
    }
    return sum;
}

static void check_close(double value, long double expected, double tolerance)
{
    if (!(fabsl(value - expected) <= tolerance))
        fail_msg("%.17g is not within %g of %.17Lg", value, tolerance, expected);
}

static void check_derivatives(const gc_linear_passes *passes, void *state,
                              const gc_linear_problem *problem, const double *weights)
{
    double loss, gradient[MOST_WEIGHTS], diagonal[MOST_WEIGHTS], block[WIDTH * WIDTH];
    size_t outputs = problem->outputs, last = outputs - 1;
    check_ok(passes->gradient(state, &loss, gradient));
    check_ok(passes->diagonal(state, diagonal));
    check_ok(passes->block(state, last, 0, block));
    /* The hinge's curvature jumps, so no row may cross its margin. */
    long double h = problem->loss == GC_LINEAR_SQUARED_HINGE ? 1e-5L : 1e-4L;
    long double here = loss_at(problem, weights, weights, 0);
    check_close(loss, here, 1e-13 * loss);
    for (size_t i = 0; i < WIDTH * outputs; i += 7) {
        double unit[MOST_WEIGHTS] = {0};
        unit[i] = 1;
        long double up = loss_at(problem, weights, unit, h),
                    down = loss_at(problem, weights, unit, -h);
        check_close(gradient[i], (up - down) / (2 * h), 1e-6);
        check_close(diagonal[i], (up - 2 * here + down) / (h * h), 1e-3);
    }
    double again[MOST_WEIGHTS], loss_again;
    check_ok(passes->gradient_at(state, weights, &loss_again, again));
    check_close(loss_again, here, 1e-13 * loss);
    for (size_t i = 0; i < WIDTH * outputs; i++)
        check_close(again[i], gradient[i], 1e-10);
    double across[MOST_WEIGHTS] = {0}, curvature = 0;
    for (size_t i = 0; i < WIDTH; i++) {
        across[i * outputs + last] = erand48(seed) - 0.5;
        for (size_t j = 0; j <= i; j++)
            curvature += (i == j ? 1 : 2) * block[i * WIDTH + j] * across[i * outputs + last] *
                         across[j * outputs + last];
    }
    long double bend = loss_at(problem, weights, across, h) + loss_at(problem, weights, across, -h);
    check_close(curvature, (bend - 2 * here) / (h * h), 1e-3);
}

static void check_passes(const gc_linear_passes *passes, const gc_linear_problem *problem,
                         double scale)
{
    double weights[MOST_WEIGHTS], direction[MOST_WEIGHTS];
    for (size_t i = 0; i < MOST_WEIGHTS; i++) {
        weights[i] = scale * (erand48(seed) - 0.5);
        direction[i] = 4 * (erand48(seed) - 0.5);
    }
    void *state;
    check_ok(passes->open(problem, &state));
    check_ok(passes->set_weights(state, weights));
    check_ok(passes->set_direction(state, direction));
    double steps[GC_SEARCH_STEPS], changes[GC_SEARCH_STEPS];
    for (int i = 0; i < GC_SEARCH_STEPS; i++)
        steps[i] = ldexp(1, i - 10);
    check_ok(passes->search(state, steps, changes));
    long double here = loss_at(problem, weights, direction, 0);
    for (int i = 0; i < GC_SEARCH_STEPS; i++) {
        long double there = loss_at(problem, weights, direction, steps[i]);
        check_close(changes[i], there - here, 1e-14 * (double)(there + here));
    }

    check_ok(passes->advance(state, 0.25));
    for (size_t i = 0; i < MOST_WEIGHTS; i++)
        weights[i] += 0.25 * direction[i];
    if (scale == 1)
        check_derivatives(passes, state, problem, weights);
    passes->close(state);
}

static void passes_match_the_definitions(void **state)
{
    for (int choice = 0; choice < 4 * 2; choice++) {
        gc_linear_loss loss = choice % 4;
        bool many = loss >= GC_LINEAR_SOFTMAX, weighted = choice / 4;
        for (size_t row = 0; row < ROWS; row++) {
            targets[row] = (double)(nrand48(seed) % (many ? MOST_OUTPUTS : 2));
            factors[row] = (double)(nrand48(seed) % (row < 70 ? 2 : 4));
        }
        for (gc_dataset_layout layout = GC_DATASET_SPARSE; layout <= GC_DATASET_BYTES; layout++) {
            gc_linear_problem problem = {
                .data = {.rows = ROWS,
                         .features = FEATURES,
                         .layout = layout,
                         .values = layout == GC_DATASET_SPARSE ? sparse : dense,
                         .columns = columns,
                         .row_starts = row_starts,
                         .bytes = bytes},
                .loss = loss,
                .width = WIDTH,
                .outputs = many ? MOST_OUTPUTS : 1,
                .intercept = true,
                .targets = targets,
                .factors = weighted ? factors : NULL,
                .class_weights = {weighted ? 1 : 0.5, weighted ? 1 : 3},
                .keeps_bits = !weighted};
            check_passes(*state, &problem, 1);
            /* Scores that overflow exp(). */
            check_passes(*state, &problem, 3000);
        }
    }
}

static void values_that_are_all_one_match_too(void **state)
{
    for (size_t i = 0; i < sizeof bytes; i++) {
        bytes[i] = bytes[i] ? 255 : 0;
        dense[i] = bytes[i] != 0;
        sparse[i] = 1;
    }
    passes_match_the_definitions(state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(passes_match_the_definitions, (void *)&gc_linear_cpu_passes),
        cmocka_unit_test_prestate(values_that_are_all_one_match_too, (void *)&gc_linear_cpu_passes),
    };
    return cmocka_run_group_tests(tests, make_rows, NULL);
}
