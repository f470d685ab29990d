#include <gc/type.h>

static const struct {
    const char *name;
    size_t size;
} numbers[] = {
    [GC_INT8] = {"int8", 1},         [GC_UINT8] = {"uint8", 1},     [GC_INT16] = {"int16", 2},
    [GC_UINT16] = {"uint16", 2},     [GC_INT32] = {"int32", 4},     [GC_UINT32] = {"uint32", 4},
    [GC_INT64] = {"int64", 8},       [GC_UINT64] = {"uint64", 8},   [GC_FLOAT16] = {"float16", 2},
    [GC_BFLOAT16] = {"bfloat16", 2}, [GC_FLOAT32] = {"float32", 4}, [GC_FLOAT64] = {"float64", 8},
};

size_t gc_type_size(gc_type type)
{
    if (type < sizeof numbers / sizeof *numbers)
        return numbers[type].size;
    gc_type bytes = type >> 8;
    return type == GC_OPAQUE(bytes) && bytes == (size_t)bytes ? bytes : 0;
}

const char *gc_type_name(gc_type type)
{
    if (type < sizeof numbers / sizeof *numbers)
        return numbers[type].name;
    return gc_type_size(type) ? "opaque" : NULL;
}
