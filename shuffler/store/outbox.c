/*
 * An outbox's queues. The older part of a queue is on disk, as a list of nodes. Only the first node
 * is in memory, and the place for the next is reserved in advance, so that the last can name it.
 *
 *     head --> node --> node --> tail         chunk, chunk, log
 *     on disk                                 in memory
 */
#include "shuffler/store/outbox.h"

#include "shuffler/store/stored.h"

#include <faro/shuffler.h>

#include <search.h>
#include <stdlib.h>

typedef struct node {
    faro_spilled_chunk_t chunk;
    faro_extent_t next;
} node_t;

typedef struct queue {
    int key; /* first, so that a key can stand for its queue in a search */
    faro_link_t in_all;
    faro_link_t in_ready;

    uint64_t num_on_disk;
    node_t head;
    faro_extent_t tail;

    faro_link_t chunks;
    faro_stored_t *log; /* the last chunk, while it takes records */
    size_t last_log_size;
} queue_t;

struct faro_outbox {
    faro_box_t box;
    bool is_closed;
    bool is_flushed;
    void *tree;
    faro_link_t all;
    faro_link_t ready;
    size_t num_ready;
    /* The chunk that is being spilled. It becomes NULL if that is popped meanwhile. */
    const faro_stored_t *leaving;
};

static int compare_keys(const void *a, const void *b)
{
    return (*(const int *)a > *(const int *)b) - (*(const int *)a < *(const int *)b);
}

/* The functions from here to `lock` need the lock. */

static queue_t *find(const faro_outbox_t *outbox, int key)
{
    queue_t *const *found = tfind(&key, &outbox->tree, compare_keys);
    return found != NULL ? *found : NULL;
}

static faro_status_t find_or_add(faro_outbox_t *outbox, int key, queue_t **queue)
{
    if (outbox->is_closed) {
        return faro_fail(FARO_ERR_CANCELLED, "the shuffle is over");
    }
    *queue = find(outbox, key);
    if (*queue != NULL) {
        return FARO_OK;
    }
    queue_t *self = malloc(sizeof *self);
    if (self != NULL) {
        *self = (queue_t){.key = key};
    }
    if (self == NULL || tsearch(self, &outbox->tree, compare_keys) == NULL) {
        free(self);
        return faro_fail_no_memory("a queue of chunks");
    }
    faro_list_init(&self->in_ready);
    faro_list_init(&self->chunks);
    faro_list_push_back(&outbox->all, &self->in_all);
    faro_memory_charge(outbox->box.store->buffers, sizeof *self);
    *queue = self;
    return FARO_OK;
}

static faro_stored_t *first_in_memory(const queue_t *queue)
{
    return faro_list_is_empty(&queue->chunks) ? NULL : faro_stored_at(queue->chunks.next);
}

static bool is_ready(const queue_t *queue)
{
    return !faro_list_is_empty(&queue->in_ready);
}

static void update_ready(faro_outbox_t *outbox, queue_t *queue)
{
    const faro_stored_t *first = first_in_memory(queue);
    const bool has_chunk =
        queue->num_on_disk > 0 || (first != NULL && (first != queue->log || outbox->is_flushed));
    if (has_chunk && !is_ready(queue)) {
        faro_list_push_back(&outbox->ready, &queue->in_ready);
        outbox->num_ready++;
    } else if (!has_chunk && is_ready(queue)) {
        faro_list_remove(&queue->in_ready);
        outbox->num_ready--;
    }
}

static void close_log(queue_t *queue)
{
    if (queue->log != NULL) {
        queue->last_log_size = queue->log->chunk.header.end;
        queue->log = NULL;
    }
}

/* References to the first chunk in memory, which takes no more records then. */
static faro_sealed_t retain_first(queue_t *queue)
{
    const faro_stored_t *first = first_in_memory(queue);
    if (first == queue->log) {
        close_log(queue);
    }
    return faro_sealed_retain(&first->chunk);
}

static faro_status_t append_to_log(faro_outbox_t *outbox, queue_t *queue, faro_records_t *records)
{
    while (records->count > 0) {
        if (queue->log == NULL) {
            const faro_status_t status =
                faro_stored_create_log(&outbox->box, records, queue->last_log_size,
                                       queue->key == FARO_ALL_RANKS, &queue->log);
            if (status != FARO_OK) {
                return status;
            }
            faro_list_push_back(&queue->chunks, &queue->log->link);
        }
        faro_sealed_t *log = &queue->log->chunk;
        faro_log_append(&log->header, log->body->data, log->body->size, records);
        if (records->count > 0) {
            close_log(queue);
        }
    }
    return FARO_OK;
}

static void lock(faro_outbox_t *outbox)
{
    pthread_mutex_lock(&outbox->box.lock);
}

static void unlock(faro_outbox_t *outbox)
{
    pthread_mutex_unlock(&outbox->box.lock);
}

/* Spilling. */

/* Writes the chunk, and then its node at `place`, unless that is nowhere. */
static faro_status_t write_node(faro_box_t *box, const faro_sealed_t *chunk, faro_extent_t place,
                                node_t *node)
{
    faro_status_t status = faro_stored_write(box, chunk, &node->chunk);
    if (status == FARO_OK) {
        status = faro_disk_reserve(&box->area, sizeof *node, &node->next);
    }
    /* After a failure the space comes back as the outbox closes. */
    return status == FARO_OK && place.size > 0 ? faro_disk_write(box->area.disk, place, node)
                                               : status;
}

/* Moves the queue's first chunk in memory to disk. It lets go of the lock meanwhile. */
static faro_status_t spill_first(faro_outbox_t *outbox, queue_t *queue, size_t *freed)
{
    faro_box_t *box = &outbox->box;
    faro_stored_t *stored = first_in_memory(queue);
    faro_sealed_t chunk = retain_first(queue);
    const faro_extent_t place = queue->num_on_disk > 0 ? queue->tail : (faro_extent_t){0};
    outbox->leaving = stored;
    unlock(outbox);
    node_t node;
    const faro_status_t status =
        FARO_TIMED(box->store->meter, FARO_TIMER_SPILL, write_node(box, &chunk, place, &node));
    faro_sealed_release(&chunk);
    lock(outbox);

    if (status == FARO_OK && outbox->leaving == NULL) {
        faro_stored_free(box->store, &node.chunk);
        faro_disk_free(box->area.disk, node.next);
    } else if (status == FARO_OK) {
        if (queue->num_on_disk++ == 0) {
            faro_disk_free(box->area.disk, queue->tail);
            queue->head = node;
        }
        queue->tail = node.next;
        *freed += stored->cost;
        faro_stored_destroy(box, stored);
    }
    outbox->leaving = NULL;
    update_ready(outbox, queue);
    return status;
}

/* Queues are added meanwhile, but only closing removes one, and that waits for the spiller. */
static faro_status_t spill(faro_box_t *box, size_t amount, size_t *freed)
{
    faro_outbox_t *outbox = FARO_CONTAINER_OF(box, faro_outbox_t, box);
    faro_status_t status = FARO_OK;
    size_t done = 0;
    lock(outbox);
    amount = faro_min(amount, box->resident);
    for (faro_link_t *link = outbox->all.next;
         link != &outbox->all && done < amount && status == FARO_OK;) {
        queue_t *queue = FARO_CONTAINER_OF(link, queue_t, in_all);
        if (first_in_memory(queue) != NULL) {
            status = spill_first(outbox, queue, &done);
            continue;
        }
        link = link->next;
    }
    /* The next spill starts with the next queue. */
    if (!faro_list_is_empty(&outbox->all)) {
        faro_list_push_back(&outbox->all, faro_list_pop_front(&outbox->all));
    }
    unlock(outbox);
    *freed += done;
    return status;
}

/* Its life. */

faro_status_t faro_outbox_create(faro_store_t *store, faro_outbox_t **outbox)
{
    static const faro_box_ops_t ops = {.spill = spill};
    faro_outbox_t *self = calloc(1, sizeof *self);
    if (self == NULL) {
        return faro_fail_no_memory("an outbox");
    }
    faro_list_init(&self->all);
    faro_list_init(&self->ready);
    faro_box_register(&self->box, &ops, store);
    *outbox = self;
    return FARO_OK;
}

void faro_outbox_close(faro_outbox_t *outbox)
{
    faro_box_t *box = &outbox->box;
    /* The program can still ask for a spill of a box that the spiller has forgotten. */
    faro_memory_lock_spilling(box->store->buffers);
    faro_box_unregister(box);
    lock(outbox);
    outbox->is_closed = true;
    FARO_LIST_FOR_EACH (link, &outbox->all) {
        queue_t *queue = FARO_CONTAINER_OF(link, queue_t, in_all);
        FARO_LIST_FOR_EACH (chunk, &queue->chunks) {
            faro_stored_destroy(box, faro_stored_at(chunk));
        }
        faro_memory_refund(box->store->buffers, sizeof *queue);
    }
    tdestroy(outbox->tree, free);
    outbox->tree = NULL;
    outbox->num_ready = 0;
    faro_list_init(&outbox->all);
    faro_list_init(&outbox->ready);
    unlock(outbox);
    faro_memory_unlock_spilling(box->store->buffers);
    faro_disk_clear(&box->area);
}

void faro_outbox_destroy(faro_outbox_t *outbox)
{
    if (outbox != NULL) {
        faro_outbox_close(outbox);
        faro_box_cleanup(&outbox->box);
        free(outbox);
    }
}

faro_box_t *faro_outbox_box(faro_outbox_t *outbox)
{
    return &outbox->box;
}

/* Adding. */

faro_status_t faro_outbox_push(faro_outbox_t *outbox, int key, faro_sealed_t *chunk)
{
    queue_t *queue;
    faro_stored_t *stored;
    lock(outbox);
    faro_status_t status = find_or_add(outbox, key, &queue);
    if (status != FARO_OK) {
        faro_sealed_release(chunk);
    } else if ((status = faro_stored_create(&outbox->box, chunk, &stored)) == FARO_OK) {
        close_log(queue);
        faro_list_push_back(&queue->chunks, &stored->link);
        update_ready(outbox, queue);
    }
    unlock(outbox);
    return status;
}

faro_status_t faro_outbox_log(faro_outbox_t *outbox, int key, faro_records_t records,
                              bool *has_chunk)
{
    queue_t *queue;
    lock(outbox);
    faro_status_t status = find_or_add(outbox, key, &queue);
    if (status == FARO_OK) {
        const faro_stored_t *before = queue->log;
        status = append_to_log(outbox, queue, &records);
        update_ready(outbox, queue);
        *has_chunk = is_ready(queue) && (outbox->is_flushed || queue->log != before);
    }
    unlock(outbox);
    return status;
}

void faro_outbox_flush(faro_outbox_t *outbox)
{
    lock(outbox);
    outbox->is_flushed = true;
    FARO_LIST_FOR_EACH (link, &outbox->all) {
        update_ready(outbox, FARO_CONTAINER_OF(link, queue_t, in_all));
    }
    unlock(outbox);
}

/* Taking. */

size_t faro_outbox_num_ready(faro_outbox_t *outbox)
{
    lock(outbox);
    const size_t count = outbox->num_ready;
    unlock(outbox);
    return count;
}

bool faro_outbox_next_ready(faro_outbox_t *outbox, int *key)
{
    lock(outbox);
    faro_link_t *link = faro_list_pop_front(&outbox->ready);
    if (link != NULL) {
        faro_list_push_back(&outbox->ready, link);
        *key = FARO_CONTAINER_OF(link, queue_t, in_ready)->key;
    }
    unlock(outbox);
    return link != NULL;
}

bool faro_outbox_peek(faro_outbox_t *outbox, int key, faro_chunk_header_t *header)
{
    lock(outbox);
    const queue_t *queue = find(outbox, key);
    const bool has_chunk = queue != NULL && is_ready(queue);
    if (has_chunk) {
        *header = queue->num_on_disk > 0 ? queue->head.chunk.header
                                         : first_in_memory(queue)->chunk.header;
    }
    unlock(outbox);
    return has_chunk;
}

faro_status_t faro_outbox_first(faro_outbox_t *outbox, int key, faro_sealed_t *chunk)
{
    lock(outbox);
    queue_t *queue = find(outbox, key);
    const bool is_on_disk = queue->num_on_disk > 0;
    if (!is_on_disk) {
        *chunk = retain_first(queue);
    }
    unlock(outbox);
    /* The spiller sets the head only while nothing is on disk. */
    return is_on_disk ? faro_stored_read(outbox->box.store, &queue->head.chunk, chunk) : FARO_OK;
}

/* It may let go of the lock meanwhile. */
static faro_status_t pop_from_disk(faro_outbox_t *outbox, queue_t *queue)
{
    const node_t head = queue->head;
    if (queue->num_on_disk > 1) {
        node_t next;
        unlock(outbox);
        const faro_status_t status = faro_disk_read(outbox->box.area.disk, head.next, &next);
        lock(outbox);
        if (status != FARO_OK) {
            return status;
        }
        faro_disk_free(outbox->box.area.disk, head.next);
        queue->head = next;
    }
    queue->num_on_disk--;
    faro_stored_free(outbox->box.store, &head.chunk);
    return FARO_OK;
}

faro_status_t faro_outbox_pop(faro_outbox_t *outbox, int key)
{
    faro_status_t status = FARO_OK;
    lock(outbox);
    queue_t *queue = find(outbox, key);
    if (queue->num_on_disk > 0) {
        status = pop_from_disk(outbox, queue);
    } else {
        faro_stored_t *first = first_in_memory(queue);
        outbox->leaving = outbox->leaving == first ? NULL : outbox->leaving;
        faro_stored_destroy(&outbox->box, first);
    }
    update_ready(outbox, queue);
    unlock(outbox);
    return status;
}

faro_buffer_t *faro_outbox_on_device(faro_outbox_t *outbox, int key, size_t place, size_t *size)
{
    faro_buffer_t *payload = NULL;
    lock(outbox);
    queue_t *queue = find(outbox, key);
    uint64_t at = queue->num_on_disk;
    for (faro_link_t *link = queue->chunks.next; link != &queue->chunks && at <= place;
         link = link->next, at++) {
        const faro_stored_t *stored = faro_stored_at(link);
        if (at == place && !faro_list_is_empty(&stored->on_device)) {
            payload = faro_buffer_retain(stored->chunk.external);
            *size = stored->chunk.header.external_size;
        }
    }
    unlock(outbox);
    return payload;
}
