/* Writing ClickHouse's SQL, and reading the little of it that its catalog gives back. */
#ifndef CLICKHOUSE_SQL_H
#define CLICKHOUSE_SQL_H

#include "common/sql/quote.h"

void sql_add_name(tu_buffer *sql, const char *name);
const char *sql_name(tu_arena *arena, const char *name);
const char *sql_literal(tu_arena *arena, const char *text);

typedef struct words {
    const char **items;
    size_t count;
} words;

/* The comma-separated parts of `text`, up to its end or a bracket that it did not open. */
words sql_split(tu_arena *arena, const char *text);
/* Where `phrase` first stands outside of quotes and brackets, or NULL. */
const char *sql_find(tu_arena *arena, const char *text, const char *phrase);
/* The parts inside NAME(…) if `text` starts so; `items` is NULL if it does not. */
words sql_arguments(tu_arena *arena, const char *text, const char *name);
/* The names in an expression, without those of functions. */
words sql_names_in(tu_arena *arena, const char *expression);
/* What a name or a string at the start of `text` stands for. `rest`, unless NULL, gets what
 * follows. */
const char *sql_unquote(tu_arena *arena, const char *text, const char **rest);

#endif
