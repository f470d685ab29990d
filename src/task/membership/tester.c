#include "task/membership/tester.h"

#include "base/error.h"
#include "base/thread.h"
#include "transport/fabric/trial.h"

#include <stdlib.h>
#include <string.h>

#define OPENING_LIMIT (30 * GC_SECOND) /* For the partner, which may have to load libfabric. */
#define EXCHANGE_LIMIT (5 * GC_SECOND)
#define POLL_PERIOD (2 * GC_MILLISECOND)

/* What the driver has said last. */
typedef struct order {
    gc_message message; /* Its `call` is 0 between trials, and its body is in `address`. */
    _Alignas(8) char address[GC_MAX_ADDRESS];
} order;

struct gc_tester {
    gc_tester_options options;
    gc_thread thread;

    pthread_mutex_t lock; /* Guards the rest. */
    pthread_cond_t changed;
    order order;
    bool stopping;
};

static bool is_current(gc_tester *self, order *own)
{
    pthread_mutex_lock(&self->lock);
    bool current = !self->stopping && self->order.message.call == own->message.call;
    if (current)
        *own = self->order;
    pthread_mutex_unlock(&self->lock);
    return current;
}

static void pause_briefly(gc_tester *self)
{
    pthread_mutex_lock(&self->lock);
    gc_cond_wait_until(&self->changed, &self->lock, gc_now() + POLL_PERIOD);
    pthread_mutex_unlock(&self->lock);
}

/* The driver ignores a report on a trial that is over. */
static void report(const gc_tester *self, const order *own, gc_status status, bool has_begun)
{
    gc_message outcome = {
        .type = GC_MSG_TRIED, .call = own->message.call, .value = status, .step = has_begun};
    outcome = gc_message_with_text(outcome, status == GC_OK ? "" : gc_last_error());
    self->options.send(self->options.context, &outcome);
}

static gc_status swap_addresses(gc_tester *self, order *own, gc_trial *trial)
{
    size_t size;
    const void *address = gc_trial_address(trial, &size);
    self->options.send(self->options.context, &(gc_message){.type = GC_MSG_TRIAL_ADDRESS,
                                                            .call = own->message.call,
                                                            .body = address,
                                                            .body_size = (uint32_t)size});
    gc_time given = (gc_time)own->message.step, start = gc_now();
    gc_time limit =
        given ? OPENING_LIMIT + given : gc_earlier(OPENING_LIMIT, self->options.timeout / 2);
    while (is_current(self, own) && gc_now() - start < limit) {
        if (own->message.body_size)
            return gc_trial_begin(trial, own->message.task, own->address, own->message.body_size);
        pause_briefly(self);
    }
    return gc_fail(GC_ERR_TIMEOUT, "task %d opened no endpoint within %g s", own->message.task,
                   gc_seconds(limit));
}

static void exchange(gc_tester *self, order *own, gc_trial *trial)
{
    gc_time given = (gc_time)own->message.step, start = gc_now();
    gc_time limit = given ? given : gc_earlier(EXCHANGE_LIMIT, self->options.timeout / 3);
    gc_status status = GC_OK;
    bool passed = false;
    while (status == GC_OK && !passed && is_current(self, own))
        status = gc_now() - start < limit
                     ? gc_trial_poll(trial, POLL_PERIOD, &passed)
                     : gc_fail(GC_ERR_TIMEOUT, "nothing arrived within %g s", gc_seconds(limit));
    report(self, own, status, true);
    while (status == GC_OK && is_current(self, own))
        status = gc_trial_poll(trial, POLL_PERIOD, &passed);
}

static void run_trial(gc_tester *self, order *own)
{
    gc_network network;
    gc_trial *trial = NULL;
    gc_status status = gc_trial_check_interfaces(self->options.settings, own->message.value);
    if (status == GC_OK)
        status = self->options.locate(self->options.context, own->message.value, &network);
    if (status == GC_OK)
        status = gc_trial_open(&network, self->options.self, &trial);
    if (status == GC_OK)
        status = swap_addresses(self, own, trial);
    if (status == GC_OK)
        exchange(self, own, trial);
    else
        report(self, own, status, false);
    gc_trial_close(trial);
}

static void *run(void *context)
{
    gc_tester *self = context;
    order own = {0};
    pthread_mutex_lock(&self->lock);
    while (!self->stopping) {
        if (!self->order.message.call || self->order.message.call == own.message.call) {
            pthread_cond_wait(&self->changed, &self->lock);
            continue;
        }
        own = self->order;
        pthread_mutex_unlock(&self->lock);
        run_trial(self, &own);
        pthread_mutex_lock(&self->lock);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

static gc_status create(const gc_tester_options *options, gc_tester **out)
{
    gc_tester *self = *out = malloc(sizeof *self);
    if (!self)
        return gc_fail_memory();
    *self = (gc_tester){.options = *options,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .changed = PTHREAD_COND_INITIALIZER};
    return gc_thread_start(&self->thread, "gc-trial", run, self);
}

gc_status gc_tester_receive(gc_tester **tester, const gc_tester_options *options,
                            const gc_message *message)
{
    if (!*tester)
        GC_TRY(create(options, tester));
    gc_tester *self = *tester;
    pthread_mutex_lock(&self->lock);
    self->order.message = *message;
    memcpy(self->order.address, message->body, message->body_size);
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
    return GC_OK;
}

void gc_tester_free(gc_tester *tester)
{
    if (!tester)
        return;
    pthread_mutex_lock(&tester->lock);
    tester->stopping = true;
    pthread_cond_signal(&tester->changed);
    pthread_mutex_unlock(&tester->lock);
    gc_thread_join(&tester->thread);
    free(tester);
}
