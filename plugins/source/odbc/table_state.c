/* For each table, a position has its name, the snapshot that it follows, flags that say which of
 * the next two are present, the offset, and the serial number of its index. */
#include "source/odbc/source.h"

#include <inttypes.h>
#include <stdlib.h>

enum { HAS_OFFSET = 1 << 0, HAS_SERIAL = 1 << 1 };

int64_t state_snapshot(const table_state *p)
{
    const char *after = p->table->after;
    return after ? sweep_take_number(&after) : 0;
}

static void read_offsets(source *s, const char *position, bool is_start)
{
    tu_map names = {0};
    for (size_t i = 0; i < s->state_count; i++)
        tu_map_set_text(&names, s->states[i].table->schema->qualified, i);
    for (const char *offsets = sweep_offsets(position); *offsets;) {
        char *name = sweep_take_word(&offsets);
        int64_t index = tu_map_get_text(&names, name), snapshot = sweep_take_number(&offsets);
        int64_t flags = sweep_take_number(&offsets);
        char *offset = flags & HAS_OFFSET ? sweep_take_word(&offsets) : NULL;
        int64_t serial = flags & HAS_SERIAL ? sweep_take_number(&offsets) : 0;
        table_state *p = index >= 0 ? &s->states[index] : NULL;
        if (p && snapshot == state_snapshot(p) && is_start) {
            free(p->offset);
            p->offset = tu_strdup(offset);
            p->is_set = true;
            p->has_serial = flags & HAS_SERIAL;
            p->serial = serial;
        } else if (p && snapshot == state_snapshot(p)) {
            p->saved_serial = serial;
        }
        free(offset);
        free(name);
    }
    tu_map_free(&names);
}

void states_make(source *s, const tu_setup *setup, const char *position)
{
    s->reached = TU_MAX(sweep_moment(position), 0);
    s->states = tu_alloc(setup->table_count * sizeof *s->states);
    for (; s->state_count < setup->table_count; s->state_count++) {
        const tu_source_table *t = setup->tables[s->state_count];
        s->states[s->state_count] =
            (table_state){t, t->after ? after_offset(t->after) : NULL, .is_set = t->after != NULL,
                          .reconciled = TU_MAX(s->reached, schedule_planned_moment())};
    }
    read_offsets(s, position, true);
}

void states_free(source *s)
{
    for (size_t i = 0; i < s->state_count; i++) {
        free(s->states[i].offset);
        free(s->states[i].highest);
    }
    free(s->states);
    s->states = NULL;
    s->state_count = 0;
}

void states_acknowledge(source *s, const char *position)
{
    read_offsets(s, position, false);
}

void states_emit(const source *s, tu_emitter *emitter)
{
    tu_buffer offsets = {0};
    for (const table_state *p = s->states; p < s->states + s->state_count; p++) {
        if (!p->is_set)
            continue;
        sweep_add_word(&offsets, p->table->schema->qualified);
        tu_buffer_printf(&offsets, " %" PRId64 " %d", state_snapshot(p),
                         (p->offset ? HAS_OFFSET : 0) | (p->has_serial ? HAS_SERIAL : 0));
        if (p->offset)
            sweep_add_word(&offsets, p->offset);
        if (p->has_serial)
            tu_buffer_printf(&offsets, " %" PRId64, p->serial);
    }
    char *position = sweep_position(s->reached, tu_buffer_text(&offsets));
    emitter->position(emitter, position, true);
    free(position);
    tu_buffer_free(&offsets);
}
