/* The simulated tasks, the job, and the lines between them. */
#ifndef GC_TESTS_DRIVER_TASKS_H
#define GC_TESTS_DRIVER_TASKS_H

#include "driver/run.h"

/* Pushing copies the body, and whoever pops frees it. */
void line_push(line *to, gc_message message);
bool line_pop(line *from, gc_message *message);

/* Each hands on the next message, if there is one. */
bool deliver_up(task *self, gc_time now);
bool deliver_down(task *self);

/* Draws a job, which the caller frees. */
void begin_run(unsigned seed, simulation_totals *totals);
/* For a task that has been admitted. */
void begin_program(task *self);
/* One step of its timers or of its program. Returns whether it could do anything. */
bool step_program(task *self, bool winding_down);
/* Is due once, also after a step that has ENDED the program. */
void end_program(task *self);

#endif
