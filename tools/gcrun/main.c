/* gcrun: runs a job's driver, and starts and watches its tasks on this host. */
#include "addresses.h"
#include "libmpi.h"
#include "master_port.h"
#include "profile.h"
#include "signals.h"
#include "supervisor.h"

#include <gc/log.h>

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* Beside those for each task: gcrun's own, the driver's own, and a few inherited ones. */
enum {
    SPARE_DESCRIPTORS = 32
};

static gc_status fail_system(const char *action)
{
    return gc_set_error(GC_ERR_SYSTEM, "cannot %s: %s", action, strerror(errno));
}

/* Otherwise a socket could take the number of a closed standard output. */
static void fill_standard_descriptors(void)
{
    int fd;
    do
        fd = open("/dev/null", O_RDWR);
    while (fd >= 0 && fd <= STDERR_FILENO);
    close(fd);
}

/* Tasks inherit the raised limit, since they too need descriptors for each peer. */
static gc_status claim_descriptors(const options *given)
{
    rlim_t needed = 2 * given->tasks + (given->join ? 0 : given->size) + SPARE_DESCRIPTORS;
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return fail_system("read the limit on open files");
    if (limit.rlim_max < needed)
        return gc_set_error(GC_ERR_SYSTEM,
                            "%d tasks need %llu file descriptors, but the limit on open files "
                            "is %llu (ulimit -n)",
                            given->size, (unsigned long long)needed,
                            (unsigned long long)limit.rlim_max);
    limit.rlim_cur = limit.rlim_max;
    return setrlimit(RLIMIT_NOFILE, &limit) ? fail_system("raise the limit on open files") : GC_OK;
}

static void print_warning(gc_log_level level, const char *line, void *context)
{
    (void)level, (void)context;
    fprintf(stderr, "gcrun: warning: %s\n", line);
}

static gc_status create_driver(const options *given, gc_driver **driver, job_contact *contact)
{
    const char *token = getenv("GC_TOKEN");
    gc_driver_options wanted = {.struct_size = sizeof wanted,
                                .size = given->size,
                                .min_size = given->servers ? 0 : given->min,
                                .listen = given->listen,
                                .token = token && *token ? token : NULL,
                                .elastic = given->elastic,
                                .failover = given->failover};
    /* A warning about the address should not need GC_LOG. */
    const char *log = getenv("GC_LOG");
    bool silent = !log || !*log;
    if (silent)
        gc_set_log(GC_LOG_WARNING, print_warning, NULL);
    gc_status status = gc_driver_create(&wanted, driver);
    if (silent)
        gc_set_log(GC_LOG_OFF, NULL, NULL);
    /* Reserved before anyone can join, the ids are 0 to N - 1. */
    gc_task_id id;
    for (int i = 0; status == GC_OK && i < given->tasks; i++)
        status = gc_driver_reserve_task(*driver, &id);
    if (status != GC_OK)
        return status;
    status = job_contact_set(contact, gc_driver_address(*driver), gc_driver_token(*driver));
    contact->elastic = given->elastic;
    contact->failover = given->failover;
    contact->master_port = master_port_reserve();
    return contact->master_port < 0 ? fail_system("reserve a port") : status;
}

static gc_status find_job(options *given, job_contact *contact)
{
    gc_status status = job_file_read(given->join, contact);
    if (status != GC_OK)
        return status;
    if (!contact->elastic && (given->elastic || given->min || given->restarts))
        return gc_set_error(GC_ERR_INVALID, "the job in %s was not started with --elastic",
                            given->join);
    if (!contact->failover && given->failover)
        return gc_set_error(GC_ERR_INVALID, "the job in %s was not started with --failover",
                            given->join);
    given->elastic = contact->elastic;
    given->failover = contact->failover;
    return GC_OK;
}

/* It comes before signals are caught, so that they end a wait for the driver or for a name. */
static gc_status prepare(options *given, gc_driver **driver, job_contact *contact, job_ranks *ranks)
{
    gc_status status = claim_descriptors(given);
    if (status == GC_OK && given->mpi)
        status = libmpi_select();
    if (status == GC_OK && given->join)
        status = find_job(given, contact);
    if (status == GC_OK)
        status = ranks_find(ranks, given, contact);
    return status == GC_OK && !given->join ? create_driver(given, driver, contact) : status;
}

static void list_own_address(const options *given, const job_contact *contact)
{
    char own[ADDRESS_BYTES];
    if (given->failover && addresses_find_own(contact->driver, own))
        job_file_add_address(given->join, contact, own);
}

static gc_status open_job(options *given, job *running, job_contact *contact, job_ranks *ranks)
{
    gc_status status = prepare(given, &running->driver, contact, ranks);
    if (status != GC_OK)
        return status;
    running->signals = signals_catch();
    if (running->signals < 0)
        return fail_system("catch signals");
    if (given->join)
        list_own_address(given, contact);

    if (given->profile && profile_begin(given->profile, !given->join) != GC_OK)
        return GC_ERR_IO;
    if (!keeper_open(&running->keeper, given, contact, ranks))
        return fail_system("start a process");
    running->output = output_open();
    if (!running->output)
        return fail_system("forward output");
    if (running->driver)
        status = gc_driver_start(running->driver);
    if (status == GC_OK && given->job_file)
        status = job_file_write(given->job_file, contact);
    if (status == GC_OK && given->driver_only &&
        dprintf(STDOUT_FILENO, "%s\n", contact->driver) < 0)
        fprintf(stderr, "gcrun: warning: cannot print the driver's address: %s\n", strerror(errno));
    return status;
}

int main(int argc, char **argv)
{
    fill_standard_descriptors();
    options given = options_parse(argc, argv);
    if (gc_check_settings() != GC_OK)
        print_warning(GC_LOG_WARNING, gc_last_error(), NULL);

    job running = {.given = &given};
    job_contact contact = {0};
    job_ranks ranks = {0};
    outcome result = {.status = EXIT_FAILURE};
    if (open_job(&given, &running, &contact, &ranks) == GC_OK)
        result = supervise(&running);
    else
        snprintf(result.reason, sizeof result.reason, "%s", gc_last_error());

    if (running.keeper.pid)
        keeper_close(&running.keeper);
    if (given.job_file && running.keeper.pid && !result.job_may_go_on)
        job_file_remove(given.job_file, &contact, getpid());
    if (given.profile && running.output && !result.interrupted)
        profile_report(given.profile, &result.roster, running.output);
    free(result.roster.tasks);
    gc_driver_free(running.driver);
    ranks_free(&ranks);
    job_contact_free(&contact);

    if (!result.interrupted)
        signals_release();
    if (!running.output)
        fprintf(stderr, "gcrun: %s\n", result.reason);
    else if (!output_close(running.output, result.reason, result.interrupted) && !result.status)
        result.status = EXIT_FAILURE;
    return result.status;
}
