/* The profiler's state, and the thread that dumps it. */
#include "base/trace.h"

#include "base/error.h"
#include "base/fork.h"
#include "base/settings.h"
#include "base/sized.h"
#include "base/thread.h"
#include "base/trace_file.h"
#include "base/trace_summary.h"

#include <gc/profile.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

/* A dump is due at the first count; at the second the file cannot keep up, and events are dropped.
 */
enum {
    DUMP_EVENTS = 1 << 15,
    MOST_EVENTS = 1 << 19
};

typedef GC_ARRAY(gc_trace_event) event_list;

atomic_bool gc_trace_recording;

/* Locks in the order taken. Recording takes only the last, and so never waits for the disk. */
static pthread_mutex_t control_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t file_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static atomic_int process_task;

static struct {
    bool ever_started, by_setting;
    int tasks;
    gc_thread dumper;
} control;

static struct {
    char path[PATH_MAX];
    event_list unwritten;
} file;

static struct {
    pthread_cond_t changed;
    bool running;
    unsigned generation;
    gc_time period;
    event_list events;
    gc_trace_summary summary;
} state = {.changed = PTHREAD_COND_INITIALIZER};

/* One block holds all of an event's strings, with the category first. */
static bool copy_strings(gc_trace_event *event)
{
    const char **strings[] = {&event->category, &event->name, &event->key, &event->group};
    size_t size = 0;
    for (int i = 0; i < 4; i++)
        size += *strings[i] ? strlen(*strings[i]) + 1 : 0;
    char *next = malloc(size + 1);
    if (!next)
        return false;
    for (int i = 0; i < 4; i++) {
        const char *original = *strings[i];
        if (original) {
            *strings[i] = next;
            next = stpcpy(next, original) + 1;
        }
    }
    return true;
}

void gc_trace_record(gc_trace_event event)
{
    static _Thread_local int thread;
    event.duration = gc_monotonic() - event.start;
    event.thread = thread = thread ? thread : gettid();
    pthread_mutex_lock(&lock);
    gc_trace_summary_add(&state.summary, &event);
    if (state.events.count < MOST_EVENTS &&
        gc_array_reserve(&state.events, state.events.count + 1) && copy_strings(&event))
        state.events.items[state.events.count++] = event;
    else
        state.summary.dropped++;
    if (state.events.count == DUMP_EVENTS)
        pthread_cond_signal(&state.changed);
    pthread_mutex_unlock(&lock);
}

void gc_trace_add_wait(int awaited, gc_time waited)
{
    pthread_mutex_lock(&lock);
    gc_trace_summary_add_wait(&state.summary, awaited, waited);
    pthread_mutex_unlock(&lock);
}

uint64_t gc_trace_begin(void)
{
    return gc_trace_recording && state.generation == gc_fork_generation ? gc_monotonic() : 0;
}

void gc_trace_end(uint64_t begun, const char *category, const char *name, const char *key,
                  size_t bytes)
{
    if (begun)
        gc_trace_record((gc_trace_event){.start = (gc_time)begun,
                                         .category = category ? category : "",
                                         .name = name ? name : "",
                                         .key = key,
                                         .bytes = bytes,
                                         .task = process_task});
}

static gc_status write_unwritten(int complete)
{
    GC_TRY(gc_trace_file_append(file.path, file.unwritten.items, file.unwritten.count, complete));
    for (int i = 0; i < file.unwritten.count; i++)
        free((void *)file.unwritten.items[i].category);
    free(file.unwritten.items);
    file.unwritten = (event_list){0};
    return GC_OK;
}

/* The `last` dump of a task says so in the file, unless events were dropped. */
static gc_status dump(bool last)
{
    pthread_mutex_lock(&file_lock);
    gc_status status = file.unwritten.count ? write_unwritten(-1) : GC_OK;
    if (status == GC_OK) {
        pthread_mutex_lock(&lock);
        file.unwritten = state.events;
        state.events = (event_list){0};
        bool complete = last && !state.summary.dropped;
        pthread_mutex_unlock(&lock);
        status = write_unwritten(complete ? process_task : -1);
    }
    pthread_mutex_unlock(&file_lock);
    return status;
}

/* A failure here recurs at the next dump that has a caller to tell. */
static void *dump_regularly(void *unused)
{
    pthread_mutex_lock(&lock);
    while (state.running) {
        /* Not running time: a dump may as well come early, and the thread need not tick. */
        struct timespec due = gc_timespec(gc_monotonic() + state.period);
        pthread_cond_clockwait(&state.changed, &lock, CLOCK_MONOTONIC, &due);
        pthread_mutex_unlock(&lock);
        dump(false);
        pthread_mutex_lock(&lock);
    }
    pthread_mutex_unlock(&lock);
    return unused;
}

static gc_status configure(gc_profile_options options)
{
    if (state.running)
        return gc_fail(GC_ERR_INVALID, "the profiler must be stopped before it is configured");
    if (!(options.period >= 0))
        return gc_fail(GC_ERR_INVALID, "the profiler's period is not a number of seconds");
    const char *name = options.file ? options.file : "profile-%t.json";
    char path[PATH_MAX + 1] = "";
    /* The program may change its directory later. */
    if (name[0] != '/' && getcwd(path, PATH_MAX))
        gc_text_append(path, sizeof path, "/");
    for (const char *mark; (mark = strstr(name, "%t")); name = mark + 2)
        gc_text_append(path, sizeof path, "%.*s%d", (int)(mark - name), name, process_task);
    gc_text_append(path, sizeof path, "%s", name);
    GC_TRY(gc_trace_file_prepare(path, options.append));

    pthread_mutex_lock(&file_lock);
    memcpy(file.path, path, sizeof file.path);
    pthread_mutex_unlock(&file_lock);
    state.period = gc_duration(options.period > 0 ? options.period : 1);
    return GC_OK;
}

static void set_running(bool running)
{
    pthread_mutex_lock(&lock);
    if (running)
        gc_trace_summary_clear(&state.summary);
    gc_trace_recording = state.running = running;
    pthread_cond_signal(&state.changed);
    pthread_mutex_unlock(&lock);
}

static gc_status start(void)
{
    if (state.running)
        return GC_OK;
    if (!state.period)
        GC_TRY(configure((gc_profile_options){0}));
    if (!control.ever_started)
        state.generation = gc_fork_generation;
    set_running(true);
    gc_status status = gc_thread_start(&control.dumper, "gc-profile", dump_regularly, NULL);
    if (status != GC_OK)
        set_running(false);
    control.ever_started |= status == GC_OK;
    return status;
}

static gc_status stop(void)
{
    if (!state.running)
        return GC_OK;
    set_running(false);
    bool last = control.by_setting;
    control.by_setting = false;
    gc_thread_join(&control.dumper);
    return dump(last);
}

/* A forked child has a copy of the profiler, but not its thread, and its locks may be held. */
static bool is_inherited(void)
{
    return state.generation != gc_fork_generation && control.ever_started;
}

static gc_status take_control(void)
{
    if (is_inherited())
        return gc_fail(GC_ERR_INVALID, "the profiler belongs to the process that forked this one");
    pthread_mutex_lock(&control_lock);
    return GC_OK;
}

static gc_status give_up_control(gc_status status)
{
    pthread_mutex_unlock(&control_lock);
    return status;
}

gc_status gc_profile_configure(const gc_profile_options *options)
{
    gc_profile_options own = {0};
    if (options)
        GC_TRY(gc_sized_read(&own, sizeof own, options, "gc_profile_options"));
    GC_TRY(take_control());
    return give_up_control(configure(own));
}

gc_status gc_profile_start(void)
{
    GC_TRY(take_control());
    return give_up_control(start());
}

gc_status gc_profile_stop(void)
{
    GC_TRY(take_control());
    return give_up_control(stop());
}

static gc_status set_recording(bool recording)
{
    GC_TRY(take_control());
    if (!state.running)
        return give_up_control(gc_fail(GC_ERR_INVALID, "the profiler is not running"));
    gc_trace_recording = recording;
    return give_up_control(GC_OK);
}

gc_status gc_profile_pause(void)
{
    return set_recording(false);
}

gc_status gc_profile_resume(void)
{
    return set_recording(true);
}

gc_status gc_profile_dump(void)
{
    GC_TRY(take_control());
    return give_up_control(control.ever_started
                               ? dump(false)
                               : gc_fail(GC_ERR_INVALID, "the profiler was never started"));
}

gc_status gc_profile_summary(char **text)
{
    if (!text)
        return gc_fail(GC_ERR_INVALID, "gc_profile_summary needs a place for the text");
    GC_TRY(take_control());
    pthread_mutex_lock(&lock);
    gc_status status = gc_trace_summary_print(&state.summary, text);
    pthread_mutex_unlock(&lock);
    return give_up_control(status);
}

gc_status gc_trace_task_joined(int task)
{
    process_task = task;
    if (is_inherited())
        return GC_OK;
    const char *name = gc_setting_text(GC_SETTING_PROFILE);
    pthread_mutex_lock(&control_lock);
    gc_status status = GC_OK;
    if (name && !state.running) {
        status = configure((gc_profile_options){.file = name, .append = true});
        status = status == GC_OK ? start() : status;
        control.by_setting = status == GC_OK;
    }
    control.tasks += status == GC_OK;
    return give_up_control(status);
}

gc_status gc_trace_task_left(void)
{
    if (is_inherited())
        return GC_OK;
    pthread_mutex_lock(&control_lock);
    if (--control.tasks == 0 && control.by_setting)
        return give_up_control(stop());
    return give_up_control(state.running ? dump(false) : GC_OK);
}
