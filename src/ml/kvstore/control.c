/* Barriers, settings, and requests to the servers. */
#include "ml/kvstore/store.h"

#include "base/sized.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

gc_status gc_kv_check_worker(gc_kvstore *store)
{
    if (!store)
        return gc_fail_invalid("the kvstore is NULL");
    if (store->options.role != GC_KV_WORKER)
        return gc_fail_invalid("only workers make this call; others call gc_kvstore_run_server()");
    return GC_OK;
}

/* Runs one op on the control key. A barrier's result is then store->verdict. */
static gc_status run_control(gc_kvstore *store, gc_kv_kind kind, int64_t number, const void *body,
                             size_t bytes)
{
    gc_kv_op *op;
    GC_TRY(gc_kv_op_create(kind, &store->control, &op));
    gc_status status = gc_kv_bytes_create(bytes, &op->body);
    if (status == GC_OK && bytes)
        memcpy(op->body->data, body, bytes);
    pthread_mutex_lock(&store->bell.lock);
    if (status == GC_OK)
        status = gc_failure_raise(&store->ended);
    op->number = number | (kind == GC_KV_BARRIER && !store->pending ? GC_KV_IDLE : 0);
    op->step = store->step;
    store->control_failure.status = GC_OK;
    if (status == GC_OK)
        gc_kv_enqueue(store, op);
    else
        gc_kv_op_free(op);
    pthread_mutex_unlock(&store->bell.lock);
    GC_TRY(status);
    GC_TRY(gc_kv_drain(store, &store->control));
    return gc_failure_raise(&store->control_failure);
}

gc_status gc_kv_vote(gc_kvstore *store, bool assent, bool *unanimous)
{
    if (store->type->distributed)
        GC_TRY(run_control(store, GC_KV_BARRIER, assent ? GC_KV_ASSENT : 0, NULL, 0));
    *unanimous = store->type->distributed ? store->verdict & GC_KV_ASSENT : assent;
    return GC_OK;
}

gc_status gc_kvstore_barrier(gc_kvstore *store)
{
    GC_TRY(gc_kv_check_worker(store));
    if (!store->type->distributed)
        return GC_OK;
    return run_control(store, GC_KV_BARRIER, GC_KV_ADMITS, NULL, 0);
}

gc_status gc_kvstore_set_updater(gc_kvstore *store, gc_kv_updater_fn *updater, void *context)
{
    GC_REQUIRE(store);
    if (store->engine.running)
        GC_TRY(gc_kv_drain(store, NULL));
    pthread_mutex_lock(&store->bell.lock);
    gc_kv_rule_set_updater(&store->rule, updater, context);
    pthread_mutex_unlock(&store->bell.lock);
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
    if (store->engine.running)
        GC_TRY(gc_kv_drain(store, NULL));
    gc_kv_rule_set_optimiser(&store->rule, spec ? &ours : NULL);
    if (store->backend != &gc_kv_client)
        return GC_OK;
    return run_control(store, GC_KV_OPTIMISER, 0, &ours, spec ? sizeof ours : 0);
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
    if (bits && store->type->dense_only)
        return gc_fail(GC_ERR_UNSUPPORTED, "a kvstore of type nccl does not compress");
    if (store->has_keys)
        return gc_fail_invalid("compression is set before the first key is initialised");
    if (store->type->distributed || store->type->on_gpu)
        store->quantiser = quantiser;
    return GC_OK;
}

gc_status gc_kvstore_send_command(gc_kvstore *store, int head, const void *body, size_t bytes)
{
    GC_TRY(gc_kv_check_worker(store));
    if (bytes)
        GC_REQUIRE(body);
    if (store->backend != &gc_kv_client)
        return GC_OK;
    return run_control(store, GC_KV_COMMAND, head, body, bytes);
}

typedef struct profile_request {
    double period;
    bool append;
    char file[4096];
} profile_request;

gc_status gc_kvstore_profile_servers(gc_kvstore *store, gc_kv_profile_action action,
                                     const gc_profile_options *options)
{
    GC_TRY(gc_kv_check_worker(store));
    if (action < GC_KV_PROFILE_CONFIGURE || action > GC_KV_PROFILE_DUMP)
        return gc_fail_invalid("%d is not a gc_kv_profile_action", action);
    gc_profile_options ours = {0};
    if (options && action == GC_KV_PROFILE_CONFIGURE)
        GC_TRY(gc_sized_read(&ours, sizeof ours, options, "gc_profile_options"));
    profile_request request = {.period = ours.period, .append = ours.append};
    const char *file = ours.file ? ours.file : "profile.json";
    if (snprintf(request.file, sizeof request.file, "%s", file) >= (int)sizeof request.file)
        return gc_fail_invalid("the profile's file name is too long");
    if (store->backend != &gc_kv_client)
        return GC_OK;
    return run_control(store, GC_KV_PROFILE, action, &request, sizeof request);
}

gc_status gc_kv_profile_obey(int rank, int64_t action, const gc_tensor *body)
{
    static gc_status (*const calls[])(void) = {[GC_KV_PROFILE_START] = gc_profile_start,
                                               [GC_KV_PROFILE_STOP] = gc_profile_stop,
                                               [GC_KV_PROFILE_PAUSE] = gc_profile_pause,
                                               [GC_KV_PROFILE_RESUME] = gc_profile_resume,
                                               [GC_KV_PROFILE_DUMP] = gc_profile_dump};
    if (action != GC_KV_PROFILE_CONFIGURE)
        return calls[action]();
    const profile_request *request = body->data;
    const char *slash = strrchr(request->file, '/'), *name = slash ? slash + 1 : request->file;
    char file[sizeof request->file + 32];
    snprintf(file, sizeof file, "%.*srank%d_%s", (int)(name - request->file), request->file, rank,
             name);
    gc_profile_options options = {.struct_size = sizeof options,
                                  .file = file,
                                  .period = request->period,
                                  .append = request->append};
    return gc_profile_configure(&options);
}
