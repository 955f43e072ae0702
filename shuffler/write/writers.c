/* A shuffler's set of writers: numbered ones, and each thread's own. */
#include "shuffler/write/block.h"

#include <search.h>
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

void faro_writers_init(faro_writers_t *writers)
{
    writers->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    faro_list_init(&writers->all);
}

static void destroy(void *writer)
{
    faro_blocks_destroy(writer);
    free(writer);
}

void faro_writers_cleanup(faro_writers_t *writers)
{
    tdestroy(writers->tree, destroy);
}

/* A thread's own writer is known by its thread, and others by their numbers. */
static int compare_writers(const void *a, const void *b)
{
    const faro_writer_t *left = a;
    const faro_writer_t *right = b;
    return left->thread != 0 || right->thread != 0 ? faro_compare(left->thread, right->thread)
                                                   : faro_compare(left->number, right->number);
}

/* These two need the lock. */

static faro_writer_t *find(const faro_writers_t *writers, uint32_t number, uint64_t thread)
{
    const faro_writer_t wanted = {.number = number, .thread = thread};
    faro_writer_t *const *found = tfind(&wanted, &writers->tree, compare_writers);
    return found != NULL ? *found : NULL;
}

static faro_writer_t *create(faro_writers_t *writers, uint32_t number, uint64_t thread)
{
    const uint32_t num_partitions = writers->routes->num_partitions;
    faro_writer_t *self = calloc(1, sizeof *self + num_partitions * sizeof self->states[0]);
    if (self == NULL) {
        return NULL;
    }
    self->head =
        (faro_writer_head_t){num_partitions, writers->shuffler, self->states, (char *)&self->mixed};
    self->set = writers;
    self->number = thread == 0 ? number : FARO_MAX_WRITER + 1 + writers->num_of_threads++;
    self->thread = thread;
    if (tsearch(self, &writers->tree, compare_writers) == NULL) {
        free(self);
        return NULL;
    }
    faro_list_init(&self->current);
    faro_list_init(&self->retired);
    faro_list_push_back(&writers->all, &self->link);
    return self;
}

static faro_status_t get(faro_writers_t *writers, uint32_t number, uint64_t thread,
                         faro_writer_t **writer)
{
    pthread_mutex_lock(&writers->lock);
    const bool is_closed = writers->is_closed;
    faro_writer_t *found = find(writers, number, thread);
    if (found == NULL && !is_closed) {
        found = create(writers, number, thread);
    }
    pthread_mutex_unlock(&writers->lock);
    if (found == NULL) {
        return is_closed ? writers->sink->check(writers->shuffler)
                         : writers->sink->fail(writers->shuffler, faro_fail_no_memory("a writer"));
    }
    *writer = found;
    return FARO_OK;
}

faro_status_t faro_writers_get(faro_writers_t *writers, uint32_t number, faro_writer_t **writer)
{
    return get(writers, number, 0, writer);
}

faro_status_t faro_writers_get_own(faro_writers_t *writers, uint64_t serial, faro_writer_t **writer)
{
    size_t at = 0;
    while (at + 1 < WRITER_CACHE_SIZE && faro_writer_cache[at].serial != serial) {
        at++;
    }
    faro_cached_writer_t found = faro_writer_cache[at];
    if (found.serial != serial) {
        found.serial = serial;
        const faro_status_t status = get(writers, 0, this_thread(), &found.writer);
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

faro_status_t faro_writers_flush_own(faro_writers_t *writers)
{
    pthread_mutex_lock(&writers->lock);
    faro_writer_t *writer = writers->is_closed ? NULL : find(writers, 0, this_thread());
    pthread_mutex_unlock(&writers->lock);
    return writer != NULL ? faro_blocks_retire(writer) : FARO_OK;
}

faro_status_t faro_writers_check_no_open_slot(faro_writers_t *writers)
{
    uint32_t partition = FARO_NO_PARTITION;
    pthread_mutex_lock(&writers->lock);
    FARO_LIST_FOR_EACH (link, &writers->all) {
        if (partition == FARO_NO_PARTITION) {
            partition = faro_blocks_find_open_slot(writer_at(link));
        }
    }
    pthread_mutex_unlock(&writers->lock);
    return partition == FARO_NO_PARTITION
               ? FARO_OK
               : faro_fail(FARO_ERR_STATE,
                           "a slot for partition %u is still open: commit or discard it before "
                           "insert_finished",
                           partition);
}

void faro_writers_close(faro_writers_t *writers)
{
    pthread_mutex_lock(&writers->lock);
    writers->is_closed = true;
    FARO_LIST_FOR_EACH (link, &writers->all) {
        __atomic_store_n(&writer_at(link)->head.bound, 0, __ATOMIC_SEQ_CST);
    }
    pthread_mutex_unlock(&writers->lock);
}

faro_status_t faro_writers_seal(faro_writers_t *writers)
{
    FARO_LIST_FOR_EACH (link, &writers->all) {
        const faro_status_t status = faro_blocks_finish(writer_at(link));
        if (status != FARO_OK) {
            return status;
        }
    }
    return FARO_OK;
}
