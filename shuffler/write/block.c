/* Opening and retiring a writer's blocks, and changing between lanes and one mixed block. */
#include "shuffler/write/block.h"

#include "shuffler/write/fragment.h"
#include "shuffler/write/seal.h"
#include "shuffler/write/sizes.h"

#include <stdlib.h>

static faro_block_t *block_at(faro_link_t *link)
{
    return FARO_CONTAINER_OF(link, faro_block_t, link);
}

faro_fill_t *faro_block_fill(const faro_writer_t *writer, faro_block_t *block)
{
    faro_fill_t *current = &faro_writer_lane(writer, block->partition)->fill;
    return current->block == block ? current : &block->fill;
}

/* The partitions that may have a slot open in a block: those of its entries or of its lane,
 * whichever are fewer. */
typedef struct candidates {
    size_t count;
    const faro_index_entry_t *entries;
    const uint32_t *partitions; /* or NULL, and then the entries have them */
} candidates_t;

static candidates_t candidates_of(const faro_writer_t *writer, const faro_fill_t *fill)
{
    if (!fill->is_shared) {
        return (candidates_t){1, (const void *)fill->end, &fill->block->partition};
    }
    const faro_lane_t *lane = faro_routes_lane(writer->set->routes, fill->block->partition);
    const size_t num_entries = faro_fill_num_entries(fill);
    const bool by_entries = fill->block->is_mixed || num_entries < lane->width;
    return (candidates_t){by_entries ? num_entries : lane->width, (const void *)fill->end,
                          by_entries ? NULL : lane->partitions};
}

static uint32_t candidate(const candidates_t *candidates, size_t number)
{
    return candidates->partitions != NULL ? candidates->partitions[number]
                                          : candidates->entries[number].partition;
}

static uint32_t find_open_slot_in(const faro_writer_t *writer, const faro_link_t *blocks)
{
    FARO_LIST_FOR_EACH (link, blocks) {
        const candidates_t candidates =
            candidates_of(writer, faro_block_fill(writer, block_at(link)));
        for (size_t i = 0; i < candidates.count; i++) {
            const uint32_t partition = candidate(&candidates, i);
            if (partition != FARO_NO_PARTITION && faro_writer_has_slot(writer, partition)) {
                return partition;
            }
        }
    }
    return FARO_NO_PARTITION;
}

uint32_t faro_blocks_find_open_slot(const faro_writer_t *writer)
{
    const uint32_t partition = find_open_slot_in(writer, &writer->retired);
    return partition != FARO_NO_PARTITION ? partition : find_open_slot_in(writer, &writer->current);
}

/* Retiring. */

/* Open slots are counted only as a block retires, so that a commit in the current one has nothing
 * to count. */
static void retire_slots(faro_writer_t *writer, faro_block_t *block)
{
    const candidates_t candidates = candidates_of(writer, &block->fill);
    for (size_t i = 0; i < candidates.count; i++) {
        const uint32_t partition = candidate(&candidates, i);
        if (partition != FARO_NO_PARTITION &&
            (writer->states[partition] & FARO_STATE_MASK) == FARO_STATE_OPEN) {
            writer->states[partition] = FARO_STATE_RETIRED;
            block->open_slots++;
        }
    }
}

/* Blocks retire in the order of each partition's records. Each record has an id, in case they go
 * into several logs. */
static void give_ids(faro_writer_t *writer, faro_block_t *block, size_t num_records)
{
    block->id = writer->next_id;
    writer->next_id += num_records;
    faro_list_push_back(&writer->retired, &block->link);
}

faro_status_t faro_lane_retire(faro_writer_t *writer, faro_writer_lane_t *lane)
{
    faro_block_t *block = lane->fill.block;
    if (block == NULL) {
        return FARO_OK;
    }
    const faro_fill_t *fill = &block->fill;
    block->fill = lane->fill;
    const size_t used = (size_t)(fill->cursor - fill->start);
    *lane = (faro_writer_lane_t){.next_size = faro_sizes_growth(block) * used};
    writer->written += used;
    faro_list_remove(&block->link);
    give_ids(writer, block,
             fill->is_shared ? faro_fill_num_entries(fill) : fill->count / FARO_ONE_MESSAGE);
    retire_slots(writer, block);
    return block->open_slots == 0 ? faro_block_seal(writer, block) : FARO_OK;
}

faro_status_t faro_blocks_retire(faro_writer_t *writer)
{
    faro_status_t status = FARO_OK;
    while (status == FARO_OK && !faro_list_is_empty(&writer->current)) {
        status = faro_lane_retire(
            writer, faro_writer_lane(writer, block_at(writer->current.next)->partition));
    }
    return status;
}

/* Lanes. */

/* The writer has no current block. `table` is NULL for a mixed one. */
static void set_table(faro_writer_t *writer, faro_buffer_t *table)
{
    faro_open_memory_t *open = writer->set->open;
    if (writer->table != NULL) {
        atomic_fetch_sub(&open->blocks, writer->table->capacity);
        atomic_fetch_sub(&open->lane_tables, 1);
        faro_buffer_release(writer->table);
    }
    if (table != NULL) {
        atomic_fetch_add(&open->blocks, table->capacity);
        atomic_fetch_add(&open->lane_tables, 1);
        memset(table->data, 0, table->size);
    }
    writer->table = table;
    writer->head.fills = table != NULL ? table->data : (void *)&writer->mixed;
    writer->written = 0;
}

static void change_table(faro_writer_t *writer, faro_buffer_t *table)
{
    set_table(writer, table);
    const uint32_t count = writer->has_begun ? writer->set->routes->num_partitions : 0;
    for (uint32_t partition = 0; partition < count; partition++) {
        if ((writer->states[partition] & FARO_STATE_CLEAR) != 0) {
            writer->states[partition] = 0;
        }
    }
}

static faro_status_t become_mixed(faro_writer_t *writer)
{
    const faro_status_t status = faro_blocks_retire(writer);
    if (status == FARO_OK && !faro_writer_is_mixed(writer)) {
        change_table(writer, NULL);
    }
    return status;
}

faro_status_t faro_blocks_finish(faro_writer_t *writer)
{
    const faro_status_t status = faro_blocks_retire(writer);
    if (status == FARO_OK) {
        set_table(writer, NULL);
    }
    return status;
}

/* Tells a lack of room from a failure of the shuffle. */
static faro_status_t explain(const faro_writer_t *writer, faro_status_t status)
{
    if (status == FARO_OK) {
        return FARO_OK;
    }
    if (status == FARO_ERR_NO_MEMORY) {
        return faro_writer_fail(writer, status);
    }
    /* A failure to spill has failed the shuffle, and that is the better message. */
    const faro_status_t failure = writer->set->sink->check(writer->set->shuffler);
    return failure != FARO_OK ? failure : status;
}

static faro_status_t gain_lanes(faro_writer_t *writer)
{
    faro_status_t status = faro_blocks_retire(writer);
    if (status != FARO_OK) {
        return status;
    }
    faro_buffer_t *table;
    status = faro_memory_allocate(faro_writer_buffers(writer), FARO_MEMORY_HOST,
                                  writer->set->routes->num_lanes * sizeof(faro_writer_lane_t),
                                  FARO_NEED_ORDINARY, &table);
    if (status == FARO_OK) {
        change_table(writer, table);
    }
    return explain(writer, status);
}

faro_status_t faro_blocks_need_lanes(faro_writer_t *writer)
{
    const faro_status_t status = faro_writer_is_mixed(writer) ? gain_lanes(writer) : FARO_OK;
    writer->has_begun = true;
    writer->needs_lanes = status == FARO_OK;
    return status;
}

faro_status_t faro_blocks_flush(faro_writer_t *writer)
{
    size_t count = 0;
    size_t used = 0;
    FARO_LIST_FOR_EACH (link, &writer->current) {
        const faro_fill_t *fill = faro_block_fill(writer, block_at(link));
        count++;
        used += (size_t)(fill->cursor - fill->start);
    }
    const bool has_little = used < count * FARO_SMALLEST_CHUNK && !writer->needs_lanes;
    const faro_status_t status = has_little ? become_mixed(writer) : faro_blocks_retire(writer);
    writer->written = 0;
    return status;
}

/* Opening. */

/* How a new block is to be. */
typedef struct plan {
    bool is_private;
    bool is_mixed;
    size_t size;
    size_t usable;
    int owner; /* that it goes to as it is, or else this rank */
} plan_t;

static plan_t plan_block(const faro_writer_t *writer, uint32_t partition, size_t size,
                         bool is_private, size_t most)
{
    const size_t largest = faro_min(faro_sizes_largest_block(writer, partition), most);
    const int rank = writer->set->services->rank;
    const int owner = faro_routes_owner(writer->set->routes, partition);
    if (is_private || size > largest / 2) {
        const bool is_copied =
            size < FARO_SMALLEST_CHUNK || faro_is_oversize(writer, partition, size);
        return (plan_t){true, false, size, size, is_copied ? rank : owner};
    }
    const bool is_mixed = faro_writer_is_mixed(writer);
    size = faro_sizes_next_block(faro_writer_lane(writer, partition), is_mixed, size, largest);
    return (plan_t){false, is_mixed, size, faro_sizes_usable(writer, partition, size, largest),
                    is_mixed ? rank : owner};
}

static faro_status_t create(faro_writer_t *writer, uint32_t partition, plan_t plan,
                            faro_fill_t **fill)
{
    const faro_writers_t *set = writer->set;
    const bool is_uncounted = plan.is_mixed && plan.size <= FARO_UNCOUNTED_BLOCK;
    faro_buffer_t *buffer = NULL;
    const faro_status_t status =
        is_uncounted ? FARO_OK : set->sink->allocate(set->shuffler, plan.owner, plan.size, &buffer);
    if (status != FARO_OK) {
        return explain(writer, status);
    }
    faro_block_t *self = malloc(sizeof *self + (is_uncounted ? plan.size : 0));
    if (self == NULL) {
        faro_buffer_release(buffer);
        return faro_writer_fail(writer, faro_fail_no_memory("a block"));
    }
    char *start = is_uncounted ? (char *)(self + 1) : buffer->data;
    *self = (faro_block_t){
        .fill = {.cursor = start,
                 .end = start + plan.usable,
                 .start = start,
                 .ahead = faro_sizes_ahead(writer),
                 .is_shared = !plan.is_private && faro_writer_shares_lane(writer, partition),
                 .block = self},
        .partition = partition,
        .is_mixed = plan.is_mixed,
        .size = plan.usable,
        .allowance = plan.is_private || is_uncounted ? 0 : plan.size,
        .buffer = buffer};
    if (plan.is_private) {
        give_ids(writer, self, 1);
        writer->written += plan.size;
        *fill = &self->fill;
        return FARO_OK;
    }
    if (self->allowance > 0) {
        atomic_fetch_add(&set->open->blocks, self->allowance);
    }
    faro_list_push_back(&writer->current, &self->link);
    *fill = &faro_writer_lane(writer, partition)->fill;
    **fill = self->fill;
    return FARO_OK;
}

static faro_status_t open_as_afforded(faro_writer_t *writer, uint32_t partition, size_t size,
                                      bool is_private, faro_fill_t **fill)
{
    /* Later records must be in later blocks, so the former one goes even if it has room. */
    faro_status_t status = faro_lane_retire(writer, faro_writer_lane(writer, partition));
    if (status == FARO_OK && faro_sizes_afford_lanes(writer) == faro_writer_is_mixed(writer)) {
        status = faro_writer_is_mixed(writer) ? gain_lanes(writer) : become_mixed(writer);
    }
    writer->has_begun = true;
    return status == FARO_OK
               ? create(writer, partition,
                        plan_block(writer, partition, size, is_private, SIZE_MAX), fill)
               : status;
}

faro_status_t faro_block_open(faro_writer_t *writer, uint32_t partition, size_t size,
                              bool is_private, faro_fill_t **fill)
{
    faro_status_t status = open_as_afforded(writer, partition, size, is_private, fill);
    if (status != FARO_ERR_LIMIT || writer->set->sink->check(writer->set->shuffler) != FARO_OK) {
        return status;
    }
    /* This writer's own blocks may be what is in the way. It can do with next to nothing. */
    status = writer->needs_lanes ? faro_blocks_retire(writer) : become_mixed(writer);
    const size_t most = writer->needs_lanes ? SIZE_MAX : FARO_UNCOUNTED_BLOCK;
    return status == FARO_OK ? create(writer, partition,
                                      plan_block(writer, partition, size, is_private, most), fill)
                             : status;
}

void faro_blocks_destroy(faro_writer_t *writer)
{
    faro_list_splice(&writer->retired, &writer->current);
    FARO_LIST_FOR_EACH (link, &writer->retired) {
        faro_block_destroy(writer, block_at(link));
    }
    set_table(writer, NULL);
}
