/* The step `golden`: each vector of canonical.tsv becomes a table of one row. With both methods,
 * both sides' checksums must be those of the vector's canonical form. */
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <xxhash.h>

#include "runner/pipeline.h"
#include "runner/side.h"
#include "runner/steps.h"

static const char *client_checksum(const char *canon)
{
    XXH128_hash_t hash = XXH3_128bits(canon, strlen(canon));
    return textf("%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
}

static const char *server_checksum(const char *canon)
{
    const char *md5 = side_query(source, textf("SELECT md5($form$%s$form$)", canon)), *words = "";
    for (size_t i = 0; i < 4; i++)
        words =
            textf("%s%s%lx", words, i ? "-" : "", strtoul(textf("%.8s", md5 + 8 * i), NULL, 16));
    return words;
}

static const char *member(const json_t *entry, const char *name)
{
    const char *text = json_string_value(json_object_get(entry, name));
    return text ? text : "";
}

static void check_method(const char *method, const char *(*checksum)(const char *),
                         const char **forms, size_t count)
{
    pipeline_configure("", textf("verifiers: [{plugin: checksum, method: %s}]", method));
    outcome o = pipeline_command("verify", WORDS("--json"), "");
    json_t *report = json_loads(o.output, 0, NULL), *tables = json_object_get(report, "tables");
    if (json_array_size(tables) != count)
        test_fail("%s%s", o.output, o.errors);
    for (size_t i = 0; i < count; i++) {
        const json_t *entry = json_array_get(tables, i);
        const char *wanted = checksum(forms[i]);
        if (strcmp(member(entry, "method"), method) != 0 ||
            strcmp(member(entry, "source_checksum"), wanted) != 0 ||
            strcmp(member(entry, "sink_checksum"), wanted) != 0)
            test_fail("\"%s\" has the checksum %s by %s, but: %s", forms[i], wanted, method,
                      json_dumps(entry, 0));
    }
    json_decref(report);
}

const char *step_golden(const char *text)
{
    const char **forms = NULL;
    size_t count = 0;
    (void)text;
    side_query(source, "DROP TABLE t");
    for (char *rest = file_read(in_sources("tests/scenarios/canonical.tsv")); rest && *rest;) {
        char *line = strsep(&rest, "\n");
        const char *canon = strsep(&line, "\t"), *type = strsep(&line, "\t");
        if (*canon == '#')
            continue;
        side_query(source, textf("CREATE TABLE g%03zu (v %s); INSERT INTO g%03zu VALUES (%s)",
                                 count, type, count, line));
        TU_PUSH(forms, count, canon);
    }
    assert_int_equal(pipeline_command("run", WORDS("--until-caught-up"), "").status, 0);
    check_method("stream", client_checksum, forms, count);
    check_method("pushdown", server_checksum, forms, count);
    free(forms);
    return textf("%zu vectors\n", count);
}
