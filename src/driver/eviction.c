/* Whom an elastic job evicts for its cuts: a minimum vertex cover of those that it needs. */
#include "driver/cuts_private.h"

#include "topology/cover.h"

/* Checks stop while there is no endpoint, and the cut may have mended since the last. */
static bool is_cut(const gc_job *job, const gc_job_path *path, gc_time now)
{
    return path->needed && path->confirmed && now - path->failed_at <= sixteenths(job, 4);
}

/* Words that follow the task's name. Of its symptoms, they give the most telling. */
static void describe_eviction(const gc_job *job, gc_task_id task, char what[GC_ERROR_TEXT_SIZE])
{
    gc_name_list names = {0};
    gc_check_outcome symptom = GC_CHECK_SILENT;
    for (int i = 0; i < job->paths.count; i++) {
        const gc_job_path *path = &job->paths.items[i];
        if ((path->from != task && path->to != task) || !path->failures)
            continue;
        const gc_job_path *back =
            path->to == task ? gc_cuts_find_path(job, task, path->from) : NULL;
        if (!back || !back->failures)
            gc_name_list_add(&names, -1, path->from == task ? path->to : path->from, "");
        symptom = path->outcome > symptom ? path->outcome : symptom;
    }
    gc_text_append(what, GC_ERROR_TEXT_SIZE, "was evicted: it could not reach %s for %g s (%s)",
                   gc_name_list_finish(&names), gc_seconds(job->config.heartbeat_timeout),
                   describe_failure(symptom));
}

static void announce_eviction(gc_job *job, gc_task_id task)
{
    char what[GC_ERROR_TEXT_SIZE] = "";
    describe_eviction(job, task, what);
    gc_set_error(GC_ERR_EVICTED, "task %d %s", task, what);
    gc_message fatal = {.type = GC_MSG_FATAL, .value = GC_ERR_EVICTED};
    gc_job_send(job, task, gc_message_with_text(fatal, gc_last_error()));
    gc_message news = {.type = GC_MSG_CUT_OFF, .task = task};
    const gc_task_list *watchers = &gc_job_task_of(job, task)->watchers;
    for (int i = 0; i < watchers->count; i++)
        gc_job_send(job, watchers->items[i], gc_message_with_text(news, gc_last_error()));
}

static gc_status evict(gc_job *job, gc_task_id task)
{
    char what[GC_ERROR_TEXT_SIZE] = "";
    describe_eviction(job, task, what);
    const gc_member_list *memberships = &gc_job_task_of(job, task)->memberships;
    for (int i = 0; i < memberships->count; i++)
        gc_closing_blame(memberships->items[i], what);
    return gc_job_lose(job, task, GC_TASK_EVICTED);
}

/* The failing paths that are needed, between tasks that are numbered by their claim to stay. */
typedef struct cut_graph {
    weighted_task *tasks; /* By vertex. */
    int *vertex_of;       /* By task. */
    gc_edge *edges;
    bool *covering; /* By vertex, as is the next. */
    bool *proven;   /* It is covering, and its cut from a task that stays has lasted. */
} cut_graph;

/* A task has the more claim the fewer others it fails to reach, and then the lower its id. */
static gc_status cover_failing_paths(const gc_job *job, const cut_graph *graph)
{
    for (int i = 0; i < job->paths.count; i++) {
        const gc_job_path *path = &job->paths.items[i];
        if (!path->needed && path->failures && ends_are_running(job, path) &&
            !is_failing(job, gc_cuts_find_path(job, path->to, path->from)))
            graph->tasks[path->to].weight++;
    }
    qsort(graph->tasks, job->tasks.count, sizeof *graph->tasks, compare_weights);
    for (int vertex = 0; vertex < job->tasks.count; vertex++)
        graph->vertex_of[graph->tasks[vertex].task] = vertex;
    int count = 0;
    for (int i = 0; i < job->paths.count; i++) {
        const gc_job_path *path = &job->paths.items[i];
        if (is_failing(job, path) &&
            (path->from < path->to ||
             !is_failing(job, gc_cuts_find_path(job, path->to, path->from))))
            graph->edges[count++] =
                (gc_edge){{graph->vertex_of[path->from], graph->vertex_of[path->to]}};
    }
    return gc_vertex_cover(job->tasks.count, graph->edges, count, graph->covering);
}

/* All go at once, for one recovery. When that is overdue, those go whose cuts have lasted. */
static gc_status evict_cover(gc_job *job, const cut_graph *graph, gc_time now)
{
    GC_TRY(cover_failing_paths(job, graph));
    bool is_overdue = now >= job->eviction_due;
    for (int i = 0; i < job->paths.count; i++) {
        const gc_job_path *path = &job->paths.items[i];
        if (!is_failing(job, path) || !is_cut(job, path, now))
            continue;
        int from = graph->vertex_of[path->from], to = graph->vertex_of[path->to];
        if (graph->covering[from] != graph->covering[to])
            graph->proven[graph->covering[from] ? from : to] = true;
        else if (is_overdue)
            graph->proven[from > to ? from : to] = true;
    }
    for (int vertex = 0; vertex < job->tasks.count; vertex++)
        if (graph->covering[vertex] && !graph->proven[vertex] && !is_overdue)
            return GC_OK;
    job->eviction_due = 0;
    /* Each hears of its own eviction before that of another revokes its groups. */
    for (int vertex = 0; vertex < job->tasks.count; vertex++)
        if (graph->proven[vertex])
            announce_eviction(job, graph->tasks[vertex].task);
    for (int vertex = job->tasks.count - 1; vertex >= 0; vertex--)
        if (graph->proven[vertex])
            GC_TRY(evict(job, graph->tasks[vertex].task));
    return GC_OK;
}

gc_status gc_eviction_consider(gc_job *job, gc_time now)
{
    bool any_cut = false, is_surveyed = true;
    for (int i = 0; i < job->paths.count; i++) {
        const gc_job_path *path = &job->paths.items[i];
        if (!ends_are_running(job, path))
            continue;
        any_cut |= is_cut(job, path, now);
        is_surveyed &= !path->wants_survey && (!path->checking || path->failures);
    }
    if (any_cut && !job->eviction_due)
        job->eviction_due = now + job->config.heartbeat_timeout;
    if (!any_cut || (!is_surveyed && now < job->eviction_due))
        return GC_OK;

    int count = job->tasks.count;
    cut_graph graph = {list_tasks(job), calloc(count, sizeof(int)),
                       calloc(job->paths.count, sizeof(gc_edge)), calloc(count, sizeof(bool)),
                       calloc(count, sizeof(bool))};
    bool is_whole = graph.tasks && graph.vertex_of && graph.edges && graph.covering && graph.proven;
    gc_status status = is_whole ? evict_cover(job, &graph, now) : gc_fail_memory();
    free(graph.tasks);
    free(graph.vertex_of);
    free(graph.edges);
    free(graph.covering);
    free(graph.proven);
    return status;
}
