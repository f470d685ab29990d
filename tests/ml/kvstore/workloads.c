/* What the nodes of a trial do. Either way, every pulled bit is known beforehand. */
#include "ml/kvstore/losses.h"

#include <stdio.h>

#define TRY(call)                                                                                  \
    do {                                                                                           \
        gc_status tried = (call);                                                                  \
        if (tried != GC_OK)                                                                        \
            return tried;                                                                          \
    } while (0)

/* Of the split keys, a server's part of the first fits in a frame, and of the others does not. */
enum {
    SMALL,
    OTHER_SMALL,
    SPLIT,
    LARGE,
    TABLE, /* Row-sparse. */
    KEYS,
    STOP = KEYS, /* The first worker pushes to it to end the trial for all at one step. */
    FAILING,     /* The updater changes it, and then fails. */
    DISPUTED,    /* Workers give it different shapes. */
    FIRST_FRESH
};

enum {
    WIDTH = 48,
    HEIGHT = 800,
    MOST_WORKERS = 3
};

static const size_t counts[KEYS] = {1, 700, 1201, 40000, HEIGHT *WIDTH};

/* It is nowhere idempotent, and depends on how many commands its server has had. */
static gc_status decay(const gc_kv_update *update, void *context)
{
    float *stored = gc_tensor_data(update->stored), factor = 1 + (float)*(int *)context / 64;
    for (size_t i = 0; i < gc_tensor_count(update->stored); i++)
        stored[i] *= 0.9f;
    if (update->sum)
        check_ok(gc_tensor_axpby(update->context, factor, update->sum, 1, update->stored));
    if (update->sparse_sum) {
        const gc_tensor *indices = gc_sparse_indices(update->sparse_sum);
        const int64_t *row = gc_tensor_data(indices);
        const float *values = data(gc_sparse_values(update->sparse_sum));
        for (size_t i = 0; i < gc_tensor_count(indices) * WIDTH; i++)
            stored[row[i / WIDTH] * WIDTH + i % WIDTH] += factor * values[i];
    }
    return update->key == FAILING ? gc_set_error(GC_ERR_INVALID, "as planned") : GC_OK;
}

static gc_status count_command(int head, const void *body, size_t bytes, void *context)
{
    (void)body, (void)bytes;
    check(head == (*(int *)context)++);
    return GC_OK;
}

/* With several workers, an asynchronous store's result is exact only if their pushes commute. */
static bool counts_pushes(const trial *what)
{
    return strcmp(what->type, "dist_async") == 0 && what->workers > 1;
}

gc_status serve(gc_kvstore *store, const board *shared)
{
    int commands = 0;
    adder sum = {.factor = 1};
    if (counts_pushes(&shared->trial)) {
        check_ok(gc_kvstore_set_updater(store, add, &sum));
        return gc_kvstore_run_server(store, NULL, NULL);
    }
    if (shared->trial.rule == UPDATER)
        check_ok(gc_kvstore_set_updater(store, decay, &commands));
    return gc_kvstore_run_server(store, count_command, &commands);
}

static void report(gc_kvstore *store, board *shared, int node)
{
    int losses = shared->losses, missing;
    check(gc_kvstore_rank(store) >= 0 && gc_kvstore_rank(store) < gc_kvstore_size(store));
    shared->is_working[node] = true;
    if (node)
        return;
    check(gc_kvstore_rank(store) == 0);
    shared->size = gc_kvstore_size(store);
    shared->steps++;
    check_ok(gc_kvstore_missing_servers(store, &missing));
    if (!missing)
        shared->restored = losses;
}

/* Inits the keys that make a store large, or else checks them. */
static gc_status fill_store(gc_kvstore *store, bool inits)
{
    gc_tensor *value = filled(2000000, 0);
    for (int key = FIRST_FRESH; key < FIRST_FRESH + 10; key++) {
        check_ok(gc_tensor_fill(NULL, inits ? key : 0, value));
        TRY(inits ? gc_kvstore_init(store, ITEM(.key = key, .value = value))
                  : gc_kvstore_pull(store, ITEM(.key = key, .out = value)));
        TRY(gc_kvstore_wait(store));
        const float *pulled = data(value);
        for (size_t i = 0; i < 2000000; i += 1009)
            check(pulled[i] == key);
    }
    return GC_OK;
}

/* Node n adds 1 to every element whose index is n modulo MOST_NODES. */
static gc_status count_pushes(gc_kvstore *store, board *shared, int node)
{
    gc_kv_item items[TABLE];
    gc_tensor *before[TABLE];
    for (int key = OTHER_SMALL; key < TABLE; key++) {
        before[key] = filled(counts[key], 0);
        TRY(gc_kvstore_init(store, ITEM(.key = key, .value = before[key])));
        items[key] =
            GC_KV_ITEM(.key = key, .value = filled(counts[key], 0), .out = filled(counts[key], 0));
        for (size_t i = node; i < counts[key]; i += MOST_NODES)
            ((float *)gc_tensor_data(items[key].value))[i] = 1;
    }
    if (shared->trial.is_large)
        TRY(fill_store(store, true));
    /* Where both copies are lost, each worker must meet the error itself. */
    while (!shared->stop || shared->trial.schedule == TOGETHER) {
        int least[MOST_NODES];
        for (int i = 0; i < MOST_NODES; i++)
            least[i] = shared->pushes[i] + (i == node);
        TRY(gc_kvstore_push_pull(store, items + OTHER_SMALL, TABLE - OTHER_SMALL));
        TRY(gc_kvstore_wait(store));
        for (int key = OTHER_SMALL; key < TABLE; key++) {
            const float *now = data(items[key].out), *last = data(before[key]);
            for (size_t i = 0; i < counts[key]; i += 7)
                check(now[i] >= last[i] && now[i] >= least[i % MOST_NODES] &&
                      now[i] <= shared->pushes[i % MOST_NODES] + 1);
            check_ok(gc_tensor_copy(NULL, items[key].out, before[key]));
        }
        shared->pushes[node]++;
        report(store, shared, node);
    }
    return shared->trial.is_large ? fill_store(store, false) : GC_OK;
}

/* A worker follows the job's store with a local one, which gets the pushes of all. */
typedef struct follower {
    const trial *trial;
    board *shared;
    int node;
    gc_kvstore *store; /* NULL while a late worker catches up. */
    gc_kvstore *local;
    int commands;
    /* If workers change, only the first pushes anything but zeros. */
    int pushers;
    gc_tensor *gradients[MOST_WORKERS][KEYS], *residuals[MOST_WORKERS][TABLE];
    gc_tensor *ours[KEYS], *expected[KEYS], *table, *ids, *one;
} follower;

static void randomise(gc_tensor *tensor, unsigned seed)
{
    float *values = gc_tensor_data(tensor);
    for (size_t i = 0, count = gc_tensor_count(tensor); i < count; i++) {
        seed = seed * 1664525 + 1013904223;
        values[i] = (float)(seed >> 8) / (1 << 23) - 1;
    }
}

static void quantise(gc_tensor *gradient, gc_tensor *residual)
{
    float *g = gc_tensor_data(gradient), *r = gc_tensor_data(residual);
    for (size_t i = 0, count = gc_tensor_count(gradient); i < count; i++) {
        r[i] += g[i];
        g[i] = r[i] >= 0.5f ? 0.5f : r[i] <= -0.5f ? -0.5f : 0;
        r[i] -= g[i];
    }
}

static gc_status set_optimiser(gc_kvstore *store, const trial *what, int step)
{
    int period = step / 5;
    gc_optimiser_spec spec = {.struct_size = sizeof spec,
                              .kind = what->rule == ADAM ? GC_OPTIMISER_ADAM : GC_OPTIMISER_SGD,
                              .momentum = what->rule == ADAM ? 0 : 0.9,
                              .lazy = what->rule == MOMENTUM,
                              .learning_rate = 0.1 / (1 + period % 7)};
    return store && what->rule >= MOMENTUM ? gc_kvstore_set_optimiser(store, &spec) : GC_OK;
}

static gc_status declare(follower *self, gc_kvstore *store)
{
    if (self->trial->compresses)
        TRY(gc_kvstore_set_compression(store, "2bit", 0.5));
    for (int key = 0; key < TABLE; key++)
        TRY(gc_kvstore_init(store, ITEM(.key = key, .value = filled(counts[key], (float)key))));
    gc_sparse *empty = rows(HEIGHT, self->ids, self->ours[TABLE]);
    TRY(gc_kvstore_init(store, ITEM(.key = TABLE, .sparse_value = empty)));
    TRY(gc_kvstore_init(store, ITEM(.key = STOP, .value = filled(1, 0))));
    TRY(gc_kvstore_init(store, ITEM(.key = FAILING, .value = filled(1, 0))));
    return gc_kvstore_wait(store);
}

/* Pulls into the operands themselves, so a repeated push may hold what was pulled. */
static gc_status push_pull(gc_kvstore *store, gc_tensor *(*values)[KEYS], int count, gc_tensor *ids,
                           gc_tensor **out, gc_tensor *table)
{
    gc_kv_item items[MOST_WORKERS * KEYS] = {0};
    gc_sparse *arrays[MOST_WORKERS];
    for (int i = 0; i < count; i++) {
        for (int key = 0; key < TABLE; key++)
            items[i * KEYS + key] =
                GC_KV_ITEM(.key = key, .value = values[i][key], .out = i ? NULL : out[key]);
        check_ok(gc_sparse_create_rows(NULL, HEIGHT, ids, values[i][TABLE], &arrays[i]));
        items[i * KEYS + TABLE] = GC_KV_ITEM(.key = TABLE, .sparse_value = arrays[i]);
    }
    gc_status status = gc_kvstore_push_pull(store, items, count * KEYS);
    for (int i = 0; i < count; i++)
        gc_sparse_free(arrays[i]);
    TRY(status);
    TRY(gc_kvstore_pull_rows(store, ITEM(.key = TABLE, .out = table, .row_ids = ids)));
    return gc_kvstore_wait(store);
}

static gc_status train(follower *self, int step)
{
    int64_t *row = gc_tensor_data(self->ids);
    for (int i = 0; i < HEIGHT / 2; i++)
        row[i] = 2 * i + (i * step / 3) % 2;
    for (int key = 0; key < KEYS; key++) {
        check_ok(gc_tensor_fill(NULL, 0, self->ours[key]));
        for (int pusher = 0; pusher < self->pushers; pusher++) {
            gc_tensor *gradient = self->gradients[pusher][key];
            randomise(gradient, (step * KEYS + key) * MOST_WORKERS + pusher);
            if (pusher == self->node)
                check_ok(gc_tensor_copy(NULL, gradient, self->ours[key]));
            if (self->trial->compresses && key < TABLE)
                quantise(gradient, self->residuals[pusher][key]);
        }
    }
    check_ok(push_pull(self->local, self->gradients, self->pushers, self->ids, self->expected,
                       self->expected[TABLE]));
    if (!self->store)
        return GC_OK;
    TRY(push_pull(self->store, &self->ours, 1, self->ids, self->ours, self->table));
    for (int key = 0; key < KEYS; key++)
        check(equal(key == TABLE ? self->table : self->ours[key], self->expected[key]));
    return GC_OK;
}

/* An error that a worker would have had must reach it, once, whichever server it comes from. */
static gc_status expect_error(gc_kvstore *store, gc_status expected, const char *words)
{
    gc_status status = gc_kvstore_wait(store);
    if (status == GC_ERR_MEMBERSHIP)
        return status;
    check_error(status, expected, words);
    return GC_OK;
}

static gc_status fail_an_update(follower *self)
{
    float expected;
    check_ok(gc_tensor_fill(NULL, self->pushers, self->one));
    check_ok(gc_kvstore_push(self->local, ITEM(.key = FAILING, .value = self->one)));
    check(gc_kvstore_wait(self->local) == GC_ERR_CALLBACK);
    check_ok(gc_kvstore_pull(self->local, ITEM(.key = FAILING, .out = self->one)));
    check_ok(gc_kvstore_wait(self->local));
    expected = *data(self->one);
    if (!self->store)
        return GC_OK;
    check_ok(gc_tensor_fill(NULL, self->node < self->pushers, self->one));
    TRY(gc_kvstore_push(self->store, ITEM(.key = FAILING, .value = self->one)));
    TRY(expect_error(self->store, GC_ERR_CALLBACK, "as planned"));
    TRY(gc_kvstore_pull(self->store, ITEM(.key = FAILING, .out = self->one)));
    TRY(gc_kvstore_wait(self->store));
    check(*data(self->one) == expected);
    return GC_OK;
}

static gc_status init_more(follower *self, int step)
{
    gc_tensor *value = self->ours[SPLIT];
    check_ok(gc_tensor_fill(NULL, step + self->node, value));
    TRY(gc_kvstore_broadcast(self->store,
                             ITEM(.key = FIRST_FRESH + step, .value = value, .out = value)));
    TRY(gc_kvstore_wait(self->store));
    check(data(value)[0] == step && data(value)[counts[SPLIT] - 1] == step);
    if (self->trial->workers == 1)
        return GC_OK;
    TRY(gc_kvstore_init(self->store,
                        ITEM(.key = DISPUTED, .value = self->node ? value : self->one)));
    return expect_error(self->store, GC_ERR_MISMATCH, "on one worker");
}

/* Goes back to the values and the optimiser's state of a few steps ago. */
static gc_status checkpoint(follower *self, bool loads)
{
    char ours[64], theirs[64];
    snprintf(ours, sizeof ours, "%s/%d", self->shared->folder, self->node);
    snprintf(theirs, sizeof theirs, "%s/job", self->shared->folder);
    check_ok((loads ? gc_kvstore_load : gc_kvstore_save)(self->local, ours));
    if (self->store && loads)
        return gc_kvstore_load(self->store, theirs);
    return self->store && self->node == 0 ? gc_kvstore_save(self->store, theirs) : GC_OK;
}

static gc_status take_step(follower *self, int step)
{
    const trial *what = self->trial;
    if (step % 5 == 0) {
        check_ok(set_optimiser(self->local, what, step));
        TRY(set_optimiser(self->store, what, step));
    }
    if (self->store && self->node == 0)
        TRY(gc_kvstore_send_command(self->store, self->commands, NULL, 0));
    self->commands++;
    TRY(train(self, step));
    if (what->rule == UPDATER)
        TRY(fail_an_update(self));
    /* A checkpoint must have every key, so none is added between a save and its load. */
    if (step % 16 < 4 && !what->workers_change)
        TRY(init_more(self, step));
    return step % 16 == 4 || step % 16 == 7 ? checkpoint(self, step % 16 == 7) : GC_OK;
}

static gc_status agree_to_stop(follower *self, bool *stops)
{
    check_ok(gc_tensor_fill(NULL, self->node == 0 && self->shared->stop, self->one));
    TRY(gc_kvstore_push_pull(self->store, ITEM(.key = STOP, .value = self->one, .out = self->one)));
    TRY(gc_kvstore_wait(self->store));
    *stops = *data(self->one) != 0;
    return GC_OK;
}

static gc_status follow(follower *self, gc_kvstore *store)
{
    int step = 0;
    check_ok(declare(self, self->local));
    while (step < (int)gc_kvstore_step(store))
        check_ok(take_step(self, step++));
    self->store = store;
    TRY(declare(self, store));
    for (bool stops = false;;) {
        TRY(take_step(self, step++));
        TRY(agree_to_stop(self, &stops));
        if (stops)
            return GC_OK;
        gc_kvstore_set_step(store, step);
        TRY(gc_kvstore_barrier(store));
        report(store, self->shared, self->node);
    }
}

gc_status work(gc_kvstore *store, board *shared, int node)
{
    const trial *what = &shared->trial;
    if (counts_pushes(what))
        return count_pushes(store, shared, node);
    follower self = {.trial = what,
                     .shared = shared,
                     .node = node,
                     .pushers = what->workers_change ? 1 : what->workers,
                     .table = zeros(GC_FLOAT32, GC_SHAPE(HEIGHT, WIDTH)),
                     .ids = zeros(GC_INT64, GC_SHAPE(HEIGHT / 2)),
                     .one = filled(1, 0)};
    check(self.pushers <= MOST_WORKERS);
    for (int i = 0; i < HEIGHT / 2; i++)
        ((int64_t *)gc_tensor_data(self.ids))[i] = i;
    for (int key = 0; key < TABLE; key++) {
        self.ours[key] = filled(counts[key], 0);
        self.expected[key] = filled(counts[key], 0);
        for (int pusher = 0; pusher < self.pushers; pusher++) {
            self.gradients[pusher][key] = filled(counts[key], 0);
            self.residuals[pusher][key] = filled(counts[key], 0);
        }
    }
    self.ours[TABLE] = zeros(GC_FLOAT32, GC_SHAPE(HEIGHT / 2, WIDTH));
    self.expected[TABLE] = zeros(GC_FLOAT32, GC_SHAPE(HEIGHT, WIDTH));
    for (int pusher = 0; pusher < self.pushers; pusher++)
        self.gradients[pusher][TABLE] = zeros(GC_FLOAT32, GC_SHAPE(HEIGHT / 2, WIDTH));
    check_ok(gc_kvstore_create("local", NULL, &self.local));
    if (what->rule == UPDATER)
        check_ok(gc_kvstore_set_updater(self.local, decay, &self.commands));
    gc_status status = follow(&self, store);
    char error[1024];
    snprintf(error, sizeof error, "%s", gc_last_error());
    check_ok(gc_kvstore_free(self.local));
    return status == GC_OK ? GC_OK : gc_set_error(status, "%s", error);
}
