/* A position in the binlog: "gtid=SET server=ID born=TIME done=COUNT FILE:OFFSET". Each part may be
 * missing, and a user may write a bare SET. */
#ifndef MYSQL_POSITION_H
#define MYSQL_POSITION_H

#include "source/mysql/gtid.h"

enum { FILE_NAME_MAX = 512, SERVER_NAME_MAX = 40 };

typedef struct position {
    bool has_gtids; /* `gtids` has all earlier transactions, so it is valid on any server */
    gtid_set gtids;
    char server[SERVER_NAME_MAX]; /* the server that has `file` */
    char file[FILE_NAME_MAX];
    uint64_t offset;
    uint64_t
        file_created; /* the file's creation time, which tells it from a later file of that name */
    uint64_t done;    /* row events of the next transaction */
} position;

/* The result must be freed even if the text is malformed. */
bool position_parse(const char *text, position *p);
void position_free(position *p);
/* The caller frees it. */
char *position_print(const position *p);
int position_order(const position *a, const position *b);
int position_compare(const char *a, const char *b);

uint64_t file_number(const char *file);
/* Orders two offsets in the files of one server. */
int place_order(const char *file, uint64_t offset, const position *other);
bool position_is_on(const position *p, const char *server);

#endif
