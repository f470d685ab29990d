/* What the test programs share. They use nothing but mpi.h, so that MPICH can run them too. */
#ifndef GC_TESTS_MPI_EXPECT_H
#define GC_TESTS_MPI_EXPECT_H

#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))

enum {
    MOST_RANKS = 16
};

static int rank, size;

#define expect(condition)                                                                          \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "rank %d, %s:%d: %s is false\n", rank, __FILE__, __LINE__,             \
                    #condition);                                                                   \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

static inline int class_of(int code)
{
    int class;
    MPI_Error_class(code, &class);
    return class;
}

/* Whether the code has this class, and its text these words. */
static inline bool fails(int code, int class, const char *words)
{
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(code, text, &(int){0});
    if (class_of(code) == class && strstr(text, words))
        return true;
    fprintf(stderr, "rank %d got class %d: %s\n", rank, class_of(code), text);
    return false;
}

static inline int count_of(const MPI_Status *status, MPI_Datatype type)
{
    int count;
    MPI_Get_count(status, type, &count);
    return count;
}

static inline MPI_Datatype committed(MPI_Datatype type)
{
    MPI_Type_commit(&type);
    return type;
}

/* An int and a gap of the same size. */
static inline MPI_Datatype spaced_int(void)
{
    MPI_Datatype type;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &type);
    return committed(type);
}

static inline void start(int level)
{
    int provided;
    MPI_Init_thread(NULL, NULL, level, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    expect(provided == level && size >= 1 && size <= MOST_RANKS);
}

#endif
