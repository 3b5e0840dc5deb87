/* Takes a parser's changes, keeps the shapes, and writes each change down as a line:
 *
 *     ALTER public.t > public.u (1 id integer!, 3 v text =fill) key(id) VALUES
 *
 * A column is its id, name and `native`, with ! for NOT NULL. A partial change shows its `before`
 * in square brackets. A change that breaks the rules of change.h ends the program. */
#ifndef PARSERS_RECEIVER_H
#define PARSERS_RECEIVER_H

#include <trueup/parser.h>

typedef struct receiver {
    tu_parser_output output;
    tu_host host;
    const tu_schema **shapes;
    size_t count;
    tu_buffer changes, warnings;
    unsigned line; /* of the last change */
} receiver;

void receiver_init(receiver *to);
void receiver_free(receiver *to);
tu_status receiver_parse(receiver *to, const tu_plugin *parser, const char *sql, size_t size,
                         tu_error *err);
const tu_schema *receiver_find(receiver *to, const char *qualified);

#endif
