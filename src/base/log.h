#ifndef GC_BASE_LOG_H
#define GC_BASE_LOG_H

#include <gc/log.h>
#include <gc/status.h>

/* Applies GC_LOG, unless the program has called gc_set_log(). */
gc_status gc_log_configure(void);

/* For this thread alone. */
void gc_log_mute(bool mute);

void gc_log(gc_log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
