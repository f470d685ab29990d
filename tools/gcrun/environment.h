/* The variables that a task gets: the library's, the kvstore's, and those that torchrun sets. */
#ifndef GCRUN_ENVIRONMENT_H
#define GCRUN_ENVIRONMENT_H

#include "ranks.h"

typedef struct task_place {
    int id;       /* GC_TASK_ID, or -1 to let the driver pick. */
    int slot;     /* Its number on this host, which a replacement inherits. */
    int restarts; /* Used so far, if it is a replacement. */
} task_place;

/* Changes this process's environment to the task's. Returns false if memory is out. */
bool environment_set(const options *given, const job_contact *contact, const job_ranks *ranks,
                     const task_place *place);

#endif
