#include "ml/linear/losses.h"

#include <math.h>
#include <string.h>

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

double gc_loss_derivatives(const gc_linear_problem *problem, const double *scores,
                           double *derivatives)
{
    /* In extra precision, because the last steps change only the sum's last digits. */
    long double sum = 0;
    size_t outputs = problem->outputs;
    for (size_t row = 0; row < problem->data.rows; row++) {
        double target = problem->targets[row];
        if (problem->loss == GC_LINEAR_SQUARED) {
            double error = scores[row] - target;
            sum += error * error;
            derivatives[row] = 2 * error;
        } else if (problem->loss == GC_LINEAR_LOGISTIC) {
            double sign = 2 * target - 1, weight = problem->class_weights[(int)target];
            double margin = sign * scores[row], odds = decay(-fabs(margin));
            sum += weight * ((margin < 0 ? -margin : 0) + log1p(odds));
            derivatives[row] = -sign * weight * (margin < 0 ? 1 : odds) / (1 + odds);
        } else {
            double *derivative = derivatives + row * outputs;
            sum += gc_softmax_loss(scores + row * outputs, outputs, (size_t)target, derivative);
            derivative[(size_t)target] -= 1;
        }
    }
    return (double)sum;
}

void gc_loss_curvatures(const gc_linear_problem *problem, const double *scores, double *curvatures)
{
    size_t outputs = problem->outputs;
    for (size_t row = 0; row < problem->data.rows; row++) {
        if (problem->loss == GC_LINEAR_SQUARED) {
            curvatures[row] = 2;
        } else if (problem->loss == GC_LINEAR_LOGISTIC) {
            double odds = decay(-fabs(scores[row]));
            curvatures[row] =
                problem->class_weights[(int)problem->targets[row]] * odds / (1 + odds) / (1 + odds);
        } else {
            double *curvature = curvatures + row * outputs;
            gc_softmax_loss(scores + row * outputs, outputs, 0, curvature);
            for (size_t k = 0; k < outputs; k++)
                curvature[k] *= 1 - curvature[k];
        }
    }
}

/*
 * A row's loss is a + log(1 + b). Over a run of rows the logarithms add up to that of a product,
 * which saves one for every row and step. The product is kept less one, so that small losses stay
 * exact, and a run is too short for it to overflow with the most classes.
 */
enum {
    RUN_ROWS = 64,
    POINTS = GC_SEARCH_STEPS + 1 /* The last is a step of zero. */
};

typedef struct run_sums {
    double linear[POINTS], product[POINTS];
} run_sums;

static inline void add_loss(run_sums *sums, int point, double a, double b)
{
    sums->linear[point] += a;
    sums->product[point] += b + b * sums->product[point];
}

static void add_changes(const run_sums *sums, double weight, double changes[GC_SEARCH_STEPS])
{
    double linear = sums->linear[GC_SEARCH_STEPS], product = sums->product[GC_SEARCH_STEPS];
    for (int i = 0; i < GC_SEARCH_STEPS; i++)
        changes[i] +=
            weight * (sums->linear[i] - linear + (log1p(sums->product[i]) - log1p(product)));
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
        linear += 2 * (scores[row] - problem->targets[row]) * slopes[row];
        quadratic += slopes[row] * slopes[row];
    }
    for (int i = 0; i < GC_SEARCH_STEPS; i++)
        changes[i] = steps[i] * (linear + steps[i] * quadratic);
}

void gc_loss_changes(const gc_linear_problem *problem, const double *scores, const double *slopes,
                     const double steps[GC_SEARCH_STEPS], double changes[GC_SEARCH_STEPS])
{
    if (problem->loss == GC_LINEAR_SQUARED) {
        search_squared(problem, scores, slopes, steps, changes);
        return;
    }
    memset(changes, 0, GC_SEARCH_STEPS * sizeof *changes);
    size_t rows = problem->data.rows, outputs = problem->outputs;
    for (size_t first = 0; first < rows; first += RUN_ROWS) {
        run_sums by_weight[2] = {0};
        for (size_t row = first; row < rows && row < first + RUN_ROWS; row++) {
            size_t target = (size_t)problem->targets[row];
            double sign = target ? 1 : -1;
            if (problem->loss == GC_LINEAR_LOGISTIC)
                search_logistic_row(sign * scores[row], sign * slopes[row], steps,
                                    &by_weight[target]);
            else
                search_softmax_row(scores + row * outputs, slopes + row * outputs, outputs, target,
                                   steps, &by_weight[0]);
        }
        add_changes(&by_weight[0], problem->class_weights[0], changes);
        add_changes(&by_weight[1], problem->class_weights[1], changes);
    }
}
