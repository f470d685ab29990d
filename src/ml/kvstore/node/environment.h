/* The DMLC_* and MXNET_* variables. */
#ifndef GC_ML_KVSTORE_NODE_ENVIRONMENT_H
#define GC_ML_KVSTORE_NODE_ENVIRONMENT_H

#include <gc/ml/kvstore.h>

typedef char gc_kv_address[300];

/* Fills in the defaults, and checks the result. */
gc_status gc_kv_complete_options(gc_kvstore_options *options);

/* How many servers the job should have; 0 if the caller brought its own task. */
gc_status gc_kv_read_server_count(const gc_kvstore_options *options, size_t *servers);

/* `driver` becomes `address`, filled in, or NULL where gc_task_join() finds the driver itself. */
gc_status gc_kv_read_driver(gc_kv_address address, const char **driver);

gc_status gc_kv_read_scheduler(gc_kv_address address, const char **token, size_t *workers);

#endif
