/* An array's memory, through the buffer protocol or a DLPack capsule. */
#include "core.h"

#include <dlpack/dlpack.h>
#include <structmember.h>

typedef struct buffer {
    PyObject ob_base;
    Py_buffer view;
    PyObject *capsule; /* Left unconsumed, so that its own destructor frees the tensor. */
    PyObject *format;
    size_t address, count, item_size;
    int device, device_id;
    char contiguous, writable;
} buffer;

static bool read_view(buffer *self, PyObject *source)
{
    Py_buffer *view = &self->view;
    if (PyObject_GetBuffer(source, view, PyBUF_RECORDS_RO))
        return false;
    self->address = (size_t)view->buf;
    self->item_size = view->itemsize;
    self->count = view->itemsize ? view->len / view->itemsize : 0;
    self->device = kDLCPU;
    self->contiguous = (char)PyBuffer_IsContiguous(view, 'C');
    self->writable = (char)!view->readonly;
    self->format = PyUnicode_FromString(view->format ? view->format : "B");
    return self->format;
}

static bool read_capsule(buffer *self, PyObject *capsule)
{
    const DLManagedTensor *managed = PyCapsule_GetPointer(capsule, "dltensor");
    if (!managed)
        return false;
    const DLTensor *tensor = &managed->dl_tensor;
    bool packed = true;
    self->count = 1;
    for (int axis = tensor->ndim - 1; axis >= 0; axis--) {
        if (tensor->strides && tensor->shape[axis] > 1)
            packed &= tensor->strides[axis] == (int64_t)self->count;
        self->count *= tensor->shape[axis];
    }
    if (tensor->dtype.bits % 8) {
        core_raise(GC_ERR_INVALID, "the tensor's elements are not whole bytes");
        return false;
    }
    self->capsule = Py_NewRef(capsule);
    self->address = (size_t)tensor->data + tensor->byte_offset;
    self->item_size = (size_t)tensor->dtype.bits / 8 * tensor->dtype.lanes;
    self->device = (int)tensor->device.device_type;
    self->device_id = tensor->device.device_id;
    self->contiguous = (char)(packed || self->count == 0);
    self->writable = true;
    self->format = PyUnicode_FromFormat("dlpack %dx%d", tensor->dtype.code, tensor->dtype.lanes);
    return self->format;
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *source;
    if (!PyArg_ParseTuple(args, "O", &source))
        return NULL;
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self && !(PyCapsule_CheckExact(source) ? read_capsule : read_view)((buffer *)self, source))
        Py_CLEAR(self);
    return self;
}

static void dealloc(PyObject *object)
{
    buffer *self = (buffer *)object;
    PyBuffer_Release(&self->view);
    Py_XDECREF(self->capsule);
    Py_XDECREF(self->format);
    core_free(object);
}

static PyObject *get_shape(PyObject *object, void *Py_UNUSED(closure))
{
    const buffer *self = (buffer *)object;
    const DLTensor *tensor = self->capsule ? PyCapsule_GetPointer(self->capsule, "dltensor") : NULL;
    if (self->capsule && !tensor)
        return NULL;
    int ndim = tensor ? tensor->ndim : self->view.ndim;
    PyObject *shape = PyTuple_New(ndim);
    for (int axis = 0; shape && axis < ndim; axis++) {
        PyObject *size = PyLong_FromLong(tensor ? tensor->shape[axis] : self->view.shape[axis]);
        if (!size || PyTuple_SetItem(shape, axis, size))
            Py_CLEAR(shape);
    }
    return shape;
}

static PyGetSetDef properties[] = {{.name = "shape", .get = get_shape}, {0}};
static PyMemberDef members[] = {
    {"address", T_ULONG, offsetof(buffer, address), READONLY, NULL},
    {"count", T_ULONG, offsetof(buffer, count), READONLY, NULL},
    {"item_size", T_ULONG, offsetof(buffer, item_size), READONLY, NULL},
    {"format", T_OBJECT_EX, offsetof(buffer, format), READONLY, NULL},
    {"device", T_INT, offsetof(buffer, device), READONLY, NULL},
    {"device_id", T_INT, offsetof(buffer, device_id), READONLY, NULL},
    {"contiguous", T_BOOL, offsetof(buffer, contiguous), READONLY, NULL},
    {"writable", T_BOOL, offsetof(buffer, writable), READONLY, NULL},
    {0}};
static PyType_Slot slots[] = {{Py_tp_new, create},
                              {Py_tp_dealloc, dealloc},
                              {Py_tp_members, members},
                              {Py_tp_getset, properties},
                              {0}};

PyType_Spec core_buffer_spec = {.name = "groupcomm._core.Buffer",
                                .basicsize = sizeof(buffer),
                                .flags = Py_TPFLAGS_DEFAULT,
                                .slots = slots};
