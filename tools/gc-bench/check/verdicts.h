/* What was found of each pair, and the rules that judge it. docs/benchmarking.md states them. */
#ifndef GC_BENCH_VERDICTS_H
#define GC_BENCH_VERDICTS_H

#include <stdbool.h>

/* From good to bad. */
typedef enum verdict {
    VERDICT_OK,
    VERDICT_HIGH_LATENCY,
    VERDICT_SLOW,
    VERDICT_UNREACHABLE,
    VERDICT_LOST, /* A task ended before the pair was measured. */
    VERDICT_COUNT
} verdict;

typedef struct pair_figures {
    bool connects[2]; /* Each end, to the other. */
    bool measured;
    double latency;      /* Seconds, one way. */
    double bandwidth[2]; /* Bytes a second, from each end to the other. */
} pair_figures;

typedef struct pair_finding {
    int ends[2]; /* Endpoints. */
    pair_figures figures;
    verdict verdict;
    char *cause; /* The library's error, or NULL. Owned. */
} pair_finding;

typedef struct findings {
    int hosts, endpoints, pair_count;
    pair_finding *pairs;

    /* Set by judge(). */
    double usual_latency, usual_bandwidth; /* 0 if nothing was measured. */
    int too_slow;                          /* Pairs under `min_bandwidth`. */
    int counts[VERDICT_COUNT];
    verdict *blame; /* For each endpoint, what it is to blame for, or VERDICT_OK. Owned. */
} findings;

/* Gives each measured pair its verdict, and sets the blame. False if memory ran out. */
bool judge(findings *found, double min_bandwidth);

/* Whether the blame of one of its ends covers the pair's verdict. */
bool is_explained(const findings *found, const pair_finding *pair);

void findings_release(findings *found);

#endif
