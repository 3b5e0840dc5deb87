/* A guest is a client on loopback, without a token, that belongs to neither the pipeline's user nor
 * root. It may watch the pipeline, but may not change it or see anything that can hold a row's key
 * or values. */
#ifndef CONTROL_GUEST_H
#define CONTROL_GUEST_H

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/socket.h>

/* Whether the peer of this TCP connection is a guest. A peer whose owner cannot be determined is
 * one. */
bool guest_is_peer(int fd);

/* Finds the owner of the socket that is connected from `from` to `to`, in a table such as
 * /proc/net/tcp, whose addresses are those of `family`. */
bool socket_table_find(FILE *table, int family, const struct sockaddr_storage *from,
                       const struct sockaddr_storage *to, uid_t *owner);

/* Redacts all text in a document except names, times and fixed keywords. */
void guest_redact(json_t *document);

#endif
