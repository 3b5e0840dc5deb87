/* From the spelling of a type to its logical type and its one normal spelling. */
#include "parser/mysql/parser.h"

#include "common/sql/quote.h"

#include <inttypes.h>

enum { MAX_DIGITS = 65, FLOAT_BITS = 24, FINEST_TIME = 6 };

static const struct {
    const char *names; /* the first is the normal one */
    my_family family;
    tu_type_id logical;
    int64_t size;        /* unless the spelling gives one */
    const char *charset; /* that the name implies */
} kinds[] = {
    {"tinyint int1 bool boolean", MY_INTEGER, TU_INT8, 1},
    {"smallint int2", MY_INTEGER, TU_INT16, 2},
    {"mediumint int3 middleint", MY_INTEGER, TU_INT32, 3},
    {"int int4 integer", MY_INTEGER, TU_INT32, 4},
    {"bigint int8 serial", MY_INTEGER, TU_INT64, 8},
    {"decimal dec fixed numeric", MY_DECIMAL, TU_DECIMAL, 10},
    {"float float4", MY_FLOAT, TU_FLOAT32},
    {"double float8 real", MY_FLOAT, TU_FLOAT64},
    {"bit", MY_BIT, TU_UINT64, 1},
    {"year", MY_YEAR, TU_UINT16},
    {"date", MY_DATE, TU_DATE},
    {"time", MY_CLOCK, TU_TIME},
    {"datetime", MY_CLOCK, TU_TIMESTAMP},
    {"timestamp", MY_CLOCK, TU_TIMESTAMPTZ},
    {"char", MY_CHAR, TU_TEXT, 1},
    {"nchar", MY_CHAR, TU_TEXT, 1, "utf8mb3"},
    {"binary", MY_CHAR, TU_TEXT, 1, "binary"},
    {"varchar varcharacter", MY_VARCHAR, TU_TEXT, -1},
    {"nvarchar", MY_VARCHAR, TU_TEXT, -1, "utf8mb3"},
    {"varbinary", MY_VARCHAR, TU_TEXT, -1, "binary"},
    {"tinytext", MY_TEXT, TU_TEXT, 1},
    {"text", MY_TEXT, TU_TEXT, 2},
    {"mediumtext", MY_TEXT, TU_TEXT, 3},
    {"longtext", MY_TEXT, TU_TEXT, 4},
    {"tinyblob", MY_TEXT, TU_TEXT, 1, "binary"},
    {"blob", MY_TEXT, TU_TEXT, 2, "binary"},
    {"mediumblob", MY_TEXT, TU_TEXT, 3, "binary"},
    {"longblob", MY_TEXT, TU_TEXT, 4, "binary"},
    {"enum", MY_ENUM, TU_TEXT},
    {"set", MY_SET, TU_TEXT},
    {"json", MY_OTHER, TU_JSON},
    {"uuid", MY_OTHER, TU_UUID},
    {"inet4", MY_OTHER, TU_TEXT},
    {"inet6", MY_OTHER, TU_TEXT},
    {"vector", MY_OTHER, TU_BYTES, 2048},
    {"geometry", MY_OTHER, TU_BYTES},
    {"point", MY_OTHER, TU_BYTES},
    {"linestring", MY_OTHER, TU_BYTES},
    {"polygon", MY_OTHER, TU_BYTES},
    {"multipoint", MY_OTHER, TU_BYTES},
    {"multilinestring", MY_OTHER, TU_BYTES},
    {"multipolygon", MY_OTHER, TU_BYTES},
    {"geometrycollection geomcollection", MY_OTHER, TU_BYTES},
};

static bool has_charset(const my_type *type)
{
    return type->family >= MY_CHAR && type->family <= MY_SET;
}

int64_t my_character_width(const char *charset)
{
    size_t size = charset ? strlen(charset) : 0;
    if (!charset || ddl_among(charset, size, "utf8mb4 utf16 utf16le utf32 gb18030"))
        return 4;
    if (ddl_among(charset, size, "utf8mb3 ujis eucjpms"))
        return 3;
    return ddl_among(charset, size, "ucs2 big5 cp932 euckr gb2312 gbk sjis") ? 2 : 1;
}

/* The size of the smallest text type that holds so many bytes. */
static int64_t text_size_for(int64_t bytes)
{
    return 1 + (bytes > 0xFF) + (bytes > 0xFFFF) + (bytes > 0xFFFFFF);
}

static void normalize_string(my_type *type)
{
    static const char *const names[][2] = {
        {"tinytext", "tinyblob"}, {"text", "blob"},   {"mediumtext", "mediumblob"},
        {"longtext", "longblob"}, {"char", "binary"}, {"varchar", "varbinary"},
    };
    bool binary = tu_text_equal(type->charset, "binary");
    if (type->family == MY_ENUM || type->family == MY_SET)
        return;
    int64_t row = type->family == MY_TEXT ? type->size - 1 : type->family == MY_CHAR ? 4 : 5;
    type->name = names[row][binary];
    type->logical = tu_type_of(binary ? TU_BYTES : TU_TEXT);
}

void my_convert(my_type *type, const char *charset)
{
    if (!has_charset(type) || tu_text_equal(type->charset, "binary"))
        return;
    if (type->family == MY_TEXT && type->charset && charset) {
        int64_t characters = ((1LL << 8 * type->size) - 1) / my_character_width(type->charset);
        type->size = text_size_for(characters * my_character_width(charset));
    }
    type->charset = charset;
    normalize_string(type);
}

const char *my_quote_label(my_parser *p, const char *label, size_t size)
{
    tu_buffer quoted = {0};
    sql_add_quoted(&quoted, &sql_mysql_string, label, size);
    return keep_text(p->r->arena, &quoted);
}

/* A label in hex is bytes of the column's character set. One that the column cannot hold becomes
 * question marks, which the catalog shows. */
static bool label_is_certain(const my_parser *p, size_t at, const char *label, size_t size,
                             const my_type *type)
{
    bool is_hex = ddl_kind_at(p->r, at) == DDL_BITS;
    bool is_bytes = is_hex || strcmp(p->session.connection, "binary") == 0 ||
                    tu_text_equal(type->charset, "binary");
    return my_string_is_certain(p, is_hex ? "binary" : NULL, label, size,
                                is_bytes && type->charset ? type->charset : "utf8mb4");
}

static tu_status read_labels(my_parser *p, const ddl_reader *r, size_t at, my_type *type)
{
    tu_buffer labels = {0};
    do {
        size_t size;
        at += ddl_kind_at(r, at + 1) == DDL_WORD ? 2 : 1; /* a character set may stand before it */
        if (ddl_kind_at(r, at) != DDL_STRING && ddl_kind_at(r, at) != DDL_BITS) {
            tu_buffer_free(&labels);
            return ddl_unexpected(r, at);
        }
        /* `native` is written with escapes, whatever the mode of the text. */
        const char *label =
            ddl_kind_at(r, at) == DDL_BITS
                ? my_bytes(r, at, &size)
                : my_string(r, at, r == p->r && p->scanner.plain_backslashes, &size);
        while (size && label[size - 1] == ' ')
            size--;
        type->is_doubtful |= r == p->r && !label_is_certain(p, at, label, size, type);
        if (!labels.size && !memchr(label, 0, size))
            type->first_label = tu_arena_strndup(p->r->arena, label, size);
        tu_buffer_printf(&labels, "%s%s", labels.size ? "," : "", my_quote_label(p, label, size));
    } while (ddl_is(r, ++at, ","));
    type->labels = keep_text(p->r->arena, &labels);
    return ddl_expect(r, at, ")");
}

/* Whether the numbers in brackets suit the type. */
static bool take_numbers(my_type *type, const int64_t *n, int count)
{
    switch (type->family) {
    case MY_INTEGER: /* a width is only for display, but tinyint(1) marks a boolean */
        type->boolean = type->size == 1 && n[0] == 1;
        return count == 1;
    case MY_YEAR:
        return count == 1;
    case MY_DECIMAL:
        type->size = n[0] || n[1] ? n[0] : type->size;
        type->scale = n[1];
        return n[0] <= MAX_DIGITS && n[1] <= n[0];
    case MY_FLOAT:
        if (count == 2) {
            type->size = n[0];
            type->scale = n[1];
        } else if (n[0] > FLOAT_BITS) {
            type->name = "double";
            type->logical = tu_type_of(TU_FLOAT64);
        }
        return true;
    case MY_TEXT:
        if (n[0])
            type->size = text_size_for(n[0] * my_character_width(type->charset));
        return count == 1;
    case MY_DATE:
        return false;
    default:
        type->size = type->family == MY_BIT ? TU_MAX(n[0], 1) : n[0];
        return count == 1 && (type->family != MY_BIT || n[0] <= 64) &&
               (type->family != MY_CLOCK || n[0] <= FINEST_TIME);
    }
}

static tu_status read_group(my_parser *p, const ddl_reader *r, const my_spelling *spelling,
                            my_type *type)
{
    bool labelled = type->family == MY_ENUM || type->family == MY_SET;
    int64_t n[2] = {0, 0};
    int count;
    if (!spelling->group && (labelled || type->size < 0))
        return ddl_fail(r, spelling->at, "this type needs %s", labelled ? "labels" : "a length");
    if (!spelling->group)
        return TU_OK;
    if (labelled)
        return read_labels(p, r, spelling->group, type);
    TU_TRY(ddl_numbers(r, spelling->group, 2, n, &count));
    if (n[0] < 0 || n[1] < 0 || !take_numbers(type, n, count))
        return ddl_fail(r, spelling->group, "these numbers do not suit the type");
    return TU_OK;
}

tu_status my_resolve(my_parser *p, const ddl_reader *r, const my_spelling *spelling,
                     const char *charset, my_type *type)
{
    const char *name = spelling->name;
    if (p->session.real_is_float && strcmp(name, "real") == 0)
        name = "float";
    size_t i = 0, size = strlen(name);
    while (i < TU_COUNT(kinds) && !ddl_among(name, size, kinds[i].names))
        i++;
    if (i == TU_COUNT(kinds))
        return ddl_fail(r, spelling->at, "there is no type \"%.64s\"", spelling->name);
    *type = (my_type){
        .family = kinds[i].family,
        .name = tu_arena_strndup(p->r->arena, kinds[i].names, strcspn(kinds[i].names, " ")),
        .size = kinds[i].size,
        .scale = kinds[i].family == MY_FLOAT ? -1 : 0,
        .boolean = ddl_among(name, size, "bool boolean"),
        .serial = ddl_among(name, size, "serial"),
        .is_doubtful = p->session.renames_types || p->sets_own_mode,
        .logical = tu_type_of(kinds[i].logical),
    };
    if (type->family <= MY_FLOAT) {
        type->is_unsigned = spelling->is_unsigned || type->serial;
        type->zerofill = spelling->zerofill;
    }
    if (has_charset(type)) {
        charset = spelling->charset ? spelling->charset : charset;
        type->charset = tu_arena_strdup(p->r->arena, kinds[i].charset ? kinds[i].charset : charset);
    }
    TU_TRY(read_group(p, r, spelling, type));
    if (type->family == MY_INTEGER && type->is_unsigned)
        type->logical.id += TU_UINT8 - TU_INT8;
    if (type->family == MY_DECIMAL)
        type->logical = (tu_type){TU_DECIMAL, (uint8_t)type->size, (uint8_t)type->scale, false};
    if (has_charset(type))
        normalize_string(type);
    return TU_OK;
}

bool my_read_type(my_parser *p, const char *native, my_type *type)
{
    if (!native)
        return false;
    ddl_reader inner;
    my_scanner scanner = {0};
    tu_error unwanted;
    my_statement s = {.vocabulary = &p->call.vocabulary, .only_a_type = true};
    bool good = ddl_reader_open(&inner, native, strlen(native), &unwanted) == TU_OK &&
                my_scan(&scanner, &inner) == TU_OK && my_parse(&inner, &s) == TU_OK &&
                my_resolve(p, &inner, &s.column->type, NULL, type) == TU_OK;
    my_scanner_free(&scanner);
    ddl_reader_close(&inner);
    return good;
}

const char *my_native(my_parser *p, const my_type *type)
{
    tu_buffer text = {0};
    my_family family = type->family;
    tu_buffer_add_text(&text, type->name);
    if (type->labels)
        tu_buffer_printf(&text, "(%s)", type->labels);
    else if (family == MY_DECIMAL || (family == MY_FLOAT && type->scale >= 0))
        tu_buffer_printf(&text, "(%" PRId64 ",%" PRId64 ")", type->size, type->scale);
    else if (family == MY_BIT || family == MY_CHAR || family == MY_VARCHAR ||
             (type->boolean && !type->is_unsigned) ||
             ((family == MY_CLOCK || family == MY_OTHER) && type->size))
        tu_buffer_printf(&text, "(%" PRId64 ")", type->size);
    tu_buffer_add_text(&text, type->is_unsigned ? " unsigned" : "");
    tu_buffer_add_text(&text, type->zerofill ? " zerofill" : "");
    if (type->charset && type->logical.id != TU_BYTES)
        tu_buffer_printf(&text, " character set %s", type->charset);
    return keep_text(p->r->arena, &text);
}
