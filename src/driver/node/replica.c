#include "driver/node/replica.h"

#include <stdio.h>
#include <string.h>

static void on_send(void *self, gc_task_id task, const gc_message *message)
{
    gc_replica *replica = self;
    if (gc_replica_standing(replica, task) != GC_STANDING_PRESENT)
        return;
    gc_backlog *outbox = &gc_replica_process(replica, task)->outbox;
    if (gc_backlog_push(outbox, message, replica->entries) != GC_OK)
        replica->shortage = GC_ERR_NOMEM;
    else if (replica->hooks.output)
        replica->hooks.output(replica->hooks.context, task);
}

static void on_event(void *self, gc_task_id task, gc_task_state state)
{
    gc_replica *replica = self;
    replica->outdated = true;
    if (state == GC_TASK_RUNNING)
        gc_replica_process(replica, task)->first_view = replica->view.number + 1;
    if (replica->hooks.event)
        replica->hooks.event(replica->hooks.context, task, state);
}

static gc_job_config with_callbacks(gc_job_config config, gc_replica *replica)
{
    config.send = on_send;
    config.event = on_event;
    config.context = replica;
    return config;
}

gc_status gc_replica_create(const gc_job_config *config, bool failover, gc_replica **out)
{
    gc_replica *replica = malloc(sizeof *replica);
    if (!replica)
        return gc_fail_memory();
    gc_view alone = {.count = 1, .replicas = {GC_FIRST_DRIVER}};
    *replica = (gc_replica){
        .failover = failover, .elastic = config->elastic, .settled = alone, .view = alone};
    gc_process driver = {
        .standing = GC_STANDING_PRESENT, .contact.host = GC_LOOPBACK, .is_local = true};
    gc_job_config own = with_callbacks(*config, replica);
    gc_status status = gc_array_append(&replica->processes, driver);
    if (status == GC_OK)
        status = gc_job_create(&own, &replica->job);
    if (status == GC_OK)
        *out = replica;
    else
        gc_replica_free(replica);
    return status;
}

void gc_replica_free(gc_replica *replica)
{
    if (!replica)
        return;
    for (int i = 0; i < replica->processes.count; i++)
        gc_backlog_release(&replica->processes.items[i].outbox);
    free(replica->processes.items);
    gc_job_free(replica->job);
    free(replica);
}

gc_status gc_replica_save(gc_replica *replica, gc_archive *archive)
{
    gc_job_config callbacks = with_callbacks((gc_job_config){0}, replica);
    gc_archive_bytes(archive, replica, sizeof *replica);
    gc_archive_array(archive, &replica->processes);
    for (int i = 0; i < replica->processes.count; i++)
        gc_backlog_archive(archive, &replica->processes.items[i].outbox);
    gc_job_archive(archive, &replica->job, &callbacks);
    return archive->status;
}

gc_status gc_replica_load(gc_archive *archive, gc_replica **out)
{
    gc_replica *replica = calloc(1, sizeof *replica);
    if (!replica)
        return gc_fail_memory();
    archive->loading = true;
    if (gc_replica_save(replica, archive) != GC_OK) {
        gc_replica_free(replica);
        return archive->status;
    }
    replica->hooks = (gc_replica_hooks){0};
    *out = replica;
    return GC_OK;
}

gc_standing gc_replica_standing(const gc_replica *replica, gc_task_id id)
{
    return id >= GC_FIRST_DRIVER && id < gc_replica_end(replica)
               ? gc_replica_process(replica, id)->standing
               : GC_STANDING_UNKNOWN;
}

int gc_view_find(const gc_view *view, gc_task_id id)
{
    int place = view->count - 1;
    while (place >= 0 && view->replicas[place] != id)
        place--;
    return place;
}

bool gc_view_has_voter(const gc_view *view, const gc_process *process)
{
    return process->first_view && process->first_view <= view->number &&
           (!process->end_view || view->number < process->end_view);
}

int gc_replica_list(const gc_replica *replica, gc_task_id ids[2 * GC_MAX_REPLICAS])
{
    int count = 0;
    for (int i = 0; i < replica->view.count + replica->settled.count; i++) {
        bool is_old = i >= replica->view.count;
        gc_task_id id =
            is_old ? replica->settled.replicas[i - replica->view.count] : replica->view.replicas[i];
        if (gc_replica_standing(replica, id) == GC_STANDING_PRESENT &&
            !(is_old && gc_view_find(&replica->view, id) >= 0))
            ids[count++] = id;
    }
    return count;
}

/* A process that came over loopback learns which of its addresses other hosts can reach. */
static void share_external_host(gc_replica *replica, gc_task_id id)
{
    gc_process *process = gc_replica_process(replica, id);
    if (!process->is_local || !replica->external_host[0])
        return;
    memcpy(process->contact.host, replica->external_host, sizeof process->contact.host);
    gc_message message = {.type = GC_MSG_EXTERNAL_HOST};
    message = gc_message_with_text(message, process->contact.host);
    if (id != GC_FIRST_DRIVER)
        on_send(replica, id, &message);
}

static void share_other_external_host(gc_replica *replica, gc_task_id id)
{
    gc_process *process = gc_replica_process(replica, id);
    if (process->is_local)
        memcpy(process->contact.other_host, replica->other_external_host, GC_NUMERIC_HOST_SIZE);
}

/* The first is the one that tasks are told of. */
static void add_external_host(gc_replica *replica, const char *host)
{
    bool is_first = !replica->external_host[0];
    snprintf(is_first ? replica->external_host : replica->other_external_host, GC_NUMERIC_HOST_SIZE,
             "%s", host);
    for (gc_task_id id = GC_FIRST_DRIVER; id < gc_replica_end(replica); id++)
        (is_first ? share_external_host : share_other_external_host)(replica, id);
}

/* `call` says whether it came over loopback. */
static gc_status admit(gc_replica *replica, const gc_message *message, gc_task_id *id)
{
    const gc_hello *hello = message->body;
    *id = message->task == -1 ? gc_job_prefer(replica->job, message->sequence - 1) : message->task;
    if (replica->failover && replica->elastic)
        GC_TRY(gc_job_replace(replica->job, id));
    GC_TRY(gc_job_admit(replica->job, &hello->placement, message->value, id));
    while (gc_replica_end(replica) <= *id)
        GC_TRY(gc_array_append(&replica->processes, (gc_process){0}));
    /* Tasks that come with their ids have the first driver's launcher. */
    *gc_replica_process(replica, *id) =
        (gc_process){.standing = GC_STANDING_PRESENT,
                     .contact = hello->contact,
                     .is_local = message->call,
                     .host = hello->placement.host,
                     .launcher = message->task < 0 ? hello->placement.parent : 0};
    on_send(
        replica, *id,
        &(gc_message){.type = GC_MSG_WELCOME, .task = *id, .sequence = gc_job_size(replica->job)});
    share_external_host(replica, *id);
    share_other_external_host(replica, *id);
    return GC_OK;
}

static gc_status remove_process(gc_replica *replica, const gc_message *message)
{
    gc_task_id id = message->task;
    gc_process *process = gc_replica_process(replica, id);
    process->standing = message->type == GC_MSG_GONE ? GC_STANDING_DEAD : GC_STANDING_EXCLUDED;
    process->end_view = replica->view.number + 1;
    gc_backlog_release(&process->outbox);
    replica->outdated = true;
    /* It may have led meanwhile, and replaced the state for which a standby has vouched. */
    if (gc_view_find(&replica->view, id) >= 0 || gc_view_find(&replica->settled, id) >= 0)
        replica->fence = replica->entries;
    return id == GC_FIRST_DRIVER ? GC_OK : gc_job_lose(replica->job, id, message->value);
}

static void begin_view(gc_replica *replica, const gc_message *message)
{
    replica->view.number++;
    replica->view.count = (int)(message->body_size / sizeof(gc_task_id));
    memcpy(replica->view.replicas, message->body, message->body_size);
    replica->fence = replica->view_entry = replica->entries;
    replica->outdated = false;
}

static gc_status apply_own(gc_replica *replica, const gc_message *message, gc_task_id *id)
{
    const gc_wire_declaration *declaration = message->body;
    switch (message->type) {
    case GC_MSG_HELLO:
        return admit(replica, message, id);
    case GC_MSG_RESERVE:
        return gc_job_reserve(replica->job, id);
    case GC_MSG_BOOK:
        return gc_job_book(replica->job, message->value, id);
    case GC_MSG_CANCEL_BOOKING:
        gc_job_cancel_booking(replica->job, message->value);
        break;
    case GC_MSG_PROCESS_ENDED:
        return gc_job_process_ended(replica->job, message->task);
    case GC_MSG_ADD_OPERATOR:
        return gc_job_add_operator(replica->job, declaration->group, &declaration->spec);
    case GC_MSG_GONE:
    case GC_MSG_EXCLUDED:
        return remove_process(replica, message);
    case GC_MSG_CANNOT_ACCEPT:
        gc_set_error(GC_ERR_DRIVER, "%s", (const char *)message->body);
        gc_job_cannot_accept(replica->job);
        break;
    case GC_MSG_EXTERNAL_HOST:
        add_external_host(replica, message->body);
        break;
    case GC_MSG_HEARTBEAT:
        gc_backlog_trim(&gc_replica_process(replica, message->task)->outbox, message->sequence);
        break;
    case GC_MSG_TICK:
        replica->due = gc_job_tick(replica->job, replica->time);
        replica->ticked = true;
        break;
    case GC_MSG_VIEW:
        begin_view(replica, message);
        break;
    case GC_MSG_SETTLE:
        replica->settled = replica->view;
        replica->fence = replica->entries;
        break;
    default:
        break;
    }
    return GC_OK;
}

gc_status gc_replica_apply(gc_replica *replica, gc_task_id sender, const gc_message *message,
                           gc_time time, gc_task_id *id)
{
    replica->entries++;
    replica->time = time;
    replica->ticked = false;
    gc_status status;
    if (sender < 0) {
        status = apply_own(replica, message, id);
    } else {
        gc_process *process = gc_replica_process(replica, sender);
        process->inputs++;
        process->last_input = replica->entries;
        status = gc_job_receive(replica->job, sender, message, time);
    }
    return replica->shortage ? gc_fail_memory() : status;
}
