/* Collectives and messages, blocking or as requests. */
#include "core.h"

#include <stdio.h>

#define PREPARED_CAPSULE "groupcomm._core.Prepared"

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

/* In place of counts, a pair says where the learned ones go, and how many elements may come. */
static bool read_recv_counts(PyObject *given, const gc_group *group, gc_collective *operation)
{
    if (!PyTuple_CheckExact(given))
        return read_counts(given, group, &operation->recv_counts);
    PyObject *address;
    if (!PyArg_ParseTuple(given, "Ok", &address, &operation->recv_capacity))
        return false;
    operation->received_counts = PyLong_AsVoidPtr(address);
    return !PyErr_Occurred();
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

static bool read_fields(PyObject *handle, PyObject *fields, int size, gc_collective *operation)
{
    *operation = (gc_collective){.struct_size = sizeof *operation};
    int kind;
    long long tag;
    PyObject *send, *recv, *op, *stream, *send_counts, *recv_counts, *residual;
    if (!PyArg_ParseTuple(fields, "iOOk(kz)OiOOOLOd", &kind, &send, &recv, &operation->count,
                          &operation->type, &operation->type_name, &op, &operation->root,
                          &send_counts, &recv_counts, &stream, &tag, &residual,
                          &operation->timeout))
        return false;
    operation->kind = kind;
    operation->peer = operation->root;
    operation->tag = tag;
    operation->send = PyLong_AsVoidPtr(send);
    operation->recv = PyLong_AsVoidPtr(recv);
    operation->residual = PyLong_AsVoidPtr(residual);
    operation->op = PyLong_AsVoidPtr(op);
    if (stream != Py_None) {
        operation->memory = GC_MEMORY_CUDA;
        operation->stream = PyLong_AsVoidPtr(stream);
    }
    gc_group *group = PyErr_Occurred() ? NULL : core_handle_peek(handle);
    return group && check_size(group, size) &&
           read_counts(send_counts, group, &operation->send_counts) &&
           read_recv_counts(recv_counts, group, operation);
}

static bool read_operation(PyObject *handle, PyObject *given, int size, core_operation *operation)
{
    *operation = (core_operation){0};
    if (PyTuple_Check(given))
        return read_fields(handle, given, size, &operation->described);
    operation->prepared = PyCapsule_GetPointer(given, PREPARED_CAPSULE);
    return operation->prepared;
}

static void free_prepared(PyObject *capsule)
{
    gc_prepared_free(PyCapsule_GetPointer(capsule, PREPARED_CAPSULE));
}

static PyObject *prepare(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *handle, *fields;
    gc_collective described;
    if (!PyArg_ParseTuple(args, "OO!:prepare", &handle, &PyTuple_Type, &fields) ||
        !read_fields(handle, fields, 0, &described))
        return NULL;
    gc_prepared *prepared;
    gc_status status = gc_prepare(core_handle_peek(handle), &described, &prepared);
    if (status != GC_OK)
        return core_result(status);
    PyObject *capsule = PyCapsule_New(prepared, PREPARED_CAPSULE, free_prepared);
    if (!capsule)
        gc_prepared_free(prepared);
    return capsule;
}

static PyObject *run(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *handle, *given;
    int watched, size = 0;
    core_operation operation;
    gc_envelope envelope = {.struct_size = sizeof envelope};
    core_call call;
    core_requests_collect_some();
    if (!PyArg_ParseTuple(args, "OpO|i", &handle, &watched, &given, &size) ||
        !read_operation(handle, given, size, &operation))
        return NULL;
    operation.described.envelope = &envelope;
    gc_group *group = core_call_begin(&call, handle, watched);
    if (!group)
        return NULL;
    gc_status status = operation.prepared ? gc_prepared_run(operation.prepared)
                                          : gc_run(group, &operation.described);
    if (!core_call_end(&call))
        return NULL;
    return status == GC_OK && operation.described.kind == GC_RECEIVE ? core_envelope(&envelope)
                                                                     : core_result(status);
}

static PyObject *start(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *handle, *given, *buffers;
    int size = 0;
    core_operation operation;
    core_requests_collect_some();
    if (!PyArg_ParseTuple(args, "OOO|i", &handle, &given, &buffers, &size) ||
        !read_operation(handle, given, size, &operation))
        return NULL;
    return core_request_start(handle, &operation, buffers);
}

/* One call, so that no signal's handler can raise between the start and the wait. */
static PyObject *receive(PyObject *module, PyObject *args)
{
    PyObject *request = start(module, args);
    PyObject *envelope = request ? core_request_finish_receive(request) : NULL;
    Py_XDECREF(request);
    return envelope;
}

static PyObject *running_time(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    return PyFloat_FromDouble(gc_running_time());
}

PyMethodDef core_operation_methods[] = {{"run", run, METH_VARARGS, NULL},
                                        {"start", start, METH_VARARGS, NULL},
                                        {"prepare", prepare, METH_VARARGS, NULL},
                                        {"receive", receive, METH_VARARGS, NULL},
                                        {"running_time", running_time, METH_NOARGS, NULL},
                                        {0}};
