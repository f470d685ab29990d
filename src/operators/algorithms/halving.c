/*
 * Recursive halving: each round, partners swap halves of what they hold and reduce one. The
 * nearest pair goes first, as the canonical order demands, so a corner ends with the slice whose
 * number is its own with the bits reversed. A reduce or allreduce then retraces the rounds to
 * gather.
 */
#include "operators/algorithms/algorithms.h"
#include "operators/algorithms/cube.h"

static int reversed(const gc_cube *cube, int number)
{
    int result = 0;
    for (int bit = 1; bit < cube->corners; bit *= 2)
        result = 2 * result + ((number & bit) != 0);
    return result;
}

/* The elements that `corner` keeps after the round of `distance`. `bounds` delimits the slices. */
static gc_span kept(const gc_cube *cube, const size_t *bounds, int corner, int distance)
{
    int first = reversed(cube, corner & (2 * distance - 1));
    int end = first + cube->corners / (2 * distance);
    return (gc_span){bounds[first], bounds[end] - bounds[first]};
}

typedef struct holding {
    const char *partial; /* NULL while the corner has no data. */
    size_t first;        /* The element that `partial` starts with. */
} holding;

static const char *held_at(const gc_schedule *schedule, holding held, size_t element)
{
    size_t offset = (element - held.first) * schedule->call->reducer.partial_size;
    return held.partial ? held.partial + offset : NULL;
}

/* Returns this member's slice, reduced. A missing corner's slice must be empty. */
static const char *halve(gc_schedule *schedule, const gc_cube *cube, const size_t *bounds,
                         const char *partial)
{
    size_t partial_size = schedule->call->reducer.partial_size;
    holding held[2] = {{partial, 0}};
    for (int distance = 1; distance < cube->corners; distance *= 2) {
        if (gc_cube_is_own_partner(cube, distance)) {
            gc_span own = kept(cube, bounds, cube->corner[0], distance);
            char *both = gc_schedule_scratch(schedule, own.size * partial_size);
            gc_schedule_combine(schedule, held_at(schedule, held[0], own.offset),
                                held_at(schedule, held[1], own.offset), both, own.size);
            return both;
        }
        for (int role = 0; role < cube->roles; role++) {
            int own = cube->corner[role];
            gc_span theirs = kept(cube, bounds, own ^ distance, distance);
            if (gc_cube_has_data(cube, own, distance))
                gc_schedule_send(
                    schedule, gc_cube_rank(cube, own ^ distance), GC_PHASE_REDUCE + own,
                    held_at(schedule, held[role], theirs.offset), theirs.size * partial_size);
        }
        for (int role = 0; role < cube->roles; role++) {
            int own = cube->corner[role], other = own ^ distance;
            gc_span span = kept(cube, bounds, own, distance);
            held[role] = (holding){held_at(schedule, held[role], span.offset), span.offset};
            if (gc_cube_has_data(cube, other, distance))
                held[role].partial = gc_steps_recv_reduce(
                    schedule, gc_cube_rank(cube, other), GC_PHASE_REDUCE + other,
                    held[role].partial, own < other, span.size);
        }
    }
    return held[0].partial;
}

/* In a cube with corners missing, the lower half takes all the slices, and passes them up. */
static int count_owners(const gc_cube *cube, const gc_level *leaders)
{
    return leaders->size == cube->corners ? cube->corners : cube->corners / 2;
}

static size_t *cut_slices(gc_schedule *schedule, const gc_cube *cube, int owners, size_t count)
{
    int spacing = cube->corners / owners;
    size_t *bounds = gc_schedule_scratch(schedule, (cube->corners + 1) * sizeof *bounds);
    for (int slice = 0; bounds && slice <= cube->corners; slice++)
        bounds[slice] = count * ((slice + spacing - 1) / spacing) / owners;
    return bounds;
}

/* Fills `part.recv` on every leader, or with `to_all` false only on the root. */
static void halve_and_gather(gc_schedule *schedule, const gc_level *leaders, const char *partial,
                             gc_part part, bool to_all)
{
    gc_cube cube = gc_cube_of(leaders);
    size_t element_size = schedule->call->element_size;
    int owners = count_owners(&cube, leaders), own = leaders->index;
    const size_t *bounds = cut_slices(schedule, &cube, owners, part.count);
    if (!bounds)
        return;

    partial = halve(schedule, &cube, bounds, partial);
    if (own >= owners) {
        if (to_all || own == leaders->root)
            gc_schedule_recv(schedule, gc_level_rank(leaders, own - owners), GC_PHASE_DISTRIBUTE,
                             part.recv, part.size);
        return;
    }
    int slice = reversed(&cube, own);
    gc_schedule_finish(schedule, partial, part.recv + bounds[slice] * element_size,
                       bounds[slice + 1] - bounds[slice]);
    for (int distance = owners / 2; distance >= 1; distance /= 2) {
        int peer = gc_level_rank(leaders, own ^ distance);
        gc_span out = kept(&cube, bounds, own, distance);
        gc_span in = kept(&cube, bounds, own ^ distance, distance);
        bool hands_over = !to_all && (own ^ leaders->root) & distance;
        if (to_all || hands_over)
            gc_schedule_send(schedule, peer, GC_PHASE_DISTRIBUTE,
                             part.recv + out.offset * element_size, out.size * element_size);
        if (hands_over)
            return;
        gc_schedule_recv(schedule, peer, GC_PHASE_DISTRIBUTE, part.recv + in.offset * element_size,
                         in.size * element_size);
    }
    if (to_all ? own + owners < leaders->size : own != leaders->root)
        gc_schedule_send(schedule, gc_level_rank(leaders, own + owners), GC_PHASE_DISTRIBUTE,
                         part.recv, part.size);
}

static void halve_and_allgather(gc_schedule *schedule, const gc_level *leaders, const char *partial,
                                gc_part part)
{
    halve_and_gather(schedule, leaders, partial, part, true);
}

void gc_halving_allreduce(gc_schedule *schedule)
{
    gc_steps_allreduce(schedule, halve_and_allgather);
}

void gc_halving_reduce(gc_schedule *schedule)
{
    gc_level host = gc_level_of_host(schedule->call), leaders = gc_level_of_leaders(schedule->call);
    gc_part part = gc_part_of(schedule);
    const char *partial = gc_steps_widen(schedule, part.send, part.count);
    if (!gc_steps_reduce(schedule, &host, GC_PHASE_TO_LEADER, &partial, part.count))
        return;
    if (leaders.index != leaders.root && !(part.recv = gc_schedule_scratch(schedule, part.size)))
        return;
    halve_and_gather(schedule, &leaders, partial, part, false);
}

/* Blocks are packed so that each leader's slice is just its own host's. */
void gc_halving_reduce_scatter(gc_schedule *schedule)
{
    const gc_call *call = schedule->call;
    gc_level host = gc_level_of_host(call), leaders = gc_level_of_leaders(call);
    gc_cube cube = gc_cube_of(&leaders);
    int *order = gc_schedule_scratch(schedule, call->size * sizeof *order);
    size_t *bounds = gc_schedule_scratch(schedule, (cube.corners + 1) * sizeof *bounds);
    if (!order || !bounds)
        return;
    int placed = 0, own_first = 0;
    for (int slice = 0; slice < cube.corners; slice++) {
        int index = reversed(&cube, slice);
        bounds[slice] = placed;
        if (index == leaders.index)
            own_first = placed;
        if (index < leaders.size)
            for (int i = gc_level_host_start(&leaders, index);
                 i < gc_level_host_start(&leaders, index + 1); i++)
                order[placed++] = call->layout->ranks[i];
    }
    bounds[cube.corners] = placed;

    size_t *starts;
    const char *partial = gc_steps_pack_blocks(schedule, order, &starts);
    if (!partial)
        return;
    for (int slice = 0; slice <= cube.corners; slice++)
        bounds[slice] = starts[bounds[slice]];
    if (gc_steps_reduce(schedule, &host, GC_PHASE_TO_LEADER, &partial, starts[call->size]))
        gc_steps_scatter_blocks(schedule, order, starts, own_first, own_first + host.size,
                                halve(schedule, &cube, bounds, partial));
    else
        gc_steps_recv_block(schedule, gc_level_rank(&host, host.root));
}
