/*
 * mpe/tag: carries chunks over any engine.
 *
 *     small or empty payload                 large payload
 *
 *     EAGER [metadata, payload] --->         OFFER [metadata, handle] --->
 *                                                                 the receiver makes room
 *                                            <========== get, straight to the final buffer
 *                                            <--- RELEASE, as the get's notice, or as a refusal
 */
#ifndef FARO_MPE_TAG_H
#define FARO_MPE_TAG_H

#include <faro/mpe_plugin.h>

#include <sys/queue.h>
#include <xxhash.h>

typedef struct faro_mpe_tag_config {
    size_t eager_size;
} faro_mpe_tag_config_t;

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
    faro_buffer_t *buffer; /* in which the region lies; the operation's */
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

/* module.c */

extern const faro_mpe_ops_t faro_mpe_tag_ops;

faro_status_t faro_tag_transfer_create(tag_module_t *module, struct tag_list *list, int peer,
                                       size_t data_size, tag_transfer_t **transfer);
/* Registers the first `size` bytes of `buffer` for as long as the transfer lasts. */
faro_status_t faro_tag_transfer_register(tag_transfer_t *transfer, faro_buffer_t *buffer,
                                         size_t size, unsigned access);
/* Returns the transfer's operation. */
faro_mpe_op_t *faro_tag_transfer_destroy(tag_transfer_t *transfer);

/* sender.c */

faro_status_t faro_tag_send(void *arg, faro_parcel_t *parcel, faro_mpe_op_t *op);
void faro_tag_on_release(tag_module_t *module, int peer, uint64_t ticket);
void faro_tag_peer_lost(void *arg, int peer);

/* receiver.c */

void faro_tag_on_parcel(tag_module_t *module, const tag_header_t *header, const faro_am_t *message);
faro_status_t faro_tag_fetch(void *arg, void *offer, faro_buffer_t *target, faro_mpe_op_t *op);
void faro_tag_refuse(void *module, void *offer);

#endif
