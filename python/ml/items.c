/* The items of a kvstore's data calls, and the slots that pulled rows arrive in. */
#include "ml.h"

#include <stdlib.h>

/* What one item's pointers lead to. */
typedef struct operands {
    gc_tensor *value, *ids, *out;
    gc_sparse *rows;
    Py_ssize_t total_rows;
} operands;

static bool borrow_if_given(ml_operand operand, gc_tensor **tensor)
{
    return operand.array == Py_None || ml_tensor_borrow(&operand, tensor);
}

static bool read_key(PyObject *key, gc_kv_item *item)
{
    return PyUnicode_Check(key) ? PyArg_Parse(key, "s", &item->name)
                                : PyArg_Parse(key, "l", &item->key);
}

static bool read_item(PyObject *tuple, PyObject *view_of, gc_kv_item *item, operands *held)
{
    PyObject *key, *value, *ids, *out;
    *item = (gc_kv_item){.struct_size = sizeof *item};
    if (!PyArg_ParseTuple(tuple, "OiOOnO:item", &key, &item->priority, &value, &ids,
                          &held->total_rows, &out) ||
        !read_key(key, item))
        return false;
    if (Py_IS_TYPE(out, ml_slot_type)) {
        item->sparse_out = &((ml_slot *)out)->rows;
        out = Py_None;
    }
    return borrow_if_given((ml_operand){value, view_of, "value", key, false}, &held->value) &&
           borrow_if_given((ml_operand){ids, view_of, "ids", key, false}, &held->ids) &&
           borrow_if_given((ml_operand){out, view_of, "output", key, true}, &held->out);
}

static gc_status fill_item(gc_context *context, operands *held, gc_kv_item *item)
{
    Py_ssize_t total_rows = held->total_rows;
    gc_status status = GC_OK;
    if (total_rows < 0) {
        item->value = held->value;
        item->row_ids = held->ids;
    } else if (held->ids) {
        status = gc_sparse_create_rows(context, total_rows, held->ids, held->value, &held->rows);
    } else {
        status = gc_sparse_from_dense(context, GC_SPARSE_ROWS, held->value, &held->rows);
    }
    item->sparse_value = held->rows;
    item->out = held->out;
    return status;
}

static void release(operands *held)
{
    gc_sparse_free(held->rows);
    gc_tensor_free(held->value);
    gc_tensor_free(held->ids);
    gc_tensor_free(held->out);
}

PyObject *ml_call_on_items(ml_data_call *call, gc_kvstore *const *store, gc_context *context,
                           PyObject *tuples, PyObject *view_of)
{
    size_t count = PyTuple_Size(tuples);
    gc_kv_item *items = calloc(count + 1, sizeof *items);
    operands *parts = calloc(count + 1, sizeof *parts);
    bool read = items && parts;
    if (!read)
        PyErr_NoMemory();
    for (size_t i = 0; read && i < count; i++)
        read = read_item(PyTuple_GetItem(tuples, (Py_ssize_t)i), view_of, &items[i], &parts[i]);

    PyThreadState *thread = PyEval_SaveThread();
    gc_status status = read ? GC_OK : GC_ERR_INVALID;
    for (size_t i = 0; status == GC_OK && i < count; i++)
        status = fill_item(context, &parts[i], &items[i]);
    if (status == GC_OK)
        status = call(*store, items, count);
    for (size_t i = 0; parts && i < count; i++)
        release(&parts[i]);
    PyEval_RestoreThread(thread);
    free(items);
    free(parts);
    PyObject *result = read ? core->result(status) : NULL;
    ml_tensors_collect();
    return result;
}

static PyObject *get_rows(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    const gc_sparse *rows = ((ml_slot *)self)->rows;
    return rows ? ml_rows_share(rows) : core->raise(GC_ERR_INVALID, "no rows were pulled");
}

static void dealloc(PyObject *self)
{
    gc_sparse_free(((ml_slot *)self)->rows);
    core->free(self);
}

static PyMethodDef methods[] = {{"rows", get_rows, METH_NOARGS, NULL}, {0}};
static PyType_Slot slots[] = {{Py_tp_dealloc, dealloc}, {Py_tp_methods, methods}, {0}};

PyType_Spec ml_slot_spec = {.name = "groupcomm._ml.Slot",
                            .basicsize = sizeof(ml_slot),
                            .flags = Py_TPFLAGS_DEFAULT,
                            .slots = slots};
