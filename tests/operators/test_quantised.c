/* The quantised allreduce keeps what docs/api.md promises. */
#include "operators/payload.h"
#include "operators/sweep.h"

#include "base/hash.h"
#include "reduce/float_mode.h"

#include <fenv.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    BLOCK = 256,
    MOST_RANKS = 7,
    /* With a short last block, and more parts than the executor has lanes if ranks share hosts. */
    LARGE = 600001
};

typedef enum flavour {
    ORDINARY,
    ZEROS,
    DENORMAL,
    ENORMOUS,
    ANY_EXPONENT,
    OUTLIERS,
    HALF_STEPS, /* The worst case: every rank's values lie just short of a tie. */
    FLAVOURS
} flavour;

static float draw_value(flavour kind, uint64_t bits, size_t index)
{
    float unit = (float)(int32_t)bits * 0x1p-31F;
    uint32_t more = bits >> 32;
    switch (kind) {
    case ZEROS:
        return unit * 0;
    case DENORMAL:
        return (float)(int)(unit * 300) * FLT_TRUE_MIN;
    case ENORMOUS:
        return unit * (FLT_MAX / (MOST_RANKS + 1));
    case ANY_EXPONENT:
        return ldexpf(unit, (int)(more % 270) - 150);
    case OUTLIERS:
        return more % 100 ? unit : unit * 1e4F;
    case HALF_STEPS:
        return index % BLOCK ? (float)(more % 3) + 0.499F : 126;
    default:
        return unit;
    }
}

static void draw_input(uint64_t seed, int rank, size_t count, float *input)
{
    flavour kind = ORDINARY;
    for (size_t i = 0; i < count; i++) {
        if (i % BLOCK == 0)
            kind = test_draw(seed, MOST_RANKS, i) % FLAVOURS;
        input[i] = draw_value(kind, test_draw(seed, rank, i), i);
    }
}

static float *new_floats(size_t count)
{
    float *floats = calloc(count + 1, sizeof *floats);
    check(floats);
    return floats;
}

static uint64_t check_same_everywhere(gc_group *group, const float *result, size_t count)
{
    uint64_t own = gc_hash(result, count * sizeof *result, 0), highest;
    check_ok(gc_allreduce(group, &own, &highest, 1, GC_UINT64, GC_MAX));
    check(own == highest);
    return own;
}

typedef struct trial {
    size_t count;
    const gc_op *op;
    bool in_place;
    float *input, *residual; /* The second may be NULL. */
} trial;

/* Of the worst element, and 0 if none was checked. */
static double worst_share_of_bound;

/* `exact` and `held` are the sums of what went in and of the new residuals; `largest` is S. */
static void check_block(const trial *given, int ranks, const float *result, const double *exact,
                        const double *held, double largest, size_t count)
{
    double largest_sum = 0, rounding = ranks * (largest * 0x1p-22 + 0x1p-148);
    for (size_t i = 0; i < count; i++)
        largest_sum = fmax(largest_sum, fabs(exact[i]));
    double bound = (largest + largest_sum) / 250 + rounding;
    for (size_t i = 0; i < count; i++) {
        double error = exact[i] - (double)result[i] * (given->op == GC_AVG ? ranks : 1);
        check(fabs(error) <= bound && (largest > 0 || error == 0));
        check(!given->residual || fabs(error - held[i]) <= rounding);
        worst_share_of_bound = fmax(worst_share_of_bound, fabs(error) / bound);
    }
}

/* Runs it, checks it against exact sums, and returns a hash of the result. */
static uint64_t run_trial(gc_group *group, const trial *given)
{
    size_t count = given->count, blocks = (count + BLOCK - 1) / BLOCK;
    double *exact = calloc(2 * count + blocks + 1, sizeof *exact);
    check(exact);
    double *held = exact + count, *largest = held + count;
    for (size_t i = 0; i < count; i++) {
        exact[i] = (double)given->input[i] + (given->residual ? given->residual[i] : 0);
        largest[i / BLOCK] = fmax(largest[i / BLOCK], fabs(exact[i]));
    }
    float *result = memcpy(new_floats(count), given->input, count * sizeof *result);
    check_ok(gc_quantised_allreduce(group, given->in_place ? result : given->input, result, count,
                                    given->op, given->residual));
    for (size_t i = 0; given->residual && i < count; i++)
        held[i] = given->residual[i];
    check_ok(gc_allreduce(group, exact, exact, 2 * count + blocks, GC_FLOAT64, GC_SUM));
    for (size_t first = 0; first < count; first += BLOCK)
        check_block(given, gc_group_size(group), result + first, exact + first, held + first,
                    largest[first / BLOCK], gc_least(BLOCK, count - first));
    uint64_t hash = check_same_everywhere(group, result, count);
    free(result);
    free(exact);
    return hash;
}

static void run_drawn_trials(gc_task *task, gc_group *world, void *context)
{
    (void)task;
    const test_job *job = context;
    const size_t counts[] = {0, 1, 7, BLOCK - 1, BLOCK, BLOCK + 1, 1024, LARGE};
    const uint64_t fixed = sizeof counts / sizeof *counts, all = test_is_exhaustive() ? 2000 : 24;
    for (uint64_t turn = 0; turn < all; turn++) {
        uint64_t seed = test_draw(turn, job->size, 0);
        size_t count = turn < fixed ? counts[turn] : (seed >> 8) % (turn % 50 ? 6000 : LARGE);
        bool feeds_back = seed & 4 || count == LARGE;
        trial drawn = {count, seed & 1 ? GC_AVG : GC_SUM, seed & 2, new_floats(count),
                       feeds_back ? new_floats(count) : NULL};
        for (int call = 0; call < (count < LARGE || test_is_exhaustive() ? 3 : 1); call++) {
            draw_input(seed + (call + 1) / 2, gc_group_rank(world), count, drawn.input);
            run_trial(world, &drawn);
        }
        free(drawn.input);
        free(drawn.residual);
    }
    check(worst_share_of_bound > 0.3); /* Or else the bound would say little. */
}

static void run_on(const char *hosts, const char *transport,
                   void (*body)(gc_task *, gc_group *, void *))
{
    test_run_described((test_job){
        .size = (int)strlen(hosts), .body = body, .hosts = hosts, .transport = transport});
}

static void errors_are_bounded_and_carried_over(void **state)
{
    (void)state;
    run_on("aa", NULL, run_drawn_trials);
    run_on(test_is_exhaustive() ? "abcde" : "abc", NULL, run_drawn_trials);
    run_on(test_is_exhaustive() ? "abacaab" : "abaa", NULL, run_drawn_trials);
}

/* Rounds upwards and, where it can, flushes denormals to zero. */
static void enter_odd_mode(void)
{
    fesetround(FE_UPWARD);
#if defined(__x86_64__)
    gc_float_mode_set(gc_float_mode_get() | 0x8040);
#elif defined(__aarch64__)
    gc_float_mode_set(gc_float_mode_get() | 1 << 24);
#endif
}

static void hash_three_calls(gc_task *task, gc_group *world, void *context)
{
    (void)task;
    enum {
        COUNT = 40 * BLOCK + 3
    };
    static float input[COUNT], residual[COUNT];
    /* One byte in, since buffers need no alignment. */
    static char bytes[1 + sizeof input];
    uint64_t hash = 0;
    for (int call = 0; call < 3; call++) {
        draw_input(call, gc_group_rank(world), COUNT, input);
        if (call == 2)
            input[5] = gc_group_rank(world) % 2 ? INFINITY : -INFINITY;
        if (((const test_job *)context)->transport)
            enter_odd_mode();
        gc_float_mode mode = gc_float_mode_get();
        check_ok(gc_run(world, &(gc_collective){.struct_size = sizeof(gc_collective),
                                                .kind = GC_QUANTISED_ALLREDUCE,
                                                .send = input,
                                                .recv = bytes + 1,
                                                .count = COUNT,
                                                .type = GC_FLOAT32,
                                                .op = call ? GC_AVG : GC_SUM,
                                                .residual = residual}));
        check(gc_float_mode_get() == mode);
        gc_float_mode_set(GC_FLOAT_MODE_STANDARD);
        hash = gc_hash(bytes, sizeof bytes, hash);
    }
    if (hash != 0xd6f9996368747ec1)
        fail_msg("the results hash to %#" PRIx64, hash);
}

/* CI runs this on aarch64 too. */
static void bits_depend_on_no_cpu_mode_or_transport(void **state)
{
    (void)state;
    run_on("abacb", NULL, hash_three_calls);
    setenv("GC_KERNELS", "portable", 1);
    run_on("abacb", "fabric", hash_three_calls);
    unsetenv("GC_KERNELS");
}

static void sum_special_values(gc_task *task, gc_group *world, void *context)
{
    (void)task, (void)context;
    enum {
        COUNT = 3 * BLOCK + 9
    };
    int rank = gc_group_rank(world), size = gc_group_size(world);
    for (int culprit = 0; culprit < size; culprit++) {
        float values[COUNT], exact[COUNT], residual[COUNT] = {0};
        for (size_t i = 0; i < COUNT; i++)
            values[i] = draw_value(ORDINARY, test_draw(culprit, rank, i), i);
        for (size_t first = 0; first < COUNT; first += BLOCK) {
            values[first + 1] = rank == culprit ? INFINITY : 1;
            values[first + 2] = rank == culprit ? -INFINITY : 1;
            values[first + 3] = rank == culprit ? NAN : 1;
            values[first + 4] = rank == culprit ? INFINITY : -INFINITY;
        }
        check_ok(gc_allreduce(world, values, exact, COUNT, GC_FLOAT32, GC_AVG));
        check_ok(gc_quantised_allreduce(world, values, values, COUNT, GC_AVG, residual));
        check_same_everywhere(world, values, COUNT);
        for (size_t i = 0; i < COUNT; i++) {
            check(isnan(exact[i]) ? isnan(values[i])
                                  : values[i] == exact[i] || fabsf(values[i] - exact[i]) < 0.009F);
            check(residual[i] == 0);
        }

        float largest = rank == culprit ? FLT_MAX : 0, poison = rank == culprit ? NAN : 0;
        check_ok(gc_quantised_allreduce(world, &largest, values, 1, GC_SUM, &poison));
        check(isnan(values[0]) && poison == 0);
        check_ok(gc_quantised_allreduce(world, &largest, values, 1, GC_SUM, &poison));
        check(values[0] == FLT_MAX);
        check_ok(gc_quantised_allreduce(world, &(float){FLT_MAX}, values, 1, GC_SUM, NULL));
        check(values[0] == INFINITY);
    }
}

static void infinities_and_nans_reach_every_rank_once(void **state)
{
    (void)state;
    run_on("abac", NULL, sum_special_values);
}

static void call_wrongly(gc_task *task, gc_group *world, void *context)
{
    (void)task, (void)context;
    bool first = gc_group_rank(world) == 0;
    float values[2 * BLOCK] = {0}, *spare = values + BLOCK;
    for (size_t count = test_is_exhaustive() ? 0 : BLOCK; count <= BLOCK; count += BLOCK) {
        check_error(first ? gc_allreduce(world, values, values, count, GC_FLOAT32, GC_SUM)
                          : gc_quantised_allreduce(world, values, values, count, GC_SUM, spare),
                    GC_ERR_MISMATCH, "rank 0 has allreduce, but rank 1 has quantised allreduce");
        check_ok(gc_group_update(world, NULL));
    }
    /* As many bytes would travel. */
    check_error(gc_quantised_allreduce(world, values, values, 8 + first, GC_SUM, spare),
                GC_ERR_MISMATCH, "rank 0 has count 9, but rank 1 has count 8");
    check_ok(gc_group_update(world, NULL));

    /* A group of one is not revoked by a bad argument. */
    gc_group *alone;
    check_ok(gc_group_split(world, gc_group_rank(world), &alone));
    check_error(gc_quantised_allreduce(alone, values, values, 8, GC_MAX, NULL), GC_ERR_INVALID,
                "not \"max\"");
    check_error(gc_quantised_allreduce(alone, values, spare, 8, GC_SUM, values + 7), GC_ERR_INVALID,
                "residual overlaps");
    check_error(gc_quantised_allreduce(alone, values, spare, 8, GC_SUM, spare - 7), GC_ERR_INVALID,
                "residual overlaps");
    gc_collective sum = {.struct_size = sizeof sum,
                         .kind = GC_QUANTISED_ALLREDUCE,
                         .type = GC_FLOAT64,
                         .op = GC_SUM};
    check_error(gc_run(alone, &sum), GC_ERR_INVALID, "float32 elements, not float64");
    sum.memory = GC_MEMORY_CUDA;
    check_error(gc_run(alone, &sum), GC_ERR_UNSUPPORTED, "needs host memory");

    float input[] = {1, 1e-5F}, residual[] = {2, 3};
    check_ok(gc_quantised_allreduce(alone, input, values, 2, GC_AVG, residual));
    check(values[0] == input[0] && values[1] == input[1] && residual[0] == 2 && residual[1] == 3);
    check_ok(gc_group_free(alone));
}

static void wrong_calls_are_named(void **state)
{
    (void)state;
    run_on("aa", NULL, call_wrongly);
}

static void die(int number)
{
    (void)number;
    raise(SIGKILL);
}

/* The last rank dies on reading the end of its input, when all have finished the first parts. */
static void lose_a_rank_late(gc_task *task, gc_group *world, void *context)
{
    (void)task, (void)context;
    size_t size = LARGE * sizeof(float), page = sysconf(_SC_PAGESIZE);
    float *input = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    check(input != MAP_FAILED);
    trial step = {LARGE, GC_SUM, true, input, new_floats(LARGE)};
    int rank = gc_group_rank(world);
    draw_input(1, rank, LARGE, input);
    check_ok(gc_quantised_allreduce(world, input, input, LARGE, GC_SUM, step.residual));
    float *before = memcpy(new_floats(LARGE), step.residual, size);
    check_ok(gc_barrier(world));

    draw_input(2, rank, LARGE, input);
    if (rank == gc_group_size(world) - 1) {
        signal(SIGSEGV, die);
        check(mprotect((char *)input + size / page * page, page, PROT_NONE) == 0);
    }
    check(gc_quantised_allreduce(world, input, input, LARGE, GC_SUM, step.residual) ==
          GC_ERR_MEMBERSHIP);
    check(gc_hash(before, size, 0) == gc_hash(step.residual, size, 0));

    check_ok(gc_group_update(world, NULL));
    draw_input(2, rank, LARGE, input);
    run_trial(world, &step);
    free(before);
    free(step.residual);
}

static void a_failed_call_leaves_the_residual(void **state)
{
    (void)state;
    test_run_described((test_job){
        .size = 4, .body = lose_a_rank_late, .hosts = "abac", .elastic = true, .deaths = 1});
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(errors_are_bounded_and_carried_over),
                                       cmocka_unit_test(bits_depend_on_no_cpu_mode_or_transport),
                                       cmocka_unit_test(infinities_and_nans_reach_every_rank_once),
                                       cmocka_unit_test(wrong_calls_are_named),
                                       cmocka_unit_test(a_failed_call_leaves_the_residual)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
