/* Reaching the driver, and proving the token to each other. */
#ifndef GC_TASK_HANDSHAKE_H
#define GC_TASK_HANDSHAKE_H

#include "driver/embedded.h"
#include "task/bootstrap/launch.h"
#include "task/membership/session.h"

/* Connects, unless the connection is open already. The caller closes `admission` in any case. */
gc_status gc_handshake_run(const gc_launch *launch, gc_admission *admission);

/* The same for a job that `runs` already, with failover. If none does, the status means nothing. */
gc_status gc_handshake_rejoin(const gc_launch *launch, gc_time deadline, gc_admission *admission,
                              bool *runs);

/* The same for a launcher that books `count` ids. The body of `booked` is in the connection. */
gc_status gc_handshake_book(const gc_launch *launch, int count, gc_admission *admission,
                            gc_message *booked);

gc_task_config gc_handshake_config(const gc_launch *launch, const gc_admission *admission);

/* Tells the driver why this task will have no session, with a new handshake if need be. */
void gc_handshake_report_failure(const gc_launch *launch, gc_admission *admission, const char *why);

#endif
