#include "ml/linear/objective.h"

#include "base/error.h"
#include "ml/data/spmd.h"
#include "ml/linear/quadratic.h"

#include <float.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>

typedef struct search_sums {
    double changes[GC_SEARCH_STEPS];
    double rows; /* Their weight. */
} search_sums;

static gc_status add_gradients(const void *left, const void *right, void *out, size_t count,
                               void *context)
{
    (void)context;
    const double *a = left, *b = right;
    double *sum = out;
    for (size_t i = 0; i < count; i++)
        sum[i] = a[i] + b[i];
    return GC_OK;
}

static gc_status add_searches(const void *left, const void *right, void *out, size_t count,
                              void *context)
{
    const search_sums *a = left, *b = right;
    search_sums *sum = out;
    for (size_t i = 0; i < count; i++) {
        add_gradients(a[i].changes, b[i].changes, sum[i].changes, GC_SEARCH_STEPS, context);
        sum[i].rows = a[i].rows + b[i].rows;
    }
    return GC_OK;
}

/* A task borrows its operations until it leaves, so they belong to the process. */
static gc_op *gradient_op, *search_op;

static void create_ops(void)
{
    gc_op_create("linear.add-gradients", 0, NULL, add_gradients, &gradient_op);
    gc_op_create("linear.add-searches", 0, NULL, add_searches, &search_op);
}

static gc_status declare(gc_task *task, gc_group *group, const char *name, gc_type type,
                         const gc_op *op, gc_operator **named)
{
    if (!op)
        return gc_fail_memory();
    /* An earlier trainer may have registered it. If it is missing, fetching the operator fails. */
    gc_task_register_op(task, op);
    gc_operator_spec spec = {.struct_size = sizeof spec,
                             .name = name,
                             .kind = GC_ALLREDUCE,
                             .type = type,
                             .reduce = gc_op_name(op)};
    GC_TRY(gc_group_add_operator(group, &spec));
    return gc_group_operator(group, name, GC_ROLE_ANY, named);
}

gc_status gc_objective_declare_operators(gc_objective *objective, gc_task *task)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_ops);
    GC_TRY(declare(task, objective->group, "linear.gradient", GC_FLOAT64, gradient_op,
                   &objective->sum_gradients));
    return declare(task, objective->group, "linear.search", GC_OPAQUE(sizeof(search_sums)),
                   search_op, &objective->sum_searches);
}

gc_status gc_objective_local(const gc_objective *objective, gc_status status)
{
    if (status != GC_OK && objective->group)
        gc_group_abort(objective->group, gc_last_error());
    return status;
}

gc_status gc_objective_reallocate(gc_objective *objective, size_t count, double **vector)
{
    gc_objective_release(objective, *vector);
    *vector = NULL;
    return objective->session.ops->algebra->create(&objective->session, count, vector);
}

void gc_objective_release(const gc_objective *objective, double *vector)
{
    if (vector)
        objective->session.ops->release(objective->session.device, vector);
}

void gc_objective_close(gc_objective *objective)
{
    if (objective->state)
        objective->passes->close(objective->state);
    objective->state = NULL;
}

gc_status gc_objective_read(gc_objective *objective, size_t count, const double *vector,
                            double *host)
{
    gc_session *session = &objective->session;
    return gc_objective_local(objective,
                              session->ops->copy(session, vector, host, count * sizeof *host));
}

gc_status gc_objective_mirror(gc_objective *objective, const double *weights,
                              const double *gradient)
{
    GC_TRY(gc_objective_read(objective, objective->size, weights, objective->host_weights));
    return gc_objective_read(objective, objective->size, gradient, objective->host_gradient);
}

gc_status gc_objective_store(gc_objective *objective, size_t count, const double *host,
                             double *vector)
{
    gc_session *session = &objective->session;
    if (host == vector)
        return GC_OK;
    return gc_objective_local(objective,
                              session->ops->copy(session, host, vector, count * sizeof *host));
}

gc_status gc_objective_share(gc_objective *objective, gc_kind kind, double *vector, size_t count,
                             int root)
{
    gc_group *group = objective->group;
    if (gc_spmd_size(group) == 1)
        return GC_OK;
    double *host;
    GC_TRY(GC_ALGEBRA(objective, fetch, count, vector, &host));
    GC_TRY(kind == GC_BROADCAST ? gc_broadcast(group, host, count, GC_FLOAT64, root)
           : kind == GC_REDUCE  ? gc_reduce(group, host, host, count, GC_FLOAT64, GC_SUM, root)
                                : gc_allreduce(group, host, host, count, GC_FLOAT64, GC_SUM));
    bool unchanged = kind == (gc_group_rank(group) == root ? GC_BROADCAST : GC_REDUCE);
    return unchanged ? GC_OK : gc_objective_store(objective, count, host, vector);
}

static gc_status add_l1(gc_objective *objective, const double *weights, const double *gradient,
                        gc_evaluation *found)
{
    GC_TRY(gc_objective_mirror(objective, weights, gradient));
    double norm = 0, lost = 0;
    found->gradient_squared = 0;
    for (size_t i = 0; i < objective->size; i++) {
        double weight = objective->host_weights[i],
               l1 = i < objective->penalised ? objective->l1 : 0;
        double slope = gc_least_slope(weight, objective->host_gradient[i], l1);
        /* Kahan's sum, because the last steps change only its last digits. */
        double term = l1 * fabs(weight) - lost, next = norm + term;
        lost = next - norm - term;
        norm = next;
        found->gradient_squared += slope * slope;
    }
    found->value += norm;
    return GC_OK;
}

gc_status gc_objective_regularise(gc_objective *objective, double scale, double l2,
                                  const double *weights, double *gradient, gc_evaluation *found)
{
    size_t penalised = objective->penalised, rest = objective->size - penalised;
    double squares[2], *last = gradient + penalised, last_squared = 0;
    gc_dots dots = {2, {weights, gradient}, {weights, gradient}};
    GC_TRY(GC_ALGEBRA(objective, combine, penalised, scale, gradient, l2, weights, gradient));
    GC_TRY(GC_ALGEBRA(objective, dots, penalised, &dots, squares));
    if (rest > 0) {
        GC_TRY(GC_ALGEBRA(objective, combine, rest, scale, last, 0, NULL, last));
        GC_TRY(GC_ALGEBRA(objective, dots, rest, &(gc_dots){1, {last}, {last}}, &last_squared));
    }
    found->value = found->loss + objective->l2 / 2 * squares[0];
    found->gradient_squared = squares[1] + last_squared;
    return objective->l1 > 0 ? add_l1(objective, weights, gradient, found) : GC_OK;
}

static gc_status sum_over_ranks(gc_objective *objective, const double *weights, double *gradient,
                                gc_evaluation *found)
{
    size_t size = objective->size;
    /* A rank that is alone leaves its gradient on the device. */
    size_t shared = gc_spmd_size(objective->group) > 1 ? size : 0;
    double *first = gradient + size - shared, *sums;
    GC_TRY(GC_ALGEBRA(objective, fetch, shared + GC_GRADIENT_EXTRA, first, &sums));
    sums[shared + 1] = objective->own_weight;
    if (objective->group)
        GC_TRY(gc_operator_run(objective->sum_gradients, sums, sums, shared + GC_GRADIENT_EXTRA));
    double rows = sums[shared + 1];
    found->loss = sums[shared] / rows;
    GC_TRY(gc_objective_store(objective, shared, sums, first));
    return gc_objective_regularise(objective, 1 / rows, objective->l2, weights, gradient, found);
}

gc_status gc_objective_evaluate(gc_objective *objective, const double *weights, double *gradient,
                                gc_evaluation *found)
{
    double *loss = gradient + objective->size;
    GC_TRY(gc_objective_local(objective,
                              objective->passes->gradient(objective->state, loss, gradient)));
    return sum_over_ranks(objective, weights, gradient, found);
}

gc_status gc_objective_evaluate_at(gc_objective *objective, const double *weights, double *gradient,
                                   gc_evaluation *found)
{
    const gc_linear_passes *passes = objective->passes;
    if (objective->problem.keeps_bits) {
        GC_TRY(gc_objective_local(objective, passes->set_weights(objective->state, weights)));
        return gc_objective_evaluate(objective, weights, gradient, found);
    }
    double *loss = gradient + objective->size;
    GC_TRY(gc_objective_local(objective,
                              passes->gradient_at(objective->state, weights, loss, gradient)));
    return sum_over_ranks(objective, weights, gradient, found);
}

/* The steps 2^(middle - 10) to 2^(middle + 10), and how each changes the objective. */
typedef struct step_grid {
    int middle, best;
    double steps[GC_SEARCH_STEPS], changes[GC_SEARCH_STEPS];
} step_grid;

static void add_l1_changes(const gc_objective *objective, const double *steps, int count,
                           double *changes)
{
    for (size_t i = 0; i < objective->penalised; i++) {
        double weight = objective->host_weights[i], size = fabs(weight);
        double outwards = weight < 0 ? -objective->host_direction[i] : objective->host_direction[i];
        for (int n = 0; outwards != 0 && n < count; n++) {
            double move = steps[n] * outwards;
            changes[n] += objective->l1 * (move >= -size ? move : -move - 2 * size);
        }
    }
}

static gc_status evaluate_grid(gc_objective *objective, const gc_line_search *line, step_grid *grid)
{
    for (int i = 0; i < GC_SEARCH_STEPS; i++)
        grid->steps[i] = ldexp(1, grid->middle + i - GC_SEARCH_STEPS / 2);
    search_sums sums = {.rows = objective->own_weight};
    gc_status status = objective->passes->search(objective->state, grid->steps, sums.changes);
    GC_TRY(gc_objective_local(objective, status));
    if (objective->group)
        GC_TRY(gc_operator_run(objective->sum_searches, &sums, &sums, 1));

    double l1_changes[GC_SEARCH_STEPS] = {0};
    if (objective->l1 > 0)
        add_l1_changes(objective, grid->steps, GC_SEARCH_STEPS, l1_changes);
    grid->best = 0;
    for (int i = 0; i < GC_SEARCH_STEPS; i++) {
        double step = grid->steps[i];
        double growth = step * (line->weights_by_direction + step / 2 * line->direction_squared);
        double change = sums.changes[i] / sums.rows + objective->l2 * growth;
        if (objective->l1 > 0)
            change += l1_changes[i];
        grid->changes[i] = isfinite(change) ? change : INFINITY;
        if (grid->changes[i] < grid->changes[grid->best])
            grid->best = i;
    }
    return GC_OK;
}

/*
 * The lowest point of the parabola through the best step and its neighbours. The objective is
 * convex, so it lies under the chords between them, which must show a gain for that point too.
 */
static double interpolate(const step_grid *grid)
{
    int best = grid->best;
    double step = grid->steps[best], here = grid->changes[best];
    if (best == 0 || best == GC_SEARCH_STEPS - 1)
        return step;
    double before = grid->changes[best - 1] - here, after = grid->changes[best + 1] - here;
    double shift = (4 * before - after) / (8 * before + 4 * after);
    return isfinite(shift) && here + shift * after < 0 ? step * (1 + shift) : step;
}

static gc_status search_widely(gc_objective *objective, const gc_line_search *line, step_grid *grid,
                               double *step)
{
    double least_gain = DBL_EPSILON * line->value;
    /* A wider search goes one way only, and its grids overlap so that it misses no minimum. */
    for (int way = 0; abs(grid->middle) < DBL_MAX_EXP - GC_SEARCH_STEPS;) {
        GC_TRY(evaluate_grid(objective, line, grid));
        bool helps = grid->changes[grid->best] < -least_gain;
        if (helps)
            *step = line->refine ? interpolate(grid) : grid->steps[grid->best];
        /* By convexity, no step gains more than its length times the descent. */
        bool may_gain_below = grid->steps[0] * line->descent > least_gain;
        bool too_short = grid->steps[GC_SEARCH_STEPS - 1] * line->descent <= least_gain;
        if (helps && way == 0 && !line->refine)
            break;
        if (way >= 0 && (too_short || grid->best == GC_SEARCH_STEPS - 1))
            way = 1;
        else if (way <= 0 && may_gain_below && (!helps || grid->best == 0))
            way = -1;
        else
            break;
        grid->middle += way * (GC_SEARCH_STEPS - 3);
    }
    return GC_OK;
}

/* Only a whole step reaches the zeros that the direction aims at, so it need not be the best. */
static gc_status backtrack(gc_objective *objective, const gc_line_search *line, step_grid *grid,
                           double *step)
{
    double least_gain = DBL_EPSILON * line->value;
    for (grid->middle = -GC_SEARCH_STEPS / 2;; grid->middle -= GC_SEARCH_STEPS) {
        GC_TRY(evaluate_grid(objective, line, grid));
        double best = grid->changes[grid->best];
        bool whole = grid->changes[GC_SEARCH_STEPS - 1] <= best / 2;
        if (best < -least_gain)
            *step = whole ? grid->steps[GC_SEARCH_STEPS - 1] : interpolate(grid);
        if (*step > 0 || !(grid->steps[0] * line->descent > least_gain))
            return GC_OK;
    }
}

gc_status gc_objective_survey(gc_objective *objective, gc_line_search *line)
{
    gc_dots dots = {3,
                    {line->gradient, line->weights, line->direction},
                    {line->direction, line->direction, line->direction}};
    size_t penalised = objective->penalised, rest = objective->size - penalised;
    double along[3], rise = 0;
    GC_TRY(GC_ALGEBRA(objective, dots, penalised, &dots, along));
    if (rest > 0) {
        dots = (gc_dots){1, {line->gradient + penalised}, {line->direction + penalised}};
        GC_TRY(GC_ALGEBRA(objective, dots, rest, &dots, &rise));
    }
    if (objective->l1 > 0)
        add_l1_changes(objective, &(double){1}, 1, &rise);
    line->descent = -along[0] - rise;
    line->weights_by_direction = along[1];
    line->direction_squared = along[2];
    return GC_OK;
}

gc_status gc_objective_search(gc_objective *objective, const gc_line_search *line, double *step)
{
    *step = 0;
    if (!(line->descent > 0))
        return GC_OK;
    gc_status status = objective->passes->set_direction(objective->state, line->direction);
    GC_TRY(gc_objective_local(objective, status));

    /* An evaluation since the survey has left other weights there. */
    if (objective->l1 > 0)
        GC_TRY(
            gc_objective_read(objective, objective->size, line->weights, objective->host_weights));
    step_grid grid = {0};
    GC_TRY((objective->l1 > 0 ? backtrack : search_widely)(objective, line, &grid, step));
    if (*step == 0)
        return GC_OK;
    return gc_objective_local(objective, objective->passes->advance(objective->state, *step));
}
