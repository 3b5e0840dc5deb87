#include "source/mysql/url.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_PORT = 3306 };

static tu_status refuse(const char *why, tu_error *err)
{
    tu_error_fill(err, TU_E_INVALID, "the URL %s", why);
    return tu_error_hint(err, "Write it as mysql://USER@HOST:PORT/DATABASE, with %%XX for each of "
                              "@ : / ? # %% within a part.");
}

/* NULL if the URL has no such part. `*is_malformed` is set if it cannot be decoded. */
static const char *get_part(tu_arena *arena, CURLU *url, CURLUPart part, bool *is_malformed)
{
    char *text = NULL;
    *is_malformed |= curl_url_get(url, part, &text, CURLU_URLDECODE) == CURLUE_URLDECODE;
    const char *kept = text ? tu_arena_strdup(arena, text) : NULL;
    curl_free(text);
    return kept;
}

static tu_status get_parts(tu_arena *arena, CURLU *url, url_parts *parts, tu_error *err)
{
    bool is_malformed = false;
    const char *port = get_part(arena, url, CURLUPART_PORT, &is_malformed),
               *zone = get_part(arena, url, CURLUPART_ZONEID, &is_malformed),
               *path = get_part(arena, url, CURLUPART_PATH, &is_malformed),
               *host = get_part(arena, url, CURLUPART_HOST, &is_malformed);
    parts->user = get_part(arena, url, CURLUPART_USER, &is_malformed);
    parts->password = get_part(arena, url, CURLUPART_PASSWORD, &is_malformed);
    if (is_malformed || !host || !path)
        return refuse("has a %XX that stands for a control character", err);
    if (!parts->user || !*parts->user)
        return refuse("names no user", err);
    parts->port = port ? (unsigned)strtoul(port, NULL, 10) : DEFAULT_PORT;
    if (!parts->port)
        return refuse("has the port 0", err);
    parts->database = path + 1;
    /* The client library takes an IPv6 address without its brackets. */
    parts->host = *host != '[' ? host
                               : tu_arena_format(arena, "%.*s%s%s", (int)strlen(host) - 2, host + 1,
                                                 zone ? "%" : "", zone ? zone : "");
    return TU_OK;
}

tu_status url_parse(tu_arena *arena, const char *text, url_parts *parts, tu_error *err)
{
    if (strncmp(text, "mysql://", 8) != 0 && strncmp(text, "mariadb://", 10) != 0)
        return refuse("does not begin with mysql:// or mariadb://", err);
    if (strchr(text, '?')) {
        tu_error_fill(err, TU_E_INVALID, "the URL has parameters");
        return tu_error_hint(err, "Give them as separate options, such as `tls: verify`.");
    }
    if (strchr(text, '#'))
        return refuse("has a #, which would cut off the rest of it", err);
    CURLU *url = curl_url();
    CURLUcode code = curl_url_set(url, CURLUPART_URL, text,
                                  CURLU_NON_SUPPORT_SCHEME | CURLU_PATH_AS_IS | CURLU_ALLOW_SPACE);
    tu_status st =
        code == CURLUE_OK
            ? get_parts(arena, url, parts, err)
            : refuse(tu_arena_format(arena, "is malformed: %s", curl_url_strerror(code)), err);
    curl_url_cleanup(url);
    return st;
}
