#include "task/named/private.h"

#include "base/fork.h"
#include "base/sized.h"

static gc_task_id self_of(const gc_operator *named)
{
    return named->members->roster.tasks[named->members->rank];
}

static gc_status bind_code(const gc_operator *named, gc_registry *registry, gc_code_kind kind,
                           const gc_name name, gc_registration *bound)
{
    if (gc_registry_find(registry, kind, name, bound))
        return GC_OK;
    return gc_fail(GC_ERR_NOT_FOUND,
                   "operator \"%s\" needs the %s \"%s\", which task %d has not registered",
                   named->spec.name, gc_code_kind_name(kind), name, self_of(named));
}

static void find_root(gc_operator *named)
{
    const gc_members *members = named->members;
    named->root_rank = gc_roster_find(&members->roster, named->spec.root);
    if (named->root_rank < 0 && gc_kind_has_root(named->spec.kind)) {
        named->root_rank = members->change.source;
        named->spec.root = members->roster.tasks[named->root_rank];
    }
}

static gc_status fetch(gc_queue *queue, gc_registry *registry, const gc_name name,
                       gc_operator **out)
{
    gc_sequence *sequence = gc_queue_sequence(queue);
    gc_membership *membership = gc_sequence_membership(sequence);
    gc_operator named = {.generation = gc_fork_generation,
                         .queue = queue,
                         .sequence = sequence,
                         .members = gc_membership_members(membership)};
    const gc_wire_operator *spec = &named.spec;
    memcpy(named.spec.name, name, sizeof(gc_name));
    GC_TRY(gc_membership_ask_operator(membership, GC_MSG_FETCH, &named.spec));
    if (spec->codec[0])
        GC_TRY(bind_code(&named, registry, GC_CODE_CODEC, spec->codec, &named.codec));
    if (spec->reduce[0] && !(named.function.op = gc_op_builtin(spec->reduce)))
        GC_TRY(bind_code(&named, registry, spec->codec[0] ? GC_CODE_MERGE : GC_CODE_REDUCE,
                         spec->reduce, &named.function));
    find_root(&named);
    *out = malloc(sizeof **out);
    if (!*out)
        return gc_fail_memory();
    **out = named;
    return GC_OK;
}

static gc_status check_role(const gc_operator *named, gc_role role)
{
    const gc_wire_operator *spec = &named->spec;
    gc_task_id self = self_of(named);
    if (role == GC_ROLE_ANY || (role == GC_ROLE_ROOT) == (spec->root == self))
        return GC_OK;
    if (!gc_kind_has_root(spec->kind))
        return gc_fail(GC_ERR_INVALID, "wrong role: operator \"%s\" is %s, which has no root",
                       spec->name, gc_kind_name(spec->kind));
    return gc_fail(GC_ERR_INVALID,
                   "wrong role: task %d asks %s the root of operator \"%s\", whose root is task %d",
                   self, role == GC_ROLE_ROOT ? "to be" : "not to be", spec->name, spec->root);
}

gc_status gc_operators_get(gc_operator **list, gc_queue *queue, gc_registry *registry,
                           const gc_name name, gc_role role, gc_operator **out)
{
    while (*list && strcmp((*list)->spec.name, name) != 0)
        list = &(*list)->next;
    if (!*list)
        GC_TRY(fetch(queue, registry, name, list));
    GC_TRY(check_role(*list, role));
    *out = *list;
    return GC_OK;
}

void gc_operators_begin_epoch(gc_operator *list)
{
    for (; list; list = list->next)
        find_root(list);
}

void gc_operators_free(gc_operator *list)
{
    for (gc_operator *next; list; list = next) {
        next = list->next;
        free(list);
    }
}

gc_status gc_operator_check(const gc_operator *named)
{
    return named ? gc_check_generation(named->generation)
                 : gc_fail(GC_ERR_INVALID, "the operator is NULL");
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
    GC_TRY(gc_operator_check(named));
    gc_collective collective = {
        .struct_size = sizeof collective, .send = send, .recv = recv, .count = count};
    gc_status status = gc_operator_describe(named, &collective);
    if (status != GC_OK)
        return gc_queue_reject(named->queue, status);
    gc_queue_drain(named->queue);
    return gc_sequence_run(named->sequence, &collective, collective.kind);
}
