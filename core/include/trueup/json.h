/* Reads JSON in place. A value is returned as its own text, so no number is ever rounded. */
#ifndef TRUEUP_JSON_H
#define TRUEUP_JSON_H

#include <trueup/buffer.h>

typedef struct tu_span {
    const char *data;
    size_t size;
} tu_span;

#define TU_JSON_MAX_DEPTH 512

typedef struct tu_json {
    const char *at, *end;
    /* Why reading stopped at `at`, or NULL. If `at` is `end`, the text may merely be incomplete. */
    const char *fault;
    size_t members; /* read so far */
    uint64_t reserved;
} tu_json;

static inline tu_json tu_json_over(tu_span text)
{
    return (tu_json){text.data, text.data + text.size, NULL, 0, 0};
}

/* tu_json_value reads one value. tu_json_member reads the next member of an object, replaces the
 * contents of `name` with its name, and also returns false at the object's end. Both validate what
 * they read, including UTF-8, and that only white space follows the end. */
TU_EXPORT bool tu_json_value(tu_json *json, tu_span *value);
TU_EXPORT bool tu_json_member(tu_json *json, tu_buffer *name, tu_span *value);

/* Like tu_json_member, for the elements of an array. */
TU_EXPORT bool tu_json_element(tu_json *json, tu_span *value);

/* Appends the unescaped contents of a string, or any other value as it is written. The value must
 * come from one of the functions above. */
TU_EXPORT void tu_json_add_text(tu_buffer *out, tu_span value);

#endif
