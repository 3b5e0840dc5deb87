/* Maps PostgreSQL's types to logical types. docs/types.md shows the result. */
#include "common/pg/codec.h"

static const struct {
    uint32_t oid;
    pg_kind kind;
    tu_type_id type;
} known[] = {
    {16, PG_BOOL, TU_BOOL},
    {17, PG_BYTEA, TU_BYTES},
    {19, PG_STRING, TU_TEXT}, /* name */
    {20, PG_INTEGER, TU_INT64},
    {21, PG_INTEGER, TU_INT16},
    {23, PG_INTEGER, TU_INT32},
    {25, PG_STRING, TU_TEXT},
    {26, PG_INTEGER, TU_UINT32}, /* oid */
    {114, PG_STRING, TU_JSON},
    {700, PG_FLOAT, TU_FLOAT32},
    {701, PG_FLOAT, TU_FLOAT64},
    {790, PG_MONEY, TU_DECIMAL},
    {1042, PG_STRING, TU_TEXT}, /* char(n) */
    {1043, PG_STRING, TU_TEXT}, /* varchar */
    {1082, PG_DATE, TU_DATE},
    {1083, PG_TIME, TU_TIME},
    {1114, PG_TIMESTAMP, TU_TIMESTAMP},
    {1184, PG_TIMESTAMP, TU_TIMESTAMPTZ},
    {1700, PG_NUMERIC, TU_DECIMAL},
    {2950, PG_UUID, TU_UUID},
    {3802, PG_JSONB, TU_JSON},
};

static pg_codec numeric_codec(int32_t modifier)
{
    int precision = TU_DECIMAL_MAX_DIGITS, scale = TU_DECIMAL_MAX_DIGITS / 2;
    if (modifier >= 4) {
        /* The scale is signed, in 11 bits: numeric(3,-2) holds 99900, numeric(3,5) 0.00999. */
        scale = (modifier - 4) & 0x7FF;
        scale -= scale >= 0x400 ? 0x800 : 0;
        precision = (modifier - 4) >> 16;
        precision = scale < 0 ? precision - scale : TU_MAX(precision, scale);
        scale = TU_MAX(scale, 0);
    }
    if (precision > TU_DECIMAL_MAX_DIGITS)
        return (pg_codec){PG_OTHER, false, tu_type_of(TU_TEXT)};
    return (pg_codec){PG_NUMERIC, false, {TU_DECIMAL, (uint8_t)precision, (uint8_t)scale, false}};
}

pg_codec pg_codec_for(uint32_t oid, int32_t modifier, bool is_enum, int money_scale)
{
    pg_codec codec = {is_enum ? PG_STRING : PG_OTHER, false, tu_type_of(TU_TEXT)};
    for (size_t i = 0; i < TU_COUNT(known); i++)
        if (known[i].oid == oid)
            codec = (pg_codec){known[i].kind, false, tu_type_of(known[i].type)};
    if (codec.kind == PG_MONEY)
        codec.natural = (tu_type){TU_DECIMAL, 19, (uint8_t)money_scale, false};
    return codec.kind == PG_NUMERIC ? numeric_codec(modifier) : codec;
}

bool pg_codec_reads_binary(const pg_codec *codec, tu_type wanted)
{
    if (codec->kind == PG_OTHER || codec->is_array != wanted.array)
        return false;
    /* An array that does not fit is kept as its text, and only the server knows that of money. */
    if (codec->kind == PG_MONEY && codec->is_array)
        return false;
    return codec->kind == PG_NUMERIC ? wanted.id == TU_DECIMAL
                                     : tu_type_equal(codec->natural, wanted);
}

bool pg_retype_keeps_values(pg_scalar from, pg_scalar to)
{
    enum { TEXT = 25, OID = 26, VARCHAR = 1043, TIME = 1083, VARBIT = 1562 };
    pg_codec a = pg_codec_for(from.oid, from.modifier, false, 0);
    pg_codec b = pg_codec_for(to.oid, to.modifier, false, 0);
    /* A shorter varchar cuts spaces off, and a coarser time rounds. */
    bool roomier = to.modifier == -1 || (from.modifier != -1 && to.modifier >= from.modifier);
    if (from.oid == to.oid && from.modifier == to.modifier)
        return true;
    if ((from.oid == TEXT || from.oid == VARCHAR) && (to.oid == TEXT || to.oid == VARCHAR))
        return roomier;
    if (a.kind == PG_TIMESTAMP || from.oid == TIME || from.oid == VARBIT)
        return from.oid == to.oid && roomier;
    bool numbers = (a.kind == PG_INTEGER || a.kind == PG_NUMERIC || a.kind == PG_FLOAT) &&
                   from.oid != OID && b.kind != PG_MONEY;
    /* A numeric without limits may hold values beyond its logical type. */
    return numbers && !(a.kind == PG_NUMERIC && from.modifier == -1) &&
           tu_type_widens(a.natural, b.natural);
}

tu_status pg_put_numeric_text(tu_vector *vector, const char *text, size_t size, tu_error *err)
{
    tu_type type = vector->column->type;
    size_t replaced = vector->unfit_count;
    TU_TRY(tu_value_put_text(vector, text, size, err));
    if (type.id == TU_DECIMAL && type.precision == TU_DECIMAL_MAX_DIGITS && size &&
        text[size - 1] == '0' && memchr(text, '.', size) && vector->unfit_count == replaced &&
        tu_vector_is_valid(vector, vector->length - 1))
        tu_vector_set_spelling(vector, text, size);
    return TU_OK;
}

tu_status pg_put_odd_array(tu_vector *vector, const char *text, size_t size, tu_error *err)
{
    return tu_value_put_exact(vector, text, size,
                              "has several dimensions, or does not start at index 1", err);
}

tu_status pg_malformed(const tu_vector *vector, tu_error *err)
{
    return tu_error_set(err, TU_E_TABLE, "column \"%s\" has a value that is not a valid %s",
                        vector->column->name,
                        vector->column->native ? vector->column->native : "value of its type");
}
