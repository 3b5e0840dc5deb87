/* Where credentials come from: the configuration, and then the places of Google's Application
 * Default Credentials. No metadata service is asked but the one that `metadata_url` names. */
#include "sink/bigquery/login.h"

#include <curl/curl.h>
#include <errno.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#define WAYS_IN                                                                                    \
    "Name a credentials file in \"credentials\" or GOOGLE_APPLICATION_CREDENTIALS, run `gcloud "   \
    "auth application-default login`, or on Google Cloud set `metadata_url: "                      \
    "http://metadata.google.internal`."

const char *env_value(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static const char *find_file(const sink_config *c, tu_arena *arena)
{
    static const char name[] = "application_default_credentials.json";
    const char *named =
                   c->credentials ? c->credentials : env_value("GOOGLE_APPLICATION_CREDENTIALS"),
               *folder = env_value("CLOUDSDK_CONFIG"), *home = env_value("HOME");
    if (named || (!folder && !home))
        return named;
    const char *path = folder ? tu_arena_format(arena, "%s/%s", folder, name)
                              : tu_arena_format(arena, "%s/.config/gcloud/%s", home, name);
    return access(path, F_OK) == 0 ? path : NULL;
}

static tu_status read_file(attempt *a, tu_error *err)
{
    FILE *file = fopen(a->path, "re");
    json_error_t flaw;
    if (!file) {
        tu_error_fill(err, TU_E_INVALID, "cannot read %s: %s", a->path, strerror(errno));
        return tu_error_hint(err, WAYS_IN);
    }
    a->file = json_loadf(file, 0, &flaw);
    fclose(file);
    if (a->file)
        return TU_OK;
    /* The parser's message would quote the private key. */
    tu_error_fill(err, TU_E_INVALID, "%s:%d: this is not JSON", a->path, flaw.line);
    return tu_error_hint(err, WAYS_IN);
}

tu_status attempt_begin(attempt *a, const sink *s, tu_error *err)
{
    *a = (attempt){s, tu_arena_new()};
    if ((a->path = find_file(s->config, a->arena)))
        return read_file(a, err);
    if (s->config->metadata_url)
        return TU_OK;
    tu_error_fill(err, TU_E_INVALID, "there are no credentials for BigQuery");
    return tu_error_hint(err, WAYS_IN);
}

void attempt_end(attempt *a)
{
    json_decref(a->file);
    free(a->secrets);
    tu_arena_free(a->arena);
}

tu_status members_require(const attempt *a, const json_t *object, const char *const *names,
                          tu_error *err)
{
    for (; *names; names++)
        if (!*text_at(object, *names)) {
            tu_error_fill(err, TU_E_INVALID, "%s lacks \"%s\"", a->path, *names);
            return tu_error_hint(err, "Use the file as Google's console or gcloud has written it.");
        }
    return TU_OK;
}

/* As libcurl reads it, since libcurl is what connects. */
static const char *url_part(tu_arena *arena, const char *url, CURLUPart which)
{
    CURLU *parts = curl_url();
    char *part = NULL;
    if (curl_url_set(parts, CURLUPART_URL, url, 0) == CURLUE_OK)
        curl_url_get(parts, which, &part, CURLU_DEFAULT_PORT);
    const char *kept = tu_arena_strdup(arena, part ? part : "");
    curl_free(part);
    curl_url_cleanup(parts);
    return kept;
}

static const char *origin_of(tu_arena *arena, const char *url)
{
    return tu_arena_format(arena, "%s://%s:%s", url_part(arena, url, CURLUPART_SCHEME),
                           url_part(arena, url, CURLUPART_HOST),
                           url_part(arena, url, CURLUPART_PORT));
}

/* Metadata services speak plain HTTP, which Google's token services never do; an emulator's may. */
tu_status address_allow(const attempt *a, const char *url, bool is_metadata, tu_error *err)
{
    const sink_config *c = a->s->config;
    if (http_check_url(url, &(tu_error){0}) != TU_OK)
        return tu_error_set(err, TU_E_INVALID, "%s has a URL that is not an HTTP address", a->path);
    const char *origin = origin_of(a->arena, url);
    if (c->metadata_url && strcasecmp(origin, origin_of(a->arena, c->metadata_url)) == 0)
        return TU_OK;
    if (!is_metadata &&
        (http_is_secure(url) || strcasecmp(url_part(a->arena, url, CURLUPART_HOST),
                                           url_part(a->arena, c->server.url, CURLUPART_HOST)) == 0))
        return TU_OK;
    tu_error_fill(err, TU_E_INVALID,
                  "%s asks for a token at %s, which the configuration does not allow", a->path,
                  origin);
    return tu_error_hint(err, "If you trust that address, set `metadata_url: %s`.", origin);
}

tu_status attempt_call(const attempt *a, http_server server, http_request request, long *status,
                       const char **reply, tu_error *err)
{
    tu_buffer text = {0};
    /* The client leaves out the query of a server's address, and a slash in front of that. */
    const char *rest = server.url + strcspn(server.url, "?");
    request.path = request.path ? request.path : rest - (rest[-1] == '/');
    server.ca_file = a->s->config->server.ca_file;
    server.timeout = a->s->config->server.timeout;
    /* A proxy would see the token, and cannot reach this machine's metadata service. */
    server.direct = !http_is_secure(server.url);
    http_client *client = http_new(a->s->w.host, &server);
    tu_status st = http_call(client, &request, status, &text, err);
    http_free(client);
    *reply = keep_text(a->arena, &text);
    return st;
}

tu_status metadata_ask(const attempt *a, const char *path, const char **reply, tu_error *err)
{
    const char *url = a->s->config->metadata_url;
    long status = 0;
    TU_TRY(attempt_call(
        a, (http_server){url},
        (http_request){tu_arena_format(a->arena, "/computeMetadata/v1/%s", path),
                       .headers = (const char *const[]){"Metadata-Flavor: Google", NULL}},
        &status, reply, err));
    if (status == 200)
        return TU_OK;
    tu_error_fill(err, TU_E_RETRY, "the metadata service at %s answers %s with HTTP status %ld",
                  origin_of(a->arena, url), path, status);
    return tu_error_hint(err,
                         "Check \"metadata_url\", and that the workload has a service account.");
}

static tu_status ask_for_project(const attempt *a, const char **project, tu_error *err)
{
    *project = text_at(a->file, "project_id");
    if (**project || (*project = env_value("GOOGLE_CLOUD_PROJECT")))
        return TU_OK;
    if (!a->path)
        return metadata_ask(a, "project/project-id", project, err);
    tu_error_fill(err, TU_E_INVALID, "%s names no project", a->path);
    return tu_error_hint(err, "Set \"project\" to the one that has the dataset.");
}

tu_status project_find(sink *s, tu_error *err)
{
    attempt a;
    const char *project = "";
    if ((s->project = s->config->project))
        return TU_OK;
    tu_status st = attempt_begin(&a, s, err);
    if (st == TU_OK && (st = ask_for_project(&a, &project, err)) == TU_OK)
        s->project = tu_arena_strdup(s->w.arena, project);
    attempt_end(&a);
    return st;
}
