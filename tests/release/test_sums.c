/*
 * Reductions keep the bits that a release gave. With the argument "record", this prints the lines
 * of sums.txt instead of comparing with them.
 */
#include "support/job.h"

#include <inttypes.h>
#include <stdio.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))

enum {
    /* Inputs repeat after this many elements, so one digest serves every count. */
    PERIOD = 251,
    /* Enough for several chunks within a host, and several parts between hosts. */
    LARGE = 600 * PERIOD
};

typedef struct layout {
    const char *hosts;
    gc_topology topology;
    int fanout;
    bool forces_algorithms;
} layout;

static const layout layouts[] = {{.hosts = "aa"},
                                 {.hosts = "aaa"},
                                 {.hosts = "aaaa"},
                                 {.hosts = "aaaaa", .forces_algorithms = true},
                                 {.hosts = "aaaaaaa"},
                                 {.hosts = "aaaaaaaa"},
                                 {.hosts = "aaaaaaaaaaa"},
                                 {.hosts = "abc", .forces_algorithms = true},
                                 {.hosts = "ababa"},
                                 {.hosts = "aaabbb"},
                                 {.hosts = "abbcacd", .forces_algorithms = true},
                                 {.hosts = "aaaaa", .topology = GC_TOPOLOGY_FLAT},
                                 {.hosts = "aaaaa", .topology = GC_TOPOLOGY_TREE, .fanout = 2},
                                 {.hosts = "abababa", .topology = GC_TOPOLOGY_TREE, .fanout = 3}};

typedef struct format {
    gc_type type;
    int exponent_bits, fraction_bits;
} format;

static const format formats[] = {
    {GC_FLOAT16, 5, 10}, {GC_BFLOAT16, 8, 7}, {GC_FLOAT32, 8, 23}, {GC_FLOAT64, 11, 52}};

static bool recording;
static char recorded[1 << 15];

static uint64_t scramble(uint64_t x)
{
    for (int round = 0; round < 3; round++)
        x = (x ^ x >> 29) * 0x9e3779b97f4a7c15 + 1;
    return x ^ x >> 32;
}

/*
 * At odd indices two ranks hold large values that cancel. What is left of the others then shows
 * the order, even after a wider sum has been rounded to 16 bits.
 */
static uint64_t input(const format *number, int rank, int size, size_t index)
{
    int first = (int)(scramble(index) % size), second = (int)(scramble(~index) % size);
    bool cancels = index % 2 && first != second && (rank == first || rank == second);
    uint64_t random = scramble(index * 64 + (cancels ? 63 : rank));
    uint64_t sign = cancels ? rank == first : random >> 63;
    uint64_t bias = (1U << (number->exponent_bits - 1)) - 1;
    uint64_t exponent = cancels ? bias + 15 : bias - 10 + (random >> 56 & 7);
    uint64_t fraction = random & (((uint64_t)1 << number->fraction_bits) - 1);
    return (sign << number->exponent_bits | exponent) << number->fraction_bits | fraction;
}

static void check_repeats(const char *got, size_t count, const char *period, size_t width)
{
    for (size_t at = 0; at < count; at += PERIOD)
        check(
            !memcmp(got + at * width, period, (count - at < PERIOD ? count - at : PERIOD) * width));
}

static void check_digest(const layout *shape, gc_group *group, gc_type type, const gc_op *op,
                         const char *result)
{
    uint64_t digest = 0;
    for (size_t i = 0; i < PERIOD * gc_type_size(type); i++)
        digest = scramble(digest + (uint8_t)result[i]);
    const char *topologies[] = {"auto", "flat", "tree"};
    char line[128];
    snprintf(line, sizeof line, "\n%s %s/%d %s %s %016" PRIx64, shape->hosts,
             topologies[shape->topology], shape->fanout, gc_type_name(type), gc_op_name(op),
             digest);
    if (recording && gc_group_rank(group) == 0)
        fputs(line, stdout);
    else if (!recording && !strstr(recorded, line))
        fail_msg("sums.txt has other bits than%s", line);
}

static void reduce(const layout *shape, gc_group *group, const format *number, const gc_op *op)
{
    int rank = gc_group_rank(group), size = gc_group_size(group);
    gc_type type = number->type;
    size_t width = gc_type_size(type), most = op == GC_SUM ? LARGE : PERIOD * size;
    char *send = malloc(most * width), *recv = malloc(most * width);
    _Alignas(double) char result[PERIOD * sizeof(double)];
    check(send && recv);
    for (size_t i = 0; i < PERIOD; i++)
        memcpy(send + i * width, &(uint64_t){input(number, rank, size, i)}, width);
    for (size_t at = PERIOD; at < most; at += PERIOD)
        memcpy(send + at * width, send, PERIOD * width);

    check_ok(gc_allreduce(group, send, result, PERIOD, type, op));
    check_digest(shape, group, type, op, result);

    const size_t counts[] = {4, most};
    for (size_t i = 0; i < LENGTH(counts); i++) {
        size_t count = counts[i], block = count / size / PERIOD * PERIOD;
        check_ok(gc_allreduce(group, send, memset(recv, 0, count * width), count, type, op));
        check_repeats(recv, count, result, width);
        check_ok(gc_reduce(group, send, memset(recv, 0, count * width), count, type, op, size - 1));
        check_repeats(recv, rank == size - 1 ? count : 0, result, width);
        check_ok(gc_reduce_scatter(group, send, memset(recv, 0, count * width), block, type, op));
        check_repeats(recv, block, result, width);
    }
    free(send);
    free(recv);
}

static gc_status add(const void *left, const void *right, void *out, size_t count, void *context)
{
    (void)context;
    for (size_t i = 0; i < count; i++)
        ((double *)out)[i] = ((const double *)left)[i] + ((const double *)right)[i];
    return GC_OK;
}

static void reduce_everything(gc_task *task, gc_group *group, void *context)
{
    const layout *shape = context;
    if (shape->topology != GC_TOPOLOGY_AUTO)
        check_ok(gc_task_group(task, "shaped", &group));
    const gc_op *ops[] = {GC_SUM, GC_AVG, GC_PROD};
    for (size_t f = 0; f < LENGTH(formats); f++)
        for (size_t o = 0; o < LENGTH(ops); o++)
            reduce(shape, group, &formats[f], ops[o]);

    for (unsigned flags = 0; flags <= GC_OP_NONCOMMUTATIVE; flags++) {
        gc_op *own;
        check_ok(gc_op_create(flags ? "noncommutative" : "commutative", flags, NULL, add, &own));
        reduce(shape, group, &formats[LENGTH(formats) - 1], own);
        gc_op_free(own);
    }
}

static void declare(gc_driver *driver, void *context)
{
    const layout *shape = context;
    gc_group_spec spec = {.struct_size = sizeof spec,
                          .name = "shaped",
                          .topology = shape->topology,
                          .fanout = shape->fanout};
    check_ok(gc_driver_add_group(driver, &spec));
}

static void run(const layout *shape, const char *transport, const char *algorithm)
{
    test_job_run(&(test_job){.size = (int)strlen(shape->hosts),
                             .hosts = shape->hosts,
                             .transport = transport,
                             .algorithm = algorithm,
                             .body = reduce_everything,
                             .declare = declare,
                             .context = (void *)shape});
}

static void every_layout_keeps_its_bits(void **state)
{
    (void)state;
    for (size_t i = 0; i < LENGTH(layouts); i++)
        run(&layouts[i], NULL, NULL);
}

static void every_algorithm_and_transport_keeps_them(void **state)
{
    (void)state;
    const char *algorithms[] = {"shared", "sliced", "doubling", "halving", "direct", "binomial"};
    for (size_t i = 0; i < LENGTH(layouts); i++) {
        if (!layouts[i].forces_algorithms)
            continue;
        bool one_host = !strchr(layouts[i].hosts, 'b');
        for (size_t a = one_host ? 0 : 2; a < LENGTH(algorithms); a++)
            run(&layouts[i], NULL, algorithms[a]);
        run(&layouts[i], "fabric", NULL);
    }
}

static int read_recorded(void **state)
{
    (void)state;
    FILE *file = fopen(RELEASED "/sums.txt", "r");
    check(file && fread(recorded, 1, sizeof recorded - 1, file) > 0 && feof(file));
    return fclose(file);
}

int main(int argc, char **argv)
{
    recording = argc > 1 && strcmp(argv[1], "record") == 0;
    if (recording) {
        printf("# Hosts, topology/fan-out, type, operation and digest, from groupcomm %s.",
               gc_version());
        every_layout_keeps_its_bits(NULL);
        puts("");
        return 0;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_layout_keeps_its_bits),
        cmocka_unit_test(every_algorithm_and_transport_keeps_them),
    };
    return cmocka_run_group_tests(tests, read_recorded, NULL);
}
