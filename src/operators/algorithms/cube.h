/*
 * A level as the corners of a hypercube, whose round d pairs corners that differ in bit d: exactly
 * the canonical order. Where the size is no power of two, a missing corner starts with no data,
 * and the member half a cube below stands in for it. No member then does more than double work.
 */
#ifndef GC_OPERATORS_ALGORITHMS_CUBE_H
#define GC_OPERATORS_ALGORITHMS_CUBE_H

#include "operators/algorithms/hierarchy.h"

typedef struct gc_cube {
    const gc_level *level;
    int corners;
    int roles;     /* How many corners this member holds: 1 or 2. */
    int corner[2]; /* Its own, then the missing one. */
} gc_cube;

static inline gc_cube gc_cube_of(const gc_level *level)
{
    int corners = 1;
    while (corners < level->size)
        corners *= 2;
    int twin = level->index + corners / 2;
    return (gc_cube){
        level, corners, twin >= level->size && twin < corners ? 2 : 1, {level->index, twin}};
}

/* The rank that holds `corner`. */
static inline int gc_cube_rank(const gc_cube *cube, int corner)
{
    return gc_level_rank(cube->level,
                         corner < cube->level->size ? corner : corner - cube->corners / 2);
}

/* Whether `corner` has data when the round of `distance` starts. */
static inline bool gc_cube_has_data(const gc_cube *cube, int corner, int distance)
{
    return (corner & -distance) < cube->level->size;
}

/* In the last round a member that holds two corners is its own partner. */
static inline bool gc_cube_is_own_partner(const gc_cube *cube, int distance)
{
    return cube->roles == 2 && distance == cube->corners / 2;
}

#endif
