/*
 * Usage: waiter CALL. Once the file "start" exists, the other tasks wait in that call for task 0,
 * which makes it when the file "go" does.
 */
#include <gc/groupcomm.h>
#include <gc/ml.h>

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void require(gc_status status)
{
    if (status != GC_OK)
        errx(1, "%s", gc_last_error());
}

static void take_turn(void)
{
    puts("ready");
    fflush(stdout);
    const char *id = getenv("GC_TASK_ID");
    while (access(id && strcmp(id, "0") == 0 ? "go" : "start", F_OK) != 0)
        usleep(10000);
}

static void push_and_pull(void)
{
    gc_kvstore *store;
    gc_tensor *value;
    require(gc_kvstore_create("dist_sync", NULL, &store));
    require(gc_tensor_create(NULL, GC_FLOAT32, GC_SHAPE(4), &value));
    if (gc_kvstore_role(store) == GC_KV_WORKER) {
        require(gc_kvstore_init(store, &GC_KV_ITEM(.value = value), 1));
        require(gc_kvstore_wait(store));
        take_turn();
        require(gc_kvstore_push_pull(store, &GC_KV_ITEM(.value = value, .out = value), 1));
        require(gc_kvstore_wait(store));
    } else {
        require(gc_kvstore_run_server(store, NULL, NULL));
    }
    require(gc_kvstore_free(store));
    gc_tensor_free(value);
}

static gc_status pass_message(gc_group *world, bool probing)
{
    char byte = 0;
    if (gc_group_rank(world) == 0)
        return gc_send(world, 1, 0, &byte, 1);
    bool found = true;
    if (probing)
        require(gc_probe(world, 0, 0, TIMEOUT, &found, NULL));
    return found ? gc_receive(world, 0, 0, &byte, 1, NULL)
                 : gc_set_error(GC_ERR_TIMEOUT, "the probe found nothing");
}

static gc_status call(const char *name, gc_task *task, gc_group *world)
{
    if (strcmp(name, "update") == 0)
        return gc_group_update(world, NULL);
    if (strcmp(name, "agree") == 0)
        return gc_group_agree(world, true, &(bool){false});
    if (strcmp(name, "receive") == 0 || strcmp(name, "probe") == 0)
        return pass_message(world, strcmp(name, "probe") == 0);
    if (strcmp(name, "create") != 0)
        return gc_barrier(world);
    gc_group_spec spec = {.struct_size = sizeof spec,
                          .name = "pair",
                          .members = (gc_task_id[]){0, 1},
                          .member_count = 2};
    return gc_task_create_group(task, &spec, &(gc_group *){NULL});
}

int main(int argc, char **argv)
{
    const char *name = argv[argc - 1];
    if (strcmp(name, "kvstore") == 0) {
        push_and_pull();
        return 0;
    }
    bool joining = strcmp(name, "join") == 0;
    if (joining)
        take_turn();
    gc_task *task;
    gc_group *world;
    require(gc_task_join(NULL, &task));
    require(gc_task_group(task, "world", &world));
    require(gc_barrier(world));
    if (!joining)
        take_turn();
    require(call(name, task, world));
    require(gc_task_leave(task));
    return 0;
}
