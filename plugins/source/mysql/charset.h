/* Converts text from a column's character set to the UTF-8 that the server itself would produce. */
#ifndef MYSQL_CHARSET_H
#define MYSQL_CHARSET_H

#include "source/mysql/bytes.h"

typedef struct charset charset;

/* The server is asked once for each character, because no library has exactly its tables. */
typedef struct charsets {
    tu_status (*ask)(void *context, const char *name, cursor character, tu_buffer *utf8,
                     tu_error *err);
    void *context;
    charset *first;
} charsets;

void charsets_free(charsets *all);
/* NULL for one that needs no conversion. */
charset *charset_find(charsets *all, const char *name);
tu_status charset_convert(charset *c, cursor text, tu_buffer *out, tu_error *err);

/* Whether text in this character set, which may be NULL, can have undefined byte sequences. */
bool charset_has_gaps(const char *name);
/* Whether U+FFFD in converted text stands for such bytes, like a ? that was not stored. */
bool charset_lacks_replacement(const char *name);
/* Whether `utf8`, which charset_convert has made of `stored`, has lost such bytes. */
bool charset_has_lost(const charset *c, cursor stored, cursor utf8);

#endif
