/* The insert path. While a message fits its lane's open block, it takes no lock, allocates nothing
 * and makes no call. */
#include "opal/memory.h"
#include "shuffler/device.h"

/* A store that misses the cache holds up all that follow it, so lines are asked for early. */
enum { PREFETCH_DISTANCE = 512 };

/* Whether the partition's lane has room for the message, and nothing else needs thought. */
static FARO_ALWAYS_INLINE bool find_room(faro_writer_t *writer, uint32_t partition,
                                         size_t metadata_size, size_t payload_size,
                                         faro_fill_t **fill)
{
    if (FARO_UNLIKELY(partition >= atomic_load_explicit(&writer->bound, memory_order_relaxed) ||
                      (metadata_size | payload_size) > FARO_MAX_METADATA_SIZE)) {
        return false;
    }
    const faro_way_t way = writer->ways[partition];
    if (FARO_UNLIKELY((way & FARO_WAY_CLEAR) == 0)) {
        return false;
    }
    *fill = (void *)((char *)writer - (way - FARO_WAY_CLEAR));
    const size_t size = faro_record_layout((*fill)->cursor, metadata_size, payload_size).size;
    return FARO_LIKELY(size + sizeof(faro_note_t) <=
                       (uintptr_t)(*fill)->end - (uintptr_t)(*fill)->cursor);
}

/* Counts a record, at the cursor, of `size` bytes in all. */
static FARO_ALWAYS_INLINE void advance(faro_fill_t *fill, uint32_t partition, size_t size,
                                       size_t metadata_size, size_t payload_size)
{
    char *record = fill->cursor;
    fill->cursor = record + size;
    fill->count += FARO_ONE_MESSAGE + metadata_size + payload_size;
    if (FARO_UNLIKELY(fill->is_shared)) {
        /* Shared lanes are too many for the processor to follow, so it gets every line's address.
         */
        for (size_t at = FARO_CACHE_LINE; at < faro_min(size, PREFETCH_DISTANCE);
             at += FARO_CACHE_LINE) {
            __builtin_prefetch(record + PREFETCH_DISTANCE - at, 1);
        }
        __builtin_prefetch(fill->end - FARO_CACHE_LINE, 1);
        fill->end -= sizeof(faro_note_t);
        *(faro_note_t *)(void *)fill->end = (faro_note_t){
            partition, (uint32_t)(record - fill->start), (uint32_t)(metadata_size + payload_size)};
    }
}

/* Adds a record to a block that has room for it, and says where its parts go. */
static FARO_ALWAYS_INLINE void append(faro_fill_t *fill, uint32_t partition, size_t metadata_size,
                                      size_t payload_size, void **metadata, void **payload)
{
    char *record = fill->cursor;
    const faro_record_t layout = faro_record_layout(record, metadata_size, payload_size);
    advance(fill, partition, layout.size, metadata_size, payload_size);
    faro_store_word(record, faro_record_word(metadata_size, payload_size));
    __builtin_prefetch(record + PREFETCH_DISTANCE, 1);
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

faro_status_t faro_writer_check_message(const faro_writer_t *writer, uint32_t partition,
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
    if (status == FARO_OK && faro_writer_has_slot(writer, partition)) {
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
               ? faro_writer_check_message(writer, item->partition, item->metadata_size,
                                           item->payload_size)
               : faro_fail(FARO_ERR_INVALID, "the metadata or the payload is NULL, but not empty");
}

/* For a message that has been checked. */
static faro_status_t make_room(faro_writer_t *writer, uint32_t partition, size_t metadata_size,
                               size_t payload_size, faro_fill_t **fill)
{
    writer->ways[partition] = faro_writer_distance(writer, partition) + FARO_WAY_CLEAR;
    return find_room(writer, partition, metadata_size, payload_size, fill)
               ? FARO_OK
               : faro_block_open(writer, partition, record_size(metadata_size, payload_size), false,
                                 fill);
}

/* Reserving. */

static FARO_ALWAYS_INLINE void open_slot(faro_writer_t *writer, faro_fill_t *fill,
                                         uint32_t partition, size_t metadata_size,
                                         size_t payload_size, faro_slot_t *slot)
{
    writer->ways[partition] += FARO_WAY_OPEN - FARO_WAY_CLEAR;
    slot->internal[FARO_SLOT_WRITER] = writer;
    slot->internal[FARO_SLOT_WAY] = &writer->ways[partition];
    slot->internal[FARO_SLOT_BLOCK] = fill->block;
    slot->metadata_size = metadata_size;
    slot->payload_size = payload_size;
    append(fill, partition, metadata_size, payload_size, &slot->metadata, &slot->payload);
}

FARO_SLOW_PATH static faro_status_t reserve_slowly(faro_writer_t *writer, uint32_t partition,
                                                   size_t metadata_size, size_t payload_size,
                                                   faro_slot_t *slot)
{
    faro_status_t status =
        slot != NULL ? faro_writer_check_message(writer, partition, metadata_size, payload_size)
                     : faro_fail(FARO_ERR_INVALID, "the slot is NULL");
    faro_fill_t *fill;
    if (status == FARO_OK) {
        status = make_room(writer, partition, metadata_size, payload_size, &fill);
    }
    if (status != FARO_OK) {
        return status;
    }
    open_slot(writer, fill, partition, metadata_size, payload_size, slot);
    if (faro_fill_is_retired(fill)) {
        writer->ways[partition] |= FARO_WAY_RETIRED;
        fill->block->open_slots = 1;
    }
    return FARO_OK;
}

static FARO_ALWAYS_INLINE faro_status_t reserve(faro_writer_t *writer, uint32_t partition,
                                                size_t metadata_size, size_t payload_size,
                                                faro_slot_t *slot)
{
    faro_fill_t *fill;
    if (FARO_UNLIKELY(writer == NULL || slot == NULL ||
                      !find_room(writer, partition, metadata_size, payload_size, &fill))) {
        return reserve_slowly(writer, partition, metadata_size, payload_size, slot);
    }
    open_slot(writer, fill, partition, metadata_size, payload_size, slot);
    return FARO_OK;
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
    return status == FARO_OK ? reserve(writer, partition, metadata_size, payload_size, slot)
                             : status;
}

faro_status_t faro_shuffler_reserve(faro_shuffler_t *shuffler, uint32_t partition,
                                    size_t metadata_size, size_t payload_size, faro_slot_t *slot)
{
    return FARO_LIKELY(faro_writer_is_cached(shuffler))
               ? reserve(faro_writer_cache[0].writer, partition, metadata_size, payload_size, slot)
               : find_writer_and_reserve(shuffler, partition, metadata_size, payload_size, slot);
}

/* The state of the slot's partition; FARO_WAY_UNUSED if the slot is not this shuffler's. */
static FARO_ALWAYS_INLINE faro_way_t state_of(const faro_shuffler_t *shuffler,
                                              const faro_slot_t *slot)
{
    const faro_writer_t *writer = slot != NULL ? slot->internal[FARO_SLOT_WRITER] : NULL;
    return writer != NULL && writer->shuffler == shuffler
               ? *(const faro_way_t *)slot->internal[FARO_SLOT_WAY] & FARO_WAY_STATE
               : FARO_WAY_UNUSED;
}

static FARO_ALWAYS_INLINE void close_slot(faro_slot_t *slot, faro_way_t state)
{
    *(faro_way_t *)slot->internal[FARO_SLOT_WAY] -= state - FARO_WAY_CLEAR;
    slot->internal[FARO_SLOT_WRITER] = NULL;
}

FARO_SLOW_PATH static faro_status_t commit_slowly(faro_slot_t *slot, faro_way_t state)
{
    if (state == FARO_WAY_ON_STREAM) {
        return faro_device_close_slot(slot, false);
    }
    if (state != FARO_WAY_RETIRED) {
        return faro_fail(FARO_ERR_INVALID, "the slot is not open: it was committed or discarded "
                                           "already, or was not reserved from this shuffler");
    }
    faro_writer_t *writer = slot->internal[FARO_SLOT_WRITER];
    faro_block_t *block = slot->internal[FARO_SLOT_BLOCK];
    close_slot(slot, state);
    return --block->open_slots == 0 ? faro_block_seal(writer, block) : FARO_OK;
}

faro_status_t faro_shuffler_commit(faro_shuffler_t *shuffler, faro_slot_t *slot)
{
    const faro_way_t state = state_of(shuffler, slot);
    if (FARO_UNLIKELY(state != FARO_WAY_OPEN)) {
        return commit_slowly(slot, state);
    }
    close_slot(slot, FARO_WAY_OPEN);
    return FARO_OK;
}

static void remove_record(faro_fill_t *fill, char *record)
{
    const uint64_t word = faro_load_word(record);
    fill->count -=
        FARO_ONE_MESSAGE + faro_record_metadata_size(word) + faro_record_payload_size(word);
    if (!fill->is_shared) {
        fill->cursor = record; /* with one partition there is one slot, so it is the last record */
        return;
    }
    faro_note_t *note = (void *)fill->end;
    while (fill->start + note->offset != record) {
        note++;
    }
    note->partition = FARO_NO_PARTITION;
}

faro_status_t faro_shuffler_discard(faro_shuffler_t *shuffler, faro_slot_t *slot)
{
    const faro_way_t state = state_of(shuffler, slot);
    if (state == FARO_WAY_ON_STREAM) {
        return faro_device_close_slot(slot, true);
    }
    if ((state & FARO_WAY_OPEN) != 0) {
        remove_record(
            faro_block_fill(slot->internal[FARO_SLOT_WRITER], slot->internal[FARO_SLOT_BLOCK]),
            (char *)slot->metadata - FARO_RECORD_WORD);
    }
    return faro_shuffler_commit(shuffler, slot);
}

/* Copying in. */

static FARO_ALWAYS_INLINE void copy_in(faro_fill_t *fill, const faro_batch_item_t *item)
{
    void *metadata;
    void *payload;
    append(fill, item->partition, item->metadata_size, item->payload_size, &metadata, &payload);
    faro_copy(metadata, item->metadata, item->metadata_size);
    faro_copy(payload, item->payload, item->payload_size);
}

FARO_SLOW_PATH static faro_status_t insert_slowly(faro_writer_t *writer, uint32_t partition,
                                                  const void *metadata, size_t metadata_size,
                                                  const void *payload, size_t payload_size)
{
    const faro_batch_item_t item = {partition, metadata, metadata_size, payload, payload_size};
    faro_status_t status = check_item(writer, &item);
    if (status != FARO_OK) {
        return status;
    }
    if (faro_is_oversize(writer, partition, record_size(metadata_size, payload_size))) {
        return faro_insert_fragments(writer, &item, FARO_MEMORY_HOST);
    }
    faro_fill_t *fill;
    status = make_room(writer, partition, metadata_size, payload_size, &fill);
    if (status != FARO_OK) {
        return status;
    }
    copy_in(fill, &item);
    return faro_fill_is_retired(fill) ? faro_block_seal(writer, fill->block) : FARO_OK;
}

faro_status_t faro_writer_insert(faro_writer_t *writer, uint32_t partition, const void *metadata,
                                 size_t metadata_size, const void *payload, size_t payload_size)
{
    faro_fill_t *fill;
    if (FARO_UNLIKELY(writer == NULL ||
                      !has_its_bytes(metadata, metadata_size, payload, payload_size) ||
                      !find_room(writer, partition, metadata_size, payload_size, &fill))) {
        return insert_slowly(writer, partition, metadata, metadata_size, payload, payload_size);
    }
    copy_in(fill, &(faro_batch_item_t){partition, metadata, metadata_size, payload, payload_size});
    return FARO_OK;
}

FARO_SLOW_PATH static faro_status_t find_writer_and_insert(faro_shuffler_t *shuffler,
                                                           uint32_t partition, const void *metadata,
                                                           size_t metadata_size,
                                                           const void *payload, size_t payload_size)
{
    faro_writer_t *writer;
    const faro_status_t status = faro_shuffler_thread_writer(shuffler, &writer);
    return status == FARO_OK ? faro_writer_insert(writer, partition, metadata, metadata_size,
                                                  payload, payload_size)
                             : status;
}

faro_status_t faro_shuffler_insert(faro_shuffler_t *shuffler, uint32_t partition,
                                   const void *metadata, size_t metadata_size, const void *payload,
                                   size_t payload_size)
{
    return FARO_LIKELY(faro_writer_is_cached(shuffler))
               ? faro_writer_insert(faro_writer_cache[0].writer, partition, metadata, metadata_size,
                                    payload, payload_size)
               : find_writer_and_insert(shuffler, partition, metadata, metadata_size, payload,
                                        payload_size);
}

faro_status_t faro_writer_check_batch(const faro_writer_t *writer, const faro_batch_item_t *items,
                                      size_t count)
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
    return status;
}

faro_status_t faro_writer_insert_batch(faro_writer_t *writer, const faro_batch_item_t *items,
                                       size_t count, size_t *inserted)
{
    faro_status_t status = faro_writer_check_batch(writer, items, count);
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

void *faro_fill_append_external(faro_fill_t *fill, const faro_batch_item_t *item, size_t offset)
{
    char *record = fill->cursor;
    const faro_record_t layout = faro_record_external_layout(item->metadata_size);
    advance(fill, item->partition, layout.size, item->metadata_size, item->payload_size);
    faro_store_word(record, faro_record_word(item->metadata_size, item->payload_size) |
                                FARO_RECORD_EXTERNAL);
    faro_store_word(record + FARO_RECORD_WORD, offset);
    fill->block->annex_size = offset + item->payload_size;
    return record + layout.metadata;
}

faro_status_t faro_writer_hand_over(faro_writer_t *writer, const faro_batch_item_t *item,
                                    faro_buffer_t *payload)
{
    faro_fill_t *fill;
    const faro_status_t status =
        faro_block_open(writer, item->partition,
                        faro_record_external_layout(item->metadata_size).size, true, &fill);
    if (status != FARO_OK) {
        return status;
    }
    fill->block->annex = faro_buffer_retain(payload);
    faro_copy(faro_fill_append_external(fill, item, 0), item->metadata, item->metadata_size);
    return faro_block_seal(writer, fill->block);
}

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
    const faro_status_t status = check_item(writer, &item);
    if (status != FARO_OK) {
        return status;
    }
    if (!faro_buffer_is_plain(payload)) {
        return faro_device_insert_buffer(writer, &item, payload);
    }
    if (payload->size < FARO_LARGE_PAYLOAD ||
        (uintptr_t)payload->data % FARO_LARGE_ALIGNMENT != 0 ||
        faro_is_oversize(writer, partition, record_size(metadata_size, payload->size))) {
        return faro_writer_insert(writer, partition, metadata, metadata_size, payload->data,
                                  payload->size);
    }
    return faro_writer_hand_over(writer, &item, payload);
}

faro_status_t faro_writer_flush(faro_writer_t *writer)
{
    const faro_status_t status = writer != NULL ? faro_shuffler_check_inserting(writer->shuffler)
                                                : faro_fail(FARO_ERR_INVALID, "the writer is NULL");
    return status == FARO_OK ? faro_blocks_retire(writer) : status;
}
