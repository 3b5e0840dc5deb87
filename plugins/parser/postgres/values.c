/* What a statement does to the values of existing rows. Sinks are altered in place based on these
 * answers, so whatever is not understood counts as a change of values. */
#include "parser/postgres/parser.h"

enum { NAME = 19, TEXT = 25, BPCHAR = 1042, VARCHAR = 1043, LENGTH_HEADER = 4 };
enum { MAX_PADDING = 4096 };

/* Functions that give one value throughout a statement, and syntax that looks like a call. */
static const char stable_calls[] =
    "abs age and array array_fill at bit btrim case cast ceil char character coalesce concat "
    "current_database current_schema current_setting current_time current_timestamp date "
    "date_part date_trunc daterange decimal decode else encode extract floor greatest in "
    "int4range int8range interval json_build_array json_build_object jsonb_build_array "
    "jsonb_build_object least length localtime localtimestamp lower make_date make_interval "
    "make_time make_timestamp make_timestamptz md5 not now nullif numeric numrange or point repeat "
    "replace round row second statement_timestamp substring then time timestamp timestamptz "
    "timezone to_char to_date to_json to_jsonb to_timestamp to_tsvector transaction_timestamp trim "
    "tsrange tstzrange upper varchar varying when zone";

/* Types of common extensions, which are known to be no domains. */
static const char extension_types[] =
    "citext cube geography geometry halfvec hstore ltree sparsevec vector";

/* Splits `value::type` or `CAST(value AS type)`. Without a cast, `type` is empty. */
static ddl_span split_cast(const ddl_reader *r, ddl_span span, ddl_span *type)
{
    span = ddl_unwrap(r, span);
    const char *divider = "::";
    if (ddl_is(r, span.first, "CAST") && ddl_is(r, span.first + 1, "(") &&
        ddl_next(r, span.first + 1) == span.end) {
        span = (ddl_span){span.first + 2, span.end - 1};
        divider = "AS";
    }
    size_t at = span.first;
    while (at < span.end && !ddl_is(r, at, divider))
        at = ddl_next(r, at);
    at = TU_MIN(at, span.end);
    *type = (ddl_span){TU_MIN(at + 1, span.end), span.end};
    return ddl_unwrap(r, (ddl_span){span.first, at});
}

static bool using_is_plain(pg_parser *p, const pg_action *action, const pg_resolved *to)
{
    ddl_span cast, value = split_cast(p->r, action->value, &cast);
    ddl_kind kind = ddl_kind_at(p->r, value.first);
    pg_resolved type;
    if (value.end != value.first + 1 || (kind != DDL_WORD && kind != DDL_QUOTED) ||
        strcmp(pg_name(p->r, value.first), action->column.name) != 0)
        return false;
    /* Without quotes these are values, even if the column has the same name. */
    if (ddl_is(p->r, value.first,
               "NULL TRUE FALSE USER SESSION_USER SYSTEM_USER LOCALTIME LOCALTIMESTAMP "
               "CURRENT_CATALOG CURRENT_DATE CURRENT_ROLE CURRENT_SCHEMA CURRENT_TIME "
               "CURRENT_TIMESTAMP CURRENT_USER"))
        return false;
    return cast.first == cast.end ||
           (pg_read_type_at(p, cast, &type) && strcmp(type.native, to->native) == 0);
}

bool pg_retype_is_plain(pg_parser *p, const pg_action *action, const ddl_column *column,
                        bool partial, const pg_resolved *to)
{
    pg_resolved from;
    if (action->value.end && !using_is_plain(p, action, to))
        return false;
    if (!pg_read_type(p, column->is.native, &from))
        return partial && !column->is.native;
    if (from.array != to->array)
        return false;
    if (!column->key_place && column->is.type.array != pg_codec_of(to).natural.array)
        return false;
    if (strcmp(from.base, to->base) == 0)
        return true;
    /* An array that is replicated as text shows how its elements print. */
    return from.scalar.oid && to->scalar.oid && (!from.array || column->is.type.array) &&
           pg_retype_keeps_values(from.scalar, to->scalar);
}

static bool is_stable(const ddl_reader *r, ddl_span span)
{
    for (size_t at = span.first; at < span.end; at++) {
        ddl_kind kind = ddl_kind_at(r, at);
        if ((kind != DDL_WORD && kind != DDL_QUOTED) || !ddl_is(r, at + 1, "("))
            continue;
        const char *name = pg_name(r, at);
        if (!ddl_among(name, strlen(name), stable_calls) || !strstr(stable_calls, name) ||
            (ddl_is(r, at - 1, ".") && !ddl_is(r, at - 2, "pg_catalog")))
            return false;
    }
    return true;
}

static const char *string_fill(pg_parser *p, const pg_resolved *type, const char *text)
{
    size_t characters = 0, length = (size_t)type->scalar.modifier - LENGTH_HEADER;
    for (const char *c = text; *c; c++)
        characters += (*c & 0xC0) != 0x80;
    if (type->scalar.oid == NAME)
        return strlen(text) <= PG_NAME_BYTES ? text : NULL;
    if (type->scalar.modifier == -1)
        return text;
    if (characters > length || (type->scalar.oid == BPCHAR && length > MAX_PADDING))
        return NULL;
    int padding = type->scalar.oid == BPCHAR ? (int)(length - characters) : 0;
    return tu_arena_format(p->r->arena, "%s%*s", text, padding, "");
}

static const char *fill_from(pg_parser *p, const pg_resolved *type, const char *text, bool string)
{
    pg_codec codec = pg_codec_of(type);
    int32_t modifier = type->scalar.modifier;
    if (type->array)
        return strcmp(text, "{}") != 0 ? NULL : codec.natural.array ? "[]" : "{}";
    switch (codec.kind) {
    case PG_OTHER:
        return string && type->user && type->user->kind == PG_ENUM ? text : NULL;
    case PG_STRING:
        return string ? string_fill(p, type, text) : NULL;
    case PG_JSONB: /* the server rewrites all but the simplest */
        return ddl_among(text, strlen(text), "{} [] null true false") ? text : NULL;
    case PG_MONEY:
        return NULL;
    case PG_BYTEA:
        return ddl_canonical(&p->call, codec.natural, *text ? text : "\\x");
    case PG_NUMERIC: /* a negative scale rounds to tens */
        if (modifier != -1 && ((modifier - LENGTH_HEADER) & 0x400))
            return NULL;
        break;
    case PG_FLOAT: /* as a number, -0.0 is a numeric, which has no signed zero */
        if (!string && *text == '-' && !text[strspn(text, "-0.")])
            text++;
        break;
    case PG_DATE:
    case PG_TIME:
    case PG_TIMESTAMP:
        if (!strstr(text, "infinity") && ddl_has_zone(text) != (codec.natural.id == TU_TIMESTAMPTZ))
            return NULL;
        if (modifier != -1 && ddl_fraction_digits(text) > modifier)
            return NULL;
        break;
    default:
        break;
    }
    return ddl_canonical(&p->call, codec.natural, text);
}

/* Whether a literal has the same value with this cast as when assigned to the column without it. */
static bool cast_is_noop(pg_parser *p, ddl_span span, const pg_resolved *column, bool string)
{
    pg_resolved cast;
    if (!pg_read_type_at(p, span, &cast) || cast.array != column->array)
        return false;
    if (strcmp(cast.base, column->base) == 0)
        return true;
    uint32_t from = cast.scalar.oid, to = column->scalar.oid;
    pg_kind kind = pg_codec_of(column).kind;
    if (!from || cast.scalar.modifier != -1)
        return false;
    return from == to || ((from == TEXT || from == VARCHAR) && (to == TEXT || to == VARCHAR)) ||
           (string && pg_codec_of(&cast).kind == PG_INTEGER &&
            (kind == PG_INTEGER || kind == PG_NUMERIC));
}

static const char *constant_fill(pg_parser *p, ddl_span span, const pg_resolved *type)
{
    const ddl_reader *r = p->r;
    ddl_span cast, value = split_cast(r, span, &cast);
    size_t at = value.first, count = value.end - value.first;
    bool string = ddl_kind_at(r, at) == DDL_STRING;
    if (cast.first != cast.end && !cast_is_noop(p, cast, type, string))
        return NULL;
    if (count == 1 && string)
        return fill_from(p, type, pg_string(r, at, p->scanner.backslashes), true);
    if (count == 1 && (ddl_kind_at(r, at) == DDL_NUMBER || ddl_is(r, at, "TRUE FALSE")))
        return fill_from(p, type, ddl_lower(ddl_text(r, at)), false);
    if (count == 2 && ddl_is(r, at, "-") && ddl_kind_at(r, at + 1) == DDL_NUMBER)
        return fill_from(p, type, tu_arena_format(r->arena, "-%s", ddl_text(r, at + 1)), false);
    if (count == 3 && ddl_is(r, at, "ARRAY") && type->array)
        return fill_from(p, type, "{}", true);
    return NULL;
}

static bool is_null(pg_parser *p, ddl_span span)
{
    pg_resolved type;
    ddl_span cast, value = split_cast(p->r, span, &cast);
    return value.end == value.first + 1 && ddl_is(p->r, value.first, "NULL") &&
           (cast.first == cast.end || pg_read_type_at(p, cast, &type));
}

static bool may_be_domain(const pg_custom *type)
{
    const char *name = type->note.name;
    return type->kind == PG_DOMAIN ||
           (type->kind == PG_UNSEEN_TYPE && !ddl_among(name, strlen(name), extension_types));
}

static bool may_have_default(const pg_custom *type)
{
    for (; type && type->kind == PG_DOMAIN; type = type->base.user)
        if (type->has_default)
            return true;
    return type && may_be_domain(type);
}

bool pg_default_is_uniform(pg_parser *p, const pg_statement *s, const pg_action *action,
                           const pg_resolved *type, const char **fill)
{
    *fill = NULL;
    if (type->serial || action->identity || action->generated)
        return false;
    if (!action->value.end)
        return !may_have_default(strchr(type->native, '\0')[-1] == ']' ? NULL : type->user);
    if (is_null(p, action->value))
        return true;
    *fill = constant_fill(p, action->value, type);
    /* If the table is rewritten, the server keeps no record of the value that old rows got. */
    bool rewrites = s->rewrites || (type->user && may_be_domain(type->user));
    return *fill || (!rewrites && is_stable(p->r, action->value));
}
