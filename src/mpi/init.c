/* Starting and ending, and what a process can ask about itself. */
#include "job.h"
#include "request.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static atomic_bool initialised, finalised;
static int thread_level;
static pthread_t main_thread;

static int join(void)
{
    gc_group *world, *self;
    gc_group_change change = {.struct_size = sizeof change};
    TRY(error_of_status(gc_task_join(NULL, &job.task)));
    TRY(error_of_status(gc_task_group(job.task, "world", &world)));
    TRY(error_of_status(gc_group_last_change(world, &change)));
    if (change.epoch > 0)
        return FAIL(MPI_ERR_OTHER, "an MPI program cannot join a job that is running");
    job.timeout = gc_task_timeout(job.task);
    TRY(error_of_status(gc_group_split(world, 0, &job.notices)));

    gc_task_id id = gc_task_self(job.task);
    char name[32];
    snprintf(name, sizeof name, "self of task %d", id);
    gc_group_spec alone = {
        .struct_size = sizeof alone, .name = name, .members = &id, .member_count = 1};
    TRY(error_of_status(gc_task_create_group(job.task, &alone, &self)));
    TRY(comm_open(&comm_world, world, 1));
    TRY(comm_open(&comm_self, self, comm_derive_id(0, id)));
    return job_watch();
}

static int initialise(int required)
{
    if (required < MPI_THREAD_SINGLE || required > MPI_THREAD_MULTIPLE)
        return FAIL(MPI_ERR_ARG, "%d is no thread level", required);
    if (initialised)
        return FAIL(MPI_ERR_OTHER, "MPI has been initialised already");
    thread_level = required;
    main_thread = pthread_self();
    layer_is_serial = required != MPI_THREAD_MULTIPLE;
    TRY(join());
    initialised = true;
    return MPI_SUCCESS;
}

int MPI_Init(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    return RESULT(NO_COMM, initialise(MPI_THREAD_SINGLE));
}

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    (void)argc, (void)argv;
    CHECK(NO_COMM, initialise(required));
    if (provided)
        *provided = required;
    return MPI_SUCCESS;
}

int MPI_Finalize(void)
{
    mpi_comm *world;
    CHECK(NO_COMM, comm_find(MPI_COMM_WORLD, &world));
    CHECK(MPI_COMM_SELF, attributes_clear(&comm_self.attributes, MPI_COMM_SELF));
    CHECK(MPI_COMM_WORLD, attributes_clear(&world->attributes, MPI_COMM_WORLD));
    request_finish_orphans();
    job_stop_watching();
    gc_status status = gc_task_leave(job.task);
    job = (struct mpi_job){0};
    comm_world.native = comm_self.native = NULL;
    finalised = true;
    return RESULT(NO_COMM, error_of_status(status));
}

static int answer(int value, int *result)
{
    TRY(GIVEN(result));
    *result = value;
    return MPI_SUCCESS;
}

int MPI_Initialized(int *flag)
{
    return RESULT(NO_COMM, answer(initialised, flag));
}

int MPI_Finalized(int *flag)
{
    return RESULT(NO_COMM, answer(finalised, flag));
}

int MPI_Query_thread(int *provided)
{
    return RESULT(NO_COMM, answer(thread_level, provided));
}

int MPI_Is_thread_main(int *flag)
{
    return RESULT(NO_COMM, answer(pthread_equal(main_thread, pthread_self()) != 0, flag));
}

int MPI_Get_version(int *version, int *subversion)
{
    CHECK(NO_COMM, answer(MPI_VERSION, version));
    return RESULT(NO_COMM, answer(MPI_SUBVERSION, subversion));
}

int MPI_Get_library_version(char *version, int *resultlen)
{
    CHECK(NO_COMM, GIVEN(version));
    int length =
        snprintf(version, MPI_MAX_LIBRARY_VERSION_STRING,
                 "groupcomm %s, a part of MPI with MPICH's binary interface", gc_version());
    return RESULT(NO_COMM, answer(length, resultlen));
}

int MPI_Get_processor_name(char *name, int *resultlen)
{
    CHECK(NO_COMM, GIVEN(name));
    if (gethostname(name, MPI_MAX_PROCESSOR_NAME) != 0)
        return RESULT(NO_COMM, FAIL(MPI_ERR_OTHER, "the host has no name"));
    return RESULT(NO_COMM, answer((int)strlen(name), resultlen));
}

static double read_clock(int (*reader)(clockid_t, struct timespec *))
{
    struct timespec time;
    reader(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

double MPI_Wtime(void)
{
    return read_clock(clock_gettime);
}

double MPI_Wtick(void)
{
    return read_clock(clock_getres);
}

/* It is for a profiler to replace. */
int MPI_Pcontrol(int level, ...)
{
    (void)level;
    return MPI_SUCCESS;
}
