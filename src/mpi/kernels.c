/* The predefined reductions that the core lacks. Their data is packed, and may be unaligned. */
#include "op.h"

#include <string.h>

#define KERNEL(name, type, expression)                                                             \
    static gc_status name(const void *left, const void *right, void *out, size_t count,            \
                          void *context)                                                           \
    {                                                                                              \
        (void)context;                                                                             \
        for (size_t at = 0; at < count * sizeof(type); at += sizeof(type)) {                       \
            type a, b;                                                                             \
            memcpy(&a, (const char *)left + at, sizeof a);                                         \
            memcpy(&b, (const char *)right + at, sizeof b);                                        \
            a = (expression);                                                                      \
            memcpy((char *)out + at, &a, sizeof a);                                                \
        }                                                                                          \
        return GC_OK;                                                                              \
    }

#define LOGICAL_KERNELS(conjunction, disjunction, difference, type)                                \
    KERNEL(conjunction, type, a != 0 && b != 0)                                                    \
    KERNEL(disjunction, type, a != 0 || b != 0)                                                    \
    KERNEL(difference, type, !a != !b)

/* A tie goes to the lower index. */
#define PAIR_KERNELS(minloc, maxloc, pair, value_type, index_type)                                 \
    struct __attribute__((packed)) packed_##pair {                                                 \
        value_type value;                                                                          \
        index_type index;                                                                          \
    };                                                                                             \
    KERNEL(minloc, struct packed_##pair,                                                           \
           b.value < a.value || (b.value == a.value && b.index < a.index) ? b : a)                 \
    KERNEL(maxloc, struct packed_##pair,                                                           \
           b.value > a.value || (b.value == a.value && b.index < a.index) ? b : a)

LOGICAL_KERNELS(and_8, or_8, xor_8, uint8_t)
LOGICAL_KERNELS(and_16, or_16, xor_16, uint16_t)
LOGICAL_KERNELS(and_32, or_32, xor_32, uint32_t)
LOGICAL_KERNELS(and_64, or_64, xor_64, uint64_t)

/* As in the core, a NaN wins. */
KERNEL(min_long_double, long double, b < a || __builtin_isnan(b) ? b : a)
KERNEL(max_long_double, long double, b > a || __builtin_isnan(b) ? b : a)
KERNEL(sum_long_double, long double, (a + b))
KERNEL(prod_long_double, long double, (a * b))
KERNEL(prod_float_complex, float _Complex, (a * b))
KERNEL(prod_double_complex, double _Complex, (a * b))
KERNEL(sum_long_complex, long double _Complex, (a + b))
KERNEL(prod_long_complex, long double _Complex, (a * b))

PAIR_KERNELS(min_short_int, max_short_int, short_int, short, int)
PAIR_KERNELS(min_int_int, max_int_int, int_int, int, int)
PAIR_KERNELS(min_long_int, max_long_int, long_int, long, int)
PAIR_KERNELS(min_float_int, max_float_int, float_int, float, int)
PAIR_KERNELS(min_double_int, max_double_int, double_int, double, int)
PAIR_KERNELS(min_long_double_int, max_long_double_int, long_double_int, long double, int)
PAIR_KERNELS(min_float_float, max_float_float, float_float, float, float)
PAIR_KERNELS(min_double_double, max_double_double, double_double, double, double)

#define TRUTHS (FAMILY_INTEGER | FAMILY_LOGICAL)

/* A row is for one pair, or else for the types of some families that have its size. */
static const struct row {
    MPI_Datatype pair;
    unsigned families, size;
    struct {
        MPI_Op op;
        gc_reduce_fn *kernel;
    } ops[4];
} rows[] = {{0, TRUTHS, 1, {{MPI_LAND, and_8}, {MPI_LOR, or_8}, {MPI_LXOR, xor_8}}},
            {0, TRUTHS, 2, {{MPI_LAND, and_16}, {MPI_LOR, or_16}, {MPI_LXOR, xor_16}}},
            {0, TRUTHS, 4, {{MPI_LAND, and_32}, {MPI_LOR, or_32}, {MPI_LXOR, xor_32}}},
            {0, TRUTHS, 8, {{MPI_LAND, and_64}, {MPI_LOR, or_64}, {MPI_LXOR, xor_64}}},
            {0, FAMILY_LONG_DOUBLE, 16, {{MPI_MIN, min_long_double}, {MPI_MAX, max_long_double}}},
            {0, FAMILY_LONG_DOUBLE, 16, {{MPI_SUM, sum_long_double}, {MPI_PROD, prod_long_double}}},
            {0, FAMILY_COMPLEX, 8, {{MPI_PROD, prod_float_complex}}},
            {0, FAMILY_COMPLEX, 16, {{MPI_PROD, prod_double_complex}}},
            {0, FAMILY_COMPLEX, 32, {{MPI_SUM, sum_long_complex}, {MPI_PROD, prod_long_complex}}},
            {MPI_SHORT_INT, 0, 0, {{MPI_MINLOC, min_short_int}, {MPI_MAXLOC, max_short_int}}},
            {MPI_2INT, 0, 0, {{MPI_MINLOC, min_int_int}, {MPI_MAXLOC, max_int_int}}},
            {MPI_2INTEGER, 0, 0, {{MPI_MINLOC, min_int_int}, {MPI_MAXLOC, max_int_int}}},
            {MPI_LONG_INT, 0, 0, {{MPI_MINLOC, min_long_int}, {MPI_MAXLOC, max_long_int}}},
            {MPI_FLOAT_INT, 0, 0, {{MPI_MINLOC, min_float_int}, {MPI_MAXLOC, max_float_int}}},
            {MPI_DOUBLE_INT, 0, 0, {{MPI_MINLOC, min_double_int}, {MPI_MAXLOC, max_double_int}}},
            {MPI_LONG_DOUBLE_INT,
             0,
             0,
             {{MPI_MINLOC, min_long_double_int}, {MPI_MAXLOC, max_long_double_int}}},
            {MPI_2REAL, 0, 0, {{MPI_MINLOC, min_float_float}, {MPI_MAXLOC, max_float_float}}},
            {MPI_2DOUBLE_PRECISION,
             0,
             0,
             {{MPI_MINLOC, min_double_double}, {MPI_MAXLOC, max_double_double}}}};

gc_reduce_fn *kernel_find(MPI_Op op, const mpi_type *type)
{
    for (const struct row *row = rows; row < rows + sizeof rows / sizeof *rows; row++) {
        bool fits = row->pair == type->object.handle ||
                    (row->families & type->family && row->size == type->size);
        for (int i = 0; fits && row->ops[i].kernel; i++)
            if (row->ops[i].op == op)
                return row->ops[i].kernel;
    }
    return NULL;
}
