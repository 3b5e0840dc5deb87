/* What a check is given, and how it ends. README.md in this folder gives the rules. */
#ifndef CONFORM_TRIAL_H
#define CONFORM_TRIAL_H

#include "conform/conform.h"
#include "pipeline/pipeline.h"
#include "runtime/thread.h"
#include "sink/targets.h"

#define TRIAL_PIPELINE "trueup_conform"

typedef struct trial {
    const conform_request *request;
    const plugin *plugin;
    config config;    /* the user's, under TRIAL_PIPELINE and with a state_dir of its own */
    char tag[16];     /* letters and digits that no other check has */
    const void *data; /* the check's */
} trial;

typedef struct check {
    const char *title;
    void (*run)(trial *t);
    const void *data;
    bool is_gate; /* if it fails, no later check is run */
} check;

typedef struct suite {
    const check *checks; /* ends with a NULL title */
    /* Removes what a check has created after trial_needs_cleanup(true), however the check ended. */
    void (*clean_up)(trial *t);
} suite;

extern const suite source_suite, parser_suite, transform_suite, sink_suite, verifier_suite;
extern const check description_check;

/* ---- trial.c ---- */

typedef struct trial_result {
    conform_result result;
    char reason[2048];
    bool needs_cleanup;
} trial_result;

/* Calls `run` in a child process, and appends the end of the child's stderr to `printed`. The child
 * is killed when `*interrupted` is set. */
trial_result trial_run(trial *t, void (*run)(trial *t), const atomic_bool *interrupted,
                       tu_buffer *printed);

/* These two end the check's process, from any thread. */
_Noreturn void trial_fail(const char *format, ...) TU_PRINTF(1, 2);
_Noreturn void trial_skip(const char *format, ...) TU_PRINTF(1, 2);
void trial_needs_cleanup(bool does);
/* Calls `run` in a child process, which must end in trial_die. */
void trial_run_until_killed(void (*run)(void *argument), void *argument);
_Noreturn void trial_die(void);

/* Wrap each call of the plugin in these, so that a crash or a hang is attributed to the call, and
 * its error is validated. Afterwards `err->status` is the returned status, even if the plugin
 * recovered from an error on the way. */
void trial_enter(const char *call, tu_error *err);
tu_status trial_leave(tu_status st, tu_error *err);
#define TRIAL_CALL(name, err, call) (trial_enter(name, err), trial_leave(call, err))
/* Fails the check unless `st` is TU_OK. */
void trial_need(tu_status st, const tu_error *err);
#define TRIAL_NEED(name, err, call) trial_need(TRIAL_CALL(name, err, call), err)

/* A handle with a context of its own. */
handle *trial_open(trial *t);
void trial_close(handle *h);
/* Calls `run` on several threads at once. */
void trial_in_parallel(void *(*run)(void *argument), void *argument);
/* Calls `run` many times, and fails the check if memory or descriptors leak. */
void trial_repeat(void (*run)(trial *t), trial *t);
size_t trial_count_descriptors(void);

/* ---- loan.c: copies that cannot be changed, nor be read once they are taken back ---- */

typedef struct loan loan;

void loans_begin(void);
loan *loan_new(const char *what);
/* The copy ends at the guard page. */
const void *loan_bytes(loan *l, const void *data, size_t size);
const tu_batch *loan_batch(loan *l, const tu_batch *batch);
const tu_record *loan_records(loan *l, const tu_record *records, size_t count);
void loan_end(loan *l);
/* The name of the loan that contains `address`, or NULL. Safe in a signal handler. */
const char *loan_at(const void *address, bool *has_ended);

/* ---- rows.c ---- */

/* These fail the check if the schema or batch breaks a rule of the public headers. */
void schema_validate(const tu_schema *schema, const char *from);
void batch_validate(const tu_batch *batch, const char *from);

typedef struct lines {
    char **items;
    size_t count;
} lines;

/* A row's values by name. Those that are NULL are left out, as a drifting batch may lack them. */
void row_describe(tu_buffer *out, const tu_batch *batch, size_t row);
/* Like row_describe, preceded by the table and the operation. The caller frees the result. */
char *change_describe(const tu_batch *batch, size_t row);
void lines_add_rows(lines *l, const tu_batch *batch);
void lines_sort(lines *l);
void lines_free(lines *l);
/* `alike` receives how many are the same before the first that differs. */
bool lines_equal(const lines *a, const lines *b, size_t *alike);
/* Fails the check at the first difference, with `what` in front. */
void lines_expect(const lines *found, const lines *expected, const char *what);

/* Gathers what a reader gives. */
typedef struct row_list {
    tu_rows public;
    lines lines;
    tu_batch *sample; /* the first few rows; may be NULL */
} row_list;

row_list row_list_new(void);
void row_list_free(row_list *list);

/* ---- sample.c ---- */

/* Adds a column of each type, and some arrays, with ids from `first_id` on. */
void sample_add_columns(tu_schema *schema, uint32_t first_id);
/* The key `id`, and those columns. */
tu_schema *sample_schema(bool keyed);
/* Puts one of the awkward values of the vector's type; the same `pick` gives the same one. */
void sample_put(tu_vector *vector, size_t pick);
/* Adds a row whose key is derived from `key`. A delete or an old row has only the key, unless the
 * schema has TU_SCHEMA_FULL_BEFORE. */
void sample_add_row(tu_batch *batch, tu_op op, uint64_t version, size_t key, size_t pick);

#endif
