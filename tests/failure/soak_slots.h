/* A soak's hold on the workers' processes. */
#ifndef GC_TESTS_FAILURE_SOAK_SLOTS_H
#define GC_TESTS_FAILURE_SOAK_SLOTS_H

#include "failure/soak.h"

extern soak_board *board;
extern unsigned short random_state[3];

void open_board(int slot_count);
int draw(int count);

/* Reaps the worker if it has ended, which it must have done well. */
bool is_alive(int slot);

/* Returns false if the worker ends instead; if it does neither, the job hangs. */
bool takes_steps(int slot);

void kill_slot(int slot);

/* Sends SIGUSR1, whose handler must count in `resets_ended`. */
void await_reset_by(int slot);

void dismiss_all(void);

#endif
