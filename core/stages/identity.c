/* Gives the rows of a table without a key an identity that is the same on replay.
 *
 * A row is known by the hash of its values and by the number of the change that made it. A delete
 * removes the youngest row with its hash, and leaves its own number on the dead row. A replayed
 * delete that finds its number takes that row again, even if it was chosen while the sink lacked a
 * younger one. */
#include "stages/stages.h"

#include <stdlib.h>
#include <xxhash.h>

enum { HASH, BIRTH, LAST_CHANGE, ADDED_COLUMNS };

tu_schema *identity_schema(const tu_schema *schema)
{
    static const char *const names[] = {"_row_hash", "_row_id", "_row_change"};
    tu_schema *extended = tu_schema_copy(schema, NULL);
    for (uint32_t i = 0; i < ADDED_COLUMNS; i++) {
        char *name = tu_format("%s", names[i]);
        while (tu_schema_find(schema, name) >= 0) {
            char *longer = tu_format("_%s", name);
            free(name);
            name = longer;
        }
        tu_schema_add(extended, name, NULL, TU_COLUMN_ID_ENGINE + i,
                      tu_type_of(i == HASH ? TU_UUID : TU_UINT64));
        free(name);
    }
    tu_schema_add_key(extended, schema->column_count + HASH);
    tu_schema_add_key(extended, schema->column_count + BIRTH);
    return extended;
}

static bool is_hashed(const tu_vector *vector, size_t row)
{
    return (tu_vector_is_valid(vector, row) ||
            (vector->exact && tu_vector_exact(vector, row, NULL))) &&
           !(vector->column->flags & TU_COLUMN_PROVENANCE);
}

/* A column of a record is known by its name, and may have another type on replay. */
static void add_as_text(tu_buffer *out, const tu_vector *vector, size_t row)
{
    tu_type type = vector->column->type;
    tu_buffer_add(out, vector->column->name, strlen(vector->column->name) + 1);
    size_t start = out->size;
    tu_value_print(out, vector, row);
    if (type.id == TU_DECIMAL && type.scale && !type.array && !tu_vector_exact(vector, row, NULL)) {
        while (out->data[out->size - 1] == '0')
            out->size--;
        out->size -= out->data[out->size - 1] == '.';
    }
    tu_buffer_add(out, &(uint64_t){out->size - start}, sizeof(uint64_t));
}

/* The sum does not depend on the order in which the columns were met. */
static XXH128_hash_t hash_record(const tu_batch *batch, size_t row, tu_buffer *scratch)
{
    XXH128_hash_t sum = {0, 0};
    for (size_t c = 0; c < batch->schema->column_count; c++) {
        if (!is_hashed(batch->vectors[c], row))
            continue;
        scratch->size = 0;
        add_as_text(scratch, batch->vectors[c], row);
        XXH128_hash_t part = XXH3_128bits(scratch->data, scratch->size);
        sum = (XXH128_hash_t){sum.low64 + part.low64, sum.high64 + part.high64};
    }
    return sum;
}

/* Stored in sinks, so it must never change. NULLs are left out, so that a column added later
 * without a default leaves the hashes as they are. */
static void hash_row(const tu_batch *batch, size_t row, tu_buffer *scratch, uint8_t *hash)
{
    scratch->size = 0;
    /* A row that is never looked for needs none, and its fields may have wider types on replay. */
    size_t count = batch->schema->flags & TU_SCHEMA_INSERTS_ONLY ? 0 : batch->schema->column_count;
    bool is_record = count && (batch->schema->flags & TU_SCHEMA_DRIFTS);
    for (size_t c = 0; c < count && !is_record; c++) {
        if (!is_hashed(batch->vectors[c], row))
            continue;
        tu_buffer_add(scratch, &batch->schema->columns[c]->id, sizeof(uint32_t));
        tu_value_pack(scratch, batch->vectors[c], row);
    }
    XXH128_canonical_t canonical;
    XXH128_canonicalFromHash(&canonical, is_record ? hash_record(batch, row, scratch)
                                                   : XXH3_128bits(scratch->data, scratch->size));
    memcpy(hash, canonical.digest, sizeof canonical.digest);
}

static bool has_whole_rows(const tu_batch *batch)
{
    for (size_t c = 0; c < batch->schema->column_count; c++)
        if (batch->vectors[c]->absent_count)
            return false;
    for (size_t row = 0; row < batch->rows; row++)
        if (batch->ops[row] == TU_OP_UPDATE && (!row || batch->ops[row - 1] != TU_OP_BEFORE))
            return false;
    return true;
}

static void append_values(tu_batch *to, const tu_batch *from, size_t first, size_t end)
{
    for (size_t c = 0; c < from->schema->column_count; c++)
        tu_vector_append(to->vectors[c], from->vectors[c], first, end - first);
}

tu_status identity_assign(const tu_batch *batch, const tu_schema *extended, uint64_t *next,
                          tu_batch **born, removal_list *removals, tu_error *err)
{
    if (!has_whole_rows(batch)) {
        tu_error_fill(err, TU_E_TABLE, "it has no key, and a change does not include the full row");
        return tu_error_hint(err, "Give it a primary key, or have the source log its old rows.");
    }
    tu_batch *result = tu_batch_new(extended);
    tu_vector **added = result->vectors + batch->schema->column_count;
    tu_buffer scratch = {0};
    size_t copied = 0;
    for (size_t row = 0; row < batch->rows; row++) {
        uint64_t number = next ? (*next)++ : IDENTITY_FIRST_CHANGE + batch->versions[row];
        tu_op op = batch->ops[row];
        if (op == TU_OP_DELETE || op == TU_OP_BEFORE) {
            removal r = {
                {0}, number, batch->versions[row], batch->origins[row], batch->ordinals[row]};
            hash_row(batch, row, &scratch, r.hash);
            TU_PUSH(removals->items, removals->count, r);
            append_values(result, batch, copied, row);
            copied = row + 1;
            continue;
        }
        tu_batch_add_row_like(result, op == TU_OP_COPY ? op : TU_OP_INSERT, batch, row);
        hash_row(batch, row, &scratch, tu_vector_put_fixed(added[HASH]));
        tu_vector_put_int(added[BIRTH], (int64_t)number);
        tu_vector_put_int(added[LAST_CHANGE], (int64_t)number);
    }
    append_values(result, batch, copied, batch->rows);
    tu_buffer_free(&scratch);
    *born = result;
    return TU_OK;
}

/* The birth of a row, or a removal, among those that share a hash. */
typedef struct event {
    uint64_t group, number;
    const tu_batch *batch; /* NULL for a removal */
    size_t index;          /* in the batch, or among the removals */
    bool is_taken;         /* the row is dead, by a removal that is being replayed or will be */
} event;

typedef struct timeline {
    tu_map groups;   /* the hashes that are removed */
    tu_map removals; /* their indexes, by number */
    event *victims;  /* for each removal, the birth that it undoes; `batch` is NULL where none */
    event *events;
    size_t count;
} timeline;

static const tu_vector *added_vector(const tu_batch *batch, uint32_t which)
{
    return batch->vectors[tu_schema_find_id(batch->schema, TU_COLUMN_ID_ENGINE + which)];
}

/* Adds the rows that were not yet dead when change `now` came. */
static void add_births(timeline *t, const tu_batch *batch, uint64_t now)
{
    const tu_vector *hashes = added_vector(batch, HASH), *births = added_vector(batch, BIRTH);
    const tu_vector *changes = added_vector(batch, LAST_CHANGE);
    for (size_t row = 0; row < batch->rows; row++) {
        const int64_t *group = tu_map_find(&t->groups, hashes->data + row * 16, 16);
        uint64_t change = (uint64_t)tu_vector_get_int(changes, row);
        bool is_dead = batch->ops[row] == TU_OP_DELETE;
        if (!group || (is_dead && change < now))
            continue;
        event birth = {(uint64_t)*group, (uint64_t)tu_vector_get_int(births, row), batch, row,
                       is_dead};
        const int64_t *remover = is_dead ? tu_map_find(&t->removals, &change, sizeof change) : NULL;
        if (remover)
            t->victims[*remover] = birth;
        TU_PUSH(t->events, t->count, birth);
    }
}

static int by_group_and_number(const void *left, const void *right)
{
    const event *a = left, *b = right;
    if (a->group != b->group)
        return a->group < b->group ? -1 : 1;
    if (a->number != b->number)
        return a->number < b->number ? -1 : 1;
    return b->is_taken - a->is_taken;
}

/* Finds a victim for each removal that has none yet. */
static void match(timeline *t)
{
    size_t *alive = tu_alloc(t->count * sizeof *alive), depth = 0;
    if (t->count)
        qsort(t->events, t->count, sizeof *t->events, by_group_and_number);
    for (size_t i = 0; i < t->count; i++) {
        const event *e = &t->events[i];
        if (i && e[-1].group != e->group)
            depth = 0;
        else if (i && e[-1].number == e->number)
            continue; /* a replayed birth, which the sink has too */
        if (e->batch && !e->is_taken)
            alive[depth++] = i;
        else if (!e->batch && depth && !t->victims[e->index].batch)
            t->victims[e->index] = t->events[alive[--depth]];
    }
    free(alive);
}

static void add_delete(tu_batch *deletes, const removal *r, const event *victim)
{
    const tu_schema *stored = deletes->schema;
    tu_batch_add_row(deletes, TU_OP_DELETE, r->version, &r->origin);
    deletes->ordinals[deletes->rows - 1] = r->ordinal;
    for (size_t c = 0; c < stored->column_count; c++) {
        uint32_t id = stored->columns[c]->id;
        if (id == TU_COLUMN_ID_ENGINE + LAST_CHANGE)
            tu_vector_put_int(deletes->vectors[c], (int64_t)r->number);
        else if (tu_schema_is_key(stored, c))
            tu_vector_append(deletes->vectors[c],
                             victim->batch->vectors[tu_schema_find_id(victim->batch->schema, id)],
                             victim->index, 1);
        else
            tu_vector_put_absent(deletes->vectors[c]);
    }
}

/* Adds the removals, and gives their distinct hashes as keys. */
static tu_batch *add_removals(timeline *t, const removal_list *removals, const tu_schema *stored)
{
    tu_schema *schema = tu_schema_new(stored->space, stored->name, stored->flags);
    tu_schema_add_copy(schema, stored->columns[stored->column_count - ADDED_COLUMNS + HASH]);
    tu_batch *keys = tu_batch_new(schema);
    tu_schema_unref(schema);
    for (size_t i = 0; i < removals->count; i++) {
        const removal *r = &removals->items[i];
        int64_t *group = tu_map_put(&t->groups, r->hash, sizeof r->hash);
        if (*group < 0) {
            *group = (int64_t)keys->rows;
            tu_batch_add_row(keys, TU_OP_COPY, 0, NULL);
            memcpy(tu_vector_put_fixed(keys->vectors[0]), r->hash, sizeof r->hash);
        }
        *tu_map_put(&t->removals, &r->number, sizeof r->number) = (int64_t)i;
        TU_PUSH(t->events, t->count, ((event){(uint64_t)*group, r->number, NULL, i}));
    }
    return keys;
}

tu_status identity_remove(const removal_list *removals, const batch_list *born,
                          const tu_schema *stored, finder *sink, tu_batch **deletes,
                          size_t *unmatched, tu_error *err)
{
    timeline t = {0};
    tu_schema *asked = tu_schema_of_key(stored);
    tu_schema_add_copy(asked, stored->columns[stored->column_count - ADDED_COLUMNS + LAST_CHANGE]);
    tu_batch *keys = add_removals(&t, removals, stored), *held = tu_batch_new(asked);
    event *victims = t.victims = tu_alloc(removals->count * sizeof *victims);

    tu_status st = sink->find(sink, keys, true, 0, held, err);
    if (st == TU_OK) {
        uint64_t now = removals->items[0].number;
        add_births(&t, held, now);
        for (size_t i = 0; i < born->count; i++)
            add_births(&t, born->items[i], now);
        match(&t);
        *deletes = tu_batch_new(stored);
        for (size_t i = 0; i < removals->count; i++)
            if (victims[i].batch)
                add_delete(*deletes, &removals->items[i], &victims[i]);
        *unmatched = removals->count - (*deletes)->rows;
    }
    free(victims);
    free(t.events);
    tu_map_free(&t.groups);
    tu_map_free(&t.removals);
    tu_batch_free(keys);
    tu_batch_free(held);
    tu_schema_unref(asked);
    return st;
}
