/* Refusing a chunk that is damaged or makes no sense. */
#include "opal/util/util.h"
#include "shuffler/format/log.h"
#include "tests/support/harness.h"

enum { RUNS = 20, LONGEST_RUN = 400, LARGEST_GAP = 50, RECORDS = 64 };

typedef struct specimen {
    faro_chunk_header_t header;
    _Alignas(64) char body[RECORDS + RUNS * (LONGEST_RUN + sizeof(faro_run_entry_t))];
} specimen_t;

static faro_run_entry_t *index_of(specimen_t *chunk)
{
    return (void *)(chunk->body + chunk->header.end);
}

/* Partitions are unevenly spaced, and each run's bytes are its number. */
static specimen_t make_specimen(uint64_t seed)
{
    test_random_t random = test_random(seed);
    specimen_t chunk = {
        .header = {
            .flags = FARO_CHUNK_SCATTERED, .num_runs = RUNS, .begin = RECORDS, .end = RECORDS}};
    faro_chunk_header_t *header = &chunk.header;
    faro_run_entry_t index[RUNS];
    for (int i = 0; i < RUNS; i++) {
        const uint32_t size = 8 + 8 * (uint32_t)test_random_below(&random, LONGEST_RUN / 8);
        header->last += 1 + (uint32_t)test_random_below(&random, i % 5 == 0 ? LARGEST_GAP : 2);
        index[i] = (faro_run_entry_t){header->last, (uint32_t)header->end - RECORDS, 1, size - 8};
        memset(chunk.body + header->end, i, size);
        header->end += size;
        header->messages++;
        header->bytes += size - 8;
    }
    header->first = index[0].partition;
    memcpy(index_of(&chunk), index, sizeof index);
    return chunk;
}

static faro_status_t validate(const specimen_t *chunk, size_t size)
{
    return faro_chunk_validate(&chunk->header, chunk->body, size, NULL, 0);
}

static faro_status_t stamp_and_validate(specimen_t *chunk)
{
    faro_chunk_stamp(&chunk->header, chunk->body, NULL, false);
    return validate(chunk, faro_chunk_body_size(&chunk->header));
}

/* Gives how many of the stretch's bits can be flipped unnoticed. */
static size_t unnoticed_flips(const specimen_t *chunk, void *stretch, size_t size)
{
    const size_t body_size = faro_chunk_body_size(&chunk->header);
    unsigned char *bytes = stretch;
    size_t count = 0;
    for (size_t bit = 0; bit < 8 * size; bit++) {
        bytes[bit / 8] ^= (unsigned char)(1U << bit % 8);
        count += validate(chunk, body_size) != FARO_ERR_CORRUPT;
        bytes[bit / 8] ^= (unsigned char)(1U << bit % 8);
    }
    return count;
}

SERIAL_TEST(every_flipped_bit_of_header_and_index_shows_and_of_the_data_only_with_checksums)
{
    for (int with_data = 0; with_data <= 1; with_data++) {
        specimen_t chunk = make_specimen(0);
        faro_chunk_stamp(&chunk.header, chunk.body, NULL, with_data);
        ASSERT_OK(validate(&chunk, faro_chunk_body_size(&chunk.header)));
        ck_assert_uint_eq(unnoticed_flips(&chunk, &chunk.header, sizeof chunk.header), 0);
        ck_assert_uint_eq(unnoticed_flips(&chunk, chunk.body + RECORDS,
                                          faro_chunk_body_size(&chunk.header) - RECORDS),
                          0);
        ck_assert_uint_eq(unnoticed_flips(&chunk, chunk.body, RECORDS),
                          with_data ? 0 : 8 * RECORDS);
    }
}

SERIAL_TEST(an_index_that_makes_no_sense_is_refused_though_its_checksum_is_right)
{
    specimen_t sound = make_specimen(0);
    const faro_run_entry_t entry = index_of(&sound)[5];
    const faro_run_entry_t before = index_of(&sound)[4];
    const faro_run_entry_t senseless[] = {
        {before.partition, entry.offset, 1, 0},    {entry.partition, before.offset, 1, 0},
        {entry.partition, entry.offset + 4, 1, 0}, {entry.partition, UINT32_MAX - 7, 1, 0},
        {entry.partition, entry.offset, 0, 0},     {entry.partition, entry.offset, LONGEST_RUN, 0}};
    ASSERT_OK(stamp_and_validate(&sound));
    for (size_t i = 0; i < FARO_ARRAY_SIZE(senseless); i++) {
        specimen_t chunk = sound;
        index_of(&chunk)[5] = senseless[i];
        test_note("entry %zu", i);
        ASSERT_FAILS(FARO_ERR_CORRUPT, stamp_and_validate(&chunk), "index");
    }
}

/* Appends records of 8 bytes each, for the partitions from 0 up. Returns how many did not fit. */
static uint32_t append_to_log(specimen_t *log, size_t capacity, uint32_t count)
{
    _Alignas(64) char block[RUNS * 16] = {0};
    faro_index_entry_t entries[RUNS];
    for (uint32_t i = 0; i < count; i++) {
        entries[i] = (faro_index_entry_t){i, 16 * i, 8};
        faro_store_word(block + entries[i].offset, faro_record_word(0, 8));
    }
    faro_records_t records = {.block = block, .entries = entries, .count = count, .num_ids = count};
    faro_log_append(&log->header, log->body, capacity, &records);
    ck_assert_uint_eq(records.id, count - records.count);
    return records.count;
}

SERIAL_TEST(a_log_takes_what_fits_and_shows_any_flipped_bit_without_checksums)
{
    specimen_t log = {.header.flags = FARO_CHUNK_LOG};
    const size_t stretch = sizeof(faro_log_stretch_t);
    const size_t record = sizeof(faro_log_tag_t) + 16;
    ck_assert_uint_eq(append_to_log(&log, sizeof log.body, 3), 0);
    ck_assert_uint_eq(append_to_log(&log, 2 * stretch + 8 * record - 1, 7), 3);
    ck_assert_uint_eq(log.header.end, 2 * stretch + 7 * record);
    ASSERT_OK(stamp_and_validate(&log));
    ck_assert_uint_eq(unnoticed_flips(&log, log.body, log.header.end), 0);

    faro_log_tag_t *tag = (void *)(log.body + stretch);
    const faro_log_tag_t senseless[] = {{0, 0}, {0, 12}, {0, 24}, {0, UINT32_MAX - 7}, {4, 16}};
    for (size_t i = 0; i < FARO_ARRAY_SIZE(senseless); i++) {
        *tag = senseless[i];
        test_note("tag %zu", i);
        ASSERT_FAILS(FARO_ERR_CORRUPT, stamp_and_validate(&log), "index");
    }
}
