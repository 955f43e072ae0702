/* What the ranks do together. */
#include "team.h"

#include "signals.h"

#include <assert.h>
#include <stdlib.h>

faro_status_t team_blame(const team_t *team, faro_status_t status)
{
    if (status == FARO_OK || status == FARO_ERR_INVALID || team->broken) {
        return status;
    }
    return faro_fail_while(status, "rank %d", team->rank);
}

faro_status_t team_adopt(team_t *team, faro_status_t status)
{
    if (team->broken) {
        return status != FARO_OK ? status : FARO_ERR_TRANSPORT;
    }
    status = faro_agree(team->ctx, status);
    team->broken =
        status == FARO_ERR_PEER_LOST || status == FARO_ERR_TRANSPORT || status == FARO_ERR_TIMEOUT;
    return status;
}

faro_status_t team_agree_as_is(team_t *team, faro_status_t status)
{
    const faro_status_t interrupted = signals_check();
    return team_adopt(team, interrupted != FARO_OK ? team_blame(team, interrupted) : status);
}

faro_status_t team_agree(team_t *team, faro_status_t status)
{
    return team_agree_as_is(team, team_blame(team, status));
}

/* Joins what the ranks bring into `all`, which has room for `total` bytes. */
static faro_status_t allgather(team_t *team, const void *mine, size_t size, size_t total, void *all)
{
    faro_gathered_t *gathered;
    const faro_status_t status =
        faro_comm_allgather(faro_comm_engine(team->ctx), mine, size, &gathered);
    if (status != FARO_OK) {
        team->broken = true;
        return status;
    }
    memcpy(all, gathered->data, MIN_OF(gathered->offsets[team->size], total));
    faro_gathered_free(gathered);
    return FARO_OK;
}

faro_status_t team_share(team_t *team, size_t size, void *bytes)
{
    return size > 0 ? allgather(team, bytes, team->rank == 0 ? size : 0, size, bytes) : FARO_OK;
}

faro_status_t team_gather(team_t *team, const void *mine, size_t size, void *all)
{
    return allgather(team, mine, size, size * (size_t)team->size, all);
}

faro_status_t team_reduce(team_t *team, faro_reduce_op_t op, size_t count, uint64_t *values)
{
    const faro_status_t status =
        faro_comm_allreduce(faro_comm_engine(team->ctx), values, values, count, FARO_UINT64, op);
    team->broken |= status != FARO_OK;
    return status;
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
