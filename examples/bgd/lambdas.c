#include "bgd.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static size_t parse_list(const char *text, char separator, double *numbers)
{
    for (size_t count = 0; count < MOST_LAMBDAS;) {
        char *end;
        double value = numbers[count++] = strtod(text, &end);
        if (end == text || !(value >= 0 && isfinite(value)))
            return 0;
        if (*end != separator)
            return *end ? 0 : count;
        text = end + 1;
    }
    return 0;
}

static size_t parse_range(const char *text, double *lambdas)
{
    if (parse_list(text, ':', lambdas) != 3)
        return 0;
    double first = lambdas[0], last = lambdas[1], count = lambdas[2];
    if (first == 0 || last == 0 || count < 2 || count > MOST_LAMBDAS || count != floor(count))
        return 0;
    /* To six digits, so that every task gets the same, and the report gives them exactly. */
    for (size_t i = 0; i < (size_t)count; i++) {
        char digits[32];
        double along = (double)i / (count - 1);
        strfromd(digits, sizeof digits, "%.6g", exp((1 - along) * log(first) + along * log(last)));
        lambdas[i] = strtod(digits, NULL);
    }
    return (size_t)count;
}

static int compare_descending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a < b) - (a > b);
}

size_t parse_lambdas(const char *text, double lambdas[MOST_LAMBDAS])
{
    size_t count = strchr(text, ':') ? parse_range(text, lambdas) : parse_list(text, ',', lambdas);
    qsort(lambdas, count, sizeof *lambdas, compare_descending);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (kept == 0 || lambdas[i] != lambdas[kept - 1])
            lambdas[kept++] = lambdas[i];
    return kept;
}
