#include "ml/linear/columns.h"

#include "base/error.h"
#include "ml/data/spmd.h"

#include <stdlib.h>

enum {
    ALWAYS_KEPT = 1024,
    WORD_BITS = 64
};

void gc_used_columns_clear(gc_used_columns *used)
{
    free(used->originals);
    free(used->renumbered);
    *used = (gc_used_columns){0};
}

/* `before` has room for the number of bits set before each word. */
static gc_status renumber(gc_dataset_info *data, const uint64_t *seen, uint32_t *before,
                          size_t words, gc_used_columns *used)
{
    size_t count = 0, values = data->row_starts[data->rows];
    for (size_t word = 0; word < words; word++) {
        before[word] = (uint32_t)count;
        count += __builtin_popcountll(seen[word]);
    }
    if (count > data->features / 4 * 3)
        return GC_OK;
    used->originals = calloc(count + 1, sizeof *used->originals);
    used->renumbered = calloc(values + 1, sizeof *used->renumbered);
    if (!used->originals || !used->renumbered)
        return gc_fail_memory();
    for (size_t word = 0, kept = 0; word < words; word++)
        for (uint64_t bits = seen[word]; bits; bits &= bits - 1)
            used->originals[kept++] = (uint32_t)(word * WORD_BITS + __builtin_ctzll(bits));
    for (size_t i = 0; i < values; i++) {
        uint32_t word = data->columns[i] / WORD_BITS;
        uint64_t lower = (UINT64_C(1) << data->columns[i] % WORD_BITS) - 1;
        used->renumbered[i] = before[word] + __builtin_popcountll(seen[word] & lower);
    }
    data->columns = used->renumbered;
    data->features = count;
    return GC_OK;
}

gc_status gc_used_columns_find(gc_group *group, gc_dataset_info *data, gc_used_columns *used)
{
    gc_used_columns_clear(used);
    if (data->layout != GC_DATASET_SPARSE || data->features <= ALWAYS_KEPT)
        return GC_OK;
    size_t words = data->features / WORD_BITS + 1;
    uint64_t *seen = calloc(words, sizeof *seen);
    uint32_t *before = calloc(words, sizeof *before);
    gc_status status = gc_spmd_status(group, seen && before ? GC_OK : gc_fail_memory());
    if (status == GC_OK) {
        for (size_t i = 0; i < data->row_starts[data->rows]; i++)
            seen[data->columns[i] / WORD_BITS] |= UINT64_C(1) << data->columns[i] % WORD_BITS;
        status = gc_spmd_reduce(group, seen, words, GC_UINT64, GC_OR);
    }
    if (status == GC_OK)
        status = gc_spmd_status(group, renumber(data, seen, before, words, used));
    free(seen);
    free(before);
    return status;
}
