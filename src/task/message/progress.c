/*
 * Whoever waits makes progress. A transport's thread works only when no caller has polled for a
 * millisecond, or a caller has handed over. It then sleeps in the transport, where peers wake it.
 */
#include "task/message/private.h"

#include "base/fork.h"
#include "transport/fabric/provider.h"
#include "transport/fabric/transport.h"
#include "transport/reliable/transport.h"
#include "transport/shm/transport.h"

#include <sched.h>
#include <sys/mman.h>

#define STANDBY_TIME GC_MILLISECOND
#define LONGEST_SLEEP GC_SECOND
#define BUSY_DOOR_PAUSE (5 * GC_MILLISECOND)

enum {
    POLLS_PER_FULL_PASS = 16,
    LOOKS_PER_TIMEOUT = 64
};

static bool stands_by(const gc_progress *progress)
{
    return atomic_load_explicit(&progress->standby.armed, memory_order_relaxed);
}

void gc_progress_wake(gc_progress *progress)
{
    if (stands_by(progress))
        gc_doorbell_ring(&progress->standby);
    else if (progress->transport)
        progress->transport->ops->interrupt(progress->transport);
}

void gc_progress_nudge(gc_messenger *messenger)
{
    if (!stands_by(&messenger->local))
        gc_progress_wake(&messenger->local);
    if (!stands_by(&messenger->remote))
        gc_progress_wake(&messenger->remote);
}

void gc_progress_hand_over(gc_messenger *messenger)
{
    messenger->local.polled = messenger->remote.polled = false;
    gc_doorbell_ring(&messenger->local.standby);
    gc_doorbell_ring(&messenger->remote.standby);
}

/* A caller that polls for one peer serves the others now and then, as the thread would. */
static bool poll_in_place_of(gc_progress *progress, const gc_peer *peer)
{
    if (!progress->transport || (peer && peer->transport && peer->transport != progress->transport))
        return false;
    bool serves_all = !peer || !stands_by(progress) || ++progress->polls % POLLS_PER_FULL_PASS == 0;
    if (serves_all)
        atomic_store_explicit(&progress->polled, true, memory_order_relaxed);
    return gc_messenger_poll(progress->messenger, progress->transport,
                             serves_all ? GC_ANY_PEER : peer->id);
}

bool gc_progress_poll(gc_messenger *messenger, const gc_peer *peer)
{
    bool moved = poll_in_place_of(&messenger->local, peer);
    return poll_in_place_of(&messenger->remote, peer) || moved;
}

/* Returns when nobody has polled for a while, or at `due`. It gives up the lock meanwhile. */
static void stand_by(gc_progress *progress, gc_time due)
{
    gc_doorbell_arm(&progress->standby, 1);
    gc_messenger_unlock(progress->messenger);
    for (gc_time left; stands_by(progress) && (left = due - gc_now()) > 0 &&
                       atomic_exchange(&progress->polled, false);)
        gc_doorbell_sleep(&progress->standby, 1, gc_earlier(left, STANDBY_TIME));
    gc_doorbell_disarm(&progress->standby);
    gc_messenger_lock(progress->messenger);
}

/* It gives up the lock while it finds the provider, which is slow. */
static void move_remote(gc_messenger *messenger)
{
    gc_network network;
    gc_network_choice choice = messenger->network;
    gc_messenger_unlock(messenger);
    gc_status status = messenger->options.locate(messenger->options.context, choice, &network);
    if (status == GC_OK)
        status = gc_provider_find(&network, &(const gc_provider *){NULL});
    gc_messenger_lock(messenger);
    if (messenger->network != choice)
        return;
    gc_messenger_fail_locked(messenger, status, gc_last_error());
    messenger->network_changed = false;
    messenger->opened_network = choice;
    if (!messenger->failure.status)
        gc_reliable_move(messenger->remote.transport, &network);
}

/* Timeouts go by samples of movement, which may be rarer while none is near. */
static gc_time until_next_look(const gc_mailbox *mailbox, gc_time now)
{
    gc_time share = (mailbox->due - now) / LOOKS_PER_TIMEOUT;
    return share < GC_CLOCK_TICK ? GC_CLOCK_TICK : gc_earlier(share, LONGEST_SLEEP);
}

static void take_turn(gc_progress *progress)
{
    gc_messenger *messenger = progress->messenger;
    gc_mailbox *mailbox = &messenger->mailbox;
    gc_time now = gc_now(), due = now + until_next_look(mailbox, now);
    if (progress->routes_changed && !gc_routes_update(progress))
        due = now + BUSY_DOOR_PAUSE;
    bool moved = gc_messenger_poll(messenger, progress->transport, GC_ANY_PEER);
    if (progress == &messenger->local) {
        due = gc_earlier(due, gc_mailbox_expire(mailbox, now));
        /* A long sleep suits only far deadlines: a late sample would prolong a near one. */
        gc_time margin = due - now > GC_CLOCK_TICK ? (LOOKS_PER_TIMEOUT - 1) * (due - now) : 0;
        messenger->next_look = gc_earlier(due + margin, mailbox->due);
    }
    due = gc_earlier(due, gc_mailbox_resume(mailbox));
    if (messenger->flushing)
        pthread_cond_broadcast(&messenger->progressed);

    bool has_work = !TAILQ_EMPTY(&mailbox->callbacks) || !TAILQ_EMPTY(&mailbox->receipts) ||
                    mailbox->resumed || messenger->failure.status;
    if (!has_work && progress->polled) {
        stand_by(progress, due);
    } else if (has_work || moved) {
        gc_messenger_unlock_and_call_back(messenger);
        if (messenger->contenders)
            sched_yield();
        gc_messenger_lock(messenger);
    } else if (due > now) {
        progress->transport->ops->sleep(progress->transport, due - now, &messenger->lock);
    }
}

static gc_transfer *match(void *messenger, const gc_header *header)
{
    return gc_mailbox_match(&((gc_messenger *)messenger)->mailbox, header);
}

static void ended(void *messenger, gc_transfer *transfer)
{
    gc_mailbox_transfer_ended(&((gc_messenger *)messenger)->mailbox, transfer);
}

static gc_transport_options transport_options(gc_messenger *messenger)
{
    return (gc_transport_options){.self = messenger->options.self,
                                  .listener = {messenger, NULL, gc_routes_publish, match, ended,
                                               gc_routes_suspect, gc_routes_pass_heap},
                                  .doorbell = messenger->doorbell,
                                  .inner = &gc_fabric_transport,
                                  .key = messenger->options.tag_seed};
}

static gc_status open_local(gc_messenger *messenger)
{
    char *doorbell;
    GC_TRY(gc_shared_create(sizeof(gc_doorbell), &messenger->doorbell_memory));
    GC_TRY(gc_shared_map(messenger->doorbell_memory, sizeof(gc_doorbell), PROT_READ | PROT_WRITE,
                         &doorbell));
    messenger->doorbell = (gc_doorbell *)doorbell;
    gc_transport_options options = transport_options(messenger);
    return gc_shm_transport.open(&options, &messenger->local.transport);
}

/* It gives up the lock meanwhile, since loading libfabric is slow. */
static gc_status open_remote(gc_messenger *messenger)
{
    gc_network network;
    messenger->network_changed = false;
    messenger->opened_network = messenger->network;
    GC_TRY(messenger->options.locate(messenger->options.context, messenger->network, &network));
    gc_transport_options options = transport_options(messenger);
    options.network = &network;
    gc_messenger_unlock(messenger);
    gc_transport *transport;
    gc_status status = gc_reliable_transport.open(&options, &transport);
    gc_messenger_lock(messenger);
    GC_TRY(status);
    messenger->remote.transport = transport;
    gc_routes_publish(messenger);
    return GC_OK;
}

static void *run(void *self)
{
    gc_progress *progress = self;
    gc_messenger *messenger = progress->messenger;
    gc_messenger_lock(messenger);
    if (progress == &messenger->remote) {
        gc_status status = open_remote(messenger);
        gc_messenger_fail_locked(messenger, status, gc_last_error());
    }
    while (!messenger->failure.status)
        if (progress == &messenger->remote && messenger->network_changed)
            move_remote(messenger);
        else
            take_turn(progress);
    gc_messenger_unlock_and_call_back(messenger);
    return NULL;
}

gc_status gc_progress_start(gc_progress *progress)
{
    gc_messenger *messenger = progress->messenger;
    if (progress->thread.running || messenger->failure.status)
        return GC_OK;
    bool is_local = progress == &messenger->local;
    gc_status status = is_local ? open_local(messenger) : GC_OK;
    if (status == GC_OK)
        status =
            gc_thread_start(&progress->thread, is_local ? "gc-shm" : "gc-network", run, progress);
    /* Before the lock is given up, or another thread would open it again over what is left. */
    gc_messenger_fail_locked(messenger, status, gc_last_error());
    return gc_failure_raise(&messenger->failure);
}

void gc_progress_stop(gc_messenger *messenger)
{
    gc_thread_join(&messenger->local.thread);
    gc_thread_join(&messenger->remote.thread);
    gc_transport_close(messenger->local.transport);
    gc_transport_close(messenger->remote.transport);
    if (messenger->doorbell)
        munmap(messenger->doorbell, sizeof(gc_doorbell));
    gc_fd_close(&messenger->doorbell_memory);
}
