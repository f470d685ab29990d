/* Users' descriptions of groups and operators, checked and put in their wire form. */
#ifndef GC_DRIVER_SPEC_H
#define GC_DRIVER_SPEC_H

#include "control/protocol.h"

/* `members` is borrowed from `spec`, and is NULL for a group of all tasks. */
gc_status gc_group_spec_pack(const gc_group_spec *spec, gc_wire_group *wire,
                             const gc_task_id **members, int *member_count);

gc_status gc_operator_spec_pack(const gc_operator_spec *spec, gc_wire_operator *wire);

#endif
