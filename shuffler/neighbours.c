/* Finding the ranks of this host. Each gives all a card: its CPU set, a zero, its host's name. */
#include "shuffler/neighbours.h"

#include "mca/comm/base/base.h"
#include "opal/placement.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

static faro_status_t gather_cards(comm_engine_t *engine, const char *cpus, const char *host,
                                  int64_t timeout_s, faro_gathered_t **cards)
{
    char *card;
    const int length = asprintf(&card, "%s%c%s", cpus, '\0', host);
    if (length < 0) {
        return faro_fail_no_memory("this rank's CPU set");
    }
    const faro_status_t status =
        faro_comm_allgather_within(engine, card, (size_t)length, timeout_s * 1000, cards);
    free(card);
    if (status == FARO_ERR_TIMEOUT) {
        return faro_fail(status,
                         "gave up after %lld s (bootstrap_base_timeout): not every rank has made "
                         "its engine, so faro_init has probably failed on one",
                         (long long)timeout_s);
    }
    return status == FARO_OK ? status : faro_fail_while(status, "cannot find this host's ranks");
}

/* The CPU set of `rank` if it is on `host`, or NULL. */
static const char *cpus_on(const faro_gathered_t *cards, int rank, const char *host)
{
    const char *card = (const char *)cards->data + cards->offsets[rank];
    const size_t size = cards->offsets[rank + 1] - cards->offsets[rank];
    const size_t host_at = strnlen(card, size) + 1;
    return host_at + strlen(host) == size && memcmp(card + host_at, host, size - host_at) == 0
               ? card
               : NULL;
}

static faro_status_t keep_neighbours(const faro_gathered_t *cards, int own_rank, int size,
                                     const char *host, faro_placement_t *placement)
{
    const char **cpus = calloc((size_t)size, sizeof *cpus);
    if (cpus == NULL) {
        return faro_fail_no_memory("the CPU sets of the host's ranks");
    }
    size_t count = 0;
    size_t self = 0;
    for (int rank = 0; rank < size; rank++) {
        self = rank == own_rank ? count : self;
        cpus[count] =
            rank == own_rank ? faro_placement_cpus(placement) : cpus_on(cards, rank, host);
        count += cpus[count] != NULL;
    }
    const faro_status_t status = faro_placement_set_neighbours(placement, count, self, cpus);
    free(cpus);
    return status;
}

faro_status_t faro_neighbours_meet(comm_engine_t *engine, int64_t timeout_s,
                                   faro_placement_t *placement)
{
    const int rank = engine->rank(engine);
    const int size = engine->size(engine);
    if (size == 1 || (engine->attributes(engine)->capabilities & FARO_COMM_CAP_ONE_PROCESS) != 0) {
        return faro_placement_set_neighbours(placement, (size_t)size, (size_t)rank, NULL);
    }
    struct utsname system;
    if (uname(&system) != 0) {
        return faro_fail_errno(errno, "cannot read this host's name");
    }
    faro_gathered_t *cards;
    faro_status_t status =
        gather_cards(engine, faro_placement_cpus(placement), system.nodename, timeout_s, &cards);
    if (status == FARO_OK) {
        status = keep_neighbours(cards, rank, size, system.nodename, placement);
        faro_gathered_free(cards);
    }
    return status;
}
