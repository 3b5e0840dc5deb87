/* A statement of MySQL as the grammar leaves it. All of it is in the statement's arena. */
#ifndef PARSER_MYSQL_TREE_H
#define PARSER_MYSQL_TREE_H

#include <string.h>
#include <trueup/change.h>

#include "common/ddl/syntax.h"

typedef struct my_scanner {
    void *flex;
    bool done;
    bool plain_backslashes; /* the mode NO_BACKSLASH_ESCAPES */
    const char *delimiter;
    size_t delimiter_size;
    size_t left;    /* bytes of a delimiter that are still to be skipped */
    bool versioned; /* inside a comment that the server runs */
    size_t versioned_at;
    enum { MY_UNDECIDED, MY_ROUTINE, MY_NO_ROUTINE } routine;
    int blocks; /* that are open in a routine */
} my_scanner;

/* Puts the next statement into the reader. It may be empty. */
tu_status my_scan(my_scanner *s, ddl_reader *r);
void my_scanner_free(my_scanner *s);

/* A type as it is written. */
typedef struct my_spelling {
    const char *name;
    size_t at;
    size_t group; /* the bracket of its length or labels, or 0 */
    const char *charset;
    bool is_unsigned, zerofill;
} my_spelling;

typedef enum my_verb {
    MY_ADD_COLUMN,
    MY_CHANGE_COLUMN,
    MY_RENAME_COLUMN,
    MY_DROP_COLUMN,
    MY_NAME_COLUMN, /* it only has to exist */
    MY_ADD_PRIMARY,
    MY_DROP_PRIMARY,
    MY_PERIOD
} my_verb;

/* An element of CREATE TABLE, or a change in ALTER TABLE. */
typedef struct my_action {
    my_verb verb;
    ddl_name column;
    ddl_name old;   /* the name before CHANGE, MODIFY or RENAME */
    ddl_name after; /* if it `moves`; without a name, FIRST */
    ddl_list columns;
    my_spelling type;
    ddl_span value; /* DEFAULT */
    bool optional, not_null, says_null, moves;
    bool computed;             /* generated, or AUTO_INCREMENT */
    struct my_action *owner;   /* the column in whose definition a key stands */
    struct ddl_column *target; /* set as it is applied; NULL if it had no effect */
    struct my_action *next;
} my_action;

typedef enum my_statement_kind {
    MY_SKIPPED,
    MY_USE,
    MY_CREATE_TABLE,
    MY_CREATE_OTHER, /* a view or a sequence */
    MY_CREATE_DATABASE,
    MY_ALTER_TABLE,
    MY_ALTER_DATABASE,
    MY_RENAME,
    MY_TRUNCATE,
    MY_DROP_TABLE,
    MY_DROP_OTHER,
    MY_DROP_DATABASE
} my_statement_kind;

/* How rows move between a partition and the table `partner`. */
typedef enum my_partition_move {
    MY_NO_MOVE,
    MY_EXCHANGE,
    MY_SPLIT_OFF,
    MY_TAKE_IN
} my_partition_move;

typedef struct my_statement {
    const ddl_vocabulary *vocabulary;
    bool only_a_type; /* asks the grammar for the type of `column` alone */

    my_statement_kind kind;
    ddl_name name, to, model, partner;
    ddl_list names;
    my_partition_move partition_move;
    const char *charset; /* the new default; "default" for the database's */
    uint32_t unseen;
    bool optional, temporary, replaces, from_query, converts;
    my_action *first, *last;
    my_action *column; /* that is being defined */
} my_statement;

void my_vocabulary_fill(ddl_vocabulary *vocabulary);
tu_status my_parse(ddl_reader *r, my_statement *s);

my_action *my_add_action(ddl_reader *r, my_statement *s, my_verb verb, ddl_name column) TU_NONNULL;
void my_add_inline_key(ddl_reader *r, my_statement *s);

/* Each finds the end of what begins at `at`. */
tu_status my_skip_option(const ddl_reader *r, my_statement *s, size_t at, size_t *end);
tu_status my_skip_attribute(const ddl_reader *r, size_t at, size_t *end);
tu_status my_skip_value(const ddl_reader *r, size_t at, size_t *end);
size_t my_definer_end(const ddl_reader *r, size_t at);

/* The first action of a foreign key in the statement that changes the child's rows, or NULL. */
const char *my_find_cascade(const ddl_reader *r);

/* Its name is NULL if the statement means the current database. */
ddl_name my_altered_database(const ddl_reader *r, size_t at);
/* The character set that a database's options name, or NULL. */
const char *my_find_charset(const ddl_reader *r, size_t at);
const char *my_charset_name(const ddl_reader *r, size_t at) TU_NONNULL;
/* NULL for a collation that several character sets share. */
const char *my_charset_of(const ddl_reader *r, const char *collation);

char *my_name(const ddl_reader *r, size_t at) TU_NONNULL;
/* The value of a string. It may hold NULs, so `size` tells its end. */
char *my_string(const ddl_reader *r, size_t at, bool plain_backslashes, size_t *size) TU_NONNULL;
/* The same for a literal in hex or binary digits. */
char *my_bytes(const ddl_reader *r, size_t at, size_t *size) TU_NONNULL;

#endif
