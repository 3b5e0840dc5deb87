#include "sink/internal.h"

#include <stdlib.h>

#define PREFIX "checkpoint/"

void offsets_note(json_t **pending, const tu_checkpoint *checkpoint)
{
    json_t *json = json_object();
    json_set_text(json, "position", checkpoint->position);
    json_set_int(json, "serial", checkpoint->serial);
    json_set_text(json, "space", checkpoint->table->space);
    json_set_text(json, "table", checkpoint->table->name);
    json_set_int(json, "flags", checkpoint->table->flags);
    json_set_bool(json, "keyless", checkpoint->keyless);
    *pending = *pending ? *pending : json_object();
    json_object_set_new(*pending, checkpoint->name, json);
}

/* Those of a shared pipeline have one more member in memory, their record's "sequence". */
typedef struct loading {
    tu_records public;
    json_t *all;
} loading;

static void add_loaded(tu_records *records, const tu_record *record)
{
    if (!record->value || strncmp(record->key, PREFIX, strlen(PREFIX)) != 0)
        return;
    json_t *json = json_loads(record->value, 0, NULL);
    json_set_int(json, "sequence", record->sequence);
    json_object_set_new(((loading *)records)->all, record->key + strlen(PREFIX), json);
}

static int64_t serial_in(const json_t *all, const char *name)
{
    return json_get_int(json_object_get(all, name), "serial");
}

static json_t *copy_seen(const context *cx)
{
    engine_lock(cx);
    json_t *seen = json_deep_copy(side_of(cx)->seen_offsets);
    engine_unlock(cx);
    return seen;
}

static void note_seen(const context *cx, json_t *found)
{
    const char *name;
    json_t *json;
    engine_lock(cx);
    json_object_foreach (found, name, json)
        if (serial_in(found, name) > serial_in(side_of(cx)->seen_offsets, name))
            json_object_set_new(side_of(cx)->seen_offsets, name, json_deep_copy(json));
    engine_unlock(cx);
}

tu_status offsets_load(handle *sink, json_t **all, tu_error *err)
{
    context *cx = sink->cx;
    if (!cx->is_shared)
        return state_get_all(cx->state, PREFIX, all, err);
    loading l = {{sizeof(tu_records), add_loaded}, *all = json_object()};
    /* Taken first, since another thread may save more meanwhile. */
    json_t *seen = copy_seen(cx), *json;
    const char *name;
    tu_status st = sink->plugin->sink.load_state(sink->self, &l.public, err);
    json_object_foreach (seen, name, json)
        if (st == TU_OK && serial_in(*all, name) < json_get_int(json, "serial"))
            st = tu_error_set(err, TU_E_BUSY,
                              "the checkpoint of %s is missing from the sink, which must have been "
                              "restored or emptied",
                              name);
    if (st == TU_OK)
        note_seen(cx, *all);
    json_decref(seen);
    return st;
}

tu_status offsets_give(handle *sink, tu_checkpoints *found, tu_error *err)
{
    json_t *all, *json;
    const char *name;
    if (!sink->plugin->sink.load_state)
        return tu_error_set(err, TU_E_UNABLE, "the sink cannot store checkpoints");
    tu_status st = offsets_load(sink, &all, err);
    json_object_foreach (all, name, json)
        if (st == TU_OK)
            found->add(found, &(tu_checkpoint){sizeof(tu_checkpoint), name, NULL,
                                               json_get_text(json, "position"),
                                               (uint64_t)json_get_int(json, "serial"),
                                               json_get_bool(json, "keyless"),
                                               json_get_bool(json, "dropped")});
    json_decref(all);
    return st;
}

tu_status offsets_confirm(handle *sink, tu_error *err)
{
    const tu_sink_ops *ops = &sink->plugin->sink;
    uint64_t unused;
    json_t *all;
    if (!ops->load_state || !ops->newest_record)
        return TU_OK;
    /* Only this call may come in an epoch, and it sends the epoch's rows first. */
    TU_TRY(ops->newest_record(sink->self, 0, &unused, err));
    tu_status st = offsets_load(sink, &all, err);
    json_decref(all);
    return st;
}

static void add_record(state_commit *to, const char *name, const json_t *json, uint64_t sequence)
{
    TU_PUSH(to->records, to->count,
            ((tu_record){tu_format(PREFIX "%s", name), json_dumps(json, JSON_COMPACT), sequence}));
}

static void free_records(state_commit *commit, size_t first)
{
    for (size_t i = first; i < commit->count; i++) {
        free((char *)commit->records[i].key);
        free((char *)commit->records[i].value);
    }
    free(commit->records);
}

/* A sequence rises as its serial does, whichever process writes it. So the late write of a process
 * that stood still never replaces a newer checkpoint. */
tu_status offsets_save_shared(handle *sink, json_t *pending, tu_error *err)
{
    json_t *seen = copy_seen(sink->cx), *saved = json_object(), *json;
    state_commit commit = {0};
    const char *name;
    json_object_foreach (pending, name, json) {
        int64_t gain = serial_in(pending, name) - serial_in(seen, name);
        uint64_t sequence =
            (uint64_t)(json_get_int(json_object_get(seen, name), "sequence") + gain);
        if (gain <= 0)
            continue;
        json_t *copy = json_deep_copy(json);
        json_object_del(copy, "sequence");
        add_record(&commit, name, copy, sequence);
        json_set_int(copy, "sequence", sequence);
        json_object_set_new(saved, name, copy);
    }
    tu_status st = commit.count && sink->plugin->sink.load_state
                       ? sink->plugin->sink.commit(sink->self, commit.records, commit.count, err)
                       : TU_OK;
    if (st == TU_OK)
        note_seen(sink->cx, saved);
    free_records(&commit, 0);
    json_decref(saved);
    json_decref(seen);
    return st;
}

tu_status offsets_end_epoch(handle *sink, tu_status st, const tu_record *records, size_t count,
                            json_t *pending, tu_error *err)
{
    if (sink->cx->is_shared) {
        TU_TRY(sink_end(sink, st, records, count, err));
        bool saves = pending && !durability_defers(side_of(sink->cx), pending);
        return saves ? offsets_save_shared(sink, pending, err) : TU_OK;
    }
    state_commit commit = {0};
    const char *name;
    json_t *json;
    for (size_t i = 0; i < count; i++)
        TU_PUSH(commit.records, commit.count, records[i]);
    json_object_foreach (sink->cx->sink_ops->load_state ? pending : NULL, name, json)
        add_record(&commit, name, json, 0);
    st = sink_end(sink, st, commit.records, commit.count, err);
    free_records(&commit, count);
    return st;
}
