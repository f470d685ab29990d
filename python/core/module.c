/* The module itself, and its exceptions. */
#include "core.h"

#include <string.h>

PyTypeObject *core_handle_type, *core_request_type, *core_buffer_type, *core_memory_type;
static PyObject *make_error;

PyObject *core_raise(gc_status status, const char *text)
{
    /* The library may have cut the text inside a character. */
    PyObject *error = PyObject_CallFunction(
        make_error, "sN", gc_status_name(status),
        PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace"));
    if (error) {
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
        Py_DECREF(error);
    }
    return NULL;
}

PyObject *core_result(gc_status status)
{
    return status == GC_OK ? Py_NewRef(Py_None) : core_raise(status, gc_last_error());
}

void core_free(PyObject *self)
{
    PyTypeObject *type = Py_TYPE(self);
    PyObject_Free(self);
    Py_DECREF(type);
}

static bool add_api(PyObject *module)
{
    static core_api api = {core_raise,    core_result,      core_free,      core_call_begin,
                           core_call_end, core_handle_peek, core_count_user};
    PyObject *capsule = PyCapsule_New(&api, CORE_API, NULL);
    bool added = PyModule_AddObjectRef(module, "api", capsule) == 0;
    Py_XDECREF(capsule);
    return added;
}

static bool fill(PyObject *module)
{
    PyObject *errors = PyImport_ImportModule("groupcomm._errors");
    make_error = errors ? PyObject_GetAttrString(errors, "make_error") : NULL;
    Py_XDECREF(errors);
    return make_error && add_api(module) &&
           core_add_type(module, &core_handle_spec, &core_handle_type) &&
           core_add_type(module, &core_request_spec, &core_request_type) &&
           core_add_type(module, &core_buffer_spec, &core_buffer_type) &&
           core_add_type(module, &core_memory_spec, &core_memory_type) &&
           PyModule_AddFunctions(module, core_task_methods) == 0 &&
           PyModule_AddFunctions(module, core_group_methods) == 0 &&
           PyModule_AddFunctions(module, core_operation_methods) == 0 &&
           PyModule_AddFunctions(module, core_request_methods) == 0 &&
           PyModule_AddStringConstant(module, "version", gc_version()) == 0;
}

PyMODINIT_FUNC PyInit__core(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "groupcomm._core",
                                     .m_size = -1};
    PyObject *module = PyModule_Create(&definition);
    if (module && !fill(module))
        Py_CLEAR(module);
    return module;
}
