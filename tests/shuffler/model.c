/* The serial model of a shuffle: what a rank's partitions must hold, and in which order. */
#include "tests/shuffler/workload.h"

#include <stdlib.h>

/* Smaller than a plan, since tests of memory count these too. */
typedef struct origin {
    uint32_t partition;
    uint16_t source;
    uint16_t writer;
    uint32_t index;
} origin_t;

typedef struct model {
    const workload_t *workload;
    origin_t *origins;
    size_t count;
    size_t next;
} model_t;

static uint64_t place_in_partition(const origin_t *origin)
{
    return (uint64_t)origin->source << 48 | (uint64_t)origin->writer << 32 | origin->index;
}

static int by_reading_order(const void *left, const void *right)
{
    const origin_t *a = left;
    const origin_t *b = right;
    if (a->partition != b->partition) {
        return a->partition < b->partition ? -1 : 1;
    }
    return place_in_partition(a) < place_in_partition(b) ? -1 : 1;
}

static bool is_local(faro_context_t *ctx, const workload_t *workload, uint32_t partition)
{
    const faro_owner_fn owner = workload->owner != NULL ? workload->owner : faro_owner_round_robin;
    return owner(partition, workload->partitions, faro_size(ctx), NULL) == faro_rank(ctx);
}

static model_t make_model(faro_context_t *ctx, const workload_t *workload)
{
    const size_t writers = faro_max(workload->writers, 1);
    const size_t total = (size_t)faro_size(ctx) * writers * workload->messages;
    model_t model = {.workload = workload, .origins = malloc((total + 1) * sizeof(origin_t))};
    ASSERT(model.origins != NULL);
    for (size_t i = 0; i < total; i++) {
        origin_t origin = {.source = (uint16_t)(i / workload->messages / writers),
                           .writer = (uint16_t)(i / workload->messages % writers),
                           .index = (uint32_t)(i % workload->messages)};
        plan_t plan;
        if (workload_plan(workload, origin.source, origin.writer, origin.index, &plan) &&
            is_local(ctx, workload, plan.partition)) {
            origin.partition = plan.partition;
            model.origins[model.count++] = origin;
        }
    }
    qsort(model.origins, model.count, sizeof(origin_t), by_reading_order);
    return model;
}

/* Partitions are read in ascending order. Adds the bytes that were read to `bytes`. */
static faro_status_t read_partition(model_t *model, uint32_t partition, faro_reader_t *reader,
                                    uint64_t *bytes)
{
    for (;; model->next++) {
        faro_message_t message;
        const faro_status_t status = faro_reader_next(reader, &message);
        if (status < FARO_OK) {
            return status;
        }
        const origin_t *origin = &model->origins[model->next];
        const bool expected = model->next < model->count && origin->partition == partition;
        ASSERT_MSG(expected == (status == FARO_OK), "partition %u has too %s messages", partition,
                   expected ? "few" : "many");
        if (!expected) {
            return FARO_OK;
        }
        plan_t plan;
        workload_plan(model->workload, origin->source, origin->writer, origin->index, &plan);
        workload_expect(&plan, &message);
        *bytes += plan.metadata_size + plan.payload_size;
    }
}

static faro_status_t verify_partition(model_t *model, faro_shuffler_t *shuffler, uint32_t partition)
{
    uint64_t stated_messages;
    uint64_t stated_bytes;
    ASSERT_OK(faro_shuffler_partition_size(shuffler, partition, &stated_messages, &stated_bytes));

    faro_reader_t *reader;
    faro_status_t status = faro_shuffler_extract(shuffler, partition, &reader);
    if (status != FARO_OK) {
        return status;
    }
    const size_t first = model->next;
    uint64_t bytes = 0;
    status = read_partition(model, partition, reader, &bytes);
    faro_reader_close(reader);
    if (status == FARO_OK) {
        ck_assert_uint_eq(stated_messages, model->next - first);
        ck_assert_uint_eq(stated_bytes, bytes);
    }
    return status;
}

faro_status_t workload_verify(faro_context_t *ctx, const workload_t *workload,
                              faro_shuffler_t *shuffler)
{
    const uint32_t *listed;
    const size_t num_listed = faro_shuffler_local_partitions(shuffler, &listed);
    size_t num_local = 0;

    model_t model = make_model(ctx, workload);
    faro_status_t status = FARO_OK;
    for (uint32_t partition = 0; partition < workload->partitions && status == FARO_OK;
         partition++) {
        if (is_local(ctx, workload, partition)) {
            ASSERT(num_local < num_listed && listed[num_local++] == partition);
            status = verify_partition(&model, shuffler, partition);
        }
    }
    free(model.origins);
    ASSERT(status != FARO_OK || num_local == num_listed);
    return status;
}

faro_status_t workload_read(faro_context_t *ctx, const workload_t *workload, uint32_t partition,
                            faro_reader_t *reader)
{
    model_t model = make_model(ctx, workload);
    while (model.next < model.count && model.origins[model.next].partition < partition) {
        model.next++;
    }
    uint64_t bytes = 0;
    const faro_status_t status = read_partition(&model, partition, reader, &bytes);
    free(model.origins);
    return status;
}
