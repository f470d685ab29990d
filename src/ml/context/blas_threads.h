/* Keeps OpenBLAS's threads from competing with the other ranks of this host for CPU time. */
#ifndef GC_ML_CONTEXT_BLAS_THREADS_H
#define GC_ML_CONTEXT_BLAS_THREADS_H

/*
 * Call before CBLAS. Limits OpenBLAS to this process's share of the cores and of its CPU quotas,
 * unless the user chose a count in the environment. `ranks` is the size of the caller's group, or 0
 * if it has none; it counts where no launcher says how many ranks this host has. The limit only
 * ever falls. Thread-safe, and one load when there is nothing to change.
 */
void gc_blas_share_cores(int ranks);

#endif
