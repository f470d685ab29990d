/* Streams as threads, and events. */
#include "stand_in.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

typedef struct job {
    STAILQ_ENTRY(job) link;
    void (*run)(void *);
    void *work;
} job;

/* Streams are never freed, since events refer to them. */
struct CUstream_st {
    SLIST_ENTRY(CUstream_st) link;
    STAILQ_HEAD(, job) jobs;
    long enqueued, done;
    int device;
    bool capturing, has_thread;
    pthread_cond_t fed;
};

struct CUevent_st {
    cudaStream_t stream;
    long place;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static SLIST_HEAD(, CUstream_st) streams;
static int lockouts;

static cudaError_t health(void)
{
    return stand_in.gpu_failed ? cudaErrorIllegalAddress : cudaSuccess;
}

static void await_place(cudaStream_t stream, long place)
{
    while (stream && stream->done < place)
        pthread_cond_wait(&changed, &lock);
}

static void lock_out_until(cudaStream_t stream, long place)
{
    lockouts++;
    await_place(stream, place);
    lockouts--;
    pthread_cond_broadcast(&changed);
}

static void *serve(void *self)
{
    cudaStream_t stream = self;
    pthread_mutex_lock(&lock);
    for (;;) {
        while (STAILQ_EMPTY(&stream->jobs))
            pthread_cond_wait(&stream->fed, &lock);
        job *first = STAILQ_FIRST(&stream->jobs);
        STAILQ_REMOVE_HEAD(&stream->jobs, link);
        pthread_mutex_unlock(&lock);
        if (!stand_in.gpu_failed)
            first->run(first->work);
        free(first->work);
        free(first);
        pthread_mutex_lock(&lock);
        stream->done++;
        pthread_cond_broadcast(&changed);
    }
    return NULL;
}

static cudaStream_t make_stream(void)
{
    cudaStream_t stream =
        stand_in_copy_of(&(struct CUstream_st){.fed = PTHREAD_COND_INITIALIZER}, sizeof *stream);
    STAILQ_INIT(&stream->jobs);
    cudaGetDevice(&stream->device);
    SLIST_INSERT_HEAD(&streams, stream, link);
    return stream;
}

/* Takes the lock, once this thread is let in, and resolves the special handles. */
static cudaStream_t take(cudaStream_t stream)
{
    static cudaStream_t legacy[STAND_IN_MOST_GPUS];
    static _Thread_local cudaStream_t per_thread;
    pthread_mutex_lock(&lock);
    while (lockouts)
        pthread_cond_wait(&changed, &lock);
    if (stream && stream != cudaStreamLegacy && stream != cudaStreamPerThread)
        return stream;
    int device;
    cudaGetDevice(&device);
    cudaStream_t *special = stream == cudaStreamPerThread ? &per_thread : &legacy[device];
    if (!*special)
        *special = make_stream();
    return *special;
}

static cudaError_t give_up(void)
{
    pthread_mutex_unlock(&lock);
    return health();
}

cudaError_t stand_in_enter(void)
{
    pthread_mutex_lock(&lock);
    while (lockouts)
        pthread_cond_wait(&changed, &lock);
    return give_up();
}

cudaError_t stand_in_enqueue(cudaStream_t stream, void (*run)(void *), void *work)
{
    job *next = stand_in_copy_of(&(job){.run = run, .work = work}, sizeof *next);
    stream = take(stream);
    if (stream->enqueued - stream->done >= stand_in.queue_depth)
        lock_out_until(stream, stream->done + 1);
    STAILQ_INSERT_TAIL(&stream->jobs, next, link);
    stream->enqueued++;
    pthread_cond_signal(&stream->fed);
    pthread_t thread;
    if (!stream->has_thread &&
        (pthread_create(&thread, NULL, serve, stream) || pthread_detach(thread)))
        stand_in_die("cannot start a thread");
    stream->has_thread = true;
    return give_up();
}

void stand_in_synchronize(void)
{
    pthread_mutex_lock(&lock);
    for (cudaStream_t stream = SLIST_FIRST(&streams); stream; stream = SLIST_NEXT(stream, link))
        lock_out_until(stream, stream->enqueued);
    pthread_mutex_unlock(&lock);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned flags)
{
    (void)flags;
    pthread_mutex_lock(&lock);
    *pStream = make_stream();
    return give_up();
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    take(stream);
    return give_up();
}

cudaError_t cudaStreamGetDevice(cudaStream_t hStream, int *device)
{
    *device = take(hStream)->device;
    return give_up();
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    stream = take(stream);
    await_place(stream, stream->enqueued);
    return give_up();
}

cudaError_t cudaStreamQuery(cudaStream_t stream)
{
    stream = take(stream);
    bool busy = stream->done < stream->enqueued;
    cudaError_t error = give_up();
    return error == cudaSuccess && busy ? cudaErrorNotReady : error;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode)
{
    (void)mode;
    take(stream)->capturing = true;
    return give_up();
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *pGraph)
{
    *pGraph = NULL;
    take(stream)->capturing = false;
    return give_up();
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *pCaptureStatus)
{
    *pCaptureStatus =
        take(stream)->capturing ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
    return give_up();
}

cudaError_t cudaThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode)
{
    *mode = cudaStreamCaptureModeGlobal;
    return cudaSuccess;
}

typedef struct host_call {
    cudaHostFn_t function;
    void *context;
} host_call;

static void call_host(void *work)
{
    const host_call *own = work;
    own->function(own->context);
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t fn, void *userData)
{
    host_call call = {fn, userData};
    return stand_in_enqueue(stream, call_host, stand_in_copy_of(&call, sizeof call));
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags)
{
    (void)flags;
    *event = stand_in_copy_of(&(struct CUevent_st){0}, sizeof **event);
    return stand_in_enter();
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    free(event);
    return stand_in_enter();
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    stream = take(stream);
    *event = (struct CUevent_st){stream, stream->enqueued};
    return give_up();
}

cudaError_t cudaEventQuery(cudaEvent_t event)
{
    take(NULL);
    bool busy = event->stream && event->stream->done < event->place;
    cudaError_t error = give_up();
    return error == cudaSuccess && busy ? cudaErrorNotReady : error;
}

static void await_event(void *work)
{
    cudaEvent_t event = work;
    pthread_mutex_lock(&lock);
    await_place(event->stream, event->place);
    pthread_mutex_unlock(&lock);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags)
{
    (void)flags;
    pthread_mutex_lock(&lock);
    void *as_recorded = stand_in_copy_of(event, sizeof *event);
    pthread_mutex_unlock(&lock);
    return stand_in_enqueue(stream, await_event, as_recorded);
}
