/* Reaching the driver, and proving the token to each other. */
#ifndef GC_TASK_HANDSHAKE_H
#define GC_TASK_HANDSHAKE_H

#include "task/bootstrap/launch.h"
#include "task/membership/session.h"

/* Connects, unless `connection` is open already. The caller closes it even after a failure. */
gc_status gc_handshake_run(const gc_launch *launch, gc_connection *connection,
                           gc_task_config *config);

/* Tells the driver why this task will have no session, with a new handshake if need be. */
void gc_handshake_report_failure(const gc_launch *launch, gc_connection *connection,
                                 const char *why);

#endif
