/*
 * Runs the driver's state machine and the tasks' against each other through one seeded schedule of
 * delays and mishaps, checking as they go.
 */
#ifndef GC_TESTS_DRIVER_SIMULATION_H
#define GC_TESTS_DRIVER_SIMULATION_H

/* What the schedules have exercised, which shows that the checks had something to check. */
typedef struct simulation_totals {
    long epochs, joins, losses, leaves, replaced_roots, orderly_ends;
    long verdicts[2], splits[2], late_mismatches, probes, broken_links, events;
} simulation_totals;

void simulate(unsigned seed, simulation_totals *totals);

typedef struct failover_totals {
    simulation_totals job;
    long kills, pauses, partitions, resets;
    long takeovers, takeovers_from_silence, takeovers_alone, resignations, exclusions, outvoted;
    long bookings; /* That a launcher heard of, with an id. */
    long survived; /* Faults after which every task that they spared had to go on. */
} failover_totals;

/* The same with a replicated driver, whose processes crash, pause and are cut off. */
void simulate_failover(unsigned seed, failover_totals *totals);

#endif
