/*
 * Which of an inbox's chunks leave memory, and how they become a spill.
 *
 * They are chosen under the lock, and marked as leaving. Until the spill is written only the
 * spiller looks at them, and a cursor that comes to one of their runs waits.
 */
#include "shuffler/store/compaction.h"
#include "shuffler/store/inbox_state.h"
#include "shuffler/store/spill_writer.h"

/* Payloads on the device pass through host memory that nobody has made room for. So do copies of
 * recalled chunks. */
#define MOST_COPIED (8 * FARO_MIB)

typedef struct choice {
    faro_link_t chunks;
    size_t cost;
    size_t device_bytes;
    uint64_t runs;
} choice_t;

static faro_inbox_t *inbox_of(faro_box_t *box)
{
    return FARO_CONTAINER_OF(box, faro_inbox_t, box);
}

static bool is_on_device(const faro_stored_t *stored)
{
    return stored->chunk.external != NULL && stored->chunk.external->kind == FARO_MEMORY_DEVICE;
}

/* Payloads on the device would go to disk only for the sake of their body. The bodies that this
 * passes over take a quarter of the host's limit at most, however full the device is. */
static bool is_worth_spilling(const faro_box_t *box, const faro_stored_t *stored)
{
    if (!is_on_device(stored)) {
        return true;
    }
    const faro_buffer_manager_t *buffers = box->store->buffers;
    const double host_share =
        (double)stored->cost / (double)faro_memory_limit(buffers, FARO_MEMORY_HOST);
    const double device_share = (double)stored->chunk.external->capacity /
                                (double)faro_memory_limit(buffers, FARO_MEMORY_DEVICE);
    return 4 * host_share > device_share;
}

static bool is_enough(const choice_t *choice, size_t amount)
{
    return choice->cost >= amount || choice->device_bytes >= MOST_COPIED;
}

static void choose_from(faro_inbox_t *inbox, faro_link_t *bin, size_t amount, choice_t *choice)
{
    FARO_LIST_FOR_EACH (link, bin) {
        faro_stored_t *stored = faro_stored_at(link);
        if (is_enough(choice, amount)) {
            return;
        }
        if (!is_worth_spilling(&inbox->box, stored)) {
            continue;
        }
        for (size_t i = 0; i < FARO_ARRAY_SIZE(inbox->logs); i++) {
            inbox->logs[i] = inbox->logs[i] == stored ? NULL : inbox->logs[i];
        }
        stored->is_leaving = true;
        faro_list_remove(&stored->on_device);
        faro_list_remove(link);
        faro_list_push_back(&choice->chunks, link);
        choice->cost += stored->cost;
        choice->runs += stored->unread_runs;
        choice->device_bytes += is_on_device(stored) ? stored->chunk.header.external_size : 0;
    }
}

/* The fullest bins go first, and of two that are alike the one that is read later. */
static void choose(faro_inbox_t *inbox, size_t amount, choice_t *choice)
{
    size_t costs[FARO_NUM_BINS] = {0};
    for (size_t i = 0; i < FARO_NUM_BINS; i++) {
        FARO_LIST_FOR_EACH (link, &inbox->bins[i]) {
            costs[i] += faro_stored_at(link)->cost;
        }
    }
    for (size_t turn = 0; turn < FARO_NUM_BINS && !is_enough(choice, amount); turn++) {
        size_t fullest = 0;
        for (size_t i = 1; i < FARO_NUM_BINS; i++) {
            fullest = costs[i] >= costs[fullest] ? i : fullest;
        }
        choose_from(inbox, &inbox->bins[fullest], amount, choice);
        costs[fullest] = 0;
    }
}

/* The functions from here to write_chosen run with no lock held. */

static faro_status_t make_plain(faro_box_t *box, faro_stored_t *stored)
{
    const faro_sealed_t *chunk = &stored->chunk;
    faro_buffer_t *plain;
    const faro_status_t status = box->store->spiller->device.make_plain(
        box->store, chunk->external, chunk->header.external_size, &plain);
    if (status == FARO_OK) {
        pthread_mutex_lock(&box->lock);
        faro_stored_replace_external(box, stored, plain);
        pthread_mutex_unlock(&box->lock);
    }
    return status;
}

static faro_status_t write_runs(faro_inbox_t *inbox, const faro_run_index_t *index,
                                faro_spill_t **spill)
{
    faro_spill_writer_t writer;
    faro_status_t status = faro_spill_writer_init(&writer, &inbox->spills);
    for (size_t at = 0; at < index->count && status == FARO_OK; at++) {
        faro_run_index_prefetch(index, at);
        const faro_run_key_t key = faro_run_index_key(index, at);
        const faro_run_t run = faro_run_index_run(index, at);
        status = faro_spill_writer_add_run(&writer, &key, &faro_run_index_stored(index, at)->chunk,
                                           &run);
    }
    if (status == FARO_OK) {
        status = faro_spill_writer_finish(&writer, spill);
    }
    faro_spill_writer_cleanup(&writer);
    return status;
}

/* `index` is that of the chosen runs, or empty if it is still to be built. */
static faro_status_t write_chosen(faro_inbox_t *inbox, choice_t *choice, faro_run_index_t *index,
                                  faro_spill_t **spill)
{
    faro_status_t status = FARO_OK;
    FARO_LIST_FOR_EACH (link, &choice->chunks) {
        if (status == FARO_OK && faro_stored_at(link)->chunk.external != NULL) {
            status = make_plain(&inbox->box, faro_stored_at(link));
        }
    }
    if (status == FARO_OK && index->count == 0) {
        status = faro_run_index_build(inbox->box.store->buffers, &choice->chunks, 1, index);
        faro_run_index_join(index);
    }
    return status == FARO_OK ? write_runs(inbox, index, spill) : status;
}

static void drop_chosen(faro_inbox_t *inbox, choice_t *choice)
{
    faro_run_index_t *index = &inbox->index;
    for (size_t at = 0; at < index->count; at++) {
        if (index->entries[at].major != FARO_NO_ORIGIN &&
            faro_run_index_stored(index, at)->is_leaving) {
            index->entries[at].major = FARO_NO_ORIGIN;
        }
    }
    FARO_LIST_FOR_EACH (link, &choice->chunks) {
        faro_stored_destroy(&inbox->box, faro_stored_at(link));
    }
}

static void put_back(faro_inbox_t *inbox, choice_t *choice)
{
    FARO_LIST_FOR_EACH (link, &choice->chunks) {
        faro_stored_t *stored = faro_stored_at(link);
        if (stored->unread_runs == 0) {
            faro_stored_destroy(&inbox->box, stored);
            continue;
        }
        stored->is_leaving = false;
        faro_list_remove(link);
        faro_list_push_back(faro_inbox_bin(inbox, &stored->chunk.header), link);
        if (is_on_device(stored)) {
            faro_list_push_back(&inbox->box.on_device, &stored->on_device);
        }
    }
}

/* It lets go of the lock meanwhile. */
static faro_status_t spill_chosen(faro_inbox_t *inbox, choice_t *choice)
{
    faro_box_t *box = &inbox->box;
    faro_run_index_t index = {0};
    faro_spill_t *spill = NULL;
    faro_status_t status = inbox->is_sealed
                               ? faro_run_index_select_leaving(box->store->buffers, &inbox->index,
                                                               choice->runs, &index)
                               : FARO_OK;
    if (status == FARO_OK) {
        pthread_mutex_unlock(&box->lock);
        status = FARO_TIMED(box->store->meter, FARO_TIMER_SPILL,
                            write_chosen(inbox, choice, &index, &spill));
        pthread_mutex_lock(&box->lock);
    }
    faro_run_index_clear(&index);
    if (status != FARO_OK) {
        put_back(inbox, choice);
        return status;
    }
    drop_chosen(inbox, choice);
    faro_spills_add(&inbox->spills, spill);
    if (!inbox->is_sealed) {
        status = inbox->loss =
            faro_spills_compact(&inbox->spills, inbox->num_local, inbox->num_partitions);
    }
    return status;
}

static faro_status_t spill(faro_box_t *box, size_t amount, size_t *freed)
{
    faro_inbox_t *inbox = inbox_of(box);
    faro_status_t status = FARO_OK;
    size_t done = 0;
    pthread_mutex_lock(&box->lock);
    amount = inbox->loss == FARO_OK ? faro_min(amount, box->resident) : 0;
    inbox->is_spilling = true;
    while (status == FARO_OK && done < amount) {
        choice_t choice = {0};
        faro_list_init(&choice.chunks);
        choose(inbox, amount - done, &choice);
        if (choice.cost == 0) {
            break;
        }
        status = spill_chosen(inbox, &choice);
        done += status == FARO_OK ? choice.cost : 0;
    }
    inbox->is_spilling = false;
    faro_inbox_tidy(inbox);
    pthread_cond_broadcast(&inbox->spill_ended);
    pthread_mutex_unlock(&box->lock);
    *freed += done;
    return status;
}

static size_t forget(faro_box_t *box, size_t amount)
{
    pthread_mutex_lock(&box->lock);
    const size_t freed = faro_spills_forget(&inbox_of(box)->spills, amount);
    pthread_mutex_unlock(&box->lock);
    return freed;
}

static size_t give_back(faro_box_t *box)
{
    size_t copied = 0;
    pthread_mutex_lock(&box->lock);
    for (size_t i = 0; i < FARO_NUM_BINS; i++) {
        FARO_LIST_FOR_EACH (link, &inbox_of(box)->bins[i]) {
            copied += copied < MOST_COPIED ? faro_stored_give_back(box, faro_stored_at(link)) : 0;
        }
    }
    pthread_mutex_unlock(&box->lock);
    return copied;
}

const faro_box_ops_t faro_inbox_ops = {.spill = spill, .forget = forget, .give_back = give_back};
