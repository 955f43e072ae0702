/* A shuffler's set of writers: numbered ones, and each thread's own. */
#include "shuffler/writer.h"

#include <stdlib.h>

FARO_THREAD_LOCAL faro_cached_writer_t faro_writer_cache[FARO_WRITER_CACHE_SIZE];

/* Unlike a pthread_t, it is never reused. */
static uint64_t this_thread(void)
{
    static atomic_uint_fast64_t last_thread;
    static FARO_THREAD_LOCAL uint64_t thread;
    if (thread == 0) {
        thread = atomic_fetch_add(&last_thread, 1) + 1;
    }
    return thread;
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
    faro_writer_t *self = malloc(sizeof *self + routes->num_lanes * sizeof self->lanes[0]);
    bool *has_open_slot = calloc(routes->num_partitions, sizeof has_open_slot[0]);
    if (self == NULL || has_open_slot == NULL) {
        free(self);
        free(has_open_slot);
        return faro_fail_no_memory("a writer");
    }
    *self = (faro_writer_t){
        .bound = routes->num_partitions,
        .routes = routes->of,
        .has_open_slot = has_open_slot,
        .shuffler = shuffler,
        .number = thread == 0 ? number : FARO_MAX_WRITER + 1 + shuffler->num_thread_writers++,
        .thread = thread};
    faro_list_init(&self->blocks);
    for (uint32_t lane = 0; lane < routes->num_lanes; lane++) {
        self->lanes[lane] = (faro_writer_lane_t){.block = &self->no_block};
    }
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
    const faro_status_t status = need(shuffler, 0, this_thread(), writer);
    if (status == FARO_OK) {
        faro_writer_cache[shuffler->serial % FARO_WRITER_CACHE_SIZE] =
            (faro_cached_writer_t){shuffler->serial, *writer};
    }
    return status;
}

void faro_writers_close(faro_shuffler_t *shuffler)
{
    FARO_LIST_FOR_EACH (link, &shuffler->writers) {
        atomic_store(&writer_at(link)->bound, 0);
    }
}

static uint32_t first_open_slot(const faro_writer_t *writer)
{
    uint32_t partition = 0;
    while (!writer->has_open_slot[partition]) {
        partition++;
    }
    return partition;
}

faro_status_t faro_writers_check_no_open_slot(faro_shuffler_t *shuffler)
{
    FARO_LIST_FOR_EACH (link, &shuffler->writers) {
        faro_writer_t *writer = writer_at(link);
        FARO_LIST_FOR_EACH (block, &writer->blocks) {
            if (FARO_CONTAINER_OF(block, faro_block_t, link)->open_slots > 0) {
                return faro_fail(FARO_ERR_STATE,
                                 "a slot for partition %u is still open: commit or discard it "
                                 "before insert_finished",
                                 first_open_slot(writer));
            }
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
        free(writer->has_open_slot);
        free(writer);
    }
}
