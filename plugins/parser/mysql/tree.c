/* What the grammar's actions call. */
#include "parser/mysql/tree.h"

my_action *my_add_action(ddl_reader *r, my_statement *s, my_verb verb, ddl_name column)
{
    my_action *action = tu_arena_alloc(r->arena, sizeof *action);
    action->verb = verb;
    action->column = column;
    *(s->last ? &s->last->next : &s->first) = action;
    s->last = action;
    return action;
}

void my_add_inline_key(ddl_reader *r, my_statement *s)
{
    my_action *action = my_add_action(r, s, MY_ADD_PRIMARY, s->column->column);
    action->owner = s->column;
    action->columns = ddl_list_add(r->arena, action->columns, action->column);
}

tu_status my_skip_value(const ddl_reader *r, size_t at, size_t *end)
{
    while (ddl_is(r, at, "- +"))
        at++;
    if (ddl_is(r, at, "NEXT PREVIOUS") && ddl_is(r, at + 2, "FOR"))
        at += 3;
    ddl_kind kind = ddl_kind_at(r, at);
    *end = ddl_next(r, at);
    if (kind == DDL_END || (kind == DDL_SIGN && !ddl_is(r, at, "(")))
        return ddl_unexpected(r, at);
    if ((kind == DDL_WORD || kind == DDL_QUOTED) && ddl_is(r, *end, "."))
        *end += 2;
    /* A word may be a function, or stand before a literal: _utf8mb4'a', DATE '2000-01-01'. */
    if (kind == DDL_WORD && (ddl_is(r, *end, "(") || ddl_kind_at(r, *end) == DDL_BITS))
        *end = ddl_next(r, *end);
    while ((kind == DDL_WORD || kind == DDL_STRING) && ddl_kind_at(r, *end) == DDL_STRING)
        ++*end;
    return TU_OK;
}

/* One token or group, with or without "=" before it. */
static tu_status skip_setting(const ddl_reader *r, size_t at, size_t *end)
{
    at += ddl_is(r, at, "=");
    *end = ddl_next(r, at);
    if (ddl_kind_at(r, at) == DDL_END || (ddl_kind_at(r, at) == DDL_SIGN && !ddl_is(r, at, "(")))
        return ddl_unexpected(r, at);
    return TU_OK;
}

/* MariaDB's engines define options of their own, so any word will do before "=". */
tu_status my_skip_option(const ddl_reader *r, my_statement *s, size_t at, size_t *end)
{
    static const char with_a_value[] =
        "ALGORITHM AUTOEXTEND_SIZE AUTO_INCREMENT AVG_ROW_LENGTH CHECKSUM COMMENT COMPRESSION "
        "CONNECTION DELAY_KEY_WRITE DISABLE ENABLE ENCRYPTION ENGINE ENGINE_ATTRIBUTE "
        "INSERT_METHOD KEY_BLOCK_SIZE LOCK MAX_ROWS MIN_ROWS PACK_KEYS PAGE_CHECKSUM PASSWORD "
        "ROW_FORMAT SECONDARY_ENGINE SECONDARY_ENGINE_ATTRIBUTE SEQUENCE START STATS_AUTO_RECALC "
        "STATS_PERSISTENT STATS_SAMPLE_PAGES STORAGE TABLESPACE TABLE_CHECKSUM TRANSACTIONAL UNION";
    static const char to_the_end[] =
        "ANALYZE COALESCE DISCARD IMPORT OPTIMIZE ORDER REBUILD REORGANIZE REPAIR UPGRADE";
    *end = at + 1;
    if (ddl_is(r, at, "FORCE SECONDARY_LOAD SECONDARY_UNLOAD"))
        return TU_OK;
    if (ddl_is(r, at, to_the_end)) {
        s->unseen |= ddl_is(r, at, "DISCARD IMPORT") ? TU_UNSEEN_VALUES : 0;
        *end = r->count;
        return ddl_expect(r, at + 1, "BY PARTITION PARTITIONING TABLESPACE");
    }
    if (ddl_is(r, at, "DATA INDEX") && ddl_is(r, at + 1, "DIRECTORY"))
        return skip_setting(r, at + 2, end);
    if (!ddl_is(r, at + 1, "="))
        TU_TRY(ddl_expect(r, at, with_a_value));
    TU_TRY(skip_setting(r, at + 1, end));
    /* These keep no rows of their own, and UNION changes where a merged table finds them. */
    const char *value = my_name(r, *end - 1);
    if (ddl_is(r, at, "UNION") ||
        (ddl_is(r, at, "ENGINE") &&
         ddl_among(value, strlen(value), "BLACKHOLE MERGE MRG_MYISAM FEDERATED CONNECT SPIDER")))
        s->unseen |= TU_UNSEEN_VALUES;
    return TU_OK;
}

tu_status my_skip_attribute(const ddl_reader *r, size_t at, size_t *end)
{
    *end = at + 1;
    if (ddl_is(r, at + 1, "=") ||
        ddl_is(r, at,
               "COLUMN_FORMAT COMMENT ENGINE_ATTRIBUTE MATCH SECONDARY_ENGINE_ATTRIBUTE SRID "
               "STORAGE"))
        return skip_setting(r, at + 1, end);
    return ddl_expect(r, at, "COMPRESSED ENFORCED INVISIBLE PERSISTENT STORED VIRTUAL VISIBLE");
}

size_t my_definer_end(const ddl_reader *r, size_t at)
{
    static const char objects[] = "AGGREGATE EVENT FUNCTION PACKAGE PROCEDURE TRIGGER VIEW";
    do
        at = ddl_find(r, at + 1, objects);
    while (at < r->count && ddl_is(r, at - 1, "= @"));
    return at;
}

const char *my_find_cascade(const ddl_reader *r)
{
    for (size_t at = 0; at < r->count; at++) {
        if (!ddl_is(r, at, "ON") || !ddl_is(r, at + 1, "DELETE UPDATE"))
            continue;
        bool deletes = ddl_is(r, at + 1, "DELETE");
        if (ddl_is(r, at + 2, "CASCADE"))
            return deletes ? "ON DELETE CASCADE" : "ON UPDATE CASCADE";
        if (ddl_is(r, at + 2, "SET") && ddl_is(r, at + 3, "NULL"))
            return deletes ? "ON DELETE SET NULL" : "ON UPDATE SET NULL";
    }
    return NULL;
}

ddl_name my_altered_database(const ddl_reader *r, size_t at)
{
    bool named = !ddl_is(r, at, "DEFAULT CHAR CHARACTER CHARSET COLLATE");
    return (ddl_name){.name = named ? my_name(r, at) : NULL, .at = at};
}

const char *my_charset_name(const ddl_reader *r, size_t at)
{
    const char *name = ddl_lower(my_name(r, at));
    return strcmp(name, "utf8") == 0 ? "utf8mb3" : name;
}

const char *my_charset_of(const ddl_reader *r, const char *collation)
{
    const char *name = tu_arena_strndup(r->arena, collation, strcspn(collation, "_"));
    if (strncmp(name, "uca", 3) == 0 || strcmp(name, "default") == 0)
        return NULL;
    return strcmp(name, "utf8") == 0 ? "utf8mb3" : name;
}

const char *my_find_charset(const ddl_reader *r, size_t at)
{
    size_t word = ddl_find(r, at, "SET CHARSET");
    bool by_collation = word >= r->count;
    word = by_collation ? ddl_find(r, at, "COLLATE") : word;
    if (word + 1 >= r->count)
        return NULL;
    const char *name = my_charset_name(r, word + 1 + ddl_is(r, word + 1, "="));
    return by_collation ? my_charset_of(r, name) : name;
}

char *my_string(const ddl_reader *r, size_t at, bool plain_backslashes, size_t *size)
{
    static const char letters[] = "0bnrtZ", meanings[] = "\0\b\n\r\t\x1A";
    char *text = ddl_text(r, at), quote = *text;
    size_t last = ddl_token_at(r, at)->size - 1;
    *size = 0;
    for (size_t i = 1; i < last; i++) {
        char c = text[i];
        if (c == quote) {
            i++;
        } else if (c == '\\' && !plain_backslashes && text[i + 1] != '%' && text[i + 1] != '_') {
            c = text[++i];
            const char *letter = c ? strchr(letters, c) : NULL;
            if (letter)
                c = meanings[letter - letters];
        }
        text[(*size)++] = c;
    }
    text[*size] = '\0';
    return text;
}

char *my_name(const ddl_reader *r, size_t at)
{
    size_t size;
    ddl_kind kind = ddl_kind_at(r, at);
    return kind == DDL_QUOTED || kind == DDL_STRING ? my_string(r, at, true, &size)
                                                    : ddl_text(r, at);
}

char *my_bytes(const ddl_reader *r, size_t at, size_t *size)
{
    const char *text = ddl_lower(ddl_text(r, at)), *digits = text + 2;
    size_t count = strcspn(digits, "'"), width = text[0] == 'x' || text[1] == 'x' ? 4 : 1;
    *size = (count * width + 7) / 8;
    uint8_t *bytes = tu_arena_alloc(r->arena, *size + 1);
    for (size_t i = 0; i < count; i++) {
        size_t bit = (count - 1 - i) * width;
        unsigned value = digits[i] <= '9' ? digits[i] - '0' : digits[i] - 'a' + 10;
        bytes[*size - 1 - bit / 8] |= (uint8_t)(value << bit % 8);
    }
    return (char *)bytes;
}
