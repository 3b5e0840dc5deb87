/* Skips records that another file has already delivered to the same table: they would be duplicated
 * or, with a key, replace newer ones. That applies to a file that begins with all that was read of
 * another, and to one that is so far only a prefix of another. If the latter then continues
 * differently, it was not a copy, and all of it is read. */
#include "source/jsonl/source.h"

#include <stdlib.h>

typedef struct comparison {
    source *source;
    tu_emitter *emitter;
    file_state *file;
    scan scan;
    const file_state *
        *candidates; /* files that began alike, and have more records than scanned so far */
    size_t count;
    int64_t next_end; /* the fewest records that one of them has */
    const file_state *original;
    file_state copied; /* where the records of `original` end in the file */
} comparison;

static tu_status take_samples(const comparison *c, const file_state *other, tu_batch **samples,
                              tu_error *err)
{
    const source_config *config = c->source->config;
    scan sc;
    tu_status st = scan_open(&sc, c->source, c->file, NULL, err);
    while (st == TU_OK && !samples[0] && (st = scan_peek(&sc, err)) == TU_OK && sc.has_line)
        for (size_t i = 0; i < 2 && !sc.line.is_too_long; i++) {
            records r = {0};
            records_add(&r, config, sc.line.text, 1);
            samples[i] = records_take(&r, config, i ? other->path : c->file->path);
        }
    lines_close(&sc.lines);
    return st;
}

/* A file's name may choose its table, by itself or through a transform. */
static tu_status shares_targets(const comparison *c, const file_state *other, bool *shares,
                                tu_error *err)
{
    tu_batch *samples[2] = {0};
    tu_status st = take_samples(c, other, samples, err);
    *shares = samples[0] && (c->emitter->same_targets
                                 ? c->emitter->same_targets(c->emitter, samples[0], samples[1])
                                 : strcmp(samples[0]->schema->name, samples[1]->schema->name) == 0);
    tu_batch_free(samples[0]);
    tu_batch_free(samples[1]);
    return st;
}

static tu_status note_original(comparison *c, const file_state *other, const file_state *reached,
                               tu_error *err)
{
    bool shares;
    if (other->is_prefix || other->read.records != reached->read.records ||
        other->read.digest != reached->read.digest ||
        (c->original && c->copied.offset == reached->offset))
        return TU_OK;
    TU_TRY(shares_targets(c, other, &shares, err));
    if (shares) {
        c->original = other;
        c->copied = *reached;
    }
    return TU_OK;
}

static tu_status filter_candidates(comparison *c, tu_error *err)
{
    const file_state *reached = &c->scan.reached;
    size_t kept = 0;
    c->next_end = INT64_MAX;
    for (size_t i = 0; i < c->count; i++) {
        const file_state *other = c->candidates[i];
        int64_t end = other->read.records + other->is_prefix;
        TU_TRY(note_original(c, other, reached, err));
        if (end <= reached->read.records || !content_begins_alike(&other->read, &reached->read))
            continue;
        c->candidates[kept++] = other;
        c->next_end = TU_MIN(c->next_end, end);
    }
    c->count = kept;
    return TU_OK;
}

/* Stops when no candidate is left, or before a last line that may be incomplete. */
static tu_status scan_file(comparison *c, tu_error *err)
{
    scan *sc = &c->scan;
    while (c->count) {
        TU_TRY(scan_peek(sc, err));
        if (!sc->has_line || !sc->line.is_whole)
            break;
        scan_take(sc);
        if (content_is_at_opening(&sc->reached.read) || sc->reached.read.records >= c->next_end)
            TU_TRY(filter_candidates(c, err));
    }
    if (!c->count || !sc->has_line)
        return TU_OK;
    file_state with_last = sc->reached;
    with_last.offset = sc->line.end;
    content_add(&with_last.read, sc->line.text);
    for (size_t i = 0; i < c->count; i++)
        TU_TRY(note_original(c, c->candidates[i], &with_last, err));
    return TU_OK;
}

/* Whether the other file begins with all that has been scanned, including an incomplete last
 * line. */
static tu_status is_beginning_of(const comparison *c, const file_state *other, bool *is_so,
                                 tu_error *err)
{
    const scan *own = &c->scan;
    scan sc;
    tu_status st = scan_open(&sc, c->source, other, NULL, err);
    if (st == TU_OK)
        st = scan_up_to(&sc, &own->reached.read, is_so, err);
    if (st == TU_OK && *is_so && own->has_line && (st = scan_peek(&sc, err)) == TU_OK)
        *is_so = sc.has_line && sc.reached.read.records < other->read.records &&
                 sc.line.text.size >= own->line.text.size &&
                 memcmp(sc.line.text.data, own->line.text.data, own->line.text.size) == 0;
    lines_close(&sc.lines);
    return st == TU_OK && *is_so ? shares_targets(c, other, is_so, err) : st;
}

static void skip_records(comparison *c, const file_state *reached, const file_state *original,
                         bool is_prefix)
{
    file_state *file = c->file;
    if (!file->is_copy)
        tu_log(c->source->host, TU_LOG_INFO,
               "%s is a copy of %s; records that both have are loaded once", file->path,
               original->path);
    scan_move_offset(&c->scan, reached, file);
    file->is_copy = c->source->files_have_changed = true;
    file->is_prefix = is_prefix;
}

static tu_status conclude(comparison *c, bool only_whole, tu_error *err)
{
    file_state *file = c->file;
    bool may_start_over = file->is_prefix || !file->offset, is_in_doubt = c->count;
    bool has_more = c->scan.reached.read.records &&
                    (!c->original || c->copied.offset < c->scan.reached.offset ||
                     (c->scan.has_line && c->copied.offset < c->scan.line.end));
    for (size_t i = 0; i < c->count && has_more && !only_whole; i++) {
        const file_state *other = c->candidates[i];
        bool is_so = false, is_there = other->size >= other->offset;
        is_in_doubt &= !is_there;
        if (is_there)
            TU_TRY(is_beginning_of(c, other, &is_so, err));
        if (!is_so)
            continue;
        skip_records(c, &c->scan.reached, other, may_start_over && !c->original);
        file->is_exhausted = true;
        return TU_OK;
    }
    if (c->original) {
        skip_records(c, &c->copied, c->original, false);
    } else if (file->is_prefix && !only_whole) {
        if (!is_in_doubt)
            scan_move_offset(&c->scan, &(file_state){0}, file);
        file->is_prefix = false;
        file->is_copy = is_in_doubt;
        c->source->files_have_changed = true;
    }
    return TU_OK;
}

static tu_status compare(source *s, tu_emitter *emitter, file_state *file, bool only_whole,
                         tu_error *err)
{
    comparison c = {s, emitter, file};
    const file_state *from = file->is_prefix ? NULL : file;
    const content *passed = from ? &from->read : &(content){0};
    if (file->is_rewritten || s->config->on_copy == COPY_READ || is_pipe(s->config))
        return TU_OK;
    for (const file_state *other = s->files.items; other < s->files.items + s->files.count; other++)
        if (other != file && other->read.records > passed->records &&
            content_begins_alike(&other->read, passed))
            TU_PUSH(c.candidates, c.count, other);
    if (!c.count && !file->is_prefix)
        return TU_OK;
    tu_status st = scan_open(&c.scan, s, file, from, err);
    if (st == TU_OK && (st = scan_file(&c, err)) == TU_OK)
        st = conclude(&c, only_whole, err);
    lines_close(&c.scan.lines);
    free(c.candidates);
    return st;
}

tu_status copies_skip(source *s, tu_emitter *emitter, file_state *file, tu_error *err)
{
    return compare(s, emitter, file, false, err);
}

tu_status copies_find_new(source *s, tu_emitter *emitter, tu_error *err)
{
    for (file_state *file = s->files.items; file && file < s->files.items + s->files.count; file++)
        if (!file->offset && file->size > 0 && !file->is_exhausted)
            TU_TRY(compare(s, emitter, file, true, err));
    return TU_OK;
}

bool copies_include(const file_list *files, const file_state *known)
{
    for (size_t i = 0; i < files->count && known->read.records; i++) {
        const file_state *other = &files->items[i];
        if ((other->is_copy || known->is_copy) && other->read.records &&
            content_begins_alike(&other->read, &known->read))
            return true;
    }
    return false;
}
