#include "parsers/cases.h"

#include <stdio.h>

#include "loader/loader.h"

const tu_plugin *parser_of(const char *dialect)
{
    static loader *l;
    const plugin *found;
    tu_error err;
    l = l ? l : loader_new((const char *[]){built("plugins/.libs")}, 1);
    if (loader_get(l, TU_PLUGIN_PARSER, dialect, &found, &err) != TU_OK)
        test_fail("%s", err.message);
    return &found->about;
}

void parse_into(receiver *to, const char *dialect, const char *sql)
{
    tu_error err;
    if (receiver_parse(to, parser_of(dialect), sql, strlen(sql), &err) != TU_OK)
        test_fail("%s, in:\n%.2000s", err.message, sql);
}

const char *outcome_of(const char *dialect, const char *known, const char *sql)
{
    receiver to;
    tu_error err;
    receiver_init(&to);
    parse_into(&to, dialect, known);
    to.changes.size = 0;
    if (receiver_parse(&to, parser_of(dialect), sql, strlen(sql), &err) != TU_OK)
        tu_buffer_printf(&to.changes, "%s%s", to.changes.size ? "\n" : "", err.message);
    const char *outcome = textf("%s%s", tu_buffer_text(&to.warnings), tu_buffer_text(&to.changes));
    receiver_free(&to);
    return outcome;
}

static int is_wrong(const char *sql, const char *outcome, const char *expected)
{
    if (strcmp(outcome, expected) == 0)
        return 0;
    fprintf(stderr, "%s\n  gave:     %s\n  expected: %s\n", sql, outcome, expected);
    return 1;
}

void expect_outcomes(const char *dialect, const char *known, const parser_case *cases, size_t count)
{
    int wrong = 0;
    for (size_t i = 0; i < count; i++)
        wrong += is_wrong(cases[i].sql, outcome_of(dialect, known, cases[i].sql), cases[i].outcome);
    assert_int_equal(wrong, 0);
}

void expect_retypes(const char *dialect, const char *verb, const retype_case *cases, size_t count)
{
    int wrong = 0;
    for (size_t i = 0; i < count; i++) {
        const char *outcome = outcome_of(dialect, textf("CREATE TABLE t (c %s)", cases[i].from),
                                         textf("ALTER TABLE t %s %s", verb, cases[i].to));
        expect_no_text(outcome, "line 1");
        wrong += is_wrong(textf("%s to %s", cases[i].from, cases[i].to),
                          strstr(outcome, ") VALUES") ? "VALUES" : "kept",
                          cases[i].keeps_values ? "kept" : "VALUES");
    }
    assert_int_equal(wrong, 0);
}

void expect_fills(const char *dialect, const char *lead, const parser_case *cases, size_t count)
{
    int wrong = 0;
    for (size_t i = 0; i < count; i++) {
        receiver to;
        receiver_init(&to);
        parse_into(&to, dialect,
                   textf("%s CREATE TABLE t (a int); ALTER TABLE t ADD c %s", lead, cases[i].sql));
        const char *fill = to.shapes[0]->columns[1]->fill;
        if (strstr(tu_buffer_text(&to.changes), ") VALUES"))
            fill = "VALUES";
        wrong += is_wrong(cases[i].sql, fill ? fill : "NULL", cases[i].outcome);
        receiver_free(&to);
    }
    assert_int_equal(wrong, 0);
}
