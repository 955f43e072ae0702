/* The promises of progress, sleeping, callbacks and threads. */
#include "probe.h"

#include <time.h>

enum { HOPS = 20, THREADS = 3, SENDS_PER_THREAD = 200, PAUSE_MS = 20 };

static void pause_briefly(void)
{
    const struct timespec pause = {.tv_nsec = PAUSE_MS * 1000L * 1000};
    nanosleep(&pause, NULL);
}

static void start_thread(probe_t *probe, void *(*body)(void *), void *arg, pthread_t *thread)
{
    int error = pthread_create(thread, NULL, body, arg);
    must(probe, error == 0 ? FARO_OK : faro_fail_errno(error, "no thread"), "pthread_create");
}

/* No shuffler has been made, so there is no progress thread to run a callback. */
static void progress_counts(probe_t *probe)
{
    comm_engine_t *engine = probe->engine;
    const atomic_size_t *arrivals = listen_for(probe, NULL, NULL);
    size_t before = *arrivals;

    tell(probe, probe->next, NULL, 0);
    tell(probe, probe->rank, NULL, 0);
    expect(probe, before == 0 && *arrivals == 0, "a handler ran outside progress");

    awaiting(probe, "messages", arrivals, 2);
    while (before < 2) {
        unsigned counted = engine->progress(engine);
        size_t ran = *arrivals - before;
        expect(probe, counted >= ran, "progress ran %zu callbacks and returned %u", ran, counted);
        before += ran;
        if (counted == 0) {
            engine->wait(engine, 1);
        }
    }
}

static void on_hop(probe_t *probe, const faro_am_t *message, void *arg)
{
    comm_engine_t *engine = probe->engine;
    (void)arg;

    /* The length of the header is the number of hops to go. */
    if (message->header_size > 1) {
        tell(probe, probe->next, message->header, message->header_size - 1);
    }
    expect(probe, engine->progress(engine) == 0, "progress did work inside a callback");
    expect_status(probe, faro_comm_barrier(engine), FARO_ERR_STATE,
                  "a blocking barrier inside a callback");
}

static void start_hops(probe_t *probe, void *arg)
{
    tell(probe, probe->next, arg, HOPS);
}

static void callbacks_may_send(probe_t *probe)
{
    const atomic_size_t *arrivals = listen_for(probe, on_hop, NULL);
    void *header = scratch(probe, HOPS);

    must(probe,
         probe->engine->send(probe->engine, probe->next, probe->tag, header, HOPS, header, HOPS,
                             on_done, operation(probe, start_hops, header)),
         "send");
    await(probe, "messages sent by callbacks", arrivals, 2 * HOPS);
}

static void wait_times_out(probe_t *probe)
{
    comm_engine_t *engine = probe->engine;

    awaiting(probe, "a wait with a timeout to return", NULL, 0);
    for (int i = 0; i < 3; i++) {
        engine->progress(engine);
        double start = seconds_now();
        faro_status_t status = engine->wait(engine, PAUSE_MS);
        double slept = (seconds_now() - start) * 1e3;
        if (status != FARO_OK) {
            expect_status(probe, status, FARO_ERR_TIMEOUT, "wait");
            expect(probe, slept > PAUSE_MS - 1, "a wait of %d ms timed out after %.1f ms", PAUSE_MS,
                   slept);
        }
    }
}

static void *wake_later(void *arg)
{
    comm_engine_t *engine = arg;
    pause_briefly();
    engine->wake(engine);
    return NULL;
}

static void wake_ends_wait(probe_t *probe)
{
    comm_engine_t *engine = probe->engine;
    pthread_t waker;

    awaiting(probe, "an earlier wake to end a wait", NULL, 0);
    engine->wake(engine);
    must(probe, engine->wait(engine, FARO_FOREVER), "wait");

    awaiting(probe, "another thread's wake to end a wait", NULL, 0);
    start_thread(probe, wake_later, engine, &waker);
    must(probe, engine->wait(engine, FARO_FOREVER), "wait");
    pthread_join(waker, NULL);
}

static void sleep_until(probe_t *probe, const atomic_size_t *counter, size_t expected)
{
    comm_engine_t *engine = probe->engine;

    awaiting(probe, "events that must end a wait", counter, expected);
    while (*counter < expected) {
        if (engine->progress(engine) == 0) {
            must(probe, engine->wait(engine, FARO_FOREVER), "wait");
        }
    }
}

/* A message goes round the ring, each time to a rank that has had time to fall asleep. The large
 * one may need its sender woken too, for room or for a rendezvous. */
static void events_end_wait(probe_t *probe)
{
    static const size_t sizes[] = {8, 2 * MIB};
    const atomic_size_t *arrivals = listen_for(probe, NULL, NULL);
    const void *data = scratch(probe, 2 * MIB);

    probe->patience = PATIENCE_FOR_PEERS;
    for (size_t lap = 0; lap < COUNT_OF(sizes); lap++) {
        operation_t *op = operation(probe, NULL, NULL);
        sleep_until(probe, arrivals, probe->rank == 0 ? lap : lap + 1);
        if (probe->rank == 0) {
            pause_briefly();
        }
        must(probe,
             probe->engine->send(probe->engine, probe->next, probe->tag, NULL, 0, data, sizes[lap],
                                 on_done, op),
             "send");
        sleep_until(probe, &op->completions, 1);
    }
    sleep_until(probe, arrivals, COUNT_OF(sizes));
}

static void *send_and_progress(void *arg)
{
    probe_t *probe = arg;
    char header[64];

    fill(header, sizeof header, (uint64_t)probe->rank, 0);
    for (int i = 0; i < SENDS_PER_THREAD; i++) {
        tell(probe, probe->next, header, sizeof header);
        probe->engine->progress(probe->engine);
    }
    return NULL;
}

static void on_threaded(probe_t *probe, const faro_am_t *message, void *arg)
{
    (void)arg;
    expect_filled(probe, message->header, message->header_size, (uint64_t)probe->previous, 0,
                  "another thread's message");
}

static void any_thread_may_call(probe_t *probe)
{
    const atomic_size_t *arrivals = listen_for(probe, on_threaded, NULL);
    pthread_t threads[THREADS];

    for (int i = 0; i < THREADS; i++) {
        start_thread(probe, send_and_progress, probe, &threads[i]);
    }
    await(probe, "messages", arrivals, THREADS * SENDS_PER_THREAD);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    meet(probe);
    expect(probe, *arrivals == THREADS * SENDS_PER_THREAD, "more messages came than were sent");
}

const promise_t progress_promises[] = {
    {"progress", "callbacks run inside it, and it counts them", progress_counts, 1},
    {"progress", "callbacks may send, and are never nested", callbacks_may_send, 1},
    {"progress", "a wait ends with its timeout", wait_times_out, 1},
    {"progress", "a wake ends the current wait, or the next", wake_ends_wait, 1},
    {"progress", "an arrival or a completion ends a wait", events_end_wait, 2},
    {"progress", "any thread may call, and callbacks run one at a time", any_thread_may_call, 1},
    {0},
};
