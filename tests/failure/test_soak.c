/*
 * Usage: test.failure.soak [BLOWS [SEED]]
 * Kills, freezes, dismisses and replaces workers at random, and resets their connections. Under
 * tests/support/with-hosts it spreads them over three hosts, and cuts those off too.
 */
#include "failure/network.h"
#include "failure/soak_slots.h"
#include "failure/stage.h"

#include "operators/kind.h"

#define HEARTBEAT 1.0

enum {
    HOSTS = 3,
    REIGN = 100 /* Blows for which one worker is spared, so that the state survives. */
};

static long blows = 60;
static bool across_hosts;
static int elder;
static struct {
    int joins, kills, leaves, freezes, long_freezes, cuts, resets;
} tally;

static void reset_own_connections(int number)
{
    (void)number;
    network_reset_own_connections();
    board->resets_ended++;
}

static void run_worker(int slot)
{
    if (across_hosts)
        network_enter(slot % HOSTS);
    soak_work(board, slot);
}

static void hire(int slot)
{
    board->slots[slot] = (soak_slot){0};
    stage_spawn(slot, run_worker);
    tally.joins++;
    /* In an emulated machine, nearly every blow would otherwise hit a worker that is starting. */
    if (getenv("TEST_SLOW_START") && draw(4))
        takes_steps(slot);
}

/* Steps that it takes once it is spared prove that it was not evicted before. */
static void crown(int heir)
{
    if (board->slots[heir].told_to_leave || board->slots[heir].cut_off || !takes_steps(heir))
        return;
    stage->spared[heir] = board->slots[heir].task;
    if (takes_steps(heir) && heir != elder) {
        stage_forsake(elder);
        elder = heir;
    }
}

static void kill_worker(int slot)
{
    kill_slot(slot);
    tally.kills++;
}

static void freeze_worker(int slot, bool until_evicted)
{
    stage_freeze(stage->tasks[slot]);
    pause_for(until_evicted ? HEARTBEAT * (0.8 + 0.1 * draw(4)) : 0.001 * draw(30));
    int other = draw(board->slot_count);
    if (other != elder && other != slot && is_alive(other) && draw(2))
        kill_worker(other);
    kill(stage->tasks[slot], SIGCONT);
    tally.freezes++;
    tally.long_freezes += until_evicted;
}

static void cut_host(int host)
{
    for (int slot = host; slot < board->slot_count; slot += HOSTS)
        board->slots[slot].cut_off = true;
    network_cut(host, -1);
    check(takes_steps(elder));
    network_mend(host);
    tally.cuts++;
}

static void reset_connections(int slot)
{
    board->resets_begun++;
    if (across_hosts && draw(2)) {
        network_reject(slot % HOSTS);
        pause_for(0.001 * draw(20));
        network_mend(slot % HOSTS);
    } else if (is_alive(slot)) {
        await_reset_by(slot);
    }
    board->resets_ended = board->resets_begun;
    tally.resets++;
}

static void strike(long blow)
{
    int slot = (elder + 1 + draw(board->slot_count - 1)) % board->slot_count, choice = draw(12);
    if (!is_alive(slot)) {
        hire(slot);
        pause_for(0.001 * draw(8));
    }
    if (blow % 30 == 25 && across_hosts) {
        cut_host((elder + 1 + draw(HOSTS - 1)) % HOSTS);
    } else if (blow % 30 == 10 || choice < 3) {
        freeze_worker(slot, blow % 30 == 10);
    } else if (choice == 3) {
        board->slots[slot].told_to_leave = true;
        tally.leaves++;
    } else if (choice >= 10) {
        reset_connections(draw(2) ? slot : elder);
    } else {
        kill_worker(slot);
    }
}

static bool has_taken_every_path(void)
{
    for (gc_kind kind = GC_BROADCAST; kind <= GC_ALLTOALL; kind++) {
        bool pulls = !across_hosts && kind != GC_REDUCE && kind != GC_GATHER;
        bool is_staged = across_hosts && kind != GC_GATHER && kind != GC_SCATTER;
        if ((pulls && !board->paths.pulled[kind].finished) ||
            (is_staged && !board->paths.staged[kind].finished))
            return false;
    }
    return true;
}

/*
 * Under blows, only chance gives an epoch long enough to pull, or hosts of equal size. So the job
 * first has both, until it has taken every path. The counts then start again.
 */
static void take_every_path(void)
{
    double deadline = seconds_on(CLOCK_MONOTONIC) + 60;
    while (!has_taken_every_path()) {
        check(seconds_on(CLOCK_MONOTONIC) < deadline);
        for (int slot = 0; slot < 2 * HOSTS; slot++)
            if (!is_alive(slot))
                hire(slot);
        check(takes_steps(elder));
    }
    for (gc_kind kind = GC_BARRIER; kind <= GC_ALLTOALL; kind++)
        board->paths.pulled[kind].finished = board->paths.staged[kind].finished = 0;
}

static void print_paths(const char *name, const soak_path *by_kind)
{
    for (gc_kind kind = GC_BARRIER; kind <= GC_ALLTOALL; kind++)
        if (by_kind[kind].finished || by_kind[kind].failed)
            print_message("%s %s: %ld finished, %ld failed\n", name, gc_kind_name(kind),
                          (long)by_kind[kind].finished, (long)by_kind[kind].failed);
}

static void the_job_survives_random_blows(void **state)
{
    (void)state;
    /* Enough that a host still has several ranks while some are being replaced. */
    open_board(across_hosts ? SOAK_SLOTS : 6);
    if (across_hosts && !network_can_cut())
        skip();
    if (across_hosts)
        network_prepare(HOSTS);
    stage_open((stage_plan){.size = 1,
                            .elastic = true,
                            .heartbeat_timeout = HEARTBEAT,
                            .listen = across_hosts ? network_switch() : NULL});
    sigaction(SIGUSR1,
              &(struct sigaction){.sa_handler = reset_own_connections, .sa_flags = SA_RESTART},
              NULL);
    int held = count_descriptors(stage->driver);
    hire(elder);
    check(takes_steps(elder));
    if (!stage_uses_fabric())
        take_every_path();

    for (long blow = 0; blow < blows; blow++) {
        for (int slot = 0; slot < board->slot_count; slot++)
            if (!is_alive(slot) && draw(2))
                hire(slot);
        int heir = draw(board->slot_count);
        if (blow % REIGN == REIGN / 3)
            crown(heir);
        /* Half of the blows fall in the recovery from the last. */
        if (draw(2))
            check(takes_steps(elder));
        pause_for(0.0001 * draw(40));
        strike(blow);
    }

    check(takes_steps(elder));
    dismiss_all();
    for (int tries = 0; count_descriptors(stage->driver) != held; pause_for(0.01))
        check(tries++ < 2000);
    stage_close();
    print_message("%d kills, %d freezes (%d of about the heartbeat timeout), %d cuts, %d resets, "
                  "%d leaves and %d joins, over %ld epochs, %ld steps and %ld messages\n",
                  tally.kills, tally.freezes, tally.long_freezes, tally.cuts, tally.resets,
                  tally.leaves, tally.joins, (long)board->epoch, (long)board->step,
                  (long)board->messages);
    print_message("%ld rounds on mapped buffers, %ld on mixed ones, and %ld with several ranks on "
                  "one of several hosts\n",
                  (long)board->mapped_rounds, (long)board->mixed_rounds,
                  (long)board->layered_rounds);
    print_paths("pulled", board->paths.pulled);
    print_paths("staged", board->paths.staged);
    check(board->epoch > blows / 4 && board->messages > board->step / 2);
    check(board->mapped_rounds && board->mixed_rounds && (board->layered_rounds || !across_hosts));
}

int main(int argc, char **argv)
{
    if (argc > 1)
        blows = strtol(argv[1], NULL, 10);
    if (argc > 2)
        random_state[2] = (unsigned short)strtol(argv[2], NULL, 10);
    across_hosts = getenv("TEST_SWITCH_ADDRESS");
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_job_survives_random_blows)};
    return cmocka_run_group_tests(tests, stage_setup, NULL);
}
