#include "source/postgres/echo.h"

#include "common/pg/origin.h"

#include <stdlib.h>

enum { TRANSACTIONAL = 1, MAX_LABEL = 8192, MAX_UPSTREAM = 32, MAX_ANSWERS = 65536 };

/* Any role can write a message, so only a well-formed origin is passed on. */
static bool is_origin(json_t *origin)
{
    const char *database, *slot, *publication, *table = NULL;
    json_t *via = NULL;
    bool is = json_unpack(origin, "{s:s,s:s,s:s,s?s,s?o!}", "database", &database, "slot", &slot,
                          "publication", &publication, "table", &table, "via", &via) == 0;
    for (size_t i = 0; is && i < json_array_size(via); i++)
        is = json_unpack(json_array_get(via, i), "{s:s,s:s,s:s!}", "database", &database, "slot",
                         &slot, "publication", &publication) == 0;
    return is && (!via || json_is_array(via));
}

static void add_json(tu_buffer *out, const json_t *json)
{
    char *text = json_dumps(json, JSON_COMPACT | JSON_SORT_KEYS);
    tu_buffer_add_text(out, text);
    free(text);
}

static json_t *recall_origin(const tu_host *host)
{
    char *text = host->recall(host, "origin");
    json_t *origin = text ? json_loads(text, 0, NULL) : NULL;
    free(text);
    return origin;
}

static void add_once(json_t *list, json_t *item)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_equal(json_array_get(list, i), item))
            return;
    if (json_array_size(list) < MAX_UPSTREAM)
        json_array_append(list, item);
}

/* Changes with this label are forwarded, so this pipeline's own label must list where they have
 * been. */
static void note_upstream(const tu_host *host, const char *label)
{
    json_t *own = recall_origin(host), *upstream = json_loads(label, 0, NULL);
    if (own && !json_object_get(own, "via"))
        json_object_set_new(own, "via", json_array());
    json_t *via = json_object_get(own, "via"), *earlier = json_object_get(upstream, "via");
    size_t count = json_array_size(via);
    for (size_t i = 0; i < json_array_size(earlier); i++)
        add_once(via, json_array_get(earlier, i));
    json_object_del(upstream, "via");
    json_object_del(upstream, "table");
    add_once(via, upstream);
    if (json_array_size(via) > count) {
        tu_buffer text = {0};
        add_json(&text, own);
        host->remember(host, "origin", tu_buffer_text(&text));
        tu_buffer_free(&text);
    }
    json_decref(own);
    json_decref(upstream);
}

bool echo_take_message(echo_filter *e, cursor *w)
{
    bool is_transactional = cursor_u8(w) & TRANSACTIONAL;
    cursor_be64(w);
    const char *prefix = cursor_c_string(w);
    size_t size = cursor_be32(w);
    const char *content = cursor_bytes(w, size);
    if (!cursor_is_done(w) || !is_transactional || strcmp(prefix, ORIGIN_PREFIX) != 0 || !size ||
        size > MAX_LABEL)
        return false;
    char label[MAX_LABEL + 1] = "", *rest;
    memcpy(label, content, size);
    uint64_t number = strtoull(label + 1, &rest, 10);
    json_t *origin = json_loads(rest, 0, NULL);
    echo_end_transaction(e);
    bool is_label = is_origin(origin);
    if (is_label)
        add_json(&e->origin, origin);
    json_decref(origin);
    e->offset = *label == ORIGIN_OF_ROWS ? number : 0;
    e->altered = *label == ORIGIN_OF_DDL ? (Oid)number : 0;
    return is_label;
}

void echo_end_transaction(echo_filter *e)
{
    e->origin.size = 0;
    e->checked = 0;
}

static uint64_t ask(echo_filter *e, Oid oid, const char *qualified, tu_emitter *emitter)
{
    char *key = tu_format("%u %s", oid, tu_buffer_text(&e->origin));
    const int64_t *known = tu_map_find(&e->answers, key, strlen(key));
    uint64_t after = known ? (uint64_t)*known : UINT64_MAX;
    if (!known && e->answers.count >= MAX_ANSWERS)
        tu_map_free(&e->answers);
    if (!known && e->failure.status == TU_OK &&
        (e->failure.status = emitter->echo_after(emitter, qualified, tu_buffer_text(&e->origin),
                                                 &after, &e->failure)) == TU_OK)
        *tu_map_put(&e->answers, key, strlen(key)) = (int64_t)after;
    if (!known && e->failure.status == TU_OK && after == UINT64_MAX && e->host)
        note_upstream(e->host, tu_buffer_text(&e->origin));
    free(key);
    return after;
}

bool echo_covers(echo_filter *e, Oid oid, const char *qualified, tu_emitter *emitter)
{
    if (!e->origin.size || !emitter->echo_after)
        return false;
    if (e->checked != oid) {
        uint64_t after = ask(e, oid, qualified, emitter);
        e->is_echo = after != UINT64_MAX && (!e->offset || e->offset > after);
        e->checked = oid;
    }
    return e->is_echo;
}

tu_status echo_status(const echo_filter *e, tu_error *err)
{
    if (e->failure.status != TU_OK)
        *err = e->failure;
    return e->failure.status;
}

void echo_forget(echo_filter *e)
{
    tu_map_free(&e->answers);
}

tu_status echo_remember_origin(pg_link *link, const char *slot, const char *publication,
                               tu_error *err)
{
    PGresult *r;
    if (!tu_text_equal(link->host->sink_dialect, "postgres"))
        return TU_OK;
    TU_TRY(pg_ask(link, &r, err,
                  "SELECT jsonb_build_object('database', " PG_IDENTITY
                  ", 'slot', $1::text, 'publication', $2::text)",
                  slot, publication, NULL));
    json_t *known = recall_origin(link->host), *now = json_loads(PQgetvalue(r, 0, 0), 0, NULL);
    json_object_del(known, "via");
    if (!json_equal(known, now))
        link->host->remember(link->host, "origin", PQgetvalue(r, 0, 0));
    json_decref(known);
    json_decref(now);
    PQclear(r);
    return TU_OK;
}

tu_status echo_read_origins(pg_link *link, json_t **origins, tu_error *err)
{
    PGresult *r;
    *origins = json_object();
    if (!tu_text_equal(link->host->sink_dialect, "postgres"))
        return TU_OK;
    TU_TRY(pg_ask(link, &r, err,
                  "SELECT obj_description(oid, 'pg_class') FROM pg_class WHERE relkind = 'r' AND "
                  "relname ~ '^_trueup_state_' ORDER BY oid",
                  NULL));
    for (int row = 0; row < PQntuples(r); row++) {
        json_t *comment = json_loads(PQgetvalue(r, row, 0), 0, NULL);
        json_t *origin = json_object_get(comment, "origin"), *table;
        const char *target;
        json_object_foreach (json_object_get(comment, "targets"), target, table) {
            json_object_set(origin, "table", table);
            if (!is_origin(origin))
                continue;
            const char *others = json_string_value(json_object_get(*origins, target));
            tu_buffer list = {0};
            tu_buffer_add_char(&list, '[');
            add_json(&list, origin);
            tu_buffer_printf(&list, "%s%s", others ? "," : "]", others ? others + 1 : "");
            json_object_set_new(*origins, target, json_string(tu_buffer_text(&list)));
            tu_buffer_free(&list);
        }
        json_decref(comment);
    }
    PQclear(r);
    return TU_OK;
}
