/* The files that release 0.1.0 wrote open whole. */
#include "gcrun/job_file.h"
#include "support/check.h"

#include <gc/ml.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define VALUES(type, ...) ((const type[]){__VA_ARGS__})

typedef struct entry {
    const char *name;
    gc_type type;
    int ndim;
    const size_t *shape;
    const void *values;
} entry;

static const gc_optimiser_spec sgd = {.struct_size = sizeof sgd},
                               momentum = {.struct_size = sizeof momentum, .momentum = 0.5},
                               adam = {.struct_size = sizeof adam, .kind = GC_OPTIMISER_ADAM};
static const int64_t two_steps = 2;

/* The checkpoint has these tensors, bit for bit, and no others. */
static void check_tensors(const gc_checkpoint *checkpoint, const entry *entries, size_t count)
{
    const char *name = NULL;
    for (const entry *wanted = entries; wanted < entries + count; wanted++) {
        gc_tensor *tensor;
        check_ok(gc_checkpoint_get(checkpoint, wanted->name, &tensor));
        check(gc_tensor_type(tensor) == wanted->type && gc_tensor_ndim(tensor) == wanted->ndim);
        assert_memory_equal(gc_tensor_shape(tensor), wanted->shape, wanted->ndim * sizeof(size_t));
        assert_memory_equal(gc_tensor_data(tensor), wanted->values,
                            gc_tensor_count(tensor) * gc_type_size(wanted->type));
        name = gc_checkpoint_next(checkpoint, name);
    }
    check(!gc_checkpoint_next(checkpoint, name));
}

static void tensors_of_every_type(void **state)
{
    (void)state;
    const entry entries[] = {
        {"int8", GC_INT8, GC_SHAPE(2), VALUES(int8_t, INT8_MIN, INT8_MAX)},
        {"uint8", GC_UINT8, GC_SHAPE(3), VALUES(uint8_t, 0, 1, UINT8_MAX)},
        {"int16", GC_INT16, GC_SHAPE(2), VALUES(int16_t, INT16_MIN, 258)},
        {"uint16", GC_UINT16, GC_SHAPE(2), VALUES(uint16_t, UINT16_MAX, 258)},
        {"int32", GC_INT32, GC_SHAPE(2), VALUES(int32_t, INT32_MIN, 66051)},
        {"uint32", GC_UINT32, GC_SHAPE(2), VALUES(uint32_t, UINT32_MAX, 66051)},
        {"int64", GC_INT64, GC_SHAPE(2), VALUES(int64_t, INT64_MIN, INT64_MAX)},
        {"uint64", GC_UINT64, GC_SHAPE(2), VALUES(uint64_t, UINT64_MAX, 1)},
        {"float16", GC_FLOAT16, GC_SHAPE(3), VALUES(uint16_t, 0x3c00, 0x8001, 0x7e01)},
        {"bfloat16", GC_BFLOAT16, GC_SHAPE(3), VALUES(uint16_t, 0x3f80, 0x8001, 0x7fc1)},
        {"float32", GC_FLOAT32, GC_SHAPE(2, 3), VALUES(float, 0.1F, -0.0F, 1e-45F, 3e38F, 5, -6)},
        {"float64", GC_FLOAT64, GC_SHAPE(1, 2, 1, 1, 1, 1, 1, 1), VALUES(double, 0.1, -1e300)},
        {"scalar \"é\"", GC_FLOAT64, 0, NULL, VALUES(double, 2.5)},
        {"empty", GC_FLOAT32, GC_SHAPE(3, 0), NULL}};
    gc_checkpoint *file;
    check_ok(gc_checkpoint_load(NULL, RELEASED "/tensors.safetensors", &file));
    check_tensors(file, entries, LENGTH(entries));

    const char *texts[][2] = {{"epoch", "12"}, {"note", "two\n\"línes\""}}, *key = NULL, *text;
    for (size_t i = 0; i < LENGTH(texts); i++) {
        check_ok(gc_checkpoint_get_metadata(file, texts[i][0], &text));
        assert_string_equal(text, texts[i][1]);
        key = gc_checkpoint_next_metadata(file, key);
    }
    check(!gc_checkpoint_next_metadata(file, key));
    gc_checkpoint_free(file);
}

static void optimisers(void **state)
{
    (void)state;
    const entry entries[] = {
        {"sgd.step", GC_INT64, 0, NULL, &two_steps},
        {"momentum.step", GC_INT64, 0, NULL, &two_steps},
        {"momentum.m", GC_FLOAT32, GC_SHAPE(3), VALUES(float, -0.375F, 0.75F, -1.5F)},
        {"adam.step", GC_INT64, 0, NULL, &two_steps},
        {"adam.m", GC_FLOAT32, GC_SHAPE(3), VALUES(float, 0.75F, -1.5F, 3)},
        {"adam.v", GC_FLOAT32, GC_SHAPE(3), VALUES(float, 0.4375F, 1.75F, 7)}};
    const char *names[] = {"sgd", "momentum", "adam"};
    const gc_optimiser_spec *specs[] = {&sgd, &momentum, &adam};
    gc_checkpoint *file, *restored;
    gc_tensor *weights;
    check_ok(gc_checkpoint_load(NULL, RELEASED "/optimisers.safetensors", &file));
    check_ok(gc_checkpoint_create(&restored));
    check_ok(gc_tensor_create(NULL, GC_FLOAT32, GC_SHAPE(3), &weights));
    for (size_t i = 0; i < LENGTH(names); i++) {
        gc_optimiser *optimiser;
        check_ok(gc_optimiser_create(NULL, specs[i], weights, &optimiser));
        check_ok(gc_optimiser_restore(NULL, file, names[i], optimiser));
        check_ok(gc_optimiser_save(optimiser, names[i], restored));
        gc_optimiser_free(optimiser);
    }
    check_tensors(restored, entries, LENGTH(entries));
    gc_tensor_free(weights);
    gc_checkpoint_free(restored);
    gc_checkpoint_free(file);
}

static void init_to_zero(gc_kvstore *store, gc_kv_item item, gc_type type, int ndim,
                         const size_t *shape, bool row_sparse)
{
    gc_tensor *zeros;
    gc_sparse *rows = NULL;
    check_ok(gc_tensor_create(NULL, type, ndim, shape, &zeros));
    if (row_sparse)
        check_ok(gc_sparse_from_dense(NULL, GC_SPARSE_ROWS, zeros, &rows));
    item.value = row_sparse ? NULL : zeros;
    item.sparse_value = rows;
    check_ok(gc_kvstore_init(store, &item, 1));
    check_ok(gc_kvstore_wait(store));
    gc_sparse_free(rows);
    gc_tensor_free(zeros);
}

/* Only a save shows all that a store holds. This frees the store. */
static void check_store(gc_kvstore *store, const char *path, uint64_t step, const entry *entries,
                        size_t count)
{
    check_ok(gc_kvstore_load(store, path));
    assert_int_equal(gc_kvstore_step(store), step);
    char copy[64];
    snprintf(copy, sizeof copy, "kvstore-%d.safetensors", (int)getpid());
    gc_checkpoint *held;
    check_ok(gc_kvstore_save(store, copy));
    check_ok(gc_checkpoint_load(NULL, copy, &held));
    check(unlink(copy) == 0);
    check_tensors(held, entries, count);
    gc_checkpoint_free(held);
    check_ok(gc_kvstore_free(store));
}

static void store_with_string_keys_and_adam(void **state)
{
    (void)state;
    const entry entries[] = {
        {"counts", GC_INT32, GC_SHAPE(2), VALUES(int32_t, -7, 9)},
        {"dense", GC_FLOAT32, GC_SHAPE(3), VALUES(float, 0.49999997F, 2.5F, 2.5F)},
        {"__optimiser__.dense.m", GC_FLOAT32, GC_SHAPE(3), VALUES(float, 0.75F, -1.5F, 3)},
        {"__optimiser__.dense.v", GC_FLOAT32, GC_SHAPE(3), VALUES(float, 0.4375F, 1.75F, 7)},
        {"__optimiser__.dense.step", GC_INT64, 0, NULL, &two_steps},
        {"rows", GC_FLOAT32, GC_SHAPE(3, 1), VALUES(float, 5, 0, 6.5F)},
        {"__optimiser__.rows.m", GC_FLOAT32, GC_SHAPE(3, 1), VALUES(float, 0, 0, 6)},
        {"__optimiser__.rows.v", GC_FLOAT32, GC_SHAPE(3, 1), VALUES(float, 0, 0, 28)},
        {"__optimiser__.rows.step", GC_INT64, 0, NULL, &two_steps}};
    gc_kvstore *store;
    check_ok(gc_kvstore_create("local", NULL, &store));
    check_ok(gc_kvstore_set_optimiser(store, &adam));
    init_to_zero(store, GC_KV_ITEM(.name = "counts"), GC_INT32, GC_SHAPE(2), false);
    init_to_zero(store, GC_KV_ITEM(.name = "dense"), GC_FLOAT32, GC_SHAPE(3), false);
    init_to_zero(store, GC_KV_ITEM(.name = "rows"), GC_FLOAT32, GC_SHAPE(3, 1), true);
    check_store(store, RELEASED "/kvstore-adam.safetensors", 5000000000, entries, LENGTH(entries));
}

/* Key 17 is float16, and the store keeps it with more bits than that has. */
static void store_with_integer_keys_and_momentum(void **state)
{
    (void)state;
    const entry entries[] = {
        {"0", GC_FLOAT64, GC_SHAPE(3), VALUES(double, 0.375, 3.25, 0.5)},
        {"__optimiser__.0.m", GC_FLOAT64, GC_SHAPE(3), VALUES(double, -0.375, 0.75, -1.5)},
        {"__optimiser__.0.step", GC_INT64, 0, NULL, &two_steps},
        {"17", GC_FLOAT32, GC_SHAPE(2), VALUES(float, 1 - 0x5p-15F, 0.75F)},
        {"__optimiser__.17.m", GC_FLOAT32, GC_SHAPE(2), VALUES(float, -0x3p-15F, -0.75F)},
        {"__optimiser__.17.step", GC_INT64, 0, NULL, &two_steps}};
    gc_kvstore *store;
    check_ok(gc_kvstore_create("local", NULL, &store));
    check_ok(gc_kvstore_set_optimiser(store, &momentum));
    init_to_zero(store, GC_KV_ITEM(.key = 0), GC_FLOAT64, GC_SHAPE(3), false);
    init_to_zero(store, GC_KV_ITEM(.key = 17), GC_FLOAT16, GC_SHAPE(2), false);
    check_store(store, RELEASED "/kvstore-momentum.safetensors", 2, entries, LENGTH(entries));
}

/* `predicted` is what the release made of `rows` with this model. */
static void check_model(const char *path, gc_linear_model_info wanted, const char *rows,
                        const double *predicted)
{
    gc_linear_model *model;
    gc_linear_model_info got = {.struct_size = sizeof got};
    check_ok(gc_linear_model_load(NULL, path, &model));
    check_ok(gc_linear_model_describe(model, &got));
    check(got.features == wanted.features && got.outputs == wanted.outputs);
    check(got.class_count == wanted.class_count && got.index_base == wanted.index_base);
    check(got.intercept == wanted.intercept && got.one_against_rest == wanted.one_against_rest);
    check(got.positive_class == wanted.positive_class);
    assert_memory_equal(got.classes, wanted.classes, got.class_count * sizeof(double));
    assert_memory_equal(got.weights, wanted.weights,
                        (got.features + got.intercept) * got.outputs * sizeof(double));

    gc_dataset *data;
    gc_dataset_options options = {.struct_size = sizeof options, .path = rows};
    gc_dataset_info about = {.struct_size = sizeof about};
    double predictions[6];
    check_ok(gc_dataset_load(NULL, &options, &data));
    check_ok(gc_dataset_describe(data, &about));
    check(about.rows > 0 && about.rows <= LENGTH(predictions));
    check_ok(gc_linear_predict(model, data, predictions));
    for (size_t row = 0; row < about.rows; row++)
        check(fabs(predictions[row] - predicted[row]) < 1e-14);
    gc_dataset_free(data);
    gc_linear_model_free(model);
}

static void models(void **state)
{
    (void)state;
    check_model(
        RELEASED "/logistic.model",
        (gc_linear_model_info){.features = 2,
                               .outputs = 1,
                               .weights = VALUES(double, 1.2561838243301269, -0.78764837687786748),
                               .classes = VALUES(double, 3, -2),
                               .class_count = 2,
                               .index_base = GC_INDEX_FROM_ONE},
        RELEASED "/pair.libsvm", VALUES(double, 3, -2, 3, -2));
    check_model(RELEASED "/squared.model",
                (gc_linear_model_info){.features = 2,
                                       .outputs = 1,
                                       .weights = VALUES(double, 1.071381009456013,
                                                         -1.2997736050063953, 1.203888666931757),
                                       .index_base = GC_INDEX_FROM_ONE,
                                       .intercept = true},
                RELEASED "/pair.libsvm",
                VALUES(double, 1.6253828738845724, -2.4670395525370465, 3.346650685843783,
                       -0.74577174057783591));
    check_model(RELEASED "/softmax.model",
                (gc_linear_model_info){.features = 2,
                                       .outputs = 3,
                                       .weights = VALUES(double, 0.99965077457625284,
                                                         -0.5731563709663926, -0.4264944036098603,
                                                         0.087889437887264818, 0.89836876315257552,
                                                         -0.98625820103984041, -0.0848781366349428,
                                                         -0.058894230499425743, 0.1437723671343685),
                                       .classes = VALUES(double, 1, 2, 5),
                                       .class_count = 3,
                                       .index_base = GC_INDEX_FROM_ZERO,
                                       .intercept = true},
                RELEASED "/classes.libsvm", VALUES(double, 1, 2, 5, 1, 2, 5));
    check_model(
        RELEASED "/one-against-rest.model",
        (gc_linear_model_info){.features = 2,
                               .outputs = 1,
                               .weights = VALUES(double, -0.99389413799303095, 1.112627935089441),
                               .classes = VALUES(double, 1, -1),
                               .class_count = 2,
                               .index_base = GC_INDEX_FROM_ZERO,
                               .one_against_rest = true,
                               .positive_class = 2},
        RELEASED "/classes.libsvm", VALUES(double, -1, 1, -1, -1, 1, -1));
}

static void check_job(const char *path, const char *driver, const char *token, bool elastic)
{
    job_contact contact;
    check_ok(job_file_read(path, &contact));
    assert_string_equal(contact.driver, driver);
    assert_string_equal(contact.token, token);
    check(contact.elastic == elastic && !contact.failover && contact.master_port == 29500);
    job_contact_free(&contact);
}

static void job_files(void **state)
{
    (void)state;
    check_job(RELEASED "/fixed.job", "127.0.0.1:39129", "example", false);
    check_job(RELEASED "/elastic.job", "127.0.0.1:39889", "an \"example\" tokén", true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tensors_of_every_type),
        cmocka_unit_test(optimisers),
        cmocka_unit_test(store_with_string_keys_and_adam),
        cmocka_unit_test(store_with_integer_keys_and_momentum),
        cmocka_unit_test(models),
        cmocka_unit_test(job_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
