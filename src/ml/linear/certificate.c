/*
 * A dual point gives each row a stand-in for its loss's derivatives; summed over the rows as the
 * derivatives are, those make a stand-in for the loss's gradient. The duality gap is then the slack
 * in Fenchel's inequality, added up over the rows and the weights. The derivatives themselves leave
 * the rows no slack, but are feasible only near enough, and are shrunk to meet two conditions:
 *
 * - With a free intercept, they add up to zero for each output.
 * - With L1 alone, no element of their gradient is larger than lambda.
 */
#include "ml/linear/certificate.h"

#include "base/error.h"
#include "ml/data/spmd.h"
#include "ml/linear/losses.h"
#include "ml/linear/vector.h"

#include <math.h>
#include <stdlib.h>

/* The weights' slack, where the objective's mirror has the loss's gradient. */
static double weights_slack(const gc_objective *objective, double scale)
{
    double l1 = objective->l1, l2 = objective->l2, sum = 0;
    for (size_t i = 0; i < objective->penalised; i++) {
        double weight = objective->host_weights[i], pull = -scale * objective->host_gradient[i];
        double met = pull > l1 ? l1 : pull < -l1 ? -l1 : pull;
        double rest = l2 * weight - (pull - met);
        sum += l1 * fabs(weight) - met * weight + (l2 > 0 ? rest * rest / (2 * l2) : 0);
    }
    return sum;
}

/* The scale that brings the gradient within L1's reach. */
static double l1_scale(const gc_objective *objective)
{
    double most = objective->l1;
    for (size_t i = 0; i < objective->penalised; i++)
        most = fabs(objective->host_gradient[i]) > most ? fabs(objective->host_gradient[i]) : most;
    return most > objective->l1 ? objective->l1 / most : 1;
}

static gc_status mirror_loss_gradient(gc_objective *objective, const double *weights,
                                      const double *gradient)
{
    GC_TRY(gc_objective_mirror(objective, weights, gradient));
    gc_vector_add(objective->host_gradient, -objective->l2, objective->host_weights,
                  objective->penalised);
    return GC_OK;
}

gc_status gc_gap_estimate(gc_objective *objective, const double *weights, const double *gradient,
                          double *estimate)
{
    GC_TRY(mirror_loss_gradient(objective, weights, gradient));
    *estimate = objective->l2 > 0 ? weights_slack(objective, 1) : INFINITY;
    if (objective->l1 > 0)
        *estimate = fmin(*estimate, weights_slack(objective, l1_scale(objective)));
    return GC_OK;
}

/*
 * flows[y][k] is the probability that the rows of class y give to class k. The derivatives add up
 * to zero if, scaled by their rows' classes, as much flows into each class as out of it. So the
 * scales are a Markov chain's stationary distribution, found here by the elimination of Grassmann,
 * Taksar and Heyman, which never subtracts. Where that fails, scales of zero are feasible.
 */
static void balance_flows(double *flows, size_t count, double *scales)
{
    for (size_t last = count - 1; last > 0; last--) {
        double out = 0;
        for (size_t k = 0; k < last; k++)
            out += flows[last * count + k];
        for (size_t y = 0; y < last; y++) {
            flows[y * count + last] /= out;
            gc_vector_add(flows + y * count, flows[y * count + last], flows + last * count, last);
        }
    }
    double most = scales[0] = 1, sum = 1;
    for (size_t k = 1; k < count; k++) {
        scales[k] = 0;
        for (size_t y = 0; y < k; y++)
            scales[k] += scales[y] * flows[y * count + k];
        most = fmax(most, scales[k]);
        sum += scales[k];
    }
    for (size_t k = 0; k < count; k++)
        scales[k] = isfinite(sum) ? scales[k] / most : 0;
}

/* `flows` is zeroed. */
static gc_status balance(const gc_objective *objective, const double *derivatives, double *flows,
                         gc_dual_point *dual)
{
    const gc_linear_problem *problem = &objective->problem;
    size_t outputs = problem->outputs;
    bool softmax = problem->loss == GC_LINEAR_SOFTMAX;
    for (size_t row = 0; row < problem->data.rows; row++) {
        for (size_t k = 0; k < outputs; k++) {
            size_t group = gc_dual_group(problem, row, k);
            flows[softmax ? group * outputs + k : group] += derivatives[row * outputs + k];
        }
    }
    GC_TRY(gc_spmd_reduce(objective->group, flows, (softmax ? outputs : 2) * outputs, GC_FLOAT64,
                          GC_SUM));
    if (softmax) {
        balance_flows(flows, outputs, dual->scales);
    } else if (problem->loss == GC_LINEAR_SQUARED) {
        dual->shift = flows[0] / objective->total_weight;
    } else {
        /* The side that pulls harder gives way. */
        for (size_t side = 0; side < 2 * outputs; side++) {
            double own = fabs(flows[side]), other = fabs(flows[side ^ 1]);
            dual->scales[side] = own > other ? other / own : 1;
        }
    }
    return GC_OK;
}

/* Makes `dual` add up to zero, and puts its gradient into the objective's mirror. */
static gc_status free_the_intercept(gc_objective *objective, const double *scores,
                                    double *derivatives, double *flows, gc_dual_point *dual,
                                    double *scratch)
{
    const gc_linear_problem *problem = &objective->problem;
    gc_loss_derivatives(problem, 0, problem->data.rows, scores, derivatives);
    GC_TRY(balance(objective, derivatives, flows, dual));
    for (size_t row = 0, i = 0; row < problem->data.rows; row++)
        for (size_t k = 0; k < problem->outputs; k++, i++)
            derivatives[i] = derivatives[i] * dual->scales[gc_dual_group(problem, row, k)] -
                             dual->shift * gc_loss_factor(problem, row);
    GC_TRY(gc_objective_local(objective,
                              objective->passes->sum_rows(objective->state, derivatives, scratch)));
    GC_TRY(gc_objective_read(objective, objective->size, scratch, objective->host_gradient));
    GC_TRY(gc_spmd_reduce(objective->group, objective->host_gradient, objective->size, GC_FLOAT64,
                          GC_SUM));
    gc_vector_scale(objective->host_gradient, 1 / objective->total_weight, objective->size);
    return GC_OK;
}

/* An elastic net can do without L1's scale, and takes whichever gives the smaller gap. */
static gc_status sum_slacks(const gc_objective *objective, const double *scores,
                            const gc_dual_point *dual, double *gap)
{
    bool allowed[] = {objective->l2 > 0, objective->l1 > 0};
    double scales[] = {1, allowed[1] ? l1_scale(objective) : 1}, slacks[2] = {0};
    for (int i = 0; i < 2; i++)
        if (allowed[i])
            slacks[i] = gc_loss_slack(&objective->problem, scores, dual, scales[i]);
    GC_TRY(gc_spmd_reduce(objective->group, slacks, 2, GC_FLOAT64, GC_SUM));
    *gap = INFINITY;
    for (int i = 0; i < 2; i++)
        if (allowed[i])
            *gap = fmin(*gap,
                        slacks[i] / objective->total_weight + weights_slack(objective, scales[i]));
    return GC_OK;
}

gc_status gc_gap_certify(gc_objective *objective, const double *weights, const double *gradient,
                         double *scratch, double *gap)
{
    const gc_linear_problem *problem = &objective->problem;
    size_t outputs = problem->outputs, count = problem->data.rows * outputs;
    size_t flow_count = (problem->loss == GC_LINEAR_SOFTMAX ? outputs : 2) * outputs;
    bool is_free = objective->penalised < objective->size;
    GC_TRY(mirror_loss_gradient(objective, weights, gradient));
    double *scores = gc_vector_create(count + 2 * outputs + (is_free ? count + flow_count : 0));
    if (!scores)
        return gc_objective_local(objective, gc_fail_memory());
    gc_dual_point dual = {.scales = scores + count};
    for (size_t i = 0; i < 2 * outputs; i++)
        dual.scales[i] = 1;
    double *derivatives = dual.scales + 2 * outputs;
    gc_status status =
        gc_objective_read(objective, count, objective->passes->scores(objective->state), scores);
    if (status == GC_OK && is_free)
        status =
            free_the_intercept(objective, scores, derivatives, derivatives + count, &dual, scratch);
    if (status == GC_OK)
        status = sum_slacks(objective, scores, &dual, gap);
    free(scores);
    return status;
}
