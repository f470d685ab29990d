/* The public face of the driver: a thread that takes the server's turns, and a queue of events. */
#include "driver/embedded.h"

#include "base/fork.h"
#include "base/log.h"
#include "base/settings.h"
#include "base/sized.h"
#include "base/thread.h"
#include "driver/server.h"
#include "driver/spec.h"

#include <string.h>
#include <sys/socket.h>

struct gc_driver {
    unsigned generation;
    char address[GC_ADDRESS_TEXT_SIZE];
    char *token;
    int event_fd;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    gc_server server;
    gc_thread thread;
    bool stopping;
    bool turn_awaited;
    GC_ARRAY(gc_driver_event) events;
    int events_taken;
};

static void send_message(void *context, gc_task_id task, const gc_message *message)
{
    gc_server_send(&((gc_driver *)context)->server, task, message);
}

static void record_event(void *context, gc_task_id task, gc_task_state state)
{
    gc_driver *driver = context;
    gc_driver_event event = {
        .task = task, .state = state, .took_part = gc_job_task_took_part(driver->server.job, task)};
    if (!gc_array_push(&driver->events, event))
        gc_server_check(&driver->server, gc_fail_memory());
    else if (driver->events.count == 1)
        gc_event_raise(driver->event_fd);
}

static gc_status check_options(gc_driver_options *options)
{
    if (options->size < 1 || options->size > GC_MAX_GROUP_SIZE)
        return gc_fail(GC_ERR_INVALID, "a job has 1 to %d tasks, not %d", GC_MAX_GROUP_SIZE,
                       options->size);
    if (options->min_size == 0)
        options->min_size = options->size;
    if (options->min_size < 1 || options->min_size > options->size)
        return gc_fail(GC_ERR_INVALID, "the minimum size %d is not between 1 and the size, %d",
                       options->min_size, options->size);
    if (options->min_size < options->size && !options->elastic)
        return gc_fail(GC_ERR_INVALID, "only an elastic job has a minimum size");
    if (options->token && !options->token[0])
        return gc_fail(GC_ERR_INVALID, "the token is empty");
    if (options->heartbeat_timeout == 0)
        GC_TRY(gc_setting_seconds(GC_SETTING_HEARTBEAT_TIMEOUT, &options->heartbeat_timeout));
    if (!(options->heartbeat_timeout >= 0.01))
        return gc_fail(GC_ERR_INVALID, "the heartbeat timeout must be at least 0.01 s");
    return GC_OK;
}

static gc_status build(gc_driver *driver, const gc_driver_options *options)
{
    char random_token[GC_RANDOM_TOKEN_SIZE];
    gc_random_token(random_token);
    driver->token = strdup(options->token ? options->token : random_token);
    if (!driver->token)
        return gc_fail_memory();

    gc_server *server = &driver->server;
    gc_key_from_token(&server->key, driver->token);
    gc_random_nonce(server->job_nonce);
    server->heartbeat_timeout = gc_duration(options->heartbeat_timeout);
    server->stranger_limit = options->size + 256;
    gc_job_config config = {.size = options->size,
                            .min_size = options->min_size,
                            .elastic = options->elastic,
                            .send = send_message,
                            .event = record_event,
                            .context = driver,
                            .heartbeat_timeout = server->heartbeat_timeout};
    GC_TRY(gc_job_create(&config, &server->job));
    GC_TRY(gc_event_open(&driver->event_fd));
    return gc_server_open(server, options->listen, driver->address);
}

static gc_status create(gc_driver_options *options, gc_driver **out)
{
    GC_TRY(gc_log_configure());
    GC_TRY(check_options(options));
    GC_TRY(gc_auth_init());
    gc_driver *driver = malloc(sizeof *driver);
    if (!driver)
        return gc_fail_memory();
    *driver = (gc_driver){.generation = gc_fork_generation,
                          .event_fd = -1,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .changed = PTHREAD_COND_INITIALIZER};
    gc_server_init(&driver->server);
    gc_status status = build(driver, options);
    if (status != GC_OK) {
        gc_driver_free(driver);
        return status;
    }
    *out = driver;
    return GC_OK;
}

gc_status gc_driver_create(const gc_driver_options *options, gc_driver **driver)
{
    gc_driver_options own;
    GC_TRY(gc_sized_read(&own, sizeof own, options, "gc_driver_options"));
    if (!driver)
        return gc_fail(GC_ERR_INVALID, "gc_driver_create needs a place for the driver");
    if (!own.listen)
        own.listen = "127.0.0.1";
    return create(&own, driver);
}

gc_status gc_driver_create_private(gc_driver **driver, int *fd)
{
    GC_TRY(create(&(gc_driver_options){.size = 1, .heartbeat_timeout = 1e9}, driver));
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends))
        return gc_fail_errno("cannot make a socket");
    *fd = gc_fd_own(ends[0]);
    int served = gc_fd_own(ends[1]);
    GC_TRY(served < 0 ? gc_fail_memory() : gc_server_adopt(&(*driver)->server, served));
    return *fd < 0 ? gc_fail_memory() : gc_driver_start(*driver);
}

static gc_status lock(gc_driver *driver)
{
    if (!driver)
        return gc_fail(GC_ERR_INVALID, "the driver is NULL");
    GC_TRY(gc_check_generation(driver->generation));
    pthread_mutex_lock(&driver->lock);
    return GC_OK;
}

static gc_status unlock(gc_driver *driver, gc_status status)
{
    pthread_mutex_unlock(&driver->lock);
    return status;
}

gc_status gc_driver_add_group(gc_driver *driver, const gc_group_spec *spec)
{
    gc_wire_group wire;
    const gc_task_id *members;
    int count;
    GC_TRY(gc_group_spec_pack(spec, &wire, &members, &count));
    GC_TRY(lock(driver));
    if (driver->thread.running)
        return unlock(driver, gc_fail(GC_ERR_INVALID, "groups come before gc_driver_start()"));
    return unlock(driver, gc_job_add_group(driver->server.job, &wire, members, count));
}

gc_status gc_driver_add_operator(gc_driver *driver, const char *group, const gc_operator_spec *spec)
{
    gc_name name;
    gc_wire_operator wire;
    GC_TRY(gc_name_copy(name, group, "a group"));
    GC_TRY(gc_operator_spec_pack(spec, &wire));
    GC_TRY(lock(driver));
    return unlock(driver, gc_job_add_operator(driver->server.job, name, &wire));
}

static bool is_over(const gc_driver *driver)
{
    return driver->server.failure.status || gc_job_is_over(driver->server.job);
}

static void *serve(void *self)
{
    gc_driver *driver = self;
    pthread_mutex_lock(&driver->lock);
    while (!driver->stopping) {
        int events_before = driver->events.count;
        gc_time due = gc_server_turn(&driver->server);
        if (driver->events.count != events_before || is_over(driver) || driver->turn_awaited)
            pthread_cond_broadcast(&driver->changed);
        driver->turn_awaited = false;
        pthread_mutex_unlock(&driver->lock);
        gc_server_await(&driver->server, due);
        pthread_mutex_lock(&driver->lock);
    }
    pthread_mutex_unlock(&driver->lock);
    return NULL;
}

gc_status gc_driver_start(gc_driver *driver)
{
    GC_TRY(lock(driver));
    if (driver->thread.running)
        return unlock(driver, gc_fail(GC_ERR_INVALID, "the driver has started already"));
    return unlock(driver, gc_thread_start(&driver->thread, "gc-driver", serve, driver));
}

void gc_driver_catch_up(gc_driver *driver)
{
    gc_time deadline = gc_now() + GC_SECOND;
    pthread_mutex_lock(&driver->lock);
    driver->turn_awaited = true;
    gc_event_raise(driver->server.wake);
    while (driver->turn_awaited && gc_cond_wait_until(&driver->changed, &driver->lock, deadline))
        continue;
    pthread_mutex_unlock(&driver->lock);
}

const char *gc_driver_address(const gc_driver *driver)
{
    return driver ? driver->address : NULL;
}

const char *gc_driver_token(const gc_driver *driver)
{
    return driver ? driver->token : NULL;
}

gc_status gc_driver_reserve_task(gc_driver *driver, gc_task_id *task)
{
    if (!task)
        return gc_fail(GC_ERR_INVALID, "gc_driver_reserve_task needs a place for the id");
    GC_TRY(lock(driver));
    return unlock(driver, gc_job_reserve(driver->server.job, task));
}

void gc_driver_task_ended(gc_driver *driver, gc_task_id task)
{
    if (lock(driver) != GC_OK)
        return;
    if (!driver->server.failure.status)
        gc_server_check(&driver->server, gc_job_process_ended(driver->server.job, task));
    gc_event_raise(driver->server.wake);
    unlock(driver, GC_OK);
}

gc_task_state gc_driver_task_state(gc_driver *driver, gc_task_id task)
{
    if (lock(driver) != GC_OK)
        return GC_TASK_UNKNOWN;
    gc_task_state state = gc_job_task_state(driver->server.job, task);
    unlock(driver, GC_OK);
    return state;
}

bool gc_driver_task_came_too_late(gc_driver *driver, gc_task_id task)
{
    if (lock(driver) != GC_OK)
        return false;
    bool too_late = gc_job_task_came_too_late(driver->server.job, task);
    unlock(driver, GC_OK);
    return too_late;
}

gc_status gc_driver_next_event(gc_driver *driver, double wait, gc_driver_event *event)
{
    if (!event)
        return gc_fail(GC_ERR_INVALID, "gc_driver_next_event needs a place for the event");
    GC_TRY(gc_sized_check(event, "gc_driver_event"));
    gc_time deadline = gc_now() + gc_duration(wait);
    GC_TRY(lock(driver));
    while (driver->events.count == 0)
        if (!gc_cond_wait_until(&driver->changed, &driver->lock, deadline))
            return unlock(driver, gc_fail(GC_ERR_TIMEOUT, "the driver has no event"));
    gc_sized_write(event, &driver->events.items[driver->events_taken++], sizeof *event);
    if (driver->events_taken == driver->events.count) {
        driver->events_taken = driver->events.count = 0;
        gc_event_clear(driver->event_fd);
    }
    return unlock(driver, GC_OK);
}

int gc_driver_event_fd(const gc_driver *driver)
{
    return driver ? driver->event_fd : -1;
}

gc_status gc_driver_wait(gc_driver *driver, double wait)
{
    gc_time deadline = gc_now() + gc_duration(wait);
    GC_TRY(lock(driver));
    while (!is_over(driver))
        if (!gc_cond_wait_until(&driver->changed, &driver->lock, deadline))
            return unlock(driver, gc_fail(GC_ERR_TIMEOUT, "the job is not over after %g s", wait));
    gc_status status = gc_failure_raise(&driver->server.failure);
    return unlock(driver, status == GC_OK ? gc_job_outcome(driver->server.job) : status);
}

int gc_driver_abandon(gc_driver *driver, const char *reason)
{
    if (!driver || lock(driver) != GC_OK)
        return 0;
    if (reason && !driver->server.failure.status)
        gc_failure_set(&driver->server.failure, GC_ERR_DRIVER, reason);
    driver->stopping = true;
    if (driver->thread.running)
        gc_event_raise(driver->server.wake);
    unlock(driver, GC_OK);
    gc_thread_join(&driver->thread);

    gc_server_close(&driver->server);
    int answered = driver->server.answered;
    gc_job_free(driver->server.job);
    gc_fd_close(&driver->event_fd);
    free(driver->events.items);
    free(driver->token);
    free(driver);
    return answered;
}

void gc_driver_free(gc_driver *driver)
{
    gc_driver_abandon(driver, NULL);
}
