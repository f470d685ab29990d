/* The network check's pure parts: who meets whom in which round, and the verdicts. */
#include "gc-bench/check/rounds.h"
#include "gc-bench/check/verdicts.h"
#include "support/check.h"

enum {
    MOST_HOSTS = 13,
    MOST_ENDPOINTS = 3 * MOST_HOSTS
};

static int host_of(const int *first, int endpoint)
{
    int host = 0;
    while (first[host + 1] <= endpoint)
        host++;
    return host;
}

/* Host h has 1 + h % `variety` endpoints. */
static void check_round_robin(int hosts, int variety)
{
    int first[MOST_HOSTS + 1] = {0}, meetings[MOST_ENDPOINTS][MOST_HOSTS] = {0};
    for (int host = 0; host < hosts; host++)
        first[host + 1] = first[host] + 1 + host % variety;
    round_robin plan = round_robin_of(hosts, first);
    check(plan.fewest == 1 && plan.most == (hosts < variety ? hosts : variety));
    check(plan.rounds == (hosts == 1 ? 0 : (hosts % 2 ? hosts : hosts - 1) * plan.most));

    for (int round = 0; round < plan.rounds; round++) {
        for (int host = 0, ends[2], theirs[2]; host < hosts; host++) {
            if (!round_robin_pair(&plan, round, host, ends))
                continue;
            int side = host_of(first, ends[1]) == host, other = host_of(first, ends[!side]);
            check(ends[0] < ends[1] && host_of(first, ends[side]) == host && other != host);
            /* So the other is in no second pair. */
            check(round_robin_pair(&plan, round, other, theirs));
            check(theirs[0] == ends[0] && theirs[1] == ends[1]);
            meetings[ends[side]][other]++;
        }
    }
    for (int endpoint = 0; endpoint < first[hosts]; endpoint++) {
        for (int other = 0, host = host_of(first, endpoint); other < hosts; other++) {
            int count = meetings[endpoint][other];
            bool has_fewer = host % variety < other % variety;
            check(other == host ? count == 0 : has_fewer ? count >= 1 : count == 1);
        }
    }
}

static void every_endpoint_meets_every_other_host(void **state)
{
    (void)state;
    for (int hosts = 1; hosts <= MOST_HOSTS; hosts++)
        for (int variety = 1; variety <= 3; variety++)
            check_round_robin(hosts, variety);
}

static const struct {
    char letter;
    pair_finding pair;
} kinds[] = {
    {'.', {.figures = {.measured = true, .latency = 20e-6, .bandwidth = {1e9, 1e9}}}},
    {'f', {.figures = {.measured = true, .latency = 2e-6, .bandwidth = {1e10, 1e10}}}},
    /* Just within both limits. */
    {'j', {.figures = {.measured = true, .latency = 219e-6, .bandwidth = {0.51e9, 0.51e9}}}},
    {'h', {.figures = {.measured = true, .latency = 221e-6, .bandwidth = {1e9, 1e9}}}},
    {'s', {.figures = {.measured = true, .latency = 20e-6, .bandwidth = {0.49e9, 0.49e9}}}},
    {'o', {.figures = {.measured = true, .latency = 20e-6, .bandwidth = {1e9, 0.49e9}}}},
    {'d', {.figures = {.measured = true, .latency = 1e-3, .bandwidth = {1e9, 1e9}}}},
    {'D', {.figures = {.measured = true, .latency = 3.9e-3, .bandwidth = {1e9, 1e9}}}},
    {'u', {.verdict = VERDICT_UNREACHABLE}},
    {'l', {.verdict = VERDICT_LOST}},
};

/*
 * `given` has a letter of `kinds` for the pairs 0-1, 0-2, 1-2, 0-3 and so on. `verdicts` has one
 * for each pair's verdict, in capitals where a host's blame covers it, and `blame` one for each
 * host. Returns how many pairs are too slow.
 */
static int check_verdicts(const char *given, double min_bandwidth, const char *verdicts,
                          const char *blame)
{
    int hosts = (int)strlen(blame);
    findings found = {hosts, hosts, .pairs = calloc(strlen(given) + 1, sizeof *found.pairs)};
    check(found.pairs);
    for (int second = 1; second < hosts; second++) {
        for (int first = 0; first < second; first++, given++) {
            pair_finding *pair = &found.pairs[found.pair_count++];
            for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
                if (kinds[i].letter == *given)
                    *pair = kinds[i].pair;
            pair->ends[0] = first;
            pair->ends[1] = second;
        }
    }
    check(judge(&found, min_bandwidth));
    char got[16] = "", blamed[16] = "";
    for (int i = 0; i < found.pair_count; i++)
        got[i] =
            (is_explained(&found, &found.pairs[i]) ? ".HSUL" : ".hsul")[found.pairs[i].verdict];
    for (int host = 0; host < hosts; host++)
        blamed[host] = ".hsul"[found.blame[host]];
    findings_release(&found);
    assert_string_equal(got, verdicts);
    assert_string_equal(blamed, blame);
    return found.too_slow;
}

static void pairs_are_judged_against_the_median(void **state)
{
    (void)state;
    check_verdicts("", 0, "", ".");
    check_verdicts("j....f", 0, "......", "....");
    check_verdicts("s....h", 0, "s....h", "....");
    check_verdicts(".o..u.", 0, ".s..u.", "....");
    check_verdicts("ssssss", 0, "......", "....");
    check_verdicts("dddddD", 0, "......", "....");
}

static void few_hosts_are_judged_against_the_best(void **state)
{
    (void)state;
    check_verdicts("s", 0, ".", "..");
    check_verdicts("o", 0, "s", "..");
    check_verdicts(".ss", 0, ".SS", "..s");
    check_verdicts("hh.", 0, "HH.", "h..");
}

static void a_host_is_blamed_if_all_its_pairs_are_bad(void **state)
{
    (void)state;
    check_verdicts("...sss", 0, "...SSS", "...s");
    check_verdicts("...hhh", 0, "...HHH", "...h");
    check_verdicts("...ss.", 0, "...ss.", "....");
    check_verdicts("...sus", 0, "...SuS", "...s");
    check_verdicts(".su", 0, ".su", "...");
    check_verdicts("uu.u..", 0, "UU.U..", "u...");
    check_verdicts(".uuuuu", 0, ".UUUUU", "..uu");
    check_verdicts("uuuuuu", 0, "uuuuuu", "....");
    check_verdicts("u", 0, "u", "..");
}

static void a_lost_task_puts_no_blame_on_others(void **state)
{
    (void)state;
    check_verdicts("...lll", 0, "...lll", "....");
    check_verdicts(".uulll", 0, ".UUlll", "..u.");
    check_verdicts("...ull", 0, "...ull", "....");
}

static void only_a_given_minimum_makes_a_pair_too_slow(void **state)
{
    (void)state;
    check(check_verdicts("s.....", 0, "s.....", "....") == 0);
    check(check_verdicts("s.....", 0.4e9, "s.....", "....") == 0);
    check(check_verdicts("j....o", 0.6e9, "s....s", "....") == 2);
    check(check_verdicts("......", 2e9, "ssssss", "....") == 6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_endpoint_meets_every_other_host),
        cmocka_unit_test(pairs_are_judged_against_the_median),
        cmocka_unit_test(few_hosts_are_judged_against_the_best),
        cmocka_unit_test(a_host_is_blamed_if_all_its_pairs_are_bad),
        cmocka_unit_test(a_lost_task_puts_no_blame_on_others),
        cmocka_unit_test(only_a_given_minimum_makes_a_pair_too_slow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
