/*
 * Usage: attendee [FILE]
 * Joins, waits for FILE to exist, meets the others at the driver, and leaves. It sends no data, so
 * it needs only the control path.
 */
#include <err.h>
#include <gc/groupcomm.h>
#include <stdio.h>
#include <unistd.h>

static void require(gc_status status)
{
    if (status != GC_OK)
        errx(1, "%s: %s", gc_status_name(status), gc_last_error());
}

int main(int argc, char **argv)
{
    gc_task *task;
    gc_group *world;
    setlinebuf(stdout);
    require(gc_task_join(NULL, &task));
    require(gc_task_group(task, "world", &world));
    puts("has entered");
    while (argc > 1 && access(argv[1], F_OK) != 0)
        usleep(10000);
    require(gc_group_update(world, NULL));
    printf("has met %d\n", gc_group_size(world));
    require(gc_task_leave(task));
}
