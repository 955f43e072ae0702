/* Indexing a shared block by partition, by sorting its notes. The records stay where they were
 * written. */
#include "opal/memory.h"
#include "shuffler/writer.h"

#include <stdlib.h>

/* A counting sort costs time and memory for each of the lane's partitions. Where those outnumber
 * the records by more than this, the notes are compared instead. */
enum { MOST_PARTITIONS_PER_RECORD = 32 };

/* The index takes the place of the block's notes, so it is made from a copy. */
typedef struct sorter {
    const faro_route_t *routes;
    faro_lane_t lane;
    faro_note_t *notes; /* of committed records, oldest first */
    size_t count;
    /* For each of the lane's partitions: first how many records it has, then its run. NULL if
     * the notes are compared. */
    uint32_t *table;
    faro_index_entry_t *runs;
} sorter_t;

static uint32_t *entry_for(const sorter_t *sorter, uint32_t partition)
{
    return &sorter->table[sorter->routes[partition].index - sorter->lane.first_index];
}

static faro_status_t create_sorter(const faro_shuffler_t *shuffler, const faro_block_t *block,
                                   size_t count, sorter_t *sorter, faro_buffer_t **memory)
{
    const faro_routes_t *routes = &shuffler->routes;
    const faro_lane_t *lane = faro_routes_lane(routes, block->partition);
    const size_t width = lane->width <= MOST_PARTITIONS_PER_RECORD * count ? lane->width : 0;
    const size_t size = count * sizeof(faro_note_t) + width * sizeof(uint32_t) +
                        faro_min(count, lane->width) * sizeof(faro_index_entry_t);
    const faro_status_t status = faro_memory_allocate(
        shuffler->ctx->services.buffers, FARO_MEMORY_HOST, size, FARO_NEED_NOW, memory);
    if (status == FARO_OK) {
        faro_note_t *notes = (*memory)->data;
        uint32_t *table = memset(notes + count, 0, width * sizeof table[0]);
        *sorter = (sorter_t){
            routes->of, *lane, notes, count, width > 0 ? table : NULL, (void *)(table + width)};
    }
    return status;
}

/* Returns whether a record was discarded. */
static bool collect_notes(sorter_t sorter, const faro_block_t *block)
{
    const faro_note_t *notes = (const void *)block->fill.end;
    const size_t count = faro_fill_num_notes(&block->fill);
    for (size_t i = count; i > 0; i--) {
        const faro_note_t note = notes[i - 1];
        if (note.partition != FARO_NO_PARTITION) {
            *sorter.notes++ = note;
            if (FARO_LIKELY(sorter.table != NULL)) {
                ++*entry_for(&sorter, note.partition);
            }
        }
    }
    return count > sorter.count;
}

/* Gives each partition that has records an empty run, and returns their number. */
static uint32_t lay_out_by_counts(sorter_t sorter)
{
    uint32_t num_runs = 0;
    uint32_t offset = 0;
    for (uint32_t i = 0; i < sorter.lane.width; i++) {
        if (sorter.table[i] > 0) {
            sorter.runs[num_runs] = (faro_index_entry_t){.offset = offset};
            offset += sorter.table[i] * (uint32_t)sizeof(faro_place_t);
            sorter.table[i] = num_runs++;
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

/* The same, and leaves the notes in the order of their runs. */
static uint32_t lay_out_by_comparing(sorter_t sorter)
{
    uint32_t num_runs = 0;
    qsort(sorter.notes, sorter.count, sizeof sorter.notes[0], compare_notes);
    for (size_t i = 0; i < sorter.count; i++) {
        if (i == 0 || sorter.notes[i].partition != sorter.notes[i - 1].partition) {
            sorter.runs[num_runs++] =
                (faro_index_entry_t){.partition = sorter.notes[i].partition,
                                     .offset = (uint32_t)(i * sizeof(faro_place_t))};
        }
    }
    return num_runs;
}

static void write_index(sorter_t sorter, faro_chunk_header_t *header, char *body)
{
    char *places = body + header->begin;
    faro_index_entry_t *run = sorter.runs;
    for (size_t i = 0; i < sorter.count; i++) {
        const faro_note_t note = sorter.notes[i];
        run = FARO_LIKELY(sorter.table != NULL) ? &sorter.runs[*entry_for(&sorter, note.partition)]
                                                : run + (run->partition != note.partition);
        faro_place_t *place = (faro_place_t *)(void *)(places + run->offset) + run->messages++;
        run->partition = note.partition;
        run->bytes += note.bytes;
        *place = (faro_place_t){note.offset, note.bytes};
    }
    memcpy(body + header->end, sorter.runs, faro_chunk_index_size(header));
    header->first = sorter.runs[0].partition;
    header->last = sorter.runs[header->num_runs - 1].partition;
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
    faro_status_t status =
        create_sorter(writer->shuffler, block, header->messages, &sorter, &memory);
    if (status != FARO_OK) {
        return status;
    }
    const bool has_gaps = collect_notes(sorter, block);
    header->num_runs =
        sorter.table != NULL ? lay_out_by_counts(sorter) : lay_out_by_comparing(sorter);
    header->first = header->last = sorter.notes[0].partition;
    const bool is_scattered = header->num_runs > 1 || has_gaps;
    if (is_scattered) {
        header->flags |= FARO_CHUNK_SCATTERED;
        header->begin = header->end;
        header->end += sorter.count * sizeof(faro_place_t);
    }
    status = find_body(writer->shuffler, block, chunk);
    if (status == FARO_OK && is_scattered) {
        write_index(sorter, header, chunk->body->data);
    }
    faro_buffer_release(memory);
    return status;
}
