/* Compares the contents of a sink with a story. Each function fails the check on a difference. */
#ifndef CONFORM_READBACK_H
#define CONFORM_READBACK_H

#include "conform/story.h"

/* Uses the sink's reader to compare every value of every row, and checks `fetch`, `digest` and
 * `inspect`. */
void readback_rows(handle *sink, const target *tg, const story *s, const char *when);
/* For an append-only sink, or one without a reader: checks that the latest version of each row
 * appears in what `scan` returns, or in the text files that the sink's options name. Returns false
 * if no row at all is visible. */
bool readback_marks(const trial *t, handle *sink, const target *tg, const story *s,
                    const char *when);

#endif
