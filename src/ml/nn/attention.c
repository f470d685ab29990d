/* Multi-head attention, put together from the device's products, softmax and dropout. */
#include "ml/nn/arena.h"
#include "ml/nn/attention_plan.h"
#include "ml/nn/linear.h"

/* One call. The arrays are those that the backward call needs from the forward one. */
typedef struct attention {
    gc_call call;
    gc_attention_plan plan;
    gc_attention_operands values;
    int32_t *lengths[2];           /* Of the queries and the keys, if the call has them. */
    void *before[GC_PATH_COUNT];   /* Each projection's input; for y, the heads' results. */
    void *after[GC_PATH_V + 1];    /* Q, K and V. */
    void *probabilities, *dropped; /* [batch, heads, queries, keys] */
    void *score_mask, *output_mask;
} attention;

static size_t rows_of(const attention *a, int path)
{
    return a->plan.mask.batch * a->plan.paths[path].steps;
}

static void *take_rows(const attention *a, gc_arena *arena, int path, size_t width)
{
    return gc_arena_take(arena, rows_of(a, path) * width, a->call.element_size);
}

/* If the arena has no base, this only measures. */
static size_t place_arrays(attention *a, void *base)
{
    const gc_attention_plan *plan = &a->plan;
    gc_arena arena = {base, 0};
    for (int path = GC_PATH_Q; path <= GC_PATH_V; path++) {
        const gc_projection *p = &plan->paths[path];
        if (path != GC_PATH_V)
            a->lengths[path] =
                p->padded ? gc_arena_take(&arena, plan->mask.batch, sizeof(int32_t)) : NULL;
        a->before[path] =
            p->padded ? take_rows(a, &arena, path, p->in) : a->values.data[path]->data;
        a->after[path] = p->weighted ? take_rows(a, &arena, path, p->out) : a->before[path];
    }
    a->before[GC_PATH_Y] = take_rows(a, &arena, GC_PATH_Y, plan->paths[GC_PATH_Y].in);
    a->dropped = a->probabilities = gc_arena_take(&arena, plan->scores, a->call.element_size);
    if (plan->score_dropout)
        a->dropped = gc_arena_take(&arena, plan->scores, a->call.element_size);
    a->score_mask = gc_arena_take(&arena, plan->score_mask_bytes, 1);
    a->output_mask = gc_arena_take(&arena, plan->output_mask_bytes, 1);
    return arena.used;
}

static gc_linear projection(const attention *a, int path)
{
    const gc_projection *p = &a->plan.paths[path];
    return (gc_linear){rows_of(a, path), p->in, p->out, a->before[path],
                       gc_tensor_data(a->values.weights[path])};
}

/* Padding may hold anything, and NaN would survive a product with zero. */
static gc_status clear_padding(const attention *a, int path, const void *from, void *to)
{
    const gc_projection *p = &a->plan.paths[path];
    return a->call.kernels->nn->clear_padding(
        a->call.session, a->plan.mask.batch, p->steps, path == GC_PATH_Y ? p->out : p->in,
        a->lengths[path == GC_PATH_K || path == GC_PATH_V], from, to);
}

/* The matrices of one head, one for each sequence. */
typedef struct head_view {
    gc_matrices first; /* Those of head 0. */
    size_t rows, columns;
    size_t next_head; /* Elements from one head's to the next's. */
} head_view;

/* An array shaped like Q, K or V, or, for y, like the heads' results. */
static head_view features(const attention *a, int path, void *data)
{
    const gc_projection *p = &a->plan.paths[path];
    size_t width = path == GC_PATH_Y ? p->in : p->out, share = width / a->plan.mask.heads;
    return (head_view){{data, width, p->steps * width}, p->steps, share, share};
}

static head_view scores(const attention *a, void *data)
{
    const gc_attention_mask *mask = &a->plan.mask;
    size_t size = mask->queries * mask->keys;
    return (head_view){{data, mask->keys, mask->heads * size}, mask->queries, mask->keys, size};
}

static gc_matrices of_head(const attention *a, head_view view, size_t head)
{
    view.first.data = (char *)view.first.data + head * view.next_head * a->call.element_size;
    return view.first;
}

static gc_status multiply_heads(const attention *a, unsigned flags, double alpha, head_view left,
                                head_view right, head_view out)
{
    for (size_t head = 0; head < a->plan.mask.heads; head++) {
        gc_gemm gemm = {.flags = flags,
                        .batch = a->plan.mask.batch,
                        .m = out.rows,
                        .n = out.columns,
                        .k = flags & GC_TRANSPOSE_A ? left.rows : left.columns,
                        .alpha = alpha,
                        .a = of_head(a, left, head),
                        .b = of_head(a, right, head),
                        .c = of_head(a, out, head)};
        GC_TRY(gc_call_gemm(&a->call, &gemm));
    }
    return GC_OK;
}

static gc_status project_inputs(const attention *a, const int32_t *const lengths[2])
{
    gc_session *session = a->call.session;
    for (int i = 0; i < 2; i++)
        if (lengths[i])
            GC_TRY(session->ops->copy(session, lengths[i], a->lengths[i],
                                      a->plan.mask.batch * sizeof(int32_t)));
    for (int path = GC_PATH_Q; path <= GC_PATH_V; path++) {
        if (a->plan.paths[path].padded)
            GC_TRY(clear_padding(a, path, a->values.data[path]->data, a->before[path]));
        gc_linear layer = projection(a, path);
        if (layer.weights)
            GC_TRY(gc_linear_apply(&a->call, &layer, gc_tensor_data(a->values.bias[path]),
                                   a->after[path]));
    }
    return GC_OK;
}

static gc_status attend(const attention *a)
{
    const gc_attention_plan *plan = &a->plan;
    GC_TRY(
        multiply_heads(a, GC_TRANSPOSE_B, plan->scale, features(a, GC_PATH_Q, a->after[GC_PATH_Q]),
                       features(a, GC_PATH_K, a->after[GC_PATH_K]), scores(a, a->probabilities)));
    gc_attention_mask mask = plan->mask;
    mask.query_lengths = a->lengths[0];
    mask.key_lengths = a->lengths[1];
    GC_TRY(a->call.kernels->nn->masked_softmax(a->call.session, &mask, a->probabilities));
    if (plan->score_dropout)
        GC_TRY(a->call.kernels->nn->dropout(a->call.session, plan->score_dropout, plan->scores,
                                            a->probabilities, a->dropped, a->score_mask));
    return multiply_heads(a, 0, 1, scores(a, a->dropped),
                          features(a, GC_PATH_V, a->after[GC_PATH_V]),
                          features(a, GC_PATH_Y, a->before[GC_PATH_Y]));
}

static gc_status project_output(const attention *a)
{
    gc_session *session = a->call.session;
    gc_tensor *y = a->values.data[GC_PATH_Y];
    gc_linear layer = projection(a, GC_PATH_Y);
    GC_TRY(layer.weights ? gc_linear_apply(&a->call, &layer,
                                           gc_tensor_data(a->values.bias[GC_PATH_Y]), y->data)
                         : session->ops->copy(session, layer.x, y->data, gc_tensor_bytes(y)));
    if (a->plan.output_dropout)
        GC_TRY(a->call.kernels->nn->dropout(session, a->plan.output_dropout, y->count, y->data,
                                            y->data, a->output_mask));
    return a->plan.paths[GC_PATH_Y].padded ? clear_padding(a, GC_PATH_Y, y->data, y->data) : GC_OK;
}

gc_status gc_attention_forward(gc_context *context, const gc_attention_spec *spec,
                               const gc_attention_tensors *values, const int32_t *query_lengths,
                               const int32_t *key_lengths, gc_tape *tape)
{
    const int32_t *const lengths[] = {query_lengths, key_lengths};
    attention a = {0};
    GC_TRY(gc_attention_take(values, &a.values));
    GC_TRY(gc_attention_check_forward(context, spec, &a.values, lengths, tape, &a.call, &a.plan));

    gc_buffer *memory = tape ? &tape->reserve : &a.call.session->workspace;
    size_t bytes = place_arrays(&a, NULL);
    if (tape)
        GC_TRY(gc_tape_begin(tape, sizeof a.plan));
    GC_TRY(tape ? gc_tape_reserve(tape, &a.call, bytes)
                : gc_buffer_reserve(memory, a.call.session, bytes));
    place_arrays(&a, memory->data);
    if (a.plan.mask.batch) {
        GC_TRY(project_inputs(&a, lengths));
        GC_TRY(attend(&a));
        GC_TRY(project_output(&a));
    }
    if (tape) {
        *(gc_attention_plan *)tape->saved = a.plan;
        tape->layer = GC_TAPE_ATTENTION;
    }
    return GC_OK;
}

/* The backward call's own arrays. */
typedef struct derivatives {
    gc_attention_operands of;
    void *after[GC_PATH_COUNT]; /* Of each projection's output. */
    void *heads, *scores;
} derivatives;

static size_t place_derivatives(const attention *a, derivatives *d, void *base)
{
    gc_arena arena = {base, 0};
    for (int path = 0; path < GC_PATH_COUNT; path++)
        d->after[path] = take_rows(a, &arena, path, a->plan.paths[path].out);
    const gc_projection *output = &a->plan.paths[GC_PATH_Y];
    d->heads = output->weighted ? take_rows(a, &arena, GC_PATH_Y, output->in) : d->after[GC_PATH_Y];
    d->scores = gc_arena_take(&arena, a->plan.scores, a->call.element_size);
    return arena.used;
}

static gc_status derive_output(const attention *a, const derivatives *d)
{
    gc_session *session = a->call.session;
    const gc_tensor *given = d->of.data[GC_PATH_Y];
    void *dy = d->after[GC_PATH_Y];
    GC_TRY(a->plan.paths[GC_PATH_Y].padded
               ? clear_padding(a, GC_PATH_Y, given->data, dy)
               : session->ops->copy(session, given->data, dy, gc_tensor_bytes(given)));
    if (a->plan.output_dropout)
        GC_TRY(a->call.kernels->nn->dropout_backward(session, a->plan.output_dropout, given->count,
                                                     dy, dy, a->output_mask));
    gc_linear layer = projection(a, GC_PATH_Y);
    if (!layer.weights)
        return GC_OK;
    return gc_linear_derive(&a->call, &layer, dy, 0, d->heads,
                            gc_tensor_data(d->of.weights[GC_PATH_Y]),
                            gc_tensor_data(d->of.bias[GC_PATH_Y]));
}

static gc_status derive_attention(const attention *a, const derivatives *d)
{
    const gc_attention_plan *plan = &a->plan;
    const gc_nn_ops *nn = a->call.kernels->nn;
    head_view dheads = features(a, GC_PATH_Y, d->heads), dscores = scores(a, d->scores);
    GC_TRY(multiply_heads(a, GC_TRANSPOSE_A, 1, scores(a, a->dropped), dheads,
                          features(a, GC_PATH_V, d->after[GC_PATH_V])));
    GC_TRY(multiply_heads(a, GC_TRANSPOSE_B, 1, dheads, features(a, GC_PATH_V, a->after[GC_PATH_V]),
                          dscores));
    if (plan->score_dropout)
        GC_TRY(nn->dropout_backward(a->call.session, plan->score_dropout, plan->scores, d->scores,
                                    d->scores, a->score_mask));
    GC_TRY(nn->softmax_backward(a->call.session, GC_SOFTMAX_PLAIN, plan->scores / plan->mask.keys,
                                plan->mask.keys, a->probabilities, d->scores, d->scores));
    GC_TRY(multiply_heads(a, 0, plan->scale, dscores, features(a, GC_PATH_K, a->after[GC_PATH_K]),
                          features(a, GC_PATH_Q, d->after[GC_PATH_Q])));
    return multiply_heads(a, GC_TRANSPOSE_A, plan->scale, dscores,
                          features(a, GC_PATH_Q, a->after[GC_PATH_Q]),
                          features(a, GC_PATH_K, d->after[GC_PATH_K]));
}

static gc_status derive_inputs(const attention *a, const derivatives *d)
{
    for (int path = GC_PATH_Q; path <= GC_PATH_V; path++) {
        void *dx = gc_tensor_data(d->of.data[path]);
        bool shared = false;
        for (int earlier = GC_PATH_Q; earlier < path; earlier++)
            shared |= dx == gc_tensor_data(d->of.data[earlier]);
        gc_linear layer = projection(a, path);
        if (layer.weights)
            GC_TRY(gc_linear_derive(&a->call, &layer, d->after[path], shared, dx,
                                    gc_tensor_data(d->of.weights[path]),
                                    gc_tensor_data(d->of.bias[path])));
        else if (dx)
            GC_TRY(a->call.kernels->tensor->axpby(a->call.session, layer.rows * layer.in, 1,
                                                  d->after[path], shared, dx));
    }
    return GC_OK;
}

static gc_status clear_weight_gradients(gc_context *context, const gc_attention_operands *gradients)
{
    for (int path = 0; path < GC_PATH_COUNT; path++) {
        if (gradients->weights[path])
            GC_TRY(gc_tensor_clear(context, gradients->weights[path]));
        if (gradients->bias[path])
            GC_TRY(gc_tensor_clear(context, gradients->bias[path]));
    }
    return GC_OK;
}

gc_status gc_attention_backward(gc_context *context, gc_tape *tape,
                                const gc_attention_tensors *values,
                                const gc_attention_tensors *gradients)
{
    GC_TRY(gc_tape_expect(tape, GC_TAPE_ATTENTION));
    attention a = {.plan = *(const gc_attention_plan *)tape->saved};
    derivatives d;
    GC_TRY(gc_attention_take(values, &a.values));
    GC_TRY(gc_attention_take(gradients, &d.of));
    GC_TRY(gc_attention_check_backward(context, &a.plan, &a.values, &d.of, &a.call));
    GC_TRY(gc_tape_consume(tape, &a.call));
    if (!a.plan.mask.batch)
        return clear_weight_gradients(context, &d.of);

    gc_buffer *workspace = &a.call.session->workspace;
    place_arrays(&a, tape->reserve.data);
    GC_TRY(gc_buffer_reserve(workspace, a.call.session, place_derivatives(&a, &d, NULL)));
    place_derivatives(&a, &d, workspace->data);
    GC_TRY(derive_output(&a, &d));
    GC_TRY(derive_attention(&a, &d));
    return derive_inputs(&a, &d);
}
