/* Rows of one table, stored by column in Arrow's buffer layout (but a byte for each bool).
 * One thread at a time may use a batch. */
#ifndef TRUEUP_BATCH_H
#define TRUEUP_BATCH_H

#include <string.h>
#include <trueup/json.h>
#include <trueup/schema.h>

typedef struct tu_vector {
    const tu_column *column;
    size_t width; /* bytes per value; 0 for text, JSON, bytes and arrays */
    size_t length;
    size_t capacity;
    uint8_t *valid;    /* one bit per value: clear if it is NULL or absent */
    uint8_t *absent;   /* one bit per value: set if the source omitted it (TOAST) */
    uint32_t *offsets; /* if width is 0: length + 1 offsets into `data` or `elements` */
    uint8_t *data;     /* zeroed where a value is not valid */
    size_t data_capacity;
    struct tu_vector *elements; /* arrays only */
    size_t null_count;
    size_t absent_count;
    size_t unfit_count;         /* values that on_unfit replaced */
    struct tu_exact *exact;     /* NULL unless it holds stand-ins: see tu_vector_exact */
    struct tu_exact *spellings; /* NULL unless it holds any: see tu_vector_spelling */
} tu_vector;

typedef enum tu_op {
    TU_OP_COPY, /* read by a scan */
    TU_OP_INSERT,
    TU_OP_UPDATE, /* an absent value is unchanged */
    TU_OP_DELETE, /* the old row; all but its key may be absent */
    TU_OP_BEFORE  /* the old row of the TU_OP_UPDATE that follows */
} tu_op;

/* Where a change comes from. All zero for a snapshot row. */
typedef struct tu_origin {
    uint64_t transaction;
    int64_t commit_time; /* microseconds since 1970 */
    /* Offsets in the source's log (such as LSNs), for display: never resume or order by them. */
    uint64_t log_offset;    /* of its transaction */
    uint64_t change_offset; /* of the change itself; 0 if the log does not tell */
} tu_origin;

typedef struct tu_batch {
    const tu_schema *schema; /* the batch holds a reference */
    size_t rows;
    size_t capacity;
    uint8_t *ops; /* tu_op */
    uint64_t *versions;
    tu_origin *origins;
    tu_vector **vectors; /* one for each column of the schema */
    /* Since 1.1, for sinks: how many changes of the same target precede each row in its
     * transaction. With the origin's `log_offset` it identifies the change, and both are the same
     * on a replay. The rows that one change is split into share it. It is 0 where `log_offset` is.
     * Behind a transform, it is the same only for TU_SINK_CHANGE_LOG and TU_SINK_APPENDS: other
     * sinks do not get an update whose unchanged values the source has deleted since. */
    uint32_t *ordinals;
} tu_batch;

TU_EXPORT tu_batch *tu_batch_new(const tu_schema *schema) TU_NONNULL;
TU_EXPORT void tu_batch_free(tu_batch *batch);
/* Forgets the rows and keeps the memory. */
TU_EXPORT void tu_batch_clear(tu_batch *batch);
/* Bytes that the rows take, and bytes that the batch has allocated. */
TU_EXPORT size_t tu_batch_bytes(const tu_batch *batch);
TU_EXPORT size_t tu_batch_footprint(const tu_batch *batch);

/* Starts a row; the caller then puts one value into each vector. `origin` may be NULL. */
TU_EXPORT void tu_batch_add_row(tu_batch *batch, tu_op op, uint64_t version,
                                const tu_origin *origin);
/* Since 1.1. The same, with the version, origin and ordinal of a row of another batch. */
TU_EXPORT void tu_batch_add_row_like(tu_batch *batch, tu_op op, const tu_batch *from, size_t row);
/* Appends whole rows of a batch whose columns have the same types. */
TU_EXPORT void tu_batch_append(tu_batch *batch, const tu_batch *from, size_t first, size_t count);

TU_EXPORT void tu_vector_grow(tu_vector *vector, size_t values, size_t bytes);
TU_EXPORT void tu_vector_put_null(tu_vector *vector);
TU_EXPORT void tu_vector_put_absent(tu_vector *vector);
/* Ends an array whose values were put into `vector->elements`. */
TU_EXPORT void tu_vector_end_array(tu_vector *vector);
/* Appends values of a vector of the same type, with their exact texts and spellings. */
TU_EXPORT void tu_vector_append(tu_vector *vector, const tu_vector *from, size_t first,
                                size_t count);

/* A stand-in is the value that TU_UNFIT_PRESERVE stores in place of one that does not fit. If this
 * value is a stand-in, returns why the real one does not fit, and sets `*text` to its exact text
 * unless `text` is NULL. Otherwise returns NULL. An array has one text for all elements. */
TU_EXPORT const char *tu_vector_exact(const tu_vector *vector, size_t row, tu_span *text);
/* Marks the last value as a stand-in for this text. `why` completes the sentence "it holds a value
 * that", and must be a string constant. */
TU_EXPORT void tu_vector_set_exact(tu_vector *vector, const char *text, size_t size,
                                   const char *why);
/* Returns the source's own text of a value that fits, if that was set; otherwise `data` is NULL. */
TU_EXPORT tu_span tu_vector_spelling(const tu_vector *vector, size_t row);
/* Sets the source's text of the last value, where tu_value_print_exact would print something else,
 * such as 1.5 for 1.50. It becomes the exact text if the sink's column cannot hold the value. */
TU_EXPORT void tu_vector_set_spelling(tu_vector *vector, const char *text, size_t size);

/* Adds a value of fixed width and returns where to write it. */
static inline void *tu_vector_put_fixed(tu_vector *vector)
{
    if (vector->length == vector->capacity)
        tu_vector_grow(vector, 1, 0);
    return vector->data + vector->width * vector->length++;
}

/* Adds a value of `size` bytes and returns where to write it. */
static inline void *tu_vector_put_sized(tu_vector *vector, size_t size)
{
    size_t start = vector->offsets[vector->length];
    if (vector->length == vector->capacity || start + size > vector->data_capacity)
        tu_vector_grow(vector, 1, size);
    vector->offsets[++vector->length] = (uint32_t)(start + size);
    return vector->data + start;
}

static inline void tu_vector_put_bytes(tu_vector *vector, const void *data, size_t size)
{
    memcpy(tu_vector_put_sized(vector, size), data, size);
}

static inline bool tu_vector_is_valid(const tu_vector *vector, size_t row)
{
    return (vector->valid[row / 8] >> (row % 8)) & 1;
}

static inline bool tu_vector_is_absent(const tu_vector *vector, size_t row)
{
    return (vector->absent[row / 8] >> (row % 8)) & 1;
}

/* The bytes of a value that is not an array. */
static inline const void *tu_vector_get(const tu_vector *vector, size_t row, size_t *size)
{
    if (vector->width) {
        *size = vector->width;
        return vector->data + row * vector->width;
    }
    *size = vector->offsets[row + 1] - vector->offsets[row];
    return vector->data + vector->offsets[row];
}

/* Integers, bools, dates, times and timestamps. A uint64 passes as its bits. */
TU_EXPORT int64_t tu_vector_get_int(const tu_vector *vector, size_t row);
TU_EXPORT void tu_vector_put_int(tu_vector *vector, int64_t value);
TU_EXPORT void tu_vector_put_float(tu_vector *vector, double value);

#endif
