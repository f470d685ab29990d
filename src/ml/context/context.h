/* What the rest of the ML layer needs from a context. NULL is the thread's default here too. */
#ifndef GC_ML_CONTEXT_CONTEXT_H
#define GC_ML_CONTEXT_CONTEXT_H

#include "ml/context/device.h"
#include "ml/context/philox.h"

/* Where new tensors live: the CPU, or in GPU mode the context's GPU. */
gc_device gc_context_default_device(const gc_context *context);

/* The context's session on a device, opened on first use. */
gc_status gc_context_session(gc_context *context, gc_device device, gc_session **session);

/* Takes the next `words` of the context's random stream. */
gc_status gc_context_draw(gc_context *context, size_t words, gc_draw *draw);

/* Makes `buffer` at least this large, on the session's device. Its contents are lost. */
gc_status gc_buffer_reserve(gc_buffer *buffer, gc_session *session, size_t bytes);
void gc_buffer_release(gc_buffer *buffer);

/*
 * Between these, no other thread allocates or frees a buffer on a GPU. That may wait for the GPU's
 * kernels and keep new ones from all GPUs, so it must not come between kernels that need each
 * other.
 */
void gc_buffers_freeze(void);
void gc_buffers_thaw(void);

#endif
