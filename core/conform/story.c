#include "conform/story.h"

#include <stdlib.h>

enum { ID = 1, MARK, NOTE, AMOUNT, SPARE, ADDED, FIRST_SAMPLE, CHUNKS = 3 };

/* The steps that last wrote the row and its column "note". Steps count from 1, so 0 means that the
 * row does not exist. */
typedef struct row {
    size_t written, noted;
} row;

typedef struct story_reader {
    const tu_host *host;
    const story *story;
    const tu_setup *setup;
    size_t done;
} story_reader;

/* The number of the step, or SIZE_MAX. */
static size_t step_of(const story *s, action d)
{
    for (size_t i = 0; s->steps[i].action != DO_END; i++)
        if (s->steps[i].action == d)
            return i + 1;
    return SIZE_MAX;
}

static tu_column *add(tu_schema *schema, const char *name, uint32_t id, tu_type_id type)
{
    tu_column *column = tu_schema_add(schema, name, NULL, id, tu_type_of(type));
    column->flags = id == ID ? 0U : TU_COLUMN_NULLABLE;
    return column;
}

static tu_schema *schema_after(const story *s, size_t done)
{
    char *name = tu_format("conform_%s%s", s->tag, done >= step_of(s, DO_RENAME_TABLE) ? "_b" : "");
    tu_schema *schema =
        tu_schema_new("public", name, TU_SCHEMA_HOME | (s->keyless ? TU_SCHEMA_FULL_BEFORE : 0U));
    free(name);
    add(schema, "id", ID, TU_INT64);
    if (!s->keyless)
        tu_schema_add_key(schema, 0);
    add(schema, "mark", MARK, TU_TEXT);
    add(schema, done >= step_of(s, DO_RENAME_COLUMN) ? "remark" : "note", NOTE, TU_TEXT);
    add(schema, "amount", AMOUNT, done >= step_of(s, DO_WIDEN_COLUMN) ? TU_INT64 : TU_INT32);
    if (done < step_of(s, DO_DROP_COLUMN))
        add(schema, "spare", SPARE, TU_TEXT);
    if (s->all_types)
        sample_add_columns(schema, FIRST_SAMPLE);
    if (done >= step_of(s, DO_ADD_COLUMN))
        add(schema, "added", ADDED, TU_INT32)->fill = "7";
    return schema;
}

tu_schema *story_schema(const story *s)
{
    return schema_after(s, s->now);
}

/* Without a key, two neighbours that were written together are equal. */
static int shown_id(const story *s, int id)
{
    return s->keyless ? id / 2 : id;
}

static char *mark_of(const story *s, int id, row r)
{
    return tu_format("m%sx%dx%zuz", s->tag, shown_id(s, id), r.written);
}

static void put_value(const story *s, tu_vector *v, int id, row r)
{
    int64_t number = shown_id(s, id) * 100 + (int64_t)r.written;
    char *text = NULL;
    if (v->column->id == ID)
        tu_vector_put_int(v, shown_id(s, id));
    else if (v->column->id == MARK)
        text = mark_of(s, id, r);
    else if (v->column->id == NOTE)
        text = tu_format("note %zu of %d", r.noted, shown_id(s, id % (STORY_IDS / 2)));
    else if (v->column->id == AMOUNT)
        tu_vector_put_int(v, r.written > step_of(s, DO_WIDEN_COLUMN) ? number << 32 : number);
    else if (v->column->id == ADDED)
        tu_vector_put_int(v, r.written > step_of(s, DO_ADD_COLUMN) ? number : 7);
    else
        sample_put(v, (size_t)shown_id(s, id) + r.written + v->column->id);
    if (text)
        tu_vector_put_bytes(v, text, strlen(text));
    free(text);
}

/* `batch` may be NULL. */
static void add_row(const story *s, tu_batch *batch, tu_op op, int id, row r)
{
    if (!batch)
        return;
    bool is_old = op == TU_OP_DELETE || op == TU_OP_BEFORE;
    tu_origin origin = {r.written, 1700000000000000, r.written, 0};
    tu_batch_add_row(batch, op, batch->rows, op == TU_OP_COPY ? NULL : &origin);
    for (size_t i = 0; i < batch->schema->column_count; i++) {
        tu_vector *v = batch->vectors[i];
        bool is_unchanged = op == TU_OP_UPDATE && v->column->id == NOTE && r.noted != r.written;
        if (!s->keyless && (is_unchanged || (is_old && v->column->id != ID)))
            tu_vector_put_absent(v);
        else
            put_value(s, v, id, r);
    }
}

/* Applies step `number` to `rows`, and adds its change events to `log`. */
static void act(const story *s, size_t number, row *rows, tu_batch *log)
{
    const step *at = &s->steps[number - 1];
    if (at->action == DO_TRUNCATE)
        memset(rows, 0, STORY_IDS * sizeof *rows);
    for (int id = at->first; at->action < DO_TRUNCATE && id <= at->last; id++) {
        row old = rows[id];
        int to = at->action == DO_MOVE ? id + STORY_IDS / 2 : id;
        rows[id] = (row){0};
        if (at->action == DO_DELETE)
            add_row(s, log, TU_OP_DELETE, id, old);
        if (at->action == DO_DELETE || at->action == DO_VANISH)
            continue;
        rows[to] = (row){number, at->action <= DO_UPDATE ? number : old.noted};
        if (at->action != DO_INSERT && (s->keyless || to != id))
            add_row(s, log, TU_OP_BEFORE, id, old);
        add_row(s, log, at->action == DO_INSERT ? TU_OP_INSERT : TU_OP_UPDATE, to, rows[to]);
    }
}

static void replay(const story *s, size_t done, row *rows)
{
    memset(rows, 0, STORY_IDS * sizeof *rows);
    for (size_t number = 1; number <= done; number++)
        act(s, number, rows, NULL);
}

static tu_batch *rows_between(const story *s, const tu_schema *schema, int first, int last)
{
    row rows[STORY_IDS];
    tu_batch *batch = tu_batch_new(schema);
    replay(s, s->now, rows);
    for (int id = first; id <= last && id < STORY_IDS; id++)
        if (rows[id].written)
            add_row(s, batch, TU_OP_COPY, id, rows[id]);
    return batch;
}

tu_batch *story_rows(const story *s, const tu_schema *schema, int last_id)
{
    return rows_between(s, schema, 0, last_id);
}

lines story_marks(const story *s)
{
    row rows[STORY_IDS];
    lines marks = {0};
    replay(s, s->now, rows);
    for (int id = 0; id < STORY_IDS; id++)
        if (rows[id].written)
            TU_PUSH(marks.items, marks.count, mark_of(s, id, rows[id]));
    return marks;
}

static size_t number_in(const char *position)
{
    return position ? strtoul(position, NULL, 10) : 0;
}

static tu_status open_story(const tu_host *host, const void *settings, void **self, tu_error *err)
{
    story_reader *t = *self = tu_alloc(sizeof *t);
    (void)err;
    *t = (story_reader){host, settings};
    return TU_OK;
}

static tu_status list_tables(void *self, tu_table_visitor *visitor, tu_error *err)
{
    tu_schema *schema = story_schema(((story_reader *)self)->story);
    (void)err;
    visitor->found(visitor, &(tu_table_info){sizeof(tu_table_info), schema, "1",
                                             .flags = TU_TABLE_DDL_LOGGED});
    tu_schema_unref(schema);
    return TU_OK;
}

static tu_status locate(void *self, const char *name, tu_place place, char **position,
                        tu_error *err)
{
    (void)name;
    (void)place;
    (void)err;
    *position = tu_format("%zu", ((story_reader *)self)->story->now);
    return TU_OK;
}

static tu_status establish(void *self, const char *name, tu_establish how, char **position,
                           tu_error *err)
{
    return how == TU_ESTABLISH_ANEW ? locate(self, name, TU_PLACE_HEAD, position, err) : TU_OK;
}

static int compare(const char *a, const char *b)
{
    return (int)number_in(a) - (int)number_in(b);
}

/* The story does not advance while a pipeline runs. */
static tu_status begin_snapshot(void *self, uint32_t flags, tu_waiting *waiting, char **name,
                                tu_error *err)
{
    (void)flags;
    (void)waiting;
    return locate(self, NULL, TU_PLACE_SNAPSHOT, name, err);
}

static void end_snapshot(void *self)
{
    (void)self;
}

static tu_status split(void *self, const tu_source_table *wanted, uint64_t rows, tu_texts *chunks,
                       tu_error *err)
{
    (void)self;
    (void)wanted;
    (void)rows;
    (void)err;
    for (int i = 0; i < CHUNKS; i++)
        chunks->add(chunks, (char[]){(char)('0' + i), '\0'});
    return TU_OK;
}

static tu_status hand_over(tu_batch *batch, tu_rows *rows, tu_error *err)
{
    tu_status st = batch->rows ? rows->take(rows, batch, err) : TU_OK;
    tu_batch_free(batch);
    return st;
}

static tu_status scan(void *self, const tu_read *read, tu_rows *rows, tu_error *err)
{
    enum { WIDTH = 40 };
    int index = (int)number_in(read->chunk);
    int last = index + 1 == CHUNKS ? STORY_IDS : (index + 1) * WIDTH - 1;
    return hand_over(rows_between(((story_reader *)self)->story, read->schema, index * WIDTH, last),
                     rows, err);
}

static tu_status fetch(void *self, const tu_read *read, tu_rows *rows, tu_error *err)
{
    for (size_t i = 0; i < read->keys->rows; i++) {
        int id = (int)tu_vector_get_int(read->keys->vectors[0], i);
        TU_TRY(hand_over(rows_between(((story_reader *)self)->story, read->schema, id, id), rows,
                         err));
    }
    return TU_OK;
}

static tu_status start(void *self, const char *name, const char *position, const tu_setup *setup,
                       tu_error *err)
{
    story_reader *t = self;
    (void)name;
    (void)err;
    t->setup = setup;
    t->done = number_in(position);
    return TU_OK;
}

static bool changes_table(action d)
{
    return d >= DO_TRUNCATE && d != DO_RUN;
}

static void emit_schema_change(story_reader *t, tu_emitter *emitter)
{
    bool truncates = t->story->steps[t->done].action == DO_TRUNCATE;
    tu_schema *before = schema_after(t->story, t->done), *after = schema_after(t->story, ++t->done);
    emitter->change(emitter, &(tu_change){sizeof(tu_change),
                                          truncates ? TU_CHANGE_TRUNCATE : TU_CHANGE_ALTER,
                                          before->qualified, before, truncates ? NULL : after});
    tu_schema_unref(before);
    tu_schema_unref(after);
}

/* Steps that follow each other go into one batch, so that an epoch has several rows of a key. */
static tu_status poll_story(void *self, tu_emitter *emitter, const char *until, int wait_ms,
                            tu_error *err)
{
    story_reader *t = self;
    const story *s = t->story;
    const tu_source_table *wanted = t->setup->table_count ? t->setup->tables[0] : NULL;
    size_t end = until ? TU_MIN(number_in(until), s->now) : s->now;
    if (t->done >= end)
        return tu_sleep(t->host, TU_MIN(wait_ms, 5), err);
    if (!wanted || t->done < number_in(wanted->after)) {
        t->done = wanted ? number_in(wanted->after) : end;
    } else if (changes_table(s->steps[t->done].action)) {
        emit_schema_change(t, emitter);
    } else {
        row rows[STORY_IDS];
        tu_batch *batch = tu_batch_new(wanted->schema);
        replay(s, t->done, rows);
        while (t->done < end && !changes_table(s->steps[t->done].action))
            act(s, ++t->done, rows, batch);
        emitter->batch(emitter, batch);
    }
    char *position = tu_format("%zu", t->done);
    emitter->position(emitter, position, true);
    free(position);
    return TU_OK;
}

static tu_status die_when_acknowledged(void *self, const char *position, tu_error *err)
{
    (void)err;
    if (number_in(position) == ((story_reader *)self)->story->now)
        trial_die();
    return TU_OK;
}

const plugin *story_source(bool dies)
{
    static plugin source;
    source = (plugin){
        .about = {TU_PLUGIN_HEADER, .kind = TU_PLUGIN_SOURCE, .name = "story", .open = open_story,
                  .close = free},
        .source = {.size = sizeof(tu_source_ops),
                   .tables = list_tables,
                   .establish = establish,
                   .locate = locate,
                   .compare = compare,
                   .begin_snapshot = begin_snapshot,
                   .end_snapshot = end_snapshot,
                   .split = split,
                   .start = start,
                   .poll = poll_story,
                   .acknowledge = dies ? die_when_acknowledged : NULL},
        .reader = {.size = sizeof(tu_reader_ops), .scan = scan, .fetch = fetch},
    };
    plugin_fill_in(&source);
    return &source;
}
