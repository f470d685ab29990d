/*
 * Sparse logistic regression through a kvstore. A worker pulls only the weights that its batch
 * uses, and pushes only their gradients.
 *
 *     gcrun -n 3 gc-kvstore-logistic
 *     gcrun -n 3 --servers 2 gc-kvstore-logistic --type dist_async
 */
#include <gc/ml.h>

#include <argp.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    FIELDS = 8, /* A sample has one feature of each field. */
    FIELD_SIZE = 128,
    FEATURES = FIELDS * FIELD_SIZE,
    BATCH = 64,
    STEPS = 300
};

typedef struct settings {
    const char *type, *compression;
    int victim;
} settings;

typedef struct batch {
    gc_sparse *samples;
    float labels[BATCH];
} batch;

static void must(gc_status status)
{
    if (status != GC_OK) {
        fprintf(stderr, "gc-kvstore-logistic: %s\n", gc_last_error());
        exit(1);
    }
}

/* Draws samples, and labels them by a rule for the model to find. */
static batch draw_batch(void)
{
    batch drawn;
    uint32_t words[BATCH * FIELDS];
    gc_tensor *offsets, *indices, *values;
    must(gc_context_random(NULL, words, BATCH * FIELDS));
    must(gc_tensor_create(NULL, GC_INT64, GC_SHAPE(BATCH + 1), &offsets));
    must(gc_tensor_create(NULL, GC_INT64, GC_SHAPE(BATCH * FIELDS), &indices));
    must(gc_tensor_create(NULL, GC_FLOAT32, GC_SHAPE(BATCH * FIELDS), &values));
    must(gc_tensor_fill(NULL, 1, values));
    int64_t *ends = (int64_t *)gc_tensor_data(offsets) + 1, *features = gc_tensor_data(indices);
    for (int row = 0, i = 0; row < BATCH; ends[row++] = i) {
        double score = 0;
        for (int field = 0; field < FIELDS; field++, i++) {
            features[i] = field * FIELD_SIZE + words[i] % FIELD_SIZE;
            score += sin((double)features[i]);
        }
        drawn.labels[row] = score > 0;
    }
    must(gc_sparse_create_csr(NULL, BATCH, FEATURES, offsets, indices, values, &drawn.samples));
    gc_tensor_free(offsets);
    gc_tensor_free(indices);
    gc_tensor_free(values);
    return drawn;
}

/* Leaves each sample's probability less its label in `errors`. */
static void predict(gc_kvstore *store, bool sparse, const batch *data, gc_tensor *errors)
{
    gc_sparse *weights = NULL;
    gc_kv_item item = GC_KV_ITEM(.name = "weights", .sparse_out = &weights,
                                 .row_ids = gc_sparse_indices(data->samples));
    must((sparse ? gc_kvstore_pull_rows : gc_kvstore_pull_with_sparse)(store, &item, 1));
    must(gc_kvstore_wait(store));
    must(gc_sparse_matmul_by_rows(NULL, data->samples, weights, errors));
    float *error = gc_tensor_data(errors);
    for (int row = 0; row < BATCH; row++)
        error[row] = 1 / (1 + expf(-error[row])) - data->labels[row];
    gc_sparse_free(weights);
}

static void push(gc_kvstore *store, bool sparse, const batch *data, const gc_tensor *errors)
{
    gc_sparse *rows = NULL;
    gc_tensor *dense = NULL;
    if (sparse) {
        must(gc_sparse_matmul_to_rows(NULL, data->samples, errors, &rows));
    } else {
        must(gc_tensor_create(NULL, GC_FLOAT32, GC_SHAPE(FEATURES), &dense));
        must(gc_sparse_matmul(NULL, GC_TRANSPOSE_A, 1, data->samples, errors, 0, dense));
    }
    must(gc_kvstore_push(store,
                         &GC_KV_ITEM(.name = "weights", .value = dense, .sparse_value = rows), 1));
    gc_sparse_free(rows);
    gc_tensor_free(dense);
}

static void declare(gc_kvstore *store, bool sparse)
{
    gc_optimiser_spec descent = {
        .struct_size = sizeof descent, .lazy = true, .learning_rate = 0.15};
    gc_tensor *zeros;
    gc_sparse *no_rows;
    must(gc_tensor_create(NULL, GC_FLOAT32, GC_SHAPE(FEATURES), &zeros));
    must(gc_sparse_from_dense(NULL, GC_SPARSE_ROWS, zeros, &no_rows));
    must(gc_kvstore_set_optimiser(store, &descent));
    must(gc_kvstore_init(store,
                         &GC_KV_ITEM(.name = "weights", .value = sparse ? NULL : zeros,
                                     .sparse_value = sparse ? no_rows : NULL),
                         1));
    gc_sparse_free(no_rows);
    gc_tensor_free(zeros);
}

static void train(gc_kvstore *store, const settings *given)
{
    /* Compression applies to dense pushes. */
    bool sparse = !given->compression;
    if (given->compression)
        must(gc_kvstore_set_compression(store, given->compression, 0.5));
    declare(store, sparse);
    int first_rank = gc_kvstore_rank(store), right = 0;
    gc_context_set_seed(NULL, first_rank);
    gc_tensor *errors;
    must(gc_tensor_create(NULL, GC_FLOAT32, GC_SHAPE(BATCH), &errors));
    for (uint64_t step = gc_kvstore_step(store); step < STEPS; step++) {
        if (step == STEPS / 2 && first_rank == given->victim && !gc_kvstore_joined_late(store))
            raise(SIGKILL);
        batch data = draw_batch();
        predict(store, sparse, &data, errors);
        for (int row = 0; step >= STEPS - 20 && row < BATCH; row++)
            right += fabsf(((float *)gc_tensor_data(errors))[row]) < 0.5f;
        push(store, sparse, &data, errors);
        gc_sparse_free(data.samples);
        /* Here late workers come in, and learn the step. */
        if (step % 50 == 49) {
            gc_kvstore_set_step(store, step + 1);
            must(gc_kvstore_wait(store));
            /* Past the last barrier workers leave, and ranks close up. */
            if (step == STEPS - 1 && gc_kvstore_rank(store) == 0)
                printf("accuracy %.3f with %d workers\n", right / (20.0 * BATCH),
                       gc_kvstore_size(store));
            must(gc_kvstore_barrier(store));
        }
    }
    gc_tensor_free(errors);
}

static error_t parse(int key, char *value, struct argp_state *state)
{
    settings *given = state->input;
    if (key == 't') {
        given->type = value;
    } else if (key == 'c') {
        given->compression = value;
    } else if (key == 'k') {
        char *end;
        long rank = strtol(value, &end, 10);
        if (*end || end == value || rank < 0 || rank > INT32_MAX)
            argp_error(state, "--kill takes a rank, not \"%s\"", value);
        given->victim = (int)rank;
    } else {
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

int main(int argc, char **argv)
{
    static const struct argp_option options[] = {
        {"type", 't', "TYPE", 0, "dist_sync (the default), dist_async or local", 0},
        {"compression", 'c', "TYPE", 0, "Push dense gradients, as 1bit or 2bit", 0},
        {"kill", 'k', "RANK", 0, "This worker dies halfway (use gcrun --elastic)", 0},
        {0}};
    settings given = {.type = "dist_sync", .victim = -1};
    argp_parse(&(struct argp){.options = options, .parser = parse}, argc, argv, 0, NULL, &given);

    gc_kvstore *store;
    must(gc_kvstore_create(given.type, NULL, &store));
    if (gc_kvstore_role(store) == GC_KV_WORKER)
        train(store, &given);
    else
        must(gc_kvstore_run_server(store, NULL, NULL));
    must(gc_kvstore_free(store));
    return 0;
}
