/* A gc_request that threads can share, and that keeps its buffers until it has ended. */
#include "core.h"

#include <fcntl.h>
#include <math.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#define SLICE 0.05 /* Seconds between looks at pending signals. */

typedef struct request {
    PyObject ob_base;
    gc_request *started; /* NULL once collected. */
    atomic_int waiters;  /* Threads that use `started` without the GIL. */
    PyObject *buffers;
    bool is_message;
    gc_envelope envelope;
    gc_status status;
    char *error;
    TAILQ_ENTRY(request) link;
} request;

/* It holds a reference to each, so that a request outlives the program's interest in it. */
static TAILQ_HEAD(, request) uncollected = TAILQ_HEAD_INITIALIZER(uncollected);

PyObject *core_request_start(PyObject *handle, core_operation *operation, PyObject *buffers)
{
    request *self = (request *)PyType_GenericAlloc(core_request_type, 0);
    if (!self)
        return NULL;
    gc_collective *described = &operation->described;
    self->is_message = described->kind == GC_SEND || described->kind == GC_RECEIVE;
    self->envelope.struct_size = sizeof self->envelope;
    described->envelope = &self->envelope;
    core_call call;
    gc_group *group = core_call_begin(&call, handle, false);
    if (group) {
        gc_status status = operation->prepared
                               ? gc_prepared_start(operation->prepared, &self->started)
                               : gc_start(group, described, &self->started);
        core_call_end(&call);
        if (status == GC_OK) {
            self->buffers = Py_NewRef(buffers);
            TAILQ_INSERT_TAIL(&uncollected, self, link);
            return Py_NewRef(&self->ob_base);
        }
        core_result(status);
    }
    Py_DECREF(self);
    return NULL;
}

/* Takes the outcome of a request that has ended. It may free it, and run any Python code. */
static void collect(request *self)
{
    if (!self->started)
        return;
    while (self->waiters) /* The end has woken them, and they need no GIL to let go. */
        sched_yield();
    self->status = gc_wait(self->started);
    self->error = self->status == GC_OK ? NULL : strdup(gc_last_error());
    self->started = NULL;
    TAILQ_REMOVE(&uncollected, self, link);
    Py_CLEAR(self->buffers);
    Py_DECREF(self);
}

/* Collects the first request if it has ended, and otherwise moves it to the back. */
static bool collect_first(void)
{
    request *first = TAILQ_FIRST(&uncollected);
    if (!first)
        return false;
    /* Testing a message polls its transport, so that is left to whoever still holds it. */
    int index = -1;
    if (!first->is_message || Py_REFCNT(&first->ob_base) == 1)
        gc_wait_any(&first->started, 1, 0, &index);
    if (index == 0) {
        collect(first);
        return true;
    }
    TAILQ_REMOVE(&uncollected, first, link);
    TAILQ_INSERT_TAIL(&uncollected, first, link);
    return false;
}

void core_requests_collect_some(void)
{
    while (collect_first())
        continue;
}

void core_requests_collect_all(void)
{
    int count = 0;
    for (request *each = TAILQ_FIRST(&uncollected); each; each = TAILQ_NEXT(each, link))
        count++;
    while (count--)
        collect_first();
}

/* gc_wait_any(), which also collects the one that has ended. `started` is room for `count`. */
static gc_status wait_once(request **requests, gc_request **started, int count, double seconds,
                           int *index)
{
    for (*index = 0; *index < count; ++*index)
        if (!(started[*index] = requests[*index]->started))
            return GC_OK;
    for (int i = 0; i < count; i++)
        requests[i]->waiters++;
    PyThreadState *thread = PyEval_SaveThread();
    gc_status status = gc_wait_any(started, count, seconds, index);
    for (int i = 0; i < count; i++)
        requests[i]->waiters--;
    PyEval_RestoreThread(thread);
    if (status == GC_OK && *index >= 0)
        collect(requests[*index]);
    return status;
}

/* The same, with signals' handlers run meanwhile. False if it raised. */
static bool await_any(request **requests, gc_request **started, int count, double seconds,
                      int *index)
{
    double deadline = isfinite(seconds) ? gc_running_time() + seconds : seconds;
    for (;;) {
        double slice = seconds > SLICE ? SLICE : seconds;
        gc_status status = wait_once(requests, started, count, slice > 0 ? slice : 0, index);
        if (status != GC_OK)
            return core_result(status);
        if (*index >= 0 || !(seconds > SLICE))
            return true;
        if (PyErr_CheckSignals())
            return false;
        seconds = deadline - gc_running_time();
    }
}

static PyObject *wait_any(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *tuple;
    double seconds;
    if (!PyArg_ParseTuple(args, "O!d:wait_any", &PyTuple_Type, &tuple, &seconds))
        return NULL;
    int count = (int)PyTuple_Size(tuple), index = -1;
    request **requests = PyMem_Calloc(count, sizeof(request *));
    gc_request **started = PyMem_Calloc(count, sizeof(gc_request *));
    bool good = (requests && started) || PyErr_NoMemory();
    for (int i = 0; requests && good && i < count; i++)
        good = PyArg_Parse(PyTuple_GetItem(tuple, i), "O!", core_request_type, &requests[i]);
    good = good && requests && started && await_any(requests, started, count, seconds, &index);
    PyMem_Free((void *)requests);
    PyMem_Free((void *)started);
    return good ? PyLong_FromLong(index) : NULL;
}

static PyObject *wait_for(PyObject *object, PyObject *argument)
{
    request *self = (request *)object;
    gc_request *started;
    int index;
    double seconds = PyFloat_AsDouble(argument);
    if (PyErr_Occurred() || !await_any(&self, &started, 1, seconds, &index))
        return NULL;
    return PyBool_FromLong(index == 0);
}

static gc_status withdraw(request *self)
{
    gc_status status = self->started ? gc_cancel(self->started) : GC_OK;
    if (status == GC_OK)
        collect(self);
    return status;
}

static PyObject *cancel(PyObject *object, PyObject *Py_UNUSED(nothing))
{
    request *self = (request *)object;
    gc_status status = withdraw(self);
    return status == GC_OK ? PyBool_FromLong(self->status != GC_OK) : core_result(status);
}

static PyObject *result(PyObject *object, PyObject *Py_UNUSED(nothing))
{
    request *self = (request *)object;
    if (self->started)
        return core_raise(GC_ERR_INVALID, "the request has not ended");
    if (self->status != GC_OK)
        return core_raise(self->status, self->error ? self->error : "out of memory for the cause");
    return core_envelope(&self->envelope);
}

PyObject *core_request_finish_receive(PyObject *object)
{
    request *self = (request *)object;
    gc_request *started;
    int index;
    if (await_any(&self, &started, 1, INFINITY, &index))
        return result(object, NULL);
    withdraw(self);
    return NULL;
}

/* A copy, since any thread may collect the request, which closes the library's. */
static PyObject *open_descriptor(PyObject *object, PyObject *Py_UNUSED(nothing))
{
    request *self = (request *)object;
    if (!self->started)
        return Py_NewRef(Py_None);
    int fd;
    gc_status status = gc_request_fd(self->started, &fd);
    if (status != GC_OK)
        return core_result(status);
    fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return fd < 0 ? core_raise(GC_ERR_SYSTEM, "no descriptor is left to await the request")
                  : PyLong_FromLong(fd);
}

static void dealloc(PyObject *object)
{
    free(((request *)object)->error);
    core_free(object);
}

static PyMethodDef methods[] = {{"wait", wait_for, METH_O, NULL},
                                {"cancel", cancel, METH_NOARGS, NULL},
                                {"result", result, METH_NOARGS, NULL},
                                {"open_descriptor", open_descriptor, METH_NOARGS, NULL},
                                {0}};
static PyType_Slot slots[] = {{Py_tp_dealloc, dealloc}, {Py_tp_methods, methods}, {0}};

PyType_Spec core_request_spec = {.name = "groupcomm._core.Request",
                                 .basicsize = sizeof(request),
                                 .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                                 .slots = slots};

PyMethodDef core_request_methods[] = {{"wait_any", wait_any, METH_VARARGS, NULL}, {0}};
