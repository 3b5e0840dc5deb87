/* What a partition does next while it waits at a truncate event. */
#include "source/kafka/source.h"

/* Between processes only committed state counts, or rows from before the event could be delivered
 * again. */
static const partition_state *seen(const partition *p, bool is_shared)
{
    return is_shared ? &p->committed : &p->now;
}

truncation_step truncation_next(const partition *p, bool is_shared)
{
    const topic *t = p->topic;
    const partition_state *first = seen(t->partitions[0], is_shared);
    const partition *late = NULL;
    bool is_overtaken = false;
    for (size_t i = 0; i < t->count; i++) {
        const partition_state *other = seen(t->partitions[i], is_shared);
        /* Partition 0 may find this too: its last owner truncated the target just as it lost the
         * partition, and the others have gone on since. */
        if (t->partitions[i] != p && other->passed == p->now.waits)
            return (truncation_step){TRUNCATION_PASS, t->partitions[i], other->floor};
        late = other->waits != p->now.waits ? t->partitions[i] : late;
        is_overtaken |= other->waits > p->now.waits && other->waits != first->passed;
    }
    if (is_overtaken)
        return (truncation_step){TRUNCATION_SKIP};
    return (truncation_step){!late && !p->id ? TRUNCATION_APPLY : TRUNCATION_WAIT, late};
}
