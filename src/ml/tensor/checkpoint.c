/* The checkpoint in memory. */
#include "ml/tensor/checkpoint.h"

#include "base/error.h"

#include <stdlib.h>
#include <string.h>

const char *const gc_safetensors_types[] = {
    [GC_INT8] = "I8",     [GC_UINT8] = "U8",      [GC_INT16] = "I16",   [GC_UINT16] = "U16",
    [GC_INT32] = "I32",   [GC_UINT32] = "U32",    [GC_INT64] = "I64",   [GC_UINT64] = "U64",
    [GC_FLOAT16] = "F16", [GC_BFLOAT16] = "BF16", [GC_FLOAT32] = "F32", [GC_FLOAT64] = "F64"};

gc_status gc_checkpoint_create(gc_checkpoint **checkpoint)
{
    GC_REQUIRE(checkpoint);
    gc_checkpoint *made = malloc(sizeof *made);
    if (!made)
        return gc_fail_memory();
    *made = (gc_checkpoint){.indices = json_object(), .metadata = json_object()};
    if (!made->indices || !made->metadata) {
        gc_checkpoint_free(made);
        return gc_fail_memory();
    }
    *checkpoint = made;
    return GC_OK;
}

void gc_checkpoint_free(gc_checkpoint *checkpoint)
{
    if (!checkpoint)
        return;
    for (int i = 0; i < checkpoint->tensors.count; i++)
        gc_tensor_free(checkpoint->tensors.items[i]);
    free(checkpoint->tensors.items);
    json_decref(checkpoint->indices);
    json_decref(checkpoint->metadata);
    free(checkpoint);
}

/* jansson checks the encoding; it fails in the same way for want of memory, which is far rarer. */
static gc_status not_text(const char *what)
{
    return gc_fail_invalid("%s is not UTF-8 (or memory ran out)", what);
}

static gc_status add_entry(gc_checkpoint *checkpoint, const char *name, size_t *place)
{
    if (!gc_array_reserve(&checkpoint->tensors, checkpoint->tensors.count + 1))
        return gc_fail_memory();
    if (json_object_set_new(checkpoint->indices, name, json_integer(checkpoint->tensors.count)) !=
        0)
        return not_text("the tensor's name");
    *place = checkpoint->tensors.count++;
    checkpoint->tensors.items[*place] = NULL;
    return GC_OK;
}

gc_status gc_checkpoint_put(gc_checkpoint *checkpoint, const char *name, const gc_tensor *tensor)
{
    GC_REQUIRE(checkpoint);
    GC_REQUIRE(name);
    GC_REQUIRE(tensor);
    if (strcmp(name, GC_SAFETENSORS_METADATA) == 0)
        return gc_fail_invalid("safetensors reserves the name %s", name);
    gc_tensor *shared;
    GC_TRY(gc_tensor_share(tensor, &shared));
    json_t *known = json_object_get(checkpoint->indices, name);
    size_t place = json_integer_value(known);
    gc_status status = known ? GC_OK : add_entry(checkpoint, name, &place);
    if (status != GC_OK) {
        gc_tensor_free(shared);
        return status;
    }
    gc_tensor_free(checkpoint->tensors.items[place]);
    checkpoint->tensors.items[place] = shared;
    return GC_OK;
}

gc_status gc_checkpoint_get(const gc_checkpoint *checkpoint, const char *name, gc_tensor **tensor)
{
    GC_REQUIRE(checkpoint);
    GC_REQUIRE(name);
    GC_REQUIRE(tensor);
    json_t *place = json_object_get(checkpoint->indices, name);
    if (!place)
        return gc_fail(GC_ERR_NOT_FOUND, "the checkpoint has no tensor \"%s\"", name);
    *tensor = checkpoint->tensors.items[json_integer_value(place)];
    return GC_OK;
}

gc_status gc_checkpoint_put_metadata(gc_checkpoint *checkpoint, const char *key, const char *value)
{
    GC_REQUIRE(checkpoint);
    GC_REQUIRE(key);
    GC_REQUIRE(value);
    if (json_object_set_new(checkpoint->metadata, key, json_string(value)) != 0)
        return not_text("the metadata");
    return GC_OK;
}

gc_status gc_checkpoint_get_metadata(const gc_checkpoint *checkpoint, const char *key,
                                     const char **value)
{
    GC_REQUIRE(checkpoint);
    GC_REQUIRE(key);
    GC_REQUIRE(value);
    json_t *text = json_object_get(checkpoint->metadata, key);
    if (!text)
        return gc_fail(GC_ERR_NOT_FOUND, "the checkpoint has no metadata \"%s\"", key);
    *value = json_string_value(text);
    return GC_OK;
}

static const char *key_after(json_t *object, const char *key)
{
    return json_object_iter_key(
        key ? json_object_iter_next(object, json_object_iter_at(object, key))
            : json_object_iter(object));
}

const char *gc_checkpoint_next(const gc_checkpoint *checkpoint, const char *name)
{
    return checkpoint ? key_after(checkpoint->indices, name) : NULL;
}

const char *gc_checkpoint_next_metadata(const gc_checkpoint *checkpoint, const char *key)
{
    return checkpoint ? key_after(checkpoint->metadata, key) : NULL;
}
