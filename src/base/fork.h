/* What a forked child inherits: none of the library's descriptors, and no working handle. */
#ifndef GC_BASE_FORK_H
#define GC_BASE_FORK_H

#include <gc/status.h>

/* Rises in each forked child. A handle made in another generation is not this process's. */
extern unsigned gc_fork_generation;

gc_status gc_check_generation(unsigned generation);

/* Has a forked child close `fd`, and returns it. Passes -1 through; -1 also if memory runs out. */
int gc_fd_own(int fd);

/* Closes an owned descriptor, unless it is -1, and sets it to -1. Returns close()'s errno or 0. */
int gc_fd_close(int *fd);

/* An owned eventfd, for waking a thread from poll(). */
gc_status gc_event_open(int *fd);
void gc_event_raise(int fd);
void gc_event_clear(int fd);

#endif
