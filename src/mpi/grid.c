/* Cartesian topologies. Ranks run through a grid in C's order, and are never reordered. */
#include "comm.h"

#include <stdlib.h>
#include <string.h>

mpi_grid *grid_new(int dimensions, const mpi_axis *axes)
{
    mpi_grid *grid = calloc(1, sizeof *grid + dimensions * sizeof *axes);
    if (grid)
        grid->dimensions = dimensions;
    if (grid && axes)
        memcpy(grid->axes, axes, dimensions * sizeof *axes);
    return grid;
}

static int find_grid(MPI_Comm comm, mpi_comm **self)
{
    TRY(comm_find(comm, self));
    return (*self)->grid ? MPI_SUCCESS : FAIL(MPI_ERR_TOPOLOGY, "the communicator has no grid");
}

static int check_list(int length, const int *list)
{
    return length == 0 || (length > 0 && list)
               ? MPI_SUCCESS
               : FAIL(MPI_ERR_DIMS, "there is no list of %d dimensions", length);
}

/* This process's rank in such a grid, or MPI_UNDEFINED. */
static int place(const mpi_comm *comm, int ndims, const int *dims, int *rank)
{
    TRY(check_list(ndims, dims));
    int64_t size = 1;
    for (int i = 0; i < ndims; i++)
        if (dims[i] <= 0 || (size *= dims[i]) > comm->size)
            return FAIL(MPI_ERR_DIMS, "the grid must have 1 to %d ranks", comm->size);
    *rank = comm->rank < size ? comm->rank : MPI_UNDEFINED;
    return MPI_SUCCESS;
}

/* It takes over `grid`. */
static int split_onto(mpi_comm *parent, int colour, mpi_grid *grid, MPI_Comm *newcomm)
{
    mpi_comm *made = NULL;
    int error = grid ? GIVEN(newcomm) : FAIL_MEMORY();
    if (!error && !(error = comm_split(parent, colour, 0, &made)))
        *newcomm = made ? made->object.handle : MPI_COMM_NULL;
    if (made)
        made->grid = grid;
    else
        free(grid);
    return error;
}

int MPI_Cart_create(MPI_Comm comm, int ndims, const int dims[], const int periods[], int reorder,
                    MPI_Comm *newcomm)
{
    (void)reorder;
    mpi_comm *self;
    int rank;
    CHECK(comm, comm_find(comm, &self));
    CHECK(comm, place(self, ndims, dims, &rank));
    CHECK(comm, check_list(ndims, periods));
    mpi_grid *grid = grid_new(ndims, NULL);
    for (int i = 0; grid && i < ndims; i++)
        grid->axes[i] = (mpi_axis){dims[i], periods[i]};
    return RESULT(comm, split_onto(self, rank == MPI_UNDEFINED ? rank : 0, grid, newcomm));
}

int MPI_Cart_map(MPI_Comm comm, int ndims, const int dims[], const int periods[], int *newrank)
{
    (void)periods;
    mpi_comm *self;
    CHECK(comm, comm_find(comm, &self));
    CHECK(comm, GIVEN(newrank));
    return RESULT(comm, place(self, ndims, dims, newrank));
}

/* How far apart the ranks of neighbours along `axis` are. */
static int stride_of(const mpi_grid *grid, int axis)
{
    int stride = 1;
    while (++axis < grid->dimensions)
        stride *= grid->axes[axis].length;
    return stride;
}

static int coordinate(const mpi_grid *grid, int axis, int rank)
{
    return rank / stride_of(grid, axis) % grid->axes[axis].length;
}

/* -1 past the edge. */
static int wrap(mpi_axis axis, int64_t position)
{
    if (axis.periodic)
        return (int)((position % axis.length + axis.length) % axis.length);
    return position >= 0 && position < axis.length ? (int)position : -1;
}

int MPI_Cart_sub(MPI_Comm comm, const int remain_dims[], MPI_Comm *newcomm)
{
    mpi_comm *self;
    CHECK(comm, find_grid(comm, &self));
    const mpi_grid *whole = self->grid;
    CHECK(comm, check_list(whole->dimensions, remain_dims));
    mpi_grid *part = grid_new(whole->dimensions, NULL);
    int colour = 0, kept = 0;
    for (int i = 0; part && i < whole->dimensions; i++) {
        if (remain_dims[i])
            part->axes[kept++] = whole->axes[i];
        else
            colour = colour * whole->axes[i].length + coordinate(whole, i, self->rank);
        part->dimensions = kept;
    }
    return RESULT(comm, split_onto(self, colour, part, newcomm));
}

int MPI_Topo_test(MPI_Comm comm, int *status)
{
    mpi_comm *self;
    CHECK(comm, comm_find(comm, &self));
    CHECK(comm, GIVEN(status));
    *status = self->grid ? MPI_CART : MPI_UNDEFINED;
    return MPI_SUCCESS;
}

int MPI_Cartdim_get(MPI_Comm comm, int *ndims)
{
    mpi_comm *self;
    CHECK(comm, find_grid(comm, &self));
    CHECK(comm, GIVEN(ndims));
    *ndims = self->grid->dimensions;
    return MPI_SUCCESS;
}

static int locate(const mpi_comm *comm, int rank, int maxdims, int *coords)
{
    int dimensions = comm->grid->dimensions;
    if (rank < 0 || rank >= comm->size)
        return FAIL(MPI_ERR_RANK, "%d is not one of the %d ranks", rank, comm->size);
    if (maxdims < dimensions)
        return FAIL(MPI_ERR_ARG, "the grid has %d dimensions, not %d", dimensions, maxdims);
    TRY(check_list(dimensions, coords));
    for (int i = 0; i < dimensions; i++)
        coords[i] = coordinate(comm->grid, i, rank);
    return MPI_SUCCESS;
}

int MPI_Cart_coords(MPI_Comm comm, int rank, int maxdims, int coords[])
{
    mpi_comm *self;
    CHECK(comm, find_grid(comm, &self));
    return RESULT(comm, locate(self, rank, maxdims, coords));
}

int MPI_Cart_get(MPI_Comm comm, int maxdims, int dims[], int periods[], int coords[])
{
    mpi_comm *self;
    CHECK(comm, find_grid(comm, &self));
    CHECK(comm, locate(self, self->rank, maxdims, coords));
    int dimensions = self->grid->dimensions;
    CHECK(comm, check_list(dimensions, dims));
    CHECK(comm, check_list(dimensions, periods));
    for (int i = 0; i < dimensions; i++) {
        dims[i] = self->grid->axes[i].length;
        periods[i] = self->grid->axes[i].periodic;
    }
    return MPI_SUCCESS;
}

int MPI_Cart_rank(MPI_Comm comm, const int coords[], int *rank)
{
    mpi_comm *self;
    CHECK(comm, find_grid(comm, &self));
    CHECK(comm, GIVEN(rank));
    const mpi_grid *grid = self->grid;
    CHECK(comm, check_list(grid->dimensions, coords));
    *rank = 0;
    for (int i = 0; i < grid->dimensions; i++) {
        int position = wrap(grid->axes[i], coords[i]);
        if (position < 0)
            return RESULT(comm, FAIL(MPI_ERR_ARG, "coordinate %d is off the grid", i));
        *rank = *rank * grid->axes[i].length + position;
    }
    return MPI_SUCCESS;
}

static int neighbour(const mpi_comm *comm, int axis, int64_t distance)
{
    int own = coordinate(comm->grid, axis, comm->rank);
    int other = wrap(comm->grid->axes[axis], own + distance);
    return other < 0 ? MPI_PROC_NULL : comm->rank + (other - own) * stride_of(comm->grid, axis);
}

int MPI_Cart_shift(MPI_Comm comm, int direction, int disp, int *rank_source, int *rank_dest)
{
    mpi_comm *self;
    CHECK(comm, find_grid(comm, &self));
    CHECK(comm, GIVEN(rank_source));
    CHECK(comm, GIVEN(rank_dest));
    if (direction < 0 || direction >= self->grid->dimensions)
        return RESULT(comm, FAIL(MPI_ERR_DIMS, "the grid has no dimension %d", direction));
    *rank_source = neighbour(self, direction, -(int64_t)disp);
    *rank_dest = neighbour(self, direction, disp);
    return MPI_SUCCESS;
}

enum {
    MOST_FACTORS = 31,   /* Of an int, other than 1. */
    MOST_DIVISORS = 1600 /* Of an int. */
};

typedef struct divisors {
    int count, values[MOST_DIVISORS]; /* Ascending. */
} divisors;

static void list_divisors(int number, divisors *all)
{
    all->count = 0;
    for (int divisor = 1; divisor <= number / divisor; divisor++)
        if (number % divisor == 0)
            all->values[all->count++] = divisor;
    for (int i = all->count; i-- > 0;)
        if (all->values[i] != number / all->values[i])
            all->values[all->count++] = number / all->values[i];
}

/* Descending factors up to `limit`, each as small as those after it allow. It leaves out the 1s. */
static bool factorise(const divisors *all, int number, int count, int limit, int *factors)
{
    if (number == 1)
        return true;
    for (int i = 1; count > 0 && i < all->count && all->values[i] <= limit; i++) {
        int factor = all->values[i];
        int64_t reach = 1;
        for (int times = 0; times < count && reach < number; times++)
            reach *= factor;
        if (reach >= number && number % factor == 0 &&
            factorise(all, number / factor, count - 1, factor, factors + 1)) {
            *factors = factor;
            return true;
        }
    }
    return false;
}

int MPI_Dims_create(int nnodes, int ndims, int dims[])
{
    CHECK(NO_COMM, check_list(ndims, dims));
    int left = nnodes, open = 0, factors[MOST_FACTORS] = {0};
    for (int i = 0; i < ndims && left > 0; i++) {
        open += dims[i] == 0;
        if (dims[i])
            left = left % dims[i] == 0 ? left / dims[i] : 0;
    }
    divisors all;
    list_divisors(left, &all);
    if (nnodes <= 0 || left <= 0 || !factorise(&all, left, open, left, factors))
        return RESULT(NO_COMM, FAIL(MPI_ERR_DIMS, "no such grid has %d ranks", nnodes));
    for (int i = 0, next = 0; i < ndims; i++)
        if (dims[i] == 0)
            dims[i] = factors[next] ? factors[next++] : 1;
    return MPI_SUCCESS;
}
