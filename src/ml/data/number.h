/* Decimal numbers, correctly rounded and whatever the locale. */
#ifndef GC_ML_DATA_NUMBER_H
#define GC_ML_DATA_NUMBER_H

#include <gc/status.h>

#include <locale.h>

locale_t gc_plain_locale(void);

/* The slow path, for any finite number. */
const char *gc_parse_any_number(const char *text, double *value);

/* Appends the digits at `text` to `number`, which wraps, and returns their end. */
static inline const char *gc_parse_digits(const char *text, uint64_t *number)
{
    uint64_t sum = *number;
    for (unsigned digit; (digit = (unsigned char)*text - (unsigned)'0') < 10; text++)
        sum = sum * 10 + digit;
    *number = sum;
    return text;
}

/*
 * Returns the end of the finite number at `text`, or NULL if there is none. strtod() would take
 * most of a file's loading time. Up to 15 digits and their power of ten are exact as doubles, so
 * one division rounds correctly.
 */
static inline const char *gc_parse_number(const char *text, double *value)
{
    static const double tens[] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                  1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
    bool negative = *text == '-';
    const char *start = text + (negative || *text == '+');
    uint64_t digits = 0;
    const char *end = gc_parse_digits(start, &digits);
    size_t count = end - start, decimals = 0;
    if (*end == '.') {
        start = end + 1;
        end = gc_parse_digits(start, &digits);
        decimals = end - start;
        count += decimals;
    }
    if (count == 0 || count > 15 || *end == 'e' || *end == 'E')
        return gc_parse_any_number(text, value);
    *value = (double)(int64_t)digits / (negative ? -tens[decimals] : tens[decimals]);
    return end;
}

/* Fails with the reason why `what` ("the label"), from `start` to `end`, is no number. */
gc_status gc_fail_number(const char *what, const char *start, const char *end);

/* The start of some input, safe to print in a message. */
typedef struct gc_excerpt {
    char text[48];
} gc_excerpt;

gc_excerpt gc_excerpt_of(const char *start, const char *end);

#endif
