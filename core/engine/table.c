#include "config/fingerprint.h"
#include "engine/pipeline.h"
#include "util/text.h"

#include <inttypes.h>
#include <stdlib.h>

table *table_find(pipeline *p, const char *name)
{
    pipeline_lock(p);
    int64_t index = tu_map_get_text(&p->table_index, name);
    table *t = index < 0 ? NULL : p->tables[index];
    pipeline_unlock(p);
    return t;
}

table *table_find_live(pipeline *p, const char *name)
{
    pipeline_lock(p);
    table *t = table_find(p, name);
    t = t && t->phase != TABLE_LEFT ? t : NULL;
    pipeline_unlock(p);
    return t;
}

table *table_add(pipeline *p, const char *name)
{
    table *t = tu_alloc(sizeof *t);
    t->name = tu_strdup(name);
    t->config = config_table(p->config, name);
    pipeline_lock(p);
    tu_map_set_text(&p->table_index, name, p->table_count);
    TU_PUSH(p->tables, p->table_count, t);
    pipeline_unlock(p);
    return t;
}

output *table_output(const table *t, const char *qualified)
{
    for (size_t i = 0; t && i < t->output_count; i++)
        if (strcmp(t->outputs[i]->given->qualified, qualified) == 0)
            return t->outputs[i];
    return NULL;
}

void schema_replace(tu_schema **place, const tu_schema *schema)
{
    const tu_schema *old = *place;
    *place = tu_schema_ref(schema);
    tu_schema_unref(old);
}

void event_clear(event *e)
{
    tu_schema_unref(e->after);
    free(e->mark);
    *e = (event){0};
}

void table_free(table *t)
{
    for (size_t i = 0; i < t->chunk_count; i++)
        free(t->chunks[i].token);
    free(t->chunks);
    tu_schema_unref(t->schema);
    tu_schema_unref(t->whole);
    event_clear(&t->drift);
    json_decref(t->widened_keys);
    free(t->drift_at);
    free(t->id);
    free(t->seen);
    free(t->target);
    free(t->name);
    free(t->mark);
    free(t->stream);
    free(t->origin);
    free(t->after);
    free(t->resumed_at);
    free(t->parked_reason);
    free(t->parked_hint);
    free(t->outputs);
    free(t);
}

bool table_flows(pipeline *p, const table *t)
{
    pipeline_lock(p);
    bool flows = t->phase >= TABLE_COPYING && t->phase <= TABLE_STREAMING;
    pipeline_unlock(p);
    return flows;
}

/* Rows without a key, or without a log to mend them, need one snapshot throughout. */
bool table_is_resumable(const pipeline *p, const table *t)
{
    return t->schema && t->schema->key_count && config_follows_log(p->config) &&
           !(p->traits.flags & TU_SINK_APPENDS);
}

bool table_is_copied(const table *t)
{
    return t->phase == TABLE_SWAPPING ||
           (t->phase == TABLE_COPYING && t->chunks_done == t->chunk_count);
}

size_t tables_in(pipeline *p, table_phase phase)
{
    size_t count = 0;
    pipeline_lock(p);
    for (size_t i = 0; i < p->table_count; i++)
        count += p->tables[i]->phase == phase;
    pipeline_unlock(p);
    return count;
}

char *chunk_key(const table *t, size_t index)
{
    return tu_format("chunk/%" PRIu64 "/%zu", t->copy_version, index);
}

void table_save(pipeline *p, const table *t)
{
    pipeline_lock(p);
    if (table_find(p, t->name) == t)
        state_put_json(&p->state, "table/", t->name,
                       t->phase == TABLE_LEFT ? NULL : table_to_json(t));
    pipeline_unlock(p);
}

void table_reshape(table *t, const tu_schema *whole, const tu_schema *shaped, const char *mark)
{
    schema_replace(&t->whole, whole);
    schema_replace(&t->schema, shaped);
    if (mark != t->mark)
        text_replace(&t->mark, mark);
}

bool table_is_outdated(const pipeline *p, const table *t, const table_config *options,
                       const char *qualified)
{
    return t->fingerprint && (t->fingerprint != config_fingerprint(p->config, options, qualified) ||
                              (t->unfit_values && t->unfit_policy != options->on_unfit + 1));
}

void table_note_configuration(const pipeline *p, table *t)
{
    t->fingerprint = config_fingerprint(p->config, t->config, t->name);
    t->unfit_policy = t->config->on_unfit + 1;
}

void table_forget_drift(pipeline *p, table *t)
{
    pipeline_lock(p);
    p->drift_count -= t->drift.kind != 0;
    event_clear(&t->drift);
    text_replace(&t->drift_at, NULL);
    pipeline_unlock(p);
}

void table_enter(pipeline *p, table *t, table_phase phase)
{
    pipeline_lock(p);
    bool was_copying = t->phase == TABLE_COPYING;
    t->phase = phase;
    if (!table_flows(p, t))
        table_forget_drift(p, t);
    table_save(p, t);
    for (size_t i = 0; was_copying && i < t->chunk_count; i++) {
        char *key = chunk_key(t, i);
        state_put(&p->state, key, NULL);
        free(key);
    }
    pipeline_wake(p);
    pipeline_unlock(p);
}

void table_leave(pipeline *p, table *t, bool drops)
{
    pipeline_hold(p);
    for (size_t i = 0; i < t->output_count; i++) {
        t->outputs[i]->doom = drops ? DOOM_TARGET : DOOM_SHADOW;
        output_save(p, t->outputs[i]);
    }
    t->listed = false;
    table_enter(p, t, TABLE_LEFT);
    verified_move(p, t->name, NULL);
    pipeline_release(p);
}

static void park(pipeline *p, table *t, const tu_error *why)
{
    tu_buffer reason = {0};
    char *command = pipeline_resync_command(p, t->name);
    add_printable(&reason, why->message);
    if (!tu_text_equal(t->parked_reason, tu_buffer_text(&reason)) || !t->parked_since)
        t->parked_since = tu_wall_micros();
    text_replace(&t->parked_reason, tu_buffer_text(&reason));
    text_replace(&t->parked_hint, why->hint);
    table_enter(p, t, TABLE_PARKED);
    log_message(TU_LOG_ERROR, "table %s is parked: %s. %s%s `%s`.", t->name, why->message,
                why->hint, *why->hint ? " Then run" : "To re-snapshot it, run", command);
    tu_buffer_free(&reason);
    free(command);
}

tu_status table_absorb(pipeline *p, table *t, tu_status st, const tu_error *err)
{
    if (st != TU_E_TABLE && st != TU_E_RECOPY)
        return st;
    if (!p->source_ops->begin_snapshot) {
        log_message(TU_LOG_ERROR,
                    "table %s cannot accept its next rows; stopping, so that none is lost",
                    t->name);
        return st;
    }
    pipeline_lock(p);
    if (t->phase == TABLE_PARKED || t->phase == TABLE_LEFT) {
        /* The first reason stands. */
    } else if (st == TU_E_TABLE ||
               (t->phase == TABLE_STREAMING && p->config->recopy == RECOPY_MANUAL)) {
        park(p, t, err);
    } else if (t->keeps_rows && !t->replace) {
        tu_error refusal = *err;
        tu_error_advise(&refusal,
                        "A re-snapshot would discard the data that %s has kept in the target; back "
                        "up those rows.",
                        p->traits.flags & TU_SINK_APPENDS ? "the sink" : "\"schema_changes\"");
        park(p, t, &refusal);
    } else if (t->phase != TABLE_WAITING) {
        log_message(TU_LOG_WARNING, "table %s will be re-snapshotted: %s", t->name, err->message);
        t->starts_over = t->phase == TABLE_COPYING;
        table_enter(p, t, TABLE_WAITING);
    }
    pipeline_unlock(p);
    return TU_OK;
}
