/* The scheduler's role: it runs the job's driver, where no launcher does. */
#ifndef GC_ML_KVSTORE_SCHEDULER_SCHEDULER_H
#define GC_ML_KVSTORE_SCHEDULER_SCHEDULER_H

#include "ml/kvstore/node/node.h"

#include <gc/driver.h>

/* `driver` is to be freed after a failure too. */
gc_status gc_kv_scheduler_start(gc_kv_node *node, gc_driver **driver);

/* Returns when the job has ended. */
gc_status gc_kv_scheduler_run(const gc_kv_node *node, gc_driver *driver);

#endif
