/* On the CPU, a dropout's state is a gc_draw, and its mask has a byte for each element. */
#include "ml/nn/cpu_dropout.h"

#include "ml/context/philox.h"

static gc_status state_size(gc_session *session, size_t *bytes)
{
    (void)session;
    *bytes = sizeof(gc_draw);
    return GC_OK;
}

static gc_status open_source(gc_session *session, gc_dropout_source *source, uint64_t seed)
{
    (void)session;
    *(gc_draw *)source->state = (gc_draw){.seed = seed};
    return GC_OK;
}

static void close_source(gc_dropout_source *source)
{
    (void)source;
}

static gc_status mask_size(gc_session *session, gc_type type, size_t count, size_t *bytes)
{
    (void)session, (void)type;
    *bytes = count;
    return GC_OK;
}

void gc_cpu_draw_mask(const gc_dropout_source *source, size_t count, uint8_t *kept)
{
    gc_draw *state = source->state, draw = *state;
    uint64_t dropped_below = (uint64_t)(source->probability * 0x1p32);
    for (size_t first = 0; first < count; first += 4) {
        philox4x32_ctr_t block = gc_draw_block(draw, GC_DRAW_DROPOUT, first / 4);
        for (size_t i = 0; i < 4 && first + i < count; i++)
            kept[first + i] = block.v[i] >= dropped_below;
    }
    state->position += gc_draw_blocks(count);
}

const gc_dropout_ops gc_cpu_dropout = {
    .state_size = state_size,
    .open = open_source,
    .close = close_source,
    .mask_size = mask_size,
};
