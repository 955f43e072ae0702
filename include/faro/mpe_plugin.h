/*
 * Writing an `mpe` component: a way of carrying chunks for the exchange of <faro/mpe.h>.
 *
 * A component only moves parcels. Channels, numbering, credits, finishing and the spreading of
 * failures are the base's. Every component that accepts is used: each parcel is offered to them in
 * the order of their priorities, and the last must take whatever is left.
 *
 *     sender                                       receiver
 *     send(parcel, op) --- faro_mpe_post --------> message() -> faro_mpe_deliver(parcel)
 *                                             or:  message() -> faro_mpe_offer(parcel)
 *                                                  fetch(target), when there is room; or refuse()
 *                                                  faro_mpe_fetched()
 *     faro_mpe_complete(op)
 *
 * Threads. Every slot but `allocate` runs with the engine's lock held, as do the engine's own
 * callbacks, so a component needs no lock for what only they touch. Those slots must not block, do
 * disk I/O, or make a call that may spill. Call the faro_mpe_* functions only from them, except
 * where it says otherwise.
 */
#ifndef FARO_MPE_PLUGIN_H
#define FARO_MPE_PLUGIN_H

#include <faro/comm.h>
#include <faro/mpe.h>
#include <faro/plugin.h>

FARO_BEGIN_DECLS

#define FARO_MPE_MAJOR 1
#define FARO_MPE_MINOR 0
#define FARO_MPE_COMPONENT FARO_COMPONENT_HEAD("mpe", FARO_MPE_MAJOR, FARO_MPE_MINOR)

/* The base's side of one component. */
typedef struct faro_mpe_base faro_mpe_base_t;
/* The base's record of a parcel that is being sent or fetched. */
typedef struct faro_mpe_op faro_mpe_op_t;

/* The longest header of a component's message. */
enum { FARO_MPE_MAX_HEADER = 224 };

/* The base's label on a parcel, which must arrive unchanged. */
typedef struct faro_envelope {
    uint64_t opaque[3];
} faro_envelope_t;

/* A chunk on its way. The struct is valid during a call only, and so is the metadata, but in
 * `send`. It grows with its chunk, whose `struct_size` must be set. */
typedef struct faro_parcel {
    faro_envelope_t envelope;
    faro_chunk_t chunk;
} faro_parcel_t;

typedef enum faro_mpe_capability {
    /* It passes some parcels on. If the `mpe` parameter names only such components, the others are
     * used after them. */
    FARO_MPE_CAP_PARTIAL = 1 << 0,
    /* It never touches a payload in device memory, but hands it to the engine. Only such components
     * are given one, and only if the engine has FARO_COMM_CAP_DEVICE_MEMORY. */
    FARO_MPE_CAP_DEVICE_MEMORY = 1 << 1,
    /* It shares memory between the ranks of a host. Faro does so only while one such is selected.
     */
    FARO_MPE_CAP_SHARED_MEMORY = 1 << 2
} faro_mpe_capability_t;

typedef struct faro_mpe_ops {
    size_t struct_size;

    /* Required. It may post messages, but must not wait for a peer. */
    faro_status_t (*init)(faro_plugin_t *plugin, faro_mpe_base_t *base, void **module);
    /* Required. The engine has been finalized, and no callback will run. Free the module, and drop
     * what is pending without completing it. Buffers of the module's own making may still be
     * released afterwards, until the component's `close`. */
    void (*finalize)(void *module);
    /* Required. Takes the parcel, sets its `chunk.path`, and completes `op` once the peer needs
     * nothing more from this rank to get it. The metadata and the payload stay valid until then.
     * FARO_ERR_NOT_SUPPORTED passes the parcel to the next component; any other failure fails its
     * channel. */
    faro_status_t (*send)(void *module, faro_parcel_t *parcel, faro_mpe_op_t *op);

    /* All that follows may be zero. */

    /* What the same component posted on another rank. The header has been verified against a
     * checksum; the data has not. */
    void (*message)(void *module, const faro_am_t *message);

    /* Exactly one of these follows each faro_mpe_offer that succeeded. `fetch` moves the payload to
     * `target` and calls faro_mpe_fetched, unless it returns a failure. */
    faro_status_t (*fetch)(void *module, void *offer, faro_buffer_t *target, faro_mpe_op_t *op);
    void (*refuse)(void *module, void *offer);

    /* A block for `peer` that this component carries best, or FARO_ERR_NOT_SUPPORTED. Called from
     * any thread, side by side, with no lock held. It may spill. */
    faro_status_t (*allocate)(void *module, int peer, size_t size, faro_buffer_t **block);

    /* Runs after faro_mpe_schedule, with no lock held, and never beside itself. */
    void (*progress)(void *module);
    /* Nothing more will come from this peer: complete the operations that wait for it. */
    void (*peer_lost)(void *module, int peer);
    /* A shuffle has ended on this rank. */
    void (*channel_closed)(void *module);

    uint64_t capabilities; /* faro_mpe_capability_t bits */
} faro_mpe_ops_t;

/* From any thread. The engine is for regions and transfers; messages go through faro_mpe_post. */
FARO_API comm_engine_t *faro_mpe_engine(const faro_mpe_base_t *base);

/* As the engine's `send`, to this component's `message` on the peer; a peer that does not use the
 * component drops it. From any thread. */
FARO_API faro_status_t faro_mpe_post(faro_mpe_base_t *base, int peer, const void *header,
                                     size_t header_size, const void *data, size_t data_size,
                                     faro_done_fn done, void *arg);

/* As the engine's `get`, with `notice` going to this component's `message` on the peer. */
FARO_API faro_status_t faro_mpe_get(faro_mpe_base_t *base, const faro_transfer_t *transfer,
                                    const void *notice, size_t notice_size);

/* As the engine's `mem_register`, for the first `size` bytes of `buffer`. `access` has the
 * faro_access_t bits that the transfers need. A pooled buffer keeps the transport's registration
 * for its next use. End it with faro_mpe_unregister. */
FARO_API faro_status_t faro_mpe_register(faro_mpe_base_t *base, faro_buffer_t *buffer, size_t size,
                                         unsigned access, faro_region_t **region);

/* As the engine's `mem_unregister`, for a region that lies in `buffer`. The transport may still be
 * reading it for a peer that was lost, so the base holds a reference until it has let go. */
FARO_API void faro_mpe_unregister(faro_mpe_base_t *base, faro_region_t *region,
                                  faro_buffer_t *buffer);

/* Ends a `send`. Describe a failure first, with faro_fail. */
FARO_API void faro_mpe_complete(faro_mpe_op_t *op, faro_status_t status);

/* A parcel has arrived whole. The base copies the metadata, and takes a reference to the payload;
 * with a NULL `chunk.payload` it copies `payload_size` bytes from `payload` instead. */
FARO_API void faro_mpe_deliver(faro_mpe_base_t *base, const faro_parcel_t *parcel,
                               const void *payload);

/* A parcel has arrived but for its payload. `offer` is the component's own. On a failure nobody
 * wants the parcel: tell its sender so. */
FARO_API faro_status_t faro_mpe_offer(faro_mpe_base_t *base, const faro_parcel_t *parcel,
                                      void *offer);
FARO_API void faro_mpe_fetched(faro_mpe_op_t *op, faro_status_t status);

/* A parcel cannot be received, for the reason in this thread's message: fails its channel. */
FARO_API void faro_mpe_reject(faro_mpe_base_t *base, const faro_parcel_t *parcel,
                              faro_status_t status);

/* Has `progress` run soon. From any thread, with any lock held. */
FARO_API void faro_mpe_schedule(faro_mpe_base_t *base);

FARO_END_DECLS

#endif
