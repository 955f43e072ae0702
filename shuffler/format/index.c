/* Indexing a shared block by partition, by sorting its notes. The records stay where they were
 * written. */
#include "opal/memory/memory.h"
#include "shuffler/write/writer.h"

#include <stdlib.h>

/* A counting sort costs time and memory for each of the lane's partitions. Where those outnumber
 * the records by more than this, the notes are compared instead. */
enum { MOST_PARTITIONS_PER_RECORD = 32 };

/* One of the lane's partitions, in a counting sort. */
typedef struct bucket {
    uint32_t records; /* how many it has; then where its places end */
    uint32_t bytes;
} bucket_t;

/* The index takes the place of the block's notes, so it is made apart. */
typedef struct sorter {
    const faro_note_t *notes; /* newest first, with those of discarded records */
    size_t num_notes;
    faro_place_t *places;
    faro_index_entry_t *runs;
    void *scratch;
} sorter_t;

/* Both sorts fill in the places and the runs, and return the number of runs. */
static uint32_t sort_by_counting(sorter_t sorter, const faro_route_t *routes, faro_lane_t lane)
{
    bucket_t *buckets = memset(sorter.scratch, 0, lane.width * sizeof buckets[0]);
    const faro_note_t *end = sorter.notes + sorter.num_notes;
    for (const faro_note_t *note = sorter.notes; note < end; note++) {
        if (note->partition != FARO_NO_PARTITION) {
            bucket_t *bucket = &buckets[routes[note->partition].index - lane.first_index];
            bucket->records++;
            bucket->bytes += note->bytes;
        }
    }
    uint32_t num_runs = 0;
    uint32_t before = 0;
    for (uint32_t i = 0; i < lane.width; i++) {
        const bucket_t bucket = buckets[i];
        if (bucket.records > 0) {
            sorter.runs[num_runs++] =
                (faro_index_entry_t){lane.partitions[i], before * (uint32_t)sizeof(faro_place_t),
                                     bucket.records, bucket.bytes};
            buckets[i].records = before += bucket.records;
        }
    }
    for (const faro_note_t *note = sorter.notes; note < end; note++) {
        if (note->partition != FARO_NO_PARTITION) {
            bucket_t *bucket = &buckets[routes[note->partition].index - lane.first_index];
            sorter.places[--bucket->records] = (faro_place_t){note->offset, note->bytes};
        }
    }
    return num_runs;
}

static int compare_notes(const void *a, const void *b)
{
    const faro_note_t *left = a;
    const faro_note_t *right = b;
    return left->partition != right->partition ? faro_compare(left->partition, right->partition)
                                               : faro_compare(left->offset, right->offset);
}

static uint32_t sort_by_comparing(sorter_t sorter)
{
    faro_note_t *notes = memcpy(sorter.scratch, sorter.notes, sorter.num_notes * sizeof notes[0]);
    qsort(notes, sorter.num_notes, sizeof notes[0], compare_notes);
    uint32_t num_runs = 0;
    for (size_t i = 0; i < sorter.num_notes && notes[i].partition != FARO_NO_PARTITION; i++) {
        if (i == 0 || notes[i].partition != notes[i - 1].partition) {
            sorter.runs[num_runs++] = (faro_index_entry_t){
                .partition = notes[i].partition, .offset = (uint32_t)(i * sizeof(faro_place_t))};
        }
        sorter.runs[num_runs - 1].messages++;
        sorter.runs[num_runs - 1].bytes += notes[i].bytes;
        sorter.places[i] = (faro_place_t){notes[i].offset, notes[i].bytes};
    }
    return num_runs;
}

/* Sets the header's runs and partitions. What `sorter` points to lies in `memory`. */
static faro_status_t sort(const faro_shuffler_t *shuffler, const faro_block_t *block,
                          faro_chunk_header_t *header, sorter_t *sorter, faro_buffer_t **memory)
{
    const faro_lane_t *lane = faro_routes_lane(&shuffler->routes, block->partition);
    const size_t count = header->messages;
    const size_t num_notes = faro_fill_num_notes(&block->fill);
    const size_t most_runs = faro_min(count, lane->width);
    const bool counts = lane->width <= MOST_PARTITIONS_PER_RECORD * count;
    const size_t size = count * sizeof(faro_place_t) + most_runs * sizeof(faro_index_entry_t) +
                        (counts ? lane->width * sizeof(bucket_t) : num_notes * sizeof(faro_note_t));
    const faro_status_t status = faro_memory_allocate(
        shuffler->ctx->services.buffers, FARO_MEMORY_HOST, size, FARO_NEED_NOW, memory);
    if (status != FARO_OK) {
        return status;
    }
    faro_place_t *places = (*memory)->data;
    faro_index_entry_t *runs = (void *)(places + count);
    *sorter = (sorter_t){(const void *)block->fill.end, num_notes, places, runs, runs + most_runs};
    header->num_runs =
        counts ? sort_by_counting(*sorter, shuffler->routes.of, *lane) : sort_by_comparing(*sorter);
    header->first = runs[0].partition;
    header->last = runs[header->num_runs - 1].partition;
    return FARO_OK;
}

/* The block has room for the index unless its partitions are many and their messages tiny. Sealing
 * frees the block, so it must not fail for want of room. */
static faro_status_t find_body(const faro_shuffler_t *shuffler, const faro_block_t *block,
                               faro_sealed_t *chunk)
{
    const size_t size = faro_chunk_body_size(&chunk->header);
    if (size <= block->buffer->size) {
        chunk->body = faro_buffer_retain(block->buffer);
        return FARO_OK;
    }
    const faro_status_t status = faro_memory_allocate(
        shuffler->ctx->services.buffers, FARO_MEMORY_HOST, size, FARO_NEED_TRANSIT, &chunk->body);
    if (status == FARO_OK) {
        memcpy(chunk->body->data, block->fill.start, chunk->header.begin);
    }
    return status;
}

faro_status_t faro_block_index(const faro_writer_t *writer, const faro_block_t *block,
                               faro_sealed_t *chunk)
{
    faro_chunk_header_t *header = &chunk->header;
    sorter_t sorter;
    faro_buffer_t *memory;
    faro_status_t status = sort(writer->shuffler, block, header, &sorter, &memory);
    if (status != FARO_OK) {
        return status;
    }
    const bool is_scattered = header->num_runs > 1 || sorter.num_notes > header->messages;
    if (is_scattered) {
        header->flags |= FARO_CHUNK_SCATTERED;
        header->begin = header->end;
        header->end += header->messages * sizeof(faro_place_t);
    }
    status = find_body(writer->shuffler, block, chunk);
    if (status == FARO_OK && is_scattered) {
        char *body = chunk->body->data;
        memcpy(body + header->begin, sorter.places, header->end - header->begin);
        memcpy(body + header->end, sorter.runs, faro_chunk_index_size(header));
    }
    faro_buffer_release(memory);
    return status;
}
