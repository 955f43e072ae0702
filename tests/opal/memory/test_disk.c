/* Spill space on its own. The shuffler's suite has its privacy and its failures. */
#include "opal/memory/disk.h"
#include "opal/util/util.h"
#include "tests/support/harness.h"

#include <stdlib.h>
#include <sys/resource.h>

enum { LARGEST = 300000, COUNT = 90, THREADS = 4 };

static void expect_bytes(faro_disk_t *disk, faro_extent_t extent, const char *expected)
{
    char *bytes = malloc(extent.size);
    ASSERT(bytes != NULL);
    ASSERT_OK(faro_disk_read(disk, extent, bytes));
    ASSERT(memcmp(bytes, expected, extent.size) == 0);
    free(bytes);
}

/* Extents lie across zones, which are freed, punched and used again meanwhile. */
static void write_and_free_by_turns(int index, void *disk)
{
    test_random_t random = test_random((uint64_t)index);
    char *source = malloc(LARGEST + COUNT);
    ASSERT(source != NULL);
    for (size_t i = 0; i < LARGEST + COUNT; i++) {
        source[i] = (char)(test_random_next(&random) | 1);
    }
    faro_disk_area_t area = {.disk = disk};
    faro_extent_t extents[COUNT];
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < COUNT; i++) {
            ASSERT_OK(faro_disk_append(&area, source + i, 1 + test_random_below(&random, LARGEST),
                                       &extents[i]));
        }
        for (size_t first = 0; first < 3; first++) {
            for (size_t i = first; i < COUNT; i += 3) {
                expect_bytes(disk, extents[i], source + i);
                faro_disk_free(disk, extents[i]);
                faro_disk_reclaim(disk);
            }
        }
    }
    faro_disk_clear(&area);
    free(source);
}

SERIAL_TEST(freeing_an_extent_harms_neither_its_neighbours_nor_other_threads)
{
    faro_disk_t *disk;
    ASSERT_OK(faro_disk_create(test_directory(), &disk));
    test_run_threads(THREADS, write_and_free_by_turns, disk);
    faro_disk_destroy(disk);
}

SERIAL_TEST(the_space_of_a_cleared_area_is_used_again)
{
    faro_disk_t *disk;
    ASSERT_OK(faro_disk_create(test_directory(), &disk));
    faro_disk_area_t lasting = {.disk = disk};
    faro_disk_area_t passing = {.disk = disk};
    faro_extent_t kept;
    faro_extent_t first;
    faro_extent_t second;
    ASSERT_OK(faro_disk_reserve(&passing, 20 * FARO_MIB, &first));
    ASSERT_OK(faro_disk_append(&lasting, "kept", 4, &kept));
    faro_disk_clear(&passing);
    ASSERT_OK(faro_disk_reserve(&passing, 20 * FARO_MIB, &second));
    ck_assert_uint_eq(second.offset, first.offset);
    faro_disk_clear(&passing);
    faro_disk_reclaim(disk);
    expect_bytes(disk, kept, "kept");
    faro_disk_clear(&lasting);
    faro_disk_destroy(disk);
}

SERIAL_TEST(a_failed_write_stores_nothing_and_spares_what_was_written_before)
{
    const char bytes[6000] = "first";
    faro_extent_t first;
    faro_extent_t refused = {0};
    faro_disk_t *disk;
    ASSERT_OK(faro_disk_create(test_directory(), &disk));
    faro_disk_area_t area = {.disk = disk};
    ASSERT_OK(faro_disk_append(&area, bytes, 100, &first));

    struct rlimit limit;
    ASSERT(getrlimit(RLIMIT_FSIZE, &limit) == 0);
    ASSERT(setrlimit(RLIMIT_FSIZE, &(struct rlimit){sizeof bytes, limit.rlim_max}) == 0);
    const faro_status_t status = faro_disk_append(&area, bytes, sizeof bytes, &refused);
    ASSERT(setrlimit(RLIMIT_FSIZE, &limit) == 0);
    ASSERT_FAILS(FARO_ERR_SYSTEM, status, test_directory());
    ck_assert_uint_eq(refused.size, 0);

    expect_bytes(disk, first, bytes);
    faro_disk_clear(&area);
    faro_disk_destroy(disk);
}
