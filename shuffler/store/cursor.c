/* A walk over one partition's runs in a sorted store, which frees each chunk behind it. */
#include "shuffler/store/cursor.h"

#include "opal/memory/memory.h"

/* How many chunks ahead of the reader the disk is asked to be. */
enum { READ_AHEAD = 16 };

faro_status_t faro_cursor_open(faro_store_t *store, const faro_routes_t *routes, uint32_t partition,
                               faro_cursor_t *cursor, uint64_t *messages)
{
    const faro_route_t route = routes->of[partition];
    faro_tally_t *tally = &store->tallies[route.index];

    pthread_mutex_lock(&store->lock);
    const bool was_extracted = tally->is_extracted;
    if (!was_extracted) {
        tally->is_extracted = true;
        *messages = tally->messages;
        *cursor = (faro_cursor_t){.store = store,
                                  .shelf = &store->shelves[route.lane - routes->first_local_lane],
                                  .partition = partition,
                                  .has_messages = tally->messages > 0};
        cursor->shelf->readers++;
        store->references++;
    }
    pthread_mutex_unlock(&store->lock);
    return was_extracted
               ? faro_fail(FARO_ERR_STATE, "partition %u has been extracted already", partition)
               : FARO_OK;
}

/* The functions from here to faro_cursor_leave are called with the store's lock held. */

/* The part of chunk `at` that would have the cursor's partition, or NULL. */
static faro_part_t *part_in(const faro_cursor_t *cursor, size_t at)
{
    const faro_stored_t *stored = cursor->shelf->chunks[at];
    for (uint32_t i = 0; stored != NULL && i < stored->num_parts; i++) {
        faro_part_t *part = &stored->parts[i];
        if (cursor->partition <= part->chunk.header.last) {
            return cursor->partition >= part->chunk.header.first && part->unread_runs > 0 ? part
                                                                                          : NULL;
        }
    }
    return NULL;
}

/* Frees a part of chunk `at` once nobody needs it, and the chunk with its last part. */
static void drop_if_done(const faro_cursor_t *cursor, size_t at, faro_part_t *part)
{
    faro_stored_t **stored = &cursor->shelf->chunks[at];
    if (part->unread_runs > 0 || part->readers > 0) {
        return;
    }
    faro_part_drop(part);
    if (--(*stored)->unread_parts == 0) {
        faro_stored_destroy(*stored);
        *stored = NULL;
    }
}

static void leave_run(faro_cursor_t *cursor)
{
    faro_part_t *part = cursor->part;
    if (part != NULL) {
        cursor->part = NULL;
        part->readers--;
        if (--part->unread_runs > 0) {
            faro_part_give_back(cursor->store, part); /* it may have been recalled meanwhile */
        }
        drop_if_done(cursor, cursor->next - 1, part);
    }
}

static void read_ahead(faro_cursor_t *cursor)
{
    const size_t end = faro_min(cursor->next + 1 + READ_AHEAD, cursor->shelf->count);
    for (size_t at = faro_max(cursor->prefetched, cursor->next + 1); at < end; at++) {
        const faro_part_t *part = part_in(cursor, at);
        if (part != NULL && part->chunk.body == NULL) {
            faro_part_prefetch(part);
        }
    }
    cursor->prefetched = end;
}

/* It lets go of the lock meanwhile, so the caller must count as one of the part's readers. */
static faro_status_t bring_in(faro_cursor_t *cursor, faro_part_t *part)
{
    faro_store_t *store = cursor->store;
    if (part->chunk.body == NULL) {
        read_ahead(cursor);
        faro_sealed_t chunk;
        pthread_mutex_unlock(&store->lock);
        const faro_status_t status = faro_part_read(store, part, &chunk);
        pthread_mutex_lock(&store->lock);
        if (status != FARO_OK) {
            return status;
        }
        if (part->chunk.body == NULL) {
            part->chunk.body = chunk.body;
            part->chunk.annex = chunk.annex;
        } else {
            faro_sealed_release(&chunk); /* another reader was quicker */
        }
    }
    if (part->body_extent.file != NULL) {
        faro_list_remove(&part->link);
        faro_list_push_back(&store->read_back, &part->link);
    }
    return FARO_OK;
}

/* The next run's first places are copied: its chunk may spill meanwhile, and to prefetch memory
 * that has gone is harmless. */
static void plan_next_run(faro_cursor_t *cursor)
{
    const faro_part_t *part =
        cursor->next < cursor->shelf->count ? part_in(cursor, cursor->next) : NULL;
    const faro_sealed_t *chunk = part != NULL ? &part->chunk : NULL;
    faro_run_t *run = &cursor->next_run;
    cursor->num_warmed = 0;
    cursor->num_to_warm = 0;
    cursor->warm_body = (const char *)cursor; /* places that stay empty then cost nothing */
    memset(cursor->to_warm, 0, sizeof cursor->to_warm);
    if (chunk != NULL && chunk->body != NULL && faro_chunk_is_scattered(&chunk->header) &&
        faro_chunk_find_run(&chunk->header, chunk->body->data, cursor->partition, run)) {
        cursor->warm_body = chunk->body->data;
        cursor->num_to_warm = faro_min(run->messages, FARO_ARRAY_SIZE(cursor->to_warm));
        memcpy(cursor->to_warm, cursor->warm_body + run->begin,
               cursor->num_to_warm * sizeof cursor->to_warm[0]);
        /* The next partition's places follow, and are likely to be as many. */
        const size_t size = faro_min(run->end - run->begin, FARO_KIB);
        for (size_t at = 0; at < size; at += FARO_CACHE_LINE) {
            faro_prefetch(cursor->warm_body + run->end + FARO_CACHE_LINE + at, false);
        }
    }
}

/* Asks for the planned records, but for `spare` that reading will ask for in good time. */
static void warm_all_but(faro_cursor_t *cursor, size_t spare)
{
    while (cursor->num_warmed + spare < cursor->num_to_warm) {
        faro_place_prefetch(cursor->warm_body, cursor->to_warm[cursor->num_warmed++]);
    }
}

/* A chunk's runs stay where they are for as long as it is scattered. */
static bool take_run(faro_cursor_t *cursor, const faro_sealed_t *chunk)
{
    if (!faro_chunk_is_scattered(&chunk->header)) {
        return faro_chunk_find_run(&chunk->header, chunk->body->data, cursor->partition,
                                   &cursor->run);
    }
    if (cursor->num_to_warm == 0) {
        plan_next_run(cursor);
        warm_all_but(cursor, 0);
    }
    cursor->run = cursor->next_run;
    return cursor->num_to_warm > 0;
}

static faro_status_t find_run(faro_cursor_t *cursor)
{
    for (; cursor->next < cursor->shelf->count; cursor->next++, cursor->num_to_warm = 0) {
        faro_part_t *part = part_in(cursor, cursor->next);
        if (part == NULL) {
            continue;
        }
        part->readers++;
        const faro_status_t status = bring_in(cursor, part);
        if (status == FARO_OK && take_run(cursor, &part->chunk)) {
            cursor->part = part;
            cursor->next++;
            plan_next_run(cursor);
            warm_all_but(cursor, cursor->run.messages);
            return FARO_OK;
        }
        part->readers--;
        drop_if_done(cursor, cursor->next, part);
        if (status != FARO_OK) {
            return status;
        }
    }
    return FARO_END;
}

/* Gives up the runs that are left, as far as that takes no reading. The others go with the shelf.
 */
static void skip_rest(faro_cursor_t *cursor)
{
    for (; cursor->next < cursor->shelf->count; cursor->next++) {
        faro_part_t *part = part_in(cursor, cursor->next);
        if (part != NULL && part->chunk.header.num_runs == 1) {
            part->unread_runs = 0;
            drop_if_done(cursor, cursor->next, part);
        }
    }
}

void faro_cursor_leave(faro_cursor_t *cursor)
{
    pthread_mutex_lock(&cursor->store->lock);
    leave_run(cursor);
    pthread_mutex_unlock(&cursor->store->lock);
}

faro_status_t faro_cursor_advance(faro_cursor_t *cursor)
{
    pthread_mutex_lock(&cursor->store->lock);
    leave_run(cursor);
    const faro_status_t status = find_run(cursor);
    pthread_mutex_unlock(&cursor->store->lock);
    return status;
}

void faro_cursor_close(faro_cursor_t *cursor)
{
    faro_store_t *store = cursor->store;
    faro_shelf_t *shelf = cursor->shelf;

    pthread_mutex_lock(&store->lock);
    leave_run(cursor);
    if (cursor->has_messages) {
        skip_rest(cursor);
        shelf->unread--;
    }
    if (--shelf->readers == 0 && (shelf->unread == 0 || store->is_closed)) {
        faro_shelf_clear(shelf);
    }
    pthread_mutex_unlock(&store->lock);
    faro_store_release(store);
}
