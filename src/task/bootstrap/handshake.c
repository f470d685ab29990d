#include "task/bootstrap/handshake.h"

#include "base/hash.h"
#include "base/log.h"
#include "control/lookup.h"

#include <poll.h>
#include <stdatomic.h>
#include <string.h>

/* For a driver that should be up already; one that task 0 runs may take as long as any task. */
#define CONNECT_TIMEOUT (10 * GC_SECOND)
/* For one address among several, whose host may be gone or whose process frozen. */
#define ADDRESS_TIMEOUT GC_SECOND
/* A silent address may be stale, so its name is looked up again this often. */
#define LOOKUP_PERIOD (2 * GC_SECOND)

enum {
    TIMEOUTS_PER_FAILOVER = 3 /* Heartbeat timeouts after which a successor leads, if any will. */
};

typedef struct attempt {
    const gc_launch *launch;
    gc_admission *admission;
    gc_time deadline;
    gc_time last_try;
    bool needs_job; /* It gives up when no job runs. */
    /* Of a launcher. */
    int ids_wanted;
    gc_message *booked;
    /* Of the last address tried. */
    bool retry;  /* As after a hang-up without a word, when many connect at once. */
    bool in_job; /* It belongs to a job with failover, and has not refused the task. */
    /* Of the list. */
    bool job_runs; /* In the last round, some address was so. */
    bool unsure;   /* In the last round, a name server failed. */
    bool extended; /* `last_try` allows for a failover. */
} attempt;

static gc_status receive(attempt *self, gc_time deadline, gc_message *message)
{
    gc_connection *connection = &self->admission->connection;
    gc_time start = gc_now();
    do {
        bool unsent = gc_connection_flush(connection);
        gc_status status = gc_connection_read(connection, message);
        if (status == GC_ERR_NOMEM)
            return status;
        if (status != GC_OK) {
            self->retry = status == GC_ERR_DRIVER;
            return gc_fail(GC_ERR_DRIVER, "the handshake with the driver failed: %s",
                           gc_last_error());
        }
        if (message->type == 0 &&
            !gc_socket_await(connection->fd, POLLIN | (unsent ? POLLOUT : 0), deadline)) {
            self->retry = deadline < self->deadline;
            return gc_fail(GC_ERR_DRIVER, "the driver did not answer within %g s",
                           self->retry
                               ? gc_seconds((deadline - start) / GC_MILLISECOND * GC_MILLISECOND)
                               : self->launch->timeout);
        }
    } while (message->type == 0);

    if (message->type != GC_MSG_FATAL)
        return GC_OK;
    self->retry = self->in_job = self->in_job && message->value == GC_ERR_TIMEOUT;
    return gc_fail(message->value == GC_ERR_MEMBERSHIP ? GC_ERR_MEMBERSHIP : GC_ERR_DRIVER, "%s",
                   (const char *)message->body);
}

static gc_status out_of_order(void)
{
    return gc_fail(GC_ERR_DRIVER, "the driver's handshake is out of order");
}

/* Opens the port at which leaders call this task. */
static gc_status prepare_failover(attempt *self, int flags, gc_contact *own)
{
    gc_admission *admission = self->admission;
    self->in_job = true;
    admission->leader = gc_socket_remote_contact(admission->connection.fd);
    return gc_acceptor_open_beside(&admission->listener, admission->connection.fd, flags, own);
}

static gc_status receive_booking(attempt *self, gc_time deadline)
{
    GC_TRY(receive(self, deadline, self->booked));
    gc_acceptor_close(&self->admission->listener);
    bool fits = self->booked->body_size <= self->ids_wanted * sizeof(gc_task_id);
    return self->booked->type == GC_MSG_BOOKED && fits ? GC_OK : out_of_order();
}

/* The outcome is `welcome`: a GC_MSG_WELCOME, or a GC_MSG_REDIRECT to `leader`. */
static gc_status authenticate(attempt *self, gc_time challenge_deadline)
{
    const gc_launch *launch = self->launch;
    gc_admission *admission = self->admission;
    gc_message message;
    gc_handshake handshake;
    gc_hello hello = {0};
    gc_key_from_token(&admission->key, launch->token);
    gc_launch_place(launch, &hello.placement);
    char route[GC_HOST_TEXT_SIZE];
    gc_socket_local_host(admission->connection.fd, route);
    hello.placement.offer = gc_network_offer_of(&launch->network, route);
    GC_TRY(receive(self, challenge_deadline, &message));
    if (message.type != GC_MSG_CHALLENGE)
        return out_of_order();
    admission->timeout = gc_earlier((gc_time)(message.step & INT64_MAX), GC_FOREVER);
    gc_time deadline = self->deadline;
    if (message.value & GC_CHALLENGE_FAILOVER) {
        GC_TRY(prepare_failover(self, message.value, &hello.contact));
        deadline = gc_earlier(deadline, gc_now() + 2 * admission->timeout);
    } else if (launch->failover && launch->driver) {
        return gc_fail(GC_ERR_DRIVER, "this task asks for failover, but its driver was started "
                                      "without: set GC_FAILOVER=1 there too");
    }
    gc_answer_challenge(&admission->key, &message, &handshake, &hello);
    message = (gc_message){.type = GC_MSG_HELLO,
                           .task = launch->id,
                           .sequence = launch->preferred_id + 1,
                           .value = launch->size,
                           .step = self->ids_wanted,
                           .body = &hello,
                           .body_size = sizeof hello};
    GC_TRY(gc_connection_queue(&admission->connection, &message));

    GC_TRY(receive(self, deadline, &message));
    if (message.type != GC_MSG_WELCOME && message.type != GC_MSG_REDIRECT)
        return out_of_order();
    const gc_welcome *welcome = message.body;
    if (!gc_verify(&admission->key, GC_PURPOSE_DRIVER, &handshake, sizeof handshake,
                   welcome->proof))
        return gc_fail(GC_ERR_DRIVER, "the driver does not know the job's token");
    memcpy(admission->job_nonce, welcome->job_nonce, GC_NONCE_SIZE);
    admission->welcome = message;
    admission->welcome.body = NULL;
    if (message.type == GC_MSG_REDIRECT) {
        admission->leader = welcome->leader;
        self->retry = true;
        return gc_fail(GC_ERR_DRIVER, "the job has no driver at the moment");
    }
    admission->connection.trusted = true;
    /* A paused driver's host still acknowledges, so only a partition trips this. */
    gc_socket_set_timeout(admission->connection.fd, admission->timeout + GC_SECOND);
    return self->booked ? receive_booking(self, deadline) : GC_OK;
}

static gc_status try_address(attempt *self, const char *address, bool is_brief)
{
    gc_admission *admission = self->admission;
    gc_admission_close(admission);
    gc_status status = gc_socket_connect(address, is_brief ? ADDRESS_TIMEOUT : LOOKUP_PERIOD,
                                         self->deadline, &admission->connection.fd);
    self->unsure |= status == GC_ERR_TIMEOUT;
    status = status == GC_ERR_TIMEOUT ? GC_ERR_DRIVER : status;
    gc_time limit =
        is_brief ? gc_earlier(gc_now() + ADDRESS_TIMEOUT, self->deadline) : self->deadline;
    self->retry = status == GC_ERR_DRIVER;
    self->in_job = false;
    if (status == GC_OK)
        status = authenticate(self, limit);
    self->job_runs |= self->in_job;
    if (self->in_job && !self->extended) {
        gc_time wait =
            gc_earlier(TIMEOUTS_PER_FAILOVER * admission->timeout, self->deadline - gc_now());
        self->last_try = gc_now() + wait > self->last_try ? gc_now() + wait : self->last_try;
        self->extended = true;
    }
    return status;
}

/* Tries each address once. Another job may be at any, so only the first's refusal is final. */
static gc_status try_list(attempt *self, bool is_brief)
{
    const char *list = self->launch->driver;
    char address[GC_ADDRESS_TEXT_SIZE];
    gc_failure failure = {0};
    bool retry = false;
    self->job_runs = self->unsure = false;
    for (bool is_first = true; gc_address_list_next(&list, address) || is_first; is_first = false) {
        gc_status status = try_address(self, address, is_brief);
        if (self->admission->welcome.type == GC_MSG_REDIRECT) {
            gc_contact own = gc_socket_local_contact(self->admission->connection.fd);
            const gc_contact *leader = &self->admission->leader;
            gc_address_format(gc_contact_choose_host(leader, &own), leader->port, address);
            status = try_address(self, address, true);
        }
        if (status != GC_ERR_DRIVER)
            return status;
        retry |= self->job_runs || (is_first && self->retry);
        /* A refusal says more than an address at which nobody is. */
        if (is_first || self->in_job || !self->retry)
            gc_failure_set(&failure, status, gc_last_error());
    }
    self->retry = retry;
    return gc_failure_raise(&failure);
}

/* A task that joins a second job at one address may first reach the old job's driver. */
static _Atomic uint64_t last_joined;

static uint64_t name_job(const gc_launch *launch)
{
    return gc_hash(launch->driver, strlen(launch->driver), launch->id);
}

static gc_status keep_trying(attempt *self, bool is_brief)
{
    const gc_launch *launch = self->launch;
    bool returning = launch->host_driver && last_joined == name_job(launch);
    for (gc_time pause = GC_MILLISECOND;; pause += pause < 100 * GC_MILLISECOND ? pause : 0) {
        gc_status status = try_list(self, is_brief);
        if (status == GC_OK)
            last_joined = name_job(launch);
        self->retry |= returning && status == GC_ERR_DRIVER;
        if (status != GC_ERR_DRIVER || !self->retry || (self->needs_job && !self->job_runs) ||
            gc_now() + pause >= self->last_try)
            return status;
        if (pause == GC_MILLISECOND)
            gc_log(GC_LOG_INFO, "%s; trying again", gc_last_error());
        gc_admission_close(self->admission);
        poll(NULL, 0, gc_milliseconds(pause));
    }
}

static gc_status run(attempt self)
{
    const gc_launch *launch = self.launch;
    gc_time start = gc_now();
    self.deadline = start + gc_duration(launch->timeout);
    if (self.admission->connection.fd >= 0)
        return authenticate(&self, self.deadline);
    gc_time wait = gc_address_list_has_name(launch->driver) ? GC_NAME_TIMEOUT : CONNECT_TIMEOUT;
    self.last_try = launch->host_driver ? self.deadline : gc_earlier(self.deadline, start + wait);
    return keep_trying(&self, strchr(launch->driver, ','));
}

gc_status gc_handshake_run(const gc_launch *launch, gc_admission *admission)
{
    return run((attempt){.launch = launch, .admission = admission});
}

gc_status gc_handshake_book(const gc_launch *launch, int count, gc_admission *admission,
                            gc_message *booked)
{
    return run(
        (attempt){.launch = launch, .admission = admission, .ids_wanted = count, .booked = booked});
}

gc_status gc_handshake_rejoin(const gc_launch *launch, gc_time deadline, gc_admission *admission,
                              bool *runs)
{
    attempt self = {
        .launch = launch, .admission = admission, .deadline = deadline, .needs_job = true};
    /* The job may be behind a name that cannot be looked up. The others' patience must last. */
    gc_name_wait wait = {.deadline =
                             gc_now() + gc_earlier((deadline - gc_now()) / 2, CONNECT_TIMEOUT)};
    gc_status status;
    do
        status = last_joined == name_job(launch) ? GC_OK : keep_trying(&self, true);
    while (status == GC_ERR_DRIVER && self.unsure && !self.job_runs && gc_name_wait_pause(&wait));
    *runs = self.job_runs;
    if (status != GC_OK)
        gc_admission_close(admission);
    return status;
}

gc_task_config gc_handshake_config(const gc_launch *launch, const gc_admission *admission)
{
    gc_task_config config = {.id = admission->welcome.task,
                             .timeout = gc_duration(launch->timeout),
                             .heartbeat_period = admission->timeout / 5,
                             .forced_algorithm = launch->algorithm,
                             .network = launch->network};
    uint8_t seed[GC_NONCE_SIZE];
    gc_key_for_job(&config.job_key, &admission->key, admission->job_nonce);
    gc_prove(&config.job_key, GC_PURPOSE_TAG, "", 0, seed);
    memcpy(&config.tag_seed, seed, sizeof config.tag_seed);
    gc_socket_local_host(admission->connection.fd, config.host);
    return config;
}

void gc_handshake_report_failure(const gc_launch *launch, gc_admission *admission, const char *why)
{
    if (!admission->connection.trusted) {
        gc_admission_close(admission);
        gc_handshake_run(launch, admission);
    }
    if (admission->connection.trusted)
        gc_connection_send_last(&admission->connection, (gc_message){.type = GC_MSG_ERROR}, why);
}
