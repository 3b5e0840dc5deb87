/* Copies arguments into protected pages, so that a plugin faults if it writes to them, reads past
 * their end or uses them after the call. No page is reused, and a guard page follows each copy. */
#include "conform/trial.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_LOANS = 8192, ALIGNMENT = 16 };
#define SPACE ((size_t)1 << 30)

struct loan {
    const char *what;
    char *start;
    size_t size, used;
    bool has_ended;
};

static char *space;
static loan loans[MAX_LOANS];
static atomic_size_t space_used, loan_count;

void loans_begin(void)
{
    space = mmap(NULL, SPACE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (space == MAP_FAILED)
        trial_fail("cannot reserve memory: %s", strerror(errno));
}

loan *loan_new(const char *what)
{
    size_t index = loan_count++;
    if (index >= MAX_LOANS)
        trial_fail("it takes more calls than a check has room for");
    loans[index].what = what;
    return &loans[index];
}

static void open_pages(loan *l, size_t size)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    l->size = (size / page + 1) * page;
    size_t at = atomic_fetch_add(&space_used, l->size + page);
    if (at + l->size + page > SPACE || mprotect(space + at, l->size, PROT_READ | PROT_WRITE) != 0)
        trial_fail("no memory is left for %s", l->what);
    l->start = space + at;
}

/* Appends a copy to the loan's pages. Before they are allocated, it only adds up the size. */
static void *place(loan *l, const void *data, size_t size)
{
    void *copy = l->start && data ? memcpy(l->start + l->used, data, size) : NULL;
    l->used += (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    return copy;
}

static const void *lend(loan *l, void *(*copy)(loan *l, const void *data, size_t count),
                        const void *data, size_t count)
{
    copy(l, data, count);
    open_pages(l, l->used);
    l->used = 0;
    const void *result = copy(l, data, count);
    mprotect(l->start, l->size, PROT_READ);
    return result;
}

const void *loan_bytes(loan *l, const void *data, size_t size)
{
    open_pages(l, size);
    const void *copy = memcpy(l->start + l->size - size, data, size);
    mprotect(l->start, l->size, PROT_READ);
    return copy;
}

static tu_vector *copy_vector(loan *l, const tu_vector *from)
{
    tu_vector v = *from;
    v.valid = place(l, v.valid, v.capacity / 8);
    v.absent = place(l, v.absent, v.capacity / 8);
    v.offsets = place(l, v.offsets, v.offsets ? (v.length + 1) * sizeof(uint32_t) : 0);
    v.data = place(l, v.data, v.data_capacity);
    v.elements = v.elements ? copy_vector(l, v.elements) : NULL;
    return place(l, &v, sizeof v);
}

static void *copy_batch(loan *l, const void *data, size_t columns)
{
    tu_batch b = *(const tu_batch *)data;
    tu_vector **vectors = place(l, b.vectors, columns * sizeof(tu_vector *));
    for (size_t i = 0; i < columns; i++) {
        tu_vector *copy = copy_vector(l, b.vectors[i]);
        if (vectors)
            vectors[i] = copy;
    }
    b.vectors = vectors;
    b.ops = place(l, b.ops, b.rows);
    b.versions = place(l, b.versions, b.rows * sizeof *b.versions);
    b.origins = place(l, b.origins, b.rows * sizeof *b.origins);
    return place(l, &b, sizeof b);
}

const tu_batch *loan_batch(loan *l, const tu_batch *batch)
{
    return lend(l, copy_batch, batch, batch->schema->column_count);
}

static void *copy_records(loan *l, const void *data, size_t count)
{
    const tu_record *from = data;
    tu_record *records = place(l, from, count * sizeof *from);
    for (size_t i = 0; i < count; i++) {
        const char *key = place(l, from[i].key, strlen(from[i].key) + 1);
        const char *value = place(l, from[i].value, from[i].value ? strlen(from[i].value) + 1 : 0);
        if (records) {
            records[i].key = key;
            records[i].value = value;
        }
    }
    return records;
}

const tu_record *loan_records(loan *l, const tu_record *records, size_t count)
{
    return lend(l, copy_records, records, count);
}

void loan_end(loan *l)
{
    l->has_ended = true;
    mprotect(l->start, l->size, PROT_NONE);
    madvise(l->start, l->size, MADV_DONTNEED);
}

const char *loan_at(const void *address, bool *has_ended)
{
    for (size_t i = 0; i < TU_MIN(loan_count, MAX_LOANS); i++)
        if (loans[i].start &&
            (uintptr_t)address - (uintptr_t)loans[i].start < loans[i].size + 4 * ALIGNMENT) {
            *has_ended = loans[i].has_ended;
            return loans[i].what;
        }
    return NULL;
}
