/* The insert path. While a message fits its lane's open block, it takes no lock, allocates nothing
 * and makes no call. */
#include "opal/memory.h"
#include "shuffler/writer.h"

/* What a slot keeps in `internal`. */
enum { SLOT_WRITER, SLOT_BLOCK, SLOT_FLAG, SLOT_NOTE };

/* The block that has room for the message, if that needs no thought; or NULL. */
static FARO_ALWAYS_INLINE faro_block_t *ready_block(const faro_writer_t *writer, uint32_t partition,
                                                    size_t metadata_size, size_t payload_size)
{
    if (FARO_UNLIKELY(writer == NULL ||
                      partition >= atomic_load_explicit(&writer->bound, memory_order_relaxed) ||
                      (metadata_size | payload_size) > FARO_MAX_METADATA_SIZE ||
                      writer->has_open_slot[partition])) {
        return NULL;
    }
    faro_block_t *block = writer->lanes[writer->routes[partition].lane].block;
    const size_t size = faro_record_layout(block->cursor, metadata_size, payload_size).size;
    return FARO_LIKELY(size + block->note_size <= (uintptr_t)block->end - (uintptr_t)block->cursor)
               ? block
               : NULL;
}

/* Adds a record to a block that has room for it, and says where its parts go. */
static FARO_ALWAYS_INLINE void append(faro_block_t *block, uint32_t partition, size_t metadata_size,
                                      size_t payload_size, void **metadata, void **payload)
{
    char *record = block->cursor;
    const faro_record_t layout = faro_record_layout(record, metadata_size, payload_size);
    block->cursor = record + layout.size;
    block->messages++;
    block->bytes += metadata_size + payload_size;
    if (block->note_size > 0) {
        block->end -= sizeof(faro_note_t);
        *(faro_note_t *)(void *)block->end =
            (faro_note_t){partition, (uint32_t)(record - block->start)};
    }
    faro_store_word(record, faro_record_word(metadata_size, payload_size));
    *metadata = record + layout.metadata;
    *payload = record + layout.payload;
}

static size_t record_size(size_t metadata_size, size_t payload_size)
{
    return faro_record_layout(NULL, metadata_size, payload_size).size;
}

static faro_status_t check_sizes(const faro_context_t *ctx, size_t metadata_size,
                                 size_t payload_size)
{
    const size_t limit = faro_memory_limit(ctx->services.buffers, FARO_MEMORY_HOST);
    if (metadata_size > limit || payload_size > limit ||
        record_size(metadata_size, payload_size) > limit) {
        return faro_fail(FARO_ERR_LIMIT,
                         "a message with %zu bytes of metadata and %zu of payload does not fit in "
                         "memory_limit, which is %zu",
                         metadata_size, payload_size, limit);
    }
    if (metadata_size > FARO_MAX_METADATA_SIZE) {
        return faro_fail(FARO_ERR_LIMIT, "metadata_size is %zu, more than FARO_MAX_METADATA_SIZE",
                         metadata_size);
    }
    if (payload_size > FARO_MAX_PAYLOAD_SIZE) {
        return faro_fail(FARO_ERR_LIMIT, "payload_size is %zu, more than FARO_MAX_PAYLOAD_SIZE",
                         payload_size);
    }
    return FARO_OK;
}

static faro_status_t check_message(const faro_writer_t *writer, uint32_t partition,
                                   size_t metadata_size, size_t payload_size)
{
    if (writer == NULL) {
        return faro_fail(FARO_ERR_INVALID, "the writer is NULL");
    }
    faro_status_t status = faro_shuffler_check_inserting(writer->shuffler);
    if (status == FARO_OK) {
        status = faro_shuffler_check_partition(writer->shuffler, partition);
    }
    if (status == FARO_OK) {
        status = check_sizes(writer->shuffler->ctx, metadata_size, payload_size);
    }
    if (status == FARO_OK && writer->has_open_slot[partition]) {
        status = faro_fail(
            FARO_ERR_STATE,
            "this writer has a slot open for partition %u: commit or discard it first", partition);
    }
    return status;
}

static FARO_ALWAYS_INLINE bool has_its_bytes(const void *metadata, size_t metadata_size,
                                             const void *payload, size_t payload_size)
{
    return (metadata != NULL || metadata_size == 0) && (payload != NULL || payload_size == 0);
}

static faro_status_t check_item(const faro_writer_t *writer, const faro_batch_item_t *item)
{
    return has_its_bytes(item->metadata, item->metadata_size, item->payload, item->payload_size)
               ? check_message(writer, item->partition, item->metadata_size, item->payload_size)
               : faro_fail(FARO_ERR_INVALID, "the metadata or the payload is NULL, but not empty");
}

/* Reserving. */

static FARO_ALWAYS_INLINE faro_status_t open_slot(faro_writer_t *writer, faro_block_t *block,
                                                  uint32_t partition, size_t metadata_size,
                                                  size_t payload_size, faro_slot_t *slot)
{
    bool *flag = &writer->has_open_slot[partition];
    append(block, partition, metadata_size, payload_size, &slot->metadata, &slot->payload);
    block->open_slots++;
    slot->metadata_size = metadata_size;
    slot->payload_size = payload_size;
    slot->internal[SLOT_WRITER] = writer;
    slot->internal[SLOT_BLOCK] = block;
    slot->internal[SLOT_FLAG] = flag;
    slot->internal[SLOT_NOTE] = block->end;
    *flag = true;
    return FARO_OK;
}

FARO_SLOW_PATH static faro_status_t reserve_slowly(faro_writer_t *writer, uint32_t partition,
                                                   size_t metadata_size, size_t payload_size,
                                                   faro_slot_t *slot)
{
    faro_status_t status = slot != NULL
                               ? check_message(writer, partition, metadata_size, payload_size)
                               : faro_fail(FARO_ERR_INVALID, "the slot is NULL");
    faro_block_t *block;
    if (status == FARO_OK) {
        status = faro_block_open(writer, partition, record_size(metadata_size, payload_size), false,
                                 &block);
    }
    return status == FARO_OK
               ? open_slot(writer, block, partition, metadata_size, payload_size, slot)
               : status;
}

static FARO_ALWAYS_INLINE faro_status_t reserve(faro_writer_t *writer, uint32_t partition,
                                                size_t metadata_size, size_t payload_size,
                                                faro_slot_t *slot)
{
    faro_block_t *block = ready_block(writer, partition, metadata_size, payload_size);
    if (FARO_UNLIKELY(block == NULL || slot == NULL)) {
        return reserve_slowly(writer, partition, metadata_size, payload_size, slot);
    }
    return open_slot(writer, block, partition, metadata_size, payload_size, slot);
}

faro_status_t faro_writer_reserve(faro_writer_t *writer, uint32_t partition, size_t metadata_size,
                                  size_t payload_size, faro_slot_t *slot)
{
    return reserve(writer, partition, metadata_size, payload_size, slot);
}

FARO_SLOW_PATH static faro_status_t find_writer_and_reserve(faro_shuffler_t *shuffler,
                                                            uint32_t partition,
                                                            size_t metadata_size,
                                                            size_t payload_size, faro_slot_t *slot)
{
    faro_writer_t *writer;
    const faro_status_t status = faro_shuffler_thread_writer(shuffler, &writer);
    return status == FARO_OK
               ? faro_writer_reserve(writer, partition, metadata_size, payload_size, slot)
               : status;
}

faro_status_t faro_shuffler_reserve(faro_shuffler_t *shuffler, uint32_t partition,
                                    size_t metadata_size, size_t payload_size, faro_slot_t *slot)
{
    faro_writer_t *writer = faro_cached_writer(shuffler);
    return FARO_LIKELY(writer != NULL)
               ? reserve(writer, partition, metadata_size, payload_size, slot)
               : find_writer_and_reserve(shuffler, partition, metadata_size, payload_size, slot);
}

static FARO_ALWAYS_INLINE bool is_open(const faro_shuffler_t *shuffler, const faro_slot_t *slot)
{
    return slot != NULL && slot->internal[SLOT_WRITER] != NULL &&
           ((const faro_writer_t *)slot->internal[SLOT_WRITER])->shuffler == shuffler &&
           *(const bool *)slot->internal[SLOT_FLAG];
}

FARO_SLOW_PATH static faro_status_t refuse_slot(void)
{
    return faro_fail(FARO_ERR_INVALID, "the slot is not open: it was committed or discarded "
                                       "already, or was not reserved from this shuffler");
}

static FARO_ALWAYS_INLINE faro_status_t close_slot(faro_slot_t *slot)
{
    faro_writer_t *writer = slot->internal[SLOT_WRITER];
    faro_block_t *block = slot->internal[SLOT_BLOCK];
    slot->internal[SLOT_WRITER] = NULL;
    *(bool *)slot->internal[SLOT_FLAG] = false;
    if (FARO_UNLIKELY(--block->open_slots == 0 && block->is_retired)) {
        return faro_block_seal(writer, block);
    }
    return FARO_OK;
}

faro_status_t faro_shuffler_commit(faro_shuffler_t *shuffler, faro_slot_t *slot)
{
    return FARO_LIKELY(is_open(shuffler, slot)) ? close_slot(slot) : refuse_slot();
}

faro_status_t faro_shuffler_discard(faro_shuffler_t *shuffler, faro_slot_t *slot)
{
    if (!is_open(shuffler, slot)) {
        return refuse_slot();
    }
    faro_block_t *block = slot->internal[SLOT_BLOCK];
    char *record = (char *)slot->metadata - FARO_RECORD_WORD;
    const uint64_t word = faro_load_word(record);
    block->messages--;
    block->bytes -= faro_record_metadata_size(word) + faro_record_payload_size(word);
    if (block->note_size > 0) {
        ((faro_note_t *)slot->internal[SLOT_NOTE])->partition = FARO_NO_PARTITION;
    } else {
        block->cursor = record; /* with one partition there is one slot, so it is the last record */
    }
    return close_slot(slot);
}

/* Copying in. */

static FARO_ALWAYS_INLINE void copy_in(faro_block_t *block, const faro_batch_item_t *item)
{
    void *metadata;
    void *payload;
    append(block, item->partition, item->metadata_size, item->payload_size, &metadata, &payload);
    faro_copy(metadata, item->metadata, item->metadata_size);
    faro_copy(payload, item->payload, item->payload_size);
}

FARO_SLOW_PATH static faro_status_t insert_slowly(faro_writer_t *writer, faro_batch_item_t item)
{
    faro_status_t status = check_item(writer, &item);
    if (status != FARO_OK) {
        return status;
    }
    const size_t size = record_size(item.metadata_size, item.payload_size);
    if (faro_is_oversize(writer, item.partition, size)) {
        return faro_insert_fragments(writer, item.partition, item.metadata, item.metadata_size,
                                     item.payload, item.payload_size);
    }
    faro_block_t *block;
    status = faro_block_open(writer, item.partition, size, false, &block);
    if (status != FARO_OK) {
        return status;
    }
    copy_in(block, &item);
    return block->is_retired ? faro_block_seal(writer, block) : FARO_OK;
}

faro_status_t faro_writer_insert(faro_writer_t *writer, uint32_t partition, const void *metadata,
                                 size_t metadata_size, const void *payload, size_t payload_size)
{
    const faro_batch_item_t item = {partition, metadata, metadata_size, payload, payload_size};
    faro_block_t *block = ready_block(writer, partition, metadata_size, payload_size);
    if (FARO_UNLIKELY(block == NULL ||
                      !has_its_bytes(metadata, metadata_size, payload, payload_size))) {
        return insert_slowly(writer, item);
    }
    copy_in(block, &item);
    return FARO_OK;
}

faro_status_t faro_shuffler_insert(faro_shuffler_t *shuffler, uint32_t partition,
                                   const void *metadata, size_t metadata_size, const void *payload,
                                   size_t payload_size)
{
    faro_writer_t *writer = faro_cached_writer(shuffler);
    const faro_status_t status =
        FARO_LIKELY(writer != NULL) ? FARO_OK : faro_shuffler_thread_writer(shuffler, &writer);
    return status == FARO_OK ? faro_writer_insert(writer, partition, metadata, metadata_size,
                                                  payload, payload_size)
                             : status;
}

faro_status_t faro_writer_insert_batch(faro_writer_t *writer, const faro_batch_item_t *items,
                                       size_t count, size_t *inserted)
{
    faro_status_t status = writer != NULL && (items != NULL || count == 0)
                               ? FARO_OK
                               : faro_fail(FARO_ERR_INVALID, "the writer or the batch is NULL");
    for (size_t i = 0; i < count && status == FARO_OK; i++) {
        status = check_item(writer, &items[i]);
        if (status != FARO_OK) {
            faro_error_prefix("item %zu of the batch", i);
        }
    }
    size_t done = 0;
    while (done < count && status == FARO_OK) {
        const faro_batch_item_t *item = &items[done];
        status = faro_writer_insert(writer, item->partition, item->metadata, item->metadata_size,
                                    item->payload, item->payload_size);
        done += status == FARO_OK;
    }
    if (inserted != NULL) {
        *inserted = done;
    }
    return status;
}

/* Handing over. */

faro_status_t faro_writer_insert_buffer(faro_writer_t *writer, uint32_t partition,
                                        const void *metadata, size_t metadata_size,
                                        faro_buffer_t *payload)
{
    if (writer == NULL || payload == NULL ||
        payload->manager != writer->shuffler->ctx->services.buffers) {
        return faro_fail(FARO_ERR_INVALID,
                         "the writer or the buffer is NULL, or they are of different contexts");
    }
    const faro_batch_item_t item = {partition, metadata, metadata_size, payload->data,
                                    payload->size};
    faro_status_t status = check_item(writer, &item);
    if (status != FARO_OK) {
        return status;
    }
    if (payload->size < FARO_LARGE_PAYLOAD ||
        (uintptr_t)payload->data % FARO_LARGE_ALIGNMENT != 0 ||
        faro_is_oversize(writer, partition, record_size(metadata_size, payload->size))) {
        return faro_writer_insert(writer, partition, metadata, metadata_size, payload->data,
                                  payload->size);
    }
    const faro_record_t layout = faro_record_external_layout(metadata_size);
    faro_block_t *block;
    status = faro_block_open(writer, partition, layout.size, true, &block);
    if (status != FARO_OK) {
        return status;
    }
    faro_store_word(block->start,
                    faro_record_word(metadata_size, payload->size) | FARO_RECORD_EXTERNAL);
    faro_store_word(block->start + FARO_RECORD_WORD, 0);
    faro_copy(block->start + layout.metadata, metadata, metadata_size);
    block->cursor += layout.size;
    block->messages = 1;
    block->bytes = metadata_size + payload->size;
    block->annex = faro_buffer_retain(payload);
    block->annex_size = payload->size;
    return faro_block_seal(writer, block);
}

faro_status_t faro_writer_flush(faro_writer_t *writer)
{
    const faro_status_t status = writer != NULL ? faro_shuffler_check_inserting(writer->shuffler)
                                                : faro_fail(FARO_ERR_INVALID, "the writer is NULL");
    return status == FARO_OK ? faro_blocks_retire(writer) : status;
}
