/* A job outlives the process that started it, and a MERGE that landed late would bring deleted rows
 * back. So each job that changes a target is named after a staging table, which is made first and
 * dropped last. A process that finds such a table can wait for its job, or fence it by taking the
 * job's id. */
#include "sink/bigquery/sink.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

enum { LIFE_HOURS = 48, RANDOM_DIGITS = 32 };

/* Shared by all handles, because rows that one handle gave up may be sent again through another. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static json_t *abandoned;

static table stage_named(const sink *s, tu_arena *arena, const char *digits)
{
    return table_of_pipeline(&s->w, arena, "stage", tu_arena_format(arena, "_%s", digits));
}

tu_status stage_create(sink *s, tu_arena *arena, json_t *fields, table *made, tu_error *err)
{
    int64_t end = tu_wall_micros() / 1000 + (int64_t)LIFE_HOURS * 3600000;
    *made = stage_named(s, arena, random_name(arena));
    tu_status st = table_insert(s, made->name,
                                json_pack("{s{so} so}", "schema", "fields", fields,
                                          "expirationTime", json_sprintf("%" PRId64, end)),
                                err);
    if (st != TU_OK)
        stage_abandon(made->name);
    return api_failed_with(s, "notFound") ? err->status = TU_E_BUSY : st;
}

static tu_status delete_table(sink *s, const char *name, tu_error *err)
{
    tu_status st =
        api_call(s, "DELETE", NULL, NULL, err, "datasets/%s/tables/%s", s->config->dataset, name);
    return api_failed_with(s, "notFound") ? TU_OK : st;
}

void stage_drop(sink *s, const char *name)
{
    if (delete_table(s, name, &(tu_error){0}) != TU_OK)
        stage_abandon(name);
}

void stage_abandon(const char *name)
{
    pthread_mutex_lock(&lock);
    abandoned = abandoned ? abandoned : json_object();
    json_object_set_new(abandoned, name, json_true());
    pthread_mutex_unlock(&lock);
}

/* Forgets `cleaned`, which may be NULL. The caller frees the result. */
static char *next_abandoned(const char *cleaned)
{
    pthread_mutex_lock(&lock);
    if (cleaned)
        json_object_del(abandoned, cleaned);
    char *name = tu_strdup(json_object_iter_key(json_object_iter(abandoned)));
    if (!name) {
        json_decref(abandoned);
        abandoned = NULL;
    }
    pthread_mutex_unlock(&lock);
    return name;
}

tu_status stages_clean_up(sink *s, tu_error *err)
{
    tu_status st = TU_OK;
    for (char *name = next_abandoned(NULL), *next; name; name = next) {
        if ((st = job_fence(s, name, err)) == TU_OK)
            st = delete_table(s, name, err);
        next = st == TU_OK ? next_abandoned(name) : NULL;
        free(name);
    }
    return st == TU_E_TABLE ? err->status = TU_E_FAILED : st;
}

typedef struct stage_finder {
    item_taker public;
    const char *model;
} stage_finder;

static void abandon_if_stage(item_taker *self, const json_t *resource)
{
    const char *model = ((stage_finder *)self)->model,
               *name = text_at(json_object_get(resource, "tableReference"), "tableId");
    size_t front = strlen(model) - RANDOM_DIGITS;
    if (strlen(name) == strlen(model) && strncmp(name, model, front) == 0 &&
        strspn(name + front, "0123456789abcdef") == RANDOM_DIGITS)
        stage_abandon(name);
}

tu_status stages_sweep(sink *s, tu_error *err)
{
    tu_arena *arena = tu_arena_new();
    stage_finder finder = {{abandon_if_stage}, stage_named(s, arena, random_name(arena)).name};
    tu_status st = tables_list(s, &finder.public, err);
    tu_arena_free(arena);
    return st == TU_OK ? stages_clean_up(s, err) : st;
}

tu_status run_guarded(sink *s, json_t *configuration, const http_body *rows, tu_error *err)
{
    tu_arena *arena = tu_arena_new();
    job j = {.configuration = configuration, .rows = rows};
    table marker;
    tu_status st = stages_clean_up(s, err);
    if (st == TU_OK &&
        (st = stage_create(s, arena, json_pack("[o]", field_json("unused", "BOOL", false)), &marker,
                           err)) == TU_OK) {
        j.stem = marker.name;
        if ((st = s->w.host->confirm(s->w.host, err)) == TU_OK &&
            (st = job_start(s, &j, rows, err)) == TU_OK)
            st = job_finish(s, &j, err);
        if (st == TU_OK)
            stage_drop(s, marker.name);
        else
            stage_abandon(marker.name);
    }
    job_clear(&j);
    tu_arena_free(arena);
    return st;
}

tu_status run_statement(sink *s, tu_error *err, const char *format, ...)
{
    tu_buffer sql = {0};
    ADD_FORMATTED(&sql, format);
    json_t *configuration = query_configuration(s, tu_buffer_text(&sql));
    tu_buffer_free(&sql);
    return run_guarded(s, configuration, NULL, err);
}
