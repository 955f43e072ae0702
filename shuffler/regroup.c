/* Turning a shared block, whose records lie in the order they came, into runs by partition. */
#include "opal/memory.h"
#include "shuffler/writer.h"

enum { RADIX_BITS = 8, RADIX = 1 << RADIX_BITS, PREFETCH_DISTANCE = 8 };

typedef struct sorter {
    const faro_route_t *routes;
    const faro_lane_t *lane;
} sorter_t;

static uint32_t digit(const sorter_t *sorter, faro_note_t note, unsigned shift)
{
    return (sorter->routes[note.partition].index - sorter->lane->first_index) >> shift &
           (RADIX - 1);
}

/* A stable radix sort by partition. Returns the one of the two arrays that holds the result. */
static faro_note_t *sort_notes(const sorter_t *sorter, faro_note_t *notes, faro_note_t *spare,
                               size_t count)
{
    for (unsigned shift = 0; shift < 32 && (sorter->lane->width - 1) >> shift != 0;
         shift += RADIX_BITS) {
        uint32_t places[RADIX + 1] = {0};
        for (size_t i = 0; i < count; i++) {
            places[digit(sorter, notes[i], shift) + 1]++;
        }
        for (size_t i = 1; i < RADIX; i++) {
            places[i] += places[i - 1];
        }
        for (size_t i = 0; i < count; i++) {
            spare[places[digit(sorter, notes[i], shift)]++] = notes[i];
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

/* Returns the end of the copy, and adds the message's bytes. */
static char *copy_record(const char *record, char *target, uint32_t *bytes)
{
    const uint64_t word = faro_load_word(record);
    const size_t metadata_size = faro_record_metadata_size(word);
    const size_t payload_size = faro_record_payload_size(word);
    const faro_record_t from = faro_record_layout(record, metadata_size, payload_size);
    const faro_record_t to = faro_record_layout(target, metadata_size, payload_size);
    if (FARO_LIKELY(from.size == to.size)) {
        memcpy(target, record, to.size);
    } else {
        memcpy(target, record, to.metadata + metadata_size);
        memcpy(target + to.payload, record + from.payload, payload_size);
    }
    *bytes += (uint32_t)(metadata_size + payload_size);
    return target + to.size;
}

/* Returns the size of the records. */
static size_t copy_runs(const faro_block_t *block, const faro_note_t *notes, size_t count,
                        char *body, faro_index_entry_t *index)
{
    char *target = body;
    faro_index_entry_t *entry = NULL;
    for (size_t i = 0; i < count; i++) {
        if (i + PREFETCH_DISTANCE < count) {
            __builtin_prefetch(block->fill.start + notes[i + PREFETCH_DISTANCE].offset);
        }
        if (entry == NULL || entry->partition != notes[i].partition) {
            entry = entry == NULL ? index : entry + 1;
            *entry = (faro_index_entry_t){notes[i].partition, (uint32_t)(target - body), 0, 0};
        }
        entry->messages++;
        target = copy_record(block->fill.start + notes[i].offset, target, &entry->bytes);
    }
    return (size_t)(target - body);
}

/* Sealing frees the block, so it must not fail for want of room. */
static faro_status_t allocate_body(const faro_shuffler_t *shuffler, int owner, size_t size,
                                   faro_buffer_t **body)
{
    const faro_status_t status =
        owner != shuffler->ctx->rank
            ? shuffler->exchange->allocate(shuffler->exchange, shuffler->channel, owner, size, body)
            : FARO_ERR_LIMIT;
    return status == FARO_ERR_LIMIT
               ? faro_memory_allocate(shuffler->ctx->services.buffers, FARO_MEMORY_HOST, size,
                                      FARO_NEED_TRANSIT, body)
               : status;
}

static faro_status_t build_body(const faro_shuffler_t *shuffler, const faro_block_t *block,
                                const faro_note_t *notes, faro_sealed_t *chunk)
{
    faro_chunk_header_t *header = &chunk->header;
    /* A large payload may need more padding in its new place. */
    const size_t room = header->end + header->end / FARO_LARGE_PAYLOAD * FARO_LARGE_ALIGNMENT;
    const faro_status_t status =
        allocate_body(shuffler, faro_routes_owner(&shuffler->routes, block->partition),
                      room + header->num_runs * sizeof(faro_index_entry_t), &chunk->body);
    if (status == FARO_OK) {
        char *body = chunk->body->data;
        header->end = copy_runs(block, notes, header->messages, body, (void *)(body + room));
        memmove(body + header->end, body + room, faro_chunk_index_size(header));
    }
    return status;
}

faro_status_t faro_block_regroup(const faro_writer_t *writer, const faro_block_t *block,
                                 faro_sealed_t *chunk)
{
    const faro_shuffler_t *shuffler = writer->shuffler;
    const size_t count = chunk->header.messages;
    faro_buffer_t *scratch;
    faro_status_t status =
        faro_memory_allocate(shuffler->ctx->services.buffers, FARO_MEMORY_HOST,
                             2 * count * sizeof(faro_note_t), FARO_NEED_NOW, &scratch);
    if (status != FARO_OK) {
        return status;
    }
    const faro_routes_t *routes = &shuffler->routes;
    const sorter_t sorter = {routes->of, &routes->lanes[routes->of[block->partition].lane]};
    faro_note_t *notes = scratch->data;
    const bool has_no_gaps = collect_notes(block, notes) == count;
    notes = sort_notes(&sorter, notes, notes + count, count);

    chunk->header.first = notes[0].partition;
    chunk->header.last = notes[count - 1].partition;
    chunk->header.num_runs = count_runs(notes, count);
    if (chunk->header.num_runs == 1 && has_no_gaps) {
        chunk->body = faro_buffer_retain(block->buffer);
    } else {
        status = build_body(shuffler, block, notes, chunk);
    }
    faro_buffer_release(scratch);
    return status;
}
