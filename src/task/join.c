/* Joining and leaving. */
#include "task/task.h"

#include "base/log.h"
#include "base/spelling.h"
#include "base/trace.h"
#include "task/bootstrap/handshake.h"
#include "task/bootstrap/hosting.h"
#include "task/group.h"

static void release(gc_task *task)
{
    gc_session_stop(task->session);
    gc_messenger_free(task->messenger);
    for (gc_group *group = LIST_FIRST(&task->groups), *next; group; group = next) {
        next = LIST_NEXT(group, link);
        gc_group_destroy(group);
    }
    gc_driver_free(task->standby);
    gc_session_free(task->session);
    gc_driver_free(task->hosted_driver);
    gc_registry_free(task->registry);
}

/* The session takes over the connection, once there is one. */
static gc_status join(gc_task *task, gc_launch *launch, gc_admission *admission)
{
    GC_TRY(gc_hosting_arrange(launch, &task->hosted_driver, admission));
    if (!admission->connection.trusted)
        GC_TRY(gc_handshake_run(launch, admission));
    task->config = gc_handshake_config(launch, admission);
    if (admission->listener.count)
        GC_TRY(gc_driver_create_standby(admission, launch->driver, &task->standby));
    GC_TRY(gc_session_create(&task->config, &admission->connection,
                             task->standby ? task->standby : task->hosted_driver, &task->session));
    GC_TRY(gc_registry_create(&task->registry));
    gc_messenger_options options = gc_session_messenger_options(task->session);
    GC_TRY(gc_messenger_create(&options, &task->messenger));
    GC_TRY(gc_session_start(task->session, task->messenger));
    return gc_trace_task_joined(task->config.id);
}

/* Otherwise the others would wait for this task, and then say only that it did not arrive. */
static gc_status give_up(gc_task *task, const gc_launch *launch, gc_admission *admission,
                         gc_status status)
{
    gc_failure failure;
    gc_failure_set(&failure, status, gc_last_error());
    if (gc_hosting_is_expected(launch, task->hosted_driver)) {
        if (status != GC_ERR_TIMEOUT && status != GC_ERR_INVALID) {
            gc_session_stop(task->session);
            gc_hosting_abandon(launch, task->hosted_driver,
                               task->session || admission->connection.fd >= 0, failure.text);
            task->hosted_driver = NULL;
        }
    } else if (gc_is_shortage(status) && launch->driver) {
        if (task->session)
            gc_session_fail(task->session, status, failure.text);
        else
            gc_handshake_report_failure(launch, admission, failure.text);
    }
    gc_admission_close(admission);
    release(task);
    return gc_failure_raise(&failure);
}

gc_status gc_task_join(const gc_task_options *options, gc_task **out)
{
    if (!out)
        return gc_fail(GC_ERR_INVALID, "gc_task_join needs a place for the task");
    gc_launch launch;
    GC_TRY(gc_log_configure());
    char misspelt[GC_ERROR_TEXT_SIZE];
    if (gc_find_misspelt_settings(misspelt, sizeof misspelt))
        gc_log(GC_LOG_WARNING, "%s", misspelt);
    GC_TRY(gc_launch_read(options, &launch));
    GC_TRY(gc_auth_init());
    gc_admission admission = GC_NO_ADMISSION;
    gc_task *task = malloc(sizeof *task);
    if (!task)
        return give_up(&(gc_task){0}, &launch, &admission, gc_fail_memory());
    *task = (gc_task){.generation = gc_fork_generation, .lock = PTHREAD_MUTEX_INITIALIZER};
    gc_status status = join(task, &launch, &admission);
    if (status != GC_OK) {
        status = give_up(task, &launch, &admission, status);
        free(task);
        return status;
    }
    gc_log(GC_LOG_INFO, "task %d has joined", task->config.id);
    *out = task;
    return GC_OK;
}

gc_status gc_task_leave(gc_task *task)
{
    if (!task)
        return GC_OK;
    GC_TRY(gc_task_check(task));
    gc_time timeout = task->config.timeout;
    gc_failure failure = {0};
    gc_group *group;
    LIST_FOREACH (group, &task->groups, link)
        gc_group_quiesce(group);
    gc_failure_keep_first(&failure, gc_messenger_flush(task->messenger));
    /* Every group hears before any is waited for, since a peer may be stuck in another. */
    LIST_FOREACH (group, &task->groups, link)
        gc_group_begin_leave(group);
    /* Only a drain is waited for: the answer to the goodbye tells of any mismatch. */
    LIST_FOREACH (group, &task->groups, link) {
        gc_time wait = gc_sequence_needs_drain(group->sequence) ? timeout : 0;
        gc_failure_keep_first(&failure, gc_membership_end_leave(group->membership, wait));
    }
    gc_failure_keep_first(&failure, gc_trace_task_left());

    bool heard;
    gc_failure_keep_first(&failure, gc_session_goodbye(task->session, &heard));
    if (task->hosted_driver && heard) {
        gc_status outcome = gc_driver_wait(task->hosted_driver, gc_seconds(timeout));
        /* Under failover the others can do without this driver. */
        if (!task->standby || outcome == GC_ERR_MISMATCH)
            gc_failure_keep_first(&failure, outcome);
    }
    release(task);
    free(task);
    return gc_failure_raise(&failure);
}
