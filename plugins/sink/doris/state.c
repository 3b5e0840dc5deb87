/* The pipeline's state, in a table whose sequence column is the records' own. One load is one
 * transaction, so records land together. */
#include "sink/doris/sink.h"

#include <inttypes.h>
#include <stdlib.h>

static table state_table(const sink *s, tu_arena *arena)
{
    table t = table_of_pipeline(&s->w, arena, "state", "");
    t.fields = tu_arena_alloc(arena, 2 * sizeof(field));
    t.fields[t.count++] = (field){"name", "VARCHAR(65533)", true};
    t.fields[t.count++] = (field){"value", "STRING"};
    t.key = &t.fields[0].name;
    t.key_count = 1;
    return t;
}

static tu_status read_newest(sink *s, bool syncs, uint64_t *sequence, tu_error *err)
{
    if (syncs)
        TU_TRY(frontend_sync(s, err));
    tu_status st = records_newest(&s->w, sequence, err);
    return s->cause == CAUSE_MISSING ? TU_OK : st;
}

tu_status state_newest(void *handle, uint64_t expected, uint64_t *sequence, tu_error *err)
{
    sink *s = handle;
    int tries = 0;
    TU_TRY(sink_flush(s, err));
    tu_status st = read_newest(s, false, sequence, err);
    while (st == TU_OK && *sequence < expected && frontend_may_lag(s, &tries))
        st = read_newest(s, true, sequence, err);
    if (st == TU_OK)
        return TU_OK;
    err->status = st == TU_E_TABLE ? TU_E_RETRY : st;
    return tu_error_wrap(err, "cannot read the state");
}

/* IF NOT EXISTS would need the right to create one. */
static tu_status create(sink *s, tu_arena *arena, const table *state, tu_error *err)
{
    bool exists;
    TU_TRY(database_find(s, &exists, err));
    if (!exists)
        TU_TRY(sink_select(&s->w,
                           tu_arena_format(arena, "CREATE DATABASE IF NOT EXISTS %s", s->w.space),
                           NULL, err));
    return table_make(s, arena, state, "sequence", 1, err);
}

static tu_status save(sink *s, tu_arena *arena, const tu_record *records, size_t count,
                      tu_error *err)
{
    table state = state_table(s, arena);
    http_body body = {HTTP_PLAIN};
    if (s->w.lacks_state)
        TU_TRY(create(s, arena, &state, err));
    s->w.lacks_state = false;
    records_print(&body.bytes, records, count);
    load l = {state.name,
              tu_arena_format(arena, "trueup_state_%s", random_name(arena)),
              "`name`,`value`,`sequence`",
              &body,
              count,
              .is_strict = true};
    tu_status st = load_run(s, &l, err);
    http_body_free(&body);
    return st;
}

tu_status state_save(sink *s, const tu_record *records, size_t count, tu_error *err)
{
    tu_arena *arena = tu_arena_new();
    tu_status st = save(s, arena, records, count, err);
    tu_arena_free(arena);
    if (st == TU_E_TABLE)
        err->status = s->cause == CAUSE_MISSING ? TU_E_BUSY
                      : s->w.lacks_state        ? TU_E_FAILED
                                                : TU_E_RETRY;
    /* For a pipeline's first table, the configuration is the likely cause. */
    if (st == TU_E_RETRY && s->w.lacks_state && s->cause == CAUSE_BACKENDS)
        err->status = TU_E_FAILED;
    return st == TU_OK ? st : tu_error_wrap(err, "cannot save the state");
}

/* A late load of rows is outranked by their versions, so there is nothing to wait for. */
tu_status state_take_over(void *handle, uint64_t sequence, tu_error *err)
{
    (void)err;
    records_prune(handle, "WHERE `sequence` < %" PRIu64, sequence);
    return TU_OK;
}
