/* The promises about an engine as a whole: what it says of itself, and how it ends. */
#include "probe.h"

#include <string.h>

static void ranks_agree(probe_t *probe)
{
    comm_engine_t *engine = probe->engine;
    const int mine[] = {engine->rank(engine), engine->size(engine)};
    faro_gathered_t *all;

    awaiting(probe, "an allgather", NULL, 0);
    must(probe, faro_comm_allgather(engine, mine, sizeof mine, &all), "allgather");
    for (int rank = 0; rank < probe->size; rank++) {
        int theirs[2];
        memcpy(theirs, (const char *)all->data + all->offsets[rank], sizeof theirs);
        expect(probe, theirs[0] == rank && theirs[1] == probe->size,
               "rank %d takes itself for rank %d of %d", rank, theirs[0], theirs[1]);
    }
    faro_gathered_free(all);

    const int *peers = engine->peers(engine);
    unsigned char *listed = scratch(probe, (size_t)probe->size);
    listed[probe->rank] = 1;
    for (int i = 0; i < probe->size - 1; i++) {
        expect(probe, peers[i] >= 0 && peers[i] < probe->size && listed[peers[i]]++ == 0,
               "`peers` lists rank %d wrongly", peers[i]);
    }
}

static void attributes_are_sound(probe_t *probe)
{
    const faro_comm_attributes_t *attributes = probe->engine->attributes(probe->engine);

    expect(probe, strncmp(attributes->component, "comm/", strlen("comm/")) == 0,
           "the component calls itself \"%s\"", attributes->component);
    expect(probe, attributes->transports != NULL, "`transports` is NULL");
    expect(probe,
           attributes->max_message_size > 0 && attributes->max_transfer_size > 0 &&
               attributes->eager_size > 0,
           "a limit is zero");
    expect(probe, attributes->threads <= FARO_THREADS_FUNNELED, "%d is no thread level",
           attributes->threads);
}

/* The other half of this promise, that no living peer is reported, is watched all along. */
static void losses_are_reported(probe_t *probe)
{
    bool claimed = probe->engine->attributes(probe->engine)->capabilities & FARO_COMM_CAP_SURVIVES;
    skip(probe, claimed ? "a rank would have to die" : "the engine does not claim it");
}

static void abort_ends_the_job(probe_t *probe)
{
    skip(probe, "it would end this one");
}

static void on_orphan_done(comm_engine_t *engine, faro_status_t status, void *arg)
{
    operation_t *op = arg;
    (void)engine;
    expect_refusal(op->probe, status, "a barrier that rank 0 never joined");
    op->completions++;
}

static void on_last_message(probe_t *probe, const faro_am_t *message, void *arg)
{
    (void)arg;
    expect_filled(probe, message->data, message->data_size, (uint64_t)message->source, 0,
                  "the last message");
}

static void finalize_completes_all(probe_t *probe)
{
    comm_engine_t *engine = probe->engine;
    const atomic_size_t *arrivals = listen_for(probe, on_last_message, NULL);
    const void *data = filled(probe, MIB, (uint64_t)probe->rank);
    operation_t *send = operation(probe, NULL, NULL);
    operation_t *orphan = operation(probe, NULL, NULL);

    must(probe, engine->send(engine, probe->next, probe->tag, NULL, 0, data, MIB, on_done, send),
         "send");
    if (probe->rank != 0) {
        must(probe, engine->barrier(engine, on_orphan_done, orphan), "barrier");
    }
    awaiting(probe, "finalize to return", NULL, 0);
    must(probe, engine->finalize(engine), "finalize");

    expect(probe, *arrivals == 1 && send->completions == 1,
           "finalize returned with a send under way");
    expect(probe, orphan->completions == (probe->rank != 0),
           "a barrier that rank 0 never joined did not end");
    expect_refusal(probe,
                   engine->send(engine, probe->next, probe->tag, NULL, 0, NULL, 0, NULL, NULL),
                   "a send after finalize");
    must(probe, engine->finalize(engine), "a second finalize");
}

const promise_t life_promises[] = {
    {"life", "ranks agree on their numbers, and list each peer once", ranks_agree, 1},
    {"life", "the attributes name the component and its limits", attributes_are_sound, 1},
    {"life", "a lost peer is reported once", losses_are_reported, 2},
    {"life", "abort ends the job", abort_ends_the_job, 1},
    {0},
};

const promise_t finalize_promise = {"life", "finalize ends every operation, and refuses new ones",
                                    finalize_completes_all, 1};
