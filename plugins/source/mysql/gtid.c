#include "source/mysql/gtid.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

enum { TAGGED_FORM = 1 };

void gtid_free(gtid_set *set)
{
    free(set->spans);
    *set = (gtid_set){0};
}

static int compare_origins(const gtid_span *a, const gtid_span *b)
{
    if (a->domain != b->domain)
        return a->domain < b->domain ? -1 : 1;
    int order = memcmp(a->uuid, b->uuid, sizeof a->uuid);
    return order ? order : strcmp(a->tag, b->tag);
}

static bool lies_before(const gtid_span *a, const gtid_span *b)
{
    int order = compare_origins(a, b);
    return order ? order < 0 : !a->of_mariadb && a->last + 1 < b->first;
}

void gtid_add(gtid_set *set, const gtid_span *span)
{
    gtid_span merged = *span;
    size_t first = 0;
    while (first < set->count && lies_before(&set->spans[first], span))
        first++;
    size_t end = first;
    for (; end < set->count && !lies_before(span, &set->spans[end]); end++)
        if (!span->of_mariadb) {
            merged.first = TU_MIN(merged.first, set->spans[end].first);
            merged.last = TU_MAX(merged.last, set->spans[end].last);
        }
    if (end == first)
        set->spans = tu_realloc(set->spans, (set->count + 1) * sizeof merged);
    memmove(set->spans + first + 1, set->spans + end, (set->count - end) * sizeof merged);
    set->count = set->count + 1 - (end - first);
    set->spans[first] = merged;
}

bool gtid_has(const gtid_set *set, const gtid_span *span)
{
    for (size_t i = 0; i < set->count; i++)
        if (compare_origins(&set->spans[i], span) == 0 && set->spans[i].first <= span->first &&
            span->last <= set->spans[i].last)
            return true;
    return false;
}

bool gtid_covers(const gtid_set *set, const gtid_set *part)
{
    for (size_t i = 0; i < part->count; i++)
        if (!gtid_has(set, &part->spans[i]))
            return false;
    return true;
}

uint64_t gtid_count(const gtid_set *set)
{
    uint64_t count = 0;
    for (size_t i = 0; i < set->count; i++)
        count += set->spans[i].last - set->spans[i].first + 1;
    return count;
}

static bool accept(cursor *b, char c)
{
    if (b->at == b->end || *b->at != (uint8_t)c)
        return false;
    b->at++;
    return true;
}

static bool read_uuid(cursor *b, uint8_t *uuid)
{
    for (size_t i = 0; i < 16; i++) {
        if (i >= 4 && i <= 10 && i % 2 == 0 && !accept(b, '-'))
            return false;
        char pair[] = {(char)cursor_u8(b), 0, 0};
        pair[1] = (char)cursor_u8(b);
        if (!isxdigit((uint8_t)pair[0]) || !isxdigit((uint8_t)pair[1]))
            return false;
        uuid[i] = (uint8_t)strtoul(pair, NULL, 16);
    }
    return true;
}

static bool read_tag(cursor *b, char *tag)
{
    size_t size = 0;
    while (b->at < b->end && size < GTID_TAG_MAX &&
           (isalpha(*b->at) || *b->at == '_' || (size && isdigit(*b->at))))
        tag[size++] = (char)tolower(*b->at++);
    if (size)
        tag[size] = 0;
    return size > 0;
}

static bool read_mysql(gtid_set *set, cursor *b)
{
    gtid_span span = {0};
    if (!read_uuid(b, span.uuid))
        return false;
    while (accept(b, ':')) {
        if (read_tag(b, span.tag))
            continue;
        if (!cursor_decimal(b, INT64_MAX, &span.first))
            return false;
        span.last = span.first;
        if ((accept(b, '-') && !cursor_decimal(b, INT64_MAX, &span.last)) || !span.first ||
            span.last < span.first)
            return false;
        gtid_add(set, &span);
    }
    return span.first > 0;
}

static bool read_mariadb(gtid_set *set, cursor *b)
{
    uint64_t domain, server, last;
    if (!cursor_decimal(b, UINT32_MAX, &domain) || !accept(b, '-') ||
        !cursor_decimal(b, UINT32_MAX, &server) || !accept(b, '-') ||
        !cursor_decimal(b, UINT64_MAX, &last))
        return false;
    gtid_add(set, &(gtid_span){true, .domain = (uint32_t)domain, .server = (uint32_t)server,
                               .first = 1, .last = last});
    return true;
}

bool gtid_parse(gtid_set *set, const char *text, size_t size)
{
    cursor b = cursor_over(text, size);
    bool of_mysql = memchr(b.at, ':', size);
    if (!size)
        return true;
    do {
        while (b.at < b.end && isspace(*b.at))
            b.at++;
        if (!(of_mysql ? read_mysql : read_mariadb)(set, &b))
            return false;
    } while (accept(&b, ','));
    return b.at == b.end;
}

void gtid_print(tu_buffer *out, const gtid_set *set)
{
    for (size_t i = 0; i < set->count; i++) {
        const gtid_span *span = &set->spans[i], *previous = i ? span - 1 : NULL;
        if (span->of_mariadb) {
            tu_buffer_printf(out, "%s%" PRIu32 "-%" PRIu32 "-%" PRIu64, i ? "," : "", span->domain,
                             span->server, span->last);
            continue;
        }
        if (!previous || memcmp(previous->uuid, span->uuid, sizeof span->uuid) != 0) {
            tu_buffer_add_text(out, i ? "," : "");
            for (size_t j = 0; j < sizeof span->uuid; j++) {
                tu_buffer_add_text(out, j >= 4 && j <= 10 && j % 2 == 0 ? "-" : "");
                tu_buffer_add_hex(out, span->uuid + j, 1);
            }
        }
        if (*span->tag && (!previous || compare_origins(previous, span) != 0))
            tu_buffer_printf(out, ":%s", span->tag);
        tu_buffer_printf(out, ":%" PRIu64, span->first);
        if (span->last > span->first)
            tu_buffer_printf(out, "-%" PRIu64, span->last);
    }
}

static size_t end_of_origin(const gtid_set *set, size_t first)
{
    size_t end = first;
    while (end < set->count && compare_origins(&set->spans[first], &set->spans[end]) == 0)
        end++;
    return end;
}

void gtid_encode(tu_buffer *out, const gtid_set *set)
{
    uint64_t origins = 0;
    bool tagged = false;
    for (size_t i = 0; i < set->count; i = end_of_origin(set, i), origins++)
        tagged |= *set->spans[i].tag != 0;
    buffer_add_le(out, tagged ? (uint64_t)TAGGED_FORM << 56 | origins << 8 | TAGGED_FORM : origins,
                  8);
    for (size_t i = 0; i < set->count;) {
        size_t end = end_of_origin(set, i);
        tu_buffer_add(out, set->spans[i].uuid, sizeof set->spans[i].uuid);
        if (tagged) {
            buffer_add_le(out, 2 * strlen(set->spans[i].tag), 1);
            tu_buffer_add_text(out, set->spans[i].tag);
        }
        for (buffer_add_le(out, end - i, 8); i < end; i++) {
            buffer_add_le(out, set->spans[i].first, 8);
            buffer_add_le(out, set->spans[i].last + 1, 8);
        }
    }
}

bool gtid_decode(gtid_set *set, cursor b)
{
    uint64_t origins = cursor_le(&b, 8);
    bool tagged = origins >> 56 == TAGGED_FORM;
    for (origins = tagged ? origins << 8 >> 16 : origins; origins && !b.failed; origins--) {
        gtid_span span = {0};
        cursor uuid = cursor_take(&b, sizeof span.uuid);
        cursor tag = cursor_take(&b, tagged ? cursor_u8(&b) / 2 : 0);
        memcpy(span.uuid, uuid.at, cursor_left(&uuid));
        read_tag(&tag, span.tag);
        for (uint64_t count = cursor_le(&b, 8); count; count--) {
            span.first = cursor_le(&b, 8);
            span.last = cursor_le(&b, 8) - 1;
            if (cursor_left(&tag) || !span.first || span.last < span.first || span.last > INT64_MAX)
                return false;
            gtid_add(set, &span);
        }
    }
    return !b.failed;
}
