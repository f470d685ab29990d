/* Recursive doubling: log2(n) rounds, each of the whole buffer. For small allreduces. */
#include "operators/algorithms/algorithms.h"
#include "operators/algorithms/cube.h"

static void double_among_leaders(gc_schedule *schedule, const gc_level *leaders,
                                 const char *partial, gc_part part)
{
    const gc_cube cube = gc_cube_of(leaders);
    const int roles = cube.roles == 2 ? 2 : 1; /* Bounded where static analysis sees it. */
    size_t size = part.count * schedule->call->reducer.partial_size;
    const char *held[2] = {partial, NULL};
    for (int distance = 1; distance < cube.corners; distance *= 2) {
        if (gc_cube_is_own_partner(&cube, distance)) {
            char *both = gc_schedule_scratch(schedule, size);
            gc_schedule_combine(schedule, held[0], held[1], both, part.count);
            held[0] = both;
            break;
        }
        for (int role = 0; role < roles; role++) {
            int own = cube.corner[role];
            if (gc_cube_has_data(&cube, own, distance))
                gc_schedule_send(schedule, gc_cube_rank(&cube, own ^ distance),
                                 GC_PHASE_REDUCE + own, held[role], size);
        }
        for (int role = 0; role < roles; role++) {
            int own = cube.corner[role], other = own ^ distance;
            if (gc_cube_has_data(&cube, other, distance))
                held[role] = gc_steps_recv_reduce(schedule, gc_cube_rank(&cube, other),
                                                  GC_PHASE_REDUCE + other, held[role], own < other,
                                                  part.count);
        }
    }
    gc_schedule_finish(schedule, held[0], part.recv, part.count);
}

void gc_doubling_allreduce(gc_schedule *schedule)
{
    gc_steps_allreduce(schedule, double_among_leaders);
}
