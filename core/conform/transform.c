/* The checks of a transform. It gets rows of the sample table, or of the tables that --ddl
 * creates. */
#include "conform/trial.h"
#include "pipeline/script_schemas.h"

#include <inttypes.h>
#include <stdlib.h>

enum { KEYS = 24 };

typedef struct results {
    tu_transform_output public;
    batch_list batches;
} results;

static batch_list inputs;

static tu_status ignore_change(script_schemas *b, const tu_change *change, tu_error *err)
{
    (void)b;
    (void)change;
    (void)err;
    return TU_OK;
}

static void add_inputs(const tu_schema *schema)
{
    tu_batch *copy = tu_batch_new(schema), *changes = tu_batch_new(schema);
    uint64_t version = 100;
    for (size_t key = 0; key < KEYS; key++) {
        sample_add_row(copy, TU_OP_COPY, 1, key, key);
        if (key % 4 == 0)
            sample_add_row(changes, TU_OP_INSERT, version++, KEYS + key, key);
        if (key % 4 == 1)
            sample_add_row(changes, TU_OP_DELETE, version++, key, key);
        if (key % 4 == 2 || (key % 4 == 3 && !schema->key_count))
            sample_add_row(changes, TU_OP_BEFORE, version++, key, key);
        if (key % 4 >= 2)
            sample_add_row(changes, TU_OP_UPDATE, version++, key % 4 == 2 ? KEYS + key : key,
                           key + 1);
    }
    TU_PUSH(inputs.items, inputs.count, copy);
    TU_PUSH(inputs.items, inputs.count, changes);
}

/* Adds inputs twice: with full old rows, which a transform that routes by a value needs, and with
 * only their keys. */
static void add_table(const tu_schema *schema)
{
    tu_schema *whole = tu_schema_copy(schema, NULL);
    whole->flags |= TU_SCHEMA_FULL_BEFORE;
    add_inputs(whole);
    tu_schema_unref(whole);
    add_inputs(schema);
}

static void make_inputs(trial *t)
{
    if (!t->request->ddl) {
        tu_schema *schema = sample_schema(true);
        add_table(schema);
        tu_schema_unref(schema);
        return;
    }
    context *cx = context_new(&t->config);
    script_schemas b = script_new(ignore_change);
    tu_error err;
    trial_need(script_read(&b, cx, t->request->dialect, t->request->ddl, &err), &err);
    for (size_t i = 0; i < b.count; i++)
        add_table(b.entries[i].schema);
    if (!b.count)
        trial_fail("the file of --ddl creates no table");
    script_free(&b);
    context_free(cx);
}

static void collect(tu_transform_output *out, tu_batch *batch)
{
    batch_list *batches = &((results *)out)->batches;
    batch_validate(batch, "apply");
    TU_PUSH(batches->items, batches->count, batch);
}

/* A transform may refuse a table, with TU_E_TABLE. */
static tu_status apply(handle *h, const tu_batch *batch, batch_list *out, tu_error *err)
{
    results r = {{sizeof(tu_transform_output), collect}, *out};
    tu_status st =
        TRIAL_CALL("apply", err, h->plugin->transform.apply(h->self, batch, &r.public, err));
    for (size_t i = out->count; i < r.batches.count; i++)
        if (r.batches.items[i] == batch)
            trial_fail("it emitted the batch that it only borrowed; emit a copy");
    if (st != TU_E_TABLE)
        trial_need(st, err);
    *out = r.batches;
    return st;
}

static lines describe(const batch_list *made)
{
    lines all = {0};
    for (size_t i = 0; i < made->count; i++)
        for (size_t row = 0; row < made->items[i]->rows; row++) {
            char *text = change_describe(made->items[i], row);
            TU_PUSH(all.items, all.count,
                    tu_format("%" PRIu64 " %s", made->items[i]->versions[row], text));
            free(text);
        }
    lines_sort(&all);
    return all;
}

static bool is_unchanged(const tu_batch *input, const batch_list *made)
{
    lines before = describe(&(batch_list){(tu_batch **)&input, 1}), after = describe(made);
    size_t alike;
    bool same = lines_equal(&before, &after, &alike);
    lines_free(&before);
    lines_free(&after);
    return same;
}

/* Calls `validate` with each input that is not refused, and the batches that were made from it. */
static void for_each_input(trial *t, void (*validate)(handle *h, const tu_batch *input,
                                                      const batch_list *made))
{
    tu_error refusal = {0};
    size_t changed = 0;
    make_inputs(t);
    handle *h = trial_open(t);
    for (size_t i = 0; i < inputs.count; i++) {
        loan *l = loan_new("a batch");
        batch_list made = {0};
        tu_error err;
        tu_status st = apply(h, loan_batch(l, inputs.items[i]), &made, &err);
        loan_end(l);
        if (st == TU_OK)
            validate(h, inputs.items[i], &made);
        else if (refusal.status == TU_OK)
            refusal = err;
        changed += st == TU_OK && !is_unchanged(inputs.items[i], &made);
        batch_list_free(&made);
    }
    trial_close(h);
    if (!changed && refusal.status == TU_OK)
        trial_skip("it leaves the sample as it is. Give it tables that it works on, with --ddl.");
    if (!changed)
        trial_skip("it refuses the sample: %s. Give it your own tables with --ddl.",
                   refusal.message);
}

static bool stems_from(const tu_batch *made, size_t row, const tu_batch *input)
{
    for (size_t i = 0; i < input->rows; i++) {
        bool same_op = made->ops[row] == input->ops[i] ||
                       (made->ops[row] == TU_OP_DELETE && input->ops[i] == TU_OP_BEFORE) ||
                       (made->ops[row] == TU_OP_INSERT && input->ops[i] == TU_OP_UPDATE);
        if (same_op && made->versions[row] == input->versions[i] &&
            memcmp(&made->origins[row], &input->origins[i], sizeof(tu_origin)) == 0)
            return true;
    }
    return false;
}

static void validate_rows(handle *h, const tu_batch *input, const batch_list *made)
{
    (void)h;
    for (size_t i = 0; i < made->count; i++)
        for (size_t row = 0; row < made->items[i]->rows; row++)
            if (!stems_from(made->items[i], row, input))
                trial_fail("no row that it got has the operation, version and origin of %.300s",
                           change_describe(made->items[i], row));
}

static void validate_schemas(handle *h, const tu_batch *input, const batch_list *made)
{
    tu_batch *empty = tu_batch_new(input->schema);
    batch_list announced = {0};
    tu_buffer how = {0};
    tu_error err;
    trial_need(apply(h, empty, &announced, &err), &err);
    for (size_t i = 0; i < announced.count; i++)
        if (announced.items[i]->rows)
            trial_fail("it makes rows of a batch that has none");
    for (size_t i = 0; i < made->count; i++) {
        const tu_schema *schema = made->items[i]->schema, *known = NULL;
        for (size_t j = 0; j < announced.count; j++)
            if (strcmp(announced.items[j]->schema->qualified, schema->qualified) == 0)
                known = announced.items[j]->schema;
        if (known && !(known->flags & schema->flags & TU_SCHEMA_DRIFTS) &&
            tu_schema_differs(known, schema, &how))
            trial_fail("the rows of %s have a different schema than it announced: %s",
                       schema->qualified, tu_buffer_text(&how));
        if (!known && !h->plugin->transform.routes)
            trial_fail("it sends rows to %s, which its answer to an empty batch lacks, and does "
                       "not set `routes`",
                       schema->qualified);
    }
    batch_list_free(&announced);
    tu_batch_free(empty);
}

/* Another handle gets the same rows, one change at a time. */
static void validate_repeatable(handle *h, const tu_batch *input, const batch_list *made)
{
    handle *other = NULL;
    batch_list again = {0};
    tu_error err;
    const plugin_use use = {h->plugin, h->cx->config->transforms->config};
    TRIAL_NEED("open", &err, handle_open(h->cx, &use, h->cancel, &other, &err));
    for (size_t row = 0, count; row < input->rows; row += count) {
        tu_batch *part = tu_batch_new(input->schema);
        count = input->ops[row] == TU_OP_BEFORE ? 2 : 1;
        tu_batch_append(part, input, row, count);
        trial_need(apply(other, part, &again, &err), &err);
        tu_batch_free(part);
    }
    lines found = describe(&again), expected = describe(made);
    lines_expect(&found, &expected, "the same rows, batched differently, give a different result");
    lines_free(&found);
    lines_free(&expected);
    batch_list_free(&again);
    handle_close(&other);
}

typedef struct race {
    handle *handle;
    const tu_batch *input;
    const batch_list *made;
} race;

static void *run_race(void *argument)
{
    const race *r = argument;
    for (int round = 0; round < 5; round++)
        validate_repeatable(r->handle, r->input, r->made);
    return NULL;
}

static void validate_in_parallel(handle *h, const tu_batch *input, const batch_list *made)
{
    trial_in_parallel(run_race, &(race){h, input, made});
}

typedef struct validator {
    void (*validate)(handle *h, const tu_batch *input, const batch_list *made);
} validator;

static void validate_each(trial *t)
{
    t->config.transforms = (plugin_use *)t->request->use;
    t->config.transform_count = 1;
    for_each_input(t, ((const validator *)t->data)->validate);
}

static void apply_all(trial *t)
{
    handle *h = trial_open(t);
    batch_list made = {0};
    tu_error err;
    for (size_t i = 0; i < inputs.count; i++)
        apply(h, inputs.items[i], &made, &err);
    batch_list_free(&made);
    trial_close(h);
}

static void frees_all(trial *t)
{
    make_inputs(t);
    trial_repeat(apply_all, t);
}

static const check checks[] = {
    {"keeps each row's operation, version and origin", validate_each,
     &(const validator){validate_rows}},
    {"announces its tables for an empty batch", validate_each,
     &(const validator){validate_schemas}},
    {"gives the same result for the same rows", validate_each,
     &(const validator){validate_repeatable}},
    {"works on several threads", validate_each, &(const validator){validate_in_parallel}},
    {"frees what it allocates", frees_all},
    {0},
};

const suite transform_suite = {checks};
