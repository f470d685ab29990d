/* MPI's groups: lists of tasks, which never change. */
#ifndef GC_MPI_GROUP_H
#define GC_MPI_GROUP_H

#include "handle.h"

#include <gc/task.h>

typedef struct mpi_group {
    mpi_object object;
    int size;
    gc_task_id *tasks; /* By rank. */
    int *by_task;      /* The ranks, in the order of their tasks. */
} mpi_group;

int group_find(MPI_Group handle, mpi_group **group);

/* Takes over `tasks`, which are from malloc() or NULL for want of memory, even if it fails. */
int group_make(gc_task_id *tasks, int size, mpi_group **group);
void group_release(mpi_group *group);

/* MPI_UNDEFINED if the task is no member. */
int group_rank_of(const mpi_group *group, gc_task_id task);

/* MPI_IDENT, MPI_SIMILAR or MPI_UNEQUAL. */
int group_compare(const mpi_group *first, const mpi_group *second);

#endif
