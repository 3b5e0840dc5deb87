#include "catalog/internal.h"

#include <stdlib.h>

#define SUMMARY_KEY "verification"
#define RESULT_PREFIX "verified/"
/* Failures that a summary counts without a result for each table, as those of release 1.0 do. */
#define UNNAMED "unnamed_failures"

/* From the best to the worst. */
static const char *const statuses[] = {"pass", "repaired", "error", "fail"};
enum { FIRST_FAILURE = 2 };

static size_t rank_of(const json_t *result)
{
    size_t rank = TU_COUNT(statuses) - 1;
    while (rank && !tu_text_equal(statuses[rank], json_get_text(result, "status")))
        rank--;
    return rank;
}

bool verified_is_failure(const json_t *result)
{
    return rank_of(result) >= FIRST_FAILURE;
}

void verified_clear(catalog *cat)
{
    verified *v = &cat->verified;
    json_decref(v->results);
    free(v->summary);
    *v = (verified){0};
}

/* A damaged result only costs its table the result, so it is no reason to fail. */
static json_t *saved_results(catalog *cat)
{
    json_t *results;
    tu_error err = {0};
    if (state_get_all(cat->cx->state, RESULT_PREFIX, &results, &err) != TU_OK)
        log_error(TU_LOG_DEBUG, "cannot read the verification results", &err);
    return results;
}

static void take_from_state(catalog *cat)
{
    if (cat->verified.results)
        return;
    cat->verified.results = saved_results(cat);
    cat->verified.summary = state_get(cat->cx->state, SUMMARY_KEY);
}

void verified_save(catalog *cat)
{
    const char *name;
    json_t *result, *saved = saved_results(cat);
    take_from_state(cat);
    json_object_foreach (saved, name, result)
        if (!json_object_get(cat->verified.results, name))
            state_put_json(cat->cx->state, RESULT_PREFIX, name, NULL);
    json_object_foreach (cat->verified.results, name, result)
        state_put_json(cat->cx->state, RESULT_PREFIX, name, json_incref(result));
    if (cat->verified.summary)
        state_put(cat->cx->state, SUMMARY_KEY, cat->verified.summary);
    json_decref(saved);
}

/* A table with several targets has an entry for each, and the worst one counts. */
static json_t *results_of(const json_t *report)
{
    size_t i;
    const json_t *entry;
    json_t *results = json_object();
    json_array_foreach (json_object_get(report, "tables"), i, entry) {
        const char *name = json_get_text(entry, "table");
        if (rank_of(entry) >= rank_of(json_object_get(results, name)))
            json_object_set_new(results, name,
                                json_pack("{s:s,s:s,s:s}", "status", json_get_text(entry, "status"),
                                          "id", json_get_text(report, "id"), "time",
                                          json_get_text(report, "time")));
    }
    return results;
}

static int64_t count_unnamed(const verified *v)
{
    json_t *last = v->summary ? json_loads(v->summary, 0, NULL) : NULL;
    int64_t count = json_object_get(last, UNNAMED)
                        ? json_get_int(last, UNNAMED)
                        : json_get_int(last, "fail") + json_get_int(last, "error");
    json_decref(last);
    return count;
}

void verified_record(catalog *cat, const json_t *report, const json_t *summary, bool covers_all)
{
    verified *v = &cat->verified;
    const char *name;
    json_t *result, *fresh = results_of(report), *kept = json_deep_copy(summary);
    take_from_state(cat);
    json_set_int(kept, UNNAMED, covers_all ? 0 : (uint64_t)count_unnamed(v));
    free(v->summary);
    v->summary = json_dumps(kept, JSON_COMPACT);
    json_object_foreach (fresh, name, result) {
        /* A table that could not be compared still has the differences that were found before. */
        const char *earlier = json_get_text(json_object_get(v->results, name), "status");
        if (!tu_text_equal(json_get_text(result, "status"), "error") ||
            !tu_text_equal(earlier, "fail"))
            json_object_set(v->results, name, result);
    }
    json_object_foreach (v->results, name, result)
        if (!covers_all || catalog_find_live(cat, name))
            json_object_set(fresh, name, result);
    json_decref(v->results);
    v->results = fresh;
    json_decref(kept);
}

void verified_move(catalog *cat, const char *name, const char *new_name)
{
    take_from_state(cat);
    json_t *result = json_object_get(cat->verified.results, name);
    if (!result)
        return;
    if (new_name) {
        json_object_set(cat->verified.results, new_name, result);
        state_put_json(cat->cx->state, RESULT_PREFIX, new_name, json_incref(result));
    }
    state_put_json(cat->cx->state, RESULT_PREFIX, name, NULL);
    json_object_del(cat->verified.results, name);
}

/* Replaces the counts of the last run with those of all tables' latest results. */
static void sum_up(json_t *summary, json_t *results)
{
    const char *name;
    json_t *result;
    uint64_t counts[TU_COUNT(statuses)] = {0};
    counts[TU_COUNT(statuses) - 1] = (uint64_t)json_get_int(summary, UNNAMED);
    json_object_foreach (results, name, result)
        counts[rank_of(result)]++;
    for (size_t i = 0; i < TU_COUNT(statuses); i++)
        json_set_int(summary, statuses[i], counts[i]);
    json_set_bool(summary, "ok",
                  !json_get_int(summary, "fail") && !json_get_int(summary, "error") &&
                      !json_object_get(summary, "problem"));
    json_object_del(summary, UNNAMED);
}

void verified_describe(catalog *cat, json_t *status)
{
    const verified *v = &cat->verified;
    json_t *results = v->results ? json_incref(v->results) : saved_results(cat), *entry;
    char *text = v->results ? tu_strdup(v->summary) : state_get(cat->cx->state, SUMMARY_KEY);
    json_t *summary = text ? json_loads(text, 0, NULL) : NULL;
    size_t i, unverified = 0;
    json_array_foreach (json_object_get(status, "tables"), i, entry) {
        const json_t *result = json_object_get(results, json_get_text(entry, "table"));
        json_object_set_new(entry, "verification", result ? json_deep_copy(result) : json_null());
        unverified += !result;
    }
    if (json_object_get(summary, UNNAMED)) {
        sum_up(summary, results);
        json_set_int(summary, "unverified", unverified);
    }
    json_object_set_new(status, "verification", summary ? summary : json_null());
    json_decref(results);
    free(text);
}
