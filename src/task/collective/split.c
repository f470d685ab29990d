/* Splitting a group. The driver decides the outcome, so that every survivor has the same one. */
#include "task/group.h"

typedef struct split {
    gc_plan plan;
    gc_message request;
    gc_question question;
    gc_group *subgroup; /* NULL for a negative colour. */
} split;

static bool is_answered(gc_group *group, void *question)
{
    (void)group;
    return ((const gc_question *)question)->answered;
}

/* With the task's lock held. Even if the epoch has ended here, the driver may have said yes first.
 */
static gc_status take_answer(gc_task *task, split *self)
{
    gc_status status = gc_session_await_answer(task, &self->question, task->timeout);
    if (!self->question.answered)
        gc_session_fail_locked(task, GC_ERR_DRIVER, gc_last_error());
    return status == GC_OK && self->subgroup ? gc_group_adopt_news(self->subgroup) : status;
}

static gc_status perform(gc_group *group, gc_plan *plan)
{
    split *self = (split *)plan;
    gc_task *task = group->task;
    GC_TRY(gc_sequence_begin(group, &plan->signature, 0));
    pthread_mutex_lock(&task->lock);
    gc_standing_send_history(group, self->request, &self->question);
    if (self->subgroup)
        self->subgroup->entry_call = self->question.call;
    pthread_mutex_unlock(&task->lock);

    gc_sequence_await(group, -1, is_answered, &self->question);
    pthread_mutex_lock(&task->lock);
    gc_status status = take_answer(task, self);
    pthread_mutex_unlock(&task->lock);
    return gc_sequence_end(group, status, true);
}

gc_status gc_group_split(gc_group *group, int colour, gc_group **subgroup)
{
    GC_TRY(gc_group_check(group));
    if (!subgroup)
        return gc_queue_refuse(group,
                               gc_fail(GC_ERR_INVALID, "there is no place for the subgroup"));
    gc_queue_drain(&group->queue);
    split self = {.plan.signature.kind = GC_KIND_SPLIT,
                  .request = {.type = GC_MSG_SPLIT,
                              .group = group->id,
                              .epoch = group->members.change.epoch,
                              .sequence = group->standing.completed,
                              .value = colour}};
    gc_members_blank_call(&group->members, GC_BARRIER, &self.plan.call);
    if (colour >= 0) {
        gc_name name = "";
        gc_split_name(name, &self.request);
        pthread_mutex_lock(&group->task->lock);
        self.subgroup = gc_group_new(group->task, name);
        pthread_mutex_unlock(&group->task->lock);
        if (!self.subgroup)
            return gc_sequence_refuse(group, gc_fail_memory());
    }
    gc_status status = gc_sequence_perform_with(group, &self.plan, perform);
    if (status == GC_OK)
        *subgroup = self.subgroup;
    else if (self.subgroup)
        gc_group_destroy(self.subgroup);
    return status;
}
