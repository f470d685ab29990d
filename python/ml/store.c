/* A kvstore. Python lets one thread at a time call it, and none after it is freed. */
#include "ml.h"

typedef struct store_object {
    PyObject ob_base;
    gc_kvstore *store;
    gc_context *context;
    core_handle *task; /* The caller's, if any, which counts the store as a user. */
} store_object;

#define STORE(self) (((store_object *)(self))->store)
#define CONTEXT(self) (((store_object *)(self))->context)

/* Returns the outcome of a call that is made without the GIL. */
#define RETURN_UNLOCKED(call)                                                                      \
    PyThreadState *thread = PyEval_SaveThread();                                                   \
    gc_status status = (call);                                                                     \
    PyEval_RestoreThread(thread);                                                                  \
    return conclude(status)

static PyObject *conclude(gc_status status)
{
    PyObject *result = core->result(status);
    ml_tensors_collect();
    return result;
}

static gc_status open_store(store_object *self, const char *type, gc_device device,
                            gc_kvstore_options *options)
{
    gc_status status = gc_context_create(&self->context);
    if (status == GC_OK && device != GC_DEVICE_CPU)
        status = gc_context_set_device(self->context, device);
    if (status == GC_OK && device != GC_DEVICE_CPU)
        status = gc_context_set_mode(self->context, GC_MODE_GPU);
    options->context = self->context;
    return status == GC_OK ? gc_kvstore_create(type, options, &self->store) : status;
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    gc_kvstore_options options = {.struct_size = sizeof options};
    const char *kind;
    PyObject *group;
    int device, role;
    if (!PyArg_ParseTuple(args, "sOiindn:Store", &kind, &group, &device, &role,
                          &options.shard_bound, &options.timeout, &options.copies))
        return NULL;
    options.role = role;
    store_object *self = (store_object *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    gc_status status;
    if (group == Py_None) {
        PyThreadState *thread = PyEval_SaveThread();
        status = open_store(self, kind, device, &options);
        PyEval_RestoreThread(thread);
    } else {
        core_call call;
        options.group = core->call_begin(&call, group, false);
        if (!options.group) {
            Py_DECREF(self);
            return NULL;
        }
        options.task = call.handle->owner->pointer;
        status = open_store(self, kind, device, &options);
        core->call_end(&call);
        if (status == GC_OK) {
            self->task = (core_handle *)Py_NewRef((PyObject *)call.handle->owner);
            core->count_user(self->task, 1);
        }
    }
    if (status == GC_OK)
        return &self->ob_base;
    core->result(status);
    Py_DECREF(self);
    return NULL;
}

/* One that was not freed is being abandoned at exit, with its thread still running. */
static void dealloc(PyObject *self)
{
    if (!STORE(self))
        gc_context_free(CONTEXT(self));
    core->free(self);
}

static PyObject *free_store(PyObject *object, PyObject *barrier)
{
    store_object *self = (store_object *)object;
    gc_kvstore *store = self->store;
    self->store = NULL;
    gc_kvstore_set_barrier_before_exit(store, barrier == Py_True);
    PyThreadState *thread = PyEval_SaveThread();
    gc_status status = gc_kvstore_free(store);
    PyEval_RestoreThread(thread);
    core->count_user(self->task, -1);
    Py_CLEAR(self->task);
    return conclude(status);
}

static PyObject *describe(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    return Py_BuildValue("siN", gc_kvstore_type(STORE(self)), gc_kvstore_role(STORE(self)),
                         PyBool_FromLong(gc_kvstore_joined_late(STORE(self))));
}

static PyObject *position(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    return Py_BuildValue("iik", gc_kvstore_rank(STORE(self)), gc_kvstore_size(STORE(self)),
                         gc_kvstore_step(STORE(self)));
}

static PyObject *set_step(PyObject *self, PyObject *number)
{
    uint64_t step = PyLong_AsUnsignedLong(number);
    if (PyErr_Occurred())
        return NULL;
    gc_kvstore_set_step(STORE(self), step);
    return Py_NewRef(Py_None);
}

static PyObject *stream(PyObject *self, PyObject *args)
{
    int device;
    void *found;
    if (!PyArg_ParseTuple(args, "i:stream", &device))
        return NULL;
    gc_status status = gc_context_stream(CONTEXT(self), device, &found);
    return status == GC_OK ? PyLong_FromVoidPtr(found) : core->result(status);
}

static PyObject *zeros(PyObject *self, PyObject *args)
{
    gc_type type;
    const char *shape;
    Py_ssize_t bytes;
    PyObject *packed;
    if (!PyArg_ParseTuple(args, "kS:zeros", &type, &packed) ||
        PyBytes_AsStringAndSize(packed, (char **)&shape, &bytes))
        return NULL;
    gc_tensor *made;
    PyThreadState *thread = PyEval_SaveThread();
    gc_status status = gc_tensor_create(CONTEXT(self), type, (int)(bytes / sizeof(size_t)),
                                        (const size_t *)shape, &made);
    PyEval_RestoreThread(thread);
    if (status != GC_OK)
        return core->result(status);
    PyObject *result = ml_tensor_share(made);
    gc_tensor_free(made);
    return result;
}

static PyObject *submit(PyObject *self, PyObject *args)
{
    static ml_data_call *const calls[] = {gc_kvstore_init,      gc_kvstore_push,
                                          gc_kvstore_pull,      gc_kvstore_pull_with_sparse,
                                          gc_kvstore_pull_rows, gc_kvstore_push_pull,
                                          gc_kvstore_broadcast, gc_kvstore_wait_for};
    unsigned char call;
    PyObject *items, *view_of;
    if (!PyArg_ParseTuple(args, "bO!O:submit", &call, &PyTuple_Type, &items, &view_of))
        return NULL;
    if (call >= sizeof calls / sizeof *calls)
        return core->raise(GC_ERR_INVALID, "there is no such data call");
    return ml_call_on_items(calls[call], &STORE(self), CONTEXT(self), items, view_of);
}

static PyObject *wait_for_all(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    RETURN_UNLOCKED(gc_kvstore_wait(STORE(self)));
}

static PyObject *barrier(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    RETURN_UNLOCKED(gc_kvstore_barrier(STORE(self)));
}

static PyObject *set_updater(PyObject *self, PyObject *function)
{
    RETURN_UNLOCKED(
        gc_kvstore_set_updater(STORE(self), function == Py_None ? NULL : ml_update, function));
}

static PyObject *set_optimiser(PyObject *self, PyObject *fields)
{
    gc_optimiser_spec spec = {.struct_size = sizeof spec};
    int kind = 0, lazy = 0;
    if (fields != Py_None &&
        !PyArg_ParseTuple(fields, "ipdddddddd:set_optimiser", &kind, &lazy, &spec.learning_rate,
                          &spec.weight_decay, &spec.rescale, &spec.clip, &spec.momentum,
                          &spec.beta1, &spec.beta2, &spec.epsilon))
        return NULL;
    spec.kind = kind;
    spec.lazy = lazy;
    RETURN_UNLOCKED(gc_kvstore_set_optimiser(STORE(self), fields == Py_None ? NULL : &spec));
}

static PyObject *set_compression(PyObject *self, PyObject *args)
{
    const char *type;
    double threshold;
    if (!PyArg_ParseTuple(args, "sd:set_compression", &type, &threshold))
        return NULL;
    return core->result(gc_kvstore_set_compression(STORE(self), type, threshold));
}

static PyObject *transfer_file(PyObject *self, PyObject *args)
{
    const char *path;
    int saves;
    if (!PyArg_ParseTuple(args, "yp:transfer_file", &path, &saves))
        return NULL;
    RETURN_UNLOCKED((saves ? gc_kvstore_save : gc_kvstore_load)(STORE(self), path));
}

static PyObject *count_lost(PyObject *self, PyObject *args)
{
    int roles, count;
    if (!PyArg_ParseTuple(args, "i:count_lost", &roles))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    gc_status status = roles ? gc_kvstore_dead_nodes(STORE(self), roles, &count)
                             : gc_kvstore_missing_servers(STORE(self), &count);
    PyEval_RestoreThread(thread);
    return status == GC_OK ? PyLong_FromLong(count) : core->result(status);
}

static PyObject *serve(PyObject *self, PyObject *controller)
{
    RETURN_UNLOCKED(
        gc_kvstore_run_server(STORE(self), controller == Py_None ? NULL : ml_control, controller));
}

static PyObject *send_command(PyObject *self, PyObject *args)
{
    int head;
    PyObject *packed;
    char *body;
    Py_ssize_t bytes;
    if (!PyArg_ParseTuple(args, "iS:send_command", &head, &packed) ||
        PyBytes_AsStringAndSize(packed, &body, &bytes))
        return NULL;
    RETURN_UNLOCKED(gc_kvstore_send_command(STORE(self), head, body, bytes));
}

static PyMethodDef methods[] = {{"free", free_store, METH_O, NULL},
                                {"describe", describe, METH_NOARGS, NULL},
                                {"position", position, METH_NOARGS, NULL},
                                {"set_step", set_step, METH_O, NULL},
                                {"stream", stream, METH_VARARGS, NULL},
                                {"zeros", zeros, METH_VARARGS, NULL},
                                {"submit", submit, METH_VARARGS, NULL},
                                {"wait", wait_for_all, METH_NOARGS, NULL},
                                {"barrier", barrier, METH_NOARGS, NULL},
                                {"set_updater", set_updater, METH_O, NULL},
                                {"set_optimiser", set_optimiser, METH_O, NULL},
                                {"set_compression", set_compression, METH_VARARGS, NULL},
                                {"transfer_file", transfer_file, METH_VARARGS, NULL},
                                {"count_lost", count_lost, METH_VARARGS, NULL},
                                {"serve", serve, METH_O, NULL},
                                {"send_command", send_command, METH_VARARGS, NULL},
                                {0}};
static PyType_Slot slots[] = {
    {Py_tp_new, create}, {Py_tp_dealloc, dealloc}, {Py_tp_methods, methods}, {0}};

PyType_Spec ml_store_spec = {.name = "groupcomm._ml.Store",
                             .basicsize = sizeof(store_object),
                             .flags = Py_TPFLAGS_DEFAULT,
                             .slots = slots};
