/* The program's buffers, and packing their data into the runs of bytes that the core moves. */
#ifndef GC_MPI_BUFFER_H
#define GC_MPI_BUFFER_H

#include "datatype.h"

typedef struct mpi_buffer {
    uintptr_t base; /* A number, since MPI_BOTTOM is NULL. */
    size_t count, bytes;
    mpi_type *type;
} mpi_buffer;

static inline int buffer_describe(const void *base, int64_t count, MPI_Datatype datatype,
                                  mpi_buffer *buffer)
{
    TRY(type_find(datatype, &buffer->type));
    buffer->base = (uintptr_t)base;
    buffer->count = count;
    if (count < 0 || __builtin_mul_overflow(count, buffer->type->size, &buffer->bytes) ||
        buffer->bytes > PTRDIFF_MAX)
        return FAIL(MPI_ERR_COUNT, "a count is %lld", (long long)count);
    if (!buffer->type->committed)
        return FAIL(MPI_ERR_TYPE, "a datatype is not committed");
    if (buffer->bytes && (base == MPI_IN_PLACE || (!base && buffer->type->true_lb == 0)))
        return FAIL(MPI_ERR_BUFFER, "a buffer is %s", base ? "MPI_IN_PLACE" : "NULL");
    return MPI_SUCCESS;
}

static inline bool is_address(const void *buffer)
{
    return buffer && buffer != MPI_IN_PLACE;
}

/* 0 unless it is a run of a predefined type. */
static inline size_t plain_bytes(const void *buffer, int count, MPI_Datatype datatype)
{
    const mpi_type *type = type_predefined(datatype);
    return type && type->contiguous && count > 0 && is_address(buffer) ? count * type->size : 0;
}

/* Whether its data lies packed already, from buffer_start(). */
static inline bool buffer_is_packed(const mpi_buffer *buffer)
{
    return buffer->type->contiguous || buffer->count == 0 ||
           (buffer->count == 1 && buffer->type->dense);
}

static inline char *buffer_start(const mpi_buffer *buffer)
{
    return (char *)(buffer->base + buffer->type->true_lb);
}

void buffer_pack(const mpi_buffer *buffer, char *packed);
/* It may be given fewer bytes than the buffer holds. */
void buffer_unpack(const mpi_buffer *buffer, const char *packed, size_t bytes);

#endif
