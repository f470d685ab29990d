/* The trainer's arithmetic on the host. A block's inverse is kept as its Cholesky factor. */
#include "base/error.h"
#include "ml/linear/algebra.h"
#include "ml/linear/vector.h"

#include <cblas.h>
#include <math.h>
#include <string.h>

/* LAPACK's Cholesky factorisation, which OpenBLAS has but does not declare. */
void dpotrf_(const char *triangle, const blasint *size, double *matrix, const blasint *stride,
             blasint *failed_at, size_t triangle_length);

static gc_status create(gc_session *session, size_t count, double **vector)
{
    (void)session;
    *vector = gc_vector_create(count);
    return *vector ? GC_OK : gc_fail_memory();
}

static gc_status fetch(gc_session *session, size_t count, double *vector, double **host)
{
    (void)session, (void)count;
    *host = vector;
    return GC_OK;
}

static gc_status combine(gc_session *session, size_t count, double a, const double *x, double b,
                         const double *y, double *out)
{
    (void)session;
    for (size_t i = 0; i < count; i++)
        out[i] = y ? a * x[i] + b * y[i] : a * x[i];
    return GC_OK;
}

static gc_status find_dots(gc_session *session, size_t count, const gc_dots *dots, double *results)
{
    (void)session;
    for (size_t n = 0; n < dots->count; n++)
        results[n] = gc_vector_dot(dots->left[n], dots->right[n], count);
    return GC_OK;
}

static gc_status correct(gc_session *session, size_t count, const gc_correction *correction,
                         double *x)
{
    (void)session;
    double alpha = correction->factor * gc_vector_dot(correction->along, x, count);
    gc_vector_add(x, *correction->alpha - alpha, correction->by, count);
    *correction->alpha = alpha;
    return GC_OK;
}

static gc_status centre(gc_session *session, size_t width, size_t outputs, double *x)
{
    (void)session;
    for (size_t i = 0; i < width; i++)
        gc_vector_centre(x + i * outputs, outputs);
    return GC_OK;
}

static void factorise(const gc_curvature *c, size_t number)
{
    size_t width = c->width;
    double *block = c->blocks + number * width * width, *diagonal = c->scratch;
    for (size_t i = 0; i < width; i++) {
        gc_vector_scale(block + i * width, c->row_share, i);
        block[i * width + i] = diagonal[i] = gc_block_diagonal(c, number, i);
    }
    blasint size = (blasint)width, failed_at = 0;
    dpotrf_("U", &size, block, &size, &failed_at, 1);
    if (failed_at == 0 && isfinite(block[width * width - 1]))
        return;
    memset(block, 0, width * width * sizeof *block);
    for (size_t i = 0; i < width; i++)
        block[i * width + i] = sqrt(diagonal[i]);
}

static gc_status invert(gc_session *session, const gc_curvature *c, size_t first, size_t stride)
{
    (void)session;
    for (size_t number = first; c->blocks && number < c->block_count; number += stride)
        factorise(c, number);
    for (size_t i = 0; !c->blocks && i < c->width * c->outputs; i++)
        c->diagonal[i] = 1 / gc_usable_curvature(c->diagonal[i], c, i / c->outputs, 1);
    return GC_OK;
}

static void substitute(const double *factor, size_t width, double *x)
{
    for (size_t i = 0; i < width; i++)
        x[i] = (x[i] - gc_vector_dot(factor + i * width, x, i)) / factor[i * width + i];
    for (size_t i = width; i-- > 0;) {
        x[i] /= factor[i * width + i];
        gc_vector_add(x, -x[i], factor + i * width, i);
    }
}

static gc_status solve(gc_session *session, const gc_curvature *c, double *x)
{
    (void)session;
    size_t width = c->width, outputs = c->outputs;
    double *column = c->scratch;
    for (size_t i = 0; !c->blocks && i < width * outputs; i++)
        x[i] *= c->diagonal[i];
    for (size_t output = 0; c->blocks && output < outputs; output++) {
        for (size_t i = 0; i < width; i++)
            column[i] = x[i * outputs + output];
        substitute(c->blocks + output % c->block_count * width * width, width, column);
        for (size_t i = 0; i < width; i++)
            x[i * outputs + output] = column[i];
    }
    return GC_OK;
}

const gc_linear_algebra gc_linear_cpu_algebra = {
    .create = create,
    .fetch = fetch,
    .combine = combine,
    .dots = find_dots,
    .correct = correct,
    .centre = centre,
    .invert = invert,
    .solve = solve,
};
