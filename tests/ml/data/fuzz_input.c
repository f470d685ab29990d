/* libFuzzer's target: any bytes are a sound data set or model, or are refused with a reason. */
#include <gc/ml.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void require(bool condition)
{
    if (!condition)
        abort();
}

typedef struct memory_file {
    int fd;
    char path[32];
} memory_file;

static memory_file make_file(const void *bytes, size_t size)
{
    memory_file file = {.fd = memfd_create("fuzz", 0)};
    require(write(file.fd, bytes, size) == (ssize_t)size);
    snprintf(file.path, sizeof file.path, "/dev/fd/%d", file.fd);
    return file;
}

static void check_dataset(const gc_dataset *dataset)
{
    gc_dataset_info data = {.struct_size = sizeof data};
    require(gc_dataset_describe(dataset, &data) == GC_OK);
    require(data.rows > 0 && data.features <= GC_DATASET_MAX_FEATURES);
    for (size_t i = 0; data.values && i < data.total_values; i++)
        require(isfinite(data.values[i]));
    for (size_t row = 0; row < data.rows; row++)
        require(isfinite(data.labels[row]));
    if (data.layout != GC_DATASET_SPARSE) {
        require(data.total_values == data.rows * data.features);
        return;
    }
    require(data.row_starts[data.rows] == data.total_values);
    for (size_t row = 0; row < data.rows; row++)
        for (size_t i = data.row_starts[row]; i < data.row_starts[row + 1]; i++)
            require(data.columns[i] < data.features &&
                    (i == data.row_starts[row] || data.columns[i] > data.columns[i - 1]));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static const char *const label_columns[] = {NULL, NULL, "last", "none", "2"};
    memory_file file = make_file(bytes, size);
    memory_file labels = make_file((uint8_t[]){0, 0, 8, 1, 0, 0, 0, 2, 1, 0}, 10);
    gc_dataset_options options = {.struct_size = sizeof options,
                                  .path = file.path,
                                  .labels_path = labels.path,
                                  .label_column = label_columns[size % 5],
                                  .weight_column = size % 7 ? NULL : "3",
                                  .ignored_columns = size % 11 ? NULL : "a,4",
                                  .classes = size % 2};
    gc_dataset *dataset = NULL;
    gc_status status = gc_dataset_load(NULL, &options, &dataset);
    if (status == GC_OK)
        check_dataset(dataset);
    else
        require(status == GC_ERR_FORMAT && strstr(gc_last_error(), "/dev/fd/"));

    gc_linear_model *model = NULL;
    status = gc_linear_model_load(NULL, file.path, &model);
    if (status == GC_OK)
        require(gc_linear_model_save(model, "/dev/null") == GC_OK);
    else
        require(status == GC_ERR_FORMAT && strstr(gc_last_error(), "/dev/fd/"));

    gc_linear_model_free(model);
    gc_dataset_free(dataset);
    close(file.fd);
    close(labels.fd);
    return 0;
}
