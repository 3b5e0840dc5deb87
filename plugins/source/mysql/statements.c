/* Classifies the statements in the binlog: DDL, those that touch no table, and statement-based
 * DML. */
#include "source/mysql/stream.h"

#include <ctype.h>
#include <inttypes.h>

enum { WORD_MAX = 16 };

static bool skip_past(cursor *b, const char *ending)
{
    const uint8_t *found = memmem(b->at, cursor_left(b), ending, strlen(ending));
    b->at = found ? found + strlen(ending) : b->end;
    return true;
}

/* In capitals, between spaces. The contents of a versioned comment count, since they are
 * executed. */
static void read_first_word(cursor b, char *word)
{
    while (cursor_left(&b) && !isalpha(*b.at)) {
        if (cursor_accept(&b, "/*!") || cursor_accept(&b, "/*M!"))
            continue;
        if (cursor_accept(&b, "/*"))
            skip_past(&b, "*/");
        else if (cursor_accept(&b, "--") || cursor_accept(&b, "#"))
            skip_past(&b, "\n");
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
        skip_past(&text, " FOR ");
    return cursor_accept(&text, "INSERT INTO mysql.rds_") ||
           cursor_accept(&text, "DELETE FROM mysql.rds_") ||
           cursor_accept(&text, "UPDATE mysql.rds_");
}

tu_status statement_take(stream *st, const query *q, tu_error *err)
{
    transaction *x = &st->transaction;
    const position *place = dump_place(st->dump);
    char word[WORD_MAX];
    read_first_word(q->text, word);
    /* MySQL logs no BEGIN before the rows of CREATE TABLE … SELECT. */
    x->is_begun |= strcmp(word, " CREATE ") == 0 && cursor_left(&q->text) > 18 &&
                   memcmp(q->text.end - 18, " START TRANSACTION", 18) == 0;
    if (strstr(x->is_begun ? " CREATE DROP TRUNCATE " : " ALTER CREATE DROP RENAME TRUNCATE SET ",
               word) &&
        !x->gtid_event.is_void)
        return ddl_take(st, q, err);
    if (!x->gtid_event.is_void && !is_of_rds(q->text) &&
        !strstr("  GRANT REVOKE FLUSH ANALYZE OPTIMIZE REPAIR INSTALL UNINSTALL RELEASE ", word)) {
        tu_error_fill(err, TU_E_FAILED,
                      "the%sthat ends at %s:%" PRIu64 " was logged as a statement, by a client "
                      "whose binlog_format is not ROW",
                      word, place->file, place->offset);
        x->is_doubtful = true;
        TU_TRY(transaction_refuse(st, err));
    }
    if (!x->is_begun)
        transaction_end(st);
    return TU_OK;
}
