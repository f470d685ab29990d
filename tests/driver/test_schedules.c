/* Usage: test.driver.schedules [COUNT] */
#include "driver/simulation.h"
#include "support/check.h"

#include <malloc.h>

static long count = 3000;

static void invariants_hold_over_seeded_schedules(void **state)
{
    (void)state;
    simulation_totals totals = {0};
    size_t held = mallinfo2().uordblks;
    for (unsigned seed = 0; seed < count; seed++)
        simulate(seed, &totals);
    /* The allocator's caches count as in use, but they are bounded. */
    check(mallinfo2().uordblks < held + (128 << 10));

    print_message(
        "%ld schedules: %ld epochs, %ld joins, %ld losses, %ld leaves, %ld roots "
        "replaced, %ld orderly ends, %ld true and %ld false verdicts, %ld splits made and %ld "
        "failed, %ld mismatches heard on leaving, %ld probes, %ld revocations for a broken link, "
        "%ld events\n",
        count, totals.epochs, totals.joins, totals.losses, totals.leaves, totals.replaced_roots,
        totals.orderly_ends, totals.verdicts[true], totals.verdicts[false], totals.splits[true],
        totals.splits[false], totals.late_mismatches, totals.probes, totals.broken_links,
        totals.events);
    const long tallies[] = {totals.epochs,         totals.joins,           totals.losses,
                            totals.leaves,         totals.replaced_roots,  totals.orderly_ends,
                            totals.verdicts[true], totals.verdicts[false], totals.splits[true],
                            totals.splits[false],  totals.probes,          totals.events};
    for (size_t i = 0; i < sizeof tallies / sizeof *tallies; i++)
        check(tallies[i] > count / 2);
    check(totals.late_mismatches > count / 20 && totals.broken_links > count / 20);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        count = strtol(argv[1], NULL, 10);
    const struct CMUnitTest tests[] = {cmocka_unit_test(invariants_hold_over_seeded_schedules)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
