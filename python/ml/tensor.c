/* The library's tensors, for Python. */
#include "ml.h"

#include <dlpack/dlpack.h>

typedef struct tensor_object {
    PyObject ob_base;
    gc_tensor *tensor;
} tensor_object;

static gc_tensor *unwrap(PyObject *self)
{
    return ((tensor_object *)self)->tensor;
}

PyObject *ml_tensor_share(const gc_tensor *tensor)
{
    tensor_object *self = (tensor_object *)PyType_GenericAlloc(ml_tensor_type, 0);
    if (!self)
        return NULL;
    gc_status status =
        gc_tensor_view(tensor, 0, gc_tensor_ndim(tensor), gc_tensor_shape(tensor), &self->tensor);
    if (status == GC_OK)
        return &self->ob_base;
    Py_DECREF(self);
    return core->result(status);
}

PyObject *ml_rows_share(const gc_sparse *rows)
{
    PyObject *ids = ml_tensor_share(gc_sparse_indices(rows));
    return ids ? Py_BuildValue("NN", ids, ml_tensor_share(gc_sparse_values(rows))) : NULL;
}

static PyObject *describe(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    const gc_tensor *tensor = unwrap(self);
    PyObject *shape = PyTuple_New(gc_tensor_ndim(tensor));
    for (int axis = 0; shape && axis < gc_tensor_ndim(tensor); axis++) {
        PyObject *size = PyLong_FromSize_t(gc_tensor_shape(tensor)[axis]);
        if (!size || PyTuple_SetItem(shape, axis, size))
            Py_CLEAR(shape);
    }
    return Py_BuildValue("sNi", gc_type_name(gc_tensor_type(tensor)), shape,
                         gc_tensor_device(tensor));
}

/* A consumer renames the capsule, and then calls the deleter itself. */
static void free_unconsumed(PyObject *capsule)
{
    if (PyCapsule_IsValid(capsule, "dltensor")) {
        DLManagedTensor *managed = PyCapsule_GetPointer(capsule, "dltensor");
        managed->deleter(managed);
    }
}

static PyObject *to_dlpack(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    DLManagedTensor *managed;
    gc_status status = gc_tensor_to_dlpack(unwrap(self), &managed);
    if (status != GC_OK)
        return core->result(status);
    PyObject *capsule = PyCapsule_New(managed, "dltensor", free_unconsumed);
    if (!capsule)
        managed->deleter(managed);
    return capsule;
}

static int export(PyObject *self, Py_buffer *view, int flags)
{
    static double nothing; /* NumPy takes a NULL buffer for none. */
    const gc_tensor *tensor = unwrap(self);
    if (gc_tensor_device(tensor) != GC_DEVICE_CPU) {
        view->obj = NULL;
        PyErr_SetString(PyExc_BufferError, "the tensor is on a GPU");
        return -1;
    }
    size_t bytes = gc_tensor_count(tensor) * gc_type_size(gc_tensor_type(tensor));
    return PyBuffer_FillInfo(view, self, bytes ? gc_tensor_data(tensor) : &nothing,
                             (Py_ssize_t)bytes, false, flags);
}

static void dealloc(PyObject *self)
{
    gc_tensor_free(unwrap(self));
    core->free(self);
}

static PyMethodDef methods[] = {
    {"describe", describe, METH_NOARGS, NULL}, {"to_dlpack", to_dlpack, METH_NOARGS, NULL}, {0}};
static PyType_Slot slots[] = {
    {Py_tp_dealloc, dealloc}, {Py_tp_methods, methods}, {Py_bf_getbuffer, export}, {0}};

PyType_Spec ml_tensor_spec = {.name = "groupcomm._ml.Tensor",
                              .basicsize = sizeof(tensor_object),
                              .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                              .slots = slots};
