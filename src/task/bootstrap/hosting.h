/* Where a task's driver comes from, if no other program runs it. */
#ifndef GC_TASK_HOSTING_H
#define GC_TASK_HOSTING_H

#include "driver/embedded.h"
#include "task/bootstrap/launch.h"

/*
 * Starts the driver if that falls to this task, and completes `launch`. The caller owns `driver`
 * even after a failure, and `admission`. That gets a connection for a job of this task alone, and
 * is complete if this task has rejoined a job.
 */
gc_status gc_hosting_arrange(gc_launch *launch, gc_driver **driver, gc_admission *admission);

/* Whether other tasks count on this one for their driver. `driver` may be NULL. */
bool gc_hosting_is_expected(const gc_launch *launch, const gc_driver *driver);

/* Frees `driver`, and tells the other tasks `why` this one could not join. */
void gc_hosting_abandon(const gc_launch *launch, gc_driver *driver, bool connected,
                        const char *why);

#endif
