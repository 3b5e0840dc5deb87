/* Release 1.0.0 added BOOLEAN columns with DEFAULT 'true', which made the older rows false. Nothing
 * tells those rows from ones that the source has made false, so only a re-snapshot repairs them. */
#include "sink/doris/sink.h"

/* `*name` is NULL if no column can be wrong. */
static tu_status find_misread_column(task *job, const char **name, tu_error *err)
{
    const tu_schema *schema = job->target->schema;
    *name = NULL;
    /* A re-snapshot is under way. */
    if (job->target->shadow)
        return TU_OK;
    for (size_t i = 0; i < schema->column_count && !*name; i++) {
        const field *f = field_for(job->w, job->arena, &job->table, schema->columns[i]);
        bool has_false = false;
        if (f && type_holds(f->type).id == TU_BOOL && tu_text_equal(f->default_value, "true"))
            TU_TRY(task_finds_row(
                job, tu_arena_format(job->arena, "%s = false", task_name(job, f->name)), &has_false,
                err));
        *name = has_false ? f->name : NULL;
    }
    return TU_OK;
}

static tu_status examine(task *job, bool upgrades, tu_error *err)
{
    const char *name = NULL;
    job->table = table_for(job->w, job->arena, job->target->name, false);
    TU_TRY(task_reread(job, err));
    if (upgrades)
        TU_TRY(find_misread_column(job, &name, err));
    if (!name)
        return TU_OK;
    return tu_error_set(
        err, TU_E_RECOPY,
        "column \"%s\" of %s was added with a default that Doris reads as false, so "
        "its older rows are wrong until a re-snapshot or `trueup verify --repair`",
        name, job->table.sql);
}

tu_status target_upgrade(void *handle, const tu_target *target, uint64_t floor, tu_error *err)
{
    task job = {handle, tu_arena_new(), target};
    (void)floor;
    tu_status st = examine(&job, true, err);
    tu_arena_free(job.arena);
    return st;
}

tu_status target_check(void *handle, const tu_target *target, bool upgrades, uint64_t floor,
                       tu_report *report, tu_error *err)
{
    task job = {handle, tu_arena_new(), target};
    (void)floor;
    tu_status st = examine(&job, upgrades, err);
    if (st == TU_E_RECOPY)
        tu_report_add(report, TU_FINDING_WARNING,
                      "The next run takes a re-snapshot, unless its log says otherwise.", NULL,
                      "%s", err->message);
    if (job.table.exists)
        replicas_check_table(((sink *)handle)->config, job.arena, &job.table, report);
    tu_arena_free(job.arena);
    return st == TU_E_RECOPY ? TU_OK : st;
}
