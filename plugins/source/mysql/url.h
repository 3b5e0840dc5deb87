/* mysql://USER[:PASSWORD]@HOST[:PORT][/DATABASE] */
#ifndef MYSQL_URL_H
#define MYSQL_URL_H

#include <trueup/arena.h>

typedef struct url_parts {
    const char *user, *host, *database; /* the last may be empty */
    const char *password;               /* may be NULL */
    unsigned port;
} url_parts;

/* An error quotes no part of the URL. */
tu_status url_parse(tu_arena *arena, const char *text, url_parts *parts, tu_error *err);

#endif
