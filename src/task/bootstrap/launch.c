#include "task/bootstrap/launch.h"

#include "base/hash.h"
#include "base/settings.h"
#include "base/sized.h"
#include "control/socket.h"
#include "operators/select.h"
#include "task/bootstrap/launcher.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static gc_status read_transport(const char *given, bool *fabric_only)
{
    static const char *const names[] = {"auto", "fabric", NULL};
    int choice = 0;
    if (!given)
        GC_TRY(gc_setting_choice(GC_SETTING_TRANSPORT, names, &choice));
    else if (strcmp(given, "fabric") == 0)
        choice = 1;
    else if (strcmp(given, "auto") != 0)
        return gc_fail(GC_ERR_INVALID, "the transport is \"%s\", but must be auto or fabric",
                       given);
    *fabric_only = choice == 1;
    return GC_OK;
}

static gc_status read_identity(const gc_task_options *options, gc_launch *launch)
{
    launch->id = options->size ? options->rank : -1;
    launch->size = options->size;
    if (options->size == 0) {
        GC_TRY(gc_setting_integer(GC_SETTING_TASK_ID, 0, GC_MAX_TASK_ID, &launch->id));
        GC_TRY(
            gc_setting_integer(GC_SETTING_PREFERRED_ID, 0, GC_MAX_TASK_ID, &launch->preferred_id));
        GC_TRY(gc_setting_integer(GC_SETTING_SIZE, 1, GC_MAX_GROUP_SIZE, &launch->size));
        /* A program that names somebody else's driver has a rendezvous of its own. */
        bool placed = launch->id >= 0 || (options->driver && !options->host_driver);
        if (!placed)
            GC_TRY(gc_launcher_apply(launch));
        bool no_driver = !launch->driver && !launch->through_pmix;
        bool alone = launch->size == 1 || (launch->size == 0 && launch->id <= 0 && no_driver);
        return alone ? gc_launcher_check_alone(launch) : GC_OK;
    }
    if (options->size < 0 || options->size > GC_MAX_GROUP_SIZE || options->rank < 0)
        return gc_fail(GC_ERR_INVALID,
                       "rank %d and size %d are no place in a job of up to %d tasks", options->rank,
                       options->size, GC_MAX_GROUP_SIZE);
    return GC_OK;
}

gc_status gc_launch_read(const gc_task_options *options, gc_launch *launch)
{
    gc_task_options own = {0};
    if (options)
        GC_TRY(gc_sized_read(&own, sizeof own, options, "gc_task_options"));
    *launch = (gc_launch){.driver = own.driver ? own.driver : gc_setting_text(GC_SETTING_DRIVER),
                          .token = own.token ? own.token : gc_setting_text(GC_SETTING_TOKEN),
                          .host = own.host ? own.host : gc_setting_text(GC_SETTING_HOST),
                          .preferred_id = -1,
                          .timeout = own.timeout};
    int host_driver = 0, failover = 0, algorithm = 0;
    GC_TRY(gc_setting_integer(GC_SETTING_HOST_DRIVER, 0, 1, &host_driver));
    GC_TRY(gc_setting_integer(GC_SETTING_FAILOVER, 0, 1, &failover));
    GC_TRY(gc_setting_choice(GC_SETTING_ALGORITHM, gc_algorithm_names, &algorithm));
    launch->host_driver = own.host_driver || host_driver;
    launch->failover = own.failover || failover;
    launch->algorithm = algorithm;
    GC_TRY(read_transport(own.transport, &launch->fabric_only));
    GC_TRY(gc_network_settings_read(&launch->network));
    GC_TRY(read_identity(&own, launch));
    if (launch->timeout == 0)
        GC_TRY(gc_setting_seconds(GC_SETTING_TIMEOUT, &launch->timeout));

    if (!(launch->timeout > 0))
        return gc_fail(GC_ERR_INVALID, "the timeout must be a positive number of seconds");
    if (launch->through_pmix)
        return GC_OK;
    if (!launch->driver && (launch->size > 1 || launch->id > 0))
        return gc_fail(GC_ERR_INVALID, "a job of several tasks needs a driver: set GC_DRIVER");
    if (launch->driver && (!launch->token || !launch->token[0]))
        return gc_fail(GC_ERR_INVALID, "the driver at %s needs the job's token: set GC_TOKEN",
                       launch->driver);
    if (launch->host_driver && (launch->id < 0 || launch->size == 0))
        return gc_fail(GC_ERR_INVALID, "for task 0 to run the driver, set GC_TASK_ID and GC_SIZE");
    return GC_OK;
}

static uint64_t hash_file(const char *path)
{
    char text[64];
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? 0 : read(fd, text, sizeof text);
    if (fd >= 0)
        close(fd);
    return gc_hash(text, size > 0 ? size : 0, 0);
}

/* Tasks share a host if they can pass memory over a Unix socket: one kernel, network namespace and
 * user. */
void gc_launch_place(const gc_launch *launch, gc_placement *placement)
{
    *placement = (gc_placement){.machine = hash_file("/proc/sys/kernel/random/boot_id"),
                                .fabric_only = launch->fabric_only,
                                .parent = getppid()};
    struct stat network = {0};
    stat("/proc/thread-self/ns/net", &network);
    struct {
        uint64_t network, user;
        char name[GC_HOST_TEXT_SIZE];
    } host = {network.st_ino, geteuid(), ""};
    gethostname(host.name, sizeof host.name);
    placement->host = gc_hash(&host, sizeof host, placement->machine);
    if (launch->host)
        placement->host = gc_hash(launch->host, strlen(launch->host), placement->host);
    placement->quotas = gc_cpu_quotas_of(0);
    if (sched_getaffinity(0, sizeof placement->cpus, (cpu_set_t *)placement->cpus))
        memset(placement->cpus, 0xff, sizeof placement->cpus);
}
