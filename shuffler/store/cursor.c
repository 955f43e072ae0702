/* Merging the runs that an inbox has in memory with those of its spills. */
#include "shuffler/store/cursor.h"

#include "shuffler/store/inbox_state.h"
#include "shuffler/store/merge.h"
#include "shuffler/store/spill_writer.h"

#include <search.h>
#include <stdlib.h>

struct faro_cursor {
    faro_inbox_user_t partitions;
    faro_inbox_t *inbox;
    /* Its entries of the inbox's index. */
    size_t next;
    size_t end;
    faro_merge_t merge;
    const faro_link_t *last_spill; /* that the merge has been given; at first the list's head */
    /* A chunk that has been taken from its page, and is yet to be read from disk. */
    bool has_pending;
    faro_spilled_chunk_t pending;
    faro_extent_t later;
};

faro_status_t faro_cursor_open(faro_inbox_t *inbox, uint32_t first, uint32_t last,
                               faro_cursor_t **cursor)
{
    faro_cursor_t *self = malloc(sizeof *self);
    if (self == NULL) {
        return faro_fail_no_memory("a reader");
    }
    pthread_mutex_lock(&inbox->box.lock);
    *self = (faro_cursor_t){.partitions = {first, last},
                            .inbox = inbox,
                            .next = faro_run_index_find(&inbox->index, first),
                            .end = faro_run_index_find(&inbox->index, (uint64_t)last + 1),
                            .merge = {.spills = &inbox->spills,
                                      .first = first,
                                      .last = last,
                                      .need = FARO_NEED_TRANSIT},
                            .last_spill = &inbox->spills.list};
    const bool is_listed =
        tsearch(&self->partitions, &inbox->users, faro_inbox_compare_users) != NULL;
    pthread_mutex_unlock(&inbox->box.lock);
    if (!is_listed) {
        free(self);
        return faro_fail_no_memory("a reader");
    }
    *cursor = self;
    return FARO_OK;
}

/* The functions from here to read_pending need the lock. */

/* What was in memory may have been spilled since the last run. */
static faro_status_t add_new_spills(faro_cursor_t *cursor)
{
    const faro_link_t *list = &cursor->inbox->spills.list;
    for (; cursor->last_spill->next != list; cursor->last_spill = cursor->last_spill->next) {
        const faro_status_t status =
            faro_merge_add(&cursor->merge, faro_spill_at(cursor->last_spill->next));
        if (status != FARO_OK) {
            return status;
        }
    }
    return FARO_OK;
}

/* Whether the next run of all is entry `next` of the index. */
static bool is_next_in_memory(faro_cursor_t *cursor)
{
    const faro_run_index_t *index = &cursor->inbox->index;
    const size_t end = faro_min(cursor->end, index->count);
    while (cursor->next < end && index->entries[cursor->next].major == FARO_NO_ORIGIN) {
        cursor->next++;
    }
    if (cursor->next >= end) {
        return false;
    }
    const faro_run_key_t *bound = faro_merge_bound(&cursor->merge);
    const faro_run_key_t key = faro_run_index_key(index, cursor->next);
    return bound == NULL || faro_key_is_before(&key, bound);
}

static void take_from_memory(faro_cursor_t *cursor, faro_held_run_t *held)
{
    const faro_run_index_t *index = &cursor->inbox->index;
    const size_t at = cursor->next++;
    held->chunk = faro_sealed_retain(&faro_run_index_stored(index, at)->chunk);
    held->run = faro_run_index_run(index, at);
    faro_run_index_prefetch(index, at);
    faro_inbox_drop_run(cursor->inbox, at);
}

static void take_from_page(faro_cursor_t *cursor, faro_held_run_t *held)
{
    faro_buffer_t *page;
    const faro_page_entry_t *entry = faro_merge_take(&cursor->merge, &page, &cursor->later);
    if (entry->messages > 0) {
        faro_page_run(page, entry, &held->chunk, &held->run);
        return;
    }
    memcpy(&cursor->pending, entry + 1, sizeof cursor->pending);
    cursor->has_pending = true;
    faro_buffer_release(page);
}

/* It may let go of the lock meanwhile. */
static faro_status_t take_next(faro_cursor_t *cursor, faro_held_run_t *held)
{
    faro_inbox_t *inbox = cursor->inbox;
    faro_status_t status;
    while ((status = add_new_spills(cursor)) == FARO_OK) {
        if (is_next_in_memory(cursor)) {
            if (!faro_run_index_stored(&inbox->index, cursor->next)->is_leaving) {
                take_from_memory(cursor, held);
                return FARO_OK;
            }
            pthread_cond_wait(&inbox->spill_ended, &inbox->box.lock);
        } else if (faro_merge_bound(&cursor->merge) == NULL) {
            return FARO_END;
        } else if (faro_merge_is_ready(&cursor->merge)) {
            take_from_page(cursor, held);
            return FARO_OK;
        } else if ((status = faro_merge_prepare(&cursor->merge)) != FARO_OK) {
            return status;
        }
    }
    return status;
}

static faro_status_t read_pending(faro_cursor_t *cursor, faro_held_run_t *held)
{
    const faro_store_t *store = cursor->inbox->box.store;
    faro_disk_prefetch(store->disk, cursor->later);
    const faro_status_t status = faro_stored_read(store, &cursor->pending, &held->chunk);
    if (status != FARO_OK) {
        return status;
    }
    held->run = faro_chunk_run(&held->chunk.header, held->chunk.body->data, 0);
    faro_stored_free(store, &cursor->pending);
    cursor->has_pending = false;
    return FARO_OK;
}

faro_status_t faro_cursor_next(faro_cursor_t *cursor, faro_held_run_t *held)
{
    faro_status_t status = FARO_OK;
    if (!cursor->has_pending) {
        pthread_mutex_lock(&cursor->inbox->box.lock);
        status = take_next(cursor, held);
        pthread_mutex_unlock(&cursor->inbox->box.lock);
    }
    return cursor->has_pending ? read_pending(cursor, held) : status;
}

void faro_cursor_close(faro_cursor_t *cursor)
{
    faro_inbox_t *inbox = cursor->inbox;
    pthread_mutex_lock(&inbox->box.lock);
    faro_inbox_drop_runs(inbox, cursor->next, cursor->end);
    faro_merge_cleanup(&cursor->merge);
    (void)tdelete(&cursor->partitions, &inbox->users, faro_inbox_compare_users); /* it is there */
    inbox->num_read++;
    free(cursor);
    faro_inbox_tidy(inbox);
    faro_inbox_leave(inbox);
}
