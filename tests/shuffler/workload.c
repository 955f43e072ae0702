/* Makes a workload's messages, and takes them through a shuffler. */
#include "tests/shuffler/workload.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { COPIED_SIZE = 2048, TEXT_SIZE = 1024 };

workload_t workload_small(uint32_t id)
{
    return (workload_t){
        .id = id, .partitions = 11, .messages = 300, .max_metadata = 20, .max_payload = 300};
}

bool workload_full_size(const workload_t *workload, plan_t *plan)
{
    plan->metadata_size = workload->max_metadata;
    plan->payload_size = workload->max_payload;
    return true;
}

bool workload_all_to_first(const workload_t *workload, plan_t *plan)
{
    plan->partition = 0;
    return workload_full_size(workload, plan);
}

bool workload_plan(const workload_t *workload, int source, uint32_t writer, uint32_t index,
                   plan_t *plan)
{
    test_random_t random = {workload->salt << 32 | workload->id};
    random.state =
        test_random_next(&random) ^ ((uint64_t)source << 48 | (uint64_t)writer << 32 | index);
    *plan = (plan_t){.source = source, .writer = writer, .index = index};
    plan->key = test_random_next(&random);
    plan->partition = (uint32_t)test_random_below(&random, workload->partitions);
    plan->metadata_size = test_random_below(&random, workload->max_metadata + 1);
    plan->payload_size = test_random_below(&random, workload->max_payload + 1);
    return workload->shape == NULL || workload->shape(workload, plan);
}

/* Cheaper than the generator, yet no two words of a message are alike. */
static uint64_t word_at(uint64_t key, size_t offset)
{
    return key + offset * UINT64_C(0x0123456789abcdef);
}

static void fill(uint64_t key, char *data, size_t size)
{
    size_t offset = 0;
    for (; offset + sizeof key <= size; offset += sizeof key) {
        const uint64_t word = word_at(key, offset);
        memcpy(data + offset, &word, sizeof word);
    }
    if (offset < size) {
        const uint64_t word = word_at(key, offset);
        memcpy(data + offset, &word, size - offset);
    }
}

static bool holds(uint64_t key, const char *data, size_t size)
{
    uint64_t difference = 0;
    size_t offset = 0;
    for (; offset + sizeof key <= size; offset += sizeof key) {
        uint64_t word;
        memcpy(&word, data + offset, sizeof word);
        difference |= word ^ word_at(key, offset);
    }
    const uint64_t last = word_at(key, offset);
    return difference == 0 && (offset == size || memcmp(data + offset, &last, size - offset) == 0);
}

void workload_fill(const plan_t *plan, void *metadata, void *payload)
{
    fill(~plan->key, metadata, plan->metadata_size);
    fill(plan->key, payload, plan->payload_size);
}

static bool is_aligned(const void *payload, size_t size)
{
    return (uintptr_t)payload % (size >= 4 * FARO_KIB ? 64 : 8) == 0;
}

static const char *first_difference(const plan_t *plan, const faro_message_t *message)
{
    if (message->source != plan->source) {
        return "source";
    }
    if (message->metadata_size != plan->metadata_size ||
        message->payload_size != plan->payload_size) {
        return "size";
    }
    if (!holds(~plan->key, message->metadata, plan->metadata_size)) {
        return "metadata";
    }
    if (!holds(plan->key, message->payload, plan->payload_size)) {
        return "payload";
    }
    return is_aligned(message->payload, message->payload_size) ? NULL : "alignment";
}

void workload_expect(const plan_t *plan, const faro_message_t *message)
{
    const char *difference = first_difference(plan, message);
    ASSERT_MSG(difference == NULL,
               "partition %u: wrong %s; expected message %u of rank %d, writer %u (%zu + %zu "
               "bytes), and got one of rank %d (%zu + %zu bytes)",
               plan->partition, difference, plan->index, plan->source, plan->writer,
               plan->metadata_size, plan->payload_size, message->source, message->metadata_size,
               message->payload_size);
}

faro_status_t workload_try_create(faro_context_t *ctx, const workload_t *workload,
                                  faro_shuffler_t **shuffler)
{
    faro_shuffler_options_t options = FARO_SHUFFLER_OPTIONS_INIT;
    options.owner = workload->owner;
    return faro_shuffler_create(ctx, workload->id, workload->partitions, &options, shuffler);
}

faro_shuffler_t *workload_create(faro_context_t *ctx, const workload_t *workload)
{
    faro_shuffler_t *shuffler;
    ASSERT_OK(workload_try_create(ctx, workload, &shuffler));
    return shuffler;
}

/* With no writer, these two use the thread's own. */
static faro_status_t write_by_copy(const plan_t *plan, faro_shuffler_t *shuffler,
                                   faro_writer_t *writer)
{
    char metadata[COPIED_SIZE];
    char payload[COPIED_SIZE];
    workload_fill(plan, metadata, payload);
    return writer != NULL ? faro_writer_insert(writer, plan->partition, metadata,
                                               plan->metadata_size, payload, plan->payload_size)
                          : faro_shuffler_insert(shuffler, plan->partition, metadata,
                                                 plan->metadata_size, payload, plan->payload_size);
}

static faro_status_t write_in_place(const plan_t *plan, faro_shuffler_t *shuffler,
                                    faro_writer_t *writer)
{
    faro_slot_t slot;
    const faro_status_t status =
        writer != NULL ? faro_writer_reserve(writer, plan->partition, plan->metadata_size,
                                             plan->payload_size, &slot)
                       : faro_shuffler_reserve(shuffler, plan->partition, plan->metadata_size,
                                               plan->payload_size, &slot);
    if (status != FARO_OK) {
        return status;
    }
    ASSERT(slot.metadata_size == plan->metadata_size && slot.payload_size == plan->payload_size);
    ASSERT(is_aligned(slot.payload, slot.payload_size));
    workload_fill(plan, slot.metadata, slot.payload);
    return faro_shuffler_commit(shuffler, &slot);
}

faro_status_t workload_write(faro_context_t *ctx, const workload_t *workload, uint32_t number,
                             faro_shuffler_t *shuffler, faro_writer_t *writer)
{
    faro_status_t status = FARO_OK;
    for (uint32_t index = 0; index < workload->messages && status == FARO_OK; index++) {
        plan_t plan;
        if (workload_plan(workload, faro_rank(ctx), number, index, &plan)) {
            const bool copy =
                (plan.key & 1) && faro_max(plan.metadata_size, plan.payload_size) <= COPIED_SIZE;
            status = (copy ? write_by_copy : write_in_place)(&plan, shuffler, writer);
        }
    }
    return status;
}

typedef struct team {
    faro_context_t *ctx;
    const workload_t *workload;
    faro_shuffler_t *shuffler;
    pthread_mutex_t lock;
    faro_status_t status;
    char message[TEXT_SIZE];
} team_t;

static void write_on_thread(int index, void *arg)
{
    team_t *team = arg;
    faro_writer_t *writer;
    faro_status_t status = faro_shuffler_writer(team->shuffler, (uint32_t)index, &writer);
    if (status == FARO_OK) {
        status = workload_write(team->ctx, team->workload, (uint32_t)index, team->shuffler, writer);
    }
    pthread_mutex_lock(&team->lock);
    if (status != FARO_OK && team->status == FARO_OK) {
        team->status = status;
        snprintf(team->message, sizeof team->message, "%s", faro_error_message());
    }
    pthread_mutex_unlock(&team->lock);
}

faro_status_t workload_insert(faro_context_t *ctx, const workload_t *workload,
                              faro_shuffler_t *shuffler)
{
    if (workload->writers == 0) {
        return workload_write(ctx, workload, 0, shuffler, NULL);
    }
    team_t team = {
        .ctx = ctx, .workload = workload, .shuffler = shuffler, .lock = PTHREAD_MUTEX_INITIALIZER};
    test_run_threads((int)workload->writers, write_on_thread, &team);
    return team.status == FARO_OK ? FARO_OK : faro_fail(team.status, "%s", team.message);
}

faro_status_t workload_finish(faro_shuffler_t *shuffler)
{
    const faro_status_t status = faro_shuffler_insert_finished(shuffler);
    return status == FARO_OK ? faro_shuffler_wait(shuffler, FARO_FOREVER) : status;
}

faro_status_t workload_destroy(faro_shuffler_t *shuffler, faro_status_t status)
{
    char message[TEXT_SIZE];
    snprintf(message, sizeof message, "%s", faro_error_message());
    ASSERT_OK(faro_shuffler_destroy(shuffler));
    return status == FARO_OK ? FARO_OK : faro_fail(status, "%s", message);
}

faro_status_t workload_complete(faro_context_t *ctx, const workload_t *workload,
                                faro_shuffler_t *shuffler)
{
    faro_status_t status = workload_insert(ctx, workload, shuffler);
    if (status == FARO_OK) {
        status = workload_finish(shuffler);
    }
    if (status == FARO_OK) {
        status = workload_verify(ctx, workload, shuffler);
    }
    return workload_destroy(shuffler, status);
}

faro_status_t workload_run(faro_context_t *ctx, const workload_t *workload)
{
    faro_shuffler_t *shuffler;
    const faro_status_t status = workload_try_create(ctx, workload, &shuffler);
    return status == FARO_OK ? workload_complete(ctx, workload, shuffler) : status;
}

faro_shuffler_t *workload_shuffled(faro_context_t *ctx, const workload_t *workload)
{
    faro_shuffler_t *shuffler = workload_create(ctx, workload);
    ASSERT_OK(workload_insert(ctx, workload, shuffler));
    ASSERT_OK(workload_finish(shuffler));
    return shuffler;
}

const char *rank_name(int rank)
{
    static _Thread_local char name[32];
    snprintf(name, sizeof name, "rank %d", rank);
    return name;
}
