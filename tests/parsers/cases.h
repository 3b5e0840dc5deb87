/* Runs tables of cases through the built parser plugins. */
#ifndef PARSERS_CASES_H
#define PARSERS_CASES_H

#include "parsers/receiver.h"
#include "support/test.h"

typedef struct parser_case {
    const char *sql;
    const char *outcome; /* the lines of receiver.h, then any error */
} parser_case;

const tu_plugin *parser_of(const char *dialect);
/* Parses text that must be good. */
void parse_into(receiver *to, const char *dialect, const char *sql);
/* `known` is parsed in a call of its own, so only its shapes carry over. */
const char *outcome_of(const char *dialect, const char *known, const char *sql);
void expect_outcomes(const char *dialect, const char *known, const parser_case *cases,
                     size_t count);
#define EXPECT_OUTCOMES(dialect, known, cases)                                                     \
    expect_outcomes(dialect, known, cases, TU_COUNT(cases))

/* A column of type `from` is given type `to`. */
typedef struct retype_case {
    const char *from, *to;
    bool keeps_values;
} retype_case;

/* `verb` stands between ALTER TABLE t and the new type of column c. */
void expect_retypes(const char *dialect, const char *verb, const retype_case *cases, size_t count);
/* Each case is the definition of an added column. Its outcome is the fill, NULL or VALUES. */
void expect_fills(const char *dialect, const char *lead, const parser_case *cases, size_t count);

int run_postgres_tests(void);
int run_mysql_tests(void);

#endif
