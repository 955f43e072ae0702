/* Inserting payloads that a stream writes. Their records go into the lane's block among the others,
 * and the payloads into that block's annex. */
#include "shuffler/device/device.h"

enum { MOST_COPIES = 256 };

#define SMALLEST_ANNEX ((size_t)256)
/* Like its blocks, a lane's annexes start small and grow fourfold. */
#define FIRST_ANNEX (64 * FARO_KIB)
/* Below this, a buffer costs less to gather than to send as a chunk of its own. */
#define SMALLEST_HANDED_OVER (64 * FARO_KIB)

/* Copies that have their records, but are not queued yet. They must be before a block is sealed. */
typedef struct gather {
    faro_writer_t *writer;
    faro_memory_kind_t kind;
    faro_stream_t stream;
    faro_buffer_t *source; /* that they read, or NULL for the program's own memory */

    size_t count;
    void *targets[MOST_COPIES];
    const void *sources[MOST_COPIES];
    size_t sizes[MOST_COPIES];
    size_t num_annexes;
    faro_buffer_t *buffers[MOST_COPIES + 1];
} gather_t;

static faro_accelerator_t *accelerator_of(const faro_writer_t *writer)
{
    return writer->shuffler->ctx->services.accelerator;
}

static void gather_init(gather_t *gather, faro_writer_t *writer, faro_memory_kind_t kind,
                        faro_stream_t stream)
{
    gather->writer = writer;
    gather->kind = kind;
    gather->stream = stream;
    gather->source = NULL;
    gather->count = 0;
    gather->num_annexes = 0;
}

/* The records are there already, so a failure is the shuffle's. */
static faro_status_t flush(gather_t *gather)
{
    if (gather->count == 0) {
        return FARO_OK;
    }
    const faro_copies_t copies = {sizeof copies, gather->count, gather->targets, gather->sources,
                                  gather->sizes};
    const faro_uses_t uses = {gather->buffers, gather->num_annexes + 1, gather->num_annexes};
    gather->buffers[gather->num_annexes] = gather->source;
    gather->count = 0;
    gather->num_annexes = 0;
    const faro_status_t status =
        faro_accelerator_submit(accelerator_of(gather->writer), gather->stream, &copies, uses);
    return status == FARO_OK ? FARO_OK : faro_shuffler_fail(gather->writer->shuffler, status);
}

static void add_copy(gather_t *gather, faro_buffer_t *annex, void *target, const void *source,
                     size_t size)
{
    size_t known = gather->num_annexes;
    while (known > 0 && gather->buffers[known - 1] != annex) {
        known--;
    }
    if (known == 0) {
        gather->buffers[gather->num_annexes++] = annex;
    }
    gather->targets[gather->count] = target;
    gather->sources[gather->count] = source;
    gather->sizes[gather->count++] = size;
}

/* Open annexes share a quarter of their limit as open blocks do, and each must also pass through
 * the host's memory with ease. */
static size_t largest_annex(const gather_t *gather)
{
    const faro_context_t *ctx = gather->writer->shuffler->ctx;
    const size_t limit = faro_memory_limit(ctx->services.buffers, gather->kind);
    const size_t share =
        faro_min(faro_block_share(gather->writer, limit, atomic_load(&ctx->open_annex_bytes)),
                 faro_writer_memory_limit(gather->writer) / 16);
    return faro_max(faro_min(share, ctx->config.device_block_size), SMALLEST_ANNEX);
}

static size_t next_offset(const faro_block_t *block, size_t payload_size)
{
    return faro_align_up(block->annex_size,
                         payload_size >= FARO_LARGE_PAYLOAD ? FARO_LARGE_ALIGNMENT : 8);
}

static bool takes_record(const faro_fill_t *fill, size_t size)
{
    return fill->block != NULL && size + sizeof(faro_note_t) <= (size_t)(fill->end - fill->cursor);
}

static bool takes_payload(const faro_block_t *block, faro_memory_kind_t kind, size_t size)
{
    return block->annex != NULL && block->annex->kind == kind &&
           next_offset(block, size) + size <= block->annex->size;
}

static faro_status_t allocate_annex(const gather_t *gather, size_t size, faro_buffer_t **annex)
{
    faro_buffer_manager_t *buffers = gather->writer->shuffler->ctx->services.buffers;
    faro_status_t status = faro_buffer_allocate(buffers, gather->kind, size, annex);
    if (status == FARO_ERR_LIMIT && !faro_list_is_empty(&gather->writer->blocks)) {
        /* This writer's own annexes may be what is in the way. */
        status = faro_blocks_retire(gather->writer);
        if (status == FARO_OK) {
            status = faro_buffer_allocate(buffers, gather->kind, size, annex);
        }
    }
    return status;
}

static faro_status_t open_annex(const gather_t *gather, uint32_t partition, size_t record_size,
                                size_t payload_size, faro_fill_t **fill)
{
    faro_fill_t *current = &faro_writer_lane(gather->writer, partition)->fill;
    const size_t largest = largest_annex(gather);
    const size_t former = current->block != NULL ? current->block->annex_size : 0;
    const bool is_private = payload_size > largest / 2;
    const size_t size =
        is_private ? payload_size
                   : faro_min(largest, faro_max(FIRST_ANNEX, 4 * faro_max(former, payload_size)));
    faro_buffer_t *annex;
    faro_status_t status = allocate_annex(gather, size, &annex);
    if (status != FARO_OK) {
        return status;
    }
    *fill = current;
    if (is_private || !takes_record(current, record_size) || current->block->annex != NULL) {
        status = faro_block_open(gather->writer, partition, record_size, is_private, fill);
    }
    if (status != FARO_OK) {
        faro_buffer_release(annex);
        return status;
    }
    faro_block_t *block = (*fill)->block;
    block->annex = annex;
    block->annex_allowance = is_private ? 0 : size;
    atomic_fetch_add(&gather->writer->shuffler->ctx->open_annex_bytes, block->annex_allowance);
    return FARO_OK;
}

/* Adds the record of a message that has been checked, and says where its parts go. */
static faro_status_t place(gather_t *gather, const faro_batch_item_t *item, faro_fill_t **fill,
                           void **metadata, void **payload)
{
    const size_t record_size = faro_record_external_layout(item->metadata_size).size;
    *fill = &faro_writer_lane(gather->writer, item->partition)->fill;
    if (!takes_record(*fill, record_size) ||
        !takes_payload((*fill)->block, gather->kind, item->payload_size)) {
        faro_status_t status = flush(gather);
        if (status == FARO_OK) {
            status = open_annex(gather, item->partition, record_size, item->payload_size, fill);
        }
        if (status != FARO_OK) {
            return status;
        }
    }
    const size_t offset = next_offset((*fill)->block, item->payload_size);
    *metadata = faro_fill_append_external(*fill, item, offset);
    *payload = (char *)(*fill)->block->annex->data + offset;
    return FARO_OK;
}

static faro_status_t gather_item(gather_t *gather, const faro_batch_item_t *item)
{
    faro_status_t status = FARO_OK;
    if (item->payload_size == 0) {
        status = flush(gather);
        return status == FARO_OK ? faro_writer_insert(gather->writer, item->partition,
                                                      item->metadata, item->metadata_size, NULL, 0)
                                 : status;
    }
    faro_fill_t *fill;
    void *metadata;
    void *payload;
    status = place(gather, item, &fill, &metadata, &payload);
    if (status != FARO_OK) {
        return status;
    }
    faro_copy(metadata, item->metadata, item->metadata_size);
    add_copy(gather, fill->block->annex, payload, item->payload, item->payload_size);
    if (gather->count == MOST_COPIES || faro_fill_is_retired(fill)) {
        status = flush(gather);
    }
    return status == FARO_OK && faro_fill_is_retired(fill)
               ? faro_block_seal(gather->writer, fill->block)
               : status;
}

faro_status_t faro_writer_insert_device(faro_writer_t *writer, const faro_batch_item_t *items,
                                        size_t count, size_t item_size, faro_stream_t stream,
                                        size_t *inserted)
{
    size_t done = 0;
    faro_status_t status = faro_writer_check_batch(writer, items, count, item_size);
    if (status == FARO_OK) {
        status = faro_accelerator_start(accelerator_of(writer));
    }
    if (status == FARO_OK) {
        gather_t gather;
        gather_init(&gather, writer, FARO_MEMORY_DEVICE, stream);
        while (done < count && (status = gather_item(&gather, &items[done])) == FARO_OK) {
            done++;
        }
        /* Whatever fails has flushed first. */
        status = status == FARO_OK ? flush(&gather) : status;
    }
    if (inserted != NULL) {
        *inserted = done;
    }
    return status;
}

faro_status_t faro_device_insert_buffer(faro_writer_t *writer, const faro_batch_item_t *item,
                                        faro_buffer_t *payload)
{
    faro_accelerator_t *accelerator = accelerator_of(writer);
    faro_status_t status = faro_accelerator_start(accelerator);
    if (status != FARO_OK) {
        return status;
    }
    if (payload->size >= SMALLEST_HANDED_OVER &&
        (uintptr_t)payload->data % FARO_LARGE_ALIGNMENT == 0) {
        return faro_writer_hand_over(writer, item, payload);
    }
    gather_t gather;
    gather_init(&gather, writer,
                payload->kind == FARO_MEMORY_DEVICE ? FARO_MEMORY_DEVICE : FARO_MEMORY_PINNED,
                faro_accelerator_stream(accelerator, FARO_STREAM_GATHERING));
    gather.source = payload;
    status = faro_buffer_order(payload, gather.stream);
    if (status == FARO_OK) {
        status = gather_item(&gather, item);
    }
    return status == FARO_OK ? flush(&gather) : status;
}

/* Slots. Such a slot shows this way in place of its own, which sends it down the slow path. */

static const faro_way_t on_stream = FARO_WAY_ON_STREAM;

faro_status_t faro_writer_reserve_in(faro_writer_t *writer, uint32_t partition,
                                     size_t metadata_size, size_t payload_size,
                                     faro_memory_kind_t kind, faro_stream_t stream,
                                     faro_slot_t *slot)
{
    if (kind == FARO_MEMORY_HOST || slot == NULL) {
        return faro_writer_reserve(writer, partition, metadata_size, payload_size, slot);
    }
    faro_status_t status =
        faro_writer_check_message(writer, partition, metadata_size, payload_size);
    if (status == FARO_OK) {
        status = faro_accelerator_start_for(accelerator_of(writer), kind);
    }
    if (status == FARO_OK && payload_size == 0) {
        return faro_writer_reserve(writer, partition, metadata_size, 0, slot);
    }
    const faro_batch_item_t item = {partition, NULL, metadata_size, NULL, payload_size};
    gather_t gather;
    gather_init(&gather, writer, kind, stream);
    faro_fill_t *fill;
    if (status == FARO_OK) {
        status = place(&gather, &item, &fill, &slot->metadata, &slot->payload);
    }
    if (status != FARO_OK) {
        return status;
    }
    const bool is_retired = faro_fill_is_retired(fill);
    writer->ways[partition] =
        faro_writer_distance(writer, partition) + (is_retired ? FARO_WAY_RETIRED : FARO_WAY_OPEN);
    fill->block->open_slots += is_retired;
    slot->metadata_size = metadata_size;
    slot->payload_size = payload_size;
    slot->internal[FARO_SLOT_WRITER] = writer;
    slot->internal[FARO_SLOT_WAY] = (void *)(uintptr_t)&on_stream;
    slot->internal[FARO_SLOT_BLOCK] = fill->block;
    slot->internal[FARO_SLOT_OWN_WAY] = &writer->ways[partition];
    slot->internal[FARO_SLOT_STREAM] = stream;
    return FARO_OK;
}

faro_status_t faro_device_close_slot(faro_slot_t *slot, bool discard)
{
    const faro_writer_t *writer = slot->internal[FARO_SLOT_WRITER];
    const faro_block_t *block = slot->internal[FARO_SLOT_BLOCK];
    faro_shuffler_t *shuffler = writer->shuffler;
    const faro_way_t *way = slot->internal[FARO_SLOT_WAY] = slot->internal[FARO_SLOT_OWN_WAY];
    /* A discarded slot may have been written too. */
    const faro_status_t status =
        (*way & FARO_WAY_OPEN) != 0
            ? faro_buffer_set_ready(block->annex, slot->internal[FARO_SLOT_STREAM])
            : FARO_OK;
    if (status == FARO_OK && !discard) {
        return faro_shuffler_commit(shuffler, slot);
    }
    /* The record is found from its metadata, which an external one has a word further on. */
    slot->metadata = (char *)slot->metadata - FARO_RECORD_WORD;
    if (status == FARO_OK) {
        return faro_shuffler_discard(shuffler, slot);
    }
    /* Left open, it would pass for a slot of the host's. */
    faro_shuffler_note_failure(shuffler, status);
    (void)faro_shuffler_discard(shuffler, slot);
    return faro_shuffler_fail(shuffler, status);
}
