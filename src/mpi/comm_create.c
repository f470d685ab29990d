/* Making communicators from others. */
#include "job.h"
#include "request.h"
#include "ulfm.h"

#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>

int comm_split(mpi_comm *comm, int colour, int key, mpi_comm **made)
{
    if (colour < 0 && colour != MPI_UNDEFINED)
        return FAIL(MPI_ERR_ARG, "the colour is %d", colour);
    TRY(ulfm_check_collective(comm));
    uint64_t id = comm_derive_id(comm_derive_id(comm->id, comm->children++), colour);
    gc_group *native;
    TRY(ulfm_result(comm, gc_group_split_by_key(comm->native, colour, key, &native)));
    *made = NULL;
    return native ? comm_adopt(comm, native, id, made) : MPI_SUCCESS;
}

/* The members find each other by the id, so that none waits here. */
static int enter(const mpi_comm *parent, const mpi_group *members, uint64_t id, mpi_comm **made)
{
    char name[32];
    snprintf(name, sizeof name, "mpi.%016" PRIx64, id);
    gc_group_spec spec = {.struct_size = sizeof spec,
                          .name = name,
                          .members = members->tasks,
                          .member_count = members->size};
    gc_group *native;
    TRY(error_of_status(gc_task_create_group(job.task, &spec, &native)));
    return comm_adopt(parent, native, id, made);
}

static int find_parent(MPI_Comm comm, MPI_Comm *newcomm, mpi_comm **parent)
{
    TRY(comm_find(comm, parent));
    TRY(GIVEN(newcomm));
    *newcomm = MPI_COMM_NULL;
    return MPI_SUCCESS;
}

/* Gives the program a communicator that is complete, or else frees it. */
static int publish(mpi_comm *made, int error, MPI_Comm *newcomm)
{
    if (made && error) {
        attributes_clear(&made->attributes, made->object.handle);
        comm_release(made);
    } else if (made) {
        *newcomm = made->object.handle;
    }
    return error;
}

static int inherit(mpi_comm *parent, mpi_comm *made)
{
    if (parent->grid && !(made->grid = grid_new(parent->grid->dimensions, parent->grid->axes)))
        return FAIL_MEMORY();
    return attributes_copy(&parent->attributes, parent->object.handle, &made->attributes);
}

static int duplicate(MPI_Comm comm, MPI_Comm *newcomm)
{
    mpi_comm *parent, *made;
    TRY(find_parent(comm, newcomm, &parent));
    if (ulfm_dup_shrinks(parent))
        return ulfm_shrink(parent, newcomm);
    TRY(comm_split(parent, 0, 0, &made));
    return publish(made, made ? inherit(parent, made) : MPI_SUCCESS, newcomm);
}

int MPI_Comm_dup(MPI_Comm comm, MPI_Comm *newcomm)
{
    return RESULT(comm, duplicate(comm, newcomm));
}

int MPI_Comm_dup_with_info(MPI_Comm comm, MPI_Info info, MPI_Comm *newcomm)
{
    (void)info;
    return RESULT(comm, duplicate(comm, newcomm));
}

int MPI_Comm_idup(MPI_Comm comm, MPI_Comm *newcomm, MPI_Request *request)
{
    mpi_comm *parent, *made;
    CHECK(comm, find_parent(comm, newcomm, &parent));
    CHECK(comm, GIVEN(request));
    CHECK(comm, ulfm_check_collective(parent));
    CHECK(comm,
          enter(parent, parent->group, comm_derive_id(parent->id, parent->children++), &made));
    int error = inherit(parent, made);
    if (!error)
        error = request_start_collective(__func__, parent, &(mpi_arguments){.kind = GC_BARRIER},
                                         request);
    return RESULT(comm, publish(made, error, newcomm));
}

static int split(mpi_comm *parent, int colour, int key, MPI_Comm *newcomm)
{
    mpi_comm *made;
    TRY(comm_split(parent, colour, key, &made));
    return publish(made, MPI_SUCCESS, newcomm);
}

int MPI_Comm_split(MPI_Comm comm, int color, int key, MPI_Comm *newcomm)
{
    mpi_comm *parent;
    CHECK(comm, find_parent(comm, newcomm, &parent));
    return RESULT(comm, split(parent, color, key, newcomm));
}

int MPI_Comm_split_type(MPI_Comm comm, int split_type, int key, MPI_Info info, MPI_Comm *newcomm)
{
    (void)info;
    mpi_comm *parent;
    CHECK(comm, find_parent(comm, newcomm, &parent));
    CHECK(comm, ulfm_check_collective(parent));
    if (split_type != MPI_COMM_TYPE_SHARED && split_type != MPI_UNDEFINED)
        return RESULT(comm, FAIL(MPI_ERR_UNSUPPORTED_OPERATION,
                                 "the only type of split is MPI_COMM_TYPE_SHARED"));
    int host = gc_group_host(parent->native, parent->rank);
    return RESULT(comm,
                  split(parent, split_type == MPI_UNDEFINED ? split_type : host, key, newcomm));
}

/* `rank` gets this process's in the subset, or MPI_UNDEFINED. */
static int find_subset(const mpi_comm *parent, MPI_Group group, mpi_group **subset, int *rank)
{
    TRY(group_find(group, subset));
    for (int i = 0; i < (*subset)->size; i++)
        if (group_rank_of(parent->group, (*subset)->tasks[i]) == MPI_UNDEFINED)
            return FAIL(MPI_ERR_GROUP, "rank %d of the group is not in the communicator", i);
    *rank = group_rank_of(*subset, gc_task_self(job.task));
    return MPI_SUCCESS;
}

/* Members may give disjoint groups, which their first tasks tell apart. */
int MPI_Comm_create(MPI_Comm comm, MPI_Group group, MPI_Comm *newcomm)
{
    mpi_comm *parent, *made;
    mpi_group *subset;
    int rank;
    CHECK(comm, find_parent(comm, newcomm, &parent));
    CHECK(comm, find_subset(parent, group, &subset, &rank));
    CHECK(comm, comm_split(parent, rank == MPI_UNDEFINED ? rank : subset->tasks[0], rank, &made));
    bool agrees = !made || group_compare(made->group, subset) == MPI_IDENT;
    int error = agrees ? MPI_SUCCESS : FAIL(MPI_ERR_GROUP, "its members gave different groups");
    return RESULT(comm, publish(made, error, newcomm));
}

typedef struct subset_uses {
    uint64_t id, count;
} subset_uses;

static int compare_uses(const void *left, const void *right)
{
    uint64_t a = ((const subset_uses *)left)->id, b = ((const subset_uses *)right)->id;
    return (a > b) - (a < b);
}

/* Only the subset's members make the call, so only they can count it. */
static int identify_subset(mpi_comm *parent, const mpi_group *subset, int tag, uint64_t *id)
{
    subset_uses *fresh = calloc(1, sizeof *fresh);
    if (!fresh)
        return FAIL_MEMORY();
    fresh->id = comm_derive_id(~parent->id, tag);
    for (int rank = 0; rank < subset->size; rank++)
        fresh->id = comm_derive_id(fresh->id, subset->tasks[rank]);
    layer_lock();
    subset_uses **uses = tsearch(fresh, &parent->subsets, compare_uses);
    if (uses)
        *id = comm_derive_id(fresh->id, (*uses)->count++);
    if (!uses || *uses != fresh)
        free(fresh);
    layer_unlock();
    return uses ? MPI_SUCCESS : FAIL_MEMORY();
}

/* A member that knows the parent to be revoked may never come. */
static int meet(mpi_comm *parent, const mpi_comm *made)
{
    gc_collective barrier = {.struct_size = sizeof barrier, .kind = GC_BARRIER};
    gc_request *request;
    TRY(error_of_status(gc_start(made->native, &barrier, &request)));
    for (int ended; gc_wait_any(&request, 1, WAIT_SLICE, &ended) == GC_OK && ended < 0;)
        if (ulfm_check_message(parent) != MPI_SUCCESS)
            gc_group_abort(made->native, "its parent was revoked");
    return error_of_status(gc_wait(request));
}

int MPI_Comm_create_group(MPI_Comm comm, MPI_Group group, int tag, MPI_Comm *newcomm)
{
    mpi_comm *parent, *made;
    mpi_group *subset;
    int rank;
    uint64_t id = 0;
    CHECK(comm, find_parent(comm, newcomm, &parent));
    CHECK(comm, find_subset(parent, group, &subset, &rank));
    if (tag < 0)
        return RESULT(comm, FAIL(MPI_ERR_TAG, "the tag is %d", tag));
    if (rank == MPI_UNDEFINED)
        return MPI_SUCCESS;
    CHECK(comm, identify_subset(parent, subset, tag, &id));
    CHECK(comm, enter(parent, subset, id, &made));
    return RESULT(comm, publish(made, meet(parent, made), newcomm));
}
