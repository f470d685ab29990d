/* How MPICH's binary interface lays out handles, statuses and error codes. mpi.h has the rest. */
#ifndef GC_MPI_ABI_H
#define GC_MPI_ABI_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

typedef enum mpi_kind {
    KIND_COMM = 1,
    KIND_GROUP = 2,
    KIND_TYPE = 3,
    KIND_ERRHANDLER = 5,
    KIND_OP = 6,
    KIND_INFO = 7,
    KIND_KEYVAL = 9,
    KIND_REQUEST = 11,
    KIND_MESSAGE = 12,
    KINDS
} mpi_kind;

/* A handle has two bits for its origin, which are 3 for no predefined one, a kind and an index. */
#define ABI_INDEX_BITS 26

static inline int abi_handle(mpi_kind kind, unsigned index)
{
    return (int)((0x30U | kind) << ABI_INDEX_BITS | index);
}

/* At least 2^ABI_INDEX_BITS, unless abi_handle() made `handle` for this kind. */
static inline unsigned abi_index(mpi_kind kind, int handle)
{
    return (unsigned)(handle ^ abi_handle(kind, 0));
}

static inline bool abi_is_predefined(int handle)
{
    return (unsigned)handle >> 30 != 3;
}

/* Small numbers that differ for the predefined handles of a kind. Any other may share one. */
#define ABI_TYPE_SLOT(type) (((unsigned)(type)&0x7f) | ((unsigned)(type) >> 31) * 0x60)
#define ABI_TYPE_SLOTS 0x80
#define ABI_OP_SLOT(op) ((unsigned)(op)&0xf)
#define ABI_OP_SLOTS 0x10

/* An error code has its class in the low bits, and above them a number of the library's own. */
#define ABI_CLASSES 0x80
#define ABI_FIRST_USER_CODE (MPI_ERR_LASTCODE + 1)

static inline size_t abi_status_bytes(const MPI_Status *status)
{
    return (size_t)((unsigned)status->count_hi_and_cancelled >> 1) << 32 |
           (unsigned)status->count_lo;
}

static inline bool abi_status_cancelled(const MPI_Status *status)
{
    return status->count_hi_and_cancelled & 1;
}

static inline void abi_status_set(MPI_Status *status, size_t bytes, bool cancelled)
{
    status->count_lo = (int)(unsigned)bytes;
    status->count_hi_and_cancelled = (int)(unsigned)(bytes >> 32 << 1 | cancelled);
}

#endif
