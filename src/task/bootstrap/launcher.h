/* Other programs that start jobs: mpirun, srun, torchrun and the like. */
#ifndef GC_TASK_LAUNCHER_H
#define GC_TASK_LAUNCHER_H

#include "task/bootstrap/launch.h"

/* Fills in what the launcher of this process knows, if it has one; fails if that is too little. */
gc_status gc_launcher_apply(gc_launch *launch);

/* For a process that is about to be a job of one. Fails if its environment describes several. */
gc_status gc_launcher_check_alone(const gc_launch *launch);

#endif
