#include "operators/kind.h"

#include "base/error.h"

gc_status gc_call_expect(const gc_call *call, int peer, size_t size)
{
    size_t expected = gc_call_block_from(call, peer).size;
    if (size == expected)
        return GC_OK;
    return gc_fail(GC_ERR_MISMATCH,
                   "ranks disagree in %s: rank %d sends count %zu, but rank %d expects count %zu",
                   gc_kind_name(call->kind), peer, size / call->element_size, call->rank,
                   expected / call->element_size);
}
