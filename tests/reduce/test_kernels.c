/* Every kernel set against the reference, bit for bit. */
#include "support/check.h"

#include "base/hash.h"
#include "reduce/float_mode.h"
#include "reduce/kernels.h"
#include "reduce/reducer.h"
#include "reduce/reference.h"

#include <fenv.h>
#include <inttypes.h>
#include <math.h>

#ifdef __x86_64__
#include <pmmintrin.h>
#endif

extern const gc_kernel_set test_kernels_wide;

enum {
    GUARD = 0xa5
};

/* Of every fold's result, for comparing processors. */
static uint64_t digest;

/* A reducer that uses a chosen set. */
typedef struct subject {
    gc_type type;
    gc_reducer reducer;
    gc_kernels kernels;
} subject;

static bool bind_subject(subject *tested, const char *width, gc_type type, const gc_op *op)
{
    const gc_kernel_set *set = &test_kernels_wide;
    /* First, so that the library's own choice is never a forced one. */
    if (gc_reducer_init(&tested->reducer, op, type) != GC_OK)
        return false;
    if (strcmp(width, "wide") != 0) {
        const char *chosen;
        setenv("GC_KERNELS", width, 1);
        check_ok(gc_kernel_set_choose(&set, &chosen));
        if (strcmp(chosen, width) != 0)
            skip();
    }
    tested->type = type;
    tested->kernels = gc_kernel_set_bind(set, type, (gc_builtin)(uintptr_t)op);
    tested->reducer.kernels = &tested->kernels;
    return true;
}

/* At an odd address, and ending where the sanitizer's guard begins. */
static char *allocate_unaligned(size_t bytes)
{
    char *memory = malloc(bytes + 1);
    check(memory);
    memset(memory, GUARD, bytes + 1);
    return memory + 1;
}

static void free_unaligned(const void *memory)
{
    check(((const unsigned char *)memory)[-1] == GUARD);
    free((char *)memory - 1);
}

static void put_float(gc_type type, double value, char *at)
{
    float single = (float)value;
    uint16_t half = type <= GC_BFLOAT16 ? reference_narrow(type, single) : 0;
    const void *sources[] = {[2] = &half, [4] = &single, [8] = &value};
    memcpy(at, sources[gc_type_size(type)], gc_type_size(type));
}

/* Columns take turns: any bits at all, awkward values, and ordinary ones whose order matters. */
static void fill(gc_type type, char *input, size_t count)
{
    static const double awkward[] = {0.0,      -0.0,      0.0,     -0.0,     1,       -1,
                                     INFINITY, -INFINITY, NAN,     -NAN,     0x1p-24, 65504,
                                     0x1p-133, -0x1p-149, 0x1p127, 0x1p-1074};
    size_t size = gc_type_size(type);
    for (size_t i = 0; i < count; i++) {
        char *at = input + i * size;
        if (type <= GC_UINT64 || i % 5 == 0) {
            uint64_t bits = (uint64_t)mrand48() << 32;
            bits ^= (uint64_t)mrand48();
            bits |= i % 2; /* Long products of odd numbers are not zero. */
            memcpy(at, &bits, size);
        } else if (i % 5 == 1) {
            put_float(type, awkward[lrand48() % (sizeof awkward / sizeof *awkward)], at);
        } else if (i % 5 == 2) {
            put_float(type, awkward[lrand48() % 2], at);
        } else {
            int exponent = (int)(lrand48() % 8);
            put_float(type, ldexp(drand48() - 0.4, exponent), at);
        }
    }
}

static char *evaluate_in_stages(const gc_reducer *reducer, const void *const *inputs,
                                int input_count, size_t count)
{
    if (input_count == 1) {
        char *partial = allocate_unaligned(count * reducer->partial_size);
        gc_reducer_widen(reducer, inputs[0], partial, count);
        return partial;
    }
    int split = 1 << ilogb(input_count - 1);
    char *left = evaluate_in_stages(reducer, inputs, split, count);
    char *right = evaluate_in_stages(reducer, inputs + split, input_count - split, count);
    bool into_left = input_count % 2;
    check_ok(gc_reducer_combine(reducer, left, right, into_left ? left : right, count));
    free_unaligned(into_left ? right : left);
    return into_left ? left : right;
}

static void check_same(const subject *tested, const char *how, int input_count, size_t count,
                       const char *got, const char *expected)
{
    size_t size = tested->reducer.element_size;
    for (size_t i = 0; i < count; i++)
        if (memcmp(got + i * size, expected + i * size, size) != 0)
            fail_msg("%s of %d %s inputs, %s: element %zu of %zu is wrong", tested->reducer.name,
                     input_count, gc_type_name(tested->type), how, i, count);
}

static gc_float_mode enter_odd_mode(void)
{
    fesetround(FE_UPWARD);
#if defined(__x86_64__)
    _mm_setcsr((_mm_getcsr() | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON) & ~_MM_MASK_INVALID);
#elif defined(__aarch64__)
    /* Flush fp16 and the wider types to zero, give default NaNs, and use Arm's other fp16. */
    gc_float_mode_set(gc_float_mode_get() | 1 << 19 | 1 << 24 | 1 << 25 | 1 << 26);
#endif
    return gc_float_mode_get();
}

static void leave_odd_mode(gc_float_mode entered)
{
    gc_float_mode mode = gc_float_mode_get();
    fesetenv(FE_DFL_ENV);
    gc_float_mode_set(GC_FLOAT_MODE_STANDARD);
    check(mode == entered && mode != GC_FLOAT_MODE_STANDARD);
}

static void check_fold(const subject *tested, int input_count, size_t count, bool odd_mode)
{
    const gc_reducer *reducer = &tested->reducer;
    size_t bytes = count * reducer->element_size;
    const void **inputs = calloc(input_count, sizeof *inputs);
    check(inputs);
    for (int i = 0; i < input_count; i++) {
        char *input = allocate_unaligned(bytes);
        fill(tested->type, input, count);
        inputs[i] = input;
    }
    char *expected = allocate_unaligned(bytes), *out = allocate_unaligned(bytes);
    char *copy = allocate_unaligned(bytes), *finished = allocate_unaligned(bytes);
    char *in_place = (char *)inputs[lrand48() % input_count];
    size_t scratch_bytes = gc_reducer_fold_scratch(reducer, input_count);
    void *scratch = scratch_bytes ? malloc(scratch_bytes) : NULL;
    reference_fold(tested->type, reducer->op, inputs, input_count, expected, count);

    gc_float_mode entered = odd_mode ? enter_odd_mode() : GC_FLOAT_MODE_STANDARD;
    char *partial = evaluate_in_stages(reducer, inputs, input_count, count);
    if (reducer->finishes)
        gc_reducer_finish(reducer, partial, finished, count, input_count);
    check_ok(gc_reducer_fold(reducer, inputs, input_count, out, NULL, count, scratch));
    check_ok(gc_reducer_fold(reducer, inputs, input_count, in_place, copy, count, scratch));
    if (odd_mode)
        leave_odd_mode(entered);

    digest = gc_hash(out, bytes, digest);
    check_same(tested, "fused", input_count, count, out, expected);
    check_same(tested, "in place", input_count, count, in_place, expected);
    check_same(tested, "copied", input_count, count, copy, expected);
    check_same(tested, "staged", input_count, count, reducer->finishes ? finished : partial,
               expected);

    for (int i = 0; i < input_count; i++)
        free_unaligned(inputs[i]);
    const char *buffers[] = {expected, out, copy, finished, partial};
    for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++)
        free_unaligned(buffers[i]);
    free(scratch);
    free(inputs);
}

static void every_pair_matches_the_reference(void **width)
{
    srand48(1);
    int pairs = 0;
    for (gc_type type = GC_INT8; type <= GC_FLOAT64; type++) {
        for (uintptr_t op = GC_BUILTIN_SUM; op < GC_BUILTIN_END; op++) {
            subject tested;
            if (!bind_subject(&tested, *width, type, (const gc_op *)op))
                continue;
            pairs++;
            size_t size = gc_type_size(type);
            for (size_t count = 0; count <= 72 / size; count++)
                check_fold(&tested, 2 + count % 3, count, false);
            for (int input_count = 2; input_count <= 18; input_count++)
                check_fold(&tested, input_count, 256 / size + lrand48() % (64 / size), false);
            check_fold(&tested, 9, 4200 / size, false);
        }
    }
    check(pairs == 8 * 7 + 4 * 5);
}

static void thousands_of_inputs_keep_the_order(void **width)
{
    static const int input_counts[] = {63, 64, 65, 73, 511, 512, 513, 4099};
    srand48(2);
    for (gc_type type = GC_UINT64; type <= GC_FLOAT64; type++) {
        subject tested;
        check(bind_subject(&tested, *width, type, type == GC_UINT64 ? GC_SUM : GC_AVG));
        for (size_t i = 0; i < sizeof input_counts / sizeof *input_counts; i++)
            check_fold(&tested, input_counts[i], 19, false);
    }
}

static void the_callers_float_mode_changes_nothing(void **width)
{
    srand48(3);
    for (gc_type type = GC_FLOAT16; type <= GC_FLOAT64; type++) {
        for (uintptr_t op = GC_BUILTIN_SUM; op <= GC_BUILTIN_AVG; op++) {
            subject tested;
            check(bind_subject(&tested, *width, type, (const gc_op *)op));
            check_fold(&tested, 3, 501, true);
            check_fold(&tested, 10, 101, true);
        }
    }
}

/* Every 16-bit value, the tie above it, and that tie's two neighbours. */
static void conversions_are_exact_and_round_to_even(void **width)
{
    for (gc_type type = GC_FLOAT16; type <= GC_BFLOAT16; type++) {
        subject tested;
        check(bind_subject(&tested, *width, type, GC_SUM));
        for (unsigned bits = 0; bits <= UINT16_MAX; bits++) {
            float value = reference_widen(type, bits), widened;
            gc_reducer_widen(&tested.reducer, &(uint16_t){bits}, &widened, 1);
            check(isnan(value) ? isnan(widened)
                               : widened == value && !signbit(widened) == !signbit(value));

            double next = reference_widen(type, bits + 1);
            if (isinf(next))
                next = 2.0 * value - reference_widen(type, bits - 1);
            float tie = (float)((value + next) / 2);
            float partial[] = {value, nextafterf(tie, 0), tie, nextafterf(tie, tie * INFINITY)};
            uint16_t out[4];
            gc_reducer_finish(&tested.reducer, partial, out, 4, 1);
            if (isfinite(value))
                check(out[0] == bits && out[1] == bits && out[2] == bits + bits % 2 &&
                      out[3] == bits + 1);
            else
                check(out[0] == reference_narrow(type, value));
        }
    }
}

#define AT_WIDTH(test, width)                                                                      \
    {                                                                                              \
        .name = #test ", " width, .test_func = (test), .initial_state = (width)                    \
    }
#define AT_EVERY_WIDTH(test)                                                                       \
    AT_WIDTH(test, "portable"), AT_WIDTH(test, "avx2"), AT_WIDTH(test, "avx512"),                  \
        AT_WIDTH(test, "wide")

/* An argument is a pattern for the tests to run. */
int main(int argc, char **argv)
{
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    const struct CMUnitTest tests[] = {
        AT_EVERY_WIDTH(every_pair_matches_the_reference),
        AT_EVERY_WIDTH(thousands_of_inputs_keep_the_order),
        AT_EVERY_WIDTH(the_callers_float_mode_changes_nothing),
        AT_EVERY_WIDTH(conversions_are_exact_and_round_to_even),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    print_message("digest %016" PRIx64 "\n", digest);
    return failures;
}
