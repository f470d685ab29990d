/* Loadable modules, which are installed beside the library. */
#ifndef GC_BASE_MODULE_H
#define GC_BASE_MODULE_H

#include <gc/status.h>

/*
 * Finds `symbol` in a module, which stays loaded. The loader searches for a `path` that has no
 * slash. A failure is `status`, with the loader's reason.
 */
gc_status gc_module_open(const char *path, const char *symbol, gc_status status, void **address);

/* The same for a `file` in the library's own folder. */
gc_status gc_module_load(const char *file, const char *symbol, gc_status status, void **address);

#endif
