/* Vertex covers: the fewest vertices that touch every edge of a graph. */
#ifndef GC_TOPOLOGY_COVER_H
#define GC_TOPOLOGY_COVER_H

#include <gc/status.h>
#include <stdbool.h>

/* Between two different vertices. No edge may be given twice. */
typedef struct gc_edge {
    int ends[2];
} gc_edge;

/*
 * Sets `covering` for each vertex. Of the minimum covers, it is the one that leaves out vertex 0 if
 * any does, then vertex 1, and so on. That holds for each component of up to 24 vertices, and for
 * those of up to 64 that a bounded search solves. Others get a cover with no vertex to spare, which
 * is still minimum for a tree or a complete bipartite graph.
 */
gc_status gc_vertex_cover(int vertex_count, const gc_edge *edges, int edge_count, bool *covering);

#endif
