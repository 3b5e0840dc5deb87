/* The shapes of tables as a parser's changes leave them. */
#ifndef ENGINE_BOOK_H
#define ENGINE_BOOK_H

#include "engine/handle.h"

typedef struct book_entry {
    tu_schema *schema;
    char *root; /* the table of which it is a partition, or NULL */
} book_entry;

typedef struct book {
    tu_parser_output public;
    /* Told of each change before the book takes it. */
    tu_status (*hear)(struct book *b, const tu_change *change, tu_error *err);
    book_entry *entries; /* in the order of their making */
    size_t count;
} book;

book book_new(tu_status (*hear)(book *b, const tu_change *change, tu_error *err));
void book_free(book *b);
book_entry *book_find(const book *b, const char *qualified);
void book_add(book *b, const tu_schema *schema, const char *root);
tu_status book_read(book *b, pipeline *p, const char *dialect, const tu_buffer *sql, tu_error *err);

/* `trueup ddl`: appends the sink's statements for a script. What has none is a warning. */
tu_status pipeline_translate(pipeline *p, const char *dialect, const tu_buffer *sql, tu_buffer *out,
                             tu_report *report, tu_error *err);
/* `trueup check --ddl`: reports what each statement would cause. A parked table is a problem. */
tu_status pipeline_preview(pipeline *p, const tu_buffer *sql, tu_report *report, tu_error *err);

#endif
