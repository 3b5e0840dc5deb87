#include "source/mysql/event.h"

#include <strings.h>
#define ZLIB_CONST
#include <zlib.h>

enum { MARIADB_STANDALONE = 1, MARIADB_GROUP_COMMIT = 2, MARIADB_XA = 64 | 128 };
enum { MARIADB_PREPARED = 64 };
enum { ALTER_STARTS = 2, ALTER_ROLLS_BACK = 8 };
enum { ROWS_END_STATEMENT = 1, ROWS_NO_FOREIGN_KEY_CHECKS = 2, ROWS_SQL_FOREIGN_KEYS = 16 };
enum { DEFLATE_BARE = 8, DEFLATE_BEST_RATIO = 1100 };

bool event_read(cursor whole, event *e)
{
    e->whole = e->body = whole;
    e->time = (uint32_t)cursor_le(&e->body, 4);
    e->type = cursor_u8(&e->body);
    e->server = (uint32_t)cursor_le(&e->body, 4);
    cursor_take(&e->body, 4);
    e->next = (uint32_t)cursor_le(&e->body, 4);
    e->flags = (uint16_t)cursor_le(&e->body, 2);
    return !e->body.failed;
}

/* The type of the write event of this one's family, or 0. */
static int rows_family(uint8_t type)
{
    static const int firsts[] = {EVENT_WRITE, EVENT_WRITE_V1, EVENT_WRITE_COMPRESSED_V1,
                                 EVENT_WRITE_COMPRESSED};
    for (size_t i = 0; i < TU_COUNT(firsts); i++)
        if (type >= firsts[i] && type <= firsts[i] + ROWS_DELETE)
            return firsts[i];
    return type == EVENT_PARTIAL_UPDATE ? EVENT_WRITE : 0;
}

bool event_is_rows(const event *e)
{
    return rows_family(e->type) != 0;
}

bool event_is_query(const event *e)
{
    return e->type == EVENT_QUERY || e->type == EVENT_QUERY_COMPRESSED ||
           e->type == EVENT_EXECUTE_LOAD;
}

bool event_is_gtid(const event *e)
{
    return e->type == EVENT_GTID || e->type == EVENT_ANONYMOUS || e->type == EVENT_TAGGED_GTID ||
           e->type == EVENT_MARIADB_GTID;
}

/* Its length is one more than the number of ones at the low end of its first byte. */
static uint64_t read_varying(cursor *b)
{
    size_t size = cursor_left(b) ? (size_t)__builtin_ctz(~(unsigned)*b->at) + 1 : 1;
    if (size <= 8)
        return cursor_le(b, size) >> size;
    cursor_take(b, 1);
    return cursor_le(b, 8);
}

static bool read_tagged(cursor b, gtid_span *gtid)
{
    for (int i = 0; i < 3; i++) /* version, size, and the last field that must be understood */
        read_varying(&b);
    bool good = read_varying(&b) == 0;
    read_varying(&b);
    good &= read_varying(&b) == 1;
    for (size_t i = 0; i < sizeof gtid->uuid; i++)
        gtid->uuid[i] = (uint8_t)read_varying(&b);
    good &= read_varying(&b) == 2;
    gtid->first = gtid->last = read_varying(&b) >> 1;
    good &= read_varying(&b) == 3;
    cursor tag = cursor_take(&b, read_varying(&b));
    if (cursor_left(&tag) > GTID_TAG_MAX)
        return false;
    memcpy(gtid->tag, tag.at, cursor_left(&tag));
    return good && !b.failed && gtid->first;
}

static bool read_mariadb(const event *e, gtid_event *o)
{
    cursor b = e->body;
    o->gtid = (gtid_span){true, .server = e->server, .first = 1, .last = cursor_le(&b, 8)};
    o->gtid.domain = (uint32_t)cursor_le(&b, 4);
    uint8_t flags = cursor_u8(&b);
    cursor_take(&b, flags & MARIADB_GROUP_COMMIT ? 8 : 0);
    o->begins = !(flags & MARIADB_STANDALONE);
    o->is_prepared = flags & MARIADB_PREPARED;
    if (!(flags & MARIADB_XA) && cursor_left(&b))
        o->is_void = cursor_u8(&b) & (ALTER_STARTS | ALTER_ROLLS_BACK);
    return !b.failed;
}

bool gtid_event_read(const event *e, gtid_event *o)
{
    cursor b = e->body;
    *o = (gtid_event){e->type != EVENT_ANONYMOUS, .commit_time = e->time * INT64_C(1000000)};
    if (e->type == EVENT_MARIADB_GTID)
        return read_mariadb(e, o);
    if (e->type == EVENT_TAGGED_GTID)
        return read_tagged(b, &o->gtid);
    cursor_take(&b, 1);
    cursor uuid = cursor_take(&b, sizeof o->gtid.uuid);
    memcpy(o->gtid.uuid, uuid.at, cursor_left(&uuid));
    o->gtid.first = o->gtid.last = cursor_le(&b, 8);
    if (b.failed || (o->has_gtid && (!o->gtid.first || o->gtid.first > INT64_MAX)))
        return false;
    cursor_take(&b, 17); /* the logical clock */
    if (cursor_left(&b) >= 7)
        o->commit_time = (int64_t)(cursor_le(&b, 7) & ~(UINT64_C(1) << 55));
    return true;
}

bool previous_gtids_read(const event *e, gtid_set *set)
{
    cursor b = e->body;
    if (e->type == EVENT_PREVIOUS_GTIDS)
        return gtid_decode(set, b);
    /* Of the entries of a domain, the latest comes last. */
    for (uint64_t count = cursor_le(&b, 4) & 0xFFFFFFF; count && !b.failed; count--) {
        gtid_span span = {true, .domain = (uint32_t)cursor_le(&b, 4), .first = 1};
        span.server = (uint32_t)cursor_le(&b, 4);
        span.last = cursor_le(&b, 8);
        gtid_add(set, &span);
    }
    return !b.failed;
}

enum { STATUS_FLAGS, STATUS_SQL_MODE, STATUS_CHARSETS = 4, STATUS_TIME_ZONE, STATUS_CATALOG };
enum { STATUS_INVOKER = 11, STATUS_DATABASES, STATUS_EXPLICIT_TIMESTAMPS = 16 };
enum { TOO_MANY_DATABASES = 254, LOAD_HEADER_BYTES = 13, MARIADB_EXPLICIT_TIMESTAMPS = 1 << 24 };

/* False for a status variable whose length is not known here. */
static bool skip_variable(cursor *b, uint8_t code)
{
    static const uint8_t sizes[] = {[3] = 4, [7] = 2, [8] = 2, [9] = 8, [10] = 4, [13] = 3};
    if (code == STATUS_TIME_ZONE || code == STATUS_CATALOG || code == STATUS_INVOKER) {
        for (int texts = 1 + (code == STATUS_INVOKER); texts; texts--)
            cursor_take(b, cursor_u8(b));
    } else if (code < TU_COUNT(sizes) && sizes[code]) {
        cursor_take(b, sizes[code]);
    } else {
        return false;
    }
    return true;
}

static cursor read_databases(cursor *b)
{
    uint8_t count = cursor_u8(b);
    cursor names = *b;
    bool is_known = count != TOO_MANY_DATABASES;
    for (; count && count != TOO_MANY_DATABASES; count--) {
        const char *name = cursor_c_string(b);
        is_known &= !b->failed && *name;
    }
    names.end = is_known ? b->at : names.at;
    return names;
}

/* Those that matter come before any that cannot be skipped. */
static void read_variables(cursor b, query *q)
{
    while (cursor_left(&b)) {
        uint8_t code = cursor_u8(&b);
        if (code == STATUS_FLAGS) {
            q->mariadb_fills_timestamps = !(cursor_le(&b, 4) & MARIADB_EXPLICIT_TIMESTAMPS);
        } else if (code == STATUS_SQL_MODE) {
            q->sql_mode = cursor_le(&b, 8);
        } else if (code == STATUS_CHARSETS) {
            q->client_collation = (uint16_t)cursor_le(&b, 2);
            q->connection_collation = (uint16_t)cursor_le(&b, 2);
            cursor_take(&b, 2);
        } else if (code == STATUS_DATABASES) {
            q->opened_databases = read_databases(&b);
        } else if (code == STATUS_EXPLICIT_TIMESTAMPS) {
            q->mysql_fills_timestamps = !cursor_u8(&b);
        } else if (!skip_variable(&b, code)) {
            return;
        }
    }
}

bool query_read(const event *e, tu_buffer *scratch, query *q)
{
    cursor b = e->body;
    cursor_take(&b, 8);
    uint8_t database_size = cursor_u8(&b);
    *q = (query){.error = (uint16_t)cursor_le(&b, 2)};
    uint64_t variables_size = cursor_le(&b, 2);
    cursor_take(&b, e->type == EVENT_EXECUTE_LOAD ? LOAD_HEADER_BYTES : 0);
    read_variables(cursor_take(&b, variables_size), q);
    q->database = cursor_take(&b, database_size);
    cursor_take(&b, 1);
    q->text = b;
    return !b.failed &&
           (e->type != EVENT_QUERY_COMPRESSED || inflate_counted(b, scratch, &q->text));
}

bool query_starts(const query *q, const char *words, cursor *rest)
{
    cursor text = q->text, start = cursor_take(&text, strlen(words));
    if (start.failed || strncasecmp((const char *)start.at, words, cursor_left(&start)) != 0 ||
        (cursor_left(&text) && cursor_u8(&text) != ' '))
        return false;
    if (rest)
        *rest = text;
    return true;
}

bool table_map_read(const event *e, table_map *m)
{
    cursor b = e->body;
    m->id = cursor_le(&b, 6);
    cursor_take(&b, 2);
    m->space = cursor_take(&b, cursor_u8(&b));
    cursor_take(&b, 1);
    m->name = cursor_take(&b, cursor_u8(&b));
    cursor_take(&b, 1);
    m->definition = b;
    return !b.failed;
}

bool rows_event_read(const event *e, rows_event *r)
{
    cursor b = e->body;
    int family = rows_family(e->type);
    r->partial = e->type == EVENT_PARTIAL_UPDATE;
    r->kind = r->partial ? ROWS_UPDATE : (rows_kind)(e->type - family);
    r->compressed = family >= EVENT_WRITE_COMPRESSED_V1;
    r->id = cursor_le(&b, 6);
    uint64_t flags = cursor_le(&b, 2);
    r->ends_statement = flags & ROWS_END_STATEMENT;
    r->hides_cascades =
        r->kind != ROWS_WRITE && !(flags & (ROWS_NO_FOREIGN_KEY_CHECKS | ROWS_SQL_FOREIGN_KEYS));
    if (family == EVENT_WRITE || family == EVENT_WRITE_COMPRESSED)
        cursor_take(&b, cursor_le(&b, 2) - 2);
    r->width = cursor_lenenc(&b);
    r->in_before = cursor_take(&b, r->kind == ROWS_WRITE ? 0 : (r->width + 7) / 8);
    r->in_after = cursor_take(&b, r->kind == ROWS_DELETE ? 0 : (r->width + 7) / 8);
    r->images = b;
    return !b.failed;
}

bool inflate_counted(cursor packed, tu_buffer *scratch, cursor *plain)
{
    uint8_t header = cursor_u8(&packed);
    uint64_t size = cursor_be(&packed, header & 7);
    z_stream z = {.next_in = packed.at, .avail_in = (uInt)cursor_left(&packed)};
    if ((header & 0xF0) != 0x80 || packed.failed || size > UINT32_MAX ||
        size > cursor_left(&packed) * DEFLATE_BEST_RATIO ||
        inflateInit2(&z, header & DEFLATE_BARE ? -MAX_WBITS : MAX_WBITS) != Z_OK)
        return false;
    scratch->size = 0;
    z.next_out = (Bytef *)tu_buffer_reserve(scratch, size);
    z.avail_out = (uInt)size;
    bool good = inflate(&z, Z_FINISH) == Z_STREAM_END && !z.avail_out;
    inflateEnd(&z);
    *plain = cursor_over(scratch->data, good ? size : 0);
    return good;
}
