/* A snapshot's chunk is one epoch, however long it takes, but Kafka aborts a transaction that is
 * older than transaction.timeout.ms. So a long chunk is sent in several, the last of which has its
 * checkpoint. If it fails after the first, sending it again would repeat rows, so the snapshot
 * starts over, as it does after a crash. Rows without a key that could not be withdrawn then would
 * be doubled for good, so their chunk stays in one transaction.
 *
 * A target that `route` first names in the middle of a chunk is in the state only after the next
 * checkpoint. A run after a crash would not know that it has to empty that topic, so no part is
 * committed before then. If one is due, the chunk is discarded, read to its end so that all of its
 * targets are known, and sent again once they are saved. */
#include "sink/kafka/sink.h"

#include <stdlib.h>

/* A chunk's transaction is committed after 1/TIMEOUT_PARTS of its time limit. */
enum { TIMEOUT_PARTS = 10 };

tu_status chunk_admit(sink *s, const tu_target *target, const tu_batch *batch, tu_error *err)
{
    producer *p = s->producer;
    /* In a batch of changes, the first row is never a read event. */
    p->has_changes |= batch->rows && batch->ops[0] != TU_OP_COPY;
    if (p->has_changes)
        return TU_OK;
    p->needs_one_transaction |= !target->schema->key_count && !can_empty(s, target->schema);
    if (tu_map_get_text(&p->torn, target->name) > 0 && can_empty(s, target->schema))
        return tu_error_set(err, TU_E_RECOPY, "its snapshot was interrupted");
    for (size_t i = 0; i < p->chunk_target_count; i++)
        if (strcmp(p->chunk_targets[i], target->name) == 0)
            return TU_OK;
    TU_PUSH(p->chunk_targets, p->chunk_target_count, tu_strdup(target->name));
    return TU_OK;
}

tu_status chunk_interrupt(sink *s, tu_error *err)
{
    producer *p = s->producer;
    bool has_snapshot_rows = s->config->transactions && p->chunk_target_count && !p->has_changes;
    if (has_snapshot_rows && p->has_unsaved_target) {
        producer_abort(s);
        p->is_discarded = true;
        return TU_OK;
    }
    p->is_split |= has_snapshot_rows;
    return producer_commit(s, err);
}

tu_status chunk_split(sink *s, tu_error *err)
{
    producer *p = s->producer;
    if (p->has_changes || p->needs_one_transaction || p->is_discarded || !s->config->transactions ||
        tu_clock_ms() - p->begun_at < p->transaction_timeout / TIMEOUT_PARTS)
        return TU_OK;
    TU_TRY(chunk_interrupt(s, err));
    return p->is_discarded ? TU_OK : producer_begin(s, err);
}

void chunk_end(producer *p, bool is_committed)
{
    for (size_t i = 0; i < p->chunk_target_count; i++) {
        if (p->is_split && !is_committed)
            tu_map_set_text(&p->torn, p->chunk_targets[i], 1);
        free(p->chunk_targets[i]);
    }
    free(p->chunk_targets);
    p->chunk_targets = NULL;
    p->chunk_target_count = 0;
    p->has_changes = p->needs_one_transaction = p->is_split = p->is_discarded = false;
}

void chunk_forget(producer *p, const char *target)
{
    if (tu_map_get_text(&p->torn, target) > 0)
        tu_map_set_text(&p->torn, target, 0);
}
