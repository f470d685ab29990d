/* The messages between tasks and the driver. Structs travel as they are laid out here. */
#ifndef GC_CONTROL_PROTOCOL_H
#define GC_CONTROL_PROTOCOL_H

#include "base/cpu_quota.h"
#include "base/text.h"
#include "topology/roster.h"

#include <gc/operator.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the wire format is little-endian");

enum {
    GC_PROTOCOL_MAGIC = 0x4d4f4347, /* "GCOM" */
    GC_PROTOCOL_VERSION = 7,
    GC_MAX_BODY = 2 << 20,
    GC_MAX_HANDSHAKE_BODY = 1024, /* Until the other side has proved the token. */
    GC_NONCE_SIZE = 32,
    GC_CPU_MASK_WORDS = 16,
    GC_MAX_ADDRESS = 256,
    GC_NUMERIC_HOST_SIZE = 68,
    GC_HISTORY = 64, /* Signatures that a task keeps; more than any rank can run ahead. */
    GC_EVENT_BATCH = 64,
    GC_MAX_REPLICAS = 5,  /* The leader and its standbys. */
    GC_FIRST_DRIVER = -1, /* In place of a task's id. */
    GC_NO_GROUP = 0       /* In place of a group: the task's point-to-point endpoint. */
};

/*
 * Beside each: the fields that it uses, then its body. All about a group give group and epoch.
 * A history is the member's new signatures, and comes with sequence: collectives completed.
 */
typedef enum gc_message_type {
    /* From a task. */
    /* task: the id wanted or -1, sequence: 1 + the id preferred, value: the size expected or 0;
     * gc_hello. From a launcher, step: how many ids to book. */
    GC_MSG_HELLO = 1,
    GC_MSG_READY,      /* It can accept shared memory. */
    GC_MSG_HEARTBEAT,  /* Under failover, step: a timestamp, sequence: messages received */
    GC_MSG_GOODBYE,    /* call */
    GC_MSG_ASK_STATE,  /* call, task */
    GC_MSG_ASK_ABSENT, /* call, value: gc_sync_point, step: the timeout that ran out */
    GC_MSG_SUBSCRIBE,  /* call or 0; asks for one GC_MSG_EVENTS */
    GC_MSG_ERROR,      /* text: what went wrong in this task, such as a resource that ran out */
    GC_MSG_ENTER,      /* call, value: whether to create; gc_wire_group, then members */
    GC_MSG_UPDATE,     /* step, value: gc_stop_flags; a history */
    GC_MSG_LEAVE,      /* call, value: gc_stop_flags; a history */
    GC_MSG_REJECTED,   /* sequence, value: the status of a call that never started; text */
    GC_MSG_FAULT,      /* value: the status of a call that broke off; text */
    GC_MSG_DRAINED,    /* It has reached the limit; a history */
    GC_MSG_STALLED,    /* sequence, task: the rank awaited or -1, step: the timeout if it ran out */
    GC_MSG_BROKEN,  /* sequence; text: a transport failed, which may be the first sign of a death */
    GC_MSG_REPORT,  /* call: the probe or 0, step: collectives entered; a history */
    GC_MSG_VOTE,    /* value; a history */
    GC_MSG_SPLIT,   /* call, value: the colour, task: the key; a history */
    GC_MSG_PUBLISH, /* value: its gc_network_choice; a fabric address */
    GC_MSG_RESOLVE, /* task, value: its rank */
    GC_MSG_WATCH,   /* task */
    GC_MSG_SUSPECT, /* task: nothing moves with it, in the group or messages; value: 1 unless TCP */
    GC_MSG_CHECKED, /* call, task: as in the GC_MSG_CHECK, value: gc_check_outcome */
    GC_MSG_TRIAL_ADDRESS, /* call; a fabric address */
    GC_MSG_TRIED,         /* call, value: a status, step: whether the exchange had begun; text */
    GC_MSG_DECLARE,       /* call; gc_wire_operator */
    GC_MSG_FETCH,         /* call; gc_wire_operator with only a name */

    /* From the driver. */
    GC_MSG_CHALLENGE, /* step: the heartbeat timeout, value: gc_challenge_flags; a nonce */
    GC_MSG_WELCOME,   /* task, sequence: the size, value: the leader, epoch: its term; gc_welcome */
    GC_MSG_FATAL,     /* value: a status; text */
    GC_MSG_EXTERNAL_HOST, /* text: where other hosts reach the driver's host */
    /* call: its number, or 0 when it is over, task: the partner, value: a gc_network_choice, step:
     * how long the exchange may take, or 0 for a newcomer's; the partner's address, or none */
    GC_MSG_TRIAL,
    /* value: the gc_network_choice for messages, step: the task's place on its host; text: why the
     * preferred provider is not used. Until one comes, all are 0 or empty. */
    GC_MSG_NETWORK,
    GC_MSG_START,
    GC_MSG_REPLY,   /* call, value: a number; what was asked for */
    GC_MSG_REFUSAL, /* call, value: a status; text */
    GC_MSG_EPOCH,   /* call of ENTER or SPLIT, step; gc_wire_epoch, then runs, then who left */
    GC_MSG_LIMIT,   /* sequence: how many of the epoch's collectives can complete */
    GC_MSG_REVOKE,  /* value: a status; text */
    GC_MSG_PROBE,   /* call */
    GC_MSG_VERDICT, /* value */
    GC_MSG_JOINERS, /* value: whether any wait */
    GC_MSG_ADDRESS, /* task, value: its rank; a fabric address, or none for a task on this host */
    GC_MSG_WANTED,  /* `task` seeks a route to this one, over the fabric. */
    GC_MSG_GONE,    /* task, value: its state */
    /* call, task, step: for how long, value: as published; its address, or none for a sign of life
     */
    GC_MSG_CHECK,
    GC_MSG_CUT_OFF,    /* task; text: whom it could not reach. Its GC_MSG_GONE follows. */
    GC_MSG_PEER_ERROR, /* task; the text of its GC_MSG_ERROR */
    GC_MSG_EVENTS,     /* gc_wire_events */
    /* To a launcher, after its welcome. task: the booking's number, value: the first size,
     * sequence: tasks running; ids */
    GC_MSG_BOOKED,

    /* Under failover, from a leader. LEASE, SNAPSHOT and ENTRY have its timestamp in `call`. */
    GC_MSG_CLAIM,  /* task: the callee, value: the caller, epoch: its term or 0; gc_hello */
    GC_MSG_RESUME, /* sequence: the task's messages that it has */
    /* step: a heartbeat's timestamp, epoch: how long, sequence: messages released; the replicas in
     * good standing */
    GC_MSG_LEASE,
    GC_MSG_SNAPSHOT, /* value: whether it is the last piece; bytes */
    GC_MSG_ENTRY,    /* task: the sender or -1, step: the job's time; a frame */
    GC_MSG_BALLOT,   /* sequence: its number; the condemned replicas */

    /* Under failover, to a leader or a joiner. */
    GC_MSG_ANSWER, /* value: gc_answer, epoch: its term, sequence: messages received; gc_welcome */
    GC_MSG_STORED, /* sequence: entries applied, step: the leader's latest timestamp */
    GC_MSG_CAST,   /* sequence: the ballot */
    GC_MSG_REDIRECT, /* gc_welcome */

    /* Only in the leader's own entries, as are HELLO, HEARTBEAT, EXTERNAL_HOST and GONE. */
    GC_MSG_RESERVE,
    GC_MSG_BOOK,           /* value: how many ids */
    GC_MSG_CANCEL_BOOKING, /* value: its number */
    GC_MSG_PROCESS_ENDED,  /* task */
    GC_MSG_ADD_OPERATOR,   /* gc_wire_declaration */
    GC_MSG_CANNOT_ACCEPT,  /* text */
    GC_MSG_TICK,
    GC_MSG_EXCLUDED, /* task, value: its state */
    GC_MSG_VIEW,     /* the replicas */
    GC_MSG_SETTLE,
    GC_MSG_TYPE_END
} gc_message_type;

typedef enum gc_challenge_flags {
    GC_CHALLENGE_FAILOVER = 1,
    /* It listens on every address, so a task that came over loopback must too. */
    GC_CHALLENGE_EVERY_ADDRESS = 2,
    GC_CHALLENGE_BOTH_FAMILIES = 4 /* It takes IPv4 and IPv6, so a task should too. */
} gc_challenge_flags;

/* What a task says to a claim; docs/failover.md has the rules. */
typedef enum gc_answer {
    GC_ANSWER_FOLLOWS,
    GC_ANSWER_BUSY,
    GC_ANSWER_RIVAL,
    GC_ANSWER_STALE,
    GC_ANSWER_BARRED,
    GC_ANSWER_ABSENT /* Another task has the callee's port now. */
} gc_answer;

typedef enum gc_stop_flags {
    GC_STOP_AWAITS_DRAIN = 1, /* The leaver wants its answer once the others have caught up. */
    GC_STOP_SAW_MISMATCH = 2  /* A call in this epoch has returned GC_ERR_MISMATCH. */
} gc_stop_flags;

/* What came of connecting to another task's endpoint. */
typedef enum gc_check_outcome {
    GC_CHECK_REACHED,
    GC_CHECK_UNKNOWN, /* The task could not try. */
    GC_CHECK_SILENT,
    GC_CHECK_NO_ROUTE,
    GC_CHECK_REFUSED,
    GC_CHECK_REFUSING, /* Sent at the moment of a refusal. Another outcome follows. */
    GC_CHECK_ALIVE     /* The answer to a check with no address. */
} gc_check_outcome;

/* Where tasks wait for each other at the driver. */
typedef enum gc_sync_point {
    GC_SYNC_START,
    GC_SYNC_UPDATE,
    GC_SYNC_VOTE
} gc_sync_point;

/* All but `body` is the frame's header. A body is padded to 8 bytes on the wire. */
typedef struct gc_message {
    uint32_t magic;
    uint16_t version;
    uint16_t type;
    uint32_t body_size;
    uint32_t group;
    uint64_t epoch;
    uint64_t sequence;
    uint64_t step;
    uint64_t call;
    int32_t task;
    int32_t value;
    const void *body;
} gc_message;

#define GC_HEADER_SIZE offsetof(gc_message, body)

/* What a task says of its addresses. Those of several tasks are ORed. */
typedef enum gc_reach {
    GC_REACH_REMOTE = 1, /* Loopback will not do. */
    GC_REACH_USES_IPV4 = 2,
    GC_REACH_PREFERS_IPV6 = 4, /* The interface that it uses has no IPv4 address. */
    GC_REACH_LACKS_IPV4 = 8,
    GC_REACH_LACKS_IPV6 = 16
} gc_reach;

typedef struct gc_network_offer {
    uint32_t reach;
    uint32_t provider;  /* A hash of the one that it insists on, or 0. */
    uint32_t preferred; /* Likewise, of the one that it would try. */
    uint32_t unused;
} gc_network_offer;

/* What the driver makes of the offers. With neither family, it is loopback. */
typedef int32_t gc_network_choice;

enum {
    GC_NETWORK_IPV4 = 1,
    GC_NETWORK_IPV6 = 2,
    GC_NETWORK_PREFERRED = 4 /* The provider that has passed the trials. */
};

typedef struct gc_placement {
    uint64_t machine; /* Tasks on one machine compete for its cores. */
    uint64_t host;    /* Tasks on one host can share memory. */
    uint64_t cpus[GC_CPU_MASK_WORDS];
    gc_cpu_quotas quotas;
    uint64_t fabric_only;
    uint64_t parent; /* Tasks of one launcher may die with it. */
    gc_network_offer offer;
} gc_placement;

/* Where a process listens. */
typedef struct gc_contact {
    char host[GC_NUMERIC_HOST_SIZE];
    uint32_t port;
    char other_host[GC_NUMERIC_HOST_SIZE]; /* In the other family, or empty. */
} gc_contact;

#define GC_LOOPBACK "127.0.0.1"

typedef struct gc_hello {
    uint8_t nonce[GC_NONCE_SIZE];
    uint8_t proof[GC_NONCE_SIZE];
    gc_placement placement;
    gc_contact contact; /* The sender's, under failover. */
} gc_hello;

typedef struct gc_welcome {
    uint8_t job_nonce[GC_NONCE_SIZE];
    uint8_t proof[GC_NONCE_SIZE];
    gc_contact leader; /* In a GC_MSG_REDIRECT. */
} gc_welcome;

typedef struct gc_wire_group {
    gc_name name;
    int32_t topology, fanout;
} gc_wire_group;

typedef struct gc_wire_epoch {
    int32_t topology, fanout;
    int32_t source;
    int32_t joined_count;
    int32_t run_count; /* Of the joiners; of all members, for a task new to the group. */
    uint8_t fabric_only;
    uint8_t network;  /* A gc_network_choice. */
    uint8_t crowded;  /* The recipient's machine has more tasks than cores. */
    uint8_t rationed; /* One of its CPU quotas has more tasks than CPUs. */
} gc_wire_epoch;

typedef struct gc_wire_event {
    int32_t task, state;
} gc_wire_event;

typedef struct gc_wire_operator {
    gc_name name, codec, reduce;
    uint64_t type;
    int32_t kind, root;
} gc_wire_operator;

typedef struct gc_wire_declaration {
    gc_name group;
    gc_wire_operator spec;
} gc_wire_declaration;

enum {
    GC_SIGNATURE_UNEQUAL = 1,   /* `count` is a hash of the ranks' counts. */
    GC_SIGNATURE_CODEC = 2,     /* `type` is a hash of the codec's name. */
    GC_SIGNATURE_GPU = 4,       /* The buffers are device memory. */
    GC_SIGNATURE_CANONICAL = 8, /* On device memory, the canonical order was asked for. */
    GC_SIGNATURE_NONCOMMUTATIVE = 16,
    GC_SIGNATURE_LEARNS = 32, /* Receivers learn their counts from the call. */
    /* `type` is a hash of the type and its name, which follows the operation's in `op_name`. */
    GC_SIGNATURE_NAMED_TYPE = 256
};

/* In place of the rank that a stalled member waits for. */
enum {
    GC_AWAITED_GPU = -2
};

/* What all ranks must have in common at one place in the sequence. */
typedef struct gc_signature {
    uint64_t count;
    uint64_t type;
    uint64_t op_hash;
    int32_t root;
    uint8_t kind, algorithm;
    uint16_t flags;
    /* The rest is only for reports. */
    uint64_t sequence;
    char op_name[24];
} gc_signature;

#define GC_SIGNATURE_COMPARED offsetof(gc_signature, sequence)

/* The name of a subgroup, from its parent and the GC_MSG_SPLIT of any of its members. */
void gc_split_name(gc_name name, const gc_message *split);

bool gc_message_has_history(const gc_message *message);

static inline bool gc_message_is_booking(const gc_message *message)
{
    return message->type == GC_MSG_HELLO && message->step > 0;
}

/* Makes `text` the body, which it borrows. */
gc_message gc_message_with_text(gc_message message, const char *text);

static inline int gc_message_frame_size(const gc_message *message)
{
    return (int)(GC_HEADER_SIZE + ((message->body_size + 7) & ~7u));
}

void gc_message_write(const gc_message *message, char *frame);

/*
 * Reads one frame from 8-aligned `bytes`, and checks its body against its type. `used` is 0 if
 * the frame is not whole yet. The body points into `bytes`.
 */
gc_status gc_message_parse(const void *bytes, size_t size, size_t max_body, gc_message *message,
                           size_t *used);

#endif
