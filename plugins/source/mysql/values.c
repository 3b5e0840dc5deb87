/* One value of a row image, as the same value that a SELECT gives. */
#include "source/mysql/json.h"
#include "source/mysql/rows.h"

#include <time.h>

enum { ADDRESS_WORDS = 8 };

static tu_status unreadable(const column *c, tu_error *err)
{
    return tu_error_set(err, TU_E_RECOPY, "a logged value of column \"%s\" is not a valid %.200s",
                        c->is->name, c->is->native);
}

static void put_bytes(tu_vector *vector, cursor value)
{
    tu_vector_put_bytes(vector, value.at, cursor_left(&value));
}

static int64_t read_integer(const column *c, cursor value)
{
    return c->is_unsigned ? (int64_t)cursor_le(&value, c->size) : cursor_le_signed(&value, c->size);
}

static void put_float(tu_vector *vector, cursor value)
{
    size_t size = cursor_left(&value);
    uint64_t bits = cursor_le(&value, size);
    union {
        uint32_t bits;
        float value;
    } narrow = {(uint32_t)bits};
    union {
        uint64_t bits;
        double value;
    } wide = {bits};
    tu_vector_put_float(vector, size == sizeof narrow ? narrow.value : wide.value);
}

static moment read_moment(const column *c, cursor value)
{
    static const int64_t units[] = {0, 10000, 100, 1};
    size_t size = cursor_left(&value), fraction = (c->scale + 1) / 2 % TU_COUNT(units);
    if (c->kind == COLUMN_DATE) {
        int64_t date = (int64_t)cursor_le(&value, size);
        return (moment){.year = date >> 9, .month = date >> 5 & 15, .day = date & 31};
    }
    /* The value is one number, with an offset so that it sorts as its bytes do. */
    uint64_t all = cursor_be(&value, size), zero = UINT64_C(1) << (8 * size - 1) % 64;
    moment m = {.negative = c->kind == COLUMN_TIME && all < zero};
    if (c->kind != COLUMN_TIMESTAMP)
        all = m.negative ? zero - all : all & (zero - 1);
    m.micros = (int64_t)(all & ((UINT64_C(1) << 8 * fraction) - 1)) * units[fraction];
    int64_t whole = (int64_t)(all >> 8 * fraction);
    struct tm t;
    if (c->kind == COLUMN_TIMESTAMP)
        return all && gmtime_r(&(time_t){whole}, &t)
                   ? (moment){false,     t.tm_year + 1900, t.tm_mon + 1, t.tm_mday,
                              t.tm_hour, t.tm_min,         t.tm_sec,     m.micros}
                   : m;
    m.second = whole & 63;
    m.minute = whole >> 6 & 63;
    m.hour = whole >> 12 & (c->kind == COLUMN_TIME ? 1023 : 31);
    if (c->kind == COLUMN_DATETIME) {
        m.day = whole >> 17 & 31;
        m.month = (whole >> 22) % 13;
        m.year = (whole >> 22) / 13;
    }
    return m;
}

/* The binlog leaves out the zeros at the end of a value of fixed length. */
static bool pad(const column *c, cursor value, tu_buffer *out)
{
    if (cursor_left(&value) > c->size)
        return false;
    memset(tu_buffer_reserve(out, c->size), 0, c->size);
    memcpy(out->data, value.at, cursor_left(&value));
    out->size = c->size;
    return true;
}

/* As MariaDB has it: the first of the longest runs of zeros is left out, even a single one. */
static void print_address(tu_buffer *out, cursor address)
{
    const uint8_t *last = address.end - 4;
    unsigned words[ADDRESS_WORDS];
    size_t gap = ADDRESS_WORDS, gap_size = 0, count = cursor_left(&address) > 4 ? ADDRESS_WORDS : 0;
    for (size_t i = 0, run = 0; i < count; i++) {
        words[i] = (unsigned)cursor_be(&address, 2);
        run = words[i] ? 0 : run + 1;
        if (run > gap_size) {
            gap = i + 1 - run;
            gap_size = run;
        }
    }
    bool dotted = !count || (!gap && (gap_size == 6 || (gap_size == 5 && words[5] == 0xFFFF)));
    for (size_t i = 0; i < count && !(dotted && i >= 6); i += i == gap ? gap_size : 1) {
        if (i == gap)
            tu_buffer_add_text(out, i ? ":" : "::");
        else
            tu_buffer_printf(out, "%x%s", words[i], i + 1 < ADDRESS_WORDS ? ":" : "");
    }
    if (dotted)
        tu_buffer_printf(out, "%d.%d.%d.%d", last[0], last[1], last[2], last[3]);
}

static bool print_labels(const column *c, uint64_t number, tu_buffer *out)
{
    if (c->kind == COLUMN_ENUM && number && number <= c->label_count)
        tu_buffer_add(out, c->labels[number - 1].at, cursor_left(&c->labels[number - 1]));
    if (c->kind == COLUMN_ENUM)
        return number <= c->label_count;
    for (size_t i = 0; i < c->label_count && number; i++, number >>= 1)
        if (number & 1) {
            tu_buffer_add_text(out, out->size ? "," : "");
            tu_buffer_add(out, c->labels[i].at, cursor_left(&c->labels[i]));
        }
    return !number;
}

static bool print_json(const cell *value, const cell *old, tu_buffer *out)
{
    tu_arena *arena = tu_arena_new();
    node *root = node_read(arena, value->is_diff ? old->value : value->value);
    bool good = root &&
                (!value->is_diff || (!old->is_null && node_patch(arena, root, value->value))) &&
                node_print(out, root);
    tu_arena_free(arena);
    return good;
}

static tu_status put_string(row_decoder *d, size_t index, cursor value, tu_vector *vector,
                            tu_error *err)
{
    const field *f = &d->fields[index];
    const column *c = &d->layout.columns[index];
    if ((f->type == WIRE_BLOB_COMPRESSED || f->type == WIRE_VARCHAR_COMPRESSED) &&
        cursor_left(&value)) {
        if (!*value.at)
            value.at++;
        else if (!inflate_counted(value, &d->plain, &value))
            return unreadable(c, err);
    }
    if (f->charset) {
        TU_TRY(charset_convert(f->charset, value, &d->text, err));
        if (charset_has_lost(f->charset, value, cursor_over(d->text.data, d->text.size)))
            return undecodable_put(vector, c, value, err);
        value = cursor_over(d->text.data, d->text.size);
    }
    if (c->kind == COLUMN_CHAR && !c->charset_name) {
        if (!pad(c, value, &d->text))
            return unreadable(c, err);
        value = cursor_over(d->text.data, d->text.size);
    }
    while (c->kind == COLUMN_CHAR && c->charset_name && cursor_left(&value) && value.end[-1] == ' ')
        value.end--;
    put_bytes(vector, value);
    return TU_OK;
}

/* For the types whose value is made in `d->text`. */
static bool spell(row_decoder *d, const column *c, const cell *value, const cell *old)
{
    cursor b = value->value;
    if (c->kind == COLUMN_DECIMAL)
        return decimal_print(&d->text, b, c->size, c->scale);
    if (c->kind == COLUMN_JSON)
        return print_json(value, old, &d->text);
    if (c->kind == COLUMN_UUID)
        return pad(c, b, &d->text);
    if (c->kind != COLUMN_INET)
        return print_labels(c, cursor_le(&b, cursor_left(&b)), &d->text);
    d->plain.size = 0;
    if (!pad(c, b, &d->plain))
        return false;
    print_address(&d->text, cursor_over(d->plain.data, d->plain.size));
    return true;
}

tu_status value_put(row_decoder *d, size_t index, const cell *value, const cell *old,
                    tu_vector *vector, tu_error *err)
{
    const column *c = &d->layout.columns[index];
    cursor b = value->value;
    d->text.size = 0;
    switch (c->kind) {
    case COLUMN_INTEGER:
        tu_vector_put_int(vector, read_integer(c, b));
        return TU_OK;
    case COLUMN_BIT:
        tu_vector_put_int(vector, (int64_t)cursor_be(&b, cursor_left(&b)));
        return TU_OK;
    case COLUMN_YEAR:
        tu_vector_put_int(vector, *b.at ? *b.at + 1900 : 0);
        return TU_OK;
    case COLUMN_FLOAT:
        put_float(vector, b);
        return TU_OK;
    case COLUMN_DATE:
    case COLUMN_TIME:
    case COLUMN_DATETIME:
    case COLUMN_TIMESTAMP: {
        moment m = read_moment(c, b);
        return moment_put(vector, c, &m, err);
    }
    case COLUMN_CHAR:
    case COLUMN_VARCHAR:
    case COLUMN_BLOB:
    case COLUMN_GEOMETRY:
    case COLUMN_VECTOR:
        return put_string(d, index, b, vector, err);
    default:
        break;
    }
    if (!spell(d, c, value, old))
        return unreadable(c, err);
    if (c->kind == COLUMN_DECIMAL)
        return tu_value_put_text(vector, d->text.data, d->text.size, err);
    /* The ? in a label may stand for another character. */
    if ((vector->column->flags & TU_COLUMN_UNLOGGED) && strchr(tu_buffer_text(&d->text), '?'))
        tu_vector_put_absent(vector);
    else if (c->kind == COLUMN_UUID)
        memcpy(tu_vector_put_fixed(vector), d->text.data, c->size);
    else
        put_bytes(vector, cursor_over(d->text.data, d->text.size));
    return TU_OK;
}
