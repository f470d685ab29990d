/*
 * The keeper: a process between gcrun and its tasks. It starts them and adopts whatever they
 * orphan. When gcrun ends, by SIGKILL too, it kills them all. It then removes the job
 * file, unless the job has failover and so may go on elsewhere.
 */
#ifndef GCRUN_KEEPER_H
#define GCRUN_KEEPER_H

#include "environment.h"

#include <sys/types.h>

typedef struct keeper {
    pid_t pid;
    int requests;
    int exits; /* Polls readable when keeper_next_exit() has something to say. */
    int started;
    bool idle; /* No task is left, nor anything that a task started. */
    bool lost;
} keeper;

typedef struct keeper_request {
    task_place place;
    bool takes_input;
    bool shares_group; /* It joins gcrun's process group instead of leading one. */
} keeper_request;

/* Call it before there are threads. Returns false, with errno set, on failure. */
bool keeper_open(keeper *self, const options *given, const job_contact *contact,
                 const job_ranks *ranks);

/* Starts a task that writes to the two `outputs`. Returns its pid, or -1 with errno set. */
pid_t keeper_start(keeper *self, const keeper_request *request, const int outputs[2]);

/* Takes the next ended process and its wait status; returns false if there is none. */
bool keeper_next_exit(keeper *self, pid_t *pid, int *status);

/* Returns once every task is dead. */
void keeper_close(keeper *self);

#endif
