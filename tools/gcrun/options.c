#include "options.h"

#include "../arguments.h"

#include <argp.h>
#include <math.h>
#include <stdlib.h>

enum {
    MAX_TASKS = 65536,
    MAX_RESTARTS = 1000000
};

enum {
    KEY_TAG = 256,
    KEY_NO_BIND,
    KEY_MPI,
    KEY_GRACE,
    KEY_SERVERS,
    KEY_PROFILE,
    KEY_ELASTIC,
    KEY_MIN,
    KEY_RESTARTS,
    KEY_FAILOVER,
    KEY_LISTEN,
    KEY_JOB_FILE,
    KEY_SIZE,
    KEY_DRIVER_ONLY,
    KEY_JOIN
};

static const struct argp_option table[] = {
    {"tasks", 'n', "N", 0, "Start N tasks on this host", 1},
    {"tag", KEY_TAG, NULL, 0, "Put the task's number before each line of output", 1},
    {"no-bind", KEY_NO_BIND, NULL, 0, "Do not bind tasks to cores", 1},
    {"mpi", KEY_MPI, NULL, 0, "Run a program of MPICH or mpi4py on groupcomm's libmpi", 1},
    {"grace", KEY_GRACE, "SECONDS", 0, "Kill tasks this long after signalling them to end (1)", 1},
    {"servers", KEY_SERVERS, "S", 0, "Also start S kvstore servers, with the same program", 1},
    {"profile", KEY_PROFILE, "FILE", 0, "Write one Chrome trace of every task's calls", 1},
    {NULL, 0, NULL, 0, "Jobs that survive losses:", 2},
    {"elastic", KEY_ELASTIC, NULL, 0, "Carry on when a task is lost, and admit new tasks", 2},
    {"min", KEY_MIN, "M", 0, "Start once M tasks are in, and fail if fewer remain", 2},
    {"restarts", KEY_RESTARTS, "K", 0, "Replace up to K lost tasks (0)", 2},
    {"failover", KEY_FAILOVER, NULL, 0, "Have a task take over if the driver is lost", 2},
    {NULL, 0, NULL, 0, "Jobs with several launchers:", 3},
    {"listen", KEY_LISTEN, "HOST[:PORT]", 0, "The driver's address (127.0.0.1)", 3},
    {"job-file", KEY_JOB_FILE, "FILE", 0, "Keep the address and token in FILE, for --join", 3},
    {"size", KEY_SIZE, "S", 0, "The job starts with S tasks, N of them from here (N)", 3},
    {"driver-only", KEY_DRIVER_ONLY, NULL, 0, "Start no task; print the driver's address", 3},
    {"join", KEY_JOIN, "FILE", 0, "Add the tasks to the job that wrote FILE", 3},
    {0}};

static double parse_grace(struct argp_state *state, const char *text)
{
    char *end;
    double seconds = strtod(text, &end);
    if (end == text || *end || !isfinite(seconds) || seconds < 0)
        argp_error(state, "--grace is \"%s\", but must be a number of seconds", text);
    return seconds;
}

static const char *find_conflict(const options *given)
{
    if (given->join && (given->driver_only || given->listen || given->job_file || given->size))
        return "--join runs no driver: drop --driver-only, --listen, --job-file and --size";
    if (given->driver_only && given->command)
        return "--driver-only starts no program";
    if (given->servers && (given->join || given->driver_only || given->size))
        return "--servers starts a whole job here: drop --join, --driver-only and --size";
    if (given->mpi && (given->restarts || given->servers))
        return "an MPI program has no replacements or servers: drop --restarts and --servers";
    if (given->driver_only && given->profile)
        return "--driver-only has no task to profile";
    if (given->driver_only && given->restarts)
        return "--driver-only has no task to restart";
    if (given->driver_only && given->tasks && given->size && given->tasks != given->size)
        return "with --driver-only, -n and --size mean the same; give one";
    if (!given->driver_only && !given->command)
        return "no program to run";
    if (!given->tasks && !(given->driver_only && given->size))
        return "say how many tasks with -n N";
    if (given->size && given->size < given->tasks)
        return "--size is less than -n";
    if (given->min > (given->size ? given->size : given->tasks))
        return "--min is more than the number of tasks";
    /* With --join, the job file says whether the job is elastic. */
    if ((given->min || given->restarts) && !given->elastic && !given->join)
        return "--min and --restarts need --elastic";
    const char *token = getenv("GC_TOKEN");
    if ((given->driver_only || given->size > given->tasks) && !given->job_file &&
        !(token && *token))
        return "tasks started elsewhere need the token: give --job-file, or set GC_TOKEN";
    return NULL;
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    options *given = state->input;
    switch (key) {
    case 'n':
        given->tasks = parse_integer(state, "-n", text, 1, MAX_TASKS);
        return 0;
    case KEY_SERVERS:
        given->servers = parse_integer(state, "--servers", text, 0, MAX_TASKS);
        return 0;
    case KEY_PROFILE:
        given->profile = text;
        return 0;
    case KEY_SIZE:
        given->size = parse_integer(state, "--size", text, 1, MAX_TASKS);
        return 0;
    case KEY_MIN:
        given->min = parse_integer(state, "--min", text, 1, MAX_TASKS);
        return 0;
    case KEY_RESTARTS:
        given->restarts = parse_integer(state, "--restarts", text, 0, MAX_RESTARTS);
        return 0;
    case KEY_GRACE:
        given->grace = parse_grace(state, text);
        return 0;
    case KEY_TAG:
        given->tag = true;
        return 0;
    case KEY_NO_BIND:
        given->no_bind = true;
        return 0;
    case KEY_MPI:
        given->mpi = true;
        return 0;
    case KEY_ELASTIC:
        given->elastic = true;
        return 0;
    case KEY_FAILOVER:
        given->failover = true;
        return 0;
    case KEY_DRIVER_ONLY:
        given->driver_only = true;
        return 0;
    case KEY_LISTEN:
        given->listen = text;
        return 0;
    case KEY_JOB_FILE:
        given->job_file = text;
        return 0;
    case KEY_JOIN:
        given->join = text;
        return 0;
    case ARGP_KEY_ARGS:
        given->command = state->argv + state->next;
        return 0;
    case ARGP_KEY_SUCCESS:
        if (find_conflict(given))
            argp_error(state, "%s", find_conflict(given));
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

options options_parse(int argc, char **argv)
{
    static const struct argp parser = {
        .options = table,
        .parser = parse_option,
        .args_doc = "-n N PROGRAM [ARGUMENT...]\n"
                    "--join FILE -n N PROGRAM [ARGUMENT...]\n"
                    "--driver-only -n N",
        .doc = "Runs a groupcomm job: its driver, and N tasks on this host.\v"
               "The exit status is that of the failure that ended the job; 128 plus its number "
               "for a signal. If GC_TOKEN is set, it is the job's token."};
    /* The library refuses a value other than 0 or 1. */
    const char *failover = getenv("GC_FAILOVER");
    options given = {.grace = 1, .failover = failover && strtol(failover, NULL, 10) == 1};
    argp_program_version_hook = print_version;
    argp_parse(&parser, argc, argv, ARGP_IN_ORDER, NULL, &given);
    given.tasks += given.servers;
    if (!given.size)
        given.size = given.tasks;
    if (given.driver_only)
        given.tasks = 0;
    return given;
}
