/* Indexing a shared block by partition. Its records stay where they were written. */
#include "opal/memory.h"
#include "shuffler/writer.h"

enum { RADIX_BITS = 8, RADIX = 1 << RADIX_BITS };

static uint32_t digit(const faro_routes_t *routes, const faro_lane_t *lane, faro_note_t note,
                      unsigned shift)
{
    return (routes->of[note.partition].index - lane->first_index) >> shift & (RADIX - 1);
}

/* A stable radix sort by partition. Returns the one of the two arrays that holds the result. */
static const faro_note_t *sort_notes(const faro_routes_t *routes, faro_note_t *notes,
                                     faro_note_t *spare, size_t count)
{
    const faro_lane_t *lane = &routes->lanes[routes->of[notes[0].partition].lane];
    for (unsigned shift = 0; shift < 32 && (lane->width - 1) >> shift != 0; shift += RADIX_BITS) {
        uint32_t places[RADIX + 1] = {0};
        for (size_t i = 0; i < count; i++) {
            places[digit(routes, lane, notes[i], shift) + 1]++;
        }
        for (size_t i = 1; i < RADIX; i++) {
            places[i] += places[i - 1];
        }
        for (size_t i = 0; i < count; i++) {
            spare[places[digit(routes, lane, notes[i], shift)]++] = notes[i];
        }
        faro_note_t *sorted = spare;
        spare = notes;
        notes = sorted;
    }
    return notes;
}

/* Copies the notes of committed records, oldest first. Returns how many notes there were. */
static size_t collect_notes(const faro_block_t *block, faro_note_t *target)
{
    size_t count;
    const faro_note_t *notes = faro_block_notes(block, &block->fill, &count);
    for (size_t i = count; i > 0; i--) {
        if (notes[i - 1].partition != FARO_NO_PARTITION) {
            *target++ = notes[i - 1];
        }
    }
    return count;
}

static uint32_t count_runs(const faro_note_t *notes, size_t count)
{
    uint32_t runs = 1;
    for (size_t i = 1; i < count; i++) {
        runs += notes[i].partition != notes[i - 1].partition;
    }
    return runs;
}

static void write_index(const faro_chunk_header_t *header, const faro_note_t *notes, char *body)
{
    faro_place_t *places = (void *)(body + header->begin);
    faro_index_entry_t *entry = (void *)(body + header->end);
    faro_index_entry_t run = {.partition = notes[0].partition};
    for (size_t i = 0; i < header->messages; i++) {
        if (notes[i].partition != run.partition) {
            *entry++ = run;
            run = (faro_index_entry_t){notes[i].partition, (uint32_t)(i * sizeof places[0]), 0, 0};
        }
        places[i] = (faro_place_t){notes[i].offset, notes[i].bytes};
        run.messages++;
        run.bytes += notes[i].bytes;
    }
    if (header->num_runs > 1) {
        *entry = run;
    }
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
    const faro_shuffler_t *shuffler = writer->shuffler;
    faro_chunk_header_t *header = &chunk->header;
    const size_t count = header->messages;
    faro_buffer_t *scratch;
    faro_status_t status =
        faro_memory_allocate(shuffler->ctx->services.buffers, FARO_MEMORY_HOST,
                             2 * count * sizeof(faro_note_t), FARO_NEED_NOW, &scratch);
    if (status != FARO_OK) {
        return status;
    }
    faro_note_t *unsorted = scratch->data;
    const bool has_no_gaps = collect_notes(block, unsorted) == count;
    const faro_note_t *notes = sort_notes(&shuffler->routes, unsorted, unsorted + count, count);

    header->first = notes[0].partition;
    header->last = notes[count - 1].partition;
    header->num_runs = count_runs(notes, count);
    const bool is_scattered = header->num_runs > 1 || !has_no_gaps;
    if (is_scattered) {
        header->flags |= FARO_CHUNK_SCATTERED;
        header->begin = header->end;
        header->end += count * sizeof(faro_place_t);
    }
    status = find_body(shuffler, block, chunk);
    if (status == FARO_OK && is_scattered) {
        write_index(header, notes, chunk->body->data);
    }
    faro_buffer_release(scratch);
    return status;
}
