/*
 * Cuts between tasks that both reach the driver. A stall only makes a path suspect. The task that
 * makes the pair's connections then checks it, by connecting to the other's endpoint. The other's
 * kernel answers that, so what its program is doing does not matter. A path is cut when checks have
 * failed for a heartbeat timeout, and its far end has then shown that it is alive.
 *
 * A stall shows one cut where there may be many, so both its ends are surveyed: checked against
 * every other task. eviction.c chooses who goes.
 */
#include "driver/cuts_private.h"

#include "base/hash.h"
#include "base/log.h"

#include <string.h>

/* In eighths of the heartbeat timeout. The long one is for a path with a long round trip. */
static const int check_lengths[] = {1, 1, 4, 1, 1};

enum {
    FAILURES_OF_A_CUT = sizeof check_lengths / sizeof *check_lengths,
    FAILURES_TO_MENTION = 2,
    FAILURES_TO_SURVEY_AGAIN = 3, /* The cut may have spread since the first. */
    MOST_SURVEYED = 16384         /* Paths, beside two for each task. */
};

static int compare_ends(const gc_job_path *path, gc_task_id from, gc_task_id to)
{
    return path->from != from ? path->from - from : path->to - to;
}

/* Where such a path is or belongs, among the first `count`. */
static int place_of(const gc_job *job, int count, gc_task_id from, gc_task_id to)
{
    int low = 0;
    while (low < count) {
        int middle = (low + count) / 2;
        if (compare_ends(&job->paths.items[middle], from, to) < 0)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

static gc_job_path *find_among(const gc_job *job, int count, gc_task_id from, gc_task_id to)
{
    int place = place_of(job, count, from, to);
    bool found = place < count && compare_ends(&job->paths.items[place], from, to) == 0;
    return found ? &job->paths.items[place] : NULL;
}

gc_job_path *gc_cuts_find_path(const gc_job *job, gc_task_id from, gc_task_id to)
{
    return find_among(job, job->paths.count, from, to);
}

static const gc_job_member *find_active_member(const gc_job *job, gc_task_id task, uint32_t group)
{
    const gc_job_member *member = gc_member_find(job, task, group);
    return member && member->rank >= 0 && !member->marks[GC_MARK_GONE] ? member : NULL;
}

/* A firewall may admit connections in one direction only, so checks go the way that those do. */
static gc_job_path path_between(const gc_job *job, gc_task_id one, gc_task_id other, uint32_t group)
{
    const gc_job_member *first = find_active_member(job, one, group);
    const gc_job_member *second = find_active_member(job, other, group);
    bool are_members = first && second;
    bool connects = are_members ? first->rank < second->rank : one < other;
    return (gc_job_path){.from = connects ? one : other,
                         .to = connects ? other : one,
                         .group = are_members ? group : GC_NO_GROUP,
                         .needed = are_members || group == GC_NO_GROUP};
}

/* A check of one of the far end's open endpoints, by preference the one that the path is for. */
static gc_message address_check(const gc_job *job, const gc_job_path *path)
{
    const gc_job_task *task = gc_job_task_of(job, path->to);
    const gc_address_entry *endpoint = &task->endpoint;
    gc_message check = {.type = GC_MSG_CHECK, .task = path->to};
    for (int i = 0; i < task->memberships.count; i++) {
        const gc_job_member *member = task->memberships.items[i];
        bool is_open =
            member->endpoint.address && !member->group->revoked && !member->marks[GC_MARK_GONE];
        if (is_open && (!endpoint->address || member->group->id == path->group)) {
            endpoint = &member->endpoint;
            check.group = member->group->id;
            check.epoch = member->group->epoch;
        }
    }
    check.value = endpoint->network;
    check.body = endpoint->address;
    check.body_size = endpoint->address ? endpoint->size : 0;
    return check;
}

static uint64_t identify_endpoint(const gc_message *check)
{
    return check->body ? gc_hash(check->body, check->body_size, check->epoch) : 0;
}

/* Does nothing while the far end has no endpoint. */
static void send_check(gc_job *job, gc_job_path *path)
{
    gc_message check = address_check(job, path);
    if (!check.body)
        return;
    int eighths = path->failures < FAILURES_OF_A_CUT ? check_lengths[path->failures] : 1;
    check.step = sixteenths(job, 2 * eighths);
    check.call = path->check = ++job->last_check;
    path->endpoint = identify_endpoint(&check);
    gc_job_send(job, path->from, check);
}

/* Its answer comes after any news that it has closed its endpoint, and not from a lost task. */
static void ask_far_end(gc_job *job, gc_job_path *path)
{
    path->check = ++job->last_check;
    gc_job_send(job, path->to,
                (gc_message){.type = GC_MSG_CHECK, .call = path->check, .task = path->from});
}

static bool uses_fabric(const gc_job *job, gc_task_id one, gc_task_id other)
{
    const gc_job_task *first = gc_job_task_of(job, one), *second = gc_job_task_of(job, other);
    return one != other &&
           (first->host_id != second->host_id || first->fabric_only || second->fabric_only);
}

/* The first `sorted` paths are in order. Those after them may repeat each other. */
static gc_status add_surveyed(gc_job *job, int sorted, gc_job_path path, gc_time now)
{
    gc_job_path *known = find_among(job, sorted, path.from, path.to);
    if (!known) {
        path.checking = true;
        path.wanted_at = now;
        return gc_array_append(&job->paths, path);
    }
    if (path.needed && !known->needed) {
        known->needed = true;
        known->group = path.group;
    }
    known->checking = true;
    known->wanted_at = now;
    return GC_OK;
}

/*
 * A group may need any pair of its members in the next epoch. Other tasks may be kept apart on
 * purpose, so their paths only show which end of a cut is the worse off.
 */
static gc_status survey_task(gc_job *job, int sorted, const weighted_task *own, gc_time now)
{
    for (gc_task_id other = 0; other < job->tasks.count; other++) {
        if (!is_running(job, other) || !uses_fabric(job, own->task, other))
            continue;
        gc_job_path path = path_between(job, own->task, other, own->group);
        if (path.group)
            GC_TRY(add_surveyed(job, sorted, path, now));
        if (!path.group || (path.to == other && !address_check(job, &path).body))
            GC_TRY(add_surveyed(job, sorted, (gc_job_path){.from = other, .to = own->task}, now));
    }
    return GC_OK;
}

/* Of two for one pair, one that is needed comes first. */
static int compare_paths(const void *left, const void *right)
{
    const gc_job_path *first = left, *second = right;
    int order = compare_ends(first, second->from, second->to);
    return order ? order : (first->group < second->group) - (first->group > second->group);
}

static void sort_paths(gc_job *job)
{
    gc_job_path *paths = job->paths.items;
    qsort(paths, job->paths.count, sizeof *paths, compare_paths);
    int kept = 1;
    for (int i = 1; i < job->paths.count; i++)
        if (compare_ends(&paths[i], paths[kept - 1].from, paths[kept - 1].to) != 0)
            paths[kept++] = paths[i];
    job->paths.count = kept;
}

/* Takes the tasks with the most failing paths first, since there may not be room for all. */
static gc_status survey(gc_job *job, gc_time now)
{
    weighted_task *tasks = list_tasks(job);
    if (!tasks)
        return gc_fail_memory();
    int sorted = job->paths.count, limit = MOST_SURVEYED + 2 * job->tasks.count;
    for (int i = 0; i < sorted; i++) {
        gc_job_path *path = &job->paths.items[i];
        limit += path->suspected;
        for (int end = 0; end < 2 && path->wants_survey; end++) {
            weighted_task *own = &tasks[end ? path->to : path->from];
            own->weight--;
            own->group = own->group ? own->group : path->group;
        }
        path->wants_survey = false;
    }
    qsort(tasks, job->tasks.count, sizeof *tasks, compare_weights);
    gc_status status = GC_OK;
    for (int i = 0; i < job->tasks.count && tasks[i].weight && status == GC_OK; i++)
        if (job->paths.count < limit)
            status = survey_task(job, sorted, &tasks[i], now);
    free(tasks);
    sort_paths(job);
    return status;
}

/* A suspicion outlasts epochs, so that a cut is found even if every wait times out sooner. */
static gc_time lifetime(const gc_job *job)
{
    return 30 * GC_SECOND + 3 * job->config.heartbeat_timeout;
}

static void drop_unwanted_paths(gc_job *job, gc_time now)
{
    bool any_failing = false;
    for (int i = 0; i < job->paths.count; i++)
        any_failing |= is_failing(job, &job->paths.items[i]);
    int kept = 0;
    for (int i = 0; i < job->paths.count; i++) {
        const gc_job_path *path = &job->paths.items[i];
        if (ends_are_running(job, path) && now - path->wanted_at < lifetime(job) &&
            (path->suspected || (path->checking && any_failing)))
            job->paths.items[kept++] = *path;
    }
    job->paths.count = kept;
    if (!any_failing)
        job->eviction_due = 0;
}

gc_time gc_cuts_tick(gc_job *job, gc_time now)
{
    if (job->paths.count == 0)
        return GC_FOREVER;
    if (now < job->next_sweep)
        return job->next_sweep;
    drop_unwanted_paths(job, now);
    bool wants_survey = false;
    for (int i = 0; i < job->paths.count; i++)
        wants_survey |= job->paths.items[i].wants_survey;
    if (wants_survey && survey(job, now) != GC_OK)
        gc_log(GC_LOG_WARNING, "the driver cannot look for all cuts: %s", gc_last_error());
    for (int i = 0; i < job->paths.count; i++)
        if (job->paths.items[i].checking && !job->paths.items[i].check)
            send_check(job, &job->paths.items[i]);
    job->next_sweep = now + sixteenths(job, 1);
    return job->paths.count ? job->next_sweep : GC_FOREVER;
}

/* A path is first checked when a later suspicion shows that the stall is not a short one. */
static gc_status receive_suspicion(gc_job *job, gc_task_id task, const gc_message *message,
                                   gc_time now)
{
    if (message->task == task || !is_running(job, message->task))
        return GC_OK;
    gc_job_path suspect = path_between(job, task, message->task, message->group);
    if (!suspect.needed)
        return GC_OK;
    gc_job_path *path = gc_cuts_find_path(job, suspect.from, suspect.to);
    if (!path) {
        int place = place_of(job, job->paths.count, suspect.from, suspect.to);
        GC_TRY(gc_array_append(&job->paths, suspect));
        path = &job->paths.items[place];
        memmove(path + 1, path, (job->paths.count - 1 - place) * sizeof *path);
        *path = suspect;
        path->rests_until = now + sixteenths(job, 1);
    }
    path->wants_survey |= job->config.elastic && path->failures && !path->needed;
    path->suspected = path->needed = true;
    path->group = suspect.group ? suspect.group : path->group;
    path->wanted_at = now;
    path->checking |= now >= path->rests_until;
    if (path->checking && !path->check)
        send_check(job, path);
    job->diagnosing = true;
    return GC_OK;
}

static void note_failure(gc_job *job, gc_job_path *path, gc_check_outcome outcome, gc_time now)
{
    path->outcome = outcome;
    path->failed_at = now;
    if (path->failures < FAILURES_OF_A_CUT) {
        path->failures++;
        path->wants_survey |= job->config.elastic && path->needed &&
                              (path->failures == 1 || path->failures == FAILURES_TO_SURVEY_AGAIN);
    }
    if (path->failures == FAILURES_OF_A_CUT && path->needed && !path->confirmed)
        ask_far_end(job, path);
    else
        send_check(job, path);
}

static void note_outcome(gc_job *job, gc_job_path *path, int outcome, gc_time now)
{
    /* An endpoint that has been closed refuses too, so such a check is void. */
    if (outcome == GC_CHECK_REFUSING) {
        gc_message current = address_check(job, path);
        if (identify_endpoint(&current) != path->endpoint)
            path->check = 0;
        return;
    }
    path->check = 0;
    if (outcome == GC_CHECK_SILENT || outcome == GC_CHECK_REFUSED || outcome == GC_CHECK_NO_ROUTE) {
        note_failure(job, path, outcome, now);
        return;
    }
    path->failures = 0;
    path->checking = path->confirmed = path->wants_survey = false;
    path->rests_until = now + sixteenths(job, 4);
}

static void confirm(gc_job *job, gc_job_path *path)
{
    gc_log(GC_LOG_WARNING, "task %d cannot reach task %d (%s)", path->from, path->to,
           describe_failure(path->outcome));
    path->confirmed = true;
    path->check = 0;
    send_check(job, path);
}

gc_status gc_cuts_receive(gc_job *job, gc_task_id task, const gc_message *message, gc_time now)
{
    if (message->type == GC_MSG_SUSPECT)
        return receive_suspicion(job, task, message, now);
    if (!message->call || !is_running(job, message->task))
        return GC_OK;
    bool is_far_end = message->value == GC_CHECK_ALIVE;
    gc_job_path *path = is_far_end ? gc_cuts_find_path(job, message->task, task)
                                   : gc_cuts_find_path(job, task, message->task);
    if (!path || path->check != message->call)
        return GC_OK;
    if (!is_far_end)
        note_outcome(job, path, message->value, now);
    else if (path->failures == FAILURES_OF_A_CUT)
        confirm(job, path);

    if (!job->config.elastic || !path->confirmed || now < job->next_verdict)
        return GC_OK;
    job->next_verdict = now + sixteenths(job, 1);
    return gc_eviction_consider(job, now);
}

void gc_cuts_explain_timeout(const gc_job_group *group)
{
    const gc_job *job = group->job;
    for (int i = 0; i < job->paths.count; i++) {
        const gc_job_path *path = &job->paths.items[i];
        if (path->group == group->id && path->failures >= FAILURES_TO_MENTION &&
            ends_are_running(job, path)) {
            gc_set_error(GC_ERR_TIMEOUT, "%s; task %d cannot reach task %d (%s)", gc_last_error(),
                         path->from, path->to, describe_failure(path->outcome));
            return;
        }
    }
}
