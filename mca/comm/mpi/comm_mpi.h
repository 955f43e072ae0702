/* What the files of comm/mpi share. The protocol is drawn in packet.c. */
#ifndef FARO_COMM_MPI_H
#define FARO_COMM_MPI_H

#include <faro/adopt_mpi.h>
#include <faro/comm_plugin.h>

typedef struct faro_mpi_config {
    size_t eager_size;
    size_t max_packet_size;
    size_t shared_size;
    int64_t receives;
    int64_t max_sends;
    int64_t max_tag;
    int thread_level; /* an index in faro_mpi_thread_levels */
    faro_device_memory_t device_memory;
} faro_mpi_config_t;

enum {
    FARO_MPI_ENVELOPE_TAG = 0,
    /* Data has the tags from 1 up to this, far below the 32,767 that every MPI allows. */
    FARO_MPI_DATA_TAGS = 64
};

/* Receives for envelopes from any rank, kept posted. */
typedef struct faro_mpi_ring {
    /* From `head` on, and around, in the order of posting, which is the order of matching. */
    MPI_Request *requests;
    char **buffers;
    char *memory;
    int size;
    int head;
    bool head_is_taken;
    unsigned misses; /* polls in a row that found nothing */
} faro_mpi_ring_t;

typedef enum faro_mpi_role {
    FARO_MPI_SEND_ENVELOPE,
    FARO_MPI_SEND_DATA,
    FARO_MPI_RECEIVE_DATA,
    FARO_MPI_SEND_LAST /* to a peer that has gone */
} faro_mpi_role_t;

/* What is to be done when a request ends. */
typedef struct faro_mpi_pending {
    faro_mpi_role_t role;
    int peer;
    int tag;
    int error;          /* MPI's code */
    faro_comm_op_t *op; /* or NULL */
    void *buffer;       /* our own, or NULL: an envelope, or room for data that nobody wants */
} faro_mpi_pending_t;

/* Requests in flight: parallel arrays with no gaps, as MPI_Testsome takes them. */
typedef struct faro_mpi_requests {
    MPI_Request *handles;
    faro_mpi_pending_t *pending;
    int *indices;
    MPI_Status *statuses;
    int count;
    int capacity;
} faro_mpi_requests_t;

/* What becomes of a request that is given up. */
typedef enum faro_mpi_fate { FARO_MPI_ENDED, FARO_MPI_CANCELLED, FARO_MPI_GOES_ON } faro_mpi_fate_t;

/* A data tag, in a set of them. */
static inline uint64_t faro_mpi_tag_bit(int tag)
{
    return UINT64_C(1) << (tag - 1);
}

/* What is in flight with one peer. */
typedef struct faro_mpi_peer {
    uint64_t free_tags;
    int envelopes;

    /* For disconnect.c: the tags that have had an odd number of sends, and of receives. */
    uint64_t sent_parity;
    uint64_t received_parity;
    bool has_gone;
    uint64_t unmatched_tags; /* once it has gone */
} faro_mpi_peer_t;

typedef struct faro_mpi {
    const faro_plugin_t *plugin;
    faro_comm_base_t *base;
    MPI_Comm comm;
    int rank;
    int size;
    size_t eager_size;
    size_t envelope_size;
    int max_envelopes;
    bool yields; /* see yield.c */
    bool is_broken;
    bool keeps_bytes; /* MPI may still touch those of an operation that we have given up */

    faro_mpi_ring_t ring;
    faro_mpi_requests_t requests;
    faro_mpi_peer_t *peers;
    int envelopes; /* in flight to all peers */
    /* Envelope buffers that are not in use, each starting with a pointer to the next. */
    void *spares;
    int num_spares;

    bool may_share;
    size_t shared_room; /* what mem_allocate may still share */
    int num_shared;

    char library[64];
    char threads_hint[128];
} faro_mpi_t;

/* library.c: the MPI library, of which a process has one. */

/* Describes an MPI error code. */
faro_status_t faro_mpi_fail(int error, const char *call);

static inline faro_status_t faro_mpi_check(int error, const char *call)
{
    return error == MPI_SUCCESS ? FARO_OK : faro_mpi_fail(error, call);
}

/* Its name and version, such as "Open MPI v4.1.4". */
void faro_mpi_library_name(char *name, size_t size);
/* Whether it is the one that we were built for. No other MPI call is safe before this. */
faro_status_t faro_mpi_library_check(void);
/* Whether it can join the launcher's job or, once it is initialised, has. `launcher` may be NULL.
 */
faro_status_t faro_mpi_library_check_launcher(const faro_launcher_t *launcher, bool is_initialized);
/* Fails for a Slurm step in which Open MPI, as it is mostly built, would abort. */
faro_status_t faro_mpi_library_check_slurm(const faro_launcher_t *launcher);
bool faro_mpi_library_reads_devices(void);
bool faro_mpi_library_has_sessions(void);

/* lifetime.c */

/* "single" to "multiple", ending with NULL. */
extern const char *const faro_mpi_thread_levels[];

/* Fails once MPI is finalized. */
faro_status_t faro_mpi_library_state(bool *is_initialized);
/* Counts a user, and initialises MPI if nobody has and no communicator is adopted. */
faro_status_t faro_mpi_library_acquire(const faro_plugin_t *plugin, int thread_level);
/* The last user finalizes MPI, if Faro initialised it and `may_block`. */
faro_status_t faro_mpi_library_release(bool may_block);

/* yield.c */

/* Whether a test that finds nothing gives up the core. Only then may the other two be called, which
 * nest. */
bool faro_mpi_library_yields(void);
void faro_mpi_suspend_yielding(void);
void faro_mpi_resume_yielding(void);

/* join.c: the steps of init that are collective. */

/* Makes mpi->comm, and learns the rank and the size. `adopted` and `launcher` may be NULL. */
faro_status_t faro_mpi_join(faro_mpi_t *mpi, const faro_adopt_mpi_t *adopted,
                            const faro_launcher_t *launcher);
/* Lowers `config` to what every rank can receive. */
faro_status_t faro_mpi_agree_on_config(const faro_mpi_t *mpi, faro_mpi_config_t *config);
/* Returns `status` if that is a failure, and otherwise fails if another rank's is. */
faro_status_t faro_mpi_agree_on_status(const faro_mpi_t *mpi, faro_status_t status);

/* module.c */

extern const faro_comm_ops_t faro_mpi_ops;

/* packet.c */

faro_status_t faro_mpi_packets_open(faro_mpi_t *mpi, const faro_mpi_config_t *config, int max_tag);
faro_status_t faro_mpi_packets_close(faro_mpi_t *mpi, bool orderly);
faro_status_t faro_mpi_send(faro_mpi_t *mpi, const faro_packet_t *packet, faro_comm_op_t *op);
unsigned faro_mpi_progress(faro_mpi_t *mpi);
bool faro_mpi_is_busy(void *module);
/* The packet's header, and its data unless that has a tag. Room for a request must be reserved. */
faro_status_t faro_mpi_send_envelope(faro_mpi_t *mpi, const faro_packet_t *packet, int data_tag,
                                     faro_comm_op_t *op);

/* disconnect.c */

bool faro_mpi_halt(void *module);
/* After the halt, and once the ring is closed. A disconnect notice is an envelope with no header.
 */
void faro_mpi_send_disconnects(faro_mpi_t *mpi);
void faro_mpi_receive_disconnect(faro_mpi_t *mpi, int rank, const void *parity);
/* Once the last message to `rank` has left: marks the sends that it will never receive. */
void faro_mpi_give_up_unmatched(faro_mpi_t *mpi, int rank);

/* ring.c. Closing is for a ring that failed to open, too. */

faro_status_t faro_mpi_ring_open(faro_mpi_ring_t *ring, MPI_Comm comm, int size,
                                 size_t buffer_size);
faro_status_t faro_mpi_ring_close(faro_mpi_ring_t *ring, bool orderly);
/* FARO_ERR_AGAIN if none has come. The envelope is valid until the next call. */
faro_status_t faro_mpi_ring_take(faro_mpi_ring_t *ring, const char **envelope, int *source);

/* requests.c */

/* Makes room to add `count` more. */
faro_status_t faro_mpi_requests_reserve(faro_mpi_requests_t *requests, int count);
/* Marks the requests that have ended, and gives their number. */
faro_status_t faro_mpi_requests_test(faro_mpi_requests_t *requests, int *ended);
/* Removes the next marked one from `*cursor` on. Requests may be added between calls. */
bool faro_mpi_requests_take(faro_mpi_requests_t *requests, int *cursor,
                            faro_mpi_pending_t *pending);
/* Marks one as failed, without waiting for its peer. Only a receive can be cancelled. */
faro_mpi_fate_t faro_mpi_requests_give_up(faro_mpi_requests_t *requests, int index);
/* Waits for those that are left, which must need nothing more of a peer's program. */
faro_status_t faro_mpi_requests_close(faro_mpi_requests_t *requests);

/* The next request is started in this handle, and then counted by faro_mpi_requests_add. */
static inline MPI_Request *faro_mpi_requests_next(faro_mpi_requests_t *requests)
{
    return &requests->handles[requests->count];
}

static inline void faro_mpi_requests_add(faro_mpi_requests_t *requests, faro_mpi_pending_t pending)
{
    requests->pending[requests->count++] = pending;
}

/* shared.c: the one-sided slots. */

faro_status_t faro_mpi_mem_allocate(void *module, size_t size, void **address, void **registration);
faro_status_t faro_mpi_mem_register(void *module, void *address, size_t size,
                                    faro_memory_kind_t kind, void **registration);
void faro_mpi_mem_unregister(void *module, void *registration);
faro_status_t faro_mpi_mem_pack(void *module, void *registration, void *key, size_t *key_size);
faro_status_t faro_mpi_mem_unpack(void *module, int peer, const void *key, size_t key_size,
                                  void **remote_key);
void faro_mpi_remote_release(void *module, void *remote_key);
faro_status_t faro_mpi_get(void *module, const faro_rma_t *rma, faro_comm_op_t *op);
faro_status_t faro_mpi_put(void *module, const faro_rma_t *rma, faro_comm_op_t *op);

#endif
