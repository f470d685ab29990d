#include "base/log.h"

#include "base/error.h"
#include "base/settings.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

static const char *const level_names[] = {"off", "warning", "info", "debug", NULL};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int threshold;
static bool set_by_program;
static gc_log_fn *sink;
static void *sink_context;
static _Thread_local bool muted;

void gc_set_log(gc_log_level level, gc_log_fn *log, void *context)
{
    pthread_mutex_lock(&lock);
    threshold = level;
    set_by_program = true;
    sink = log;
    sink_context = context;
    pthread_mutex_unlock(&lock);
}

gc_status gc_log_configure(void)
{
    int level = GC_LOG_OFF;
    GC_TRY(gc_setting_choice(GC_SETTING_LOG, level_names, &level));
    pthread_mutex_lock(&lock);
    if (!set_by_program)
        threshold = level;
    pthread_mutex_unlock(&lock);
    return GC_OK;
}

void gc_log_mute(bool mute)
{
    muted = mute;
}

void gc_log(gc_log_level level, const char *format, ...)
{
    if ((int)level > threshold || muted)
        return;
    char line[GC_ERROR_TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);

    pthread_mutex_lock(&lock);
    if (sink)
        sink(level, line, sink_context);
    else
        fprintf(stderr, "groupcomm %s: %s\n", level_names[level], line);
    pthread_mutex_unlock(&lock);
}
