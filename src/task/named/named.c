/* Named operators, and the functions and codecs that a task offers them. */
#include "task/named/named.h"

#include "base/sized.h"
#include "driver/spec.h"

#include <string.h>

static const char *describe(const gc_registration *entry)
{
    return entry->op ? "reduce function" : entry->merge ? "merge function" : "codec";
}

/* Finds the entry that has the name and the sort of `wanted`. */
static const gc_registration *find_registered(const gc_task *task, const gc_name name,
                                              const char *sort)
{
    for (int i = 0; i < task->registrations.count; i++) {
        const gc_registration *entry = &task->registrations.items[i];
        if (strcmp(entry->name, name) == 0 && strcmp(describe(entry), sort) == 0)
            return entry;
    }
    return NULL;
}

static gc_status add_registration(gc_task *task, const char *name, gc_registration entry)
{
    GC_TRY(gc_task_check(task));
    GC_TRY(gc_name_copy(entry.name, name, "a function or codec"));
    gc_status status = GC_OK;
    pthread_mutex_lock(&task->lock);
    if (gc_op_builtin(entry.name) || find_registered(task, entry.name, describe(&entry)))
        status =
            gc_fail(GC_ERR_INVALID, "the name \"%s\" is taken for a %s", name, describe(&entry));
    else if (!gc_array_push(&task->registrations, entry))
        status = gc_fail_memory();
    pthread_mutex_unlock(&task->lock);
    return gc_session_fail_if_short(task, status);
}

gc_status gc_task_register_op(gc_task *task, const gc_op *op)
{
    if (!gc_op_name(op))
        return gc_fail(GC_ERR_INVALID, "there is no operation to register");
    return add_registration(task, gc_op_name(op), (gc_registration){.op = op});
}

gc_status gc_task_register_codec(gc_task *task, const gc_codec *codec)
{
    gc_codec own;
    GC_TRY(gc_sized_read(&own, sizeof own, codec, "gc_codec"));
    if (!own.encode || !own.decode || !own.destroy)
        return gc_fail(GC_ERR_INVALID, "a codec needs encode, decode and destroy");
    return add_registration(task, own.name, (gc_registration){.codec = own});
}

gc_status gc_task_register_merge(gc_task *task, const char *name, unsigned flags, void *context,
                                 gc_merge_fn *merge)
{
    if (!merge || flags & ~GC_OP_NONCOMMUTATIVE)
        return gc_fail(GC_ERR_INVALID, "a merge needs a function, and takes only known flags");
    return add_registration(
        task, name,
        (gc_registration){.merge = merge, .merge_context = context, .merge_flags = flags});
}

/* With the task's lock held. The answer is the operator as the driver has it now. */
static gc_status ask(gc_group *group, gc_message_type type, gc_wire_operator *spec)
{
    if (group->updating)
        return gc_group_fail_updating(group);
    gc_question question;
    gc_message message = {.type = type, .body = spec, .body_size = sizeof *spec};
    GC_TRY(gc_session_ask(group->task, gc_standing_address(group, message), &question));
    memcpy(spec, question.body, sizeof *spec);
    return GC_OK;
}

gc_status gc_group_add_operator(gc_group *group, const gc_operator_spec *spec)
{
    gc_wire_operator wire;
    GC_TRY(gc_group_check(group));
    GC_TRY(gc_operator_spec_pack(spec, &wire));
    pthread_mutex_lock(&group->task->lock);
    gc_status status = ask(group, GC_MSG_DECLARE, &wire);
    pthread_mutex_unlock(&group->task->lock);
    return status;
}

static gc_status bind_code(const gc_operator *named, const gc_name name, const char *sort,
                           gc_registration *bound)
{
    const gc_registration *entry = find_registered(named->group->task, name, sort);
    if (!entry)
        return gc_fail(GC_ERR_NOT_FOUND,
                       "operator \"%s\" needs the %s \"%s\", which task %d has not registered",
                       named->spec.name, sort, name, named->group->task->id);
    *bound = *entry;
    return GC_OK;
}

static void find_root(gc_operator *named)
{
    const gc_members *members = &named->group->members;
    named->root_rank = gc_roster_find(&members->roster, named->spec.root);
    if (named->root_rank < 0 && gc_kind_has_root(named->spec.kind)) {
        named->root_rank = members->change.source;
        named->spec.root = members->roster.tasks[named->root_rank];
    }
}

static gc_status fetch(gc_group *group, const gc_name name, gc_operator **out)
{
    gc_operator named = {.group = group};
    const gc_wire_operator *spec = &named.spec;
    memcpy(named.spec.name, name, sizeof(gc_name));
    GC_TRY(ask(group, GC_MSG_FETCH, &named.spec));
    if (spec->codec[0])
        GC_TRY(bind_code(&named, spec->codec, "codec", &named.codec));
    if (spec->reduce[0] && !(named.function.op = gc_op_builtin(spec->reduce)))
        GC_TRY(bind_code(&named, spec->reduce,
                         spec->codec[0] ? "merge function" : "reduce function", &named.function));
    find_root(&named);
    *out = malloc(sizeof **out);
    if (!*out)
        return gc_fail_memory();
    **out = named;
    LIST_INSERT_HEAD(&group->operators, *out, link);
    return GC_OK;
}

static gc_status check_role(const gc_operator *named, gc_role role)
{
    const gc_wire_operator *spec = &named->spec;
    gc_task_id self = named->group->task->id;
    if (role == GC_ROLE_ANY || (role == GC_ROLE_ROOT) == (spec->root == self))
        return GC_OK;
    if (!gc_kind_has_root(spec->kind))
        return gc_fail(GC_ERR_INVALID, "wrong role: operator \"%s\" is %s, which has no root",
                       spec->name, gc_kind_name(spec->kind));
    return gc_fail(GC_ERR_INVALID,
                   "wrong role: task %d asks %s the root of operator \"%s\", whose root is task %d",
                   self, role == GC_ROLE_ROOT ? "to be" : "not to be", spec->name, spec->root);
}

gc_status gc_group_operator(gc_group *group, const char *name, gc_role role, gc_operator **out)
{
    gc_name wanted;
    GC_TRY(gc_group_check(group));
    GC_TRY(gc_name_copy(wanted, name, "an operator"));
    if (!out || (unsigned)role > GC_ROLE_OTHER)
        return gc_fail(GC_ERR_INVALID,
                       "gc_group_operator needs a role, and a place for the operator");
    gc_operator *named;
    LIST_FOREACH (named, &group->operators, link)
        if (strcmp(named->spec.name, wanted) == 0)
            break;
    if (!named) {
        pthread_mutex_lock(&group->task->lock);
        gc_status status = fetch(group, wanted, &named);
        pthread_mutex_unlock(&group->task->lock);
        GC_TRY(gc_session_fail_if_short(group->task, status));
    }
    GC_TRY(check_role(named, role));
    *out = named;
    return GC_OK;
}

void gc_operators_follow_epoch(gc_group *group)
{
    gc_operator *named;
    LIST_FOREACH (named, &group->operators, link)
        find_root(named);
}

void gc_operators_free(gc_group *group)
{
    for (gc_operator *named = LIST_FIRST(&group->operators), *next; named; named = next) {
        next = LIST_NEXT(named, link);
        free(named);
    }
}

int gc_operator_root(const gc_operator *named)
{
    return named ? named->root_rank : -1;
}

gc_status gc_operator_describe(const gc_operator *named, gc_collective *collective)
{
    if (!named || !collective)
        return gc_fail(GC_ERR_INVALID, "the operator or the collective is NULL");
    GC_TRY(gc_sized_check(collective, "gc_collective"));
    if (collective->struct_size < offsetof(gc_collective, send_counts))
        return gc_fail(GC_ERR_INVALID,
                       "gc_collective.struct_size leaves no room for the operation");
    if (named->spec.codec[0])
        return gc_fail(GC_ERR_INVALID, "operator \"%s\" has a codec: use gc_operator_run_value()",
                       named->spec.name);
    collective->kind = named->spec.kind;
    collective->type = named->spec.type;
    collective->op = named->function.op;
    collective->root = named->root_rank;
    return GC_OK;
}

gc_status gc_operator_run(gc_operator *named, const void *send, void *recv, size_t count)
{
    if (!named)
        return gc_fail(GC_ERR_INVALID, "the operator is NULL");
    GC_TRY(gc_group_check(named->group));
    gc_collective collective = {
        .struct_size = sizeof collective, .send = send, .recv = recv, .count = count};
    gc_status status = gc_operator_describe(named, &collective);
    return status == GC_OK ? gc_run_as(named->group, &collective, collective.kind)
                           : gc_queue_refuse(named->group, status);
}
