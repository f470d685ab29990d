#include "task/bootstrap/hosting.h"

#include "base/fork.h"
#include "base/log.h"
#include "control/socket.h"
#include "driver/embedded.h"
#include "task/bootstrap/handshake.h"
#include "task/bootstrap/launcher.h"
#include "task/bootstrap/pmix_client.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>

/* What task 0 shares is "ADDRESS TOKEN", or this and then why it has no driver. */
#define FAILURE_MARK '!'
/* How long a task 0 that has failed stays, to tell the tasks that have not connected yet. */
#define LATECOMER_TIMEOUT (10 * GC_SECOND)

static gc_status start_driver(gc_driver **driver, const gc_launch *launch, const char *address,
                              const char *token)
{
    gc_driver_options options = {
        .size = launch->size, .listen = address, .token = token, .failover = launch->failover};
    return gc_driver_create_hosted(options, driver);
}

static gc_status share_contact(gc_driver **driver, gc_launch *launch, const gc_pmix_place *place)
{
    if (place->rank != launch->id || (launch->size && place->size != launch->size))
        return gc_fail(GC_ERR_INVALID,
                       "PMIx makes this task %d of %d, but the environment task %d of %d",
                       place->rank, place->size, launch->id, launch->size);
    launch->size = place->size;
    if (launch->size == 1)
        GC_TRY(gc_launcher_check_alone(launch));

    char *contact = launch->contact;
    if (place->rank == 0) {
        if (start_driver(driver, launch, place->spans_hosts ? "0.0.0.0" : NULL, NULL) == GC_OK)
            snprintf(contact, sizeof launch->contact, "%s %s", gc_driver_address(*driver),
                     gc_driver_token(*driver));
        else
            snprintf(contact, sizeof launch->contact, "%c%s", FAILURE_MARK, gc_last_error());
    }
    GC_TRY(gc_pmix_share(contact, sizeof launch->contact, gc_duration(launch->timeout)));

    char *space = strchr(contact, ' ');
    if (contact[0] == FAILURE_MARK || !space)
        return gc_fail(GC_ERR_DRIVER, "task 0 cannot run the driver: %s", contact + 1);
    *space = '\0';
    launch->driver = contact;
    launch->token = space + 1;
    return GC_OK;
}

static gc_status meet_through_pmix(gc_driver **driver, gc_launch *launch)
{
    gc_pmix_place place;
    gc_status status = gc_pmix_open(&place);
    if (status != GC_OK)
        return gc_fail(status,
                       "this process has a PMIx launcher, but %s; set GC_DRIVER to a free "
                       "host:port of task 0, and GC_TOKEN to a secret",
                       gc_last_error());
    status = share_contact(driver, launch, &place);
    gc_pmix_close();
    return status;
}

bool gc_hosting_is_expected(const gc_launch *launch, const gc_driver *driver)
{
    return launch->driver && (driver || (launch->host_driver && launch->id == 0));
}

/* This needs only two descriptors, and no thread. */
static void reject_clients(const char *list, int count, gc_time timeout, const char *text)
{
    char address[GC_ADDRESS_TEXT_SIZE], bound[GC_ADDRESS_TEXT_SIZE];
    int listener = -1;
    gc_address_list_next(&list, address);
    if (count <= 0 || gc_socket_listen(address, &listener, bound) != GC_OK)
        return;
    gc_time deadline = gc_now() + timeout;
    for (int fd; count-- && gc_socket_await(listener, POLLIN, deadline) &&
                 (fd = gc_socket_accept(listener)) >= 0;)
        gc_driver_reject(fd, text);
    gc_fd_close(&listener);
}

void gc_hosting_abandon(const gc_launch *launch, gc_driver *driver, bool connected, const char *why)
{
    char text[GC_ERROR_TEXT_SIZE] = "task 0, which runs the driver, failed: ";
    gc_text_append(text, sizeof text, "%s", why);
    /* This task is a client too, which the driver must have seen in order to count it. */
    if (connected)
        gc_driver_catch_up(driver);
    int remaining = launch->size - !connected - gc_driver_abandon(driver, text);
    gc_time timeout = gc_duration(launch->timeout);
    reject_clients(launch->driver, remaining,
                   timeout < LATECOMER_TIMEOUT ? timeout : LATECOMER_TIMEOUT, text);
}

gc_status gc_hosting_arrange(gc_launch *launch, gc_driver **driver, gc_admission *admission)
{
    if (launch->through_pmix)
        return meet_through_pmix(driver, launch);
    if (!launch->driver) {
        GC_TRY(gc_driver_create_private(driver, &admission->connection.fd));
        launch->token = gc_driver_token(*driver);
    } else if (gc_hosting_is_expected(launch, NULL)) {
        /* A task 0 that has been started again finds that its job has gone on. */
        bool runs = false;
        gc_status status = launch->failover ? gc_handshake_rejoin(launch, admission, &runs) : GC_OK;
        launch->host_driver = !runs;
        if (runs)
            return status;
        status = start_driver(driver, launch, launch->driver, launch->token);
        if (status == GC_ERR_SYSTEM && !*driver && launch->driver_may_run_apart) {
            gc_log(GC_LOG_INFO, "task 0 looks for another's driver, since it %s", gc_last_error());
            launch->host_driver = false;
            return GC_OK;
        }
        if (status != GC_OK)
            return gc_fail(status,
                           "task 0 cannot run the driver: %s (if another program runs it, set "
                           "GC_HOST_DRIVER=0)",
                           gc_last_error());
    }
    return GC_OK;
}
