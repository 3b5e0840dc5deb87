#include "control/guest.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <trueup/buffer.h>
#include <unistd.h>

/* The fields of a line in /proc/net/tcp. */
enum { FIELD_LOCAL = 1, FIELD_REMOTE, FIELD_UID = 7, FIELD_INODE = 9, FIELDS };

/* Formats an address as /proc/net/tcp does. An IPv6 socket can connect to an IPv4 address, which
 * then appears in its mapped form. */
static void add_address(tu_buffer *out, int family, const struct sockaddr_storage *address)
{
    const struct sockaddr_in *v4 = (const struct sockaddr_in *)address;
    const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)address;
    bool is_v4 = address->ss_family == AF_INET;
    uint32_t words[4] = {0, 0, htonl(0xffff), v4->sin_addr.s_addr};
    if (!is_v4)
        memcpy(words, &v6->sin6_addr, sizeof words);
    for (size_t i = family == AF_INET ? 3 : 0; i < TU_COUNT(words); i++)
        tu_buffer_printf(out, "%08X", words[i]);
    tu_buffer_printf(out, ":%04X", ntohs(is_v4 ? v4->sin_port : v6->sin6_port));
}

bool socket_table_find(FILE *table, int family, const struct sockaddr_storage *from,
                       const struct sockaddr_storage *to, uid_t *owner)
{
    tu_buffer local = {0}, remote = {0};
    char line[512];
    bool found = false;
    add_address(&local, family, from);
    add_address(&remote, family, to);
    while (!found && fgets(line, sizeof line, table)) {
        char *fields[FIELDS], *rest;
        for (size_t i = 0; i < FIELDS; i++)
            fields[i] = strtok_r(i ? NULL : line, " \n", &rest);
        /* A socket that its process has closed has no inode, and is listed as root's. */
        found = fields[FIELD_INODE] && strcmp(fields[FIELD_INODE], "0") != 0 &&
                strcmp(fields[FIELD_LOCAL], tu_buffer_text(&local)) == 0 &&
                strcmp(fields[FIELD_REMOTE], tu_buffer_text(&remote)) == 0;
        if (found)
            *owner = (uid_t)strtoul(fields[FIELD_UID], NULL, 10);
    }
    tu_buffer_free(&local);
    tu_buffer_free(&remote);
    return found;
}

/* Not through netlink, which the service's sandbox forbids. */
static bool find_owner(int family, const struct sockaddr_storage *from,
                       const struct sockaddr_storage *to, uid_t *owner)
{
    FILE *table = fopen(family == AF_INET ? "/proc/self/net/tcp" : "/proc/self/net/tcp6", "re");
    bool found = table && socket_table_find(table, family, from, to, owner);
    if (table)
        fclose(table);
    return found;
}

bool guest_is_peer(int fd)
{
    enum { READINGS = 3 }; /* a read may skip a line if other sockets close */
    struct sockaddr_storage peer = {0}, own = {0};
    uid_t owner;
    if (getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) != 0 ||
        getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof own}) != 0)
        return true;
    for (int i = 0; i < READINGS; i++)
        if ((peer.ss_family == AF_INET && find_owner(AF_INET, &peer, &own, &owner)) ||
            find_owner(AF_INET6, &peer, &own, &owner))
            return owner != geteuid() && owner != 0;
    return true;
}

/* This is an allowlist, so that a new member is hidden by default. "position" is not in it, because
 * a polled table's position is a value from one of its rows. */
static bool is_public(const char *member)
{
    static const char *const members[] = {"action",  "id",     "name",   "now",     "paused_until",
                                          "since",   "sink",   "source", "started", "state",
                                          "status",  "table",  "target", "time",    "where",
                                          "unready", "version"};
    for (size_t i = 0; i < TU_COUNT(members); i++)
        if (strcmp(members[i], member) == 0)
            return true;
    return false;
}

static void redact(json_t *json, const char *member)
{
    size_t i;
    const char *key;
    json_t *value;
    if (json_is_string(json) && !is_public(member))
        json_string_set(json, strcmp(member, "remedy") == 0 ? "" : "(hidden from other users)");
    json_array_foreach (json, i, value)
        redact(value, member);
    json_object_foreach (json, key, value)
        redact(value, key);
}

void guest_redact(json_t *document)
{
    redact(document, "");
}
