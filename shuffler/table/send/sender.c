/* Cutting batches into rounds, and staging small ones. */
#include "shuffler/table/send/sender.h"

#include "shuffler/table/send/scatter.h"

#include <stdlib.h>

/* A round's messages cannot spill while they are open, so all senders' together get an eighth of
 * the limit. Within that, a round is larger than usual if its messages would else be short. */
#define USUAL_ROUND (32 * FARO_MIB)
#define LARGEST_ROUND (128 * FARO_MIB)
#define SHORT_MESSAGE (32 * FARO_KIB)
#define SMALLEST_ROUND (4 * FARO_KIB)
#define MOST_ROWS ((size_t)1 << 19)
#define STEP_ROWS ((size_t)2048)
/* A batch is staged if it would give partitions less than the first, until they get the second. */
#define SMALL_MESSAGE (64 * FARO_KIB)
#define STAGED_MESSAGE (256 * FARO_KIB)
#define MOST_STAGED (16 * FARO_MIB)

/* For each row of a round: its partition, and its part of the plan. */
#define ROW_OVERHEAD (sizeof(uint32_t) + FARO_PLAN_ROW_SIZE)

struct faro_sender {
    faro_outlet_t outlet;
    const faro_rule_t *rule;
    atomic_size_t *num_senders;
    /* NULL if the schema has none. */
    faro_dictionaries_t *dictionaries;

    /* NULL until a batch is staged. */
    faro_builder_t *staged;
    /* Of the staged rows, or else of the round that is being sent. */
    uint32_t *partitions;
    size_t partitions_capacity;
    /* What counts against the limit for those two. */
    size_t reserved;

    /* Two for each field, to measure with. */
    faro_sink_t *sinks;
    /* A number for each partition, and all zero between uses. */
    uint32_t *scratch;
};

faro_status_t faro_sender_create(const faro_outlet_t *outlet, const faro_rule_t *rule,
                                 atomic_size_t *num_senders, faro_sender_t **sender)
{
    const faro_schema_t *schema = outlet->schema;
    faro_sender_t *self = calloc(1, sizeof *self + 2 * schema->num_fields * sizeof *self->sinks +
                                        outlet->num_partitions * sizeof *self->scratch);
    if (self == NULL) {
        return faro_fail_no_memory("a table's writer");
    }
    *self = (faro_sender_t){*outlet, rule, num_senders, .sinks = (faro_sink_t *)(self + 1)};
    self->scratch = (uint32_t *)(self->sinks + 2 * schema->num_fields);
    const faro_status_t status = schema->num_dictionaries > 0
                                     ? faro_dictionaries_create(&self->outlet, &self->dictionaries)
                                     : FARO_OK;
    if (status != FARO_OK) {
        free(self);
        return status;
    }
    atomic_fetch_add(num_senders, 1);
    *sender = self;
    return FARO_OK;
}

static void free_memory(faro_sender_t *self)
{
    faro_builder_destroy(self->staged);
    free(self->partitions);
    /* It fails only for more than was reserved. */
    (void)faro_memory_release(self->outlet.memory, FARO_MEMORY_HOST, self->reserved);
    self->staged = NULL;
    self->partitions = NULL;
    self->partitions_capacity = self->reserved = 0;
}

void faro_sender_destroy(faro_sender_t *sender)
{
    if (sender != NULL) {
        atomic_fetch_sub(sender->num_senders, 1);
        free_memory(sender);
        faro_dictionaries_destroy(sender->dictionaries);
        free(sender);
    }
}

static size_t round_size(const faro_sender_t *self)
{
    const size_t share = faro_memory_limit(self->outlet.memory, FARO_MEMORY_HOST) / 8 /
                         atomic_load(self->num_senders);
    /* Pruning copies a partition's rows, which may be the whole round, outside the limit. */
    const bool prunes =
        self->dictionaries != NULL && faro_dictionaries_are_pruned(self->dictionaries);
    const size_t wanted =
        faro_min(faro_max(self->outlet.num_partitions * SHORT_MESSAGE, USUAL_ROUND),
                 prunes ? USUAL_ROUND : LARGEST_ROUND);
    return faro_max(faro_min(share, wanted), SMALLEST_ROUND);
}

/* Staged rows cannot spill either, and stay while the writer lies idle. */
static size_t staging_size(const faro_sender_t *self)
{
    const size_t share = faro_memory_limit(self->outlet.memory, FARO_MEMORY_HOST) / 32 /
                         atomic_load(self->num_senders);
    return faro_min(faro_min(share, MOST_STAGED), self->outlet.num_partitions * STAGED_MESSAGE);
}

/* Sends rows whose partitions have been found. */
static faro_status_t send_round(faro_sender_t *self, const struct ArrowArray *batch,
                                faro_rows_t range)
{
    faro_plan_t plan;
    faro_status_t status =
        faro_plan_init(&plan, range, self->partitions, self->outlet.num_partitions, self->scratch);
    if (status != FARO_OK) {
        return status;
    }
    /* The messages' extents and padding come on top of the round's rows. */
    status =
        faro_scatter(&self->outlet, self->dictionaries, batch, &plan, round_size(self) / 4 * 5);
    faro_plan_cleanup(&plan);
    return status;
}

faro_status_t faro_sender_flush(faro_sender_t *sender)
{
    if (faro_builder_length(sender->staged) == 0) {
        return FARO_OK;
    }
    const struct ArrowArray *rows = faro_builder_show(sender->staged);
    const faro_status_t status = send_round(sender, rows, faro_all_rows(rows));
    faro_builder_clear(sender->staged);
    return status;
}

/* Counts the memory that the sender keeps between inserts. If it has grown too large, as when other
 * writers have joined or another column has become the widest, it is given up. */
static faro_status_t count_memory(faro_sender_t *self)
{
    const size_t size = (self->staged != NULL ? self->staged->capacity : 0) +
                        self->partitions_capacity * sizeof *self->partitions;
    if (size <= 3 * staging_size(self) &&
        (size == self->reserved || faro_memory_reserve(self->outlet.memory, FARO_MEMORY_HOST,
                                                       size - self->reserved) == FARO_OK)) {
        self->reserved = size;
        return FARO_OK;
    }
    const faro_status_t status = faro_sender_flush(self);
    free_memory(self);
    return status;
}

/* Writes the rows' partitions behind those of the staged rows. */
static faro_status_t find_partitions(faro_sender_t *self, const struct ArrowArray *batch,
                                     faro_rows_t range, const uint32_t *supplied)
{
    const size_t num_staged = faro_builder_length(self->staged);
    if (num_staged + range.count > self->partitions_capacity) {
        const size_t capacity = 2 * num_staged + range.count;
        uint32_t *partitions = realloc(self->partitions, capacity * sizeof *partitions);
        if (partitions == NULL) {
            return faro_fail_no_memory("a table's partitions");
        }
        self->partitions = partitions;
        self->partitions_capacity = capacity;
    }
    return faro_rule_apply(self->rule, batch, range, supplied, self->partitions + num_staged);
}

static faro_status_t stage(faro_sender_t *self, const struct ArrowArray *batch,
                           const uint32_t *supplied)
{
    const faro_rows_t range = faro_all_rows(batch);
    faro_status_t status = self->staged == NULL
                               ? faro_builder_create(self->outlet.schema->fields, &self->staged)
                               : FARO_OK;
    if (status != FARO_OK) {
        return status;
    }
    const size_t rows = faro_builder_length(self->staged) + range.count;
    const size_t most = staging_size(self);
    if (faro_builder_plan(self->staged, batch, range) >
            most - faro_min(most, rows * ROW_OVERHEAD) ||
        rows > MOST_ROWS) {
        status = faro_sender_flush(self);
        (void)faro_builder_plan(self->staged, batch, range); /* alone, it is known to fit */
    }
    if (status == FARO_OK) {
        status = find_partitions(self, batch, range, supplied);
    }
    return status == FARO_OK ? faro_builder_append(self->staged, batch, range, 2) : status;
}

/* Adds rows to what the sinks have measured, if the round then stays within `budget` bytes. */
static bool try_adding(faro_sender_t *self, const struct ArrowArray *batch, faro_rows_t rows,
                       size_t budget, size_t *weight)
{
    const faro_field_t *root = self->outlet.schema->fields;
    faro_sink_t *trial = self->sinks + root->span;
    memcpy(trial, self->sinks, root->span * sizeof *trial);
    faro_sink_measure(root, batch, &rows, trial);
    const size_t size = faro_sinks_size(root, trial) + trial->length * ROW_OVERHEAD;
    if (faro_sinks_find_overflow(root, trial) != NULL || size > budget) {
        return false;
    }
    memcpy(self->sinks, trial, root->span * sizeof *trial);
    *weight = size;
    return true;
}

/* Finds the rows from `range->first` on that make the next round, and their weight in bytes. They
 * are checked and measured in steps, so that the second finds them in the cache. */
static faro_status_t choose_round(faro_sender_t *self, const struct ArrowArray *batch,
                                  faro_rows_t *range, size_t *weight)
{
    const faro_schema_t *schema = self->outlet.schema;
    const size_t left = (size_t)batch->length - range->first;
    const size_t most = left <= MOST_ROWS ? left : faro_min(MOST_ROWS, left / 2);
    const size_t budget = round_size(self);
    memset(self->sinks, 0, schema->num_fields * sizeof *self->sinks);
    range->count = *weight = 0;
    for (size_t step = faro_min(STEP_ROWS, budget / ROW_OVERHEAD);
         step > 0 && range->count < most;) {
        const faro_rows_t rows =
            faro_range(range->first + range->count, faro_min(step, most - range->count));
        const faro_status_t status = faro_array_check(schema, schema->fields, batch, rows);
        if (status != FARO_OK) {
            return status;
        }
        if (try_adding(self, batch, rows, budget, weight)) {
            range->count += rows.count;
        } else {
            step = *weight < budget / 2 ? rows.count / 2 : 0;
        }
    }
    if (range->count == 0) {
        /* A row that is larger than a round goes alone. */
        range->count = 1;
        *weight = SIZE_MAX;
    } else if (range->count < left && range->count > left / 2) {
        /* Two even rounds are better than a large and a tiny one. */
        range->count = (left + 1) / 2;
    }
    return FARO_OK;
}

/* A reader may have a far smaller limit. So a large round ends once one partition has as many rows
 * as would make a usual round. Returns how many of the `count` rows it keeps. */
static size_t shorten_if_skewed(faro_sender_t *self, size_t count, size_t weight)
{
    if (weight <= USUAL_ROUND) {
        return count;
    }
    const size_t most = faro_max(count * USUAL_ROUND / weight, 1);
    size_t kept = 0;
    while (kept < count && self->scratch[self->partitions[kept]] < most) {
        self->scratch[self->partitions[kept++]]++;
    }
    for (size_t row = 0; row < kept; row++) {
        self->scratch[self->partitions[row]] = 0;
    }
    return kept;
}

static faro_status_t insert_rows(faro_sender_t *self, const struct ArrowArray *batch,
                                 const uint32_t *supplied)
{
    const size_t length = (size_t)batch->length;
    const size_t small =
        faro_min(staging_size(self) / 2, self->outlet.num_partitions * SMALL_MESSAGE);
    for (faro_rows_t range = {0}; range.first < length; range.first += range.count) {
        size_t weight;
        faro_status_t status = choose_round(self, batch, &range, &weight);
        if (status != FARO_OK) {
            return status;
        }
        if (range.count == length && weight < small) {
            return stage(self, batch, supplied);
        }
        status = faro_sender_flush(self);
        if (status == FARO_OK) {
            status = find_partitions(self, batch, range, supplied);
        }
        if (status == FARO_OK) {
            range.count = shorten_if_skewed(self, range.count, weight);
            status = send_round(self, batch, range);
        }
        if (status != FARO_OK) {
            return status;
        }
    }
    return FARO_OK;
}

static faro_status_t adopt_dictionaries(faro_sender_t *self, struct ArrowArray *batch)
{
    bool differ;
    faro_status_t status = faro_dictionaries_examine(self->dictionaries, batch, &differ);
    if (status == FARO_OK && differ) {
        status = faro_sender_flush(self);
    }
    if (status == FARO_OK) {
        faro_dictionaries_adopt(self->dictionaries, batch);
    }
    return status;
}

faro_status_t faro_sender_insert(faro_sender_t *sender, struct ArrowArray *batch,
                                 const uint32_t *supplied)
{
    faro_status_t status = faro_batch_check_shape(sender->outlet.schema, batch);
    if (status != FARO_OK || batch->length == 0) {
        return status;
    }
    if (sender->dictionaries != NULL) {
        status = adopt_dictionaries(sender, batch);
    }
    if (status == FARO_OK) {
        status = insert_rows(sender, batch, supplied);
    }
    return status == FARO_OK ? count_memory(sender) : status;
}
