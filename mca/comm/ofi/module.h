/*
 * comm/ofi: one engine on a reliable, connectionless endpoint of libfabric, and what its files
 * share.
 *
 *     a packet       copied to a registered buffer -> fi_sendmsg -> a posted buffer -> the base
 *     get and put    fi_readmsg and fi_writemsg, between the base's registrations
 */
#ifndef FARO_COMM_OFI_MODULE_H
#define FARO_COMM_OFI_MODULE_H

#include <faro/comm_plugin.h>

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <stdatomic.h>
#include <sys/queue.h>

typedef struct faro_ofi_config {
    const char *provider;
    const char *domain;
    size_t packet_size;
    int64_t receive_buffers;
    int64_t max_in_flight;
} faro_ofi_config_t;

/* The functions that libfabric exports. All others are inline, and call through its objects. */
typedef struct faro_ofi_library {
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_fabric) *fabric;
    __typeof__(fi_strerror) *strerror;
} faro_ofi_library_t;

typedef struct faro_ofi_request faro_ofi_request_t;
LIST_HEAD(faro_ofi_requests, faro_ofi_request);

typedef struct faro_ofi_peer {
    fi_addr_t address;
    struct faro_ofi_requests requests; /* under way */
    int64_t in_flight;
    int error;     /* the first that an operation with it had, or 0 */
    bool is_known; /* a packet has come from it, or gone to it */
    bool is_lost;
} faro_ofi_peer_t;

typedef struct faro_ofi {
    faro_plugin_t *plugin;
    faro_comm_base_t *base;
    faro_ofi_config_t config;
    faro_bootstrap_t *bootstrap;
    int rank;
    int size;
    faro_ofi_peer_t *peers;
    /* One that has disconnected, or has spoken since the closing began; or NULL. */
    const faro_ofi_peer_t *failed_peer;

    faro_ofi_library_t library;
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *av;
    struct fid_cq *cq;
    struct fid_ep *ep; /* NULL once it has stopped */
    int wait_fd;       /* or -1 */
    uint64_t next_key;

    struct faro_ofi_slab *slabs;
    struct faro_ofi_requests spare;
    struct faro_ofi_requests unposted; /* receives */
    /* Requests with peers that are not lost, and how many of them are sends with no `op`. */
    size_t in_flight;
    size_t num_copied_sends;
    /* Transfers with lost peers, and when they count as stopped. */
    struct faro_ofi_requests orphans;
    int64_t orphans_deadline_ms;

    atomic_bool has_failures; /* any thread */
    bool is_exposed;          /* it has halted while a peer could still reach its memory */
} faro_ofi_t;

/* It comes before a packet's header. With a `header_size` of 0 the sender disconnects. */
typedef struct faro_ofi_prefix {
    uint32_t source;
    uint32_t header_size;
} faro_ofi_prefix_t;

/* The key of a registration, as a peer gets it. */
typedef struct faro_ofi_key {
    uint64_t key;
    uint64_t origin; /* the virtual address that the provider calls 0 */
} faro_ofi_key_t;

/* module.c */
faro_status_t faro_ofi_init(faro_plugin_t *plugin, faro_comm_base_t *base, faro_comm_info_t *info,
                            void **module);
faro_status_t faro_ofi_finalize(void *module, bool orderly);
bool faro_ofi_halt(void *module);
void faro_ofi_abort(void *module, int exit_code, const char *reason);

/* library.c */
faro_status_t faro_ofi_library_open(faro_ofi_library_t *library);
/* Describes what a libfabric call has returned, which is negative. */
faro_status_t faro_ofi_fail(const faro_ofi_t *ofi, ssize_t code, const char *call);

/* endpoint.c. Closing undoes a failed open too, and needs every registration to have ended. */
faro_status_t faro_ofi_endpoint_open(faro_ofi_t *ofi);
void faro_ofi_endpoint_stop(faro_ofi_t *ofi);
void faro_ofi_endpoint_close(faro_ofi_t *ofi);
/* Whether the core provider has this name, whatever is layered on it. */
bool faro_ofi_is_provider(const struct fi_info *info, const char *name);
/* `object` may be NULL. */
void faro_ofi_close(const faro_ofi_t *ofi, void *object);

/* peers.c. Connecting is collective, so that a failure of this rank's own, given as `status` and
 * then returned, reaches the others too. */
faro_status_t faro_ofi_connect(faro_ofi_t *ofi, faro_status_t status);
/* The next progress reports the peer as lost. `error` is positive. */
void faro_ofi_peer_failed(faro_ofi_t *ofi, int rank, int error);
/* From any thread: the next progress looks for lost peers. */
void faro_ofi_alert(void *module);
void faro_ofi_report_losses(faro_ofi_t *ofi);
/* Ends the transfers with lost peers that the provider has not ended in time. */
unsigned faro_ofi_expire_orphans(faro_ofi_t *ofi);

/* packets.c */
faro_status_t faro_ofi_send(void *module, const faro_packet_t *packet, faro_comm_op_t *op);
bool faro_ofi_is_busy(void *module);
/* Tells a peer that this rank takes nothing more from it. */
void faro_ofi_send_disconnect(faro_ofi_t *ofi, int rank);
faro_status_t faro_ofi_receives_create(faro_ofi_t *ofi);
void faro_ofi_receives_post(faro_ofi_t *ofi);
void faro_ofi_deliver(faro_ofi_t *ofi, const faro_ofi_request_t *receive, size_t size);
/* For a packet that comes while the engine closes. */
void faro_ofi_discard(faro_ofi_t *ofi, const faro_ofi_request_t *receive, size_t size);

/* progress.c */
unsigned faro_ofi_progress(void *module);
faro_status_t faro_ofi_arm(void *module, int *fd);
/* Progress at the end, which tells the base nothing. Sleeps for a moment if there was none. */
void faro_ofi_progress_quietly(faro_ofi_t *ofi);

/* rma.c */
faro_status_t faro_ofi_register(faro_ofi_t *ofi, void *address, size_t size, uint64_t access,
                                struct fid_mr **mr);
faro_status_t faro_ofi_mem_register(void *module, void *address, size_t size,
                                    faro_memory_kind_t kind, void **registration);
faro_status_t faro_ofi_mem_register_access(void *module, const faro_comm_memory_t *memory,
                                           void **registration);
void faro_ofi_mem_unregister(void *module, void *registration);
faro_status_t faro_ofi_mem_pack(void *module, void *registration, void *key, size_t *key_size);
faro_status_t faro_ofi_mem_unpack(void *module, int peer, const void *key, size_t key_size,
                                  void **remote_key);
void faro_ofi_remote_release(void *module, void *remote_key);
faro_status_t faro_ofi_get(void *module, const faro_rma_t *rma, faro_comm_op_t *op);
faro_status_t faro_ofi_put(void *module, const faro_rma_t *rma, faro_comm_op_t *op);

#endif
