#include "run/tally.h"

#include <stdlib.h>
#include <string.h>

static row_tally *place_of(tally *t, const char *table)
{
    int64_t *index = tu_map_put(&t->index, table, strlen(table));
    if (*index < 0) {
        *index = (int64_t)t->table_count;
        TU_PUSH(t->tables, t->table_count, (row_tally){{0}});
    }
    return &t->tables[*index];
}

size_t tally_copied(tally *t, const char *table, const tu_batch *batch)
{
    place_of(t, table)->rows[TU_OP_COPY] += batch->rows;
    t->copied += batch->rows;
    return batch->rows;
}

uint64_t tally_changes(tally *t, const char *table, row_tally changes)
{
    row_tally *own = place_of(t, table);
    uint64_t count = 0;
    for (tu_op op = TU_OP_INSERT; op <= TU_OP_DELETE; op++) {
        own->rows[op] += changes.rows[op];
        count += changes.rows[op];
    }
    t->changes += count;
    return count;
}

row_tally tally_of(const tally *t, const char *table)
{
    const int64_t *index = tu_map_find(&t->index, table, strlen(table));
    return index ? t->tables[*index] : (row_tally){{0}};
}

void tally_free(tally *t)
{
    tu_map_free(&t->index);
    free(t->tables);
    json_decref(t->counters);
}
