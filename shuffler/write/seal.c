/* From a retired block to chunks, or to records of a log. */
#include "shuffler/write/seal.h"

#include "shuffler/device/device.h"
#include "shuffler/format/index.h"
#include "shuffler/format/radix.h"
#include "shuffler/write/fragment.h"

#include <stdlib.h>

/* How many records go to the logs at a time. */
enum { BATCH_SIZE = 512 };

void faro_block_destroy(faro_writer_t *writer, faro_block_t *block)
{
    if (block->allowance > 0) {
        atomic_fetch_sub(&writer->set->open->blocks, block->allowance);
    }
    if (block->external_allowance > 0) {
        atomic_fetch_sub(&writer->set->open->external_payloads, block->external_allowance);
    }
    faro_list_remove(&block->link);
    faro_buffer_release(block->buffer);
    faro_buffer_release(block->external);
    free(block);
}

/* Logs. */

/* Hands each owner its part of records that have several. */
static faro_status_t log_by_owner(const faro_writers_t *set, const faro_records_t *records)
{
    faro_keyed_t items[BATCH_SIZE];
    faro_keyed_t scratch[BATCH_SIZE];
    uint32_t most = 0;
    for (uint32_t i = 0; i < records->count; i++) {
        const int owner = faro_routes_owner(set->routes, records->entries[i].partition);
        items[i] = (faro_keyed_t){.key = (uint32_t)(owner - FARO_ALL_RANKS), .major = i};
        most = items[i].key > most ? items[i].key : most;
    }
    const faro_keyed_t *sorted = faro_radix_sort(items, scratch, records->count, 0, most);
    faro_index_entry_t entries[BATCH_SIZE];
    faro_records_t part = *records;
    part.entries = entries;
    faro_status_t status = FARO_OK;
    for (uint32_t i = 0; i < records->count && status == FARO_OK;) {
        const uint32_t key = sorted[i].key;
        for (part.count = 0; i < records->count && sorted[i].key == key; i++) {
            entries[part.count++] = records->entries[sorted[i].major];
        }
        status = set->sink->add_records(set->shuffler, (int)key + FARO_ALL_RANKS, &part);
    }
    return status;
}

static faro_status_t log_batch(const faro_writers_t *set, const faro_records_t *records)
{
    if (records->count == 0) {
        return FARO_OK;
    }
    const int owner = faro_routes_owner(set->routes, records->entries[0].partition);
    for (uint32_t i = 1; i < records->count; i++) {
        if (faro_routes_owner(set->routes, records->entries[i].partition) != owner) {
            return log_by_owner(set, records);
        }
    }
    return set->sink->add_records(set->shuffler, owner, records);
}

static faro_status_t log_shared(const faro_writer_t *writer, const faro_block_t *block)
{
    faro_index_entry_t entries[BATCH_SIZE];
    faro_records_t records = {
        .block = block->fill.start, .entries = entries, .id = block->id, .writer = writer->number};
    const faro_index_entry_t *newest = (const void *)block->fill.end;
    faro_status_t status = FARO_OK;
    for (size_t left = faro_fill_num_entries(&block->fill); left > 0 && status == FARO_OK;) {
        records.count = 0;
        records.num_ids = (uint32_t)faro_min(left, BATCH_SIZE);
        for (uint32_t i = 0; i < records.num_ids; i++) {
            entries[records.count] = newest[--left];
            records.count += newest[left].partition != FARO_NO_PARTITION;
        }
        status = log_batch(writer->set, &records);
        records.id += records.num_ids;
    }
    return status;
}

static faro_status_t log_one_partition(const faro_writer_t *writer, const faro_block_t *block)
{
    faro_index_entry_t entries[FARO_SMALLEST_CHUNK / FARO_RECORD_WORD];
    faro_records_t records = {
        .block = block->fill.start, .entries = entries, .id = block->id, .writer = writer->number};
    for (const char *record = block->fill.start; record < block->fill.cursor;) {
        const uint64_t word = faro_load_word(record);
        const size_t metadata_size = faro_record_metadata_size(word);
        const size_t payload_size = faro_record_payload_size(word);
        entries[records.count++] =
            (faro_index_entry_t){block->partition, (uint32_t)(record - block->fill.start),
                                 (uint32_t)(metadata_size + payload_size)};
        record += faro_record_small_layout(metadata_size, payload_size).size;
    }
    records.num_ids = records.count;
    return log_batch(writer->set, &records);
}

/* Chunks. */

/* The block has room for its index unless its partitions are many and their messages tiny. Sealing
 * frees the block, so it must not fail for want of room. */
static faro_status_t find_body(const faro_writer_t *writer, const faro_block_t *block,
                               faro_sealed_t *chunk)
{
    const size_t size = faro_chunk_body_size(&chunk->header);
    if (size <= block->buffer->size) {
        chunk->body = faro_buffer_retain(block->buffer);
        return FARO_OK;
    }
    const faro_status_t status = faro_memory_allocate(faro_writer_buffers(writer), FARO_MEMORY_HOST,
                                                      size, FARO_NEED_TRANSIT, &chunk->body);
    if (status == FARO_OK) {
        memcpy(chunk->body->data, block->fill.start, chunk->header.begin);
    }
    return status;
}

/* Fills in the body and the runs of the chunk that a shared block becomes. The index takes the
 * place of the block's entries, so it is made apart. */
static faro_status_t index_block(const faro_writer_t *writer, const faro_block_t *block,
                                 faro_sealed_t *chunk)
{
    faro_chunk_header_t *header = &chunk->header;
    const faro_lane_t *lane = faro_routes_lane(writer->set->routes, block->partition);
    const size_t num_entries = faro_fill_num_entries(&block->fill);
    faro_buffer_t *memory;
    faro_status_t status = faro_memory_allocate(
        faro_writer_buffers(writer), FARO_MEMORY_HOST,
        faro_index_memory_size(lane, num_entries, header->messages), FARO_NEED_NOW, &memory);
    if (status != FARO_OK) {
        return status;
    }
    const faro_index_t index =
        faro_index_sort(writer->set->routes, lane, (const void *)block->fill.end, num_entries,
                        header->messages, memory->data);
    header->num_runs = index.num_runs;
    header->first = index.runs[0].partition;
    header->last = index.runs[index.num_runs - 1].partition;
    const bool is_scattered = index.num_runs > 1 || block->has_gaps;
    if (is_scattered) {
        header->flags |= FARO_CHUNK_SCATTERED;
        header->begin = header->end;
        header->end += header->messages * sizeof(faro_place_t);
    }
    status = find_body(writer, block, chunk);
    if (status == FARO_OK && is_scattered) {
        char *body = chunk->body->data;
        memcpy(body + header->begin, index.places, header->end - header->begin);
        memcpy(body + header->end, index.runs, faro_chunk_entries_size(header));
    }
    faro_buffer_release(memory);
    return status;
}

/* The block holds one message. */
static faro_status_t seal_in_fragments(faro_writer_t *writer, const faro_block_t *block)
{
    const uint64_t word = faro_load_word(block->fill.start);
    const size_t metadata_size = faro_record_metadata_size(word);
    const size_t payload_size = faro_record_payload_size(word);
    const faro_record_layout_t layout =
        block->external != NULL
            ? faro_record_external_layout(metadata_size)
            : faro_record_layout(block->fill.start, metadata_size, payload_size);
    faro_batch_item_t item = {block->partition, block->fill.start + layout.metadata, metadata_size,
                              block->fill.start + layout.payload, payload_size};
    if (block->external == NULL) {
        return faro_insert_fragments(writer, &item, FARO_MEMORY_HOST);
    }
    item.payload = block->external->data;
    const faro_status_t status = faro_device_await(writer->set->services, block->external);
    return status == FARO_OK ? faro_insert_fragments(writer, &item, block->external->kind)
                             : faro_writer_fail(writer, status);
}

/* Leaves the chunk with no body if the block's messages have gone another way. */
static faro_status_t make_chunk(faro_writer_t *writer, const faro_block_t *block,
                                faro_sealed_t *chunk)
{
    const size_t size = chunk->header.end;
    if (chunk->header.messages == 0) {
        return FARO_OK; /* its slots were all discarded */
    }
    if (block->is_mixed || (size < FARO_SMALLEST_CHUNK && block->external == NULL)) {
        return block->fill.is_shared ? log_shared(writer, block) : log_one_partition(writer, block);
    }
    if (block->fill.is_shared) {
        const faro_status_t status = index_block(writer, block, chunk);
        return status == FARO_OK ? FARO_OK : faro_writer_fail(writer, status);
    }
    if (chunk->header.messages == 1 &&
        faro_is_oversize(writer, block->partition, size + block->external_size)) {
        return seal_in_fragments(writer, block);
    }
    chunk->body = faro_buffer_retain(block->buffer);
    return FARO_OK;
}

faro_status_t faro_block_seal(faro_writer_t *writer, faro_block_t *block)
{
    const faro_writers_t *set = writer->set;
    faro_sealed_t chunk = {.header = {.id = block->id,
                                      .writer = writer->number,
                                      .first = block->partition,
                                      .last = block->partition,
                                      .num_runs = 1,
                                      .end = (size_t)(block->fill.cursor - block->fill.start),
                                      .external_size = block->external_size,
                                      .messages = block->fill.count / FARO_ONE_MESSAGE,
                                      .bytes = block->fill.count % FARO_ONE_MESSAGE}};
    const faro_status_t status = make_chunk(writer, block, &chunk);
    if (chunk.body != NULL && block->external_size > 0) {
        chunk.external = faro_buffer_retain(block->external);
        chunk.header.flags |=
            chunk.external->kind == FARO_MEMORY_DEVICE ? FARO_CHUNK_FROM_DEVICE : 0;
    }
    faro_block_destroy(writer, block);
    return chunk.body != NULL
               ? set->sink->add_chunk(set->shuffler,
                                      faro_routes_owner(set->routes, chunk.header.first), &chunk)
               : status;
}
