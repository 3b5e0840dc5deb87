/* Splits a file into lines, which end with LF, CR or both. The file is UTF-8 unless it starts with
 * the byte order mark of UTF-16. */
#include "source/jsonl/source.h"

#include <unistd.h>

enum { STEP_BYTES = 1 << 18, SHOWN_BYTES = 1024 };

void lines_open(lines *l, int fd, int64_t offset, int64_t size, size_t longest)
{
    uint8_t start[2] = {0};
    *l = (lines){.fd = fd, .at = offset, .size = size, .longest = longest, .unit = 1};
    if (pread(fd, start, sizeof start, 0) != sizeof start)
        return;
    l->big_endian = start[0] == 0xFE && start[1] == 0xFF;
    if (l->big_endian || (start[0] == 0xFF && start[1] == 0xFE))
        l->unit = 2;
}

void lines_close(lines *l)
{
    if (l->unit)
        close(l->fd);
    tu_buffer_free(&l->bytes);
    tu_buffer_free(&l->converted);
    *l = (lines){0};
}

static bool is_at(const lines *l, size_t place, char c)
{
    const char *unit = l->bytes.data + place;
    return place + l->unit <= l->bytes.size && unit[l->big_endian] == c &&
           (l->unit == 1 || !unit[!l->big_endian]);
}

/* Finds the next line end from `*place` on. If there is none, `*place` is where to resume the
 * search. */
static bool find_end(const lines *l, size_t *place)
{
    if (l->unit == 1 && *place < l->bytes.size) {
        const char *from = l->bytes.data + *place, *end = l->bytes.data + l->bytes.size;
        const char *feed = memchr(from, '\n', (size_t)(end - from));
        const char *back = memchr(from, '\r', (size_t)((feed ? feed : end) - from));
        *place = (size_t)((back ? back : feed ? feed : end) - l->bytes.data);
    }
    for (; *place + l->unit <= l->bytes.size; *place += l->unit)
        if (is_at(l, *place, '\n') || is_at(l, *place, '\r'))
            return true;
    return false;
}

static void give_text(lines *l, size_t size, line *found)
{
    static const char bom[] = "\xEF\xBB\xBF";
    found->text = (tu_span){l->bytes.data + l->taken, size};
    if (l->unit == 2 || found->is_too_long) {
        l->converted.size = 0;
        if (l->unit == 2)
            tu_buffer_add_utf16(&l->converted, found->text.data, size, l->big_endian);
        else
            tu_buffer_add(&l->converted, found->text.data, size);
        found->text = span_of(&l->converted);
    }
    /* Concatenated files have a byte order mark at the start of each part. */
    if (found->text.size >= strlen(bom) && memcmp(found->text.data, bom, strlen(bom)) == 0)
        found->text = (tu_span){found->text.data + strlen(bom), found->text.size - strlen(bom)};
}

/* Discards the consumed bytes, and reads more. The result is that of read(). */
static ssize_t read_more(lines *l, size_t *place)
{
    if (l->taken)
        memmove(l->bytes.data, l->bytes.data + l->taken, l->bytes.size - l->taken);
    l->bytes.size -= l->taken;
    l->at += (int64_t)l->taken;
    *place -= l->taken;
    l->taken = 0;
    int64_t from = l->at + (int64_t)l->bytes.size;
    size_t wanted = (size_t)TU_MAX(TU_MIN(l->size - from, STEP_BYTES), 0);
    ssize_t got = pread(l->fd, tu_buffer_reserve(&l->bytes, wanted), wanted, from);
    l->bytes.size += got > 0 ? (size_t)got : 0;
    return got;
}

int lines_next(lines *l, line *found)
{
    size_t place = l->taken;
    *found = (line){0};
    for (ssize_t got = 1;;) {
        found->is_whole = find_end(l, &place);
        if (!found->is_too_long && place - l->taken > l->longest) {
            found->is_too_long = true;
            give_text(l, TU_MIN(SHOWN_BYTES, l->longest & ~(size_t)1), found);
        }
        l->taken = found->is_too_long ? place : l->taken;
        /* An LF may follow a CR. */
        if (!got || (found->is_whole && (place + 2 * l->unit <= l->bytes.size)))
            break;
        if ((got = read_more(l, &place)) < 0)
            return -1;
    }
    if (!found->is_too_long && !found->is_whole && place == l->taken)
        return 0;
    if (!found->is_too_long)
        give_text(l, place - l->taken, found);
    place += is_at(l, place, '\r') && is_at(l, place + l->unit, '\n') ? l->unit : 0;
    l->taken = place + (found->is_whole ? l->unit : 0);
    found->end = l->at + (int64_t)l->taken;
    return 1;
}
