/* What the ranks do together. */
#include "team.h"

#include "signals.h"

#include <assert.h>
#include <stdlib.h>

/* Only as much of the message is sent as it takes. */
typedef struct verdict {
    uint64_t order;
    failure_t failure;
} verdict_t;

static faro_status_t note_breakdown(team_t *team, faro_status_t status)
{
    team->broken |= status != FARO_OK;
    return status;
}

static faro_status_t allgather(team_t *team, const void *mine, size_t size, faro_gathered_t **all)
{
    if (team->broken) {
        return FARO_ERR_TRANSPORT;
    }
    return note_breakdown(team, faro_comm_allgather(faro_comm_engine(team->ctx), mine, size, all));
}

static text_t part_of(const faro_gathered_t *all, int rank)
{
    return text_slice((text_t){.data = all->data}, all->offsets[rank], all->offsets[rank + 1]);
}

faro_status_t team_blame(const team_t *team, faro_status_t status)
{
    if (status == FARO_OK || status == FARO_ERR_INVALID || team->broken) {
        return status;
    }
    return faro_fail_while(status, "rank %d", team->rank);
}

static faro_status_t elect(team_t *team, faro_status_t status, uint64_t order)
{
    verdict_t verdict = {.order = order};
    failure_keep(status, &verdict.failure);
    const size_t used = offsetof(verdict_t, failure.message) + strlen(verdict.failure.message) + 1;
    const size_t size = status != FARO_OK ? used : 0;
    faro_gathered_t *all;
    status = allgather(team, &verdict, size, &all);
    if (status != FARO_OK) {
        return size > 0 ? failure_raise(&verdict.failure) : status;
    }
    for (int rank = 0; rank < team->size; rank++) {
        const text_t part = part_of(all, rank);
        if (part.size > 0) {
            memcpy(&verdict, part.data, MIN_OF(part.size, sizeof verdict));
            if (status == FARO_OK || verdict.order < order) {
                status = failure_raise(&verdict.failure);
                order = verdict.order;
            }
        }
    }
    faro_gathered_free(all);
    return status;
}

faro_status_t team_first_failure(team_t *team, faro_status_t status, uint64_t order)
{
    if (signals_check() != FARO_OK) {
        return elect(team, team_blame(team, FARO_ERR_CANCELLED), 0);
    }
    return elect(team, status, order + 1);
}

faro_status_t team_follow(team_t *team, faro_status_t status)
{
    return elect(team, team_blame(team, status), 0);
}

faro_status_t team_agree(team_t *team, faro_status_t status)
{
    return team_first_failure(team, team_blame(team, status), 0);
}

faro_status_t team_gather(team_t *team, const void *mine, size_t size, void *all)
{
    faro_gathered_t *gathered;
    const faro_status_t status = allgather(team, mine, size, &gathered);
    if (status == FARO_OK) {
        memcpy(all, gathered->data,
               MIN_OF(gathered->offsets[team->size], size * (size_t)team->size));
        faro_gathered_free(gathered);
    }
    return status;
}

faro_status_t team_broadcast(team_t *team, text_t bytes, char **copy, size_t *size)
{
    faro_gathered_t *all;
    faro_status_t status = allgather(team, bytes.data, team->rank == 0 ? bytes.size : 0, &all);
    if (status != FARO_OK) {
        return status;
    }
    bytes = part_of(all, 0);
    status = team_allocate(team, bytes.size + 1, 1, copy);
    if (status == FARO_OK && bytes.size > 0) {
        memcpy(*copy, bytes.data, bytes.size);
    }
    *size = bytes.size;
    faro_gathered_free(all);
    return status;
}

faro_status_t team_reduce(team_t *team, faro_reduce_op_t op, size_t count, uint64_t *values)
{
    return note_breakdown(team, faro_comm_allreduce(faro_comm_engine(team->ctx), values, values,
                                                    count, FARO_UINT64, op));
}

faro_status_t team_merge(team_t *team, size_t size, void *bytes)
{
    assert(size % sizeof(uint64_t) == 0);
    return team_reduce(team, FARO_REDUCE_BOR, size / sizeof(uint64_t), bytes);
}

faro_status_t team_allocate(team_t *team, size_t count, size_t size, void *pointer)
{
    void *memory = calloc(MAX_OF(count, 1), size);
    const faro_status_t status =
        team_agree(team, memory != NULL ? FARO_OK : faro_fail_no_memory("bookkeeping"));
    if (status == FARO_OK) {
        memcpy(pointer, &memory, sizeof memory);
    } else {
        free(memory);
    }
    return status;
}
