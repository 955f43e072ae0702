/* A shuffler's set of writers: numbered ones, and each thread's own. */
#include "shuffler/write/writer.h"

#include <stdlib.h>

enum { WRITER_CACHE_SIZE = 4 };
FARO_THREAD_LOCAL faro_cached_writer_t faro_writer_cache[WRITER_CACHE_SIZE];

/* How many finished callbacks this thread is inside. */
static FARO_THREAD_LOCAL unsigned callback_depth;
enum { DEPTH_BITS = 16 };

/* Unlike a pthread_t, it is never reused. */
static uint64_t this_thread(void)
{
    static atomic_uint_fast64_t last_thread;
    static FARO_THREAD_LOCAL uint64_t thread;
    if (thread == 0) {
        thread = atomic_fetch_add(&last_thread, 1) + 1;
    }
    return thread << DEPTH_BITS | callback_depth;
}

void faro_writers_enter_callback(void)
{
    callback_depth++;
    memset(faro_writer_cache, 0, sizeof faro_writer_cache);
}

void faro_writers_leave_callback(void)
{
    callback_depth--;
    memset(faro_writer_cache, 0, sizeof faro_writer_cache);
}

static faro_writer_t *writer_at(faro_link_t *link)
{
    return FARO_CONTAINER_OF(link, faro_writer_t, link);
}

static bool is_inserting(const faro_shuffler_t *shuffler)
{
    return shuffler->stage == FARO_STAGE_INSERTING && !shuffler->has_failed;
}

/* Under the shuffler's lock. */
static faro_status_t create(faro_shuffler_t *shuffler, uint32_t number, uint64_t thread,
                            faro_writer_t **writer)
{
    const faro_routes_t *routes = &shuffler->routes;
    faro_writer_lane_t *lanes =
        calloc(1, routes->num_lanes * sizeof lanes[0] + sizeof(faro_writer_t) +
                      routes->num_partitions * sizeof(faro_way_t));
    if (lanes == NULL) {
        return faro_fail_no_memory("a writer");
    }
    faro_writer_t *self = (void *)(lanes + routes->num_lanes);
    self->head = (faro_writer_head_t){routes->num_partitions, shuffler, self->ways};
    self->shuffler = shuffler;
    self->number = thread == 0 ? number : FARO_MAX_WRITER + 1 + shuffler->num_thread_writers++;
    self->thread = thread;
    self->lanes = lanes;
    faro_list_init(&self->blocks);
    faro_list_push_back(&shuffler->writers, &self->link);
    *writer = self;
    return FARO_OK;
}

/* Under the shuffler's lock. A thread's own writer is found by `thread`, others by `number`. */
static faro_writer_t *find(faro_shuffler_t *shuffler, uint32_t number, uint64_t thread)
{
    FARO_LIST_FOR_EACH (link, &shuffler->writers) {
        faro_writer_t *writer = writer_at(link);
        if (writer->thread == thread && (thread != 0 || writer->number == number)) {
            return writer;
        }
    }
    return NULL;
}

static faro_status_t need(faro_shuffler_t *shuffler, uint32_t number, uint64_t thread,
                          faro_writer_t **writer)
{
    if (shuffler == NULL || writer == NULL) {
        return faro_fail(FARO_ERR_INVALID, "the shuffler, or the place for the writer, is NULL");
    }
    faro_status_t status = FARO_OK;
    pthread_mutex_lock(&shuffler->lock);
    faro_writer_t *found = find(shuffler, number, thread);
    if (found == NULL && is_inserting(shuffler)) {
        status = create(shuffler, number, thread, &found);
    }
    pthread_mutex_unlock(&shuffler->lock);
    if (found == NULL) {
        return status != FARO_OK ? faro_shuffler_fail(shuffler, status)
                                 : faro_shuffler_check_inserting(shuffler);
    }
    *writer = found;
    return FARO_OK;
}

faro_status_t faro_shuffler_writer(faro_shuffler_t *shuffler, uint32_t number,
                                   faro_writer_t **writer)
{
    if (number > FARO_MAX_WRITER) {
        return faro_fail(FARO_ERR_INVALID, "writer %u is past FARO_MAX_WRITER, which is %u", number,
                         FARO_MAX_WRITER);
    }
    return need(shuffler, number, 0, writer);
}

faro_status_t faro_shuffler_thread_writer(faro_shuffler_t *shuffler, faro_writer_t **writer)
{
    if (shuffler == NULL || writer == NULL) {
        return need(shuffler, 0, 0, writer);
    }
    size_t at = 0;
    while (at + 1 < WRITER_CACHE_SIZE && faro_writer_cache[at].serial != shuffler->head.serial) {
        at++;
    }
    faro_cached_writer_t found = faro_writer_cache[at];
    if (found.serial != shuffler->head.serial) {
        found.serial = shuffler->head.serial;
        const faro_status_t status = need(shuffler, 0, this_thread(), &found.writer);
        if (status != FARO_OK) {
            return status;
        }
    }
    for (; at > 0; at--) {
        faro_writer_cache[at] = faro_writer_cache[at - 1];
    }
    faro_writer_cache[0] = found;
    *writer = found.writer;
    return FARO_OK;
}

void faro_writers_close(faro_shuffler_t *shuffler)
{
    FARO_LIST_FOR_EACH (link, &shuffler->writers) {
        __atomic_store_n(&writer_at(link)->head.bound, 0, __ATOMIC_SEQ_CST);
    }
}

faro_status_t faro_writers_check_no_open_slot(faro_shuffler_t *shuffler)
{
    FARO_LIST_FOR_EACH (link, &shuffler->writers) {
        const uint32_t partition = faro_blocks_find_open_slot(writer_at(link));
        if (partition != FARO_NO_PARTITION) {
            return faro_fail(FARO_ERR_STATE,
                             "a slot for partition %u is still open: commit or discard it before "
                             "insert_finished",
                             partition);
        }
    }
    return FARO_OK;
}

faro_status_t faro_writers_seal(faro_shuffler_t *shuffler)
{
    faro_status_t status = FARO_OK;
    FARO_LIST_FOR_EACH (link, &shuffler->writers) {
        status = status == FARO_OK ? faro_blocks_retire(writer_at(link)) : status;
    }
    return status;
}

faro_status_t faro_writers_flush_own(faro_shuffler_t *shuffler)
{
    pthread_mutex_lock(&shuffler->lock);
    faro_writer_t *writer = is_inserting(shuffler) ? find(shuffler, 0, this_thread()) : NULL;
    pthread_mutex_unlock(&shuffler->lock);
    return writer != NULL ? faro_blocks_retire(writer) : FARO_OK;
}

void faro_writers_destroy(faro_shuffler_t *shuffler)
{
    FARO_LIST_FOR_EACH (link, &shuffler->writers) {
        faro_writer_t *writer = writer_at(link);
        FARO_LIST_FOR_EACH (block, &writer->blocks) {
            faro_block_destroy(writer, FARO_CONTAINER_OF(block, faro_block_t, link));
        }
        free(writer->lanes);
    }
}
