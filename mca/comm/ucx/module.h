/*
 * comm/ucx: one engine on a UCP worker, and what its files share.
 *
 * UCX runs callbacks wherever its worker is driven, which on an adopted worker is any thread of the
 * program. The base may be called only from our own progress slot. So a callback touches nothing
 * but the fields marked "any thread", unless it finds itself inside that slot.
 */
#ifndef FARO_COMM_UCX_MODULE_H
#define FARO_COMM_UCX_MODULE_H

#include "mailbox.h"

#include <faro/adopt_ucx.h>
#include <faro/comm_plugin.h>

typedef struct faro_ucx faro_ucx_t;
typedef struct faro_ucx_key faro_ucx_key_t;
typedef struct faro_ucx_request faro_ucx_request_t;

typedef enum faro_ucx_rma_mode {
    FARO_UCX_RMA_AUTO,
    FARO_UCX_RMA_ALWAYS,
    FARO_UCX_RMA_NEVER
} faro_ucx_rma_mode_t;

typedef struct faro_ucx_config {
    bool survive;
    bool single_copy;
    int rma; /* faro_ucx_rma_mode_t */
    size_t eager_size;
    size_t key_cache_size;
    int64_t max_in_flight;
    int64_t am_id;
    faro_device_memory_t device_memory;
} faro_ucx_config_t;

/* What a transport is like. */
typedef enum faro_ucx_trait {
    FARO_UCX_SOCKETS = 1 << 0,
    FARO_UCX_RDMA = 1 << 1, /* its adapter moves data with no call from either side */
    FARO_UCX_PINS = 1 << 2, /* UCX registers the memory that it sends from, for writing */
    FARO_UCX_NO_EVENTS = 1 << 3,
    FARO_UCX_MAYBE_NO_EVENTS = 1 << 4
} faro_ucx_trait_t;

typedef struct faro_ucx_peer {
    faro_ucx_t *ucx;
    void *address; /* its worker's, until it is connected */
    ucp_ep_h ep;   /* or NULL */
    uint16_t am_id;
    bool is_open; /* connected, and not lost */
    bool is_lost;
    unsigned traits; /* faro_ucx_trait_t bits of the endpoint's transports */
    int64_t in_flight;
    atomic_int failure; /* any thread: a ucs_status_t */
} faro_ucx_peer_t;

static inline bool faro_ucx_has(const faro_ucx_peer_t *peer, faro_ucx_trait_t trait)
{
    return (peer->traits & trait) != 0;
}

enum { FARO_UCX_TRANSPORTS_SIZE = 128 };

struct faro_ucx {
    faro_plugin_t *plugin;
    faro_comm_base_t *base;
    faro_ucx_config_t config;
    faro_bootstrap_t *bootstrap;
    int rank;
    int size;
    faro_ucx_peer_t *peers;
    char transports[FARO_UCX_TRANSPORTS_SIZE];
    bool has_rdma; /* to some peer */

    ucp_context_h context;
    ucp_worker_h worker;
    ucp_datatype_t copier;
    uint64_t features;
    bool is_adopted;
    bool has_handler;
    bool is_halted;
    uint32_t disconnect_prefix; /* it must last as long as the worker */
    faro_ucx_t *next_adopter;
    int event_fd; /* or -1 */

    bool is_delivering;
    bool may_be_asleep;  /* armed, and not woken by us since */
    bool has_progressed; /* since the last attempt to arm */

    faro_ucx_request_t *spare_requests;
    faro_ucx_request_t *active_requests;
    size_t num_landing;
    size_t num_copied_sends;

    faro_ucx_key_t *idle_keys;
    uint64_t next_serial;
    size_t num_registrations; /* the base never ends one that an adapter may still use */

    /* Any thread. */
    faro_ucx_mailbox_t ended_requests;
    faro_ucx_mailbox_t arrivals;
    atomic_bool has_failures;
    atomic_bool is_closing; /* in good order, so no packet is on its way */
    /* One that has disconnected, or has spoken since the closing began; or NULL. */
    _Atomic(const faro_ucx_peer_t *) failed_peer;
};

#define FARO_UCX_RARELY(condition) __builtin_expect(!!(condition), 0)

#define faro_ucx_fail(code, call)                                                                  \
    faro_fail((code) == UCS_ERR_NO_MEMORY ? FARO_ERR_NO_MEMORY : FARO_ERR_TRANSPORT,               \
              "%s failed: %s", call, ucs_status_string(code))

/* module.c */
faro_status_t faro_ucx_init(faro_plugin_t *plugin, faro_comm_base_t *base, faro_comm_info_t *info,
                            void **module);
faro_status_t faro_ucx_finalize(void *module, bool orderly);
bool faro_ucx_halt(void *module);
void faro_ucx_abort(void *module, int exit_code, const char *reason);

/* worker.c: makes or adopts the worker, and fills in what it can do. Closing undoes a failed open.
 */
faro_status_t faro_ucx_worker_open(faro_ucx_t *ucx, faro_comm_info_t *info);
void faro_ucx_worker_close(faro_ucx_t *ucx);

/* configure.c: adjusts the user's configuration of a context of our own. */
faro_status_t faro_ucx_configure(const faro_ucx_t *ucx, ucp_config_t *config);

/* endpoints.c. Connecting is collective, so that a failure of this rank's own, given as `status`
 * and then returned, reaches the others too. */
faro_status_t faro_ucx_connect(faro_ucx_t *ucx, faro_status_t status);
faro_status_t faro_ucx_disconnect(faro_ucx_t *ucx);
/* Connects to a peer on its first use. Fails as the slot `send` does. */
faro_status_t faro_ucx_open(faro_ucx_peer_t *peer);
/* Closes one endpoint without waiting for its peer. */
void faro_ucx_hang_up(faro_ucx_t *ucx, faro_ucx_peer_t *peer);

/* probe.c */
bool faro_ucx_is_writable(const void *bytes, size_t size);
/* Describes the failure of something that opens descriptors. `advice` ends the message, unless they
 * have run out. */
faro_status_t faro_ucx_fail_to_open(ucs_status_t code, const char *what, const char *advice);

/* transports.c: these record which transports a new context has, and which a new endpoint uses. */
faro_status_t faro_ucx_survey_context(faro_ucx_t *ucx);
faro_status_t faro_ucx_survey_endpoint(faro_ucx_t *ucx, faro_ucx_peer_t *peer);
/* `list` is names with commas between them. */
bool faro_ucx_list_has(const char *list, const char *name);

/* copier.c: a datatype for sends, whose element is one of these. It must outlive the send. */
typedef struct faro_ucx_bytes {
    const void *start;
    size_t size;
} faro_ucx_bytes_t;
faro_status_t faro_ucx_copier_create(ucp_datatype_t *copier);

/* packets.c */
faro_status_t faro_ucx_send(void *module, const faro_packet_t *packet, faro_comm_op_t *op);
/* Tells a peer that this rank touches nothing more of what is under way between them. UCX would not
 * tell it, over shared memory, while this process lives. */
void faro_ucx_send_disconnect(faro_ucx_t *ucx, const faro_ucx_peer_t *peer);
bool faro_ucx_is_busy(void *module);
ucs_status_t faro_ucx_on_message(void *module, const void *header, size_t header_size, void *data,
                                 size_t data_size, const ucp_am_recv_param_t *param);
unsigned faro_ucx_deliver_arrivals(faro_ucx_t *ucx);
void faro_ucx_drop_arrivals(faro_ucx_t *ucx);

/* progress.c */
unsigned faro_ucx_progress(void *module);
faro_status_t faro_ucx_arm(void *module, int *fd);

/* One load, where a plugin's default model costs a call for each use. */
#define FARO_UCX_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))
extern FARO_UCX_THREAD_LOCAL const faro_ucx_t *faro_ucx_progressing;

/* Whether this thread is in the progress slot of `ucx`. */
static inline bool faro_ucx_is_progressing(const faro_ucx_t *ucx)
{
    return faro_ucx_progressing == ucx;
}

/* From any thread: the next progress looks for lost peers. */
void faro_ucx_alert(void *module);
/* From a slot that has left work for progress: a sleep that was armed before would not see it. */
void faro_ucx_rouse(faro_ucx_t *ucx);
/* From any thread: the next progress reports the peer as lost. */
void faro_ucx_peer_failed(faro_ucx_peer_t *peer, ucs_status_t code);

/* rma.c */
bool faro_ucx_may_use_rma(const faro_ucx_t *ucx);
faro_status_t faro_ucx_mem_register(void *module, void *address, size_t size,
                                    faro_memory_kind_t kind, void **registration);
faro_status_t faro_ucx_mem_allocate(void *module, size_t size, void **address, void **registration);
void faro_ucx_mem_unregister(void *module, void *handle);
faro_status_t faro_ucx_mem_pack(void *module, void *handle, void *key, size_t *key_size);
faro_status_t faro_ucx_mem_unpack(void *module, int peer, const void *key, size_t key_size,
                                  void **remote_key);
/* Adds to `param` the registration of an operation's local memory, which may be NULL. */
void faro_ucx_use_registration(const faro_ucx_peer_t *peer, const void *registration,
                               ucp_request_param_t *param);
/* Drops one user of a key: the base, or a request. */
void faro_ucx_remote_release(void *module, void *remote_key);
faro_status_t faro_ucx_get(void *module, const faro_rma_t *rma, faro_comm_op_t *op);
faro_status_t faro_ucx_put(void *module, const faro_rma_t *rma, faro_comm_op_t *op);
void faro_ucx_drop_idle_keys(faro_ucx_t *ucx);

#endif
