/* Crashes, pauses, partitions and resets. */
#include "driver/cluster.h"

static gc_time heal_at;

static process *find_leader(void)
{
    process *latest = NULL;
    for_each_process (each)
        if (each->node.leader && each->node.leader->established &&
            (!latest || each->released > latest->released))
            latest = each;
    return latest;
}

static bool has_lease(const process *self)
{
    gc_time lease =
        self->node.leader ? gc_exclusion_lease(&self->node) : self->node.follower->lease;
    return lease - self->clock.monotonic > HEARTBEAT_TIMEOUT / 2;
}

/* The bars of a lost ballot are lifted with the next heartbeat. */
static bool bars_a_replica(const process *self, const gc_view *view)
{
    for (int i = 0; self->node.follower && i < view->count; i++)
        if (gc_follower_bars(&self->node, view->replicas[i]))
            return true;
    return false;
}

/* The last fault is over, and its outcome is settled everywhere. */
bool cluster_is_calm(void)
{
    const process *leader = find_leader();
    if (!leader || heal_at || leader->node.leader->balloting)
        return false;
    const gc_replica *replica = leader->node.replica;
    if (replica->outdated || leader->released < replica->fence)
        return false;
    for_each_process (each) {
        bool present = gc_replica_standing(replica, each->id) == GC_STANDING_PRESENT;
        if (each->life == JOINING || present != (each->life == SERVING))
            return false;
        if (present &&
            (is_paused(each) || !has_lease(each) || bars_a_replica(each, &replica->view) ||
             (each != leader && !gc_peer_of(&leader->node, each->id)->follows)))
            return false;
        if (present && each->id >= 0 && run.tasks[each->id].announced == GC_TASK_UNKNOWN)
            return false;
    }
    return true;
}

static unsigned choose_victims(void)
{
    const process *leader = find_leader();
    unsigned victims = leader && draw(2) ? bit_of(leader) : 1u << draw(MOST_PROCESSES);
    int odds = draw(3) ? 12 : 2;
    unsigned alive = 0, pair = bit_of(process_of(GC_FIRST_DRIVER)) | bit_of(process_of(0));
    for_each_process (each) {
        victims |= draw(odds) == 0 ? bit_of(each) : 0;
        alive |= each->life == JOINING || each->life == SERVING ? bit_of(each) : 0;
    }
    return alive & (cluster.hosted && victims & pair ? victims | pair : victims);
}

/* What docs/failures.md promises: a replica is spared, and after silence a majority is too. */
static bool is_survivable(unsigned victims, bool are_silent)
{
    const process *leader = find_leader();
    bool replica_spared = false;
    int lead = !(victims & bit_of(leader));
    for_each_process (each) {
        if (each->life != SERVING)
            continue;
        bool spared = !(victims & bit_of(each));
        replica_spared |= spared && gc_view_find(&leader->node.replica->view, each->id) >= 0;
        lead += each->id < 0 ? 0 : spared ? 2 : -2;
    }
    return replica_spared && (!are_silent || lead > 0);
}

static void afflict(unsigned victims)
{
    for_each_process (each)
        each->afflicted |= (victims & bit_of(each)) != 0;
}

static void crash(unsigned victims)
{
    afflict(victims);
    for_each_process (each)
        if (victims & bit_of(each) && (each->life == JOINING || each->life == SERVING))
            exit_process(each);
    cluster.totals->kills++;
}

static void pause_for(unsigned victims, gc_time duration)
{
    for_each_process (each)
        if (victims & bit_of(each))
            each->paused_until = run.now + duration;
    cluster.totals->pauses++;
}

static void partition(unsigned victims, gc_time duration)
{
    bool whole = cluster.gentle || draw(2);
    for_each_process (each) {
        unsigned other_side = victims & bit_of(each) ? ~victims : victims;
        each->cut_from |= other_side & (whole ? ~0u : (unsigned)draw(1 << MOST_PROCESSES));
    }
    heal_at = run.now + duration;
    cluster.totals->partitions++;
}

static void strike_anyhow(unsigned victims)
{
    gc_time duration = draw(draw(2) ? 60 : 150) * TURN;
    int kind = draw(5);
    if (kind < 2)
        crash(victims);
    else if (kind == 2)
        pause_for(victims, duration);
    else
        partition(victims, duration);
}

/* Makes rival leaders, and lets each reach some of the other's tasks for a while. */
static void disturb_leaders(void)
{
    process *leader = &cluster.processes[draw(MOST_PROCESSES)];
    process *other = &cluster.processes[draw(MOST_PROCESSES)];
    int leaders = 0;
    for_each_process (each)
        if (each->node.leader && draw(++leaders) == 0)
            leader = each;
    if (!leaders || other == leader)
        return;
    if (leaders > 1 && draw(12) == 0) {
        crash(bit_of(leader));
    } else if (draw(leaders > 1 ? 3 : 8) == 0) {
        links_reset_between(leader, other);
    } else if (leader->cut_from & bit_of(other) || draw(2)) {
        leader->cut_from ^= bit_of(other);
        other->cut_from = (other->cut_from & ~bit_of(leader)) |
                          (leader->cut_from & bit_of(other) && draw(4) ? bit_of(leader) : 0);
        heal_at = run.now + 2 * HEARTBEAT_TIMEOUT;
    }
}

static void strike_gently(unsigned victims)
{
    int kind = draw(8);
    for_each_process (each)
        each->afflicted = false;
    gc_time brief = draw(3 * HEARTBEAT_TIMEOUT / 4 / TURN - 8) * TURN;
    gc_time lasting = HEARTBEAT_TIMEOUT / 2 + draw(2 * HEARTBEAT_TIMEOUT / TURN) * TURN;
    if (kind == 0) {
        pause_for(~0u, lasting); /* The whole job is suspended. */
    } else if (kind == 1) {
        pause_for(victims, brief);
    } else if (!is_survivable(victims, kind < 4)) {
        return;
    } else if (kind < 4) {
        afflict(victims);
        (kind == 2 ? pause_for : partition)(victims, lasting);
    } else {
        crash(victims);
    }
    cluster.totals->survived++;
}

/* A reset could then hand it the deciding vote, and cost a task that the fault had spared. */
static bool may_have_rival(void)
{
    for_each_process (each)
        if (each->afflicted && each->life == SERVING)
            return true;
    return false;
}

void faults_clear(void)
{
    heal_at = 0;
    for_each_process (each)
        each->cut_from = 0;
}

void faults_take_turn(bool may_strike)
{
    if (heal_at && run.now >= heal_at)
        faults_clear();
    if (may_strike && run.seed % 4 == 0) {
        if (draw(1 + run.seed / 4 % 4) == 0)
            disturb_leaders();
        return;
    }
    if (!may_strike || draw(cluster.gentle ? 10 : 15 << run.seed / 2 % 3) != 0)
        return;
    if (draw(4) == 0 && !(cluster.gentle && may_have_rival())) {
        links_reset_one();
        cluster.totals->resets++;
        return;
    }
    unsigned victims = choose_victims();
    if (victims && !cluster.gentle)
        strike_anyhow(victims);
    else if (victims && cluster_is_calm())
        strike_gently(victims);
}
