/*
 * Merging an inbox's spills.
 *
 * A reader looks into every spill for each partition, and needs a page of each. So spills of one
 * level are merged into one of the next when they are many, or when most of those looks would find
 * nothing. A run is so copied a number of times that grows as the logarithm of the data.
 */
#include "shuffler/store/compaction.h"

#include "shuffler/store/merge.h"
#include "shuffler/store/spill_writer.h"

enum {
    /* At once: each needs a page, for which no room is made. */
    MOST_MERGED = 32,
    /* On the first level, where the limit has room for their pages. */
    MOST_UNMERGED = 128,
    FEWEST_MERGED = 8,
    MOST_LOOKS_FOR_AN_ENTRY = 4,
    MOST_LEVELS = 16
};

/* Beyond this and a sixteenth of the limit, a context's lists of chains are made shorter. */
#define SMALL_DIRECTORIES (4 * FARO_MIB)

typedef struct level {
    size_t count;
    uint64_t entries;
    double looks;
} level_t;

static size_t limit_of(const faro_spills_t *spills)
{
    return faro_memory_limit(spills->box->store->buffers, FARO_MEMORY_HOST);
}

static size_t most_on_level(const faro_spills_t *spills, unsigned level)
{
    const size_t with_room = faro_max(limit_of(spills) / 8 / spills->page_size, FEWEST_MERGED);
    return faro_min(with_room, level == 0 ? MOST_UNMERGED : MOST_MERGED);
}

/* A level that is due to be merged, or MOST_LEVELS. `density` is the share of the partitions that
 * are local. */
static unsigned find_due_level(faro_spills_t *spills, double density)
{
    level_t levels[MOST_LEVELS] = {{0}};
    FARO_LIST_FOR_EACH (link, &spills->list) {
        const faro_spill_t *spill = faro_spill_at(link);
        level_t *level = &levels[spill->level];
        level->count++;
        level->entries += spill->num_entries;
        level->looks += (spill->last - spill->first) * density;
    }
    unsigned number = 0;
    for (; number < MOST_LEVELS; number++) {
        const level_t *level = &levels[number];
        if (level->count >= most_on_level(spills, number) ||
            (level->count >= FEWEST_MERGED &&
             level->looks > (double)(MOST_LOOKS_FOR_AN_ENTRY * level->entries))) {
            break;
        }
    }
    return number;
}

/* Merging all into one leaves at most two chains for each partition. */
static bool has_too_many_chains(const faro_spills_t *spills, uint32_t num_local)
{
    return spills->num_chains > 4 * (size_t)num_local + MOST_UNMERGED &&
           spills->box->store->spiller->directory_bytes >
               faro_max(limit_of(spills) / 16, SMALL_DIRECTORIES);
}

static faro_status_t copy_entries(faro_merge_t *merge, faro_spill_writer_t *writer)
{
    pthread_mutex_t *lock = &merge->spills->box->lock;
    faro_status_t status = FARO_OK;
    while (status == FARO_OK && faro_merge_bound(merge) != NULL) {
        if (!faro_merge_is_ready(merge)) {
            status = faro_merge_prepare(merge);
            continue;
        }
        faro_buffer_t *page;
        faro_extent_t later;
        const faro_page_entry_t *entry = faro_merge_take(merge, &page, &later);
        pthread_mutex_unlock(lock);
        status = faro_spill_writer_add_entry(writer, page, entry);
        faro_buffer_release(page);
        pthread_mutex_lock(lock);
    }
    return status;
}

static faro_status_t write_merged(faro_spills_t *spills, faro_spill_t *const *chosen, size_t count,
                                  faro_spill_t **merged)
{
    faro_merge_t merge = {.spills = spills, .last = UINT32_MAX, .need = FARO_NEED_NOW};
    faro_spill_writer_t writer;
    faro_status_t status = faro_spill_writer_init(&writer, spills);
    for (size_t i = 0; i < count && status == FARO_OK; i++) {
        status = faro_merge_add(&merge, chosen[i]);
    }
    if (status == FARO_OK && (status = copy_entries(&merge, &writer)) == FARO_OK) {
        pthread_mutex_unlock(&spills->box->lock);
        status = faro_spill_writer_finish(&writer, merged);
        pthread_mutex_lock(&spills->box->lock);
    }
    faro_merge_cleanup(&merge);
    faro_spill_writer_cleanup(&writer);
    return status;
}

/* Merges spills of the levels from `lowest` to `highest`, the lower ones first. */
static faro_status_t merge_levels(faro_spills_t *spills, unsigned lowest, unsigned highest)
{
    faro_spill_t *chosen[MOST_MERGED];
    size_t count = 0;
    unsigned top = lowest;
    for (unsigned level = lowest; level <= highest; level++) {
        FARO_LIST_FOR_EACH (link, &spills->list) {
            if (faro_spill_at(link)->level == level && count < MOST_MERGED) {
                chosen[count++] = faro_spill_at(link);
                top = level;
            }
        }
    }
    faro_spill_t *merged;
    const faro_status_t status = FARO_TIMED(spills->box->store->meter, FARO_TIMER_SPILL,
                                            write_merged(spills, chosen, count, &merged));
    if (status != FARO_OK) {
        return status;
    }
    for (size_t i = 0; i < count; i++) {
        faro_spills_remove(spills, chosen[i]);
    }
    merged->level = top + (top + 1 < MOST_LEVELS);
    faro_spills_add(spills, merged);
    return FARO_OK;
}

faro_status_t faro_spills_compact(faro_spills_t *spills, uint32_t num_local,
                                  uint32_t num_partitions)
{
    faro_status_t status = FARO_OK;
    while (status == FARO_OK) {
        const unsigned level = find_due_level(spills, (double)num_local / num_partitions);
        if (level < MOST_LEVELS) {
            status = merge_levels(spills, level, level);
        } else if (has_too_many_chains(spills, num_local)) {
            status = merge_levels(spills, 0, MOST_LEVELS - 1);
        } else {
            break;
        }
    }
    return status;
}
