/* A script's DDL in the sink's words. A table that the script creates is printed once, in its last
 * schema, because a dump gives it its key only later. Changes to other tables are printed in turn.
 */
#include "model/schema_diff.h"
#include "model/sink_schema.h"
#include "pipeline/internal.h"
#include "pipeline/script_schemas.h"
#include "stages/stages.h"

#include <stdlib.h>

typedef struct translation {
    script_schemas script;
    pipeline *pipeline;
    tu_buffer *out;
    tu_report *report;
    tu_arena *arena;
    tu_map parts; /* the names of partitions that the script does not hold */
} translation;

static const char *target_of(const translation *job, const tu_schema *schema)
{
    char *name = target_name_for(&job->pipeline->cx->traits, NULL, schema);
    const char *kept = tu_arena_strdup(job->arena, name);
    free(name);
    return kept;
}

static tu_status render(const translation *job, const tu_schema *schema, tu_change change,
                        tu_error *err)
{
    const pipeline *p = job->pipeline;
    bool needs_identity = change.kind == TU_CHANGE_CREATE && !schema->key_count &&
                          (p->cx->traits.flags & TU_SINK_ROW_IDENTITY);
    tu_target described = {.size = sizeof described,
                           .name = target_of(job, schema),
                           .schema =
                               needs_identity ? identity_schema(schema) : tu_schema_ref(schema),
                           .config = p->cx->config->other_tables.sink_config};
    change.size = sizeof change;
    change.table = schema->qualified;
    change.after = described.schema;
    tu_status st =
        p->cx->sink_ops->render(p->cx->config->sink.config, &described, &change, job->out, err);
    tu_schema_unref(described.schema);
    return st;
}

static tu_status render_alter(const translation *job, const tu_change *change, tu_error *err)
{
    const char *former = target_of(job, change->before);
    if (change->unseen || (schema_diff(change->before, change->after, NULL) & 1U << DDL_CHANGE_KEY))
        return tu_error_set(err, TU_E_RECOPY,
                            "this change can be replicated only by a re-snapshot");
    if (strcmp(former, target_of(job, change->after)) != 0)
        TU_TRY(
            render(job, change->after, (tu_change){.kind = TU_CHANGE_RENAME, .from = former}, err));
    tu_schema *shape = schema_named(change->before, change->after);
    tu_status st = TU_OK;
    while (st == TU_OK && (schema_diff(shape, change->after, NULL) & ~(uint32_t)DIFF_FLAGS)) {
        tu_schema *next = schema_step(shape, change->after);
        st = render(job, next,
                    (tu_change){.kind = TU_CHANGE_ALTER, .before = shape, .partial = true}, err);
        tu_schema_unref(shape);
        shape = next;
    }
    tu_schema_unref(shape);
    return st;
}

static tu_status on_change(script_schemas *b, const tu_change *change, tu_error *err)
{
    translation *job = (translation *)b;
    tu_status st = TU_OK;
    if (change->part)
        tu_map_set_text(&job->parts, change->part, 0);
    if (script_find(b, change->table) || tu_map_get_text(&job->parts, change->table) >= 0 ||
        (change->kind == TU_CHANGE_CREATE && !change->partial))
        return TU_OK;
    if (change->kind == TU_CHANGE_CREATE)
        st = tu_error_set(err, TU_E_TABLE, "the script does not say which columns it has");
    else if (change->kind == TU_CHANGE_ALTER && change->after)
        st = render_alter(job, change, err);
    else if (change->kind != TU_CHANGE_ALTER)
        st = render(job, change->before, (tu_change){.kind = change->kind}, err);
    if (st != TU_E_TABLE && st != TU_E_RECOPY)
        return st;
    tu_report_add(job->report, TU_FINDING_WARNING, NULL, NULL, "line %u: %s is not translated: %s",
                  change->line, change->table, err->message);
    return TU_OK;
}

static tu_status render_tables(const translation *job, tu_error *err)
{
    tu_map targets = {0};
    tu_status st = TU_OK;
    for (size_t i = 0; i < job->script.count && st == TU_OK; i++) {
        const tu_schema *schema = job->script.entries[i].schema;
        const char *name = target_of(job, schema);
        int64_t other = tu_map_get_text(&targets, name);
        if (job->script.entries[i].root)
            continue;
        tu_map_set_text(&targets, name, i);
        st = other < 0
                 ? render(job, schema, (tu_change){.kind = TU_CHANGE_CREATE}, err)
                 : tu_error_set(err, TU_E_INVALID, "%s and %s would both go to the target \"%s\"",
                                job->script.entries[other].schema->qualified, schema->qualified,
                                name);
    }
    tu_map_free(&targets);
    return st;
}

tu_status pipeline_translate(pipeline *p, const char *dialect, const tu_buffer *sql, tu_buffer *out,
                             tu_report *report, tu_error *err)
{
    if (!p->cx->sink_ops->render)
        return tu_error_set(err, TU_E_INVALID, "the sink \"%s\" has no DDL",
                            p->cx->config->sink.name);
    translation job = {script_new(on_change), p, out, report, tu_arena_new()};
    tu_status st = script_read(&job.script, p->cx, dialect, sql, err);
    if (st == TU_OK)
        st = render_tables(&job, err);
    script_free(&job.script);
    tu_map_free(&job.parts);
    tu_arena_free(job.arena);
    return st;
}
