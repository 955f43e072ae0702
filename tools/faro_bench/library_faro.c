/* Faro's engine, as a library for `faro_bench engine`. */
#include "tools/faro_bench/library.h"

#include <sched.h>
#include <stdlib.h>

enum { TAG_WORD };

typedef struct link {
    comm_engine_t *engine;
    int peer;
    tally_t arrived;
    faro_region_t *regions[NUM_WINDOW_KINDS];
    faro_remote_t *remotes[NUM_WINDOW_KINDS];
} link_t;

static void take_word(comm_engine_t *engine, const faro_am_t *message, void *arg)
{
    (void)engine;
    link_t *link = arg;
    message_read(message->data, message->data_size, 0, &link->arrived);
}

static faro_status_t open_link(job_t *job, void **self)
{
    link_t *link = calloc(1, sizeof *link);
    if (link == NULL) {
        return faro_fail_no_memory("the benchmark's state");
    }
    link->engine = job->engine;
    link->peer = 1 - job->rank;
    faro_status_t status = link->engine->tag_register(link->engine, TAG_WORD, take_word, link);
    if (status != FARO_OK) {
        free(link);
        return status;
    }
    *self = link;
    return FARO_OK;
}

static faro_status_t close_link(void *self)
{
    link_t *link = self;
    faro_status_t status = link->engine->tag_unregister(link->engine, TAG_WORD);
    free(link);
    return status;
}

static faro_status_t swap_handles(link_t *link, window_kind_t kind)
{
    comm_engine_t *engine = link->engine;
    unsigned char handle[FARO_COMM_MAX_HANDLE];
    size_t size;
    faro_gathered_t *handles;
    faro_status_t status =
        engine->mem_pack(engine, link->regions[kind], sizeof handle, handle, &size);
    if (status == FARO_OK) {
        status = faro_comm_allgather(engine, handle, size, &handles);
    }
    if (status != FARO_OK) {
        return status;
    }
    const size_t *bounds = &handles->offsets[link->peer];
    status = engine->mem_unpack(engine, link->peer, (const char *)handles->data + bounds[0],
                                bounds[1] - bounds[0], &link->remotes[kind]);
    faro_gathered_free(handles);
    return status;
}

static faro_status_t expose(void *self, window_t *window)
{
    link_t *link = self;
    comm_engine_t *engine = link->engine;
    faro_region_t **region = &link->regions[window->kind];
    faro_status_t status =
        window->kind == WINDOW_ALLOCATED
            ? engine->mem_allocate(engine, window->size, region)
            : engine->mem_register(engine, window->address, window->size, FARO_MEMORY_HOST, region);
    if (status == FARO_OK) {
        status = engine->mem_query(engine, *region, &window->address, NULL, NULL, NULL);
    }
    return status == FARO_OK ? swap_handles(link, window->kind) : status;
}

static faro_status_t withdraw(void *self, const window_t *window)
{
    link_t *link = self;
    comm_engine_t *engine = link->engine;
    engine->remote_release(engine, link->remotes[window->kind]);
    faro_status_t status = faro_comm_barrier(engine);
    return status == FARO_OK ? engine->mem_unregister(engine, link->regions[window->kind]) : status;
}

static faro_status_t send_word(void *self, uint64_t word)
{
    link_t *link = self;
    return link->engine->send(link->engine, link->peer, TAG_WORD, NULL, 0, &word, sizeof word, NULL,
                              NULL);
}

static inline void poll_once(comm_engine_t *engine, unsigned *polls)
{
    if (engine->progress(engine) == 0 && poll_is_long(polls)) {
        (void)sched_yield();
    }
}

static faro_status_t await(void *self, size_t count, tally_t *tally)
{
    link_t *link = self;
    for (unsigned polls = 0; link->arrived.messages < count;) {
        poll_once(link->engine, &polls);
    }
    tally_move(&link->arrived, tally);
    return FARO_OK;
}

static faro_status_t transfer(void *self, const window_t *window, bool put)
{
    link_t *link = self;
    comm_engine_t *engine = link->engine;
    faro_status_t completion = COMPLETION_PENDING;
    const faro_transfer_t request = {
        .struct_size = sizeof request,
        .local = link->regions[window->kind],
        .remote = link->remotes[window->kind],
        .size = window->size,
        .done = note_completion,
        .arg = &completion,
    };
    faro_status_t status = put ? engine->put(engine, &request) : engine->get(engine, &request);
    if (status != FARO_OK) {
        return status;
    }
    for (unsigned polls = 0; completion == COMPLETION_PENDING;) {
        poll_once(engine, &polls);
    }
    return completion;
}

const library_t library_faro = {
    .name = "faro",
    .open = open_link,
    .close = close_link,
    .expose = expose,
    .withdraw = withdraw,
    .send = send_word,
    .await = await,
    .transfer = transfer,
};
