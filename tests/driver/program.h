/* What each simulated task does with its state machine, as the library would for a program. */
#ifndef GC_TESTS_DRIVER_PROGRAM_H
#define GC_TESTS_DRIVER_PROGRAM_H

#include "driver/run.h"

/* Returns whether it could do anything. The caller closes the connection once it has ENDED. */
bool program_step(task *self, bool winding_down);
/* Has something go wrong that the task survives. Returns false if nothing does. */
bool program_suffer(task *self);

#endif
