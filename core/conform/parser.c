/* The checks of a parser. They use a script of standard SQL, or the one from --ddl. */
#include "conform/trial.h"
#include "pipeline/script_schemas.h"

#include <ctype.h>
#include <stdlib.h>

enum { MAX_CUTS = 400 };

static const char standard_script[] =
    "CREATE TABLE sample (id integer NOT NULL PRIMARY KEY, note varchar(10) DEFAULT 'a;b');\n"
    "ALTER TABLE sample ADD COLUMN amount integer;\n"
    "ALTER TABLE sample RENAME COLUMN note TO remark;\n"
    "ALTER TABLE sample DROP COLUMN amount;\n"
    "DROP TABLE sample;\n";

typedef struct listener {
    script_schemas script;
    lines changes;
    unsigned line;
    bool refuses;
} listener;

static void validate_change(listener *l, const tu_change *change)
{
    if (change->size < offsetof(tu_change, from) || !change->table ||
        change->kind < TU_CHANGE_CREATE || change->kind > TU_CHANGE_DROP)
        trial_fail("it gave a change without its `size`, its `table` or a parser's `kind`");
    if (change->line < TU_MAX(l->line, 1))
        trial_fail("it gave a change of %s whose `line` is 0, or before the last", change->table);
    if (!change->after != (change->kind > TU_CHANGE_ALTER) ||
        (change->kind == TU_CHANGE_ALTER && !change->before))
        trial_fail("on line %u, `before` or `after` does not suit the kind of change",
                   change->line);
    l->line = change->line;
    if (change->after)
        schema_validate(change->after, "parse");
    const script_table *known = script_find(&l->script, change->table);
    if (known && change->kind == TU_CHANGE_ALTER &&
        tu_schema_differs(known->schema, change->before, NULL))
        trial_fail("on line %u, `before` is not the schema that `lookup` returns", change->line);
}

static tu_status on_change(script_schemas *b, const tu_change *change, tu_error *err)
{
    static const char *const kinds[] = {"", "CREATE", "ALTER", "TRUNCATE", "DROP"};
    listener *l = (listener *)b;
    tu_buffer line = {0};
    validate_change(l, change);
    tu_buffer_add_text(&line, kinds[change->kind]);
    for (size_t i = 0; change->after && i < change->after->column_count; i++) {
        const tu_column *column = change->after->columns[i];
        int old = change->before ? tu_schema_find_id(change->before, column->id) : -1;
        tu_buffer_printf(&line, " %s%s", column->name,
                         tu_schema_is_key(change->after, i) ? "(key)" : "");
        if (old < 0 || strcmp(change->before->columns[old]->name, column->name) != 0)
            tu_buffer_printf(&line, old < 0 ? "(new)" : "(was %s)",
                             old < 0 ? "" : change->before->columns[old]->name);
    }
    for (size_t i = 0; i < line.size; i++)
        line.data[i] = (char)tolower((unsigned char)line.data[i]);
    TU_PUSH(l->changes.items, l->changes.count, tu_buffer_take(&line));
    return l->refuses ? tu_error_set(err, TU_E_RANGE, "the receiver refuses it") : TU_OK;
}

static tu_span script_of(const trial *t)
{
    const tu_buffer *own = t->request->ddl;
    return own ? (tu_span){own->size ? own->data : "", own->size}
               : (tu_span){standard_script, sizeof standard_script - 1};
}

/* The caller frees `*changes`. */
static tu_status parse(handle *h, tu_span sql, bool refuses, lines *changes, tu_error *err)
{
    listener l = {script_new(on_change), .refuses = refuses};
    l.script.public.default_space = "public";
    tu_status st = TRIAL_CALL(
        "parse", err, h->plugin->parser.parse(h->self, sql.data, sql.size, &l.script.public, err));
    script_free(&l.script);
    *changes = l.changes;
    return st;
}

/* Parses a protected copy of the text, which is not NUL-terminated. */
static tu_status parse_lent(handle *h, tu_span sql, lines *changes, tu_error *err)
{
    loan *l = loan_new("the text");
    sql.data = loan_bytes(l, sql.data, sql.size);
    tu_status st = parse(h, sql, false, changes, err);
    loan_end(l);
    return st;
}

static void reads_script(trial *t)
{
    static char *standard_changes[] = {
        "create id(key)(new) note(new)", "alter id(key) note amount(new)",
        "alter id(key) remark(was note) amount", "alter id(key) remark", "drop"};
    handle *h = trial_open(t);
    lines changes;
    tu_error err;
    if (parse_lent(h, script_of(t), &changes, &err) != TU_OK)
        trial_fail("%s%s", err.message,
                   t->request->ddl ? "" : ". If its dialect is not SQL, give a script with --ddl.");
    if (!t->request->ddl)
        lines_expect(&changes, &(lines){standard_changes, TU_COUNT(standard_changes)},
                     "it reports the wrong changes for a script of standard SQL");
    if (!changes.count)
        trial_fail("it finds no change in the script");
    lines_free(&changes);
    trial_close(h);
}

static void refuses_truncated_scripts(trial *t)
{
    handle *h = trial_open(t);
    tu_span sql = script_of(t);
    size_t refused = 0;
    for (size_t size = 0; size < sql.size; size += sql.size / MAX_CUTS + 1) {
        lines changes;
        tu_error err;
        tu_status st = parse_lent(h, (tu_span){sql.data, size}, &changes, &err);
        if (!size && (st != TU_OK || changes.count))
            trial_fail("it does not accept an empty script as one without changes");
        if (st != TU_OK && (st != TU_E_INVALID || strncmp(err.message, "line ", 5) != 0 ||
                            !strstr(err.message, ", column ")))
            trial_fail(
                "the error is not a TU_E_INVALID that begins with \"line L, column C: \": %s",
                err.message);
        refused += st != TU_OK;
        lines_free(&changes);
    }
    if (!refused)
        trial_fail("it accepts the script wherever it is truncated");
    trial_close(h);
}

static void passes_failure_on(trial *t)
{
    handle *h = trial_open(t);
    lines changes;
    tu_error err;
    if (parse(h, script_of(t), true, &changes, &err) != TU_E_RANGE || changes.count != 1)
        trial_fail("`change` failed, and `parse` did not end there with that status");
    lines_free(&changes);
    trial_close(h);
}

static lines first_reading;

static void read_again(trial *t)
{
    handle *h = trial_open(t);
    tu_span sql = script_of(t);
    lines changes;
    tu_error err;
    parse(h, (tu_span){sql.data, sql.size / 2}, false, &changes, &err);
    lines_free(&changes);
    trial_need(parse(h, sql, false, &changes, &err), &err);
    if (first_reading.count) {
        lines_expect(&changes, &first_reading, "it parses the same script with a different result");
        lines_free(&changes);
    } else {
        first_reading = changes;
    }
    trial_close(h);
}

static void *read_often(void *argument)
{
    for (int round = 0; round < 20; round++)
        read_again(argument);
    return NULL;
}

static void is_reentrant(trial *t)
{
    read_again(t);
    trial_in_parallel(read_often, t);
}

static void frees_all(trial *t)
{
    trial_repeat(read_again, t);
}

static const check checks[] = {
    {"reads a script", reads_script, NULL, true},
    {"reports where a truncated script fails", refuses_truncated_scripts},
    {"stops when the receiver fails", passes_failure_on},
    {"works on several threads", is_reentrant},
    {"frees what it allocates", frees_all},
    {0},
};

const suite parser_suite = {checks};
