/* From logical types to PostgreSQL's, and from a column's type to what it can be given. */
#include "sink/postgres/sink.h"

enum {
    BOOL = 16,
    CHAR = 18,
    NAME,
    TEXT = 25,
    BPCHAR = 1042,
    VARCHAR,
    TIME = 1083,
    INTERVAL = 1186,
    TIMETZ = 1266,
    NUMERIC = 1700,
    JSONB = 3802
};

#define FIRST_DAY (-2440588) /* of PostgreSQL's calendar, since 1970 */
#define LAST_DAY 2145042905
#define DAY INT64_C(86400000000)

enum { MODIFIER_BASE = 4 };

static const wire_type wire_types[] = {
    [TU_BOOL] = {"boolean", BOOL},
    [TU_INT8] = {"smallint", 21},
    [TU_INT16] = {"smallint", 21},
    [TU_INT32] = {"integer", 23},
    [TU_INT64] = {"bigint", 20},
    [TU_UINT8] = {"smallint", 21},
    [TU_UINT16] = {"integer", 23},
    [TU_UINT32] = {"bigint", 20},
    [TU_UINT64] = {"numeric", NUMERIC},
    [TU_FLOAT32] = {"real", 700},
    [TU_FLOAT64] = {"double precision", 701},
    [TU_DECIMAL] = {"numeric", NUMERIC},
    [TU_TEXT] = {"text", TEXT},
    [TU_JSON] = {"text", TEXT},
    [TU_BYTES] = {"bytea", 17},
    [TU_UUID] = {"uuid", 2950},
    [TU_DATE] = {"date", 1082},
    [TU_TIME] = {"time without time zone", TIME},
    [TU_TIMESTAMP] = {"timestamp without time zone", 1114},
    [TU_TIMESTAMPTZ] = {"timestamp with time zone", 1184},
};

wire_type wire_type_for(tu_arena *arena, tu_type type)
{
    wire_type wire = wire_types[type.id];
    wire.name = type.array ? tu_arena_format(arena, "%s[]", wire.name) : wire.name;
    return wire;
}

static const char *logical_type(tu_arena *arena, const tu_column *given)
{
    tu_type type = given->type;
    const char *name = wire_types[type.id].name;
    /* A field's digits may grow, and a numeric without limits is then not written anew. */
    if (type.id == TU_DECIMAL && !(given->flags & TU_COLUMN_INFERRED))
        name = tu_arena_format(arena, "numeric(%d,%d)", type.precision, type.scale);
    else if (type.id == TU_UINT64)
        name = "numeric(20,0)";
    else if (type.id == TU_JSON)
        name = "jsonb";
    else if (type.id >= TU_TIMESTAMP && type.scale < 6)
        name = tu_arena_format(arena, "timestamp(%d)%s", type.scale, name + strlen("timestamp"));
    return type.array ? tu_arena_format(arena, "%s[]", name) : name;
}

tu_status type_plan(sink *s, tu_arena *arena, const tu_column *given, const char **type,
                    tu_error *err)
{
    const char *native = given->flags & TU_COLUMN_NATIVE ? given->native : NULL;
    PGresult *r;
    *type = logical_type(arena, given);
    if (!native)
        return TU_OK;
    size_t size = strlen(native);
    if (given->type.id == TU_TEXT && size > 2 && strcmp(native + size - 2, "[]") == 0)
        *type = "text[]";
    /* These name objects of the source. */
    if (strncmp(native, "reg", strlen("reg")) == 0 && !strchr(native, '.'))
        return TU_OK;
    if (strncmp(native, "aclitem", strlen("aclitem")) == 0)
        return TU_OK;
    if (!strchr(native, '.')) {
        *type = native;
        return TU_OK;
    }
    /* Any other type is used if the sink has one of its name that is no table's. */
    TU_TRY(pg_ask(&s->link, &r, err,
                  "SELECT FROM pg_type t WHERE oid = to_regtype($1) AND NOT EXISTS (SELECT FROM "
                  "pg_class WHERE reltype IN (t.oid, nullif(t.typelem, 0)) AND relkind <> 'c')",
                  native, NULL));
    *type = PQntuples(r) ? native : *type;
    PQclear(r);
    return TU_OK;
}

static bool is_string(tu_type type)
{
    return !type.array && (type.id == TU_TEXT || type.id == TU_JSON);
}

/* Where the engine cannot hold a column's values, the server reads their text. */
static tu_type stored_type(const attribute *a, tu_type given)
{
    tu_type type = a->codec.natural;
    if (a->codec.is_array && !given.array)
        return tu_type_of(TU_TEXT);
    if (a->scalar.oid == NUMERIC && a->scalar.modifier < 0) {
        bool is_exact = given.id == TU_DECIMAL || (given.id >= TU_INT8 && given.id <= TU_UINT64);
        type = is_exact ? given : tu_type_of(TU_TEXT);
    }
    if (a->codec.kind == PG_TIMESTAMP && a->scalar.modifier >= 0)
        type.scale = (uint8_t)a->scalar.modifier;
    type.array = a->codec.is_array;
    return type;
}

/* Whether the server would silently round or truncate what the engine lets pass. */
static bool may_round(const attribute *a, tu_type stored)
{
    enum { NEGATIVE_SCALE = 0x400 };
    uint32_t oid = a->scalar.oid;
    int32_t modifier = a->scalar.modifier;
    if (modifier < 0)
        return oid == CHAR || oid == NAME;
    if (oid == NUMERIC)
        return stored.id == TU_TEXT || ((modifier - MODIFIER_BASE) & NEGATIVE_SCALE);
    if (oid == TIME || oid == TIMETZ || (a->codec.kind == PG_TIMESTAMP && stored.id == TU_TEXT))
        return modifier < 6;
    return oid == INTERVAL;
}

/* Whether the column holds every value of the source's, also those that `given` does not: NaN, any
 * number of digits, arrays of several dimensions. */
static bool holds_source(const attribute *a, const tu_column *given, tu_type stored, bool is_same)
{
    /* A character that the sink refuses is unfit in any column of text. */
    bool is_text = stored.id == TU_TEXT || stored.id == TU_JSON;
    if (is_same)
        return !is_text || stored.array;
    if (!(given->flags & TU_COLUMN_NATIVE) || !tu_type_widens(given->type, stored) || is_text)
        return false;
    /* The widest decimal stands for a numeric without limits. */
    return given->type.id != TU_DECIMAL || a->scalar.modifier < 0 ||
           given->type.precision < TU_DECIMAL_MAX_DIGITS;
}

static void set_limits(const sink *s, const attribute *a, tu_column *stored)
{
    tu_type type = stored->type;
    if (type.id == TU_TEXT || a->scalar.oid == JSONB)
        stored->flags |= TU_COLUMN_NO_NUL;
    if ((type.id == TU_TEXT || type.id == TU_JSON) &&
        tu_text_equal(PQparameterStatus(s->link.conn, "client_encoding"), "UTF8"))
        stored->flags |= TU_COLUMN_UTF8;
    if (type.id >= TU_DATE) {
        stored->flags |= TU_COLUMN_BOUNDED;
        stored->min = type.id == TU_DATE ? FIRST_DAY : type.id == TU_TIME ? 0 : FIRST_DAY * DAY;
        stored->max = type.id == TU_DATE ? LAST_DAY : type.id == TU_TIME ? DAY : INT64_MAX - 1;
    } else if ((a->scalar.oid == VARCHAR || a->scalar.oid == BPCHAR) && a->scalar.modifier >= 0 &&
               a->codec.is_array == type.array) {
        stored->flags |= TU_COLUMN_MAX_CHARS;
        stored->max = a->scalar.modifier - MODIFIER_BASE;
    }
}

tu_status type_match(const sink *s, tu_arena *arena, tu_column *stored, column *c, bool *is_direct,
                     tu_error *err)
{
    const attribute *a = c->attribute;
    bool is_same = (stored->flags & TU_COLUMN_NATIVE) && tu_text_equal(stored->native, a->type);
    if ((a->codec.is_array && !stored->type.array && !is_string(stored->type)) ||
        (!is_same && may_round(a, stored_type(a, stored->type)))) {
        tu_error_fill(err, TU_E_TABLE, "column \"%s\" is %s in the sink, which cannot hold %s",
                      a->name, a->type, tu_type_print(stored->type).text);
        return tu_error_hint(err, "Make it %s.", logical_type(arena, stored));
    }
    tu_type type = stored_type(a, stored->type);
    stored->flags |= holds_source(a, stored, type, is_same) ? TU_COLUMN_VERBATIM : 0U;
    stored->type = type;
    stored->flags &= ~(uint32_t)TU_COLUMN_NULLABLE;
    stored->flags |= a->not_null && !a->generated ? 0U : TU_COLUMN_NULLABLE;
    set_limits(s, a, stored);

    c->wire = wire_type_for(arena, type);
    if (a->scalar.oid == JSONB && !a->codec.is_array) {
        c->wire = (wire_type){"jsonb", JSONB};
        stored->flags |= is_same ? 0U : TU_COLUMN_JSON_VALUE;
    }
    *is_direct = a->codec.is_array ? strcmp(c->wire.name, a->type) == 0
                                   : c->wire.oid == a->scalar.oid || a->codec.kind == PG_STRING;
    return TU_OK;
}
