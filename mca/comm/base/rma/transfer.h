/*
 * get and put. Where the component cannot reach a region itself, the bytes move in packets:
 *
 *     get:  GET and the notice --->            put:  PUT, PUT ... --->
 *           <--- DATA, DATA ...                      <--- ACK, ACK ...
 *           the owner handles the notice             the notice follows as a message, or
 *           when its sends have completed            rides on a PUT that is the only one
 *
 * An ACK also refuses either. The target keeps no state between the pieces of a put.
 */
#ifndef FARO_MCA_COMM_TRANSFER_H
#define FARO_MCA_COMM_TRANSFER_H

#include "mca/comm/base/request.h"
#include "mca/comm/base/rma/region.h"

/* transfer.c */
void faro_transfer_slots(comm_engine_t *table);
/* Starts a new request as a get in packets, at the same offset of both regions. It needs no handle:
 * the peer has sent its region's id. */
void faro_transfer_fetch(faro_request_t *request, faro_region_t *local, uint64_t peers_region,
                         size_t offset, size_t size);
/* Fails a request that its target has refused. */
void faro_transfer_refused(faro_request_t *request, faro_refusal_t refusal);

/* access.c: the packets of the picture. FARO_ERR_INVALID means that a put was refused, and its
 * sender told; any other failure is the caller's to report. */
faro_status_t faro_access_serve_get(faro_comm_base_t *base, int source, const faro_wire_t *wire);
faro_status_t faro_access_accept_put(faro_comm_base_t *base, int source, const faro_wire_t *wire,
                                     size_t data_size, faro_comm_op_t **op);
faro_status_t faro_access_accept_data(faro_comm_base_t *base, int source, const faro_wire_t *wire,
                                      size_t data_size, faro_comm_op_t **op);
faro_status_t faro_access_accept_ack(faro_comm_base_t *base, int source, const faro_wire_t *wire);

#endif
