/* The file that lines are appended to. Others may rename, remove or truncate it at any time. */
#ifndef JSONL_FILE_H
#define JSONL_FILE_H

#include <sys/types.h>
#include <trueup/trueup.h>

typedef struct log_file {
    const char *path; /* NULL for stdout */
    int fd;           /* -1 until it is needed, so that `check` creates no file */
    bool has_unsynced;
    off_t end;      /* its size after the last write */
    tu_buffer tail; /* the last bytes before `end` */
} log_file;

log_file log_file_for(const char *path);
/* Both return TU_E_RETRY if lines that were appended since the last sync may be in no file. */
tu_status log_file_append(log_file *f, const tu_buffer *lines, tu_error *err);
tu_status log_file_sync(log_file *f, tu_error *err);
/* The next append opens it again. */
void log_file_close(log_file *f);

#endif
