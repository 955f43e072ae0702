/*
 * The steps of a round: recursive doubling among the first P ranks, the largest power of two.
 *
 *     step 0            rank P + r gives its part to rank r
 *     step 1 .. log P   rank r swaps what it has with rank r ^ 2^(step - 1)
 *     last step         rank r gives the result to rank P + r
 *
 * Every kind takes the same steps, so ranks that disagree on a collective still meet. Each message
 * carries two signatures that differ, if any have been seen, so all of the ranks find out.
 */
#include "mca/comm/base/collective/round.h"

#include "mca/comm/base/message.h"
#include "opal/util/checksum.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct early_step {
    faro_link_t link;
    int source;
    faro_step_header_t header;
    faro_partial_t partial;
    uint64_t bytes[];
} early_step_t;

typedef struct step {
    int peer; /* -1 if this rank sits the step out */
    bool sends;
    bool receives;
} step_t;

static unsigned last_step(const faro_comm_base_t *base)
{
    return 32 - (unsigned)__builtin_clz((unsigned)base->size);
}

static step_t plan(const faro_comm_base_t *base, uint64_t step)
{
    const int power = 1 << (last_step(base) - 1);
    const bool extra = base->rank >= power;
    if (step == 0 || step == last_step(base)) {
        const int peer = base->rank ^ power;
        const bool sends = extra == (step == 0);
        return peer < base->size ? (step_t){peer, sends, !sends} : (step_t){.peer = -1};
    }
    return extra ? (step_t){.peer = -1} : (step_t){base->rank ^ (1 << (step - 1)), true, true};
}

bool faro_comm_is_neighbour(int rank, int size, int peer)
{
    const int power = 1 << (31 - __builtin_clz((unsigned)size));
    const int differing = rank ^ peer;
    if (rank >= power || peer >= power) {
        return differing == power;
    }
    return __builtin_popcount((unsigned)differing) == 1;
}

static bool agree(const faro_call_signature_t *a, const faro_call_signature_t *b)
{
    return a->kind == b->kind && a->count == b->count && a->scalar == b->scalar && a->op == b->op;
}

static bool is_matched(const faro_step_header_t *header)
{
    return agree(&header->seen[0], &header->seen[1]);
}

static faro_status_t fail_mismatch(const faro_collective_t *collective)
{
    static const char *const names[] = {"barrier", "allreduce", "allgather", "finalize"};
    char calls[2][128] = {"", ""};
    for (size_t i = 0; i < 2; i++) {
        const faro_call_signature_t *seen = &collective->state.seen[i];
        faro_text_append(calls[i], sizeof calls[i], "rank %d called %s", seen->rank,
                         names[seen->kind % FARO_ARRAY_SIZE(names)]);
        if (seen->kind == FARO_COLLECTIVE_ALLREDUCE) {
            faro_text_append(calls[i], sizeof calls[i], " (count %zu, scalar %u, op %u)",
                             (size_t)seen->count, seen->scalar, seen->op);
        }
    }
    return faro_fail(FARO_ERR_MISMATCH, "ranks disagree on a collective: %s, but %s", calls[0],
                     calls[1]);
}

static void collective_free(faro_collective_t *collective)
{
    faro_list_remove(&collective->link);
    free(collective->partial.bytes);
    if (collective->region == NULL) {
        free(collective->gathered);
    }
    free(collective);
}

/* The collective itself stays until its requests have completed. */
static void end(faro_collective_t *collective, faro_status_t status)
{
    if (status != FARO_OK) {
        faro_request_fail(collective->completion, status);
    } else {
        faro_request_settle(collective->completion);
    }
    collective->completion = NULL;
    if (collective->pending == 0) {
        collective_free(collective);
    }
}

faro_status_t faro_collective_fail_damaged(void)
{
    return faro_fail(FARO_ERR_CORRUPT, "the data of a collective arrived damaged");
}

faro_status_t faro_partial_append(faro_partial_t *partial, const void *bytes, size_t size)
{
    if (size == 0) {
        return FARO_OK;
    }
    char *grown = realloc(partial->bytes, partial->size + size);
    if (grown == NULL) {
        return faro_fail_no_memory("the data of a collective");
    }
    memcpy(grown + partial->size, bytes, size);
    partial->bytes = grown;
    partial->size += size;
    return FARO_OK;
}

/* Peers may be waiting for this rank's next round, so it leaves the job. */
static void give_up(faro_collective_t *collective, faro_status_t status)
{
    faro_comm_base_t *base = collective->base;
    if (base->losses.first.status == FARO_OK) {
        faro_loss_withdraw(base, status);
    }
    end(collective, faro_failure_raise(&base->losses.first));
}

static void advance(faro_collective_t *collective);

static void request_done(comm_engine_t *engine, faro_status_t status, void *arg)
{
    faro_collective_t *collective = arg;
    (void)engine;
    collective->pending--;
    if (collective->completion == NULL) {
        if (collective->pending == 0) {
            collective_free(collective);
        }
    } else if (status != FARO_OK) {
        give_up(collective, status);
    } else {
        advance(collective);
    }
}

void faro_collective_await(faro_collective_t *collective, faro_request_t *request)
{
    request->done = request_done;
    request->arg = collective;
    collective->pending++;
}

static faro_status_t send_step(faro_collective_t *collective, int peer)
{
    const size_t size = is_matched(&collective->state) ? collective->partial.size : 0;
    collective->state.checksum = faro_checksum(collective->partial.bytes, size, 0);
    const faro_am_t message = {.tag = FARO_TAG_COLLECTIVE,
                               .header = &collective->state,
                               .header_size = sizeof collective->state,
                               .data = collective->partial.bytes,
                               .data_size = size};
    faro_request_t *request = faro_message_request(collective->base, peer, &message, true);
    if (request == NULL) {
        return FARO_ERR_NO_MEMORY;
    }
    request->tracked = true;
    faro_collective_await(collective, request);
    faro_request_start(request);
    return FARO_OK;
}

static faro_status_t absorb(faro_collective_t *collective, const early_step_t *early)
{
    faro_step_header_t *state = &collective->state;
    if (is_matched(state) && !is_matched(&early->header)) {
        memcpy(state->seen, early->header.seen, sizeof state->seen);
    } else if (is_matched(state)) {
        state->seen[1] = early->header.seen[0];
    }
    if (!is_matched(state)) {
        return FARO_OK;
    }
    if (state->step == last_step(collective->base)) {
        collective->partial.size = 0;
        return faro_partial_append(&collective->partial, early->partial.bytes, early->partial.size);
    }
    return collective->ops->merge(collective, &early->partial,
                                  early->source < collective->base->rank);
}

static early_step_t *find_step(const faro_comm_base_t *base, const faro_step_header_t *state,
                               int peer)
{
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a step is unlinked before it is freed */
    FARO_LIST_FOR_EACH (link, &base->collectives.early_steps) {
        early_step_t *early = FARO_CONTAINER_OF(link, early_step_t, link);
        if (early->header.sequence == state->sequence && early->header.round == state->round &&
            early->header.step == state->step && early->source == peer) {
            return early;
        }
    }
    return NULL;
}

/* FARO_ERR_AGAIN while the peer's message is missing. */
static faro_status_t take_step(faro_collective_t *collective, step_t step)
{
    if (step.sends && !collective->sent) {
        const faro_status_t status = send_step(collective, step.peer);
        if (status != FARO_OK) {
            return status;
        }
        collective->sent = true;
    }
    if (!step.receives) {
        return FARO_OK;
    }
    early_step_t *early = find_step(collective->base, &collective->state, step.peer);
    if (early == NULL) {
        return FARO_ERR_AGAIN;
    }
    const faro_status_t status = absorb(collective, early);
    faro_list_remove(&early->link);
    free(early);
    return status;
}

/* Takes the steps that it can. Returns whether the round is over; if not, the collective may have
 * ended. */
static bool run_round(faro_collective_t *collective)
{
    faro_comm_base_t *base = collective->base;
    if (collective->state.step == 0 && !collective->sent && collective->pending > 0) {
        return false; /* what the last round started */
    }
    for (; collective->state.step <= last_step(base); collective->state.step++) {
        const step_t step = plan(base, collective->state.step);
        const faro_status_t status = take_step(collective, step);
        if (status == FARO_ERR_AGAIN) {
            return false;
        }
        if (status != FARO_OK) {
            faro_loss_report(base, step.peer, status);
            end(collective, faro_failure_raise(&base->losses.first));
            return false;
        }
        collective->sent = false;
    }
    /* The caller may stop calling progress after this, so what peers need must have left. */
    return collective->pending == 0;
}

static void advance(faro_collective_t *collective)
{
    while (run_round(collective)) {
        if (!is_matched(&collective->state)) {
            end(collective, fail_mismatch(collective));
            return;
        }
        const faro_status_t status = collective->ops->end_round(collective);
        if (status == FARO_OK) {
            end(collective, FARO_OK);
            return;
        }
        if (status != FARO_ERR_AGAIN) {
            give_up(collective, status);
            return;
        }
        collective->state.round++;
        collective->state.step = 0;
    }
}

static bool read_step_header(const faro_am_t *message, faro_step_header_t *header)
{
    if (message->header_size != sizeof *header) {
        return false;
    }
    memcpy(header, message->header, sizeof *header);
    return header->checksum == faro_checksum(message->data, message->data_size, 0);
}

static void on_step(comm_engine_t *engine, const faro_am_t *message, void *arg)
{
    faro_comm_base_t *base = arg;
    (void)engine;
    faro_step_header_t header;
    if (!read_step_header(message, &header)) {
        faro_error_set("it sent a damaged step of a collective");
        faro_loss_report(base, message->source, FARO_ERR_CORRUPT);
        return;
    }
    early_step_t *early = malloc(sizeof *early + message->data_size);
    if (early == NULL) {
        faro_loss_withdraw(base, faro_fail_no_memory("a step of a collective"));
        return;
    }
    early->source = message->source;
    early->partial = (faro_partial_t){(char *)early->bytes, message->data_size};
    early->header = header;
    faro_copy(early->bytes, message->data, message->data_size);
    faro_list_push_back(&base->collectives.early_steps, &early->link);

    FARO_LIST_FOR_EACH (link, &base->collectives.active) {
        faro_collective_t *collective = FARO_CONTAINER_OF(link, faro_collective_t, link);
        if (collective->state.sequence == early->header.sequence && collective->completion) {
            advance(collective);
            return;
        }
    }
}

static faro_collective_t *collective_create(faro_comm_base_t *base,
                                            const faro_collective_call_t *call)
{
    faro_collective_t *collective = malloc(sizeof *collective);
    if (collective == NULL) {
        (void)faro_fail_no_memory("a collective");
        return NULL;
    }
    const bool is_gather = call->signature.kind == FARO_COLLECTIVE_ALLGATHER;
    *collective = (faro_collective_t){.base = base,
                                      .ops = is_gather ? &faro_gather_ops : &faro_reduce_ops,
                                      .signature = call->signature,
                                      .state.seen = {call->signature, call->signature},
                                      .output = call->output};
    faro_list_push_back(&base->collectives.active, &collective->link);
    if (collective->ops->begin(collective, call->input, call->input_size) != FARO_OK ||
        (collective->completion = faro_request_create(base, base->rank)) == NULL) {
        collective_free(collective);
        return NULL;
    }
    return collective;
}

faro_status_t faro_collective_start(comm_engine_t *engine, const faro_collective_call_t *call)
{
    faro_comm_base_t *base = faro_comm_enter(engine);
    faro_status_t status = faro_failure_raise(&base->losses.first);
    if (status != FARO_OK || (status = faro_comm_check_open(base)) != FARO_OK) {
        return faro_comm_leave(base, status);
    }
    faro_collective_t *collective = collective_create(base, call);
    if (collective == NULL) {
        /* The peers would take this rank's next collective for this one. */
        faro_loss_withdraw(base, FARO_ERR_NO_MEMORY);
        return faro_comm_leave(base, FARO_ERR_NO_MEMORY);
    }
    collective->state.sequence = base->collectives.next_sequence++;
    collective->completion->engine = engine;
    collective->completion->done = call->done;
    collective->completion->arg = call->arg;
    advance(collective);
    return faro_comm_leave(base, FARO_OK);
}

void faro_collective_abandon(faro_comm_base_t *base, const void *arg)
{
    FARO_LIST_FOR_EACH (link, &base->collectives.active) {
        faro_collective_t *collective = FARO_CONTAINER_OF(link, faro_collective_t, link);
        if (collective->completion != NULL && collective->completion->arg == arg) {
            collective->output = NULL;
        }
    }
    size_t cursor = 0;
    for (faro_request_t *request; (request = faro_entries_next(&base->work.requests, &cursor));) {
        if (request->arg == arg) {
            request->done = NULL;
        }
    }
}

bool faro_collectives_need(const faro_comm_base_t *base, int peer)
{
    FARO_LIST_FOR_EACH (link, &base->collectives.active) {
        const faro_step_header_t *state = &FARO_CONTAINER_OF(link, faro_collective_t, link)->state;
        for (uint64_t step = state->step; step <= last_step(base); step++) {
            if (plan(base, step).peer == peer) {
                return true;
            }
        }
    }
    return false;
}

void faro_collectives_fail(faro_comm_base_t *base)
{
    FARO_LIST_FOR_EACH (link, &base->collectives.active) {
        faro_collective_t *collective = FARO_CONTAINER_OF(link, faro_collective_t, link);
        if (collective->completion != NULL) {
            end(collective, faro_failure_raise(&base->losses.first));
        }
    }
}

void faro_collectives_init(faro_comm_base_t *base)
{
    faro_list_init(&base->collectives.active);
    faro_list_init(&base->collectives.early_steps);
    base->messages.handlers[FARO_TAG_COLLECTIVE] = (faro_handler_t){.run = on_step, .arg = base};
}

void faro_collectives_cleanup(faro_comm_base_t *base)
{
    FARO_LIST_FOR_EACH (link, &base->collectives.active) {
        collective_free(FARO_CONTAINER_OF(link, faro_collective_t, link));
    }
    FARO_LIST_FOR_EACH (link, &base->collectives.early_steps) {
        free(FARO_CONTAINER_OF(link, early_step_t, link));
    }
}
