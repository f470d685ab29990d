/* A datatype's life, its bounds, and what can be asked of it. */
#include "datatype.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* Packing recurses, perhaps on a small stack. */
#define MOST_DEPTH 256
/* Of a size or a bound. It leaves room to add two. */
#define MOST_BYTES (PTRDIFF_MAX / 4)

/* No sum of products of the constructors' arguments overflows this. */
typedef __int128 wide;

typedef struct span {
    bool is_set;
    wide low, high;
} span;

/* What `count` copies cover that are `step` apart. */
static span repeated(span one, int count, wide step)
{
    wide reach = (count - 1) * step;
    *(reach < 0 ? &one.low : &one.high) += reach;
    one.is_set &= count > 0;
    return one;
}

static void cover(span *all, const mpi_block *block, MPI_Aint lb, MPI_Aint extent)
{
    wide low = (wide)block->displacement + lb;
    span more = repeated((span){true, low, low + extent}, block->length, block->type->extent);
    if (!all->is_set || more.low < all->low)
        all->low = more.low;
    if (!all->is_set || more.high > all->high)
        all->high = more.high;
    all->is_set = true;
}

static int narrow(span all, MPI_Aint *lb, MPI_Aint *extent)
{
    if (!all.is_set)
        return MPI_SUCCESS;
    if (all.low < -MOST_BYTES || all.low > MOST_BYTES || all.high < -MOST_BYTES ||
        all.high > MOST_BYTES)
        return FAIL(MPI_ERR_COUNT, "the datatype would exceed the address space");
    *lb = (MPI_Aint)all.low;
    *extent = (MPI_Aint)(all.high - all.low);
    return MPI_SUCCESS;
}

static int measure_bounds(mpi_type *type, bool pads)
{
    span data = {0}, natural = {0}, set = {0};
    for (const mpi_block *block = type->blocks; block < type->blocks + type->block_count; block++) {
        const mpi_type *part = block->type;
        if (part->size)
            cover(&data, block, part->true_lb, part->true_extent);
        if (part->size || part->resized)
            cover(part->resized ? &set : &natural, block, part->lb, part->extent);
    }
    type->resized = set.is_set;
    TRY(narrow(repeated(data, type->repeats, type->stride), &type->true_lb, &type->true_extent));
    TRY(narrow(repeated(set.is_set ? set : natural, type->repeats, type->stride), &type->lb,
               &type->extent));
    if (pads && !type->resized)
        type->extent = (type->extent + type->alignment - 1) / type->alignment * type->alignment;
    return MPI_SUCCESS;
}

static int measure_data(mpi_type *type)
{
    wide size = 0, basic_count = 0, next = 0;
    type->dense = true;
    type->alignment = 1;
    for (const mpi_block *block = type->blocks; block < type->blocks + type->block_count; block++) {
        mpi_type *part = block->type;
        type->depth = part->depth >= type->depth ? part->depth + 1 : type->depth;
        if (part->size == 0)
            continue;
        wide start = (wide)block->displacement + part->true_lb;
        wide bytes = (wide)block->length * part->size;
        type->dense &= (block->length == 1 ? part->dense : part->contiguous);
        type->dense &= size == 0 || start == next;
        type->uniform = size == 0 || part->uniform == type->uniform ? part->uniform : NULL;
        type->alignment = part->alignment > type->alignment ? part->alignment : type->alignment;
        next = start + bytes;
        size += bytes;
        basic_count += (wide)block->length * part->basic_count;
    }
    if (size > MOST_BYTES || size * type->repeats > MOST_BYTES)
        return FAIL(MPI_ERR_COUNT, "the datatype would exceed the address space");
    if (type->depth > MOST_DEPTH)
        return FAIL(MPI_ERR_TYPE, "datatypes nest at most %d deep", MOST_DEPTH);
    type->dense &= type->repeats <= 1 || size == 0 || type->stride == size;
    type->size = (size_t)(size * type->repeats);
    type->basic_count = (size_t)(basic_count * type->repeats);
    return MPI_SUCCESS;
}

static void note_extent(mpi_type *type)
{
    type->contiguous = type->size == 0 || (type->dense && type->extent == (MPI_Aint)type->size);
}

int type_make(const mpi_block *blocks, int block_count, int repeats, MPI_Aint stride, bool pads,
              mpi_type **type)
{
    mpi_block *copies = malloc(block_count * sizeof *copies + 1);
    mpi_type *made = copies ? handle_new(KIND_TYPE, sizeof *made) : NULL;
    if (!made) {
        free(copies);
        return FAIL_MEMORY();
    }
    made->blocks = copies;
    made->block_count = 0;
    made->repeats = repeats;
    made->stride = stride;
    for (int i = 0; i < block_count && repeats > 0; i++) {
        if (blocks[i].length == 0)
            continue;
        copies[made->block_count++] = blocks[i];
        object_hold(&blocks[i].type->object);
    }
    int error = measure_data(made);
    if (error || (error = measure_bounds(made, pads))) {
        type_destroy(made);
        return error;
    }
    note_extent(made);
    *type = made;
    return MPI_SUCCESS;
}

void type_resize(mpi_type *type, MPI_Aint lb, MPI_Aint extent)
{
    type->lb = lb;
    type->extent = extent;
    type->resized = true;
    note_extent(type);
}

void type_destroy(mpi_type *type)
{
    for (int i = 0; i < type->block_count; i++)
        type_release(type->blocks[i].type);
    for (int i = 0; i < type->recipe.type_count; i++)
        type_release(type->recipe.types[i]);
    free(type->blocks);
    free(type->recipe.integers);
    free(type->recipe.addresses);
    free(type->recipe.types);
    handle_free(KIND_TYPE, &type->object);
}

int MPI_Type_commit(MPI_Datatype *datatype)
{
    mpi_type *type;
    CHECK(NO_COMM, GIVEN(datatype));
    CHECK(NO_COMM, type_find(*datatype, &type));
    if (!type->committed)
        type->committed = true;
    return MPI_SUCCESS;
}

int MPI_Type_free(MPI_Datatype *datatype)
{
    mpi_type *type;
    CHECK(NO_COMM, GIVEN(datatype));
    CHECK(NO_COMM, type_find(*datatype, &type));
    if (type->handles == 0)
        return RESULT(NO_COMM, FAIL(MPI_ERR_TYPE, "the datatype is predefined, or freed already"));
    if (type->handles == 1)
        CHECK(NO_COMM, attributes_clear(&type->attributes, *datatype));
    type->handles--;
    type_release(type);
    *datatype = MPI_DATATYPE_NULL;
    return MPI_SUCCESS;
}

static int find_for(MPI_Datatype datatype, const void *first, const void *second, mpi_type **type)
{
    TRY(type_find(datatype, type));
    return first && second ? MPI_SUCCESS : FAIL(MPI_ERR_ARG, "there is no place for the result");
}

int MPI_Type_size(MPI_Datatype datatype, int *size)
{
    mpi_type *type;
    CHECK(NO_COMM, find_for(datatype, size, size, &type));
    *size = type->size > INT_MAX ? MPI_UNDEFINED : (int)type->size;
    return MPI_SUCCESS;
}

int MPI_Type_size_x(MPI_Datatype datatype, MPI_Count *size)
{
    mpi_type *type;
    CHECK(NO_COMM, find_for(datatype, size, size, &type));
    *size = (MPI_Count)type->size;
    return MPI_SUCCESS;
}

int MPI_Type_get_extent(MPI_Datatype datatype, MPI_Aint *lb, MPI_Aint *extent)
{
    mpi_type *type;
    CHECK(NO_COMM, find_for(datatype, lb, extent, &type));
    *lb = type->lb, *extent = type->extent;
    return MPI_SUCCESS;
}

int MPI_Type_get_extent_x(MPI_Datatype datatype, MPI_Count *lb, MPI_Count *extent)
{
    mpi_type *type;
    CHECK(NO_COMM, find_for(datatype, lb, extent, &type));
    *lb = type->lb, *extent = type->extent;
    return MPI_SUCCESS;
}

int MPI_Type_get_true_extent(MPI_Datatype datatype, MPI_Aint *lb, MPI_Aint *extent)
{
    mpi_type *type;
    CHECK(NO_COMM, find_for(datatype, lb, extent, &type));
    *lb = type->true_lb, *extent = type->true_extent;
    return MPI_SUCCESS;
}

int MPI_Type_get_true_extent_x(MPI_Datatype datatype, MPI_Count *lb, MPI_Count *extent)
{
    mpi_type *type;
    CHECK(NO_COMM, find_for(datatype, lb, extent, &type));
    *lb = type->true_lb, *extent = type->true_extent;
    return MPI_SUCCESS;
}

int MPI_Type_get_envelope(MPI_Datatype datatype, int *num_integers, int *num_addresses,
                          int *num_datatypes, int *combiner)
{
    mpi_type *type;
    CHECK(NO_COMM, find_for(datatype, num_integers, num_addresses, &type));
    CHECK(NO_COMM, find_for(datatype, num_datatypes, combiner, &type));
    *num_integers = type->recipe.integer_count;
    *num_addresses = type->recipe.address_count;
    *num_datatypes = type->recipe.type_count;
    *combiner = type->recipe.combiner;
    return MPI_SUCCESS;
}

int MPI_Type_get_contents(MPI_Datatype datatype, int max_integers, int max_addresses,
                          int max_datatypes, int integers[], MPI_Aint addresses[],
                          MPI_Datatype datatypes[])
{
    mpi_type *type;
    CHECK(NO_COMM, type_find(datatype, &type));
    const mpi_recipe *recipe = &type->recipe;
    if (recipe->combiner == MPI_COMBINER_NAMED)
        return RESULT(NO_COMM, FAIL(MPI_ERR_TYPE, "%s has no contents", type->name));
    if ((integers ? max_integers : 0) < recipe->integer_count ||
        (addresses ? max_addresses : 0) < recipe->address_count ||
        (datatypes ? max_datatypes : 0) < recipe->type_count)
        return RESULT(NO_COMM, FAIL(MPI_ERR_ARG, "there is no room for the contents"));
    for (int i = 0; i < recipe->integer_count; i++)
        integers[i] = recipe->integers[i];
    for (int i = 0; i < recipe->address_count; i++)
        addresses[i] = recipe->addresses[i];
    for (int i = 0; i < recipe->type_count; i++) {
        mpi_type *part = recipe->types[i];
        datatypes[i] = part->object.handle;
        object_hold(&part->object);
        if (!abi_is_predefined(datatypes[i]))
            part->handles++;
    }
    return MPI_SUCCESS;
}

int MPI_Type_set_name(MPI_Datatype datatype, const char *name)
{
    mpi_type *type;
    CHECK(NO_COMM, type_find(datatype, &type));
    return RESULT(NO_COMM, name_set(type->name, name));
}

int MPI_Type_get_name(MPI_Datatype datatype, char *name, int *resultlen)
{
    mpi_type *type;
    CHECK(NO_COMM, type_find(datatype, &type));
    return RESULT(NO_COMM, name_get(type->name, name, resultlen));
}

int MPI_Get_address(const void *location, MPI_Aint *address)
{
    CHECK(NO_COMM, GIVEN(address));
    *address = (MPI_Aint)location;
    return MPI_SUCCESS;
}

MPI_Aint MPI_Aint_add(MPI_Aint base, MPI_Aint disp)
{
    return (MPI_Aint)((uintptr_t)base + (uintptr_t)disp);
}

MPI_Aint MPI_Aint_diff(MPI_Aint addr1, MPI_Aint addr2)
{
    return (MPI_Aint)((uintptr_t)addr1 - (uintptr_t)addr2);
}
