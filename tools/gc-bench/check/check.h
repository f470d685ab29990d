/* gc-bench --check-network. */
#ifndef GC_BENCH_CHECK_H
#define GC_BENCH_CHECK_H

#include "../options.h"

#include <gc/group.h>

/* gc_task_join(), with the settings that suit a check. */
gc_status check_join(gc_task **task);

/* Every member calls it, and gets the same `passed`. Rank 0 reports. */
gc_status check_network(const bench_options *options, gc_task *task, gc_group *world, bool *passed);

#endif
