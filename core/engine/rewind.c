/* Takes a pipeline back to its streams' durable places, after the sink has lost what only one of
 * its replicas had. Any of the rows and of the state's records since then may be missing, while
 * the schema changes may all have been applied. */
#include "engine/handle.h"

#include <stdlib.h>

/* Lifts the versions above all that the targets hold, since the state may have lost its
 * reservation. `rebuilt` gets the tables with a target that was replaced or emptied since their
 * snapshot, perhaps by a run that the state no longer knows of. */
static tu_status inspect_targets(pipeline *p, json_t *rebuilt, tu_error *err)
{
    uint64_t unused;
    for (size_t i = 0; i < p->output_count; i++) {
        const output *o = p->outputs[i];
        if (!o->table || !o->saved)
            continue;
        tu_target_facts facts = {.size = sizeof facts};
        tu_target target = {.size = sizeof target,
                            .name = o->name,
                            .schema = o->saved,
                            .config = o->table->config->sink_config};
        tu_status st = p->sink_ops->inspect(p->sink->self, &target, true, &facts, err);
        if (st != TU_OK && st != TU_E_TABLE && st != TU_E_RECOPY)
            return st;
        if (output_judge_version(o->name, facts.max_version, err) == TU_OK)
            state_raise_versions(&p->state, facts.max_version);
        if (st != TU_OK || facts.floor > o->copy_version)
            json_object_set_new_nocheck(rebuilt, o->table->name, json_true());
    }
    return versions_take(p->sink, 1, &unused, err);
}

/* A replay repairs a table that has had nothing but row changes since its stream's durable place.
 */
static bool is_replayable(pipeline *p, const table *t)
{
    const json_t *durable = stream_find(p, t->stream)->durability.record;
    uint64_t changed_at = state_sequence(&p->state, "table/", t->name);
    for (size_t i = 0; i < t->output_count; i++)
        changed_at = TU_MAX(changed_at, state_sequence(&p->state, "target/", t->outputs[i]->name));
    return t->phase == TABLE_STREAMING && changed_at <= (uint64_t)json_get_int(durable, "sequence");
}

static tu_status locate_heads(pipeline *p, json_t *heads, tu_error *err)
{
    for (const stream *s = p->streams; s < p->streams + p->stream_count; s++) {
        char *head = NULL;
        if (!p->source_ops->begin_snapshot || !s->saved || !config_follows_log(p->config))
            continue;
        TU_TRY(p->source_ops->locate(p->source->self, s->name, TU_PLACE_HEAD, &head, err));
        json_set_text(heads, s->name, head);
        free(head);
    }
    return TU_OK;
}

tu_status rewind_prepare(pipeline *p, json_t *rebuilt, json_t *heads, tu_error *err)
{
    TU_TRY(inspect_targets(p, rebuilt, err));
    return locate_heads(p, heads, err);
}

void rewind_put(pipeline *p, const json_t *rebuilt, json_t *heads)
{
    log_message(TU_LOG_WARNING, "the sink has lost rows with one of its replicas, so all "
                                "unacknowledged changes are replayed");
    /* A sink that was content with one replica may have lost rows of any age. */
    json_t *losses = state_header_get(&p->state, "losses");
    bool is_unbounded = json_object_get(losses, "");
    json_decref(losses);
    for (size_t i = 0; i < p->table_count && p->source_ops->begin_snapshot; i++) {
        table *t = p->tables[i];
        if (table_flows(p, t) &&
            (is_unbounded || json_object_get(rebuilt, t->name) || !is_replayable(p, t)))
            table_absorb(p, t, TU_E_RECOPY,
                         &(tu_error){.message = "the sink has lost rows with a replica, and a "
                                                "replay may not restore this table's rows"});
    }
    for (stream *s = p->streams; s < p->streams + p->stream_count; s++) {
        json_t *record = json_deep_copy(s->durability.record);
        json_object_del(record, "sequence");
        if (record)
            state_put_json(&p->state, "stream/", s->name, record);
    }
    state_header_set(&p->state, "replay_until", json_incref(heads));
}
