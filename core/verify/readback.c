/* The second comparison of the tables that were repaired. A sink may take a write and still not
 * hold its values, through a trigger or a type that changes them. */
#include "verify/verification.h"

#include <stdlib.h>

/* `again` is the report of the second comparison, or NULL if `why` has prevented one. */
static void conclude(subject *s, const json_t *again, const char *why)
{
    const char *status = json_get_text(again, "status");
    tu_error err = {0};
    if (tu_text_equal(status, "pass")) {
        report_status(s, "repaired", NULL);
    } else if (tu_text_equal(status, "fail")) {
        tu_error_fill(&err, TU_E_FAILED, "it was repaired, but still differs when it is read back");
        tu_error_advise(&err, "Look for a trigger, a rule, a column type or another writer that "
                              "changes the target's rows in the sink.");
        report_status(s, "fail", &err);
        if (json_object_get(again, "differences"))
            json_object_set(s->report, "differences", json_object_get(again, "differences"));
    } else {
        why = json_get_text(again, "reason") ? json_get_text(again, "reason") : why;
        tu_error_fill(&err, TU_E_FAILED, "it was repaired, but could not be read back: %s", why);
        tu_error_advise(&err, "Verify it again.");
        report_status(s, "error", &err);
    }
}

/* Nothing writes to the sink while the pipeline is stopped, so the same snapshot serves. */
static void compare_at_same_point(verification *v, subject *s)
{
    json_t *first = s->report;
    s->report = json_object();
    s->decided = false;
    subject_compare(v, s);
    json_t *again = s->report;
    s->report = first;
    conclude(s, again, "no verifier has compared it");
    json_decref(again);
}

/* The report of the run stays that of its first point in time. */
static void compare_at_new_point(verification *v, const json_t *tables)
{
    subject **first = v->subjects;
    size_t count = v->count;
    json_t *report = v->report;
    char *position = v->position;
    tu_error err = {0};
    v->subjects = NULL;
    v->count = 0;
    v->report = json_object();
    v->position = NULL;
    v->tables = tables;
    pool_close(v);
    pool_open(v);
    point_forget(v);

    tu_status st = point_reach(v, &err);
    if (st == TU_OK)
        subjects_compare(v);
    for (size_t i = 0; i < count; i++) {
        if (!first[i]->rewritten)
            continue;
        const subject *again = st == TU_OK ? subject_find(v, first[i]) : NULL;
        conclude(first[i], again ? again->report : NULL,
                 st == TU_OK ? "it was not compared again" : err.message);
        first[i]->interrupted = again ? again->interrupted : round_is_interrupted(v, st);
    }

    point_release(v);
    subjects_free(v);
    json_decref(v->report);
    free(v->position);
    v->subjects = first;
    v->count = count;
    v->report = report;
    v->position = position;
    v->tables = v->request->tables;
}

void subjects_read_back(verification *v)
{
    json_t *tables = json_array();
    v->repairs = false;
    for (size_t i = 0; i < v->count; i++) {
        subject *s = v->subjects[i];
        if (s->rewritten && v->request->running)
            json_array_append_new(tables, json_text(s->table_name));
        else if (s->rewritten)
            compare_at_same_point(v, s);
    }
    if (json_array_size(tables))
        compare_at_new_point(v, tables);
    json_decref(tables);
}
