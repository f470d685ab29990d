/*
 * Stands in for libudev in a self-contained wheel's gcrun. hwloc asks it only about disks, and
 * makes no other call once udev_new() has failed.
 */
#include <stdlib.h>

void *udev_new(void)
{
    return NULL;
}

#define NEVER_CALLED(name)                                                                         \
    void name(void)                                                                                \
    {                                                                                              \
        abort();                                                                                   \
    }

NEVER_CALLED(udev_device_get_property_value)
NEVER_CALLED(udev_device_new_from_subsystem_sysname)
NEVER_CALLED(udev_device_unref)
NEVER_CALLED(udev_unref)
