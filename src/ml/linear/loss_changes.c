/* How the losses change along a line, for all steps of a search at once. */
#include "ml/linear/losses.h"

#include <string.h>

enum {
    POINTS = GC_SEARCH_STEPS + 1 /* The last is a step of zero. */
};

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
    double odds = gc_decay(-fabs(margin)), growth = expm1(steps[0] * (wrong ? slope : -slope));
    add_loss(sums, GC_SEARCH_STEPS, behind, odds);
    int i = 0;
    for (; i < GC_SEARCH_STEPS && steps[i] * fabs(slope) <= NEAR; i++) {
        add_loss(sums, i, behind + steps[i] * behind_slope, odds + odds * growth);
        growth = doubled(growth);
    }
    for (; i < GC_SEARCH_STEPS; i++) {
        double moved = margin + steps[i] * slope;
        add_loss(sums, i, (fabs(moved) - moved) / 2, gc_decay(-fabs(moved)));
    }
}

static void search_softmax_row(const double *scores, const double *slopes, size_t classes,
                               size_t target, const double steps[GC_SEARCH_STEPS], run_sums *sums)
{
    double odds[GC_DATASET_MAX_CLASSES], growths[GC_DATASET_MAX_CLASSES], others = 0, spread = 0;
    size_t best = gc_highest(scores, classes);
    for (size_t k = 0; k < classes; k++) {
        double slope = slopes[k] - slopes[best];
        odds[k] = k == best ? 0 : gc_decay(scores[k] - scores[best]);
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
                all += gc_decay(odds[k] - top);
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
    for (size_t first = 0; first < rows; first += GC_RUN_ROWS) {
        for (size_t row = first; row < rows && row < first + GC_RUN_ROWS; row++) {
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
