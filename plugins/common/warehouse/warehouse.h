/* Shared by the sinks whose server takes SQL and loads rows as JSON lines: names, values, reading,
 * and changes to tables. A sink's handle begins with a `warehouse`, and fills a `dialect`. */
#ifndef COMMON_WAREHOUSE_H
#define COMMON_WAREHOUSE_H

#include <jansson.h>

#include "common/http/client.h"
#include "common/sql/quote.h"
#include "common/target/cache.h"
#include "common/target/messages.h"
#include "common/target/plan.h"

/* The columns that trueup adds. */
#define VERSION_COLUMN "_version"
#define DELETED_COLUMN "__deleted"
#define OP_COLUMN "_op"

typedef struct field {
    const char *name, *type;
    bool required;
    const char *default_value; /* its default, or NULL */
    const struct field *model; /* in a plan: the old table's column that it continues */
} field;

/* A table as the server has it, or a plan for one. */
typedef struct table {
    const char *name, *sql; /* `sql` is qualified and quoted */
    bool exists;
    field *fields;
    size_t count;
    const char **key;
    size_t key_count;
    const char *text; /* the server's own description */
    /* For a target whose latest changes the server keeps apart from this table: what gives its
     * current rows in a FROM clause, and the name of such a part if it is missing. Else NULL. */
    const char *current, *missing_part;
} table;

/* How a target's rows are stored. */
typedef struct layout {
    tu_arena *arena;
    table table;
    tu_schema *stored;
    const field **fields; /* for each column */
    const char *id;       /* no other layout has it */
} layout;

/* Receives the rows of a result. A NULL has no `data`. */
typedef struct cells {
    tu_status (*take)(struct cells *self, const tu_span *row, size_t count, tu_error *err);
} cells;

typedef struct warehouse warehouse;

/* A change to a target. */
typedef struct task {
    warehouse *w;
    tu_arena *arena;
    const tu_target *target;
    const tu_change *change;
    table table;
} task;

typedef struct dialect {
    const char *own; /* begins the names of trueup's own tables */
    size_t longest_table, longest_column;
    bool tables_begin_with_letters;
    bool names_rows; /* a bare name that is also a table's, or its alias, means the whole row */
    const char *const *banned; /* beginnings of columns' names, up to a NULL */
    const sql_quoting *name_quoting, *string_quoting;
    const char *rename_table, *rename_column; /* the words before the new name */
    const char *float_form;                   /* selects the float %s with all its digits */
    size_t most_rows;                         /* of one result; 0 if there is no limit */

    const char *(*type_for)(tu_arena *arena, const tu_column *column, bool is_key);
    /* The values of a column's type; `id` is 0 for a type that cannot be filled. */
    tu_type (*holds)(const char *type);
    /* `quoted` is the text of a value as a string. `bare` is that text if it is a number, true or
     * false, else NULL. */
    const char *(*literal)(tu_arena *arena, const char *type, const char *bare, const char *quoted);

    /* Reads the table that `t` names from the catalog. */
    tu_status (*describe)(warehouse *w, tu_arena *arena, table *t, tu_error *err);
    /* Whether the target's rows can go into this table, or into a new one if it does not exist. */
    tu_status (*validate_table)(warehouse *w, const tu_target *target, const table *t,
                                const char *const *key, tu_error *err);
    /* `out` may be NULL. A statement that the server refuses is TU_E_TABLE. */
    tu_status (*select)(warehouse *w, const char *sql, cells *out, tu_error *err);
    /* May be NULL: gives all columns of all rows more cheaply than `select` does. */
    tu_status (*list_rows)(warehouse *w, const table *t, cells *out, tu_error *err);
    tu_status (*run)(warehouse *w, const char *sql, tu_error *err);

    /* Creates the table, with trueup's columns added. The settings are those of `job->table`, if
     * that exists. */
    tu_status (*create)(task *job, const table *plan, tu_error *err);
    /* May be NULL: waits for what the server does to `job->table` in the background. */
    tu_status (*await_changes)(task *job, tu_error *err);
    /* May be NULL: adjusts `job->table` to the target, after CREATE and ALTER. */
    tu_status (*adapt)(task *job, tu_error *err);
    /* `*is_filled` if the rows have got `fill`, which may be NULL. */
    tu_status (*add_column)(task *job, const field *f, const char *fill, bool *is_filled,
                            tu_error *err);
    /* TU_E_UNABLE if the server has no such conversion. */
    tu_status (*retype)(task *job, const field *f, const char *type, tu_error *err);
    /* Makes the column NULL in rows that are written without it. TU_E_UNABLE if only a new column
     * can be so. */
    tu_status (*default_to_null)(task *job, const field *f, tu_error *err);
    /* Puts the shadow in the place of `job->table`, which exists. */
    tu_status (*replace)(task *job, const table *shadow, tu_error *err);
} dialect;

struct warehouse {
    const tu_host *host;
    const dialect *dialect;
    tu_arena *arena;
    const char *space; /* the dataset or database, quoted */
    bool appends, keeps_deleted;
    bool lacks_state; /* its table was missing when it was read */
    layout_cache layouts;
    tu_buffer scratch;
    tu_batch *doubles;
};

/* ---- names.c ---- */

/* 32 hex digits. */
const char *random_name(tu_arena *arena);
table table_for(const warehouse *w, tu_arena *arena, const char *target, bool shadow);
/* A table of the pipeline, named by the dialect's prefix, `what`, _, the pipeline and `tail`. */
table table_of_pipeline(const warehouse *w, tu_arena *arena, const char *what, const char *tail);
table table_named(const warehouse *w, tu_arena *arena, const char *name);
/* Both ignore case, and give NULL if there is no such column. */
const field *field_named(const table *t, const char *name);
const field *field_for(const warehouse *w, tu_arena *arena, const table *t,
                       const tu_column *column);
bool field_is_own(const field *f);
/* The name for a column that joins the table as one of `schema`. */
const char *name_for_column(const warehouse *w, tu_arena *arena, const table *t,
                            const tu_schema *schema, const tu_column *column);

/* ---- layout.c ---- */

void warehouse_open(warehouse *w, const tu_host *host, const dialect *d);
void warehouse_close(warehouse *w);
/* The layout stays valid until the next call for the same target with another `stored`. */
tu_status layout_of(warehouse *w, const tu_target *target, const layout **found, tu_error *err);
/* For types that are written NAME(A,B): whether it has that name, and the numbers or -1. */
bool type_is(const char *type, const char *name, long numbers[2]);
tu_status warehouse_bind(void *handle, const tu_target *target, tu_schema **stored, tu_error *err);
tu_status warehouse_inspect(void *handle, const tu_target *target, bool rows,
                            tu_target_facts *facts, tu_error *err);

/* ---- values.c ---- */

/* Appends {"NAME":VALUE,… for a row. The caller adds members of its own, and the end. */
void row_open(warehouse *w, tu_buffer *out, const layout *l, const tu_batch *batch, size_t row);
/* Moves `pending` into the body once it is large, or with `all`, and that into a file once memory
 * is short. False if the body is full and has to be sent. */
bool rows_gather(const warehouse *w, http_body *body, tu_buffer *pending, bool all);
/* The text of a valid value, as it is loaded. */
void value_spell(warehouse *w, tu_buffer *out, const tu_vector *vector, size_t row);
/* The same for the text of a column's `fill`. */
tu_status fill_spell(task *job, const tu_column *column, const char **text, tu_error *err);
tu_status value_put(warehouse *w, tu_vector *vector, tu_span cell, tu_error *err);
const char *sql_string(const warehouse *w, tu_arena *arena, tu_span text);
const char *sql_name(const warehouse *w, tu_arena *arena, const char *name);
static inline const char *task_name(const task *job, const char *name)
{
    return sql_name(job->w, job->arena, name);
}
const char *sql_literal(const warehouse *w, tu_arena *arena, const char *type, tu_span text);

/* ---- read.c ---- */

/* The first cell of the first row, or NULL. */
tu_status select_one(warehouse *w, tu_arena *arena, const char **value, tu_error *err,
                     const char *format, ...) TU_PRINTF(5, 6);
/* Hands over a row of JSON values, or of {"v": VALUE}. */
tu_status cells_take_json(cells *out, const json_t *row, tu_error *err);
/* All rows. The first `key_count` of the columns are the table's key. */
tu_status select_table(warehouse *w, const table *t, const field **fields, size_t count,
                       size_t key_count, cells *out, tu_error *err);
tu_status warehouse_scan(void *handle, const tu_read *read, tu_rows *rows, tu_error *err);
tu_status warehouse_query(void *handle, const char *sql, bool pretty, tu_buffer *out,
                          tu_error *err);

/* ---- alter.c, shadow.c, change.c ---- */

tu_status task_run(task *job, tu_error *err, const char *format, ...) TU_PRINTF(3, 4);
tu_status task_reread(task *job, tu_error *err);
/* Whether a row of the table, whose alias is o, satisfies the condition. */
tu_status task_finds_row(task *job, const char *condition, bool *found, tu_error *err);
/* The left side of an assignment to a column of the table that has this alias. */
const char *assigned(const task *job, const char *alias, const char *name);
/* Adds a column in which the rows have `fill`, or fills one that is there. */
tu_status column_add(task *job, const field *f, const char *fill, tu_error *err);
tu_status column_rename(task *job, const char *from, const char *to, tu_error *err);
/* Prepares the columns that the source has dropped and the sink keeps: later rows get NULL. */
tu_status columns_keep(task *job, tu_error *err);
/* Without `before`, it adds the columns that the table lacks. */
tu_status columns_alter(task *job, tu_error *err);
/* Creates the target, or its shadow. */
tu_status table_create(task *job, bool shadow, tu_error *err);
tu_status shadow_swap(task *job, tu_error *err);
tu_status warehouse_apply(void *handle, const tu_target *target, const tu_change *change,
                          tu_error *err);

/* ---- records.c: the pipeline's state, in a table with the columns name, value and sequence ----
 */

/* As lines of JSON. */
void records_print(tu_buffer *out, const tu_record *records, size_t count);
tu_status records_load(void *handle, tu_records *records, tu_error *err);
tu_status records_newest(warehouse *w, uint64_t *sequence, tu_error *err);
/* Deletes the records that match `condition`, the rest of a DELETE. A failure is left to the next
 * call. */
void records_prune(warehouse *w, const char *condition, ...) TU_PRINTF(2, 3);
/* Gives the object `names` a member for each target that the records name, and describes
 * `state`. */
tu_status records_targets(warehouse *w, tu_arena *arena, table *state, json_t *names,
                          tu_error *err);
/* Also drops the shadows of the targets that the records name. */
tu_status records_drop(void *handle, bool really, tu_report *report, tu_error *err);

#endif
