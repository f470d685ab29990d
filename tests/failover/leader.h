/* Which of the stage's processes holds the driver, as their logs tell. */
#ifndef GC_TESTS_FAILOVER_LEADER_H
#define GC_TESTS_FAILOVER_LEADER_H

#include "failure/stage.h"

enum {
    LEADER_APART = -1 /* In place of a slot: the driver's own process. */
};

/* Starts afresh, before any task is spawned. */
void leader_track(int first_slot);

/* Has this process, the task in `slot`, say when it takes over. TEST_LOG shows its whole log. */
void leader_report_as(int slot);

/* The slot of the task that took over in the highest term. It may have ended since. */
int leader_slot(void);
_Atomic pid_t *leader_process(void);
/* How many terms there have been. */
long leader_term(void);

#endif
