#include "driver/spec.h"

#include "base/error.h"
#include "base/sized.h"
#include "operators/kind.h"
#include "reduce/reducer.h"

#include <string.h>

gc_status gc_group_spec_pack(const gc_group_spec *spec, gc_wire_group *wire,
                             const gc_task_id **members, int *member_count)
{
    gc_group_spec own;
    GC_TRY(gc_sized_read(&own, sizeof own, spec, "gc_group_spec"));
    GC_TRY(gc_name_copy(wire->name, own.name, "a group"));
    if ((unsigned)own.topology > GC_TOPOLOGY_TREE)
        return gc_fail(GC_ERR_INVALID, "group \"%s\": %d is no topology", own.name, own.topology);
    if (own.fanout < 0 || (own.fanout && own.topology != GC_TOPOLOGY_TREE))
        return gc_fail(GC_ERR_INVALID, "group \"%s\": a fan-out is positive, and needs %s",
                       own.name, "GC_TOPOLOGY_TREE");
    if (own.members ? own.member_count < 1 || own.member_count > GC_MAX_GROUP_SIZE
                    : own.member_count != 0)
        return gc_fail(GC_ERR_INVALID, "group \"%s\": a member list holds 1 to %d tasks", own.name,
                       GC_MAX_GROUP_SIZE);
    wire->topology = own.topology;
    wire->fanout = own.topology == GC_TOPOLOGY_TREE && own.fanout == 0 ? 2 : own.fanout;
    *members = own.members;
    *member_count = own.member_count;
    return GC_OK;
}

static gc_status check_payload(const gc_operator_spec *spec)
{
    const gc_op *builtin = spec->reduce ? gc_op_builtin(spec->reduce) : NULL;
    if (spec->codec) {
        if (spec->type)
            return gc_fail(GC_ERR_INVALID, "it has both a type and a codec");
        if (!gc_kind_info_of(spec->kind)->takes_codec)
            return gc_fail(GC_ERR_INVALID, "%s takes no codec", gc_kind_name(spec->kind));
        if (builtin)
            return gc_fail(GC_ERR_INVALID, "\"%s\" needs a type, not a codec", spec->reduce);
        return GC_OK;
    }
    if (gc_kind_has_data(spec->kind) && gc_type_size(spec->type) == 0)
        return gc_fail(GC_ERR_INVALID, "it needs a type or a codec");
    gc_reducer reducer;
    return builtin ? gc_reducer_init(&reducer, builtin, spec->type) : GC_OK;
}

static gc_status pack_operator(const gc_operator_spec *spec, gc_wire_operator *wire)
{
    if (!gc_kind_is_collective(spec->kind))
        return gc_fail(GC_ERR_INVALID, "kind %d is not a collective", spec->kind);
    if (gc_kind_reduces(spec->kind))
        GC_TRY(gc_name_copy(wire->reduce, spec->reduce, "its reduce function"));
    else if (spec->reduce)
        return gc_fail(GC_ERR_INVALID, "%s takes no reduce function", gc_kind_name(spec->kind));
    if (spec->codec)
        GC_TRY(gc_name_copy(wire->codec, spec->codec, "its codec"));
    GC_TRY(check_payload(spec));
    wire->kind = spec->kind;
    wire->type = spec->type;
    wire->root = gc_kind_has_root(spec->kind) ? spec->root : -1;
    return GC_OK;
}

gc_status gc_operator_spec_pack(const gc_operator_spec *spec, gc_wire_operator *wire)
{
    gc_operator_spec own;
    GC_TRY(gc_sized_read(&own, sizeof own, spec, "gc_operator_spec"));
    memset(wire, 0, sizeof *wire);
    GC_TRY(gc_name_copy(wire->name, own.name, "an operator"));
    gc_status status = pack_operator(&own, wire);
    if (status != GC_OK)
        return gc_fail(status, "operator \"%s\": %s", wire->name, gc_last_error());
    return GC_OK;
}
