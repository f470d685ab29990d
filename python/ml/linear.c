/* One fit of a linear model, from arrays to weights. */
#include "ml.h"

#include <string.h>

typedef struct fit {
    gc_dataset_arrays arrays;
    gc_linear_options options;
    gc_linear_model_info start;
    gc_dataset *dataset;
    gc_linear_model *initial;
    gc_linear_trainer *trainer;
    gc_linear_progress progress;
} fit;

static int read_address(PyObject *number, void *pointer)
{
    void *address = PyLong_AsVoidPtr(number);
    memcpy(pointer, &address, sizeof address);
    return !PyErr_Occurred();
}

static bool read_rows(PyObject *tuple, gc_dataset_arrays *arrays)
{
    *arrays = (gc_dataset_arrays){.struct_size = sizeof *arrays};
    return PyArg_ParseTuple(tuple, "kkO&O&O&O&O&kkk:rows", &arrays->rows, &arrays->features,
                            read_address, &arrays->values, read_address, &arrays->row_starts,
                            read_address, &arrays->columns, read_address, &arrays->labels,
                            read_address, &arrays->weights, &arrays->value_type,
                            &arrays->index_type, &arrays->flags);
}

static bool read_options(PyObject *tuple, gc_linear_options *options)
{
    int loss, intercept;
    *options = (gc_linear_options){.struct_size = sizeof *options};
    if (!PyArg_ParseTuple(tuple, "idddkpkkO&k:options", &loss, &options->lambda, &options->l1_ratio,
                          &options->tolerance, &options->iterations, &intercept, &options->flags,
                          &options->folds, read_address, &options->lambdas, &options->lambda_count))
        return false;
    options->loss = loss;
    options->intercept = intercept;
    return true;
}

static bool read_start(PyObject *tuple, bool intercept, gc_linear_model_info *start)
{
    *start = (gc_linear_model_info){.struct_size = sizeof *start, .intercept = intercept};
    return tuple == Py_None ||
           PyArg_ParseTuple(tuple, "kkO&O&k:start", &start->features, &start->outputs, read_address,
                            &start->weights, read_address, &start->classes, &start->class_count);
}

static gc_status begin(fit *self, gc_task *task, gc_group *group)
{
    self->progress.struct_size = sizeof self->progress;
    gc_status status = gc_dataset_create(group, &self->arrays, &self->dataset);
    if (status == GC_OK && self->start.weights)
        status = gc_linear_model_create(&self->start, &self->initial);
    if (status == GC_OK)
        status = gc_linear_trainer_create(task, group, &self->options, &self->trainer);
    if (status != GC_OK)
        return status;
    return gc_linear_trainer_resume(self->trainer, self->dataset, self->initial, &self->progress);
}

/* Python chooses among the lambdas itself, so a cross-validation stops short of its last fit. */
static bool is_running(const fit *self)
{
    return self->options.folds ? self->progress.fits_left != 0
                               : self->progress.stop == GC_LINEAR_RUNNING;
}

/* With no group to abort, signals are served between steps. False if a handler raised. */
static bool run_alone(fit *self, gc_status *status)
{
    PyThreadState *thread = PyEval_SaveThread();
    for (*status = begin(self, NULL, NULL); *status == GC_OK && is_running(self);) {
        PyEval_RestoreThread(thread);
        if (PyErr_CheckSignals())
            return false;
        thread = PyEval_SaveThread();
        *status = gc_linear_trainer_step(self->trainer, &self->progress);
    }
    PyEval_RestoreThread(thread);
    return true;
}

static bool run_together(fit *self, PyObject *handle, bool watched, gc_status *status)
{
    core_call call;
    gc_group *group = core->call_begin(&call, handle, watched);
    if (!group)
        return false;
    *status = begin(self, call.handle->owner->pointer, group);
    while (*status == GC_OK && is_running(self))
        *status = gc_linear_trainer_step(self->trainer, &self->progress);
    return core->call_end(&call);
}

static PyObject *pack(const double *numbers, size_t count)
{
    return PyBytes_FromStringAndSize((const char *)numbers, (Py_ssize_t)(count * sizeof *numbers));
}

static PyObject *report(const fit *self)
{
    const gc_linear_progress *progress = &self->progress;
    if (self->options.folds)
        return Py_BuildValue(
            "Nk", pack(progress->fold_validation, self->options.folds * self->options.lambda_count),
            progress->unfinished_fits);
    gc_linear_model_info model = {.struct_size = sizeof model};
    gc_status status = gc_linear_model_describe(progress->model, &model);
    if (status != GC_OK)
        return core->result(status);
    return Py_BuildValue(
        "NNkddN", pack(model.weights, (model.features + model.intercept) * model.outputs),
        pack(model.classes, model.class_count), progress->iterations, progress->objective,
        progress->gap, PyBool_FromLong(progress->stop == GC_LINEAR_OUT_OF_ITERATIONS));
}

static PyObject *fit_linear(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *handle, *rows, *options, *start;
    int watched;
    fit self = {0};
    if (!PyArg_ParseTuple(args, "OpOOO:fit_linear", &handle, &watched, &rows, &options, &start) ||
        !read_rows(rows, &self.arrays) || !read_options(options, &self.options) ||
        !read_start(start, self.options.intercept, &self.start))
        return NULL;
    /* The group must outlast the trainer, whatever a signal's handler or another thread does. */
    core_handle *group = handle == Py_None ? NULL : (core_handle *)handle;
    if (group && !core->handle_peek(handle))
        return NULL;
    core->count_user(group, 1);
    gc_status status;
    bool ended = group ? run_together(&self, handle, watched, &status) : run_alone(&self, &status);
    PyObject *result = !ended ? NULL : status == GC_OK ? report(&self) : core->result(status);
    gc_linear_trainer_free(self.trainer);
    gc_linear_model_free(self.initial);
    gc_dataset_free(self.dataset);
    core->count_user(group, -1);
    return result;
}

PyMethodDef ml_linear_methods[] = {{"fit_linear", fit_linear, METH_VARARGS, NULL}, {0}};
