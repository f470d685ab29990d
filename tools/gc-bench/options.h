/* gc-bench's command line. */
#ifndef GC_BENCH_OPTIONS_H
#define GC_BENCH_OPTIONS_H

#include <gc/collective.h>

/* What the sweep needs to know of a collective. */
typedef struct operator_info {
    const char *name;
    gc_kind kind;
    bool reduces;
    bool send_blocks, recv_blocks;  /* That buffer has a block for each rank. */
    bool root_sends, root_receives; /* No other rank does. */
} operator_info;

typedef struct bench_options {
    size_t min_bytes, max_bytes, factor;
    const operator_info *collective;
    gc_type type;
    const gc_op *op;
    int root;
    int iterations, warmup;
    bool in_place;
    bool mapped;
    bool on_gpu;
    bool json;

    bool checks_network;
    double timeout;       /* Seconds. */
    double min_bandwidth; /* Bytes a second, or 0. */
} bench_options;

/* Exits on a bad option, or after --help. */
bench_options parse_options(int argc, char **argv);

#endif
