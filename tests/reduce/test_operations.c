/* Types, operations and users' functions, through the kernels that the library picks itself. */
#include "support/check.h"

#include "reduce/kernels.h"
#include "reduce/reducer.h"
#include "reduce/reference.h"

#include <math.h>
#include <stdalign.h>
#include <sys/wait.h>
#include <unistd.h>

/* An element ends with the ranks that it covers; the fingerprint depends on the expression's shape.
 */
typedef struct range {
    uint32_t first, last, fingerprint;
} range;

typedef struct joiner {
    size_t element_size;
    int calls, failing_call;
    const char *reason;
} joiner;

static range join_ranges(range left, range right)
{
    check(left.last + 1 == right.first);
    return (range){left.first, right.last, left.fingerprint * 31 + right.fingerprint * 1021 + 1};
}

static range range_at(const void *elements, size_t size, size_t index)
{
    range found;
    memcpy(&found, (const char *)elements + (index + 1) * size - sizeof found, sizeof found);
    return found;
}

static void put_range(void *elements, size_t size, size_t index, range value)
{
    memcpy((char *)elements + (index + 1) * size - sizeof value, &value, sizeof value);
}

static gc_status join(const void *left, const void *right, void *out, size_t count, void *context)
{
    joiner *self = context;
    size_t size = self->element_size;
    check(count > 0);
    if (size % alignof(max_align_t) == 0)
        check(((uintptr_t)left | (uintptr_t)right | (uintptr_t)out) % alignof(max_align_t) == 0);
    if (++self->calls == self->failing_call)
        return self->reason ? gc_set_error(GC_ERR_IO, "%s", self->reason) : GC_ERR_FORMAT;
    for (size_t i = 0; i < count; i++)
        put_range(out, size, i, join_ranges(range_at(left, size, i), range_at(right, size, i)));
    return GC_OK;
}

static range expected_range(uint32_t first, uint32_t ranks, uint32_t index)
{
    if (ranks == 1)
        return (range){first, first, first + index};
    uint32_t split = 1u << ilogb(ranks - 1);
    return join_ranges(expected_range(first, split, index),
                       expected_range(first + split, ranks - split, index));
}

/* Folds into one of the inputs, and checks the result if that succeeds. */
static gc_status fold_ranges(joiner *user, int ranks, int into, size_t count)
{
    size_t size = user->element_size;
    gc_op *op;
    gc_reducer reducer;
    check_ok(gc_op_create("join", GC_OP_NONCOMMUTATIVE, user, join, &op));
    check_ok(gc_reducer_init(&reducer, op, GC_OPAQUE(size)));
    check(!reducer.commutative && !reducer.finishes && reducer.partial_size == size);

    void **inputs = calloc(ranks, sizeof *inputs), *copy = malloc(size * count + 1);
    void *scratch = malloc(gc_reducer_fold_scratch(&reducer, ranks) + 1);
    check(inputs && copy && scratch);
    for (int rank = 0; rank < ranks; rank++) {
        inputs[rank] = calloc(size * count + 1, 1);
        check(inputs[rank]);
        for (size_t i = 0; i < count; i++)
            put_range(inputs[rank], size, i, expected_range(rank, 1, i));
    }
    gc_status status = gc_reducer_fold(&reducer, (const void *const *)inputs, ranks, inputs[into],
                                       copy, count, scratch);
    for (size_t i = 0; i < count && status == GC_OK; i++) {
        range got[] = {range_at(inputs[into], size, i), range_at(copy, size, i)};
        range expected = expected_range(0, ranks, i);
        assert_memory_equal(&got[0], &expected, sizeof expected);
        assert_memory_equal(&got[1], &expected, sizeof expected);
    }
    for (int rank = 0; rank < ranks; rank++)
        free(inputs[rank]);
    free(inputs);
    free(copy);
    free(scratch);
    gc_op_free(op);
    return status;
}

static void a_users_function_follows_the_canonical_expression(void **state)
{
    (void)state;
    for (int ranks = 1; ranks <= 17; ranks++)
        for (int into = 0; into < ranks; into++)
            check_ok(fold_ranges(&(joiner){.element_size = 13}, ranks, into, into % 3));
    check_ok(fold_ranges(&(joiner){.element_size = 48}, 7, 6, 2500));
    check_ok(fold_ranges(&(joiner){.element_size = 16}, 3001, 1500, 3));
    check_ok(fold_ranges(&(joiner){.element_size = (2 << 20) + 1}, 7, 2, 2));
}

static void two_inputs_take_one_call(void **state)
{
    (void)state;
    joiner user = {.element_size = 16};
    check_ok(fold_ranges(&user, 2, 1, 100000));
    check(user.calls == 1);
}

static void a_failing_function_stops_the_fold(void **state)
{
    (void)state;
    for (int call = 1; call <= 4; call++) {
        joiner user = {.element_size = 16, .failing_call = call, .reason = "no luck"};
        check_error(fold_ranges(&user, 5, 0, 1), GC_ERR_CALLBACK, "\"join\" failed: no luck");
        check(user.calls == call);
    }
    joiner silent = {.element_size = 16, .failing_call = 1};
    check_error(fold_ranges(&silent, 2, 0, 1), GC_ERR_CALLBACK, "failed: GC_ERR_FORMAT");
}

static void types_have_names_and_sizes(void **state)
{
    (void)state;
    static const size_t sizes[] = {0, 1, 1, 2, 2, 4, 4, 8, 8, 2, 2, 4, 8, 0};
    for (gc_type type = 0; type < sizeof sizes / sizeof *sizes; type++)
        check(gc_type_size(type) == sizes[type] && !gc_type_name(type) == !sizes[type]);
    assert_string_equal(gc_type_name(GC_BFLOAT16), "bfloat16");
    assert_string_equal(gc_type_name(GC_OPAQUE(1)), "opaque");
    check(gc_type_size(GC_OPAQUE(3 << 20)) == 3 << 20);
    check(!gc_type_size(GC_OPAQUE(0)) && !gc_type_name(GC_OPAQUE(0)));
    check(!gc_type_size(0x100 | GC_FLOAT32));
}

static void senseless_pairs_are_refused(void **state)
{
    (void)state;
    gc_reducer reducer;
    check_error(gc_reducer_init(&reducer, GC_AVG, GC_INT32), GC_ERR_INVALID, "floating-point");
    check_error(gc_reducer_init(&reducer, GC_XOR, GC_FLOAT16), GC_ERR_INVALID, "integer types");
    check_error(gc_reducer_init(&reducer, GC_SUM, GC_OPAQUE(4)), GC_ERR_INVALID, "gc_op_create");
    check_error(gc_reducer_init(&reducer, NULL, GC_INT8), GC_ERR_INVALID, "needs an operation");
    check_error(gc_reducer_init(&reducer, (gc_op *)9, GC_INT8), GC_ERR_INVALID, "not an operation");
    check_error(gc_reducer_init(&reducer, GC_SUM, 0), GC_ERR_INVALID, "not an element type");
    check_error(gc_reducer_init(&reducer, GC_SUM, 13), GC_ERR_INVALID, "not an element type");
}

static void operations_are_known_by_name(void **state)
{
    (void)state;
    const gc_op *builtins[] = {GC_SUM, GC_PROD, GC_MIN, GC_MAX, GC_AVG, GC_AND, GC_OR, GC_XOR};
    const char *names[] = {"sum", "prod", "min", "max", "avg", "and", "or", "xor"};
    gc_op *op;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        assert_string_equal(gc_op_name(builtins[i]), names[i]);
        check(gc_op_builtin(names[i]) == builtins[i]);
        check_error(gc_op_create(names[i], 0, NULL, join, &op), GC_ERR_INVALID, "built-in");
    }
    check(!gc_op_name(NULL) && !gc_op_builtin("") && !gc_op_builtin("mean"));

    char name[GC_NAME_MAX + 2] = "";
    check_error(gc_op_create(name, 0, NULL, join, &op), GC_ERR_INVALID, "name");
    check_error(gc_op_create(NULL, 0, NULL, join, &op), GC_ERR_INVALID, "name");
    memset(name, 'x', GC_NAME_MAX + 1);
    check_error(gc_op_create(name, 0, NULL, join, &op), GC_ERR_INVALID, "name");
    check_error(gc_op_create("f", 2, NULL, join, &op), GC_ERR_INVALID, "flags");
    check_error(gc_op_create("f", 0, NULL, NULL, &op), GC_ERR_INVALID, "function");
    check_error(gc_op_create("f", 0, NULL, join, NULL), GC_ERR_INVALID, "place");
    gc_op_free(NULL);

    /* Other processes, of other versions too, compare this hash: it is XXH3's value for "a". */
    gc_reducer mine, sum, max;
    check_ok(gc_op_create("a", 0, NULL, join, &op));
    check_ok(gc_reducer_init(&mine, op, GC_FLOAT16));
    check(mine.name_hash == 0xe6c632b61e964e1f && mine.commutative && mine.partial_size == 2);
    assert_memory_equal(mine.name, (gc_name){"a"}, sizeof(gc_name));
    check_ok(gc_reducer_init(&sum, GC_SUM, GC_INT8));
    check_ok(gc_reducer_init(&max, GC_MAX, GC_INT8));
    check(sum.name_hash != max.name_hash);
    assert_memory_equal(sum.name, (gc_name){"sum"}, sizeof(gc_name));
    gc_op_free(op);
}

static void bfloat16_rounds_only_once(void **state)
{
    (void)state;
    uint16_t big = reference_narrow(GC_BFLOAT16, 256), one = reference_narrow(GC_BFLOAT16, 1), sum;
    gc_reducer reducer;
    check_ok(gc_reducer_init(&reducer, GC_SUM, GC_BFLOAT16));
    for (int position = 0; position < 5; position++) {
        const void *inputs[] = {&one, &one, &one, &one, &one};
        inputs[position] = &big;
        check_ok(gc_reducer_fold(&reducer, inputs, 5, &sum, NULL, 1, NULL));
        check(reference_widen(GC_BFLOAT16, sum) == 260);
    }
}

static void an_operation_applies_without_a_task(void **state)
{
    (void)state;
    float left[] = {1, 8}, right[] = {2, -4};
    check_ok(gc_op_apply(GC_AVG, GC_FLOAT32, left, right, right, 2));
    check(right[0] == 1.5F && right[1] == 2);
    check_ok(gc_op_apply(GC_MIN, GC_FLOAT32, left, right, left, 2));
    check(left[0] == 1 && left[1] == 2);
    check_ok(gc_op_apply(GC_SUM, GC_INT8, NULL, NULL, NULL, 0));
    check_error(gc_op_apply(GC_SUM, GC_INT8, left, NULL, left, 1), GC_ERR_INVALID, "buffers");
    check_error(gc_op_apply(GC_XOR, GC_FLOAT32, left, right, left, 2), GC_ERR_INVALID, "xor");
}

/* A process reads the setting once, so each value needs a new one. */
static void in_new_process(const char *setting, gc_status status, const char *name)
{
    pid_t child = fork();
    check(child >= 0);
    if (child == 0) {
        gc_reducer reducer;
        setenv("GC_KERNELS", setting, 1);
        for (int i = 0; i < 2; i++)
            if (gc_reducer_init(&reducer, GC_SUM, GC_INT8) != status)
                _exit(1);
        _exit(!strstr(status == GC_OK ? gc_kernels_name() : gc_last_error(), name));
    }
    int ending;
    check(waitpid(child, &ending, 0) == child && ending == 0);
}

static void the_setting_caps_the_width(void **state)
{
    (void)state;
    const char *widest = "portable", *capped = "portable";
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        widest = capped = "avx2";
    if (__builtin_cpu_supports("avx512bw"))
        widest = "avx512";
#endif
    in_new_process("", GC_OK, widest);
    in_new_process("avx512", GC_OK, widest);
    in_new_process("avx2", GC_OK, capped);
    in_new_process("portable", GC_OK, "portable");
    in_new_process("neon", GC_ERR_INVALID, "GC_KERNELS is \"neon\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_setting_caps_the_width), /* Before this process has read it. */
        cmocka_unit_test(types_have_names_and_sizes),
        cmocka_unit_test(senseless_pairs_are_refused),
        cmocka_unit_test(operations_are_known_by_name),
        cmocka_unit_test(bfloat16_rounds_only_once),
        cmocka_unit_test(a_users_function_follows_the_canonical_expression),
        cmocka_unit_test(two_inputs_take_one_call),
        cmocka_unit_test(an_operation_applies_without_a_task),
        cmocka_unit_test(a_failing_function_stops_the_fold),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
