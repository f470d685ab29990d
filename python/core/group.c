/* A group's membership. */
#include "core.h"

static PyObject *list_tasks(const gc_task_id *tasks, int count)
{
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *id = PyLong_FromLong(tasks[i]);
        if (!id || PyTuple_SetItem(tuple, i, id))
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *describe(PyObject *Py_UNUSED(module), PyObject *handle)
{
    gc_group *group = core_handle_peek(handle);
    if (!group)
        return NULL;
    gc_group_change change = {.struct_size = sizeof change};
    gc_status status = gc_group_last_change(group, &change);
    if (status != GC_OK)
        return core_result(status);
    int size = gc_group_size(group);
    gc_task_id *members = PyMem_Calloc(size, sizeof *members);
    if (!members)
        return PyErr_NoMemory();
    for (int rank = 0; rank < size; rank++)
        members[rank] = gc_group_member(group, rank);
    PyObject *description = Py_BuildValue(
        "iiiN(KNNiK)", gc_group_rank(group), gc_group_local_rank(group), gc_group_local_size(group),
        list_tasks(members, size), (unsigned long long)change.epoch,
        list_tasks(change.left, change.left_count), list_tasks(change.joined, change.joined_count),
        change.source, (unsigned long long)change.step);
    PyMem_Free(members);
    return description;
}

static PyObject *is_revoked(PyObject *Py_UNUSED(module), PyObject *handle)
{
    gc_group *group = core_handle_peek(handle);
    return group ? PyBool_FromLong(gc_group_status(group) != GC_OK) : NULL;
}

typedef gc_status meeting_fn(gc_group *group, bool vote, bool *answer);

/* A call that waits for the other members. `args` is (group, watched[, vote]). */
static PyObject *meet(PyObject *args, meeting_fn *meeting)
{
    PyObject *handle;
    int watched, vote = 0;
    core_call call;
    if (!PyArg_ParseTuple(args, "Op|p", &handle, &watched, &vote))
        return NULL;
    gc_group *group = core_call_begin(&call, handle, watched);
    if (!group)
        return NULL;
    bool answer = false;
    gc_status status = meeting(group, vote, &answer);
    if (!core_call_end(&call))
        return NULL;
    return status == GC_OK ? PyBool_FromLong(answer) : core_result(status);
}

static gc_status meet_to_update(gc_group *group, bool Py_UNUSED(vote), bool *updated)
{
    *updated = true;
    return gc_group_update(group, NULL);
}

static gc_status meet_to_poll(gc_group *group, bool Py_UNUSED(vote), bool *waiting)
{
    return gc_group_poll(group, waiting);
}

static PyObject *update(PyObject *Py_UNUSED(module), PyObject *args)
{
    return meet(args, meet_to_update);
}

static PyObject *poll_joiners(PyObject *Py_UNUSED(module), PyObject *args)
{
    return meet(args, meet_to_poll);
}

static PyObject *agree(PyObject *Py_UNUSED(module), PyObject *args)
{
    return meet(args, gc_group_agree);
}

static PyObject *split(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *handle;
    int watched, colour, key;
    core_call call;
    if (!PyArg_ParseTuple(args, "Opii:split", &handle, &watched, &colour, &key))
        return NULL;
    gc_group *group = core_call_begin(&call, handle, watched), *subgroup = NULL;
    if (!group)
        return NULL;
    gc_status status = gc_group_split_by_key(group, colour, key, &subgroup);
    if (core_call_end(&call))
        return subgroup ? core_handle_new(subgroup, call.handle->owner) : core_result(status);
    /* An interrupt loses the subgroup, in which the other members would wait for this one. */
    if (subgroup)
        gc_group_abort(subgroup, "interrupted");
    return NULL;
}

static PyObject *set_step(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *handle, *number;
    if (!PyArg_ParseTuple(args, "OO:set_step", &handle, &number))
        return NULL;
    uint64_t step = PyLong_AsUnsignedLongLong(number);
    gc_group *group = PyErr_Occurred() ? NULL : core_handle_peek(handle);
    if (!group)
        return NULL;
    gc_group_set_step(group, step);
    return Py_NewRef(Py_None);
}

static PyObject *abort_group(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *handle;
    const char *reason;
    if (!PyArg_ParseTuple(args, "Oz:abort", &handle, &reason))
        return NULL;
    gc_group *group = core_handle_peek(handle);
    return group ? core_result(gc_group_abort(group, reason)) : NULL;
}

static PyObject *free_group(PyObject *Py_UNUSED(module), PyObject *handle)
{
    gc_group *group = core_handle_take(handle);
    core_call call;
    /* The task must not leave meanwhile. */
    if (!group || !core_call_begin(&call, (PyObject *)((core_handle *)handle)->owner, false))
        return NULL;
    gc_status status = gc_group_free(group);
    core_call_end(&call);
    PyObject *result = core_result(status);
    core_requests_collect_all();
    return result;
}

static PyObject *probe(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *handle;
    gc_task_id peer;
    long long tag;
    double wait;
    core_call call;
    if (!PyArg_ParseTuple(args, "OiLd:probe", &handle, &peer, &tag, &wait))
        return NULL;
    gc_group *group = core_call_begin(&call, handle, false);
    if (!group)
        return NULL;
    bool found = false;
    gc_envelope envelope = {.struct_size = sizeof envelope};
    gc_status status = gc_probe(group, peer, tag, wait, &found, &envelope);
    core_call_end(&call);
    return status == GC_OK && found ? core_envelope(&envelope) : core_result(status);
}

PyMethodDef core_group_methods[] = {{"describe", describe, METH_O, NULL},
                                    {"update", update, METH_VARARGS, NULL},
                                    {"poll", poll_joiners, METH_VARARGS, NULL},
                                    {"agree", agree, METH_VARARGS, NULL},
                                    {"split", split, METH_VARARGS, NULL},
                                    {"set_step", set_step, METH_VARARGS, NULL},
                                    {"abort", abort_group, METH_VARARGS, NULL},
                                    {"free_group", free_group, METH_O, NULL},
                                    {"probe", probe, METH_VARARGS, NULL},
                                    {"is_revoked", is_revoked, METH_O, NULL},
                                    {0}};
