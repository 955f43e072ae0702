/*
 * A libFuzzer target for a table's schema and messages, as a peer sends them:
 *
 *     | options, 1 byte | size, 2 bytes | schema | size, 2 bytes | label | payload | ...
 *
 * Every payload is a heap block of exactly its size, so that AddressSanitizer sees a read past its
 * end. Each batch that is accepted is read value by value, and then shuffled: it must come back the
 * same.
 */
#include "fuzz.h"
#include "table_digest.h"

#include "shuffler/table/format/message.h"
#include "shuffler/table/receive/assembler.h"

#include <faro/faro.h>
#include <faro/text.h>

/* Keep seeds.py in step. */
enum { STREAMING = 1 };
enum { MOST_MESSAGES = 32, MOST_ROWS = 1000, PARTITIONS = 3 };
/* Messages come from rank 0. */
enum { OWN_RANK = 1 };

typedef struct replay {
    faro_text_t input;
    void *payloads[MOST_MESSAGES];
    size_t count;
} replay_t;

static bool take_piece(faro_text_t *input, faro_text_t *piece)
{
    uint16_t size;
    if (input->size < sizeof size) {
        return false;
    }
    memcpy(&size, input->data, sizeof size);
    *input = faro_text_from(*input, sizeof size);
    *piece = (faro_text_t){input->data, faro_min(size, input->size)};
    *input = faro_text_from(*input, piece->size);
    return true;
}

static faro_status_t next_message(faro_reader_t *reader, faro_message_t *message)
{
    replay_t *replay = (replay_t *)reader;
    faro_text_t piece;
    if (replay->count == MOST_MESSAGES || !take_piece(&replay->input, &piece)) {
        return FARO_END;
    }
    const size_t label_size = faro_min(piece.size, sizeof(faro_table_label_t));
    const size_t size = piece.size - label_size;
    void *payload = replay->payloads[replay->count++] = malloc(faro_max(size, 1));
    REQUIRE(payload != NULL);
    *message = (faro_message_t){.metadata = piece.data,
                                .metadata_size = label_size,
                                .payload = memcpy(payload, piece.data + label_size, size),
                                .payload_size = size};
    return FARO_OK;
}

/* The payloads outlive the batches. */
static faro_status_t detach_message(faro_reader_t *reader, faro_message_t *message,
                                    faro_buffer_t **hold)
{
    (void)reader, (void)message;
    *hold = NULL;
    return FARO_OK;
}

static faro_context_t *context(void)
{
    static faro_context_t *ctx;
    if (ctx == NULL) {
        static const faro_setting_t settings[] = {
            {"comm", "self"}, {"progress_thread", "0"}, {"memory_limit", "64M"}};
        faro_options_t options = FARO_OPTIONS_INIT;
        options.settings = settings;
        options.num_settings = FARO_ARRAY_SIZE(settings);
        REQUIRE_OK(faro_init(&options, &ctx));
    }
    return ctx;
}

static void expect_partition(faro_table_shuffler_t *shuffler, const faro_field_t *root,
                             uint32_t partition, const uint64_t *digests, size_t length)
{
    struct ArrowArrayStream stream;
    REQUIRE_OK(faro_table_shuffler_extract(shuffler, partition, &stream));
    size_t row = partition;
    for (struct ArrowArray batch;; batch.release(&batch)) {
        fuzz_report(stream.get_next(&stream, &batch) == 0 ? NULL : stream.get_last_error(&stream));
        if (batch.release == NULL) {
            break;
        }
        for (size_t i = 0; i < (size_t)batch.length; i++, row += PARTITIONS) {
            size_t effort = SIZE_MAX;
            REQUIRE(row < length && table_digest(root, &batch, i, &effort) == digests[row]);
        }
    }
    REQUIRE(row >= length);
    stream.release(&stream);
}

/* A column that is no key is refused; any other must hash. */
static void hash_first_column(const faro_schema_t *schema, const struct ArrowSchema *exported,
                              const struct ArrowArray *batch, uint32_t *partitions)
{
    faro_table_options_t options = FARO_TABLE_OPTIONS_INIT;
    options.keys = &schema->fields[1].name;
    options.num_keys = 1;
    for (; options.rule <= FARO_TABLE_RULE_ICEBERG; options.rule++) {
        const faro_status_t status = faro_table_partition(exported, batch, &options, 7, partitions);
        REQUIRE(status != FARO_OK || partitions[0] < 7);
    }
}

static void shuffle_again(const faro_schema_t *schema, struct ArrowArray *batch)
{
    const size_t length = (size_t)batch->length;
    uint64_t digests[MOST_ROWS];
    uint32_t partitions[MOST_ROWS];
    size_t effort = 20000;
    for (size_t row = 0; row < length && row < MOST_ROWS; row++) {
        digests[row] = table_digest(schema->fields, batch, row, &effort);
    }
    if (length > MOST_ROWS || effort == 0) {
        batch->release(batch);
        return;
    }

    struct ArrowSchema exported;
    REQUIRE_OK(faro_schema_export(schema, &exported));
    if (schema->num_fields > 1) {
        hash_first_column(schema, &exported, batch, partitions);
    }
    for (size_t row = 0; row < length; row++) {
        partitions[row] = (uint32_t)(row % PARTITIONS);
    }
    faro_table_options_t options = FARO_TABLE_OPTIONS_INIT;
    options.rule = FARO_TABLE_RULE_SUPPLIED;
    faro_table_shuffler_t *shuffler;
    faro_table_writer_t *writer;
    REQUIRE_OK(
        faro_table_shuffler_create(context(), 0, PARTITIONS, &exported, &options, &shuffler));
    exported.release(&exported);
    REQUIRE_OK(faro_table_shuffler_thread_writer(shuffler, &writer));
    faro_status_t status = faro_table_writer_insert(writer, batch, partitions);
    if (status == FARO_OK) {
        status = faro_table_shuffler_insert_finished(shuffler);
    }
    /* Lists that overlap may come to more than any limit, where nulls hide them from the digest. */
    if (status != FARO_ERR_LIMIT) {
        REQUIRE_OK(status);
        REQUIRE_OK(faro_table_shuffler_wait(shuffler, FARO_FOREVER));
        for (uint32_t partition = 0; partition < PARTITIONS; partition++) {
            expect_partition(shuffler, schema->fields, partition, digests, length);
        }
    }
    REQUIRE_OK(faro_table_shuffler_destroy(shuffler));
}

static void assemble(faro_schema_t *schema, faro_text_t messages, bool is_streaming)
{
    faro_assembler_t *assembler;
    REQUIRE_OK(is_streaming ? faro_assembler_create_streaming(schema, OWN_RANK, &assembler)
                            : faro_assembler_create(schema, OWN_RANK, messages.size, &assembler));
    replay_t replay = {.input = messages};
    const faro_message_source_t source = {next_message, detach_message, (faro_reader_t *)&replay};
    faro_status_t status;
    for (struct ArrowArray batch;
         (status = faro_assembler_next(assembler, source, &batch)) == FARO_OK;) {
        shuffle_again(schema, &batch);
    }
    REQUIRE(status == FARO_END || status == FARO_ERR_CORRUPT);
    faro_assembler_destroy(assembler);
    for (size_t i = 0; i < replay.count; i++) {
        free(replay.payloads[i]);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0) {
        return 0;
    }
    faro_text_t input = {(const char *)data + 1, size - 1}, encoded;
    faro_schema_t *schema;
    if (take_piece(&input, &encoded) &&
        faro_schema_decode(encoded.data, encoded.size, &schema) == FARO_OK) {
        REQUIRE_OK(faro_schema_compare(schema, "one", schema, "itself"));
        assemble(schema, input, (data[0] & STREAMING) != 0);
        faro_schema_release(schema);
    }
    return 0;
}
