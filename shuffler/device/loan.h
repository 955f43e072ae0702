/*
 * Device payloads between the ranks of one process, which never go through the host.
 *
 *     sender                                       receiver
 *     lends the buffer ---> the receiver's port
 *     sends the chunk's records alone -----------> collects the buffer by the chunk's id, and
 *                                                    keeps it as it is, if it is of the same GPU
 *                                                    or has one copy made, and gives it back
 *
 * A buffer counts for its sender, as data in transit, until it is kept or given back. One that is
 * kept counts for the receiver, and returns to the sender's pool when that has done with it.
 */
#ifndef FARO_SHUFFLER_LOAN_H
#define FARO_SHUFFLER_LOAN_H

#include "opal/util/error.h"
#include "opal/util/list.h"
#include "shuffler/store/store.h"

/* What the ranks of a job of threads share. It goes with its last reference. */
typedef struct faro_loans faro_loans_t;

faro_status_t faro_loans_create(int size, faro_loans_t **loans);
faro_loans_t *faro_loans_retain(faro_loans_t *loans);
/* NULL is ignored. */
void faro_loans_release(faro_loans_t *loans);
/* The rank has started its accelerator, and so takes loans from now on. NULL is ignored. */
void faro_loans_admit(faro_loans_t *loans, int rank);

/* One rank's end of one shuffle. All zeros is a closed port, which lends and collects nothing. */
typedef struct faro_loan_port {
    faro_loans_t *loans;
    const faro_services_t *services;
    uint32_t op_id;
    faro_link_t link;
    faro_link_t arrivals;
    faro_failure_t failure; /* of the first rank that has taken its loans back */
} faro_loan_port_t;

/* Before the shuffle's channel opens. With no `loans` the port stays closed. */
void faro_loan_port_open(faro_loan_port_t *port, faro_loans_t *loans,
                         const faro_services_t *services, uint32_t op_id);
/* Gives back what was never collected, and with a `failure` takes back what this rank has lent.
 * Closing twice is harmless. */
void faro_loan_port_close(faro_loan_port_t *port, const faro_failure_t *failure);

/* Whether payloads of `size` bytes can be lent to `peer` now, or to FARO_ALL_RANKS. They cannot
 * while a receiver has not started its accelerator, or much is lent already. */
bool faro_loan_is_possible(const faro_loan_port_t *port, int peer, size_t size);
/* Lends the chunk's external payloads, which are on the device and ready. If the peer's port has
 * closed, its shuffle is over, and nothing is lent. */
faro_status_t faro_loan_lend(const faro_loan_port_t *port, int peer, const faro_sealed_t *chunk);
/* Takes back the loan of a chunk that was not sent after all. */
void faro_loan_withdraw(const faro_loan_port_t *port, int peer, const faro_chunk_header_t *chunk);
/* Gives the chunk its external payloads, in this rank's memory. May spill. If their sender has
 * failed and taken them back, it gives that failure, and FARO_ERR_CORRUPT if none were lent. */
faro_status_t faro_loan_collect(const faro_loan_port_t *port, const faro_store_t *store,
                                faro_sealed_t *chunk);

#endif
