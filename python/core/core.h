/* groupcomm._core: the C API, as plainly as Python can call it. _core.pyi describes it. */
#ifndef GROUPCOMM_PYTHON_CORE_H
#define GROUPCOMM_PYTHON_CORE_H

#include "api.h"

#include <gc/driver.h>
#include <time.h> /* Python.h leaves it out from 3.13 on. */

/* The GIL guards every object here, except where noted. */

extern PyTypeObject *core_handle_type, *core_request_type, *core_buffer_type, *core_memory_type;
extern PyType_Spec core_handle_spec, core_request_spec, core_buffer_spec, core_memory_spec;
extern PyMethodDef core_task_methods[], core_group_methods[], core_operation_methods[],
    core_request_methods[];

/* Raises the exception for `status` and returns NULL. */
PyObject *core_raise(gc_status status, const char *text);

/* None for GC_OK, and otherwise the exception, with gc_last_error(). */
PyObject *core_result(gc_status status);

/* Frees the memory of an instance of one of this module's types. */
void core_free(PyObject *self);

PyObject *core_handle_new(void *pointer, core_handle *owner);

/* While it has users, neither a handle nor its owner can be closed. NULL is ignored. */
void core_count_user(core_handle *handle, int change);

/*
 * Returns the handle's pointer and releases the GIL, or raises. If `watched`, the handle is a
 * group, the thread is the main one, and SIGINT aborts the group until core_call_end().
 */
void *core_call_begin(core_call *call, PyObject *handle, bool watched);

/* Takes the GIL again. False if a signal's handler raised. */
bool core_call_end(core_call *call);

/* The pointer of an open handle, for as long as the GIL is held; or it raises. */
void *core_handle_peek(PyObject *object);

/* Marks the handle closed and returns its pointer, for the caller to free; or it raises. */
void *core_handle_take(PyObject *object);

/* Has SIGINT abort `group`, besides what it does in Python. False if it raised. */
bool core_interrupt_arm(gc_group *group);

/* Once it returns, the group is left alone. It needs no GIL. */
void core_interrupt_disarm(void);

/* The tuple (source, tag, bytes). */
PyObject *core_envelope(const gc_envelope *envelope);

/* What to run or start: a prepared collective, or else a descriptor. */
typedef struct core_operation {
    gc_prepared *prepared;
    gc_collective described;
} core_operation;

/* Starts `operation` on the group `handle`. The request holds `buffers` until it has ended. */
PyObject *core_request_start(PyObject *handle, core_operation *operation, PyObject *buffers);

/* Waits for the envelope. If a signal's handler raises, the receive is cancelled. */
PyObject *core_request_finish_receive(PyObject *object);

/*
 * These let go of the buffers of ended requests that nobody waits for. The first looks at them in
 * turn, and stops at one that is in progress. Both may change gc_last_error().
 */
void core_requests_collect_some(void);
void core_requests_collect_all(void);

#endif
