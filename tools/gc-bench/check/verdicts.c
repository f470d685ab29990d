#include "verdicts.h"

#include "../timing.h"

#include <math.h>
#include <stdlib.h>

#define SLOW_SHARE 0.5
#define LATENCY_FACTOR 4
#define LATENCY_MARGIN 200e-6 /* A busy host alone can add less. */

enum {
    /* With fewer, one bad host is in most pairs, and the median is as bad as it. */
    HOSTS_FOR_A_MEDIAN = 4
};

/* Of two middle figures it takes the better, since one host of four is in half of the pairs. */
static bool find_usual_figures(findings *found)
{
    double *latencies = calloc(3 * (size_t)found->pair_count + 1, sizeof *latencies);
    if (!latencies)
        return false;
    double *bandwidths = latencies + found->pair_count;
    int count = 0;
    for (int i = 0; i < found->pair_count; i++) {
        const pair_figures *figures = &found->pairs[i].figures;
        if (!figures->measured)
            continue;
        bandwidths[2 * count] = figures->bandwidth[0];
        bandwidths[2 * count + 1] = figures->bandwidth[1];
        latencies[count++] = figures->latency;
    }
    if (count) {
        sort_figures(latencies, count);
        sort_figures(bandwidths, 2 * count);
        bool has_median = found->hosts >= HOSTS_FOR_A_MEDIAN;
        found->usual_latency = latencies[has_median ? (count - 1) / 2 : 0];
        found->usual_bandwidth = bandwidths[has_median ? count : 2 * count - 1];
    }
    free(latencies);
    return true;
}

static verdict judge_figures(findings *found, const pair_figures *figures, double min_bandwidth)
{
    double bandwidth = fmin(figures->bandwidth[0], figures->bandwidth[1]);
    found->too_slow += bandwidth < min_bandwidth;
    if (bandwidth < fmax(SLOW_SHARE * found->usual_bandwidth, min_bandwidth))
        return VERDICT_SLOW;
    double limit =
        fmax(LATENCY_FACTOR * found->usual_latency, found->usual_latency + LATENCY_MARGIN);
    return figures->latency > limit ? VERDICT_HIGH_LATENCY : VERDICT_OK;
}

/* An endpoint is blamed for its best verdict, if it has that twice and some pair has a better. */
static bool set_blame(findings *found)
{
    int *pair_counts = calloc(found->endpoints, sizeof *pair_counts);
    found->blame = calloc(found->endpoints, sizeof *found->blame);
    if (!pair_counts || !found->blame) {
        free(pair_counts);
        return false;
    }
    verdict best = VERDICT_LOST;
    for (int i = 0; i < found->pair_count; i++) {
        const pair_finding *pair = &found->pairs[i];
        best = pair->verdict < best ? pair->verdict : best;
        for (int side = 0; side < 2 && pair->verdict != VERDICT_LOST; side++) {
            int end = pair->ends[side];
            if (pair_counts[end] == 0 || pair->verdict < found->blame[end]) {
                found->blame[end] = pair->verdict;
                pair_counts[end] = 0;
            }
            pair_counts[end] += pair->verdict == found->blame[end];
        }
    }
    for (int end = 0; end < found->endpoints; end++)
        if (pair_counts[end] < 2 || found->blame[end] == best)
            found->blame[end] = VERDICT_OK;
    free(pair_counts);
    return true;
}

bool judge(findings *found, double min_bandwidth)
{
    if (!find_usual_figures(found))
        return false;
    for (int i = 0; i < found->pair_count; i++) {
        pair_finding *pair = &found->pairs[i];
        if (pair->figures.measured)
            pair->verdict = judge_figures(found, &pair->figures, min_bandwidth);
        found->counts[pair->verdict]++;
    }
    return set_blame(found);
}

bool is_explained(const findings *found, const pair_finding *pair)
{
    return found->blame[pair->ends[0]] >= pair->verdict ||
           found->blame[pair->ends[1]] >= pair->verdict;
}

void findings_release(findings *found)
{
    for (int i = 0; i < found->pair_count; i++)
        free(found->pairs[i].cause);
    free(found->pairs);
    free(found->blame);
}
