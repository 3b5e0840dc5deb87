/* The lanes of a table that lags go to disk, so that the other tables can stream on. The spool is
 * only a cache: the checkpoint does not pass a lane that is in it, so losing it loses nothing. Once
 * it holds `spool_limit`, the streams wait for the table. */
#include "destination/internal.h"
#include "stages/packing.h"

#include <errno.h>

enum { AGAIN_MS = 10000 };

static LOCKED lane *find_lane(const destination *d, bool must_be_free)
{
    if (!tables_keep_progress(d) || tu_clock_ms() < d->spool_again_at)
        return NULL;
    for (size_t i = 0; i < d->active_count; i++) {
        const backlog *b = d->active[i];
        if (!b->attempts.since || (must_be_free && b->is_in_hand))
            continue;
        for (lane *l = b->last_spooled ? b->last_spooled->next : b->queued;
             l && l->epoch->is_dispatched; l = l->next)
            if (l->batches.count &&
                d->spool_bytes + l->bytes <= (uint64_t)d->cx->config->spool_limit)
                return l;
    }
    return NULL;
}

bool spool_has_room(const destination *d)
{
    return find_lane(d, false);
}

/* It begins before the queue is full, so that the streams need not wait for it. */
lane *spool_choose(const destination *d)
{
    return d->lagging_count && d->bytes >= epoch_budget(d->cx->config) ? find_lane(d, true) : NULL;
}

void spool_put(destination *d, lane *l)
{
    tu_buffer record = {0};
    scratch_place place;
    for (size_t i = 0; i < l->batches.count; i++)
        batch_pack(&record, l->batches.items[i]);
    bool is_spooled = scratch_add(d->spool, &record, &place);
    if (!is_spooled)
        log_message(TU_LOG_WARNING,
                    "cannot spool the changes of \"%s\" in %s, so all tables wait for it: %s",
                    l->backlog->target->name, d->cx->config->state_dir, strerror(errno));
    tu_buffer_free(&record);
    engine_lock(d->cx);
    if (is_spooled) {
        const tu_schema *schema = tu_schema_ref(l->batches.items[0]->schema);
        lane_free_rows(d, l);
        l->spooled_schema = schema;
        l->spooled = place;
        l->backlog->last_spooled = l;
        d->spooled_lanes++;
        d->spool_bytes += place.size;
        engine_wake(d->cx);
    } else {
        d->spool_again_at = tu_clock_ms() + AGAIN_MS;
    }
    engine_unlock(d->cx);
}

tu_status spool_get(destination *d, const lane *l, batch_list *batches, tu_error *err)
{
    tu_buffer record = {0};
    bool is_read = scratch_get(d->spool, l->spooled, &record);
    /* TU_E_BUSY has the next session read the changes from the source again. */
    if (!is_read)
        tu_error_fill(err, TU_E_BUSY, "cannot read the spool in %s: %s", d->cx->config->state_dir,
                      strerror(errno));
    for (const char *at = record.data; is_read && at < record.data + record.size;)
        TU_PUSH(batches->items, batches->count, batch_unpack(&at, l->spooled_schema));
    tu_buffer_free(&record);
    return is_read ? TU_OK : tu_error_status(err);
}

void spool_tidy(destination *d)
{
    engine_lock(d->cx);
    bool is_unused = d->spool_bytes && !d->spooled_lanes;
    d->spool_bytes = is_unused ? 0 : d->spool_bytes;
    engine_unlock(d->cx);
    if (is_unused)
        scratch_clear(d->spool);
}
