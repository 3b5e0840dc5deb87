#include "source/mysql/payload.h"

#include <zstd.h>

enum { FIELD_END, FIELD_ALGORITHM = 2, ALGORITHM_ZSTD = 0, ALGORITHM_NONE = 255 };
enum { STEP_BYTES = 64 * 1024, MAX_EVENT = 1024 * 1024 * 1024 + 65536 };

bool payload_open(payload *p, const event *e)
{
    cursor b = e->body;
    uint64_t algorithm = ALGORITHM_ZSTD;
    for (uint64_t field; (field = cursor_lenenc(&b)) != FIELD_END;) {
        cursor value = cursor_take(&b, cursor_lenenc(&b));
        algorithm = field == FIELD_ALGORITHM ? cursor_lenenc(&value) : algorithm;
    }
    p->context = p->context ? p->context : ZSTD_createDCtx();
    p->is_open = true;
    p->is_plain = algorithm == ALGORITHM_NONE;
    p->input = b;
    p->output.size = p->taken = 0;
    return !b.failed && (p->is_plain || algorithm == ALGORITHM_ZSTD) && p->context &&
           !ZSTD_isError(ZSTD_DCtx_reset(p->context, ZSTD_reset_session_only));
}

/* Inflates until so many bytes wait to be taken, or the input is used up. */
static bool fill(payload *p, size_t size)
{
    for (bool moves = true; moves && p->output.size - p->taken < size;) {
        if (p->taken)
            memmove(p->output.data, p->output.data + p->taken, p->output.size -= p->taken);
        p->taken = 0;
        ZSTD_inBuffer in = {p->input.at, cursor_left(&p->input), 0};
        ZSTD_outBuffer out = {tu_buffer_reserve(&p->output, STEP_BYTES), STEP_BYTES, 0};
        if (p->is_plain)
            memcpy(out.dst, in.src, in.pos = out.pos = TU_MIN(in.size, out.size));
        else if (ZSTD_isError(ZSTD_decompressStream(p->context, &out, &in)))
            return false;
        cursor_take(&p->input, in.pos);
        p->output.size += out.pos;
        moves = in.pos || out.pos;
    }
    return true;
}

static cursor waiting(const payload *p)
{
    cursor all = cursor_over(p->output.data, p->output.size);
    cursor_take(&all, p->taken);
    return all;
}

bool payload_next(payload *p, event *e)
{
    if (!fill(p, EVENT_HEADER_BYTES))
        return false;
    cursor b = waiting(p);
    p->is_open = cursor_left(&b) > 0;
    if (!p->is_open)
        return true;
    cursor_take(&b, EVENT_SIZE_AT);
    uint64_t size = cursor_le(&b, 4);
    if (size > MAX_EVENT || !fill(p, size))
        return false;
    b = waiting(p);
    p->taken += size;
    return event_read(cursor_take(&b, size), e);
}

void payload_free(payload *p)
{
    ZSTD_freeDCtx(p->context);
    tu_buffer_free(&p->output);
    *p = (payload){0};
}
