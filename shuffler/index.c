/* Indexing a shared block by partition, with a counting sort of its notes. The records stay where
 * they were written. */
#include "opal/memory.h"
#include "shuffler/writer.h"

/* The index takes the place of the block's notes, so it is made from a copy. */
typedef struct sorter {
    const faro_route_t *routes;
    faro_lane_t lane;
    faro_note_t *notes; /* of committed records, oldest first */
    size_t count;
    /* For each of the lane's partitions: first how many records it has, then its run. */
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
    const size_t table_size = lane->width * sizeof(uint32_t);
    const size_t size = count * sizeof(faro_note_t) + table_size +
                        faro_min(count, lane->width) * sizeof(faro_index_entry_t);
    const faro_status_t status = faro_memory_allocate(
        shuffler->ctx->services.buffers, FARO_MEMORY_HOST, size, FARO_NEED_NOW, memory);
    if (status == FARO_OK) {
        faro_note_t *notes = (*memory)->data;
        uint32_t *table = memset(notes + count, 0, table_size);
        *sorter = (sorter_t){routes->of, *lane, notes, count, table, (void *)(table + lane->width)};
    }
    return status;
}

/* Returns whether a record was discarded. */
static bool count_records(sorter_t sorter, const faro_block_t *block)
{
    const faro_note_t *notes = (const void *)block->fill.end; /* newest first */
    const size_t count =
        (size_t)(block->fill.start + block->size - block->fill.end) / sizeof notes[0];
    for (size_t i = count; i > 0; i--) {
        const faro_note_t note = notes[i - 1];
        if (note.partition != FARO_NO_PARTITION) {
            *sorter.notes++ = note;
            ++*entry_for(&sorter, note.partition);
        }
    }
    return count > sorter.count;
}

/* Gives each partition that has records an empty run, and returns their number. */
static uint32_t lay_out_runs(sorter_t sorter)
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

static void write_index(sorter_t sorter, faro_chunk_header_t *header, char *body)
{
    char *places = body + header->begin;
    for (size_t i = 0; i < sorter.count; i++) {
        const faro_note_t note = sorter.notes[i];
        faro_index_entry_t *run = &sorter.runs[*entry_for(&sorter, note.partition)];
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
    const bool has_gaps = count_records(sorter, block);
    header->num_runs = lay_out_runs(sorter);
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
