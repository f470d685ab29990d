/* Usage: test.driver.failover [COUNT [FIRST_SEED]] */
#include "driver/simulation.h"
#include "support/check.h"

#include <malloc.h>

static long count = 1500, first_seed;

static void a_replicated_driver_acts_as_one_that_never_fails(void **state)
{
    (void)state;
    failover_totals all = {0};
    size_t held = mallinfo2().uordblks;
    for (long seed = first_seed; seed < first_seed + count; seed++)
        simulate_failover((unsigned)seed, &all);
    check(mallinfo2().uordblks < held + (256 << 10));

    const struct {
        const char *name;
        long count;
    } tallies[] = {{"kills", all.kills},
                   {"pauses", all.pauses},
                   {"partitions", all.partitions},
                   {"resets", all.resets},
                   {"faults that had to be survived", all.survived},
                   {"takeovers", all.takeovers},
                   {"takeovers from a leader that lives", all.takeovers_from_silence},
                   {"takeovers by the last task", all.takeovers_alone},
                   {"claims given up", all.resignations},
                   {"exclusions", all.exclusions},
                   {"leaders without a majority", all.outvoted},
                   {"bookings", all.bookings},
                   {"epochs", all.job.epochs},
                   {"joins", all.job.joins},
                   {"verdicts", all.job.verdicts[true] + all.job.verdicts[false]},
                   {"splits", all.job.splits[true]},
                   {"events", all.job.events}};
    for (size_t i = 0; i < sizeof tallies / sizeof *tallies; i++) {
        print_message("%10ld %s\n", tallies[i].count, tallies[i].name);
        check(tallies[i].count > count / 50);
    }
}

int main(int argc, char **argv)
{
    if (argc > 1)
        count = strtol(argv[1], NULL, 10);
    if (argc > 2)
        first_seed = strtol(argv[2], NULL, 10);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_replicated_driver_acts_as_one_that_never_fails)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
