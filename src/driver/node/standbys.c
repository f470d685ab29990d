/* Which tasks stand by: those least likely to be lost together. */
#include "driver/node/private.h"

#include <string.h>

static int closeness(const gc_process *a, const gc_process *b)
{
    if (strcmp(a->contact.host, b->contact.host) != 0)
        return 0;
    return 16 + 4 * (a->launcher == b->launcher) + (a->host == b->host);
}

/* Lower is better: far from the chosen, then with the state, then connected. -1 will not do. */
static int rate(const gc_node *node, const gc_view *chosen, gc_task_id id)
{
    const gc_replica *replica = node->replica;
    const gc_process *process = gc_replica_process(replica, id);
    const gc_peer *peer = gc_peer_of(node, id);
    if (process->standing != GC_STANDING_PRESENT || peer->condemned || peer->refused ||
        gc_job_task_state(replica->job, id) != GC_TASK_RUNNING || gc_view_find(chosen, id) >= 0)
        return -1;
    int sum = 0;
    for (int i = 0; i < chosen->count; i++)
        sum += closeness(process, gc_replica_process(replica, chosen->replicas[i]));
    /* Task 0 often shares the first driver's process. */
    bool is_suspect = id == 0 && node->self == GC_FIRST_DRIVER;
    return 8 * sum + 4 * is_suspect + 2 * (gc_view_find(&replica->view, id) < 0) + !peer->follows;
}

gc_view gc_standbys_choose(const gc_node *node)
{
    gc_view chosen = {.count = 1, .replicas = {node->self}};
    while (chosen.count < GC_MAX_REPLICAS) {
        gc_task_id best = -1;
        int best_rating = 0;
        for (gc_task_id id = 0; id < gc_replica_end(node->replica); id++) {
            int rating = rate(node, &chosen, id);
            if (rating >= 0 && (best < 0 || rating < best_rating)) {
                best = id;
                best_rating = rating;
            }
        }
        if (best < 0)
            break;
        chosen.replicas[chosen.count++] = best;
    }
    return chosen;
}
