#include "ml/kvstore/cluster.h"

#include "ml/kvstore/value.h"

#include <gc/collective.h>
#include <stdatomic.h>
#include <stdlib.h>

/* Seconds between exchanges, and so the longest that a server overlooks a lost worker. */
#define TICK 0.05

int gc_kv_tasks_find(const gc_kv_tasks *tasks, gc_task_id task)
{
    for (size_t i = 0; i < tasks->count; i++)
        if (tasks->items[i] == task)
            return (int)i;
    return -1;
}

static gc_kv_card *find_node(const gc_kv_cluster *cluster, gc_task_id task)
{
    for (size_t i = 0; i < cluster->nodes.count; i++)
        if (cluster->nodes.items[i].task == task)
            return &cluster->nodes.items[i];
    return NULL;
}

static void publish(gc_kv_cluster *cluster)
{
    cluster->news++;
    pthread_cond_broadcast(&cluster->changed);
    gc_kv_bell_ring(cluster->bell);
}

/* Ranks keep their order and joiners come last, so one pass matches cards to nodes. */
static gc_status merge(gc_kv_cluster *cluster, const gc_kv_card *cards, int count)
{
    int next = 0;
    bool changed = false;
    for (size_t i = 0; i < cluster->nodes.count; i++) {
        gc_kv_card *node = &cluster->nodes.items[i];
        bool present = next < count && cards[next].task == node->task;
        gc_kv_standing standing = present ? cards[next++].standing : GC_KV_GONE;
        if (standing > node->standing) {
            node->standing = standing;
            changed = true;
        }
    }
    for (; next < count; next++, changed = true)
        GC_TRY(gc_kv_append(&cluster->nodes, cards[next]));
    if (changed)
        publish(cluster);
    return GC_OK;
}

/* If all are new they found the store, which every survivor must conclude alike. */
static gc_status share_cards(gc_kv_cluster *cluster, gc_kv_card *cards, int count)
{
    pthread_mutex_lock(&cluster->bell->lock);
    gc_kv_card self = cluster->self;
    pthread_mutex_unlock(&cluster->bell->lock);
    GC_TRY(gc_allgather(cluster->group, &self, cards, 1, GC_OPAQUE(sizeof self)));
    bool founding = true, agreed = true;
    for (int rank = 0; rank < count; rank++)
        founding &= cards[rank].standing == GC_KV_NEW;
    if (founding)
        GC_TRY(gc_group_agree(cluster->group, true, &agreed));
    if (!agreed)
        return GC_ERR_MEMBERSHIP;
    for (int rank = 0; founding && rank < count; rank++)
        cards[rank].standing = GC_KV_ACTIVE;

    pthread_mutex_lock(&cluster->bell->lock);
    if (self.standing == GC_KV_NEW)
        cluster->self.standing = founding ? GC_KV_ACTIVE : GC_KV_WAITING;
    gc_status status = merge(cluster, cards, count);
    pthread_mutex_unlock(&cluster->bell->lock);
    return status;
}

static gc_status exchange(gc_kv_cluster *cluster)
{
    for (;;) {
        int count = gc_group_size(cluster->group);
        gc_kv_card *cards = malloc(count * sizeof *cards);
        gc_status status = cards ? share_cards(cluster, cards, count) : gc_fail_memory();
        free(cards);
        if (status != GC_ERR_MEMBERSHIP)
            return status;
        GC_TRY(gc_group_update(cluster->group, NULL));
    }
}

static gc_status take_turn(gc_kv_cluster *cluster)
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
    pthread_mutex_t *lock = &cluster->bell->lock;
    pthread_mutex_lock(lock);
    while (!cluster->failure.status) {
        double due = gc_running_time() + TICK;
        gc_kv_standing told = cluster->self.standing;
        while (!cluster->stopping && cluster->self.standing == told &&
               gc_kv_wait_until(&cluster->changed, lock, due))
            continue;
        if (cluster->stopping)
            break;
        pthread_mutex_unlock(lock);
        gc_status status = take_turn(cluster);
        pthread_mutex_lock(lock);
        gc_failure_keep_first(&cluster->failure, status);
    }
    publish(cluster);
    pthread_mutex_unlock(lock);
    return NULL;
}

static gc_status take_roll(gc_kv_cluster *cluster)
{
    cluster->late = cluster->self.standing == GC_KV_WAITING;
    cluster->serial = cluster->nodes.items[0].serial;
    for (size_t i = 0; i < cluster->nodes.count; i++) {
        const gc_kv_card *node = &cluster->nodes.items[i];
        if (node->standing != GC_KV_ACTIVE && node->task != cluster->self.task)
            continue;
        if (node->type != cluster->self.type)
            return gc_fail(GC_ERR_MISMATCH, "tasks %d and %d made kvstores of different types",
                           cluster->self.task, node->task);
        GC_TRY(gc_kv_append(node->role == GC_KV_SERVER ? &cluster->servers : &cluster->founders,
                            node->task));
    }
    if (cluster->late && cluster->self.role == GC_KV_SERVER)
        return gc_fail_invalid("a server cannot join a running job");
    return GC_OK;
}

gc_status gc_kv_cluster_open(gc_kv_cluster *cluster, gc_task *task, gc_group *group,
                             const gc_task_options *joining)
{
    static atomic_uint stores;
    cluster->task = task;
    if (task) {
        GC_TRY(gc_group_split(group, 0, &cluster->group));
    } else {
        GC_TRY(gc_task_join(joining, &cluster->task));
        cluster->owns_task = true;
        GC_TRY(gc_task_group(cluster->task, "world", &cluster->group));
    }
    cluster->self.task = gc_task_self(cluster->task);
    cluster->self.serial = ++stores;
    GC_TRY(exchange(cluster));
    GC_TRY(take_roll(cluster));
    return gc_thread_start(&cluster->watcher, "gc-kv-watcher", watch, cluster);
}

void gc_kv_cluster_withdraw(gc_kv_cluster *cluster)
{
    pthread_mutex_lock(&cluster->bell->lock);
    cluster->stopping = true;
    pthread_cond_broadcast(&cluster->changed);
    pthread_mutex_unlock(&cluster->bell->lock);
    gc_thread_join(&cluster->watcher);
    gc_group_free(cluster->group);
    cluster->group = NULL;
}

gc_status gc_kv_cluster_close(gc_kv_cluster *cluster)
{
    gc_kv_cluster_withdraw(cluster);
    free(cluster->servers.items);
    free(cluster->founders.items);
    free(cluster->nodes.items);
    return cluster->owns_task ? gc_task_leave(cluster->task) : GC_OK;
}

void gc_kv_cluster_announce(gc_kv_cluster *cluster, gc_kv_standing standing)
{
    pthread_mutex_lock(&cluster->bell->lock);
    cluster->self.standing = standing;
    pthread_cond_broadcast(&cluster->changed);
    pthread_mutex_unlock(&cluster->bell->lock);
}

static gc_status check_servers(const gc_kv_cluster *cluster)
{
    for (size_t i = 0; cluster->self.role == GC_KV_WORKER && i < cluster->servers.count; i++)
        if (find_node(cluster, cluster->servers.items[i])->standing == GC_KV_GONE)
            return gc_fail(GC_ERR_MEMBERSHIP, GC_KV_LOST_SERVER, (int)i, cluster->servers.items[i]);
    return GC_OK;
}

gc_status gc_kv_cluster_check(gc_kv_cluster *cluster, uint64_t *seen, bool *news)
{
    pthread_mutex_lock(&cluster->bell->lock);
    *news = *seen != cluster->news;
    *seen = cluster->news;
    gc_status status = gc_failure_raise(&cluster->failure);
    if (status == GC_OK && *news)
        status = check_servers(cluster);
    pthread_mutex_unlock(&cluster->bell->lock);
    return status;
}

gc_kv_standing gc_kv_cluster_standing(gc_kv_cluster *cluster, gc_task_id task)
{
    pthread_mutex_lock(&cluster->bell->lock);
    const gc_kv_card *node = find_node(cluster, task);
    gc_kv_standing standing = node ? node->standing : GC_KV_NEW;
    pthread_mutex_unlock(&cluster->bell->lock);
    return standing;
}

gc_status gc_kv_cluster_list(gc_kv_cluster *cluster, gc_kv_standing standing, gc_kv_tasks *workers)
{
    gc_status status = GC_OK;
    pthread_mutex_lock(&cluster->bell->lock);
    for (size_t i = 0; status == GC_OK && i < cluster->nodes.count; i++) {
        const gc_kv_card *node = &cluster->nodes.items[i];
        if (node->role == GC_KV_WORKER && node->standing == standing)
            status = gc_kv_append(workers, node->task);
    }
    pthread_mutex_unlock(&cluster->bell->lock);
    return status;
}

void gc_kv_cluster_admit(gc_kv_cluster *cluster, gc_task_id worker)
{
    pthread_mutex_lock(&cluster->bell->lock);
    gc_kv_card *node = find_node(cluster, worker);
    if (node && node->standing < GC_KV_ACTIVE)
        node->standing = GC_KV_ACTIVE;
    pthread_mutex_unlock(&cluster->bell->lock);
}

/* With the lock held; -1 if there is none. */
static gc_task_id find_active_worker(const gc_kv_cluster *cluster)
{
    for (size_t i = 0; i < cluster->nodes.count; i++) {
        const gc_kv_card *node = &cluster->nodes.items[i];
        if (node->role == GC_KV_WORKER && node->standing == GC_KV_ACTIVE &&
            node->task != cluster->self.task)
            return node->task;
    }
    return -1;
}

gc_status gc_kv_cluster_await_welcome(gc_kv_cluster *cluster, int64_t tag, double timeout,
                                      gc_tensor **message)
{
    gc_envelope envelope = {.struct_size = sizeof envelope};
    double deadline = gc_running_time() + timeout;
    for (bool found = false; !found;) {
        pthread_mutex_lock(&cluster->bell->lock);
        bool over = find_active_worker(cluster) < 0 || cluster->failure.status;
        pthread_mutex_unlock(&cluster->bell->lock);
        GC_TRY(gc_probe(cluster->group, GC_ANY_TASK, tag, TICK, &found, &envelope));
        if (!found && over)
            return gc_fail(GC_ERR_MEMBERSHIP, "the workers finished without admitting this one");
        if (!found && gc_running_time() > deadline)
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
    double deadline = gc_running_time() + timeout;
    pthread_mutex_lock(&cluster->bell->lock);
    gc_status status = GC_OK;
    for (gc_task_id active; status == GC_OK && (active = find_active_worker(cluster)) >= 0;) {
        status = gc_failure_raise(&cluster->failure);
        if (status == GC_OK && !gc_kv_wait_until(&cluster->changed, &cluster->bell->lock, deadline))
            status = gc_fail(GC_ERR_TIMEOUT, "the barrier before exit waited %g s for task %d",
                             timeout, active);
    }
    pthread_mutex_unlock(&cluster->bell->lock);
    return status;
}

static gc_status list_nodes(const gc_kv_cluster *cluster, int nodes, gc_kv_tasks *tasks)
{
    int next_server = 8, next_worker = 9;
    for (size_t i = 0; i < cluster->nodes.count; i++) {
        const gc_kv_card *node = &cluster->nodes.items[i];
        int *id = node->role == GC_KV_SERVER ? &next_server : &next_worker;
        if (nodes < 8 ? (nodes & node->role) != 0 : nodes == *id)
            GC_TRY(gc_kv_append(tasks, node->task));
        *id += 2;
    }
    if (nodes >= 8 && !tasks->count)
        return gc_fail(GC_ERR_NOT_FOUND, "the job has no node %d", nodes);
    return GC_OK;
}

gc_status gc_kv_cluster_count_dead(gc_kv_cluster *cluster, int nodes, int *count)
{
    gc_task_state state;
    gc_status status = gc_task_peer_state(cluster->task, cluster->self.task, &state);
    if (nodes == GC_KV_SCHEDULER) {
        *count = status == GC_ERR_DRIVER;
        return *count ? GC_OK : status;
    }
    GC_TRY(status);
    gc_kv_tasks tasks = {0};
    pthread_mutex_lock(&cluster->bell->lock);
    status = list_nodes(cluster, nodes, &tasks);
    pthread_mutex_unlock(&cluster->bell->lock);
    int dead = 0;
    for (size_t i = 0; status == GC_OK && i < tasks.count; i++) {
        status = gc_task_peer_state(cluster->task, tasks.items[i], &state);
        dead += state == GC_TASK_DEAD || state == GC_TASK_EVICTED;
    }
    free(tasks.items);
    if (status == GC_OK)
        *count = dead;
    return status;
}
