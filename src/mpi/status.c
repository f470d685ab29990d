/* Reading and writing statuses, which count in bytes. */
#include "datatype.h"

#include <limits.h>

static int check_status(const MPI_Status *status)
{
    return status && status != MPI_STATUS_IGNORE ? MPI_SUCCESS
                                                 : FAIL(MPI_ERR_ARG, "there is no status");
}

static size_t amount(const mpi_type *type, bool in_bytes)
{
    return in_bytes ? type->size : type->basic_count;
}

/* From bytes to basic elements, or back. False if the data ends inside a basic element. */
static bool convert(const mpi_type *type, bool from_bytes, size_t left, size_t *result)
{
    if (type->size == 0)
        return left == 0;
    *result += left / amount(type, from_bytes) * amount(type, !from_bytes);
    left %= amount(type, from_bytes);
    if (left == 0 || type->block_count == 0)
        return left == 0;
    size_t in_repeat = amount(type, from_bytes) / type->repeats;
    *result += left / in_repeat * (amount(type, !from_bytes) / type->repeats);
    left %= in_repeat;
    const mpi_block *block = type->blocks;
    for (; left >= block->length * amount(block->type, from_bytes); block++) {
        left -= block->length * amount(block->type, from_bytes);
        *result += block->length * amount(block->type, !from_bytes);
    }
    return convert(block->type, from_bytes, left, result);
}

int MPI_Get_count(const MPI_Status *status, MPI_Datatype datatype, int *count)
{
    mpi_type *type;
    CHECK(NO_COMM, check_status(status));
    CHECK(NO_COMM, type_find(datatype, &type));
    CHECK(NO_COMM, GIVEN(count));
    size_t bytes = abi_status_bytes(status), whole = type->size ? bytes / type->size : 0;
    *count = whole * type->size == bytes && whole <= INT_MAX ? (int)whole : MPI_UNDEFINED;
    return MPI_SUCCESS;
}

static int get_elements(const MPI_Status *status, MPI_Datatype datatype, MPI_Count *count)
{
    mpi_type *type;
    TRY(check_status(status));
    TRY(type_find(datatype, &type));
    size_t elements = 0;
    bool is_whole = convert(type, true, abi_status_bytes(status), &elements);
    *count = is_whole ? (MPI_Count)elements : MPI_UNDEFINED;
    return MPI_SUCCESS;
}

int MPI_Get_elements_x(const MPI_Status *status, MPI_Datatype datatype, MPI_Count *count)
{
    CHECK(NO_COMM, GIVEN(count));
    return RESULT(NO_COMM, get_elements(status, datatype, count));
}

int MPI_Get_elements(const MPI_Status *status, MPI_Datatype datatype, int *count)
{
    MPI_Count elements;
    CHECK(NO_COMM, GIVEN(count));
    CHECK(NO_COMM, get_elements(status, datatype, &elements));
    *count = elements > INT_MAX ? MPI_UNDEFINED : (int)elements;
    return MPI_SUCCESS;
}

static int set_elements(MPI_Status *status, MPI_Datatype datatype, MPI_Count count)
{
    mpi_type *type;
    TRY(check_status(status));
    TRY(type_find(datatype, &type));
    size_t bytes = 0;
    if (count < 0 || !convert(type, false, count, &bytes))
        return FAIL(MPI_ERR_COUNT, "a count is %lld", count);
    abi_status_set(status, bytes, abi_status_cancelled(status));
    return MPI_SUCCESS;
}

int MPI_Status_set_elements(MPI_Status *status, MPI_Datatype datatype, int count)
{
    return RESULT(NO_COMM, set_elements(status, datatype, count));
}

int MPI_Status_set_elements_x(MPI_Status *status, MPI_Datatype datatype, MPI_Count count)
{
    return RESULT(NO_COMM, set_elements(status, datatype, count));
}

int MPI_Test_cancelled(const MPI_Status *status, int *flag)
{
    CHECK(NO_COMM, check_status(status));
    CHECK(NO_COMM, GIVEN(flag));
    *flag = abi_status_cancelled(status);
    return MPI_SUCCESS;
}

int MPI_Status_set_cancelled(MPI_Status *status, int flag)
{
    CHECK(NO_COMM, check_status(status));
    abi_status_set(status, abi_status_bytes(status), flag);
    return MPI_SUCCESS;
}
