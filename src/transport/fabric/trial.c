#include "transport/fabric/trial.h"

#include "base/error.h"
#include "transport/fabric/provider.h"
#include "transport/fabric/transport.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_INTERFACES = 64,
    WORDS = 10000 /* Many packets, so that a wrong MTU shows. */
};

struct gc_trial {
    gc_transport *transport;
    gc_transfer send, receive;
    uint32_t sent[WORDS], received[WORDS];
};

gc_status gc_trial_check_interfaces(const gc_network_settings *settings, gc_network_choice choice)
{
    gc_network first, next;
    GC_TRY(gc_network_locate(settings, GC_LOOPBACK, choice, 0, &first));
    for (int place = 1; settings->interfaces[0] && place < MOST_INTERFACES; place++) {
        GC_TRY(gc_network_locate(settings, GC_LOOPBACK, choice, place, &next));
        if (strcmp(next.host, first.host) == 0)
            break;
        GC_TRY(gc_provider_find(&next, &(const gc_provider *){NULL}));
    }
    return GC_OK;
}

gc_status gc_trial_open(const gc_network *network, int self, gc_trial **out)
{
    gc_trial *trial = calloc(1, sizeof *trial);
    if (!trial)
        return gc_fail_memory();
    for (uint32_t i = 0; i < WORDS; i++)
        trial->sent[i] = ~i;
    gc_transport_options options = {.self = self, .network = network};
    gc_status status = gc_fabric_transport.open(&options, &trial->transport);
    if (status == GC_OK)
        *out = trial;
    else
        free(trial);
    return status;
}

void gc_trial_close(gc_trial *trial)
{
    if (trial)
        gc_transport_close(trial->transport);
    free(trial);
}

const void *gc_trial_address(gc_trial *trial, size_t *size)
{
    return trial->transport->ops->address(trial->transport, size);
}

gc_status gc_trial_begin(gc_trial *trial, int peer, const void *address, size_t size)
{
    gc_transport *transport = trial->transport;
    GC_TRY(transport->ops->add_peer(transport, peer, address, size));
    gc_header header = {.peer = peer, .tag = 1, .size = sizeof trial->sent};
    gc_transfer_init(&trial->receive, false, header, trial->received);
    gc_transfer_init(&trial->send, true, header, trial->sent);
    transport->ops->post(transport, &trial->receive);
    transport->ops->post(transport, &trial->send);
    return GC_OK;
}

gc_status gc_trial_poll(gc_trial *trial, gc_time sleep, bool *passed)
{
    gc_transport *transport = trial->transport;
    bool moved = false;
    *passed = false;
    GC_TRY(transport->ops->poll(transport, GC_ANY_PEER, &moved));
    if (trial->receive.done && memcmp(trial->received, trial->sent, sizeof trial->sent) != 0)
        return gc_fail(GC_ERR_TRANSPORT, "other bytes arrived than were sent");
    *passed = trial->send.done && trial->receive.done;
    if (!moved)
        transport->ops->sleep(transport, sleep, NULL);
    return GC_OK;
}

static gc_status run_both(const gc_network *network, gc_time limit, gc_trial *ends[2])
{
    for (int end = 0; end < 2; end++)
        GC_TRY(gc_trial_open(network, end, &ends[end]));
    for (int end = 0; end < 2; end++) {
        size_t size;
        const void *address = gc_trial_address(ends[!end], &size);
        GC_TRY(gc_trial_begin(ends[end], !end, address, size));
    }
    bool passed[2] = {false, false};
    for (gc_time deadline = gc_now() + limit; !passed[0] || !passed[1];) {
        if (gc_now() > deadline)
            return gc_fail(GC_ERR_TIMEOUT, "nothing arrived within %g s", gc_seconds(limit));
        for (int end = 0; end < 2; end++)
            GC_TRY(gc_trial_poll(ends[end], GC_MILLISECOND, &passed[end]));
    }
    return GC_OK;
}

gc_status gc_trial_run_alone(const gc_network *network, gc_time limit)
{
    gc_trial *ends[2] = {NULL, NULL};
    gc_status status = run_both(network, limit, ends);
    gc_trial_close(ends[0]);
    gc_trial_close(ends[1]);
    return status;
}
