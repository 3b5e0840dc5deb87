/* The one login that the front accepts. */
#ifndef FRONT_LOGIN_H
#define FRONT_LOGIN_H

#define FRONT_USER "writer"
#define FRONT_PASSWORD "sink-secret-4f7b"

#endif
