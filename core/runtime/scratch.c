#include "runtime/scratch.h"

#include "runtime/files.h"
#include "runtime/lock.h"

#include <errno.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

struct scratch {
    const char *folder;
    lock *lock;
    int file; /* -1 while it is empty */
    uint64_t size, records_made;
    unsigned char key[32];
};

scratch *scratch_new(const char *folder)
{
    scratch *s = tu_alloc(sizeof *s);
    *s = (scratch){folder, lock_new(RANK_IO), -1};
    return s;
}

void scratch_free(scratch *s)
{
    scratch_clear(s);
    lock_free(s->lock);
    free(s);
}

/* AES-256 in counter mode, which both encrypts and decrypts. No two records share a serial. */
static bool apply_cipher(const scratch *s, scratch_place place, char *data)
{
    enum { MOST_AT_ONCE = 1 << 30 };
    unsigned char counter[16] = {0}, *bytes = (unsigned char *)data;
    memcpy(counter, &place.serial, sizeof place.serial);
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    bool good = cipher && EVP_EncryptInit_ex(cipher, EVP_aes_256_ctr(), NULL, s->key, counter);
    for (uint64_t done = 0; good && done < place.size; done += MOST_AT_ONCE)
        good = EVP_EncryptUpdate(cipher, bytes + done, &(int){0}, bytes + done,
                                 (int)TU_MIN(place.size - done, MOST_AT_ONCE));
    EVP_CIPHER_CTX_free(cipher);
    errno = good ? errno : EIO;
    return good;
}

bool scratch_add(scratch *s, tu_buffer *record, scratch_place *place)
{
    lock_acquire(s->lock);
    if (s->file < 0 && getentropy(s->key, sizeof s->key) == 0)
        s->file = temporary_open(s->folder);
    scratch_place next = {s->size, record->size, ++s->records_made};
    bool good = s->file >= 0 && apply_cipher(s, next, record->data) &&
                temporary_write(s->file, next.offset, record->data, record->size);
    if (good) {
        s->size += next.size;
        *place = next;
    }
    lock_release(s->lock);
    return good;
}

bool scratch_get(scratch *s, scratch_place place, tu_buffer *record)
{
    char *data = tu_buffer_reserve(record, place.size);
    lock_acquire(s->lock);
    bool good =
        temporary_read(s->file, place.offset, data, place.size) && apply_cipher(s, place, data);
    lock_release(s->lock);
    record->size += good ? place.size : 0;
    return good;
}

void scratch_clear(scratch *s)
{
    lock_acquire(s->lock);
    if (s->file >= 0)
        temporary_close(s->file);
    s->file = -1;
    s->size = 0;
    lock_release(s->lock);
}
