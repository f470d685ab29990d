/* The constructors of datatypes. */
#include "datatype.h"

#include <stdlib.h>
#include <string.h>

typedef struct integer_list {
    const int *values;
    int count;
} integer_list;

/* A constructor's arguments, in the order that MPI_Type_get_contents gives them. */
typedef struct arguments {
    int combiner;
    integer_list integers[6];
    const MPI_Aint *addresses;
    int address_count;
    const MPI_Datatype *types;
    int type_count;
} arguments;

static int record(const arguments *given, mpi_recipe *recipe)
{
    const int lists = sizeof given->integers / sizeof *given->integers;
    size_t integer_count = 0;
    for (int i = 0; i < lists; i++)
        integer_count += given->integers[i].count;
    recipe->combiner = given->combiner;
    recipe->integers = calloc(integer_count + 1, sizeof *recipe->integers);
    recipe->addresses = calloc(given->address_count + 1UL, sizeof *recipe->addresses);
    recipe->types = calloc(given->type_count + 1UL, sizeof *recipe->types);
    if (!recipe->integers || !recipe->addresses || !recipe->types || integer_count > INT32_MAX)
        return FAIL_MEMORY();
    for (int i = 0; i < lists; i++)
        for (int j = 0; j < given->integers[i].count; j++)
            recipe->integers[recipe->integer_count++] = given->integers[i].values[j];
    for (int i = 0; i < given->address_count; i++)
        recipe->addresses[recipe->address_count++] = given->addresses[i];
    for (int i = 0; i < given->type_count; i++, recipe->type_count++) {
        TRY(type_find(given->types[i], &recipe->types[i]));
        object_hold(&recipe->types[i]->object);
    }
    return MPI_SUCCESS;
}

/* Gives the program a type that is complete, or else frees it. */
static int publish(mpi_type *made, const arguments *given, MPI_Datatype *newtype)
{
    int error = GIVEN(newtype);
    if (error || (error = record(given, &made->recipe))) {
        type_release(made);
        return error;
    }
    made->handles = 1;
    *newtype = made->object.handle;
    return MPI_SUCCESS;
}

static int check_count(int count)
{
    return count >= 0 ? MPI_SUCCESS : FAIL(MPI_ERR_COUNT, "a count or length is %d", count);
}

static int scale(MPI_Aint count, MPI_Aint unit, MPI_Aint *bytes)
{
    if (__builtin_mul_overflow(count, unit, bytes))
        return FAIL(MPI_ERR_COUNT, "the datatype would exceed the address space");
    return MPI_SUCCESS;
}

/* The stride is in bytes, or else in extents. */
static int make_strided(int count, int length, MPI_Aint stride, bool in_bytes, MPI_Datatype oldtype,
                        mpi_type **made)
{
    mpi_block block = {.length = length};
    TRY(check_count(count));
    TRY(check_count(length));
    TRY(type_find(oldtype, &block.type));
    TRY(scale(stride, in_bytes ? 1 : block.type->extent, &stride));
    return type_make(&block, 1, count, stride, false, made);
}

int MPI_Type_contiguous(int count, MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    mpi_type *made;
    CHECK(NO_COMM, make_strided(1, count, 0, true, oldtype, &made));
    arguments given = {MPI_COMBINER_CONTIGUOUS, {{&count, 1}}, NULL, 0, &oldtype, 1};
    return RESULT(NO_COMM, publish(made, &given, newtype));
}

int MPI_Type_vector(int count, int blocklength, int stride, MPI_Datatype oldtype,
                    MPI_Datatype *newtype)
{
    mpi_type *made;
    CHECK(NO_COMM, make_strided(count, blocklength, stride, false, oldtype, &made));
    int integers[] = {count, blocklength, stride};
    arguments given = {MPI_COMBINER_VECTOR, {{integers, 3}}, NULL, 0, &oldtype, 1};
    return RESULT(NO_COMM, publish(made, &given, newtype));
}

int MPI_Type_create_hvector(int count, int blocklength, MPI_Aint stride, MPI_Datatype oldtype,
                            MPI_Datatype *newtype)
{
    mpi_type *made;
    CHECK(NO_COMM, make_strided(count, blocklength, stride, true, oldtype, &made));
    int integers[] = {count, blocklength};
    arguments given = {MPI_COMBINER_HVECTOR, {{integers, 2}}, &stride, 1, &oldtype, 1};
    return RESULT(NO_COMM, publish(made, &given, newtype));
}

int MPI_Type_create_resized(MPI_Datatype oldtype, MPI_Aint lb, MPI_Aint extent,
                            MPI_Datatype *newtype)
{
    mpi_type *made;
    CHECK(NO_COMM, make_strided(1, 1, 0, true, oldtype, &made));
    type_resize(made, lb, extent);
    MPI_Aint addresses[] = {lb, extent};
    arguments given = {MPI_COMBINER_RESIZED, {{0}}, addresses, 2, &oldtype, 1};
    return RESULT(NO_COMM, publish(made, &given, newtype));
}

int MPI_Type_dup(MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    mpi_type *old, *made;
    CHECK(NO_COMM, type_find(oldtype, &old));
    CHECK(NO_COMM, make_strided(1, 1, 0, true, oldtype, &made));
    made->committed = old->committed;
    arguments given = {MPI_COMBINER_DUP, {{0}}, NULL, 0, &oldtype, 1};
    CHECK(NO_COMM, publish(made, &given, newtype));
    int error = attributes_copy(&old->attributes, oldtype, &made->attributes);
    if (error) {
        attributes_clear(&made->attributes, *newtype);
        type_release(made);
        *newtype = MPI_DATATYPE_NULL;
    }
    return RESULT(NO_COMM, error);
}

/*
 * The indexed types and the struct. Their integers are the count, the lengths, and displacements
 * unless those are addresses. A list of one length or type serves every block.
 */
static int read_block(const arguments *given, int i, mpi_block *block)
{
    const integer_list *lengths = &given->integers[1], *indices = &given->integers[2];
    if (!lengths->values || !given->types || (!indices->values && !given->addresses))
        return FAIL(MPI_ERR_ARG, "a list of the blocks is NULL");
    block->length = lengths->values[lengths->count == 1 ? 0 : i];
    TRY(check_count(block->length));
    TRY(type_find(given->types[given->type_count == 1 ? 0 : i], &block->type));
    return given->addresses ? scale(given->addresses[i], 1, &block->displacement)
                            : scale(indices->values[i], block->type->extent, &block->displacement);
}

static int make_listed(int count, const arguments *given, MPI_Datatype *newtype)
{
    TRY(check_count(count));
    mpi_block *blocks = calloc(count + 1UL, sizeof *blocks);
    int error = blocks ? MPI_SUCCESS : FAIL_MEMORY();
    for (int i = 0; i < count && !error; i++)
        error = read_block(given, i, &blocks[i]);
    mpi_type *made;
    if (!error)
        error = type_make(blocks, count, 1, 0, given->combiner == MPI_COMBINER_STRUCT, &made);
    free(blocks);
    return error ? error : publish(made, given, newtype);
}

int MPI_Type_indexed(int count, const int blocklengths[], const int displacements[],
                     MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    arguments given = {.combiner = MPI_COMBINER_INDEXED,
                       .integers = {{&count, 1}, {blocklengths, count}, {displacements, count}},
                       .types = &oldtype,
                       .type_count = 1};
    return RESULT(NO_COMM, make_listed(count, &given, newtype));
}

int MPI_Type_create_indexed_block(int count, int blocklength, const int displacements[],
                                  MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    arguments given = {.combiner = MPI_COMBINER_INDEXED_BLOCK,
                       .integers = {{&count, 1}, {&blocklength, 1}, {displacements, count}},
                       .types = &oldtype,
                       .type_count = 1};
    return RESULT(NO_COMM, make_listed(count, &given, newtype));
}

int MPI_Type_create_hindexed(int count, const int blocklengths[], const MPI_Aint displacements[],
                             MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    arguments given = {MPI_COMBINER_HINDEXED,
                       {{&count, 1}, {blocklengths, count}},
                       displacements,
                       count,
                       &oldtype,
                       1};
    return RESULT(NO_COMM, make_listed(count, &given, newtype));
}

int MPI_Type_create_hindexed_block(int count, int blocklength, const MPI_Aint displacements[],
                                   MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    arguments given = {MPI_COMBINER_HINDEXED_BLOCK,
                       {{&count, 1}, {&blocklength, 1}},
                       displacements,
                       count,
                       &oldtype,
                       1};
    return RESULT(NO_COMM, make_listed(count, &given, newtype));
}

int MPI_Type_create_struct(int count, const int blocklengths[], const MPI_Aint displacements[],
                           const MPI_Datatype types[], MPI_Datatype *newtype)
{
    arguments given = {MPI_COMBINER_STRUCT,
                       {{&count, 1}, {blocklengths, count}},
                       displacements,
                       count,
                       types,
                       count};
    return RESULT(NO_COMM, make_listed(count, &given, newtype));
}

/* What is taken along one axis of `size`: runs of `length` from `start`, `period` apart. */
typedef struct slice {
    int size, length;
    int64_t start, period;
} slice;

/* Replaces `*type`, one element of the axis, by the whole axis. The last run may be cut short. */
static int wrap_axis(slice taken, mpi_type **type)
{
    mpi_type *element = *type, *runs, *axis;
    int64_t room = taken.start < taken.size ? taken.size - taken.start : 0;
    int whole = room < taken.length ? 0 : (int)((room - taken.length) / taken.period + 1);
    int64_t rest = room - whole * taken.period;
    MPI_Aint unit = element->extent, extent;
    TRY(scale(taken.size, unit, &extent));
    TRY(type_make(&(mpi_block){0, taken.length, element}, 1, whole,
                  whole > 1 ? taken.period * unit : 0, false, &runs));
    mpi_block blocks[] = {
        {room ? taken.start * unit : 0, 1, runs},
        {rest > 0 ? (taken.size - rest) * unit : 0, rest > 0 ? rest : 0, element}};
    int error = type_make(blocks, 2, 1, 0, false, &axis);
    type_release(runs);
    TRY(error);
    type_resize(axis, 0, extent);
    type_release(element);
    *type = axis;
    return MPI_SUCCESS;
}

typedef int slice_fn(const arguments *given, int axis, slice *taken);

static int make_array(int ndims, int order, slice_fn *slice_of, const arguments *given,
                      MPI_Datatype *newtype)
{
    mpi_type *type;
    TRY(type_find(*given->types, &type));
    if (ndims <= 0 || (order != MPI_ORDER_C && order != MPI_ORDER_FORTRAN))
        return FAIL(MPI_ERR_ARG, "an array needs dimensions, and C's or Fortran's order");
    for (int i = 0; i < 6; i++)
        if (given->integers[i].count && !given->integers[i].values)
            return FAIL(MPI_ERR_ARG, "a list of the dimensions is NULL");
    object_hold(&type->object);
    for (int i = 0; i < ndims; i++) {
        slice taken;
        int error = slice_of(given, order == MPI_ORDER_C ? ndims - 1 - i : i, &taken);
        if (error || (error = wrap_axis(taken, &type))) {
            type_release(type);
            return error;
        }
    }
    return publish(type, given, newtype);
}

static int slice_subarray(const arguments *given, int axis, slice *taken)
{
    int size = given->integers[1].values[axis], length = given->integers[2].values[axis];
    int start = given->integers[3].values[axis];
    if (size <= 0 || length < 0 || start < 0 || length > size - start)
        return FAIL(MPI_ERR_ARG, "along axis %d, %d from %d do not fit in %d", axis, length, start,
                    size);
    *taken = (slice){size, length, start, size};
    return MPI_SUCCESS;
}

int MPI_Type_create_subarray(int ndims, const int sizes[], const int subsizes[], const int starts[],
                             int order, MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    arguments given = {
        .combiner = MPI_COMBINER_SUBARRAY,
        .integers = {{&ndims, 1}, {sizes, ndims}, {subsizes, ndims}, {starts, ndims}, {&order, 1}},
        .types = &oldtype,
        .type_count = 1};
    return RESULT(NO_COMM, make_array(ndims, order, slice_subarray, &given, newtype));
}

/* The grid of processes is always in C's order. */
static int find_coordinate(const arguments *given, int axis, int *coordinate)
{
    const int *head = given->integers[0].values, *grid = given->integers[4].values;
    int size = head[0], rank = head[1];
    int64_t stride = 1;
    for (int i = head[2] - 1; i >= 0 && stride > 0 && stride <= size; stride *= grid[i--])
        if (i == axis && grid[i] > 0)
            *coordinate = (int)(rank / stride % grid[i]);
    if (stride != size || rank < 0 || rank >= size)
        return FAIL(MPI_ERR_ARG, "the grid has no rank %d of %d", rank, size);
    return MPI_SUCCESS;
}

static int slice_darray(const arguments *given, int axis, slice *taken)
{
    int size = given->integers[1].values[axis], way = given->integers[2].values[axis];
    int length = given->integers[3].values[axis], ranks = given->integers[4].values[axis];
    int coordinate = 0;
    TRY(find_coordinate(given, axis, &coordinate));
    if (size <= 0 || ranks <= 0)
        return FAIL(MPI_ERR_ARG, "axis %d has %d elements on %d ranks", axis, size, ranks);
    if (way == MPI_DISTRIBUTE_NONE)
        length = size;
    else if (length == MPI_DISTRIBUTE_DFLT_DARG)
        length = way == MPI_DISTRIBUTE_CYCLIC ? 1 : (size - 1) / ranks + 1;
    int64_t period = (int64_t)length * ranks;
    bool is_known = way == MPI_DISTRIBUTE_CYCLIC || (way == MPI_DISTRIBUTE_NONE && ranks == 1) ||
                    (way == MPI_DISTRIBUTE_BLOCK && period >= size);
    if (length <= 0 || !is_known)
        return FAIL(MPI_ERR_ARG, "axis %d cannot be distributed so", axis);
    *taken = (slice){size, length, (int64_t)coordinate * length, period};
    return MPI_SUCCESS;
}

int MPI_Type_create_darray(int size, int rank, int ndims, const int gsizes[], const int distribs[],
                           const int dargs[], const int psizes[], int order, MPI_Datatype oldtype,
                           MPI_Datatype *newtype)
{
    int head[] = {size, rank, ndims};
    arguments given = {.combiner = MPI_COMBINER_DARRAY,
                       .integers = {{head, 3},
                                    {gsizes, ndims},
                                    {distribs, ndims},
                                    {dargs, ndims},
                                    {psizes, ndims},
                                    {&order, 1}},
                       .types = &oldtype,
                       .type_count = 1};
    return RESULT(NO_COMM, make_array(ndims, order, slice_darray, &given, newtype));
}
