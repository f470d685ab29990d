/*
 * All that a successor needs: the job, what is known of each task's process and connection, and the
 * views. Only entries change it, and equal entries make equal replicas.
 */
#ifndef GC_DRIVER_REPLICA_H
#define GC_DRIVER_REPLICA_H

#include "driver/job.h"
#include "driver/node/backlog.h"

typedef enum gc_standing {
    GC_STANDING_UNKNOWN, /* It has not been admitted. */
    GC_STANDING_PRESENT,
    GC_STANDING_DEAD,
    GC_STANDING_EXCLUDED /* It may be alive. */
} gc_standing;

/* A task's process, or the first driver's. It outlasts the task's part in the job. */
typedef struct gc_process {
    gc_standing standing;
    gc_contact contact;
    bool is_local; /* It reached the first driver over loopback. */
    uint64_t host, launcher;
    uint64_t first_view, end_view; /* It votes from the one until the other; 0 for not yet. */
    uint64_t inputs, last_input;   /* How many messages it has sent, and the last one's entry. */
    gc_backlog outbox;
} gc_process;

typedef struct gc_view {
    uint64_t number;
    int count;
    gc_task_id replicas[GC_MAX_REPLICAS]; /* In the order of succession. */
} gc_view;

/* How the leader hears of what an entry has caused. A standby has none. */
typedef struct gc_replica_hooks {
    void (*output)(void *context, gc_task_id task); /* Its outbox has grown. */
    void (*event)(void *context, gc_task_id task, gc_task_state state);
    void *context;
} gc_replica_hooks;

typedef struct gc_replica {
    gc_job *job;
    bool failover, elastic;
    gc_replica_hooks hooks;
    gc_status shortage; /* In a callback of the job. */

    uint64_t entries; /* Applied so far; they are numbered from 1. */
    gc_time time;     /* Of the last. */
    gc_time due;      /* Of the job's timers, as of the last tick. */
    bool ticked;      /* Nothing has happened since. */
    GC_ARRAY(gc_process) processes;
    char external_host[GC_NUMERIC_HOST_SIZE];
    char other_external_host[GC_NUMERIC_HOST_SIZE]; /* In the other family. Only nodes call it. */

    gc_view settled, view; /* Equal unless a change is under way. */
    uint64_t view_entry;
    uint64_t fence; /* The last entry that changed who must acknowledge. */
    bool outdated;  /* Members have changed since `view`. */
} gc_replica;

/* The callbacks of `config` are not used. */
gc_status gc_replica_create(const gc_job_config *config, bool failover, gc_replica **out);
void gc_replica_free(gc_replica *replica);
gc_status gc_replica_save(gc_replica *replica, gc_archive *archive);
gc_status gc_replica_load(gc_archive *archive, gc_replica **out);

/*
 * Applies a message of task `sender`, or with -1 one of the leader's own. `id` gets the task that
 * it admits or reserves, or a booking's number. Every failure but GC_ERR_NOMEM is the same on each
 * replica.
 */
gc_status gc_replica_apply(gc_replica *replica, gc_task_id sender, const gc_message *message,
                           gc_time time, gc_task_id *id);

/* Ids run from GC_FIRST_DRIVER up to this one, which is too high. */
static inline gc_task_id gc_replica_end(const gc_replica *replica)
{
    return replica->processes.count - 1;
}

static inline gc_process *gc_replica_process(const gc_replica *replica, gc_task_id id)
{
    return &replica->processes.items[id + 1];
}

gc_standing gc_replica_standing(const gc_replica *replica, gc_task_id id);
/* The replicas of either view that are not gone. Returns how many. */
int gc_replica_list(const gc_replica *replica, gc_task_id ids[2 * GC_MAX_REPLICAS]);
/* Where `id` is in the view, or -1. */
int gc_view_find(const gc_view *view, gc_task_id id);
bool gc_view_has_voter(const gc_view *view, const gc_process *process);

#endif
