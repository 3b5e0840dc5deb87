/* Values as the server prints them, and dates and times from SQL or from the binlog. */
#include "source/mysql/column.h"

#include <inttypes.h>
#include <stdlib.h>

static const int64_t second = 1000000;

static bool is_valid_date(const moment *m)
{
    static const int lengths[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    bool leaps = m->year % 4 == 0 && (m->year % 100 != 0 || m->year % 400 == 0);
    return m->month >= 1 && m->month <= 12 && m->day >= 1 &&
           m->day <= lengths[m->month - 1] + (leaps && m->month == 2);
}

/* Counted in years that begin in March, from one before the year 0. */
static int64_t days_since_1970(const moment *m)
{
    int64_t year = m->year + 400 - (m->month <= 2), month = (m->month + 9) % 12;
    return year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + m->day -
           865566;
}

/* With six digits of a second, unless it has no fraction. */
static void add_moment(tu_buffer *text, const column *c, const moment *m, bool has_fraction)
{
    tu_buffer_add_text(text, m->negative ? "-" : "");
    if (c->kind != COLUMN_TIME)
        tu_buffer_printf(text, "%04" PRId64 "-%02" PRId64 "-%02" PRId64 "%s", m->year, m->month,
                         m->day, c->kind == COLUMN_DATE ? "" : " ");
    if (c->kind != COLUMN_DATE)
        tu_buffer_printf(text, "%02" PRId64 ":%02" PRId64 ":%02" PRId64, m->hour, m->minute,
                         m->second);
    if (has_fraction)
        tu_buffer_printf(text, ".%06" PRId64, m->micros);
}

/* As value.h would print it, if it were a day of the calendar. */
static void put_as_text(tu_vector *vector, const column *c, const moment *m)
{
    tu_buffer text = {0};
    add_moment(&text, c, m, m->micros);
    while (m->micros && text.data[text.size - 1] == '0')
        text.size--;
    tu_buffer_add_text(&text, c->kind == COLUMN_TIMESTAMP ? "+00" : "");
    tu_vector_put_bytes(vector, text.data, text.size);
    tu_buffer_free(&text);
}

static tu_buffer as_server_prints(const column *c, const moment *m)
{
    enum { MICRO_DIGITS = 6 };
    tu_buffer text = {0};
    bool has_fraction = c->kind != COLUMN_DATE && c->scale;
    add_moment(&text, c, m, has_fraction);
    text.size -= has_fraction ? MICRO_DIGITS - TU_MIN(c->scale, MICRO_DIGITS) : 0;
    return text;
}

/* Some sinks hold neither the year 0 nor a time outside the day, and then need their exact text. */
static void keep_spelling(tu_vector *vector, const column *c, const moment *m)
{
    if (c->kind == COLUMN_TIME ? !c->scale || (!m->negative && m->hour < 24) : m->year != 0)
        return;
    tu_buffer text = as_server_prints(c, m);
    tu_vector_set_spelling(vector, text.data, text.size);
    tu_buffer_free(&text);
}

static tu_status put_invalid_date(tu_vector *vector, const column *c, const moment *m,
                                  tu_error *err)
{
    tu_buffer text = as_server_prints(c, m);
    tu_status st = tu_value_put_exact(vector, text.data, text.size,
                                      "is not a valid date, such as 0000-00-00", err);
    tu_buffer_free(&text);
    return st;
}

tu_status moment_put(tu_vector *vector, const column *c, const moment *m, tu_error *err)
{
    int64_t clock = ((m->hour * 60 + m->minute) * 60 + m->second) * second + m->micros;
    if (!vector->width) {
        put_as_text(vector, c, m);
        return TU_OK;
    }
    if (c->kind == COLUMN_TIME)
        tu_vector_put_int(vector, m->negative ? -clock : clock);
    else if (is_valid_date(m))
        tu_vector_put_int(vector, c->kind == COLUMN_DATE
                                      ? days_since_1970(m)
                                      : days_since_1970(m) * 86400 * second + clock);
    else
        return put_invalid_date(vector, c, m, err);
    keep_spelling(vector, c, m);
    return TU_OK;
}

/* Reads digits and the separator after them. */
static int64_t read_field(const char **at, const char *end)
{
    int64_t value = 0;
    for (; *at < end && **at >= '0' && **at <= '9' && value < 10000; ++*at)
        value = value * 10 + (**at - '0');
    *at += *at < end;
    return value;
}

static moment read_moment(const column *c, const char *at, const char *end)
{
    moment m = {.negative = at < end && *at == '-'};
    int64_t *fields[] = {&m.year, &m.month, &m.day, &m.hour, &m.minute, &m.second};
    at += m.negative;
    for (size_t i = c->kind == COLUMN_TIME ? 3 : 0; i < TU_COUNT(fields); i++)
        *fields[i] = read_field(&at, end);
    for (int i = 0; i < 6; i++)
        m.micros = m.micros * 10 + (at < end ? *at++ - '0' : 0);
    return m;
}

static int64_t read_integer(const char *at, const char *end)
{
    cursor digits = cursor_over(at, (size_t)(end - at));
    bool negative = cursor_accept(&digits, "-");
    uint64_t value;
    cursor_decimal(&digits, UINT64_MAX, &value);
    return (int64_t)(negative ? -value : value);
}

tu_status undecodable_put(tu_vector *vector, const column *c, cursor stored, tu_error *err)
{
    tu_buffer text = {0};
    while (c->kind == COLUMN_CHAR && cursor_left(&stored) && stored.end[-1] == ' ')
        stored.end--;
    tu_buffer_add_text(&text, "\\x");
    tu_buffer_add_hex(&text, stored.at, cursor_left(&stored));
    tu_status st = tu_value_put_exact(vector, text.data, text.size, TU_WHY_UNDECODABLE, err);
    tu_buffer_free(&text);
    return st;
}

tu_status printed_put(tu_vector *vector, const column *c, const char *text, size_t size,
                      tu_error *err)
{
    switch (c->kind) {
    case COLUMN_INTEGER:
    case COLUMN_BIT:
    case COLUMN_YEAR:
        tu_vector_put_int(vector, read_integer(text, text + size));
        return TU_OK;
    case COLUMN_FLOAT:
        tu_vector_put_float(vector, strtod(text, NULL));
        return TU_OK;
    case COLUMN_DECIMAL:
    case COLUMN_UUID:
        return tu_value_put_text(vector, text, size, err);
    case COLUMN_DATE:
    case COLUMN_TIME:
    case COLUMN_DATETIME:
    case COLUMN_TIMESTAMP: {
        moment m = read_moment(c, text, text + size);
        return moment_put(vector, c, &m, err);
    }
    default:
        tu_vector_put_bytes(vector, text, size);
        return TU_OK;
    }
}
