#include "failure/soak_slots.h"

#include "failure/stage.h"

#include <sys/mman.h>
#include <sys/wait.h>

soak_board *board;
unsigned short random_state[3] = {1};

void open_board(int slot_count)
{
    board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    check(board != MAP_FAILED);
    board->slot_count = slot_count;
    soak_counted_paths = &board->paths;
}

int draw(int count)
{
    return (int)((nrand48(random_state) >> 8) % count);
}

bool is_alive(int slot)
{
    int status;
    if (stage->tasks[slot] && waitpid(stage->tasks[slot], &status, WNOHANG) > 0) {
        assert_int_equal(status, 0);
        stage->tasks[slot] = 0;
    }
    return stage->tasks[slot];
}

bool takes_steps(int slot)
{
    long goal = board->slots[slot].steps + 3;
    double deadline = seconds_on(CLOCK_MONOTONIC) + 20;
    while (board->slots[slot].steps < goal && is_alive(slot)) {
        check(seconds_on(CLOCK_MONOTONIC) < deadline);
        pause_for(0.001);
    }
    return is_alive(slot);
}

void kill_slot(int slot)
{
    int status;
    check(stage->tasks[slot] > 0 && kill(stage->tasks[slot], SIGKILL) == 0);
    check(waitpid(stage->tasks[slot], &status, 0) > 0 && (status == SIGKILL || status == 0));
    stage->tasks[slot] = 0;
}

void await_reset_by(int slot)
{
    kill(stage->tasks[slot], SIGUSR1);
    while (board->resets_ended < board->resets_begun && is_alive(slot))
        pause_for(0.001);
}

void dismiss_all(void)
{
    for (int slot = 0; slot < board->slot_count; slot++)
        board->slots[slot].told_to_leave = true;
    for (int slot = 0; slot < board->slot_count; slot++)
        if (stage->tasks[slot])
            stage_reap(&stage->tasks[slot]);
}
