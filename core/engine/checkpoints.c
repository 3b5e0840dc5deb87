#include "engine/checkpoints.h"

#include <stdlib.h>

#define PREFIX "checkpoint/"

void checkpoints_note(json_t **pending, const tu_checkpoint *checkpoint)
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

static json_t *copy_seen(state *s)
{
    lock_acquire(s->lock);
    json_t *seen = json_deep_copy(s->seen_checkpoints);
    lock_release(s->lock);
    return seen;
}

static void note_seen(state *s, json_t *found)
{
    const char *name;
    json_t *json;
    lock_acquire(s->lock);
    json_object_foreach (found, name, json)
        if (serial_in(found, name) > serial_in(s->seen_checkpoints, name))
            json_object_set_new(s->seen_checkpoints, name, json_deep_copy(json));
    lock_release(s->lock);
}

tu_status checkpoints_load(handle *sink, json_t **all, tu_error *err)
{
    pipeline *p = sink->pipeline;
    if (!p->shared)
        return state_get_all(&p->state, PREFIX, all, err);
    loading l = {{sizeof(tu_records), add_loaded}, *all = json_object()};
    /* Taken first, since another thread may save more meanwhile. */
    json_t *seen = copy_seen(&p->state), *json;
    const char *name;
    tu_status st = sink->plugin->sink.load_state(sink->self, &l.public, err);
    json_object_foreach (seen, name, json)
        if (st == TU_OK && serial_in(*all, name) < json_get_int(json, "serial"))
            st = tu_error_set(err, TU_E_BUSY,
                              "the checkpoint of %s is missing from the sink, which must have been "
                              "restored or emptied",
                              name);
    if (st == TU_OK)
        note_seen(&p->state, *all);
    json_decref(seen);
    return st;
}

tu_status checkpoints_give(handle *sink, tu_checkpoints *found, tu_error *err)
{
    json_t *all, *json;
    const char *name;
    if (!sink->plugin->sink.load_state)
        return tu_error_set(err, TU_E_UNABLE, "the sink cannot store checkpoints");
    tu_status st = checkpoints_load(sink, &all, err);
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

tu_status checkpoints_confirm(handle *sink, tu_error *err)
{
    const tu_sink_ops *ops = &sink->plugin->sink;
    uint64_t unused;
    json_t *all;
    if (!ops->load_state || !ops->newest_record)
        return TU_OK;
    /* Only this call may come in an epoch, and it sends the epoch's rows first. */
    TU_TRY(ops->newest_record(sink->self, 0, &unused, err));
    tu_status st = checkpoints_load(sink, &all, err);
    json_decref(all);
    if (st == TU_OK)
        sink->pipeline->state_checked_at = tu_clock_ms();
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
tu_status checkpoints_save_shared(handle *sink, json_t *pending, tu_error *err)
{
    state *s = &sink->pipeline->state;
    json_t *seen = copy_seen(s), *saved = json_object(), *json;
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
        note_seen(s, saved);
    free_records(&commit, 0);
    json_decref(saved);
    json_decref(seen);
    return st;
}

tu_status checkpoints_end_epoch(handle *sink, tu_status st, const tu_record *records, size_t count,
                                json_t *pending, tu_error *err)
{
    if (sink->pipeline->shared) {
        TU_TRY(sink_end(sink, st, records, count, err));
        bool saves = pending && !durability_defers(sink->pipeline, pending);
        return saves ? checkpoints_save_shared(sink, pending, err) : TU_OK;
    }
    state_commit commit = {0};
    const char *name;
    json_t *json;
    for (size_t i = 0; i < count; i++)
        TU_PUSH(commit.records, commit.count, records[i]);
    json_object_foreach (sink->pipeline->sink_ops->load_state ? pending : NULL, name, json)
        add_record(&commit, name, json, 0);
    st = sink_end(sink, st, commit.records, commit.count, err);
    free_records(&commit, count);
    return st;
}
