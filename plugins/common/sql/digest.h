/* The query that computes a tu_digest inside a server. A plugin supplies its dialect's templates
 * and one expression for each column. The result is one row: the row count, then the
 * TU_DIGEST_WORDS words. */
#ifndef COMMON_SQL_DIGEST_H
#define COMMON_SQL_DIGEST_H

#include <trueup/trueup.h>

/* All texts but the separators are printf formats. */
typedef struct digest_dialect {
    /* The whole queries, from %1$s, the words; %2$s, the FROM and WHERE clauses; and for MD5 %3$s,
     * the columns' canonical forms. The MD5 query hashes each row once, under the name that
     * `word_sum` uses. */
    const char *md5_query, *maxima_query;
    const char *first_separator, *separator; /* before the first form, and between two */
    const char *word_sum; /* sums the 32-bit word that starts at the hash's character %d */
    int word_size;        /* characters: 8 if the hash is in hex, 4 if it is binary */
    const char *maximum; /* the word for a column's expression %s; INT64_MIN if there is no value */
} digest_dialect;

/* `columns` are canonical forms for TU_DIGEST_MD5, and arguments of `maximum` for TU_DIGEST_MAXIMA.
 */
const char *digest_query(tu_arena *arena, const digest_dialect *dialect, tu_digest_kind kind,
                         const char *const *columns, size_t count, const char *from);

/* Whether the canonical form of the type's values is LENGTH:TEXT. */
static inline bool digest_is_textual(tu_type type)
{
    return type.id == TU_TEXT || type.id == TU_JSON || type.id == TU_TIME;
}

#endif
