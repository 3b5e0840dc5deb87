/* DECIMAL is stored in groups of nine digits, with shorter groups at both ends. */
#include "source/mysql/json.h"

enum { GROUP_DIGITS = 9, MAX_DIGITS = 81 };

static size_t part_bytes(uint32_t digits)
{
    static const uint8_t sizes[] = {0, 1, 1, 2, 2, 3, 3, 4, 4};
    return digits / GROUP_DIGITS * 4 + sizes[digits % GROUP_DIGITS];
}

size_t decimal_bytes(uint32_t digits, uint32_t scale)
{
    return part_bytes(digits - TU_MIN(scale, digits)) + part_bytes(scale);
}

bool decimal_print(tu_buffer *out, cursor packed, uint32_t digits, uint32_t scale)
{
    char text[MAX_DIGITS] = {0};
    if (!digits || digits > MAX_DIGITS || scale > digits ||
        cursor_left(&packed) < decimal_bytes(digits, scale))
        return false;
    /* The top bit is flipped, and all bits of a negative number are. */
    bool negative = !(*packed.at & 0x80), is_zero = true;
    uint32_t whole = digits - scale;
    for (uint32_t at = 0, count; at < digits; at += count) {
        count =
            at < whole ? (whole - at - 1) % GROUP_DIGITS + 1 : TU_MIN(digits - at, GROUP_DIGITS);
        size_t size = part_bytes(count);
        uint64_t top = UINT64_C(1) << 8 * size, group = cursor_be(&packed, size);
        group ^= (at ? 0 : top / 2) ^ (negative ? top - 1 : 0);
        is_zero &= !group;
        for (uint32_t i = count; i-- > 0; group /= 10)
            text[at + i] = (char)('0' + group % 10);
        if (group)
            return false;
    }
    uint32_t first = 0;
    while (first < whole && text[first] == '0')
        first++;
    tu_buffer_add_text(out, negative && !is_zero ? "-" : "");
    tu_buffer_add_text(out, first == whole ? "0" : "");
    tu_buffer_add(out, text + first, whole - first);
    tu_buffer_add_text(out, scale ? "." : "");
    tu_buffer_add(out, text + whole, scale);
    return true;
}
