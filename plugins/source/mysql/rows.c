#include "source/mysql/rows.h"
#include "source/mysql/json.h"

#include <stdlib.h>

enum { MAX_COLUMNS = 8192, PARTIAL_JSON = 1 };

/* CHAR, ENUM and SET share a type. Two bits of a long CHAR's length lie in the real type. */
static void read_string_field(cursor *meta, field *f)
{
    uint8_t real = cursor_u8(meta);
    f->type = real | 0x30;
    f->meta = cursor_u8(meta) | (~real & 0x30U) << 4;
    if (f->type == WIRE_STRING)
        f->prefix = f->meta > 255 ? 2 : 1;
    else
        f->size = f->meta;
}

/* Leaves `size` and `prefix` at 0 for a type that cannot be read. */
static field read_field(uint8_t type, cursor *meta)
{
    static const uint8_t sizes[] = {
        [WIRE_TINY] = 1,     [WIRE_SHORT] = 2,      [WIRE_INT24] = 3,     [WIRE_LONG] = 4,
        [WIRE_LONGLONG] = 8, [WIRE_FLOAT] = 4,      [WIRE_DOUBLE] = 8,    [WIRE_DATE] = 3,
        [WIRE_YEAR] = 1,     [WIRE_TIMESTAMP2] = 4, [WIRE_DATETIME2] = 5, [WIRE_TIME2] = 3};
    field f = {type, type < sizeof sizes ? sizes[type] : 0};
    if (type == WIRE_FLOAT || type == WIRE_DOUBLE) {
        cursor_u8(meta);
    } else if (type >= WIRE_TIMESTAMP2 && type <= WIRE_TIME2) {
        f.meta = cursor_u8(meta);
        f.size += (f.meta + 1) / 2;
    } else if (type == WIRE_VARCHAR || type == WIRE_VARCHAR_COMPRESSED) {
        f.prefix = cursor_le(meta, 2) > 255 ? 2 : 1;
    } else if (type == WIRE_BIT) {
        f.meta = cursor_u8(meta);
        f.meta += 8U * cursor_u8(meta);
        f.size = (f.meta + 7) / 8;
    } else if (type == WIRE_DECIMAL) {
        f.meta = (uint32_t)cursor_be(meta, 2);
        f.size = (uint32_t)decimal_bytes(f.meta >> 8, f.meta & 0xFF);
    } else if (type == WIRE_STRING) {
        read_string_field(meta, &f);
    } else if (type == WIRE_BLOB || type == WIRE_BLOB_COMPRESSED || type == WIRE_JSON ||
               type == WIRE_GEOMETRY || type == WIRE_VECTOR) {
        f.prefix = cursor_u8(meta);
        f.prefix = f.prefix <= 4 ? f.prefix : 0;
    }
    return f;
}

static bool field_fits(const field *f, const column *c)
{
    switch (c->kind) {
    case COLUMN_INTEGER:
        return f->size == c->size &&
               (f->type <= WIRE_LONG || f->type == WIRE_LONGLONG || f->type == WIRE_INT24);
    case COLUMN_DECIMAL:
        return f->type == WIRE_DECIMAL && f->meta == (c->size << 8 | c->scale);
    case COLUMN_FLOAT:
        return f->type == (c->size == 4 ? WIRE_FLOAT : WIRE_DOUBLE);
    case COLUMN_BIT:
        return f->type == WIRE_BIT && f->meta == c->size;
    case COLUMN_YEAR:
        return f->type == WIRE_YEAR;
    case COLUMN_DATE:
        return f->type == WIRE_DATE;
    case COLUMN_TIME:
        return f->type == WIRE_TIME2 && f->meta == c->scale;
    case COLUMN_DATETIME:
        return f->type == WIRE_DATETIME2 && f->meta == c->scale;
    case COLUMN_TIMESTAMP:
        return f->type == WIRE_TIMESTAMP2 && f->meta == c->scale;
    case COLUMN_CHAR:
        return f->type == WIRE_STRING && (c->charset_name || f->meta == c->size);
    case COLUMN_VARCHAR:
        return f->type == WIRE_VARCHAR || f->type == WIRE_VARCHAR_COMPRESSED;
    case COLUMN_BLOB:
        return (f->type == WIRE_BLOB || f->type == WIRE_BLOB_COMPRESSED) && f->prefix == c->size;
    case COLUMN_ENUM:
    case COLUMN_SET:
        return f->type == (c->kind == COLUMN_ENUM ? WIRE_ENUM : WIRE_SET) && f->size <= 8;
    case COLUMN_JSON:
        return f->type == WIRE_JSON;
    case COLUMN_GEOMETRY:
        return f->type == WIRE_GEOMETRY;
    case COLUMN_VECTOR:
        return f->type == WIRE_VECTOR || f->type == WIRE_VARCHAR;
    case COLUMN_UUID:
    case COLUMN_INET:
        return f->type == WIRE_STRING && f->meta == c->size;
    default:
        return false;
    }
}

static tu_status check_field(row_decoder *d, size_t index, bool nullable, tu_error *err)
{
    field *f = &d->fields[index];
    const column *c = &d->layout.columns[index];
    if (!f->size && !f->prefix) {
        tu_error_fill(err, TU_E_TABLE, "column \"%s\" is logged as type %d, which cannot be read",
                      c->is->name, f->type);
        return tu_error_hint(err, "If the table is from an old server, rebuild it with ALTER TABLE "
                                  "… FORCE.");
    }
    if (!field_fits(f, c) || (nullable && !(c->is->flags & TU_COLUMN_NULLABLE)))
        return tu_error_set(err, TU_E_RECOPY, "column \"%s\" is not logged as %.200s%s",
                            c->is->name, c->is->native, nullable ? " that cannot be NULL" : "");
    f->charset = charset_find(d->charsets, c->charset_name);
    return TU_OK;
}

tu_status rows_map(row_decoder *d, cursor definition, bool of_mariadb, tu_error *err)
{
    if (d->width && cursor_equal(definition, cursor_over(d->definition.data, d->definition.size)))
        return TU_OK;
    cursor b = definition, types = cursor_take(&b, cursor_lenenc(&b));
    size_t width = cursor_left(&types), known = d->layout.source_schema->column_count;
    cursor meta = cursor_take(&b, cursor_lenenc(&b)), nullable = cursor_take(&b, (width + 7) / 8);
    d->width = d->json_count = d->definition.size = 0;
    if (b.failed || !width || width > MAX_COLUMNS)
        return tu_error_set(err, TU_E_FAILED, "a table map cannot be read");
    /* MariaDB keeps the hash of a long unique key in a hidden column. */
    size_t shown = width;
    while (of_mariadb && shown > known && types.at[shown - 1] == WIRE_LONGLONG)
        shown--;
    if (shown != known)
        return tu_error_set(err, TU_E_RECOPY, "it is logged with %zu columns, not %zu", width,
                            known);
    d->fields = tu_realloc(d->fields, width * sizeof *d->fields);
    d->before = tu_realloc(d->before, 2 * width * sizeof *d->before);
    d->after = d->before + width;
    for (size_t i = 0; i < width; i++) {
        d->fields[i] = read_field(types.at[i], &meta);
        d->json_count += d->fields[i].type == WIRE_JSON;
        if (i < known)
            TU_TRY(check_field(d, i, bitmap_has(&nullable, i), err));
    }
    if (meta.failed)
        return tu_error_set(err, TU_E_FAILED, "a table map cannot be read");
    d->width = width;
    tu_buffer_add(&d->definition, definition.at, cursor_left(&definition));
    return TU_OK;
}

static void split_image(const row_decoder *d, cursor *b, bool partial, cell *cells)
{
    partial = partial && (cursor_lenenc(b) & PARTIAL_JSON);
    cursor diffs = cursor_take(b, partial ? (d->json_count + 7) / 8 : 0);
    cursor nulls = cursor_take(b, (d->width + 7) / 8);
    for (size_t i = 0, json = 0; i < d->width; i++) {
        const field *f = &d->fields[i];
        cell *c = &cells[i];
        c->is_null = bitmap_has(&nulls, i);
        c->is_diff = f->type == WIRE_JSON && bitmap_has(&diffs, json++);
        c->value = cursor_take(b, c->is_null ? 0 : f->size ? f->size : cursor_le(b, f->prefix));
    }
}

static tu_status put_row(row_decoder *d, tu_op op, const cell *cells, const tu_origin *origin,
                         uint64_t *version, tu_error *err)
{
    const tu_schema *schema = d->layout.decoded;
    bool only_key =
        (op == TU_OP_BEFORE || op == TU_OP_DELETE) && !(schema->flags & TU_SCHEMA_FULL_BEFORE);
    d->batch = d->batch ? d->batch : tu_batch_new(schema);
    tu_batch_add_row(d->batch, op, op == TU_OP_BEFORE ? *version : (*version)++, origin);
    for (size_t i = 0; i < schema->column_count; i++) {
        size_t index = d->layout.sources[i];
        tu_vector *vector = d->batch->vectors[i];
        if (only_key && !tu_schema_is_key(schema, i))
            tu_vector_put_absent(vector);
        else if (cells[index].is_null)
            tu_vector_put_null(vector);
        else
            TU_TRY(value_put(d, index, &cells[index], &d->before[index], vector, err));
    }
    return TU_OK;
}

static bool needs_before(const row_decoder *d)
{
    const tu_schema *schema = d->layout.decoded;
    for (size_t i = 0; i < schema->key_count; i++) {
        size_t index = d->layout.sources[schema->key[i]];
        if (d->before[index].is_null != d->after[index].is_null ||
            !cursor_equal(d->before[index].value, d->after[index].value))
            return true;
    }
    return schema->flags & TU_SCHEMA_FULL_BEFORE;
}

tu_status rows_decode(row_decoder *d, const rows_event *e, const tu_origin *origin,
                      uint64_t *version, tu_error *err)
{
    cursor b = e->images;
    if (!e->is_full)
        return tu_error_set(err, TU_E_RECOPY,
                            "a change was logged without all columns, by a client whose "
                            "binlog_row_image is not FULL");
    if (!d->width || e->width != d->width || (e->compressed && !inflate_counted(b, &d->images, &b)))
        cursor_fail(&b);
    while (cursor_left(&b)) {
        if (e->kind != ROWS_WRITE)
            split_image(d, &b, false, d->before);
        if (e->kind != ROWS_DELETE)
            split_image(d, &b, e->partial, d->after);
        if (b.failed)
            break;
        if (e->kind == ROWS_DELETE || (e->kind == ROWS_UPDATE && needs_before(d)))
            TU_TRY(put_row(d, e->kind == ROWS_DELETE ? TU_OP_DELETE : TU_OP_BEFORE, d->before,
                           origin, version, err));
        if (e->kind != ROWS_DELETE)
            TU_TRY(put_row(d, e->kind == ROWS_WRITE ? TU_OP_INSERT : TU_OP_UPDATE, d->after, origin,
                           version, err));
    }
    return b.failed ? tu_error_set(err, TU_E_FAILED, "a row event cannot be read") : TU_OK;
}

void rows_close(row_decoder *d)
{
    layout_close(&d->layout);
    tu_buffer_free(&d->definition);
    tu_buffer_free(&d->text);
    tu_buffer_free(&d->plain);
    tu_buffer_free(&d->images);
    tu_batch_free(d->batch);
    free(d->fields);
    free(d->before);
    *d = (row_decoder){0};
}
