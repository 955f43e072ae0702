/*
 * Lost peers. A rank that is lost to one is lost to all, or some would wait for it for ever:
 *
 *     A finds B lost      A tells every rank, B too if it may still listen
 *     C hears of it       C drops B, and tells B, in case A cannot; if B is its first loss it tells
 *                         every rank, or the news that C has left might reach one before A's
 *     B hears of it       B withdraws: it drops every peer, and tells each that it has gone
 *
 * A rank also withdraws when it has no memory for something that a peer waits on. The telling needs
 * none: it works from the list of losses.
 *
 * A transport may drop what is unread when it finds a connection closed. So where ranks survive
 * each other, one that leaves stays until the others have answered, or they might blame it.
 */
#include "mca/comm/base/collective/collective.h"
#include "mca/comm/base/message.h"

#include <stdlib.h>

/* The component may itself be short of memory for a moment. */
enum { NOTICE_ATTEMPTS = 32 };

typedef struct watcher {
    faro_link_t link;
    comm_engine_t *engine;
    faro_lost_fn lost;
    void *arg;
    int told; /* of how many losses */
} watcher_t;

static const char *cause_of(const faro_comm_base_t *base, int peer)
{
    const char *cause = base->peers[peer].cause;
    return cause != NULL ? cause : base->losses.first.message;
}

static int place_of(const faro_comm_base_t *base, int peer)
{
    int place = 0;
    while (base->order[place] != peer) {
        place++;
    }
    return place + 1;
}

static void describe(const faro_comm_base_t *base, int peer, const char *cause)
{
    faro_error_set("rank %d lost rank %d (peer %d of %d in its order): %s", base->rank, peer,
                   place_of(base, peer), base->size - 1, cause);
}

faro_status_t faro_loss_raise(const faro_comm_base_t *base, int peer)
{
    describe(base, peer, cause_of(base, peer));
    return base->peers[peer].status;
}

static void mark(faro_comm_base_t *base, int peer, faro_status_t status)
{
    base->peers[peer].status = status;
    base->losses.peers[base->losses.count++] = peer;
    base->losses.need_attention = base->losses.owes_notices = base->turn.wake_on_leave = true;
}

static void lose(faro_comm_base_t *base, int peer, faro_status_t status, const char *cause,
                 bool first_hand)
{
    faro_peer_t *lost = &base->peers[peer];
    if (lost->status != FARO_OK) {
        return;
    }
    if (lost->cause == NULL) {
        lost->cause = strdup(cause);
    }
    lost->first_hand = first_hand;
    mark(base, peer, status);
    describe(base, peer, lost->cause != NULL ? lost->cause : cause);
    faro_failure_keep_first(&base->losses.first, FARO_ERR_PEER_LOST);
}

void faro_loss_withdraw(faro_comm_base_t *base, faro_status_t status)
{
    faro_error_prefix("rank %d has left the job", base->rank);
    faro_failure_keep_first(&base->losses.first,
                            status == FARO_ERR_NO_MEMORY ? status : FARO_ERR_PEER_LOST);
    base->losses.withdrawn = base->losses.need_attention = base->turn.wake_on_leave = true;
    for (int i = 0; i < base->size - 1; i++) {
        if (base->peers[base->order[i]].status == FARO_OK) {
            base->peers[base->order[i]].is_left = true;
            mark(base, base->order[i], status);
        }
    }
}

void faro_loss_report(faro_comm_base_t *base, int peer, faro_status_t status)
{
    if (base->peers[peer].status != FARO_OK) {
        return;
    }
    if (status == FARO_ERR_NO_MEMORY) {
        faro_loss_withdraw(base, status);
    } else {
        lose(base, peer, status == FARO_ERR_CORRUPT ? status : FARO_ERR_PEER_LOST,
             faro_error_message(), true);
    }
}

void faro_comm_peer_lost(faro_comm_base_t *base, int peer, const char *reason)
{
    if (!faro_comm_is_peer(base, peer) || base->peers[peer].unreachable) {
        return;
    }
    faro_peer_t *lost = &base->peers[peer];
    reason = reason != NULL ? reason : "the transport gave no reason";
    lost->unreachable = true;
    base->turn.is_calm = false;
    if (base->phase == FARO_PHASE_OPEN) {
        lose(base, peer, FARO_ERR_PEER_LOST, reason, true);
    } else if (lost->status == FARO_OK) {
        lost->cause = strdup(reason);
        lost->departed = base->losses.need_attention = true;
    }
}

bool faro_comm_is_unreachable(const faro_comm_base_t *base, int peer)
{
    return base->peers[peer].unreachable;
}

/* A peer that hangs up during a round of finalize may just have seen first that it was the last.
 * That is a loss only if this rank turns out to need more from it. */
static void judge_departures(faro_comm_base_t *base)
{
    for (int peer = 0; peer < base->size && base->phase != FARO_PHASE_CLOSED; peer++) {
        if (base->peers[peer].departed &&
            (base->phase == FARO_PHASE_OPEN || faro_collectives_need(base, peer) ||
             !faro_list_is_empty(&base->peers[peer].queue))) {
            lose(base, peer, FARO_ERR_PEER_LOST, "it went away during finalize", true);
        }
    }
}

bool faro_loss_awaits_answers(const faro_comm_base_t *base)
{
    const uint64_t capabilities = base->attributes.capabilities;
    if (!base->losses.withdrawn || (capabilities & FARO_COMM_CAP_SURVIVES) == 0 ||
        (capabilities & FARO_COMM_CAP_ONE_PROCESS) != 0) {
        return false;
    }
    for (int i = 0; i < base->size - 1; i++) {
        const faro_peer_t *peer = &base->peers[base->order[i]];
        if (peer->is_left && !peer->unreachable && !peer->has_dropped_me) {
            return true;
        }
    }
    return false;
}

void faro_loss_record_answer(faro_comm_base_t *base, int source, const faro_wire_t *notice)
{
    if (notice->body.rank == (uint32_t)base->rank || notice->body.rank == (uint32_t)source) {
        base->peers[source].has_dropped_me = true;
    }
}

void faro_loss_hear(faro_comm_base_t *base, int source, const faro_wire_t *notice)
{
    const int length = (int)notice->header_size;
    const char *cause = notice->header;
    const uint32_t rank = notice->body.rank;
    faro_loss_record_answer(base, source, notice);
    if (rank >= (uint32_t)base->size) {
        faro_error_set("it reported the loss of rank %u, which does not exist", rank);
        faro_loss_report(base, source, FARO_ERR_CORRUPT);
    } else if ((int)rank == base->rank) {
        faro_error_set("rank %d lost rank %u: %.*s", source, rank, length, cause);
        faro_loss_withdraw(base, FARO_ERR_PEER_LOST);
    } else {
        faro_error_set("rank %d says: %.*s", source, length, cause);
        lose(base, (int)rank, FARO_ERR_PEER_LOST, faro_error_message(), false);
    }
}

static faro_status_t send_notice(faro_comm_base_t *base, int listener, int lost)
{
    const bool about_me = listener == lost && base->peers[lost].is_left;
    const char *cause = about_me && base->losses.own_cause[0] != '\0' ? base->losses.own_cause
                                                                      : cause_of(base, lost);
    const faro_wire_t notice = {.type = FARO_WIRE_LOST,
                                .header = cause,
                                .header_size = strnlen(cause, FARO_COMM_MAX_HEADER),
                                .body = {.rank = (uint32_t)(about_me ? base->rank : lost)}};
    return faro_packet_send(base, listener, &notice, NULL, 0);
}

/* Whether the listener should hear of the loss at this index of `losses`. */
static bool concerns(const faro_comm_base_t *base, int listener, int index)
{
    if (base->losses.peers[index] == listener) {
        return true;
    }
    const faro_peer_t *lost = &base->peers[base->losses.peers[index]];
    const bool is_sound = base->peers[listener].status == FARO_OK || base->peers[listener].is_left;
    return is_sound && !lost->is_left && (lost->first_hand || index == 0);
}

/* Returns whether the peer has been told all that it should be. */
static bool tell(faro_comm_base_t *base, int listener)
{
    faro_peer_t *peer = &base->peers[listener];
    for (; peer->told < base->losses.count && !peer->unreachable; peer->told++) {
        if (!concerns(base, listener, peer->told)) {
            continue;
        }
        const faro_status_t status = send_notice(base, listener, base->losses.peers[peer->told]);
        if (status == FARO_ERR_AGAIN ||
            (status != FARO_OK && ++peer->failed_notices < NOTICE_ATTEMPTS)) {
            return false;
        }
    }
    return true;
}

static void notify_peers(faro_comm_base_t *base)
{
    base->losses.owes_notices = false;
    for (int i = 0; i < base->size - 1; i++) {
        if (!tell(base, base->order[i])) {
            base->losses.owes_notices = true;
        }
    }
}

void faro_loss_leave(faro_comm_base_t *base)
{
    faro_failure_t callers = {.status = FARO_OK};
    faro_failure_keep_first(&callers, FARO_ERR_STATE);
    faro_error_set("its context has ended without an orderly finalize");
    faro_loss_withdraw(base, FARO_ERR_PEER_LOST);
    if (base->turn.may_enter) {
        notify_peers(base);
    }
    (void)faro_failure_raise(&callers); /* its message says why the context ends */
}

/* Fails what is pending with the peers that are newly lost. */
static void sweep(faro_comm_base_t *base)
{
    for (; base->losses.num_swept < base->losses.count; base->losses.num_swept++) {
        faro_arrivals_abandon(&base->peers[base->losses.peers[base->losses.num_swept]]);
    }
    size_t cursor = 0;
    for (faro_request_t *request; (request = faro_entries_next(&base->work.requests, &cursor));) {
        if (base->peers[request->peer].status != FARO_OK) {
            faro_request_fail(request, faro_loss_raise(base, request->peer));
        }
    }
    faro_collectives_fail(base);
}

static void tell_watchers(faro_comm_base_t *base)
{
    FARO_LIST_FOR_EACH (link, &base->losses.watchers) {
        watcher_t *watcher = FARO_CONTAINER_OF(link, watcher_t, link);
        while (watcher->told < base->losses.num_swept) {
            const int peer = base->losses.peers[watcher->told++];
            faro_failure_t loss = {.status = FARO_OK};
            faro_failure_keep_first(&loss, faro_loss_raise(base, peer));
            base->turn.callbacks += watcher->engine == &base->program.table;
            watcher->lost(watcher->engine, peer, loss.message, watcher->arg);
        }
    }
}

unsigned faro_loss_attend(faro_comm_base_t *base)
{
    const bool troubled = base->losses.need_attention;
    if (troubled) {
        judge_departures(base);
        base->losses.need_attention = false;
    }
    if (base->losses.owes_notices) {
        notify_peers(base);
    }
    if (troubled && base->losses.first.status != FARO_OK) {
        sweep(base);
        tell_watchers(base);
    }
    return troubled;
}

faro_status_t faro_loss_watch(comm_engine_t *engine, faro_lost_fn lost, void *arg)
{
    if (lost == NULL) {
        return faro_fail(FARO_ERR_INVALID, "the function that watches the peers is NULL");
    }
    watcher_t *watcher = malloc(sizeof *watcher);
    if (watcher == NULL) {
        return faro_fail_no_memory("watching the peers");
    }
    *watcher = (watcher_t){.engine = engine, .lost = lost, .arg = arg};
    faro_comm_base_t *base = faro_comm_enter(engine);
    faro_list_push_back(&base->losses.watchers, &watcher->link);
    if (base->losses.count > 0) {
        base->losses.need_attention = base->turn.wake_on_leave = true;
    }
    return faro_comm_leave(base, FARO_OK);
}

void faro_loss_cleanup(faro_comm_base_t *base)
{
    FARO_LIST_FOR_EACH (link, &base->losses.watchers) {
        free(FARO_CONTAINER_OF(link, watcher_t, link));
    }
    for (int peer = 0; peer < base->size; peer++) {
        free(base->peers[peer].cause);
    }
    free(base->losses.peers);
}
