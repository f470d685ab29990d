/* Barriers, settings, and requests to the servers. */
#include "ml/kvstore/api/store.h"

#include "base/sized.h"
#include "ml/kvstore/protocol/profile.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

gc_status gc_kv_check_worker(const gc_kvstore *store)
{
    if (!store)
        return gc_fail_invalid("the kvstore is NULL");
    if (store->node.options.role != GC_KV_WORKER)
        return gc_fail_invalid("only workers make this call; others call gc_kvstore_run_server()");
    return GC_OK;
}

/* Runs one op on the control key. `number` is the op's, and becomes its result. */
static gc_status run_control(gc_kvstore *store, gc_kv_kind kind, int64_t *number, const void *body,
                             size_t bytes)
{
    gc_kv_op *op;
    GC_TRY(gc_kv_op_create(kind, NULL, &op));
    gc_status status = gc_kv_bytes_create(bytes, &op->body);
    if (status != GC_OK) {
        gc_kv_op_free(op);
        return status;
    }
    if (bytes)
        memcpy(op->body->data, body, bytes);
    op->number = *number;
    op->step = store->node.step;
    return gc_kv_engine_run_control(store->worker.engine, op, number);
}

/* Does nothing in a store without servers. */
static gc_status tell_servers(gc_kvstore *store, gc_kv_kind kind, int64_t number, const void *body,
                              size_t bytes)
{
    return store->worker.has_servers ? run_control(store, kind, &number, body, bytes) : GC_OK;
}

static gc_status barrier(gc_kvstore *store, int64_t *flags)
{
    return store->node.type->distributed ? run_control(store, GC_KV_BARRIER, flags, NULL, 0)
                                         : GC_OK;
}

gc_status gc_kv_vote(gc_kvstore *store, bool yes, bool *unanimous)
{
    int64_t flags = yes ? GC_KV_YES : 0;
    GC_TRY(barrier(store, &flags));
    *unanimous = flags & GC_KV_YES;
    return GC_OK;
}

gc_status gc_kvstore_barrier(gc_kvstore *store)
{
    GC_TRY(gc_kv_check_worker(store));
    return barrier(store, &(int64_t){GC_KV_ADMITS});
}

gc_status gc_kvstore_set_updater(gc_kvstore *store, gc_kv_updater_fn *updater, void *context)
{
    GC_REQUIRE(store);
    if (store->worker.engine)
        GC_TRY(gc_kv_engine_drain(store->worker.engine, NULL));
    gc_kv_rule_set_updater(&store->node.rule, updater, context);
    return GC_OK;
}

static gc_status check_spec(const gc_optimiser_spec *spec)
{
    gc_tensor empty = {.type = GC_FLOAT32, .device = GC_DEVICE_CPU, .ndim = 1};
    gc_optimiser *trial;
    GC_TRY(gc_optimiser_create(NULL, spec, &empty, &trial));
    gc_optimiser_free(trial);
    return GC_OK;
}

gc_status gc_kvstore_set_optimiser(gc_kvstore *store, const gc_optimiser_spec *spec)
{
    GC_REQUIRE(store);
    gc_optimiser_spec ours;
    if (spec) {
        GC_TRY(check_spec(spec));
        GC_TRY(gc_sized_read(&ours, sizeof ours, spec, "gc_optimiser_spec"));
        ours.struct_size = sizeof ours;
    }
    if (store->worker.engine)
        GC_TRY(gc_kv_engine_drain(store->worker.engine, NULL));
    gc_kv_rule_set_optimiser(&store->node.rule, spec ? &ours : NULL);
    return tell_servers(store, GC_KV_OPTIMISER, 0, &ours, spec ? sizeof ours : 0);
}

gc_status gc_kvstore_set_compression(gc_kvstore *store, const char *type, double threshold)
{
    GC_REQUIRE(store);
    GC_REQUIRE(type);
    int bits = strcmp(type, "1bit") == 0 ? 1 : strcmp(type, "2bit") == 0 ? 2 : 0;
    if (!bits && strcmp(type, "none") != 0)
        return gc_fail_invalid("the compression is \"%s\", but must be 1bit, 2bit or none", type);
    gc_quantiser quantiser = {bits, bits ? (float)threshold : 0};
    if (!isfinite(quantiser.threshold) || (bits == 2 && quantiser.threshold <= 0))
        return gc_fail_invalid("%g is no threshold for %s compression", threshold, type);
    if (bits && store->node.type->uses_nccl)
        return gc_fail(GC_ERR_UNSUPPORTED, "a kvstore of type nccl does not compress");
    if (store->worker.has_keys)
        return gc_fail_invalid("compression is set before the first key is initialised");
    if (store->node.type->distributed || store->node.type->on_gpu)
        store->worker.quantiser = quantiser;
    return GC_OK;
}

gc_status gc_kvstore_send_command(gc_kvstore *store, int head, const void *body, size_t bytes)
{
    GC_TRY(gc_kv_check_worker(store));
    if (bytes)
        GC_REQUIRE(body);
    return tell_servers(store, GC_KV_COMMAND, head, body, bytes);
}

gc_status gc_kvstore_profile_servers(gc_kvstore *store, gc_kv_profile_action action,
                                     const gc_profile_options *options)
{
    GC_TRY(gc_kv_check_worker(store));
    if (action < GC_KV_PROFILE_CONFIGURE || action > GC_KV_PROFILE_DUMP)
        return gc_fail_invalid("%d is not a gc_kv_profile_action", action);
    gc_profile_options ours = {0};
    if (options && action == GC_KV_PROFILE_CONFIGURE)
        GC_TRY(gc_sized_read(&ours, sizeof ours, options, "gc_profile_options"));
    gc_kv_profile_request request = {.period = ours.period, .append = ours.append};
    const char *file = ours.file ? ours.file : "profile.json";
    if (snprintf(request.file, sizeof request.file, "%s", file) >= (int)sizeof request.file)
        return gc_fail_invalid("the profile's file name is too long");
    return tell_servers(store, GC_KV_PROFILE, action, &request, sizeof request);
}
