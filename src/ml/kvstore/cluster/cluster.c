#include "ml/kvstore/cluster/private.h"
#include "ml/kvstore/values/value.h"

#include <gc/collective.h>
#include <stdatomic.h>
#include <stdlib.h>

/* The time between exchanges, and so the longest that a server overlooks a lost worker. */
#define PERIOD (50 * GC_MILLISECOND)

int gc_kv_tasks_find(const gc_kv_tasks *tasks, gc_task_id task)
{
    for (int i = 0; i < tasks->count; i++)
        if (tasks->items[i] == task)
            return i;
    return -1;
}

static gc_kv_member *find_member(const gc_kv_cluster *cluster, gc_task_id task)
{
    for (int i = 0; i < cluster->members.count; i++)
        if (cluster->members.items[i].task == task)
            return &cluster->members.items[i];
    return NULL;
}

static void publish(gc_kv_cluster *cluster)
{
    cluster->version++;
    pthread_cond_broadcast(&cluster->changed);
    gc_kv_wakeup_signal(cluster->wakeup);
}

/* An admitted worker that the next exchange does not show was lost before this node saw it. */
static gc_status resolve_unseen(gc_kv_cluster *cluster)
{
    for (; cluster->unseen.count; cluster->unseen.count--) {
        gc_task_id task = cluster->unseen.items[cluster->unseen.count - 1];
        gc_kv_member lost = {.task = task, .role = GC_KV_WORKER, .state = GC_KV_GONE, .rank = -1};
        if (!find_member(cluster, task))
            GC_TRY(gc_array_append(&cluster->members, lost));
    }
    return GC_OK;
}

/* Ranks keep their order and joiners come last, so one pass matches the two lists. */
static gc_status merge(gc_kv_cluster *cluster, const gc_kv_member *gathered, int count)
{
    int next = 0;
    bool changed = cluster->unseen.count;
    for (int i = 0; i < cluster->members.count; i++) {
        gc_kv_member *member = &cluster->members.items[i];
        bool present = next < count && gathered[next].task == member->task;
        gc_kv_member_state state = present ? gathered[next].state : GC_KV_GONE;
        if (present) {
            member->rank = gathered[next].rank;
            member->is_complete = gathered[next++].is_complete;
        }
        if (state > member->state) {
            member->state = state;
            changed = true;
        }
    }
    for (; next < count; next++, changed = true)
        GC_TRY(gc_array_append(&cluster->members, gathered[next]));
    GC_TRY(resolve_unseen(cluster));
    GC_TRY(gc_kv_servers_update(cluster));
    if (changed)
        publish(cluster);
    return GC_OK;
}

/* If all members are new, they start the store. Every survivor must reach the same conclusion. */
static gc_status gather_members(gc_kv_cluster *cluster, gc_kv_member *gathered, int count)
{
    pthread_mutex_lock(&cluster->lock);
    gc_kv_member self = cluster->self;
    pthread_mutex_unlock(&cluster->lock);
    GC_TRY(gc_allgather(cluster->group, &self, gathered, 1, GC_OPAQUE(sizeof self)));
    bool starting = true, agreed = true;
    for (int rank = 0; rank < count; rank++)
        starting &= gathered[rank].state == GC_KV_NEW;
    if (starting)
        GC_TRY(gc_group_agree(cluster->group, true, &agreed));
    if (!agreed)
        return GC_ERR_MEMBERSHIP;
    for (int rank = 0; starting && rank < count; rank++)
        gathered[rank].state = GC_KV_ACTIVE;

    pthread_mutex_lock(&cluster->lock);
    if (self.state == GC_KV_NEW)
        cluster->self.state = starting ? GC_KV_ACTIVE : GC_KV_WAITING;
    if (starting)
        gc_kv_servers_found(cluster, gathered, count);
    else
        gc_kv_servers_claim(cluster, gathered, count);
    gc_status status = merge(cluster, gathered, count);
    pthread_mutex_unlock(&cluster->lock);
    return status;
}

static gc_status exchange(gc_kv_cluster *cluster)
{
    for (;;) {
        int count = gc_group_size(cluster->group);
        gc_kv_member *gathered = malloc(count * sizeof *gathered);
        gc_status status = gathered ? gather_members(cluster, gathered, count) : gc_fail_memory();
        free(gathered);
        if (status != GC_ERR_MEMBERSHIP)
            return status;
        GC_TRY(gc_group_update(cluster->group, NULL));
    }
}

static gc_status poll_members(gc_kv_cluster *cluster)
{
    bool waiting = false;
    gc_status status = gc_group_poll(cluster->group, &waiting);
    if (status == GC_ERR_MEMBERSHIP || waiting)
        status = gc_group_update(cluster->group, NULL);
    return status == GC_OK ? exchange(cluster) : status;
}

static void *watch(void *self)
{
    gc_kv_cluster *cluster = self;
    pthread_mutex_t *lock = &cluster->lock;
    pthread_mutex_lock(lock);
    while (!cluster->failure.status) {
        gc_time due = gc_now() + PERIOD;
        gc_kv_member_state told = cluster->self.state;
        while (!cluster->stopping && cluster->self.state == told &&
               gc_cond_wait_until(&cluster->changed, lock, due))
            continue;
        if (cluster->stopping)
            break;
        pthread_mutex_unlock(lock);
        gc_status status = poll_members(cluster);
        pthread_mutex_lock(lock);
        gc_failure_keep_first(&cluster->failure, status);
    }
    publish(cluster);
    pthread_mutex_unlock(lock);
    return NULL;
}

static gc_status describe_job(gc_kv_cluster *cluster)
{
    cluster->job.late = cluster->self.state == GC_KV_WAITING;
    cluster->job.servers = cluster->self.servers;
    cluster->job.has_backups = cluster->self.servers && cluster->self.copies == 2;
    cluster->job.serial = cluster->members.items[0].serial;
    for (int i = 0; i < cluster->members.count; i++) {
        const gc_kv_member *member = &cluster->members.items[i];
        if (member->state != GC_KV_ACTIVE && member->task != cluster->self.task)
            continue;
        if (member->type != cluster->self.type)
            return gc_fail(GC_ERR_MISMATCH, "tasks %d and %d made kvstores of different types",
                           cluster->self.task, member->task);
        if (cluster->job.servers && member->copies != cluster->self.copies)
            return gc_fail(GC_ERR_MISMATCH,
                           "task %d asked for %d copies (GC_KVSTORE_COPIES), but task %d for %d",
                           cluster->self.task, cluster->self.copies, member->task, member->copies);
        gc_kv_tasks *list = member->role == GC_KV_SERVER ? &cluster->job.initial_servers
                                                         : &cluster->job.initial_workers;
        GC_TRY(gc_array_append(list, member->task));
    }
    if (cluster->job.late && cluster->self.role == GC_KV_SERVER && !cluster->job.has_backups)
        return gc_fail_invalid("a server cannot join a running job unless its servers keep two "
                               "copies (GC_KVSTORE_COPIES)");
    return GC_OK;
}

/* With the lock held; -1 if there is none. */
static gc_task_id find_active_worker(const gc_kv_cluster *cluster)
{
    for (int i = 0; i < cluster->members.count; i++) {
        const gc_kv_member *member = &cluster->members.items[i];
        if (member->role == GC_KV_WORKER && member->state == GC_KV_ACTIVE &&
            member->task != cluster->self.task)
            return member->task;
    }
    return -1;
}

/* A late server is a spare until a rank is vacant. */
static gc_status await_rank(gc_kv_cluster *cluster)
{
    pthread_mutex_lock(&cluster->lock);
    while (cluster->self.role == GC_KV_SERVER && cluster->self.rank < 0 &&
           !cluster->failure.status && find_active_worker(cluster) >= 0)
        pthread_cond_wait(&cluster->changed, &cluster->lock);
    cluster->job.server_rank = cluster->self.rank;
    gc_status status = cluster->job.late ? gc_failure_raise(&cluster->failure) : GC_OK;
    pthread_mutex_unlock(&cluster->lock);
    return status;
}

static gc_status join(gc_kv_cluster *cluster, gc_group *group, const gc_task_options *joining)
{
    static atomic_uint stores;
    if (group) {
        GC_TRY(gc_group_split(group, 0, &cluster->group));
    } else {
        GC_TRY(gc_task_join(joining, &cluster->job.task));
        cluster->job.owns_task = true;
        GC_TRY(gc_task_group(cluster->job.task, "world", &cluster->group));
    }
    cluster->job.self = cluster->self.task = gc_task_self(cluster->job.task);
    cluster->self.serial = ++stores;
    GC_TRY(exchange(cluster));
    GC_TRY(describe_job(cluster));
    GC_TRY(gc_thread_start(&cluster->watcher, "gc-kv-watcher", watch, cluster));
    return await_rank(cluster);
}

gc_status gc_kv_cluster_open(const gc_kvstore_options *options, const gc_task_options *joining,
                             int type, gc_kv_wakeup *wakeup, gc_kv_cluster **cluster)
{
    *cluster = malloc(sizeof **cluster);
    if (!*cluster)
        return gc_fail_memory();
    **cluster = (gc_kv_cluster){
        .job.task = options->task,
        .wakeup = wakeup,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .self = {.role = options->role, .type = type, .copies = (int)options->copies, .rank = -1}};
    return join(*cluster, options->group, joining);
}

void gc_kv_cluster_withdraw(gc_kv_cluster *cluster)
{
    if (!cluster)
        return;
    pthread_mutex_lock(&cluster->lock);
    cluster->stopping = true;
    pthread_cond_broadcast(&cluster->changed);
    pthread_mutex_unlock(&cluster->lock);
    gc_thread_join(&cluster->watcher);
    gc_group_free(cluster->group);
    cluster->group = NULL;
}

gc_status gc_kv_cluster_close(gc_kv_cluster *cluster)
{
    if (!cluster)
        return GC_OK;
    gc_kv_cluster_withdraw(cluster);
    free(cluster->servers.items);
    free(cluster->unseen.items);
    free(cluster->job.initial_servers.items);
    free(cluster->job.initial_workers.items);
    free(cluster->members.items);
    gc_status status = cluster->job.owns_task ? gc_task_leave(cluster->job.task) : GC_OK;
    free(cluster);
    return status;
}

const gc_kv_job *gc_kv_cluster_job(const gc_kv_cluster *cluster)
{
    return &cluster->job;
}

gc_group *gc_kv_cluster_group(const gc_kv_cluster *cluster)
{
    return cluster->group;
}

void gc_kv_cluster_announce(gc_kv_cluster *cluster, gc_kv_member_state state)
{
    pthread_mutex_lock(&cluster->lock);
    cluster->self.state = state;
    pthread_cond_broadcast(&cluster->changed);
    pthread_mutex_unlock(&cluster->lock);
}

gc_status gc_kv_cluster_check(gc_kv_cluster *cluster, uint64_t *seen, bool *changed)
{
    pthread_mutex_lock(&cluster->lock);
    *changed = *seen != cluster->version;
    *seen = cluster->version;
    gc_status status = gc_failure_raise(&cluster->failure);
    if (status == GC_OK && *changed && cluster->self.role == GC_KV_WORKER)
        status = gc_kv_servers_check(cluster);
    pthread_mutex_unlock(&cluster->lock);
    return status;
}

gc_kv_member_state gc_kv_cluster_state(gc_kv_cluster *cluster, gc_task_id task)
{
    pthread_mutex_lock(&cluster->lock);
    const gc_kv_member *member = find_member(cluster, task);
    gc_kv_member_state state = member ? member->state : GC_KV_NEW;
    pthread_mutex_unlock(&cluster->lock);
    return state;
}

gc_status gc_kv_cluster_list(gc_kv_cluster *cluster, gc_kv_member_state state, gc_kv_tasks *workers)
{
    gc_status status = GC_OK;
    pthread_mutex_lock(&cluster->lock);
    for (int i = 0; status == GC_OK && i < cluster->members.count; i++) {
        const gc_kv_member *member = &cluster->members.items[i];
        if (member->role == GC_KV_WORKER && member->state == state)
            status = gc_array_append(workers, member->task);
    }
    pthread_mutex_unlock(&cluster->lock);
    return status;
}

gc_status gc_kv_cluster_admit(gc_kv_cluster *cluster, gc_task_id worker)
{
    pthread_mutex_lock(&cluster->lock);
    gc_kv_member *member = find_member(cluster, worker);
    if (member && member->state < GC_KV_ACTIVE)
        member->state = GC_KV_ACTIVE;
    gc_status status = member ? GC_OK : gc_array_append(&cluster->unseen, worker);
    pthread_mutex_unlock(&cluster->lock);
    return status;
}

bool gc_kv_cluster_has_workers(gc_kv_cluster *cluster)
{
    pthread_mutex_lock(&cluster->lock);
    bool found = find_active_worker(cluster) >= 0;
    pthread_mutex_unlock(&cluster->lock);
    return found;
}

gc_status gc_kv_cluster_await_admission(gc_kv_cluster *cluster, int64_t tag, double timeout,
                                        gc_tensor **message)
{
    gc_envelope envelope = {.struct_size = sizeof envelope};
    gc_time deadline = gc_now() + gc_duration(timeout);
    for (bool found = false; !found;) {
        pthread_mutex_lock(&cluster->lock);
        bool over = find_active_worker(cluster) < 0 || cluster->failure.status;
        pthread_mutex_unlock(&cluster->lock);
        GC_TRY(gc_probe(cluster->group, GC_ANY_TASK, tag, gc_seconds(PERIOD), &found, &envelope));
        if (!found && over)
            return gc_fail(GC_ERR_MEMBERSHIP, "the workers finished without admitting this one");
        if (!found && gc_now() > deadline)
            return gc_fail(GC_ERR_TIMEOUT,
                           "this late worker waited %g s for the others to admit it, which "
                           "they do in gc_kvstore_barrier() when nothing is pending",
                           timeout);
    }
    gc_tensor *bytes;
    GC_TRY(gc_kv_bytes_create(envelope.bytes, &bytes));
    gc_status status =
        gc_receive(cluster->group, envelope.source, tag, bytes->data, bytes->count, NULL);
    gc_kv_cluster_announce(cluster, GC_KV_ACTIVE);
    return gc_tensor_publish(status, bytes, message);
}

gc_status gc_kv_cluster_await_done(gc_kv_cluster *cluster, double timeout)
{
    gc_time deadline = gc_now() + gc_duration(timeout);
    pthread_mutex_lock(&cluster->lock);
    gc_status status = GC_OK;
    for (gc_task_id active; status == GC_OK && (active = find_active_worker(cluster)) >= 0;) {
        status = gc_failure_raise(&cluster->failure);
        if (status == GC_OK && !gc_cond_wait_until(&cluster->changed, &cluster->lock, deadline))
            status = gc_fail(GC_ERR_TIMEOUT, "the barrier before exit waited %g s for task %d",
                             timeout, active);
    }
    pthread_mutex_unlock(&cluster->lock);
    return status;
}

/* In ps-lite's numbering: a set of roles below 8, then servers and workers in turn. */
static gc_status list_nodes(const gc_kv_cluster *cluster, int nodes, gc_kv_tasks *tasks)
{
    int next_server = 8, next_worker = 9;
    for (int i = 0; i < cluster->members.count; i++) {
        const gc_kv_member *member = &cluster->members.items[i];
        int *id = member->role == GC_KV_SERVER ? &next_server : &next_worker;
        if (nodes < 8 ? (nodes & member->role) != 0 : nodes == *id)
            GC_TRY(gc_array_append(tasks, member->task));
        *id += 2;
    }
    if (nodes >= 8 && !tasks->count)
        return gc_fail(GC_ERR_NOT_FOUND, "the job has no node %d", nodes);
    return GC_OK;
}

gc_status gc_kv_cluster_count_dead(gc_kv_cluster *cluster, int nodes, int *count)
{
    gc_task_state state;
    gc_status status = gc_task_peer_state(cluster->job.task, cluster->self.task, &state);
    if (nodes == GC_KV_SCHEDULER) {
        *count = status == GC_ERR_DRIVER;
        return *count ? GC_OK : status;
    }
    GC_TRY(status);
    gc_kv_tasks tasks = {0};
    pthread_mutex_lock(&cluster->lock);
    status = list_nodes(cluster, nodes, &tasks);
    pthread_mutex_unlock(&cluster->lock);
    int dead = 0;
    for (int i = 0; status == GC_OK && i < tasks.count; i++) {
        status = gc_task_peer_state(cluster->job.task, tasks.items[i], &state);
        dead += state == GC_TASK_DEAD || state == GC_TASK_EVICTED;
    }
    free(tasks.items);
    if (status == GC_OK)
        *count = dead;
    return status;
}
