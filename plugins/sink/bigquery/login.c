/* Trades credentials for an access token. They are read each time, so new ones need no restart. */
#include "sink/bigquery/login.h"

#include <stdlib.h>

enum { EARLY_SECONDS = 300 };

#define BIGQUERY_SCOPE "https://www.googleapis.com/auth/bigquery"
/* Google's services for federation and impersonation ask for this one. */
#define CLOUD_SCOPE "https://www.googleapis.com/auth/cloud-platform"
#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

typedef struct grant {
    const char *token;
    int64_t seconds;
} grant;

/* A request for a token. */
typedef struct token_request {
    const char *who, *hint; /* for a refusal */
    http_server server;
    http_request request;
} token_request;

static const char *secret(attempt *a, const char *text)
{
    if (*text)
        TU_PUSH(a->secrets, a->secret_count, text);
    return text;
}

/* A server may quote what it was sent. */
static const char *quotable(const attempt *a, const char *text)
{
    for (size_t i = 0; i < a->secret_count; i++)
        if (strstr(text, a->secrets[i]))
            return "(withheld, as it quotes a secret)";
    return text;
}

/* OAuth's services and Google's other APIs each have their own form of an error. */
static tu_status refusal(const attempt *a, const token_request *p, long status, const json_t *reply,
                         tu_error *err)
{
    const json_t *error = json_object_get(reply, "error");
    bool is_oauth = json_is_string(error);
    const char *code = is_oauth ? json_string_value(error) : text_at(error, "status"),
               *why = is_oauth ? text_at(reply, "error_description") : text_at(error, "message");
    if (status / 100 != 4 || status == 408 || status == 429 || !*code)
        return tu_error_set(err, TU_E_RETRY, "no token for %s: HTTP status %ld", p->who, status);
    tu_error_fill(err, TU_E_FAILED, "no token for %s: %s: %s", p->who, quotable(a, code),
                  quotable(a, why));
    return tu_error_hint(err, "%s", p->hint);
}

static tu_status take_grant(attempt *a, const token_request *p, long status, const char *text,
                            grant *out, tu_error *err)
{
    json_t *reply = json_loads(text, 0, NULL);
    const char *token =
        text_at(reply, json_object_get(reply, "accessToken") ? "accessToken" : "access_token");
    const json_t *seconds = json_object_get(reply, "expires_in");
    *out = (grant){secret(a, tu_arena_strdup(a->arena, token)),
                   seconds ? json_integer_value(seconds) : TOKEN_SECONDS};
    tu_status st = status == 200 && *token && !strpbrk(token, "\r\n")
                       ? TU_OK
                       : refusal(a, p, status, reply, err);
    json_decref(reply);
    return st;
}

static tu_status submit(attempt *a, const token_request *p, grant *out, tu_error *err)
{
    long status = 0;
    const char *text;
    TU_TRY(address_allow(a, p->server.url, false, err));
    TU_TRY(attempt_call(a, p->server, p->request, &status, &text, err));
    return take_grant(a, p, status, text, out, err);
}

/* `pairs` has names and values in turn. An empty value is left out. */
static tu_status submit_form(attempt *a, token_request p, const char *const *pairs, grant *out,
                             tu_error *err)
{
    tu_buffer form = {0};
    for (; *pairs; pairs += 2)
        if (*pairs[1])
            http_add_parameter(&form, pairs[0], pairs[1]);
    http_body body = http_body_of(keep_text(a->arena, &form));
    p.request = (http_request){.type = "application/x-www-form-urlencoded", .body = &body};
    return submit(a, &p, out, err);
}

/* `*header` is NULL if no other project than the account's own is charged for the requests. */
static tu_status quota_header(const attempt *a, const json_t *account, const char **header,
                              tu_error *err)
{
    const char *project = env_value("GOOGLE_CLOUD_QUOTA_PROJECT");
    project = project ? project : text_at(account, "quota_project_id");
    *header = *project ? tu_arena_format(a->arena, "X-Goog-User-Project: %s", project) : NULL;
    return strpbrk(project, "\r\n")
               ? tu_error_set(err, TU_E_INVALID, "the name of the quota project has a line break")
               : TU_OK;
}

static tu_status as_service_account(attempt *a, const json_t *key, const char *scope, grant *out,
                                    tu_error *err)
{
    TU_TRY(members_require(a, key, NAMES("client_email", "private_key", "token_uri"), err));
    const char *who = text_at(key, "client_email"),
               *assertion = assertion_sign(a->arena, key, scope);
    if (!assertion) {
        tu_error_fill(err, TU_E_FAILED, "the private_key of %s cannot sign", who);
        return tu_error_hint(err, "Create a new key for that service account.");
    }
    token_request p = {
        who,
        "Check that the key has not been revoked, and that this machine's clock is right.",
        {text_at(key, "token_uri")}};
    return submit_form(a, p,
                       NAMES("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer",
                             "assertion", secret(a, assertion)),
                       out, err);
}

static tu_status as_user(attempt *a, const json_t *user, grant *out, tu_error *err)
{
    const char *url = text_at(user, "token_uri");
    TU_TRY(members_require(a, user, NAMES("client_id", "client_secret", "refresh_token"), err));
    token_request p = {tu_arena_format(a->arena, "the user of %s", a->path),
                       "Run `gcloud auth application-default login` again.",
                       {*url ? url : GOOGLE_TOKEN_URL}};
    return submit_form(a, p,
                       NAMES("grant_type", "refresh_token", "client_id", text_at(user, "client_id"),
                             "client_secret", secret(a, text_at(user, "client_secret")),
                             "refresh_token", secret(a, text_at(user, "refresh_token"))),
                       out, err);
}

static const char *json_text(tu_arena *arena, json_t *json)
{
    char *text = json_dumps(json, JSON_COMPACT);
    const char *kept = tu_arena_strdup(arena, text);
    free(text);
    json_decref(json);
    return kept;
}

static tu_status as_external_account(attempt *a, const json_t *account, grant *out, tu_error *err)
{
    const char *subject = "", *payer = text_at(account, "workforce_pool_user_project");
    TU_TRY(members_require(a, account, NAMES("audience", "subject_token_type", "token_url"), err));
    TU_TRY(subject_token(a, json_object_get(account, "credential_source"), &subject, err));
    token_request p = {text_at(account, "audience"),
                       "Check that the subject token has not expired, and that the pool's provider "
                       "accepts its issuer and audience.",
                       {text_at(account, "token_url")}};
    if (*text_at(account, "client_id")) {
        p.server.user = text_at(account, "client_id");
        p.server.password = secret(a, text_at(account, "client_secret"));
    }
    return submit_form(a, p,
                       NAMES("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange",
                             "audience", p.who, "scope", CLOUD_SCOPE, "requested_token_type",
                             "urn:ietf:params:oauth:token-type:access_token", "subject_token_type",
                             text_at(account, "subject_token_type"), "subject_token",
                             secret(a, subject), "options",
                             *payer && !p.server.user
                                 ? json_text(a->arena, json_pack("{ss}", "userProject", payer))
                                 : ""),
                       out, err);
}

/* A file without a type is a service account's key. */
static tu_status as_itself(attempt *a, const json_t *account, const char *scope, grant *out,
                           tu_error *err)
{
    const char *type = text_at(account, "type");
    if (!*type || strcmp(type, "service_account") == 0)
        return as_service_account(a, account, scope, out, err);
    if (strcmp(type, "authorized_user") == 0)
        return as_user(a, account, out, err);
    if (strcmp(type, "external_account") == 0)
        return as_external_account(a, account, out, err);
    tu_error_fill(err, TU_E_INVALID, "%s has credentials of a type that trueup cannot use",
                  a->path);
    return tu_error_hint(err, "Use service_account, authorized_user or external_account, or "
                              "impersonated_service_account with one of those as its source.");
}

static json_t *delegates_of(const json_t *account)
{
    const json_t *given = json_object_get(account, "delegates");
    json_t *delegates = json_array();
    for (size_t i = 0; i < json_array_size(given); i++) {
        const char *name = json_string_value(json_array_get(given, i));
        if (name)
            json_array_append_new(
                delegates,
                json_sprintf("%s%s", strchr(name, '/') ? "" : "projects/-/serviceAccounts/", name));
    }
    return delegates;
}

/* Trades `*held`, the token of `caller`, for one of the service account that `account` names. */
static tu_status impersonate(attempt *a, const json_t *account, const json_t *caller, grant *held,
                             tu_error *err)
{
    const char *headers[3] = {tu_arena_format(a->arena, "Authorization: Bearer %s", held->token)};
    json_int_t seconds = json_integer_value(json_object_get(
        json_object_get(account, "service_account_impersonation"), "token_lifetime_seconds"));
    seconds = seconds > 0 ? TU_MIN(seconds, TOKEN_SECONDS) : TOKEN_SECONDS;
    TU_TRY(quota_header(a, caller, &headers[1], err));
    http_body body =
        http_body_of(json_text(a->arena, json_pack("{s[s] so so}", "scope", BIGQUERY_SCOPE,
                                                   "lifetime", json_sprintf("%ds", (int)seconds),
                                                   "delegates", delegates_of(account))));
    token_request p = {
        tu_arena_format(a->arena, "the service account that %s impersonates", a->path),
        "On that service account, give the caller roles/iam.serviceAccountTokenCreator, "
        "or a federated identity roles/iam.workloadIdentityUser.",
        {text_at(account, "service_account_impersonation_url")},
        {.type = "application/json", .body = &body, .headers = headers}};
    TU_TRY(submit(a, &p, held, err));
    held->seconds = seconds;
    return TU_OK;
}

static tu_status by_file(attempt *a, grant *out, tu_error *err)
{
    static const char url[] = "service_account_impersonation_url";
    const json_t *caller = a->file;
    if (strcmp(text_at(a->file, "type"), "impersonated_service_account") == 0) {
        TU_TRY(members_require(a, a->file, NAMES(url), err));
        caller = json_object_get(a->file, "source_credentials");
    }
    TU_TRY(as_itself(a, caller, *text_at(a->file, url) ? CLOUD_SCOPE : BIGQUERY_SCOPE, out, err));
    return *text_at(a->file, url) ? impersonate(a, a->file, caller, out, err) : TU_OK;
}

static tu_status by_metadata(attempt *a, grant *out, tu_error *err)
{
    const char *text;
    TU_TRY(metadata_ask(a, "instance/service-accounts/default/token", &text, err));
    return take_grant(a, &(token_request){"the metadata service's account", ""}, 200, text, out,
                      err);
}

static tu_status renew(sink *s, attempt *a, tu_error *err)
{
    grant g = {""};
    const char *quota;
    TU_TRY(quota_header(a, a->file, &quota, err));
    TU_TRY(a->path ? by_file(a, &g, err) : by_metadata(a, &g, err));
    if (!s->token)
        tu_log(s->w.host, TU_LOG_DEBUG, "logged in to BigQuery by %s",
               a->path ? a->path : "the metadata service");
    free(s->token);
    free(s->quota_project);
    s->token = tu_format("Authorization: Bearer %s", g.token);
    s->quota_project = tu_strdup(quota);
    int64_t seconds = TU_MIN(TU_MAX(g.seconds, 0), TOKEN_SECONDS);
    s->token_until = tu_clock_ms() + 1000 * (seconds - TU_MIN(EARLY_SECONDS, seconds / 2));
    return TU_OK;
}

/* An emulator needs no token, and must not get that of whoever has logged in to gcloud here. */
static bool may_be_emulator(const sink_config *c)
{
    return !c->credentials && !c->metadata_url && c->project &&
           strcmp(c->server.url, GOOGLE_URL) != 0;
}

tu_status login(sink *s, bool was_refused, tu_error *err)
{
    if (!was_refused && (s->token ? tu_clock_ms() < s->token_until : may_be_emulator(s->config)))
        return TU_OK;
    attempt a;
    s->token_until = 0;
    tu_status st = attempt_begin(&a, s, err);
    if (st == TU_OK)
        st = renew(s, &a, err);
    attempt_end(&a);
    return st;
}
