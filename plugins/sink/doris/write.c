/* An epoch: a load for each target, and then one for the state. */
#include "sink/doris/sink.h"

#include <inttypes.h>
#include <stdlib.h>
#include <xxhash.h>

enum { LOAD_BYTES = 64 << 20, WINDOW_INTERVALS = 10 };

double filter_ratio(const sink_config *config)
{
    char *end;
    double ratio = strtod(config->max_filter_ratio, &end);
    return end > config->max_filter_ratio && !*end && ratio >= 0 && ratio <= 1 ? ratio : -1;
}

/* How many rows of the next load may be left out, given the target's loads in the window. */
static uint64_t allowance(sink *s, uint64_t rows)
{
    int64_t since = tu_clock_ms() - WINDOW_INTERVALS * s->config->flush_interval;
    uint64_t filtered = 0;
    size_t kept = 0;
    for (size_t i = 0; i < s->window_count; i++) {
        load_stats t = s->window[i];
        if (t.at >= since)
            s->window[kept++] = t;
        if (t.at >= since && t.table == XXH3_64bits(s->target->name, strlen(s->target->name))) {
            rows += t.rows;
            filtered += t.filtered;
        }
    }
    s->window_count = kept;
    uint64_t most = (uint64_t)(filter_ratio(s->config) * (double)rows + 1e-9);
    return most - TU_MIN(most, filtered);
}

static const char *column_list(tu_arena *arena, const layout *l)
{
    tu_buffer list = {0};
    for (size_t i = 0; i < l->stored->column_count; i++)
        tu_buffer_printf(&list, "%s,", sql_quoted(arena, &sql_mysql_name, l->fields[i]->name));
    tu_buffer_printf(&list, "%s`" DELETE_SIGN "`",
                     field_named(&l->table, VERSION_COLUMN) ? "`" VERSION_COLUMN "`," : "");
    return keep_text(arena, &list);
}

void sink_abort(void *handle)
{
    sink *s = handle;
    http_body_reset(&s->body);
    s->rows = s->digest = s->pending.size = 0;
}

/* Doris deduplicates by label alone, so a label stands for exactly these rows, in this table, in
 * this epoch. */
tu_status sink_flush(sink *s, tu_error *err)
{
    if (!s->rows)
        return TU_OK;
    tu_arena *arena = tu_arena_new();
    rows_gather(&s->w, &s->body, &s->pending, true);
    load l = {s->layout->table.name,
              tu_arena_format(arena, "trueup_%s_%" PRIu64 "_%016" PRIx64, s->layout->id, s->commits,
                              s->digest),
              column_list(arena, s->layout),
              &s->body,
              s->rows,
              allowance(s, s->rows),
              .is_strict = s->config->strict_mode};
    /* The load may ask for the state, which would begin with another flush. */
    s->rows = 0;
    tu_status st = load_run(s, &l, err);
    if (st == TU_OK && filter_ratio(s->config) > 0) {
        TU_PUSH(s->window, s->window_count,
                ((load_stats){XXH3_64bits(s->target->name, strlen(s->target->name)), tu_clock_ms(),
                              l.rows, l.filtered}));
        s->w.host->count(s->w.host, "rows_filtered", (int64_t)l.filtered);
    }
    if (st != TU_OK)
        err->subject = s->target;
    sink_abort(s);
    tu_arena_free(arena);
    return st;
}

tu_status sink_write(void *handle, const tu_target *target, const tu_batch *batch, tu_error *err)
{
    sink *s = handle;
    if (target != s->target)
        TU_TRY(sink_flush(s, err));
    s->target = target;
    TU_TRY(layout_await(s, target, &s->layout, err));
    for (size_t row = 0; row < batch->rows; row++) {
        size_t start = s->pending.size;
        row_open(&s->w, &s->pending, s->layout, batch, row);
        tu_buffer_printf(&s->pending,
                         "\"" VERSION_COLUMN "\":\"%" PRIu64 "\",\"" DELETE_SIGN "\":%d}\n",
                         batch->versions[row], batch->ops[row] == TU_OP_DELETE);
        s->digest =
            XXH3_64bits_withSeed(s->pending.data + start, s->pending.size - start, s->digest);
        s->rows++;
        if (!rows_gather(&s->w, &s->body, &s->pending, false) || s->body.plain_size > LOAD_BYTES)
            TU_TRY(sink_flush(s, err));
    }
    return TU_OK;
}

tu_status sink_commit(void *handle, const tu_record *records, size_t count, tu_error *err)
{
    sink *s = handle;
    TU_TRY(sink_flush(s, err));
    if (count)
        TU_TRY(state_save(s, records, count, err));
    s->commits++;
    return TU_OK;
}
