/* Classifies the statements in the binlog: DDL, those that touch no table, and statement-based
 * DML. */
#include "source/mysql/stream.h"
#include "source/mysql/writes.h"

#include <ctype.h>

enum { WORD_MAX = 16 };

/* In capitals, between spaces. The contents of a versioned comment count, since they are
 * executed. */
static void read_first_word(cursor b, char *word)
{
    while (cursor_left(&b) && !isalpha(*b.at)) {
        if (cursor_accept(&b, "/*!") || cursor_accept(&b, "/*M!"))
            continue;
        if (cursor_accept(&b, "/*"))
            cursor_skip_past(&b, "*/");
        else if (cursor_accept(&b, "--") || cursor_accept(&b, "#"))
            cursor_skip_past(&b, "\n");
        else
            b.at++;
    }
    size_t size = 0;
    word[size++] = ' ';
    while (cursor_left(&b) && isalpha(*b.at) && size < WORD_MAX - 2)
        word[size++] = (char)toupper(cursor_u8(&b));
    memcpy(word + size, " ", 2);
}

/* Amazon RDS writes its own tables by statements. */
static bool is_of_rds(cursor text)
{
    if (cursor_accept(&text, "SET STATEMENT "))
        cursor_skip_past(&text, " FOR ");
    return cursor_accept(&text, "INSERT INTO mysql.rds_") ||
           cursor_accept(&text, "DELETE FROM mysql.rds_") ||
           cursor_accept(&text, "UPDATE mysql.rds_");
}

tu_status statement_take(stream *st, const query *q, tu_error *err)
{
    transaction *x = &st->transaction;
    char word[WORD_MAX];
    read_first_word(q->text, word);
    /* MySQL logs no BEGIN before the rows of CREATE TABLE … SELECT. */
    x->is_begun |= strcmp(word, " CREATE ") == 0 && cursor_left(&q->text) > 18 &&
                   memcmp(q->text.end - 18, " START TRANSACTION", 18) == 0;
    if (write_creates_by_select(q))
        TU_TRY(reach_fault_tables(st, q, word, err));
    /* DDL may add or remove a trigger, a view or a function. */
    if (strstr(" ALTER CREATE DROP RENAME SET GRANT ", word))
        indirect_forget(&st->indirect);
    if (strstr(x->is_begun ? " CREATE DROP TRUNCATE " : " ALTER CREATE DROP RENAME TRUNCATE SET ",
               word) &&
        !x->gtid_event.is_void)
        return ddl_take(st, q, err);
    if (!x->gtid_event.is_void && !is_of_rds(q->text) &&
        !strstr("  GRANT REVOKE FLUSH ANALYZE OPTIMIZE REPAIR INSTALL UNINSTALL RELEASE ", word)) {
        /* An XA transaction takes effect only at its commit, which a snapshot may precede. */
        x->is_doubtful |= x->spool != NULL;
        TU_TRY(reach_fault_tables(st, q, word, err));
    }
    if (!x->is_begun)
        transaction_end(st);
    return TU_OK;
}
