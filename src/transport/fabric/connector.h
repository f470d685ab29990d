/*
 * libfabric's connected endpoints: one listens, and each connection is a queue pair with frames of
 * its own. No user's buffer is registered or lent. One thread at a time uses it all.
 */
#ifndef GC_TRANSPORT_FABRIC_CONNECTOR_H
#define GC_TRANSPORT_FABRIC_CONNECTOR_H

#include "base/clock.h"
#include "transport/fabric/provider.h"

#include <sys/queue.h>

enum {
    GC_FRAME_SIZE = 32 << 10,
    GC_SEND_FRAMES = 8,
    GC_RECEIVE_FRAMES = 10,
    GC_FRAME_BATCH = 16
};

typedef struct gc_connector gc_connector;

typedef struct gc_frame {
    void *provider_context[8]; /* libfabric's fi_context2, which must come first. */
    struct gc_queue_pair *pair;
    STAILQ_ENTRY(gc_frame) link; /* For the user. */
    bool sending;
    int error;
    char *bytes;
    size_t size; /* Of what has arrived. */
} gc_frame;

typedef struct gc_queue_pair {
    void *user; /* NULL once it is closed. */
    gc_frame sends[GC_SEND_FRAMES], receives[GC_RECEIVE_FRAMES];

    gc_connector *connector;
    LIST_ENTRY(gc_queue_pair) link;
    struct fid_ep *endpoint;
    struct fid_mr *region;
    void *descriptor;
    char *memory;
    bool was_connected;
    int lent; /* Frames. */
} gc_queue_pair;

/* What a caller says of itself. */
typedef struct gc_calling_card {
    uint64_t key;
    uint64_t address; /* A hash of that at which it listens. */
    int64_t id;
} gc_calling_card;

typedef struct gc_connector_event {
    enum {
        GC_CONNECTOR_NOTHING,
        GC_CONNECTOR_REQUEST, /* It must be accepted or rejected. */
        GC_CONNECTOR_CONNECTED,
        GC_CONNECTOR_ENDED
    } kind;
    struct fi_info *request;
    gc_calling_card card;
    void *user; /* Of the pair. */
    int error;
} gc_connector_event;

gc_status gc_connector_open(const gc_provider *provider, gc_ports ports, gc_connector **out);
/* It closes the pairs too. NULL is ignored. */
void gc_connector_close(gc_connector *self);
const void *gc_connector_address(const gc_connector *self, size_t *size);

/* Both post all the pair's receives. GC_ERR_TRANSPORT is worth another try. */
gc_status gc_connector_call(gc_connector *self, const void *address, const gc_calling_card *card,
                            void *user, gc_queue_pair **out);
gc_status gc_connector_accept(gc_connector *self, struct fi_info *request, void *user,
                              gc_queue_pair **out);
/* NULL is ignored. */
void gc_connector_reject(gc_connector *self, struct fi_info *request);

/* It takes a system call. */
gc_connector_event gc_connector_next_event(gc_connector *self);
/* Returns how many frames of open pairs have come back. Sets `drained` if no more had. */
int gc_connector_poll(gc_connector *self, gc_frame *frames[GC_FRAME_BATCH], bool *drained);
void gc_connector_sleep(gc_connector *self, gc_time longest);
/* Ends this or the next sleep, from any thread. */
void gc_connector_interrupt(gc_connector *self);

/* Sends `size` bytes of it, or receives into it. Returns 0 or an errno value. */
int gc_frame_post(gc_frame *frame, size_t size);
/* NULL is ignored. */
void gc_queue_pair_close(gc_queue_pair *pair);

#endif
