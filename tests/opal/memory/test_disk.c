/* Spill files on their own. The shuffler's suite has their privacy and their failures. */
#include "opal/memory/disk.h"
#include "opal/util/util.h"
#include "tests/support/harness.h"

#include <sys/resource.h>

enum { LARGEST_PART = 6000, THREADS = 4 };

static void expect_item(const faro_extent_t *extent, const faro_disk_item_t *item)
{
    char bytes[2 * LARGEST_PART];
    ASSERT_OK(faro_disk_read(extent, bytes));
    ASSERT(memcmp(bytes, item->head, item->head_size) == 0);
    ASSERT(memcmp(bytes + item->head_size, item->tail, item->tail_size) == 0);
}

/* Items lie across the file system's blocks, and a quarter of their parts are empty. */
static void write_and_free_by_turns(int index, void *disk)
{
    test_random_t random = test_random((uint64_t)index);
    char source[2 * LARGEST_PART];
    for (size_t i = 0; i < sizeof source; i++) {
        source[i] = (char)(test_random_next(&random) | 1);
    }
    faro_disk_item_t items[FARO_DISK_MAX_ITEMS];
    faro_extent_t extents[FARO_DISK_MAX_ITEMS];
    for (size_t i = 0; i < FARO_DISK_MAX_ITEMS; i++) {
        items[i] = (faro_disk_item_t){
            source + i, i % 4 == 1 ? 0 : test_random_below(&random, LARGEST_PART), source + 2 * i,
            i % 4 == 2 ? 0 : test_random_below(&random, LARGEST_PART)};
    }
    ASSERT_OK(faro_disk_write(disk, items, FARO_DISK_MAX_ITEMS, extents));
    for (size_t first = 0; first < 3; first++) {
        for (size_t i = first; i < FARO_DISK_MAX_ITEMS; i += 3) {
            expect_item(&extents[i], &items[i]);
            faro_disk_free(&extents[i]);
            faro_disk_free(&extents[i]);
        }
    }
}

SERIAL_TEST(freeing_an_extent_harms_neither_its_neighbours_nor_other_threads)
{
    faro_disk_t *disk;
    ASSERT_OK(faro_disk_create(test_directory(), &disk));
    test_run_threads(THREADS, write_and_free_by_turns, disk);
    faro_disk_destroy(disk);
}

SERIAL_TEST(a_failed_write_stores_nothing_and_spares_what_was_written_before)
{
    char bytes[LARGEST_PART] = "first";
    const faro_disk_item_t items[] = {{bytes, 100, bytes, 0}, {bytes, sizeof bytes, bytes, 0}};
    faro_extent_t first;
    faro_extent_t refused[2] = {{0}};
    faro_disk_t *disk;
    ASSERT_OK(faro_disk_create(test_directory(), &disk));
    ASSERT_OK(faro_disk_write(disk, items, 1, &first));

    struct rlimit limit;
    ASSERT(getrlimit(RLIMIT_FSIZE, &limit) == 0);
    ASSERT(setrlimit(RLIMIT_FSIZE, &(struct rlimit){sizeof bytes, limit.rlim_max}) == 0);
    const faro_status_t status = faro_disk_write(disk, items, 2, refused);
    ASSERT(setrlimit(RLIMIT_FSIZE, &limit) == 0);
    ASSERT_FAILS(FARO_ERR_SYSTEM, status, test_directory());
    ASSERT(refused[0].file == NULL && refused[1].file == NULL);

    expect_item(&first, &items[0]);
    faro_disk_free(&first);
    faro_disk_destroy(disk);
}
