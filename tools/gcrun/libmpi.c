#include "libmpi.h"

#include <dlfcn.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* It lies below the folder of the libgroupcomm that is loaded. */
static gc_status find(char path[PATH_MAX])
{
    Dl_info core;
    char expected[PATH_MAX];
    if (!dladdr(gc_version(), &core) || !realpath(core.dli_fname, path))
        return gc_set_error(GC_ERR_SYSTEM, "--mpi cannot tell where libgroupcomm is");
    snprintf(expected, sizeof expected, "%s/groupcomm/mpi/libmpi.so.12", dirname(path));
    if (!realpath(expected, path))
        return gc_set_error(GC_ERR_NOT_FOUND, "--mpi needs %s: %s", expected, strerror(errno));
    return GC_OK;
}

/* LD_LIBRARY_PATH would lose to the run path that many an mpicc writes into a program. */
gc_status libmpi_select(void)
{
    char path[PATH_MAX], *preloaded;
    gc_status status = find(path);
    if (status != GC_OK)
        return status;
    if (strpbrk(path, " :"))
        return gc_set_error(GC_ERR_INVALID, "--mpi cannot preload a path with a space or colon: %s",
                            path);
    const char *others = getenv("LD_PRELOAD");
    if (asprintf(&preloaded, "%s%s%s", others ? others : "", others ? ":" : "", path) < 0)
        return gc_set_error(GC_ERR_NOMEM, "out of memory");
    if (setenv("LD_PRELOAD", preloaded, 1) || setenv("MPI4PY_LIBMPI", path, 1))
        status = gc_set_error(GC_ERR_NOMEM, "out of memory");
    free(preloaded);
    return status;
}
