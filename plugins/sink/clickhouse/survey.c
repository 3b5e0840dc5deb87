/* Spares the round trips that read a table's definition. A survey reads those of many tables at
 * once, and a note carries one from `bind` to the handles that write. */
#include "sink/clickhouse/cluster.h"

#include <stdlib.h>

enum { TABLES_AT_ONCE = 500, TABLE_CELLS = 6, COLUMN_CELLS = 5 };

/* A note is a list of texts, each after its size and a colon. NULL is a dash. */
static void put_text(tu_buffer *note, const char *text)
{
    if (text)
        tu_buffer_printf(note, "%zu:%s", strlen(text), text);
    else
        tu_buffer_add_char(note, '-');
}

static const char *take_text(tu_arena *arena, const char **note)
{
    char *colon;
    if (**note == '-') {
        ++*note;
        return NULL;
    }
    size_t size = strtoul(*note, &colon, 10);
    *note = colon + 1 + size;
    return tu_arena_strndup(arena, colon + 1, size);
}

#define TEXTS_OF(t)                                                                                \
    {                                                                                              \
        &(t).name, &(t).engine, &(t).engine_full, &(t).sorting_key, &(t).partition_key,            \
            &(t).definition, &(t).storage, &(t).cluster, &(t).sharding_key                         \
    }

const char *table_to_note(tu_arena *arena, const ch_table *table)
{
    const char *const *texts[] = TEXTS_OF(*table);
    tu_buffer note = {0};
    for (size_t i = 0; i < TU_COUNT(texts); i++)
        put_text(&note, *texts[i]);
    for (size_t i = 0; i < table->column_names.count; i++) {
        put_text(&note, table->column_names.items[i]);
        put_text(&note, table->column_types.items[i]);
        put_text(&note, table->default_kinds.items[i]);
        put_text(&note, table->defaults.items[i]);
    }
    return keep_text(arena, &note);
}

bool table_from_note(tu_arena *arena, const char *note, const char *name, ch_table *table)
{
    const char **texts[] = TEXTS_OF(*table);
    result columns = {0};
    size_t count = 0;
    if (!note)
        return false;
    *table = (ch_table){0};
    for (size_t i = 0; i < TU_COUNT(texts); i++)
        *texts[i] = take_text(arena, &note);
    while (*note)
        TU_PUSH(columns.cells, count, take_text(arena, &note));
    columns.rows = count / 4;
    table_take_columns(arena, &columns, 4, table);
    free(columns.cells);
    return tu_text_equal(table->name, name);
}

static void remember(sink *s, tu_arena *arena, const ch_table *table)
{
    survey *all = &s->survey;
    tu_map_set_text(&all->by_name, table->name, all->count);
    TU_PUSH(all->notes, all->count, tu_strdup(table_to_note(arena, table)));
}

const char *survey_find(const sink *s, const char *name)
{
    int64_t index = tu_map_get_text(&s->survey.by_name, name);
    return index < 0 ? NULL : s->survey.notes[index];
}

void survey_forget(sink *s, const char *name)
{
    int64_t index = tu_map_get_text(&s->survey.by_name, name);
    if (index < 0)
        return;
    free(s->survey.notes[index]);
    s->survey.notes[index] = NULL;
}

void survey_end(sink *s)
{
    while (s->survey.count)
        free(s->survey.notes[--s->survey.count]);
    free(s->survey.notes);
    tu_map_free(&s->survey.by_name);
    s->survey = (survey){0};
}

/* `tables` and `columns` are sorted by the table's name, which is a column's last cell. */
static void remember_found(sink *s, tu_arena *arena, const result *tables, const result *columns)
{
    const char **next = columns->cells, **end = next + COLUMN_CELLS * columns->rows;
    for (size_t i = 0; i < tables->rows; i++) {
        const char **cell = tables->cells + TABLE_CELLS * i;
        ch_table table = {
            cell[0], cell[1], cell[2], cell[3], cell[4], .definition = cell[5], .storage = cell[0]};
        while (next < end && strcmp(next[COLUMN_CELLS - 1], table.name) < 0)
            next += COLUMN_CELLS;
        result own = {next};
        for (; next < end && strcmp(next[COLUMN_CELLS - 1], table.name) == 0; next += COLUMN_CELLS)
            own.rows++;
        table_take_columns(arena, &own, COLUMN_CELLS, &table);
        survey_forget(s, table.name);
        /* The others are read one by one. */
        if (own.rows && strstr(table.engine, "MergeTree"))
            remember(s, arena, &table);
    }
}

static tu_status read_some(sink *s, tu_arena *arena, const char *const **targets, tu_error *err)
{
    size_t room = profile_longest_statement(s->transport->profile) / 2;
    const char *database = sql_literal(arena, s->database);
    tu_buffer list = {0};
    result tables, columns = {0};
    for (int i = 0; i < TABLES_AT_ONCE && **targets && (!i || list.size < room); i++, ++*targets)
        for (int shadow = 0; shadow < 2; shadow++) {
            const char *name = name_of_table(arena, &(tu_target){.name = **targets}, shadow);
            tu_buffer_printf(&list, "%s%s", list.size ? ", " : "", sql_literal(arena, name));
            remember(s, arena, &(ch_table){.name = name, .storage = name});
        }
    const char *names = keep_text(arena, &list);
    TU_TRY(sink_select(s, arena, TABLE_CELLS, &tables, err,
                       "SELECT name, engine, engine_full, sorting_key, partition_key, "
                       "create_table_query FROM system.tables "
                       "WHERE database = %s AND name IN (%s) ORDER BY name",
                       database, names));
    if (tables.rows)
        TU_TRY(sink_select(s, arena, COLUMN_CELLS, &columns, err,
                           "SELECT name, type, default_kind, default_expression, table "
                           "FROM system.columns WHERE database = %s AND table IN (%s) "
                           "ORDER BY table, position",
                           database, names));
    remember_found(s, arena, &tables, &columns);
    return TU_OK;
}

tu_status sink_survey(void *handle, const char *const *targets, tu_error *err)
{
    sink *s = handle;
    survey_end(s);
    if (!*targets)
        return TU_OK;
    TU_TRY(sink_discover(s, err));
    tu_status st = sink_is_one_server(s) ? TU_OK : TU_E_UNABLE;
    while (*targets && st == TU_OK) {
        tu_arena *arena = tu_arena_new();
        st = read_some(s, arena, &targets, err);
        tu_arena_free(arena);
    }
    if (st != TU_OK)
        survey_end(s);
    /* A profile may limit what one query reads or returns. */
    return st == TU_E_FAILED ? TU_E_UNABLE : st;
}
