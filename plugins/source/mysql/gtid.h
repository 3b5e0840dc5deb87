/* Sets of global transaction ids, in both dialects. */
#ifndef MYSQL_GTID_H
#define MYSQL_GTID_H

#include "source/mysql/bytes.h"

enum { GTID_TAG_MAX = 32 };

/* MySQL: the transactions `first` to `last` of one UUID and tag.
 * MariaDB: all of a domain up to `last`, which `server` wrote. */
typedef struct gtid_span {
    bool of_mariadb;
    uint8_t uuid[16];
    char tag[GTID_TAG_MAX + 1];
    uint32_t domain, server;
    uint64_t first, last;
} gtid_span;

/* In order, and no two spans touch. A zeroed struct is the empty set. */
typedef struct gtid_set {
    gtid_span *spans;
    size_t count;
} gtid_set;

void gtid_free(gtid_set *set);
/* In MariaDB's dialect, the span replaces that of its domain. */
void gtid_add(gtid_set *set, const gtid_span *span);
bool gtid_has(const gtid_set *set, const gtid_span *span);
bool gtid_covers(const gtid_set *set, const gtid_set *part);
uint64_t gtid_count(const gtid_set *set);

/* Both add to the set. White space may stand after a comma. */
bool gtid_parse(gtid_set *set, const char *text, size_t size);
bool gtid_decode(gtid_set *set, cursor encoded);
void gtid_print(tu_buffer *out, const gtid_set *set);
/* MySQL's binary form. */
void gtid_encode(tu_buffer *out, const gtid_set *set);

#endif
