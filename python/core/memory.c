/* Memory from gc_alloc(), as an object that exports it and frees it after the last view. */
#include "core.h"

typedef struct memory {
    PyObject ob_base;
    void *start;
    Py_ssize_t bytes;
} memory;

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *handle;
    Py_ssize_t bytes;
    if (!PyArg_ParseTuple(args, "On", &handle, &bytes))
        return NULL;
    memory *self = (memory *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    self->bytes = bytes;
    core_call call;
    gc_task *task = core_call_begin(&call, handle, false);
    if (task) {
        gc_status status = gc_alloc(task, (size_t)bytes, &self->start);
        core_call_end(&call);
        if (status == GC_OK)
            return &self->ob_base;
        core_result(status);
    }
    Py_DECREF(self);
    return NULL;
}

static int export(PyObject *object, Py_buffer *view, int flags)
{
    static char nothing[1]; /* NumPy takes a NULL buffer for none. */
    memory *self = (memory *)object;
    return PyBuffer_FillInfo(view, object, self->start ? self->start : nothing, self->bytes, false,
                             flags);
}

static void dealloc(PyObject *object)
{
    gc_free(NULL, ((memory *)object)->start); /* The task may have left. */
    core_free(object);
}

static PyType_Slot slots[] = {
    {Py_tp_new, create}, {Py_tp_dealloc, dealloc}, {Py_bf_getbuffer, export}, {0}};

PyType_Spec core_memory_spec = {.name = "groupcomm._core.Memory",
                                .basicsize = sizeof(memory),
                                .flags = Py_TPFLAGS_DEFAULT,
                                .slots = slots};
