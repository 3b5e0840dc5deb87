/* A dataset may give each new table, or each of its partitions, a time at which BigQuery deletes it
 * without notice. trueup removes that from the tables that it writes. */
#include "sink/bigquery/sink.h"

static const char *partition_life(const json_t *resource)
{
    return text_at(json_object_get(resource, "timePartitioning"), "expirationMs");
}

tu_status expiry_remove(sink *s, const json_t *resource, const json_t *wanted, tu_error *err)
{
    const char *name = text_at(json_object_get(resource, "tableReference"), "tableId"),
               *life = partition_life(resource);
    json_t *patch = json_object();
    if (*text_at(resource, "expirationTime") && !*text_at(wanted, "expirationTime"))
        json_object_set_new(patch, "expirationTime", json_null());
    if (*life && !*partition_life(wanted) && (wanted || tu_text_equal(life, s->partition_life))) {
        json_t *partitioning = json_deep_copy(json_object_get(resource, "timePartitioning"));
        json_object_set_new(partitioning, "expirationMs", json_null());
        json_object_set_new(patch, "timePartitioning", partitioning);
    } else if (*life && !wanted) {
        tu_log(s->w.host, TU_LOG_WARNING,
               "%s.`%s` has its own partition expiration, so BigQuery deletes its old rows "
               "although the source still has them",
               s->w.space, name);
    }
    if (!json_object_size(patch)) {
        json_decref(patch);
        return TU_OK;
    }
    TU_TRY(
        api_call(s, "PATCH", patch, NULL, err, "datasets/%s/tables/%s", s->config->dataset, name));
    tu_log(s->w.host, wanted ? TU_LOG_DEBUG : TU_LOG_INFO,
           "removed the expiration of %s.`%s`, by which BigQuery would have deleted its rows",
           s->w.space, name);
    return TU_OK;
}

tu_status table_clear_expiry(sink *s, const char *name, tu_error *err)
{
    json_t *resource;
    TU_TRY(dataset_find(s, &(bool){0}, err));
    tu_status st =
        api_call(s, NULL, NULL, &resource, err, "datasets/%s/tables/%s", s->config->dataset, name);
    if (st == TU_OK)
        st = expiry_remove(s, resource, NULL, err);
    json_decref(resource);
    return api_failed_with(s, "notFound") ? TU_OK : st;
}

typedef struct expiring {
    item_taker public;
    json_t *names;
} expiring;

static void note_expiring(item_taker *self, const json_t *resource)
{
    if (*text_at(resource, "expirationTime") || *partition_life(resource))
        json_object_set_new(((expiring *)self)->names,
                            text_at(json_object_get(resource, "tableReference"), "tableId"),
                            json_true());
}

static tu_status clear_if_expiring(sink *s, const json_t *names, table t, tu_error *err)
{
    return json_object_get(names, t.name) ? table_clear_expiry(s, t.name, err) : TU_OK;
}

static tu_status clear_own(sink *s, tu_arena *arena, const json_t *names, json_t *targets,
                           tu_error *err)
{
    static const char *const prefixes[] = {"", ROWS_PREFIX, CHANGES_PREFIX};
    table state = table_of_pipeline(&s->w, arena, "state", "");
    TU_TRY(clear_if_expiring(s, names, state, err));
    TU_TRY(records_targets(&s->w, arena, &state, targets, err));
    for (void *at = json_object_iter(targets); at; at = json_object_iter_next(targets, at))
        for (size_t i = 0; i < 2 * TU_COUNT(prefixes); i++) {
            const char *name = table_for(&s->w, arena, json_object_iter_key(at), i % 2).name;
            name = tu_arena_format(arena, "%s%s", prefixes[i / 2], name);
            TU_TRY(clear_if_expiring(s, names, table_named(&s->w, arena, name), err));
        }
    return TU_OK;
}

tu_status tables_clear_expiry(sink *s, tu_error *err)
{
    tu_arena *arena = tu_arena_new();
    expiring found = {{note_expiring}, json_object()};
    json_t *targets = json_object();
    tu_status st = tables_list(s, &found.public, err);
    if (st == TU_OK && json_object_size(found.names))
        st = clear_own(s, arena, found.names, targets, err);
    json_decref(targets);
    json_decref(found.names);
    tu_arena_free(arena);
    return st == TU_E_TABLE ? err->status = TU_E_RETRY : st;
}
