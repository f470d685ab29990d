/* Python's arrays, lent to the library as tensors. */
#include "ml.h"

#include <dlpack/dlpack.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

typedef struct loan {
    DLManagedTensor managed;
    int64_t shape[GC_TENSOR_MAX_NDIM];
    Py_buffer buffer; /* The memory lasts as long as this or the next. */
    PyObject *view;
    struct loan *next;
} loan;

static void end_loan(loan *done)
{
    PyBuffer_Release(&done->buffer);
    Py_XDECREF(done->view);
    free(done);
}

/* The store's thread returns loans here, so that it never waits for the GIL. */
static loan *_Atomic returned;

static void give_back(DLManagedTensor *managed)
{
    loan *done = managed->manager_ctx;
    done->next = atomic_load(&returned);
    while (!atomic_compare_exchange_weak(&returned, &done->next, done))
        continue;
}

void ml_tensors_collect(void)
{
    for (loan *done = atomic_exchange(&returned, NULL), *next; done; done = next) {
        next = done->next;
        end_loan(done);
    }
}

/* Takes a plain buffer of floats, as most operands are, without any call of Python's code. */
static bool read_buffer(PyObject *array, bool written, loan *made)
{
    Py_buffer *buffer = &made->buffer;
    if (!PyObject_CheckBuffer(array))
        return false;
    int flags = PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | (written ? PyBUF_WRITABLE : 0);
    if (PyObject_GetBuffer(array, buffer, flags)) {
        PyErr_Clear();
        return false;
    }
    const char *format = buffer->format;
    if (!format || strlen(format) != 1 || !strchr("efd", *format))
        return false;
    DLTensor *tensor = &made->managed.dl_tensor;
    tensor->data = buffer->buf;
    tensor->device = (DLDevice){kDLCPU, 0};
    tensor->dtype = (DLDataType){kDLFloat, (uint8_t)(8 * buffer->itemsize), 1};
    tensor->ndim = buffer->ndim;
    for (int axis = 0; axis < tensor->ndim && axis < GC_TENSOR_MAX_NDIM; axis++)
        made->shape[axis] = buffer->shape[axis];
    return true;
}

static bool read_view(const ml_operand *operand, loan *made)
{
    DLTensor *tensor = &made->managed.dl_tensor;
    PyObject *owner, *address, *shape;
    int device;
    made->view = PyObject_CallFunction(operand->view_of, "OsOO", operand->array, operand->what,
                                       operand->key, operand->written ? Py_True : Py_False);
    if (!made->view ||
        !PyArg_ParseTuple(made->view, "OO(bb)O!i:view", &owner, &address, &tensor->dtype.code,
                          &tensor->dtype.bits, &PyTuple_Type, &shape, &device))
        return false;
    tensor->ndim = (int)PyTuple_Size(shape);
    for (int axis = 0; axis < tensor->ndim && axis < GC_TENSOR_MAX_NDIM; axis++)
        made->shape[axis] = PyLong_AsLong(PyTuple_GetItem(shape, axis));
    tensor->data = PyLong_AsVoidPtr(address);
    tensor->dtype.lanes = 1;
    tensor->device = device == GC_DEVICE_CPU ? (DLDevice){kDLCPU, 0} : (DLDevice){kDLCUDA, device};
    return !PyErr_Occurred();
}

bool ml_tensor_borrow(const ml_operand *operand, gc_tensor **tensor)
{
    loan *made = malloc(sizeof *made);
    if (!made) {
        PyErr_NoMemory();
        return false;
    }
    *made = (loan){.managed = {.manager_ctx = made, .deleter = give_back}};
    /* The library refuses more dimensions than this has, before it reads them. */
    made->managed.dl_tensor.shape = made->shape;
    if (read_buffer(operand->array, operand->written, made) || read_view(operand, made)) {
        gc_status status = gc_tensor_from_dlpack(&made->managed, tensor);
        if (status == GC_OK)
            return true;
        core->result(status);
    }
    end_loan(made);
    return false;
}
