#include "ml/linear/losses.h"

#include <math.h>
#include <string.h>

double gc_logistic_loss(double margin)
{
    return (margin < 0 ? -margin : 0) + log1p(gc_decay(-fabs(margin)));
}

double gc_softmax_loss(const double *scores, size_t classes, size_t target, double *probabilities)
{
    size_t best = gc_highest(scores, classes);
    double others = 0;
    for (size_t k = 0; k < classes; k++) {
        probabilities[k] = gc_decay(scores[k] - scores[best]);
        others += k == best ? 0 : probabilities[k];
    }
    for (size_t k = 0; k < classes; k++)
        probabilities[k] /= 1 + others;
    return scores[best] - scores[target] + log1p(others);
}

/* The larger of -x and 0, without a branch, which the rows' signs would defeat. */
static inline double deficit(double x)
{
    return 0.5 * fabs(x) - 0.5 * x;
}

/* How far a score falls short of a margin of 1. */
static inline double shortfall(double margin)
{
    return deficit(margin - 1);
}

/* Up to GC_RUN_ROWS rows. The functions on it store terms of its loss, and return how many. */
typedef struct row_run {
    size_t count, outputs;
    const double *scores, *targets;
    double weights[GC_RUN_ROWS], terms[GC_RUN_ROWS];
} row_run;

static size_t derive_squared(row_run *run, double *derivatives)
{
    for (size_t i = 0; i < run->count; i++) {
        double error = run->weights[i] == 0 ? 0 : run->scores[i] - run->targets[i];
        run->terms[i] = run->weights[i] * (error * error);
        derivatives[i] = 2 * run->weights[i] * error;
    }
    return run->count;
}

static size_t derive_logistic(row_run *run, bool keeps_bits, double *restrict derivatives)
{
    double odds[GC_RUN_ROWS], behind[GC_RUN_ROWS], linear = 0, product = 0, fractions = 0;
    for (size_t i = 0; i < run->count; i++)
        odds[i] = gc_decay(-fabs(run->scores[i]));
    for (size_t i = 0; i < run->count; i++) {
        double weight = run->weights[i], sign = 2 * run->targets[i] - 1;
        double margin = sign * run->scores[i], wrong = copysign(1, -margin);
        derivatives[i] = -sign * weight * (wrong > odds[i] ? wrong : odds[i]) / (1 + odds[i]);
        behind[i] = deficit(margin);
        linear += weight * behind[i];
        product = product * (weight * odds[i]) + (product + weight * odds[i]);
        fractions += fabs(weight * (1 - weight));
    }
    /* The product holds for the weights 0 and 1, which are all that cross-validation adds. */
    if (fractions == 0 && !keeps_bits) {
        run->terms[0] = linear + log1p(product);
        return 1;
    }
    for (size_t i = 0; i < run->count; i++)
        run->terms[i] = run->weights[i] * (behind[i] + log1p(odds[i]));
    return run->count;
}

static size_t derive_softmax(row_run *run, double *derivatives)
{
    size_t outputs = run->outputs, terms = 0;
    for (size_t i = 0; i < run->count; i++, derivatives += outputs) {
        double weight = run->weights[i];
        size_t target = (size_t)run->targets[i];
        if (weight == 0) {
            memset(derivatives, 0, outputs * sizeof *derivatives);
            continue;
        }
        run->terms[terms++] =
            weight * gc_softmax_loss(run->scores + i * outputs, outputs, target, derivatives);
        derivatives[target] -= 1;
        for (size_t k = 0; weight != 1 && k < outputs; k++)
            derivatives[k] *= weight;
    }
    return terms;
}

static size_t derive_hinge(row_run *run, double *restrict derivatives)
{
    double sum = 0;
    for (size_t k = 0, outputs = run->outputs; k < outputs; k++) {
        double part = 0;
        for (size_t i = 0; i < run->count; i++) {
            double sign = gc_side_of(run->targets[i], outputs, k);
            double missing = shortfall(sign * run->scores[i * outputs + k]);
            part += run->weights[i] * missing * missing;
            derivatives[i * outputs + k] = -2 * sign * run->weights[i] * missing;
        }
        sum += part;
    }
    run->terms[0] = sum;
    return 1;
}

long double gc_loss_derivatives(const gc_linear_problem *problem, size_t first, size_t end,
                                const double *scores, double *derivatives)
{
    long double sum = 0;
    gc_linear_loss loss = problem->loss;
    row_run run = {.outputs = problem->outputs};
    for (; first < end; first += GC_RUN_ROWS) {
        run.count = end - first < GC_RUN_ROWS ? end - first : GC_RUN_ROWS;
        run.scores = scores + first * run.outputs;
        run.targets = problem->targets + first;
        for (size_t i = 0; i < run.count; i++)
            run.weights[i] = gc_loss_factor(problem, first + i);
        double *out = derivatives + first * run.outputs;
        size_t terms = loss == GC_LINEAR_LOGISTIC  ? derive_logistic(&run, problem->keeps_bits, out)
                       : loss == GC_LINEAR_SQUARED ? derive_squared(&run, out)
                       : loss == GC_LINEAR_SOFTMAX ? derive_softmax(&run, out)
                                                   : derive_hinge(&run, out);
        for (size_t i = 0; i < terms; i++)
            sum += run.terms[i];
    }
    return sum;
}

void gc_loss_curvatures(const gc_linear_problem *problem, const double *scores, double *curvatures)
{
    size_t outputs = problem->outputs;
    for (size_t row = 0; row < problem->data.rows;
         row++, scores += outputs, curvatures += outputs) {
        double weight = gc_loss_factor(problem, row);
        if (weight == 0) {
            memset(curvatures, 0, outputs * sizeof *curvatures);
        } else if (problem->loss == GC_LINEAR_SQUARED) {
            *curvatures = 2 * weight;
        } else if (problem->loss == GC_LINEAR_LOGISTIC) {
            double odds = gc_decay(-fabs(*scores));
            *curvatures = weight * odds / (1 + odds) / (1 + odds);
        } else if (problem->loss == GC_LINEAR_SOFTMAX) {
            gc_softmax_loss(scores, outputs, 0, curvatures);
            for (size_t k = 0; k < outputs; k++)
                curvatures[k] *= weight * (1 - curvatures[k]);
        } else {
            for (size_t k = 0; k < outputs; k++)
                curvatures[k] = gc_hinge_curvature(
                                    gc_side_of(problem->targets[row], outputs, k) * scores[k] - 1,
                                    problem->hinge_reach) *
                                weight;
        }
    }
}

/* The relative entropy to a row's probabilities, from those with the wrong classes' scaled down. */
static double entropy_slack(double loss, double scale)
{
    double wrong = -scale * expm1(-loss);
    if (scale == 1 || scale == 0)
        return scale == 1 ? 0 : loss;
    return fmax(0, wrong * log(scale) + (1 - wrong) * (log1p(-wrong) + loss));
}

static double row_slack(const gc_linear_problem *problem, size_t row, const double *scores,
                        const gc_dual_point *dual, double scale)
{
    size_t outputs = problem->outputs;
    double target = problem->targets[row], sum = 0;
    if (problem->loss == GC_LINEAR_SQUARED) {
        double apart = (1 - scale) * (*scores - target) + scale * dual->shift / 2;
        return apart * apart;
    }
    if (problem->loss != GC_LINEAR_SQUARED_HINGE) {
        double probabilities[GC_DATASET_MAX_CLASSES];
        double loss = outputs == 1
                          ? gc_logistic_loss((2 * target - 1) * *scores)
                          : gc_softmax_loss(scores, outputs, (size_t)target, probabilities);
        return entropy_slack(loss, scale * dual->scales[gc_dual_group(problem, row, 0)]);
    }
    for (size_t k = 0; k < outputs; k++) {
        double apart = (1 - scale * dual->scales[gc_dual_group(problem, row, k)]) *
                       shortfall(gc_side_of(target, outputs, k) * scores[k]);
        sum += apart * apart;
    }
    return sum;
}

double gc_loss_slack(const gc_linear_problem *problem, const double *scores,
                     const gc_dual_point *dual, double scale)
{
    double sum = 0;
    for (size_t row = 0; row < problem->data.rows; row++) {
        double weight = gc_loss_factor(problem, row);
        if (weight > 0)
            sum += weight * row_slack(problem, row, scores + row * problem->outputs, dual, scale);
    }
    return sum;
}
