#ifndef GC_BASE_ERROR_H
#define GC_BASE_ERROR_H

#include <gc/status.h>

enum {
    GC_ERROR_TEXT_SIZE = 1024
};

/* gc_set_error(), written so that static analysis sees which status comes back. */
#define gc_fail(status, ...) (gc_set_error(status, __VA_ARGS__), (status))

#define gc_fail_invalid(...) gc_fail(GC_ERR_INVALID, __VA_ARGS__)
#define gc_fail_memory() gc_fail(GC_ERR_NOMEM, "out of memory")

/* Fails with "<what>: <errno's text>", and advice where a limit was hit. */
#define gc_fail_errno(...) (gc_explain_errno(__VA_ARGS__) ? GC_ERR_NOMEM : GC_ERR_SYSTEM)

/* Sets the error text, and returns whether memory ran out. */
bool gc_explain_errno(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Returns early on failure; for functions that hold nothing yet. */
#define GC_TRY(call)                                                                               \
    do {                                                                                           \
        gc_status tried = (call);                                                                  \
        if (tried != GC_OK)                                                                        \
            return tried;                                                                          \
    } while (0)

/* Returns early if a public function's argument is NULL. */
#define GC_REQUIRE(pointer)                                                                        \
    do {                                                                                           \
        if (!(pointer))                                                                            \
            return gc_fail_invalid("%s: %s is NULL", __func__, #pointer);                          \
    } while (0)

/* Whether a resource has run out. */
static inline bool gc_is_shortage(gc_status status)
{
    return status == GC_ERR_NOMEM || status == GC_ERR_SYSTEM;
}

/* A failure kept for later, or for another thread. */
typedef struct gc_failure {
    gc_status status;
    char text[GC_ERROR_TEXT_SIZE];
} gc_failure;

void gc_failure_set(gc_failure *failure, gc_status status, const char *text);
/* Records `status` and gc_last_error(), unless it is GC_OK or a failure is there already. */
void gc_failure_keep_first(gc_failure *failure, gc_status status);
gc_status gc_failure_raise(const gc_failure *failure);

/* Brackets a user's function: any failure becomes GC_ERR_CALLBACK, with its reason if it gave one.
 */
unsigned gc_callback_begin(void);
gc_status gc_callback_end(unsigned begun, gc_status status, const char *what, const char *name);

#endif
