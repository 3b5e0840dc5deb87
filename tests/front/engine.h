/* The real ClickHouse engine behind the front, through libchdb. */
#ifndef FRONT_ENGINE_H
#define FRONT_ENGINE_H

#include <trueup/trueup.h>

typedef struct statement {
    const char *settings; /* "a = '1', b = '2'", or empty */
    const char *database; /* may be NULL */
    const char *sql;
    const char *format;    /* of the answer, or of `data` */
    const tu_buffer *data; /* of an insert; else NULL */
} statement;

/* `config` is the path of a server's config.xml, or NULL. Ends the program if it fails. */
void engine_open(const char *library, const char *folder, const char *config);
/* Any thread may call it. `answer` receives the result, or else the exception. */
bool engine_run(const statement *s, tu_buffer *answer);

#endif
