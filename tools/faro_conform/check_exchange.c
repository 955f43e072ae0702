/* The promises of the metadata-payload exchange. */
#include "flow.h"

#include <string.h>

enum { FEW = 9, MANY = 90, REUSES = 12 };

/* Apart from every check's own id. */
#define SECOND_ID UINT32_MAX

static const char signature[] = "faro_conform";

static void run_whole(probe_t *probe, uint32_t id, uint64_t seed, size_t count)
{
    flow_t *flow = flow_open(probe, id, signature, seed, count);
    must(probe, flow_run(flow), "a channel");
    flow_close(flow);
}

static void chunks_arrive_once(probe_t *probe)
{
    run_whole(probe, probe->tag, 0, MANY);
}

static void empty_channel_ends(probe_t *probe)
{
    run_whole(probe, probe->tag, 0, 0);
}

static void ids_are_reused(probe_t *probe)
{
    for (uint64_t use = 0; use < REUSES; use++) {
        if (probe->rank == 0 && use % 4 == 0) {
            linger(probe);
        }
        run_whole(probe, probe->tag, use, use % FEW);
    }
}

static void ignore(void *arg)
{
    (void)arg;
}

static void open_id_is_refused(probe_t *probe)
{
    flow_t *flow = flow_open(probe, probe->tag, signature, 0, FEW);
    faro_channel_config_t config = {
        .struct_size = sizeof config, .id = probe->tag, .signature = signature, .notify = ignore};
    faro_channel_t *twin;

    expect_status(probe, flow->exchange->open(flow->exchange, &config, &twin), FARO_ERR_EXISTS,
                  "opening an id twice");
    must(probe, flow_run(flow), "a channel");
    flow_close(flow);
}

static void expect_no_credit(probe_t *probe, flow_t *flow, int peer)
{
    faro_exchange_t *exchange = flow->exchange;
    faro_chunk_t chunk = {.struct_size = sizeof chunk, .peer = peer};
    char text[NOTE_SIZE];

    linger(probe);
    expect(probe, !exchange->can_send(exchange, flow->channel, peer, 0),
           "can_send holds for a peer that has not opened the channel");
    expect_status(probe, exchange->send(exchange, flow->channel, &chunk), FARO_ERR_AGAIN,
                  "a send with no credit");

    memset(text, '#', sizeof text);
    exchange->describe(exchange, flow->channel, 8, text);
    expect(probe, strnlen(text, 8) < 8 && text[8] == '#', "describe does not cut its text to fit");
    exchange->describe(exchange, flow->channel, sizeof text, text);
    expect(probe, strstr(text, "rank") != NULL, "describe names no rank: \"%s\"", text);
}

static void unopened_grants_nothing(probe_t *probe)
{
    flow_t *flow = NULL;

    if (probe->rank != 0) {
        flow = flow_open(probe, probe->tag, signature, 0, FEW);
        expect_no_credit(probe, flow, 0);
    }
    meet(probe);
    if (flow == NULL) {
        flow = flow_open(probe, probe->tag, signature, 0, FEW);
    }
    must(probe, flow_run(flow), "a channel");
    flow_close(flow);
}

/* Rank 0 neglects one channel, which the others fill, until a second has run from end to end. */
static void stalls_stay_apart(probe_t *probe)
{
    flow_t *stalled = flow_open(probe, probe->tag, signature, 1, MANY);

    meet(probe);
    for (int i = 0; i < 3; i++) {
        linger(probe);
        if (probe->rank != 0) {
            expect_status(probe, flow_advance(stalled), FARO_ERR_AGAIN, "a stalled channel");
        }
    }
    run_whole(probe, SECOND_ID, 2, FEW);
    must(probe, flow_run(stalled), "the stalled channel");
    flow_close(stalled);
}

static void expect_failure(flow_t *flow, faro_status_t status, faro_status_t wanted,
                           const char *slot, const char *const *quotes)
{
    const char *message = faro_error_message();

    expect_status(flow->probe, status, wanted, slot);
    for (; *quotes != NULL; quotes++) {
        expect(flow->probe, strstr(message, *quotes) != NULL, "the message of %s lacks \"%s\": %s",
               slot, *quotes, message);
    }
}

/* Runs the flow into its failure, which each slot must then repeat. Closing waits until every rank
 * has seen it, so that it can have no other cause. */
static void run_to_failure(flow_t *flow, faro_status_t wanted, const char *const *quotes)
{
    faro_exchange_t *exchange = flow->exchange;
    faro_channel_t *channel = flow->channel;
    faro_chunk_t chunk = {.struct_size = sizeof chunk, .peer = flow->probe->next};

    expect_failure(flow, flow_run(flow), wanted, "the channel", quotes);
    expect_failure(flow, exchange->send(exchange, channel, &chunk), wanted, "send", quotes);
    expect_failure(flow, exchange->progress(exchange, channel), wanted, "progress", quotes);
    expect_failure(flow, exchange->receive(exchange, channel, &chunk), wanted, "receive", quotes);
    expect_failure(flow, exchange->finish(exchange, channel), wanted, "finish", quotes);
    meet(flow->probe);
    flow_close(flow);
}

static void signatures_must_agree(probe_t *probe)
{
    flow_t *flow = flow_open(probe, probe->tag, probe->rank == 0 ? "apples" : "pears", 0, FEW);
    run_to_failure(flow, FARO_ERR_MISMATCH, (const char *const[]){"apples", "pears", NULL});
}

static void cancel_reaches_all(probe_t *probe)
{
    static const char reason[] = "the first reason";
    flow_t *flow = flow_open(probe, probe->tag, signature, 0, MANY);

    if (probe->rank == 1) {
        linger(probe);
        flow->exchange->cancel(flow->exchange, flow->channel, FARO_ERR_LIMIT, reason);
        flow->exchange->cancel(flow->exchange, flow->channel, FARO_ERR_SYSTEM, "a second reason");
    }
    run_to_failure(flow, FARO_ERR_LIMIT, (const char *const[]){"rank 1", reason, NULL});
}

static void close_cancels(probe_t *probe)
{
    flow_t *flow = flow_open(probe, probe->tag, signature, 0, MANY);

    if (probe->rank == 1) {
        linger(probe);
        flow_close(flow);
        meet(probe);
    } else {
        run_to_failure(flow, FARO_ERR_CANCELLED, (const char *const[]){"rank 1", NULL});
    }
    /* The id is as good as new. */
    run_whole(probe, probe->tag, 1, FEW);
}

const promise_t exchange_promises[] = {
    {"exchange", "chunks arrive exactly once, intact and aligned, with notice", chunks_arrive_once,
     2},
    {"exchange", "a channel with no chunks ends", empty_channel_ends, 1},
    {"exchange", "the nth use of an id is one channel, with no barrier", ids_are_reused, 2},
    {"exchange", "an id that is open is refused", open_id_is_refused, 2},
    {"exchange", "a peer grants no credit until it opens, and is named as awaited",
     unopened_grants_nothing, 2},
    {"exchange", "a stalled channel holds up no other", stalls_stay_apart, 2},
    {"exchange", "signatures that differ fail the channel, quoting both", signatures_must_agree, 2},
    {"exchange", "cancel fails the channel everywhere, with rank and cause", cancel_reaches_all, 2},
    {"exchange", "closing an unfinished channel cancels it", close_cancels, 2},
    {0},
};
