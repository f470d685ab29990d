/*
 * Carries out the driver's checks of whether this task can reach another's endpoint. It has a
 * thread of its own, so that neither the program nor the heartbeats wait for it, nor it for them.
 */
#ifndef GC_TASK_CHECKER_H
#define GC_TASK_CHECKER_H

#include "control/protocol.h"

typedef struct gc_checker gc_checker;

/* Gets each GC_MSG_CHECKED, on either thread and under no lock. */
typedef void gc_checker_answer(void *context, const gc_message *message);

/*
 * Handles a GC_MSG_CHECK, from the local address `host`. `*checker` is NULL at first, and is made
 * when it is needed. A check that cannot be carried out is answered as such.
 */
void gc_checker_receive(gc_checker **checker, const gc_message *request, const char *host,
                        gc_checker_answer *answer, void *context);

/* Drops the checks that are under way. NULL is ignored. */
void gc_checker_free(gc_checker *checker);

#endif
