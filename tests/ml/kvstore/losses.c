#include "ml/kvstore/losses.h"
#include "support/port.h"

#include <dlfcn.h>
#include <ftw.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    TIME_LIMIT = 120
};

/* All are forked before the driver has a thread, and sleep until they get a role. */
typedef struct node {
    sem_t started;
    gc_kv_role role;
    gc_task_id task;
    atomic_int rank; /* Of a server, once it has one. */
    atomic_bool is_frozen, freezes_admitting;
    pid_t pid; /* 0 once it is reaped. */
} node;

typedef struct job {
    board board;
    node nodes[MOST_NODES];
    int forked, started;
    gc_driver *driver; /* NULL if a node runs it. */
    unsigned random;
    double deadline;
} job;

static node *this_node;

/* A server calls this only to tell a late worker that it is admitted. */
gc_status gc_send(gc_group *group, gc_task_id peer, int64_t tag, const void *buffer, size_t bytes)
{
    if (this_node && this_node->freezes_admitting) {
        this_node->is_frozen = true;
        raise(SIGSTOP);
    }
    return ((__typeof__(gc_send) *)dlsym(RTLD_NEXT, "gc_send"))(group, peer, tag, buffer, bytes);
}

static bool may_end(const trial *what)
{
    return what->schedule == TOGETHER || what->schedule == CARELESSLY;
}

static void check_worker_status(const trial *what, gc_status status)
{
    if (what->schedule == TOGETHER) {
        char names[96];
        snprintf(names, sizeof names, "server 1 (task %d) and server 2 (task %d) are lost",
                 what->workers + 1, what->workers + 2);
        check_error(status, GC_ERR_MEMBERSHIP, names);
    } else if (status != GC_OK) {
        check(may_end(what));
        check_error(status, GC_ERR_MEMBERSHIP, "with both copies");
    }
}

static void set_number(const char *variable, int number)
{
    char text[16];
    snprintf(text, sizeof text, "%d", number);
    setenv(variable, text, 1);
}

/* Sets the variables that the trial's launcher would, but for the port. */
static void describe_launch(const job *self, const node *me)
{
    const trial *what = &self->board.trial;
    int size = what->workers + what->servers;
    setenv("GC_TOKEN", self->driver ? gc_driver_token(self->driver) : "a secret for this test", 1);
    if (what->launch == OWN_DRIVER) {
        set_number("GC_TASK_ID", me->task);
        setenv("GC_DRIVER", gc_driver_address(self->driver), 1);
    } else if (what->launch == SCHEDULER) {
        setenv("DMLC_PS_ROOT_URI", "127.0.0.1", 1);
        set_number("DMLC_NUM_WORKER", what->workers);
        set_number("DMLC_NUM_SERVER", what->servers);
    } else {
        setenv("GC_FAILOVER", "1", 1);
        /* The servers come first, so that they also succeed to the driver. */
        if (me->task < size) {
            setenv("GC_LAUNCHER", "torchrun", 1);
            set_number("RANK", (me->task + what->servers) % size);
            set_number("WORLD_SIZE", size);
        }
    }
}

static void run_node(job *self, int index)
{
    node *me = this_node = &self->nodes[index];
    const trial *what = &self->board.trial;
    describe_launch(self, me);
    if (what->transport)
        setenv("GC_TRANSPORT", what->transport, 1);
    gc_kvstore_options options = {.struct_size = sizeof options,
                                  .role = me->role,
                                  .shard_bound = 1000,
                                  .timeout = TIME_LIMIT,
                                  .copies = 2};
    gc_kvstore *store;
    gc_status status = gc_kvstore_create(what->type, &options, &store);
    if (status != GC_OK) {
        check(status == GC_ERR_MEMBERSHIP && (self->board.stop || may_end(what)));
        return;
    }
    if (me->role == GC_KV_WORKER) {
        status = work(store, &self->board, index);
        check_worker_status(what, status);
        self->board.stop = true;
        check(gc_kvstore_free(store) == status || may_end(what));
        return;
    }
    if (me->role == GC_KV_SERVER)
        me->rank = gc_kvstore_rank(store);
    status = serve(store, &self->board);
    if (me->is_frozen)
        check(status == GC_ERR_EVICTED);
    else if (status != GC_OK)
        check(may_end(what) && status == GC_ERR_MEMBERSHIP && strstr(gc_last_error(), "both"));
    check(gc_kvstore_free(store) == GC_OK || me->is_frozen);
}

static void fork_node(job *self, int index)
{
    node *forked = &self->nodes[index];
    forked->rank = -1;
    check(sem_init(&forked->started, true, 0) == 0);
    fflush(NULL);
    pid_t pid = fork();
    check(pid >= 0);
    if (pid) {
        forked->pid = pid;
        return;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    signal(SIGSEGV, SIG_DFL);
    while (sem_wait(&forked->started) != 0)
        continue;
    if (!forked->role)
        _exit(0);
    /* The shared copy of the handle is no root for a leak check. */
    static gc_driver *volatile inherited;
    inherited = self->driver;
    run_node(self, index);
    exit(inherited != self->driver);
}

static node *start_node(job *self, gc_kv_role role)
{
    const trial *what = &self->board.trial;
    check(self->started < self->forked);
    node *started = &self->nodes[self->started];
    started->role = role;
    started->task = self->started++;
    if (self->driver && self->started > what->workers + what->servers)
        check_ok(gc_driver_reserve_task(self->driver, &started->task));
    check(sem_post(&started->started) == 0);
    return started;
}

/* Sleeps a little, fails if a node has or time is up, and returns whether any is left. */
static bool supervise(job *self)
{
    bool any = false;
    for (node *each = self->nodes; each < self->nodes + self->forked; each++) {
        int status;
        if (each->pid && waitpid(each->pid, &status, WNOHANG) == each->pid) {
            each->pid = 0;
            check(status == 0);
        }
        any |= each->pid != 0;
    }
    check(gc_running_time() < self->deadline);
    usleep(1000);
    return any;
}

static int draw(job *self, int limit)
{
    return rand_r(&self->random) % limit;
}

/* Lets the workers take a step, and then some part of the next. */
static void await_moment(job *self)
{
    for (int step = self->board.steps; self->board.steps == step && !self->board.stop;)
        supervise(self);
    usleep(draw(self, 20000));
}

static void await_copies(job *self)
{
    for (self->board.losses++; self->board.restored != self->board.losses;)
        supervise(self);
}

static void kill_node(job *self, node *victim)
{
    int status;
    if (!victim->pid)
        return;
    check(kill(victim->pid, SIGKILL) == 0 && waitpid(victim->pid, &status, 0) == victim->pid);
    check(WIFSIGNALED(status) ? WTERMSIG(status) == SIGKILL : status == 0);
    victim->pid = 0;
    if (self->driver)
        gc_driver_task_ended(self->driver, victim->task);
}

static void freeze(node *victim)
{
    victim->is_frozen = true;
    check(kill(victim->pid, SIGSTOP) == 0);
}

static void await_eviction(job *self, const node *victim)
{
    gc_driver_event event = {.struct_size = sizeof event};
    while (gc_driver_next_event(self->driver, 0, &event) != GC_OK || event.task != victim->task ||
           event.state != GC_TASK_EVICTED)
        supervise(self);
}

/* The latest to have taken that rank. */
static node *find_server(job *self, int rank)
{
    for (;; supervise(self))
        for (int i = self->started - 1; i >= 0; i--)
            if (self->nodes[i].rank == rank)
                return &self->nodes[i];
}

static void kill_a_worker(job *self)
{
    node *victim;
    do
        victim = &self->nodes[1 + draw(self, self->started - 1)];
    while (victim->role != GC_KV_WORKER || !victim->pid);
    kill_node(self, victim);
}

static void await_size(job *self, int size)
{
    for (int i = 0; i < self->started; i++)
        while (self->nodes[i].role == GC_KV_WORKER && self->nodes[i].pid &&
               !self->board.is_working[i])
            supervise(self);
    while (self->board.size != size && !self->board.stop)
        supervise(self);
}

/*
 * Returns the server to lose. Server 0 is the first, when it has admitted a worker and told nobody,
 * and the last, before it can say that a worker is gone.
 */
static node *change_workers(job *self, int loss, node *victim)
{
    const trial *what = &self->board.trial;
    bool is_last = loss == what->losses - 1;
    if (loss == 0 || is_last)
        victim = find_server(self, 0);
    if (is_last) {
        await_size(self, what->workers);
        freeze(victim);
    }
    kill_a_worker(self);
    if (is_last)
        return victim;
    victim->freezes_admitting = loss == 0;
    start_node(self, GC_KV_WORKER);
    while (loss == 0 && !victim->is_frozen)
        supervise(self);
    usleep(draw(self, 150000));
    return victim;
}

static void lose_a_server(job *self, int loss)
{
    const trial *what = &self->board.trial;
    if (what->schedule == SPARES)
        start_node(self, GC_KV_SERVER);
    await_moment(self);
    /* Server 0 also runs the barriers and admissions, so it gets more than its part. */
    node *victim = find_server(self, draw(self, what->servers + 1) % what->servers);
    if (what->launch == DRIVER_IN_SERVER && loss == 0)
        victim = find_server(self, 0);
    if (what->workers_change)
        victim = change_workers(self, loss, victim);
    if (what->schedule == FREEZES && loss == 0) {
        freeze(victim);
        await_eviction(self, victim);
        usleep(draw(self, 100000));
        check(kill(victim->pid, SIGCONT) == 0);
    } else {
        kill_node(self, victim);
    }
    if (what->schedule != SPARES && loss < what->losses - 1) {
        if (draw(self, 2))
            await_moment(self);
        node *replacement = start_node(self, GC_KV_SERVER);
        if (what->schedule == CARELESSLY) {
            usleep(draw(self, 400000));
            return;
        }
        /* Some are lost in their turn, about when they take their copies. */
        if (draw(self, 3) == 0) {
            while (replacement->rank < 0)
                supervise(self);
            usleep(draw(self, 80000));
            kill_node(self, replacement);
            start_node(self, GC_KV_SERVER);
        }
    }
    if (what->schedule == SPARES || loss < what->losses - 1)
        await_copies(self);
}

static void lose_servers_at_once(job *self, int first, int stride)
{
    await_moment(self);
    for (int rank = first; rank < self->board.trial.servers; rank += stride)
        freeze(find_server(self, rank));
    for (int rank = first; rank < self->board.trial.servers; rank += stride)
        kill_node(self, find_server(self, rank));
}

static void follow_schedule(job *self)
{
    board *shared = &self->board;
    const trial *what = &shared->trial;
    if (what->schedule == APART || what->schedule == TOGETHER)
        lose_servers_at_once(self, what->schedule == TOGETHER, what->schedule == APART ? 2 : 1);
    for (int loss = 0; loss < what->losses && !shared->stop; loss++)
        lose_a_server(self, loss);
    if (what->schedule == SPARES)
        start_node(self, GC_KV_SERVER);
    for (int step = 0; step < 3; step++)
        await_moment(self);
    await_size(self, what->workers - what->workers_change);
    shared->stop = true;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    return remove(path);
}

void run_trial(trial what)
{
    job *self = mmap(NULL, sizeof *self, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    check(self != MAP_FAILED);
    self->board = (board){.trial = what, .folder = "/tmp/gc-kvstore-XXXXXX"};
    self->random = what.seed;
    self->deadline = gc_running_time() + TIME_LIMIT;
    self->forked = what.workers + what.servers + 3 * what.losses + (what.launch == SCHEDULER);
    check(self->forked <= MOST_NODES && mkdtemp(self->board.folder));
    gc_driver_options options = {.struct_size = sizeof options,
                                 .size = what.workers + what.servers,
                                 .elastic = true,
                                 .heartbeat_timeout = what.schedule == FREEZES ? 4 : TIME_LIMIT};
    const char *port = what.launch == SCHEDULER ? "DMLC_PS_ROOT_PORT" : "GC_DRIVER";
    int reservation = -1;
    if (what.launch == OWN_DRIVER)
        check_ok(gc_driver_create(&options, &self->driver));
    else
        reservation = test_reserve_port(port, what.launch == SCHEDULER ? "" : "127.0.0.1:");
    for (int i = 0; i < self->forked; i++)
        fork_node(self, i);
    unsetenv(port);
    if (self->driver)
        check_ok(gc_driver_start(self->driver));
    for (int i = 0; i < options.size; i++)
        start_node(self, i < what.workers ? GC_KV_WORKER : GC_KV_SERVER);
    if (what.launch == SCHEDULER)
        start_node(self, GC_KV_SCHEDULER);
    /* Until a server's store is made, its loss fails the job's start. */
    for (int rank = 0; rank < what.servers; rank++)
        find_server(self, rank);
    follow_schedule(self);
    for (int i = self->started; i < self->forked; i++)
        check(sem_post(&self->nodes[i].started) == 0);
    while (supervise(self))
        continue;
    gc_driver_free(self->driver);
    check(reservation < 0 || close(reservation) == 0);
    check(nftw(self->board.folder, remove_entry, 2, FTW_DEPTH) == 0);
    check(munmap(self, sizeof *self) == 0);
}
