#include "source/mysql/url.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { USUAL_PORT = 3306 };

/* NULL for a % that stands for no character. */
static const char *decoded(tu_arena *arena, const char *at, const char *end)
{
    char *text = tu_arena_alloc(arena, (size_t)(end - at) + 1);
    for (char *out = text; at < end; out++) {
        *out = *at++;
        if (*out != '%')
            continue;
        if (end - at < 2 || !isxdigit((uint8_t)at[0]) || !isxdigit((uint8_t)at[1]))
            return NULL;
        *out = (char)strtol((char[]){at[0], at[1], 0}, NULL, 16);
        if (!*out)
            return NULL;
        at += 2;
    }
    return text;
}

static tu_status refuse(const char *why, tu_error *err)
{
    tu_error_fill(err, TU_E_INVALID, "the URL %s", why);
    return tu_error_hint(err, "Write it as mysql://USER@HOST:PORT/DATABASE, with %%XX for each of "
                              "@ : / ? %% within a part.");
}

static tu_status read_host(tu_arena *arena, const char *at, const char *end, url_parts *parts,
                           tu_error *err)
{
    bool is_bracketed = *at == '[';
    const char *stop = memchr(at, is_bracketed ? ']' : ':', (size_t)(end - at));
    if (is_bracketed && !stop)
        return refuse("has no ] after its host", err);
    stop = stop ? stop : end;
    parts->host = decoded(arena, at + is_bracketed, stop);
    if (!parts->host || !*parts->host)
        return refuse("has no host", err);
    at = stop + is_bracketed;
    char *past = NULL;
    unsigned long port = at == end ? USUAL_PORT : strtoul(at + 1, &past, 10);
    if (at < end && (*at != ':' || past != end || !port || port > UINT16_MAX))
        return refuse("has a port that is not a number from 1 to 65535", err);
    parts->port = (unsigned)port;
    return TU_OK;
}

tu_status url_parse(tu_arena *arena, const char *url, url_parts *parts, tu_error *err)
{
    if (strncmp(url, "mysql://", 8) != 0 && strncmp(url, "mariadb://", 10) != 0)
        return refuse("does not begin with mysql:// or mariadb://", err);
    if (strchr(url, '?')) {
        tu_error_fill(err, TU_E_INVALID, "the URL has parameters");
        return tu_error_hint(err, "Give them as separate options, such as `tls: verify`.");
    }
    const char *at = strchr(url, '/') + 2, *end = at + strcspn(at, "/");
    const char *sign = memrchr(at, '@', (size_t)(end - at));
    const char *colon = sign ? memchr(at, ':', (size_t)(sign - at)) : NULL;
    if (!sign || (colon ? colon : sign) == at)
        return refuse("names no user", err);
    parts->user = decoded(arena, at, colon ? colon : sign);
    parts->password = colon ? decoded(arena, colon + 1, sign) : NULL;
    parts->database = decoded(arena, end + (*end == '/'), end + strlen(end));
    if (!parts->user || !parts->database || (colon && !parts->password))
        return refuse("has a % without the two hex digits of a character", err);
    return read_host(arena, sign + 1, end, parts, err);
}
