/* The predefined datatypes. */
#include "datatype.h"

#include <limits.h>

#define SLOT(handle) (&predefined_types[ABI_TYPE_SLOT(handle)])

#define COMMON(id, text, c_type, bytes, its_family)                                                \
    .object.handle = (id), .name = {text}, .size = (bytes), .extent = sizeof(c_type),              \
    .alignment = _Alignof(c_type), .family = (its_family), .uniform = SLOT(id), .committed = true, \
    .recipe.combiner = MPI_COMBINER_NAMED

#define BASIC(id, c_type, its_family, its_native)                                                  \
    [ABI_TYPE_SLOT(id)] = {COMMON(id, #id, c_type, sizeof(c_type), its_family),                    \
                           .native = (its_native),                                                 \
                           .true_extent = sizeof(c_type),                                          \
                           .basic_count = 1,                                                       \
                           .dense = true,                                                          \
                           .contiguous = true}

#define PAIR_SIZE(pair) (sizeof((pair){0}.value) + sizeof((pair){0}.index))
#define PAIR(id, pair, first, second)                                                              \
    [ABI_TYPE_SLOT(id)] = {                                                                        \
        COMMON(id, #id, pair, PAIR_SIZE(pair), FAMILY_PAIR),                                       \
        .true_extent = offsetof(pair, index) + sizeof((pair){0}.index),                            \
        .basic_count = 2,                                                                          \
        .dense = offsetof(pair, index) == sizeof((pair){0}.value),                                 \
        .contiguous = PAIR_SIZE(pair) == sizeof(pair),                                             \
        .repeats = 1,                                                                              \
        .block_count = 2,                                                                          \
        .blocks = (mpi_block[]){{0, 1, SLOT(first)}, {offsetof(pair, index), 1, SLOT(second)}}}

/* clang-format off */
typedef struct { short value; int index; } short_int;
typedef struct { int value, index; } int_int;
typedef struct { long value; int index; } long_int;
typedef struct { float value; int index; } float_int;
typedef struct { double value; int index; } double_int;
typedef struct { long double value; int index; } long_double_int;
typedef struct { float value, index; } float_float;
typedef struct { double value, index; } double_double;
/* clang-format on */

_Static_assert(sizeof(long) == 8, "the handles of MPI_LONG and MPI_AINT are those of 64 bits");

mpi_type predefined_types[ABI_TYPE_SLOTS] = {
    BASIC(MPI_BYTE, char, FAMILY_BYTE, GC_UINT8), BASIC(MPI_PACKED, char, 0, 0),
    /* MPI gives it no arithmetic, but MPICH does, and programs rely on that. */
    BASIC(MPI_CHAR, char, FAMILY_INTEGER, CHAR_MIN < 0 ? GC_INT8 : GC_UINT8),
    BASIC(MPI_WCHAR, wchar_t, 0, 0), BASIC(MPI_SIGNED_CHAR, int8_t, FAMILY_INTEGER, GC_INT8),
    BASIC(MPI_UNSIGNED_CHAR, uint8_t, FAMILY_INTEGER, GC_UINT8),
    BASIC(MPI_SHORT, int16_t, FAMILY_INTEGER, GC_INT16),
    BASIC(MPI_UNSIGNED_SHORT, uint16_t, FAMILY_INTEGER, GC_UINT16),
    BASIC(MPI_INT, int32_t, FAMILY_INTEGER, GC_INT32),
    BASIC(MPI_UNSIGNED, uint32_t, FAMILY_INTEGER, GC_UINT32),
    BASIC(MPI_LONG, int64_t, FAMILY_INTEGER, GC_INT64),
    BASIC(MPI_UNSIGNED_LONG, uint64_t, FAMILY_INTEGER, GC_UINT64),
    BASIC(MPI_LONG_LONG_INT, int64_t, FAMILY_INTEGER, GC_INT64),
    BASIC(MPI_UNSIGNED_LONG_LONG, uint64_t, FAMILY_INTEGER, GC_UINT64),
    BASIC(MPI_INT8_T, int8_t, FAMILY_INTEGER, GC_INT8),
    BASIC(MPI_INT16_T, int16_t, FAMILY_INTEGER, GC_INT16),
    BASIC(MPI_INT32_T, int32_t, FAMILY_INTEGER, GC_INT32),
    BASIC(MPI_INT64_T, int64_t, FAMILY_INTEGER, GC_INT64),
    BASIC(MPI_UINT8_T, uint8_t, FAMILY_INTEGER, GC_UINT8),
    BASIC(MPI_UINT16_T, uint16_t, FAMILY_INTEGER, GC_UINT16),
    BASIC(MPI_UINT32_T, uint32_t, FAMILY_INTEGER, GC_UINT32),
    BASIC(MPI_UINT64_T, uint64_t, FAMILY_INTEGER, GC_UINT64),
    BASIC(MPI_AINT, MPI_Aint, FAMILY_INTEGER, GC_INT64),
    BASIC(MPI_OFFSET, MPI_Offset, FAMILY_INTEGER, GC_INT64),
    BASIC(MPI_COUNT, MPI_Count, FAMILY_INTEGER, GC_INT64),
    BASIC(MPIX_C_FLOAT16, uint16_t, FAMILY_FLOAT, GC_FLOAT16),
    BASIC(MPIX_BFLOAT16, uint16_t, FAMILY_FLOAT, GC_BFLOAT16),
    BASIC(MPI_FLOAT, float, FAMILY_FLOAT, GC_FLOAT32),
    BASIC(MPI_DOUBLE, double, FAMILY_FLOAT, GC_FLOAT64),
    BASIC(MPI_LONG_DOUBLE, long double, FAMILY_LONG_DOUBLE, 0),
    BASIC(MPI_C_BOOL, bool, FAMILY_BOOL, GC_UINT8),
    BASIC(MPI_C_FLOAT_COMPLEX, float _Complex, FAMILY_COMPLEX, GC_FLOAT32),
    BASIC(MPI_C_DOUBLE_COMPLEX, double _Complex, FAMILY_COMPLEX, GC_FLOAT64),
    BASIC(MPI_C_LONG_DOUBLE_COMPLEX, long double _Complex, FAMILY_COMPLEX, 0),

    PAIR(MPI_SHORT_INT, short_int, MPI_SHORT, MPI_INT), PAIR(MPI_2INT, int_int, MPI_INT, MPI_INT),
    PAIR(MPI_LONG_INT, long_int, MPI_LONG, MPI_INT),
    PAIR(MPI_FLOAT_INT, float_int, MPI_FLOAT, MPI_INT),
    PAIR(MPI_DOUBLE_INT, double_int, MPI_DOUBLE, MPI_INT),
    PAIR(MPI_LONG_DOUBLE_INT, long_double_int, MPI_LONG_DOUBLE, MPI_INT),
    PAIR(MPI_2INTEGER, int_int, MPI_INTEGER, MPI_INTEGER),
    PAIR(MPI_2REAL, float_float, MPI_REAL, MPI_REAL),
    PAIR(MPI_2DOUBLE_PRECISION, double_double, MPI_DOUBLE_PRECISION, MPI_DOUBLE_PRECISION),

    BASIC(MPI_CXX_BOOL, bool, FAMILY_BOOL, GC_UINT8),
    BASIC(MPI_CXX_FLOAT_COMPLEX, float _Complex, FAMILY_COMPLEX, GC_FLOAT32),
    BASIC(MPI_CXX_DOUBLE_COMPLEX, double _Complex, FAMILY_COMPLEX, GC_FLOAT64),
    BASIC(MPI_CXX_LONG_DOUBLE_COMPLEX, long double _Complex, FAMILY_COMPLEX, 0),
    BASIC(MPI_CHARACTER, char, 0, 0), BASIC(MPI_LOGICAL, int32_t, FAMILY_LOGICAL, 0),
    BASIC(MPI_LOGICAL1, int8_t, FAMILY_LOGICAL, 0), BASIC(MPI_LOGICAL2, int16_t, FAMILY_LOGICAL, 0),
    BASIC(MPI_LOGICAL4, int32_t, FAMILY_LOGICAL, 0),
    BASIC(MPI_LOGICAL8, int64_t, FAMILY_LOGICAL, 0), BASIC(MPI_LOGICAL16, __int128, 0, 0),
    BASIC(MPI_INTEGER, int32_t, FAMILY_INTEGER, GC_INT32),
    BASIC(MPI_INTEGER1, int8_t, FAMILY_INTEGER, GC_INT8),
    BASIC(MPI_INTEGER2, int16_t, FAMILY_INTEGER, GC_INT16),
    BASIC(MPI_INTEGER4, int32_t, FAMILY_INTEGER, GC_INT32),
    BASIC(MPI_INTEGER8, int64_t, FAMILY_INTEGER, GC_INT64), BASIC(MPI_INTEGER16, __int128, 0, 0),
    BASIC(MPI_REAL, float, FAMILY_FLOAT, GC_FLOAT32),
    BASIC(MPI_DOUBLE_PRECISION, double, FAMILY_FLOAT, GC_FLOAT64),
    BASIC(MPI_REAL2, uint16_t, FAMILY_FLOAT, GC_FLOAT16),
    BASIC(MPI_REAL4, float, FAMILY_FLOAT, GC_FLOAT32),
    BASIC(MPI_REAL8, double, FAMILY_FLOAT, GC_FLOAT64), BASIC(MPI_REAL16, __int128, 0, 0),
    BASIC(MPI_COMPLEX, float _Complex, FAMILY_COMPLEX, GC_FLOAT32),
    BASIC(MPI_DOUBLE_COMPLEX, double _Complex, FAMILY_COMPLEX, GC_FLOAT64),
    BASIC(MPI_COMPLEX4, uint16_t[2], FAMILY_COMPLEX, GC_FLOAT16),
    BASIC(MPI_COMPLEX8, float _Complex, FAMILY_COMPLEX, GC_FLOAT32),
    BASIC(MPI_COMPLEX16, double _Complex, FAMILY_COMPLEX, GC_FLOAT64),
    BASIC(MPI_COMPLEX32, __int128[2], 0, 0)};

int MPI_Type_match_size(int typeclass, int size, MPI_Datatype *datatype)
{
    static const MPI_Datatype sized[][5] = {
        [MPI_TYPECLASS_REAL] = {MPI_REAL2, MPI_REAL4, MPI_REAL8, MPI_REAL16},
        [MPI_TYPECLASS_INTEGER] = {MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8,
                                   MPI_INTEGER16},
        [MPI_TYPECLASS_COMPLEX] = {MPI_COMPLEX4, MPI_COMPLEX8, MPI_COMPLEX16, MPI_COMPLEX32}};
    CHECK(NO_COMM, GIVEN(datatype));
    for (int i = 0; (unsigned)typeclass < sizeof sized / sizeof *sized && i < 5; i++) {
        const mpi_type *type = type_predefined(sized[typeclass][i]);
        if (type && type->size == (size_t)size) {
            *datatype = type->object.handle;
            return MPI_SUCCESS;
        }
    }
    return RESULT(NO_COMM, FAIL(MPI_ERR_ARG, "no type of class %d has %d bytes", typeclass, size));
}
