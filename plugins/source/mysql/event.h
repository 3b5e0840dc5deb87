/* Parses binlog events. Nothing here has state or queries the server. */
#ifndef MYSQL_EVENT_H
#define MYSQL_EVENT_H

#include "source/mysql/gtid.h"

enum {
    EVENT_QUERY = 2,
    EVENT_STOP = 3,
    EVENT_ROTATE = 4,
    EVENT_INTVAR = 5,
    EVENT_APPEND_BLOCK = 9,
    EVENT_DELETE_FILE = 11,
    EVENT_RAND = 13,
    EVENT_USER_VAR = 14,
    EVENT_FORMAT = 15,
    EVENT_XID = 16,
    EVENT_BEGIN_LOAD = 17,
    EVENT_EXECUTE_LOAD = 18,
    EVENT_TABLE_MAP = 19,
    EVENT_WRITE_V1 = 23,
    EVENT_INCIDENT = 26,
    EVENT_HEARTBEAT = 27,
    EVENT_IGNORABLE = 28,
    EVENT_ROWS_QUERY = 29,
    EVENT_WRITE = 30,
    EVENT_GTID = 33,
    EVENT_ANONYMOUS = 34,
    EVENT_PREVIOUS_GTIDS = 35,
    EVENT_TRANSACTION_CONTEXT = 36,
    EVENT_VIEW_CHANGE = 37,
    EVENT_XA_PREPARE = 38,
    EVENT_PARTIAL_UPDATE = 39,
    EVENT_PAYLOAD = 40,
    EVENT_HEARTBEAT_V2 = 41,
    EVENT_TAGGED_GTID = 42,
    /* MariaDB's own. */
    EVENT_ANNOTATE = 160,
    EVENT_CHECKPOINT = 161,
    EVENT_MARIADB_GTID = 162,
    EVENT_GTID_LIST = 163,
    EVENT_START_ENCRYPTION = 164,
    EVENT_QUERY_COMPRESSED = 165,
    EVENT_WRITE_COMPRESSED_V1 = 166,
    EVENT_WRITE_COMPRESSED = 169
};

/* The types of columns in a table map. */
enum {
    WIRE_TINY = 1,
    WIRE_SHORT = 2,
    WIRE_LONG = 3,
    WIRE_FLOAT = 4,
    WIRE_DOUBLE = 5,
    WIRE_TIMESTAMP = 7,
    WIRE_LONGLONG = 8,
    WIRE_INT24 = 9,
    WIRE_DATE = 10,
    WIRE_TIME = 11,
    WIRE_DATETIME = 12,
    WIRE_YEAR = 13,
    WIRE_VARCHAR = 15,
    WIRE_BIT = 16,
    WIRE_TIMESTAMP2 = 17,
    WIRE_DATETIME2 = 18,
    WIRE_TIME2 = 19,
    WIRE_BLOB_COMPRESSED = 140,
    WIRE_VARCHAR_COMPRESSED = 141,
    WIRE_VECTOR = 242,
    WIRE_JSON = 245,
    WIRE_DECIMAL = 246,
    WIRE_ENUM = 247,
    WIRE_SET = 248,
    WIRE_BLOB = 252,
    WIRE_VAR_STRING = 253,
    WIRE_STRING = 254,
    WIRE_GEOMETRY = 255
};

enum { EVENT_HEADER_BYTES = 19, EVENT_SIZE_AT = 9, EVENT_ARTIFICIAL = 0x20 };

typedef struct event {
    uint32_t time, server;
    uint8_t type;
    uint32_t next; /* the low 32 bits of its end offset; 0 if it is in no file */
    uint16_t flags;
    cursor whole, body; /* without a checksum */
} event;

/* The functions that read an event return false if it is malformed. */
bool event_read(cursor whole, event *e);
bool event_is_rows(const event *e);
bool event_is_query(const event *e);
bool event_is_gtid(const event *e);

/* The event that opens a transaction. */
typedef struct gtid_event {
    bool has_gtid;
    gtid_span gtid;
    int64_t commit_time;
    bool begins;      /* no BEGIN follows, yet more than one statement may */
    bool is_prepared; /* MariaDB: the first phase of an XA transaction */
    bool is_void;     /* the start of an ALTER that commits later, or its rollback */
} gtid_event;
bool gtid_event_read(const event *e, gtid_event *o);

/* Reads the GTIDs of all transactions before a file. */
bool previous_gtids_read(const event *e, gtid_set *set);

typedef struct query {
    cursor database, text;
    /* MySQL: the databases of all tables that the statement has opened, even through a trigger, a
     * view or a function, each ended by a NUL. Empty if they are not known. */
    cursor opened_databases;
    uint16_t error;
    uint16_t client_collation, connection_collation;
    uint64_t sql_mode;
    /* Set if explicit_defaults_for_timestamp was off, which each server logs in its own way. */
    bool mysql_fills_timestamps, mariadb_fills_timestamps;
} query;
bool query_read(const event *e, tu_buffer *scratch, query *q);
/* Whether the text is these words, or begins with them and a space. `rest` may be NULL. */
bool query_starts(const query *q, const char *words, cursor *rest);

typedef struct table_map {
    uint64_t id;
    cursor space, name;
    cursor definition; /* all that follows the name */
} table_map;
bool table_map_read(const event *e, table_map *m);

typedef enum rows_kind { ROWS_WRITE, ROWS_UPDATE, ROWS_DELETE } rows_kind;

typedef struct rows_event {
    uint64_t id;
    rows_kind kind;
    bool partial, ends_statement, compressed;
    bool hides_cascades; /* InnoDB has carried out the actions of foreign keys, if there are any */
    uint64_t width;
    cursor in_before, in_after; /* bitmaps of the columns that the images have */
    cursor images;
} rows_event;
bool rows_event_read(const event *e, rows_event *r);

/* MariaDB's compressed events and columns: a header, a length, and zlib's data. The result is in
 * `scratch`. */
bool inflate_counted(cursor packed, tu_buffer *scratch, cursor *plain);

#endif
