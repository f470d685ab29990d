/* A communicator's life, and what can be asked of it. */
#include "comm.h"

#include <search.h>
#include <stdlib.h>
#include <xxhash.h>

mpi_comm comm_world = {
    .object.handle = MPI_COMM_WORLD, .errhandler = MPI_ERRORS_ARE_FATAL, .name = "MPI_COMM_WORLD"};
mpi_comm comm_self = {
    .object.handle = MPI_COMM_SELF, .errhandler = MPI_ERRORS_ARE_FATAL, .name = "MPI_COMM_SELF"};

uint64_t comm_derive_id(uint64_t id, uint64_t number)
{
    return XXH3_64bits((uint64_t[]){id, number}, 2 * sizeof id);
}

int comm_open(mpi_comm *comm, gc_group *native, uint64_t id)
{
    comm->rank = gc_group_rank(native);
    comm->size = gc_group_size(native);
    comm->id = id;
    gc_task_id *tasks = malloc(comm->size * sizeof *tasks);
    for (int rank = 0; tasks && rank < comm->size; rank++)
        tasks[rank] = gc_group_member(native, rank);
    TRY(group_make(tasks, comm->size, &comm->group));
    comm->native = native;
    return MPI_SUCCESS;
}

int comm_adopt(const mpi_comm *parent, gc_group *native, uint64_t id, mpi_comm **made)
{
    mpi_comm *comm = handle_new(KIND_COMM, sizeof *comm);
    if (!comm || comm_open(comm, native, id) != MPI_SUCCESS) {
        if (comm)
            handle_free(KIND_COMM, &comm->object);
        gc_group_free(native);
        return FAIL_MEMORY();
    }
    comm->errhandler = parent->errhandler;
    errhandler_hold(comm->errhandler);
    *made = comm;
    return MPI_SUCCESS;
}

int comm_release(mpi_comm *comm)
{
    if (!object_drop(&comm->object))
        return MPI_SUCCESS;
    gc_status status = comm_world.native ? gc_group_free(comm->native) : GC_OK;
    group_release(comm->group);
    errhandler_release(comm->errhandler);
    tdestroy(comm->subsets, free);
    free(comm->failed);
    free(comm->grid);
    handle_free(KIND_COMM, &comm->object);
    return status == GC_ERR_MISMATCH ? error_of_status(status) : MPI_SUCCESS;
}

static int free_comm(const char *call, MPI_Comm *comm)
{
    mpi_comm *self;
    int error = GIVEN(comm);
    if (error || (error = comm_find(*comm, &self)))
        return error_raise(call, NO_COMM, error);
    error = abi_is_predefined(*comm) ? FAIL(MPI_ERR_COMM, "%s cannot be freed", self->name)
                                     : attributes_clear(&self->attributes, *comm);
    if (error)
        return error_raise(call, *comm, error);
    bool returns = self->errhandler == MPI_ERRORS_RETURN;
    *comm = MPI_COMM_NULL;
    error = comm_release(self);
    return error && returns ? error_code(call, error) : error_result(call, NO_COMM, error);
}

int MPI_Comm_free(MPI_Comm *comm)
{
    return free_comm(__func__, comm);
}

int MPI_Comm_disconnect(MPI_Comm *comm)
{
    return free_comm(__func__, comm);
}

static int find_for(MPI_Comm comm, const void *result, mpi_comm **self)
{
    TRY(comm_find(comm, self));
    return GIVEN(result);
}

int MPI_Comm_rank(MPI_Comm comm, int *rank)
{
    mpi_comm *self;
    CHECK(comm, find_for(comm, rank, &self));
    *rank = self->rank;
    return MPI_SUCCESS;
}

int MPI_Comm_size(MPI_Comm comm, int *size)
{
    mpi_comm *self;
    CHECK(comm, find_for(comm, size, &self));
    *size = self->size;
    return MPI_SUCCESS;
}

int MPI_Comm_group(MPI_Comm comm, MPI_Group *group)
{
    mpi_comm *self;
    CHECK(comm, find_for(comm, group, &self));
    object_hold(&self->group->object);
    *group = self->group->object.handle;
    return MPI_SUCCESS;
}

int MPI_Comm_compare(MPI_Comm comm1, MPI_Comm comm2, int *result)
{
    mpi_comm *first, *second;
    CHECK(comm1, find_for(comm1, result, &first));
    CHECK(comm1, comm_find(comm2, &second));
    *result = group_compare(first->group, second->group);
    if (*result == MPI_IDENT && first != second)
        *result = MPI_CONGRUENT;
    return MPI_SUCCESS;
}

int MPI_Comm_test_inter(MPI_Comm comm, int *flag)
{
    CHECK(comm, find_for(comm, flag, &(mpi_comm *){NULL}));
    *flag = 0;
    return MPI_SUCCESS;
}

/* No process is ever spawned. */
int MPI_Comm_get_parent(MPI_Comm *parent)
{
    CHECK(NO_COMM, GIVEN(parent));
    *parent = MPI_COMM_NULL;
    return MPI_SUCCESS;
}

int MPI_Comm_set_name(MPI_Comm comm, const char *name)
{
    mpi_comm *self;
    CHECK(comm, comm_find(comm, &self));
    return RESULT(comm, name_set(self->name, name));
}

int MPI_Comm_get_name(MPI_Comm comm, char *name, int *resultlen)
{
    mpi_comm *self;
    CHECK(comm, comm_find(comm, &self));
    return RESULT(comm, name_get(self->name, name, resultlen));
}
