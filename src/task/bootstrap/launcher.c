#include "task/bootstrap/launcher.h"

#include "base/log.h"
#include "base/settings.h"

#include <stdlib.h>
#include <string.h>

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

/* As from Kubeflow, DeepSpeed or accelerate. A pod sets them too, so any launcher in it wins. */
static const launcher plain = {"a launcher that sets WORLD_SIZE", "WORLD_SIZE", "RANK",
                               "WORLD_SIZE", false};

/* Signs of several tasks from other launchers. RANK alone is too common a word to be one. */
static const char *const other_sizes[] = {
    "LOCAL_WORLD_SIZE", "MPI_LOCALNRANKS", "MV2_COMM_WORLD_SIZE",
    "PALS_LOCAL_SIZE",  "FLUX_JOB_SIZE",   "JSM_NAMESPACE_SIZE",
    "HOROVOD_SIZE",     "DMLC_NUM_WORKER", NULL};
static const char *const other_ranks[] = {"LOCAL_RANK", "PMI_ID", "PALS_RANKID", "ALPS_APP_PE",
                                          NULL};

/* A malformed value is no error, since the variable may be some other program's. */
static bool exceeds(const char *name, int limit)
{
    const char *text = name ? gc_variable_text(name) : NULL;
    return text && strtol(text, NULL, 10) > limit;
}

/* gcrun sets torchrun's variables for scripts, and has its own for the library. */
static bool is_under_gcrun(void)
{
    const char *run = gc_variable_text(launchers[TORCHRUN].sign);
    return run && strncmp(run, "gcrun-", strlen("gcrun-")) == 0;
}

static bool is_present(int index)
{
    return gc_variable_text(launchers[index].sign) && !(index == TORCHRUN && is_under_gcrun());
}

static const launcher *detect(int choice)
{
    if (choice != AUTO)
        return choice == NONE ? NULL : &launchers[choice];
    for (int i = TORCHRUN; i < CHOICES; i++)
        if (is_present(i))
            return &launchers[i];
    return exceeds(plain.size, 1) && !is_under_gcrun() ? &plain : NULL;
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
    int choice = AUTO;
    GC_TRY(gc_setting_choice(GC_SETTING_LAUNCHER, names, &choice));
    const launcher *found = detect(choice);
    if (!found)
        return GC_OK;
    if (read_place(found, launch) != GC_OK)
        return gc_fail(GC_ERR_INVALID,
                       "this process runs under %s, but %s (GC_LAUNCHER=none ignores the launcher)",
                       found->title, gc_last_error());
    if (launch->driver && !gc_setting_text(GC_SETTING_HOST_DRIVER)) {
        launch->driver_may_run_apart = found == &plain && !launch->host_driver;
        launch->host_driver = true;
    }
    gc_log(GC_LOG_INFO, "task %d runs under %s", launch->id, found->title);
    return GC_OK;
}

/* Returns NULL if there is none. */
static const char *find_above(const char *const *variables, int limit)
{
    while (*variables && !exceeds(*variables, limit))
        variables++;
    return *variables;
}

static gc_status refuse_alone(const char *variable, const char *remedy, const char *name)
{
    return gc_fail(GC_ERR_INVALID,
                   "%s=%s describes a job of several tasks, but this one would run alone: %s%s "
                   "(GC_LAUNCHER=none asks for a job of one)",
                   variable, gc_variable_text(variable), remedy, name);
}

/* Without the launcher's sign, its rank's variable may mean anything. */
static gc_status check_launcher(int index, bool trusts_rank)
{
    const launcher *each = &launchers[index];
    bool by_size = exceeds(each->size, 1);
    if (!by_size && !(trusts_rank && exceeds(each->rank, 0)))
        return GC_OK;
    const char *variable = by_size ? each->size : each->rank;
    if (gc_setting_text(GC_SETTING_TASK_ID) || exceeds(gc_settings[GC_SETTING_SIZE].name, 0))
        return refuse_alone(variable, "unset GC_TASK_ID, and unset or correct GC_SIZE", "");
    return refuse_alone(variable, "to join the others, set GC_LAUNCHER=", names[index]);
}

gc_status gc_launcher_check_alone(const gc_launch *launch)
{
    int choice = AUTO;
    GC_TRY(gc_setting_choice(GC_SETTING_LAUNCHER, names, &choice));
    if (choice == NONE)
        return GC_OK;
    /* Where GC_TASK_ID has kept it from being asked, this launcher may have any size. */
    const launcher *found = detect(choice);
    if (found && !found->size && launch->size == 0)
        return gc_fail(GC_ERR_INVALID,
                       "this process runs under %s, but the number of tasks is unknown: set "
                       "GC_SIZE (GC_LAUNCHER=none asks for a job of one)",
                       found->title);
    if (choice != AUTO)
        return check_launcher(choice, true);

    for (int i = TORCHRUN; i < CHOICES; i++)
        GC_TRY(check_launcher(i, is_present(i)));
    const char *variable = find_above(other_sizes, 1);
    if (!variable)
        variable = find_above(other_ranks, 0);
    if (!variable)
        return GC_OK;
    return refuse_alone(variable,
                        "set GC_TASK_ID, GC_SIZE, GC_HOST_DRIVER=1, GC_TOKEN to a secret, and "
                        "GC_DRIVER to a free host:port of task 0",
                        "");
}
