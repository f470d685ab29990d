/*
 * Usage: test.failure.kills KILLS
 * Kills one of four workers on four hosts, again and again. Every other must go on each time.
 * TEST_PROVIDER names the provider that they must choose.
 */
#include "failure/soak_slots.h"
#include "failure/stage.h"

#include <stdio.h>

enum {
    WORKERS = 4
};

static long kills;

static void run_worker(int slot)
{
    char host[16];
    snprintf(host, sizeof host, "host %d", slot);
    setenv("GC_HOST", host, 1);
    soak_work(board, slot);
}

static void hire(int slot)
{
    board->slots[slot] = (soak_slot){.provider = getenv("TEST_PROVIDER")};
    stage_spawn(slot, run_worker);
    check(takes_steps(slot));
}

static void the_others_survive_every_kill(void **state)
{
    (void)state;
    open_board(WORKERS);
    board->extra_descriptors = 32; /* A trial may be under way, with an endpoint of its own. */
    stage_open((stage_plan){.size = 1, .elastic = true});
    for (int slot = 0; slot < WORKERS; slot++)
        hire(slot);
    for (long done = 1; done <= kills; done++) {
        int victim = draw(WORKERS);
        pause_for(0.0001 * draw(200));
        kill_slot(victim);
        for (int slot = 0; slot < WORKERS; slot++)
            check(slot == victim || takes_steps(slot));
        hire(victim);
        if (done % 20 == 0 || done == kills)
            print_message("%ld of %ld kills survived, in %ld steps and %ld messages\n", done, done,
                          (long)board->step, (long)board->messages);
    }
    dismiss_all();
    stage_close();
    check(board->epoch >= 2 * kills && board->messages > board->step);
}

int main(int argc, char **argv)
{
    kills = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_others_survive_every_kill)};
    return cmocka_run_group_tests(tests, stage_setup, NULL);
}
