/* Bare UCP, as a library for `faro_bench engine`: a worker of its own, wired up through Faro. A
 * failure ends the job, so nothing is undone after one. */
#include "tools/faro_bench/library.h"

#include <sched.h>
#include <stdlib.h>
#include <ucp/api/ucp.h>

enum { AM_WORD };

typedef struct mapping {
    ucp_mem_h local;
    ucp_rkey_h remote_key;
    uint64_t remote_address;
} mapping_t;

typedef struct link {
    job_t *job;
    int peer;
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_ep_h endpoint;
    tally_t arrived;
    mapping_t mappings[NUM_WINDOW_KINDS];
} link_t;

static const ucp_request_param_t plain_request;

static faro_status_t checked(ucs_status_t status, const char *call)
{
    return status == UCS_OK
               ? FARO_OK
               : faro_fail(FARO_ERR_TRANSPORT, "%s failed: %s", call, ucs_status_string(status));
}

static inline void poll_once(link_t *link, unsigned *polls)
{
    if (ucp_worker_progress(link->worker) == 0 && poll_is_long(polls)) {
        /* The peer may still be in one of Faro's collectives, and need us for it. */
        faro_progress(link->job->ctx);
        (void)sched_yield();
    }
}

static inline faro_status_t finish(link_t *link, ucs_status_ptr_t request, const char *call)
{
    if (!UCS_PTR_IS_PTR(request)) {
        return checked(UCS_PTR_STATUS(request), call);
    }
    ucs_status_t status;
    for (unsigned polls = 0; (status = ucp_request_check_status(request)) == UCS_INPROGRESS;) {
        poll_once(link, &polls);
    }
    ucp_request_free(request);
    return checked(status, call);
}

/* Faro's barrier, with this worker kept running for what the peer still needs of it. */
static faro_status_t meet(link_t *link)
{
    comm_engine_t *engine = link->job->engine;
    faro_status_t completion = COMPLETION_PENDING;
    faro_status_t status = engine->barrier(engine, note_completion, &completion);
    while (status == FARO_OK && completion == COMPLETION_PENDING) {
        ucp_worker_progress(link->worker);
        faro_progress(link->job->ctx);
        (void)sched_yield();
    }
    return status == FARO_OK ? completion : status;
}

static ucs_status_t take_word(void *arg, const void *header, size_t header_size, void *data,
                              size_t size, const ucp_am_recv_param_t *param)
{
    (void)header, (void)header_size, (void)param;
    link_t *link = arg;
    message_read(data, size, 0, &link->arrived);
    return UCS_OK;
}

static faro_status_t create_worker(link_t *link, ucs_thread_mode_t thread_mode)
{
    const ucp_params_t features = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                   .features = UCP_FEATURE_AM | UCP_FEATURE_RMA};
    const ucp_worker_params_t mode = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                      .thread_mode = thread_mode};
    const ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                      UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = AM_WORD,
        .cb = take_word,
        .arg = link,
    };
    faro_status_t status = checked(ucp_init(&features, NULL, &link->context), "ucp_init");
    if (status == FARO_OK) {
        status =
            checked(ucp_worker_create(link->context, &mode, &link->worker), "ucp_worker_create");
    }
    if (status == FARO_OK) {
        status = checked(ucp_worker_set_am_recv_handler(link->worker, &handler),
                         "ucp_worker_set_am_recv_handler");
    }
    return status;
}

static const void *peer_bytes(const link_t *link, const faro_gathered_t *gathered)
{
    return (const char *)gathered->data + gathered->offsets[link->peer];
}

static faro_status_t connect_to_peer(link_t *link)
{
    ucp_address_t *address;
    size_t size;
    faro_status_t status =
        checked(ucp_worker_get_address(link->worker, &address, &size), "ucp_worker_get_address");
    if (status != FARO_OK) {
        return status;
    }
    faro_gathered_t *addresses;
    status = faro_comm_allgather(link->job->engine, address, size, &addresses);
    ucp_worker_release_address(link->worker, address);
    if (status != FARO_OK) {
        return status;
    }
    const ucp_ep_params_t target = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                    .address = peer_bytes(link, addresses)};
    status = checked(ucp_ep_create(link->worker, &target, &link->endpoint), "ucp_ep_create");
    faro_gathered_free(addresses);
    if (status == FARO_OK) {
        status = finish(link, ucp_ep_flush_nbx(link->endpoint, &plain_request), "ucp_ep_flush_nbx");
    }
    return status == FARO_OK ? meet(link) : status;
}

static faro_status_t open_link(job_t *job, ucs_thread_mode_t thread_mode, void **self)
{
    if (job_ranks_are_threads(job)) {
        return faro_fail(FARO_ERR_NOT_SUPPORTED, "the ranks are threads");
    }
    link_t *link = calloc(1, sizeof *link);
    if (link == NULL) {
        return faro_fail_no_memory("the benchmark's state");
    }
    link->job = job;
    link->peer = 1 - job->rank;
    *self = link;
    faro_status_t status = create_worker(link, thread_mode);
    return status == FARO_OK ? connect_to_peer(link) : status;
}

static faro_status_t open_serialized(job_t *job, void **self)
{
    return open_link(job, UCS_THREAD_MODE_SERIALIZED, self);
}

static faro_status_t open_multi(job_t *job, void **self)
{
    return open_link(job, UCS_THREAD_MODE_MULTI, self);
}

static faro_status_t close_link(void *self)
{
    link_t *link = self;
    faro_status_t status =
        finish(link, ucp_ep_close_nbx(link->endpoint, &plain_request), "ucp_ep_close_nbx");
    if (status == FARO_OK) {
        status = meet(link);
    }
    ucp_worker_destroy(link->worker);
    ucp_cleanup(link->context);
    free(link);
    return status;
}

static faro_status_t swap_keys(link_t *link, mapping_t *mapping)
{
    void *key;
    size_t size;
    faro_status_t status =
        checked(ucp_rkey_pack(link->context, mapping->local, &key, &size), "ucp_rkey_pack");
    if (status != FARO_OK) {
        return status;
    }
    faro_gathered_t *keys;
    status = faro_comm_allgather(link->job->engine, key, size, &keys);
    ucp_rkey_buffer_release(key);
    if (status == FARO_OK) {
        status = checked(
            ucp_ep_rkey_unpack(link->endpoint, peer_bytes(link, keys), &mapping->remote_key),
            "ucp_ep_rkey_unpack");
        faro_gathered_free(keys);
    }
    return status;
}

static faro_status_t expose(void *self, window_t *window)
{
    link_t *link = self;
    mapping_t *mapping = &link->mappings[window->kind];
    const ucp_mem_map_params_t memory = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                      UCP_MEM_MAP_PARAM_FIELD_FLAGS,
        .address = window->address,
        .length = window->size,
        .flags = window->kind == WINDOW_ALLOCATED ? UCP_MEM_MAP_ALLOCATE : 0,
    };
    ucp_mem_attr_t mapped = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    faro_status_t status =
        checked(ucp_mem_map(link->context, &memory, &mapping->local), "ucp_mem_map");
    if (status == FARO_OK && window->kind == WINDOW_ALLOCATED) {
        status = checked(ucp_mem_query(mapping->local, &mapped), "ucp_mem_query");
        window->address = mapped.address;
    }
    uint64_t addresses[2] = {0};
    addresses[link->job->rank] = (uintptr_t)window->address;
    if (status == FARO_OK) {
        status = faro_comm_allreduce(link->job->engine, addresses, addresses, COUNT_OF(addresses),
                                     FARO_UINT64, FARO_REDUCE_SUM);
    }
    mapping->remote_address = addresses[link->peer];
    return status == FARO_OK ? swap_keys(link, mapping) : status;
}

static faro_status_t withdraw(void *self, const window_t *window)
{
    link_t *link = self;
    const mapping_t *mapping = &link->mappings[window->kind];
    ucp_rkey_destroy(mapping->remote_key);
    faro_status_t status = meet(link);
    return status == FARO_OK
               ? checked(ucp_mem_unmap(link->context, mapping->local), "ucp_mem_unmap")
               : status;
}

static faro_status_t send_word(void *self, uint64_t word)
{
    link_t *link = self;
    return finish(
        link, ucp_am_send_nbx(link->endpoint, AM_WORD, NULL, 0, &word, sizeof word, &plain_request),
        "ucp_am_send_nbx");
}

static faro_status_t await(void *self, size_t count, tally_t *tally)
{
    link_t *link = self;
    for (unsigned polls = 0; link->arrived.messages < count;) {
        poll_once(link, &polls);
    }
    tally_move(&link->arrived, tally);
    return FARO_OK;
}

static faro_status_t transfer(void *self, const window_t *window, bool put)
{
    link_t *link = self;
    const mapping_t *mapping = &link->mappings[window->kind];
    if (!put) {
        return finish(link,
                      ucp_get_nbx(link->endpoint, window->address, window->size,
                                  mapping->remote_address, mapping->remote_key, &plain_request),
                      "ucp_get_nbx");
    }
    faro_status_t status =
        finish(link,
               ucp_put_nbx(link->endpoint, window->address, window->size, mapping->remote_address,
                           mapping->remote_key, &plain_request),
               "ucp_put_nbx");
    return status == FARO_OK
               ? finish(link, ucp_ep_flush_nbx(link->endpoint, &plain_request), "ucp_ep_flush_nbx")
               : status;
}

#define UCP_SLOTS                                                                                  \
    .close = close_link, .expose = expose, .withdraw = withdraw, .send = send_word,                \
    .await = await, .transfer = transfer

const library_t library_ucp = {.name = "ucp", .open = open_serialized, UCP_SLOTS};
const library_t library_ucp_multi = {.name = "ucp-multi", .open = open_multi, UCP_SLOTS};
