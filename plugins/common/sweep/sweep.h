/* Positions for a source that has no log, and sweeps over all of its tables or files in turn.
 *
 * Such a position is a moment, which is a counter, followed by the source's own offsets. Each
 * request for the head begins a new moment, and a sweep that begins in that moment reaches it.
 * Moments count within one process only, so all those of another process lie before them. */
#ifndef COMMON_SWEEP_H
#define COMMON_SWEEP_H

#include <trueup/trueup.h>

enum { NO_MOMENT = -1 };

int64_t sweep_now(void);
int64_t sweep_next_moment(void);

/* The caller frees it. */
char *sweep_position(int64_t moment, const char *offsets);
int64_t sweep_moment(const char *position);
const char *sweep_offsets(const char *position);

/* Appends a word to the offsets, encoded so that it has no space and only ASCII. */
void sweep_add_word(tu_buffer *offsets, const char *word);
/* Reads the next word, and moves past it. The caller frees it. */
char *sweep_take_word(const char **offsets);
int64_t sweep_take_number(const char **offsets);

/* Tells the engine that a sweep which began at `began`, by tu_wall_micros, has emitted all that it
 * found. The lag is measured from this, because a request for the head would cause a sweep. */
void sweep_report_end(tu_emitter *emitter, int64_t began);

/* For tu_source_ops. */
tu_status sweep_peek_head(void *handle, const char *stream, char **position, tu_error *err);
int sweep_compare(const char *a, const char *b);
tu_status sweep_locate(void *handle, const char *stream, tu_place place, char **position,
                       tu_error *err);

#endif
