#include "task/bootstrap/launcher.h"

#include "base/log.h"
#include "base/settings.h"

typedef struct launcher {
    const char *title;
    const char *sign; /* The variable that only its own processes have. */
    const char *rank, *size;
    bool may_serve_pmix;
} launcher;

enum {
    AUTO,
    NONE,
    TORCHRUN,
    OPEN_MPI,
    MPICH,
    SLURM,
    PMIX,
    KUBERNETES,
    CHOICES
};

static const char *const names[CHOICES + 1] = {
    [AUTO] = "auto",   [NONE] = "none",   [TORCHRUN] = "torchrun", [OPEN_MPI] = "openmpi",
    [MPICH] = "mpich", [SLURM] = "slurm", [PMIX] = "pmix",         [KUBERNETES] = "kubernetes"};

/* A process inherits the variables of every launcher above it, so the usual innermost is first. */
static const launcher launchers[CHOICES] = {
    [TORCHRUN] = {"torchrun", "TORCHELASTIC_RUN_ID", "RANK", "WORLD_SIZE", false},
    [OPEN_MPI] = {"mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
                  true},
    [MPICH] = {"mpiexec or another PMI launcher", "PMI_RANK", "PMI_RANK", "PMI_SIZE", false},
    /* A batch script has SLURM_PROCID and SLURM_NTASKS too, yet is one process. */
    [SLURM] = {"srun", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", true},
    [PMIX] = {"a PMIx launcher", "PMIX_RANK", "PMIX_RANK", NULL, true},
    [KUBERNETES] = {"a Kubernetes indexed Job", "JOB_COMPLETION_INDEX", "JOB_COMPLETION_INDEX",
                    NULL, false}};

static gc_status detect(const launcher **found)
{
    int choice = AUTO;
    GC_TRY(gc_setting_choice(GC_SETTING_LAUNCHER, names, &choice));
    for (int i = TORCHRUN; choice == AUTO && i < CHOICES; i++)
        if (gc_variable_text(launchers[i].sign))
            choice = i;
    *found = choice >= TORCHRUN ? &launchers[choice] : NULL;
    return GC_OK;
}

static gc_status read_place(const launcher *found, gc_launch *launch)
{
    GC_TRY(gc_variable_integer(found->rank, 0, GC_MAX_GROUP_SIZE - 1, &launch->id));
    if (launch->id < 0)
        return gc_fail(GC_ERR_INVALID, "%s is not set", found->rank);
    if (launch->size == 0 && found->size)
        GC_TRY(gc_variable_integer(found->size, 1, GC_MAX_GROUP_SIZE, &launch->size));

    launch->through_pmix = !launch->driver && launch->size != 1 && found->may_serve_pmix &&
                           gc_variable_text("PMIX_RANK");
    if (launch->size == 0 && !launch->through_pmix)
        return gc_fail(GC_ERR_INVALID, "the number of tasks is unknown: set GC_SIZE");
    if (launch->size && launch->id >= launch->size)
        return gc_fail(GC_ERR_INVALID, "%s is %d, but the job's size is %d", found->rank,
                       launch->id, launch->size);
    if (!launch->driver && launch->size > 1 && !launch->through_pmix)
        return gc_fail(GC_ERR_INVALID,
                       "its %d tasks cannot find each other: set GC_DRIVER to a free host:port of "
                       "task 0, and GC_TOKEN to a secret%s",
                       launch->size, found == &launchers[SLURM] ? ", or use srun --mpi=pmix" : "");
    return GC_OK;
}

gc_status gc_launcher_apply(gc_launch *launch)
{
    const launcher *found;
    GC_TRY(detect(&found));
    if (!found)
        return GC_OK;
    if (read_place(found, launch) != GC_OK)
        return gc_fail(GC_ERR_INVALID,
                       "this process runs under %s, but %s (GC_LAUNCHER=none ignores the launcher)",
                       found->title, gc_last_error());
    if (launch->driver && !gc_setting_text(GC_SETTING_HOST_DRIVER))
        launch->host_driver = true;
    gc_log(GC_LOG_INFO, "task %d runs under %s", launch->id, found->title);
    return GC_OK;
}
