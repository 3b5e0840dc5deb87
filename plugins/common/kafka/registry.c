#include "common/kafka/registry.h"

#include <stdlib.h>

/* The registry's own codes. A wrong path is a 404 too, and a read-only registry a 422. */
enum { UNKNOWN_SCHEMA = 40403, INVALID_SCHEMA = 42201, NOT_PERMITTED = 42205 };

typedef struct answer {
    long status;
    json_t *json; /* NULL unless it is JSON */
} answer;

/* The caller frees it. `*at` becomes NULL after the last. */
static char *next_url(const char **at)
{
    const char *start = *at + strspn(*at, " "), *end = strchr(start, ',');
    /* A password may have a comma too. */
    while (end && strncasecmp(end + 1 + strspn(end + 1, " "), "http", strlen("http")) != 0)
        end = strchr(end + 1, ',');
    *at = end ? end + 1 : NULL;
    return tu_format("%.*s", (int)(end ? (size_t)(end - start) : strlen(start)), start);
}

tu_status registry_validate(const kafka_server *server, tu_error *err)
{
    const tu_node *headers = server->registry_headers;
    for (const char *at = server->registry.url; at;) {
        bool is_first = at == server->registry.url;
        char *url = next_url(&at);
        bool is_good = http_check_url(url, err) == TU_OK,
             is_shared = (at || !is_first) && strchr(url, '@');
        free(url);
        if (!is_good)
            return tu_error_set(err, TU_E_INVALID, "\"registry_url\" is not an HTTP URL");
        if (is_shared)
            return tu_error_set(err, TU_E_INVALID,
                                "with several addresses in \"registry_url\", the login goes under "
                                "\"registry_user\" and \"registry_password\"");
    }
    if (server->registry_token && server->registry.user)
        return tu_error_set(err, TU_E_INVALID,
                            "give \"registry_token\" or \"registry_user\", not both");
    bool breaks_line = server->registry_token && strpbrk(server->registry_token, "\r\n");
    for (size_t i = 0; headers && i < headers->count; i++)
        breaks_line |=
            strpbrk(headers->items[i]->key, "\r\n:") || strpbrk(headers->items[i]->text, "\r\n");
    return breaks_line ? tu_error_set(err, TU_E_INVALID,
                                      "\"registry_token\" or \"registry_headers\" has a character "
                                      "that no HTTP header can hold")
                       : TU_OK;
}

static const char *const *list_headers(const kafka_server *server, tu_arena *arena)
{
    const tu_node *given = server->registry_headers;
    size_t count = given ? given->count : 0;
    const char **lines = tu_arena_alloc(arena, (count + 2) * sizeof *lines);
    for (size_t i = 0; i < count; i++)
        lines[i] = tu_arena_format(arena, "%s: %s", given->items[i]->key, given->items[i]->text);
    if (server->registry_token)
        lines[count++] = tu_arena_format(arena, "Authorization: Bearer %s", server->registry_token);
    lines[count] = NULL;
    return lines;
}

static bool may_pass(long status)
{
    return status >= 500 || status == 408 || status == 429;
}

/* Replaces `a` by the answer of the first address that works. Calls are rare, so each has its own
 * connection. */
static tu_status call(const kafka *k, const char *path, const http_body *body, answer *a,
                      tu_error *err)
{
    tu_arena *arena = tu_arena_new();
    const http_request request = {path, "application/vnd.schemaregistry.v1+json", body,
                                  .headers = list_headers(k->server, arena)};
    http_server server = k->server->registry;
    const char *at = server.url;
    tu_status st;
    server.timeout = k->server->timeout;
    do {
        char *url = next_url(&at);
        tu_buffer text = {0};
        server.url = url;
        http_client *client = http_new(k->host, &server);
        st = http_call(client, &request, &a->status, &text, err);
        json_decref(a->json);
        a->json = st == TU_OK ? json_loads(tu_buffer_text(&text), JSON_ALLOW_NUL, NULL) : NULL;
        tu_buffer_free(&text);
        http_free(client);
        free(url);
    } while (at && (st == TU_E_RETRY || (st == TU_OK && may_pass(a->status))));
    tu_arena_free(arena);
    if (st == TU_E_FAILED)
        tu_error_advise(err, "Check the scheme and the host in \"registry_url\", and "
                             "\"registry_ca_file\", \"registry_cert_file\" and "
                             "\"registry_key_file\".");
    return st == TU_OK ? st : tu_error_wrap(err, "the schema registry");
}

static json_int_t code_of(const answer *a)
{
    return json_integer_value(json_object_get(a->json, "error_code"));
}

static const char *remedy_for(const answer *a)
{
    if (a->status == 409)
        return "Have the registry allow this change, by the subject's compatibility level.";
    if (code_of(a) == NOT_PERMITTED)
        return "Put the registry, or this subject, into the mode READWRITE.";
    if (a->status == 403)
        return "Give the user the rights that docs/kafka.md lists.";
    return may_pass(a->status) || code_of(a) == UNKNOWN_SCHEMA || code_of(a) == INVALID_SCHEMA
               ? ""
               : "Check \"registry_url\", and \"registry_user\" and its password or "
                 "\"registry_token\".";
}

static tu_status refusal(const answer *a, bool is_of_schema, tu_error *err)
{
    const char *message = json_string_value(json_object_get(a->json, "message"));
    tu_error_fill(err,
                  may_pass(a->status) || code_of(a) == NOT_PERMITTED ? TU_E_RETRY
                  : is_of_schema                                     ? TU_E_TABLE
                                                                     : TU_E_FAILED,
                  "the schema registry answers %ld: %.500s", a->status,
                  message ? message : "no reason");
    return tu_error_hint(err, "%s", remedy_for(a));
}

static bool gives_id(const answer *a, uint32_t *id)
{
    const json_t *number = json_object_get(a->json, "id");
    *id = (uint32_t)json_integer_value(number);
    return a->status == 200 && json_is_integer(number);
}

tu_status registry_add(const kafka *k, const char *subject, const char *schema, uint32_t *id,
                       tu_error *err)
{
    http_body body = {.encoding = HTTP_PLAIN};
    char *path = tu_format("/subjects/%s/versions", subject);
    answer added = {0}, found = {0};
    tu_buffer_add_text(&body.bytes, "{\"schema\":");
    tu_buffer_add_json(&body.bytes, schema, strlen(schema));
    tu_buffer_add_char(&body.bytes, '}');
    tu_status st = call(k, path, &body, &added, err);
    /* Whoever may not register a schema may still look up one that is there. */
    if (st == TU_OK && (added.status == 403 || code_of(&added) == NOT_PERMITTED)) {
        *strrchr(path, '/') = '\0';
        st = call(k, path, &body, &found, err);
    }
    if (st == TU_OK && !gives_id(&added, id) && !gives_id(&found, id))
        st = refusal(may_pass(found.status) ? &found : &added,
                     added.status == 409 || code_of(&added) == INVALID_SCHEMA, err);
    json_decref(added.json);
    json_decref(found.json);
    http_body_free(&body);
    free(path);
    return st == TU_OK ? st : tu_error_wrap(err, "subject %s", subject);
}

/* The schemas that the contexts of a registry have under one id. */
typedef struct candidates {
    json_t *answer; /* the first context's that was counted */
    bool differ;
} candidates;

static void add_candidate(candidates *c, json_t *found)
{
    if (c->answer)
        c->differ |=
            !json_equal(json_object_get(c->answer, "schema"), json_object_get(found, "schema"));
    else
        c->answer = json_incref(found);
}

/* `resource` follows the id in the path. A context is named with or without its colons. */
static tu_status call_in_context(const kafka *k, const char *id, const char *resource,
                                 const char *context, answer *a, tu_error *err)
{
    tu_buffer query = {0};
    context += *context == ':';
    char *qualifier = tu_format(":%.*s:", (int)strcspn(context, ":"), context);
    if (strcmp(qualifier, ":.:") != 0)
        http_add_parameter(&query, "subject", qualifier);
    char *path = tu_format("/schemas/ids/%s%s%s%s", id, resource, query.size ? "?" : "",
                           tu_buffer_text(&query));
    tu_status st = call(k, path, NULL, a, err);
    if (st == TU_OK && a->status != 200 && a->status != 403 && a->status != 404)
        st = refusal(a, false, err);
    tu_buffer_free(&query);
    free(qualifier);
    free(path);
    return st;
}

static bool lists_subject(const json_t *subjects, const char *subject)
{
    for (size_t i = 0; i < json_array_size(subjects); i++) {
        const char *name = json_string_value(json_array_get(subjects, i));
        const char *colon = name ? strrchr(name, ':') : NULL;
        if (tu_text_equal(colon ? colon + 1 : name, subject))
            return true;
    }
    return false;
}

/* Each context counts its own ids, and a message does not name its context. So a schema is taken
 * only if no context has another under that id, or none that is registered for the subject.
 * `contexts` is NULL if this user may not list them. */
static tu_status search_contexts(const kafka *k, const json_t *contexts, const char *id,
                                 const char *subject, answer *a, tu_error *err)
{
    candidates all = {.differ = !contexts}, of_subject = {0};
    answer subjects = {0};
    tu_status st = TU_OK;
    for (size_t i = 0; st == TU_OK && i < TU_MAX(json_array_size(contexts), 1); i++) {
        const char *context = json_string_value(json_array_get(contexts, i));
        context = context ? context : ".";
        st = call_in_context(k, id, "", context, a, err);
        all.differ |= a->status == 403;
        if (st != TU_OK || a->status != 200)
            continue;
        add_candidate(&all, a->json);
        st = call_in_context(k, id, "/subjects", context, &subjects, err);
        if (lists_subject(subjects.json, subject))
            add_candidate(&of_subject, a->json);
    }
    const candidates *best = of_subject.answer ? &of_subject : &all;
    if (st == TU_OK && best->differ) {
        tu_error_fill(err, TU_E_TABLE,
                      "the contexts of the schema registry may have different schemas under this "
                      "id, and the subject %s does not tell which one is meant",
                      subject);
        st = tu_error_hint(err, "End \"registry_url\" with /contexts/.NAME, or with /contexts/:.: "
                                "for the default context.");
    } else if (st == TU_OK && best->answer) {
        json_decref(a->json);
        *a = (answer){200, json_incref(best->answer)};
    }
    json_decref(subjects.json);
    json_decref(all.answer);
    json_decref(of_subject.answer);
    return st;
}

static tu_status find_in_only_context(const kafka *k, const char *id, const char *subject,
                                      answer *a, tu_error *err)
{
    char *path = tu_format("/schemas/ids/%s?subject=%s", id, subject);
    tu_status st = call(k, path, NULL, a, err);
    /* Subjects need not be named after topics. */
    if (st == TU_OK && (a->status == 404 || a->status == 403)) {
        path[strcspn(path, "?")] = '\0';
        st = call(k, path, NULL, a, err);
    }
    free(path);
    return st;
}

static tu_status find_id(const kafka *k, const char *id, const char *subject, answer *a,
                         tu_error *err)
{
    answer contexts = {0};
    bool is_confined = strstr(k->server->registry.url, "/contexts/");
    tu_status st = is_confined ? TU_OK : call(k, "/contexts", NULL, &contexts, err);
    if (st == TU_OK && may_pass(contexts.status) && contexts.status != 501)
        st = refusal(&contexts, false, err);
    else if (st == TU_OK && contexts.status == 403)
        st = search_contexts(k, NULL, id, subject, a, err);
    else if (st == TU_OK && json_array_size(contexts.json) > 1)
        st = search_contexts(k, contexts.json, id, subject, a, err);
    else if (st == TU_OK)
        st = find_in_only_context(k, id, subject, a, err);
    json_decref(contexts.json);
    return st;
}

tu_status registry_get(const kafka *k, const char *id, const char *subject, char **schema,
                       tu_error *err)
{
    bool is_guid = strchr(id, '-');
    char *path = is_guid ? tu_format("/schemas/guids/%s", id) : NULL;
    answer a = {0};
    tu_status st = is_guid ? call(k, path, NULL, &a, err) : find_id(k, id, subject, &a, err);
    const char *text = json_string_value(json_object_get(a.json, "schema")),
               *type = json_string_value(json_object_get(a.json, "schemaType"));
    if (st == TU_OK && (a.status != 200 || !text))
        st = refusal(&a, code_of(&a) == UNKNOWN_SCHEMA, err);
    else if (st == TU_OK && tu_text_equal(type, "JSON") && is_guid)
        text = NULL;
    else if (st == TU_OK && type && strcmp(type, "AVRO") != 0)
        st = tu_error_set(err, TU_E_TABLE, "it is in %.20s, not in Avro", type);
    *schema = st == TU_OK ? tu_strdup(text) : NULL;
    json_decref(a.json);
    free(path);
    return st == TU_OK ? st : tu_error_wrap(err, "schema %s", id);
}

tu_status registry_check(const kafka *k, tu_report *report, tu_error *err)
{
    answer a = {0};
    if (!k->server->registry.url)
        return TU_OK;
    tu_status st = call(k, "/schemas/types", NULL, &a, err);
    /* Older registries lack that path. */
    if (st == TU_OK && a.status == 404)
        st = call(k, "/subjects", NULL, &a, err);
    if (st == TU_OK && a.status == 403)
        tu_report_add(report, TU_FINDING_WARNING, remedy_for(&a), NULL,
                      "the schema registry answers 403, so this user may lack rights there");
    else if (st == TU_OK && (a.status != 200 || !json_is_array(a.json)))
        st = refusal(&a, false, err);
    json_decref(a.json);
    return st;
}
