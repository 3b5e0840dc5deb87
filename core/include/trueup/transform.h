/* A transform turns one batch into none or several. */
#ifndef TRUEUP_TRANSFORM_H
#define TRUEUP_TRANSFORM_H

#include <trueup/batch.h>
#include <trueup/plugin.h>

typedef struct tu_transform_output {
    size_t size;
    /* Takes ownership of the batch. A schema with a different name sends its rows to a different
     * target. A batch with too few or too many values, or with two columns of the same id or name,
     * parks the table. */
    void (*emit)(struct tu_transform_output *output, tu_batch *batch);
} tu_transform_output;

enum {
    /* The transform handles absent values: an absent value stays absent, so is every value derived
     * from it, and no row is dropped because of it. Without this flag the engine makes the columns
     * that the transform adds absent in such a row, and parks the table if the row is dropped. */
    TU_TRANSFORM_PASSES_ABSENT = 1 << 0
};

typedef struct tu_transform_ops {
    size_t size;
    /* Inserts and updates arrive with every value, unless the sink records every change and a value
     * cannot be known. Rows keep their operation, version and origin;
     * a TU_OP_BEFORE stays in front of its update, or becomes a TU_OP_DELETE. The same rows must
     * give the same result, because a restart sends them again.
     *
     * A batch without rows asks what the table will look like: answer with an empty batch for
     * each target that is known beforehand. Rows whose columns depend on their values are of a
     * schema with TU_SCHEMA_DRIFTS. */
    tu_status (*apply)(void *handle, const tu_batch *batch, tu_transform_output *output,
                       tu_error *err);
    /* The target depends on each row's values. Several processes then cannot share a source,
     * because each partition's versions must start above those of every target that its rows may
     * reach. */
    bool routes;
    uint64_t flags;
} tu_transform_ops;

#endif
