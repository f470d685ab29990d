/* base/clock.h for this library. The clock's state is libgroupcomm's, so the process has one. */
#include "base/clock.h"

gc_time gc_now(void)
{
    return gc_duration(gc_running_time());
}
