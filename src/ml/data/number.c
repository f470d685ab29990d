#include "ml/data/number.h"

#include "base/error.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

locale_t gc_plain_locale(void)
{
    /* For "C", glibc and musl return a static object: no failure, and nothing to free. */
    return newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

/*
 * The 17 digits that scripts print fit a long double, as do their powers of ten. Rounding its
 * result again is right unless that lies just half way between two doubles.
 */
static bool scale_exactly(uint64_t digits, int64_t exponent, double *value)
{
    static const long double tens[] = {1e0L,  1e1L,  1e2L,  1e3L,  1e4L,  1e5L,  1e6L,
                                       1e7L,  1e8L,  1e9L,  1e10L, 1e11L, 1e12L, 1e13L,
                                       1e14L, 1e15L, 1e16L, 1e17L, 1e18L, 1e19L, 1e20L,
                                       1e21L, 1e22L, 1e23L, 1e24L, 1e25L, 1e26L, 1e27L};
    if (LDBL_MANT_DIG < 64 || exponent < -27 || exponent > 27)
        return false;
    long double wide = exponent < 0 ? digits / tens[-exponent] : digits * tens[exponent];
    *value = (double)wide;
    long double mirrored = wide + (wide - *value);
    return mirrored == wide || (double)mirrored != mirrored;
}

const char *gc_parse_any_number(const char *text, double *value)
{
    const char *start = text + (*text == '-' || *text == '+');
    uint64_t digits = 0;
    const char *end = gc_parse_digits(start, &digits);
    int64_t count = end - start, exponent = 0;
    if (*end == '.') {
        const char *fraction = end + 1;
        end = gc_parse_digits(fraction, &digits);
        exponent = fraction - end;
        count -= exponent;
    }
    if (count == 0)
        return NULL;
    for (; *start == '0' || *start == '.'; start++)
        count -= *start == '0';
    bool fits = count <= 19;

    if (*end == 'e' || *end == 'E') {
        const char *sign = end + 1, *first = sign + (*sign == '-' || *sign == '+');
        uint64_t power = 0;
        end = gc_parse_digits(first, &power);
        if (end == first)
            return NULL;
        fits = fits && end - first <= 4;
        if (fits)
            exponent += *sign == '-' ? -(int64_t)power : (int64_t)power;
    }
    if (fits && scale_exactly(digits, exponent, value))
        *value = *text == '-' ? -*value : *value;
    else
        *value = strtod_l(text, NULL, gc_plain_locale());
    return isfinite(*value) ? end : NULL;
}

gc_excerpt gc_excerpt_of(const char *start, const char *end)
{
    gc_excerpt excerpt = {{0}};
    size_t length = end - start, room = sizeof excerpt.text - sizeof "...";
    for (size_t i = 0; i < length && i < room; i++)
        excerpt.text[i] = start[i] >= ' ' && start[i] <= '~' ? start[i] : '?';
    if (length > room)
        memcpy(excerpt.text + room, "...", sizeof "...");
    return excerpt;
}

gc_status gc_fail_number(const char *what, const char *start, const char *end)
{
    if (start == end)
        return gc_fail(GC_ERR_FORMAT, "%s is missing", what);
    gc_excerpt excerpt = gc_excerpt_of(start, end);
    char *stop;
    double value = strtod_l(excerpt.text, &stop, gc_plain_locale());
    const char *cause = "is not a number";
    if (!isfinite(value) && *stop == '\0')
        cause = "is not a finite number";
    else if (end - start >= 3 && memcmp(start, "\xe2\x88\x92", 3) == 0)
        cause = "starts with a typographic minus sign; write it as -";
    else if (stop > excerpt.text && *stop == ',')
        cause = "has a comma; write numbers with a decimal point only";
    return gc_fail(GC_ERR_FORMAT, "%s, \"%s\", %s", what, excerpt.text, cause);
}
