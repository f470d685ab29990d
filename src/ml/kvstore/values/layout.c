#include "ml/kvstore/values/layout.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <zlib.h>

enum {
    HUGE_PAGE = 2 << 20
};

size_t gc_kv_layout_width(const gc_kv_layout *layout)
{
    size_t width = 1;
    for (int axis = 1; axis < layout->ndim; axis++)
        width *= layout->shape[axis];
    return width;
}

size_t gc_kv_layout_count(const gc_kv_layout *layout)
{
    return layout->ndim ? layout->shape[0] * gc_kv_layout_width(layout) : 1;
}

gc_type gc_kv_layout_stored_type(const gc_kv_layout *layout)
{
    return layout->type == GC_FLOAT16 || layout->type == GC_BFLOAT16 ? GC_FLOAT32 : layout->type;
}

gc_tensor gc_kv_layout_prototype(const gc_kv_layout *layout, gc_kv_range range, gc_device device)
{
    gc_tensor prototype = {.type = gc_kv_layout_stored_type(layout),
                           .device = gc_kv_is_real(layout->type) ? device : GC_DEVICE_CPU,
                           .ndim = layout->ndim,
                           .count = range.count};
    memcpy(prototype.shape, layout->shape, sizeof prototype.shape);
    if (range.count != gc_kv_layout_count(layout)) {
        prototype.ndim = layout->row_sparse ? layout->ndim : 1;
        prototype.shape[0] =
            layout->row_sparse ? range.count / gc_kv_layout_width(layout) : range.count;
    }
    return prototype;
}

gc_status gc_kv_adopt_like(const gc_tensor *prototype, void *memory, void (*release)(void *),
                           gc_tensor **tensor)
{
    gc_tensor *made = NULL;
    gc_status status = gc_tensor_wrap(GC_DEVICE_CPU, memory, prototype->type, prototype->ndim,
                                      prototype->shape, &made);
    if (status == GC_OK)
        status = gc_tensor_adopt(made, release, memory);
    if (status != GC_OK)
        release(memory);
    return gc_tensor_publish(status, made, tensor);
}

/* A last page that would be mostly unused stays small. */
static gc_status allocate_huge(const gc_tensor *prototype, gc_tensor **tensor)
{
    size_t bytes = gc_tensor_bytes(prototype);
    size_t huge = (bytes + HUGE_PAGE / 8) / HUGE_PAGE * HUGE_PAGE;
    void *memory;
    if (posix_memalign(&memory, HUGE_PAGE, huge > bytes ? huge : bytes) != 0)
        return gc_fail(GC_ERR_NOMEM, "out of memory: %zu more bytes were needed", bytes);
    madvise(memory, huge, MADV_HUGEPAGE);
    return gc_kv_adopt_like(prototype, memory, free, tensor);
}

gc_status gc_kv_allocate_like(gc_context *context, const gc_tensor *prototype, gc_tensor **tensor)
{
    gc_tensor sized = *prototype;
    GC_TRY(gc_shape_count(sized.type, sized.ndim, sized.shape, &sized.count));
    if (sized.device == GC_DEVICE_CPU && gc_tensor_bytes(&sized) >= HUGE_PAGE)
        return allocate_huge(&sized, tensor);
    return gc_tensor_allocate(context, sized.device, sized.type, sized.ndim, sized.shape, tensor);
}

/* round(units * part / parts), without overflow. */
static size_t boundary(size_t units, size_t part, size_t parts)
{
    return units / parts * part + (2 * (units % parts) * part + parts) / (2 * parts);
}

bool gc_kv_layout_shard(const gc_kv_layout *layout, const char *label, int server, int servers,
                        gc_kv_range *range)
{
    size_t count = gc_kv_layout_count(layout);
    if (count < layout->shard_bound) {
        uint64_t key = layout->key >= 0 ? (uint64_t)layout->key
                                        : crc32(0, (const Bytef *)label, (uInt)strlen(label));
        bool holds = key % servers * 9973 % servers == (uint64_t)server;
        *range = (gc_kv_range){0, holds ? count : 0};
        return holds;
    }
    size_t unit = layout->row_sparse       ? gc_kv_layout_width(layout)
                  : layout->quantiser.bits ? 32 / (size_t)layout->quantiser.bits
                                           : 1;
    size_t units = (count + unit - 1) / unit;
    size_t begin = unit * boundary(units, server, servers);
    size_t end = unit * boundary(units, server + 1, servers);
    *range = end > begin ? (gc_kv_range){begin, (end < count ? end : count) - begin}
                         : (gc_kv_range){0, 0};
    return range->count > 0;
}

typedef struct description {
    char text[sizeof(gc_label) + 160];
} description;

static description describe(const gc_kv_layout *layout)
{
    description made;
    char compression[48] = "";
    if (layout->quantiser.bits)
        snprintf(compression, sizeof compression, ", %dbit at %g", layout->quantiser.bits,
                 layout->quantiser.threshold);
    snprintf(made.text, sizeof made.text, "%s %s %s (%s key, sharded from %zu%s)",
             layout->row_sparse ? "row-sparse" : "dense", gc_type_name(layout->type),
             gc_shape_label(layout->ndim, layout->shape).text,
             layout->key < 0 ? "string" : "integer", layout->shard_bound, compression);
    return made;
}

gc_status gc_kv_layout_compare(const char *label, const gc_kv_layout *ours,
                               const gc_kv_layout *theirs)
{
    const void *our_bytes = ours, *their_bytes = theirs;
    if (memcmp(our_bytes, their_bytes, sizeof *ours) == 0)
        return GC_OK;
    return gc_fail(GC_ERR_MISMATCH, "key %s is %s on one worker, but %s on another", label,
                   describe(ours).text, describe(theirs).text);
}
