#include "ml/kvstore/local/nccl.h"

#include "ml/context/gpu.h"

enum {
    SLICE_UNIT = 128 /* Elements. It keeps slices aligned. */
};

static uint64_t bit_of(gc_device gpu)
{
    return (uint64_t)1 << gpu;
}

static int list_gpus(uint64_t set, gc_device gpus[GC_MAX_GPUS])
{
    int count = 0;
    for (gc_device gpu = 0; gpu < GC_MAX_GPUS; gpu++)
        if (set & bit_of(gpu))
            gpus[count++] = gpu;
    return count;
}

static void disconnect(gc_kv_nccl *nccl)
{
    if (nccl->clique)
        nccl->ops->close(nccl->clique);
    nccl->clique = NULL;
}

/* One clique serves every key, since each costs memory on its GPUs. It grows to those in use. */
static gc_status connect_gpus(gc_kv_nccl *nccl, uint64_t needed)
{
    if (nccl->clique && !(needed & ~nccl->gpus))
        return GC_OK;
    if (!nccl->ops)
        GC_TRY(gc_gpu_clique_ops(&nccl->ops));
    GC_TRY(gc_context_synchronize(nccl->context));
    disconnect(nccl);
    gc_device gpus[GC_MAX_GPUS];
    GC_TRY(nccl->ops->open(gpus, list_gpus(nccl->gpus | needed, gpus), &nccl->clique));
    nccl->gpus |= needed;
    return GC_OK;
}

static gc_status add_move(gc_kv_nccl *nccl, gc_tensor from, gc_tensor to)
{
    gc_session *source, *target;
    if (!from.count)
        return GC_OK;
    GC_TRY(gc_context_session(nccl->context, from.device, &source));
    GC_TRY(gc_context_session(nccl->context, to.device, &target));
    gc_clique_move move = {source, target, from.data, to.data, gc_tensor_bytes(&from)};
    return gc_array_append(&nccl->moves, move);
}

/* Launches the moves, or drops them if adding one has `failed`. */
static gc_status launch(gc_kv_nccl *nccl, gc_status failed)
{
    int count = nccl->moves.count;
    nccl->moves.count = 0;
    if (failed || !count)
        return failed;
    gc_buffers_freeze();
    gc_status status = nccl->ops->move(nccl->clique, nccl->moves.items, count);
    if (status != GC_OK)
        disconnect(nccl);
    gc_buffers_thaw();
    return status;
}

static size_t longest_slice(size_t count, int slices)
{
    return (count / slices / SLICE_UNIT + 1) * SLICE_UNIT;
}

/* The last ones may be empty. */
static gc_tensor slice_of(const gc_tensor *whole, int index, int slices)
{
    size_t longest = longest_slice(whole->count, slices), offset = index * longest;
    size_t left = offset < whole->count ? whole->count - offset : 0;
    return gc_kv_slice(whole, offset, left < longest ? left : longest);
}

typedef struct summation {
    gc_kv_nccl *nccl;
    const gc_kv_value *parts;
    int count;
    gc_tensor *sum;
    gc_device gpus[GC_MAX_GPUS]; /* One for each slice. */
    int slices;
} summation;

static size_t room_for_slice(const summation *self)
{
    return longest_slice(self->sum->count, self->slices) * gc_type_size(self->sum->type);
}

/* Where a slice of a part arrives. */
static gc_tensor place_of(const summation *self, int slice, int part)
{
    gc_tensor place = slice_of(self->sum, slice, self->slices);
    place.device = self->gpus[slice];
    place.data = (char *)self->nccl->scratch[place.device].data + part * room_for_slice(self);
    return place;
}

static gc_status scatter_parts(const summation *self)
{
    gc_kv_nccl *nccl = self->nccl;
    for (int slice = 0; slice < self->slices; slice++) {
        gc_session *session;
        GC_TRY(gc_context_session(nccl->context, self->gpus[slice], &session));
        GC_TRY(gc_buffer_reserve(&nccl->scratch[session->device], session,
                                 self->count * room_for_slice(self)));
        for (int part = 0; part < self->count; part++)
            GC_TRY(add_move(nccl, slice_of(self->parts[part].dense, slice, self->slices),
                            place_of(self, slice, part)));
    }
    return GC_OK;
}

static gc_status add_slices(const summation *self, int slice)
{
    for (int stride = 1; stride < self->count; stride *= 2)
        for (int part = 0; part + stride < self->count; part += 2 * stride) {
            gc_tensor from = place_of(self, slice, part + stride), to = place_of(self, slice, part);
            GC_TRY(gc_kv_add(self->nccl->context, &from, &to));
        }
    return add_move(self->nccl, place_of(self, slice, 0), slice_of(self->sum, slice, self->slices));
}

gc_status gc_kv_nccl_sum(gc_kv_nccl *nccl, const gc_kv_value *parts, int count, gc_tensor *sum)
{
    uint64_t holders = 0;
    for (int part = 0; part < count; part++)
        holders |= bit_of(parts[part].dense->device);
    GC_TRY(connect_gpus(nccl, holders | bit_of(sum->device)));
    summation self = {.nccl = nccl, .parts = parts, .count = count, .sum = sum};
    self.slices = list_gpus(holders, self.gpus);
    gc_status status = launch(nccl, scatter_parts(&self));
    for (int slice = 0; status == GC_OK && slice < self.slices; slice++)
        status = add_slices(&self, slice);
    return launch(nccl, status);
}

gc_status gc_kv_nccl_broadcast(gc_kv_nccl *nccl, const gc_tensor *value, gc_tensor *const *targets,
                               int count)
{
    uint64_t gpus = bit_of(value->device);
    for (int i = 0; i < count; i++)
        gpus |= bit_of(targets[i]->device);
    gc_status status = connect_gpus(nccl, gpus);
    for (int i = 0; status == GC_OK && i < count; i++)
        status = add_move(nccl, slice_of(value, i, count), slice_of(targets[i], i, count));
    status = launch(nccl, status);
    for (int i = 0; i < count; i++)
        for (int other = 0; status == GC_OK && other < count; other++)
            if (other != i)
                status = add_move(nccl, slice_of(targets[i], i, count),
                                  slice_of(targets[other], i, count));
    return launch(nccl, status);
}

void gc_kv_nccl_release(gc_kv_nccl *nccl)
{
    disconnect(nccl);
    for (gc_device gpu = 0; gpu < GC_MAX_GPUS; gpu++)
        gc_buffer_release(&nccl->scratch[gpu]);
    free(nccl->moves.items);
}
