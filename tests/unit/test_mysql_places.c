/* The MySQL source's URLs, sets of GTIDs and positions. */
#include "source/mysql/position.h"
#include "source/mysql/url.h"
#include "support/test.h"

#define UUID "3e11fa47-71ca-11e1-9e33-c80aa9429562"

static void a_url_is_taken_apart(void **state)
{
    static const char *const cases[][2] = {
        {"mariadb://a%40b:p%2F:w@[::1]:3307/my%20db", "a@b|p/:w|::1|3307|my db"},
        {"mysql://u@db", "u|(none)|db|3306|"},
        {"mysql://u;v:1% +;é@my_db.1/ü..", "u;v|1% +;é|my_db.1|3306|ü.."},
        {"mysql://u:@[fe80::1%25eth0]/", "u||fe80::1%eth0|3306|"},
        {"mysql://u#1:p#w@h/d#2", "u#1|p#w|h|3306|d#2"},
        {"mysql://u:12#w@h:7/d", "u|12#w|h|7|d"},
        {"mysql://u@server:p@w@h/d", "u@server|p@w|h|3306|d"},
        {"mysql://u:p%09%0A%23%2540@h/a/../b", "u|p\t\n#%40|h|3306|a/../b"},
        {"mysql://u@h/d@2", "u|(none)|h|3306|d@2"}};
    tu_arena *arena = tu_arena_new();
    (void)state;
    for (size_t i = 0; i < TU_COUNT(cases); i++) {
        url_parts url;
        assert_int_equal(url_parse(arena, cases[i][0], &url, &(tu_error){0}), TU_OK);
        assert_string_equal(textf("%s|%s|%s|%u|%s", url.user,
                                  url.password ? url.password : "(none)", url.host, url.port,
                                  url.database),
                            cases[i][1]);
    }
    tu_arena_free(arena);
}

static void a_wrong_url_is_refused_without_its_password(void **state)
{
    static const char *const wrong[] = {
        "mysql://db/secret",        "mysql://u:secret@/d",           "mysql://u:secret@h:0/d",
        "mysql://u:secret@h:7x/d",  "mysql://u:secret@[h/d",         "mysql://u:secret%00@h/d",
        "mysql://u:secret@h/d?a=b", "mysql://u:secret@h/%00",        "http://u:secret@h/d",
        "mysql://u:secret@h#2/d",   "mysql://:secret@h/d",           "mysql://u:12/secret@h/d",
        "mysql://u:p@secret/x@h/d", "mysql://u@server:12/secret@h/d"};
    tu_arena *arena = tu_arena_new();
    (void)state;
    for (size_t i = 0; i < TU_COUNT(wrong); i++) {
        tu_error err = {0};
        assert_int_equal(url_parse(arena, wrong[i], &(url_parts){0}, &err), TU_E_INVALID);
        expect_no_text(err.message, "secret");
    }
    tu_arena_free(arena);
}

static void expect_members(const gtid_set *set, uint64_t members)
{
    assert_int_equal(gtid_count(set), __builtin_popcountll(members));
    for (uint64_t n = 0; n < 64; n++)
        assert_int_equal(
            gtid_has(set, &(gtid_span){.uuid = {n / 32}, .first = 1 + n % 32, .last = 1 + n % 32}),
            members >> n & 1);
}

static void a_set_has_what_was_added_also_as_text_and_as_bytes(void **state)
{
    uint64_t seed = 9;
    (void)state;
    for (int round = 0; round < 300; round++) {
        gtid_set set = {0}, parsed = {0}, decoded = {0};
        tu_buffer text = {0}, encoded = {0};
        uint64_t members = 0;
        for (int i = 0; i < round % 20; i++) {
            uint64_t n = random_next(&seed) % 64, more = random_next(&seed) % 4;
            more = TU_MIN(more, 31 - n % 32);
            gtid_add(&set, &(gtid_span){
                               .uuid = {n / 32}, .first = 1 + n % 32, .last = 1 + n % 32 + more});
            members |= ((UINT64_C(2) << more) - 1) << n;
        }
        gtid_print(&text, &set);
        gtid_encode(&encoded, &set);
        assert_true(gtid_parse(&parsed, tu_buffer_text(&text), text.size));
        assert_true(gtid_decode(&decoded, cursor_over(encoded.data, encoded.size)));
        gtid_set *all[] = {&set, &parsed, &decoded};
        for (size_t i = 0; i < TU_COUNT(all); i++) {
            expect_members(all[i], members);
            gtid_free(all[i]);
        }
        tu_buffer_free(&text);
        tu_buffer_free(&encoded);
    }
}

static void positions_are_ordered_by_file_on_one_server_and_else_by_gtid(void **state)
{
    static const char *const rising[][2] = {
        {"binlog.000009:900", "binlog.000010:4"},
        {"binlog.999999:900", "binlog.1000000:4"},
        {"a log.000001:4294967295", "a log.000001:4294967296"},
        {"binlog.000001:90", "done=1 binlog.000001:90"},
        {"gtid=0-1-9 server=1 binlog.000007:900", "gtid=0-2-10 server=2 binlog.000001:4"},
        {UUID ":1-5", "gtid=" UUID ":1-5:tag:1 server=b binlog.000001:4"}};
    (void)state;
    for (size_t i = 0; i < TU_COUNT(rising); i++) {
        assert_true(position_compare(rising[i][0], rising[i][1]) < 0);
        assert_true(position_compare(rising[i][1], rising[i][0]) > 0);
    }
    static const char *const wrong[] = {"",           "yesterday",   "binlog.1",
                                        "binlog.1:2", (UUID ":5-1"), "0-1"};
    for (size_t i = 0; i < TU_COUNT(wrong); i++) {
        position p;
        assert_false(position_parse(wrong[i], &p));
        position_free(&p);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_url_is_taken_apart),
        cmocka_unit_test(a_wrong_url_is_refused_without_its_password),
        cmocka_unit_test(a_set_has_what_was_added_also_as_text_and_as_bytes),
        cmocka_unit_test(positions_are_ordered_by_file_on_one_server_and_else_by_gtid)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
