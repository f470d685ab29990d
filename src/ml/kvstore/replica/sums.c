/* The collectives that bring every worker the sums of a plan. */
#include "ml/kvstore/replica/private.h"

#include "ml/kvstore/replica/stream.h"

enum {
    FUSED_BELOW = 64 << 10, /* Bytes of one key. */
    PIECE_BYTES = 128 << 10 /* A sum this large is still in cache when it is copied out. */
};

static gc_status run_on(gc_kv_replica *replica, gc_collective collective, const gc_tensor *from,
                        gc_tensor *to)
{
    collective.send = from->data;
    collective.recv = to->data;
    collective.count = from->count;
    collective.type = to->type;
    collective.memory = to->device == GC_DEVICE_CPU ? GC_MEMORY_HOST : GC_MEMORY_CUDA;
    GC_TRY(gc_context_stream(replica->node->context, to->device, &collective.stream));
    return gc_kv_replica_run(replica, collective);
}

gc_status gc_kv_replica_broadcast(gc_kv_replica *replica, const gc_tensor *from, gc_tensor *to,
                                  int root)
{
    return run_on(replica, (gc_collective){.kind = GC_BROADCAST, .root = root}, from, to);
}

static gc_status allreduce(gc_kv_replica *replica, const gc_tensor *from, gc_tensor *to)
{
    return run_on(replica, (gc_collective){.kind = GC_ALLREDUCE, .op = GC_SUM}, from, to);
}

/* Each worker's bytes, one after another, and in `sizes` how many. */
static gc_status gather_bytes(gc_kv_replica *replica, const gc_tensor *mine, size_t *sizes,
                              gc_tensor **all)
{
    size_t total = 0;
    GC_TRY(gc_allgather(replica->group, &mine->count, sizes, 1, GC_UINT64));
    for (int rank = 0; rank < gc_group_size(replica->group); rank++)
        total += sizes[rank];
    GC_TRY(gc_kv_bytes_create(total, all));
    gc_collective gather = {.kind = GC_ALLGATHER,
                            .send = mine->data,
                            .recv = (*all)->data,
                            .count = mine->count,
                            .type = GC_UINT8,
                            .recv_counts = sizes};
    return gc_kv_replica_run(replica, gather);
}

static gc_status sum_rows(gc_kv_replica *replica, gc_kv_planned_op *planned,
                          const gc_tensor *prototype)
{
    gc_context *context = replica->node->context;
    const gc_sparse *rows = planned->op->inputs.items->rows;
    size_t workers = gc_group_size(replica->group), *sizes = calloc(workers, sizeof *sizes);
    gc_kv_value *parts = calloc(workers, sizeof *parts);
    gc_tensor *mine = NULL, *all = NULL;
    gc_status status = sizes && parts
                           ? gc_kv_rows_pack(context, rows->host_indices, rows->values, rows->width,
                                             (gc_kv_range){0, prototype->count}, &mine)
                           : gc_fail_memory();
    if (status == GC_OK)
        status = gather_bytes(replica, mine, sizes, &all);
    for (size_t i = 0, at = 0; status == GC_OK && i < workers; at += sizes[i++])
        status =
            gc_kv_rows_unpack(context, prototype, (char *)all->data + at, sizes[i], &parts[i].rows);
    if (status == GC_OK)
        status = gc_kv_sum(context, prototype, parts, workers, true);
    for (size_t i = status == GC_OK; parts && i < workers; i++)
        gc_kv_value_release(&parts[i]);
    if (status == GC_OK)
        planned->sum = parts[0];
    gc_tensor_free(mine);
    gc_tensor_free(all);
    free(parts);
    free(sizes);
    return status;
}

static gc_status decode_all(gc_kv_replica *replica, const gc_tensor *all, size_t words)
{
    gc_context *context = replica->node->context;
    size_t at = 0;
    for (int i = 0; i < replica->plan.count; i++) {
        const gc_kv_op *op = replica->plan.items[i].op;
        if (!replica->plan.items[i].compressed)
            continue;
        for (int rank = 0; rank < gc_group_size(replica->group); rank++) {
            gc_tensor codes = gc_kv_slice(all, rank * words + at, op->body->count);
            GC_TRY(gc_kv_decompress(context, op->key->layout.quantiser, &codes, rank > 0,
                                    op->key->sum_buffer));
        }
        at += op->body->count;
    }
    return GC_OK;
}

static gc_status reserve(gc_kv_replica *replica, gc_type type, gc_device device, size_t count,
                         gc_tensor **scratch)
{
    if (*scratch && (*scratch)->type == type && (*scratch)->count >= count)
        return GC_OK;
    gc_tensor_free(*scratch);
    *scratch = NULL;
    return gc_tensor_allocate(replica->node->context, device, type, 1, &count, scratch);
}

/* One allgather on the store's device carries the codes of every compressed key. */
static gc_status sum_compressed(gc_kv_replica *replica, size_t words)
{
    const gc_kv_node *node = replica->node;
    GC_TRY(reserve(replica, GC_UINT32, node->device, words * gc_group_size(replica->group),
                   &replica->codes));
    gc_tensor mine = gc_kv_slice(replica->codes, words * gc_group_rank(replica->group), words);
    size_t at = 0;
    for (int i = 0; i < replica->plan.count; i++) {
        const gc_tensor *codes = replica->plan.items[i].op->body;
        if (!replica->plan.items[i].compressed)
            continue;
        gc_tensor place = gc_kv_slice(&mine, at, codes->count);
        GC_TRY(gc_tensor_copy(node->context, codes, &place));
        at += codes->count;
    }
    GC_TRY(run_on(replica, (gc_collective){.kind = GC_ALLGATHER}, &mine, replica->codes));
    return decode_all(replica, replica->codes, words);
}

/* The output that may be filled before the sum is final: a retry needs the input intact. */
static gc_tensor *early_output(const gc_kv_replica *replica, const gc_kv_op *op)
{
    gc_tensor *out = op->outputs.count == 1 ? op->outputs.items->dense : NULL;
    bool may = out && gc_kv_rule_replaces(&replica->node->rule) &&
               !gc_tensors_overlap(out, op->inputs.items->dense);
    return may ? out : NULL;
}

/* On the CPU a sum is made a piece at a time, and goes to the output while that is in cache. */
static gc_status sum_large(gc_kv_replica *replica, gc_kv_planned_op *planned)
{
    const gc_tensor *in = planned->op->inputs.items->dense;
    gc_tensor *sum = planned->op->key->sum_buffer, *out = early_output(replica, planned->op);
    if (!out || out->device != GC_DEVICE_CPU || sum->device != GC_DEVICE_CPU ||
        out->type != sum->type)
        return allreduce(replica, in, sum);
    planned->delivered = true;
    size_t piece = PIECE_BYTES / gc_type_size(sum->type);
    for (size_t at = 0; at < sum->count; at += piece) {
        size_t count = sum->count - at < piece ? sum->count - at : piece;
        gc_tensor from = gc_kv_slice(in, at, count), to = gc_kv_slice(sum, at, count);
        GC_TRY(allreduce(replica, &from, &to));
        gc_kv_stream_out(to.data, gc_kv_slice(out, at, count).data, gc_tensor_bytes(&to));
    }
    return GC_OK;
}

static bool is_fused(const gc_kv_planned_op *planned, gc_type type)
{
    const gc_kv_layout *layout = &planned->op->key->layout;
    return planned->op->kind == GC_KV_PUSH && planned->matches && !planned->sparse &&
           !planned->compressed && gc_kv_layout_stored_type(layout) == type &&
           gc_kv_layout_count(layout) * gc_type_size(type) < FUSED_BELOW;
}

/* Copies the small keys of one type into the fusion buffer, or their sums out of it. */
static gc_status copy_fused(gc_kv_replica *replica, gc_type type, bool inwards)
{
    size_t at = 0;
    for (int i = 0; i < replica->plan.count; i++) {
        const gc_kv_op *op = replica->plan.items[i].op;
        if (!is_fused(&replica->plan.items[i], type))
            continue;
        size_t count = op->key->sum_buffer->count;
        gc_tensor fused = gc_kv_slice(replica->fusion_buffer, at, count);
        gc_tensor own =
            gc_kv_slice(inwards ? op->inputs.items->dense : op->key->sum_buffer, 0, count);
        GC_TRY(gc_tensor_copy(replica->node->context, inwards ? &own : &fused,
                              inwards ? &fused : &own));
        at += count;
    }
    return GC_OK;
}

static gc_status sum_fused(gc_kv_replica *replica, gc_type type, size_t count)
{
    gc_device device = gc_kv_is_real(type) ? replica->node->device : GC_DEVICE_CPU;
    GC_TRY(reserve(replica, type, device, count, &replica->fusion_buffer));
    gc_tensor used = gc_kv_slice(replica->fusion_buffer, 0, count);
    GC_TRY(copy_fused(replica, type, true));
    GC_TRY(allreduce(replica, &used, &used));
    return copy_fused(replica, type, false);
}

/* Runs an op's own collective, or adds its size to a fused one. */
static gc_status sum_or_defer(gc_kv_replica *replica, gc_kv_planned_op *planned, size_t *fused,
                              size_t *words)
{
    gc_context *context = replica->node->context;
    gc_kv_op *op = planned->op;
    if (op->kind == GC_KV_BARRIER)
        return (planned->number & GC_KV_ADMISSION) == GC_KV_ADMISSION
                   ? gc_kv_replica_list_joiners(replica)
                   : GC_OK;
    gc_tensor prototype = gc_kv_key_prototype(op->key, replica->node->device);
    if (op->kind == GC_KV_INIT) {
        GC_TRY(gc_kv_allocate_like(context, &prototype, &planned->sum.dense));
        return gc_kv_replica_broadcast(replica, op->inputs.items->dense, planned->sum.dense, 0);
    }
    if (planned->sparse)
        return sum_rows(replica, planned, &prototype);
    if (!op->key->sum_buffer)
        GC_TRY(gc_kv_allocate_like(context, &prototype, &op->key->sum_buffer));
    GC_TRY(gc_kv_value_densify(context, &prototype, false, op->inputs.items));
    /* Another worker pushed rows, so this one's codes travel as the numbers that they stand for. */
    if (op->body && !planned->compressed) {
        GC_TRY(gc_kv_value_densify(context, &prototype, true, op->inputs.items));
        GC_TRY(gc_kv_decompress(context, op->key->layout.quantiser, op->body, false,
                                op->inputs.items->dense));
    }
    if (op->body && planned->compressed)
        *words += op->body->count;
    else if (is_fused(planned, prototype.type))
        fused[prototype.type] += prototype.count;
    else
        return sum_large(replica, planned);
    return GC_OK;
}

gc_status gc_kv_replica_exchange(gc_kv_replica *replica)
{
    size_t fused[GC_FLOAT64 + 1] = {0}, words = 0;
    for (int i = 0; i < replica->plan.count; i++)
        if (replica->plan.items[i].matches)
            GC_TRY(sum_or_defer(replica, &replica->plan.items[i], fused, &words));
    for (gc_type type = GC_INT8; type <= GC_FLOAT64; type++)
        if (fused[type])
            GC_TRY(sum_fused(replica, type, fused[type]));
    if (words)
        GC_TRY(sum_compressed(replica, words));
    return gc_context_synchronize(replica->node->context);
}
