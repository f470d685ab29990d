/*
 * The kvstore: tensors under integer or string keys, which workers push gradients to and pull.
 *
 * One thread at a time uses a store. Data calls check their arguments, queue the work and return;
 * one that fails has queued nothing. The calls on one key take effect in order. Their tensors may
 * be freed at once, but until a wait has covered the key, inputs must not change, outputs must not
 * be used, and no output may be another key's operand.
 *
 * A lost server, driver or device, or a timeout, ends the store: its calls all return that status.
 * A lost worker is no error, and nor is a lost server whose shards have another copy. After any
 * wait, failed or not, what it covered is the caller's again.
 */
#ifndef GROUPCOMM_ML_KVSTORE_H
#define GROUPCOMM_ML_KVSTORE_H

#include <gc/ml/optimiser.h>
#include <gc/profile.h>

GC_BEGIN_DECLS

typedef struct gc_kvstore gc_kvstore;

/** The longest string key, in bytes of UTF-8. */
#define GC_KV_NAME_MAX 255

typedef enum gc_kv_role {
    GC_KV_SCHEDULER = 1,
    GC_KV_SERVER = 2,
    GC_KV_WORKER = 4
} gc_kv_role;

typedef struct gc_kvstore_options {
    size_t struct_size;
    /** Names the GPU of a device type. Each data call first waits for this context's work. */
    gc_context *context;
    /**
     * With both, the store is that of the group's members, who all create it as a collective; the
     * group stays theirs, and the task must outlive the store. With neither, the store joins the
     * job itself, and late workers can join it.
     */
    gc_task *task;
    gc_group *group;
    gc_kv_role role;    /**< DMLC_ROLE by default, or else a worker. */
    size_t shard_bound; /**< Elements (MXNET_KVSTORE_BIGARRAY_BOUND, or else 1,000,000). */
    double timeout;     /**< Seconds that a round may wait for a worker (GC_TIMEOUT). */
    /**
     * How many servers hold each shard: 1 or 2, alike on all nodes (GC_KVSTORE_COPIES, or else 1).
     * With 2 the store outlives a server. A store without servers ignores it.
     */
    size_t copies;
} gc_kvstore_options;

/** One key of a data call, with the operands that the call uses. */
typedef struct gc_kv_item {
    size_t struct_size;
    const char *name;              /**< A string key, or NULL. A store has one kind of key. */
    int64_t key;                   /**< An integer key, from 0; used if there is no name. */
    const gc_tensor *value;        /**< What to init or push: this or the next. */
    const gc_sparse *sparse_value; /**< Row-sparse. */
    gc_tensor *out;                /**< Where to pull: this or the next. */
    gc_sparse **sparse_out;        /**< Gets a new array; the one that it held, if any, is freed. */
    const gc_tensor *row_ids;      /**< For gc_kvstore_pull_rows(): any type, order and repeats. */
    int priority;                  /**< Higher goes first. */
    GC_SKIP_PADDING;
} gc_kv_item;

/** In C, spells an item: GC_KV_ITEM(.name = "w", .value = gradient). */
#define GC_KV_ITEM(...) ((gc_kv_item){.struct_size = sizeof(gc_kv_item), __VA_ARGS__})

/** What an updater is given, for the length of the call. */
typedef struct gc_kv_update {
    size_t struct_size;
    const char *name; /**< NULL for an integer key. */
    int64_t key;
    const gc_tensor *sum;        /**< Of the round's pushes: this or the next. */
    const gc_sparse *sparse_sum; /**< If every push was row-sparse. */
    gc_tensor *stored;           /**< To change. On a server it may be a shard. */
    size_t offset;               /**< Of that shard, in elements. */
    gc_context *context;         /**< For arithmetic on these. */
} gc_kv_update;

/**
 * These run one at a time, on the store's thread or in gc_kvstore_run_server(), and must not call
 * the store. Any status but GC_OK reaches the worker as GC_ERR_CALLBACK, with gc_last_error().
 */
typedef gc_status gc_kv_updater_fn(const gc_kv_update *update, void *context);
typedef gc_status gc_kv_controller_fn(int head, const void *body, size_t bytes, void *context);

/**
 * Makes a store of @p type, in either case: "local", "device", "nccl", "dist_sync",
 * "dist_device_sync" or "dist_async". @p options may be NULL. A distributed one waits for all the
 * job's nodes; a late worker waits to be admitted (see gc_kvstore_barrier()). A late server waits
 * until it can take a lost one's rank; if the workers finish first, its rank is -1.
 *
 * @retval GC_ERR_INVALID  The type is unknown, or is dist_async and the job has no server; two
 *                         copies have only one server; or a server is late, and there is one copy.
 * @retval GC_ERR_DEVICE   The type needs a GPU, and there is none.
 * @retval GC_ERR_MISMATCH Nodes asked for different types, or numbers of copies.
 */
GC_EXPORT gc_status gc_kvstore_create(const char *type, const gc_kvstore_options *options,
                                      gc_kvstore **store);

/**
 * Waits for pending calls, leaves the rounds, waits for the other workers to do the same, and
 * frees @p store whatever it returns. NULL is ignored.
 */
GC_EXPORT gc_status gc_kvstore_free(gc_kvstore *store);

/** With false, gc_kvstore_free() does not wait for the other workers. */
GC_EXPORT void gc_kvstore_set_barrier_before_exit(gc_kvstore *store, bool barrier);

/* For NULL, these give NULL, 0 or -1. Ranks are dense, and change only in a call that waits. */
GC_EXPORT const char *gc_kvstore_type(const gc_kvstore *store);
GC_EXPORT gc_kv_role gc_kvstore_role(const gc_kvstore *store);
GC_EXPORT int gc_kvstore_rank(const gc_kvstore *store); /**< Among nodes of its role. */
GC_EXPORT int gc_kvstore_size(const gc_kvstore *store); /**< How many workers there are. */

/** Whether this worker joined a running job. Its inits then keep the job's values. */
GC_EXPORT bool gc_kvstore_joined_late(const gc_kvstore *store);

/** The caller's count of progress. Checkpoints keep it, and barriers pass it to late workers. */
GC_EXPORT void gc_kvstore_set_step(gc_kvstore *store, uint64_t step);
GC_EXPORT uint64_t gc_kvstore_step(const gc_kvstore *store);

/**
 * Declares keys, each once, and copies their values. Every worker does, in any order, and the
 * lowest rank's value wins. If their shapes or types differ, a wait gives GC_ERR_MISMATCH.
 */
GC_EXPORT gc_status gc_kvstore_init(gc_kvstore *store, const gc_kv_item *items, size_t count);

/**
 * Sums the values given for each key, and under dist_sync those of all workers. The updater gets
 * the sum; without one, it replaces the stored value.
 *
 * @retval GC_ERR_NOT_FOUND A key is not initialised; so for every call below.
 * @retval GC_ERR_INVALID   An operand's shape or type is not its key's; likewise.
 */
GC_EXPORT gc_status gc_kvstore_push(gc_kvstore *store, const gc_kv_item *items, size_t count);

/** Copies stored values to their outputs, leaving sparse ones untouched. */
GC_EXPORT gc_status gc_kvstore_pull(gc_kvstore *store, const gc_kv_item *items, size_t count);

/** As gc_kvstore_pull(), but a sparse output gets the rows that are not zero. */
GC_EXPORT gc_status gc_kvstore_pull_with_sparse(gc_kvstore *store, const gc_kv_item *items,
                                                size_t count);

/**
 * Pulls the rows that row_ids name, of row-sparse keys. A dense output is zero elsewhere. An id is
 * invalid unless it is whole, and small enough for its type to tell it from the next.
 */
GC_EXPORT gc_status gc_kvstore_pull_rows(gc_kvstore *store, const gc_kv_item *items, size_t count);

/** Push, then pull. An item has a value, an output or both, and they may be one tensor. */
GC_EXPORT gc_status gc_kvstore_push_pull(gc_kvstore *store, const gc_kv_item *items, size_t count);

/** Init, then pull. Further items for a key may add outputs. */
GC_EXPORT gc_status gc_kvstore_broadcast(gc_kvstore *store, const gc_kv_item *items, size_t count);

/** Waits for every queued call, and returns the first failure that no wait has returned yet. */
GC_EXPORT gc_status gc_kvstore_wait(gc_kvstore *store);

/** The same, but it waits only for the keys of @p items. */
GC_EXPORT gc_status gc_kvstore_wait_for(gc_kvstore *store, const gc_kv_item *items, size_t count);

/**
 * Waits for the other workers, but not for queued calls. A synchronous store admits late workers
 * here, if every worker arrives with nothing pending; dist_async admits them at once.
 */
GC_EXPORT gc_status gc_kvstore_barrier(gc_kvstore *store);

/**
 * Waits for queued calls, then replaces the updater or optimiser; NULL removes it. Where there are
 * servers only theirs runs, and otherwise every worker sets the same one.
 */
GC_EXPORT gc_status gc_kvstore_set_updater(gc_kvstore *store, gc_kv_updater_fn *updater,
                                           void *context);

/**
 * The same for a built-in optimiser, which a worker passes on to the servers. Its state is kept if
 * the spec differs from the last in no more than the learning rate.
 */
GC_EXPORT gc_status gc_kvstore_set_optimiser(gc_kvstore *store, const gc_optimiser_spec *spec);

/**
 * Compresses dense float32 pushes: @p type is "1bit", "2bit" or "none", and 0.5 is the usual
 * @p threshold. Every worker calls it alike, before its first init. "local" ignores it.
 *
 * @retval GC_ERR_UNSUPPORTED The store's type is nccl.
 */
GC_EXPORT gc_status gc_kvstore_set_compression(gc_kvstore *store, const char *type,
                                               double threshold);

/**
 * Waits for queued calls, then writes every value, the optimiser's state and the step to one
 * safetensors file, atomically. Any one worker calls it. Fails as gc_checkpoint_save() does.
 */
GC_EXPORT gc_status gc_kvstore_save(gc_kvstore *store, const char *path);

/**
 * Restores those, with any number of servers. Every worker calls it, after its inits and after
 * setting the optimiser. It does nothing on a late worker that has not pushed yet. If any worker
 * cannot read the file, or finds a key missing or unlike the store's, all fail and nothing changes.
 */
GC_EXPORT gc_status gc_kvstore_load(gc_kvstore *store, const char *path);

/**
 * Counts the nodes that died or were evicted. @p nodes is a sum of roles, or 8 + 2r for the r-th
 * server to have joined, or 9 + 2r for the r-th worker. It works on a store that has ended.
 */
GC_EXPORT gc_status gc_kvstore_dead_nodes(gc_kvstore *store, int nodes, int *count);

/**
 * Counts the servers that are lost, and whose shards no replacement holds in full yet. With two
 * copies, 0 means that any one server may be lost. It asks the driver, and fails if that is lost.
 */
GC_EXPORT gc_status gc_kvstore_missing_servers(gc_kvstore *store, int *count);

/**
 * Serves, as a server or the scheduler, until no worker is left. @p controller may be NULL. On a
 * replacement, it is first given the commands that the job has sent so far, in order.
 *
 * @retval GC_ERR_MEMBERSHIP This is a replacement, and the shards that it was to take are lost.
 */
GC_EXPORT gc_status gc_kvstore_run_server(gc_kvstore *store, gc_kv_controller_fn *controller,
                                          void *context);

/** Runs every server's controller, and waits for them. Without servers it does nothing. */
GC_EXPORT gc_status gc_kvstore_send_command(gc_kvstore *store, int head, const void *body,
                                            size_t bytes);

typedef enum gc_kv_profile_action {
    GC_KV_PROFILE_CONFIGURE = 1,
    GC_KV_PROFILE_START = 2,
    GC_KV_PROFILE_STOP = 3,
    GC_KV_PROFILE_PAUSE = 4,
    GC_KV_PROFILE_RESUME = 5,
    GC_KV_PROFILE_DUMP = 6
} gc_kv_profile_action;

/**
 * Makes that call of <gc/profile.h> on every server, and waits for them. Only configuring reads
 * @p options; server r puts "rank<r>_" before the file's name. Without servers it does nothing.
 */
GC_EXPORT gc_status gc_kvstore_profile_servers(gc_kvstore *store, gc_kv_profile_action action,
                                               const gc_profile_options *options);

GC_END_DECLS

#endif
