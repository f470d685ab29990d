#include "task/bootstrap/hosting.h"

#include "base/fork.h"
#include "base/log.h"
#include "control/interfaces.h"
#include "control/lookup.h"
#include "driver/embedded.h"
#include "task/bootstrap/handshake.h"
#include "task/bootstrap/launcher.h"
#include "task/bootstrap/pmix_client.h"

#include <stdio.h>
#include <string.h>

/* What task 0 shares is "TOKEN ADDRESS,...", or this and then why it has no driver. */
#define FAILURE_MARK '!'
/* How long a task 0 that has failed stays, to tell the tasks that have not connected yet. */
#define LATECOMER_TIMEOUT (10 * GC_SECOND)
/* For a driver that is up, if it is there at all. It allows for a few lost packets. */
#define PROBE_TIMEOUT (4 * GC_SECOND)

static gc_status start_driver(gc_driver **driver, const gc_launch *launch, const char *address,
                              const char *token, gc_time deadline)
{
    gc_driver_options options = {
        .size = launch->size, .listen = address, .token = token, .failover = launch->failover};
    return gc_driver_create_hosted(options, deadline, driver);
}

static bool answers(const char *address, gc_time deadline)
{
    int fd = -1;
    bool connected = gc_socket_connect(address, PROBE_TIMEOUT, deadline, &fd) == GC_OK;
    gc_fd_close(&fd);
    return connected;
}

/* Numbers follow the host's name, which some hosts may not know, or know in the wrong family. */
static void describe_driver(const gc_driver *driver, bool spans_hosts, char *text, size_t size)
{
    snprintf(text, size, "%s %s", gc_driver_token(driver), gc_driver_address(driver));
    gc_host_port name;
    if (!spans_hosts || gc_address_split(gc_driver_address(driver), &name) != GC_OK)
        return;
    gc_text_append(text, size, ",%s:%u", GC_LOOPBACK, name.port);
    gc_sockaddrs own = {0};
    gc_sockaddrs_add_own(&own, name.port);
    for (int i = 0; i < own.count; i++) {
        char address[GC_ADDRESS_TEXT_SIZE];
        gc_address_format(gc_sockaddr_contact(&own.items[i]).host, name.port, address);
        if (strlen(text) + 1 + strlen(address) < size)
            gc_text_append(text, size, ",%s", address);
    }
}

/* The name alone wherever it works, so that a busy driver sends no task to another network. */
static const char *choose_addresses(char *list, gc_time deadline)
{
    char *comma = strchr(list, ',');
    if (!comma)
        return list;
    *comma = '\0';
    if (!answers(list, deadline)) {
        gc_log(GC_LOG_WARNING, "%s; trying that host's addresses too", gc_last_error());
        *comma = ',';
    }
    return list;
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
        if (start_driver(driver, launch, place->spans_hosts ? "0.0.0.0" : NULL, NULL, 0) == GC_OK)
            describe_driver(*driver, place->spans_hosts, contact, sizeof launch->contact);
        else
            snprintf(contact, sizeof launch->contact, "%c%s", FAILURE_MARK, gc_last_error());
    }
    GC_TRY(gc_pmix_share(contact, sizeof launch->contact, gc_duration(launch->timeout)));

    char *space = strchr(contact, ' ');
    if (contact[0] == FAILURE_MARK || !space)
        return gc_fail(GC_ERR_DRIVER, "task 0 cannot run the driver: %s", contact + 1);
    *space = '\0';
    launch->token = contact;
    launch->driver = choose_addresses(space + 1, gc_now() + gc_duration(launch->timeout) / 2);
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
    gc_acceptor listener;
    gc_time deadline = gc_now() + timeout;
    gc_address_list_next(&list, address);
    if (count <= 0 || gc_acceptor_open(&listener, address, deadline, bound) != GC_OK)
        return;
    for (int fd; count-- && gc_acceptor_await(&listener, deadline) &&
                 (fd = gc_acceptor_accept(&listener)) >= 0;)
        gc_driver_reject(fd, text);
    gc_acceptor_close(&listener);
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

/* Whether another program's driver is to be expected, now that task 0 has failed to listen. */
static bool driver_runs_apart(const gc_launch *launch, gc_status status, gc_time deadline)
{
    if (status != GC_ERR_TIMEOUT)
        return status == GC_ERR_SYSTEM;
    /* The name may yet come to mean this host, unless somebody is there. */
    gc_failure failure;
    gc_failure_set(&failure, status, gc_last_error());
    char address[GC_ADDRESS_TEXT_SIZE];
    bool answered = false;
    for (const char *list = launch->driver; !answered && gc_address_list_next(&list, address);)
        answered = answers(address, deadline);
    gc_failure_raise(&failure);
    return answered;
}

/* While its name does not lead here, task 0 keeps looking for a driver elsewhere too. */
static gc_status run_or_find_driver(gc_launch *launch, gc_driver **driver, gc_admission *admission)
{
    gc_name_wait wait = {.deadline = gc_now() + gc_duration(launch->timeout)};
    gc_status status;
    do {
        /* A task 0 that has been started again finds that its job has gone on. */
        bool runs = false;
        status =
            launch->failover ? gc_handshake_rejoin(launch, wait.deadline, admission, &runs) : GC_OK;
        launch->host_driver = !runs;
        if (runs)
            return status;
        status = start_driver(driver, launch, launch->driver, launch->token, wait.deadline);
        if (status == GC_OK)
            return GC_OK;
        if (!*driver && launch->driver_may_run_apart &&
            driver_runs_apart(launch, status, wait.deadline)) {
            gc_log(GC_LOG_INFO, "task 0 looks for another's driver, since it %s", gc_last_error());
            launch->host_driver = false;
            return GC_OK;
        }
    } while (status == GC_ERR_TIMEOUT && gc_name_wait_pause(&wait));
    return gc_fail(status,
                   "task 0 cannot run the driver: %s (if another program runs it, set "
                   "GC_HOST_DRIVER=0)",
                   gc_last_error());
}

gc_status gc_hosting_arrange(gc_launch *launch, gc_driver **driver, gc_admission *admission)
{
    if (launch->through_pmix)
        return meet_through_pmix(driver, launch);
    if (!launch->driver) {
        GC_TRY(gc_driver_create_private(driver, &admission->connection.fd));
        launch->token = gc_driver_token(*driver);
    } else if (gc_hosting_is_expected(launch, NULL)) {
        return run_or_find_driver(launch, driver, admission);
    }
    return GC_OK;
}
