/* --profile: one trace that every task adds to, and a table of who held up whom. */
#ifndef GCRUN_PROFILE_H
#define GCRUN_PROFILE_H

#include "output.h"
#include "roster.h"

#include <gc/status.h>

/* Sets GC_PROFILE for the tasks. With `fresh` it empties the file first. */
gc_status profile_begin(const char *file, bool fresh);

/* Reads the trace back, and says how long each task waited and was waited for. */
void profile_report(const char *file, const roster *tasks, output *out);

#endif
