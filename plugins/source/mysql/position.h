/* A place in the binary log: "gtid=SET server=ID born=TIME done=COUNT FILE:OFFSET". Each part may
 * be missing, and a user may write a bare SET. */
#ifndef MYSQL_POSITION_H
#define MYSQL_POSITION_H

#include "source/mysql/gtid.h"

enum { FILE_NAME_MAX = 512, SERVER_NAME_MAX = 40 };

typedef struct position {
    bool has_gtids; /* `gtids` is all that lies before it, so it holds on any server */
    gtid_set gtids;
    char server[SERVER_NAME_MAX]; /* whose file it is */
    char file[FILE_NAME_MAX];
    uint64_t offset;
    uint64_t born; /* when the file was begun, which tells it from a later one of its name */
    uint64_t done; /* row events of the next transaction */
} position;

/* The result must be freed even if the text is no position. */
bool position_parse(const char *text, position *p);
void position_free(position *p);
/* The caller frees it. */
char *position_print(const position *p);
int position_order(const position *a, const position *b);
int position_compare(const char *a, const char *b);

uint64_t file_number(const char *file);
/* Orders two places in the files of one server. */
int place_order(const char *file, uint64_t offset, const position *other);
bool position_is_on(const position *p, const char *server);

#endif
