#ifndef GC_DRIVER_DRIVER_PRIVATE_H
#define GC_DRIVER_DRIVER_PRIVATE_H

#include "base/thread.h"
#include "driver/known_ports.h"

enum {
    GC_SPARE_STRANGERS = 256 /* Beside the tasks that may connect at once. */
};

struct gc_driver {
    unsigned generation;
    char address[GC_ADDRESS_TEXT_SIZE];
    char *token;
    int event_fd;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    gc_server server;
    gc_thread thread;
    gc_time stop_by; /* 0 until it is freed. */
    bool turn_awaited;
    GC_ARRAY(gc_driver_event) events;
    int events_taken;
    gc_known_ports known_ports; /* Of a task's. */
};

/* One whose node is yet to be started. */
gc_status gc_driver_allocate(gc_driver **out);
/* A first driver, which with no `listen` has no port. It fails as gc_acceptor_open() does. */
gc_status gc_driver_make(gc_driver_options *options, bool in_task, gc_time deadline,
                         gc_driver **out);

#endif
