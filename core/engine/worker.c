#include "engine/worker.h"

#include "config/selection.h"
#include "engine/soundness.h"
#include "stages/stand_ins.h"

#include <stdlib.h>

void worker_close(worker *w)
{
    for (size_t i = 0; w->transforms && i < w->pipeline->config->transform_count; i++)
        handle_close(&w->transforms[i]);
    free(w->transforms);
    w->transforms = NULL;
    handle_close(&w->sink);
    handle_close(&w->sink_aside);
    handle_close(&w->source);
}

tu_status worker_open_sink(worker *w, handle **h, tu_error *err)
{
    return handle_open(w->pipeline, &w->pipeline->config->sink, w->cancel, h, err);
}

tu_status worker_open_source(worker *w, tu_error *err)
{
    return handle_open(w->pipeline, &w->pipeline->config->source, w->cancel, &w->source, err);
}

bool table_has_transforms(const pipeline *p, const table *t)
{
    for (size_t i = 0; i < p->config->transform_count; i++)
        if (transform_applies(p->config, i, t->config, t->name))
            return true;
    return false;
}

bool table_lacks_columns(pipeline *p, const table *t)
{
    pipeline_lock(p);
    bool lacks = t->whole && t->schema && t->whole->column_count > t->schema->column_count;
    pipeline_unlock(p);
    return lacks;
}

static bool passes_absent(const plugin_use *transform)
{
    return transform->plugin->transform.flags & TU_TRANSFORM_PASSES_ABSENT;
}

bool transforms_keep_unchanged(pipeline *p, const table *t)
{
    bool keep = true;
    for (size_t i = 0; i < p->config->transform_count; i++)
        keep &= !transform_applies(p->config, i, t->config, t->name) ||
                passes_absent(&p->config->transforms[i]);
    pipeline_lock(p);
    for (size_t i = 0; t->schema && i < t->schema->column_count; i++)
        keep &= !(t->schema->columns[i]->flags & TU_COLUMN_UNLOGGED) ||
                t->schema->columns[i]->type.id != TU_JSON;
    pipeline_unlock(p);
    return keep;
}

bool sink_logs_changes(const pipeline *p)
{
    uint32_t flags = p->traits.flags;
    return (flags & (TU_SINK_APPENDS | TU_SINK_CHANGE_LOG)) ||
           !(flags & (TU_SINK_FILL | TU_SINK_LAST_ROW | TU_SINK_VERSIONED));
}

bool sink_needs_whole_rows(pipeline *p, const table *t)
{
    if (!sink_logs_changes(p) || !p->source_ops->tables)
        return false;
    pipeline_lock(p);
    const char *saved = t->resumed_at ? stream_find(p, t->stream)->saved : NULL;
    bool may_lack_rows = saved && p->source_ops->compare(saved, t->resumed_at) < 0;
    /* A placeholder cannot stand for what is generated, or for what a transform makes. */
    bool reads = (p->traits.flags & TU_SINK_FILL) || table_has_transforms(p, t);
    for (size_t i = 0; i < t->schema->column_count; i++)
        reads |= t->schema->columns[i]->flags & TU_COLUMN_UNLOGGED;
    pipeline_unlock(p);
    return may_lack_rows || (reads && (p->traits.flags & TU_SINK_DETAILS));
}

typedef struct collector {
    tu_transform_output public;
    batch_list batches;
} collector;

static void collect(tu_transform_output *result, tu_batch *batch)
{
    batch_list *batches = &((collector *)result)->batches;
    TU_PUSH(batches->items, batches->count, batch);
}

static tu_status check_stand_ins(const handle *transform, const tu_batch *batch,
                                 const batch_list *results, tu_error *err)
{
    tu_batch *probe = stand_ins_probe(batch);
    if (!probe)
        return TU_OK;
    collector of_probe = {{sizeof(tu_transform_output), collect}, {0}};
    tu_status st =
        transform->plugin->transform.apply(transform->self, probe, &of_probe.public, err);
    /* That it refuses a made-up value only leaves the doubt. */
    if (st != TU_E_RETRY && st != TU_E_CANCELLED)
        st = stand_ins_check(results, &of_probe.batches, err);
    batch_list_free(&of_probe.batches);
    tu_batch_free(probe);
    return st;
}

static tu_status transform_one(worker *w, size_t index, const tu_batch *batch, batch_list *out,
                               tu_error *err)
{
    const plugin_use *use = &w->pipeline->config->transforms[index];
    collector results = {{sizeof(tu_transform_output), collect}, {0}};
    tu_status st =
        use->plugin->transform.apply(w->transforms[index]->self, batch, &results.public, err);
    for (size_t i = 0; i < results.batches.count && st == TU_OK; i++)
        if ((st = columns_are_sound(results.batches.items[i]->schema, err)) == TU_OK)
            st = vectors_are_sound(results.batches.items[i], err);
    /* One that sets the flag was written for API 1.1. */
    if (st == TU_OK && !passes_absent(use))
        st = check_stand_ins(w->transforms[index], batch, &results.batches, err);
    if (st == TU_OK && !passes_absent(use) && sink_logs_changes(w->pipeline))
        st = unknown_pass_on(batch, &results.batches, err);
    for (size_t i = 0; i < results.batches.count; i++)
        TU_PUSH(out->items, out->count, results.batches.items[i]);
    free(results.batches.items);
    return st;
}

static tu_status transform_all(worker *w, size_t index, batch_list *batches, tu_error *err)
{
    const plugin_use *use = &w->pipeline->config->transforms[index];
    batch_list results = {0};
    tu_status st = handle_open(w->pipeline, use, w->cancel, &w->transforms[index], err);
    for (size_t i = 0; i < batches->count && st == TU_OK; i++)
        st = transform_one(w, index, batches->items[i], &results, err);
    batch_list_free(batches);
    *batches = results;
    return st == TU_OK ? st : tu_error_wrap(err, "transform \"%s\"", use->name);
}

tu_status worker_transform(worker *w, const table *t, const tu_batch *batch, batch_list *out,
                           tu_error *err)
{
    const config *c = w->pipeline->config;
    batch_list current = {0};
    tu_status st = TU_OK;
    if (!w->transforms)
        w->transforms = tu_alloc(c->transform_count * sizeof(handle *));
    TU_PUSH(current.items, current.count, tu_batch_new(batch->schema));
    tu_batch_append(current.items[0], batch, 0, batch->rows);
    for (size_t i = 0; i < c->transform_count && st == TU_OK; i++)
        if (transform_applies(c, i, t->config, t->name))
            st = transform_all(w, i, &current, err);
    for (size_t i = 0; i < current.count; i++)
        TU_PUSH(out->items, out->count, current.items[i]);
    free(current.items);
    return st;
}

tu_status worker_predict_outputs(worker *w, table *t, tu_error *err)
{
    batch_list shapes = {0};
    if (t->schema->flags & TU_SCHEMA_DRIFTS)
        return TU_OK;
    tu_batch *empty = tu_batch_new(t->schema);
    output *o;
    tu_status st = worker_transform(w, t, empty, &shapes, err);
    for (size_t i = 0; i < shapes.count && st == TU_OK; i++)
        if ((st = output_for(w->pipeline, t, shapes.items[i]->schema, &o, err)) == TU_OK)
            o->predicted = !(shapes.items[i]->schema->flags & TU_SCHEMA_DRIFTS);
    batch_list_free(&shapes);
    tu_batch_free(empty);
    return st;
}

/* Gathers what a reader gives into one batch. */
typedef struct gatherer {
    tu_rows public;
    tu_batch *found;
    size_t max_bytes;
} gatherer;

static tu_status gather(tu_rows *rows, tu_batch *batch, tu_error *err)
{
    gatherer *g = (gatherer *)rows;
    tu_batch *cast = NULL;
    if (!tu_batch_fits(batch, g->found->schema))
        TU_TRY(tu_batch_cast(batch, g->found->schema, &cast, err));
    tu_batch_append(g->found, cast ? cast : batch, 0, batch->rows);
    tu_batch_free(cast);
    if (g->max_bytes && tu_batch_bytes(g->found) > g->max_bytes)
        return tu_error_set(err, TU_E_RANGE, "a lookup returned more than %zu bytes", g->max_bytes);
    return TU_OK;
}

static tu_status find_in_sink(finder *base, const tu_batch *keys, bool with_deleted,
                              size_t max_bytes, tu_batch *found, tu_error *err)
{
    const row_finder *f = (row_finder *)base;
    worker *w = f->worker;
    gatherer g = {{sizeof(tu_rows), gather}, found, max_bytes};
    tu_read read = {.size = sizeof read,
                    .schema = found->schema,
                    .target = &f->output->target,
                    .keys = keys,
                    .with_deleted = with_deleted,
                    .max_bytes = max_bytes};
    TU_TRY(worker_open_sink(w, &w->sink_aside, err));
    return w->sink_aside->plugin->reader.fetch(w->sink_aside->self, &read, &g.public, err);
}

tu_schema *in_source_types(const tu_schema *source, const tu_schema *wanted)
{
    tu_schema *schema = tu_schema_new(source->space, source->name, source->flags);
    for (size_t i = 0; i < wanted->column_count; i++) {
        int index = tu_schema_find_id(source, wanted->columns[i]->id);
        if (index >= 0)
            tu_schema_add_copy(schema, source->columns[index]);
    }
    return schema;
}

static tu_status find_in_source(finder *base, const tu_batch *keys, bool with_deleted,
                                size_t max_bytes, tu_batch *found, tu_error *err)
{
    const row_finder *f = (row_finder *)base;
    worker *w = f->worker;
    const tu_reader_ops *reader = &w->pipeline->config->source.plugin->reader;
    if (!reader->fetch)
        return tu_error_set(err, TU_E_TABLE,
                            "a change omits an unchanged value, and the source cannot look it up");
    TU_TRY(worker_open_source(w, err));

    pipeline_lock(w->pipeline);
    tu_schema *asked = in_source_types(f->table->schema, found->schema);
    tu_schema *key_columns = in_source_types(f->table->schema, keys->schema);
    char *mark = tu_strdup(f->table->mark);
    pipeline_unlock(w->pipeline);
    tu_batch *source_keys = NULL;
    tu_status st = tu_batch_cast(keys, key_columns, &source_keys, err);
    if (st == TU_OK) {
        gatherer g = {{sizeof(tu_rows), gather}, found, max_bytes};
        tu_read read = {.size = sizeof read,
                        .schema = asked,
                        .mark = mark,
                        .keys = source_keys,
                        .with_deleted = with_deleted,
                        .max_bytes = max_bytes,
                        .with_transaction = sink_logs_changes(w->pipeline)};
        st = reader->fetch(w->source->self, &read, &g.public, err);
    }
    pipeline_lock(w->pipeline);
    f->table->read_back_at = tu_clock_ms();
    pipeline_unlock(w->pipeline);
    free(mark);
    tu_batch_free(source_keys);
    tu_schema_unref(key_columns);
    tu_schema_unref(asked);
    return st;
}

row_finder source_finder(worker *w, table *t)
{
    return (row_finder){{find_in_source}, w, t, NULL};
}

row_finder sink_finder(worker *w, const output *o)
{
    return (row_finder){{find_in_sink}, w, o->table, o};
}

/* Those of `keys` that no row of `found` from `first` on has. Its first columns are the key's. */
static tu_batch *keys_not_found(const tu_batch *keys, const tu_batch *found, size_t first)
{
    const tu_schema *schema = keys->schema;
    tu_batch *rest = tu_batch_new(schema);
    tu_buffer key = {0};
    tu_map present = {0};
    for (size_t row = first; row < found->rows; row++) {
        key_pack(&key, found, row, schema->key, schema->key_count);
        tu_map_put(&present, key.data, key.size);
    }
    for (size_t row = 0; row < keys->rows; row++) {
        key_pack(&key, keys, row, schema->key, schema->key_count);
        if (!tu_map_find(&present, key.data, key.size))
            tu_batch_append(rest, keys, row, 1);
    }
    tu_map_free(&present);
    tu_buffer_free(&key);
    return rest;
}

/* Else a row that the source lacks is about to leave the sink too. */
static bool rows_outlive_source(const pipeline *p)
{
    const int *policies = p->config->policies;
    return (p->traits.flags & TU_SINK_LAST_VALUES) || policies[DDL_TRUNCATE] == POLICY_KEEP ||
           policies[DDL_DROP_PARTITION] == POLICY_KEEP;
}

static tu_status find_in_source_first(finder *base, const tu_batch *keys, bool with_deleted,
                                      size_t max_bytes, tu_batch *found, tu_error *err)
{
    const pipeline *p = ((row_finder *)base)->worker->pipeline;
    size_t first = found->rows;
    tu_status st = find_in_source(base, keys, with_deleted, max_bytes, found, err);
    /* The sink still has the values of a table that the source has altered or dropped since. */
    bool is_altered = st == TU_E_RECOPY || st == TU_E_TABLE;
    if (!is_altered && (st != TU_OK || !rows_outlive_source(p)))
        return st;
    *err = (tu_error){0};
    tu_batch *rest = keys_not_found(keys, found, first);
    st = rest->rows ? find_in_sink(base, rest, with_deleted, max_bytes, found, err) : TU_OK;
    tu_batch_free(rest);
    return st;
}

row_finder unchanged_finder(worker *w, const output *o)
{
    pipeline *p = w->pipeline;
    bool spares_sink = (p->traits.flags & TU_SINK_BILLS_READS) && p->source_ops->tables &&
                       p->config->source.plugin->reader.fetch && !sink_logs_changes(p) &&
                       !table_has_transforms(p, o->table);
    return spares_sink ? (row_finder){{find_in_source_first}, w, o->table, o} : sink_finder(w, o);
}
