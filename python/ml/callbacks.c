/* Updaters and controllers written in Python, which the library's threads call. */
#include "ml.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

static atomic_bool exiting;
static atomic_int entering; /* Threads that saw no exit, and have yet to get the GIL. */

/*
 * No thread may ask for the GIL of an interpreter that has gone. It stops here until the process
 * ends, which the others take for a loss: an error would fail a push that a backup can still run.
 */
static PyGILState_STATE enter_python(bool *foreign)
{
    entering++;
    if (exiting) {
        entering--;
        for (;;)
            pause();
    }
    *foreign = !PyGILState_GetThisThreadState();
    PyGILState_STATE state = PyGILState_Ensure();
    entering--;
    return state;
}

static void drop_thread_state(void *Py_UNUSED(nothing))
{
    PyGILState_STATE state = enter_python(&(bool){0});
    PyGILState_Release(PyGILState_LOCKED);
    PyGILState_Release(state);
}

/* glibc's. Unlike a key's destructor, this one runs while Python still knows the thread. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
int __cxa_thread_atexit_impl(void (*destructor)(void *), void *argument, void *in_module);

/* A thread of the library keeps its state in Python, since making one maps memory. */
static PyGILState_STATE enter_callback(void)
{
    bool foreign;
    PyGILState_STATE state = enter_python(&foreign);
    if (foreign && __cxa_thread_atexit_impl(drop_thread_state, NULL, (void *)&exiting) == 0)
        PyGILState_Ensure();
    return state;
}

static PyObject *stop_callbacks(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    exiting = true;
    PyThreadState *thread = PyEval_SaveThread();
    while (entering)
        sched_yield();
    PyEval_RestoreThread(thread);
    return Py_NewRef(Py_None);
}

/* Takes over what the function returned. */
static gc_status leave_python(PyGILState_STATE state, PyObject *failure)
{
    gc_status status = GC_OK;
    if (failure != Py_None) {
        const char *text = failure ? PyBytes_AsString(failure) : NULL;
        status = gc_set_error(GC_ERR_CALLBACK, "%s", text ? text : "Python could not call it");
        PyErr_Clear();
    }
    Py_XDECREF(failure);
    PyGILState_Release(state);
    return status;
}

gc_status ml_update(const gc_kv_update *update, void *function)
{
    /* Python's libraries use streams of their own. */
    gc_status status = gc_context_synchronize(update->context);
    if (status != GC_OK)
        return status;
    PyGILState_STATE state = enter_callback();
    PyObject *sum = update->sum ? ml_tensor_share(update->sum) : ml_rows_share(update->sparse_sum);
    PyObject *failure = NULL;
    if (sum)
        failure = PyObject_CallFunction(function, "zlNNk", update->name, update->key, sum,
                                        ml_tensor_share(update->stored), update->offset);
    return leave_python(state, failure);
}

gc_status ml_control(int head, const void *body, size_t bytes, void *function)
{
    PyGILState_STATE state = enter_callback();
    return leave_python(state,
                        PyObject_CallFunction(function, "iN", head,
                                              PyBytes_FromStringAndSize(body, (Py_ssize_t)bytes)));
}

static void forget_parent(void)
{
    entering = 0;
}

bool ml_callbacks_add(PyObject *module)
{
    static PyMethodDef methods[] = {{"stop_callbacks", stop_callbacks, METH_NOARGS, NULL}, {0}};
    if (pthread_atfork(NULL, NULL, forget_parent))
        return PyErr_NoMemory();
    return PyModule_AddFunctions(module, methods) == 0;
}
