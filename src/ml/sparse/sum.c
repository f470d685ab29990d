/* The sum of sparse arrays. Row-sparse indices are treated as the single row of a CSR pattern. */
#include "ml/sparse/sparse.h"

#include <string.h>

static size_t run_count(const gc_sparse *sparse)
{
    return sparse->offsets ? sparse->shape[0] : 1;
}

/* Where a rising run of indices starts, which is where the one before it ends. */
static size_t run_start(const gc_sparse *sparse, size_t run)
{
    return sparse->offsets ? (size_t)gc_ids(sparse->host_offsets)[run]
                           : run * sparse->indices->count;
}

/*
 * Stores the union of one run of each part, and returns its length. Merging by halves keeps the
 * time near linear for many parts. `spare`, like `merged`, has room for all of those runs.
 */
static size_t merge_run(const gc_sparse *const *parts, size_t count, size_t run, int64_t *merged,
                        int64_t *spare)
{
    if (count == 1) {
        size_t start = run_start(*parts, run), length = run_start(*parts, run + 1) - start;
        if (length)
            memcpy(merged, gc_ids((*parts)->host_indices) + start, length * sizeof *merged);
        return length;
    }
    size_t middle = merge_run(parts, count / 2, run, spare, merged);
    size_t end =
        middle + merge_run(parts + count / 2, count - count / 2, run, spare + middle, merged);
    size_t length = 0;
    for (size_t left = 0, right = middle; left < middle || right < end;) {
        int64_t a = left < middle ? spare[left] : INT64_MAX;
        int64_t b = right < end ? spare[right] : INT64_MAX;
        merged[length++] = a < b ? a : b;
        left += a <= b;
        right += b <= a;
    }
    return length;
}

/* Makes the sum's pattern, with zero values. `scratch` has room for every part's indices twice. */
static gc_status make_union(gc_context *context, const gc_sparse *const *parts, size_t count,
                            gc_tensor *scratch, gc_sparse **sum)
{
    size_t runs = run_count(*parts), length = 0;
    gc_tensor *offsets, *indices = NULL, prototype = gc_sparse_prototype(*parts);
    GC_TRY(gc_ids_create(context, runs + 1, &offsets));
    int64_t *merged = gc_ids(scratch), *spare = merged + scratch->count / 2;
    gc_ids(offsets)[0] = 0;
    for (size_t run = 0; run < runs; run++) {
        length += merge_run(parts, count, run, merged + length, spare);
        gc_ids(offsets)[run + 1] = (int64_t)length;
    }
    gc_status status = gc_ids_create(context, length, &indices);
    if (status == GC_OK) {
        memcpy(indices->data, merged, length * sizeof *merged);
        status = gc_sparse_assemble(context, &prototype, (*parts)->offsets ? offsets : NULL,
                                    indices, sum);
    }
    gc_tensor_free(indices);
    gc_tensor_free(offsets);
    return status;
}

/* Finds `id`, which lies between `place` and `end`, by galloping search. */
static size_t seek(const int64_t *ids, size_t place, size_t end, int64_t id)
{
    while (ids[place] < id) {
        size_t step = 1;
        while (place + 2 * step < end && ids[place + 2 * step] <= id)
            step *= 2;
        place += step;
    }
    return place;
}

static gc_status add_part(gc_context *context, const gc_sparse *part, const gc_tensor *scratch,
                          gc_sparse *sum)
{
    gc_tensor *map;
    GC_TRY(gc_tensor_view(scratch, 0, 1, &part->indices->count, &map));
    for (size_t run = 0; run < run_count(sum); run++) {
        size_t place = run_start(sum, run), end = run_start(sum, run + 1);
        for (size_t i = run_start(part, run); i < run_start(part, run + 1); i++) {
            place = seek(gc_ids(sum->host_indices), place, end, gc_ids(part->host_indices)[i]);
            gc_ids(map)[i] = (int64_t)place;
        }
    }
    gc_status status =
        gc_move_rows(context, GC_ROWS_SCATTER_ADD, map, sum->width, part->values, sum->values);
    gc_tensor_free(map);
    return status;
}

static gc_status check_part(gc_context *context, const gc_sparse *part, const gc_sparse *first)
{
    GC_TRY(gc_expect_format("each part", part, first->format));
    gc_tensor prototype = gc_sparse_prototype(part);
    GC_TRY(gc_expect_shape("a part", &prototype, first->ndim, first->shape));
    gc_call call;
    return gc_call_begin(
        context, GC_OPERANDS({"the first part", first->values, 0}, {"another", part->values, 0}),
        &call);
}

gc_status gc_sparse_sum(gc_context *context, const gc_sparse *const *parts, size_t count,
                        gc_sparse **sum)
{
    if (!count)
        return gc_fail_invalid("a sum needs at least one part");
    GC_REQUIRE(parts);
    GC_REQUIRE(parts[0]);
    GC_REQUIRE(sum);
    size_t stored = 0;
    for (size_t i = 0; i < count; i++) {
        GC_TRY(check_part(context, parts[i], parts[0]));
        stored += parts[i]->indices->count;
    }
    gc_tensor *scratch;
    GC_TRY(gc_ids_create(context, 2 * stored, &scratch));
    gc_sparse *made = NULL;
    gc_status status = make_union(context, parts, count, scratch, &made);
    for (size_t i = 0; status == GC_OK && i < count; i++)
        status = add_part(context, parts[i], scratch, made);
    gc_tensor_free(scratch);
    return gc_sparse_publish(status, made, sum);
}
