/*
 * The metadata-payload exchange: what moves a shuffler's chunks between ranks.
 *
 * One exchange serves a context, and each shuffler opens a channel on it. A program may give a
 * shuffler an exchange of its own, which often wraps the context's. To add a way of carrying chunks
 * to the context's exchange, see <faro/mpe_plugin.h>.
 *
 * Chunks arrive exactly once. The context's exchange delivers those of one peer in the order of
 * their sending; a program's own may use any order.
 *
 * No slot waits for a peer. `allocate`, `cancel` and `describe` may be called from any thread at
 * any time; a channel's other slots are called by one thread at a time, outside the engine's
 * callbacks.
 */
#ifndef FARO_MPE_H
#define FARO_MPE_H

#include <faro/buffer.h>
#include <faro/counters.h>

FARO_BEGIN_DECLS

struct faro_context;
typedef struct faro_exchange faro_exchange_t;
/* Whatever an exchange wants it to be. */
typedef struct faro_channel faro_channel_t;

/* Metadata and a payload, both opaque. Either may be empty. `receive` too needs the `struct_size`,
 * and writes nothing beyond it. */
typedef struct faro_chunk {
    size_t struct_size;
    /* The destination in `send`, the source in `receive`; never this rank. */
    int peer;
    /* Set by `send` and `receive`. */
    faro_path_t path;
    const void *metadata;
    size_t metadata_size;
    /* The payload is the first `payload_size` bytes of the buffer, which is NULL if that is 0. */
    faro_buffer_t *payload;
    size_t payload_size;
} faro_chunk_t;

#define FARO_MPE_MAX_SIGNATURE 96
#define FARO_MPE_MAX_NOUN 16

typedef struct faro_channel_config {
    size_t struct_size;
    /* The nth channel with an id on each rank is one and the same. */
    uint32_t id;
    /* Text that all ranks must agree on, or the channel fails with FARO_ERR_MISMATCH, quoting both
     * sides. Shorter than FARO_MPE_MAX_SIGNATURE. */
    const char *signature;
    /* To be called, from any thread, whenever the channel's slots may have something new to say,
     * and never once `close` has returned. It is quick, and calls nothing back. */
    void (*notify)(void *arg);
    void *arg;
    /* What messages call the channel's user, cut to FARO_MPE_MAX_NOUN. NULL is "shuffle". */
    const char *noun;
} faro_channel_config_t;

/* Every slot is required. Once a channel has failed, on any rank, `send`, `progress`, `receive` and
 * `finish` return that failure, with the rank and the cause in the message. */
struct faro_exchange {
    size_t struct_size;

    /* FARO_ERR_EXISTS while this rank has a channel with the same id. */
    faro_status_t (*open)(faro_exchange_t *exchange, const faro_channel_config_t *config,
                          faro_channel_t **channel);
    /* A host buffer of `size` bytes, of the sort that reaches `peer` most cheaply. May spill. */
    faro_status_t (*allocate)(faro_exchange_t *exchange, faro_channel_t *channel, int peer,
                              size_t size, faro_buffer_t **block);
    /* Whether `send` would take a payload of this size now. If not, `notify` follows when it
     * might. The first call for a peer asks it for credit, which it grants once it has opened the
     * channel. So call it only for peers that you have something for. */
    bool (*can_send)(faro_exchange_t *exchange, faro_channel_t *channel, int peer,
                     size_t payload_size);
    /* Copies the metadata, and takes a reference to the payload, whose bytes must not change from
     * then on. FARO_ERR_AGAIN without credit. */
    faro_status_t (*send)(faro_exchange_t *exchange, faro_channel_t *channel, faro_chunk_t *chunk);
    /* Makes room for what peers have offered, and fetches it. May spill. Until then the chunks take
     * up room in their sender's window, which all channels share. */
    faro_status_t (*progress)(faro_exchange_t *exchange, faro_channel_t *channel);
    /* FARO_OK with a chunk, FARO_ERR_AGAIN if none is here yet, or FARO_END after the last one from
     * every peer, which may be known only after this rank's own `finish`. The caller gets a
     * reference to the payload, which is 64-byte aligned and must not be written. The metadata is
     * valid until the next `receive` or `close`. */
    faro_status_t (*receive)(faro_exchange_t *exchange, faro_channel_t *channel,
                             faro_chunk_t *chunk);
    /* This rank will send no more. */
    faro_status_t (*finish)(faro_exchange_t *exchange, faro_channel_t *channel);
    /* Fails the channel on every rank, unless it has failed already. */
    void (*cancel)(faro_exchange_t *exchange, faro_channel_t *channel, faro_status_t status,
                   const char *reason);
    /* Whether this rank has called `finish`, has received everything, and owes no peer anything. */
    bool (*is_idle)(faro_exchange_t *exchange, faro_channel_t *channel);
    /* Writes which ranks are awaited, and for what, cut to fit `size`. */
    void (*describe)(faro_exchange_t *exchange, faro_channel_t *channel, size_t size, char *text);
    /* Cancels the channel unless it is idle, and frees it. */
    void (*close)(faro_exchange_t *exchange, faro_channel_t *channel);
};

/* The context's exchange, which lasts until faro_finalize. */
FARO_API faro_exchange_t *faro_exchange(struct faro_context *ctx);

FARO_END_DECLS

#endif
