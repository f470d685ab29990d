#include "ml/context/fixture.h"

#include <ftw.h>
#include <stdio.h>

gc_type real_type;

typedef struct kept {
    struct kept *next;
    gc_tensor *tensor;
    gc_sparse *sparse;
    max_align_t memory[];
} kept;

static kept *all_kept;
static gc_mode mode;
static char *folder;

static kept *keep(size_t bytes)
{
    kept *item = calloc(1, sizeof *item + bytes);
    check(item);
    item->next = all_kept;
    all_kept = item;
    return item;
}

gc_tensor *keep_tensor(gc_tensor *tensor)
{
    keep(0)->tensor = tensor;
    return tensor;
}

gc_sparse *keep_sparse(gc_sparse *sparse)
{
    keep(0)->sparse = sparse;
    return sparse;
}

void *scratch(size_t bytes)
{
    return keep(bytes)->memory;
}

const char *temporary_path(const char *name)
{
    if (!folder) {
        check(asprintf(&folder, "%s/gc-test-XXXXXX", getenv("TMPDIR") ?: "/tmp") > 0);
        check(mkdtemp(folder));
    }
    char *path = scratch(strlen(folder) + strlen(name) + 2);
    sprintf(path, "%s/%s", folder, name);
    return path;
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *walk)
{
    (void)facts, (void)kind, (void)walk;
    return remove(path);
}

int begin_test(void **state)
{
    (void)state;
    gc_context_set_seed(NULL, 1);
    return gc_context_set_mode(NULL, mode);
}

int end_test(void **state)
{
    (void)state;
    while (all_kept) {
        kept *item = all_kept;
        all_kept = item->next;
        gc_tensor_free(item->tensor);
        gc_sparse_free(item->sparse);
        free(item);
    }
    int failed = folder ? nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS) : 0;
    free(folder);
    folder = NULL;
    return failed || gc_context_synchronize(NULL) != GC_OK;
}

int run_on_device(int argc, char **argv, const struct CMUnitTest *tests, size_t count)
{
    mode = argc > 1 && strcmp(argv[1], "gpu") == 0 ? GC_MODE_GPU : GC_MODE_CPU;
    if (gc_context_set_mode(NULL, mode) != GC_OK) {
        puts(gc_last_error());
        return 1;
    }
    int failures = 0;
    for (real_type = GC_FLOAT32; real_type <= GC_FLOAT64; real_type++)
        failures += _cmocka_run_group_tests(gc_type_name(real_type), tests, count, NULL, NULL);
    return failures != 0;
}

static void copy_with_host(const gc_tensor *tensor, double *values, gc_tensor *target)
{
    gc_tensor *host;
    check_ok(gc_tensor_wrap(GC_DEVICE_CPU, values, GC_FLOAT64, gc_tensor_ndim(tensor),
                            gc_tensor_shape(tensor), &host));
    check_ok(target ? gc_tensor_copy(NULL, host, target) : gc_tensor_copy(NULL, tensor, host));
    gc_tensor_free(host);
}

void set_values(gc_tensor *tensor, const double *values)
{
    copy_with_host(tensor, (double *)values, tensor);
}

double *values_of(const gc_tensor *tensor)
{
    double *values = scratch(gc_tensor_count(tensor) * sizeof *values);
    copy_with_host(tensor, values, NULL);
    return values;
}

gc_tensor *typed_tensor(gc_type type, int ndim, const size_t *shape, const double *values)
{
    gc_tensor *tensor;
    check_ok(gc_tensor_create(NULL, type, ndim, shape, &tensor));
    if (values)
        set_values(tensor, values);
    return keep_tensor(tensor);
}

gc_tensor *tensor_of(int ndim, const size_t *shape, const double *values)
{
    return typed_tensor(real_type, ndim, shape, values);
}

gc_tensor *random_tensor(int ndim, const size_t *shape)
{
    gc_tensor *tensor = tensor_of(ndim, shape, NULL);
    check_ok(gc_tensor_uniform(NULL, -1, 1, tensor));
    return tensor;
}

gc_tensor *random_like(const gc_tensor *model)
{
    return model ? random_tensor(gc_tensor_ndim(model), gc_tensor_shape(model)) : NULL;
}

gc_tensor *copy_of(const gc_tensor *tensor)
{
    gc_tensor *copy =
        typed_tensor(gc_tensor_type(tensor), gc_tensor_ndim(tensor), gc_tensor_shape(tensor), NULL);
    check_ok(gc_tensor_copy(NULL, tensor, copy));
    return copy;
}

gc_tensor *view_of(const gc_tensor *base, size_t offset, int ndim, const size_t *shape)
{
    gc_tensor *view;
    check_ok(gc_tensor_view(base, offset, ndim, shape, &view));
    return keep_tensor(view);
}

size_t random_below(size_t limit)
{
    uint32_t word;
    check_ok(gc_context_random(NULL, &word, 1));
    return word % limit;
}

bool has_values(const gc_tensor *tensor, const double *expected)
{
    gc_type type = gc_tensor_type(tensor);
    double tolerance = type == GC_FLOAT32 ? 1e-5 : type == GC_FLOAT64 ? 1e-12 : 0;
    const double *values = values_of(tensor);
    for (size_t i = 0; i < gc_tensor_count(tensor); i++) {
        bool agree = isnan(expected[i]) ? isnan(values[i])
                     : isinf(expected[i])
                         ? values[i] == expected[i]
                         : fabs(values[i] - expected[i]) <= tolerance * (1 + fabs(expected[i]));
        if (!agree) {
            print_error("element %zu is %.17g, not %.17g\n", i, values[i], expected[i]);
            return false;
        }
    }
    return true;
}

bool same_bits(const gc_tensor *a, const gc_tensor *b)
{
    int ndim = gc_tensor_ndim(a);
    if (gc_tensor_type(a) != gc_tensor_type(b) || ndim != gc_tensor_ndim(b) ||
        memcmp(gc_tensor_shape(a), gc_tensor_shape(b), ndim * sizeof(size_t)) != 0)
        return false;
    size_t bytes = gc_tensor_count(a) * gc_type_size(gc_tensor_type(a));
    char *both = scratch(2 * bytes);
    check_ok(gc_tensor_read(NULL, a, both, bytes));
    check_ok(gc_tensor_read(NULL, b, both + bytes, bytes));
    return memcmp(both, both + bytes, bytes) == 0;
}

bool holds(const gc_tensor *tensor, size_t count, const double *expected)
{
    return gc_tensor_count(tensor) == count && has_values(tensor, expected);
}
