#include "ml/kvstore/form.h"

#include <stdio.h>
#include <string.h>
#include <zlib.h>

size_t gc_kv_form_width(const gc_kv_form *form)
{
    size_t width = 1;
    for (int axis = 1; axis < form->ndim; axis++)
        width *= form->shape[axis];
    return width;
}

size_t gc_kv_form_count(const gc_kv_form *form)
{
    return form->ndim ? form->shape[0] * gc_kv_form_width(form) : 1;
}

gc_type gc_kv_form_held(const gc_kv_form *form)
{
    return form->type == GC_FLOAT16 || form->type == GC_BFLOAT16 ? GC_FLOAT32 : form->type;
}

gc_tensor gc_kv_form_model(const gc_kv_form *form, gc_kv_range range, gc_device device)
{
    gc_tensor model = {.type = gc_kv_form_held(form),
                       .device = gc_kv_is_real(form->type) ? device : GC_DEVICE_CPU,
                       .ndim = form->ndim,
                       .count = range.count};
    memcpy(model.shape, form->shape, sizeof model.shape);
    if (range.count != gc_kv_form_count(form)) {
        model.ndim = form->row_sparse ? form->ndim : 1;
        model.shape[0] = form->row_sparse ? range.count / gc_kv_form_width(form) : range.count;
    }
    return model;
}

gc_status gc_kv_allocate_like(gc_context *context, const gc_tensor *model, gc_tensor **tensor)
{
    return gc_tensor_allocate(context, model->device, model->type, model->ndim, model->shape,
                              tensor);
}

/* round(units * part / parts), without overflow. */
static size_t boundary(size_t units, size_t part, size_t parts)
{
    return units / parts * part + (2 * (units % parts) * part + parts) / (2 * parts);
}

bool gc_kv_form_shard(const gc_kv_form *form, const char *label, int server, int servers,
                      gc_kv_range *range)
{
    size_t count = gc_kv_form_count(form);
    if (count < form->shard_bound) {
        uint64_t key = form->key >= 0 ? (uint64_t)form->key
                                      : crc32(0, (const Bytef *)label, (uInt)strlen(label));
        bool holds = key % servers * 9973 % servers == (uint64_t)server;
        *range = (gc_kv_range){0, holds ? count : 0};
        return holds;
    }
    size_t unit = form->row_sparse       ? gc_kv_form_width(form)
                  : form->quantiser.bits ? 32 / (size_t)form->quantiser.bits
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

static description describe(const gc_kv_form *form)
{
    description made;
    char compression[48] = "";
    if (form->quantiser.bits)
        snprintf(compression, sizeof compression, ", %dbit at %g", form->quantiser.bits,
                 form->quantiser.threshold);
    snprintf(made.text, sizeof made.text, "%s %s %s (%s key, sharded from %zu%s)",
             form->row_sparse ? "row-sparse" : "dense", gc_type_name(form->type),
             gc_shape_label(form->ndim, form->shape).text, form->key < 0 ? "string" : "integer",
             form->shard_bound, compression);
    return made;
}

gc_status gc_kv_form_compare(const char *label, const gc_kv_form *ours, const gc_kv_form *theirs)
{
    const void *our_bytes = ours, *their_bytes = theirs;
    if (memcmp(our_bytes, their_bytes, sizeof *ours) == 0)
        return GC_OK;
    return gc_fail(GC_ERR_MISMATCH, "key %s is %s on one worker, but %s on another", label,
                   describe(ours).text, describe(theirs).text);
}
