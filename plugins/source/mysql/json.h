/* MySQL's binary JSON, as the text that the server prints for it. */
#ifndef MYSQL_JSON_H
#define MYSQL_JSON_H

#include "source/mysql/bytes.h"

#include <trueup/arena.h>

typedef enum node_kind { NODE_SCALAR, NODE_ARRAY, NODE_OBJECT } node_kind;

/* It points into the bytes that it was read from. */
typedef struct node {
    node_kind kind;
    uint8_t type;       /* of a scalar */
    cursor value;       /* of a scalar: from its first byte on */
    cursor key;         /* of an object's member */
    struct node *first; /* of the members */
    struct node *next;
} node;

/* All of these fail on malformed bytes. */
node *node_read(tu_arena *arena, cursor document);
bool node_print(tu_buffer *out, const node *n);
/* Applies the changes of a partial update. */
bool node_patch(tu_arena *arena, node *root, cursor diffs);

/* The packed form of DECIMAL, in rows and in JSON. */
size_t decimal_bytes(uint32_t digits, uint32_t scale);
bool decimal_print(tu_buffer *out, cursor packed, uint32_t digits, uint32_t scale);

#endif
