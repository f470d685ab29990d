#include "ml/linear/losses.h"

#include <math.h>
#include <string.h>

/*
 * A row's loss is a + log(1 + b). Over a run of rows of equal weight the logarithms add up to that
 * of a product, which saves one for every row and step. The product is kept less one, so that small
 * losses stay exact, and a run is too short for it to overflow with the most classes.
 */
enum {
    RUN_ROWS = 64,
    POINTS = GC_SEARCH_STEPS + 1 /* The last is a step of zero. */
};

/* exp() of a number that is not positive, without its slow path for results that underflow. */
static inline double decay(double exponent)
{
    return exponent < -700 ? 0 : exp(exponent);
}

double gc_logistic_loss(double margin)
{
    return (margin < 0 ? -margin : 0) + log1p(decay(-fabs(margin)));
}

static size_t highest(const double *scores, size_t classes)
{
    size_t best = 0;
    for (size_t k = 1; k < classes; k++)
        best = scores[k] > scores[best] ? k : best;
    return best;
}

double gc_softmax_loss(const double *scores, size_t classes, size_t target, double *probabilities)
{
    size_t best = highest(scores, classes);
    double others = 0;
    for (size_t k = 0; k < classes; k++) {
        probabilities[k] = decay(scores[k] - scores[best]);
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

/* Up to RUN_ROWS rows. The functions on it store terms of its loss, and return how many. */
typedef struct row_run {
    size_t count, outputs;
    const double *scores, *targets;
    double weights[RUN_ROWS], terms[RUN_ROWS];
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
    double odds[RUN_ROWS], behind[RUN_ROWS], linear = 0, product = 0, fractions = 0;
    for (size_t i = 0; i < run->count; i++)
        odds[i] = decay(-fabs(run->scores[i]));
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
    for (; first < end; first += RUN_ROWS) {
        run.count = end - first < RUN_ROWS ? end - first : RUN_ROWS;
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
            double odds = decay(-fabs(*scores));
            *curvatures = weight * odds / (1 + odds) / (1 + odds);
        } else if (problem->loss == GC_LINEAR_SOFTMAX) {
            gc_softmax_loss(scores, outputs, 0, curvatures);
            for (size_t k = 0; k < outputs; k++)
                curvatures[k] *= weight * (1 - curvatures[k]);
        } else {
            for (size_t k = 0; k < outputs; k++)
                curvatures[k] = gc_hinge_curvature(
                                    gc_side_of(problem->targets[row], outputs, k) * scores[k] - 1,
                                    problem->blurs_hinge) *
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

typedef struct run_sums {
    double weight; /* 0 while it has no rows. */
    double linear[POINTS], product[POINTS];
} run_sums;

static inline void add_loss(run_sums *sums, int point, double a, double b)
{
    sums->linear[point] += a;
    sums->product[point] += b + b * sums->product[point];
}

static void end_run(run_sums *sums, double changes[GC_SEARCH_STEPS])
{
    if (sums->weight == 0)
        return;
    double linear = sums->linear[GC_SEARCH_STEPS], rest = log1p(sums->product[GC_SEARCH_STEPS]);
    for (int i = 0; i < GC_SEARCH_STEPS; i++)
        changes[i] += sums->weight * (sums->linear[i] - linear + (log1p(sums->product[i]) - rest));
    *sums = (run_sums){0};
}

/*
 * Each step is twice the last, so exp(step * slope) - 1 follows from the last one by a product.
 * That is as exact as exp() while a step moves the scores by at most NEAR, as most steps do.
 */
static const double NEAR = 2;

static inline double doubled(double growth)
{
    return growth * (2 + growth);
}

static void search_logistic_row(double margin, double slope, const double steps[GC_SEARCH_STEPS],
                                run_sums *sums)
{
    bool wrong = margin < 0;
    double behind = wrong ? -margin : 0, behind_slope = wrong ? -slope : 0;
    double odds = decay(-fabs(margin)), growth = expm1(steps[0] * (wrong ? slope : -slope));
    add_loss(sums, GC_SEARCH_STEPS, behind, odds);
    int i = 0;
    for (; i < GC_SEARCH_STEPS && steps[i] * fabs(slope) <= NEAR; i++) {
        add_loss(sums, i, behind + steps[i] * behind_slope, odds + odds * growth);
        growth = doubled(growth);
    }
    for (; i < GC_SEARCH_STEPS; i++) {
        double moved = margin + steps[i] * slope;
        add_loss(sums, i, (fabs(moved) - moved) / 2, decay(-fabs(moved)));
    }
}

static void search_softmax_row(const double *scores, const double *slopes, size_t classes,
                               size_t target, const double steps[GC_SEARCH_STEPS], run_sums *sums)
{
    double odds[GC_DATASET_MAX_CLASSES], growths[GC_DATASET_MAX_CLASSES], others = 0, spread = 0;
    size_t best = highest(scores, classes);
    for (size_t k = 0; k < classes; k++) {
        double slope = slopes[k] - slopes[best];
        odds[k] = k == best ? 0 : decay(scores[k] - scores[best]);
        growths[k] = expm1(steps[0] * slope);
        others += odds[k];
        spread = fabs(slope) > spread ? fabs(slope) : spread;
    }
    double behind = scores[best] - scores[target], behind_slope = slopes[best] - slopes[target];
    add_loss(sums, GC_SEARCH_STEPS, behind, others);
    int i = 0;
    for (; i < GC_SEARCH_STEPS && steps[i] * spread <= NEAR; i++) {
        double more = 0;
        for (size_t k = 0; k < classes; k++) {
            more += odds[k] * growths[k];
            growths[k] = doubled(growths[k]);
        }
        add_loss(sums, i, behind + steps[i] * behind_slope, others + more);
    }
    for (; i < GC_SEARCH_STEPS; i++) {
        double top = -INFINITY, all = 0, ties = 0;
        for (size_t k = 0; k < classes; k++) {
            odds[k] = scores[k] + steps[i] * slopes[k];
            top = odds[k] > top ? odds[k] : top;
        }
        for (size_t k = 0; k < classes; k++) {
            if (odds[k] == top)
                ties++;
            else
                all += decay(odds[k] - top);
        }
        add_loss(sums, i, top - (scores[target] + steps[i] * slopes[target]), all + (ties - 1));
    }
}

static void search_squared(const gc_linear_problem *problem, const double *scores,
                           const double *slopes, const double *steps, double *changes)
{
    double linear = 0, quadratic = 0;
    for (size_t row = 0; row < problem->data.rows; row++) {
        double weighted = gc_loss_factor(problem, row) * slopes[row];
        linear += 2 * (scores[row] - problem->targets[row]) * weighted;
        quadratic += slopes[row] * weighted;
    }
    for (int i = 0; i < GC_SEARCH_STEPS; i++)
        changes[i] = steps[i] * (linear + steps[i] * quadratic);
}

static void search_hinge(const gc_linear_problem *problem, const double *scores,
                         const double *slopes, const double *restrict steps,
                         double *restrict changes)
{
    size_t outputs = problem->outputs;
    for (size_t row = 0; row < problem->data.rows; row++, scores += outputs, slopes += outputs) {
        double weight = gc_loss_factor(problem, row);
        for (size_t k = 0; weight > 0 && k < outputs; k++) {
            double sign = gc_side_of(problem->targets[row], outputs, k);
            double lead = sign * scores[k] - 1, slope = sign * slopes[k];
            for (int i = 0; i < GC_SEARCH_STEPS; i++)
                changes[i] += weight * gc_hinge_change(lead, steps[i] * slope);
        }
    }
}

static void search_entropy(const gc_linear_problem *problem, const double *scores,
                           const double *slopes, const double *steps, double *changes)
{
    size_t rows = problem->data.rows, outputs = problem->outputs;
    run_sums runs[2] = {0};
    for (size_t first = 0; first < rows; first += RUN_ROWS) {
        for (size_t row = first; row < rows && row < first + RUN_ROWS; row++) {
            size_t target = (size_t)problem->targets[row];
            double sign = target ? 1 : -1, weight = gc_loss_factor(problem, row);
            run_sums *run = &runs[outputs == 1 ? target : 0];
            if (weight == 0)
                continue;
            if (weight != run->weight)
                end_run(run, changes);
            run->weight = weight;
            if (outputs == 1)
                search_logistic_row(sign * scores[row], sign * slopes[row], steps, run);
            else
                search_softmax_row(scores + row * outputs, slopes + row * outputs, outputs, target,
                                   steps, run);
        }
        end_run(&runs[0], changes);
        end_run(&runs[1], changes);
    }
}

void gc_loss_changes(const gc_linear_problem *problem, const double *scores, const double *slopes,
                     const double steps[GC_SEARCH_STEPS], double changes[GC_SEARCH_STEPS])
{
    memset(changes, 0, GC_SEARCH_STEPS * sizeof *changes);
    if (problem->loss == GC_LINEAR_SQUARED)
        search_squared(problem, scores, slopes, steps, changes);
    else if (problem->loss == GC_LINEAR_SQUARED_HINGE)
        search_hinge(problem, scores, slopes, steps, changes);
    else
        search_entropy(problem, scores, slopes, steps, changes);
}
