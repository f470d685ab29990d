/* Datatypes, groups, communicators, attributes and grids, on 4 ranks. */
#include "expect.h"

#include <stddef.h>

/* One element of `type` picks these out of the ints 0, 1, 2 and so on, and puts them back. */
static void expect_picks(MPI_Datatype type, int extent, int count, const int *picks)
{
    enum {
        ROOM = 64
    };
    int numbers[ROOM], packed[ROOM], back[ROOM] = {0}, position = 0, sum = 0;
    for (int i = 0; i < ROOM; i++)
        numbers[i] = i;
    MPI_Aint lb, bytes;
    MPI_Type_get_extent(committed(type), &lb, &bytes);
    expect(bytes == extent * (MPI_Aint)sizeof(int));
    MPI_Pack(numbers, 1, type, packed, sizeof packed, &position, WORLD);
    expect(position == count * (int)sizeof(int) && memcmp(packed, picks, position) == 0);
    MPI_Unpack(packed, position, &(int){0}, back, 1, type, WORLD);
    for (int i = 0; i < count; sum += picks[i++])
        expect(back[picks[i]] == picks[i]);
    for (int i = 0; i < ROOM; i++)
        sum -= back[i];
    expect(sum == 0);
    MPI_Type_free(&type);
}

static void types_pick_their_elements(void)
{
    MPI_Datatype type, inner;
    MPI_Type_vector(3, 2, 4, MPI_INT, &type);
    expect_picks(type, 10, 6, (int[]){0, 1, 4, 5, 8, 9});
    MPI_Type_indexed(3, (int[]){1, 0, 2}, (int[]){7, 20, 2}, MPI_INT, &type);
    expect_picks(type, 6, 3, (int[]){7, 2, 3});
    MPI_Type_create_subarray(2, (int[]){3, 5}, (int[]){2, 2}, (int[]){1, 3}, MPI_ORDER_C, MPI_INT,
                             &type);
    expect_picks(type, 15, 4, (int[]){8, 9, 13, 14});
    MPI_Type_create_darray(2, 1, 1, (int[]){11}, (int[]){MPI_DISTRIBUTE_CYCLIC}, (int[]){2},
                           (int[]){2}, MPI_ORDER_C, MPI_INT, &type);
    expect_picks(type, 11, 5, (int[]){2, 3, 6, 7, 10});
    inner = spaced_int();
    MPI_Type_create_hvector(2, 2, 10 * sizeof(int), inner, &type);
    MPI_Type_free(&inner);
    expect_picks(type, 14, 4, (int[]){0, 2, 10, 12});
}

static void a_struct_travels_by_absolute_addresses(void)
{
    typedef struct record {
        char letter;
        double numbers[2];
    } record;
    record own = {(char)('a' + rank), {rank, -rank}}, all[MOST_RANKS];
    MPI_Datatype parts[] = {MPI_CHAR, MPI_DOUBLE}, relative, absolute;
    MPI_Aint addresses[2];
    MPI_Get_address(&own.letter, &addresses[0]);
    MPI_Get_address(own.numbers, &addresses[1]);
    MPI_Type_create_struct(2, (int[]){1, 2}, addresses, parts, &absolute);
    MPI_Type_create_struct(2, (int[]){1, 2}, (MPI_Aint[]){0, offsetof(record, numbers)}, parts,
                           &relative);
    MPI_Allgather(MPI_BOTTOM, 1, committed(absolute), all, 1, committed(relative), WORLD);
    for (int i = 0; i < size; i++)
        expect(all[i].letter == 'a' + i && all[i].numbers[1] == -i);

    MPI_Status status;
    int elements;
    MPI_Sendrecv("x", 1, MPI_CHAR, 0, 0, all, 1, relative, 0, 0, MPI_COMM_SELF, &status);
    MPI_Get_elements(&status, relative, &elements);
    expect(elements == 1 && count_of(&status, relative) == MPI_UNDEFINED && all[0].letter == 'x');
    MPI_Type_free(&relative);
    MPI_Type_free(&absolute);
}

/* It holds these ranks of the world, in this order. It is then freed. */
static void expect_members(MPI_Comm comm, int count, const int *members)
{
    int all[MOST_RANKS], found;
    MPI_Comm_size(comm, &found);
    MPI_Allgather(&rank, 1, MPI_INT, all, 1, MPI_INT, comm);
    expect(found == count && memcmp(all, members, count * sizeof *all) == 0);
    MPI_Comm_free(&comm);
    expect(comm == MPI_COMM_NULL);
}

static void communicators_have_their_members(void)
{
    MPI_Comm comm;
    MPI_Comm_split(WORLD, rank % 2, -rank, &comm);
    expect_members(comm, 2, (int[]){rank % 2 + 2, rank % 2});
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm);
    expect_members(comm, 4, (int[]){0, 1, 2, 3});
    MPI_Request request;
    MPI_Comm_idup(WORLD, &comm, &request);
    for (int ended = 0; !ended;)
        MPI_Test(&request, &ended, MPI_STATUS_IGNORE);
    expect_members(comm, 4, (int[]){0, 1, 2, 3});

    MPI_Group everyone, some;
    const int chosen[] = {3, 0, 2};
    MPI_Comm_group(WORLD, &everyone);
    MPI_Group_incl(everyone, 3, chosen, &some);
    for (int way = 0; way < 3; way++) {
        comm = MPI_COMM_NULL;
        if (way == 0)
            MPI_Comm_create(WORLD, some, &comm);
        else if (rank != 1)
            MPI_Comm_create_group(WORLD, some, 9, &comm);
        if (rank == 1)
            expect(comm == MPI_COMM_NULL);
        else
            expect_members(comm, 3, chosen);
    }
    MPI_Group_free(&some);
    MPI_Group_free(&everyone);
}

static void a_grid_has_neighbours_and_rows(void)
{
    int dims[2] = {0}, from, to;
    MPI_Comm grid, row;
    MPI_Dims_create(size, 2, dims);
    MPI_Cart_create(WORLD, 2, dims, (int[]){false, true}, false, &grid);
    MPI_Cart_shift(grid, 0, 1, &from, &to);
    expect(rank < 2 ? from == MPI_PROC_NULL && to == rank + 2
                    : from == rank - 2 && to == MPI_PROC_NULL);
    MPI_Cart_sub(grid, (int[]){false, true}, &row);
    expect_members(row, 2, (int[]){rank & 2, rank | 1});
    MPI_Comm_free(&grid);
}

static int count_deletion(MPI_Comm comm, int keyval, void *value, void *extra_state)
{
    (void)comm, (void)keyval, (void)extra_state;
    ++*(int *)value;
    return MPI_SUCCESS;
}

static int deletions;

static void attributes_follow_duplicates(void)
{
    int keyval, flag, *value;
    MPI_Comm copy;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, count_deletion, &keyval, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, keyval, &deletions);
    MPI_Comm_dup(MPI_COMM_SELF, &copy);
    MPI_Comm_get_attr(copy, keyval, &value, &flag);
    expect(flag && value == &deletions);
    MPI_Comm_free(&copy);
    expect(deletions == 1);
    MPI_Comm_get_attr(WORLD, keyval, &value, &flag);
    expect(!flag);
    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &value, &flag);
    expect(flag && *value >= 32767);
    MPI_Comm_free_keyval(&keyval);
}

static void allocated_memory_serves_collectives(void)
{
    enum {
        COUNT = 100000
    };
    int *data;
    MPI_Alloc_mem(COUNT * sizeof *data, MPI_INFO_NULL, &data);
    for (int i = 0; i < COUNT; i++)
        data[i] = i;
    MPI_Allreduce(MPI_IN_PLACE, data, COUNT, MPI_INT, MPI_SUM, WORLD);
    for (int i = 0; i < COUNT; i++)
        expect(data[i] == i * size);
    MPI_Free_mem(data);
}

int main(void)
{
    start(MPI_THREAD_FUNNELED);
    expect(size == 4);
    types_pick_their_elements();
    a_struct_travels_by_absolute_addresses();
    communicators_have_their_members();
    a_grid_has_neighbours_and_rows();
    attributes_follow_duplicates();
    allocated_memory_serves_collectives();
    MPI_Finalize();
    int finalised;
    MPI_Finalized(&finalised);
    expect(finalised && deletions == 2);
    return 0;
}
