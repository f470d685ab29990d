#include "transport/shm/doorbell.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

void gc_doorbell_sleep(gc_doorbell *doorbell, int reason, gc_time longest)
{
    struct timespec limit = gc_timespec(longest);
    syscall(SYS_futex, &doorbell->armed, FUTEX_WAIT, reason, &limit, NULL, 0);
}

void gc_doorbell_ring(gc_doorbell *doorbell)
{
    if (atomic_load(&doorbell->armed) && atomic_exchange(&doorbell->armed, 0))
        syscall(SYS_futex, &doorbell->armed, FUTEX_WAKE, 1, NULL, NULL, 0);
}
