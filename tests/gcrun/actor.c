/*
 * A task that acts out its arguments in order. "2:step" is for task 2 alone, and "!2:step" for
 * the others. A step that fails prints the error and exits with 9.
 */
#include <gc/groupcomm.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    STEP_FAILED = 9
};

static gc_task *task;
static gc_group *world;

static void require(gc_status status)
{
    if (status == GC_OK)
        return;
    fprintf(stderr, "actor: %s: %s\n", gc_status_name(status), gc_last_error());
    gc_task_leave(task);
    exit(STEP_FAILED);
}

static gc_status add_ids(int32_t *sum)
{
    int32_t id = gc_task_self(task);
    return gc_allreduce(world, &id, sum, 1, GC_INT32, GC_SUM);
}

/* Follows losses and joins until the members' ids add up to `wanted`. */
static void regroup_until(int wanted)
{
    for (;;) {
        int32_t sum;
        bool reached = add_ids(&sum) == GC_OK && sum == wanted, agreed;
        require(gc_group_agree(world, reached, &agreed));
        if (agreed)
            return;
        usleep(10000);
        require(gc_group_update(world, NULL));
    }
}

/* Follows losses and joins until there is a file at `path`. Says each new size once it works. */
static void serve_until(const char *path)
{
    for (int said = 0;; usleep(5000)) {
        int32_t sum;
        bool waiting = false, steady, going_on;
        bool worked = add_ids(&sum) == GC_OK && gc_group_poll(world, &waiting) == GC_OK;
        require(gc_group_agree(world, worked && !waiting, &steady));
        if (!steady) {
            require(gc_group_update(world, NULL));
            continue;
        }
        if (said != gc_group_size(world))
            printf("size %d\n", said = gc_group_size(world));
        require(gc_group_agree(world, access(path, F_OK) != 0, &going_on));
        if (!going_on && access(path, F_OK) == 0)
            return;
    }
}

static void act(const char *verb, const char *text)
{
    int number = (int)strtol(text, NULL, 10);
    if (strcmp(verb, "join") == 0) {
        require(gc_task_join(NULL, &task));
    } else if (strcmp(verb, "world") == 0) {
        require(gc_task_join(NULL, &task));
        require(gc_task_group(task, "world", &world));
    } else if (strcmp(verb, "admit") == 0) {
        require(gc_task_group(task, "world", &world));
    } else if (strcmp(verb, "enter") == 0) {
        /* As most programs do, it exits at an error without leaving. */
        if (gc_task_group(task, "world", &world) != GC_OK)
            _exit(1);
    } else if (strcmp(verb, "sum") == 0) {
        int32_t sum;
        require(add_ids(&sum));
        printf("sum %d of %d\n", sum, gc_group_size(world));
    } else if (strcmp(verb, "rank") == 0) {
        printf("RANK=%s is %d\n", getenv("RANK"), gc_group_rank(world));
    } else if (strcmp(verb, "broadcast") == 0) {
        gc_broadcast(world, &number, 1, GC_INT32, gc_group_rank(world));
    } else if (strcmp(verb, "meet") == 0) {
        bool agreed;
        require(gc_group_agree(world, true, &agreed));
    } else if (strcmp(verb, "until") == 0) {
        regroup_until(number);
    } else if (strcmp(verb, "serve") == 0) {
        serve_until(text);
    } else if (strcmp(verb, "free") == 0) {
        gc_group_free(world);
    } else if (strcmp(verb, "leave") == 0) {
        gc_task_leave(task);
        task = NULL;
    } else if (strcmp(verb, "exit") == 0) {
        _exit(number);
    } else if (strcmp(verb, "kill") == 0) {
        raise(SIGKILL);
    } else if (strcmp(verb, "freeze") == 0) {
        raise(SIGSTOP);
    } else if (strcmp(verb, "sleep") == 0) {
        usleep(number * 1000);
    } else if (strcmp(verb, "say") == 0) {
        puts(text);
    } else if (strcmp(verb, "make") == 0) {
        require(symlink(".", text) == 0 ? GC_OK : GC_ERR_IO);
    } else if (strcmp(verb, "await") == 0) {
        while (access(text, F_OK) != 0)
            usleep(2000);
    } else {
        require(gc_set_error(GC_ERR_INVALID, "no step \"%s\"", verb));
    }
}

int main(int argc, char **argv)
{
    setlinebuf(stdout);
    const char *self = getenv("GC_TASK_ID");
    for (int i = 1; i < argc; i++) {
        char *step = argv[i];
        if (strchr(step, ':')) {
            const char *who = strsep(&step, ":");
            bool others = *who == '!';
            if ((self && strcmp(who + others, self) == 0) == others)
                continue;
        }
        const char *verb = strsep(&step, "=");
        if (verb)
            act(verb, step ? step : "");
    }
    gc_task_leave(task);
    return 0;
}
