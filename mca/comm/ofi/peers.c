/* The peers: learning their addresses, and losing them. The provider connects on first use. */
#include "request.h"

#include <rdma/fi_cm.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

/* By this time a peer that was copying for us when it went has stopped. */
enum { ORPHAN_MS = 1000 };

static const char address_key[] = "ofi.address";

typedef struct rank_info {
    uint64_t packet_size;
    char provider[56];
    char name[256]; /* only its used part is sent */
} rank_info_t;

static faro_status_t describe_rank(const faro_ofi_t *ofi, rank_info_t *info, size_t *size)
{
    size_t name_size = sizeof info->name - 1; /* a name that is text stays terminated */
    const int code = fi_getname(&ofi->ep->fid, info->name, &name_size);
    if (code != 0) {
        return faro_ofi_fail(ofi, code, "fi_getname");
    }
    info->packet_size = ofi->config.packet_size;
    (void)snprintf(info->provider, sizeof info->provider, "%s", ofi->info->fabric_attr->prov_name);
    *size = offsetof(rank_info_t, name) + name_size;
    return FARO_OK;
}

static faro_status_t add_peer(faro_ofi_t *ofi, const rank_info_t *mine, int rank)
{
    const void *value;
    size_t size;
    const faro_status_t status =
        faro_comm_find_address(ofi->bootstrap, rank, address_key, &value, &size);
    if (status != FARO_OK) {
        return status;
    }
    rank_info_t theirs = {0};
    if (size <= offsetof(rank_info_t, name) || size >= sizeof theirs) {
        return faro_fail(FARO_ERR_CORRUPT, "its address has %zu bytes", size);
    }
    memcpy(&theirs, value, size);
    if (memcmp(theirs.provider, mine->provider, sizeof mine->provider) != 0) {
        return faro_fail(FARO_ERR_MISMATCH,
                         "the provider is %.*s there and %s here: set comm_ofi_provider",
                         (int)sizeof theirs.provider, theirs.provider, mine->provider);
    }
    if (theirs.packet_size != mine->packet_size) {
        return faro_fail(FARO_ERR_MISMATCH, "comm_ofi_packet_size is %zu there and %zu here",
                         (size_t)theirs.packet_size, (size_t)mine->packet_size);
    }
    const int count = fi_av_insert(ofi->av, theirs.name, 1, &ofi->peers[rank].address, 0, NULL);
    return count == 1 ? FARO_OK
                      : faro_ofi_fail(ofi, count < 0 ? count : -FI_EADDRNOTAVAIL, "fi_av_insert");
}

faro_status_t faro_ofi_connect(faro_ofi_t *ofi, faro_status_t status)
{
    rank_info_t mine = {0};
    size_t size = 0;
    if (status == FARO_OK) {
        status = describe_rank(ofi, &mine, &size);
    }
    status = faro_comm_publish_address(ofi->bootstrap, address_key, status, &mine, size);
    if (status != FARO_OK) {
        return status;
    }
    for (int rank = 0; rank < ofi->size; rank++) {
        if (rank != ofi->rank && (status = add_peer(ofi, &mine, rank)) != FARO_OK) {
            return faro_fail_while(status, "cannot connect to rank %d", rank);
        }
    }
    return FARO_OK;
}

void faro_ofi_alert(void *module)
{
    faro_ofi_t *ofi = module;
    atomic_store(&ofi->has_failures, true);
    faro_comm_wake(ofi->base);
}

void faro_ofi_peer_failed(faro_ofi_t *ofi, int rank, int error)
{
    if (ofi->peers[rank].error == 0) {
        ofi->peers[rank].error = error;
        atomic_store(&ofi->has_failures, true);
    }
}

static int64_t now_ms(void)
{
    struct timespec now = {0};
    (void)clock_gettime(CLOCK_MONOTONIC, &now); /* fails only for an unknown clock */
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void lose_peer(faro_ofi_t *ofi, int rank, const char *reason)
{
    faro_ofi_peer_t *peer = &ofi->peers[rank];
    if (!peer->is_lost) {
        peer->is_lost = true;
        faro_comm_peer_lost(ofi->base, rank, reason);
        faro_ofi_requests_fail(ofi, peer);
        ofi->orphans_deadline_ms = now_ms() + ORPHAN_MS;
    }
}

/* The bootstrap is heard first: it names the rank that died, where an operation may have failed
 * only because its peer has since given up. */
void faro_ofi_report_losses(faro_ofi_t *ofi)
{
    atomic_store(&ofi->has_failures, false);
    for (int rank; faro_bootstrap_next_lost(ofi->bootstrap, &rank);) {
        lose_peer(ofi, rank, "its process has ended");
    }
    for (int rank = 0; rank < ofi->size; rank++) {
        const int error = ofi->peers[rank].error;
        if (error == FI_ESHUTDOWN) {
            lose_peer(ofi, rank, "it has disconnected");
        } else if (error != 0) {
            char reason[128];
            (void)snprintf(reason, sizeof reason, "libfabric reports: %s",
                           ofi->library.strerror(error));
            lose_peer(ofi, rank, reason);
        }
    }
}

/* libfabric cannot cancel a transfer or close one connection, so all peers go with the endpoint. */
static void leave_job(faro_ofi_t *ofi)
{
    for (int rank = 0; rank < ofi->size; rank++) {
        if (rank != ofi->rank) {
            faro_ofi_send_disconnect(ofi, rank);
            lose_peer(ofi, rank, "the endpoint was closed to stop a transfer with a lost rank");
        }
    }
    faro_ofi_endpoint_stop(ofi);
    ofi->orphans_deadline_ms = now_ms() + ORPHAN_MS;
}

/* A provider ends a transfer only when it sees the connection close, which a silent host or a dead
 * rank's forked child prevents. A network may yet bring such bytes, so the endpoint has to stop
 * first. The peers of shm are really gone. */
unsigned faro_ofi_expire_orphans(faro_ofi_t *ofi)
{
    if (LIST_EMPTY(&ofi->orphans) || now_ms() < ofi->orphans_deadline_ms) {
        return 0;
    }
    if (ofi->ep != NULL && !faro_ofi_is_provider(ofi->info, "shm")) {
        leave_job(ofi);
        return 1;
    }
    unsigned count = 0;
    for (; !LIST_EMPTY(&ofi->orphans); count++) {
        faro_ofi_request_abandon(LIST_FIRST(&ofi->orphans));
    }
    return count;
}
