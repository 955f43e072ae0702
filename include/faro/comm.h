/*
 * The communication engine: one table of callbacks, whatever the transport.
 *
 * Every slot is filled, takes the engine first, and may be called from any thread. Only `wait`
 * blocks. A call that returns a failure has started nothing. Every accepted operation completes
 * exactly once, with a status. No order is promised, not even between two ranks.
 *
 * Callbacks run inside progress, one at a time and never nested, with the engine's lock held. They
 * may call any slot but `wait`, and must not block on a thread that may be calling the engine.
 *
 * To write a transport, see <faro/comm_plugin.h>.
 */
#ifndef FARO_COMM_H
#define FARO_COMM_H

#include <faro/buffer.h>
#include <faro/datatype.h>

FARO_BEGIN_DECLS

typedef struct comm_engine comm_engine_t;
/* Registered memory of this rank, and a peer's as unpacked here. */
typedef struct faro_region faro_region_t;
typedef struct faro_remote faro_remote_t;

typedef uint32_t faro_tag_t;

enum {
    /* Tags from 0 up to this are the program's. */
    FARO_COMM_NUM_TAGS = 1024,
    /* The longest header of an active message, and the longest notice. */
    FARO_COMM_MAX_HEADER = 256,
    /* The longest packed region handle. */
    FARO_COMM_MAX_HANDLE = 1024
};

/* Which threads may enter the library beneath the engine. Calls from the others are queued for one
 * that may. There is a progress thread only at FARO_THREADS_ANY. */
typedef enum faro_threads {
    FARO_THREADS_ANY = 0,
    /* Any thread, but only in calls that the program keeps apart from its own use of that library:
     * all on the thread that made the context, and on others the engine's slots, faro_progress and
     * the calls that wait. */
    FARO_THREADS_SERIALIZED = 1,
    /* Only the thread that made the context. */
    FARO_THREADS_FUNNELED = 2
} faro_threads_t;

typedef enum faro_comm_capability {
    /* A get or put on memory from mem_allocate needs no progress at its target. */
    FARO_COMM_CAP_ONE_SIDED = 1 << 0,
    /* Regions may be device memory. */
    FARO_COMM_CAP_DEVICE_MEMORY = 1 << 1,
    /* The loss of a peer is reported, and the others go on. */
    FARO_COMM_CAP_SURVIVES = 1 << 2,
    /* All ranks are threads of this process. */
    FARO_COMM_CAP_ONE_PROCESS = 1 << 3
} faro_comm_capability_t;

/* This and the engine's tables are the library's, which may append fields. */
typedef struct faro_comm_attributes {
    size_t struct_size;
    const char *component;  /* "comm/ucx" */
    const char *transports; /* in the component's own words; may be empty */
    uint64_t capabilities;  /* faro_comm_capability_t bits */
    faro_threads_t threads;
    /* Sizes beyond these are allowed: they are split. */
    size_t max_message_size;
    size_t max_transfer_size;
    /* Up to this size an active message is cheaper than a get. */
    size_t eager_size;
    /* The longest handle that this engine packs: at most FARO_COMM_MAX_HANDLE. */
    size_t max_handle_size;
} faro_comm_attributes_t;

/* What is done with registered memory. */
typedef enum faro_access {
    FARO_ACCESS_LOCAL_READ = 1 << 0,   /* it is the source of this rank's puts and packets */
    FARO_ACCESS_LOCAL_WRITE = 1 << 1,  /* it is the target of this rank's gets */
    FARO_ACCESS_REMOTE_READ = 1 << 2,  /* peers get from it */
    FARO_ACCESS_REMOTE_WRITE = 1 << 3, /* peers put to it */
    FARO_ACCESS_ALL = (1 << 4) - 1
} faro_access_t;

/* An active message. Its bytes are 8-byte aligned, and valid until the handler returns. The
 * library makes it, and may append fields. */
typedef struct faro_am {
    int source;
    faro_tag_t tag;
    const void *header;
    size_t header_size;
    const void *data;
    size_t data_size;
} faro_am_t;

typedef void (*faro_am_fn)(comm_engine_t *engine, const faro_am_t *message, void *arg);
typedef void (*faro_done_fn)(comm_engine_t *engine, faro_status_t status, void *arg);
typedef void (*faro_lost_fn)(comm_engine_t *engine, int peer, const char *reason, void *arg);

/* A get or a put. Offsets and the size count a region's bytes in packed order, so the two sides'
 * layouts may differ. The struct and the notice are copied. Start from FARO_STRUCT_INIT: fields
 * beyond `struct_size` count as zero. */
typedef struct faro_transfer {
    size_t struct_size;
    faro_region_t *local;
    size_t local_offset;
    faro_remote_t *remote;
    size_t remote_offset;
    size_t size;

    /* The local completion, or NULL: a get's data is here, a put's data is at the target. */
    faro_done_fn done;
    void *arg;

    /* If `notify`, the target gets an active message on `notice_tag`, with `notice` as its header,
     * once a put's data is there or a get has read all that it needs. */
    bool notify;
    faro_tag_t notice_tag;
    const void *notice;
    size_t notice_size;
} faro_transfer_t;

typedef enum faro_reduce_op {
    FARO_REDUCE_SUM = 0,
    FARO_REDUCE_MIN = 1,
    FARO_REDUCE_MAX = 2,
    /* Elements are faro_int64_loc_t or faro_double_loc_t. Ties go to the lowest location. */
    FARO_REDUCE_MINLOC = 3,
    FARO_REDUCE_MAXLOC = 4,
    /* Integers only. */
    FARO_REDUCE_BAND = 5,
    FARO_REDUCE_BOR = 6,
    FARO_REDUCE_BXOR = 7
} faro_reduce_op_t;

typedef struct faro_int64_loc {
    int64_t value;
    int64_t location;
} faro_int64_loc_t;

typedef struct faro_double_loc {
    double value;
    int64_t location;
} faro_double_loc_t;

/* The result of an allgather: rank r gave bytes offsets[r] up to offsets[r + 1] of `data`. Free it
 * with faro_gathered_free. The library makes it, and may append fields. */
typedef struct faro_gathered {
    const void *data;
    const size_t *offsets;
} faro_gathered_t;

struct comm_engine {
    size_t struct_size;

    /* Life. */
    int (*rank)(const comm_engine_t *engine);
    int (*size)(const comm_engine_t *engine);
    const faro_comm_attributes_t *(*attributes)(const comm_engine_t *engine);
    /* The size - 1 other ranks, in this rank's own pseudo-random order. Serve them in it, so that
     * no rank is hit by all the others at once. */
    const int *(*peers)(const comm_engine_t *engine);
    /* While disabled, messages for the program's tags are held. An engine starts enabled. */
    faro_status_t (*enable)(comm_engine_t *engine);
    faro_status_t (*disable)(comm_engine_t *engine);
    /* Collective. Returns, running progress meanwhile, once every operation of every rank has
     * completed; new ones are then refused. faro_finalize calls it, and a second call does nothing.
     * A collective that a finalizing rank never joined fails on the others. */
    faro_status_t (*finalize)(comm_engine_t *engine);
    /* `lost` runs once for each peer that is, or has been, lost. */
    faro_status_t (*watch_peers)(comm_engine_t *engine, faro_lost_fn lost, void *arg);

    /* Active messages. One for a tag that is not registered is held until it is. */
    faro_status_t (*tag_register)(comm_engine_t *engine, faro_tag_t tag, faro_am_fn handler,
                                  void *arg);
    faro_status_t (*tag_unregister)(comm_engine_t *engine, faro_tag_t tag);
    /* To any rank, this one too. The header is copied. The data, of any size, is the engine's until
     * `done` runs; with no `done` it is copied. */
    faro_status_t (*send)(comm_engine_t *engine, int peer, faro_tag_t tag, const void *header,
                          size_t header_size, const void *data, size_t data_size, faro_done_fn done,
                          void *arg);
    /* False while a send to `peer` would only join a queue. */
    bool (*can_send)(comm_engine_t *engine, int peer);

    /* Progress. Returns how many callbacks ran: 0 inside a callback, or while another thread is
     * at it. */
    unsigned (*progress)(comm_engine_t *engine);
    /* Sleeps, holding no lock, until progress may find something or `wake` is called (FARO_OK,
     * perhaps early), or until FARO_ERR_TIMEOUT. A wake with no waiter ends the next wait. */
    faro_status_t (*wait)(comm_engine_t *engine, int64_t timeout_ms);
    void (*wake)(comm_engine_t *engine);

    /* Memory. A region stays registered while a peer may use it. Regions may overlap, and may be
     * unregistered in their own completion. */
    /* Registered memory of the sort that this transport reaches fastest; unregistering frees it. */
    faro_status_t (*mem_allocate)(comm_engine_t *engine, size_t size, faro_region_t **region);
    faro_status_t (*mem_register)(comm_engine_t *engine, void *address, size_t size,
                                  faro_memory_kind_t kind, faro_region_t **region);
    /* `count` elements of `type` in host memory. The type may be freed afterwards. */
    faro_status_t (*mem_register_typed)(comm_engine_t *engine, void *address, size_t count,
                                        faro_datatype_t *type, faro_region_t **region);
    faro_status_t (*mem_unregister)(comm_engine_t *engine, faro_region_t *region);
    /* Any output may be NULL. `size` is the packed size. A region that was registered by size is
     * that many elements of FARO_BYTE. */
    faro_status_t (*mem_query)(comm_engine_t *engine, const faro_region_t *region, void **address,
                               size_t *size, size_t *count, faro_datatype_t **type);
    /* Writes a handle of at most `max_handle_size` bytes, to be sent to any peer. With a NULL
     * `handle` and no capacity it only gives the size. */
    faro_status_t (*mem_pack)(comm_engine_t *engine, const faro_region_t *region, size_t capacity,
                              void *handle, size_t *handle_size);
    faro_status_t (*mem_unpack)(comm_engine_t *engine, int peer, const void *handle,
                                size_t handle_size, faro_remote_t **remote);
    size_t (*remote_size)(comm_engine_t *engine, const faro_remote_t *remote);
    /* Transfers that were started on it still complete. */
    void (*remote_release)(comm_engine_t *engine, faro_remote_t *remote);

    /* Either may need the target's progress. */
    faro_status_t (*get)(comm_engine_t *engine, const faro_transfer_t *transfer);
    faro_status_t (*put)(comm_engine_t *engine, const faro_transfer_t *transfer);

    /* Collectives, in logarithmic steps. Every rank starts them in the same order, and several may
     * be under way. Inputs are copied; outputs are the engine's until `done` runs.
     * <faro/collective.h> has forms that block. */
    faro_status_t (*barrier)(comm_engine_t *engine, faro_done_fn done, void *arg);
    /* Every rank gets the same bits. `input` may be `output`. */
    faro_status_t (*allreduce)(comm_engine_t *engine, const void *input, void *output, size_t count,
                               faro_scalar_t scalar, faro_reduce_op_t op, faro_done_fn done,
                               void *arg);
    /* Each rank gives any number of bytes. */
    faro_status_t (*allgather)(comm_engine_t *engine, const void *input, size_t size,
                               faro_gathered_t **output, faro_done_fn done, void *arg);
    /* Ends the job. Returns only if the transport cannot; faro_abort then exits. */
    void (*abort)(comm_engine_t *engine, int exit_code, const char *reason);

    /* Datatypes. */
    const faro_datatype_table_t *datatypes;

    /* Counters. The packets that the component has taken from this rank so far: every piece of a
     * message, and those of shuffles and collectives too. Sends to self make none. */
    uint64_t (*packets_sent)(comm_engine_t *engine);

    /* Completes once every earlier send, get and put of this rank has, those with no callback too,
     * and the transport holds back no message. Peers then get those messages even if this rank
     * stops calling progress. It fails if any peer is lost. <faro/collective.h> has a form that
     * blocks. */
    faro_status_t (*flush)(comm_engine_t *engine, faro_done_fn done, void *arg);
};

FARO_API void faro_gathered_free(faro_gathered_t *gathered);

FARO_END_DECLS

#endif
