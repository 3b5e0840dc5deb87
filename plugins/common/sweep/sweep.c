#include "common/sweep/sweep.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

static _Atomic int64_t now;

static uint64_t own_process(void)
{
    static _Atomic uint64_t token;
    uint64_t none = 0;
    if (!token)
        atomic_compare_exchange_strong(&token, &none,
                                       (uint64_t)tu_wall_micros() ^ (uint64_t)getpid() << 40);
    return token;
}

int64_t sweep_now(void)
{
    return now;
}

int64_t sweep_next_moment(void)
{
    return ++now;
}

char *sweep_position(int64_t moment, const char *offsets)
{
    return tu_format("%" PRIx64 "/%" PRId64 "%s", own_process(), moment, offsets);
}

int64_t sweep_moment(const char *position)
{
    char *rest;
    bool is_own = strtoull(position, &rest, 16) == own_process();
    return is_own && *rest == '/' ? strtoll(rest + 1, NULL, 10) : NO_MOMENT;
}

const char *sweep_offsets(const char *position)
{
    return position + strcspn(position, " ");
}

void sweep_add_word(tu_buffer *offsets, const char *word)
{
    tu_buffer_add_char(offsets, ' ');
    for (; *word; word++) {
        bool is_plain = *word > ' ' && *word <= '~' && *word != '%';
        tu_buffer_add_char(offsets, (char)(is_plain ? *word : '%'));
        if (!is_plain)
            tu_buffer_add_hex(offsets, word, 1);
    }
}

char *sweep_take_word(const char **offsets)
{
    tu_buffer word = {0};
    const char *at = *offsets + (**offsets == ' ');
    for (; *at && *at != ' '; at++) {
        bool is_coded = *at == '%' && at[1] && at[2];
        tu_buffer_add_char(&word,
                           (char)(is_coded ? strtol((char[]){at[1], at[2], 0}, NULL, 16) : *at));
        at += is_coded ? 2 : 0;
    }
    *offsets = at;
    return tu_buffer_take(&word);
}

int64_t sweep_take_number(const char **offsets)
{
    char *word = sweep_take_word(offsets);
    int64_t number = strtoll(word, NULL, 10);
    free(word);
    return number;
}

void sweep_report_end(tu_emitter *emitter, int64_t began)
{
    if (emitter->caught_up)
        emitter->caught_up(emitter, began);
}

tu_status sweep_peek_head(void *handle, const char *stream, char **position, tu_error *err)
{
    (void)handle;
    (void)stream;
    (void)err;
    *position = NULL;
    return TU_OK;
}

int sweep_compare(const char *a, const char *b)
{
    int64_t left = sweep_moment(a), right = sweep_moment(b);
    return (left > right) - (left < right);
}

tu_status sweep_locate(void *handle, const char *stream, tu_place place, char **position,
                       tu_error *err)
{
    (void)handle;
    (void)stream;
    (void)place;
    (void)err;
    *position = sweep_position(sweep_next_moment(), "");
    return TU_OK;
}
