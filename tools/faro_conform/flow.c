/* Sends numbered chunks to both neighbours, and checks those that they send. */
#include "flow.h"

#include <string.h>

static const struct shape {
    size_t metadata_size;
    size_t payload_size;
} shapes[] = {
    {0, 0},         {8, 0},         {0, 1},          {40, 100},           {300, 4 * KIB},
    {20 * KIB, 64}, {16, 64 * KIB}, {17, 256 * KIB}, {24, 700 * KIB + 1},
};

static void on_notify(void *arg)
{
    flow_t *flow = arg;
    expect(flow->probe, !flow->closed, "notify was called after close had returned");
    flow->notices++;
}

static size_t num_neighbours(const probe_t *probe)
{
    return probe->next == probe->previous ? 1 : 2;
}

static uint64_t seed_of(const flow_t *flow, int source, size_t shape)
{
    return flow->seed << 40 | (uint64_t)source << 8 | shape;
}

flow_t *flow_open(probe_t *probe, uint32_t id, const char *signature, uint64_t seed, size_t count)
{
    flow_t *flow = scratch(probe, sizeof *flow);
    faro_channel_config_t config = {.struct_size = sizeof config,
                                    .id = id,
                                    .signature = signature,
                                    .notify = on_notify,
                                    .arg = flow};

    flow->probe = probe;
    flow->exchange = faro_exchange(probe->ctx);
    flow->seed = seed;
    flow->count = count;
    flow->seen = scratch(probe, 2 * COUNT_OF(shapes));
    must(probe, flow->exchange->open(flow->exchange, &config, &flow->channel), "open");
    return flow;
}

void flow_close(flow_t *flow)
{
    flow->exchange->close(flow->exchange, flow->channel);
    flow->closed = true;
    if (flow->kept != NULL) {
        expect_filled(flow->probe, faro_buffer_data(flow->kept), flow->kept_size, flow->kept_seed,
                      0, "a payload that was kept past close");
        faro_buffer_release(flow->kept);
    }
}

/* Payloads come in turn from the exchange and from the pools. */
static faro_buffer_t *new_payload(flow_t *flow, int peer, size_t size, size_t number)
{
    probe_t *probe = flow->probe;
    faro_buffer_t *payload;

    must(probe,
         number % 2 == 0
             ? flow->exchange->allocate(flow->exchange, flow->channel, peer, size, &payload)
             : faro_buffer_allocate(faro_buffer_manager(probe->ctx), FARO_MEMORY_HOST, size,
                                    &payload),
         "allocate");
    expect(probe,
           faro_buffer_size(payload) >= size && faro_buffer_kind(payload) != FARO_MEMORY_DEVICE,
           "allocate did not give %zu bytes of host memory", size);
    return payload;
}

static faro_status_t send_next(flow_t *flow, int peer, size_t number)
{
    size_t index = number % COUNT_OF(shapes);
    const struct shape *shape = &shapes[index];
    uint64_t seed = seed_of(flow, flow->probe->rank, index);
    char metadata[20 * KIB];
    faro_chunk_t chunk = {.struct_size = sizeof chunk,
                          .peer = peer,
                          .metadata = metadata,
                          .metadata_size = shape->metadata_size,
                          .payload_size = shape->payload_size};

    if (!flow->exchange->can_send(flow->exchange, flow->channel, peer, shape->payload_size)) {
        return FARO_ERR_AGAIN;
    }
    fill(metadata, shape->metadata_size, ~seed, 0);
    if (shape->payload_size > 0) {
        chunk.payload = new_payload(flow, peer, shape->payload_size, number);
        fill(faro_buffer_data(chunk.payload), shape->payload_size, seed, 0);
    }
    faro_buffer_t *payload = chunk.payload;
    faro_status_t status = flow->exchange->send(flow->exchange, flow->channel, &chunk);
    expect(flow->probe, status != FARO_ERR_AGAIN, "send refused what can_send had allowed");
    explicit_bzero(metadata, shape->metadata_size);
    faro_buffer_release(payload);
    return status;
}

static faro_status_t send_all(flow_t *flow)
{
    const int peers[] = {flow->probe->next, flow->probe->previous};
    bool all_sent = true;

    for (size_t side = 0; side < num_neighbours(flow->probe); side++) {
        faro_status_t status = FARO_OK;
        while (flow->sent[side] < flow->count &&
               (status = send_next(flow, peers[side], flow->sent[side])) == FARO_OK) {
            flow->sent[side]++;
            flow->probe->beats++;
        }
        if (status != FARO_OK && status != FARO_ERR_AGAIN) {
            return status;
        }
        all_sent &= status == FARO_OK;
    }
    if (!all_sent || flow->finished) {
        return FARO_OK;
    }
    flow->finished = true;
    return flow->exchange->finish(flow->exchange, flow->channel);
}

/* A chunk may be empty, so it is known by its sizes, and chunks of one shape are counted. */
static void check_chunk(flow_t *flow, const faro_chunk_t *chunk)
{
    probe_t *probe = flow->probe;
    size_t index = 0;

    while (index < COUNT_OF(shapes) && (shapes[index].metadata_size != chunk->metadata_size ||
                                        shapes[index].payload_size != chunk->payload_size)) {
        index++;
    }
    if (!expect(probe,
                index < COUNT_OF(shapes) &&
                    (chunk->payload == NULL) == (chunk->payload_size == 0) &&
                    (chunk->peer == probe->next || chunk->peer == probe->previous),
                "a chunk from rank %d is damaged: it is none that was sent", chunk->peer)) {
        return;
    }

    uint64_t seed = seed_of(flow, chunk->peer, index);
    size_t copies = (flow->count + COUNT_OF(shapes) - 1 - index) / COUNT_OF(shapes);
    expect(probe, flow->seen[2 * index + (chunk->peer != probe->next)]++ < copies,
           "a chunk from rank %d arrived twice", chunk->peer);
    expect(probe, chunk->path > FARO_PATH_LOCAL && chunk->path <= FARO_PATH_RENDEZVOUS,
           "a chunk does not say how it travelled");
    expect_filled(probe, chunk->metadata, chunk->metadata_size, ~seed, 0, "a chunk's metadata");
    if (chunk->payload == NULL) {
        return;
    }
    const void *payload = faro_buffer_data(chunk->payload);
    expect(probe, (uintptr_t)payload % 64 == 0, "a payload is not 64-byte aligned");
    expect_filled(probe, payload, chunk->payload_size, seed, 0, "a chunk's payload");
    if (chunk->payload_size > flow->kept_size) {
        faro_buffer_release(flow->kept);
        flow->kept = faro_buffer_retain(chunk->payload);
        flow->kept_size = chunk->payload_size;
        flow->kept_seed = seed;
    }
}

static faro_status_t receive_all(flow_t *flow)
{
    size_t total = flow->count * num_neighbours(flow->probe);
    faro_chunk_t chunk = FARO_STRUCT_INIT(faro_chunk_t);
    faro_status_t status;

    while ((status = flow->exchange->receive(flow->exchange, flow->channel, &chunk)) == FARO_OK) {
        check_chunk(flow, &chunk);
        faro_buffer_release(chunk.payload);
        flow->received++;
        flow->probe->beats++;
    }
    if (status == FARO_END) {
        flow->ended = true;
        expect(flow->probe, flow->received == total, "the end came after %zu chunks of %zu",
               flow->received, total);
    }
    return status == FARO_END || status == FARO_ERR_AGAIN ? FARO_OK : status;
}

faro_status_t flow_advance(flow_t *flow)
{
    faro_status_t status = send_all(flow);
    if (status == FARO_OK) {
        status = flow->exchange->progress(flow->exchange, flow->channel);
    }
    if (status == FARO_OK) {
        status = receive_all(flow);
    }
    if (status != FARO_OK) {
        return status;
    }
    if (!flow->exchange->is_idle(flow->exchange, flow->channel)) {
        return FARO_ERR_AGAIN;
    }
    expect(flow->probe,
           flow->finished && flow->received == flow->count * num_neighbours(flow->probe),
           "the channel was idle before this rank had finished and received everything");
    return flow->ended ? FARO_OK : receive_all(flow);
}

faro_status_t flow_run(flow_t *flow)
{
    /* Once for the whole loop: a notice with nothing behind it is no sign of life. */
    awaiting(flow->probe, "the channel to move on, and to call notify", NULL, 0);
    for (;;) {
        size_t notices = flow->notices;
        faro_status_t status = flow_advance(flow);
        if (status != FARO_ERR_AGAIN) {
            return status;
        }
        do {
            step(flow->probe);
        } while (flow->notices == notices);
    }
}
