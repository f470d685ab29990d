/* MPI_Alloc_mem. Large blocks are mapped buffers, which spare some collectives a copy. */
#include "error.h"
#include "job.h"

#include <stdlib.h>

enum {
    SMALLEST_MAPPED = 64 << 10,
    HEADER = 64 /* It says which kind the block is, and keeps a mapped one on a cache line. */
};

int MPI_Alloc_mem(MPI_Aint size, MPI_Info info, void *baseptr)
{
    (void)info;
    CHECK(NO_COMM, GIVEN(baseptr));
    if (size < 0)
        return RESULT(NO_COMM, FAIL(MPI_ERR_ARG, "the size is %ld", size));
    void *block = NULL;
    size_t bytes = (size_t)size + HEADER;
    bool mapped = size >= SMALLEST_MAPPED && job.task && gc_alloc(job.task, bytes, &block) == GC_OK;
    if (!mapped)
        block = malloc(bytes);
    if (!block)
        return RESULT(NO_COMM, FAIL(MPI_ERR_NO_MEM, "there is no memory for %ld bytes", size));
    *(bool *)block = mapped;
    *(void **)baseptr = (char *)block + HEADER;
    return MPI_SUCCESS;
}

int MPI_Free_mem(void *base)
{
    if (!base)
        return MPI_SUCCESS;
    void *block = (char *)base - HEADER;
    if (*(bool *)block)
        gc_free(job.task, block);
    else
        free(block);
    return MPI_SUCCESS;
}
