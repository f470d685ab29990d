/*
 * Coordinate descent finds which weights are zero, and conjugate gradients then settle the others,
 * at which coordinate descent is slow if features are correlated.
 *
 * The model's Hessian is B = scale H + sum of (u u' - v v'), with a u and a v for each pair.
 */
#include "ml/linear/quadratic.h"

#include "base/error.h"
#include "ml/linear/vector.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* B x for some x, in a form that is cheap to change and to read for one member. */
typedef struct product {
    double *by_base;                              /* H x */
    double by_terms[2 * GC_QUADRATIC_MOST_PAIRS]; /* u . x and -v . x */
} product;

typedef struct solver {
    const gc_quadratic *given;
    size_t count, rank, base_size; /* `rank` terms are in use, of room for `stride`. */
    size_t stride;
    double scale, work;
    double *terms;    /* The u and v of a member lie together. */
    double *diagonal; /* B's. */
    double *point;
    product moved; /* Of the point less the weights. */
    double *residual, *search, *bent;
    product along;
} solver;

static void clear(const solver *s, product *p)
{
    memset(p->by_base, 0, s->base_size * sizeof *p->by_base);
    memset(p->by_terms, 0, sizeof p->by_terms);
}

/* Adds `amount` to x's element for member i. */
static void add(solver *s, product *p, size_t i, double amount)
{
    const gc_curvature *c = s->given->curvature;
    uint32_t place = s->given->members[i];
    if (c->blocks) {
        size_t row = place / c->outputs, output = place % c->outputs;
        gc_vector_add(p->by_base + output * c->width, amount,
                      c->blocks + (output % c->block_count * c->width + row) * c->width, c->width);
    } else {
        p->by_base[i] += amount * c->diagonal[place];
    }
    const double *terms = s->terms + i * s->stride;
    for (size_t j = 0; j < s->rank; j += 2) {
        p->by_terms[j] += amount * terms[j];
        p->by_terms[j + 1] -= amount * terms[j + 1];
    }
    s->work += (double)((c->blocks ? c->width : 0) + 2 * s->rank + 8);
}

static double element(const solver *s, const product *p, size_t i)
{
    const gc_curvature *c = s->given->curvature;
    uint32_t place = s->given->members[i];
    double base = p->by_base[c->blocks ? place % c->outputs * c->width + place / c->outputs : i];
    return s->scale * base + gc_vector_dot(s->terms + i * s->stride, p->by_terms, s->rank);
}

/* Stores B x in `bent` and `along`, and returns x . B x. */
static double bend(solver *s, const double *x)
{
    clear(s, &s->along);
    for (size_t i = 0; i < s->count; i++)
        if (x[i] != 0)
            add(s, &s->along, i, x[i]);
    for (size_t i = 0; i < s->count; i++)
        s->bent[i] = element(s, &s->along, i);
    return gc_vector_dot(x, s->bent, s->count);
}

/* Fits H to the curvature that the latest step met. */
static void choose_scale(solver *s)
{
    const gc_quadratic *q = s->given;
    const double *move = q->pairs + 2 * (q->pair_count - 1) * s->count, *change = move + s->count;
    double met = gc_vector_dot(move, change, s->count), scale = 0;
    if (q->curvature->blocks)
        scale = met / bend(s, move);
    for (size_t i = 0; !q->curvature->blocks && i < s->count; i++)
        if (move[i] != 0)
            scale += change[i] * change[i] / (q->curvature->diagonal[q->members[i]] * met);
    s->scale = scale > 0 && isfinite(scale) ? scale : 1;
}

static void build_hessian(solver *s)
{
    const gc_quadratic *q = s->given;
    if (q->pair_count > 0)
        choose_scale(s);
    for (size_t pair = 0; pair < q->pair_count; pair++) {
        const double *move = q->pairs + 2 * pair * s->count, *change = move + s->count;
        double gained = 1 / sqrt(gc_vector_dot(move, change, s->count));
        double lost = 1 / sqrt(bend(s, move));
        if (!isfinite(gained + lost))
            continue;
        for (size_t i = 0; i < s->count; i++) {
            s->terms[i * s->stride + s->rank] = gained * change[i];
            s->terms[i * s->stride + s->rank + 1] = lost * s->bent[i];
        }
        s->rank += 2;
    }
    for (size_t i = 0; i < s->count; i++) {
        const double *terms = s->terms + i * s->stride;
        double base = s->scale * q->curvature->diagonal[q->members[i]], sum = base;
        for (size_t j = 0; j < s->rank; j += 2)
            sum += terms[j] * terms[j] - terms[j + 1] * terms[j + 1];
        /* Below this it is mostly rounding, and too large a value only shortens a step. */
        s->diagonal[i] = sum > 1e-8 * base ? sum : 1e-8 * base;
    }
}

static double l1_of(const solver *s, size_t i)
{
    return s->given->members[i] < s->given->penalised ? s->given->l1 : 0;
}

static double slope_of(const solver *s, size_t i)
{
    return s->given->gradient[s->given->members[i]] + element(s, &s->moved, i);
}

/* Returns a measure of the slopes that it met, and counts the members that left or reached zero. */
static double sweep(solver *s, size_t *switched)
{
    double error = 0;
    *switched = 0;
    for (size_t i = 0; i < s->count; i++) {
        double old = s->point[i], slope = slope_of(s, i), curvature = s->diagonal[i];
        double aim = old - slope / curvature, reach = l1_of(s, i) / curvature;
        double next = aim > reach ? aim - reach : aim < -reach ? aim + reach : 0;
        if (next == old)
            continue;
        error += curvature * (next - old) * (next - old);
        *switched += !(next * old > 0);
        s->point[i] = next;
        add(s, &s->moved, i, next - old);
    }
    s->work += (double)(s->count * (s->rank + 8));
    return error;
}

/* Moves along `search` until a member reaches zero. Returns whether it went all the way. */
static bool advance(solver *s, double length)
{
    size_t blocker = s->count;
    for (size_t i = 0; i < s->count; i++) {
        if (l1_of(s, i) > 0 && s->point[i] * (s->point[i] + length * s->search[i]) < 0) {
            length = -s->point[i] / s->search[i];
            blocker = i;
        }
    }
    gc_vector_add(s->point, length, s->search, s->count);
    gc_vector_add(s->moved.by_base, length, s->along.by_base, s->base_size);
    gc_vector_add(s->moved.by_terms, length, s->along.by_terms, s->rank);
    if (blocker < s->count)
        s->point[blocker] = 0;
    return blocker == s->count;
}

/* Conjugate gradients on the members that are not zero. One that gets there stays there. */
static void settle(solver *s, double enough)
{
    double before = INFINITY;
    for (size_t turn = 0; turn < 2 * s->count && s->work < s->given->most_work; turn++) {
        double error = 0;
        for (size_t i = 0; i < s->count; i++) {
            double at = s->point[i], l1 = l1_of(s, i);
            s->residual[i] = at == 0 && l1 > 0 ? 0 : -gc_least_slope(at, slope_of(s, i), l1);
            error += s->residual[i] * s->residual[i] / s->diagonal[i];
        }
        if (!(error > enough))
            return;
        for (size_t i = 0; i < s->count; i++)
            s->search[i] = s->residual[i] / s->diagonal[i] + error / before * s->search[i];
        double length = gc_vector_dot(s->residual, s->search, s->count) / bend(s, s->search);
        if (!(length > 0 && isfinite(length)))
            return;
        before = advance(s, length) ? error : INFINITY;
    }
}

static void minimise(solver *s)
{
    const int fewest_sweeps = 4, most_sweeps = 200;
    /* A diagonal makes too rough a model to be worth solving closely. */
    double share = s->given->curvature->blocks ? 1e-8 : 1e-3, enough = 0;
    s->work = 0;
    for (int turn = 0; turn < most_sweeps; turn++) {
        size_t switched;
        double error = sweep(s, &switched);
        enough = turn == 0 ? share * error : enough;
        if (!(error > enough) || (turn >= fewest_sweeps && s->work > s->given->most_work))
            return;
        if (turn > 0 && switched <= 1 + s->count / 100)
            settle(s, enough / 4);
    }
}

gc_status gc_quadratic_minimise(const gc_quadratic *quadratic, double *weights)
{
    const gc_curvature *c = quadratic->curvature;
    size_t count = quadratic->count;
    solver s = {.given = quadratic,
                .count = count,
                .base_size = c->blocks ? c->width * c->outputs : count,
                .stride = 2 * quadratic->pair_count,
                .scale = 1};
    s.diagonal = gc_vector_create((5 + s.stride) * count + 2 * s.base_size);
    if (!s.diagonal)
        return gc_fail_memory();
    s.point = s.diagonal + count;
    s.residual = s.point + count;
    s.search = s.residual + count;
    s.bent = s.search + count;
    s.moved.by_base = s.bent + count;
    s.along.by_base = s.moved.by_base + s.base_size;
    s.terms = s.along.by_base + s.base_size;
    for (size_t i = 0; i < count; i++)
        s.point[i] = quadratic->weights[quadratic->members[i]];
    build_hessian(&s);
    minimise(&s);
    for (size_t i = 0; i < count; i++)
        weights[quadratic->members[i]] = s.point[i];
    free(s.diagonal);
    return GC_OK;
}
