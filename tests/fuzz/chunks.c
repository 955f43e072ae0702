/* An exchange whose one peer sends the fuzzer's input. Every payload is a heap block of exactly its
 * size, so that AddressSanitizer sees a read past its end. */
#include "chunks.h"

#include "fuzz.h"
#include "opal/util/util.h"
#include "shuffler/format/chunk.h"

#include <faro/faro.h>
#include <faro/mpe.h>

#define UNUSED __attribute__((unused))

enum { PARTITIONS_READ = 8, MANY_PARTITIONS = 512 };

typedef struct replay {
    faro_exchange_t exchange;
    faro_context_t *ctx;
    faro_text_t input;
    struct {
        faro_chunk_header_t header;
        char body[UINT16_MAX];
    } metadata;
} replay_t;

static bool take(faro_text_t *input, void *bytes, size_t size)
{
    if (size > input->size) {
        return false;
    }
    memcpy(bytes, input->data, size);
    *input = faro_text_from(*input, size);
    return true;
}

static void free_payload(void *data, UNUSED size_t size, UNUSED void *arg)
{
    free(data);
}

/* No mutation would get past the checksums, so they are made right wherever they can be. */
static void restamp(faro_chunk_header_t *header, const void *body, size_t body_size,
                    const void *external, size_t external_size)
{
    if (header->begin <= header->end && header->end <= body_size &&
        faro_chunk_body_size(header) <= body_size && header->external_size <= external_size) {
        const bool with_data = faro_chunk_is(header, FARO_CHUNK_CHECKSUMMED);
        header->flags &= ~(uint32_t)FARO_CHUNK_CHECKSUMMED;
        faro_chunk_stamp(header, body, external, with_data);
    }
}

static faro_status_t receive(faro_exchange_t *exchange, UNUSED faro_channel_t *channel,
                             faro_chunk_t *chunk)
{
    replay_t *self = FARO_CONTAINER_OF(exchange, replay_t, exchange);
    faro_chunk_header_t *header = &self->metadata.header;
    struct {
        uint16_t body, external;
    } size;
    if (!take(&self->input, &size, sizeof size) || !take(&self->input, header, sizeof *header) ||
        size.body == 0 || (size_t)size.body + size.external > self->input.size) {
        self->input.size = 0;
        return FARO_END;
    }

    const size_t inline_size = size.external > 0 ? size.body : 0;
    void *payload;
    chunk->payload_size = size.external > 0 ? size.external : size.body;
    REQUIRE(posix_memalign(&payload, 64, chunk->payload_size) == 0);
    REQUIRE(take(&self->input, self->metadata.body, inline_size));
    REQUIRE(take(&self->input, payload, chunk->payload_size));
    restamp(header, size.external > 0 ? self->metadata.body : payload, size.body,
            size.external > 0 ? payload : NULL, size.external);

    chunk->path = FARO_PATH_EAGER;
    chunk->metadata = &self->metadata;
    chunk->metadata_size = sizeof *header + inline_size;
    REQUIRE_OK(faro_buffer_wrap(faro_buffer_manager(self->ctx), FARO_MEMORY_HOST, payload,
                                chunk->payload_size, free_payload, NULL, &chunk->payload));
    return FARO_OK;
}

static faro_status_t open_channel(faro_exchange_t *exchange,
                                  UNUSED const faro_channel_config_t *config,
                                  faro_channel_t **channel)
{
    *channel = (void *)exchange;
    return FARO_OK;
}

static faro_status_t succeed(UNUSED faro_exchange_t *exchange, UNUSED faro_channel_t *channel)
{
    return FARO_OK;
}

static bool is_idle(faro_exchange_t *exchange, UNUSED faro_channel_t *channel)
{
    return FARO_CONTAINER_OF(exchange, replay_t, exchange)->input.size == 0;
}

static void cancel(UNUSED faro_exchange_t *exchange, UNUSED faro_channel_t *channel,
                   faro_status_t status, const char *reason)
{
    REQUIRE(status < 0 && *reason != '\0');
}

static void close_channel(UNUSED faro_exchange_t *exchange, UNUSED faro_channel_t *channel)
{
}

static void start(replay_t *self)
{
    static const faro_setting_t settings[] = {
        {"comm", "self"}, {"mpe", "tag"}, {"memory_limit", "64M"}, {"progress_thread", "0"}};
    faro_options_t options = FARO_OPTIONS_INIT;
    options.settings = settings;
    options.num_settings = sizeof settings / sizeof *settings;
    REQUIRE_OK(faro_init(&options, &self->ctx));

    /* Nothing is inserted and no wait times out, so the slots that stay are never called. */
    self->exchange = *faro_exchange(self->ctx);
    self->exchange.open = open_channel;
    self->exchange.progress = succeed;
    self->exchange.receive = receive;
    self->exchange.finish = succeed;
    self->exchange.cancel = cancel;
    self->exchange.is_idle = is_idle;
    self->exchange.close = close_channel;
}

static void read_partition(faro_shuffler_t *shuffler, uint32_t partition)
{
    uint64_t promised;
    uint64_t bytes;
    faro_reader_t *reader;
    REQUIRE_OK(faro_shuffler_partition_size(shuffler, partition, &promised, &bytes));
    REQUIRE_OK(faro_shuffler_extract(shuffler, partition, &reader));

    uint64_t count = 0;
    faro_message_t message;
    faro_status_t status;
    while ((status = faro_reader_next(reader, &message)) == FARO_OK) {
        fuzz_touch(message.metadata, message.metadata_size);
        fuzz_touch(message.payload, message.payload_size);
        count++;
    }
    REQUIRE(status == FARO_END ? count == promised
                               : status == FARO_ERR_CORRUPT || status == FARO_ERR_LIMIT);
    faro_reader_close(reader);
}

void check_chunks(faro_text_t input, unsigned options)
{
    static replay_t replay;
    if (replay.ctx == NULL) {
        start(&replay);
    }
    replay.input = input;

    faro_shuffler_options_t with_replay = FARO_SHUFFLER_OPTIONS_INIT;
    with_replay.exchange = &replay.exchange;
    const uint32_t partitions =
        (options & CHUNKS_SHARED_LANES) != 0 ? MANY_PARTITIONS : PARTITIONS_READ;
    faro_shuffler_t *shuffler;
    REQUIRE_OK(faro_shuffler_create(replay.ctx, 0, partitions, &with_replay, &shuffler));
    REQUIRE_OK(faro_shuffler_insert_finished(shuffler));

    const faro_status_t status = faro_shuffler_wait(shuffler, FARO_FOREVER);
    REQUIRE(status == FARO_OK || status == FARO_ERR_CORRUPT || status == FARO_ERR_MISMATCH);
    if (status == FARO_OK && (options & CHUNKS_SPILLED) != 0) {
        size_t spilled;
        REQUIRE_OK(faro_shuffler_spill(shuffler, SIZE_MAX, &spilled));
    }
    for (uint32_t partition = 0; status == FARO_OK && partition < PARTITIONS_READ; partition++) {
        read_partition(shuffler, partition);
    }
    (void)faro_shuffler_destroy(shuffler); /* it repeats the failure, if any */
}
