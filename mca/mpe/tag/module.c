/* The life of mpe/tag in one context, and what its two sides share. */
#include "tag.h"

#include <stdlib.h>
#include <string.h>

faro_status_t faro_tag_transfer_create(tag_module_t *module, struct tag_list *list, int peer,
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

faro_status_t faro_tag_transfer_register(tag_transfer_t *transfer, faro_buffer_t *buffer,
                                         size_t size, unsigned access)
{
    transfer->buffer = buffer;
    return faro_mpe_register(transfer->module->base, buffer, size, access, &transfer->region);
}

faro_mpe_op_t *faro_tag_transfer_destroy(tag_transfer_t *transfer)
{
    comm_engine_t *engine = transfer->module->engine;
    faro_mpe_op_t *op = transfer->op;
    if (transfer->region != NULL) {
        faro_mpe_unregister(transfer->module->base, transfer->region, transfer->buffer);
    }
    if (transfer->remote != NULL) {
        engine->remote_release(engine, transfer->remote);
    }
    TAILQ_REMOVE(transfer->list, transfer, link);
    free(transfer);
    return op;
}

static void tag_message(void *arg, const faro_am_t *message)
{
    tag_module_t *module = arg;
    tag_header_t header = {0};
    memcpy(&header, message->header,
           message->header_size < sizeof header ? message->header_size : sizeof header);
    if (header.kind == TAG_RELEASE) {
        faro_tag_on_release(module, message->source, header.ticket);
    } else {
        faro_tag_on_parcel(module, &header, message);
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
        faro_tag_transfer_destroy(transfer);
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
                                         .send = faro_tag_send,
                                         .message = tag_message,
                                         .fetch = faro_tag_fetch,
                                         .refuse = faro_tag_refuse,
                                         .peer_lost = faro_tag_peer_lost,
                                         .capabilities = FARO_MPE_CAP_DEVICE_MEMORY};
