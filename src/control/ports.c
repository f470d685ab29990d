#include "control/ports.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/settings.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

gc_status gc_ports_read(gc_ports *ports)
{
    const char *text = gc_setting_text(GC_SETTING_PORTS);
    *ports = (gc_ports){0};
    if (!text)
        return GC_OK;
    char *end;
    long low = strtol(text, &end, 10), high = *end == '-' ? strtol(end + 1, &end, 10) : 0;
    if (*end || low < 1 || high < low || high > UINT16_MAX)
        return gc_fail_invalid("GC_PORTS is \"%s\", but must be a range such as 29500-29999", text);
    *ports = (gc_ports){(int)low, (int)high};
    return GC_OK;
}

/* Each search goes on from the last, since peers may still be calling a port that has closed. */
gc_status gc_ports_listen(gc_ports ports, gc_ports_listen_fn *listen_at, void *context)
{
    static _Atomic uint64_t next;
    if (!ports.low)
        return listen_at(context, 0, &(bool){false});
    pid_t process = getpid();
    uint64_t start = (uint32_t)gc_hash(&process, sizeof process, 0), first = next;
    int count = ports.high - ports.low + 1;
    for (int tried = 0; tried < count; tried++) {
        bool taken = false;
        next = first + tried + 1;
        gc_status status =
            listen_at(context, ports.low + (int)((start + first + tried) % count), &taken);
        if (!taken)
            return status;
    }
    return gc_fail(GC_ERR_SYSTEM, "all %d ports of GC_PORTS=%d-%d are in use: widen the range",
                   count, ports.low, ports.high);
}
