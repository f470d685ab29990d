#include "topology/layout.h"

#include "base/error.h"

#include <stdlib.h>

static bool number_hosts(gc_layout *layout, const int *hosts, bool adjacent)
{
    int highest = 0;
    for (int rank = 0; rank < layout->size; rank++)
        highest = hosts[rank] > highest ? hosts[rank] : highest;
    int *ordinals = calloc((size_t)highest + 1, sizeof *ordinals);
    if (!ordinals)
        return false;
    for (int rank = 0; rank < layout->size; rank++) {
        int *ordinal = &ordinals[hosts[rank]];
        if (*ordinal == 0 || (adjacent && hosts[rank] != hosts[rank - 1]))
            *ordinal = ++layout->host_count;
        layout->host_of[rank] = *ordinal - 1;
    }
    free(ordinals);
    return true;
}

gc_status gc_layout_init(gc_layout *layout, const int *hosts, int size, bool adjacent)
{
    int *block = calloc(4 * (size_t)size + 1, sizeof *block);
    *layout = (gc_layout){.size = size, .host_of = block};
    if (!block || !number_hosts(layout, hosts, adjacent)) {
        gc_layout_release(layout);
        return gc_fail_memory();
    }
    layout->index_of = block + size;
    layout->ranks = block + 2 * size;
    layout->first = block + 3 * size;

    for (int rank = 0; rank < size; rank++)
        layout->index_of[rank] = layout->first[layout->host_of[rank] + 1]++;
    layout->fewest_on_a_host = size;
    for (int host = 0; host < layout->host_count; host++) {
        if (layout->first[host + 1] < layout->fewest_on_a_host)
            layout->fewest_on_a_host = layout->first[host + 1];
        if (layout->first[host + 1] > layout->most_on_a_host)
            layout->most_on_a_host = layout->first[host + 1];
        layout->first[host + 1] += layout->first[host];
    }
    for (int rank = 0; rank < size; rank++)
        layout->ranks[layout->first[layout->host_of[rank]] + layout->index_of[rank]] = rank;
    return GC_OK;
}

void gc_layout_release(gc_layout *layout)
{
    free(layout->host_of);
    *layout = (gc_layout){0};
}
