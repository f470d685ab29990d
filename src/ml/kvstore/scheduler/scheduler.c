#include "ml/kvstore/scheduler/scheduler.h"

#include "ml/kvstore/node/environment.h"

#include <math.h>

gc_status gc_kv_scheduler_start(gc_kv_node *node, gc_driver **driver)
{
    gc_kv_address address;
    size_t workers, servers;
    gc_driver_options options = {.struct_size = sizeof options, .listen = address, .elastic = true};
    GC_TRY(gc_kv_read_server_count(&node->options, &servers));
    GC_TRY(gc_kv_read_scheduler(address, &options.token, &workers));
    options.size = (int)(workers + servers);
    node->position = (gc_kv_position){0, (int)workers};
    GC_TRY(gc_driver_create(&options, driver));
    return gc_driver_start(*driver);
}

gc_status gc_kv_scheduler_run(const gc_kv_node *node, gc_driver *driver)
{
    gc_driver_event event = {.struct_size = sizeof event};
    if (gc_driver_next_event(driver, node->options.timeout, &event) != GC_OK)
        return gc_fail(GC_ERR_TIMEOUT, "no node reached the scheduler at %s within %g s",
                       gc_driver_address(driver), node->options.timeout);
    return gc_driver_wait(driver, INFINITY);
}
