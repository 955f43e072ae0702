/* The tools that checks are written with. */
#include "probe.h"

#include "report.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { NAP_MS = 2, LINGER_NAPS = 10 };

struct block {
    struct block *next;
    size_t size;
    alignas(max_align_t) char bytes[];
};

struct listener {
    probe_t *probe;
    handler_fn handler;
    void *arg;
    atomic_size_t arrivals;
};

/* Judging */

static void note(probe_t *probe, outcome_t outcome, const char *text)
{
    pthread_mutex_lock(&probe->lock);
    if (outcome > probe->verdict.outcome) {
        probe->verdict.outcome = outcome;
        snprintf(probe->verdict.note, sizeof probe->verdict.note, "%s", text);
    }
    pthread_mutex_unlock(&probe->lock);
}

bool expect(probe_t *probe, bool holds, const char *format, ...)
{
    if (!holds) {
        char text[NOTE_SIZE];
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(text, sizeof text, format, arguments);
        va_end(arguments);
        note(probe, OUTCOME_BREACH, text);
    }
    return holds;
}

void expect_refusal(probe_t *probe, faro_status_t status, const char *what)
{
    expect(probe, status < 0, "%s was not refused", what);
}

void expect_status(probe_t *probe, faro_status_t status, faro_status_t wanted, const char *what)
{
    expect(probe, status == wanted, "%s gave \"%s\", not \"%s\"", what, faro_status_string(status),
           faro_status_string(wanted));
}

void must(probe_t *probe, faro_status_t status, const char *what)
{
    if (status != FARO_OK) {
        expect(probe, false, "%s failed: %s", what, faro_error_message());
        report_and_abort(probe);
    }
}

void skip(probe_t *probe, const char *reason)
{
    note(probe, OUTCOME_SKIPPED, reason);
}

/* Waiting. The watchdog ends what goes on for too long. */

void awaiting(probe_t *probe, const char *what, const atomic_size_t *counter, size_t expected)
{
    pthread_mutex_lock(&probe->lock);
    probe->awaited = what;
    probe->counter = counter;
    probe->expected = expected;
    pthread_mutex_unlock(&probe->lock);
    probe->beats++;
}

void step(probe_t *probe)
{
    if (faro_progress(probe->ctx) == 0) {
        faro_status_t status = probe->engine->wait(probe->engine, NAP_MS);
        must(probe, status == FARO_ERR_TIMEOUT ? FARO_OK : status, "wait");
    }
}

void await(probe_t *probe, const char *what, const atomic_size_t *counter, size_t expected)
{
    awaiting(probe, what, counter, expected);
    while (*counter < expected) {
        step(probe);
    }
    awaiting(probe, NULL, NULL, 0);
}

void linger(probe_t *probe)
{
    for (int i = 0; i < LINGER_NAPS; i++) {
        step(probe);
    }
}

void meet(probe_t *probe)
{
    /* The rank that is stuck has more to say than those that wait for it, so it goes first. */
    unsigned patience = probe->patience;
    probe->patience = patience > PATIENCE_FOR_PEERS ? 2 * patience : PATIENCE_FOR_PEERS;
    awaiting(probe, "a barrier", NULL, 0);
    must(probe, faro_comm_barrier(probe->engine), "a barrier");
    awaiting(probe, NULL, NULL, 0);
    probe->patience = patience;
}

/* Memory */

void *scratch(probe_t *probe, size_t size)
{
    struct block *block = calloc(1, sizeof *block + size);
    if (block == NULL) {
        faro_abort(probe->ctx, EXIT_TROUBLE, "faro_conform is out of memory");
    }
    block->size = size;
    pthread_mutex_lock(&probe->lock);
    block->next = probe->blocks;
    probe->blocks = block;
    pthread_mutex_unlock(&probe->lock);
    return block->bytes;
}

void free_scratch(probe_t *probe, size_t min_size)
{
    pthread_mutex_lock(&probe->lock);
    for (struct block **link = &probe->blocks; *link != NULL;) {
        struct block *block = *link;
        if (block->size >= min_size) {
            *link = block->next;
            free(block);
        } else {
            link = &block->next;
        }
    }
    pthread_mutex_unlock(&probe->lock);
}

/* Never zero, so that a byte that nobody wrote always shows. */
static unsigned char pattern(uint64_t seed, size_t offset)
{
    uint64_t mixed = (offset + seed * UINT64_C(0x51ed270b9)) * UINT64_C(0x9e3779b97f4a7c15);
    return (unsigned char)(mixed >> 56 ^ mixed >> 35) | 1U;
}

void fill(void *bytes, size_t size, uint64_t seed, size_t offset)
{
    for (size_t i = 0; i < size; i++) {
        ((unsigned char *)bytes)[i] = pattern(seed, offset + i);
    }
}

void *filled(probe_t *probe, size_t size, uint64_t seed)
{
    void *bytes = scratch(probe, size);
    fill(bytes, size, seed, 0);
    return bytes;
}

void expect_filled(probe_t *probe, const void *bytes, size_t size, uint64_t seed, size_t offset,
                   const char *what)
{
    size_t i = 0;
    while (i < size && ((const unsigned char *)bytes)[i] == pattern(seed, offset + i)) {
        i++;
    }
    expect(probe, i == size, "%s: byte %zu of %zu is wrong", what, i, size);
}

/* Callbacks. Each one is held to the promises that all of them make. */

static void enter_callback(probe_t *probe, const comm_engine_t *engine)
{
    expect(probe, probe->callbacks++ == 0, "a callback ran inside or beside another");
    expect(probe, engine == probe->engine, "a callback was given another engine");
}

static void on_message(comm_engine_t *engine, const faro_am_t *message, void *arg)
{
    struct listener *listener = arg;
    probe_t *probe = listener->probe;

    enter_callback(probe, engine);
    expect(probe, message->tag == probe->tag, "a message for tag %u came to the handler of tag %u",
           message->tag, probe->tag);
    expect(probe,
           (message->header_size == 0 || (uintptr_t)message->header % 8 == 0) &&
               (message->data_size == 0 || (uintptr_t)message->data % 8 == 0),
           "a message's bytes are not 8-byte aligned");
    if (expect(probe, message->source >= 0 && message->source < probe->size,
               "a message came from rank %d", message->source) &&
        listener->handler != NULL) {
        listener->handler(probe, message, listener->arg);
    }
    probe->callbacks--;
    listener->arrivals++;
}

const atomic_size_t *listen_for(probe_t *probe, handler_fn handler, void *arg)
{
    struct listener *listener = scratch(probe, sizeof *listener);
    listener->probe = probe;
    listener->handler = handler;
    listener->arg = arg;
    probe->listener = listener;
    must(probe, probe->engine->tag_register(probe->engine, probe->tag, on_message, listener),
         "tag_register");
    return &listener->arrivals;
}

void stop_listening(probe_t *probe)
{
    if (probe->listener != NULL) {
        must(probe, probe->engine->tag_unregister(probe->engine, probe->tag), "tag_unregister");
        probe->listener = NULL;
    }
}

void tell(probe_t *probe, int peer, const void *header, size_t size)
{
    comm_engine_t *engine = probe->engine;
    must(probe, engine->send(engine, peer, probe->tag, header, size, NULL, 0, NULL, NULL), "send");
}

operation_t *operation(probe_t *probe, void (*then)(probe_t *probe, void *arg), void *arg)
{
    operation_t *op = scratch(probe, sizeof *op);
    op->probe = probe;
    op->then = then;
    op->arg = arg;
    return op;
}

void on_done(comm_engine_t *engine, faro_status_t status, void *arg)
{
    operation_t *op = arg;
    probe_t *probe = op->probe;

    if (!expect(probe, op->completions == 0, "an operation completed twice")) {
        return;
    }
    enter_callback(probe, engine);
    must(probe, status, "an accepted operation");
    if (op->then != NULL) {
        op->then(probe, op->arg);
    }
    probe->callbacks--;
    if (op->group != NULL) {
        (*op->group)++;
    }
    op->completions++;
}

void await_done(operation_t *op, const char *what)
{
    await(op->probe, what, &op->completions, 1);
}
