/* Where a task's driver comes from, if no other program runs it. */
#ifndef GC_TASK_HOSTING_H
#define GC_TASK_HOSTING_H

#include "task/bootstrap/launch.h"

#include <gc/driver.h>

/*
 * Starts the driver if that falls to this task, and completes `launch`. The caller owns `driver`
 * even after a failure, and `fd`, which is set only for a job of this task alone.
 */
gc_status gc_hosting_arrange(gc_launch *launch, gc_driver **driver, int *fd);

/* Whether other tasks count on this one for their driver. `driver` may be NULL. */
bool gc_hosting_is_expected(const gc_launch *launch, const gc_driver *driver);

/* Frees `driver`, and tells the other tasks `why` this one could not join. */
void gc_hosting_abandon(const gc_launch *launch, gc_driver *driver, bool connected,
                        const char *why);

#endif
