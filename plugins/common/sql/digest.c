#include "common/sql/digest.h"

#include "common/bytes/text.h"

const char *digest_query(tu_arena *arena, const digest_dialect *dialect, tu_digest_kind kind,
                         const char *const *columns, size_t count, const char *from)
{
    tu_buffer words = {0}, forms = {0};
    for (size_t i = 0; i < TU_DIGEST_WORDS; i++) {
        tu_buffer_add_text(&words, i ? ", " : "");
        if (kind == TU_DIGEST_MD5)
            tu_buffer_printf(&words, dialect->word_sum, dialect->word_size * (int)i + 1);
        else if (i < count)
            tu_buffer_printf(&words, dialect->maximum, columns[i]);
        else
            tu_buffer_add_text(&words, "'-9223372036854775808'");
    }
    if (kind != TU_DIGEST_MD5)
        return tu_arena_format(arena, dialect->maxima_query, keep_text(arena, &words), from);
    for (size_t i = 0; i < count; i++)
        tu_buffer_printf(&forms, "%s%s", i ? dialect->separator : dialect->first_separator,
                         columns[i]);
    return tu_arena_format(arena, dialect->md5_query, keep_text(arena, &words), from,
                           keep_text(arena, &forms));
}
