/* What all plugins share: the cursor, SQL quoting, JSON strings and spill files. */
#include "support/test.h"

#include "common/bytes/cursor.h"
#include "common/bytes/spill.h"
#include "common/sql/quote.h"

#include <errno.h>

static void each_dialect_quotes_what_could_end_its_text(void **state)
{
    static const char text[] = "a'\"`\\\n\t\0é";
    static const struct {
        const sql_quoting *quoting;
        const char *quoted;
        size_t size;
    } cases[] = {
#define CASE(quoting, quoted) {&(quoting), quoted, sizeof(quoted) - 1}
        CASE(sql_postgres_name, "\"a'\"\"`\\\n\t\0é\""),
        CASE(sql_postgres_string, "'a''\"`\\\n\t\0é'"),
        CASE(sql_mysql_name, "`a'\"``\\\n\t\0é`"),
        CASE(sql_mysql_string, "'a''\"`\\\\\n\t\\0é'"),
        CASE(sql_clickhouse_name, "`a'\"\\`\\\\\\x0a\\x09\\x00é`"),
        CASE(sql_clickhouse_string, "'a\\'\"`\\\\\\x0a\\x09\\x00é'"),
        CASE(sql_bigquery_string, "'a\\'\"`\\\\\\n\t\\x00é'"),
        CASE(sql_doris_string, "'a\\'\"`\\\\\\n\t\\0é'"),
    };
    (void)state;
    for (size_t i = 0; i < TU_COUNT(cases); i++) {
        tu_buffer sql = {0};
        sql_add_quoted(&sql, cases[i].quoting, text, sizeof text - 1);
        if (sql.size != cases[i].size || memcmp(sql.data, cases[i].quoted, sql.size) != 0)
            fail_msg("case %zu gave %s", i, tu_buffer_text(&sql));
        tu_buffer_free(&sql);
    }
}

static void json_strings_match_their_model(void **state)
{
    static const struct {
        json_style style;
        const char *text, *json;
    } cases[] = {
        {JSON_AS_MYSQL, "", "\"\""},
        {JSON_AS_MYSQL, "a\"\\\b\x1f/é🙂z", "\"a\\\"\\\\\\b\\u001f/é🙂z\""},
        {JSON_AS_JACKSON, "a\"\\\b\x1f/é🙂", "\"a\\\"\\\\\\b\\u001F/é\\uD83D\\uDE42\""},
        {JSON_AS_JACKSON, "\xF0\x9F", "\"\\u00F0\x9F\""},
    };
    (void)state;
    for (size_t i = 0; i < TU_COUNT(cases); i++) {
        tu_buffer out = {0};
        add_json_string(&out, cases[i].style, cases[i].text, strlen(cases[i].text));
        assert_string_equal(tu_buffer_text(&out), cases[i].json);
        tu_buffer_free(&out);
    }
}

static void a_cursor_reads_numbers_and_never_past_its_end(void **state)
{
    cursor c = cursor_of("\x01\x02\x01\x02\xFE\xFF\xAC\x02\x07");
    (void)state;
    assert_int_equal(cursor_be16(&c), 0x0102);
    assert_int_equal(cursor_le(&c, 2), 0x0201);
    assert_int_equal(cursor_le_signed(&c, 2), -2);
    assert_int_equal(cursor_varint(&c), 300);
    cursor last = c;
    assert_int_equal(cursor_u8(&c), 7);
    assert_true(cursor_is_done(&c));

    c = last;
    assert_int_equal(cursor_be32(&c), 0);
    assert_true(c.failed && !cursor_left(&c) && !cursor_is_done(&c));
    c = last;
    assert_true(cursor_take(&c, UINT64_MAX).failed);
    c = last;
    assert_string_equal(cursor_c_string(&c), "");
    assert_true(c.failed);
    c = cursor_of("\x80");
    assert_int_equal(cursor_varint(&c), 0);
    assert_true(c.failed);
}

static void a_decimal_beyond_its_limit_is_refused(void **state)
{
    uint64_t value;
    cursor c = cursor_of("18446744073709551615:18446744073709551616");
    (void)state;
    assert_true(cursor_decimal(&c, UINT64_MAX, &value) && value == UINT64_MAX);
    assert_false(cursor_decimal(&c, UINT64_MAX, &value));
    assert_false(cursor_accept(&c, ":2"));
    assert_true(cursor_accept(&c, ":"));
    cursor same = c;
    assert_false(cursor_decimal(&c, UINT64_MAX, &value));
    assert_false(cursor_decimal(&same, 17, &value));
}

static void a_spill_loses_nothing_when_it_cannot_write(void **state)
{
    spill file = {0};
    tu_buffer bytes = {0};
    char back[7] = "";
    (void)state;
    tu_buffer_add_text(&bytes, "abcdef");
    assert_false(spill_write(&file, scratch("missing"), &bytes));
    assert_int_equal(errno, ENOENT);
    assert_true(spill_write(&file, scratch("."), &bytes));
    file.size = 4;
    tu_buffer_add_text(&bytes, "XY");
    assert_true(spill_write(&file, scratch("."), &bytes));
    assert_true(spill_read(&file, 0, back, 6));
    assert_string_equal(back, "abcdXY");
    assert_false(spill_read(&file, 4, back, 3));
    spill_close(&file);
    tu_buffer_free(&bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_dialect_quotes_what_could_end_its_text),
        cmocka_unit_test(json_strings_match_their_model),
        cmocka_unit_test(a_cursor_reads_numbers_and_never_past_its_end),
        cmocka_unit_test(a_decimal_beyond_its_limit_is_refused),
        cmocka_unit_test(a_spill_loses_nothing_when_it_cannot_write),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
