#include "buffer.h"

#include "comm.h"

#include <limits.h>
#include <string.h>

typedef struct cursor {
    char *packed;
    size_t left;
    bool unpacks;
} cursor;

static inline void move(cursor *at, uintptr_t address, size_t bytes)
{
    if (at->unpacks)
        memcpy((char *)address, at->packed, bytes);
    else
        memcpy(at->packed, (char *)address, bytes);
    at->packed += bytes;
    at->left -= bytes;
}

/* Inlined with a constant size, each copy is a load and a store. */
__attribute__((always_inline)) static inline void
move_whole(cursor *at, uintptr_t address, size_t bytes, MPI_Aint stride, size_t count)
{
    cursor own = *at;
    for (size_t i = 0; i < count; i++)
        move(&own, address + i * stride, bytes);
    *at = own;
}

static void move_runs(cursor *at, uintptr_t address, size_t bytes, MPI_Aint stride, size_t count)
{
    if (bytes == 0)
        return;
    size_t whole = count * bytes <= at->left ? count : at->left / bytes;
    if (bytes == 4)
        move_whole(at, address, 4, stride, whole);
    else if (bytes == 8)
        move_whole(at, address, 8, stride, whole);
    else
        move_whole(at, address, bytes, stride, whole);
    if (whole < count && at->left)
        move(at, address + whole * stride, at->left);
}

static void walk(cursor *at, const mpi_type *type, uintptr_t base, size_t count)
{
    if (type->contiguous) {
        move_runs(at, base + type->true_lb, count * type->size, 0, 1);
        return;
    }
    if (type->dense) {
        move_runs(at, base + type->true_lb, type->size, type->extent, count);
        return;
    }
    const mpi_block *first = type->blocks, *end = first + type->block_count;
    for (size_t i = 0; i < count && at->left; i++, base += type->extent) {
        if (type->block_count == 1 && first->type->contiguous) {
            move_runs(at, base + first->displacement + first->type->true_lb,
                      first->length * first->type->size, type->stride, type->repeats);
            continue;
        }
        for (size_t repeat = 0; repeat < (size_t)type->repeats && at->left; repeat++)
            for (const mpi_block *block = first; block < end; block++)
                walk(at, block->type, base + repeat * type->stride + block->displacement,
                     block->length);
    }
}

void buffer_pack(const mpi_buffer *buffer, char *packed)
{
    walk(&(cursor){packed, buffer->bytes, false}, buffer->type, buffer->base, buffer->count);
}

void buffer_unpack(const mpi_buffer *buffer, const char *packed, size_t bytes)
{
    walk(&(cursor){(char *)packed, bytes, true}, buffer->type, buffer->base, buffer->count);
}

static int check_room(MPI_Comm comm, const mpi_buffer *buffer, const void *packed, int size,
                      const int *position)
{
    TRY(comm_find(comm, &(mpi_comm *){NULL}));
    TRY(GIVEN(position));
    if (*position < 0 || *position > size)
        return FAIL(MPI_ERR_ARG, "position %d is not within %d bytes", *position, size);
    if (buffer->bytes > (size_t)(size - *position))
        return FAIL(MPI_ERR_TRUNCATE, "the data has %zu bytes, but %d are left", buffer->bytes,
                    size - *position);
    return packed || !buffer->bytes ? MPI_SUCCESS : FAIL(MPI_ERR_BUFFER, "a buffer is NULL");
}

int MPI_Pack(const void *inbuf, int incount, MPI_Datatype datatype, void *outbuf, int outsize,
             int *position, MPI_Comm comm)
{
    mpi_buffer buffer;
    CHECK(comm, buffer_describe(inbuf, incount, datatype, &buffer));
    CHECK(comm, check_room(comm, &buffer, outbuf, outsize, position));
    if (buffer.bytes)
        buffer_pack(&buffer, (char *)outbuf + *position);
    *position += (int)buffer.bytes;
    return MPI_SUCCESS;
}

int MPI_Unpack(const void *inbuf, int insize, int *position, void *outbuf, int outcount,
               MPI_Datatype datatype, MPI_Comm comm)
{
    mpi_buffer buffer;
    CHECK(comm, buffer_describe(outbuf, outcount, datatype, &buffer));
    CHECK(comm, check_room(comm, &buffer, inbuf, insize, position));
    if (buffer.bytes)
        buffer_unpack(&buffer, (const char *)inbuf + *position, buffer.bytes);
    *position += (int)buffer.bytes;
    return MPI_SUCCESS;
}

int MPI_Pack_size(int incount, MPI_Datatype datatype, MPI_Comm comm, int *size)
{
    mpi_type *type;
    CHECK(comm, comm_find(comm, &(mpi_comm *){NULL}));
    CHECK(comm, type_find(datatype, &type));
    CHECK(comm, GIVEN(size));
    if (incount < 0)
        return RESULT(comm, FAIL(MPI_ERR_COUNT, "a count is %d", incount));
    if (__builtin_mul_overflow(incount, type->size, size))
        *size = MPI_UNDEFINED;
    return MPI_SUCCESS;
}
