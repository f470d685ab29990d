/*
 * A server's state. A key's requests wait in a round until every worker has sent one.
 *
 * With backups, a server holds two shares. A share's primary runs the requests, logs each change to
 * the backup, and replies once that has applied it. Until then the shard takes no other request.
 */
#ifndef GC_ML_KVSTORE_SERVER_PRIVATE_H
#define GC_ML_KVSTORE_SERVER_PRIVATE_H

#include "ml/kvstore/protocol/endpoint.h"

#include <jansson.h>
#include <sys/queue.h>

/* A worker's request, or one record of a primary's log. */
typedef struct gc_kv_request {
    LIST_ENTRY(gc_kv_request) entry;
    STAILQ_ENTRY(gc_kv_request) next; /* In a queue. */
    gc_task_id source;
    gc_kv_record record;
    gc_kv_layout layout; /* Of an init. */
    struct gc_kv_shard *shard;
    gc_kv_value value; /* Its payload: like the stored value for a dense push, else bytes. */
    bool pooled;       /* The payload is of the first kind, and goes back to the pool. */
} gc_kv_request;

typedef STAILQ_HEAD(, gc_kv_request) gc_kv_queue;

/* The outcome of a worker's latest write to a shard. A repeat of it gets this, and is not run. */
typedef struct gc_kv_receipt {
    gc_task_id worker;
    uint32_t sequence;
    gc_status status;
    int64_t number;
    char *error;
} gc_kv_receipt;

typedef struct gc_kv_shard {
    struct gc_kv_share *share;
    gc_kv_label label; /* Empty for barriers and commands. */
    gc_kv_layout layout;
    gc_kv_param param;
    GC_ARRAY(gc_kv_request *) round;
    gc_time opened; /* When the round began. */

    GC_ARRAY(gc_kv_receipt) receipts;
    int unacknowledged;     /* Entries of the log. */
    gc_kv_queue unanswered; /* The requests that those record. */
    gc_kv_queue deferred;   /* Those that came meanwhile. */
} gc_kv_shard;

/* A request that acts on the server's process, and so is run again on a replacement. */
typedef struct gc_kv_command {
    gc_kv_kind kind;
    int64_t number;
    gc_tensor *body;
} gc_kv_command;

/* What an entry of the log carries, besides receipts. */
typedef enum gc_kv_change {
    GC_KV_CHANGE_SUM,     /* A sum for the optimiser, which gives both copies the same bits. */
    GC_KV_CHANGE_VALUE,   /* The new value: a user's updater may not give the same twice. */
    GC_KV_CHANGE_STATE,   /* The whole shard. */
    GC_KV_CHANGE_CONTROL, /* The rule and the step, and for share 0 the workers. */
    GC_KV_CHANGE_COMMAND,
    GC_KV_CHANGE_COMPLETE /* Ends the copy for a replacement. */
} gc_kv_change;

typedef struct gc_kv_entry {
    STAILQ_ENTRY(gc_kv_entry) next;
    gc_kv_change change;
    gc_kv_shard *shard;
    int command;  /* Its index. */
    size_t bytes; /* Once it is sent. */
} gc_kv_entry;

typedef struct gc_kv_log {
    STAILQ_HEAD(, gc_kv_entry) entries; /* Those that are not acknowledged. */
    gc_kv_entry *unsent;                /* The first such, or NULL. */
    size_t bytes;                       /* Of those that are sent. */
} gc_kv_log;

/* One copy of the shards that fall to a rank. */
typedef struct gc_kv_share {
    struct gc_kv_server *server;
    int index;
    bool is_own; /* Its index is this server's rank. */
    bool is_primary;
    bool is_complete;   /* False on a replacement, until it has all of the share. */
    gc_task_id partner; /* Holds the other copy; or -1. */
    uint64_t term;      /* Rises with each new primary. */

    gc_kv_rule rule;
    uint64_t step;
    json_t *indices;                /* From a label to its index in `shards`. */
    GC_ARRAY(gc_kv_shard *) shards; /* The first is for barriers and commands. */
    GC_ARRAY(gc_kv_command) commands;

    gc_kv_log log;
    gc_kv_request *entry_data; /* Of the partner's log, until the entry's other record comes. */
} gc_kv_share;

typedef struct gc_kv_server {
    gc_kv_node *node;
    const gc_kv_job *job;
    gc_kv_controller_fn *controller;
    void *context;
    gc_kv_endpoint *endpoint;
    gc_kv_share shares[2]; /* Its own, and with backups the previous rank's. */
    int share_count;
    gc_kv_tasks workers; /* In rank order. */
    int announced;       /* How many of them know that they are admitted. */
    LIST_HEAD(, gc_kv_request) requests;
    uint64_t membership_version;
} gc_kv_server;

/* NULL if the queue is empty. */
static inline gc_kv_request *gc_kv_queue_take(gc_kv_queue *queue)
{
    gc_kv_request *first = STAILQ_FIRST(queue);
    if (first)
        STAILQ_REMOVE_HEAD(queue, next);
    return first;
}

/* shards.c. `share` is to be released after a failure too. */
gc_status gc_kv_share_open(gc_kv_server *server, int index, gc_kv_share *share);
void gc_kv_share_release(gc_kv_share *share);
/* NULL if this server holds no copy. */
gc_kv_share *gc_kv_share_find(gc_kv_server *server, int index);
/* Adds the shard if it is new. */
gc_status gc_kv_shard_find(gc_kv_share *share, const char *label, gc_kv_shard **shard);
/* Gives the shard an uninitialised value. */
gc_status gc_kv_shard_allocate(gc_kv_shard *shard, const gc_kv_layout *layout);
/* A buffer like its value, from the pool. */
gc_status gc_kv_shard_borrow(gc_kv_shard *shard, gc_tensor **buffer);
/* Its value and optimiser state, as bytes. */
gc_status gc_kv_shard_pack(const gc_kv_shard *shard, int *parts, int64_t *steps,
                           gc_tensor **packed);
gc_status gc_kv_shard_unpack(gc_kv_shard *shard, int parts, int64_t steps, const gc_tensor *packed);

/* replies.c. Each of these frees its requests. */
void gc_kv_request_free(gc_kv_request *request);
/* `payload` may be NULL. */
gc_status gc_kv_reply(gc_kv_request *request, gc_status status, const gc_tensor *payload);
gc_status gc_kv_reply_with_value(gc_kv_request *request, gc_status status);
gc_status gc_kv_reply_from_receipt(gc_kv_request *request);
gc_status gc_kv_reply_not_primary(gc_kv_request *request);

/* receipts.c. NULL unless the request has been run. */
const gc_kv_receipt *gc_kv_receipt_find(const gc_kv_request *request);
/* Replaces the worker's receipt, and copies its error. */
gc_status gc_kv_receipt_keep(gc_kv_shard *shard, gc_kv_receipt receipt, const char *error);

/* rounds.c: runs a request whose payload has arrived, or a round if it is full. */
gc_status gc_kv_request_run(gc_kv_request *request);
gc_status gc_kv_round_close_if_full(gc_kv_shard *shard);

/* primary.c: runs a request whose payload has arrived, unless it is too early or a repeat. */
gc_status gc_kv_primary_accept(gc_kv_request *request);
/* Answers requests that made `change`, once the backup has it. `count` may be 0. */
gc_status gc_kv_primary_commit(gc_kv_shard *shard, gc_kv_change change, gc_kv_request **requests,
                               size_t count, gc_status status);
/* Does what waited for the shard's entries, once none is unacknowledged. */
gc_status gc_kv_primary_resume(gc_kv_shard *shard);

/* log.c. The entry's contents are read when it is sent. */
gc_status gc_kv_log_append(gc_kv_shard *shard, gc_kv_change change, int command);
gc_status gc_kv_log_on_acknowledgement(gc_kv_share *share);
void gc_kv_log_discard(gc_kv_log *log);

/* entries.c: an entry as its two payloads. They are to be freed after a failure too. */
gc_status gc_kv_entry_encode(const gc_kv_entry *entry, gc_tensor **data, bool *is_dense,
                             gc_tensor **description);
gc_status gc_kv_entry_apply(gc_kv_request *data, const gc_kv_request *description);

/* failover.c: takes the first roles, or follows a change of membership. */
gc_status gc_kv_failover_start(gc_kv_share *share);
gc_status gc_kv_failover_follow(gc_kv_share *share);
/* On a replacement that now has all of the share. */
gc_status gc_kv_failover_complete(gc_kv_share *share);

/* backup.c: takes a record of the partner's log. */
gc_status gc_kv_backup_receive(gc_kv_request *record);
void gc_kv_backup_discard(gc_kv_share *share);

/* workers.c */
gc_status gc_kv_workers_add(gc_kv_server *server, const gc_task_id *workers, size_t count);
/* Adds those that wait; `any` tells whether there were some. */
gc_status gc_kv_workers_admit(gc_kv_server *server, bool *any);
/* On the primary of share 0: tells those that are admitted, and the others. */
gc_status gc_kv_workers_announce(gc_kv_share *share);
/* The same on a new primary, which cannot know who has heard. */
gc_status gc_kv_workers_announce_again(gc_kv_share *share);
/* Follows a change of membership. */
gc_status gc_kv_workers_follow(gc_kv_server *server);
gc_status gc_kv_workers_expire_rounds(gc_kv_share *share, gc_time now);

/* commands.c: runs a command or a call of the profiler, and with backups keeps it. */
gc_status gc_kv_command_run(gc_kv_share *share, gc_kv_command command);
gc_status gc_kv_command_keep(gc_kv_share *share, gc_kv_command command);
void gc_kv_commands_replay(const gc_kv_share *share);

/* profile.c: runs a request of gc_kvstore_profile_servers() on server `rank`. A replay keeps the
 * traces that are there. */
gc_status gc_kv_profile_execute(int rank, int64_t action, const gc_tensor *body, bool is_replay);

#endif
