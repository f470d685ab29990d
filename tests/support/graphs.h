/* Small seeded graphs, and their minimum vertex covers by brute force. */
#ifndef GC_TESTS_GRAPHS_H
#define GC_TESTS_GRAPHS_H

#include "base/hash.h"
#include "topology/cover.h"

/* Joins each pair with a chance of `percent`. Returns how many edges that makes. */
static inline int draw_graph(uint64_t seed, int size, int percent, gc_edge *edges)
{
    int count = 0;
    for (int high = 0; high < size; high++) {
        for (int low = 0; low < high; low++) {
            gc_edge edge = {{low, high}};
            if ((int)(gc_hash(&edge, sizeof edge, seed) % 100) < percent)
                edges[count++] = edge;
        }
    }
    return count;
}

/* A bit for each vertex. Of the smallest covers, it is the one that spares the lowest vertices. */
static inline uint32_t cover_by_brute_force(int size, const gc_edge *edges, int count)
{
    uint32_t best = (1u << size) - 1;
    for (uint32_t set = 0; set < 1u << size; set++) {
        int excess = __builtin_popcount(set) - __builtin_popcount(best), covered = 0;
        uint32_t differing = set ^ best;
        if (excess > 0 || (excess == 0 && set & differing & -differing))
            continue;
        while (covered < count &&
               set & (1u << edges[covered].ends[0] | 1u << edges[covered].ends[1]))
            covered++;
        best = covered == count ? set : best;
    }
    return best;
}

#endif
