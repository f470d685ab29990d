/* Tasks and drivers. */
#include "core.h"

static PyObject *join(PyObject *Py_UNUSED(module), PyObject *args)
{
    gc_task_options options = {.struct_size = sizeof options};
    int host_driver, failover;
    if (!PyArg_ParseTuple(args, "zziidzzpp:join", &options.driver, &options.token, &options.rank,
                          &options.size, &options.timeout, &options.transport, &options.host,
                          &host_driver, &failover))
        return NULL;
    options.host_driver = host_driver;
    options.failover = failover;
    gc_task *task;
    PyThreadState *thread = PyEval_SaveThread();
    gc_status status = gc_task_join(&options, &task);
    PyEval_RestoreThread(thread);
    if (status != GC_OK)
        return core_result(status);
    return Py_BuildValue("Ni", core_handle_new(task, NULL), gc_task_self(task));
}

static PyObject *leave(PyObject *Py_UNUSED(module), PyObject *handle)
{
    gc_task *task = core_handle_take(handle);
    if (!task)
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    gc_status status = gc_task_leave(task);
    PyEval_RestoreThread(thread);
    PyObject *result = core_result(status);
    core_requests_collect_all();
    return result;
}

static PyObject *peer_state(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *handle;
    gc_task_id peer;
    core_call call;
    if (!PyArg_ParseTuple(args, "Oi:peer_state", &handle, &peer))
        return NULL;
    gc_task *task = core_call_begin(&call, handle, false);
    if (!task)
        return NULL;
    gc_task_state state;
    gc_status status = gc_task_peer_state(task, peer, &state);
    core_call_end(&call);
    return status == GC_OK ? PyLong_FromLong(state) : core_result(status);
}

static PyObject *subscribe(PyObject *Py_UNUSED(module), PyObject *handle)
{
    core_call call;
    gc_task *task = core_call_begin(&call, handle, false);
    if (!task)
        return NULL;
    int fd;
    gc_status status = gc_task_subscribe(task, &fd);
    core_call_end(&call);
    return status == GC_OK ? PyLong_FromLong(fd) : core_result(status);
}

static PyObject *take_event(PyObject *Py_UNUSED(module), PyObject *handle)
{
    gc_task *task = core_handle_peek(handle);
    if (!task)
        return NULL;
    gc_task_event event = {.struct_size = sizeof event};
    gc_status status = gc_task_next_event(task, 0, &event);
    if (status == GC_OK)
        return Py_BuildValue("ii", event.task, event.state);
    return status == GC_ERR_TIMEOUT ? Py_NewRef(Py_None) : core_result(status);
}

static PyObject *enter_group(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *handle, *members;
    gc_group_spec spec = {.struct_size = sizeof spec};
    char *ids = NULL;
    Py_ssize_t bytes = 0;
    int topology;
    core_call call;
    if (!PyArg_ParseTuple(args, "OsOii:enter_group", &handle, &spec.name, &members, &topology,
                          &spec.fanout) ||
        (members != Py_None && PyBytes_AsStringAndSize(members, &ids, &bytes)))
        return NULL;
    spec.members = (const gc_task_id *)ids;
    spec.member_count = (int)(bytes / (Py_ssize_t)sizeof *spec.members);
    spec.topology = topology;
    gc_task *task = core_call_begin(&call, handle, false);
    if (!task)
        return NULL;
    gc_group *group;
    gc_status status = spec.members ? gc_task_create_group(task, &spec, &group)
                                    : gc_task_group(task, spec.name, &group);
    core_call_end(&call);
    return status == GC_OK ? core_handle_new(group, call.handle) : core_result(status);
}

static PyObject *start_driver(PyObject *Py_UNUSED(module), PyObject *args)
{
    gc_driver_options options = {.struct_size = sizeof options};
    if (!PyArg_ParseTuple(args, "iz:start_driver", &options.size, &options.listen))
        return NULL;
    gc_driver *driver = NULL;
    gc_status status = gc_driver_create(&options, &driver);
    if (status == GC_OK)
        status = gc_driver_start(driver);
    if (status == GC_OK)
        return Py_BuildValue("Nss", core_handle_new(driver, NULL), gc_driver_address(driver),
                             gc_driver_token(driver));
    core_result(status);
    gc_driver_free(driver);
    return NULL;
}

static PyObject *stop_driver(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *handle;
    double wait;
    if (!PyArg_ParseTuple(args, "Od:stop_driver", &handle, &wait))
        return NULL;
    gc_driver *driver = core_handle_take(handle);
    if (!driver)
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    gc_driver_wait(driver, wait);
    gc_driver_free(driver);
    PyEval_RestoreThread(thread);
    return Py_NewRef(Py_None);
}

PyMethodDef core_task_methods[] = {{"join", join, METH_VARARGS, NULL},
                                   {"leave", leave, METH_O, NULL},
                                   {"peer_state", peer_state, METH_VARARGS, NULL},
                                   {"subscribe", subscribe, METH_O, NULL},
                                   {"take_event", take_event, METH_O, NULL},
                                   {"enter_group", enter_group, METH_VARARGS, NULL},
                                   {"start_driver", start_driver, METH_VARARGS, NULL},
                                   {"stop_driver", stop_driver, METH_VARARGS, NULL},
                                   {0}};
