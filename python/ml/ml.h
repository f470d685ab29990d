/* groupcomm._ml: the ML layer's C API, as plainly as Python can call it. See _ml.pyi. */
#ifndef GROUPCOMM_PYTHON_ML_H
#define GROUPCOMM_PYTHON_ML_H

#include "core/api.h"

#include <gc/ml.h>

extern const core_api *core;
extern PyTypeObject *ml_tensor_type, *ml_slot_type, *ml_store_type;
extern PyType_Spec ml_tensor_spec, ml_slot_spec, ml_store_spec;
extern PyMethodDef ml_linear_methods[];

/* A Tensor that shares the memory of `tensor`. */
PyObject *ml_tensor_share(const gc_tensor *tensor);

/* The pair of Tensors (ids, values). */
PyObject *ml_rows_share(const gc_sparse *rows);

typedef struct ml_operand {
    PyObject *array;
    PyObject *view_of; /* A _Viewer, whose errors name the operand by the next two. */
    const char *what;
    PyObject *key;
    bool written;
} ml_operand;

/*
 * Makes a tensor over an operand's memory, or raises. The array is kept alive until the last handle
 * is freed, by any thread, and ml_tensors_collect() has run after that.
 */
bool ml_tensor_borrow(const ml_operand *operand, gc_tensor **tensor);
void ml_tensors_collect(void);

/* Where a pull puts rows. It must outlive the wait for that pull. */
typedef struct ml_slot {
    PyObject ob_base;
    gc_sparse *rows;
} ml_slot;

typedef gc_status ml_data_call(gc_kvstore *store, const gc_kv_item *items, size_t count);

/*
 * Makes `call`, without the GIL, on a tuple of _Item. Returns None, or raises. It reads `*store`
 * only after the items, since their Python code may let a signal's handler close the store.
 */
PyObject *ml_call_on_items(ml_data_call *call, gc_kvstore *const *store, gc_context *context,
                           PyObject *tuples, PyObject *view_of);

/* Their context is a Python function, which returns None or the bytes of an error's text. */
gc_kv_updater_fn ml_update;
gc_kv_controller_fn ml_control;

/* Adds stop_callbacks() to the module, or raises. */
bool ml_callbacks_add(PyObject *module);

#endif
