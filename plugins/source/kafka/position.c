/* Partition states and positions as text. Both are stored, so later releases must read them. */
#include "source/kafka/source.h"

#include <inttypes.h>
#include <stdlib.h>

#define METADATA_PREFIX "trueup1"

void metadata_print(tu_buffer *out, const partition_state *m)
{
    tu_buffer_printf(
        out, METADATA_PREFIX ",%d,%" PRIu64 ",%d,%" PRId64 ",%" PRId64 ",%" PRIu64 ",%" PRIu32,
        m->has_base, m->base, m->partitions, m->waits, m->passed, m->floor, m->key_form);
    tu_buffer_printf(out, ",%" PRIu64 ",%" PRId64 ",%" PRId64 ",%" PRIu32, m->serial, m->origin,
                     m->last, m->last_hash);
}

partition_state metadata_read(int64_t offset, const char *text, size_t size)
{
    uint64_t numbers[11] = {0};
    size_t count = 0, start = strlen(METADATA_PREFIX);
    bool is_ours = size > start && memcmp(text, METADATA_PREFIX ",", start + 1) == 0;
    for (size_t i = start + 1; is_ours && i < size && count < TU_COUNT(numbers); i++)
        if (text[i] == ',')
            count++;
        else
            numbers[count] = 10 * numbers[count] + (uint64_t)(text[i] - '0');
    return (partition_state){.offset = TU_MAX(offset, -1),
                             .has_base = numbers[0] != 0,
                             .base = numbers[1],
                             .partitions = (int)numbers[2],
                             .waits = (int64_t)numbers[3],
                             .passed = (int64_t)numbers[4],
                             .floor = numbers[5],
                             .key_form = (uint32_t)numbers[6],
                             .serial = numbers[7],
                             .origin = is_ours ? (int64_t)numbers[8] : TU_MAX(offset, -1) + 1,
                             .last = (int64_t)numbers[9],
                             .last_hash = (uint32_t)numbers[10],
                             .has_serial = count >= 7};
}

void position_add(tu_buffer *out, const char *name, int id, const partition_state *m)
{
    if (m->offset < 0)
        return;
    tu_buffer_printf(out, " %s:%d:%" PRId64 ":", name, id, m->offset);
    metadata_print(out, m);
}

uint64_t position_serial(const char *position)
{
    return strtoull(position, NULL, 10);
}

bool position_next(const char **at, position_entry *entry)
{
    const char *start = strchr(*at, ' '), *colon = start ? strchr(start, ':') : NULL;
    char *end;
    if (!colon)
        return false;
    entry->topic = (tu_span){start + 1, (size_t)(colon - start - 1)};
    entry->partition = (int)strtol(colon + 1, &end, 10);
    int64_t offset = strtoll(end + (*end == ':'), &end, 10);
    end += *end == ':';
    *at = end + strcspn(end, " ");
    entry->state = metadata_read(offset, end, (size_t)(*at - end));
    return true;
}

static int64_t *offset_in(tu_map *offsets, tu_buffer *key, const position_entry *e)
{
    key->size = 0;
    tu_buffer_add(key, &e->partition, sizeof e->partition);
    tu_buffer_add(key, e->topic.data, e->topic.size);
    return tu_map_put(offsets, key->data, key->size);
}

static bool is_behind(const char *a, const char *b)
{
    tu_map offsets = {0};
    tu_buffer key = {0};
    position_entry e;
    bool behind = false;
    while (position_next(&a, &e))
        *offset_in(&offsets, &key, &e) = e.state.offset;
    while (!behind && position_next(&b, &e))
        behind = e.state.offset > 0 && *offset_in(&offsets, &key, &e) < e.state.offset;
    tu_map_free(&offsets);
    tu_buffer_free(&key);
    return behind;
}

int position_compare(const char *a, const char *b)
{
    return is_behind(a, b) ? -1 : is_behind(b, a);
}
