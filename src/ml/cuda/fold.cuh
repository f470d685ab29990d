/* Reductions without atomics: the order of their operations depends on the shape alone. */
#ifndef GC_ML_CUDA_FOLD_CUH
#define GC_ML_CUDA_FOLD_CUH

#include "ml/cuda/launch.cuh"

/* From [outer, length, inner] to [outer, inner]. None is 0. */
struct fold_shape {
    size_t outer, length, inner;
};

/* A reduction rule has a value type, and a commutative join() of two values. */
struct sum_rule {
    typedef double value;
    static __device__ double join(double a, double b)
    {
        return a + b;
    }
};

/* How many threads share each result: enough to fill a GPU, and to read whole cache lines. */
static inline size_t lanes_for(fold_shape shape)
{
    const size_t least_per_lane = 16, busy_threads = 1 << 18, warp = 32;
    size_t most = (shape.length + least_per_lane - 1) / least_per_lane;
    size_t wanted = busy_threads / (shape.outer * shape.inner);
    wanted = wanted < warp ? warp : wanted;
    return wanted < most ? wanted : most;
}

/* Thread (o, lane, i) joins the elements (o, lane + n lanes, i). */
template <typename Rule, typename Load, typename Store> struct fold_stage {
    fold_shape shape;
    size_t lanes;
    Load load;
    Store store;

    __device__ void operator()(size_t thread) const
    {
        size_t i = thread % shape.inner, lane = thread / shape.inner % lanes;
        size_t o = thread / shape.inner / lanes;
        typename Rule::value joined = load(o, lane, i);
        for (size_t l = lane + lanes; l < shape.length; l += lanes)
            joined = Rule::join(joined, load(o, l, i));
        store(thread, joined);
    }
};

/* What one stage stores, and the next loads. */
template <typename Value> struct partial_results {
    Value *values;
    fold_shape shape;

    __device__ Value operator()(size_t o, size_t l, size_t i) const
    {
        return values[(o * shape.length + l) * shape.inner + i];
    }
    __device__ void operator()(size_t thread, Value value) const
    {
        values[thread] = value;
    }
};

template <typename Rule, typename Load, typename Store>
gc_status run_stage(gc_session *session, fold_shape shape, size_t lanes, Load load, Store store)
{
    return each(session, shape.outer * lanes * shape.inner,
                fold_stage<Rule, Load, Store>{shape, lanes, load, store});
}

/* Calls load(o, l, i) once for each element, then store(o * inner + i, result). */
template <typename Rule, typename Load, typename Store>
gc_status fold(gc_session *session, fold_shape shape, Load load, Store store)
{
    typedef typename Rule::value value;
    size_t results = shape.outer * shape.inner;
    fold_shape first = {shape.outer, lanes_for(shape), shape.inner};
    void *memory;
    GC_TRY(gc_cuda_scratch(session, GC_SCRATCH_INNER,
                           results * (first.length + lanes_for(first)) * sizeof(value), &memory));
    partial_results<value> from = {(value *)memory, first};
    value *spare = from.values + results * first.length;
    GC_TRY(run_stage<Rule>(session, shape, first.length, load, from));
    /* One thread reduces this many elements in less time than a kernel launch takes. */
    const size_t few = 32;
    while (from.shape.length > few) {
        size_t lanes = lanes_for(from.shape);
        partial_results<value> to = {spare, {shape.outer, lanes, shape.inner}};
        GC_TRY(run_stage<Rule>(session, from.shape, lanes, from, to));
        spare = from.values;
        from = to;
    }
    return run_stage<Rule>(session, from.shape, 1, from, store);
}

/* Stores the sums in an array. Here any part of the shape may be 0. */
template <typename Load>
gc_status fold_sums(gc_session *session, fold_shape shape, Load load, double *sums)
{
    size_t results = shape.outer * shape.inner;
    if (!shape.length || !results)
        return gc_cuda_zero(session, sums, results * sizeof *sums);
    return fold<sum_rule>(session, shape, load, partial_results<double>{sums, {}});
}

#endif
