/*
 * Comparing what the ranks propose.
 *
 *                  metadata                        payload
 *     a proposal   the text of its rule and keys   its encoded schema, or nothing
 *     the verdict  a status                        the encoded schema, or the failure's message
 */
#include "shuffler/table/agreement.h"

#include "shuffler/table/rule/rule.h"

#include <faro/reader.h>
#include <faro/writer.h>

#include <stdio.h>
#include <stdlib.h>

/* Round robin gives it the one partition of the proposals. */
enum { JUDGE = 0, RANK_NAME_SIZE = 32 };

static faro_status_t compare_schemas(const faro_message_t *proposal, faro_schema_t **agreed,
                                     int *schema_rank)
{
    const faro_schema_t *first = *agreed;
    if (proposal->payload_size == 0 ||
        (first != NULL && first->encoded_size == proposal->payload_size &&
         memcmp(first->encoded, proposal->payload, first->encoded_size) == 0)) {
        return FARO_OK;
    }
    faro_schema_t *schema;
    faro_status_t status = faro_schema_decode(proposal->payload, proposal->payload_size, &schema);
    if (status != FARO_OK) {
        return faro_fail_while(status, "cannot read the schema of rank %d", proposal->source);
    }
    if (first == NULL) {
        *agreed = schema;
        *schema_rank = proposal->source;
        return FARO_OK;
    }
    char whose_first[RANK_NAME_SIZE], whose[RANK_NAME_SIZE];
    (void)snprintf(whose_first, sizeof whose_first, "rank %d", *schema_rank);
    (void)snprintf(whose, sizeof whose, "rank %d", proposal->source);
    status = faro_schema_compare(first, whose_first, schema, whose);
    faro_schema_release(schema);
    return status;
}

/* `rule` is rank 0's, which the first proposal sets. */
static faro_status_t compare_rules(const faro_message_t *proposal, char **rule)
{
    const size_t size = proposal->metadata_size;
    if (*rule == NULL) {
        *rule = strndup(proposal->metadata, size);
        return *rule != NULL ? FARO_OK : faro_fail_no_memory("a table's keys");
    }
    return strlen(*rule) == size && memcmp(*rule, proposal->metadata, size) == 0
               ? FARO_OK
               : faro_fail(FARO_ERR_MISMATCH,
                           "the ranks' rules or keys differ: rank 0 has %s, but rank %d has %.*s",
                           *rule, proposal->source, (int)size, (const char *)proposal->metadata);
}

static void release_nothing(struct ArrowSchema *schema)
{
    schema->release = NULL;
}

static faro_status_t compare_all(faro_reader_t *reader, faro_schema_t **agreed)
{
    char *rule = NULL;
    int schema_rank = 0;
    faro_status_t status;
    for (faro_message_t proposal; (status = faro_reader_next(reader, &proposal)) == FARO_OK;) {
        status = compare_schemas(&proposal, agreed, &schema_rank);
        if (status == FARO_OK) {
            status = compare_rules(&proposal, &rule);
        }
        if (status != FARO_OK) {
            break;
        }
    }
    free(rule);
    if (status != FARO_END) {
        return status;
    }
    const struct ArrowSchema no_columns = {.format = "+s", .release = release_nothing};
    return *agreed != NULL ? FARO_OK : faro_schema_import(&no_columns, agreed);
}

static faro_status_t send_verdict(faro_agreement_t *self, faro_shuffler_t *proposals)
{
    faro_reader_t *reader;
    faro_status_t status = faro_shuffler_extract(proposals, 0, &reader);
    if (status != FARO_OK) {
        return status;
    }
    faro_schema_t *schema = NULL;
    faro_failure_t finding = {0};
    faro_failure_keep_first(&finding, compare_all(reader, &schema));
    faro_reader_close(reader);
    const faro_text_t payload = finding.status == FARO_OK && schema != NULL
                                    ? (faro_text_t){schema->encoded, schema->encoded_size}
                                    : (faro_text_t){finding.message, strlen(finding.message)};
    status = faro_shuffler_insert(self->verdict, 0, &finding.status, sizeof finding.status,
                                  payload.data, payload.size);
    faro_schema_release(schema);
    return status;
}

/* The verdict's shuffle ends only after every rank has come here, so it alone need be awaited. */
static void close_proposals(faro_shuffler_t *proposals, faro_status_t status, void *arg)
{
    faro_agreement_t *self = arg;
    if (status == FARO_OK && self->is_judge) {
        status = send_verdict(self, proposals);
    }
    if (status == FARO_OK) {
        status = faro_shuffler_insert_finished(self->verdict);
    }
    if (status != FARO_OK) {
        (void)faro_shuffler_fail(self->verdict, status);
    }
}

static faro_status_t read_verdict(faro_reader_t *reader, faro_schema_t **schema)
{
    faro_message_t verdict;
    faro_status_t status = faro_reader_next(reader, &verdict);
    if (status < 0) {
        return status;
    }
    if (status == FARO_END || verdict.metadata_size != sizeof status) {
        return faro_fail(FARO_ERR_CORRUPT, "the verdict on the ranks' schemas is damaged");
    }
    memcpy(&status, verdict.metadata, sizeof status);
    return status < 0
               ? faro_fail(status, "%.*s", (int)verdict.payload_size, (const char *)verdict.payload)
               : faro_schema_decode(verdict.payload, verdict.payload_size, schema);
}

/* If this small shuffle fails, so does that of the rows, whose message is the better one. */
static void conclude(faro_shuffler_t *shuffler, faro_status_t status, void *arg)
{
    faro_agreement_t *self = arg;
    if (status != FARO_OK) {
        return;
    }
    faro_reader_t *reader = NULL;
    status = faro_shuffler_extract(shuffler, 0, &reader);
    if (status == FARO_OK) {
        status = read_verdict(reader, &self->schema);
    }
    faro_failure_keep_first(&self->failure, status);
    faro_reader_close(reader);
    atomic_store(&self->is_over, true);
    if (status != FARO_OK) {
        (void)faro_shuffler_fail(self->rows, faro_failure_raise(&self->failure));
    }
}

faro_status_t faro_agreement_init(faro_agreement_t *agreement, faro_context_t *ctx, uint32_t op_id,
                                  faro_shuffler_t *rows)
{
    const uint32_t id_step = FARO_MAX_TABLE_ID + 1;
    faro_shuffler_options_t options = FARO_SHUFFLER_OPTIONS_INIT;
    options.owner = faro_owner_all;
    options.on_finished = conclude;
    options.finished_arg = agreement;
    agreement->rows = rows;
    agreement->is_judge = faro_rank(ctx) == JUDGE;
    const faro_status_t status =
        faro_shuffler_create(ctx, op_id + id_step, 1, &options, &agreement->verdict);
    if (status != FARO_OK) {
        return status;
    }
    options.owner = faro_owner_round_robin;
    options.on_finished = close_proposals;
    return faro_shuffler_create(ctx, op_id + 2 * id_step, 1, &options, &agreement->proposals);
}

static faro_status_t describe_rule(const faro_table_options_t *options, char **text, size_t *size)
{
    FILE *stream = open_memstream(text, size);
    if (stream == NULL) {
        return faro_fail_no_memory("a table's keys");
    }
    bool failed = fprintf(stream, "the rule %s", faro_rule_name(options->rule)) < 0;
    for (size_t i = 0; i < options->num_keys; i++) {
        failed |= fprintf(stream, "%s \"%s\"", i == 0 ? " on" : ",", options->keys[i]) < 0;
    }
    if (fclose(stream) != 0 || failed) {
        free(*text);
        return faro_fail_no_memory("a table's keys");
    }
    return FARO_OK;
}

faro_status_t faro_agreement_propose(faro_agreement_t *agreement, const faro_schema_t *schema,
                                     const faro_table_options_t *options)
{
    char *rule;
    size_t rule_size;
    faro_status_t status = describe_rule(options, &rule, &rule_size);
    if (status != FARO_OK) {
        return status;
    }
    status = faro_shuffler_insert(agreement->proposals, 0, rule, rule_size,
                                  schema != NULL ? schema->encoded : NULL,
                                  schema != NULL ? schema->encoded_size : 0);
    free(rule);
    if (status == FARO_OK) {
        status = faro_shuffler_insert_finished(agreement->proposals);
    }
    /* Another rank's failure is reported by the shuffle of the rows, in a later call. */
    if (status == FARO_ERR_CANCELLED) {
        return FARO_OK;
    }
    return status == FARO_OK ? FARO_OK : faro_fail_while(status, "cannot send the table's schema");
}

faro_status_t faro_agreement_wait(faro_agreement_t *agreement, int64_t timeout_ms)
{
    if (!atomic_load(&agreement->is_over)) {
        const faro_status_t status = faro_shuffler_wait(agreement->verdict, timeout_ms);
        if (status != FARO_OK) {
            return faro_fail_while(status, "cannot compare the ranks' schemas");
        }
    }
    return faro_failure_raise(&agreement->failure);
}

faro_status_t faro_agreement_cleanup(faro_agreement_t *agreement)
{
    /* The proposals go first, since their callback uses the verdict. */
    const faro_status_t status = faro_shuffler_destroy(agreement->proposals);
    if (status != FARO_OK) {
        return status;
    }
    /* It is refused only where the call above would have been. */
    (void)faro_shuffler_destroy(agreement->verdict);
    faro_schema_release(agreement->schema);
    return FARO_OK;
}
