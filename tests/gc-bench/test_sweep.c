/* Runs gc-bench as a user does. */
#include "support/check.h"

#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <sys/wait.h>

#define QUICK "-n 2 -w 0"

static char output[1 << 14];

/* Runs a shell command into `output`, and returns its exit status. */
__attribute__((format(printf, 1, 2))) static int shell(const char *format, ...)
{
    char command[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(command, sizeof command, format, arguments);
    va_end(arguments);
    FILE *pipe = popen(command, "r");
    check(pipe);
    output[fread(output, 1, sizeof output - 1, pipe)] = '\0';
    int status = pclose(pipe);
    check(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static double number(const json_t *object, const char *key)
{
    check(json_is_number(json_object_get(object, key)));
    return json_number_value(json_object_get(object, key));
}

/* A number from one row of the report in `output`, or -1 after the last row. */
static double cell(size_t row, const char *key)
{
    json_t *report = json_loads(output, 0, NULL);
    check(report);
    json_t *results = json_object_get(report, "results");
    double value = row < json_array_size(results) ? number(json_array_get(results, row), key) : -1;
    json_decref(report);
    return value;
}

static void check_close(double got, double expected)
{
    check(fabs(got - expected) <= 1e-4 * expected);
}

static void every_collective_is_timed_and_right(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        int blocks;
        double bus_share;
    } operators[] = {{"allreduce", 1, 4.0 / 3}, {"broadcast", 1, 1},
                     {"reduce", 1, 1},          {"reduce-scatter", 3, 2.0 / 3},
                     {"allgather", 3, 2.0 / 3}, {"gather", 3, 2.0 / 3},
                     {"scatter", 3, 2.0 / 3},   {"alltoall", 3, 2.0 / 3}};
    for (size_t i = 0; i < sizeof operators / sizeof *operators; i++) {
        for (int in_place = 0; in_place < 2; in_place++) {
            check(
                shell("\"$GCRUN\" -n 3 \"$BENCH\" -O %s -r 1 -b 24 -e 300K -f 100 %s --json " QUICK,
                      operators[i].name, in_place ? "--in-place" : "") == 0);
            for (int row = 0, bytes = 24; row < 3; row++, bytes *= 100) {
                check(cell(row, "bytes") == bytes && cell(row, "wrong") == 0);
                check(cell(row, "count") * 4 * operators[i].blocks == bytes);
                check_close(cell(row, "algbw_gb_s"), bytes / cell(row, "time_us") / 1e3);
                check_close(cell(row, "busbw_gb_s"),
                            cell(row, "algbw_gb_s") * operators[i].bus_share);
            }
            check(cell(3, "bytes") == -1);
        }
    }
    check(shell("\"$GCRUN\" -n 2 \"$BENCH\" -O barrier --json " QUICK) == 0);
    check(cell(0, "bytes") == 0 && cell(0, "time_us") > 0 && cell(1, "bytes") == -1);
}

static void scans_are_timed_and_checked(void **state)
{
    (void)state;
    static const char *const scans[] = {"scan", "exclusive-scan"};
    static const char *const ways[] = {"", "--in-place", "-d int16 -o max"};
    for (size_t i = 0; i < sizeof scans / sizeof *scans; i++) {
        for (size_t way = 0; way < sizeof ways / sizeof *ways; way++) {
            check(shell("\"$GCRUN\" -n 3 \"$BENCH\" -O %s %s -b 24 -e 300K -f 10000 --json " QUICK,
                        scans[i], ways[way]) == 0);
            check(cell(1, "bytes") == 240000 && cell(0, "wrong") == 0 && cell(1, "wrong") == 0);
            check_close(cell(1, "busbw_gb_s"), cell(1, "algbw_gb_s"));
        }
        check(shell("FAULT=bit \"$GCRUN\" -n 2 \"$FAULTY_BENCH\" -O %s -b 8K -e 8K --json " QUICK
                    " 2>/dev/null",
                    scans[i]) == 1);
        check(cell(0, "wrong") == 1);
    }
}

static void mapped_buffers_are_shared_and_give_right_results(void **state)
{
    (void)state;
    static const char *const ways[] = {"", "--in-place", "-O alltoall"};
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
        check(shell("FAULT=private \"$GCRUN\" -n 2 \"$FAULTY_BENCH\" --mapped %s -e 1M -f 32 "
                    "--json " QUICK,
                    ways[i]) == 0);
        check(cell(3, "bytes") == 1 << 20 && strstr(output, "\"mapped\": true"));
    }
    check(shell("FAULT=private \"$FAULTY_BENCH\" -e 32 " QUICK " 2>&1") == 1);
    check(strstr(output, "a buffer is private"));
}

static void every_type_and_operation_is_right(void **state)
{
    (void)state;
    static const char *const pairs[][2] = {
        {"int8", "min"},    {"uint8", "max"},    {"int16", "prod"},   {"uint16", "and"},
        {"int32", "max"},   {"uint32", "or"},    {"int64", "sum"},    {"uint64", "xor"},
        {"float16", "avg"}, {"float16", "prod"}, {"bfloat16", "avg"}, {"bfloat16", "sum"},
        {"float32", "avg"}, {"float32", "min"},  {"float64", "avg"}};
    for (size_t i = 0; i < sizeof pairs / sizeof *pairs; i++) {
        check(shell("\"$GCRUN\" -n 3 \"$BENCH\" -d %s -o %s -b 9K -e 9K --json " QUICK, pairs[i][0],
                    pairs[i][1]) == 0);
        check(cell(0, "bytes") == 9 << 10 && cell(0, "wrong") == 0 && strstr(output, pairs[i][0]));
    }
}

static void the_table_has_one_row_for_each_count(void **state)
{
    (void)state;
    check(shell("\"$BENCH\" -b 0 -e 20 " QUICK
                " | awk '!/^#/ { printf \"%%s:%%s:%%s \", $1, $2, $6 }'") == 0);
    assert_string_equal(output, "0:0:0 4:1:0 8:2:0 16:4:0 ");
    check(shell("\"$BENCH\" -b 1m -e 1M --json " QUICK) == 0);
    check(cell(0, "bytes") == 1 << 20);
}

static void wrong_elements_are_counted_and_fail_the_run(void **state)
{
    (void)state;
    static const char *const operators[] = {"allreduce", "broadcast", "scatter", "alltoall"};
    for (size_t i = 0; i < sizeof operators / sizeof *operators; i++) {
        check(shell("FAULT=bit \"$GCRUN\" -n 2 \"$FAULTY_BENCH\" -O %s -b 8K -e 16K --json " QUICK
                    " 2>/dev/null",
                    operators[i]) == 1);
        check(cell(0, "wrong") == 1 && cell(1, "wrong") == 1);
    }
    /* Only inputs that change between samples can show this one. */
    check(shell("FAULT=stale \"$FAULTY_BENCH\" -b 4K -e 4K --json " QUICK " 2>/dev/null") == 1);
    check(cell(0, "wrong") > 900);
}

static void the_time_is_the_slowest_ranks(void **state)
{
    (void)state;
    check(shell("FAULT=slow \"$GCRUN\" -n 2 \"$FAULTY_BENCH\" -b 4K -e 4K --json " QUICK) == 0);
    check(cell(0, "time_us") >= 20000);
}

static void bad_options_are_refused_with_the_cause(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"-b 12Q", "such as 8, 64K"},
        {"-b 1KK", "such as 8, 64K"},
        {"-b -8", "such as 8, 64K"},
        {"-e 99999999999G", "no memory can hold"},
        {"-e 999999999G", "out of memory"},
        {"--mapped -e 999999999G", "memory"},
        {"--mapped --device gpu", "--mapped is host memory"},
        {"-b 2K -e 1K", "above --max-bytes"},
        {"-f 1", "--factor"},
        {"-n 0", "--iterations"},
        {"-O prefix", "alltoall, barrier"},
        {"-d float8", "bfloat16, float32"},
        {"-o mean", "avg, and"},
        {"-o xor", "cannot reduce float32"},
        {"-d int32 -o avg", "cannot reduce int32"},
        {"-O reduce -r 1", "--root is 1"},
        {"-e 32 >/dev/full", "cannot write"},
        {"--check-network >/dev/full", "cannot write"},
        {"-O reduce --check-network", "--operator cannot go with --check-network"},
        {"--timeout 1", "--timeout needs --check-network"},
        {"--check-network --timeout 0", "above 0 and up to 60"},
        {"--check-network --min-bandwidth 1G", "--min-bandwidth is \"1G\""},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        if (shell(
                "ASAN_OPTIONS=allocator_may_return_null=1 TSAN_OPTIONS=allocator_may_return_null=1 "
                "\"$BENCH\" 2>&1 %s",
                cases[i][0]) == 0 ||
            !strstr(output, cases[i][1]))
            fail_msg("gc-bench %s gave: %s", cases[i][0], output);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_collective_is_timed_and_right),
        cmocka_unit_test(scans_are_timed_and_checked),
        cmocka_unit_test(mapped_buffers_are_shared_and_give_right_results),
        cmocka_unit_test(every_type_and_operation_is_right),
        cmocka_unit_test(the_table_has_one_row_for_each_count),
        cmocka_unit_test(wrong_elements_are_counted_and_fail_the_run),
        cmocka_unit_test(the_time_is_the_slowest_ranks),
        cmocka_unit_test(bad_options_are_refused_with_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
