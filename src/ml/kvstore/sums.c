/* The collectives that bring every worker the sums of a plan. */
#include "ml/kvstore/team.h"

#include <stdatomic.h>
#include <string.h>
#if defined(__SSE2__)
#include <emmintrin.h>
#endif

enum {
    CACHE_LINE = 64,
    BURST = 16,
    FUSED_BELOW = 64 << 10, /* Bytes of one key. */
    PIECE_BYTES = 128 << 10 /* A sum this large is still in cache when it is copied out. */
};

static gc_status run_on(gc_kv_team *team, gc_collective collective, const gc_tensor *from,
                        gc_tensor *to)
{
    collective.send = from->data;
    collective.recv = to->data;
    collective.count = from->count;
    collective.type = to->type;
    collective.memory = to->device == GC_DEVICE_CPU ? GC_MEMORY_HOST : GC_MEMORY_CUDA;
    GC_TRY(gc_context_stream(team->store->context, to->device, &collective.stream));
    return gc_kv_team_run(team, collective);
}

gc_status gc_kv_team_broadcast(gc_kv_team *team, const gc_tensor *from, gc_tensor *to, int root)
{
    return run_on(team, (gc_collective){.kind = GC_BROADCAST, .root = root}, from, to);
}

static gc_status allreduce(gc_kv_team *team, const gc_tensor *from, gc_tensor *to)
{
    return run_on(team, (gc_collective){.kind = GC_ALLREDUCE, .op = GC_SUM}, from, to);
}

/* Each worker's bytes, one after another, and in `sizes` how many. */
static gc_status gather_bytes(gc_kv_team *team, const gc_tensor *mine, size_t *sizes,
                              gc_tensor **all)
{
    size_t total = 0;
    GC_TRY(gc_allgather(team->group, &mine->count, sizes, 1, GC_UINT64));
    for (int rank = 0; rank < gc_group_size(team->group); rank++)
        total += sizes[rank];
    GC_TRY(gc_kv_bytes_create(total, all));
    gc_collective gather = {.kind = GC_ALLGATHER,
                            .send = mine->data,
                            .recv = (*all)->data,
                            .count = mine->count,
                            .type = GC_UINT8,
                            .recv_counts = sizes};
    return gc_kv_team_run(team, gather);
}

static gc_status sum_rows(gc_kv_team *team, gc_kv_move *move, const gc_tensor *model)
{
    gc_context *context = team->store->context;
    const gc_sparse *rows = move->op->inputs.items->rows;
    size_t workers = gc_group_size(team->group), *sizes = calloc(workers, sizeof *sizes);
    gc_kv_value *parts = calloc(workers, sizeof *parts);
    gc_tensor *mine = NULL, *all = NULL;
    gc_status status = sizes && parts
                           ? gc_kv_rows_pack(context, rows->host_indices, rows->values, rows->width,
                                             (gc_kv_range){0, model->count}, &mine)
                           : gc_fail_memory();
    if (status == GC_OK)
        status = gather_bytes(team, mine, sizes, &all);
    for (size_t i = 0, at = 0; status == GC_OK && i < workers; at += sizes[i++])
        status =
            gc_kv_rows_unpack(context, model, (char *)all->data + at, sizes[i], &parts[i].rows);
    if (status == GC_OK)
        status = gc_kv_sum(context, model, parts, workers, true);
    for (size_t i = status == GC_OK; parts && i < workers; i++)
        gc_kv_value_release(&parts[i]);
    if (status == GC_OK)
        move->sum = parts[0];
    gc_tensor_free(mine);
    gc_tensor_free(all);
    free(parts);
    free(sizes);
    return status;
}

static gc_status decode_all(gc_kv_team *team, const gc_tensor *all, size_t words)
{
    gc_context *context = team->store->context;
    size_t at = 0;
    for (size_t i = 0; i < team->plan.count; i++) {
        const gc_kv_op *op = team->plan.items[i].op;
        if (!team->plan.items[i].compressed)
            continue;
        for (int rank = 0; rank < gc_group_size(team->group); rank++) {
            gc_tensor codes = gc_kv_window(all, rank * words + at, op->body->count);
            GC_TRY(gc_kv_decompress(context, op->key->form.quantiser, &codes, rank > 0,
                                    op->key->spare));
        }
        at += op->body->count;
    }
    return GC_OK;
}

static gc_status reserve(gc_kv_team *team, gc_type type, gc_device device, size_t count,
                         gc_tensor **scratch)
{
    if (*scratch && (*scratch)->type == type && (*scratch)->count >= count)
        return GC_OK;
    gc_tensor_free(*scratch);
    *scratch = NULL;
    return gc_tensor_allocate(team->store->context, device, type, 1, &count, scratch);
}

/* One allgather on the store's device carries the codes of every compressed key. */
static gc_status sum_compressed(gc_kv_team *team, size_t words)
{
    gc_kvstore *store = team->store;
    GC_TRY(
        reserve(team, GC_UINT32, store->device, words * gc_group_size(team->group), &team->codes));
    gc_tensor mine = gc_kv_window(team->codes, words * gc_group_rank(team->group), words);
    for (size_t i = 0, at = 0; i < team->plan.count; i++) {
        const gc_tensor *codes = team->plan.items[i].op->body;
        if (!team->plan.items[i].compressed)
            continue;
        gc_tensor place = gc_kv_window(&mine, at, codes->count);
        GC_TRY(gc_tensor_copy(store->context, codes, &place));
        at += codes->count;
    }
    GC_TRY(run_on(team, (gc_collective){.kind = GC_ALLGATHER}, &mine, team->codes));
    return decode_all(team, team->codes, words);
}

/* The output that may be filled before the sum is final: a retry needs the input intact. */
static gc_tensor *early_output(const gc_kv_team *team, const gc_kv_op *op)
{
    gc_tensor *out = op->outputs.count == 1 ? op->outputs.items->dense : NULL;
    bool may = out && gc_kv_rule_replaces(&team->store->rule) &&
               !gc_tensors_overlap(out, op->inputs.items->dense);
    return may ? out : NULL;
}

/* Writes past the cache where it can, which spares reading the lines that it overwrites. */
static void stream_out(const char *from, char *to, size_t size)
{
    size_t done = 0;
#if defined(__SSE2__)
    done = -(uintptr_t)to % CACHE_LINE;
    done = done < size ? done : size;
    memcpy(to, from, done);
    /* Loads go ahead of the stores that they could stall on, and the stores keep their order. */
    for (__m128i burst[BURST]; size - done >= sizeof burst; done += sizeof burst) {
#pragma GCC unroll 16
        for (int i = 0; i < BURST; i++)
            burst[i] = _mm_loadu_si128((const __m128i *)(from + done) + i);
#pragma GCC unroll 16
        for (int i = 0; i < BURST; i++) {
            _mm_stream_si128((__m128i *)(to + done) + i, burst[i]);
            atomic_signal_fence(memory_order_seq_cst);
        }
    }
    _mm_sfence();
#endif
    memcpy(to + done, from + done, size - done);
}

static gc_status reserve_arena(gc_kv_team *team, gc_type type, size_t count)
{
    gc_device device = gc_kv_is_real(type) ? team->store->device : GC_DEVICE_CPU;
    return reserve(team, type, device, count, &team->arena);
}

/* On the CPU a sum is made a piece at a time in the cache, and streamed to where it belongs. */
static gc_status sum_large(gc_kv_team *team, gc_kv_move *move)
{
    const gc_tensor *in = move->op->inputs.items->dense;
    gc_tensor *sum = move->op->key->spare, *out = early_output(team, move->op);
    if (sum->device != GC_DEVICE_CPU)
        return allreduce(team, in, sum);
    move->delivered = out && out->device == GC_DEVICE_CPU && out->type == sum->type;
    size_t element = gc_type_size(sum->type), piece = PIECE_BYTES / element;
    GC_TRY(reserve_arena(team, sum->type, piece));
    for (size_t at = 0; at < sum->count; at += piece) {
        size_t count = sum->count - at < piece ? sum->count - at : piece;
        gc_tensor from = gc_kv_window(in, at, count), to = gc_kv_window(team->arena, 0, count);
        GC_TRY(allreduce(team, &from, &to));
        stream_out(to.data, (char *)sum->data + at * element, count * element);
        if (out && move->delivered)
            stream_out(to.data, (char *)out->data + at * element, count * element);
    }
    return GC_OK;
}

static bool is_fused(const gc_kv_move *move, gc_type type)
{
    const gc_kv_form *form = &move->op->key->form;
    return move->op->kind == GC_KV_PUSH && move->matches && !move->sparse && !move->compressed &&
           gc_kv_form_held(form) == type &&
           gc_kv_form_count(form) * gc_type_size(type) < FUSED_BELOW;
}

/* Copies the small keys of one type into the arena, or their sums out of it. */
static gc_status shuttle(gc_kv_team *team, gc_type type, bool inwards)
{
    size_t at = 0;
    for (size_t i = 0; i < team->plan.count; i++) {
        const gc_kv_op *op = team->plan.items[i].op;
        if (!is_fused(&team->plan.items[i], type))
            continue;
        size_t count = op->key->spare->count;
        gc_tensor fused = gc_kv_window(team->arena, at, count);
        gc_tensor own = gc_kv_window(inwards ? op->inputs.items->dense : op->key->spare, 0, count);
        GC_TRY(
            gc_tensor_copy(team->store->context, inwards ? &own : &fused, inwards ? &fused : &own));
        at += count;
    }
    return GC_OK;
}

static gc_status sum_fused(gc_kv_team *team, gc_type type, size_t count)
{
    GC_TRY(reserve_arena(team, type, count));
    gc_tensor used = gc_kv_window(team->arena, 0, count);
    GC_TRY(shuttle(team, type, true));
    GC_TRY(allreduce(team, &used, &used));
    return shuttle(team, type, false);
}

/* Runs a move that travels alone, or adds its size to what travels together. */
static gc_status begin_move(gc_kv_team *team, gc_kv_move *move, size_t *fused, size_t *words)
{
    gc_context *context = team->store->context;
    gc_kv_op *op = move->op;
    if (op->kind == GC_KV_BARRIER)
        return (move->number & GC_KV_OPEN) == GC_KV_OPEN ? gc_kv_team_name_joiners(team) : GC_OK;
    gc_tensor model = gc_kv_key_model(op->key, team->store->device);
    if (op->kind == GC_KV_INIT) {
        GC_TRY(gc_kv_allocate_like(context, &model, &move->sum.dense));
        return gc_kv_team_broadcast(team, op->inputs.items->dense, move->sum.dense, 0);
    }
    if (move->sparse)
        return sum_rows(team, move, &model);
    if (!op->key->spare)
        GC_TRY(gc_kv_allocate_like(context, &model, &op->key->spare));
    GC_TRY(gc_kv_value_densify(context, &model, false, op->inputs.items));
    /* Another worker pushed rows, so this one's codes travel as the numbers that they stand for. */
    if (op->body && !move->compressed) {
        GC_TRY(gc_kv_value_densify(context, &model, true, op->inputs.items));
        GC_TRY(gc_kv_decompress(context, op->key->form.quantiser, op->body, false,
                                op->inputs.items->dense));
    }
    if (op->body && move->compressed)
        *words += op->body->count;
    else if (is_fused(move, model.type))
        fused[model.type] += model.count;
    else
        return sum_large(team, move);
    return GC_OK;
}

gc_status gc_kv_team_exchange(gc_kv_team *team)
{
    size_t fused[GC_FLOAT64 + 1] = {0}, words = 0;
    for (size_t i = 0; i < team->plan.count; i++)
        if (team->plan.items[i].matches)
            GC_TRY(begin_move(team, &team->plan.items[i], fused, &words));
    for (gc_type type = GC_INT8; type <= GC_FLOAT64; type++)
        if (fused[type])
            GC_TRY(sum_fused(team, type, fused[type]));
    if (words)
        GC_TRY(sum_compressed(team, words));
    return gc_context_synchronize(team->store->context);
}
