/* Handles, and calls made on them without the GIL. */
#include "core.h"

PyObject *core_handle_new(void *pointer, core_handle *owner)
{
    core_handle *handle = (core_handle *)PyType_GenericAlloc(core_handle_type, 0);
    if (handle) {
        handle->pointer = pointer;
        handle->owner = (core_handle *)Py_XNewRef((PyObject *)owner);
    }
    return (PyObject *)handle;
}

static void dealloc(PyObject *self)
{
    Py_XDECREF((PyObject *)((core_handle *)self)->owner);
    core_free(self);
}

static bool is_open(const core_handle *handle)
{
    return handle->pointer && (!handle->owner || handle->owner->pointer);
}

void *core_handle_peek(PyObject *object)
{
    if (!Py_IS_TYPE(object, core_handle_type))
        return PyErr_Format(PyExc_TypeError, "%R is no handle", object);
    core_handle *handle = (core_handle *)object;
    if (is_open(handle))
        return handle->pointer;
    return core_raise(GC_ERR_INVALID, handle->owner && !handle->pointer ? "the group was freed"
                                                                        : "the task has left");
}

void *core_handle_take(PyObject *object)
{
    void *pointer = core_handle_peek(object);
    if (!pointer)
        return NULL;
    core_handle *handle = (core_handle *)object;
    if (handle->users)
        return core_raise(GC_ERR_INVALID, "another thread is still in a call on it");
    handle->pointer = NULL;
    return pointer;
}

void core_count_user(core_handle *handle, int change)
{
    for (; handle; handle = handle->owner)
        handle->users += change;
}

void *core_call_begin(core_call *call, PyObject *handle, bool watched)
{
    void *pointer = core_handle_peek(handle);
    if (!pointer)
        return NULL;
    *call = (core_call){.handle = (core_handle *)handle, .watched = watched};
    core_count_user(call->handle, 1);
    if (watched && !core_interrupt_arm(pointer)) {
        core_count_user(call->handle, -1);
        return NULL;
    }
    call->thread = PyEval_SaveThread();
    return pointer;
}

bool core_call_end(core_call *call)
{
    if (call->watched)
        core_interrupt_disarm();
    PyEval_RestoreThread(call->thread);
    core_count_user(call->handle, -1);
    return !call->watched || PyErr_CheckSignals() == 0;
}

static PyObject *get_open(PyObject *self, void *Py_UNUSED(closure))
{
    return PyBool_FromLong(is_open((core_handle *)self));
}

static PyObject *get_busy(PyObject *self, void *Py_UNUSED(closure))
{
    return PyBool_FromLong(((core_handle *)self)->users);
}

static PyGetSetDef properties[] = {
    {.name = "open", .get = get_open}, {.name = "busy", .get = get_busy}, {0}};
static PyType_Slot slots[] = {{Py_tp_dealloc, dealloc}, {Py_tp_getset, properties}, {0}};

PyType_Spec core_handle_spec = {.name = "groupcomm._core.Handle",
                                .basicsize = sizeof(core_handle),
                                .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                                .slots = slots};
