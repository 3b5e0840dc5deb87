#include "scalar.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* A number as text, taken apart. Its value is 0.DIGITS * 10^exponent. */
typedef struct digits {
    bool negative, infinite;
    const char *first, *end; /* without zeros at either end; may hold the point */
    long count, exponent;
} digits;

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_word(const char *at, const char *end, const char *word)
{
    return (size_t)(end - at) == strlen(word) && strncasecmp(at, word, strlen(word)) == 0;
}

static bool scan_exponent(const char *at, const char *end, long *exponent)
{
    if (*at != 'e' && *at != 'E')
        return false;
    bool negative = ++at < end && *at == '-';
    at += at < end && (*at == '-' || *at == '+');
    long value = 0;
    if (at == end)
        return false;
    for (; at < end; at++) {
        if (!is_digit(*at))
            return false;
        value = TU_MIN(value * 10 + (*at - '0'), 100000000);
    }
    *exponent += negative ? -value : value;
    return true;
}

static bool scan(const char *at, size_t size, digits *d)
{
    const char *end = at + size;
    *d = (digits){.negative = size && *at == '-'};
    at += size && (*at == '-' || *at == '+');
    if (at < end && !is_digit(*at) && *at != '.')
        return d->infinite = is_word(at, end, "infinity") || is_word(at, end, "inf");

    bool fraction = false, any = false;
    long since_first = 0;
    for (; at < end && (is_digit(*at) || (*at == '.' && !fraction)); at++) {
        if (*at == '.') {
            fraction = true;
            continue;
        }
        any = true;
        if (!d->first && *at == '0') {
            d->exponent -= fraction;
            continue;
        }
        d->first = d->first ? d->first : at;
        d->exponent += !fraction;
        since_first++;
        if (*at != '0') {
            d->end = at + 1;
            d->count = since_first;
        }
    }
    return any && (at == end || scan_exponent(at, end, &d->exponent));
}

static void multiply_add(wide *value, uint64_t factor, uint64_t addend)
{
    unsigned __int128 carry = addend;
    for (int i = 0; i < 4; i++) {
        carry += (unsigned __int128)value->word[i] * factor;
        value->word[i] = (uint64_t)carry;
        carry >>= 64;
    }
}

static void negate(wide *value)
{
    for (int i = 0; i < 4; i++)
        value->word[i] = ~value->word[i];
    multiply_add(value, 1, 1);
}

fit decimal_parse(const char *text, size_t size, tu_type type, bool rounds, wide *value)
{
    int precision = type.precision, scale = type.scale;
    digits d;
    *value = (wide){{0}};
    if (!scan(text, size, &d))
        return FIT_NONE;
    if (!d.count && !d.infinite)
        return FIT_EXACT;

    bool overflow = d.infinite || d.exponent + scale > precision;
    long wanted = overflow ? precision : d.exponent + scale;
    uint64_t group = 0, factor = 1;
    const char *at = d.first;
    bool is_largest = wanted == precision;
    for (long i = 0; i < wanted; i++) {
        int digit = overflow ? 9 : 0;
        if (!overflow && i < d.count) {
            at += *at == '.';
            digit = *at++ - '0';
        }
        is_largest &= digit == 9;
        group = group * 10 + (uint64_t)digit;
        factor *= 10;
        if (i % 18 == 17 || i + 1 == wanted) {
            multiply_add(value, factor, group);
            group = 0;
            factor = 1;
        }
    }
    if (rounds && !overflow && wanted >= 0 && d.count > wanted && at[*at == '.'] >= '5') {
        overflow = is_largest;
        multiply_add(value, 1, !overflow);
    }
    if (d.negative)
        negate(value);
    if (overflow)
        return d.negative ? FIT_TOO_SMALL : FIT_TOO_LARGE;
    return d.count > wanted ? FIT_TOO_FINE : FIT_EXACT;
}

/* Returns the remainder. */
static inline uint64_t divide(wide *value, uint64_t divisor)
{
    unsigned __int128 rest = 0;
    for (int i = 3; i >= 0; i--) {
        if (!rest && !value->word[i])
            continue;
        rest = rest << 64 | value->word[i];
        value->word[i] = (uint64_t)(rest / divisor);
        rest %= divisor;
    }
    return (uint64_t)rest;
}

/* Returns whether the decimal is negative. */
static bool read_magnitude(const void *value, size_t width, wide *magnitude)
{
    bool negative = ((const uint8_t *)value)[width - 1] & 0x80;
    memset(magnitude, negative ? 0xFF : 0, sizeof *magnitude);
    memcpy(magnitude, value, width);
    if (negative)
        negate(magnitude);
    return negative;
}

bool decimal_rescale(const void *from, size_t width, int shift, wide *value)
{
    enum { DIGITS_OF_A_WORD = 19 };
    bool negative = read_magnitude(from, width, value);
    for (int left = abs(shift); left > 0; left -= DIGITS_OF_A_WORD) {
        uint64_t power = 1;
        for (int i = TU_MIN(left, DIGITS_OF_A_WORD); i > 0; i--)
            power *= 10;
        if (shift > 0)
            multiply_add(value, power, 0);
        else if (divide(value, power))
            return false;
    }
    if (negative)
        negate(value);
    return true;
}

void decimal_print(tu_buffer *out, const void *value, size_t width, int scale)
{
    wide number;
    bool negative = read_magnitude(value, width, &number);
    char text[96], *end = text + sizeof text, *at = end;
    for (int i = 0;
         i <= scale || (number.word[0] | number.word[1] | number.word[2] | number.word[3]); i++) {
        if (scale && i == scale)
            *--at = '.';
        *--at = (char)('0' + divide(&number, 10));
    }
    if (negative)
        *--at = '-';
    tu_buffer_add(out, at, (size_t)(end - at));
}

static fit parse_whole(const char *text, size_t size, bool rounds, __int128 *number)
{
    /* Nearly every integer is a sign and a few digits. */
    size_t i = size > 1 && *text == '-';
    int64_t small = 0;
    while (i < size && size <= 18 && is_digit(text[i]))
        small = small * 10 + (text[i++] - '0');
    if (size && i == size) {
        *number = *text == '-' ? -small : small;
        return FIT_EXACT;
    }
    wide value;
    fit result = decimal_parse(text, size, (tu_type){TU_DECIMAL, 30, 0, false}, rounds, &value);
    memcpy(number, &value, sizeof *number);
    return result;
}

fit integer_parse(const char *text, size_t size, tu_type type, bool rounds, int64_t *value)
{
    __int128 number;
    fit result = parse_whole(text, size, rounds, &number);
    bool is_signed = type.id <= TU_INT64;
    __int128 max = ((__int128)1 << (tu_type_width(type) * 8 - is_signed)) - 1;
    __int128 min = is_signed ? -max - 1 : 0;
    if (number > max || number < min) {
        result = number > max ? FIT_TOO_LARGE : FIT_TOO_SMALL;
        number = number > max ? max : min;
    }
    *value = (int64_t)(uint64_t)number;
    return result;
}

static double read_float(const char *text, bool single)
{
    return single ? strtof(text, NULL) : strtod(text, NULL);
}

/* Whether `value`, printed with as many digits as `d` has, gives those digits. */
static bool prints_as(double value, const digits *d)
{
    char text[48];
    if (d->count > 30)
        return false;
    snprintf(text, sizeof text, "%.*e", (int)d->count - 1, fabs(value));
    const char *printed = text;
    for (const char *at = d->first; at < d->end; at++) {
        if (*at == '.')
            continue;
        printed += *printed == '.';
        if (*at != *printed++)
            return false;
    }
    return true;
}

fit float_parse(const char *text, size_t size, bool single, double *value)
{
    digits d;
    if (is_word(text, text + size, "nan")) {
        *value = NAN;
        return FIT_EXACT;
    }
    if (!scan(text, size, &d))
        return FIT_NONE;
    tu_buffer copy = {0};
    tu_buffer_add(&copy, text, size);
    *value = read_float(tu_buffer_text(&copy), single);
    tu_buffer_free(&copy);

    if (isinf(*value) && !d.infinite) {
        *value = copysign(single ? FLT_MAX : DBL_MAX, *value);
        return d.negative ? FIT_TOO_SMALL : FIT_TOO_LARGE;
    }
    /* A float stands for its decimal text, so 0.1 fits; 2^62 + 1 does not. */
    return !d.count || prints_as(*value, &d) ? FIT_EXACT : FIT_TOO_FINE;
}

void float_print(tu_buffer *out, double value, bool single)
{
    if (!isfinite(value)) {
        tu_buffer_add_text(out, isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity");
        return;
    }
    char text[40];
    bool subnormal = fabs(value) < (single ? FLT_MIN : DBL_MIN);
    for (int count = subnormal ? 1 : single ? FLT_DIG : DBL_DIG; count <= 17; count++) {
        snprintf(text, sizeof text, "%.*g", count, value);
        if (read_float(text, single) == value)
            break;
    }
    tu_buffer_add_text(out, text);
}
