/* The check's report, on standard output. */
#ifndef GC_BENCH_REPORT_H
#define GC_BENCH_REPORT_H

#include "census.h"
#include "verdicts.h"

/* The hosts, which are known before the rounds begin; and then the pairs and the summary. */
void report_hosts(const census *taken);
void report_pairs(const census *taken, const findings *found);

/* All of that, as one object. */
gc_status report_json(const census *taken, const findings *found, bool passed);

#endif
