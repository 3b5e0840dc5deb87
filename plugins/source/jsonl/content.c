/* A digest of the records that were read from a file. It does not depend on the encoding, line
 * endings or blank lines, so it also finds those records in a copy that was saved differently. */
#include "source/jsonl/source.h"

#include <errno.h>
#include <fcntl.h>
#include <xxhash.h>

static const int64_t opening_records[OPENINGS] = {1, 2, 16};

void content_add(content *c, tu_span text)
{
    if (line_is_blank(text))
        return;
    c->digest = XXH3_64bits_withSeed(text.data, text.size, c->digest);
    c->records++;
    for (size_t i = 0; i < OPENINGS; i++)
        if (c->records == opening_records[i])
            c->openings[i] = (uint32_t)c->digest;
}

bool content_begins_alike(const content *a, const content *b)
{
    for (size_t i = 0; i < OPENINGS; i++)
        if (TU_MIN(a->records, b->records) >= opening_records[i] &&
            a->openings[i] != b->openings[i])
            return false;
    return a->records != b->records || a->digest == b->digest;
}

bool content_is_at_opening(const content *c)
{
    return c->records <= opening_records[OPENINGS - 1];
}

tu_status scan_open(scan *sc, const source *s, const file_state *file, const file_state *from,
                    tu_error *err)
{
    *sc = (scan){.source = s, .path = file->path};
    int fd = open(file->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return listing_refuse(file->path, err);
    if (from)
        sc->reached =
            (file_state){.offset = from->offset, .lines = from->lines, .read = from->read};
    lines_open(&sc->lines, fd, sc->reached.offset, file->size, (size_t)s->config->max_record_size);
    return TU_OK;
}

tu_status scan_peek(scan *sc, tu_error *err)
{
    const tu_host *host = sc->source->host;
    for (;; scan_take(sc)) {
        int result = lines_next(&sc->lines, &sc->line);
        if (result < 0)
            return tu_error_set(err, TU_E_RETRY, "cannot read %s: %s", sc->path, strerror(errno));
        if (host->cancelled(host))
            return tu_error_set(err, TU_E_CANCELLED, "cancelled");
        sc->has_line = result;
        if (!result || !line_is_blank(sc->line.text))
            return TU_OK;
    }
}

void scan_take(scan *sc)
{
    sc->reached.offset = sc->line.end;
    sc->reached.lines += sc->line.is_whole;
    content_add(&sc->reached.read, sc->line.text);
}

tu_status scan_up_to(scan *sc, const content *known, bool *is_there, tu_error *err)
{
    const content *read = &sc->reached.read;
    *is_there = false;
    while (read->records < known->records && content_begins_alike(read, known)) {
        TU_TRY(scan_peek(sc, err));
        if (!sc->has_line)
            return TU_OK;
        scan_take(sc);
    }
    *is_there = read->records == known->records && read->digest == known->digest;
    return TU_OK;
}

void scan_move_offset(const scan *sc, const file_state *reached, file_state *m)
{
    m->offset = reached->offset;
    m->lines = reached->lines;
    m->read = reached->read;
    file_hash_ends(m, sc->lines.fd);
}
