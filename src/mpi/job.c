/*
 * The ranks' fates, and ending them all. Not every launcher ends a job with its first failure, and
 * an elastic gcrun must not. So a rank that aborts tells a few others, which pass it on and exit.
 */
#include "job.h"

#include "comm.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define LOOK_PERIOD_NS 100000000
#define ABORT_SECONDS 1.0 /* For each of the two waits of a rank that is ending. */

struct mpi_job job;

typedef struct abort_notice {
    gc_task_id origin;
    int code;
} abort_notice;

static struct {
    pthread_t thread;
    pid_t process;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool running;
} watcher = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

static atomic_bool is_ending;
static _Atomic gc_task_state *fates; /* By rank in the world. */

gc_task_state job_fate(gc_task_id task)
{
    int rank = group_rank_of(comm_world.group, task);
    gc_task_state state = fates[rank];
    if (state < GC_TASK_LEFT && gc_task_peer_state(job.task, task, &state) == GC_OK &&
        state >= GC_TASK_LEFT)
        fates[rank] = state;
    return state;
}

static void free_sent(gc_status status, void *owned)
{
    (void)status;
    free(owned);
}

gc_status job_send_detached(gc_group *group, gc_task_id peer, int64_t tag, void *owned,
                            size_t bytes)
{
    gc_collective send = job_message(GC_SEND, peer, tag, owned, bytes);
    send.on_done = free_sent;
    send.context = owned;
    gc_status status = gc_start(group, &send, NULL);
    if (status != GC_OK)
        free(owned);
    return status;
}

/* The first live rank from `distance` to twice that after this one, or -1. */
static gc_task_id find_live(int distance, gc_task_id except)
{
    for (int step = distance; step < 2 * distance && step < comm_world.size; step++) {
        gc_task_id task = comm_world.group->tasks[(comm_world.rank + step) % comm_world.size];
        if (task != except && job_fate(task) == GC_TASK_RUNNING)
            return task;
    }
    return -1;
}

/* The next live rank is always told, so all are reached. The others make that quick. */
static void pass_on(abort_notice notice)
{
    gc_request *sends[32];
    int count = 0;
    for (int distance = 1; distance < comm_world.size; distance *= 2) {
        gc_collective send = job_message(GC_SEND, find_live(distance, notice.origin), TAG_ABORT,
                                         &notice, sizeof notice);
        send.flags = GC_SYNCHRONOUS;
        send.timeout = ABORT_SECONDS;
        count += send.peer >= 0 && gc_start(job.notices, &send, &sends[count]) == GC_OK;
    }
    while (count > 0)
        gc_wait(sends[--count]);
}

static int exit_status(int code)
{
    return code && !(code & 0xff) ? 1 : code & 0xff;
}

/* The origin goes first, so that a launcher names it as the cause. */
static void *follow_abort(void *given)
{
    const abort_notice *notice = given;
    pass_on(*notice);
    for (double end = gc_running_time() + ABORT_SECONDS;
         job_fate(notice->origin) == GC_TASK_RUNNING && gc_running_time() < end;)
        usleep(10000);
    _exit(exit_status(notice->code));
}

/* It goes on taking notices while this rank ends, since their senders wait for that. */
static void take_notices(void)
{
    static abort_notice first;
    bool found;
    abort_notice notice;
    while (gc_probe(job.notices, GC_ANY_TASK, TAG_ABORT, 0, &found, NULL) == GC_OK && found &&
           gc_receive(job.notices, GC_ANY_TASK, TAG_ABORT, &notice, sizeof notice, NULL) == GC_OK) {
        if (atomic_exchange(&is_ending, true))
            continue;
        first = notice;
        if (pthread_create(&(pthread_t){0}, NULL, follow_abort, &first) != 0)
            follow_abort(&first);
    }
}

/* An abort revokes the group of notices first, so a healthy job pays for no probe. */
static void *watch(void *unused)
{
    (void)unused;
    pthread_mutex_lock(&watcher.lock);
    while (watcher.running) {
        struct timespec until;
        clock_gettime(CLOCK_MONOTONIC, &until);
        long nanoseconds = until.tv_nsec + LOOK_PERIOD_NS;
        until =
            (struct timespec){until.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
        pthread_cond_clockwait(&watcher.changed, &watcher.lock, CLOCK_MONOTONIC, &until);
        if (gc_group_status(job.notices) != GC_OK)
            take_notices();
    }
    pthread_mutex_unlock(&watcher.lock);
    return NULL;
}

int job_watch(void)
{
    fates = calloc(comm_world.size, sizeof *fates);
    if (!fates)
        return FAIL_MEMORY();
    sigset_t all, before;
    sigfillset(&all);
    watcher.running = true;
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&watcher.thread, NULL, watch, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        return FAIL(MPI_ERR_OTHER, "cannot start a thread: %s", strerror(error));
    pthread_setname_np(watcher.thread, "gc-abort");
    watcher.process = getpid();
    return MPI_SUCCESS;
}

/* Another thread is about to exit, and is using the task until then. */
_Noreturn static void await_exit(void)
{
    for (;;)
        pause();
}

void job_stop_watching(void)
{
    if (watcher.process != getpid()) /* A forked child has no such thread. */
        return;
    pthread_mutex_lock(&watcher.lock);
    watcher.running = false;
    pthread_cond_signal(&watcher.changed);
    pthread_mutex_unlock(&watcher.lock);
    pthread_join(watcher.thread, NULL);
    if (is_ending)
        await_exit();
    watcher.process = 0;
}

void job_abort(int code)
{
    fflush(stdout);
    fflush(stderr);
    if (watcher.process == getpid()) {
        if (atomic_exchange(&is_ending, true))
            await_exit();
        gc_group_abort(job.notices, "the job is ending");
        pass_on((abort_notice){gc_task_self(job.task), code});
    }
    _exit(exit_status(code));
}

int MPI_Abort(MPI_Comm comm, int errorcode)
{
    (void)comm;
    fprintf(stderr, "groupcomm: rank %d called MPI_Abort with code %d\n", comm_world.rank,
            errorcode);
    job_abort(errorcode);
}
