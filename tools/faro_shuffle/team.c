/* What the ranks do together. */
#include "team.h"

#include "signals.h"

#include <assert.h>
#include <stdlib.h>

static faro_status_t record_breakdown(team_t *team, faro_status_t status)
{
    team->broken |= status != FARO_OK;
    return status;
}

static faro_status_t allgather(team_t *team, const void *mine, size_t size, faro_gathered_t **all)
{
    if (team->broken) {
        return FARO_ERR_TRANSPORT;
    }
    return record_breakdown(team,
                            faro_comm_allgather(faro_comm_engine(team->ctx), mine, size, all));
}

static faro_text_t part_of(const faro_gathered_t *all, int rank)
{
    return faro_text_slice((faro_text_t){.data = all->data}, all->offsets[rank],
                           all->offsets[rank + 1]);
}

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

faro_status_t team_share(team_t *team, size_t size, void *bytes)
{
    faro_gathered_t *all;
    const faro_status_t status = allgather(team, bytes, team->rank == 0 ? size : 0, &all);
    if (status == FARO_OK) {
        memcpy(bytes, all->data, MIN_OF(part_of(all, 0).size, size));
        faro_gathered_free(all);
    }
    return status;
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

faro_status_t team_broadcast(team_t *team, faro_text_t bytes, char **copy, size_t *size)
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
    return record_breakdown(team, faro_comm_allreduce(faro_comm_engine(team->ctx), values, values,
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
