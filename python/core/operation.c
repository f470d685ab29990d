/* Collectives and messages, blocking or as requests. */
#include "core.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* It holds a reference to itself, and one to its buffers, until it has ended and is reaped. */
typedef struct request {
    PyObject ob_base;
    PyObject *buffers;
    pid_t process;
    /* Written by the library's thread, without the GIL, before `ended`. */
    gc_envelope envelope;
    gc_status status;
    char *error;
    atomic_bool ended;
    sem_t end; /* Each waiter passes it on to the next. */
    struct request *next_ended;
} request;

static request *_Atomic ended_requests;

PyObject *core_envelope(const gc_envelope *envelope)
{
    return Py_BuildValue("iLk", envelope->source, (long long)envelope->tag,
                         (unsigned long)envelope->bytes);
}

/* `packed` is None, or the bytes of one size_t for each rank. */
static bool read_counts(PyObject *packed, const gc_group *group, const size_t **counts)
{
    if (packed == Py_None)
        return true;
    *counts = (const size_t *)PyBytes_AsString(packed);
    if (*counts && PyBytes_Size(packed) != gc_group_size(group) * (Py_ssize_t)sizeof **counts)
        return core_raise(GC_ERR_INVALID, "there must be one count for each rank");
    return *counts;
}

/* An update may have come between the checks of the arrays' lengths and the call. */
static bool check_size(gc_group *group, int expected)
{
    int size = gc_group_size(group);
    if (expected == 0 || size == expected)
        return true;
    char text[96];
    snprintf(text, sizeof text, "the group has %d ranks now, but had %d when the call began", size,
             expected);
    if (size > 1)
        gc_group_abort(group, text);
    return core_raise(GC_ERR_INVALID, text);
}

static bool read_operation(PyObject *handle, PyObject *fields, int size, gc_collective *operation)
{
    *operation = (gc_collective){.struct_size = sizeof *operation};
    int kind;
    long long tag;
    PyObject *send, *recv, *op, *stream, *send_counts, *recv_counts;
    if (!PyArg_ParseTuple(fields, "iOOk(kz)OiOOOLd", &kind, &send, &recv, &operation->count,
                          &operation->type, &operation->type_name, &op, &operation->root,
                          &send_counts, &recv_counts, &stream, &tag, &operation->timeout))
        return false;
    operation->kind = kind;
    operation->peer = operation->root;
    operation->tag = tag;
    operation->send = PyLong_AsVoidPtr(send);
    operation->recv = PyLong_AsVoidPtr(recv);
    operation->op = PyLong_AsVoidPtr(op);
    if (stream != Py_None) {
        operation->memory = GC_MEMORY_CUDA;
        operation->stream = PyLong_AsVoidPtr(stream);
    }
    gc_group *group = PyErr_Occurred() ? NULL : core_handle_peek(handle);
    return group && check_size(group, size) &&
           read_counts(send_counts, group, &operation->send_counts) &&
           read_counts(recv_counts, group, &operation->recv_counts);
}

static PyObject *run(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *handle, *fields;
    int watched, size = 0;
    gc_collective operation;
    gc_envelope envelope = {.struct_size = sizeof envelope};
    core_call call;
    core_requests_reap();
    if (!PyArg_ParseTuple(args, "OpO!|i", &handle, &watched, &PyTuple_Type, &fields, &size) ||
        !read_operation(handle, fields, size, &operation))
        return NULL;
    operation.envelope = &envelope;
    gc_group *group = core_call_begin(&call, handle, watched);
    if (!group)
        return NULL;
    gc_status status = gc_run(group, &operation);
    if (!core_call_end(&call))
        return NULL;
    return status == GC_OK && operation.kind == GC_RECEIVE ? core_envelope(&envelope)
                                                           : core_result(status);
}

/* It never takes the GIL, so Python code cannot hold up the group's next collective. */
static void on_done(gc_status status, void *context)
{
    request *self = context;
    self->status = status;
    self->error = status == GC_OK ? NULL : strdup(gc_last_error());
    self->ended = true;
    sem_post(&self->end);
    self->next_ended = ended_requests;
    while (!atomic_compare_exchange_weak(&ended_requests, &self->next_ended, self))
        continue;
}

void core_requests_reap(void)
{
    request *next = ended_requests ? atomic_exchange(&ended_requests, NULL) : NULL;
    while (next) {
        request *self = next;
        next = self->next_ended;
        Py_CLEAR(self->buffers);
        Py_DECREF(self);
    }
}

static PyObject *start(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *handle, *fields, *buffers;
    int size;
    gc_collective operation;
    core_requests_reap();
    if (!PyArg_ParseTuple(args, "OO!Oi", &handle, &PyTuple_Type, &fields, &buffers, &size) ||
        !read_operation(handle, fields, size, &operation))
        return NULL;
    request *self = (request *)PyType_GenericAlloc(core_request_type, 0);
    if (!self)
        return NULL;
    sem_init(&self->end, 0, 0);
    self->process = getpid();
    self->envelope.struct_size = sizeof self->envelope;
    self->buffers = Py_NewRef(buffers);
    operation.envelope = &self->envelope;
    operation.on_done = on_done;
    operation.context = self;

    core_call call;
    Py_INCREF(&self->ob_base);
    gc_group *group = core_call_begin(&call, handle, false);
    if (group) {
        gc_status status = gc_start(group, &operation, NULL);
        core_call_end(&call);
        if (status == GC_OK)
            return (PyObject *)self;
        core_result(status);
    }
    Py_DECREF(self);
    Py_DECREF(self);
    return NULL;
}

static void sleep_until_ended(request *self, double seconds)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    long nanoseconds = until.tv_nsec + (long)(seconds * 1e9);
    until.tv_sec += nanoseconds / 1000000000;
    until.tv_nsec = nanoseconds % 1000000000;
    PyThreadState *thread = PyEval_SaveThread();
    if (sem_clockwait(&self->end, CLOCK_MONOTONIC, &until) == 0)
        sem_post(&self->end);
    PyEval_RestoreThread(thread);
}

static PyObject *wait_briefly(PyObject *object, PyObject *argument)
{
    request *self = (request *)object;
    double seconds = PyFloat_AsDouble(argument);
    if (PyErr_Occurred())
        return NULL;
    if (!self->ended && self->process != getpid())
        return core_raise(GC_ERR_INVALID, "the request belongs to the parent of this process");
    if (!self->ended && seconds > 0)
        sleep_until_ended(self, seconds);
    bool ended = self->ended;
    if (ended)
        Py_CLEAR(self->buffers);
    core_requests_reap();
    return PyBool_FromLong(ended);
}

static PyObject *result(PyObject *object, PyObject *Py_UNUSED(nothing))
{
    request *self = (request *)object;
    if (!self->ended)
        return core_raise(GC_ERR_INVALID, "the request has not ended");
    if (self->status != GC_OK)
        return core_raise(self->status, self->error ? self->error : "out of memory for the cause");
    return core_envelope(&self->envelope);
}

static void dealloc(PyObject *object)
{
    request *self = (request *)object;
    Py_XDECREF(self->buffers);
    free(self->error);
    sem_destroy(&self->end);
    core_free(object);
}

static PyMethodDef methods[] = {
    {"wait", wait_briefly, METH_O, NULL}, {"result", result, METH_NOARGS, NULL}, {0}};
static PyType_Slot slots[] = {{Py_tp_dealloc, dealloc}, {Py_tp_methods, methods}, {0}};

PyType_Spec core_request_spec = {.name = "groupcomm._core.Request",
                                 .basicsize = sizeof(request),
                                 .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                                 .slots = slots};

static PyObject *running_time(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    return PyFloat_FromDouble(gc_running_time());
}

PyMethodDef core_operation_methods[] = {{"run", run, METH_VARARGS, NULL},
                                        {"start", start, METH_VARARGS, NULL},
                                        {"running_time", running_time, METH_NOARGS, NULL},
                                        {0}};
