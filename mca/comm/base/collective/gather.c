/*
 * The data of an allgather. Small parts travel in the rounds, which copy them several times. Large
 * ones are never anywhere but in the results:
 *
 *     round 0    each rank's size, and its bytes if they are few. If all are, that is the end.
 *     round 1    each rank's region, in which its own part is in place, and that part's checksum
 *                every rank gets the large parts from their owners
 *     round 2    nothing: once it ends, no rank reads this one's result any more
 */
#include "mca/comm/base/collective/round.h"
#include "mca/comm/base/rma/transfer.h"
#include "opal/util/checksum.h"

#include <stdlib.h>

/* The small parts of all ranks add up to no more than the first, unless each is within the second.
 */
#define SMALL_TOTAL (2 * FARO_MIB)
#define ALWAYS_SMALL FARO_KIB

enum { ROUND_OF_SIZES, ROUND_OF_REGIONS, ROUND_OF_RELEASE };

/* A partial is a run of these, in any order. */
typedef struct part {
    uint32_t rank;
    uint32_t is_small; /* its bytes follow */
    uint64_t size;
} part_t;

/* A rank's part in round 1. */
typedef struct offer {
    uint64_t region;
    uint64_t checksum;
} offer_t;

static bool is_small(const faro_comm_base_t *base, uint64_t size)
{
    return size <= faro_max(SMALL_TOTAL / (size_t)base->size, ALWAYS_SMALL);
}

/* A result is one block: the struct, the offsets, and after this many bytes the data. */
static size_t head_size(const faro_comm_base_t *base)
{
    return faro_align_up(sizeof(faro_gathered_t) + ((size_t)base->size + 1) * sizeof(size_t),
                         _Alignof(max_align_t));
}

static size_t *offsets_of(faro_gathered_t *gathered)
{
    return (size_t *)(gathered + 1);
}

static char *data_of(const faro_collective_t *collective)
{
    return (char *)collective->gathered + head_size(collective->base);
}

static faro_status_t resize_result(faro_collective_t *collective, size_t data_size)
{
    faro_gathered_t *resized =
        realloc(collective->gathered, head_size(collective->base) + data_size);
    if (resized == NULL) {
        return faro_fail_no_memory("the result of an allgather");
    }
    collective->gathered = resized;
    return FARO_OK;
}

/* Starts a round's partial with this rank's part. */
static faro_status_t contribute(faro_collective_t *collective, const void *bytes, size_t size)
{
    const part_t part = {(uint32_t)collective->base->rank, is_small(collective->base, size), size};
    collective->partial.size = 0;
    const faro_status_t status = faro_partial_append(&collective->partial, &part, sizeof part);
    if (status != FARO_OK || !part.is_small) {
        return status;
    }
    return faro_partial_append(&collective->partial, bytes, size);
}

/* A large input is copied to the front of the block that will grow into the result. */
static faro_status_t begin(faro_collective_t *collective, const void *input, size_t size)
{
    const size_t kept = is_small(collective->base, size) ? 0 : size;
    const faro_status_t status = resize_result(collective, kept);
    if (status != FARO_OK) {
        return status;
    }
    faro_copy(data_of(collective), input, kept);
    offsets_of(collective->gathered)[0] = kept;
    return contribute(collective, input, size);
}

static faro_status_t merge(faro_collective_t *collective, const faro_partial_t *theirs,
                           bool theirs_first)
{
    (void)theirs_first;
    return faro_partial_append(&collective->partial, theirs->bytes, theirs->size);
}

/* Reads the part at `*at`, and moves past it. Returns what follows it, or NULL if it is none. */
static const char *next_part(const faro_collective_t *collective, size_t *at, part_t *part)
{
    const faro_partial_t *partial = &collective->partial;
    if (partial->size - *at < sizeof *part) {
        return NULL;
    }
    memcpy(part, partial->bytes + *at, sizeof *part);
    const size_t start = *at + sizeof *part;
    const uint64_t length = part->is_small ? part->size : 0;
    if (part->rank >= (uint32_t)collective->base->size || length > partial->size - start ||
        part->is_small != is_small(collective->base, part->size)) {
        return NULL;
    }
    *at = start + length;
    return partial->bytes + start;
}

/* False unless the partial has exactly one part for each rank. */
static bool find_offsets(const faro_collective_t *collective, bool *has_large_parts)
{
    const size_t num_ranks = (size_t)collective->base->size;
    size_t *offsets = offsets_of(collective->gathered);
    memset(offsets, 0xff, (num_ranks + 1) * sizeof *offsets);
    size_t at = 0;
    for (size_t i = 0; i < num_ranks; i++) {
        part_t part;
        if (next_part(collective, &at, &part) == NULL || part.size > FARO_WIRE_MAX_SIZE ||
            offsets[part.rank + 1] != SIZE_MAX) {
            return false;
        }
        offsets[part.rank + 1] = part.size;
        *has_large_parts |= !part.is_small;
    }
    offsets[0] = 0;
    for (size_t rank = 0; rank < num_ranks; rank++) {
        offsets[rank + 1] += offsets[rank];
        if (offsets[rank + 1] > FARO_WIRE_MAX_SIZE) {
            return false;
        }
    }
    return at == collective->partial.size;
}

/* Gives the result its final size, and puts in place all that this rank has. */
static faro_status_t lay_out(faro_collective_t *collective, bool *has_large_parts)
{
    const int rank = collective->base->rank;
    const size_t kept = offsets_of(collective->gathered)[0];
    if (!find_offsets(collective, has_large_parts)) {
        return faro_collective_fail_damaged();
    }
    const size_t *offsets = offsets_of(collective->gathered);
    if (kept > 0 && offsets[rank + 1] - offsets[rank] != kept) {
        return faro_collective_fail_damaged();
    }
    const faro_status_t status = resize_result(collective, offsets[collective->base->size]);
    if (status != FARO_OK) {
        return status;
    }
    offsets = offsets_of(collective->gathered);
    char *data = data_of(collective);
    *collective->gathered = (faro_gathered_t){.data = data, .offsets = offsets};
    memmove(data + offsets[rank], data, kept);

    size_t at = 0;
    part_t part;
    for (const char *bytes; (bytes = next_part(collective, &at, &part)) != NULL;) {
        memcpy(data + offsets[part.rank], bytes, part.is_small ? part.size : 0);
    }
    return FARO_OK;
}

/* A small part was checked in the rounds, and counts as 0. */
static uint64_t checksum_of_part(const faro_collective_t *collective, int rank)
{
    const size_t *offsets = collective->gathered->offsets;
    const size_t size = offsets[rank + 1] - offsets[rank];
    return is_small(collective->base, size)
               ? 0
               : faro_checksum(data_of(collective) + offsets[rank], size, (uint64_t)rank);
}

/* If the collective fails, peers may go on reading. So until it succeeds the region owns the block,
 * and the engine frees both at its end. */
static faro_status_t expose(faro_collective_t *collective)
{
    faro_comm_base_t *base = collective->base;
    const size_t size = head_size(base) + collective->gathered->offsets[base->size];
    const faro_region_t model = {.address = (char *)collective->gathered,
                                 .size = size,
                                 .count = size,
                                 .contiguous = true,
                                 .owns_memory = true};
    const faro_status_t status = faro_region_add(base, model, &collective->region);
    if (status != FARO_OK) {
        return status;
    }
    const offer_t offer = {collective->region->entry.id, checksum_of_part(collective, base->rank)};
    return contribute(collective, &offer, sizeof offer);
}

static faro_status_t fetch_large_parts(faro_collective_t *collective)
{
    faro_comm_base_t *base = collective->base;
    const size_t *offsets = collective->gathered->offsets;
    size_t at = 0;
    for (int i = 0; i < base->size; i++) {
        part_t part;
        offer_t offer;
        const char *bytes = next_part(collective, &at, &part);
        if (bytes == NULL || part.size != sizeof offer) {
            return faro_collective_fail_damaged();
        }
        memcpy(&offer, bytes, sizeof offer);
        const size_t size = offsets[part.rank + 1] - offsets[part.rank];
        if ((int)part.rank == base->rank || is_small(base, size)) {
            continue;
        }
        faro_request_t *request = faro_request_create(base, (int)part.rank);
        if (request == NULL) {
            return FARO_ERR_NO_MEMORY;
        }
        collective->checksums += offer.checksum;
        faro_collective_await(collective, request);
        faro_transfer_fetch(request, collective->region, offer.region,
                            head_size(base) + offsets[part.rank], size);
    }
    collective->partial.size = 0;
    return FARO_OK;
}

static bool are_large_parts_sound(const faro_collective_t *collective)
{
    uint64_t sum = 0;
    for (int rank = 0; rank < collective->base->size; rank++) {
        sum += rank != collective->base->rank ? checksum_of_part(collective, rank) : 0;
    }
    return sum == collective->checksums;
}

static faro_status_t hand_over(faro_collective_t *collective)
{
    faro_region_t *region = collective->region;
    if (region != NULL) {
        region->owns_memory = collective->output == NULL;
        region->registered = false;
        faro_region_release(collective->base, region);
    }
    if (collective->output != NULL) {
        *(faro_gathered_t **)collective->output = collective->gathered;
        collective->gathered = NULL;
    }
    return FARO_OK;
}

static faro_status_t another_round(faro_status_t status)
{
    return status == FARO_OK ? FARO_ERR_AGAIN : status;
}

static faro_status_t end_round(faro_collective_t *collective)
{
    if (collective->state.round == ROUND_OF_RELEASE) {
        return are_large_parts_sound(collective) ? hand_over(collective)
                                                 : faro_collective_fail_damaged();
    }
    if (collective->state.round == ROUND_OF_REGIONS) {
        return another_round(fetch_large_parts(collective));
    }
    bool has_large_parts = false;
    const faro_status_t status = lay_out(collective, &has_large_parts);
    if (status != FARO_OK) {
        return status;
    }
    return has_large_parts ? another_round(expose(collective)) : hand_over(collective);
}

const faro_collective_ops_t faro_gather_ops = {begin, merge, end_round};

void faro_gathered_free(faro_gathered_t *gathered)
{
    free(gathered);
}
