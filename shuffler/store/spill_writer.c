/* Packing runs into pages, and pages into chains. */
#include "shuffler/store/spill_writer.h"

#include "shuffler/format/decode.h"

#include <stdlib.h>

static faro_status_t allocate(const faro_spill_writer_t *writer, size_t size,
                              faro_buffer_t **buffer)
{
    return faro_memory_allocate(writer->box->store->buffers, FARO_MEMORY_HOST, size, FARO_NEED_NOW,
                                buffer);
}

faro_status_t faro_spill_writer_init(faro_spill_writer_t *writer, const faro_spills_t *spills)
{
    *writer = (faro_spill_writer_t){
        .box = spills->box, .page_size = spills->page_size, .end = sizeof(faro_page_header_t)};
    const faro_status_t status = allocate(writer, writer->page_size, &writer->page);
    return status == FARO_OK ? allocate(writer, writer->page_size, &writer->previous) : status;
}

void faro_spill_writer_cleanup(faro_spill_writer_t *writer)
{
    faro_buffer_release(writer->page);
    faro_buffer_release(writer->previous);
    free(writer->spill.chains);
}

/* Pages. */

static char *page_at(const faro_spill_writer_t *writer, size_t offset)
{
    return (char *)writer->page->data + offset;
}

static size_t offsets_size(const faro_spill_writer_t *writer)
{
    return writer->num_partitions * sizeof(uint32_t);
}

static faro_status_t write_previous(faro_spill_writer_t *writer, faro_page_link_t next)
{
    const faro_extent_t place = writer->previous_place;
    if (place.size == 0) {
        return FARO_OK;
    }
    ((faro_page_header_t *)writer->previous->data)->next = next;
    const faro_status_t status =
        faro_disk_write(writer->box->area.disk, place, writer->previous->data);
    faro_count(writer->box->store->meter, FARO_COUNTER_SPILLED_BYTES,
               status == FARO_OK ? place.size : 0);
    return status;
}

static faro_status_t add_chain(faro_spill_writer_t *writer, faro_page_link_t page)
{
    faro_spill_t *spill = &writer->spill;
    if (spill->num_chains == writer->chains_capacity) {
        const size_t capacity = faro_max(2 * writer->chains_capacity, 1);
        faro_chain_t *chains = reallocarray(spill->chains, capacity, sizeof chains[0]);
        if (chains == NULL) {
            return faro_fail_no_memory("the list of a spill's pages");
        }
        spill->chains = chains;
        writer->chains_capacity = capacity;
    }
    spill->chains[spill->num_chains++] = (faro_chain_t){
        .page = page, .last = writer->entry->partition, .unread = writer->num_partitions};
    return FARO_OK;
}

static faro_status_t close_page(faro_spill_writer_t *writer)
{
    const size_t size = offsets_size(writer);
    memmove(page_at(writer, writer->end), page_at(writer, writer->page_size - size), size);
    *(faro_page_header_t *)writer->page->data =
        (faro_page_header_t){.end = writer->end, .num_partitions = writer->num_partitions};

    faro_page_link_t link = {
        .key = faro_page_entry_key((const void *)page_at(writer, sizeof(faro_page_header_t)))};
    faro_status_t status = faro_disk_reserve(&writer->box->area, writer->end + size, &link.extent);
    if (status != FARO_OK) {
        return status;
    }
    const faro_spill_t *spill = &writer->spill;
    const bool is_chained =
        spill->num_chains > 0 &&
        spill->chains[spill->num_chains - 1].page.key.partition == writer->entry->partition;
    status = write_previous(writer, is_chained ? link : (faro_page_link_t){0});
    if (status != FARO_OK || (!is_chained && (status = add_chain(writer, link)) != FARO_OK)) {
        return status;
    }
    faro_buffer_t *spare = writer->previous;
    writer->previous = writer->page;
    writer->previous_place = link.extent;
    writer->page = spare;
    writer->end = sizeof(faro_page_header_t);
    writer->num_partitions = 0;
    writer->entry = NULL;
    return FARO_OK;
}

faro_status_t faro_spill_writer_finish(faro_spill_writer_t *writer, faro_spill_t **spill)
{
    faro_status_t status = close_page(writer);
    if (status != FARO_OK || (status = write_previous(writer, (faro_page_link_t){0})) != FARO_OK) {
        return status;
    }
    const size_t count = writer->spill.num_chains;
    faro_spill_t *self = malloc(sizeof *self);
    faro_chain_t *chains =
        self != NULL ? realloc(writer->spill.chains, count * sizeof chains[0]) : NULL;
    if (chains == NULL) {
        free(self);
        return faro_fail_no_memory("a spill");
    }
    writer->spill.chains = NULL;
    *self = (faro_spill_t){.first = chains[0].page.key.partition,
                           .last = chains[count - 1].last,
                           .num_entries = writer->spill.num_entries,
                           .num_chains = count,
                           .chains = chains};
    *spill = self;
    return FARO_OK;
}

/* Entries. */

static void open_entry(faro_spill_writer_t *writer, const faro_run_key_t *key)
{
    if (writer->entry == NULL || writer->entry->partition != key->partition) {
        writer->num_partitions++;
        *(uint32_t *)(void *)page_at(writer, writer->page_size - offsets_size(writer)) =
            writer->end;
    }
    writer->entry = (void *)page_at(writer, writer->end);
    *writer->entry = (faro_page_entry_t){.id = key->id,
                                         .partition = key->partition,
                                         .writer = key->writer,
                                         .source = key->source & 0xffffff};
    writer->end += sizeof(faro_page_entry_t);
    writer->spill.num_entries++;
}

/* Has the last entry be one with this key, that has room for `size` more bytes. */
static inline faro_status_t make_room(faro_spill_writer_t *writer, const faro_run_key_t *key,
                                      size_t size, bool may_join)
{
    if (FARO_UNLIKELY(writer->end + sizeof(faro_page_entry_t) + size + offsets_size(writer) +
                          sizeof(uint32_t) >
                      writer->page_size)) {
        const faro_status_t status = close_page(writer);
        if (status != FARO_OK) {
            return status;
        }
    }
    if (may_join && writer->entry != NULL && writer->entry->messages > 0) {
        const faro_run_key_t last = faro_page_entry_key(writer->entry);
        if (faro_key_is_same(&last, key)) {
            return FARO_OK;
        }
    }
    open_entry(writer, key);
    return FARO_OK;
}

static inline void grow_entry(faro_spill_writer_t *writer, size_t size, uint64_t messages)
{
    writer->entry->size = (writer->entry->size + size) & 0xfffff;
    writer->entry->messages = (writer->entry->messages + messages) & 0xfffff;
    writer->end += (uint32_t)size;
}

/* For bytes whose layout does not depend on their place. With no messages they name a chunk. */
static faro_status_t add_bytes(faro_spill_writer_t *writer, const faro_run_key_t *key,
                               const void *bytes, size_t size, uint64_t messages)
{
    const faro_status_t status = make_room(writer, key, size, messages > 0);
    if (status == FARO_OK) {
        memcpy(page_at(writer, writer->end), bytes, size);
        grow_entry(writer, size, messages);
    }
    return status;
}

static faro_status_t add_chunk(faro_spill_writer_t *writer, const faro_run_key_t *key,
                               const faro_sealed_t *chunk)
{
    faro_spilled_chunk_t spilled;
    const faro_status_t status = faro_stored_write(writer->box, chunk, &spilled);
    return status == FARO_OK ? add_bytes(writer, key, &spilled, sizeof spilled, 0) : status;
}

static faro_status_t add_large_message(faro_spill_writer_t *writer, const faro_run_key_t *key,
                                       const faro_message_t *message)
{
    const faro_record_layout_t layout =
        faro_record_layout(NULL, message->metadata_size, message->payload_size);
    faro_sealed_t chunk = {.header = {.source = key->source,
                                      .first = key->partition,
                                      .last = key->partition,
                                      .num_runs = 1,
                                      .end = layout.size,
                                      .messages = 1}};
    faro_status_t status = allocate(writer, layout.size, &chunk.body);
    if (status != FARO_OK) {
        return status;
    }
    faro_record_write(chunk.body->data, layout, message->metadata, message->metadata_size,
                      message->payload, message->payload_size);
    status = add_chunk(writer, key, &chunk);
    faro_sealed_release(&chunk);
    return status;
}

static faro_status_t add_message(faro_spill_writer_t *writer, const faro_run_key_t *key,
                                 const faro_message_t *message)
{
    const size_t most =
        faro_record_size(message->metadata_size, message->payload_size) + FARO_LARGE_ALIGNMENT;
    if (most > writer->page_size / 2) {
        return add_large_message(writer, key, message);
    }
    const faro_status_t status = make_room(writer, key, most, true);
    if (status != FARO_OK) {
        return status;
    }
    char *place = page_at(writer, writer->end);
    const faro_record_layout_t layout =
        faro_record_layout(place, message->metadata_size, message->payload_size);
    faro_record_write(place, layout, message->metadata, message->metadata_size, message->payload,
                      message->payload_size);
    grow_entry(writer, layout.size, 1);
    return FARO_OK;
}

/* Damage is the reader's to report, so it is stored as a record that cannot be read. */
static faro_status_t add_damage(faro_spill_writer_t *writer, const faro_run_key_t *key)
{
    const uint64_t word = UINT64_MAX;
    return add_bytes(writer, key, &word, sizeof word, 1);
}

static faro_status_t add_one_by_one(faro_spill_writer_t *writer, const faro_run_key_t *key,
                                    const faro_sealed_t *chunk, const faro_run_t *run)
{
    faro_reader_head_t head = {0};
    faro_decode_begin(chunk, run, &head);
    while (head.left > 0) {
        faro_message_t message;
        if (!faro_decode(chunk, &head, &message)) {
            return add_damage(writer, key);
        }
        const faro_status_t status = add_message(writer, key, &message);
        if (status != FARO_OK) {
            return status;
        }
    }
    return faro_decode_ended_well(&head) ? FARO_OK : add_damage(writer, key);
}

faro_status_t faro_spill_writer_add_run(faro_spill_writer_t *writer, const faro_run_key_t *key,
                                        const faro_sealed_t *chunk, const faro_run_t *run)
{
    const faro_chunk_header_t *header = &chunk->header;
    const size_t size = run->end - run->begin;
    if (!faro_chunk_is(header, FARO_CHUNK_SCATTERED | FARO_CHUNK_LOG) &&
        (size > writer->page_size / 4 || chunk->external != NULL ||
         faro_chunk_is(header, FARO_CHUNK_FRAGMENT))) {
        return add_chunk(writer, key, chunk);
    }
    if (!faro_chunk_is(header, FARO_CHUNK_SCATTERED) && size < FARO_LARGE_PAYLOAD) {
        return add_bytes(writer, key, (const char *)chunk->body->data + run->begin, size,
                         run->messages);
    }
    return add_one_by_one(writer, key, chunk, run);
}

faro_status_t faro_spill_writer_add_entry(faro_spill_writer_t *writer, faro_buffer_t *page,
                                          const faro_page_entry_t *entry)
{
    const faro_run_key_t key = faro_page_entry_key(entry);
    if (entry->messages == 0) {
        return add_bytes(writer, &key, entry + 1, entry->size, 0);
    }
    faro_sealed_t chunk;
    faro_run_t run;
    faro_page_run(page, entry, &chunk, &run);
    return faro_spill_writer_add_run(writer, &key, &chunk, &run);
}
