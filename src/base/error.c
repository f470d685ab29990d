#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[GC_ERROR_TEXT_SIZE];
static _Thread_local unsigned errors_set;

const char *gc_status_name(gc_status status)
{
    static const char *const names[] = {"GC_OK",
                                        "GC_ERR_INVALID",
                                        "GC_ERR_MEMBERSHIP",
                                        "GC_ERR_MISMATCH",
                                        "GC_ERR_TIMEOUT",
                                        "GC_ERR_DRIVER",
                                        "GC_ERR_EVICTED",
                                        "GC_ERR_ABORTED",
                                        "GC_ERR_CALLBACK",
                                        "GC_ERR_NOMEM",
                                        "GC_ERR_SYSTEM",
                                        "GC_ERR_TRANSPORT",
                                        "GC_ERR_NOT_FOUND",
                                        "GC_ERR_TRUNCATED",
                                        "GC_ERR_IO",
                                        "GC_ERR_FORMAT",
                                        "GC_ERR_DEVICE",
                                        "GC_ERR_UNSUPPORTED"};
    return (size_t)status < sizeof names / sizeof *names ? names[status] : "an unknown status";
}

const char *gc_last_error(void)
{
    return last_error;
}

const char *gc_version(void)
{
    return GROUPCOMM_VERSION;
}

gc_status gc_set_error(gc_status status, const char *format, ...)
{
    char text[GC_ERROR_TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(last_error, text, strlen(text) + 1);
    errors_set++;
    return status;
}

unsigned gc_callback_begin(void)
{
    return errors_set;
}

gc_status gc_callback_end(unsigned begun, gc_status status, const char *what, const char *name)
{
    if (status == GC_OK)
        return GC_OK;
    return gc_fail(GC_ERR_CALLBACK, "%s \"%s\" failed: %s", what, name,
                   errors_set != begun ? last_error : gc_status_name(status));
}
