/*
 * Tests that run on any device. They use the default context and never touch a tensor's memory.
 * Whatever a function here returns is freed when the test ends.
 */
#ifndef GC_TESTS_ML_FIXTURE_H
#define GC_TESTS_ML_FIXTURE_H

#include "support/check.h"

#include <gc/ml.h>
#include <math.h>

/* The type of the tensors made here: the tests run once with float32 and once with float64. */
extern gc_type real_type;

/* The program's argument is "gpu", or absent for the CPU. */
int run_on_device(int argc, char **argv, const struct CMUnitTest *tests, size_t count);

#define DEVICE_TEST(function) cmocka_unit_test_setup_teardown(function, begin_test, end_test)
#define DEVICE_MAIN(...)                                                                           \
    int main(int argc, char **argv)                                                                \
    {                                                                                              \
        const struct CMUnitTest tests[] = {__VA_ARGS__};                                           \
        return run_on_device(argc, argv, tests, sizeof tests / sizeof *tests);                     \
    }

int begin_test(void **state);
int end_test(void **state);

#define VALUES(...) ((const double[]){__VA_ARGS__})

gc_tensor *keep_tensor(gc_tensor *tensor);
gc_sparse *keep_sparse(gc_sparse *sparse);
void *scratch(size_t bytes);

/* A path in a folder of this test's own. */
const char *temporary_path(const char *name);

/* NULL values give zeros. */
gc_tensor *typed_tensor(gc_type type, int ndim, const size_t *shape, const double *values);
gc_tensor *tensor_of(int ndim, const size_t *shape, const double *values);
gc_tensor *random_tensor(int ndim, const size_t *shape); /* In [-1, 1). */
gc_tensor *random_like(const gc_tensor *model);
gc_tensor *copy_of(const gc_tensor *tensor);
gc_tensor *view_of(const gc_tensor *base, size_t offset, int ndim, const size_t *shape);

#define INDICES(...)                                                                               \
    typed_tensor(GC_INT64, GC_SHAPE(sizeof VALUES(__VA_ARGS__) / sizeof(double)),                  \
                 VALUES(__VA_ARGS__))

double *values_of(const gc_tensor *tensor);
void set_values(gc_tensor *tensor, const double *values);
size_t random_below(size_t limit);

/* Whether the values agree to the rounding of the tensor's type. NaN equals NaN. */
bool has_values(const gc_tensor *tensor, const double *expected);
bool same_bits(const gc_tensor *a, const gc_tensor *b);

bool holds(const gc_tensor *tensor, size_t count, const double *expected);

#define HOLDS(tensor, ...)                                                                         \
    holds(tensor, sizeof VALUES(__VA_ARGS__) / sizeof(double), VALUES(__VA_ARGS__))

#endif
