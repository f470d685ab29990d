/* The part of error.h that has no state, and that libgroupcomm-ml compiles too. */
#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool gc_explain_errno(const char *format, ...)
{
    int code = errno;
    char what[GC_ERROR_TEXT_SIZE], reason[128];
    va_list arguments;
    va_start(arguments, format);
    /* NOLINTNEXTLINE(*valist*): it misses va_start() when it meets a file a second time. */
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    gc_set_error(GC_ERR_SYSTEM, "%s: %s%s", what, strerror_r(code, reason, sizeof reason),
                 code == EMFILE ? " (raise the descriptor limit: ulimit -n)" : "");
    return code == ENOMEM;
}

void gc_failure_set(gc_failure *failure, gc_status status, const char *text)
{
    failure->status = status;
    snprintf(failure->text, sizeof failure->text, "%s", text);
}

void gc_failure_keep_first(gc_failure *failure, gc_status status)
{
    if (status != GC_OK && failure->status == GC_OK)
        gc_failure_set(failure, status, gc_last_error());
}

gc_status gc_failure_raise(const gc_failure *failure)
{
    return failure->status == GC_OK ? GC_OK : gc_set_error(failure->status, "%s", failure->text);
}
