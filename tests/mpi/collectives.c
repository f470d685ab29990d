/* Every collective, blocking and not, in place and not, on packed and on spaced elements. */
#include "expect.h"

#include <complex.h>

enum {
    COUNT = 3,
    ROOM = 2 * MOST_RANKS * (MOST_RANKS + COUNT),
    UNTOUCHED = -1
};

static bool blocks, in_place, scattered;
static MPI_Request request;

/* A buffer of ints that are `step` apart, with the type that says so. */
static struct buffer {
    int step, data[ROOM];
    MPI_Datatype type;
} out, in;

#define CALL(blocking, started, ...)                                                               \
    (blocks ? blocking(__VA_ARGS__, WORLD)                                                         \
            : (started(__VA_ARGS__, WORLD, &request), MPI_Wait(&request, MPI_STATUS_IGNORE)))
#define INPUT(is_in_place) ((is_in_place) ? MPI_IN_PLACE : (void *)out.data)

static int wanted[ROOM];

static void clear(void)
{
    for (int i = 0; i < ROOM; i++)
        out.data[i] = in.data[i] = wanted[i] = UNTOUCHED;
}

static int value(int from, int to, int index)
{
    return 10000 * (from + 1) + 100 * to + index;
}

static void fill(int *data, int step, int first, int count, int from, int to)
{
    for (int i = 0; i < count; i++)
        data[(first + i) * step] = value(from, to, i);
}

/* Gaps and unused blocks count too. */
static bool is_as_wanted(void)
{
    return memcmp(in.data, wanted, sizeof wanted) == 0;
}

static int counts[MOST_RANKS], places[MOST_RANKS];

/* Some unequal blocks are empty. If scattered, they lie in reverse with gaps between. */
static void lay_out(bool unequal, int other)
{
    for (int i = 0, end = 0; i < size; end += counts[i++]) {
        counts[i] = unequal ? (i + other) % 4 : COUNT;
        places[i] = unequal && scattered ? 5 * (size - 1 - i) : end;
    }
}

static void broadcast(int root)
{
    clear();
    fill(wanted, in.step, 0, COUNT, root, 0);
    fill(out.data, out.step, 0, COUNT, root, 0);
    struct buffer *own = rank == root ? &out : &in;
    CALL(MPI_Bcast, MPI_Ibcast, own->data, COUNT, own->type, root);
    expect(rank == root || is_as_wanted());
}

/* A root of -1 is every rank. */
static void gather(int root, bool unequal)
{
    clear();
    lay_out(unequal, 0);
    bool receives = root < 0 || root == rank, stays = in_place && receives;
    for (int i = 0; receives && i < size; i++)
        fill(wanted, in.step, places[i], counts[i], i, 0);
    fill(stays ? in.data : out.data, stays ? in.step : out.step, stays ? places[rank] : 0,
         counts[rank], rank, 0);
    const void *input = INPUT(stays);
    if (root < 0 && unequal)
        CALL(MPI_Allgatherv, MPI_Iallgatherv, input, counts[rank], out.type, in.data, counts,
             places, in.type);
    else if (root < 0)
        CALL(MPI_Allgather, MPI_Iallgather, input, COUNT, out.type, in.data, COUNT, in.type);
    else if (unequal)
        CALL(MPI_Gatherv, MPI_Igatherv, input, counts[rank], out.type, in.data,
             receives ? counts : NULL, places, in.type, root);
    else
        CALL(MPI_Gather, MPI_Igather, input, COUNT, out.type, receives ? in.data : NULL, COUNT,
             in.type, root);
    expect(is_as_wanted());
}

static void scatter(int root, bool unequal)
{
    clear();
    lay_out(unequal, 1);
    for (int i = 0; i < size; i++)
        fill(out.data, out.step, places[i], counts[i], root, i);
    bool stays = in_place && rank == root;
    fill(wanted, in.step, 0, stays ? 0 : counts[rank], root, rank);
    struct buffer before = out;
    void *output = stays ? MPI_IN_PLACE : in.data;
    if (unequal)
        CALL(MPI_Scatterv, MPI_Iscatterv, out.data, counts, places, out.type, output, counts[rank],
             in.type, root);
    else
        CALL(MPI_Scatter, MPI_Iscatter, rank == root ? out.data : NULL, COUNT, out.type, output,
             COUNT, in.type, root);
    expect(is_as_wanted() && memcmp(before.data, out.data, sizeof out.data) == 0);
}

static void alltoall(char form)
{
    clear();
    lay_out(form != ' ', rank);
    struct buffer *source = in_place ? &in : &out;
    int out_bytes[MOST_RANKS], in_bytes[MOST_RANKS];
    MPI_Datatype out_types[MOST_RANKS], in_types[MOST_RANKS];
    for (int i = 0; i < size; i++) {
        fill(source->data, source->step, places[i], counts[i], rank, i);
        fill(wanted, in.step, places[i], counts[i], i, rank);
        out_bytes[i] = places[i] * out.step * (int)sizeof(int);
        in_bytes[i] = places[i] * in.step * (int)sizeof(int);
        out_types[i] = counts[i] == 1 ? MPI_INT : out.type;
        in_types[i] = counts[i] == 1 ? MPI_INT : in.type;
    }
    const void *input = INPUT(in_place);
    if (form == 'w')
        CALL(MPI_Alltoallw, MPI_Ialltoallw, input, counts, out_bytes, out_types, in.data, counts,
             in_bytes, in_types);
    else if (form == 'v')
        CALL(MPI_Alltoallv, MPI_Ialltoallv, input, counts, places, out.type, in.data, counts,
             places, in.type);
    else
        CALL(MPI_Alltoall, MPI_Ialltoall, input, COUNT, out.type, in.data, COUNT, in.type);
    expect(is_as_wanted());
}

/* Numbers are a 1 and then digits in base 3. This joins the digits, so the ranks' order shows. */
static int join(int left, int right)
{
    int shift = 1;
    while (shift * 3 <= right)
        shift *= 3;
    return (left - 1) * shift + right;
}

static void join_all(void *left, void *right, int *count, MPI_Datatype *type)
{
    expect(*type == in.type);
    for (int i = 0; i < *count * in.step; i += in.step)
        ((int *)right)[i] = join(((int *)left)[i], ((int *)right)[i]);
}

static MPI_Op op;

/* A leading 1, and one digit. */
static int term(int from, int index)
{
    return 3 + (from * from + index) % 3;
}

static void prepare_reduction(bool stays, int total, int first, int count, int ranks)
{
    clear();
    for (int i = 0; i < total; i++)
        (stays ? in.data : out.data)[i * in.step] = term(rank, i);
    memcpy(wanted, in.data, sizeof wanted);
    for (int i = 0; i < count && ranks > 0; i++) {
        int result = term(0, first + i);
        for (int from = 1; from < ranks; from++)
            result = op == MPI_SUM ? result + term(from, first + i)
                                   : join(result, term(from, first + i));
        wanted[i * in.step] = result;
    }
}

static void reductions(int root)
{
    prepare_reduction(in_place, COUNT, 0, COUNT, size);
    CALL(MPI_Allreduce, MPI_Iallreduce, INPUT(in_place), in.data, COUNT, in.type, op);
    expect(is_as_wanted());
    bool stays = in_place && rank == root;
    prepare_reduction(stays, COUNT, 0, COUNT, rank == root ? size : 0);
    CALL(MPI_Reduce, MPI_Ireduce, INPUT(stays), in.data, COUNT, in.type, op, root);
    expect(is_as_wanted());
    prepare_reduction(in_place, COUNT, 0, COUNT, rank + 1);
    CALL(MPI_Scan, MPI_Iscan, INPUT(in_place), in.data, COUNT, in.type, op);
    expect(is_as_wanted());
    prepare_reduction(in_place, COUNT, 0, COUNT, rank);
    CALL(MPI_Exscan, MPI_Iexscan, INPUT(in_place), in.data, COUNT, in.type, op);
    expect(rank == 0 || is_as_wanted());
    prepare_reduction(in_place, COUNT * size, COUNT * rank, COUNT, size);
    CALL(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, INPUT(in_place), in.data, COUNT,
         in.type, op);
    expect(is_as_wanted());
    lay_out(true, 3);
    int total = 0, first = 0;
    for (int i = 0; i < size; total += counts[i++])
        first = i == rank ? total : first;
    prepare_reduction(in_place, total, first, counts[rank], size);
    CALL(MPI_Reduce_scatter, MPI_Ireduce_scatter, INPUT(in_place), in.data, counts, in.type, op);
    expect(is_as_wanted());
}

static void every_way(void)
{
    MPI_Datatype spaced = spaced_int();
    MPI_Op joining;
    MPI_Op_create(join_all, false, &joining);
    for (int way = 0; way < 32; way++) {
        blocks = way & 1;
        in_place = way & 2;
        scattered = way & 16;
        out.step = way & 4 ? 2 : 1, out.type = way & 4 ? spaced : MPI_INT;
        in.step = way & 8 ? 2 : 1, in.type = way & 8 ? spaced : MPI_INT;
        int root = way % size;
        broadcast(root);
        for (int unequal = 0; unequal < 2; unequal++) {
            gather(root, unequal);
            gather(-1, unequal);
            scatter(root, unequal);
        }
        for (const char *form = " vw"; *form; form++)
            alltoall(*form);
        op = in.step == 1 && out.step == 1 ? MPI_SUM : joining;
        reductions(root);
    }
    MPI_Op_free(&joining);
    MPI_Type_free(&spaced);
}

static void operations_on_other_types(void)
{
    struct {
        double value;
        int index;
    } pairs[] = {{rank % 2, rank}, {-rank, rank}}, least[2], most[2];
    MPI_Allreduce(pairs, least, 2, MPI_DOUBLE_INT, MPI_MINLOC, WORLD);
    MPI_Allreduce(pairs, most, 2, MPI_DOUBLE_INT, MPI_MAXLOC, WORLD);
    expect(least[0].index == 0 && least[1].index == size - 1 && least[1].value == 1 - size);
    expect(most[0].index == (size > 1) && most[1].index == 0);

    /* Each block lies packed, but padding parts it from the next. */
    __typeof__(*pairs) each[MOST_RANKS];
    for (int i = 0; i < size; i++)
        counts[i] = 1, each[i].value = 100 * i + rank, each[i].index = rank;
    MPI_Reduce_scatter(each, most, counts, MPI_DOUBLE_INT, MPI_MAXLOC, WORLD);
    expect(most[0].value == 100 * rank + size - 1 && most[0].index == size - 1);

    int truths[] = {rank + 1, rank};
    MPI_Allreduce(MPI_IN_PLACE, truths, 2, MPI_INT, MPI_LAND, WORLD);
    expect(truths[0] == 1 && truths[1] == 0);
    double complex turn = I, turned = 1;
    MPI_Allreduce(MPI_IN_PLACE, &turn, 1, MPI_C_DOUBLE_COMPLEX, MPI_PROD, WORLD);
    for (int i = 0; i < size; i++)
        turned *= I;
    expect(turn == turned);

    /* The bits of 1.5 on the first two ranks, and of 3. */
    unsigned short half = rank < 2 ? 0x3e00 : 0, brain = rank < 2 ? 0x3fc0 : 0;
    MPI_Allreduce(MPI_IN_PLACE, &half, 1, MPIX_C_FLOAT16, MPI_SUM, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &brain, 1, MPIX_BFLOAT16, MPI_SUM, WORLD);
    expect(size == 1 || (half == 0x4200 && brain == 0x4040));

    long double local[] = {1, 2};
    MPI_Reduce_local(&local[0], &local[1], 1, MPI_LONG_DOUBLE, MPI_SUM);
    expect(local[1] == 3);
}

static void a_started_collective_outlives_its_handles(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Datatype spaced = spaced_int();
    int data[] = {rank, UNTOUCHED, rank + 5};
    MPI_Ibcast(data, 2, spaced, 0, comm, &request);
    MPI_Type_free(&spaced);
    MPI_Comm_free(&comm);
    for (int ended = 0; !ended;)
        MPI_Test(&request, &ended, MPI_STATUS_IGNORE);
    expect(data[0] == 0 && data[1] == UNTOUCHED && data[2] == 5);
}

static void displacements_may_be_negative(void)
{
    int all[MOST_RANKS];
    for (int i = 0; i < size; i++)
        counts[i] = 1, places[i] = -i;
    MPI_Allgatherv(&rank, 1, MPI_INT, all + size - 1, counts, places, MPI_INT, WORLD);
    for (int i = 0; i < size; i++)
        expect(all[i] == size - 1 - i);
}

int main(void)
{
    start(MPI_THREAD_SINGLE);
    every_way();
    operations_on_other_types();
    a_started_collective_outlives_its_handles();
    displacements_may_be_negative();
    return MPI_Finalize();
}
