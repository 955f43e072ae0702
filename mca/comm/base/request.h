/*
 * Requests. One stands for a send, a transfer, an answer to a peer's transfer, or just a callback
 * that is owed. It is cut into packets, each an operation of the component.
 *
 *     create -> start -> its peer's queue -> operations complete, the answer arrives
 *                                         -> the ready list -> `finish`, inside progress
 */
#ifndef FARO_MCA_COMM_REQUEST_H
#define FARO_MCA_COMM_REQUEST_H

#include "mca/comm/base/engine.h"

/* The most that is gathered or scattered for one packet. */
#define FARO_STAGING_SIZE (256 * FARO_KIB)

typedef struct faro_request faro_request_t;
typedef struct faro_arrival faro_arrival_t;

struct faro_request {
    faro_entry_t entry; /* on its peer's queue or the ready list */
    faro_comm_base_t *base;
    int peer;

    /* Hands the next piece to the component, and returns as its `send` does. */
    faro_status_t (*issue)(faro_request_t *request);
    /* Ends with faro_request_finish, or starts the request anew. */
    void (*finish)(faro_request_t *request);

    faro_wire_t wire; /* of the first piece */
    const char *data; /* what is sent, unless there is a region */
    void *copy;       /* freed with the request */
    faro_region_t *region;
    size_t region_offset;
    faro_remote_t *remote;
    size_t size; /* of what is sent */
    size_t issued;
    size_t missing;           /* bytes that the peer has yet to send or acknowledge */
    faro_comm_op_t *prepared; /* the next piece, which the component did not take */

    uint64_t number;        /* of a send or a transfer that flushes wait for, or else 0 */
    uint64_t flushes_up_to; /* a flush waits for the `missing` requests up to this number */

    unsigned in_flight; /* operations */
    bool sending;       /* pieces are left */
    bool awaiting;      /* the peer's answer is not complete */
    bool ready;
    bool tracked; /* the end must mean that the bytes have left */

    /* At the end, unless it failed, this message is handled here as if the peer had sent it. */
    bool delivers;
    faro_am_t delivery;

    faro_status_t status;
    char *message; /* of the failure, if there was memory for it */
    comm_engine_t *engine;
    faro_done_fn done;
    void *arg;

    uint64_t header[FARO_COMM_MAX_HEADER / sizeof(uint64_t)]; /* last: it is not cleared */
};

struct faro_comm_op {
    faro_entry_t entry; /* on the completed list */
    faro_comm_base_t *base;
    int peer;
    faro_status_t status;
    /* Runs inside progress, before the operation is freed. */
    void (*finish)(faro_comm_op_t *op);

    faro_request_t *request;
    faro_arrival_t *arrival;
    faro_comm_op_fn done; /* of a stacked component's own operation */
    void *arg;

    void *target; /* where arriving data goes */
    void *staging;
    size_t offset;
    size_t size;

    size_t header_size;
    faro_wire_bytes_t header; /* last: it is not cleared */
};

void faro_requests_init(faro_comm_work_t *work);

/* These two describe their failure, which is NULL. */
faro_comm_op_t *faro_op_create(faro_comm_base_t *base, int peer, void (*finish)(faro_comm_op_t *));
faro_request_t *faro_request_create(faro_comm_base_t *base, int peer);
void faro_op_free(faro_comm_op_t *op);
void faro_request_free(faro_request_t *request);

/* Copies the caller's header into the request, and points its wire at the copy. */
void faro_request_set_header(faro_request_t *request, faro_tag_t tag, const void *header,
                             size_t size);
/* Makes that header a message for this rank, to be handled at the request's end. */
void faro_request_deliver_at_end(faro_request_t *request);

/* Sends request->size bytes, in one piece at least. */
void faro_request_start(faro_request_t *request);
/* The most data in one of its packets. */
size_t faro_request_piece_size(const faro_request_t *request);
/* The usual `issue`, which sends a packet. */
faro_status_t faro_request_issue_packet(faro_request_t *request);
/* For an `issue` whose piece the component has taken; `op` may be NULL. */
void faro_request_issued(faro_request_t *request, faro_comm_op_t *op, size_t size);
/* The `finish` of an operation that counts in a request's `in_flight`. */
void faro_request_op_done(faro_comm_op_t *op);

/* Moves the request to the ready list if it waits for nothing more. */
void faro_request_settle(faro_request_t *request);
/* Keeps the first failure, with this thread's message. The request then waits only for the
 * operations that the component holds. */
void faro_request_fail(faro_request_t *request, faro_status_t status);
/* The usual `finish`: runs the callbacks, and frees the request. */
void faro_request_finish(faro_request_t *request);

/* Offers the blocked peers' queues to the component again. Returns how many pieces it took. */
unsigned faro_requests_retry(faro_comm_base_t *base);
/* Frees what requests and operations still own, once the component has gone. */
void faro_requests_cleanup(faro_comm_base_t *base);

/* flush.c */
faro_status_t faro_flush_start(comm_engine_t *engine, faro_done_fn done, void *arg);
/* Makes later flushes wait for a send or a transfer, until it is freed. */
static inline void faro_flush_count_in(faro_request_t *request)
{
    request->number = ++request->base->flushes.last_number;
    request->base->flushes.num_under_way++;
}
void faro_flush_count_out(const faro_request_t *request);
/* Ends the flushes that wait for nothing more, and returns how many. */
unsigned faro_flushes_attend(faro_comm_base_t *base);

/* Whether finalize counts the packet. A collective ends only once its own have left and arrived. */
static inline bool faro_wire_is_counted(const faro_wire_t *wire)
{
    return wire->tag != FARO_TAG_COLLECTIVE && wire->type != FARO_WIRE_LOST;
}

/* Gives the component a packet, and returns as its `send` does. */
static inline faro_status_t faro_packet_offer(faro_comm_base_t *base, const faro_packet_t *packet,
                                              faro_comm_op_t *op, bool is_counted)
{
    const faro_status_t status = base->ops.send(base->module, packet, op);
    if (FARO_LIKELY(status == FARO_OK)) {
        base->counts.all_sent++;
        base->counts.sent += is_counted;
    }
    return status;
}

/* The same, for a packet that the component copies at once. */
faro_status_t faro_packet_send(faro_comm_base_t *base, int peer, const faro_wire_t *wire,
                               const void *data, size_t size);

#endif
