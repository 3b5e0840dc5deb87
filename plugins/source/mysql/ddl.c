/* DDL goes through the parser, and what one statement does to each table in all is emitted. */
#include "source/mysql/cascades.h"
#include "source/mysql/stream.h"

#include <stdlib.h>
#include <trueup/parser.h>

enum { REPLACED = TU_UNSEEN_GAP | TU_UNSEEN_VALUES | TU_UNSEEN_KEYS };

/* A table that the statement has looked at. */
typedef struct subject {
    followed *table;        /* NULL for one that the stream does not take */
    const tu_schema *shape; /* NULL once it is dropped */
    uint32_t unseen;
    bool is_altered, is_emptied, is_named_anew, gets_cascade;
} subject;

typedef struct statement {
    tu_parser_output public;
    stream *stream;
    subject *subjects;
    size_t count;
} statement;

static bool is_same_name(const stream *st, const char *a, const char *b)
{
    char *first = tu_name_fold(a, st->source->table_letters);
    char *second = tu_name_fold(b, st->source->table_letters);
    bool is_same = strcmp(first, second) == 0;
    free(first);
    free(second);
    return is_same;
}

static bool is_named(const statement *s, const tu_schema *shape, const char *qualified)
{
    return shape && is_same_name(s->stream, shape->qualified, qualified);
}

static subject *take_up(statement *s, followed *t)
{
    for (size_t i = 0; i < s->count; i++)
        if (s->subjects[i].table == t)
            return NULL;
    if (!stream_takes(s->stream, t))
        return NULL;
    TU_PUSH(s->subjects, s->count, ((subject){t, tu_schema_ref(t->decoder.layout.shape)}));
    return &s->subjects[s->count - 1];
}

static subject *find(statement *s, const char *qualified)
{
    for (size_t i = 0; i < s->count; i++)
        if (is_named(s, s->subjects[i].shape, qualified))
            return &s->subjects[i];
    tu_schema *name = tu_schema_for_name(qualified);
    followed *t = stream_find(s->stream, cursor_of(name->space), cursor_of(name->name));
    tu_schema_unref(name);
    return t ? take_up(s, t) : NULL;
}

static const tu_schema *look_up(tu_parser_output *output, const char *qualified)
{
    const subject *found = find((statement *)output, qualified);
    return found ? found->shape : NULL;
}

static const tu_schema *list(tu_parser_output *output, size_t index)
{
    statement *s = (statement *)output;
    for (size_t i = 0; !index && i < s->stream->table_count; i++)
        take_up(s, &s->stream->tables[i]);
    for (size_t i = 0; i < s->count; i++)
        if (s->subjects[i].shape && !index--)
            return s->subjects[i].shape;
    return NULL;
}

/* `old` may be NULL. The caller frees it. */
static char *as_stored(const stream *st, const char *name, const char *old)
{
    if (old && is_same_name(st, name, old))
        return tu_strdup(old);
    bool lowers = dump_server(st->dump)->name_case == NAMES_STORED_LOWER;
    return tu_name_fold(name, lowers ? st->source->table_letters : NULL);
}

/* MariaDB's JSON is another name for text. */
static tu_schema *as_in_catalog(const stream *st, const tu_schema *parsed, const tu_schema *old)
{
    char *space = as_stored(st, parsed->space, old ? old->space : NULL);
    char *name = as_stored(st, parsed->name, old ? old->name : NULL);
    tu_schema *stored = tu_schema_new(space, name, 0);
    free(space);
    free(name);
    tu_schema_set_charset(stored, parsed->charset);
    for (size_t i = 0; i < parsed->column_count; i++) {
        tu_column c = *parsed->columns[i];
        if (dump_server(st->dump)->is_mariadb && tu_text_equal(c.native, "json")) {
            c.native = "longtext character set utf8mb4";
            c.type = tu_type_of(TU_TEXT);
        }
        tu_schema_add_copy(stored, &c);
    }
    for (size_t i = 0; i < parsed->key_count; i++)
        tu_schema_add_key(stored, parsed->key[i]);
    tu_schema *shape = shape_adopt(stored, &st->source->rules);
    tu_schema_unref(stored);
    return shape;
}

static tu_status receive(tu_parser_output *output, const tu_change *change, tu_error *err)
{
    (void)err;
    statement *s = (statement *)output;
    subject *one = change->kind == TU_CHANGE_CREATE ? NULL : find(s, change->table);
    if (!one && !change->after)
        return TU_OK;
    if (!one) {
        find(s, change->after->qualified); /* a table whose name it takes */
        TU_PUSH(s->subjects, s->count, (subject){0});
        one = &s->subjects[s->count - 1];
    }
    one->unseen |= change->unseen;
    one->gets_cascade |= change->cascade != NULL;
    one->is_emptied |= change->kind == TU_CHANGE_TRUNCATE;
    one->is_altered |= change->kind != TU_CHANGE_TRUNCATE;
    one->is_named_anew |= change->kind == TU_CHANGE_CREATE ||
                          (change->after && !is_named(s, change->after, change->table));
    if (change->after || change->kind == TU_CHANGE_DROP) {
        const tu_schema *old = one->shape;
        one->shape = change->after ? as_in_catalog(s->stream, change->after, old) : NULL;
        tu_schema_unref(old);
    }
    return TU_OK;
}

static bool lacks_a_charset(const tu_schema *shape)
{
    tu_arena *arena = tu_arena_new();
    bool lacks = false;
    for (size_t i = 0; i < shape->column_count; i++) {
        column c = column_describe(arena, shape->columns[i]);
        lacks |= c.kind >= COLUMN_CHAR && c.kind <= COLUMN_SET && c.is->type.id != TU_BYTES &&
                 !c.charset_name;
    }
    tu_arena_free(arena);
    return lacks;
}

/* Online schema tools fill a second table and give it the name of the first. */
static bool is_replaced(const statement *s, const subject *one)
{
    const char *name = one->table->decoder.layout.shape->qualified;
    for (size_t i = 0; i < s->count; i++)
        if (&s->subjects[i] != one && is_named(s, s->subjects[i].shape, name))
            return true;
    return one->shape && one->is_named_anew && shape_is_shadow(one->shape->name);
}

static void emit(const statement *s, const subject *one)
{
    stream *st = s->stream;
    const followed *t = one->table;
    tu_change change = {sizeof change, TU_CHANGE_ALTER, t->decoder.layout.wanted->qualified,
                        .mark = t->mark};
    char *mark = NULL;
    if (is_replaced(s, one)) {
        change.unseen = REPLACED;
    } else if (!one->shape || !one->is_altered) {
        change.kind = one->shape ? TU_CHANGE_TRUNCATE : TU_CHANGE_DROP;
    } else if (lacks_a_charset(one->shape)) {
        change.unseen = TU_UNSEEN_GAP;
    } else {
        change.after = one->shape;
        change.unseen = one->unseen;
        change.mark = mark = mark_print(one->shape, false);
    }
    st->must_return |= change.kind != TU_CHANGE_TRUNCATE;
    st->emitter->change(st->emitter, &change);
    free(mark);
}

/* The shapes of a pipeline that starts in the past are those of a later time. */
static bool is_before_shapes(const stream *st)
{
    const position *place = dump_place(st->dump);
    if (!st->has_shaped_at)
        return false;
    if (position_is_on(&st->shaped_at, place->server))
        return place_order(place->file, st->transaction.offset, &st->shaped_at) <= 0;
    return gtid_has(&st->shaped_at.gtids, &st->transaction.opening.gtid);
}

/* The foreign key may be gone again by now. If it is not, `prepare` parks the table. */
static void meet_cascade(stream *st, const subject *one)
{
    if (dump_server(st->dump)->logs_cascades)
        tu_map_set_text(&st->got_cascade, one->shape->qualified, 0);
    else
        stream_fault(one->table, &(tu_error){TU_E_RECOPY, .message = CASCADE_UNLOGGED});
}

static void weigh(const statement *s, subject *one)
{
    stream *st = s->stream;
    bool is_gone = one->table && is_replaced(s, one);
    if (one->is_named_anew && one->shape && !shape_is_shadow(one->shape->name) &&
        (!one->table || is_gone))
        TU_PUSH(st->created, st->created_count, tu_strdup(one->shape->qualified));
    one->is_altered |= is_gone;
    /* To a later shape, a statement may seem to change nothing. */
    if (one->table && ((st->transaction.is_begun && (one->is_altered || one->is_emptied)) ||
                       (!one->is_emptied && is_before_shapes(st))))
        stream_fault(one->table,
                     &(tu_error){TU_E_RECOPY,
                                 .message = "its DDL cannot be followed at this binlog position"});
    if (one->table && one->shape && one->gets_cascade &&
        !cascades_are_accepted(st->source, one->shape->qualified))
        meet_cascade(st, one);
}

static void carry_out(const statement *s)
{
    stream *st = s->stream;
    bool has_begun = false;
    for (size_t i = 0; i < s->count; i++)
        weigh(s, &s->subjects[i]);
    for (size_t i = 0; i < s->count; i++) {
        const subject *one = &s->subjects[i];
        if (!one->table || one->table->is_faulted || (!one->is_altered && !one->is_emptied))
            continue;
        if (!has_begun)
            stream_flush(st);
        has_begun = true;
        emit(s, one);
    }
    if (!st->transaction.is_begun)
        transaction_end(st);
    if (has_begun && st->has_moved)
        stream_emit_position(st);
}

static void doubt_all_named(stream *st, const char *sql, const tu_error *why)
{
    char *text = tu_name_fold(sql, st->source->table_letters);
    for (size_t i = 0; i < st->table_count; i++) {
        char *name =
            tu_name_fold(st->tables[i].decoder.layout.wanted->name, st->source->table_letters);
        tu_error fault;
        tu_error_fill(&fault, TU_E_RECOPY, "DDL that may concern it cannot be followed: %.1000s",
                      why->message);
        if ((strstr(text, name) || strpbrk(name, "`\"")) && stream_takes(st, &st->tables[i]))
            stream_fault(&st->tables[i], &fault);
        free(name);
    }
    free(text);
}

/* Only MariaDB runs what stands in such a comment, and the parser does too. */
static bool has_foreign_comment(const stream *st, const char *sql)
{
    return strstr(sql, "/*m!") || (!dump_server(st->dump)->is_mariadb && strstr(sql, "/*M!"));
}

tu_status ddl_take(stream *st, const query *q, tu_error *err)
{
    const tu_host *host = st->source->host;
    tu_buffer sql = {0}, space = {0};
    tu_buffer_add(&space, q->database.at, cursor_left(&q->database));
    statement s = {{sizeof s.public, tu_buffer_text(&space), look_up, list, receive}, st};
    size_t start;
    tu_status status = session_spell(st, q, &sql, &start, err);
    if (status == TU_OK) {
        tu_status read = host->parse(host, "mysql", sql.data, sql.size, &s.public, err);
        if (read == TU_OK && q->error)
            read = tu_error_set(err, TU_E_RECOPY, "it failed half way, with error %u", q->error);
        if (read == TU_OK && has_foreign_comment(st, tu_buffer_text(&sql)))
            read = tu_error_set(err, TU_E_RECOPY, "it has a comment that this server does not run");
        if (read != TU_OK)
            doubt_all_named(st, tu_buffer_text(&sql) + start, err);
        carry_out(&s);
    }
    for (size_t i = 0; i < s.count; i++)
        tu_schema_unref(s.subjects[i].shape);
    free(s.subjects);
    tu_buffer_free(&sql);
    tu_buffer_free(&space);
    return status;
}
