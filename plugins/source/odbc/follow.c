/* The poll. A cycle looks at each table's highest offset, waits for `interval`, and reads the rows
 * up to there. So a transaction that commits after one with a higher offset is still seen, if it
 * does so within that time.
 *
 * For each table, a position has its name, the copy that it follows, and the offset. */
#include "source/odbc/source.h"

#include <inttypes.h>
#include <stdlib.h>

static int64_t copy_of(const place *p)
{
    const char *after = p->table->after;
    return after ? sweep_take_number(&after) : 0;
}

static void replace(char **text, char *with)
{
    free(*text);
    *text = with;
}

static void read_marks(source *s, const char *marks)
{
    tu_map names = {0};
    for (size_t i = 0; i < s->place_count; i++)
        tu_map_set_text(&names, s->places[i].table->schema->qualified, i);
    while (*marks) {
        char *name = sweep_take_word(&marks);
        int64_t index = tu_map_get_text(&names, name), copy = sweep_take_number(&marks);
        char *offset = sweep_take_number(&marks) ? sweep_take_word(&marks) : NULL;
        if (index >= 0 && copy == copy_of(&s->places[index])) {
            replace(&s->places[index].offset, tu_strdup(offset));
            s->places[index].is_set = true;
        }
        free(offset);
        free(name);
    }
    tu_map_free(&names);
}

tu_status follow_start(void *handle, const char *stream, const char *position,
                       const tu_setup *setup, tu_error *err)
{
    source *s = handle;
    int64_t looked_at;
    (void)stream;
    s->places = tu_alloc(setup->table_count * sizeof *s->places);
    for (; s->place_count < setup->table_count; s->place_count++) {
        const tu_source_table *t = setup->tables[s->place_count];
        s->places[s->place_count] = (place){t, t->after ? after_offset(t->after, &looked_at) : NULL,
                                            NULL, t->after != NULL};
    }
    read_marks(s, sweep_marks(position));
    s->reached = TU_MAX(sweep_moment(position), 0);
    s->sweeping = NO_MOMENT;
    return link_open(s, err);
}

static void end_reading(source *s)
{
    query_close(&s->query);
    tu_batch_free(s->batch);
    s->batch = NULL;
    replace(&s->last_offset, NULL);
}

void follow_stop(void *handle)
{
    source *s = handle;
    end_reading(s);
    for (size_t i = 0; i < s->place_count; i++) {
        free(s->places[i].offset);
        free(s->places[i].highest);
    }
    free(s->places);
    s->places = NULL;
    s->place_count = 0;
}

tu_status follow_acknowledge(void *handle, const char *position, tu_error *err)
{
    (void)handle;
    (void)position;
    (void)err;
    return TU_OK;
}

static void emit(source *s, tu_emitter *emitter)
{
    tu_buffer marks = {0};
    if (s->batch && s->batch->rows) {
        tu_batch *full = s->batch;
        s->batch = tu_batch_new(full->schema);
        emitter->batch(emitter, full);
    }
    for (const place *p = s->places; p < s->places + s->place_count; p++) {
        if (!p->is_set)
            continue;
        sweep_add_word(&marks, p->table->schema->qualified);
        tu_buffer_printf(&marks, " %" PRId64 " %d", copy_of(p), p->offset != NULL);
        if (p->offset)
            sweep_add_word(&marks, p->offset);
    }
    char *position = sweep_position(s->reached, tu_buffer_text(&marks));
    emitter->position(emitter, position, true);
    free(position);
    tu_buffer_free(&marks);
}

/* A survey finds out what has become of a table that is gone. */
static tu_status absorb(source *s, const place *p, tu_emitter *emitter, tu_error *err)
{
    end_reading(s);
    tu_status st = catalog_explain(s, p->table->schema, err);
    if (st == TU_E_TABLE || st == TU_E_RECOPY)
        emitter->fault(emitter, p->table->schema->qualified, err);
    return st == TU_E_TABLE || st == TU_E_RECOPY || st == TU_E_UNABLE ? TU_OK : st;
}

static tu_status look(source *s, tu_emitter *emitter, tu_error *err)
{
    bool has_moved = false;
    s->sweeping = sweep_now();
    s->next = 0;
    for (place *p = s->places; p < s->places + s->place_count; p++) {
        replace(&p->highest, NULL);
        if (query_highest(s, p->table->schema, &p->highest, err) != TU_OK) {
            TU_TRY(absorb(s, p, emitter, err));
        } else if (!p->is_set) {
            p->offset = tu_strdup(p->highest);
            p->is_set = has_moved = true;
        }
    }
    if (has_moved)
        emit(s, emitter);
    s->looked_at = tu_clock_ms();
    return TU_OK;
}

static tu_status has_values(source *s, const place *p, const char *column, bool *has, tu_error *err)
{
    query q = {0};
    tu_status st = query_open(s, &q, p->table->schema,
                              (range){ROWS_UP_TO, .last = p->offset, .filled = column}, err);
    if (st == TU_OK)
        st = query_next(&q, has, err);
    query_close(&q);
    return st;
}

/* Whether the rows that have been read are still as they were: the offset is the same column, no
 * column has another type, and new ones are empty. */
static tu_status judge(source *s, const place *p, const char *mark, const tu_schema *after,
                       bool *is_unseen, tu_error *err)
{
    const char *old = p->table->mark;
    char *was = sweep_take_word(&old), *now = sweep_take_word(&mark);
    tu_map types = {0};
    tu_status st = TU_OK;
    *is_unseen = strcmp(was, now) != 0;
    free(was);
    free(now);
    while (*old) {
        char *name = sweep_take_word(&old), *type = sweep_take_word(&old);
        int index = tu_schema_find(after, name);
        *is_unseen |=
            index >= 0 && strcmp(type, tu_type_print(after->columns[index]->type).text) != 0;
        tu_map_set_text(&types, name, 0);
        free(name);
        free(type);
    }
    for (size_t i = 0; i < after->column_count && st == TU_OK && !*is_unseen; i++)
        if (tu_map_get_text(&types, after->columns[i]->name) < 0)
            st = has_values(s, p, after->columns[i]->name, is_unseen, err);
    tu_map_free(&types);
    return st;
}

static tu_status tell_change(source *s, const place *p, const char *mark, tu_emitter *emitter,
                             tu_error *err)
{
    tu_schema *after = NULL;
    bool is_unseen = false;
    tu_status st = catalog_describe(s, &s->query, &after, err);
    if (st == TU_OK && (st = judge(s, p, mark, after, &is_unseen, err)) == TU_OK) {
        emit(s, emitter);
        emitter->change(emitter, &(tu_change){.size = sizeof(tu_change),
                                              .kind = TU_CHANGE_ALTER,
                                              .table = after->qualified,
                                              .after = after,
                                              .unseen = is_unseen ? TU_UNSEEN_VALUES : 0U,
                                              .mark = mark});
        emit(s, emitter);
    }
    tu_schema_unref(after);
    return st;
}

/* It leaves no batch if the table has changed. */
static tu_status begin_reading(source *s, const place *p, tu_emitter *emitter, tu_error *err)
{
    bool has_news = p->highest && !tu_text_equal(p->highest, p->offset);
    TU_TRY(query_open(s, &s->query, p->table->schema,
                      (range){has_news ? ROWS_BETWEEN : ROWS_NONE, p->offset, p->highest}, err));
    char *mark = mark_of(&s->query);
    bool is_same = tu_text_equal(mark, p->table->mark);
    tu_status st = is_same ? TU_OK : tell_change(s, p, mark, emitter, err);
    free(mark);
    if (is_same) {
        query_want(&s->query, p->table->schema);
        s->batch = tu_batch_new(p->table->schema);
    }
    return st;
}

/* A row above an offset has that very offset, so it would be read again and again. */
static tu_status refuse_offset(tu_error *err)
{
    tu_error_fill(err, TU_E_TABLE, "the driver does not give its offset column's values exactly");
    return tu_error_hint(err, "Poll it by an integer, or by a time of at most six digits in UTC.");
}

/* A position lies between two offsets. Rows with a key may be read twice, so of those a part with
 * the same offset may go ahead of it. */
static tu_status read_some(source *s, place *p, tu_emitter *emitter, tu_error *err)
{
    for (bool has_row = true, is_full = false; !is_full;) {
        TU_TRY(query_next(&s->query, &has_row, err));
        const char *offset =
            has_row ? tu_buffer_text(&s->query.columns[s->query.offset].value) : NULL;
        if (offset && tu_text_equal(offset, p->offset))
            return refuse_offset(err);
        bool is_between = !tu_text_equal(offset, s->last_offset);
        if (is_between && s->last_offset) {
            replace(&p->offset, s->last_offset);
            s->last_offset = NULL;
        }
        is_full = tu_batch_bytes(s->batch) >= s->host->memory_budget &&
                  (is_between || s->batch->schema->key_count);
        if (is_full || (!has_row && s->batch->rows))
            emit(s, emitter);
        if (!has_row) {
            end_reading(s);
            s->next++;
            return TU_OK;
        }
        if (is_between)
            s->last_offset = tu_strdup(offset);
        TU_TRY(query_put_row(&s->query, s->batch, TU_OP_INSERT, err));
    }
    return TU_OK;
}

static tu_status step(source *s, tu_emitter *emitter, const char *until, int wait_ms, tu_error *err)
{
    if (s->sweeping == NO_MOMENT)
        return look(s, emitter, err);
    int64_t left = s->looked_at + s->config->interval - tu_clock_ms();
    if (left > 0)
        return tu_sleep(s->host, TU_MIN(left, wait_ms), err);
    if (s->next == s->place_count) {
        int64_t moment = until ? TU_MIN(s->sweeping, sweep_moment(until)) : s->sweeping;
        s->sweeping = NO_MOMENT;
        if (moment > s->reached) {
            s->reached = moment;
            emit(s, emitter);
        }
        return TU_OK;
    }
    place *p = &s->places[s->next];
    tu_status st = s->batch ? read_some(s, p, emitter, err) : begin_reading(s, p, emitter, err);
    if (st == TU_OK)
        return TU_OK;
    s->next++;
    return absorb(s, p, emitter, err);
}

tu_status follow_poll(void *handle, tu_emitter *emitter, const char *until, int wait_ms,
                      tu_error *err)
{
    return link_conclude(handle, step(handle, emitter, until, wait_ms, err));
}
