/* What a statement does to the values of existing rows. Sinks are altered in place based on these
 * answers, so whatever is not understood counts as a change of values. The server's sql_mode is
 * unknown, so it is assumed to coerce a value and not refuse it. */
#include "parser/mysql/parser.h"

#include "common/bytes/text.h"

#include <inttypes.h>

enum { MAX_BINARY = 255 };

static bool charset_holds(const char *from, const char *to)
{
    if (tu_text_equal(from, to))
        return true;
    return tu_text_equal(to, "utf8mb4") &&
           (tu_text_equal(from, "utf8mb3") || tu_text_equal(from, "ascii"));
}

static bool string_holds(const my_type *from, const my_type *to)
{
    if (to->family < MY_CHAR || to->family > MY_TEXT || !charset_holds(from->charset, to->charset))
        return false;
    /* A CHAR loses its spaces at the end, and a BINARY is padded to its length. */
    if (to->family == MY_CHAR)
        return from->family == MY_CHAR &&
               (to->logical.id == TU_BYTES ? to->size == from->size : to->size >= from->size);
    if (from->family == MY_TEXT)
        return to->family == MY_TEXT && to->size >= from->size;
    if (to->family == MY_VARCHAR)
        return to->size >= from->size;
    return from->size * my_character_width(from->charset) < 1LL << 8 * to->size;
}

static bool number_holds(const my_type *from, const my_type *to)
{
    if (to->is_unsigned && !from->is_unsigned)
        return false;
    if (from->family == MY_INTEGER && to->family == MY_INTEGER)
        return to->size >= from->size + (from->is_unsigned && !to->is_unsigned);
    if (from->family == MY_FLOAT && to->scale >= 0)
        return from->size == to->size && from->scale == to->scale &&
               tu_type_equal(from->logical, to->logical);
    return to->family <= MY_FLOAT && (from->scale < 0) == (to->scale < 0) &&
           tu_type_widens(from->logical, to->logical);
}

bool my_retype_keeps_values(const my_type *from, const my_type *to)
{
    switch (from->family) {
    case MY_INTEGER:
    case MY_DECIMAL:
    case MY_FLOAT:
        return number_holds(from, to);
    case MY_CHAR:
    case MY_VARCHAR:
    case MY_TEXT:
        return string_holds(from, to);
    case MY_ENUM:
    case MY_SET: {
        size_t size = strlen(from->labels);
        return to->family == from->family && charset_holds(from->charset, to->charset) &&
               strncmp(from->labels, to->labels, size) == 0 && to->labels[size] != '\'';
    }
    default:
        return strcmp(from->name, to->name) == 0 && to->size >= from->size;
    }
}

typedef struct literal {
    ddl_kind kind; /* DDL_NUMBER, DDL_STRING or DDL_BITS */
    const char *text;
    size_t size;
} literal;

static bool read_literal(my_parser *p, ddl_span span, literal *value)
{
    const ddl_reader *r = p->r;
    size_t at = span.first;
    bool negative = ddl_is(r, at, "-");
    at += ddl_is(r, at, "- + N _utf8 _utf8mb3 _utf8mb4 _ascii _binary");
    value->kind = ddl_kind_at(r, at);
    if (at + 1 != span.end || (ddl_is(r, span.first, "- +") && value->kind != DDL_NUMBER))
        return false;
    if (value->kind == DDL_STRING) {
        value->text = my_string(r, at, p->scanner.plain_backslashes, &value->size);
    } else if (value->kind == DDL_BITS) {
        value->text = my_bytes(r, at, &value->size);
    } else if (value->kind == DDL_NUMBER) {
        const char *digits = ddl_text(r, at);
        negative &= digits[strspn(digits, "0.")] != '\0';
        value->text = tu_arena_format(r->arena, "%s%s", negative ? "-" : "", digits);
        value->size = strlen(value->text);
    } else if (ddl_is(r, at, "TRUE FALSE")) {
        *value = (literal){DDL_NUMBER, ddl_is(r, at, "TRUE") ? "1" : "0", 1};
    } else {
        return false;
    }
    return true;
}

static const char *bytes_fill(my_parser *p, const my_type *type, literal value)
{
    if (value.kind == DDL_NUMBER || type->family == MY_OTHER ||
        (type->family == MY_CHAR && type->size > MAX_BINARY))
        return NULL;
    tu_buffer text = {0};
    tu_buffer_add_text(&text, "\\x");
    tu_buffer_add_hex(&text, value.text, value.size);
    for (int64_t i = (int64_t)value.size; type->family == MY_CHAR && i < type->size; i++)
        tu_buffer_add_text(&text, "00");
    return keep_text(p->r->arena, &text);
}

static const char *bit_fill(my_parser *p, literal value)
{
    uint64_t bits = 0;
    if (value.kind == DDL_NUMBER)
        return ddl_canonical(&p->call, tu_type_of(TU_UINT64), value.text);
    for (size_t i = 0; i < value.size; i++)
        bits = bits << 8 | (uint8_t)value.text[i];
    return value.size <= sizeof bits ? tu_arena_format(p->r->arena, "%" PRIu64, bits) : NULL;
}

static const char *text_fill(my_parser *p, const my_type *type, literal value)
{
    int64_t characters = 0;
    while (type->family == MY_CHAR && value.size && value.text[value.size - 1] == ' ')
        value.size--;
    for (size_t i = 0; i < value.size; i++)
        characters += (value.text[i] & 0xC0) != 0x80;
    if (value.kind == DDL_NUMBER &&
        !tu_text_equal(value.text, ddl_canonical(&p->call, tu_type_of(TU_INT64), value.text)))
        return NULL;
    if (type->family != MY_TEXT && characters > type->size)
        return NULL;
    return tu_arena_strndup(p->r->arena, value.text, value.size);
}

/* Labels match by the column's collation, so only one that is spelt the same is certain. */
static const char *label_fill(my_parser *p, const my_type *type, literal value)
{
    if (value.kind != DDL_STRING)
        return NULL;
    if (type->family == MY_SET && !value.size)
        return "";
    const char *labels = tu_arena_format(p->r->arena, ",%s,", type->labels);
    const char *label = my_quote_label(p, value.text, value.size);
    return strstr(labels, tu_arena_format(p->r->arena, ",%s,", label)) ? value.text : NULL;
}

static const char *clock_fill(my_parser *p, const my_type *type, literal value)
{
    /* A TIMESTAMP is read in the session's zone. */
    if (value.kind != DDL_STRING || type->logical.id == TU_TIMESTAMPTZ ||
        value.text[strspn(value.text, "0123456789-:. T")] || ddl_has_zone(value.text) ||
        ddl_fraction_digits(value.text) > type->size)
        return NULL;
    return ddl_canonical(&p->call, type->logical, value.text);
}

static const char *fill_from(my_parser *p, const my_type *type, literal value)
{
    if (type->logical.id == TU_BYTES)
        return bytes_fill(p, type, value);
    if (type->family == MY_BIT)
        return bit_fill(p, value);
    if (value.kind == DDL_BITS || strlen(value.text) != value.size)
        return NULL;
    switch (type->family) {
    case MY_FLOAT:
        if (type->scale >= 0 &&
            (ddl_fraction_digits(value.text) > type->scale || strpbrk(value.text, "eE")))
            return NULL;
        break;
    case MY_YEAR: /* fewer digits stand for a year near 2000 */
        if ((value.size != 4 || !strchr("12", *value.text)) &&
            strcmp(value.text, value.kind == DDL_NUMBER ? "0" : "0000") != 0)
            return NULL;
        break;
    case MY_DATE:
    case MY_CLOCK:
        return clock_fill(p, type, value);
    case MY_CHAR:
    case MY_VARCHAR:
    case MY_TEXT:
        return text_fill(p, type, value);
    case MY_ENUM:
    case MY_SET:
        return label_fill(p, type, value);
    case MY_OTHER:
        return NULL;
    default:
        break;
    }
    return ddl_canonical(&p->call, type->logical, value.text);
}

/* What a NOT NULL column without a default gets. The zero date is no value of a logical type. */
static const char *implicit_fill(my_parser *p, const my_type *type)
{
    if (type->family <= MY_YEAR)
        return fill_from(p, type, (literal){DDL_NUMBER, "0", 1});
    if (type->family == MY_ENUM)
        return type->first_label;
    if (type->logical.id == TU_TIME)
        return "00:00:00";
    return fill_from(p, type, (literal){DDL_STRING, "", 0});
}

bool my_known_fill(my_parser *p, const my_action *action, const my_type *type, bool nullable,
                   const char **fill)
{
    ddl_span span = ddl_unwrap(p->r, action->value);
    literal value;
    *fill = NULL;
    if (action->computed || type->serial)
        return false;
    if (!span.end || (span.end == span.first + 1 && ddl_is(p->r, span.first, "NULL"))) {
        if (nullable)
            return true;
        *fill = implicit_fill(p, type);
    } else if (read_literal(p, span, &value)) {
        *fill = fill_from(p, type, value);
    }
    return *fill != NULL;
}

static bool is_ascii(const char *text, size_t size)
{
    while (size && (uint8_t)text[size - 1] < 0x80)
        size--;
    return !size;
}

/* The server takes the first label that its collation finds equal. */
static bool is_first_of_its_kind(my_parser *p, const my_type *type, literal value)
{
    const char *labels = tu_arena_format(p->r->arena, ",%s,", type->labels);
    const char *label =
        tu_arena_format(p->r->arena, ",%s,", my_quote_label(p, value.text, value.size));
    const char *own = strstr(labels, label);
    return !own || own == labels ||
           (strcasestr(labels, label) == own &&
            is_ascii(labels, (size_t)(own - labels) + strlen(label)));
}

/* A default in brackets is computed, and then coerced to fit the column. MariaDB also prints and
 * reads it again. */
static bool expression_stays(const my_type *type, literal value)
{
    if (type->family == MY_INTEGER)
        return type->size != 3; /* only mediumint is narrower than its logical type */
    if (type->family < MY_CHAR || type->family > MY_TEXT || !is_ascii(value.text, value.size))
        return false;
    int64_t size = (int64_t)value.size;
    return type->family == MY_TEXT
               ? size * my_character_width(type->charset) < 1LL << 8 * type->size
               : size <= type->size;
}

bool my_fill_is_certain(my_parser *p, const my_action *action, const my_type *type,
                        const char *fill)
{
    ddl_span span = ddl_unwrap(p->r, action->value);
    bool is_text = type->family >= MY_CHAR && type->family <= MY_SET;
    /* A table whose character set is not known is taken to hold ASCII. */
    const char *target = !is_text ? "binary" : type->charset ? type->charset : "ascii";
    literal value;
    if (!span.end || !read_literal(p, span, &value))
        return type->family != MY_ENUM || !fill ||
               my_string_is_certain(p, NULL, fill, strlen(fill), target);
    if (span.first != action->value.first && !expression_stays(type, value))
        return false;
    /* The servers differ on a zero's sign, and a number with an exponent is a double first. */
    if (type->family == MY_FLOAT ? tu_text_equal(fill, "-0")
                                 : value.kind == DDL_NUMBER && strpbrk(value.text, "eE"))
        return false;
    if (value.kind != DDL_STRING)
        return true;
    if ((p->session.empty_is_null && !value.size) ||
        (p->session.quotes_names && *ddl_text(p->r, span.end - 1) == '"') ||
        (type->labels && !is_first_of_its_kind(p, type, value)))
        return false;
    const char *introducer = NULL;
    if (span.end > span.first + 1)
        introducer = ddl_is(p->r, span.first, "N _utf8")
                         ? "utf8mb3"
                         : ddl_lower(ddl_text(p->r, span.first)) + 1;
    return my_string_is_certain(p, introducer, value.text, value.size, target);
}
