/* How a group's ranks fall into hosts. */
#ifndef GC_TOPOLOGY_LAYOUT_H
#define GC_TOPOLOGY_LAYOUT_H

#include <gc/status.h>

typedef struct gc_layout {
    int size;
    int host_count;
    int fewest_on_a_host, most_on_a_host;
    int *host_of;  /* By rank. Hosts are numbered in the order of their lowest ranks. */
    int *index_of; /* By rank: its place among its host's ranks. */
    int *first;    /* By host, and one more: where its ranks start in `ranks`. */
    int *ranks;    /* Host by host, each ascending. */
} gc_layout;

/*
 * `hosts` holds a small number, 0 or more, for each rank. With `adjacent`, only a run of
 * neighbouring ranks counts as one host, which is what a non-commutative function needs.
 */
gc_status gc_layout_init(gc_layout *layout, const int *hosts, int size, bool adjacent);
void gc_layout_release(gc_layout *layout);

static inline int gc_layout_host_size(const gc_layout *layout, int host)
{
    return layout->first[host + 1] - layout->first[host];
}

static inline const int *gc_layout_host_ranks(const gc_layout *layout, int host)
{
    return layout->ranks + layout->first[host];
}

/* Whether the reduction order has one level only: one host, or a host for each rank. */
static inline bool gc_layout_is_flat(const gc_layout *layout)
{
    return layout->host_count == 1 || layout->host_count == layout->size;
}

#endif
