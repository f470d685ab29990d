/* The whole job, in and out of an archive. Lists keep their order, on which later outputs depend.
 */
#include "driver/state.h"

static void archive_endpoint(gc_archive *archive, gc_address_entry *endpoint)
{
    endpoint->address =
        gc_archive_block(archive, endpoint->address, endpoint->size, endpoint->size);
    gc_archive_array(archive, &endpoint->requesters);
    gc_archive_array(archive, &endpoint->holders);
}

/* Where the member is in its task's list, if it is. */
static void archive_place(gc_archive *archive, gc_job_member *member)
{
    gc_member_list *own = &gc_job_task_of(member->group->job, member->task)->memberships;
    int place = own->count - 1;
    while (!archive->loading && place >= 0 && own->items[place] != member)
        place--;
    gc_archive_bytes(archive, &place, sizeof place);
    if (place >= 0 && place < own->count)
        own->items[place] = member;
}

static void archive_members(gc_archive *archive, gc_job_group *group, gc_member_list *list)
{
    gc_archive_array(archive, list);
    for (int i = 0; i < list->count; i++) {
        gc_job_member *member = list->items[i] =
            gc_archive_block(archive, list->items[i], sizeof *member, sizeof *member);
        if (!member) {
            list->count = i;
            return;
        }
        member->group = group;
        archive_endpoint(archive, &member->endpoint);
        archive_place(archive, member);
    }
}

static void archive_group(gc_archive *archive, gc_job_group *group)
{
    gc_archive_array(archive, &group->listed);
    gc_archive_array(archive, &group->operators);
    gc_archive_array(archive, &group->runs);
    size_t size = GC_CALLS_KEPT * sizeof *group->diagnosis.calls;
    group->diagnosis.calls = gc_archive_block(archive, group->diagnosis.calls, size, size);
    archive_members(archive, group, &group->members);
    archive_members(archive, group, &group->joiners);
}

static void archive_groups(gc_archive *archive, gc_job *job)
{
    for (gc_job_group **next = &job->groups.lh_first; *next; next = &(*next)->link.le_next) {
        gc_job_group *group = *next =
            gc_archive_block(archive, *next, sizeof **next, sizeof **next);
        if (!group)
            return;
        group->link.le_prev = next;
        group->job = job;
        archive_group(archive, group);
    }
}

void gc_job_archive(gc_archive *archive, gc_job **place, const gc_job_config *config)
{
    gc_job *job = *place = gc_archive_block(archive, *place, sizeof *job, sizeof *job);
    if (!job)
        return;
    job->config.send = config->send;
    job->config.event = config->event;
    job->config.context = config->context;
    gc_archive_array(archive, &job->tasks);
    for (int id = 0; id < job->tasks.count; id++) {
        gc_job_task *task = gc_job_task_of(job, id);
        gc_archive_array(archive, &task->memberships);
        gc_archive_array(archive, &task->watchers);
        archive_endpoint(archive, &task->endpoint);
    }
    gc_archive_array(archive, &job->machines);
    gc_archive_array(archive, &job->quotas);
    gc_archive_array(archive, &job->hosts);
    gc_archive_array(archive, &job->network.proven);
    gc_archive_array(archive, &job->events);
    gc_archive_array(archive, &job->event_waiters);
    gc_archive_array(archive, &job->paths);
    archive_groups(archive, job);
}
