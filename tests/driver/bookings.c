/* Launchers that book ids and go again. They start no task, but the driver cannot tell. */
#include "driver/cluster.h"

enum {
    MOST_LAUNCHERS = 3,
    MOST_BOOKINGS = 512
};

static process launchers[MOST_LAUNCHERS];
static int wanted[MOST_LAUNCHERS];

/* What the job that never fails has answered, and no launcher has heard yet. */
static struct {
    gc_message message;
    gc_task_id ids[MOST_TASKS];
} answers[MOST_BOOKINGS];
static int answer_count;
static unsigned kept[MOST_TASKS + 1]; /* A bit for each id, by the booking's number. */

void bookings_take_turn(process *leader)
{
    int index = draw(MOST_LAUNCHERS);
    process *self = &launchers[index];
    if (self->life == BOOKING) {
        links_close_all(self);
        self->life = NOT_STARTED;
    } else if (leader) {
        *self = (process){.id = MOST_PROCESSES + index, .life = BOOKING};
        links_join(self, leader, wanted[index] = 1 + draw(3));
    }
}

void bookings_replay(const gc_message *entry, gc_status status)
{
    if (entry->type == GC_MSG_CANCEL_BOOKING) {
        require(kept[entry->value]);
        kept[entry->value] = 0;
        gc_job_cancel_booking(run.job, entry->value);
        return;
    }
    int number;
    require(gc_job_book(run.job, entry->value, &number) == status);
    if (status != GC_OK)
        return;
    require(answer_count < MOST_BOOKINGS && number <= MOST_TASKS && !kept[number]);
    gc_task_id *ids = answers[answer_count].ids;
    gc_message answer = gc_job_describe_booking(run.job, number, ids);
    answers[answer_count++].message = answer;
    int count = (int)(answer.body_size / sizeof *ids);
    require(count == entry->value || (run.config.elastic && count < entry->value));
    require((number == 0) == (count && ids[0] == 0));
    for (int i = 0; i < count; i++) {
        require(ids[i] < run.config.size);
        require(gc_job_task_state(run.job, ids[i]) == GC_TASK_EXPECTED);
        for (int other = 0; other <= MOST_TASKS; other++)
            require(!(kept[other] & 1u << ids[i]));
        kept[number] |= 1u << ids[i];
    }
}

static bool is_answer(int index, const gc_message *heard)
{
    const gc_message *given = &answers[index].message;
    return heard->task == given->task && heard->value == given->value &&
           heard->sequence == given->sequence && heard->body_size == given->body_size &&
           memcmp(heard->body, answers[index].ids, heard->body_size) == 0;
}

/* An answer that came before its release could be undone by a successor. */
void bookings_check_answer(const process *self, const gc_message *message)
{
    require(message->body_size <= wanted[self - launchers] * sizeof(gc_task_id));
    int index = 0;
    while (index < answer_count && !is_answer(index, message))
        index++;
    require(index < answer_count);
    answers[index] = answers[--answer_count];
    cluster.totals->bookings += message->body_size > 0;
}

void bookings_clear(void)
{
    memset(launchers, 0, sizeof launchers);
    memset(kept, 0, sizeof kept);
    answer_count = 0;
}
