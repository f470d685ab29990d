/* The public face of the driver: a thread that takes the server's turns, and a queue of events. */
#include "driver/driver_private.h"

#include "base/fork.h"
#include "base/log.h"
#include "base/settings.h"
#include "base/sized.h"
#include "driver/spec.h"

#include <string.h>

/* How long a driver that is freed stays to release what it has decided. */
#define LINGER GC_SECOND

static gc_job *job_of(const gc_driver *driver)
{
    return driver->server.node.replica->job;
}

static void record_event(void *context, gc_task_id task, gc_task_state state)
{
    gc_driver *driver = context;
    gc_driver_event event = {
        .task = task, .state = state, .took_part = gc_job_task_took_part(job_of(driver), task)};
    if (!gc_array_push(&driver->events, event))
        gc_node_check(&driver->server.node, gc_fail_memory());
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
    int failover = 0;
    GC_TRY(gc_setting_integer(GC_SETTING_FAILOVER, 0, 1, &failover));
    options->failover = options->listen && (options->failover || failover);
    return GC_OK;
}

static gc_status build(gc_driver *driver, const gc_driver_options *options, bool in_task,
                       gc_time deadline)
{
    char random_token[GC_RANDOM_TOKEN_SIZE];
    gc_random_token(random_token);
    driver->token = strdup(options->token ? options->token : random_token);
    if (!driver->token)
        return gc_fail_memory();

    gc_server *server = &driver->server;
    server->node.timeout = gc_duration(options->heartbeat_timeout);
    server->stranger_limit = options->size + GC_SPARE_STRANGERS;
    server->flags = options->failover ? GC_CHALLENGE_FAILOVER : 0;
    server->failure_ends_job = !options->failover;
    server->event = record_event;
    server->context = driver;
    gc_job_config config = {.size = options->size,
                            .min_size = options->min_size,
                            .elastic = options->elastic || (in_task && options->failover),
                            .starts_whole = in_task,
                            .heartbeat_timeout = server->node.timeout};
    GC_TRY(gc_node_start_driver(&server->node, &config, options->failover));
    GC_TRY(gc_event_open(&driver->event_fd));

    gc_acceptor listener = {0};
    const char *list = options->listen;
    char address[GC_ADDRESS_TEXT_SIZE];
    if (list) {
        gc_address_list_next(&list, address);
        GC_TRY(gc_acceptor_open(&listener, address, deadline, driver->address));
    }
    gc_key key;
    uint8_t job_nonce[GC_NONCE_SIZE];
    gc_key_from_token(&key, driver->token);
    gc_random_nonce(job_nonce);
    return gc_server_open(server, &listener, &key, job_nonce);
}

gc_status gc_driver_allocate(gc_driver **out)
{
    gc_driver *driver = *out = malloc(sizeof *driver);
    if (!driver)
        return gc_fail_memory();
    *driver = (gc_driver){.generation = gc_fork_generation,
                          .event_fd = -1,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .changed = PTHREAD_COND_INITIALIZER};
    gc_server_init(&driver->server);
    return GC_OK;
}

gc_status gc_driver_make(gc_driver_options *options, bool in_task, gc_time deadline,
                         gc_driver **out)
{
    GC_TRY(gc_log_configure());
    GC_TRY(check_options(options));
    GC_TRY(gc_auth_init());
    gc_driver *driver;
    GC_TRY(gc_driver_allocate(&driver));
    gc_status status = build(driver, options, in_task, deadline);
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
        own.listen = GC_LOOPBACK;
    double timeout = gc_seconds(GC_NAME_TIMEOUT);
    if (gc_address_list_has_name(own.listen))
        GC_TRY(gc_setting_seconds(GC_SETTING_TIMEOUT, &timeout));
    gc_name_wait wait = {.deadline = gc_now() + gc_earlier(gc_duration(timeout), GC_NAME_TIMEOUT)};
    gc_status status;
    do
        status = gc_driver_make(&own, false, wait.deadline, driver);
    while (status == GC_ERR_TIMEOUT && gc_name_wait_pause(&wait));
    return status == GC_ERR_TIMEOUT ? GC_ERR_SYSTEM : status;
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
    return unlock(driver, gc_job_add_group(job_of(driver), &wire, members, count));
}

gc_status gc_driver_add_operator(gc_driver *driver, const char *group, const gc_operator_spec *spec)
{
    gc_wire_declaration wire = {0};
    GC_TRY(gc_name_copy(wire.group, group, "a group"));
    GC_TRY(gc_operator_spec_pack(spec, &wire.spec));
    GC_TRY(lock(driver));
    gc_message entry = {.type = GC_MSG_ADD_OPERATOR, .body = &wire, .body_size = sizeof wire};
    return unlock(driver, gc_server_command(&driver->server, entry, NULL));
}

static bool is_over(const gc_driver *driver)
{
    const gc_node *node = &driver->server.node;
    return node->failure.status || (node->self == GC_FIRST_DRIVER &&
                                    gc_job_is_over(job_of(driver)) && gc_node_is_idle(node));
}

static void *serve(void *self)
{
    gc_driver *driver = self;
    const gc_node *node = &driver->server.node;
    pthread_mutex_lock(&driver->lock);
    for (;;) {
        int events_before = driver->events.count;
        gc_time due = gc_server_turn(&driver->server),
                next_listen = gc_known_ports_listen(&driver->known_ports, &driver->server);
        if (driver->events.count != events_before || is_over(driver) || driver->turn_awaited)
            pthread_cond_broadcast(&driver->changed);
        driver->turn_awaited = false;
        if (driver->stop_by &&
            (node->failure.status || gc_node_is_idle(node) || gc_now() >= driver->stop_by))
            break;
        pthread_mutex_unlock(&driver->lock);
        gc_server_await(&driver->server, gc_earlier(due, next_listen));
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
    return unlock(driver,
                  gc_server_command(&driver->server, (gc_message){.type = GC_MSG_RESERVE}, task));
}

void gc_driver_task_ended(gc_driver *driver, gc_task_id task)
{
    if (lock(driver) != GC_OK)
        return;
    gc_server_command(&driver->server, (gc_message){.type = GC_MSG_PROCESS_ENDED, .task = task},
                      NULL);
    unlock(driver, GC_OK);
}

gc_task_state gc_driver_task_state(gc_driver *driver, gc_task_id task)
{
    if (lock(driver) != GC_OK)
        return GC_TASK_UNKNOWN;
    gc_task_state state = gc_job_task_state(job_of(driver), task);
    unlock(driver, GC_OK);
    return state;
}

bool gc_driver_task_came_too_late(gc_driver *driver, gc_task_id task)
{
    if (lock(driver) != GC_OK)
        return false;
    bool too_late = gc_job_task_came_too_late(job_of(driver), task);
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
    gc_status status = gc_failure_raise(&driver->server.node.failure);
    return unlock(driver, status == GC_OK ? gc_job_outcome(job_of(driver)) : status);
}

int gc_driver_abandon(gc_driver *driver, const char *reason)
{
    if (!driver || lock(driver) != GC_OK)
        return 0;
    if (reason && !driver->server.node.failure.status) {
        gc_failure_set(&driver->server.node.failure, GC_ERR_DRIVER, reason);
        driver->server.failure_ends_job = true;
    }
    driver->stop_by = gc_now() + LINGER;
    if (driver->thread.running)
        gc_event_raise(driver->server.wake);
    unlock(driver, GC_OK);
    gc_thread_join(&driver->thread);

    gc_server_close(&driver->server);
    int answered = driver->server.answered;
    gc_fd_close(&driver->event_fd);
    free(driver->events.items);
    gc_known_ports_release(&driver->known_ports);
    free(driver->token);
    free(driver);
    return answered;
}

void gc_driver_free(gc_driver *driver)
{
    gc_driver_abandon(driver, NULL);
}
