/* Filling an inbox, sealing it, and freeing what has been read. */
#include "shuffler/store/inbox_state.h"

#include <search.h>
#include <stdlib.h>

faro_status_t faro_inbox_create(faro_store_t *store, uint32_t num_local, uint32_t num_partitions,
                                faro_inbox_t **inbox)
{
    faro_inbox_t *self = malloc(sizeof *self);
    if (self == NULL) {
        return faro_fail_no_memory("an inbox");
    }
    *self = (faro_inbox_t){.num_local = num_local,
                           .num_partitions = num_partitions,
                           .spill_ended = PTHREAD_COND_INITIALIZER};
    for (size_t i = 0; i < FARO_NUM_BINS; i++) {
        faro_list_init(&self->bins[i]);
    }
    faro_memory_lock_spilling(store->buffers);
    faro_box_register(&self->box, &faro_inbox_ops, store);
    faro_spills_init(&self->spills, &self->box);
    faro_memory_unlock_spilling(store->buffers);
    *inbox = self;
    return FARO_OK;
}

faro_box_t *faro_inbox_box(faro_inbox_t *inbox)
{
    return &inbox->box;
}

/* Filling. */

static faro_status_t check_open(const faro_inbox_t *inbox)
{
    return inbox->is_closed ? faro_fail(FARO_ERR_CANCELLED, "the shuffle is over") : FARO_OK;
}

static void count_runs(faro_inbox_t *inbox, faro_stored_t *stored)
{
    stored->unread_runs = faro_count_runs(&stored->chunk.header);
    faro_stored_set_bookkeeping(&inbox->box, stored, faro_run_index_cost(&stored->chunk.header));
}

faro_status_t faro_inbox_add(faro_inbox_t *inbox, faro_sealed_t *chunk)
{
    faro_stored_t *stored;
    pthread_mutex_lock(&inbox->box.lock);
    faro_status_t status = check_open(inbox);
    if (status != FARO_OK) {
        faro_sealed_release(chunk);
    } else if ((status = faro_stored_create(&inbox->box, chunk, &stored)) == FARO_OK) {
        count_runs(inbox, stored);
        faro_list_push_back(faro_inbox_bin(inbox, &stored->chunk.header), &stored->link);
        faro_stored_give_back(&inbox->box, stored);
    }
    pthread_mutex_unlock(&inbox->box.lock);
    return status;
}

static faro_status_t append_to_log(faro_inbox_t *inbox, faro_records_t *records, bool is_broadcast)
{
    faro_stored_t **log = &inbox->logs[is_broadcast];
    while (records->count > 0) {
        if (*log == NULL) {
            const faro_status_t status = faro_stored_create_log(
                &inbox->box, records, inbox->last_log_size, is_broadcast, log);
            if (status != FARO_OK) {
                return status;
            }
            faro_list_push_back(faro_inbox_bin(inbox, &(*log)->chunk.header), &(*log)->link);
        }
        faro_sealed_t *chunk = &(*log)->chunk;
        faro_log_append(&chunk->header, chunk->body->data, chunk->body->size, records);
        count_runs(inbox, *log);
        if (records->count > 0) {
            inbox->last_log_size = chunk->header.end;
            *log = NULL;
        }
    }
    return FARO_OK;
}

faro_status_t faro_inbox_log(faro_inbox_t *inbox, faro_records_t records, bool is_broadcast)
{
    pthread_mutex_lock(&inbox->box.lock);
    faro_status_t status = check_open(inbox);
    if (status == FARO_OK) {
        status = append_to_log(inbox, &records, is_broadcast);
    }
    pthread_mutex_unlock(&inbox->box.lock);
    return status;
}

void faro_inbox_absorb(faro_inbox_t *inbox, faro_inbox_t *other)
{
    for (size_t i = 0; i < FARO_NUM_BINS; i++) {
        faro_list_splice(&inbox->bins[i], &other->bins[i]);
    }
    faro_list_splice(&inbox->box.on_device, &other->box.on_device);
    inbox->box.resident += atomic_exchange(&other->box.resident, 0);
    faro_spills_absorb(&inbox->spills, &other->spills);
    inbox->loss = inbox->loss != FARO_OK ? inbox->loss : other->loss;
}

static void lock_between_spills(faro_inbox_t *inbox)
{
    pthread_mutex_lock(&inbox->box.lock);
    while (inbox->is_spilling) {
        pthread_cond_wait(&inbox->spill_ended, &inbox->box.lock);
    }
}

static faro_status_t seal(faro_inbox_t *inbox)
{
    if (inbox->loss != FARO_OK) {
        return faro_fail(inbox->loss, "messages were lost as their spill file failed");
    }
    inbox->logs[0] = inbox->logs[1] = NULL;
    /* The index counts for itself from now on. */
    for (size_t i = 0; i < FARO_NUM_BINS; i++) {
        FARO_LIST_FOR_EACH (link, &inbox->bins[i]) {
            faro_stored_set_bookkeeping(&inbox->box, faro_stored_at(link), 0);
        }
    }
    const faro_status_t status =
        faro_run_index_build(inbox->box.store->buffers, inbox->bins, FARO_NUM_BINS, &inbox->index);
    inbox->is_sealed = status == FARO_OK;
    return status;
}

faro_status_t faro_inbox_seal(faro_inbox_t *inbox)
{
    lock_between_spills(inbox);
    const faro_status_t status = inbox->is_sealed ? FARO_OK : seal(inbox);
    pthread_mutex_unlock(&inbox->box.lock);
    return status;
}

/* Emptying. */

static void clear(faro_inbox_t *inbox)
{
    inbox->logs[0] = inbox->logs[1] = NULL;
    for (size_t i = 0; i < FARO_NUM_BINS; i++) {
        FARO_LIST_FOR_EACH (link, &inbox->bins[i]) {
            faro_stored_destroy(&inbox->box, faro_stored_at(link));
        }
    }
    faro_run_index_clear(&inbox->index);
    faro_spills_clear(&inbox->spills);
    faro_disk_clear(&inbox->box.area);
}

void faro_inbox_drop_run(faro_inbox_t *inbox, size_t at)
{
    faro_stored_t *stored = faro_run_index_stored(&inbox->index, at);
    inbox->index.entries[at].major = FARO_NO_ORIGIN;
    if (--stored->unread_runs == 0 && !stored->is_leaving) {
        faro_stored_destroy(&inbox->box, stored);
        faro_inbox_tidy(inbox);
    }
}

void faro_inbox_drop_runs(faro_inbox_t *inbox, size_t begin, size_t end)
{
    /* The index goes with the last chunk. */
    for (size_t at = begin; at < faro_min(end, inbox->index.count); at++) {
        if (inbox->index.entries[at].major != FARO_NO_ORIGIN) {
            faro_inbox_drop_run(inbox, at);
        }
    }
}

void faro_inbox_tidy(faro_inbox_t *inbox)
{
    if (!inbox->is_sealed || inbox->is_spilling) {
        return;
    }
    const bool has_chunks = inbox->box.resident > 0;
    if (!has_chunks) {
        faro_run_index_clear(&inbox->index);
    }
    if (inbox->users == NULL &&
        (inbox->num_read == inbox->num_local ||
         (!has_chunks && inbox->spills.num_unread_chains == 0 && inbox->spills.num_chains > 0))) {
        clear(inbox);
    }
}

void faro_inbox_close(faro_inbox_t *inbox)
{
    lock_between_spills(inbox);
    inbox->is_closed = true;
    clear(inbox);
    pthread_mutex_unlock(&inbox->box.lock);
}

void faro_inbox_leave(faro_inbox_t *inbox)
{
    const bool is_last = inbox->is_released && inbox->users == NULL;
    pthread_mutex_unlock(&inbox->box.lock);
    if (is_last) {
        faro_box_unregister(&inbox->box);
        clear(inbox);
        faro_box_cleanup(&inbox->box);
        free(inbox);
    }
}

static bool has_cursor(const faro_inbox_t *inbox, uint32_t partition)
{
    return tfind(&(faro_inbox_user_t){.first = partition, .last = partition}, &inbox->users,
                 faro_inbox_compare_users) != NULL;
}

static void drop_unwanted_runs(faro_inbox_t *inbox)
{
    const faro_run_index_t *index = &inbox->index;
    for (size_t at = 0; at < index->count;) {
        const uint32_t partition = index->entries[at].key;
        const size_t end = faro_run_index_find(index, (uint64_t)partition + 1);
        if (!has_cursor(inbox, partition)) {
            faro_inbox_drop_runs(inbox, at, end);
        }
        at = end;
    }
}

void faro_inbox_release(faro_inbox_t *inbox)
{
    if (inbox == NULL) {
        return;
    }
    pthread_mutex_lock(&inbox->box.lock);
    inbox->is_released = true;
    if (inbox->users != NULL) {
        drop_unwanted_runs(inbox);
    }
    faro_inbox_leave(inbox);
}
