#ifndef GC_EXAMPLES_OPTIONS_H
#define GC_EXAMPLES_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct options {
    const char *data;
    const char *save;
    double epochs;
    double rate;
    size_t batch;
    uint64_t seed;
    bool gpu, quantise;
} options;

/* Overwrites what the command line gives, or exits. */
void parse_options(int argc, char **argv, const char *summary, options *chosen);

#endif
