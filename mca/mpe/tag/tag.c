/*
 * The protocol of mpe/tag.
 *
 *     small or empty payload                 large payload
 *
 *     EAGER [metadata, payload] --->         OFFER [metadata, handle] --->
 *                                                                 the receiver makes room
 *                                            <========== get, straight to the final buffer
 *                                            <--- RELEASE, as the get's notice, or as a refusal
 */
#include "tag.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

typedef enum tag_kind { TAG_EAGER = 1, TAG_OFFER = 2, TAG_RELEASE = 3 } tag_kind_t;

typedef struct tag_header {
    uint32_t kind;
    /* The base vouches for the header only, and a damaged handle might name another region. */
    uint32_t handle_hash;
    uint64_t ticket;
    /* A RELEASE ends here. */
    faro_envelope_t envelope;
    uint64_t metadata_size;
    uint64_t payload_size;
} tag_header_t;

#define RELEASE_SIZE offsetof(tag_header_t, envelope)

/* One parcel, at either end. */
typedef struct tag_transfer {
    TAILQ_ENTRY(tag_transfer) link;
    struct tag_list *list;
    struct tag_module *module;
    faro_mpe_op_t *op;
    int peer;
    uint64_t ticket;
    faro_region_t *region;
    faro_remote_t *remote;
    char data[];
} tag_transfer_t;

TAILQ_HEAD(tag_list, tag_transfer);

typedef struct tag_module {
    faro_mpe_base_t *base;
    comm_engine_t *engine;
    size_t eager_size;
    uint64_t next_ticket;
    struct tag_list others;
    /* For each peer, oldest first, which is mostly the order of their release. */
    struct tag_list offered[];
} tag_module_t;

/* FNV-1a. */
static uint32_t hash_bytes(const char *bytes, size_t size)
{
    uint32_t hash = 2166136261U;
    for (size_t i = 0; i < size; i++) {
        hash = (hash ^ (unsigned char)bytes[i]) * 16777619U;
    }
    return hash;
}

static faro_status_t transfer_create(tag_module_t *module, struct tag_list *list, int peer,
                                     size_t data_size, tag_transfer_t **transfer)
{
    tag_transfer_t *self = malloc(sizeof *self + data_size);
    if (self == NULL) {
        return faro_fail_no_memory("a transfer");
    }
    *self = (tag_transfer_t){.list = list, .module = module, .peer = peer};
    TAILQ_INSERT_TAIL(list, self, link);
    *transfer = self;
    return FARO_OK;
}

/* Returns the transfer's operation. */
static faro_mpe_op_t *transfer_destroy(tag_transfer_t *transfer)
{
    comm_engine_t *engine = transfer->module->engine;
    faro_mpe_op_t *op = transfer->op;
    if (transfer->region != NULL) {
        (void)engine->mem_unregister(engine, transfer->region); /* it is registered */
    }
    if (transfer->remote != NULL) {
        engine->remote_release(engine, transfer->remote);
    }
    TAILQ_REMOVE(transfer->list, transfer, link);
    free(transfer);
    return op;
}

/* Sending. */

static void on_eager_sent(comm_engine_t *engine, faro_status_t status, void *arg)
{
    (void)engine;
    faro_mpe_complete(transfer_destroy(arg), status);
}

static faro_status_t send_eager(tag_transfer_t *transfer, const faro_chunk_t *chunk,
                                tag_header_t *header)
{
    if (chunk->payload_size > 0) {
        memcpy(transfer->data + chunk->metadata_size, faro_buffer_data(chunk->payload),
               chunk->payload_size);
    }
    header->kind = TAG_EAGER;
    return faro_mpe_post(transfer->module->base, chunk->peer, header, sizeof *header,
                         transfer->data, chunk->metadata_size + chunk->payload_size, on_eager_sent,
                         transfer);
}

static faro_status_t send_offer(tag_transfer_t *transfer, const faro_chunk_t *chunk,
                                tag_header_t *header)
{
    tag_module_t *module = transfer->module;
    comm_engine_t *engine = module->engine;
    char *handle = transfer->data + chunk->metadata_size;
    size_t handle_size = 0;

    faro_status_t status =
        engine->mem_register(engine, faro_buffer_data(chunk->payload), chunk->payload_size,
                             faro_buffer_kind(chunk->payload), &transfer->region);
    if (status == FARO_OK) {
        status =
            engine->mem_pack(engine, transfer->region, FARO_COMM_MAX_HANDLE, handle, &handle_size);
    }
    if (status != FARO_OK) {
        return status;
    }
    header->kind = TAG_OFFER;
    header->handle_hash = hash_bytes(handle, handle_size);
    header->ticket = transfer->ticket = ++module->next_ticket;
    return faro_mpe_post(module->base, chunk->peer, header, sizeof *header, transfer->data,
                         chunk->metadata_size + handle_size, NULL, NULL);
}

static faro_status_t tag_send(void *arg, faro_parcel_t *parcel, faro_mpe_op_t *op)
{
    tag_module_t *module = arg;
    faro_chunk_t *chunk = &parcel->chunk;
    const bool is_eager =
        chunk->payload_size == 0 || (chunk->payload_size <= module->eager_size &&
                                     faro_buffer_kind(chunk->payload) != FARO_MEMORY_DEVICE);
    tag_transfer_t *transfer;
    faro_status_t status = transfer_create(
        module, is_eager ? &module->others : &module->offered[chunk->peer], chunk->peer,
        chunk->metadata_size + (is_eager ? chunk->payload_size : FARO_COMM_MAX_HANDLE), &transfer);
    if (status != FARO_OK) {
        return status;
    }
    transfer->op = op;
    if (chunk->metadata_size > 0) {
        memcpy(transfer->data, chunk->metadata, chunk->metadata_size);
    }
    tag_header_t header = {.envelope = parcel->envelope,
                           .metadata_size = chunk->metadata_size,
                           .payload_size = chunk->payload_size};
    chunk->path = is_eager ? FARO_PATH_EAGER : FARO_PATH_RENDEZVOUS;
    status = is_eager ? send_eager(transfer, chunk, &header) : send_offer(transfer, chunk, &header);
    if (status != FARO_OK) {
        transfer_destroy(transfer);
    }
    return status;
}

static void on_release(tag_module_t *module, int peer, uint64_t ticket)
{
    tag_transfer_t *transfer;
    TAILQ_FOREACH (transfer, &module->offered[peer], link) {
        if (transfer->ticket == ticket) {
            faro_mpe_complete(transfer_destroy(transfer), FARO_OK);
            return;
        }
    }
}

static void tag_peer_lost(void *arg, int peer)
{
    tag_module_t *module = arg;
    for (tag_transfer_t *transfer = TAILQ_FIRST(&module->offered[peer]), *next; transfer != NULL;
         transfer = next) {
        next = TAILQ_NEXT(transfer, link);
        faro_mpe_op_t *op = transfer_destroy(transfer);
        faro_mpe_complete(op, faro_fail(FARO_ERR_PEER_LOST, "rank %d was lost", peer));
    }
}

/* Receiving. */

static void post_release(const tag_module_t *module, int peer, uint64_t ticket)
{
    const tag_header_t header = {.kind = TAG_RELEASE, .ticket = ticket};
    /* The parcel's channel has failed already. If this fails too, the sender's block stays pinned
     * until it finalizes. */
    (void)faro_mpe_post(module->base, peer, &header, RELEASE_SIZE, NULL, 0, NULL, NULL);
}

static void tag_refuse(void *module, void *offer)
{
    tag_transfer_t *transfer = offer;
    post_release(module, transfer->peer, transfer->ticket);
    transfer_destroy(transfer);
}

static void on_fetched(comm_engine_t *engine, faro_status_t status, void *arg)
{
    (void)engine;
    faro_mpe_fetched(transfer_destroy(arg), status);
}

static faro_status_t tag_fetch(void *arg, void *offer, faro_buffer_t *target, faro_mpe_op_t *op)
{
    const tag_module_t *module = arg;
    comm_engine_t *engine = module->engine;
    tag_transfer_t *transfer = offer;
    transfer->op = op;

    faro_status_t status =
        engine->mem_register(engine, faro_buffer_data(target), faro_buffer_size(target),
                             faro_buffer_kind(target), &transfer->region);
    if (status == FARO_OK) {
        const tag_header_t release = {.kind = TAG_RELEASE, .ticket = transfer->ticket};
        const faro_transfer_t get = {.struct_size = sizeof get,
                                     .local = transfer->region,
                                     .remote = transfer->remote,
                                     .size = faro_buffer_size(target),
                                     .done = on_fetched,
                                     .arg = transfer};
        status = faro_mpe_get(module->base, &get, &release, RELEASE_SIZE);
    }
    if (status != FARO_OK) {
        tag_refuse(arg, transfer);
    }
    return status;
}

static void on_offer(tag_module_t *module, const tag_header_t *header, const faro_parcel_t *parcel,
                     const char *handle, size_t handle_size)
{
    const int peer = parcel->chunk.peer;
    tag_transfer_t *transfer = NULL;
    faro_status_t status = hash_bytes(handle, handle_size) == header->handle_hash
                               ? transfer_create(module, &module->others, peer, 0, &transfer)
                               : faro_fail(FARO_ERR_CORRUPT, "it was damaged on its way");
    if (status == FARO_OK) {
        transfer->ticket = header->ticket;
        status = module->engine->mem_unpack(module->engine, peer, handle, handle_size,
                                            &transfer->remote);
    }
    if (status != FARO_OK) {
        faro_mpe_reject(module->base, parcel, status);
    } else if (faro_mpe_offer(module->base, parcel, transfer) == FARO_OK) {
        return;
    }
    post_release(module, peer, header->ticket);
    if (transfer != NULL) {
        transfer_destroy(transfer);
    }
}

static void tag_message(void *arg, const faro_am_t *message)
{
    tag_module_t *module = arg;
    tag_header_t header = {0};
    memcpy(&header, message->header,
           message->header_size < sizeof header ? message->header_size : sizeof header);
    if (header.kind == TAG_RELEASE) {
        on_release(module, message->source, header.ticket);
        return;
    }

    const bool is_eager = header.kind == TAG_EAGER;
    const faro_parcel_t parcel = {
        .envelope = header.envelope,
        .chunk = {.struct_size = sizeof parcel.chunk,
                  .peer = message->source,
                  .path = is_eager ? FARO_PATH_EAGER : FARO_PATH_RENDEZVOUS,
                  .metadata = message->data,
                  .metadata_size = header.metadata_size,
                  .payload_size = header.payload_size}};
    const size_t rest_size = message->data_size - header.metadata_size;
    if (header.metadata_size > message->data_size ||
        (is_eager && rest_size != header.payload_size)) {
        faro_mpe_reject(module->base, &parcel,
                        faro_fail(FARO_ERR_CORRUPT, "its size was damaged on its way"));
        return;
    }
    const char *rest = rest_size > 0 ? (const char *)message->data + header.metadata_size : "";
    if (is_eager) {
        faro_mpe_deliver(module->base, &parcel, rest);
    } else {
        on_offer(module, &header, &parcel, rest, rest_size);
    }
}

static faro_status_t tag_init(faro_plugin_t *plugin, faro_mpe_base_t *base, void **module)
{
    const faro_mpe_tag_config_t *config = faro_plugin_config(plugin);
    comm_engine_t *engine = faro_mpe_engine(base);
    const size_t size = (size_t)engine->size(engine);
    tag_module_t *self = malloc(sizeof *self + size * sizeof self->offered[0]);
    if (self == NULL) {
        return faro_fail_no_memory("mpe/tag");
    }
    *self = (tag_module_t){.base = base,
                           .engine = engine,
                           .eager_size = config->eager_size > 0
                                             ? config->eager_size
                                             : engine->attributes(engine)->eager_size};
    TAILQ_INIT(&self->others);
    for (size_t peer = 0; peer < size; peer++) {
        TAILQ_INIT(&self->offered[peer]);
    }
    *module = self;
    return FARO_OK;
}

static void destroy_transfers(struct tag_list *list)
{
    for (tag_transfer_t *transfer = TAILQ_FIRST(list), *next; transfer != NULL; transfer = next) {
        next = TAILQ_NEXT(transfer, link);
        transfer_destroy(transfer);
    }
}

static void tag_finalize(void *arg)
{
    tag_module_t *module = arg;
    destroy_transfers(&module->others);
    for (int peer = 0; peer < module->engine->size(module->engine); peer++) {
        destroy_transfers(&module->offered[peer]);
    }
    free(module);
}

const faro_mpe_ops_t faro_mpe_tag_ops = {.struct_size = sizeof faro_mpe_tag_ops,
                                         .init = tag_init,
                                         .finalize = tag_finalize,
                                         .send = tag_send,
                                         .message = tag_message,
                                         .fetch = tag_fetch,
                                         .refuse = tag_refuse,
                                         .peer_lost = tag_peer_lost};
