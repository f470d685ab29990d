/*
 * The trainer's passes over one rank's rows. An implementation keeps the rows, their scores and
 * their slopes on its device, where the arrays here lie too unless they are marked as host memory.
 * Results are sums over the rows, without the regulariser.
 */
#ifndef GC_ML_LINEAR_PASSES_H
#define GC_ML_LINEAR_PASSES_H

#include "ml/context/device.h"
#include "ml/context/philox.h"

#include <gc/ml/linear.h>

enum {
    GC_SEARCH_STEPS = 21
};

/* Weights are `width` rows of `outputs`; with an intercept, the last row is its own. */
typedef struct gc_linear_problem {
    gc_dataset_info data;
    gc_session *session;
    gc_linear_loss loss;
    size_t width, outputs;
    bool intercept;
    /* For each row: 1 or 0 for two classes with one output, a class's place, or a value. */
    const double *targets;
    const double *factors;   /* On each row's loss; NULL if all are 1. */
    double class_weights[2]; /* Further factors, by a target of 1 or 0. */
    /* Release 0.1 could train it, and the result keeps its bits: no shortcut may round otherwise.
     */
    bool keeps_bits;
    double hinge_reach; /* See gc_hinge_curvature(). */
} gc_linear_problem;

typedef struct gc_linear_passes {
    /* `problem` is host memory, as are its arrays, and outlives the state. */
    gc_status (*open)(const gc_linear_problem *problem, void **state);
    void (*close)(void *state);

    /* scores = X weights */
    gc_status (*set_weights)(void *state, const double *weights);
    /* slopes = X direction */
    gc_status (*set_direction)(void *state, const double *direction);
    /* How the loss would change from scores to scores + steps[i] slopes. Both are host memory. */
    gc_status (*search)(void *state, const double steps[GC_SEARCH_STEPS],
                        double changes[GC_SEARCH_STEPS]);
    /* scores += step slopes */
    gc_status (*advance)(void *state, double step);
    /* The loss and its gradient at the scores. */
    gc_status (*gradient)(void *state, double *loss, double *gradient);
    /* set_weights() and then gradient(), which may be one read of the rows. */
    gc_status (*gradient_at)(void *state, const double *weights, double *loss, double *gradient);
    /* sums = X' factors, where `factors` is host memory, laid out as the scores. */
    gc_status (*sum_rows)(void *state, const double *factors, double *sums);
    /* The scores, to be read. */
    double *(*scores)(void *state);

    /* The Hessian's diagonal at the scores, laid out as the weights. */
    gc_status (*diagonal)(void *state, double *diagonal);
    /* The sum of one output's second derivatives by the scores, into host memory. */
    gc_status (*curvature)(void *state, size_t output, double *total);
    /* The lower triangle of its Hessian, row-major and `width` square, from a sample of rows. */
    gc_status (*block)(void *state, size_t output, double threshold, double *block);
} gc_linear_passes;

extern const gc_linear_passes gc_linear_cpu_passes;

/* For the losses that set two sides against each other: 1 or -1, as the score should be. */
GC_PER_ELEMENT double gc_side_of(double target, size_t outputs, size_t output)
{
    return outputs == 1 ? 2 * target - 1 : 2 * (int)((size_t)target == output) - 1;
}

/* How min(0, lead)^2 changes as the lead moves, without cancellation for a small move. */
GC_PER_ELEMENT double gc_hinge_change(double lead, double move)
{
    double here = lead < 0 ? lead : 0, ahead = lead - here;
    double change = ahead + move < -here ? ahead + move : -here;
    return change * (2 * here + change);
}

/*
 * Under L1, few more rows may fall short than there are weights, and nothing else curves. A step
 * would then stop at each row that it meets, unless the rows within `reach` have some curvature
 * too.
 */
GC_PER_ELEMENT double gc_hinge_curvature(double lead, double reach)
{
    if (reach == 0)
        return 2 * (lead < 0);
    double nearness = lead < 0 ? 1 : reach / (reach + lead);
    return 2 * nearness * nearness;
}

/*
 * The curvature that row `number` of the whole data set stands for in a sample, or 0. Rows above
 * the threshold all count, so the many that are far from the decision boundary hardly cost
 * anything. Each of those is drawn by itself: any regular stride would fall in step with data that
 * repeats, and meet the same few rows over and over.
 */
GC_PER_ELEMENT double gc_sampled_curvature(size_t number, double curvature, double threshold)
{
    if (curvature >= threshold || curvature == 0)
        return curvature;
    gc_draw start = {0, 0};
    double unit = (gc_draw_block(start, GC_DRAW_SAMPLE, number).v[0] + 0.5) / 4294967296.0;
    return unit * threshold < curvature ? threshold : 0;
}

#endif
