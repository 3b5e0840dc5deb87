#include "source/postgres/recode.h"

#include <stdlib.h>

enum { UNDEFINED = 0, UPDATE_TUPLES = 2, SHOWN_BYTES = 200 };

/* The server is asked once for each character, so the result is that of its own conversion. */
struct recoder {
    int encoding;
    tu_map places;       /* of each character in `spellings`, plus 1; or UNDEFINED */
    tu_buffer spellings; /* in UTF-8, each with a NUL */
    tu_buffer text;      /* the last result */
};

static const char *encoding_of(const pg_link *link)
{
    return PQparameterStatus(link->conn, "server_encoding");
}

bool recode_has_gaps(const pg_link *link)
{
    const char *name = encoding_of(link);
    return name && strcmp(name, "UTF8") != 0 && strcmp(name, "SQL_ASCII") != 0 &&
           strcmp(name, "LATIN1") != 0;
}

static void add_hex(tu_buffer *out, tu_span bytes)
{
    tu_buffer_add_text(out, "\\x");
    for (size_t i = 0; i < bytes.size; i++) {
        uint8_t byte = ((const uint8_t *)bytes.data)[i];
        tu_buffer_add_char(out, "0123456789abcdef"[byte >> 4]);
        tu_buffer_add_char(out, "0123456789abcdef"[byte & 15]);
    }
}

static tu_status learn(source *s, tu_span character, int64_t *place, tu_error *err)
{
    tu_buffer hex = {0}, *spellings = &s->recoder->spellings;
    PGresult *r;
    TU_TRY(source_control(s, err));
    add_hex(&hex, character);
    tu_status st = pg_ask(&s->control, &r, err, "SELECT convert_from($1, getdatabaseencoding())",
                          tu_buffer_text(&hex), NULL);
    tu_buffer_free(&hex);
    if (st == TU_E_FAILED &&
        (pg_failed_with(&s->control, "22P05") || pg_failed_with(&s->control, "22021"))) {
        *place = UNDEFINED;
        return TU_OK;
    }
    TU_TRY(st);
    *place = (int64_t)spellings->size + 1;
    tu_buffer_add(spellings, PQgetvalue(r, 0, 0), (size_t)PQgetlength(r, 0, 0) + 1);
    PQclear(r);
    return TU_OK;
}

static tu_status ready_recoder(source *s, tu_error *err)
{
    if (s->recoder)
        return TU_OK;
    TU_TRY(source_control(s, err));
    s->recoder = tu_alloc(sizeof *s->recoder);
    s->recoder->encoding = pg_char_to_encoding(encoding_of(&s->control));
    return TU_OK;
}

/* In every encoding of a database, a byte below 0x80 is a character of ASCII. */
static size_t count_ascii(const char *text, size_t size)
{
    size_t count = 0;
    while (count < size && (uint8_t)text[count] < 0x80)
        count++;
    return count;
}

/* `*text` becomes UTF-8, or hex unless `*is_defined`. It is good until the next call. */
static tu_status convert(source *s, tu_span *text, bool *is_defined, tu_error *err)
{
    const char *at = text->data, *end = at + text->size;
    *is_defined = true;
    if (count_ascii(at, text->size) == text->size)
        return TU_OK;
    TU_TRY(ready_recoder(s, err));
    recoder *c = s->recoder;
    c->text.size = 0;
    while (at < end && *is_defined) {
        size_t plain = count_ascii(at, (size_t)(end - at));
        tu_buffer_add(&c->text, at, plain);
        at += plain;
        if (at == end)
            break;
        size_t size = TU_MIN((size_t)PQmblen(at, c->encoding), (size_t)(end - at));
        int64_t *place = tu_map_put(&c->places, at, size);
        if (*place < 0)
            TU_TRY(learn(s, (tu_span){at, size}, place, err));
        *is_defined = *place != UNDEFINED;
        if (*is_defined)
            tu_buffer_add_text(&c->text, c->spellings.data + *place - 1);
        at += size;
    }
    if (!*is_defined) {
        c->text.size = 0;
        add_hex(&c->text, *text);
    }
    *text = (tu_span){c->text.data, c->text.size};
    return TU_OK;
}

tu_status recode_field(void *handle, const pg_codec *codec, tu_vector *vector, tu_span stored,
                       tu_error *err)
{
    bool is_defined;
    TU_TRY(convert(handle, &stored, &is_defined, err));
    return is_defined
               ? pg_decode_text(codec, vector, stored.data, stored.size, err)
               : tu_value_put_exact(vector, stored.data, stored.size, TU_WHY_UNDECODABLE, err);
}

tu_status recode_key_field(void *handle, const pg_codec *codec, tu_vector *vector, tu_span stored,
                           tu_error *err)
{
    bool is_defined;
    TU_TRY(convert(handle, &stored, &is_defined, err));
    if (is_defined)
        return pg_decode_text(codec, vector, stored.data, stored.size, err);
    tu_error_fill(err, TU_E_TABLE, "the value %.*s of the key column \"%s\" " TU_WHY_UNDECODABLE,
                  (int)TU_MIN(stored.size, SHOWN_BYTES), (const char *)stored.data,
                  vector->column->name);
    return tu_error_hint(err, "Change or delete that row.");
}

/* The server converts the whole request before it runs any of it, and the answer afterwards. */
tu_status recode_switch(pg_link *link, tu_arena *arena, const char **text, tu_error *err)
{
    PGresult *r;
    TU_TRY(pg_run(link, &r, err,
                  "SELECT set_config('client_encoding', getdatabaseencoding(), false); SELECT %s",
                  pg_literal(arena, *text)));
    *text = tu_arena_strdup(arena, PQgetvalue(r, 0, 0));
    PQclear(r);
    return TU_OK;
}

static void pass(cursor *w, size_t size, tu_buffer *out)
{
    const char *bytes = cursor_bytes(w, size);
    if (bytes)
        tu_buffer_add(out, bytes, size);
}

static size_t pass_count(cursor *w, tu_buffer *out)
{
    cursor peek = *w;
    pass(w, sizeof(uint16_t), out);
    return cursor_be16(&peek);
}

static tu_status recode_name(source *s, cursor *w, tu_buffer *out, tu_error *err)
{
    const char *name = cursor_c_string(w);
    bool is_defined;
    if (w->failed)
        return TU_OK;
    tu_span text = {name, strlen(name)};
    TU_TRY(convert(s, &text, &is_defined, err));
    tu_buffer_add(out, text.data, text.size);
    tu_buffer_add_char(out, '\0');
    return TU_OK;
}

static tu_status recode_relation(source *s, cursor *w, tu_buffer *out, tu_error *err)
{
    pass(w, sizeof(Oid), out);
    TU_TRY(recode_name(s, w, out, err)); /* its schema */
    TU_TRY(recode_name(s, w, out, err));
    pass(w, 1, out); /* its replica identity */
    for (size_t left = pass_count(w, out); left && !w->failed; left--) {
        pass(w, 1, out); /* the column's flags */
        TU_TRY(recode_name(s, w, out, err));
        pass(w, sizeof(Oid) + sizeof(int32_t), out);
    }
    return TU_OK;
}

static tu_status recode_tuple(source *s, cursor *w, tu_buffer *out, tu_error *err)
{
    pass(w, 1, out); /* whether it is old or new */
    for (size_t left = pass_count(w, out); left && !w->failed; left--) {
        char kind = (char)cursor_u8(w);
        bool is_defined;
        if (kind != 't') {
            w->failed |= kind != 'n' && kind != 'u';
            tu_buffer_add_char(out, kind);
            continue;
        }
        size_t size = cursor_be32(w);
        tu_span text = {cursor_bytes(w, size), size};
        if (w->failed)
            break;
        TU_TRY(convert(s, &text, &is_defined, err));
        uint32_t length = htobe32((uint32_t)text.size);
        tu_buffer_add_char(out, is_defined ? 't' : 'x');
        tu_buffer_add(out, &length, sizeof length);
        tu_buffer_add(out, text.data, text.size);
    }
    return TU_OK;
}

tu_status recode_message(source *s, cursor message, tu_buffer *out, tu_error *err)
{
    cursor *w = &message;
    char action = (char)cursor_u8(w);
    out->size = 0;
    tu_buffer_add_char(out, action);
    if (action == 'R') {
        TU_TRY(recode_relation(s, w, out, err));
    } else if (action == 'I' || action == 'U' || action == 'D') {
        pass(w, sizeof(Oid), out);
        for (int i = 0; i < UPDATE_TUPLES && !w->failed && cursor_left(w); i++)
            TU_TRY(recode_tuple(s, w, out, err));
    } else {
        pass(w, cursor_left(w), out);
    }
    if (cursor_is_done(w))
        return TU_OK;
    return tu_error_set(err, TU_E_FAILED, "cannot read a message of kind 0x%02x in the WAL",
                        (uint8_t)action);
}

void recode_free(source *s)
{
    if (!s->recoder)
        return;
    tu_map_free(&s->recoder->places);
    tu_buffer_free(&s->recoder->spellings);
    tu_buffer_free(&s->recoder->text);
    free(s->recoder);
    s->recoder = NULL;
}
