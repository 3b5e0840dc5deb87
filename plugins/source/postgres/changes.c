/* Schema changes in the stream: those that the event trigger tells, and those that a row betrays.
 */
#include "source/postgres/names.h"
#include "source/postgres/pgoutput.h"

#include <stdlib.h>

/* Of pg_event_trigger_table_rewrite_reason. */
enum { REWRITE_FOR_DEFAULT = 2, REWRITE_FOR_TYPE = 4 };

enum { ADMITTED_BYTES = 1 << 20 };

typedef struct telling {
    source *source;
    relations *set;
    const incident *met;
    tu_emitter *emitter;
    const json_t *event;
} telling;

static bool is_wanted(const telling *job, const followed *t)
{
    return t && !t->failed && job->met->commit_lsn >= t->after;
}

/* `after` may be NULL. */
static void emit(const telling *job, const followed *t, tu_change_kind kind, const pg_table *after,
                 uint32_t unseen)
{
    bool is_echo = echo_covers(&job->set->echo, t->table.oid, t->schema->qualified, job->emitter);
    job->emitter->change(job->emitter, &(tu_change){.size = sizeof(tu_change),
                                                    .kind = kind,
                                                    .is_echo = is_echo,
                                                    .table = t->schema->qualified,
                                                    .before = t->table.schema,
                                                    .after = after ? after->schema : NULL,
                                                    .unseen = unseen,
                                                    .mark = after ? picture_print(after) : NULL});
}

/* What the parser makes of the event's statement. It is told of no table, because the text may
 * hold several commands, of which this event is any one. */
typedef struct intent {
    tu_parser_output public;
    const pg_table *before, *after;
    bool alters, computes;
    bool drops_and_adds; /* one command accounts for all columns that went and came */
} intent;

static const tu_schema *no_table(tu_parser_output *output, const char *qualified)
{
    (void)output;
    (void)qualified;
    return NULL;
}

static const tu_schema *no_more(tu_parser_output *output, size_t index)
{
    (void)index;
    return no_table(output, NULL);
}

/* Whether each column that only `with` has is one that only `said_with` has. */
static bool accounts_for(const pg_table *with, const pg_table *without, const tu_schema *said_with,
                         const tu_schema *said_without)
{
    for (size_t i = 0; i < with->column_count; i++) {
        int said = tu_schema_find(said_with, with->columns[i].name);
        if (!picture_column(without, with->columns[i].number) &&
            (said < 0 || tu_schema_find_id(said_without, said_with->columns[said]->id) >= 0))
            return false;
    }
    return true;
}

static tu_status note_intent(tu_parser_output *output, const tu_change *change, tu_error *err)
{
    intent *i = (intent *)output;
    (void)err;
    i->alters |= change->kind == TU_CHANGE_ALTER;
    i->computes |= (change->unseen & TU_UNSEEN_VALUES) != 0;
    if (i->after && change->before && change->after &&
        strcmp(change->before->name, i->before->schema->name) == 0)
        i->drops_and_adds |= accounts_for(i->before, i->after, change->before, change->after) &&
                             accounts_for(i->after, i->before, change->after, change->before);
    return TU_OK;
}

/* All false if there is no statement, no parser, or no sense in it. */
static intent read_intent(const telling *job, const pg_table *before, const pg_table *after)
{
    const tu_host *host = job->source->host;
    const char *sql = json_string_value(json_object_get(job->event, "statement"));
    intent i = {
        {sizeof(tu_parser_output), NULL, no_table, no_more, note_intent, true}, before, after};
    tu_error err = {0};
    if (sql && host->parse(host, "postgres", sql, strlen(sql), &i.public, &err) == TU_OK)
        return i;
    if (sql)
        tu_log(host, TU_LOG_INFO, "cannot read the statement that altered %s: %s",
               before->schema->qualified, err.message);
    return (intent){0};
}

static void take_rewrite(const telling *job, Oid oid)
{
    json_int_t reason = json_integer_value(json_object_get(job->event, "reason"));
    const relation *r = relations_find(job->set, oid);
    for (const binding *b = r ? r->bindings : NULL; b; b = b->next) {
        if (!is_wanted(job, b->table))
            continue;
        pg_leaf *leaf = picture_leaf(&b->table->table, oid);
        intent said = reason & REWRITE_FOR_TYPE ? read_intent(job, &b->table->table, NULL)
                                                : (intent){.alters = true};
        if ((reason & REWRITE_FOR_DEFAULT) || !said.alters || said.computes)
            emit(job, b->table, TU_CHANGE_ALTER, NULL, TU_UNSEEN_VALUES);
        else
            leaf->explained =
                json_integer_value(json_object_get(job->event, "file")) == leaf->filenode;
    }
}

static bool lists(const json_t *oids, Oid oid)
{
    for (size_t i = 0; i < json_array_size(oids); i++)
        if (json_integer_value(json_array_get(oids, i)) == oid)
            return true;
    return false;
}

static void take_drop(const telling *job, const followed *t, const json_t *oids)
{
    if (lists(oids, t->table.oid)) {
        emit(job, t, TU_CHANGE_DROP, NULL, 0);
        return;
    }
    json_t *mark = NULL;
    for (size_t i = t->table.leaf_count; i-- > 0;)
        if (lists(oids, t->table.leaves[i].oid)) {
            mark = mark ? mark : json_deep_copy(t->table.json);
            json_array_remove(json_object_get(mark, "leaves"), i);
        }
    if (!mark)
        return;
    pg_table after;
    picture_read(mark, &after);
    emit(job, t, TU_CHANGE_ALTER, &after, TU_UNSEEN_DETACHED);
    picture_free(&after);
}

/* A command that holds only a weak lock may commit after a later one. Column numbers are never used
 * twice, which shows such a picture. */
static bool is_stale(const pg_table *before, const pg_table *after)
{
    for (size_t i = 0; i < after->column_count; i++)
        if (after->columns[i].number <= before->slots &&
            !picture_column(before, after->columns[i].number))
            return true;
    return after->slots < before->slots;
}

static void take_picture(const telling *job, const json_t *picture)
{
    /* A sink's own table, or a target that has such a name only inside this transaction. */
    const char *name = json_string_value(json_object_get(picture, "name"));
    if (name && strncmp(name, "_trueup_", strlen("_trueup_")) == 0)
        return;
    const followed *t =
        relations_table(job->set, (Oid)json_integer_value(json_object_get(picture, "oid")));
    json_t *mark = json_deep_copy(picture);
    pg_table after;
    if (t)
        json_object_set(mark, "feed", json_object_get(t->table.json, "feed"));
    bool readable = picture_read(mark, &after);
    if (readable && !t) {
        job->emitter->change(job->emitter, &(tu_change){.size = sizeof(tu_change),
                                                        .kind = TU_CHANGE_CREATE,
                                                        .table = after.schema->qualified});
    } else if (readable && is_wanted(job, t) && !is_stale(&t->table, &after) &&
               !json_equal(mark, t->table.json)) {
        bool adds = after.slots > t->table.slots;
        bool drops =
            (int)after.column_count - (int)t->table.column_count < after.slots - t->table.slots;
        evidence told = {adds && drops && read_intent(job, &t->table, &after).drops_and_adds,
                         json_object_get(job->event, "empty")};
        emit(job, t, TU_CHANGE_ALTER, &after, picture_judge(&t->table, &after, &told));
    }
    for (size_t i = 0; t && i < t->table.leaf_count; i++)
        t->table.leaves[i].explained = false;
    picture_free(&after);
}

/* `part` has the leaves that a command on single partitions has made or changed. The event
 * lists those that it has detached. */
static void take_partitions(const telling *job, const json_t *part)
{
    const followed *t =
        relations_table(job->set, (Oid)json_integer_value(json_object_get(part, "oid")));
    if (!is_wanted(job, t))
        return;
    json_t *picture = json_copy(t->table.json), *leaves = json_array();
    const json_t *known = json_object_get(picture, "leaves"),
                 *told = json_object_get(part, "leaves");
    /* Both lists are in the order of their oids. */
    for (size_t k = 0, n = 0; k < json_array_size(known) || n < json_array_size(told);) {
        json_t *was = json_array_get(known, k), *now = json_array_get(told, n);
        json_int_t was_oid = json_integer_value(json_object_get(was, "oid")),
                   now_oid = json_integer_value(json_object_get(now, "oid"));
        bool takes_told = !was || (now && now_oid <= was_oid);
        if (takes_told || !lists(json_object_get(job->event, "detached"), (Oid)was_oid))
            json_array_append(leaves, takes_told ? now : was);
        n += takes_told;
        k += was && (!takes_told || now_oid == was_oid);
    }
    if (json_array_size(leaves))
        json_object_set(picture, "leaves", leaves);
    else
        json_object_del(picture, "leaves");
    take_picture(job, picture);
    json_decref(leaves);
    json_decref(picture);
}

static void take_overridden(const telling *job, Oid oid)
{
    const relation *r = relations_find(job->set, oid);
    for (const binding *b = r ? r->bindings : NULL; b; b = b->next)
        if (is_wanted(job, b->table))
            tu_log(job->source->host, TU_LOG_WARNING,
                   "trueup's event trigger has changed REPLICA IDENTITY NOTHING of %s to FULL, or "
                   "the published table would refuse updates. Take it out with \"exclude\" to "
                   "restore NOTHING.",
                   picture_leaf(&b->table->table, oid)->qualified);
}

/* An event knows only its own command's labels for certain, so none is taken away. */
static void take_labels(const telling *job, const followed *t, const json_t *types)
{
    const char *type;
    json_t *labels;
    json_object_foreach ((json_t *)types, type, labels) {
        if (!json_object_get(json_object_get(t->table.json, "labels"), type))
            continue;
        json_t *mark = json_deep_copy(t->table.json);
        pg_table after;
        json_object_update(json_object_get(json_object_get(mark, "labels"), type), labels);
        picture_read(mark, &after);
        if (!json_equal(mark, t->table.json))
            emit(job, t, TU_CHANGE_ALTER, &after,
                 picture_judge(&t->table, &after, &(evidence){.of_labels = true}));
        picture_free(&after);
    }
}

static void take_event(telling *job)
{
    json_t *event = json_loadb(job->met->text, job->met->size, 0, NULL);
    const json_t *dropped = json_object_get(event, "dropped"),
                 *tables = json_object_get(event, "tables"),
                 *partitions = json_object_get(event, "partitions"),
                 *overridden = json_object_get(event, "overridden");
    job->event = event;
    /* What cannot be read here is found by the next row, or by a survey. */
    if (json_integer_value(json_object_get(event, "format")) == PICTURE_FORMAT) {
        take_rewrite(job, (Oid)json_integer_value(json_object_get(event, "rewritten")));
        for (size_t i = 0; dropped && i < job->set->table_count; i++)
            if (is_wanted(job, &job->set->tables[i]))
                take_drop(job, &job->set->tables[i], dropped);
        for (size_t i = 0; i < job->set->table_count; i++)
            if (is_wanted(job, &job->set->tables[i]))
                take_labels(job, &job->set->tables[i], json_object_get(event, "labels"));
        for (size_t i = 0; i < json_array_size(tables); i++)
            take_picture(job, json_array_get(tables, i));
        for (size_t i = 0; i < json_array_size(partitions); i++)
            take_partitions(job, json_array_get(partitions, i));
        for (size_t i = 0; i < json_array_size(overridden); i++)
            take_overridden(job, (Oid)json_integer_value(json_array_get(overridden, i)));
    }
    json_decref(event);
}

static void take_null(const telling *job)
{
    const followed *t = job->met->table;
    json_t *mark = json_deep_copy(t->table.json);
    size_t index = (size_t)(job->met->column - t->table.columns);
    pg_table after;
    json_object_set_new(json_array_get(json_object_get(mark, "columns"), index), "not_null",
                        json_false());
    picture_read(mark, &after);
    emit(job, t, TU_CHANGE_ALTER, &after, 0);
    picture_free(&after);
}

/* The table as it most likely was at the row: as it is now, but under its old name, without the
 * columns that were added since, and with NULL allowed in those that may have got it first. */
static json_t *mark_at_row(const pg_table *before, const pg_table *now, const relation *r)
{
    json_t *mark = json_deep_copy(now->json), *columns = json_object_get(mark, "columns");
    size_t logged = 0;
    json_object_set(mark, "space", json_object_get(before->json, "space"));
    json_object_set(mark, "name", json_object_get(before->json, "name"));
    for (size_t i = 0; i < now->column_count; i++)
        logged += now->columns[i].logged;
    for (size_t i = now->column_count; i-- > 0 && now->columns[i].number > before->slots;)
        if (logged > r->column_count) {
            logged -= now->columns[i].logged;
            json_array_remove(columns, i);
            json_object_set_new(mark, "slots", json_integer(now->columns[i].number - 1));
        } else if (!now->columns[i].missing) {
            json_object_set_new(json_array_get(columns, i), "not_null", json_false());
        }
    return mark;
}

static tu_status take_difference(const telling *job, tu_error *err)
{
    source *s = job->source;
    const followed *t = job->met->table;
    pg_catalog *catalog = NULL;
    tu_status st = catalog_read_some(&s->control, s->publication, &t->table.oid, 1, &catalog, err);
    if (st == TU_OK && !catalog->table_count) {
        emit(job, t, TU_CHANGE_DROP, NULL, 0);
    } else if (st == TU_OK) {
        pg_table after;
        names_inherit(catalog->tables->json, &t->table);
        picture_read(mark_at_row(&t->table, catalog->tables, job->met->relation), &after);
        /* Judged by all that has happened until now, for any of it may lie before the row. */
        uint32_t unseen = picture_judge(&t->table, catalog->tables, NULL);
        emit(job, t, TU_CHANGE_ALTER, &after,
             unseen | (relation_fits(job->met->relation, &after) ? 0U : TU_UNSEEN_GAP));
        picture_free(&after);
    }
    catalog_free(catalog);
    return st;
}

static tu_status take_name(const telling *job, tu_error *err)
{
    const incident *met = job->met;
    const followed *t = met->table;
    json_t *mark = json_deep_copy(t->table.json);
    char *value = tu_format("%.*s", (int)met->size, met->text);
    tu_status st = names_admit(&job->source->control, &t->table, met->column, value, mark, err);
    pg_table after;
    tu_buffer key = {0};
    picture_read(mark, &after);
    if (st == TU_OK && !json_equal(mark, t->table.json))
        emit(job, t, TU_CHANGE_ALTER, &after, names_judge(&t->table, &after));
    /* Only between two rows, or one with many values would never have them all admitted. */
    if (job->set->admitted.keys.size > ADMITTED_BYTES &&
        job->set->admitted_at != met->origin.change_offset)
        tu_map_free(&job->set->admitted);
    job->set->admitted_at = met->origin.change_offset;
    relations_name_key(&key, &after, met->column, met->text, met->size);
    if (st == TU_OK)
        tu_map_put(&job->set->admitted, key.data, key.size);
    tu_buffer_free(&key);
    picture_free(&after);
    free(value);
    return st;
}

/* The event trigger tells what the transaction does. Without it, the next catalog poll would take
 * that for the application's doing. Either way there is a change, so that no epoch holds rows from
 * both sides of a swap: the sink labels them with the LSN of the first. */
static tu_status take_echo(const telling *job, tu_error *err)
{
    source *s = job->source;
    const followed *t = job->met->table;
    pg_catalog *catalog = NULL;
    tu_status st = catalog_read_some(&s->control, s->publication, &t->table.oid, 1, &catalog, err);
    if (st == TU_OK && capture_works(&catalog->capture)) {
        emit(job, t, TU_CHANGE_ALTER, NULL, 0);
    } else if (st == TU_OK && !catalog->table_count) {
        emit(job, t, TU_CHANGE_DROP, NULL, 0);
    } else if (st == TU_OK) {
        names_inherit(catalog->tables->json, &t->table);
        emit(job, t, TU_CHANGE_ALTER, catalog->tables, 0);
    }
    catalog_free(catalog);
    return st;
}

tu_status changes_emit(source *s, relations *set, const incident *met, tu_emitter *emitter,
                       tu_error *err)
{
    telling job = {s, set, met, emitter, NULL};
    /* So that no later look at the catalog shows the table as it was before. */
    TU_TRY(source_control(s, err));
    TU_TRY(await_visible(&s->control, &met->origin, 1, err));
    if (met->kind == INCIDENT_DIFFERS)
        TU_TRY(take_difference(&job, err));
    else if (met->kind == INCIDENT_NAME)
        TU_TRY(take_name(&job, err));
    else if (met->kind == INCIDENT_ECHO)
        TU_TRY(take_echo(&job, err));
    else if (met->kind == INCIDENT_NULL)
        take_null(&job);
    else
        take_event(&job);
    return echo_status(&set->echo, err);
}
