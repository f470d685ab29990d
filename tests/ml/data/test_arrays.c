/* Data sets made of the members' own arrays. */
#include "support/job.h"

#include <gc/ml.h>

#include <math.h>

/* Two rows, the first with its columns out of order. */
static gc_dataset_arrays sample(void)
{
    static const float values[] = {2, 0.5f, -1};
    static const int32_t starts[] = {0, 2, 3}, columns[] = {2, 0, 1};
    static const double labels[] = {7, 3};
    return (gc_dataset_arrays){.struct_size = sizeof(gc_dataset_arrays),
                               .rows = 2,
                               .features = 3,
                               .values = values,
                               .row_starts = starts,
                               .columns = columns,
                               .labels = labels,
                               .value_type = GC_FLOAT32,
                               .index_type = GC_INT32,
                               .flags = GC_DATASET_CLASSES};
}

static void every_layout_gives_the_same_rows(void **state)
{
    (void)state;
    const double dense[] = {0.5, 0, 2, 0, -1, 0};
    const int64_t starts[] = {0, 2, 3}, columns[] = {2, 0, 1};
    gc_dataset_arrays ways[] = {sample(), sample(), sample()};
    ways[1].row_starts = starts;
    ways[1].columns = columns;
    ways[1].index_type = GC_INT64;
    ways[2].row_starts = NULL;
    ways[2].values = dense;
    ways[2].value_type = GC_FLOAT64;
    for (size_t way = 0; way < 3; way++) {
        gc_dataset *dataset;
        float batch[6];
        check_ok(gc_dataset_create(NULL, &ways[way], &dataset));
        check_ok(gc_dataset_copy_rows(dataset, (size_t[]){0, 1}, 2, batch));
        for (size_t i = 0; i < 6; i++)
            check(batch[i] == dense[i]);
        gc_dataset_free(dataset);
    }
}

static void bad_arrays_are_refused(void **state)
{
    (void)state;
    gc_dataset_arrays cases[] = {sample(), sample(), sample(), sample(), sample(), sample()};
    cases[0].values = (float[]){1, 1, NAN};
    cases[1].columns = (int32_t[]){0, 3, 1};
    cases[2].columns = (int32_t[]){1, 1, 1};
    cases[3].row_starts = (int32_t[]){0, 2, 1};
    cases[4].weights = (double[]){1, -1};
    cases[5].labels = (double[]){1, 0.5};
    const char *causes[] = {"row 1 of rank 0: a value is not",
                            "no column 3",
                            "repeated",
                            "from 2 to 1",
                            "negative",
                            "cannot name a class"};
    gc_dataset *dataset;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        check_error(gc_dataset_create(NULL, &cases[i], &dataset), GC_ERR_INVALID, causes[i]);
}

/* Rank 1 has no rows, and only rank 2 has weights. */
static void pool_rows(gc_task *task, gc_group *world, void *context)
{
    (void)task, (void)context;
    int rank = gc_group_rank(world);
    const double labels[] = {5, 9}, weights[] = {4, 0};
    gc_dataset_arrays mine = rank == 1 ? (gc_dataset_arrays){.struct_size = sizeof mine} : sample();
    gc_dataset *dataset;
    mine.features += rank;
    check_error(gc_dataset_create(world, &mine, &dataset), GC_ERR_INVALID, "numbers of features");
    mine.features -= rank;
    if (rank == 2) {
        mine.labels = labels;
        mine.weights = weights;
    }
    check_ok(gc_dataset_create(world, &mine, &dataset));
    gc_dataset_info info = {.struct_size = sizeof info};
    check_ok(gc_dataset_describe(dataset, &info));
    check(info.total_rows == 4 && info.features == 3 && info.first_row == (rank ? 2 : 0));
    check(info.total_weight == 6 && info.class_count == 3 && info.classes[1] == 5);
    gc_dataset_free(dataset);
}

static void members_pool_their_rows(void **state)
{
    (void)state;
    test_job_run(&(test_job){.size = 3, .body = pool_rows});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_layout_gives_the_same_rows),
        cmocka_unit_test(bad_arrays_are_refused),
        cmocka_unit_test(members_pool_their_rows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
