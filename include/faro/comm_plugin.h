/*
 * Writing a `comm` component: a transport for the engine of <faro/comm.h>.
 *
 * A component moves packets of contiguous bytes, within limits that it declares. It must supply
 * `init`, `finalize`, `send` and `progress`. The base adds the rest on top of those: tags, queues,
 * splitting, sends to self, regions, get and put, notices, datatypes and collectives.
 *
 * Threads. The base calls one slot at a time, on a thread that the component's `threads` allows, so
 * a component needs no lock. No slot blocks but `init`, `finalize` and `abort`. The component calls
 * faro_comm_deliver, _land, _complete and _peer_lost only from inside its `progress`, and must
 * expect any slot but `progress` and `finalize` to be called before they return. The one exception:
 * `send`, `get` and `put` may complete their operation at once, and then return FARO_OK.
 *
 * Growth. Each struct starts with the size that its maker knows it by, and later releases append
 * fields. The maker may be older than you, so touch a field that came after 1.0 only if
 * `struct_size` covers it. If you make or copy a struct, set `struct_size` to your own `sizeof`.
 */
#ifndef FARO_COMM_PLUGIN_H
#define FARO_COMM_PLUGIN_H

#include <faro/bootstrap.h>
#include <faro/comm.h>
#include <faro/datatype_plugin.h>
#include <faro/plugin.h>

FARO_BEGIN_DECLS

#define FARO_COMM_MAJOR 1
#define FARO_COMM_MINOR 1
#define FARO_COMM_COMPONENT FARO_COMPONENT_HEAD("comm", FARO_COMM_MAJOR, FARO_COMM_MINOR)

/* The base's side of one engine. */
typedef struct faro_comm_base faro_comm_base_t;
/* The base's record of an operation, to be given to faro_comm_complete exactly once. */
typedef struct faro_comm_op faro_comm_op_t;

enum {
    /* No packet's header is longer. Its size is a multiple of 8, and never 0. */
    FARO_COMM_MAX_PACKET_HEADER = 384,
    /* The least `max_packet_data` that a component may declare. */
    FARO_COMM_MIN_PACKET_DATA = 8,
    /* The longest key that `mem_pack` may write. */
    FARO_COMM_MAX_KEY = 960
};

typedef enum faro_packet_flag {
    /* The data must go through faro_comm_land, and the CPU must not touch it on either side. Set
     * only with FARO_COMM_CAP_DEVICE_MEMORY. */
    FARO_PACKET_DEVICE = 1 << 0
} faro_packet_flag_t;

/* Made by the base, or by a component in front. The struct is valid during the call only. */
typedef struct faro_packet {
    size_t struct_size;
    int peer; /* never this rank */
    uint32_t flags;
    const void *header;
    size_t header_size;
    const void *data;
    size_t data_size;
} faro_packet_t;

/* A get or put on the component's own registrations. Made and valid as a packet is. */
typedef struct faro_rma {
    size_t struct_size;
    int peer; /* never this rank */
    void *local_address;
    /* That of the memory around `local_address`. NULL if the component has declined to make one. */
    void *local_registration;
    /* The first byte's virtual address in the peer's process. A network that counts from the start
     * of a registration subtracts that start, which its key must then carry. */
    uint64_t remote_address;
    void *remote_key; /* from mem_unpack */
    size_t size;      /* from 1 to max_transfer_size */
    faro_memory_kind_t local_kind;
} faro_rma_t;

/* The values of a component's parameter `device_memory`: whether it has
 * FARO_COMM_CAP_DEVICE_MEMORY. */
typedef enum faro_device_memory {
    FARO_DEVICE_MEMORY_AUTO,
    FARO_DEVICE_MEMORY_NO,
    FARO_DEVICE_MEMORY_YES
} faro_device_memory_t;
#define FARO_DEVICE_MEMORY_CHOICES ((const char *const[]){"auto", "0", "1", NULL})

/* Memory to be registered. Made and valid as a packet is. */
typedef struct faro_comm_memory {
    size_t struct_size;
    void *address;
    size_t size; /* never 0 */
    faro_memory_kind_t kind;
    /* faro_access_t bits. With neither of those that write, the pages may be read-only. */
    uint32_t access;
} faro_comm_memory_t;

/* What `init` tells the base. It comes zeroed, but for its size. */
typedef struct faro_comm_info {
    size_t struct_size;
    int rank;
    int size;
    /* The most data in one packet, beside a header of up to FARO_COMM_MAX_PACKET_HEADER. */
    size_t max_packet_data;

    /* All that follows may stay zero. */
    size_t max_transfer_size; /* of one get or put; 0 is no limit */
    size_t eager_size;        /* up to which a packet needs no rendezvous; 0 is 8 KiB */
    uint64_t capabilities;    /* faro_comm_capability_t bits */
    faro_threads_t threads;
    const char *transports;   /* valid until finalize */
    const char *threads_hint; /* what the program must ask for to get FARO_THREADS_ANY */
    /* Used in place of the generic pack and unpack. Valid until finalize. */
    const faro_datatype_ops_t *datatype_ops;
} faro_comm_info_t;

typedef struct faro_comm_ops {
    size_t struct_size;

    /* Required. Collective, and may block, but not for ever. `module` is the first argument of
     * every other slot. If it fails, it frees what it has made: `finalize` does not follow. */
    faro_status_t (*init)(faro_plugin_t *plugin, faro_comm_base_t *base, faro_comm_info_t *info,
                          void **module);
    /* Required. Frees the module, whatever it returns. If `orderly`, every rank is here or about
     * to be, and every packet has completed and every one for this rank has been delivered. If not,
     * a peer was lost or the context could not be made: wait for nobody, and drop what is pending
     * without completing it.
     * Even if `orderly`, a peer may still be in `progress`: if it would take a closed connection
     * for a loss, fence before closing. The bootstrap that `init` opened may be kept for that. */
    faro_status_t (*finalize)(void *module, bool orderly);
    /* Required. Packets arrive exactly once, in any order. Returns
     *   FARO_OK         taken: faro_comm_complete(op) follows once the header and data, which stay
     *                   valid until then, are no longer needed. With a NULL `op` they must be
     *                   copied now; the base passes NULL only up to `eager_size`.
     *   FARO_ERR_AGAIN  not taken: the base queues the packet, and retries after progress.
     *   other failures  not taken: the peer counts as lost. The base may still offer a small
     *                   packet that tells it so, until faro_comm_peer_lost is called. */
    faro_status_t (*send)(void *module, const faro_packet_t *packet, faro_comm_op_t *op);
    /* Required. Does what can be done without blocking; returns 0 if there was nothing. */
    unsigned (*progress)(void *module);

    /* All that follows may be zero. */

    /* Prepares a sleep. FARO_OK: `*fd` becomes readable when progress has something to do, or is -1
     * if the component calls faro_comm_wake then. FARO_ERR_AGAIN: there is something now. With no
     * slot, or on FARO_ERR_NOT_SUPPORTED, the base takes naps that grow with the idle time. */
    faro_status_t (*arm)(void *module, int *fd);
    /* Whether packets taken with no `op` are still held back here, and need progress to leave. */
    bool (*is_busy)(void *module);
    /* Ends every process of the job. */
    void (*abort)(void *module, int exit_code, const char *reason);

    /* The `adopt_kind` of <faro/options.h> that this component can run on. */
    const char *adopts;

    /* One-sided access: all of these or none, but for mem_allocate. Where mem_register, mem_unpack,
     * get or put gives FARO_ERR_NOT_SUPPORTED, the base moves those bytes in packets.
     *
     * Both sides of a transfer are registered. A pooled buffer is registered once, and serves many
     * transfers. The base ends each registration before its memory is freed, and before `finalize`.
     * With none to spare, return FARO_ERR_AGAIN: the base ends idle ones and asks again, waits for
     * transfers that are under way, or else uses packets. No failure here fails a transfer. */
    faro_status_t (*mem_register)(void *module, void *address, size_t size, faro_memory_kind_t kind,
                                  void **registration);
    /* Also frees memory from mem_allocate. */
    void (*mem_unregister)(void *module, void *registration);
    /* `*key_size` comes in as the room at `key`, and goes out as the bytes written, which may be 0.
     * The peer's mem_unpack gets exactly those bytes. Both see them 8-byte aligned. */
    faro_status_t (*mem_pack)(void *module, void *registration, void *key, size_t *key_size);
    faro_status_t (*mem_unpack)(void *module, int peer, const void *key, size_t key_size,
                                void **remote_key);
    void (*remote_release)(void *module, void *remote_key);
    /* They return as `send` does. A put completes when its data is in the target's memory, which is
     * later than when its source may be reused. */
    faro_status_t (*get)(void *module, const faro_rma_t *rma, faro_comm_op_t *op);
    faro_status_t (*put)(void *module, const faro_rma_t *rma, faro_comm_op_t *op);
    faro_status_t (*mem_allocate)(void *module, size_t size, void **address, void **registration);

    /* Begins an end that is not orderly, waiting for nobody; only remote_release, mem_unregister
     * and finalize follow. Returns whether the bytes of the pending operations will never be
     * touched again. If they may, as in a library that lives on, they are never freed. A component
     * that touches them only in `send`, `get`, `put` and `progress` needs no slot. */
    bool (*halt)(void *module);

    /* Since 1.1. */

    /* Called in place of mem_register, which is still needed for a component in front. */
    faro_status_t (*mem_register_access)(void *module, const faro_comm_memory_t *memory,
                                         void **registration);
    /* The longest key that `mem_pack` writes; 0 is FARO_COMM_MAX_KEY. */
    size_t max_key_size;
} faro_comm_ops_t;

/* A whole packet has arrived. The bytes may lie anywhere, and are the component's again on return;
 * 8-byte alignment saves a copy. */
FARO_API void faro_comm_deliver(faro_comm_base_t *base, int source, const void *header,
                                size_t header_size, const void *data, size_t data_size);

/* Or only its header has, and the data can go straight to its final place: receive `data_size`
 * bytes at `*target`, then complete `*op`. On a failure, discard the data; the base has dealt with
 * the error. */
FARO_API faro_status_t faro_comm_land(faro_comm_base_t *base, int source, const void *header,
                                      size_t header_size, size_t data_size, void **target,
                                      faro_comm_op_t **op);

/* The registration of the memory that a packet's data leaves from or lands in, or NULL if it has
 * none, or if components are stacked. `op` is from `send` or faro_comm_land. Since 1.1. */
FARO_API void *faro_comm_op_registration(const faro_comm_op_t *op);

/* Ends an operation. Describe a failure first, with faro_fail; its peer then counts as lost. */
FARO_API void faro_comm_complete(faro_comm_op_t *op, faro_status_t status);

/* The base fails all that it has queued for the peer or awaits from it, and tells the layers above.
 * The component still completes each operation that it holds, as soon as the bytes are safe to
 * reuse. Further reports for the same peer are ignored. A peer that has finalized, though not in
 * order, takes nothing more: if the transport would wait for it, have its `finalize` say so. */
FARO_API void faro_comm_peer_lost(faro_comm_base_t *base, int peer, const char *reason);

/* Ends a sleep. From any thread, at any time between init and the return of finalize. */
FARO_API void faro_comm_wake(faro_comm_base_t *base);

/* Writes the size - 1 peers of `rank` in that rank's own pseudo-random order. Connect in it. */
FARO_API void faro_comm_peer_order(int rank, int size, int *peers);

/* Collective, for `init`: puts this rank's address under `key`, and fences. A rank whose start has
 * failed calls it too, with that `status`, which it gets back. Its peers then learn the reason from
 * faro_comm_find_address, and do not wait for it. An address that was found is valid until the
 * bootstrap's next `get`. Since 1.1. */
FARO_API faro_status_t faro_comm_publish_address(faro_bootstrap_t *bootstrap, const char *key,
                                                 faro_status_t status, const void *address,
                                                 size_t size);
FARO_API faro_status_t faro_comm_find_address(faro_bootstrap_t *bootstrap, int peer,
                                              const char *key, const void **address, size_t *size);

/* Whether two ranks exchange the steps of collectives. A rank has about log2(size) such neighbours,
 * and they link the whole job. A component that connects on first use connects these in `init`, so
 * that some rank notices every death. Since 1.1. */
FARO_API bool faro_comm_is_neighbour(int rank, int size, int peer);

/* The program's `adopt` pointer if its kind is `kind`, or NULL. Valid in open, query and init. */
FARO_API const void *faro_comm_adopted(const faro_plugin_t *plugin, const char *kind);

/* Whether the program insists on what it offers for adoption. If not, it would be as content with
 * a component that ignores it. */
FARO_API bool faro_comm_must_adopt(const faro_plugin_t *plugin);

/*
 * Stacking. A component may stand in front of another, to watch or change what it sends. It sets
 * `adopts` to FARO_ADOPT_AS_NEXT, and its `init` calls the next component's with the same `base`
 * and `info`. Packets then arrive at the base directly; the slots are the front one's to pass on.
 * So are those of `info->datatype_ops`, which get the front one's `module`: replace or clear it.
 */
#define FARO_ADOPT_AS_NEXT "*"

/* The component that would have been selected but for `plugin`, and its table, in which `arm`,
 * `is_busy`, `abort` and `halt` are never empty. `ops->struct_size` must be set. Valid in init. */
FARO_API faro_status_t faro_comm_next(faro_plugin_t *plugin, faro_plugin_t **next,
                                      faro_comm_ops_t *ops);

/* Whether faro_comm_peer_lost has been called for `peer`. Give the next one nothing more for it. */
FARO_API bool faro_comm_is_unreachable(const faro_comm_base_t *base, int peer);

/* An operation of the component's own, for a packet that it gives to the next one. `done` runs
 * inside progress, after faro_comm_complete, and may call the next component's slots. */
typedef void (*faro_comm_op_fn)(void *arg, faro_status_t status);
FARO_API faro_status_t faro_comm_op_create(faro_comm_base_t *base, int peer, faro_comm_op_fn done,
                                           void *arg, faro_comm_op_t **op);

/* What is adopted under the kind FARO_ADOPT_THREADS: a job whose ranks are threads. Its ranks are
 * initialised one after another on one thread, from rank 0, so `init` must not wait for a peer.
 * A job of several is refused unless the component has FARO_COMM_CAP_ONE_PROCESS, and `threads`
 * lets another thread than that one enter. */
#define FARO_ADOPT_THREADS "threads"
typedef struct faro_adopt_threads {
    size_t struct_size;
    int rank;
    int size;
    /* One pointer that all ranks' `init` see, NULL at first. */
    void **shared;
} faro_adopt_threads_t;

FARO_END_DECLS

#endif
