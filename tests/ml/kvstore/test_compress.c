/* The codes, bit for bit. */
#include "ml/kvstore/values/compress.h"
#include "support/check.h"

#include <gc/ml/math.h>

static void expect(int bits, const float *gradient, uint8_t code, const float *left,
                   float *residual)
{
    uint8_t word[4] = {1, 1, 1, 1};
    check_ok(
        gc_cpu_compress.compress(NULL, (gc_quantiser){bits, 0.5f}, 4, gradient, residual, word));
    assert_memory_equal(word, ((uint8_t[]){code, 0, 0, 0}), sizeof word);
    for (int i = 0; i < 4; i++)
        check(residual[i] == left[i]);
}

static void follows_the_worked_examples(void **state)
{
    (void)state;
    float two[4] = {0}, one[4] = {0}, gradient[] = {0.75f, -0.5f, 0.25f, -1.75f};
    expect(2, gradient, 0xe2, (float[]){0.25f, 0, 0.25f, -1.25f}, two);
    expect(2, gradient, 0xee, (float[]){0.5f, 0, 0, -2.5f}, two);
    expect(1, (float[]){2, 0.5f, -0.25f, 0.75f}, 0x90, (float[]){1, 1.5f, 0.75f, -0.25f}, one);
    expect(1, (float[4]){0}, 0xe0, (float[]){0, 0.5f, -0.25f, 0.75f}, one);
}

static void matches_the_definition_at_any_length(void **state)
{
    (void)state;
    static float gradient[2100], residual[2100], out[2100];
    static uint8_t codes[600];
    for (size_t count = 1; count < 2100; count += count < 70 ? 1 : 53) {
        for (int bits = 1; bits <= 2; bits++) {
            gc_quantiser quantiser = {bits, 0.75f};
            for (size_t i = 0; i < count; i++) {
                gradient[i] = (float)((i * i + count) % 13) / 4 - 1.5f;
                residual[i] = 0.25f;
                out[i] = 8;
            }
            check_ok(gc_cpu_compress.compress(NULL, quantiser, count, gradient, residual, codes));
            check_ok(gc_cpu_compress.decompress(NULL, quantiser, count, codes, count % 2, out));
            for (size_t i = 0; i < count; i++) {
                float r = gradient[i] + 0.25f;
                float q = bits == 1 ? (r > 0.75f ? 1 : -1) : 0.75f * ((r >= 0.75f) - (r <= -0.75f));
                check(out[i] == q + 8 * (count % 2) && residual[i] == r - q);
            }
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(follows_the_worked_examples),
                                       cmocka_unit_test(matches_the_definition_at_any_length)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
