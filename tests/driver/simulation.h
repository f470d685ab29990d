/* Simulated tasks that drive the state machine through one seeded schedule, checking as they go. */
#ifndef GC_TESTS_DRIVER_SIMULATION_H
#define GC_TESTS_DRIVER_SIMULATION_H

/* What the schedules have exercised, which shows that the checks had something to check. */
typedef struct simulation_totals {
    long epochs, joins, losses, leaves, replaced_roots, orderly_ends;
    long verdicts[2], splits[2], late_mismatches;
} simulation_totals;

void simulate(unsigned seed, simulation_totals *totals);

#endif
