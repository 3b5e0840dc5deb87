#include "source/mysql/url.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_PORT = 3306 };

static tu_status refuse(const char *why, tu_error *err)
{
    tu_error_fill(err, TU_E_INVALID, "the URL %s", why);
    return tu_error_hint(err, "Write it as mysql://USER@HOST:PORT/DATABASE, with %%XX for each of "
                              "@ : / ? %% within a part.");
}

/* NULL if the text has a %00. */
static const char *decoded(tu_arena *arena, const char *start, const char *end)
{
    int size = 0;
    char *text =
        curl_easy_unescape(NULL, tu_arena_strndup(arena, start, (size_t)(end - start)), 0, &size);
    const char *kept = text && strlen(text) == (size_t)size ? tu_arena_strdup(arena, text) : NULL;
    curl_free(text);
    return kept;
}

/* NULL if the URL has no such part. */
static const char *get_part(tu_arena *arena, CURLU *url, CURLUPart part)
{
    char *text = NULL;
    curl_url_get(url, part, &text, CURLU_URLDECODE);
    const char *kept = text ? tu_arena_strdup(arena, text) : NULL;
    curl_free(text);
    return kept;
}

/* `server` is mysql://HOST[:PORT]. */
static tu_status parse_server(tu_arena *arena, const char *server, url_parts *parts, tu_error *err)
{
    CURLU *url = curl_url();
    CURLUcode code = strchr(server, '#')
                         ? CURLUE_BAD_HOSTNAME
                         : curl_url_set(url, CURLUPART_URL, server, CURLU_NON_SUPPORT_SCHEME);
    const char *host = get_part(arena, url, CURLUPART_HOST),
               *zone = get_part(arena, url, CURLUPART_ZONEID),
               *port = get_part(arena, url, CURLUPART_PORT);
    curl_url_cleanup(url);
    if (code != CURLUE_OK)
        return refuse(tu_arena_format(arena, "is malformed: %s", curl_url_strerror(code)), err);
    if (!host)
        return refuse("has no host", err);
    parts->port = port ? (unsigned)strtoul(port, NULL, 10) : DEFAULT_PORT;
    if (!parts->port)
        return refuse("has the port 0", err);
    /* The client library takes an IPv6 address without its brackets. */
    parts->host = *host != '[' ? host
                               : tu_arena_format(arena, "%.*s%s%s", (int)strlen(host) - 2, host + 1,
                                                 zone ? "%" : "", zone ? zone : "");
    return TU_OK;
}

/* The login is split off here, because libcurl would end it at the first @ or #, which passwords
 * often have. */
tu_status url_parse(tu_arena *arena, const char *text, url_parts *parts, tu_error *err)
{
    if (strncmp(text, "mysql://", 8) != 0 && strncmp(text, "mariadb://", 10) != 0)
        return refuse("does not begin with mysql:// or mariadb://", err);
    if (strchr(text, '?')) {
        tu_error_fill(err, TU_E_INVALID, "the URL has parameters");
        return tu_error_hint(err, "Give them as separate options, such as `tls: verify`.");
    }
    const char *login = strchr(text, '/') + 2, *path = strchrnul(login, '/');
    const char *at = memrchr(login, '@', (size_t)(path - login));
    /* Parts of such a password would become the host and the database, which messages name. */
    if (memchr(login, ':', (size_t)(path - login)) && strchr(path, '@'))
        return refuse("has a / in its password, or an @ in its database", err);
    const char *colon = at ? memchr(login, ':', (size_t)(at - login)) : NULL;
    if (!at || (colon ? colon : at) == login)
        return refuse("names no user", err);
    parts->user = decoded(arena, login, colon ? colon : at);
    parts->password = colon ? decoded(arena, colon + 1, at) : NULL;
    parts->database = decoded(arena, path + (*path == '/'), path + strlen(path));
    if (!parts->user || !parts->database || (colon && !parts->password))
        return refuse("has a %00", err);
    return parse_server(arena, tu_arena_format(arena, "mysql://%.*s", (int)(path - at - 1), at + 1),
                        parts, err);
}
