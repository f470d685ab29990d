#include "rounds.h"

static int count_endpoints(const round_robin *plan, int host)
{
    return plan->first[host + 1] - plan->first[host];
}

/* The circle has an odd number of seats. With an even number of hosts, the last is in its middle.
 */
static int count_seats(const round_robin *plan)
{
    return plan->hosts - 1 + plan->hosts % 2;
}

round_robin round_robin_of(int hosts, int *first)
{
    round_robin plan = {.hosts = hosts, .first = first, .fewest = first[hosts]};
    for (int host = 0; host < hosts; host++) {
        int count = count_endpoints(&plan, host);
        plan.fewest = count < plan.fewest ? count : plan.fewest;
        plan.most = count > plan.most ? count : plan.most;
    }
    plan.rounds = hosts > 1 ? count_seats(&plan) * plan.most : 0;
    return plan;
}

/* Seats face each other across an axis that runs through seat `turn`, which faces the middle. */
static int opponent(const round_robin *plan, int turn, int host)
{
    int seats = count_seats(plan);
    return host == seats ? turn : host == turn ? seats : (2 * turn - host + seats) % seats;
}

bool round_robin_pair(const round_robin *plan, int round, int host, int ends[2])
{
    int other = opponent(plan, round / plan->most, host), place = round % plan->most;
    if (other == plan->hosts ||
        (place >= count_endpoints(plan, host) && place >= count_endpoints(plan, other)))
        return false;
    ends[host > other] = plan->first[host] + place % count_endpoints(plan, host);
    ends[host < other] = plan->first[other] + place % count_endpoints(plan, other);
    return true;
}
