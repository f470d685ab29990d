/* The leader's end of each launcher's connection, which keeps a booking for as long as it lasts. */
#include "driver/node/private.h"

gc_status gc_launchers_book(gc_node *node, gc_link *link, uint64_t count)
{
    if (count > GC_MAX_GROUP_SIZE)
        return gc_fail(GC_ERR_FORMAT, "a launcher asks for more ids than any job has");
    gc_leader *leader = node->leader;
    if (!gc_array_reserve(&leader->answers, leader->answers.count + 1))
        return gc_fail_memory();
    int number = -1;
    GC_TRY(gc_replication_append(node, -1, &(gc_message){.type = GC_MSG_BOOK, .value = (int)count},
                                 &number));
    gc_task_id *ids = malloc(count * sizeof *ids);
    if (!ids)
        return gc_fail_memory();
    gc_message booked = gc_job_describe_booking(node->replica->job, number, ids);
    leader->answers.items[leader->answers.count++] =
        (gc_held_answer){node->replica->entries, link, booked};
    link->role = GC_LINK_TO_LAUNCHER;
    /* Without an id, the number may go to another. */
    link->peer = booked.body_size ? number : -1;
    return GC_OK;
}

static void drop_answer(gc_leader *leader, int index)
{
    free((void *)leader->answers.items[index].message.body);
    gc_array_drop(&leader->answers, index);
}

void gc_launchers_answer(gc_node *node)
{
    gc_leader *leader = node->leader;
    for (int i = leader->answers.count - 1; i >= 0; i--) {
        const gc_held_answer *answer = &leader->answers.items[i];
        if (answer->entry > leader->released)
            continue;
        gc_node_send(node, answer->link, (gc_message){.type = GC_MSG_WELCOME});
        gc_node_send(node, answer->link, answer->message);
        drop_answer(leader, i);
    }
}

void gc_launchers_closed(gc_node *node, const gc_link *link)
{
    gc_leader *leader = node->leader;
    for (int i = leader->answers.count - 1; i >= 0; i--)
        if (leader->answers.items[i].link == link)
            drop_answer(leader, i);
    if (link->peer >= 0)
        gc_replication_record(node,
                              (gc_message){.type = GC_MSG_CANCEL_BOOKING, .value = link->peer});
}

void gc_launchers_release(gc_leader *leader)
{
    for (int i = 0; i < leader->answers.count; i++)
        free((void *)leader->answers.items[i].message.body);
    free(leader->answers.items);
}
