#include "ml/kvstore/cluster/private.h"
#include "ml/kvstore/values/value.h"

#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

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
    cluster->told = starting ? cluster->self : self;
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

static void wake_watcher(const gc_kv_cluster *cluster)
{
    eventfd_write(cluster->news_fd, 1);
}

/* With the lock held, which it gives up to sleep. False once the watcher is to stop. */
static bool await_update(gc_kv_cluster *cluster)
{
    struct pollfd watched[] = {{cluster->group_fd, POLLIN, 0}, {cluster->news_fd, POLLIN, 0}};
    while (!cluster->stopping && !watched[0].revents && !cluster->unseen.count &&
           memcmp(&cluster->self, &cluster->told, sizeof cluster->self) == 0) {
        pthread_mutex_unlock(&cluster->lock);
        if (poll(watched, 2, -1) > 0 && watched[1].revents)
            eventfd_read(cluster->news_fd, &(eventfd_t){0});
        pthread_mutex_lock(&cluster->lock);
    }
    return !cluster->stopping;
}

static void *watch(void *self)
{
    gc_kv_cluster *cluster = self;
    pthread_mutex_lock(&cluster->lock);
    while (!cluster->failure.status && await_update(cluster)) {
        pthread_mutex_unlock(&cluster->lock);
        gc_status status = gc_group_update(cluster->group, NULL);
        if (status == GC_OK)
            status = exchange(cluster);
        pthread_mutex_lock(&cluster->lock);
        gc_failure_keep_first(&cluster->failure, status);
    }
    publish(cluster);
    pthread_mutex_unlock(&cluster->lock);
    return NULL;
}

static gc_status start_watcher(gc_kv_cluster *cluster)
{
    GC_TRY(gc_group_subscribe(cluster->group, &cluster->group_fd));
    cluster->news_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (cluster->news_fd < 0)
        return gc_fail_errno("cannot make an eventfd");
    return gc_thread_start(&cluster->watcher, "gc-kv-watcher", watch, cluster);
}

static gc_status describe_job(gc_kv_cluster *cluster)
{
    cluster->job.late = cluster->self.state == GC_KV_WAITING;
    cluster->job.shares_host = gc_group_local_size(cluster->group) > 1;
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

/* Another member in one of `roles`, with the lock held; -1 if there is none. */
static gc_task_id find_active(const gc_kv_cluster *cluster, unsigned roles)
{
    for (int i = 0; i < cluster->members.count; i++) {
        const gc_kv_member *member = &cluster->members.items[i];
        if (member->role & roles && member->state == GC_KV_ACTIVE &&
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
           !cluster->failure.status && find_active(cluster, GC_KV_WORKER) >= 0)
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
    GC_TRY(start_watcher(cluster));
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
        .news_fd = -1,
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
    pthread_mutex_unlock(&cluster->lock);
    if (cluster->watcher.running)
        wake_watcher(cluster);
    gc_thread_join(&cluster->watcher);
    gc_group_free(cluster->group);
    cluster->group = NULL;
}

gc_status gc_kv_cluster_close(gc_kv_cluster *cluster)
{
    if (!cluster)
        return GC_OK;
    gc_kv_cluster_withdraw(cluster);
    if (cluster->news_fd >= 0)
        close(cluster->news_fd);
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

gc_status gc_kv_cluster_post(gc_kv_cluster *cluster, const gc_collective *receive)
{
    pthread_mutex_lock(&cluster->lock);
    gc_status status = cluster->stopping ? gc_fail(GC_ERR_ABORTED, "this node has left the store")
                                         : gc_start(cluster->group, receive, NULL);
    pthread_mutex_unlock(&cluster->lock);
    return status;
}

void gc_kv_cluster_announce(gc_kv_cluster *cluster, gc_kv_member_state state)
{
    pthread_mutex_lock(&cluster->lock);
    cluster->self.state = state;
    pthread_mutex_unlock(&cluster->lock);
    wake_watcher(cluster);
}

void gc_kv_cluster_announce_complete(gc_kv_cluster *cluster)
{
    pthread_mutex_lock(&cluster->lock);
    cluster->self.is_complete = true;
    pthread_mutex_unlock(&cluster->lock);
    wake_watcher(cluster);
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

bool gc_kv_cluster_member(gc_kv_cluster *cluster, int index, gc_task_id *task, gc_kv_role *role)
{
    pthread_mutex_lock(&cluster->lock);
    bool exists = index < cluster->members.count;
    if (exists) {
        *task = cluster->members.items[index].task;
        *role = cluster->members.items[index].role;
    }
    pthread_mutex_unlock(&cluster->lock);
    return exists;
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
    if (!member)
        wake_watcher(cluster);
    return status;
}

bool gc_kv_cluster_has_workers(gc_kv_cluster *cluster)
{
    pthread_mutex_lock(&cluster->lock);
    bool found = find_active(cluster, GC_KV_WORKER) >= 0;
    pthread_mutex_unlock(&cluster->lock);
    return found;
}

static void on_admission(gc_status status, void *self)
{
    (void)status;
    gc_kv_cluster *cluster = self;
    pthread_mutex_lock(&cluster->lock);
    cluster->is_answered = true;
    pthread_cond_broadcast(&cluster->changed);
    pthread_mutex_unlock(&cluster->lock);
}

/* Returns the receive's status, which is GC_ERR_ABORTED if nobody is left to send. */
static gc_status await_answer(gc_kv_cluster *cluster, gc_request *receive)
{
    pthread_mutex_lock(&cluster->lock);
    while (!cluster->is_answered && !cluster->failure.status &&
           find_active(cluster, GC_KV_WORKER | GC_KV_SERVER) >= 0)
        pthread_cond_wait(&cluster->changed, &cluster->lock);
    pthread_mutex_unlock(&cluster->lock);
    gc_cancel(receive);
    return gc_wait(receive);
}

gc_status gc_kv_cluster_await_admission(gc_kv_cluster *cluster, int64_t tag, double timeout,
                                        gc_tensor **message)
{
    gc_tensor *bytes;
    GC_TRY(gc_kv_bytes_create(GC_KV_LONGEST_LIST, &bytes));
    gc_envelope envelope = {.struct_size = sizeof envelope};
    gc_collective receive = {.struct_size = sizeof receive,
                             .kind = GC_RECEIVE,
                             .recv = bytes->data,
                             .count = bytes->count,
                             .type = GC_UINT8,
                             .peer = GC_ANY_TASK,
                             .tag = tag,
                             .envelope = &envelope,
                             .timeout = timeout,
                             .on_done = on_admission,
                             .context = cluster};
    gc_request *request;
    gc_status status = gc_start(cluster->group, &receive, &request);
    if (status == GC_OK)
        status = await_answer(cluster, request);
    if (status == GC_OK)
        gc_kv_cluster_announce(cluster, GC_KV_ACTIVE);
    else if (status == GC_ERR_ABORTED)
        status = gc_fail(GC_ERR_MEMBERSHIP, "the workers finished without admitting this one");
    else if (status == GC_ERR_TIMEOUT)
        gc_set_error(status,
                     "this late worker waited %g s for the others to admit it, which they do in "
                     "gc_kvstore_barrier() when nothing is pending",
                     timeout);
    bytes->count = bytes->shape[0] = envelope.bytes;
    return gc_tensor_publish(status, bytes, message);
}

gc_status gc_kv_cluster_await_done(gc_kv_cluster *cluster, double timeout)
{
    gc_time deadline = gc_now() + gc_duration(timeout);
    pthread_mutex_lock(&cluster->lock);
    gc_status status = GC_OK;
    for (gc_task_id active;
         status == GC_OK && (active = find_active(cluster, GC_KV_WORKER)) >= 0;) {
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
