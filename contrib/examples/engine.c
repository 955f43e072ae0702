/*
 * The engine alone, with no shuffler. Each rank registers a greeting, and sends its handle to the
 * next rank in an active message. That rank fetches the greeting with a get, whose notice tells the
 * owner that the memory is no longer needed.
 */
#include <faro/faro.h>

#include <stdio.h>

enum { TAG_OFFER, TAG_FETCHED };

typedef struct state {
    faro_context_t *ctx;
    faro_region_t *inbox;
    int awaited; /* our own get's completion, and the notice of our neighbour's */
} state_t;

static void check(faro_context_t *ctx, faro_status_t status)
{
    if (status != FARO_OK) {
        faro_abort(ctx, 1, faro_error_message());
    }
}

static void on_got(comm_engine_t *engine, faro_status_t status, void *arg)
{
    state_t *state = arg;
    (void)engine;
    check(state->ctx, status);
    state->awaited--;
}

static void on_fetched(comm_engine_t *engine, const faro_am_t *notice, void *arg)
{
    state_t *state = arg;
    (void)engine, (void)notice;
    state->awaited--;
}

static void on_offer(comm_engine_t *engine, const faro_am_t *offer, void *arg)
{
    state_t *state = arg;
    faro_transfer_t get = FARO_STRUCT_INIT(faro_transfer_t);

    check(state->ctx,
          engine->mem_unpack(engine, offer->source, offer->data, offer->data_size, &get.remote));
    get.local = state->inbox;
    get.size = engine->remote_size(engine, get.remote);
    get.done = on_got;
    get.arg = state;
    get.notify = true;
    get.notice_tag = TAG_FETCHED;
    check(state->ctx, engine->get(engine, &get));
    engine->remote_release(engine, get.remote);
}

int main(void)
{
    faro_context_t *ctx = NULL;
    check(ctx, faro_init(NULL, &ctx));
    comm_engine_t *engine = faro_comm_engine(ctx);
    int rank = engine->rank(engine);

    char greeting[64] = "";
    char fetched[sizeof greeting];
    faro_region_t *outbox;
    state_t state = {.ctx = ctx, .awaited = 2};
    snprintf(greeting, sizeof greeting, "hello from rank %d", rank);
    check(ctx, engine->mem_register(engine, greeting, sizeof greeting, FARO_MEMORY_HOST, &outbox));
    check(ctx,
          engine->mem_register(engine, fetched, sizeof fetched, FARO_MEMORY_HOST, &state.inbox));

    /* No barrier is needed: an offer that comes before its tag is registered is held. */
    check(ctx, engine->tag_register(engine, TAG_OFFER, on_offer, &state));
    check(ctx, engine->tag_register(engine, TAG_FETCHED, on_fetched, &state));

    char handle[FARO_COMM_MAX_HANDLE];
    size_t handle_size;
    check(ctx, engine->mem_pack(engine, outbox, sizeof handle, handle, &handle_size));
    check(ctx, engine->send(engine, (rank + 1) % engine->size(engine), TAG_OFFER, NULL, 0, handle,
                            handle_size, NULL, NULL));

    /* With no shuffler there is no progress thread: the callbacks run here. */
    while (state.awaited > 0) {
        if (engine->progress(engine) == 0) {
            check(ctx, engine->wait(engine, FARO_FOREVER));
        }
    }
    printf("rank %d fetched \"%s\"\n", rank, fetched);

    check(ctx, engine->mem_unregister(engine, outbox));
    check(ctx, engine->mem_unregister(engine, state.inbox));
    check(NULL, faro_finalize(ctx));
    return 0;
}
