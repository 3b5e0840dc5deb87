#include "source/mysql/position.h"

#include <inttypes.h>
#include <stdlib.h>

static bool read_count(const char *text, size_t size, uint64_t *value)
{
    *value = strtoull(text, NULL, 10);
    return size && size < 20 && strspn(text, "0123456789") == size;
}

static bool read_name(const char *text, size_t size, char *name, size_t room)
{
    if (!size || size >= room)
        return false;
    memcpy(name, text, size);
    name[size] = 0;
    return true;
}

static bool has_prefix(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* A file's name has a dot, which no GTID set has, and it may have spaces. */
static bool read_rest(const char *text, position *p)
{
    const char *colon = strrchr(text, ':');
    if (!strchr(text, '.')) {
        p->has_gtids = true;
        return gtid_parse(&p->gtids, text, strlen(text));
    }
    return colon && read_name(text, (size_t)(colon - text), p->file, sizeof p->file) &&
           read_count(colon + 1, strlen(colon + 1), &p->offset) && p->offset >= 4;
}

bool position_parse(const char *text, position *p)
{
    *p = (position){0};
    for (bool good = true; *text; text += *text == ' ') {
        const char *end = text + strcspn(text, " "), *value = text + strcspn(text, "= ") + 1;
        size_t size = (size_t)(end - value);
        if (has_prefix(text, "gtid="))
            good = p->has_gtids = gtid_parse(&p->gtids, value, size);
        else if (has_prefix(text, "server="))
            good = read_name(value, size, p->server, sizeof p->server);
        else if (has_prefix(text, "born="))
            good = read_count(value, size, &p->file_created);
        else if (has_prefix(text, "done="))
            good = read_count(value, size, &p->done);
        else
            return read_rest(text, p);
        if (!good)
            return false;
        text = end;
    }
    return p->has_gtids;
}

void position_free(position *p)
{
    gtid_free(&p->gtids);
}

char *position_print(const position *p)
{
    tu_buffer out = {0};
    if (p->has_gtids) {
        tu_buffer_add_text(&out, "gtid=");
        gtid_print(&out, &p->gtids);
        tu_buffer_add_char(&out, ' ');
    }
    if (*p->server)
        tu_buffer_printf(&out, "server=%s ", p->server);
    if (p->file_created)
        tu_buffer_printf(&out, "born=%" PRIu64 " ", p->file_created);
    if (p->done)
        tu_buffer_printf(&out, "done=%" PRIu64 " ", p->done);
    if (*p->file)
        tu_buffer_printf(&out, "%s:%" PRIu64 " ", p->file, p->offset);
    out.size -= out.size > 0;
    return tu_buffer_take(&out);
}

uint64_t file_number(const char *file)
{
    const char *dot = strrchr(file, '.');
    return dot ? strtoull(dot + 1, NULL, 10) : 0;
}

static int order_of(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

int place_order(const char *file, uint64_t offset, const position *other)
{
    int order =
        strcmp(file, other->file) == 0 ? 0 : order_of(file_number(file), file_number(other->file));
    return order ? order : order_of(offset, other->offset);
}

bool position_is_on(const position *p, const char *server)
{
    return *p->file && (!*p->server || !*server || strcmp(p->server, server) == 0);
}

/* Two servers may have logged the same transactions in different orders, so only their number
 * compares. */
int position_order(const position *a, const position *b)
{
    int order = order_of(a->has_gtids, b->has_gtids);
    if (*b->file && position_is_on(a, b->server))
        order = place_order(a->file, a->offset, b);
    else if (!order)
        order = order_of(gtid_count(&a->gtids), gtid_count(&b->gtids));
    return order ? order : order_of(a->done, b->done);
}

int position_compare(const char *a, const char *b)
{
    position left, right;
    position_parse(a, &left);
    position_parse(b, &right);
    int order = position_order(&left, &right);
    position_free(&left);
    position_free(&right);
    return order;
}
