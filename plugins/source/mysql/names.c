/* How the server compares names. Its case-folding table is older than any library's, and differs
 * between versions, so the table is read from the server. */
#include "source/mysql/catalog.h"

#include <stdlib.h>

/* Names hold only characters of the basic plane. */
enum { FIRST_LETTER = 0x80, FIRST_SURROGATE = 0xD800, PAST_SURROGATES = 0xE000, PLANE = 0x10000 };

static uint32_t next_character(uint32_t c)
{
    return c + 1 == FIRST_SURROGATE ? PAST_SURROGATES : c + 1;
}

static tu_status ask_letters(source *s, tu_error *err)
{
    my_link *l = &s->control;
    tu_buffer text = {0};
    for (uint32_t c = FIRST_LETTER; c < PLANE; c = next_character(c))
        tu_buffer_add_code_point(&text, c);
    tu_status st = link_one(
        l, err, "SELECT CAST(CONVERT(LOWER(_utf8mb3'%s' COLLATE %s) USING ucs2) AS BINARY)",
        tu_buffer_text(&text),
        l->server.is_mariadb && l->server.version >= 110500 ? "utf8mb3_general1400_as_ci"
                                                            : "utf8mb3_general_ci");
    cursor lowered = st == TU_OK && l->row[0]
                         ? cursor_over(l->row[0], mysql_fetch_lengths(l->result)[0])
                         : cursor_of("");
    text.size = 0;
    for (uint32_t c = FIRST_LETTER; c < PLANE && !lowered.failed; c = next_character(c)) {
        uint32_t lower = (uint32_t)cursor_be(&lowered, 2);
        if (lower == c)
            continue;
        tu_buffer_add_char(&text, ' ');
        tu_buffer_add_code_point(&text, c);
        tu_buffer_add_code_point(&text, lower);
    }
    if (st == TU_OK && lowered.failed)
        st = tu_error_set(err, TU_E_FAILED, "the server does not say how it compares names");
    if (st == TU_OK)
        s->letters = tu_arena_strdup(s->arena, tu_buffer_text(&text));
    tu_buffer_free(&text);
    return st;
}

/* lower_case_table_names = 2 keeps the case in which a database was created. */
static tu_status spell_home(source *s, tu_error *err)
{
    my_link *l = &s->control;
    TU_TRY(link_run(l, err, "SELECT SCHEMA_NAME FROM information_schema.SCHEMATA"));
    char *home = tu_name_fold(s->rules.home, s->letters);
    s->rules.home = tu_arena_strdup(s->arena, home);
    while (link_next(l)) {
        char *other = tu_name_fold(link_text(l, 0), s->letters);
        if (strcmp(other, home) == 0)
            s->rules.home = tu_arena_strdup(s->arena, link_text(l, 0));
        free(other);
    }
    free(home);
    return TU_OK;
}

tu_status names_learn(source *s, tu_error *err)
{
    if (s->table_letters || s->control.server.name_case == NAMES_EXACT)
        return TU_OK;
    TU_TRY(ask_letters(s, err));
    TU_TRY(spell_home(s, err));
    s->table_letters = s->letters;
    return TU_OK;
}

tu_status source_name_rules(void *handle, char **tables, char **columns, tu_error *err)
{
    source *s = handle;
    TU_TRY(source_connect(s, err));
    if (!s->letters)
        TU_TRY(ask_letters(s, err));
    *tables = tu_strdup(s->table_letters);
    *columns = tu_strdup(s->letters);
    return TU_OK;
}
