/* The processes of a simulated job with failover, each with its node, and the network. */
#ifndef GC_TESTS_DRIVER_CLUSTER_H
#define GC_TESTS_DRIVER_CLUSTER_H

#include "driver/run.h"

#include "driver/node/private.h"

#define HEARTBEAT_TIMEOUT (100 * GC_MILLISECOND)
#define TURN (2 * GC_MILLISECOND)

enum {
    MOST_PROCESSES = MOST_TASKS + 1 /* The first driver's, and then the tasks'. */
};

typedef enum life {
    NOT_STARTED,
    JOINING,
    SERVING,
    EXITED,
    BOOKING /* A launcher, which has no node. */
} life;

typedef struct process {
    gc_task_id id;
    life life;
    gc_node node;
    gc_instant clock;
    int clock_rate; /* In hundredths. */
    gc_time due;
    gc_time paused_until;
    unsigned cut_from;  /* A bit for each process whose packets do not arrive. */
    bool afflicted;     /* By a fault that it need not survive. */
    bool swallows_call; /* The first that comes as its port closes. */
    const struct entry *history;
    uint64_t term, released; /* As last checked. */
} process;

typedef struct simulated_cluster {
    process processes[MOST_PROCESSES];
    failover_totals *totals;
    /* Faults come one at a time, and leave enough to go on with. Packets are never long delayed. */
    bool gentle;
    bool ending; /* The last fault is over, so tasks may exit together. */
    bool hosted; /* The first driver shares task 0's fate. */
} simulated_cluster;

extern simulated_cluster cluster;

static inline process *process_of(gc_task_id id)
{
    return &cluster.processes[id + 1];
}

static inline unsigned bit_of(const process *self)
{
    return 1u << (self->id + 1);
}

static inline bool is_paused(const process *self)
{
    return run.now < self->paused_until;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `each` is declared. */
#define for_each_process(each)                                                                     \
    for (process *each = cluster.processes; each < cluster.processes + MOST_PROCESSES; each++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* links.c */
gc_node_io links_io(process *self);
gc_contact contact_of(const process *self);
/* Sends a joiner's hello, or a launcher's if it wants any ids. */
void links_join(process *self, process *leader, int ids_wanted);
void links_deliver(void);
void links_reset_one(void);
void links_reset_between(const process *one, const process *other);
void links_close_all(const process *self);
void links_clear(void);

/* history.c: what is released must be what one driver that never fails would have done. */
void history_check(process *self);
/* A replica has all that is released, whatever snapshot it has taken since. */
void history_check_kept(const process *self);
void history_check_output(process *self, const gc_message *message);
void history_clear(void);

/* bookings.c */
/* `leader` may be NULL. */
void bookings_take_turn(process *leader);
void bookings_replay(const gc_message *entry, gc_status status);
void bookings_check_answer(const process *self, const gc_message *message);
void bookings_clear(void);

/* failover.c */
void exit_process(process *self);

/* faults.c */
bool cluster_is_calm(void);
void faults_take_turn(bool may_strike);
void faults_clear(void);

#endif
