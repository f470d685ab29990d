/* What groupcomm._core shares with the extension of groupcomm.ml. */
#ifndef GROUPCOMM_PYTHON_API_H
#define GROUPCOMM_PYTHON_API_H

#include <Python.h>

#include <gc/groupcomm.h>

/*
 * A wheel must run under an older Python than built it. So no format may have a "#", and these
 * must not be used, since with the headers of 3.12 they add no reference.
 */
#undef Py_RETURN_NONE
#undef Py_RETURN_TRUE
#undef Py_RETURN_FALSE

/* A task, group or driver, which cannot be closed under a call that has let go of the GIL. */
typedef struct core_handle {
    PyObject ob_base;
    void *pointer;             /* NULL once closed. */
    struct core_handle *owner; /* A group's task. */
    int users;
} core_handle;

/* A handle in use by one call. */
typedef struct core_call {
    core_handle *handle;
    PyThreadState *thread;
    bool watched;
} core_call;

/* The functions of core.h with these names, in the capsule CORE_API. */
typedef struct core_api {
    PyObject *(*raise)(gc_status status, const char *text);
    PyObject *(*result)(gc_status status);
    void (*free)(PyObject *self);
    void *(*call_begin)(core_call *call, PyObject *handle, bool watched);
    bool (*call_end)(core_call *call);
    void *(*handle_peek)(PyObject *object);
    void (*count_user)(core_handle *handle, int change);
} core_api;

#define CORE_API "groupcomm._core.api"

static inline bool core_add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **type)
{
    *type = (PyTypeObject *)PyType_FromSpec(spec);
    return *type && PyModule_AddType(module, *type) == 0;
}

#endif
