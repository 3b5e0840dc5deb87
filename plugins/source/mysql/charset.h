/* Text in a column's character set, as the UTF-8 that the server itself would make of it. */
#ifndef MYSQL_CHARSET_H
#define MYSQL_CHARSET_H

#include "source/mysql/bytes.h"

typedef struct charset charset;

/* The server is asked once for each character, since no library has quite its tables. */
typedef struct charsets {
    tu_status (*ask)(void *context, const char *name, bytes character, tu_buffer *utf8,
                     tu_error *err);
    void *context;
    charset *first;
} charsets;

void charsets_free(charsets *all);
/* NULL for one that needs no conversion. */
charset *charset_find(charsets *all, const char *name);
tu_status charset_convert(charset *c, bytes text, tu_buffer *out, tu_error *err);

#endif
