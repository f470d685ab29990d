/* Where a task's driver comes from, if no other program runs it. */
#include "task/task.h"

#include "base/fork.h"
#include "driver/embedded.h"
#include "task/bootstrap/pmix_client.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>

/* What task 0 shares is "ADDRESS TOKEN", or this and then why it has no driver. */
#define FAILURE_MARK '!'
/* How long a task 0 that has failed stays, to tell the tasks that have not called yet. */
#define LATECOMER_PATIENCE (10 * GC_SECOND)

static gc_status start_driver(gc_task *task, int size, const char *address, const char *token)
{
    gc_driver_options options = {
        .struct_size = sizeof options, .size = size, .listen = address, .token = token};
    GC_TRY(gc_driver_create(&options, &task->hosted_driver));
    return gc_driver_start(task->hosted_driver);
}

static gc_status share_contact(gc_task *task, gc_launch *launch, const gc_pmix_place *place)
{
    if (place->rank != launch->id || (launch->size && place->size != launch->size))
        return gc_fail(GC_ERR_INVALID,
                       "PMIx makes this task %d of %d, but the environment task %d of %d",
                       place->rank, place->size, launch->id, launch->size);
    launch->size = place->size;

    char *contact = launch->contact;
    if (place->rank == 0) {
        if (start_driver(task, place->size, place->spans_hosts ? "0.0.0.0" : NULL, NULL) == GC_OK)
            snprintf(contact, sizeof launch->contact, "%s %s",
                     gc_driver_address(task->hosted_driver), gc_driver_token(task->hosted_driver));
        else
            snprintf(contact, sizeof launch->contact, "%c%s", FAILURE_MARK, gc_last_error());
    }
    GC_TRY(gc_pmix_share(contact, sizeof launch->contact, task->timeout));

    char *space = strchr(contact, ' ');
    if (contact[0] == FAILURE_MARK || !space)
        return gc_fail(GC_ERR_DRIVER, "task 0 cannot run the driver: %s", contact + 1);
    *space = '\0';
    launch->driver = contact;
    launch->token = space + 1;
    return GC_OK;
}

static gc_status meet_through_pmix(gc_task *task, gc_launch *launch)
{
    gc_pmix_place place;
    gc_status status = gc_pmix_open(&place);
    if (status != GC_OK)
        return gc_fail(status,
                       "this process has a PMIx launcher, but %s; set GC_DRIVER to a free "
                       "host:port of task 0, and GC_TOKEN to a secret",
                       gc_last_error());
    status = share_contact(task, launch, &place);
    gc_pmix_close();
    return status;
}

bool gc_hosting_falls_to(const gc_task *task, const gc_launch *launch)
{
    return launch->driver && (task->hosted_driver || (launch->host_driver && launch->id == 0));
}

/* This needs only two descriptors, and no thread. */
static void turn_callers_away(const char *address, int count, gc_time patience, const char *text)
{
    char bound[GC_ADDRESS_TEXT_SIZE];
    int listener = -1;
    if (count <= 0 || gc_socket_listen(address, &listener, bound) != GC_OK)
        return;
    gc_time deadline = gc_now() + patience;
    for (int fd; count-- && gc_socket_await(listener, POLLIN, deadline) &&
                 (fd = gc_socket_accept(listener)) >= 0;)
        gc_driver_reject(fd, text);
    gc_fd_close(&listener);
}

void gc_hosting_abandon(gc_task *task, const gc_launch *launch, const char *why)
{
    char text[GC_ERROR_TEXT_SIZE] = "task 0, which runs the driver, failed: ";
    gc_text_append(text, sizeof text, "%s", why);
    gc_session_stop(task);
    /* This task is a caller too, which the driver must have seen in order to count it. */
    if (task->connection.fd >= 0)
        gc_driver_catch_up(task->hosted_driver);
    int callers = launch->size - (task->connection.fd < 0);
    callers -= gc_driver_abandon(task->hosted_driver, text);
    task->hosted_driver = NULL;
    turn_callers_away(launch->driver, callers,
                      task->timeout < LATECOMER_PATIENCE ? task->timeout : LATECOMER_PATIENCE,
                      text);
}

gc_status gc_hosting_arrange(gc_task *task, gc_launch *launch)
{
    if (launch->through_pmix)
        return meet_through_pmix(task, launch);
    if (!launch->driver) {
        GC_TRY(gc_driver_create_private(&task->hosted_driver, &task->connection.fd));
        launch->token = gc_driver_token(task->hosted_driver);
    } else if (gc_hosting_falls_to(task, launch)) {
        gc_status status = start_driver(task, launch->size, launch->driver, launch->token);
        if (status != GC_OK)
            return gc_fail(status,
                           "task 0 cannot run the driver: %s (if another program runs it, set "
                           "GC_HOST_DRIVER=0)",
                           gc_last_error());
    }
    return GC_OK;
}
