/* The module itself. */
#include "ml.h"

const core_api *core;
PyTypeObject *ml_tensor_type, *ml_slot_type, *ml_store_type;

static bool fill(PyObject *module)
{
    core = PyCapsule_Import(CORE_API, false);
    return core && core_add_type(module, &ml_tensor_spec, &ml_tensor_type) &&
           core_add_type(module, &ml_slot_spec, &ml_slot_type) &&
           core_add_type(module, &ml_store_spec, &ml_store_type) &&
           PyModule_AddFunctions(module, ml_linear_methods) == 0 && ml_callbacks_add(module);
}

PyMODINIT_FUNC PyInit__ml(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "groupcomm._ml",
                                     .m_size = -1};
    PyObject *module = PyModule_Create(&definition);
    if (module && !fill(module))
        Py_CLEAR(module);
    return module;
}
