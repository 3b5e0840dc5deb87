/* From the spelling of a type to what the catalog would say of it. */
#include "parser/postgres/parser.h"

#include <inttypes.h>

enum { MONEY_SCALE = 2, LENGTH_HEADER = 4, FINEST_TIME = 6, MAX_LENGTH = 83886080 };

typedef enum modifier_kind { NONE, CHARACTERS, BITS, DIGITS, TIME } modifier_kind;

typedef struct builtin {
    const char *name;
    const char *aliases; /* keywords, which count only without quotes and schema */
    uint32_t oid;
    const char *printed; /* NULL for `name` */
    modifier_kind modifier;
    const char *suffix; /* printed after the modifier */
} builtin;

static const builtin builtins[] = {
    {"bit", "", 1560, "bit", BITS},
    {"bool", "boolean", 16, "boolean"},
    {"bpchar", "", 1042, "character", CHARACTERS},
    {"bytea", "", 17},
    {"char", "", 18, "\"char\""},
    {"date", "", 1082},
    {"float4", "real", 700, "real"},
    {"float8", "float", 701, "double precision"},
    {"int2", "smallint", 21, "smallint"},
    {"int4", "int integer", 23, "integer"},
    {"int8", "bigint", 20, "bigint"},
    {"interval", "", 0, NULL, TIME},
    {"json", "", 114},
    {"jsonb", "", 3802},
    {"money", "", 790},
    {"name", "", 19},
    {"numeric", "dec decimal", 1700, NULL, DIGITS},
    {"oid", "", 26},
    {"text", "", 25},
    {"time", "", 1083, "time", TIME, " without time zone"},
    {"timestamp", "", 1114, "timestamp", TIME, " without time zone"},
    {"timestamptz", "", 1184, "timestamp", TIME, " with time zone"},
    {"timetz", "", 1266, "time", TIME, " with time zone"},
    {"uuid", "", 2950},
    {"varbit", "", 1562, "bit varying", BITS},
    {"varchar", "", 1043, "character varying", CHARACTERS},
};

static const char other_builtins[] =
    "aclitem box cid cidr circle datemultirange daterange gtsvector inet int2vector "
    "int4multirange int4range int8multirange int8range jsonpath line lseg macaddr macaddr8 "
    "nummultirange numrange oidvector path pg_lsn pg_snapshot point polygon refcursor regclass "
    "regcollation regconfig regdictionary regnamespace regoper regoperator regproc regprocedure "
    "regrole regtype tid tsmultirange tsquery tsrange tstzmultirange tstzrange tsvector "
    "txid_snapshot xid xid8 xml";

static bool find_builtin(const char *name, bool keyword, builtin *found)
{
    size_t size = strlen(name);
    for (size_t i = 0; i < TU_COUNT(builtins); i++)
        if (strcmp(builtins[i].name, name) == 0 ||
            (keyword && ddl_among(name, size, builtins[i].aliases))) {
            *found = builtins[i];
            return true;
        }
    *found = (builtin){.name = name};
    return ddl_among(name, size, other_builtins) && strstr(other_builtins, name);
}

static const char *serial_base(const char *name)
{
    static const char *const serials[][2] = {
        {"smallserial", "int2"}, {"serial2", "int2"},   {"serial", "int4"},
        {"serial4", "int4"},     {"bigserial", "int8"}, {"serial8", "int8"},
    };
    for (size_t i = 0; i < TU_COUNT(serials); i++)
        if (strcmp(serials[i][0], name) == 0)
            return serials[i][1];
    return NULL;
}

/* Sets the catalog's modifier, and gives the brackets that format_type prints for it. */
static tu_status read_modifier(pg_parser *p, const ddl_reader *r, const pg_spelling *spelling,
                               modifier_kind kind, int32_t *modifier, const char **printed)
{
    int64_t n[2] = {1, 0};
    int count = spelling->one_by_default;
    if (spelling->modifiers && kind == NONE)
        return ddl_fail(r, spelling->modifiers, "this type takes no modifier");
    if (spelling->modifiers)
        TU_TRY(ddl_numbers(r, spelling->modifiers, kind == DIGITS ? 2 : 1, n, &count));
    if (!count)
        return TU_OK;
    if (n[0] < (kind == TIME ? 0 : 1) || n[0] > (kind == DIGITS ? 1000 : MAX_LENGTH) ||
        n[1] < -1000 || n[1] > 1000)
        return ddl_fail(r, spelling->modifiers, "this type's modifier is out of range");
    n[0] = kind == TIME ? TU_MIN(n[0], FINEST_TIME) : n[0];
    if (kind == DIGITS) {
        *modifier = (int32_t)((n[0] << 16 | (n[1] & 0x7FF)) + LENGTH_HEADER);
        *printed = tu_arena_format(p->r->arena, "(%" PRId64 ",%" PRId64 ")", n[0], n[1]);
    } else {
        *modifier = (int32_t)n[0] + (kind == CHARACTERS ? LENGTH_HEADER : 0);
        *printed = tu_arena_format(p->r->arena, "(%" PRId64 ")", n[0]);
    }
    return TU_OK;
}

static tu_status resolve_builtin(pg_parser *p, const ddl_reader *r, pg_spelling spelling, builtin b,
                                 pg_resolved *type)
{
    if (spelling.modifiers && ddl_is(r, spelling.name.at, "FLOAT")) {
        int64_t bits;
        int count;
        TU_TRY(ddl_numbers(r, spelling.modifiers, 1, &bits, &count));
        find_builtin(bits <= 24 ? "float4" : "float8", false, &b);
        spelling.modifiers = 0;
    }
    const char *modifier = "", *name = b.printed ? b.printed : b.name;
    type->scalar.oid = b.oid;
    TU_TRY(read_modifier(p, r, &spelling, b.modifier, &type->scalar.modifier, &modifier));
    /* Without a length, "character" and "bit" would be read back as having a length of 1. */
    if (!*modifier && strcmp(b.name, "bpchar") == 0)
        name = "bpchar";
    if (!*modifier && strcmp(b.name, "bit") == 0)
        name = "\"bit\"";
    type->native = type->base =
        tu_arena_format(p->r->arena, "%s%s%s%s", name, spelling.fields ? spelling.fields : "",
                        modifier, b.suffix ? b.suffix : "");
    return TU_OK;
}

const char *pg_spell_custom(pg_parser *p, const char *space, const char *name)
{
    tu_arena *arena = p->r->arena;
    if (!*space || strcmp(space, "pg_catalog") == 0)
        return tu_arena_format(arena, "%s", pg_quote(arena, name));
    return tu_arena_format(arena, "%s.%s", pg_quote(arena, space), pg_quote(arena, name));
}

static void resolve_custom(pg_parser *p, const ddl_reader *r, const pg_spelling *spelling,
                           pg_resolved *type)
{
    pg_custom *user = pg_find_type(p, &spelling->name);
    tu_buffer native = {0};
    tu_buffer_add_text(&native, pg_spell_custom(p, user->note.space, user->note.name));
    size_t end = spelling->modifiers ? ddl_next(r, spelling->modifiers) : 0;
    for (size_t at = spelling->modifiers; at < end; at++)
        tu_buffer_add_text(&native, ddl_text(r, at));
    if (user->kind == PG_DOMAIN)
        *type = user->base;
    type->user = user;
    type->native = tu_arena_strdup(p->r->arena, tu_buffer_text(&native));
    type->base = user->kind == PG_DOMAIN ? type->base : type->native;
    tu_buffer_free(&native);
}

tu_status pg_resolve(pg_parser *p, const ddl_reader *r, const pg_spelling *spelling,
                     pg_resolved *type)
{
    const char *space = spelling->name.space, *name = spelling->name.name;
    const char *serial = space ? NULL : serial_base(name);
    bool in_catalog = !space || strcmp(space, "pg_catalog") == 0;
    bool keyword = !space && ddl_kind_at(r, spelling->name.at) == DDL_WORD;
    size_t dimensions = spelling->dimensions;
    builtin b;
    *type = (pg_resolved){.scalar.modifier = -1, .serial = serial != NULL};
    if (in_catalog && find_builtin(serial ? serial : name, keyword, &b)) {
        TU_TRY(resolve_builtin(p, r, *spelling, b, type));
    } else if (in_catalog && *name == '_' && find_builtin(name + 1, false, &b)) {
        TU_TRY(resolve_builtin(p, r, *spelling, b, type));
        dimensions = 1;
    } else {
        resolve_custom(p, r, spelling, type);
    }
    if (!dimensions)
        return TU_OK;
    if (type->array) {
        /* The elements are of a domain over an array, and so are text. */
        type->scalar = (pg_scalar){0, -1};
        type->base = type->native;
    }
    type->native = tu_arena_format(p->r->arena, "%s[]", type->native);
    type->array = true;
    type->as_text = dimensions > 1 || strcmp(type->base, "box") == 0;
    return TU_OK;
}

static bool read_type(pg_parser *p, const char *text, size_t size, pg_resolved *type)
{
    ddl_reader inner;
    pg_scanner scanner = {0};
    tu_error unwanted;
    pg_statement s = {.vocabulary = &p->call.vocabulary, .only_a_type = true};
    bool good = ddl_reader_open(&inner, text, size, &unwanted) == TU_OK &&
                pg_scan(&scanner, &inner) == TU_OK && pg_parse(&inner, &s) == TU_OK &&
                pg_resolve(p, &inner, &s.type, type) == TU_OK;
    pg_scanner_free(&scanner);
    ddl_reader_close(&inner);
    return good;
}

bool pg_read_type(pg_parser *p, const char *text, pg_resolved *type)
{
    return text && read_type(p, text, strlen(text), type);
}

bool pg_read_type_at(pg_parser *p, ddl_span span, pg_resolved *type)
{
    if (span.first >= span.end)
        return false;
    const ddl_token *first = ddl_token_at(p->r, span.first);
    const ddl_token *last = ddl_token_at(p->r, span.end - 1);
    return read_type(p, p->r->text + first->offset, last->offset + last->size - first->offset,
                     type);
}

pg_codec pg_codec_of(const pg_resolved *type)
{
    pg_codec codec = pg_codec_for(type->scalar.oid, type->scalar.modifier, false, MONEY_SCALE);
    codec.is_array = codec.natural.array = type->array;
    if (type->as_text)
        codec.natural = tu_type_of(TU_TEXT);
    return codec;
}

tu_type pg_natural_type(pg_parser *p, const tu_column *column)
{
    pg_resolved type;
    if (tu_type_equal(column->type, tu_type_of(TU_TEXT)) &&
        pg_read_type(p, column->native, &type) && type.array)
        return pg_codec_of(&type).natural;
    return column->type;
}
