#include "profile.h"

#include <errno.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum {
    MOST_TASKS = 1 << 20
};

typedef struct account {
    bool complete; /* The task wrote all its events. */
    long calls;
    double busy, waited, awaited; /* In microseconds. */
} account;

gc_status profile_begin(const char *file, bool fresh)
{
    if (strstr(file, "%t"))
        return gc_set_error(GC_ERR_INVALID,
                            "--profile writes one file for all tasks: drop the %%t");
    FILE *trace = fopen(file, fresh ? "we" : "ae");
    /* Absolute, since a task may start in, or move to, another directory. */
    char *path = trace && fclose(trace) == 0 ? realpath(file, NULL) : NULL;
    if (!path)
        return gc_set_error(GC_ERR_IO, "cannot write the profile %s: %s", file, strerror(errno));
    setenv("GC_PROFILE", path, 1);
    free(path);
    return GC_OK;
}

static void add_event(account *accounts, const char *line)
{
    json_t *event = json_loads(line, JSON_DISABLE_EOF_CHECK, NULL);
    const char *category, *label;
    int task, awaited = 0;
    double duration, waited = 0;
    if (event &&
        json_unpack(event, "{s:s, s:i, s:F, s:{s?i, s?F}}", "cat", &category, "pid", &task, "dur",
                    &duration, "args", "waited_for", &awaited, "waited_us", &waited) == 0 &&
        strcmp(category, "collective") == 0 && (unsigned)task < MOST_TASKS &&
        (unsigned)awaited < MOST_TASKS) {
        accounts[task].calls++;
        accounts[task].busy += duration;
        accounts[task].waited += waited;
        accounts[awaited].awaited += waited;
    } else if (json_unpack(event, "{s:i, s:{s:s}}", "pid", &task, "args", "labels", &label) == 0 &&
               (unsigned)task < MOST_TASKS) {
        accounts[task].complete |= strcmp(label, "complete") == 0;
    }
    json_decref(event);
}

/* The tasks here that ended in good order, but whose events are not all in the trace. */
static int count_incomplete(const account *accounts, const roster *tasks)
{
    int missing = 0;
    for (const task_record *task = tasks->tasks; task < tasks->tasks + tasks->count; task++)
        missing += task->id < 0 ? task->fate == FATE_FINISHED
                                : task->state == GC_TASK_LEFT && task->id < MOST_TASKS &&
                                      !accounts[task->id].complete;
    /* Under --join the ids are unknown, so any task's label will do. */
    for (int task = 0; tasks->given->join && task < MOST_TASKS; task++)
        missing -= accounts[task].complete;
    return missing > 0 ? missing : 0;
}

static void print_table(const account *accounts, output *out)
{
    output_say(out, "%6s %12s %14s %12s %14s", "task", "collectives", "time in them", "waited",
               "was waited for");
    for (int task = 0; task < MOST_TASKS; task++) {
        const account *own = &accounts[task];
        if (own->calls || own->awaited > 0)
            output_say(out, "%6d %12ld %14.3f %12.3f %14.3f", task, own->calls, own->busy / 1e3,
                       own->waited / 1e3, own->awaited / 1e3);
    }
}

/* An event at a time, so that a trace of any length fits. */
static bool read_trace(FILE *trace, account *accounts)
{
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, trace) > 0;)
        add_event(accounts, line);
    free(line);
    return feof(trace);
}

void profile_report(const char *file, const roster *tasks, output *out)
{
    FILE *trace = fopen(file, "re");
    account *accounts = calloc(MOST_TASKS, sizeof *accounts); /* Untouched pages cost nothing. */
    struct stat about;
    if (!trace || !accounts || fstat(fileno(trace), &about) != 0 ||
        (about.st_size && !read_trace(trace, accounts))) {
        output_say(out, "cannot read the profile %s: %s", file, strerror(errno));
    } else {
        int incomplete = count_incomplete(accounts, tasks);
        if (incomplete)
            output_say(out, "%d task%s did not write all events to %s; is the disk full?",
                       incomplete, incomplete == 1 ? "" : "s", file);
        if (about.st_size) {
            output_say(out, "%s trace is in %s; times in milliseconds:",
                       incomplete ? "part of the" : "the", file);
            print_table(accounts, out);
        } else {
            output_say(out, "there is no trace: %s is empty", file);
        }
    }
    free(accounts);
    if (trace)
        fclose(trace);
}
