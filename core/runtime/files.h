/* All that the engine does with files and sockets. The caller holds no lock. After a failure, errno
 * says why. files.c implements this for the program, and tests/sim for the simulator. */
#ifndef RUNTIME_FILES_H
#define RUNTIME_FILES_H

#include <trueup/buffer.h>

/* Appends the whole file to `contents`. */
bool fs_read(const char *path, tu_buffer *contents);
/* After a crash the file has either its old contents or the new ones. */
bool fs_replace(const char *path, const tu_buffer *contents);
/* Creates the file if it must, and returns when the text is on the disk. */
bool fs_append(const char *path, const tu_buffer *text);
bool fs_exists(const char *path);
bool fs_remove(const char *path);

/* Takes the folder's lock, and gives a number for folder_unlock, or -1. errno is EWOULDBLOCK if
 * another process holds the lock. With `create`, a folder that is missing is made. */
int folder_lock(const char *folder, bool create);
void folder_unlock(int number);
/* Text that tells the folder from all others, also on other hosts. The caller frees it. */
char *folder_identity(const char *folder);

/* A file without a name, which ends with the process. The first gives a number for it, or -1. */
int temporary_open(const char *folder);
bool temporary_write(int number, uint64_t offset, const void *data, size_t size);
bool temporary_read(int number, uint64_t offset, void *data, size_t size);
void temporary_close(int number);

/* Whether the other end has closed the socket, or does so within `milliseconds`. A socket of -1
 * is never closed. */
bool socket_is_closed(int socket, int milliseconds);

#endif
