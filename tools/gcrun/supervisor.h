/* The event loop: starts the tasks, and acts on signals, exits and the driver's events. */
#ifndef GCRUN_SUPERVISOR_H
#define GCRUN_SUPERVISOR_H

#include "keeper.h"
#include "output.h"
#include "roster.h"

#include <gc/driver.h>

typedef struct job {
    const options *given;
    gc_driver *driver; /* NULL under --join, and once a driver with failover has ended. */
    keeper keeper;
    output *output;
    int signals;
} job;

typedef struct outcome {
    int status;
    bool interrupted;
    bool job_may_go_on;             /* Elsewhere, under another driver. */
    roster roster;                  /* The caller frees its `tasks`. */
    char reason[ROSTER_TEXT_BYTES]; /* Empty if there is nothing to say. */
} outcome;

/* Runs the job, whose first ids are reserved. What is still alive is left to keeper_close(). */
outcome supervise(job *running);

#endif
