#include "control/control.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define SOCKET_NAME "control.sock"

bool control_attach(const config *c, int fd, bool listen)
{
    /* Go through the folder's descriptor, because a socket's path is limited to about 100 bytes. */
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int folder = open(c->state_dir, O_PATH | O_CLOEXEC);
    if (folder < 0)
        return false;
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" SOCKET_NAME, folder);
    bool attached;
    if (listen) {
        unlinkat(folder, SOCKET_NAME, 0);
        attached = bind(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
                   fchmodat(folder, SOCKET_NAME, 0600, 0) == 0;
    } else {
        attached = connect(fd, (struct sockaddr *)&address, sizeof address) == 0;
    }
    int cause = errno;
    close(folder);
    errno = cause;
    return attached;
}

int control_connect(const config *c)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && !control_attach(c, fd, false)) {
        close(fd);
        return -1;
    }
    return fd;
}

static tu_status read_reply(tu_buffer *message, tu_buffer *reply, tu_error *err)
{
    const char *text = tu_buffer_text(message), *body = strstr(text, "\r\n\r\n");
    const char *length = strcasestr(text, "\r\ncontent-length:");
    size_t size = body ? message->size - (size_t)(body + 4 - text) : 0;
    if (!body || !length || strtoull(strchr(length, ':') + 1, NULL, 10) != size)
        return tu_error_set(err, TU_E_FAILED, "the pipeline ended before it had answered");
    const char *code = text + strcspn(text, " ");
    if (strncmp(code, " 200", 4) == 0) {
        tu_buffer_add(reply, body + 4, size);
        return TU_OK;
    }
    json_t *json = json_loads(body + 4, 0, NULL);
    const char *cause = json_get_text(json, "error"), *remedy = json_get_text(json, "remedy");
    bool is_usage_error = strncmp(code, " 4", 2) == 0 && strncmp(code, " 409", 4) != 0;
    tu_error_fill(err, is_usage_error ? TU_E_INVALID : TU_E_FAILED, "%s", cause ? cause : body + 4);
    tu_error_advise(err, "%s", remedy ? remedy : "");
    json_decref(json);
    return tu_error_status(err);
}

void control_send(int fd, const char *route, const json_t *body)
{
    tu_buffer message = {0};
    char *json = body ? json_dumps(body, JSON_COMPACT) : NULL;
    tu_buffer_printf(&message, "%s %s HTTP/1.0\r\nContent-Length: %zu\r\n\r\n%s",
                     body ? "POST" : "GET", route, json ? strlen(json) : 0, json ? json : "");
    free(json);
    tu_buffer_write(&message, fd);
    tu_buffer_free(&message);
}

tu_status control_receive(int fd, tu_buffer *reply, tu_error *err)
{
    enum { STEP = 65536 };
    tu_buffer message = {0};
    for (ssize_t got; (got = read(fd, tu_buffer_reserve(&message, STEP), STEP)) > 0;)
        message.size += (size_t)got;
    close(fd);
    tu_status st = read_reply(&message, reply, err);
    tu_buffer_free(&message);
    return st;
}
