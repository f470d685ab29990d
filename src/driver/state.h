/* The state machine's data, shared by its parts. snapshot.c must know of every pointer in it. */
#ifndef GC_DRIVER_STATE_H
#define GC_DRIVER_STATE_H

#include "base/array.h"
#include "base/error.h"
#include "driver/job.h"

#include <sys/queue.h>

#define GC_NO_LIMIT UINT64_MAX

typedef GC_ARRAY(gc_task_id) gc_task_list;

/* A fabric address, and who has asked for it. */
typedef struct gc_address_entry {
    void *address;
    uint32_t size;
    gc_network_choice network;
    gc_task_list requesters; /* That still wait for it. */
    gc_task_list holders;    /* Of a task's own address, which changes if a connection breaks. */
} gc_address_entry;

/* What the driver gathers from every member. One that is gone counts as having given all. */
typedef enum gc_mark {
    GC_MARK_DRAINED, /* It needs nothing more of this epoch's collectives below the limit. */
    GC_MARK_UPDATING,
    GC_MARK_VOTED,
    GC_MARK_SPLITTING,
    GC_MARK_REPORTED,
    GC_MARK_GONE,
    GC_MARK_COUNT
} gc_mark;

/* The record of one task in one group, which owns it. */
typedef struct gc_job_member {
    struct gc_job_group *group;
    gc_task_id task;
    int rank; /* -1 while it waits to join. */
    bool marks[GC_MARK_COUNT];
    bool entered; /* The task has asked for the group. */
    bool vote;
    uint64_t entry_call;
    uint64_t leave_call; /* Nonzero while it has left, and has had no answer. */
    uint64_t split_call; /* Nonzero while it waits for a split's outcome. */
    int colour, key;
    bool saw_mismatch;
    uint64_t step, completed;
    int precedence;   /* Lower was further ahead in earlier epochs. */
    uint64_t started; /* Collectives entered, as last reported. */
    gc_address_entry endpoint;
} gc_job_member;

typedef GC_ARRAY(gc_job_member *) gc_member_list;

typedef struct gc_job_operator {
    gc_wire_operator declared;
    gc_task_id root; /* Now. */
} gc_job_operator;

enum {
    GC_CALLS_KEPT = 2 * GC_HISTORY
};

/* The first report of one place in the sequence. */
typedef struct gc_reported_call {
    gc_signature signature; /* Its kind is 0 if there is none. */
    int rank;
} gc_reported_call;

typedef struct gc_diagnosis {
    gc_reported_call *calls; /* GC_CALLS_KEPT of them, or NULL. */
    uint64_t probe;
    bool probing, wanted;
    gc_time probe_time;
    /* The first wait of the epoch to run out. */
    bool timed_out, probing_for_timeout;
    int waiter, awaited;
    uint64_t sequence;
    gc_time timeout;
    /* The first failure of a transport. It stands if all members answer a later probe. */
    gc_failure broken;
    bool probing_for_break;
} gc_diagnosis;

typedef struct gc_job_group {
    LIST_ENTRY(gc_job_group) link;
    gc_job *job;
    uint32_t id;
    gc_wire_group spec;
    bool declared; /* By the driver; it then outlives its members. */
    gc_task_list listed;
    GC_ARRAY(gc_job_operator) operators;

    uint64_t epoch;
    gc_member_list members, joiners;
    int source;
    bool fabric_only;
    gc_network_choice network;
    GC_ARRAY(gc_roster_run) runs; /* Of all members. */
    int missing[GC_MARK_COUNT];   /* How many members lack each mark. */
    int voters;                   /* Since the last verdict. */

    uint64_t limit; /* How many of the epoch's collectives can complete. */
    bool revoked;
    gc_failure cause; /* Of the limit, or of the revocation. */
    gc_diagnosis diagnosis;
    /* Ranks that only sent may not know of it, so it outlives epochs until a member has seen it. */
    gc_failure mismatch;
    bool mismatch_seen;
} gc_job_group;

typedef struct gc_job_trial {
    bool waits;      /* It is ready, but its host is not proven. */
    bool is_covered; /* Its host has a trial under way. */
    /* The GC_MSG_TRIAL of the one that is under way. Without one, its `call` is 0. */
    gc_message order;
    bool has_reported, has_failed;
    gc_time rests_until; /* Before its next suspicion counts. */
} gc_job_trial;

typedef struct gc_job_task {
    gc_task_state state;
    bool taken;     /* Its id is not to be given out. */
    bool booked;    /* By a launcher, now or when it was taken. */
    int booking;    /* The number of that. */
    bool connected; /* Now or earlier. */
    bool took_part;
    bool left_in_mismatch;
    bool found_finished; /* A group that it asked for had no member left. */
    bool fabric_only;
    int machine;
    int quotas[GC_MOST_QUOTAS], quota_count;
    uint64_t host_id;
    int host, place; /* Numbered once the job has started. */
    bool has_place;  /* It is among its host's `places`. */
    gc_network_offer offer;
    gc_job_trial trial;
    gc_member_list memberships;
    gc_address_entry endpoint; /* Of its point-to-point endpoint. */
    gc_task_list watchers;
    bool subscribed, awaits_events;
    int next_event; /* In the job's log. */
} gc_job_task;

typedef struct gc_job_machine {
    uint64_t id;
    uint64_t cpus[GC_CPU_MASK_WORDS];
    int cpu_count, task_count;
} gc_job_machine;

typedef struct gc_job_host {
    uint64_t id;
    uint64_t places; /* A bit for each that is taken. */
} gc_job_host;

typedef struct gc_job_network {
    bool has_first;
    gc_task_id first_task;
    gc_network_offer first;   /* The first task's, which the others' are compared with. */
    uint32_t reach;           /* Of all tasks that have run. */
    gc_network_choice choice; /* For messages. */
    uint64_t trials;
    bool passed;                      /* A trial has. */
    char failure[512];                /* The latest that an exchange has reported. */
    char refusal[GC_ERROR_TEXT_SIZE]; /* Why the preferred provider is not used, or empty. */
    GC_ARRAY(uint64_t) proven;        /* Hosts. */
} gc_job_network;

typedef struct gc_job_quota {
    gc_cpu_quota limit;
    int machine, task_count;
} gc_job_quota;

/* The way from one task to another's endpoints, while it is suspected of a cut or surveyed. */
typedef struct gc_job_path {
    gc_task_id from, to;
    uint32_t group; /* Whose collectives need it, or GC_NO_GROUP. */
    int failures;   /* Of its latest checks. */
    gc_check_outcome outcome;
    bool suspected; /* By a task. */
    bool needed;    /* If it is cut, one of its ends must go. */
    bool checking;  /* Until a check succeeds. */
    bool wants_survey, confirmed;
    uint64_t check;    /* The call of the one under way, or 0. */
    uint64_t endpoint; /* A hash of the one that it goes to. */
    gc_time wanted_at, failed_at, rests_until;
} gc_job_path;

struct gc_job {
    gc_job_config config;
    bool started;
    gc_failure cannot_start;
    int running;
    int unsettled; /* Of the first tasks, those neither running nor ended. */
    int lowest_free;
    GC_ARRAY(gc_job_task) tasks; /* By id. */
    GC_ARRAY(gc_job_machine) machines;
    GC_ARRAY(gc_job_host) hosts;
    gc_job_network network;
    GC_ARRAY(gc_job_quota) quotas;
    LIST_HEAD(, gc_job_group) groups;
    uint32_t last_group_id;
    GC_ARRAY(gc_wire_event) events; /* Two for each task, at most. */
    gc_task_list event_waiters;
    bool diagnosing;
    gc_failure mismatch; /* The first that a task heard of only as it left a group. */
    gc_time errors_since;
    int errors_relayed;          /* Since then. */
    GC_ARRAY(gc_job_path) paths; /* By `from`, and then `to`. */
    uint64_t last_check;
    gc_time next_sweep, next_verdict;
    gc_time eviction_due; /* When a cut that is known stops waiting for the survey; or 0. */
};

static inline gc_job_task *gc_job_task_of(const gc_job *job, gc_task_id task)
{
    return &job->tasks.items[task];
}

static inline bool gc_job_task_is_free(const gc_job_task *task)
{
    return !task->taken && !task->booked;
}

static inline bool gc_job_has_ended(gc_task_state state)
{
    return state >= GC_TASK_LEFT;
}

/* job.c */
void gc_job_send(gc_job *job, gc_task_id task, gc_message message);
/* Lets a task that is ready run. */
gc_status gc_job_arrive(gc_job *job, gc_task_id id);
/* Answers `call` with this thread's last error. */
void gc_job_refuse(gc_job *job, gc_task_id task, uint64_t call, gc_status status);

/* A list for an error, such as "rank 1 (task 1), rank 4 (task 5) and 20 more". */
typedef struct gc_name_list {
    char text[512];
    int count;
} gc_name_list;
/* `rank` is -1 for a task outside any group. */
void gc_name_list_add(gc_name_list *names, int rank, gc_task_id task, const char *remark);
const char *gc_name_list_finish(gc_name_list *names);

/* groups.c: making groups, and tasks' places in them. */
gc_job_group *gc_groups_find_declared(const gc_job *job, const char *name);
gc_status gc_groups_start(gc_job *job);
/* Makes a group that nobody has entered yet. */
gc_status gc_groups_add(gc_job *job, const gc_wire_group *spec, const gc_task_id *members,
                        int count, gc_job_group **out);
gc_status gc_groups_enter(gc_job *job, gc_task_id task, const gc_message *message);
void gc_groups_remove(gc_job_group *group);
gc_job_member *gc_member_find(const gc_job *job, gc_task_id task, uint32_t group);
/* Takes it off its task's list. */
void gc_member_detach(gc_job_member *member);
void gc_member_free(gc_job_member *member);

/* epoch.c: making the next epoch. */
gc_status gc_epoch_begin_first(gc_job_group *group);
gc_status gc_epoch_begin_next(gc_job_group *group);
/* Lets a task in, in answer to `call`: at once if it is a member, or else with the next epoch. */
gc_status gc_epoch_introduce(gc_job_member *member, uint64_t call);
void gc_epoch_send(const gc_job_member *member, gc_message message);
/* Sends to the members that have entered and are not gone. */
void gc_epoch_broadcast(const gc_job_group *group, gc_message message);
void gc_epoch_mark(gc_job_member *member, gc_mark mark);
/* Takes `mark` from the members that lack `unless`. */
void gc_epoch_unmark(gc_job_group *group, gc_mark mark, gc_mark unless);

/* closing.c: how an epoch ends. Those that return a status may free the group. */
gc_status gc_closing_receive(gc_job_member *member, const gc_message *message);
gc_status gc_closing_depart(gc_job_member *member, gc_task_state state);
void gc_closing_revoke(gc_job_group *group, gc_status status, const char *text);
/* Revokes the group because the member `what`, unless it is a joiner or is gone. */
void gc_closing_blame(const gc_job_member *member, const char *what);
void gc_closing_name_absent(const gc_job_group *group, gc_mark mark, gc_name_list *names);

/* subgroups.c: a split, which has one outcome for all members. */
gc_status gc_subgroups_receive(gc_job_member *member, const gc_message *message);
/* Fails the member's split, if it waits in one, with the cause of the revocation. */
void gc_subgroups_refuse(gc_job_member *member);

/* diagnosis.c: whether the members' calls match, and why a collective stalls. */
gc_status gc_diagnosis_compare(gc_job_member *member, const gc_message *history);
void gc_diagnosis_receive(gc_job_member *member, const gc_message *message, gc_time now);
gc_time gc_diagnosis_tick(gc_job_group *group, gc_time now);
void gc_diagnosis_reset(gc_diagnosis *diagnosis);

/* quotas.c: tasks that share CPU time. */
gc_status gc_quotas_place(gc_job *job, gc_job_task *task, const gc_placement *placement);
void gc_quotas_count(gc_job *job, const gc_job_task *task, int change);
/* Whether the running tasks would overrun one of this task's quotas by spinning. */
bool gc_quotas_are_short(const gc_job *job, const gc_job_task *task);

/* cuts.c: tasks that cannot reach each other. */
gc_status gc_cuts_receive(gc_job *job, gc_task_id task, const gc_message *message, gc_time now);
gc_time gc_cuts_tick(gc_job *job, gc_time now);
/* Adds any cut among the members to this thread's last error. */
void gc_cuts_explain_timeout(const gc_job_group *group);

/* networks.c: where the tasks' endpoints are. */
gc_status gc_networks_check(const gc_job *job, const gc_network_offer *offer);
uint32_t gc_networks_merge(uint32_t reach, uint32_t added);
gc_network_choice gc_networks_choose(const gc_job *job, uint32_t reach);
/* Tells the tasks if the choice for messages has changed. */
void gc_networks_update(gc_job *job);
/* For a task that is about to start, and for one that has ended. */
gc_status gc_networks_place(gc_job *job, gc_task_id id);
void gc_networks_vacate(gc_job *job, gc_task_id id);

/* trials.c: whether the preferred provider works between the job's hosts. */
/* Has the task arrive, now or when that is known. */
gc_status gc_trials_ready(gc_job *job, gc_task_id id);
gc_status gc_trials_receive(gc_job *job, gc_task_id id, const gc_message *message);
/* Returns false if the GC_MSG_SUSPECT is about another provider. */
bool gc_trials_suspect(gc_job *job, gc_task_id id, const gc_message *message, gc_time now);
gc_status gc_trials_task_ended(gc_job *job, gc_task_id id);

/* directory.c: peers' addresses and ends. */
gc_status gc_directory_receive_for_group(gc_job_member *member, const gc_message *message);
gc_status gc_directory_receive_for_task(gc_job *job, gc_task_id id, const gc_message *message);
void gc_directory_task_changed(gc_job *job, gc_task_id id);
void gc_address_entry_release(gc_address_entry *endpoint);

/* events.c: membership events, for the tasks that subscribe. */
gc_status gc_events_subscribe(gc_job *job, gc_task_id id, const gc_message *message);
gc_status gc_events_publish(gc_job *job, gc_task_id id);

/* catalogue.c: named operators. */
gc_status gc_catalogue_receive(gc_job_member *member, const gc_message *message);
void gc_catalogue_replace_lost_roots(gc_job_group *group);

#endif
