/*
 * Usage: with-hosts 4 test.failover.soak [FAULTS [SEED]]
 * Kills, freezes, isolates, resets and dismisses workers at random, and replaces them. Every third
 * fault strikes the process that holds the driver. No worker is spared.
 */
#include "failover/leader.h"

#include "failure/network.h"
#include "failure/soak_slots.h"

#include <stdio.h>

#define HEARTBEAT 1.5

enum {
    HOSTS = 4,
    MOST_IN_A_ROW = 3 /* Faults without a recovery between them: fewer than there are replicas. */
};

typedef enum fault {
    KILL,
    LEAVE,
    RESET,
    SHORT_FREEZE,
    LONG_FREEZE,
    ISOLATION,
    FAULT_KINDS
} fault;

static long faults = 18;
static int tally[FAULT_KINDS][2]; /* At another process, and at the driver's. */
static int joins, bystanders;
static bool struck[SOAK_SLOTS]; /* By a fault that may end the worker. */

static void reset_own_connections(int number)
{
    (void)number;
    network_reset_all_connections();
    board->resets_ended++;
}

static void run_worker(int slot)
{
    leader_report_as(slot);
    network_enter(slot % HOSTS);
    soak_work(board, slot);
}

static void hire(int slot)
{
    bystanders += joins >= SOAK_SLOTS && !struck[slot];
    struck[slot] = false;
    board->slots[slot] = (soak_slot){0};
    stage_spawn(slot, run_worker);
    joins++;
}

/* Returns once every slot has a worker that takes steps, from the state that the job had before. */
static void recover(void)
{
    static long step_before;
    for (bool whole = false; !whole;) {
        for (int slot = 0; slot < SOAK_SLOTS; slot++)
            if (!is_alive(slot))
                hire(slot);
        whole = true;
        for (int slot = 0; slot < SOAK_SLOTS; slot++)
            whole &= takes_steps(slot) && !board->slots[slot].told_to_leave;
    }
    for (int slot = 0; slot < SOAK_SLOTS; slot++)
        board->slots[slot].cut_off = struck[slot] = false;
    check(board->step > step_before);
    step_before = board->step;
}

/* It returns as soon as a successor says that it takes over, so that a fault can strike it then. */
static int await_leader(void)
{
    double deadline = seconds_on(CLOCK_MONOTONIC) + 20;
    for (;; pause_for(0.0002)) {
        int slot = leader_slot();
        if (slot != LEADER_APART && is_alive(slot))
            return slot;
        check(seconds_on(CLOCK_MONOTONIC) < deadline);
    }
}

static int draw_follower(void)
{
    int slot = draw(SOAK_SLOTS);
    while (slot == leader_slot() || !is_alive(slot))
        slot = (slot + 1) % SOAK_SLOTS;
    return slot;
}

/* From too short to be noticed to long enough for an exclusion, and sometimes with a death in it.
 */
static void keep_silence(int slot, bool may_kill)
{
    double seconds = HEARTBEAT * 0.1 * (3 + draw(16)), before = seconds * 0.1 * draw(10);
    int other = (slot + 1 + draw(HOSTS - 1)) % HOSTS + HOSTS * draw(2);
    pause_for(before);
    if (draw(3) == 0 && may_kill && is_alive(other)) {
        struck[other] = true;
        kill_slot(other);
    }
    pause_for(seconds - before);
}

/*
 * A driver that comes back just as it condemns the silent may split the others in any way. Then any
 * worker may be on the losing side, and a further death could leave no side a majority.
 */
static void isolate(int host)
{
    bool has_driver = leader_slot() % HOSTS == host;
    for (int slot = 0; slot < SOAK_SLOTS; slot++) {
        struck[slot] = slot % HOSTS == host;
        board->slots[slot].cut_off = struck[slot] || has_driver;
    }
    network_cut(host, -1);
    keep_silence(host, !has_driver);
    network_mend(host);
}

static void inflict(fault kind, int slot)
{
    struck[slot] |= kind != RESET && kind != SHORT_FREEZE;
    switch (kind) {
    case KILL:
        kill_slot(slot);
        break;
    case LEAVE:
        board->slots[slot].told_to_leave = true;
        break;
    case RESET:
        board->resets_begun++;
        await_reset_by(slot);
        board->resets_ended = board->resets_begun;
        break;
    case SHORT_FREEZE:
        stage_freeze(stage->tasks[slot]);
        pause_for(0.001 * draw(30));
        kill(stage->tasks[slot], SIGCONT);
        break;
    case LONG_FREEZE:
        board->slots[slot].cut_off = true;
        stage_freeze(stage->tasks[slot]);
        keep_silence(slot, true);
        kill(stage->tasks[slot], SIGCONT);
        break;
    default:
        isolate(slot % HOSTS);
    }
}

/* Silence takes seconds, so it is rare, but it comes in turn: a short run has both kinds. */
static fault draw_fault(long number)
{
    if (number % 14 == 3)
        return number / 14 % 2 ? LONG_FREEZE : ISOLATION;
    return (fault[]){KILL, KILL, KILL, KILL, LEAVE, RESET, RESET, SHORT_FREEZE}[draw(8)];
}

static void print_tally(void)
{
    static const char *const names[] = {"kills",         "leaves",       "resets",
                                        "short freezes", "long freezes", "isolations"};
    for (fault kind = KILL; kind < FAULT_KINDS; kind++)
        print_message("%d %s, %d of them at the driver\n", tally[kind][0] + tally[kind][1],
                      names[kind], tally[kind][1]);
    print_message("%d workers ended that no fault had struck\n", bystanders);
    print_message("%d joins, %ld terms, %ld epochs, %ld steps and %ld messages\n", joins,
                  leader_term(), (long)board->epoch, (long)board->step, (long)board->messages);
}

static void open_job(void)
{
    network_prepare(HOSTS);
    open_board(SOAK_SLOTS);
    leader_track(LEADER_APART);
    leader_report_as(LEADER_APART);
    stage_open((stage_plan){.size = 1,
                            .elastic = true,
                            .failover = true,
                            .heartbeat_timeout = HEARTBEAT,
                            .listen = "10.77.0.254:4000"});
    for (int host = 0; host < HOSTS; host++) {
        size_t used = strlen(stage->address);
        snprintf(stage->address + used, sizeof stage->address - used, ",10.77.0.%d:4000", host + 1);
    }
    sigaction(SIGUSR1,
              &(struct sigaction){.sa_handler = reset_own_connections, .sa_flags = SA_RESTART},
              NULL);
}

static void the_job_survives_random_faults(void **state)
{
    (void)state;
    if (!network_can_cut())
        skip();
    open_job();
    recover();
    stage_kill(&stage->driver);
    tally[KILL][true]++;

    for (long number = 1, in_a_row = 1; number < faults; number++, in_a_row++) {
        fault kind = draw_fault(number);
        /* Silence needs a majority of the rest. */
        if (kind >= LONG_FREEZE || in_a_row >= MOST_IN_A_ROW || draw(2)) {
            recover();
            in_a_row = 0;
        } else if (draw(2)) {
            for (int slot = 0; slot < SOAK_SLOTS; slot++)
                if (!is_alive(slot) && slot != leader_slot())
                    hire(slot);
        }
        pause_for(0.0001 * draw(40));
        bool at_driver = number % 3 == 0;
        int slot = at_driver ? await_leader() : draw_follower();
        if (getenv("TEST_LOG"))
            fprintf(stderr, "%.3f fault %ld: kind %d at slot %d\n", seconds_on(CLOCK_MONOTONIC),
                    number, kind, slot);
        inflict(kind, slot);
        tally[kind][at_driver]++;
        if (kind >= LONG_FREEZE)
            in_a_row = MOST_IN_A_ROW;
    }
    recover();
    dismiss_all();
    print_tally();
    check(leader_term() >= tally[KILL][true] && board->messages > board->step / 2);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        faults = strtol(argv[1], NULL, 10);
    if (argc > 2)
        random_state[2] = (unsigned short)strtol(argv[2], NULL, 10);
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_job_survives_random_faults)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
