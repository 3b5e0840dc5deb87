/* What an error means. Doris has no error codes, only text, and its messages hold the user's names
 * too. So quoted text is left out, and each phrase has several words, of which a name without
 * quotes can be only one. */
#include "sink/doris/sink.h"

#include <ctype.h>

/* In the form that normalize_message gives. */
static const struct {
    cause cause;
    const char *phrase;
} phrases[] = {
    {CAUSE_BUSY, "rejected from sql submitter"},
    {CAUSE_MISSING, "unknown table ?"},
    {CAUSE_MISSING, "unknown table ,"},
    {CAUSE_MISSING, "unknown database ?"},
    {CAUSE_MISSING, "unknown database ,"},
    {CAUSE_MISSING, "table not found"},
    {CAUSE_MISSING, "table ? does not exist"},
    {CAUSE_MISSING, "table ? doesn't exist"},
    {CAUSE_MISSING, "database ? does not exist"},
    {CAUSE_LOGIN, "access denied for"},
    {CAUSE_LOGIN, "access denied ;"},
    {CAUSE_LOGIN, "command denied to user"},
    {CAUSE_LOGIN, "no valid basic authorization"},
    {CAUSE_GROUP, "is not registered in the system"},
    {CAUSE_PROPERTY, "unknown properties :"},
    {CAUSE_BACKENDS, "replication num should be less"},
    {CAUSE_BACKENDS, "failed to find enough backend"},
    {CAUSE_QUORUM, "failed to check min load replica num"},

    /* The table's rows. */
    {CAUSE_TABLE, "too many filtered rows"},
    {CAUSE_TABLE, "encountered unqualified data"},
    {CAUSE_TABLE, "has filtered data in strict mode"},
    {CAUSE_TABLE, "no partition for this tuple"},
    {CAUSE_TABLE, "table with empty partition"},
    /* The table's schema. */
    {CAUSE_TABLE, "unknown column ?"},
    {CAUSE_TABLE, "column has no default value"},
    {CAUSE_TABLE, "need to specify the sequence column"},
    {CAUSE_TABLE, "only unique table could be updated"},
    {CAUSE_TABLE, "only value columns of unique table"},
    /* A statement on the table that can never be run. */
    {CAUSE_TABLE, "syntax error in line"},
    {CAUSE_TABLE, "mismatched input ?"},
    {CAUSE_TABLE, "no viable alternative at input"},
    {CAUSE_TABLE, "incorrect table name"},
    {CAUSE_TABLE, "incorrect column name"},
    {CAUSE_TABLE, "duplicate column name"},
    {CAUSE_TABLE, "table name length exceeds limit"},
    {CAUSE_TABLE, "exceed the maximal row size"},
    {CAUSE_TABLE, "invalid default value"},
    {CAUSE_TABLE, "default value is too long"},
    {CAUSE_TABLE, "can not change"},
    {CAUSE_TABLE, "can not modify"},
    {CAUSE_TABLE, "can not alter sequence column"},
    {CAUSE_TABLE, "can not drop key column"},
    {CAUSE_TABLE, "can not drop sequence"},
    {CAUSE_TABLE, "column ? cannot be dropped"},
    {CAUSE_TABLE, "shorten type length is prohibited"},
    {CAUSE_TABLE, "user cancelled"},
};

static bool is_in_word(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '-' || (c & 0x80);
}

/* Where the quoted text that begins at `at` ends, or NULL if none begins there. */
static const char *closing_quote(const char *message, const char *at)
{
    if (*at == '\'' && at > message && at[-1] == ']')
        return NULL;
    return strchr("'\"`[", *at) ? strchr(at + 1, *at == '[' ? ']' : *at) : NULL;
}

/* In lower case, with a space on both sides of each word and sign, and ? for quoted text. */
static void normalize_message(tu_buffer *out, const char *message)
{
    tu_buffer_add_char(out, ' ');
    for (const char *at = message; *at; at++) {
        const char *end = closing_quote(message, at);
        if (isspace((unsigned char)*at))
            continue;
        if (end) {
            tu_buffer_add_char(out, '?');
            at = end;
        } else {
            tu_buffer_add_char(out, (char)tolower((unsigned char)*at));
            while (is_in_word(*at) && (is_in_word(at[1]) || (at[1] == '\'' && at[2] == 't'))) {
                size_t size = at[1] == '\'' ? 2 : 1;
                while (size--)
                    tu_buffer_add_char(out, (char)tolower((unsigned char)*++at));
            }
        }
        tu_buffer_add_char(out, ' ');
    }
}

/* The first phrase counts, since a message may go on to repeat the statement. */
cause cause_of(const char *message)
{
    tu_buffer words = {0}, phrase = {0};
    const char *first = NULL;
    cause found = CAUSE_UNKNOWN;
    normalize_message(&words, message);
    for (size_t i = 0; i < TU_COUNT(phrases); i++) {
        phrase.size = 0;
        tu_buffer_printf(&phrase, " %s ", phrases[i].phrase);
        const char *at = strstr(tu_buffer_text(&words), tu_buffer_text(&phrase));
        if (at && (!first || at < first)) {
            first = at;
            found = phrases[i].cause;
        }
    }
    tu_buffer_free(&words);
    tu_buffer_free(&phrase);
    return found;
}

tu_status refusal(sink *s, const char *message, long status, tu_error *err)
{
    static const struct {
        tu_status status;
        const char *hint;
    } outcomes[] = {
        [CAUSE_UNKNOWN] = {TU_E_RETRY, ""},
        [CAUSE_BUSY] = {TU_E_RETRY,
                        "Other clients keep the frontend's threads for statements busy. "
                        "Raise its http_sql_submitter_max_worker_threads."},
        [CAUSE_MISSING] = {TU_E_TABLE, ""},
        [CAUSE_TABLE] = {TU_E_TABLE, ""},
        [CAUSE_LOGIN] =
            {TU_E_FAILED,
             "Check \"user\" and \"password\". The frontend logs in to itself for each "
             "statement, so the account must be for '%', or exist for 127.0.0.1 too. It "
             "needs SELECT, LOAD, ALTER, CREATE and DROP on the database, and with "
             "enable_all_http_auth also ADMIN."},
        [CAUSE_GROUP] = {TU_E_FAILED,
                         "Loads run in \"compute_group\", and statements in the user's "
                         "default_compute_group. Check both."},
        [CAUSE_PROPERTY] = {TU_E_FAILED, "Check \"table_properties\"."},
        [CAUSE_BACKENDS] = {TU_E_RETRY,
                            "A new table needs a live backend for each replica. With fewer than "
                            "three backends in all, set replication_num under \"table_properties\" "
                            "to their number."},
        [CAUSE_QUORUM] = {TU_E_FAILED, "Check \"table_properties\"."},
    };
    bool is_denied = status == 401 || status == 403;
    if (!message && !is_denied) {
        bool passes = status == 200 || status == 408 || status == 429 || status >= 500;
        tu_error_fill(err, passes ? TU_E_RETRY : TU_E_FAILED,
                      "a response with HTTP status %ld is not from Doris", status);
        return tu_error_hint(
            err,
            passes ? "" : "\"url\" must lead to a frontend's http_port, which is 8030 by default.");
    }
    s->cause = is_denied ? CAUSE_LOGIN : cause_of(message);
    tu_error_fill(err, outcomes[s->cause].status, "Doris: %s",
                  message ? message : "the login is refused");
    return tu_error_hint(err, "%s", outcomes[s->cause].hint);
}
