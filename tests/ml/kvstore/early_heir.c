/*
 * Usage: GC_KVSTORE_COPIES=2 gcrun -n 1 --servers 3 --elastic --restarts 1 early-heir FOLDER
 * Server 1's replacement inherits share 0 before it has its own, which brings the commands. Its
 * updater must not run without the factor that a command has set.
 */
#include <gc/ml.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    SERVERS = 3,
    FACTOR = 7,
    SETTLING_MICROSECONDS = 400000
};

typedef struct server {
    int founding_rank; /* -1 on the replacement. */
    int factor;
} server;

static void must(gc_status status)
{
    if (status != GC_OK) {
        fprintf(stderr, "early-heir: %s\n", gc_last_error());
        exit(1);
    }
}

static void post(const char *file)
{
    FILE *made = fopen(file, "w");
    if (!made || fclose(made) != 0)
        exit(2);
}

static void await(const char *file)
{
    while (access(file, F_OK) != 0)
        usleep(1000);
}

static gc_status set_factor(int head, const void *body, size_t bytes, void *context)
{
    (void)body, (void)bytes;
    ((server *)context)->factor = head;
    return GC_OK;
}

/* Key k is in share k. Server 2 stalls on its key, and the other founders die of theirs. */
static gc_status add_scaled(const gc_kv_update *update, void *context)
{
    const server *self = context;
    if (update->key == self->founding_rank) {
        if (update->key != 2)
            raise(SIGKILL);
        post("stalled");
        await("released");
    }
    return gc_tensor_axpby(update->context, self->factor, update->sum, 1, update->stored);
}

static void serve(gc_kvstore *store)
{
    bool is_late = gc_kvstore_joined_late(store);
    server self = {.founding_rank = is_late ? -1 : gc_kvstore_rank(store)};
    must(gc_kvstore_set_updater(store, add_scaled, &self));
    if (is_late)
        post("replaced");
    /* The worker judges the outcome. */
    gc_kvstore_run_server(store, set_factor, &self);
}

static bool work(gc_kvstore *store)
{
    gc_tensor *values[SERVERS];
    gc_kv_item items[SERVERS];
    for (int key = 0; key < SERVERS; key++) {
        must(gc_tensor_create(NULL, GC_FLOAT32, GC_SHAPE(1), &values[key]));
        must(gc_tensor_fill(NULL, 1, values[key]));
        items[key] = GC_KV_ITEM(.key = key, .value = values[key], .out = values[key]);
    }
    must(gc_kvstore_init(store, items, SERVERS));
    must(gc_kvstore_send_command(store, FACTOR, NULL, 0));
    must(gc_kvstore_wait(store));
    must(gc_kvstore_push_pull(store, &items[2], 1));
    await("stalled");
    must(gc_kvstore_push_pull(store, &items[1], 1));
    await("replaced");
    usleep(SETTLING_MICROSECONDS);
    must(gc_kvstore_push_pull(store, &items[0], 1));
    usleep(SETTLING_MICROSECONDS);
    post("released");

    /* On a slow machine server 0 may die before its share is copied, which rightly ends the store.
     */
    gc_status status = gc_kvstore_wait(store);
    bool has_ended = status == GC_ERR_MEMBERSHIP && strstr(gc_last_error(), "both copies");
    must(has_ended ? GC_OK : status);
    bool is_right = true;
    for (int key = 0; key < SERVERS; key++) {
        float value = *(float *)gc_tensor_data(values[key]);
        printf("key %d: %g\n", key, value);
        is_right &= has_ended || value == 1 + FACTOR;
        gc_tensor_free(values[key]);
    }
    return is_right;
}

int main(int argc, char **argv)
{
    gc_kvstore *store;
    bool is_right = true;
    if (argc != 2 || chdir(argv[1]) != 0)
        return 2;
    must(gc_kvstore_create("dist_sync", NULL, &store));
    if (gc_kvstore_role(store) == GC_KV_WORKER)
        is_right = work(store);
    else
        serve(store);
    gc_kvstore_free(store);
    return !is_right;
}
