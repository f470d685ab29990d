#include "group.h"

#include "error.h"
#include "job.h"

#include <stdlib.h>

static mpi_group empty = {.object.handle = MPI_GROUP_EMPTY};

int group_find(MPI_Group handle, mpi_group **group)
{
    *group = handle == MPI_GROUP_EMPTY ? &empty : handle_find(KIND_GROUP, sizeof **group, handle);
    return *group ? MPI_SUCCESS : FAIL(MPI_ERR_GROUP, "%#x is no group", handle);
}

static int compare_tasks(const void *left, const void *right, void *context)
{
    const gc_task_id *tasks = context;
    return tasks[*(const int *)left] - tasks[*(const int *)right];
}

int group_make(gc_task_id *tasks, int size, mpi_group **group)
{
    if (size == 0) {
        free(tasks);
        *group = &empty;
        return MPI_SUCCESS;
    }
    int *by_task = tasks ? malloc(size * sizeof *by_task) : NULL;
    mpi_group *made = by_task ? handle_new(KIND_GROUP, sizeof *made) : NULL;
    if (!made) {
        free(tasks);
        free(by_task);
        return FAIL_MEMORY();
    }
    for (int rank = 0; rank < size; rank++)
        by_task[rank] = rank;
    qsort_r(by_task, size, sizeof *by_task, compare_tasks, tasks);
    made->size = size;
    made->tasks = tasks;
    made->by_task = by_task;
    *group = made;
    return MPI_SUCCESS;
}

void group_release(mpi_group *group)
{
    if (!object_drop(&group->object))
        return;
    free(group->tasks);
    free(group->by_task);
    handle_free(KIND_GROUP, &group->object);
}

int group_rank_of(const mpi_group *group, gc_task_id task)
{
    for (int low = 0, high = group->size; low < high;) {
        int middle = (low + high) / 2, rank = group->by_task[middle];
        if (group->tasks[rank] == task)
            return rank;
        if (group->tasks[rank] < task)
            low = middle + 1;
        else
            high = middle;
    }
    return MPI_UNDEFINED;
}

int group_compare(const mpi_group *first, const mpi_group *second)
{
    if (first->size != second->size)
        return MPI_UNEQUAL;
    int result = MPI_IDENT;
    for (int i = 0; i < first->size; i++) {
        if (first->tasks[first->by_task[i]] != second->tasks[second->by_task[i]])
            return MPI_UNEQUAL;
        if (first->tasks[i] != second->tasks[i])
            result = MPI_SIMILAR;
    }
    return result;
}

static int publish(gc_task_id *tasks, int size, MPI_Group *newgroup)
{
    mpi_group *made;
    TRY(group_make(tasks, size, &made));
    *newgroup = made->object.handle;
    return MPI_SUCCESS;
}

/* Appends the members of `from` that are in `other`, or those that are not. */
static int append(gc_task_id *tasks, int size, const mpi_group *from, const mpi_group *other,
                  bool inside)
{
    for (int rank = 0; rank < from->size; rank++)
        if ((group_rank_of(other, from->tasks[rank]) != MPI_UNDEFINED) == inside)
            tasks[size++] = from->tasks[rank];
    return size;
}

typedef enum set_operation {
    UNION,
    INTERSECTION,
    DIFFERENCE
} set_operation;

static int combine(MPI_Group group1, MPI_Group group2, set_operation operation, MPI_Group *newgroup)
{
    mpi_group *first, *second;
    TRY(group_find(group1, &first));
    TRY(group_find(group2, &second));
    TRY(GIVEN(newgroup));
    gc_task_id *tasks = malloc((first->size + second->size + 1) * sizeof *tasks);
    if (!tasks)
        return FAIL_MEMORY();
    int size =
        append(tasks, 0, first, operation == UNION ? &empty : second, operation == INTERSECTION);
    if (operation == UNION)
        size = append(tasks, size, second, first, false);
    return publish(tasks, size, newgroup);
}

int MPI_Group_union(MPI_Group group1, MPI_Group group2, MPI_Group *newgroup)
{
    return RESULT(NO_COMM, combine(group1, group2, UNION, newgroup));
}

int MPI_Group_intersection(MPI_Group group1, MPI_Group group2, MPI_Group *newgroup)
{
    return RESULT(NO_COMM, combine(group1, group2, INTERSECTION, newgroup));
}

int MPI_Group_difference(MPI_Group group1, MPI_Group group2, MPI_Group *newgroup)
{
    return RESULT(NO_COMM, combine(group1, group2, DIFFERENCE, newgroup));
}

static int check_rank(const mpi_group *group, int64_t rank)
{
    if (rank < 0 || rank >= group->size)
        return FAIL(MPI_ERR_RANK, "%lld is not one of the %d ranks", (long long)rank, group->size);
    return MPI_SUCCESS;
}

typedef struct selection {
    const mpi_group *from;
    bool *chosen;
    gc_task_id *tasks;
    int size;
} selection;

static int choose_range(selection *self, int first, int last, int stride)
{
    if (stride == 0)
        return FAIL(MPI_ERR_ARG, "a range has a stride of 0");
    for (int64_t rank = first; stride > 0 ? rank <= last : rank >= last; rank += stride) {
        TRY(check_rank(self->from, rank));
        if (self->chosen[rank])
            return FAIL(MPI_ERR_RANK, "rank %d is listed twice", (int)rank);
        self->chosen[rank] = true;
        self->tasks[self->size++] = self->from->tasks[rank];
    }
    return MPI_SUCCESS;
}

/* Either `ranks` or `ranges` lists them. */
static int select_ranks(MPI_Group group, int n, const int *ranks, int ranges[][3], bool includes,
                        MPI_Group *newgroup)
{
    mpi_group *from;
    TRY(group_find(group, &from));
    TRY(GIVEN(newgroup));
    if (n < 0 || (n > 0 && !ranks && !ranges))
        return FAIL(MPI_ERR_ARG, "there is no list of %d ranks", n);
    selection self = {from, calloc(from->size + 1, sizeof(bool)),
                      malloc((from->size + 1) * sizeof(gc_task_id)), 0};
    int error = self.chosen && self.tasks ? MPI_SUCCESS : FAIL_MEMORY();
    for (int i = 0; i < n && !error; i++)
        error = ranks ? choose_range(&self, ranks[i], ranks[i], 1)
                      : choose_range(&self, ranges[i][0], ranges[i][1], ranges[i][2]);
    if (!error && !includes) {
        self.size = 0;
        for (int rank = 0; rank < from->size; rank++)
            if (!self.chosen[rank])
                self.tasks[self.size++] = from->tasks[rank];
    }
    free(self.chosen);
    if (!error)
        return publish(self.tasks, self.size, newgroup);
    free(self.tasks);
    return error;
}

int MPI_Group_incl(MPI_Group group, int n, const int ranks[], MPI_Group *newgroup)
{
    return RESULT(NO_COMM, select_ranks(group, n, ranks, NULL, true, newgroup));
}

int MPI_Group_excl(MPI_Group group, int n, const int ranks[], MPI_Group *newgroup)
{
    return RESULT(NO_COMM, select_ranks(group, n, ranks, NULL, false, newgroup));
}

int MPI_Group_range_incl(MPI_Group group, int n, int ranges[][3], MPI_Group *newgroup)
{
    return RESULT(NO_COMM, select_ranks(group, n, NULL, ranges, true, newgroup));
}

int MPI_Group_range_excl(MPI_Group group, int n, int ranges[][3], MPI_Group *newgroup)
{
    return RESULT(NO_COMM, select_ranks(group, n, NULL, ranges, false, newgroup));
}

int MPI_Group_size(MPI_Group group, int *size)
{
    mpi_group *self;
    CHECK(NO_COMM, group_find(group, &self));
    CHECK(NO_COMM, GIVEN(size));
    *size = self->size;
    return MPI_SUCCESS;
}

int MPI_Group_rank(MPI_Group group, int *rank)
{
    mpi_group *self;
    CHECK(NO_COMM, group_find(group, &self));
    CHECK(NO_COMM, GIVEN(rank));
    *rank = group_rank_of(self, gc_task_self(job.task));
    return MPI_SUCCESS;
}

int MPI_Group_translate_ranks(MPI_Group group1, int n, const int ranks1[], MPI_Group group2,
                              int ranks2[])
{
    mpi_group *from, *to;
    CHECK(NO_COMM, group_find(group1, &from));
    CHECK(NO_COMM, group_find(group2, &to));
    if (n < 0 || (n > 0 && (!ranks1 || !ranks2)))
        return RESULT(NO_COMM, FAIL(MPI_ERR_ARG, "there are no lists of %d ranks", n));
    for (int i = 0; i < n; i++) {
        if (ranks1[i] == MPI_PROC_NULL) {
            ranks2[i] = MPI_PROC_NULL;
            continue;
        }
        CHECK(NO_COMM, check_rank(from, ranks1[i]));
        ranks2[i] = group_rank_of(to, from->tasks[ranks1[i]]);
    }
    return MPI_SUCCESS;
}

int MPI_Group_compare(MPI_Group group1, MPI_Group group2, int *result)
{
    mpi_group *first, *second;
    CHECK(NO_COMM, group_find(group1, &first));
    CHECK(NO_COMM, group_find(group2, &second));
    CHECK(NO_COMM, GIVEN(result));
    *result = group_compare(first, second);
    return MPI_SUCCESS;
}

int MPI_Group_free(MPI_Group *group)
{
    mpi_group *self;
    CHECK(NO_COMM, GIVEN(group));
    CHECK(NO_COMM, group_find(*group, &self));
    group_release(self);
    *group = MPI_GROUP_NULL;
    return MPI_SUCCESS;
}
