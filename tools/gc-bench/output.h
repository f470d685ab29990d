/* What gc-bench's reports share. */
#ifndef GC_BENCH_OUTPUT_H
#define GC_BENCH_OUTPUT_H

#include <gc/status.h>

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

/* Prints `report` and frees it. Only a lack of memory makes it NULL, or not whole. */
static inline gc_status output_json(json_t *report, bool is_whole)
{
    bool prints = report && is_whole;
    if (prints) {
        json_dumpf(report, stdout, JSON_REAL_PRECISION(6));
        putchar('\n');
    }
    json_decref(report);
    return prints ? GC_OK : gc_set_error(GC_ERR_NOMEM, "out of memory");
}

static inline gc_status output_flush(void)
{
    if (fflush(stdout) || ferror(stdout))
        return gc_set_error(GC_ERR_IO, "cannot write to standard output");
    return GC_OK;
}

#endif
