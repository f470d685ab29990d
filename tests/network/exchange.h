/* What the tasks of these tests do with each other. */
#ifndef GC_TESTS_NETWORK_EXCHANGE_H
#define GC_TESTS_NETWORK_EXCHANGE_H

#include "failure/stage.h"
#include "failure/sum.h"

static inline gc_network_info network_of(gc_task *task)
{
    gc_network_info network = {.struct_size = sizeof network};
    check_ok(gc_task_network(task, &network));
    return network;
}

/* A sum, and a short and a long message round the ring. */
static inline void exchange(gc_group *group)
{
    static int words[100000];
    int size = gc_group_size(group), rank = gc_group_rank(group);
    gc_task_id next = gc_group_member(group, (rank + 1) % size);
    gc_task_id previous = gc_group_member(group, (rank + size - 1) % size);
    check_ok(checked_sum(group, 0, SUM_MEBIBYTE / 4));
    for (size_t count = 1; count <= 100000; count *= 100000) {
        words[count - 1] = next;
        check_ok(gc_send(group, next, 0, words, count * sizeof *words));
        check_ok(gc_receive(group, previous, 0, words, sizeof words, NULL));
        check(words[count - 1] == gc_group_member(group, rank));
    }
}

/*
 * Tasks 0 and 1 send each other numbered messages, from before a third task joins until it has.
 * It gives `cue` once they flow.
 */
static inline void chat_until_joined(gc_group *world, int cue)
{
    static int words[100000];
    gc_task_id other = 1 - gc_group_rank(world);
    bool has_joiner = false;
    for (int number = 0; !has_joiner; number++) {
        for (int i = 0; i < 4; i++) {
            size_t count = i == 3 ? 100000 : 1;
            words[count - 1] = number + i;
            check_ok(gc_send(world, other, 0, words, count * sizeof *words));
        }
        for (int i = 0; i < 4; i++) {
            check_ok(gc_receive(world, other, 0, words, sizeof words, NULL));
            check(words[i == 3 ? 99999 : 0] == number + i);
        }
        if (number == 0)
            cue_give(cue);
        check_ok(gc_group_poll(world, &has_joiner));
    }
    check_ok(gc_group_update(world, NULL));
}

#endif
