/* Finding a chunk's runs, splitting it, and refusing one that is damaged or makes no sense. */
#include "opal/util/util.h"
#include "shuffler/format/chunk.h"
#include "tests/support/harness.h"

enum { RUNS = 20, LONGEST_RUN = 400, LARGEST_GAP = 50 };

typedef struct specimen {
    faro_chunk_header_t header;
    _Alignas(64) char body[RUNS * (LONGEST_RUN + sizeof(faro_index_entry_t))];
} specimen_t;

static faro_index_entry_t *index_of(specimen_t *chunk)
{
    return (void *)(chunk->body + chunk->header.end);
}

/* Partitions are unevenly spaced, and each run's bytes are its number. */
static specimen_t make_specimen(uint64_t seed)
{
    test_random_t random = test_random(seed);
    specimen_t chunk = {.header.num_runs = RUNS};
    faro_chunk_header_t *header = &chunk.header;
    faro_index_entry_t index[RUNS];
    for (int i = 0; i < RUNS; i++) {
        const uint32_t size = 8 + 8 * (uint32_t)test_random_below(&random, LONGEST_RUN / 8);
        header->last += 1 + (uint32_t)test_random_below(&random, i % 5 == 0 ? LARGEST_GAP : 2);
        index[i] = (faro_index_entry_t){header->last, (uint32_t)header->end, 1, size - 8};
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

/* The piece has the whole's runs for its range of partitions, at the same alignment, and no other.
 */
static void expect_piece_of(specimen_t *whole, const specimen_t *piece)
{
    const faro_index_entry_t *entry = index_of(whole);
    for (uint32_t partition = 0; partition <= whole->header.last; partition++) {
        const bool is_in_whole = entry->partition == partition;
        faro_run_t run;
        const bool is_found = faro_chunk_find_run(&piece->header, piece->body, partition, &run);
        ASSERT(is_found == (is_in_whole && partition >= piece->header.first &&
                            partition <= piece->header.last));
        if (is_found) {
            ck_assert_uint_eq(run.end - run.begin, entry->bytes + 8);
            ck_assert_uint_eq(run.begin % 64, entry->offset % 64);
            ASSERT(memcmp(piece->body + run.begin, whole->body + entry->offset, entry->bytes + 8) ==
                   0);
        }
        entry += is_in_whole;
    }
}

SERIAL_TEST(the_pieces_of_a_chunk_are_sound_chunks_that_hold_each_run_once)
{
    for (size_t size = 1; size < (size_t)RUNS * LONGEST_RUN * 2; size += size / 2 + 1) {
        specimen_t whole = make_specimen(size);
        uint64_t bytes = 0;
        specimen_t piece;
        for (uint32_t first = 0; first < RUNS; first += piece.header.num_runs) {
            faro_disk_item_t item;
            faro_chunk_split(&whole.header, whole.body, first, size, &piece.header, &item);
            memcpy(piece.body, item.head, item.head_size);
            memcpy(piece.body + item.head_size, item.tail, item.tail_size);
            ck_assert_uint_eq(piece.header.first, index_of(&whole)[first].partition);
            ASSERT_OK(stamp_and_validate(&piece));
            expect_piece_of(&whole, &piece);
            bytes += piece.header.bytes;
        }
        ck_assert_uint_eq(bytes, whole.header.bytes);
    }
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
        ck_assert_uint_eq(
            unnoticed_flips(&chunk, index_of(&chunk), faro_chunk_index_size(&chunk.header)), 0);
        ck_assert_uint_eq(unnoticed_flips(&chunk, chunk.body, chunk.header.end),
                          with_data ? 0 : 8 * chunk.header.end);
    }
}

SERIAL_TEST(an_index_that_makes_no_sense_is_refused_though_its_checksum_is_right)
{
    specimen_t sound = make_specimen(0);
    const faro_index_entry_t entry = index_of(&sound)[5];
    const faro_index_entry_t before = index_of(&sound)[4];
    const faro_index_entry_t senseless[] = {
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
