#include "catalog/internal.h"

#include <stdlib.h>

catalog *catalog_new(context *cx, capture *streams)
{
    catalog *cat = tu_alloc(sizeof *cat);
    cat->cx = cx;
    cat->capture = streams;
    cat->announced = json_object();
    return cat;
}

static void unload(catalog *cat)
{
    while (cat->table_count)
        table_free(cat->tables[--cat->table_count]);
    while (cat->target_count)
        target_free(cat->targets[--cat->target_count]);
    free(cat->tables);
    free(cat->targets);
    tu_map_free(&cat->table_index);
    tu_map_free(&cat->target_index);
    cat->tables = NULL;
    cat->targets = NULL;
    cat->drift_count = cat->refusal_count = cat->resume_count = 0;
}

void catalog_free(catalog *cat)
{
    unload(cat);
    lineage_free(&cat->lineage);
    json_decref(cat->announced);
    json_decref(cat->verified.results);
    free(cat->verified.summary);
    free(cat);
}

table *catalog_table_at(const catalog *cat, size_t index)
{
    assert_locked(cat->cx);
    return index < cat->table_count ? cat->tables[index] : NULL;
}

target *catalog_target_at(const catalog *cat, size_t index)
{
    assert_locked(cat->cx);
    return index < cat->target_count ? cat->targets[index] : NULL;
}

size_t catalog_table_count(const catalog *cat)
{
    return cat->table_count;
}

size_t catalog_count_in(const catalog *cat, table_phase phase)
{
    size_t count = 0;
    assert_locked(cat->cx);
    for (size_t i = 0; i < cat->table_count; i++)
        count += cat->tables[i]->state.phase == phase;
    return count;
}

table *catalog_find_table(const catalog *cat, const char *name)
{
    int64_t index = tu_map_get_text(&cat->table_index, name);
    return index < 0 ? NULL : catalog_table_at(cat, (size_t)index);
}

table *catalog_find_live(const catalog *cat, const char *name)
{
    table *t = catalog_find_table(cat, name);
    return t && t->state.phase != TABLE_REMOVED ? t : NULL;
}

target *catalog_find_target(const catalog *cat, const char *name)
{
    int64_t index = tu_map_get_text(&cat->target_index, name);
    return index < 0 ? NULL : catalog_target_at(cat, (size_t)index);
}

table *catalog_add_table(catalog *cat, const char *name)
{
    table *t = tu_alloc(sizeof *t);
    assert_locked(cat->cx);
    t->catalog = cat;
    t->cx = cat->cx;
    t->name = tu_strdup(name);
    t->options = config_table(cat->cx->config, name);
    tu_map_set_text(&cat->table_index, name, cat->table_count);
    TU_PUSH(cat->tables, cat->table_count, t);
    return t;
}

target *catalog_add_target(catalog *cat, const char *name, const char *table_name)
{
    target *tg = tu_alloc(sizeof *tg);
    tg->cx = cat->cx;
    tg->index = cat->target_count;
    tg->name = tu_strdup(name);
    tg->table_name = tu_strdup(table_name);
    tg->bound = (tu_target){.size = sizeof tg->bound, .name = tg->name};
    tu_map_set_text(&cat->target_index, name, cat->target_count);
    TU_PUSH(cat->targets, cat->target_count, tg);
    return tg;
}

stream *table_stream(const table *t)
{
    return capture_find_stream(t->catalog->capture, t->stream);
}

void catalog_ask_for_resync(catalog *cat, const json_t *tables)
{
    size_t i;
    const json_t *name;
    if (json_is_true(tables))
        state_header_set(cat->cx->state, "resync_all", json_true());
    json_array_foreach (tables, i, name) {
        table *t = catalog_find_live(cat, json_string_value(name));
        t = t ? t : catalog_add_table(cat, json_string_value(name));
        lineage_accept(cat, t->name);
        t->resnapshots = 0;
        table_dispatch(t, EVENT_RESYNC_ASKED, NULL);
    }
}

static LOCKED tu_status load_tables(catalog *cat, json_t *records, json_t *chunks, tu_error *err)
{
    const char *name;
    json_t *record;
    json_object_foreach (records, name, record) {
        table *t = catalog_add_table(cat, name);
        TU_TRY(table_from_json(t, record, err));
        t->options = lineage_options(cat, t->id, name);
        cat->resume_count += t->resume_at != NULL;
        for (size_t i = 0; i < t->chunk_count; i++) {
            char *key = chunk_key(t, i);
            const json_t *done = json_object_get(chunks, key + strlen("chunk/"));
            t->chunks[i].done = done != NULL;
            t->chunks_done += done != NULL;
            t->snapshot_rows += (uint64_t)json_get_int(done, "rows");
            free(key);
        }
    }
    return TU_OK;
}

static LOCKED tu_status load_targets(catalog *cat, json_t *records, tu_error *err)
{
    const char *name;
    json_t *record;
    json_object_foreach (records, name, record) {
        target *tg = catalog_add_target(cat, name, json_get_text(record, "table"));
        TU_TRY(target_from_json(tg, record, err));
        table *t = tg->state.drop ? NULL : catalog_find_table(cat, tg->table_name);
        char *present_name = t ? table_target_name(t, tg->applied_schema) : NULL;
        if (t && strcmp(present_name, name) == 0) {
            tg->table = t;
            TU_PUSH(t->targets, t->target_count, tg);
        }
        free(present_name);
    }
    return TU_OK;
}

tu_status catalog_load(catalog *cat, tu_error *err)
{
    enum { TABLES, CHUNKS, TARGETS, KINDS };
    static const char *const prefixes[KINDS] = {"table/", "chunk/", "target/"};
    json_t *records[KINDS] = {0};
    tu_status st = TU_OK;
    assert(!run_in_session(cat->cx));
    for (int i = 0; i < KINDS && st == TU_OK; i++)
        st = state_get_all(cat->cx->state, prefixes[i], &records[i], err);
    if (st == TU_OK) {
        cat->is_loaded = true;
        unload(cat);
        st = lineage_load(cat, err);
    }
    if (st == TU_OK)
        st = load_tables(cat, records[TABLES], records[CHUNKS], err);
    if (st == TU_OK)
        st = load_targets(cat, records[TARGETS], err);
    for (int i = 0; i < KINDS; i++)
        json_decref(records[i]);
    return st;
}

bool catalog_is_loaded(const catalog *cat)
{
    return cat->is_loaded;
}

void catalog_drop_orphan_chunks(catalog *cat)
{
    tu_map running = {0};
    tu_buffer keys = {0};
    for (size_t i = 0; i < cat->table_count; i++)
        if (cat->tables[i]->state.phase == TABLE_SNAPSHOTTING)
            tu_map_put(&running, &cat->tables[i]->snapshot_version, sizeof(uint64_t));
    state_list_keys(cat->cx->state, "chunk/", &keys);
    for (size_t at = 0; at < keys.size; at += strlen(keys.data + at) + 1) {
        uint64_t version = strtoull(keys.data + at, NULL, 10);
        if (!tu_map_find(&running, &version, sizeof version))
            state_put_json(cat->cx->state, "chunk/", keys.data + at, NULL);
    }
    tu_buffer_free(&keys);
    tu_map_free(&running);
}
