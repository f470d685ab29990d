/* Runs the rounds, and brings each pair's result to the reporter. */
#ifndef GC_BENCH_SURVEY_H
#define GC_BENCH_SURVEY_H

#include "census.h"
#include "verdicts.h"

/* The tasks that measure call it. The reporter gets the pairs, unjudged, in `found`. */
gc_status survey_run(gc_task *task, const census *taken, double timeout, findings *found);

#endif
