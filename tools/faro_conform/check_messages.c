/* The promises of active messages and tags. */
#include "probe.h"

#include <string.h>

/* What the sender does with its bytes. */
typedef enum custody {
    CUSTODY_KEEP,          /* leaves them alone */
    CUSTODY_WIPE_AT_DONE,  /* wipes them inside the completion */
    CUSTODY_WIPE_AT_RETURN /* asks for no completion, and wipes them at once */
} custody_t;

/* `count` messages from each rank to each of its targets, all sent before any progress. */
typedef struct traffic {
    size_t count;
    const size_t *sizes; /* taken in turn */
    size_t num_sizes;
    custody_t custody;
    bool to_all; /* or else to the sender itself and its two neighbours */

    unsigned char *seen; /* by source, then by number */
    atomic_size_t completions;
} traffic_t;

typedef struct span {
    void *bytes;
    size_t size;
} span_t;

static uint64_t seed_of(int source, size_t number)
{
    return (uint64_t)source << 32 | number;
}

/* A header holds the message's number, and then a pattern. Every length comes up. */
static size_t header_size_of(size_t number)
{
    return sizeof number + number * 31 % (FARO_COMM_MAX_HEADER - sizeof number + 1);
}

static void on_traffic(probe_t *probe, const faro_am_t *message, void *arg)
{
    traffic_t *traffic = arg;
    size_t number = SIZE_MAX;

    if (message->header_size >= sizeof number) {
        memcpy(&number, message->header, sizeof number);
    }
    if (!expect(probe,
                number < traffic->count && message->header_size == header_size_of(number) &&
                    message->data_size == traffic->sizes[number % traffic->num_sizes],
                "a message from rank %d is damaged: it is none that was sent", message->source)) {
        return;
    }

    uint64_t seed = seed_of(message->source, number);
    const char *what = traffic->custody == CUSTODY_WIPE_AT_DONE
                           ? "data that its sender wiped on completion, so perhaps too early"
                           : "a damaged message's data";
    expect_filled(probe, (const char *)message->header + sizeof number,
                  message->header_size - sizeof number, seed, sizeof number,
                  "a damaged message's header");
    expect_filled(probe, message->data, message->data_size, seed, 1, what);
    expect(probe, traffic->seen[(size_t)message->source * traffic->count + number]++ == 0,
           "message %zu from rank %d arrived twice", number, message->source);
}

static void wipe(probe_t *probe, void *arg)
{
    const span_t *span = arg;
    (void)probe;
    memset(span->bytes, 0, span->size);
}

static void send_numbered(probe_t *probe, traffic_t *traffic, int peer, size_t number)
{
    uint64_t seed = seed_of(probe->rank, number);
    unsigned char header[FARO_COMM_MAX_HEADER];
    span_t *data = scratch(probe, sizeof *data);
    operation_t *op = NULL;

    fill(header, sizeof header, seed, 0);
    memcpy(header, &number, sizeof number);
    /* At an odd address, since only the receiver is promised alignment. */
    data->size = traffic->sizes[number % traffic->num_sizes];
    data->bytes = (char *)filled(probe, data->size + 1, seed) + 1;
    if (traffic->custody != CUSTODY_WIPE_AT_RETURN) {
        op = operation(probe, traffic->custody == CUSTODY_KEEP ? NULL : wipe, data);
        op->group = &traffic->completions;
    }

    must(probe,
         probe->engine->send(probe->engine, peer, probe->tag, header, header_size_of(number),
                             data->bytes, data->size, op == NULL ? NULL : on_done, op),
         "send");
    explicit_bzero(header, sizeof header);
    if (op == NULL) {
        wipe(probe, data);
    }
    probe->beats++;
}

static bool is_target(const probe_t *probe, const traffic_t *traffic, int peer)
{
    return traffic->to_all || peer == probe->rank || peer == probe->next || peer == probe->previous;
}

static void run_traffic(probe_t *probe, traffic_t plan)
{
    traffic_t *traffic = memcpy(scratch(probe, sizeof plan), &plan, sizeof plan);
    traffic->seen = scratch(probe, (size_t)probe->size * plan.count);
    const atomic_size_t *arrivals = listen_for(probe, on_traffic, traffic);
    size_t total = 0;

    for (size_t number = 0; number < plan.count; number++) {
        for (int peer = 0; peer < probe->size; peer++) {
            if (is_target(probe, traffic, peer)) {
                send_numbered(probe, traffic, peer, number);
                total++;
            }
        }
    }
    await(probe, "messages", arrivals, total);
    if (plan.custody != CUSTODY_WIPE_AT_RETURN) {
        await(probe, "completions", &traffic->completions, total);
    }
    /* The sizes may be on the caller's stack. */
    meet(probe);
    linger(probe);
    stop_listening(probe);
}

#define SIZES(array) .sizes = (array), .num_sizes = COUNT_OF(array)

static const size_t mixed_sizes[] = {8, 100, 4 * KIB, 20 * KIB, 1, 300 * KIB};

static void arrive_once(probe_t *probe)
{
    static const size_t sizes[] = {0, 1, 8, 61, 200};
    run_traffic(probe, (traffic_t){.count = 250, SIZES(sizes), .to_all = true});
}

static void done_frees_the_data(probe_t *probe)
{
    run_traffic(probe,
                (traffic_t){.count = 48, SIZES(mixed_sizes), .custody = CUSTODY_WIPE_AT_DONE});
}

static void no_done_copies(probe_t *probe)
{
    run_traffic(probe,
                (traffic_t){.count = 48, SIZES(mixed_sizes), .custody = CUSTODY_WIPE_AT_RETURN});
}

static void any_size(probe_t *probe)
{
    const faro_comm_attributes_t *limits = probe->engine->attributes(probe->engine);
    size_t eager = MIN_OF(limits->eager_size, MIB);
    size_t most = MIN_OF(limits->max_message_size, MIB);
    const size_t sizes[] = {0, eager - 1, eager, eager + 1, most - 1, most, most + 1, 3 * MIB + 5};

    run_traffic(probe, (traffic_t){.count = COUNT_OF(sizes), SIZES(sizes)});
}

static void floods_do_not_deadlock(probe_t *probe)
{
    static const size_t sizes[] = {16, 3 * KIB, 5 * KIB};
    comm_engine_t *engine = probe->engine;

    run_traffic(probe, (traffic_t){.count = 2000, SIZES(sizes), .custody = CUSTODY_WIPE_AT_RETURN});
    awaiting(probe, "can_send to hold again", NULL, 0);
    while (!engine->can_send(engine, probe->next)) {
        step(probe);
    }
}

static void on_empty(probe_t *probe, const faro_am_t *message, void *arg)
{
    (void)arg;
    expect(probe, message->header_size == 0 && message->data_size == 0,
           "an empty message arrived with bytes in it");
    expect(probe, message->source == probe->previous, "a message from rank %d says rank %d",
           probe->previous, message->source);
}

static void held_until_registered(probe_t *probe)
{
    /* The second time round, the tag has been registered before. */
    for (int round = 0; round < 2; round++) {
        tell(probe, probe->next, NULL, 0);
        meet(probe);
        linger(probe);
        await(probe, "the held message", listen_for(probe, on_empty, NULL), 1);
        stop_listening(probe);
        meet(probe);
    }
}

static void held_while_disabled(probe_t *probe)
{
    const atomic_size_t *arrivals = listen_for(probe, on_empty, NULL);

    must(probe, probe->engine->disable(probe->engine), "disable");
    meet(probe);
    tell(probe, probe->next, NULL, 0);
    meet(probe);
    linger(probe);
    expect(probe, *arrivals == 0, "a handler ran while the engine was disabled");
    must(probe, probe->engine->enable(probe->engine), "enable");
    await(probe, "the held message", arrivals, 1);
}

typedef struct tag_census {
    probe_t *probe;
    atomic_size_t arrivals;
    unsigned char seen[FARO_COMM_NUM_TAGS];
} tag_census_t;

static void on_any_tag(comm_engine_t *engine, const faro_am_t *message, void *arg)
{
    tag_census_t *census = arg;
    faro_tag_t tag = message->tag;
    (void)engine;

    expect(census->probe,
           tag < FARO_COMM_NUM_TAGS && message->header_size == sizeof tag &&
               memcmp(message->header, &tag, sizeof tag) == 0 && census->seen[tag]++ == 0,
           "tag %u got a message that is not its own", tag);
    census->arrivals++;
}

static void every_tag_works(probe_t *probe)
{
    comm_engine_t *engine = probe->engine;
    tag_census_t *census = scratch(probe, sizeof *census);

    census->probe = probe;
    meet(probe); /* no rank is still pooling verdicts on a tag */
    for (faro_tag_t tag = 0; tag < FARO_COMM_NUM_TAGS; tag++) {
        must(probe, engine->tag_register(engine, tag, on_any_tag, census), "tag_register");
        must(probe, engine->send(engine, probe->next, tag, &tag, sizeof tag, NULL, 0, NULL, NULL),
             "send");
    }
    await(probe, "messages", &census->arrivals, FARO_COMM_NUM_TAGS);
    expect_refusal(probe, engine->tag_register(engine, 0, on_any_tag, census),
                   "registering a tag twice");
    expect_refusal(probe, engine->tag_register(engine, FARO_COMM_NUM_TAGS, on_any_tag, census),
                   "registering a tag out of range");
    for (faro_tag_t tag = 0; tag < FARO_COMM_NUM_TAGS; tag++) {
        must(probe, engine->tag_unregister(engine, tag), "tag_unregister");
    }
}

static void refusal_starts_nothing(probe_t *probe)
{
    const struct {
        const char *what;
        int peer;
        faro_tag_t tag;
        size_t header_size;
    } sends[] = {
        {"a send to rank -1", -1, probe->tag, 0},
        {"a send past the last rank", probe->size, probe->tag, 0},
        {"a send on a tag out of range", probe->next, FARO_COMM_NUM_TAGS, 0},
        {"a header that is too long", probe->next, probe->tag, FARO_COMM_MAX_HEADER + 1},
    };
    const atomic_size_t *arrivals = listen_for(probe, NULL, NULL);
    const void *header = scratch(probe, FARO_COMM_MAX_HEADER + 1);
    operation_t *op = operation(probe, NULL, NULL);

    for (size_t i = 0; i < COUNT_OF(sends); i++) {
        expect_refusal(probe,
                       probe->engine->send(probe->engine, sends[i].peer, sends[i].tag, header,
                                           sends[i].header_size, NULL, 0, on_done, op),
                       sends[i].what);
    }
    meet(probe);
    linger(probe);
    expect(probe, *arrivals == 0 && op->completions == 0, "a refused send arrived or completed");
}

const promise_t message_promises[] = {
    {"messages", "each arrives exactly once, intact and aligned", arrive_once, 1},
    {"messages", "a send completes only when its data may be reused", done_frees_the_data, 1},
    {"messages", "a send with no completion copies its bytes", no_done_copies, 1},
    {"messages", "any size arrives, up to the declared limits and past them", any_size, 1},
    {"messages", "ranks that flood each other do not deadlock", floods_do_not_deadlock, 1},
    {"messages", "one is held until its tag is registered", held_until_registered, 1},
    {"messages", "one is held while the engine is disabled", held_while_disabled, 1},
    {"messages", "every tag works, and a duplicate or stray one is refused", every_tag_works, 1},
    {"messages", "a refused send starts nothing", refusal_starts_nothing, 1},
    {0},
};
