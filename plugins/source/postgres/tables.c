/* The list of tables, and the changes to them that the log does not show.
 *
 * A mark is a list of words, each after a space, whose first letter says what they stand for:
 * t the table, l a leaf and when it was attached, p how a leaf is published, s a leaf's file,
 * d the version of a column's definition, e an enum label, c the fields of a composite. */
#include "source/postgres/source.h"

static bool wants(void *context, const char *qualified)
{
    tu_table_visitor *visitor = context;
    return visitor->wants(visitor, qualified);
}

tu_status source_tables(void *handle, tu_table_visitor *visitor, tu_error *err)
{
    source *s = handle;
    pg_catalog *catalog = NULL;
    TU_TRY(source_control(s, err));
    tu_status st = catalog_read(&s->control, s->publication, NULL, wants, visitor, &catalog, err);
    for (size_t i = 0; st == TU_OK && i < catalog->table_count; i++) {
        pg_table *table = &catalog->tables[i];
        visitor->found(visitor,
                       &(tu_table_info){sizeof(tu_table_info), table->schema, table->row_estimate,
                                        NULL, tu_buffer_text(&table->mark), table->notice});
    }
    catalog_free(catalog);
    return st;
}

/* The next word of a kind, with its space in front, or NULL. */
static const char *next_word(const char *from, char kind, size_t *size)
{
    const char *word = strstr(from, (char[]){' ', kind, '\0'});
    *size = word ? 1 + strcspn(word + 1, " ") : 0;
    return word;
}

static bool words_differ(const char *a, const char *b, char kind)
{
    for (size_t a_size = 0, b_size = 0;;) {
        a = next_word(a + a_size, kind, &a_size);
        b = next_word(b + b_size, kind, &b_size);
        if (!a || !b)
            return a != b;
        if (a_size != b_size || memcmp(a, b, a_size) != 0)
            return true;
    }
}

/* Labels are all of one length, so none is the start of another. */
static bool label_is_gone(const char *before, const char *after)
{
    for (size_t size = 0; (before = next_word(before + size, 'e', &size));)
        if (!memmem(after, strlen(after), before, size))
            return true;
    return false;
}

tu_status source_judge(void *handle, const char *before, const char *after, tu_error *err)
{
    const char *why = NULL;
    (void)handle;
    if (words_differ(before, after, 't'))
        why = "another table has taken its name";
    else if (words_differ(before, after, 'l'))
        why = "a partition was added, detached or dropped";
    else if (words_differ(before, after, 'p'))
        why = "the way it is published has changed, so the log may lack some of its changes";
    else if (words_differ(before, after, 'c') || label_is_gone(before, after))
        why = "an enum label or a composite type that it uses was changed";
    /* Alone, a new file is a VACUUM FULL or a TRUNCATE, and a new definition a default or a grant.
     */
    else if (words_differ(before, after, 's') && words_differ(before, after, 'd'))
        why = "an ALTER TABLE may have rewritten its values";
    return why ? tu_error_set(err, TU_E_RECOPY, "%s", why) : TU_OK;
}
