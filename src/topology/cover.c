/* What a minimum cover leaves out is a maximum independent set, which is what this looks for. */
#include "topology/cover.h"

#include "base/error.h"

#include <stdint.h>
#include <stdlib.h>

enum {
    MOST_SEARCHED = 64,     /* Vertices, one for each bit of a set. */
    STEPS_PER_VERTEX = 4096 /* A search of n vertices takes fewer than 8 * 1.39^n steps. */
};

typedef struct vertex {
    int *neighbours;
    int degree;
    int open_degree; /* Neighbours that are not decided. */
    int index;       /* In its component. */
    bool visited, decided;
} vertex;

typedef struct component {
    vertex *vertices; /* Of the whole graph, as is `covering`. */
    bool *covering;
    int *members; /* Ascending. */
    int size;
} component;

typedef struct search {
    uint64_t neighbours[MOST_SEARCHED];
    int steps_left; /* Below 0, the results mean nothing. */
} search;

static uint64_t bit(int index)
{
    return UINT64_C(1) << index;
}

/* The size of the largest independent set within `open`. */
static int count_independent(search *self, uint64_t open)
{
    if (!open || --self->steps_left < 0)
        return 0;
    int least = 0, most = 0, least_degree = MOST_SEARCHED, most_degree = -1;
    for (uint64_t rest = open; rest; rest &= rest - 1) {
        int each = __builtin_ctzll(rest);
        int degree = __builtin_popcountll(self->neighbours[each] & open);
        if (degree < least_degree) {
            least = each;
            least_degree = degree;
        }
        if (degree > most_degree) {
            most = each;
            most_degree = degree;
        }
    }
    /* Some largest set has any given leaf, or any given vertex of a cycle. */
    if (least_degree <= 1 || most_degree == 2)
        return 1 + count_independent(self, open & ~bit(least) & ~self->neighbours[least]);
    int with = 1 + count_independent(self, open & ~bit(most) & ~self->neighbours[most]);
    int without = count_independent(self, open & ~bit(most));
    return with > without ? with : without;
}

/* Returns false if the component is too hard. */
static bool cover_exactly(const component *part)
{
    if (part->size > MOST_SEARCHED)
        return false;
    search self = {.steps_left = STEPS_PER_VERTEX * part->size};
    uint64_t open = 0;
    for (int i = 0; i < part->size; i++) {
        const vertex *each = &part->vertices[part->members[i]];
        open |= bit(i);
        for (int k = 0; k < each->degree; k++)
            self.neighbours[i] |= bit(part->vertices[each->neighbours[k]].index);
    }
    int wanted = count_independent(&self, open);
    for (int i = 0; i < part->size; i++) {
        uint64_t rest = open & ~bit(i) & ~self.neighbours[i];
        bool left_out = open & bit(i) && 1 + count_independent(&self, rest) == wanted;
        part->covering[part->members[i]] = !left_out;
        open = left_out ? rest : open & ~bit(i);
        wanted -= left_out;
    }
    return self.steps_left >= 0;
}

static void decide(const component *part, int number, bool covering)
{
    vertex *own = &part->vertices[number];
    own->decided = true;
    part->covering[number] = covering;
    for (int k = 0; k < own->degree; k++)
        part->vertices[own->neighbours[k]].open_degree--;
}

/* Leaves out a vertex with the fewest undecided neighbours and takes those, until none is left. */
static void cover_greedily(const component *part)
{
    for (;;) {
        int best = -1;
        for (int i = 0; i < part->size; i++) {
            const vertex *each = &part->vertices[part->members[i]];
            if (each->decided)
                continue;
            if (each->open_degree == 0)
                decide(part, part->members[i], false);
            else if (best < 0 || each->open_degree < part->vertices[best].open_degree)
                best = part->members[i];
        }
        if (best < 0)
            return;
        decide(part, best, false);
        const vertex *chosen = &part->vertices[best];
        for (int k = 0; k < chosen->degree; k++)
            if (!part->vertices[chosen->neighbours[k]].decided)
                decide(part, chosen->neighbours[k], true);
    }
}

static int compare_numbers(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

static void find_component(component *part, int first)
{
    part->members[0] = first;
    part->size = 1;
    part->vertices[first].visited = true;
    for (int i = 0; i < part->size; i++) {
        const vertex *each = &part->vertices[part->members[i]];
        for (int k = 0; k < each->degree; k++) {
            vertex *next = &part->vertices[each->neighbours[k]];
            if (!next->visited)
                part->members[part->size++] = each->neighbours[k];
            next->visited = true;
        }
    }
    qsort(part->members, part->size, sizeof *part->members, compare_numbers);
    for (int i = 0; i < part->size; i++)
        part->vertices[part->members[i]].index = i;
}

static void link_vertices(vertex *vertices, int vertex_count, const gc_edge *edges, int edge_count,
                          int *room)
{
    for (int i = 0; i < edge_count; i++)
        for (int end = 0; end < 2; end++)
            vertices[edges[i].ends[end]].open_degree++;
    for (int i = 0; i < vertex_count; room += vertices[i++].open_degree)
        vertices[i].neighbours = room;
    for (int i = 0; i < edge_count; i++) {
        for (int end = 0; end < 2; end++) {
            vertex *own = &vertices[edges[i].ends[end]];
            own->neighbours[own->degree++] = edges[i].ends[!end];
        }
    }
}

gc_status gc_vertex_cover(int vertex_count, const gc_edge *edges, int edge_count, bool *covering)
{
    if (vertex_count <= 0)
        return GC_OK;
    vertex *vertices = calloc(vertex_count, sizeof *vertices);
    int *numbers = calloc(vertex_count + 2 * (size_t)edge_count, sizeof *numbers);
    gc_status status = vertices && numbers ? GC_OK : gc_fail_memory();
    if (vertices && numbers) {
        link_vertices(vertices, vertex_count, edges, edge_count, numbers + vertex_count);
        component part = {.vertices = vertices, .members = numbers};
        part.covering = covering;
        for (int first = 0; first < vertex_count; first++) {
            if (vertices[first].visited)
                continue;
            find_component(&part, first);
            if (!cover_exactly(&part))
                cover_greedily(&part);
        }
    }
    free(vertices);
    free(numbers);
    return status;
}
