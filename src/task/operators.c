/* Registering code with a task, and declaring and getting a group's named operators. */
#include "task/group.h"

#include "base/sized.h"
#include "driver/spec.h"

static gc_status add_registration(gc_task *task, const char *name, gc_registration entry)
{
    GC_TRY(gc_task_check(task));
    GC_TRY(gc_name_copy(entry.name, name, "a function or codec"));
    return gc_session_fail_if_short(task->session, gc_registry_add(task->registry, &entry));
}

gc_status gc_task_register_op(gc_task *task, const gc_op *op)
{
    if (!gc_op_name(op))
        return gc_fail(GC_ERR_INVALID, "there is no operation to register");
    return add_registration(task, gc_op_name(op),
                            (gc_registration){.kind = GC_CODE_REDUCE, .op = op});
}

gc_status gc_task_register_codec(gc_task *task, const gc_codec *codec)
{
    gc_codec own;
    GC_TRY(gc_sized_read(&own, sizeof own, codec, "gc_codec"));
    if (!own.encode || !own.decode || !own.destroy)
        return gc_fail(GC_ERR_INVALID, "a codec needs encode, decode and destroy");
    return add_registration(task, own.name, (gc_registration){.kind = GC_CODE_CODEC, .codec = own});
}

gc_status gc_task_register_merge(gc_task *task, const char *name, unsigned flags, void *context,
                                 gc_merge_fn *merge)
{
    if (!merge || flags & ~GC_OP_NONCOMMUTATIVE)
        return gc_fail(GC_ERR_INVALID, "a merge needs a function, and takes only known flags");
    return add_registration(
        task, name,
        (gc_registration){
            .kind = GC_CODE_MERGE, .merge = merge, .merge_context = context, .merge_flags = flags});
}

gc_status gc_group_add_operator(gc_group *group, const gc_operator_spec *spec)
{
    gc_wire_operator wire;
    GC_TRY(gc_group_check(group));
    GC_TRY(gc_operator_spec_pack(spec, &wire));
    return gc_membership_ask_operator(group->membership, GC_MSG_DECLARE, &wire);
}

gc_status gc_group_operator(gc_group *group, const char *name, gc_role role, gc_operator **out)
{
    gc_name wanted;
    GC_TRY(gc_group_check(group));
    GC_TRY(gc_name_copy(wanted, name, "an operator"));
    if (!out || (unsigned)role > GC_ROLE_OTHER)
        return gc_fail(GC_ERR_INVALID,
                       "gc_group_operator needs a role, and a place for the operator");
    gc_task *task = group->task;
    return gc_session_fail_if_short(
        task->session,
        gc_operators_get(&group->operators, group->queue, task->registry, wanted, role, out));
}
