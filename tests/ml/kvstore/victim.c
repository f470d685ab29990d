/*
 * Usage: gcrun -n 1 --servers 2 victim FOLDER TASK...
 * The worker has those servers die, each once the one before is replaced, and prints its sum of
 * one push for each. The servers' profiler runs throughout, and writes to FOLDER. A worker that is
 * named dies itself.
 */
#include <gc/ml.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void must(gc_status status)
{
    if (status != GC_OK) {
        fprintf(stderr, "victim: %s\n", gc_last_error());
        exit(1);
    }
}

static gc_status die_if_named(int head, const void *body, size_t bytes, void *context)
{
    (void)head, (void)bytes;
    if (context && strcmp(body, context) == 0)
        raise(SIGKILL);
    return GC_OK;
}

static void profile(gc_kvstore *store, const char *folder, const char *name)
{
    char file[4096];
    snprintf(file, sizeof file, "%s/%s", folder, name);
    gc_profile_options options = {.struct_size = sizeof options, .file = file};
    must(gc_kvstore_profile_servers(store, GC_KV_PROFILE_CONFIGURE, &options));
    must(gc_kvstore_profile_servers(store, GC_KV_PROFILE_START, NULL));
}

static void work(gc_kvstore *store, const char *folder, char **victims)
{
    gc_tensor *value, *out;
    gc_optimiser_spec spec = {.struct_size = sizeof spec, .learning_rate = 1};
    must(gc_tensor_create(NULL, GC_FLOAT32, GC_SHAPE(1), &value));
    must(gc_tensor_create(NULL, GC_FLOAT32, GC_SHAPE(1), &out));
    gc_kv_item item = GC_KV_ITEM(.value = value, .out = out);
    must(gc_kvstore_set_optimiser(store, &spec));
    must(gc_kvstore_init(store, &item, 1));
    must(gc_tensor_fill(NULL, -1, value));
    profile(store, folder, "before.json");
    must(gc_kvstore_push(store, &item, 1));
    must(gc_kvstore_wait(store));
    must(gc_kvstore_profile_servers(store, GC_KV_PROFILE_STOP, NULL));
    profile(store, folder, "after.json");
    for (; *victims; victims++) {
        die_if_named(0, *victims, 0, getenv("GC_TASK_ID"));
        must(gc_kvstore_send_command(store, 0, *victims, strlen(*victims) + 1));
        for (int missing = 1; missing; usleep(1000))
            must(gc_kvstore_missing_servers(store, &missing));
        must(gc_kvstore_push_pull(store, &item, 1));
        must(gc_kvstore_wait(store));
    }
    must(gc_kvstore_profile_servers(store, GC_KV_PROFILE_DUMP, NULL));
    printf("sum %g\n", *(float *)gc_tensor_data(out) - 1);
    gc_tensor_free(value);
    gc_tensor_free(out);
}

int main(int argc, char **argv)
{
    gc_kvstore *store;
    if (argc < 2)
        return 2;
    must(gc_kvstore_create("dist_sync", NULL, &store));
    if (gc_kvstore_role(store) == GC_KV_WORKER)
        work(store, argv[1], argv + 2);
    else
        must(gc_kvstore_run_server(store, die_if_named, getenv("GC_TASK_ID")));
    must(gc_kvstore_free(store));
    return 0;
}
