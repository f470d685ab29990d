/*
 * User-level failure mitigation: revoke, shrink and agree.
 *
 * A group of the core keeps only the first cause of its revocation, and its messages ignore that.
 * So a rank that revokes also sends each member a notice, for which they probe once the group is
 * revoked for any cause.
 */
#include "ulfm.h"

#include "job.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* For ulfm_dup_shrinks(). */
static atomic_bool program_knows_ulfm;
static _Atomic MPI_Comm last_to_report_loss = MPI_COMM_NULL;

static int64_t notice_tag(const mpi_comm *comm)
{
    return (int64_t)(comm->id >> 1 | 1);
}

static gc_status send_notices(const mpi_comm *comm)
{
    gc_status status = GC_OK;
    for (int rank = 0; rank < comm->size && status == GC_OK; rank++)
        if (rank != comm->rank)
            status =
                job_send_detached(job.notices, comm->group->tasks[rank], notice_tag(comm), NULL, 0);
    return status;
}

/* A notice is passed on, since its sender may have died before it had told every member. */
bool ulfm_is_revoked(mpi_comm *comm)
{
    bool noticed = false;
    if (comm->spoilt != MPIX_ERR_REVOKED &&
        (gc_group_status(comm->native) == GC_ERR_ABORTED ||
         (gc_probe(job.notices, GC_ANY_TASK, notice_tag(comm), 0, &noticed, NULL) == GC_OK &&
          noticed)) &&
        atomic_exchange(&comm->spoilt, MPIX_ERR_REVOKED) != MPIX_ERR_REVOKED && noticed)
        send_notices(comm);
    return comm->spoilt == MPIX_ERR_REVOKED;
}

static bool is_listed(const mpi_comm *comm, gc_task_id task)
{
    for (int i = 0; i < comm->failed_count; i++)
        if (comm->failed[i] == task)
            return true;
    return false;
}

/* Brings the list of failed members up to date. */
static int find_failures(mpi_comm *comm)
{
    for (int rank = 0; rank < comm->size; rank++) {
        gc_task_id task = comm->group->tasks[rank];
        if (job_fate(task) < GC_TASK_DEAD)
            continue;
        layer_lock();
        if (!comm->failed)
            comm->failed = calloc(comm->size, sizeof *comm->failed);
        bool has_room = comm->failed;
        if (has_room && !is_listed(comm, task))
            comm->failed[comm->failed_count++] = task;
        layer_unlock();
        if (!has_room)
            return FAIL_MEMORY();
    }
    return MPI_SUCCESS;
}

/* The rank of a failed member that the program has not acknowledged, or -1. */
static int first_unacknowledged(const mpi_comm *comm)
{
    layer_lock();
    int rank = comm->acknowledged < comm->failed_count
                   ? group_rank_of(comm->group, comm->failed[comm->acknowledged])
                   : -1;
    layer_unlock();
    return rank;
}

static int report_loss(mpi_comm *comm, int error)
{
    last_to_report_loss = comm->object.handle;
    comm->lacked_attribute = false;
    return error;
}

int ulfm_refuse(mpi_comm *comm)
{
    const char *fate = ulfm_is_revoked(comm) ? "was revoked" : "has lost a member";
    find_failures(comm);
    layer_lock();
    int lost = comm->failed_count ? group_rank_of(comm->group, comm->failed[0]) : -1;
    layer_unlock();
    if (lost < 0)
        return FAIL(comm->spoilt, "the communicator %s", fate);
    return report_loss(comm, FAIL(comm->spoilt, "the communicator %s: rank %d died", fate, lost));
}

int ulfm_failure(mpi_comm *comm, gc_status status)
{
    char reason[MPI_MAX_ERROR_STRING];
    snprintf(reason, sizeof reason, "%s", gc_last_error());
    if ((status == GC_ERR_MEMBERSHIP || status == GC_ERR_ABORTED) && ulfm_is_revoked(comm))
        return ulfm_refuse(comm);
    int error = FAIL(error_of_status(status), "%s", reason);
    return status == GC_ERR_MEMBERSHIP ? report_loss(comm, error) : error;
}

bool ulfm_has_left(const mpi_comm *comm, int peer, gc_status status)
{
    return status == GC_ERR_MEMBERSHIP && peer >= 0 &&
           job_fate(comm->group->tasks[peer]) == GC_TASK_LEFT;
}

int ulfm_refuse_leaver(int peer)
{
    return FAIL(MPIX_ERR_PROC_FAILED, "rank %d has called MPI_Finalize, and sent no such message",
                peer);
}

static int check_any_source(mpi_comm *comm)
{
    double now = gc_running_time();
    if (now >= comm->next_look) { /* A look asks the driver about every member. */
        TRY(find_failures(comm));
        comm->next_look = gc_running_time() + WAIT_SLICE;
    }
    int lost = first_unacknowledged(comm);
    if (lost < 0)
        return MPI_SUCCESS;
    return report_loss(comm, FAIL(MPIX_ERR_PROC_FAILED_PENDING,
                                  "rank %d died, and a message from any rank is awaited", lost));
}

int ulfm_check_wait(mpi_comm *comm, int peer, int tag, double waited)
{
    if (!ulfm_is_healthy(comm)) {
        TRY(ulfm_check_message(comm));
        if (peer == MPI_ANY_SOURCE)
            TRY(check_any_source(comm));
    }
    if (waited < job.timeout)
        return MPI_SUCCESS;
    char who[32] = "any rank", which[32] = "any tag";
    if (peer != MPI_ANY_SOURCE)
        snprintf(who, sizeof who, "rank %d", peer);
    if (tag != MPI_ANY_TAG)
        snprintf(which, sizeof which, "tag %d", tag);
    return FAIL(MPI_ERR_OTHER, "a message with %s waited %g s for %s", which, job.timeout, who);
}

static int revoke_comm(mpi_comm *comm)
{
    if (!ulfm_is_healthy(comm) && ulfm_is_revoked(comm))
        return MPI_SUCCESS;
    comm->spoilt = MPIX_ERR_REVOKED;
    gc_status status = gc_group_abort(comm->native, "the communicator was revoked");
    return error_of_status(status == GC_OK ? send_notices(comm) : status);
}

/* The update that drops the lost ranks also revives the group, which the program must not see. */
static gc_status regroup(mpi_comm *comm, gc_group_change *change, gc_group **survivors)
{
    bool unrevoked = ulfm_is_healthy(comm) || !ulfm_is_revoked(comm);
    gc_status status = gc_group_update(comm->native, change);
    if (status != GC_OK)
        return status;
    if (change->left_count && unrevoked)
        comm->spoilt = MPIX_ERR_PROC_FAILED;
    status = gc_group_agree(comm->native, unrevoked, &unrevoked);
    if (status != GC_OK)
        return status;
    if (!unrevoked)
        comm->spoilt = MPIX_ERR_REVOKED;
    return gc_group_split(comm->native, 0, survivors);
}

int ulfm_shrink(mpi_comm *comm, MPI_Comm *newcomm)
{
    gc_group_change change = {.struct_size = sizeof change};
    gc_group *survivors = NULL;
    gc_status status;
    do /* A split fails on every survivor or on none, so all go round again. */
        status = regroup(comm, &change, &survivors);
    while (status == GC_ERR_MEMBERSHIP || status == GC_ERR_MISMATCH);
    TRY(error_of_status(status));
    /* Before it, some members may have made calls that others did not. */
    comm->children = change.epoch << 32;
    mpi_comm *made;
    TRY(comm_adopt(comm, survivors, comm_derive_id(comm->id, comm->children++), &made));
    *newcomm = made->object.handle;
    return MPI_SUCCESS;
}

static bool has_lost_a_member(mpi_comm *comm)
{
    return comm && find_failures(comm) == MPI_SUCCESS && first_unacknowledged(comm) >= 0;
}

bool ulfm_dup_shrinks(mpi_comm *comm)
{
    /* A library that misses its private duplicate makes one next, and must not get fewer ranks. */
    if (atomic_exchange(&comm->lacked_attribute, false) || program_knows_ulfm ||
        last_to_report_loss == MPI_COMM_NULL || !has_lost_a_member(comm))
        return false;
    /* Survivors may be waiting for each other in such a duplicate. */
    mpi_comm *reporter = comm_lookup(last_to_report_loss);
    if (reporter != comm && has_lost_a_member(reporter))
        revoke_comm(reporter);
    revoke_comm(comm);
    return true;
}

static int find_knowingly(MPI_Comm handle, mpi_comm **comm)
{
    TRY(comm_find(handle, comm));
    program_knows_ulfm = true;
    return MPI_SUCCESS;
}

int MPIX_Comm_revoke(MPI_Comm comm)
{
    mpi_comm *self;
    CHECK(comm, find_knowingly(comm, &self));
    return RESULT(comm, revoke_comm(self));
}

int MPIX_Comm_is_revoked(MPI_Comm comm, int *flag)
{
    mpi_comm *self;
    CHECK(comm, find_knowingly(comm, &self));
    CHECK(comm, GIVEN(flag));
    *flag = !ulfm_is_healthy(self) && ulfm_is_revoked(self);
    return MPI_SUCCESS;
}

int MPIX_Comm_shrink(MPI_Comm comm, MPI_Comm *newcomm)
{
    mpi_comm *self;
    CHECK(comm, find_knowingly(comm, &self));
    CHECK(comm, GIVEN(newcomm));
    return RESULT(comm, ulfm_shrink(self, newcomm));
}

/* The core agrees on one bit at a time, and most flags are 0 or 1. */
static int agree_on_bits(const mpi_comm *comm, unsigned own, unsigned *all)
{
    bool verdict;
    TRY(error_of_status(gc_group_agree(comm->native, own <= 1, &verdict)));
    int bits = verdict ? 1 : 32;
    *all = 0;
    for (int bit = 0; bit < bits; bit++) {
        TRY(error_of_status(gc_group_agree(comm->native, own >> bit & 1, &verdict)));
        *all |= (unsigned)verdict << bit;
    }
    return MPI_SUCCESS;
}

int MPIX_Comm_agree(MPI_Comm comm, int *flag)
{
    mpi_comm *self;
    unsigned all;
    bool acknowledged;
    CHECK(comm, find_knowingly(comm, &self));
    CHECK(comm, GIVEN(flag));
    CHECK(comm, agree_on_bits(self, *flag, &all));
    *flag = (int)all;
    CHECK(comm, ulfm_is_healthy(self) ? MPI_SUCCESS : find_failures(self));
    CHECK(comm, error_of_status(
                    gc_group_agree(self->native, first_unacknowledged(self) < 0, &acknowledged)));
    if (acknowledged)
        return MPI_SUCCESS;
    CHECK(comm, find_failures(self));
    layer_lock();
    int lost = self->failed_count ? self->failed[self->failed_count - 1] : -1;
    layer_unlock();
    if (lost < 0)
        return RESULT(comm, FAIL(MPI_ERR_NOT_SAME, "another rank is shrinking the communicator"));
    return RESULT(comm, FAIL(MPIX_ERR_PROC_FAILED,
                             "rank %d died, and not every rank has acknowledged all losses",
                             group_rank_of(self->group, lost)));
}

/* `count` is a field of `comm`. */
static int give_failed(const mpi_comm *comm, const int *count, MPI_Group *failed)
{
    TRY(GIVEN(failed));
    layer_lock();
    int size = *count;
    gc_task_id *tasks = size ? malloc(size * sizeof *tasks) : NULL;
    if (tasks)
        memcpy(tasks, comm->failed, size * sizeof *tasks);
    layer_unlock();
    mpi_group *group;
    TRY(group_make(tasks, size, &group));
    *failed = group->object.handle;
    return MPI_SUCCESS;
}

/* Returns how many are acknowledged now. */
static int acknowledge(mpi_comm *comm, int count)
{
    layer_lock();
    count = count < comm->failed_count ? count : comm->failed_count;
    count = comm->acknowledged = count > comm->acknowledged ? count : comm->acknowledged;
    layer_unlock();
    return count;
}

int MPIX_Comm_get_failed(MPI_Comm comm, MPI_Group *failed)
{
    mpi_comm *self;
    CHECK(comm, find_knowingly(comm, &self));
    CHECK(comm, find_failures(self));
    return RESULT(comm, give_failed(self, &self->failed_count, failed));
}

int MPIX_Comm_ack_failed(MPI_Comm comm, int num_to_ack, int *num_acked)
{
    mpi_comm *self;
    CHECK(comm, find_knowingly(comm, &self));
    CHECK(comm, GIVEN(num_acked));
    CHECK(comm, find_failures(self));
    *num_acked = acknowledge(self, num_to_ack);
    return MPI_SUCCESS;
}

int MPIX_Comm_failure_ack(MPI_Comm comm)
{
    mpi_comm *self;
    CHECK(comm, find_knowingly(comm, &self));
    CHECK(comm, find_failures(self));
    acknowledge(self, self->size);
    return MPI_SUCCESS;
}

int MPIX_Comm_failure_get_acked(MPI_Comm comm, MPI_Group *failed)
{
    mpi_comm *self;
    CHECK(comm, find_knowingly(comm, &self));
    return RESULT(comm, give_failed(self, &self->acknowledged, failed));
}
