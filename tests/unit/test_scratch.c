/* The spool's file: it gives records back, has no name, and shows nothing of them. */
#include "support/test.h"

/* test.h has a function of that name. */
#define scratch scratch_file
#include "runtime/scratch.h"
#undef scratch

#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define SECRET "4111-1111-1111-1111 "

static char *new_folder(const char *name)
{
    assert_int_equal(mkdir(scratch(name), 0700), 0);
    char *real = realpath(scratch(name), NULL), *folder = textf("%s", real);
    free(real);
    return folder;
}

/* A path by which to reach the file that this process has open in the folder, or NULL. */
static char *open_file_in(const char *folder)
{
    char *found = NULL, *prefix = textf("%s/", folder);
    glob_t links;
    assert_int_equal(glob("/proc/self/fd/*", 0, NULL, &links), 0);
    for (size_t i = 0; i < links.gl_pathc; i++) {
        char path[PATH_MAX] = "";
        if (readlink(links.gl_pathv[i], path, sizeof path - 1) > 0 &&
            strncmp(path, prefix, strlen(prefix)) == 0)
            found = textf("%s", links.gl_pathv[i]);
    }
    globfree(&links);
    return found;
}

static tu_buffer bytes_on_disk(const char *folder)
{
    tu_buffer bytes = {0};
    const char *path = open_file_in(folder);
    assert_true(path && tu_buffer_add_file(&bytes, path));
    return bytes;
}

static scratch_place add(scratch_file *s, const char *data, size_t size)
{
    tu_buffer record = {0};
    scratch_place place = {0};
    tu_buffer_add(&record, data, size);
    assert_true(scratch_add(s, &record, &place));
    assert_int_equal(place.size, size);
    tu_buffer_free(&record);
    return place;
}

static void expect_record(scratch_file *s, scratch_place place, const char *data)
{
    tu_buffer record = {0};
    tu_buffer_add_char(&record, '>');
    assert_true(scratch_get(s, place, &record));
    assert_int_equal(record.size, 1 + place.size);
    assert_int_equal(record.data[0], '>');
    assert_memory_equal(record.data + 1, data, place.size);
    tu_buffer_free(&record);
}

static void records_come_back_in_any_order(void **state)
{
    enum { RECORDS = 200, LARGEST = 1 << 20 };
    /* Around the cipher's block of 16 bytes. */
    static const size_t first_sizes[] = {1, 15, 16, 17, LARGEST};
    static char noise[LARGEST + RECORDS];
    scratch_place places[RECORDS];
    scratch_file *s = scratch_new(new_folder("order"));
    uint64_t seed = 1;
    (void)state;
    for (size_t i = 0; i < sizeof noise; i++)
        noise[i] = (char)random_next(&seed);
    for (size_t i = 0; i < RECORDS; i++) {
        size_t size = i < TU_COUNT(first_sizes) ? first_sizes[i] : 1 + random_next(&seed) % 5000;
        places[i] = add(s, noise + i, size);
        size_t earlier = random_next(&seed) % (i + 1);
        expect_record(s, places[earlier], noise + earlier);
    }
    for (size_t i = RECORDS; i-- > 0;)
        expect_record(s, places[i], noise + i);
    scratch_free(s);
}

static void the_file_has_no_name_and_ends_with_its_records(void **state)
{
    const char *folder = new_folder("unlinked");
    scratch_file *s = scratch_new(folder);
    struct stat file;
    (void)state;
    assert_null(open_file_in(folder));
    add(s, SECRET, strlen(SECRET));
    const char *path = open_file_in(folder);
    if (!path || stat(path, &file) != 0)
        test_fail("no file is open in %s", folder);
    assert_int_equal(file.st_nlink, 0);
    assert_int_equal(file.st_mode & (S_IRWXG | S_IRWXO), 0);

    scratch_clear(s);
    assert_null(open_file_in(folder));
    scratch_place place = add(s, "again", 5);
    assert_int_equal(place.offset, 0);
    expect_record(s, place, "again");
    scratch_free(s);
    assert_null(open_file_in(folder));
    assert_int_equal(rmdir(folder), 0);
}

/* The same text is written again and again, into two files. A key stream that was used twice would
 * show as two equal blocks. */
static void the_file_holds_no_clear_text_and_no_block_twice(void **state)
{
    enum { BLOCK = 16, FILES = 2, RECORDS = 8, SIZE = BLOCK * 40 };
    char text[SIZE];
    tu_map blocks = {0};
    (void)state;
    for (size_t i = 0; i < SIZE; i++)
        text[i] = SECRET[i % BLOCK];
    for (int file = 0; file < FILES; file++) {
        const char *folder = new_folder(textf("encrypted-%d", file));
        scratch_file *s = scratch_new(folder);
        for (int i = 0; i < RECORDS; i++)
            add(s, text, SIZE);
        tu_buffer disk = bytes_on_disk(folder);
        assert_int_equal(disk.size, RECORDS * SIZE);
        assert_null(memmem(disk.data, disk.size, SECRET, BLOCK / 2));
        for (size_t at = 0; at < disk.size; at += BLOCK) {
            assert_null(tu_map_find(&blocks, disk.data + at, BLOCK));
            tu_map_put(&blocks, disk.data + at, BLOCK);
        }
        tu_buffer_free(&disk);
        scratch_free(s);
    }
    tu_map_free(&blocks);
}

static void a_failure_is_told_and_does_not_last(void **state)
{
    scratch_file *s = scratch_new(scratch("late"));
    scratch_place place = {0};
    tu_buffer record = {0};
    (void)state;
    tu_buffer_add_text(&record, "row");
    assert_false(scratch_add(s, &record, &place));
    assert_int_equal(errno, ENOENT);
    assert_int_equal(place.size, 0);

    const char *folder = new_folder("late");
    place = add(s, "row", 3);
    expect_record(s, place, "row");

    const char *path = open_file_in(folder);
    assert_true(path && truncate(path, 2) == 0);
    assert_false(scratch_get(s, place, &record));
    assert_int_equal(errno, EIO);
    assert_int_equal(record.size, 3);
    tu_buffer_free(&record);
    scratch_free(s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_come_back_in_any_order),
        cmocka_unit_test(the_file_has_no_name_and_ends_with_its_records),
        cmocka_unit_test(the_file_holds_no_clear_text_and_no_block_twice),
        cmocka_unit_test(a_failure_is_told_and_does_not_last),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
