/* Writes a crowd's messages, and checks them as they are read. */
#include "tests/shuffler/crowd.h"

#include <pthread.h>
#include <stdlib.h>

enum { MOST_KEPT = 2, SPARE = 5000 };

typedef struct label {
    uint32_t writer;
    uint32_t index;
} label_t;

typedef struct kept {
    faro_buffer_t *hold;
    faro_message_t message;
    uint32_t shuffler;
} kept_t;

typedef struct run {
    faro_context_t *ctx;
    const crowd_t *crowd;
    uint32_t num_shufflers;
    uint32_t num_writers;
    faro_shuffler_t **shufflers;
    uint32_t short_lived; /* the writer of the thread that lives now */

    pthread_mutex_t lock;
    faro_failure_t failure;

    /* In a stream: one more than the last index, by shuffler, source, writer and partition. */
    uint32_t *seen;
    uint64_t num_read;
    kept_t kept[MOST_KEPT];
} run_t;

int crowd_owner_mixed(uint32_t partition, uint32_t num_partitions, int num_ranks, void *arg)
{
    return partition % 3 == 1 ? FARO_ALL_RANKS
                              : faro_owner_round_robin(partition, num_partitions, num_ranks, arg);
}

static int owner_of(const run_t *run, uint32_t partition)
{
    const workload_t *workload = &run->crowd->workload;
    const faro_owner_fn owner = workload->owner != NULL ? workload->owner : faro_owner_round_robin;
    return owner(partition, workload->partitions, faro_size(run->ctx), NULL);
}

static plan_t plan_of(const run_t *run, uint32_t shuffler, int source, label_t label)
{
    workload_t workload = run->crowd->workload;
    workload.id += shuffler;
    plan_t plan;
    ASSERT(workload_plan(&workload, source, label.writer, label.index, &plan));
    plan.metadata_size = 0;
    return plan;
}

/* Reading. */

static label_t check_message(const run_t *run, uint32_t shuffler, faro_message_t message)
{
    label_t label;
    ck_assert_uint_eq(message.metadata_size, sizeof label);
    memcpy(&label, message.metadata, sizeof label);
    ASSERT(label.writer < run->num_writers && label.index < run->crowd->workload.messages);
    const plan_t plan = plan_of(run, shuffler, message.source, label);
    message.metadata_size = 0;
    workload_expect(&plan, &message);
    ck_assert_uint_eq(message.partition, plan.partition);
    return label;
}

static void let_go(const run_t *run, kept_t *kept)
{
    if (kept->hold != NULL) {
        check_message(run, kept->shuffler, kept->message);
        faro_buffer_release(kept->hold);
        kept->hold = NULL;
    }
}

static faro_status_t keep(run_t *run, uint32_t shuffler, faro_reader_t *reader,
                          const faro_message_t *message)
{
    const uint64_t number = run->num_read / run->crowd->keep_every;
    kept_t *kept = &run->kept[number % MOST_KEPT];
    let_go(run, kept);
    *kept = (kept_t){.message = *message, .shuffler = shuffler};
    return number % 3 == 0 ? faro_reader_detach(reader, &kept->message, &kept->hold)
                           : faro_reader_keep(reader, &kept->hold);
}

static void check_stream_order(run_t *run, uint32_t shuffler, const faro_message_t *message,
                               label_t label)
{
    const size_t sender = (size_t)shuffler * (size_t)faro_size(run->ctx) + (size_t)message->source;
    uint32_t *seen =
        &run->seen[(sender * run->num_writers + label.writer) * run->crowd->workload.partitions +
                   message->partition];
    ck_assert_uint_ge(label.index, *seen);
    *seen = label.index + 1;
}

/* Closes the reader. */
static faro_status_t read_all(run_t *run, uint32_t shuffler, faro_reader_t *reader)
{
    uint64_t next_place = 0;
    uint32_t partition = 0;
    faro_message_t message;
    faro_status_t status;
    while ((status = faro_reader_next(reader, &message)) == FARO_OK) {
        const label_t label = check_message(run, shuffler, message);
        const uint64_t place =
            (uint64_t)message.source << 48 | (uint64_t)label.writer << 32 | label.index;
        ASSERT(message.partition > partition ||
               (message.partition == partition && place >= next_place));
        partition = message.partition;
        next_place = place + 1;
        const int owner = owner_of(run, partition);
        ASSERT(owner == faro_rank(run->ctx) || owner == FARO_ALL_RANKS);
        if (run->crowd->is_streaming) {
            check_stream_order(run, shuffler, &message, label);
        }
        run->num_read++;
        if (run->crowd->keep_every > 0 && run->num_read % run->crowd->keep_every == 0 &&
            (status = keep(run, shuffler, reader, &message)) != FARO_OK) {
            break;
        }
    }
    faro_reader_close(reader);
    return status == FARO_END ? FARO_OK : status;
}

/* FARO_END, FARO_ERR_TIMEOUT or a failure. */
static faro_status_t take_all(run_t *run, uint32_t shuffler, int64_t timeout_ms)
{
    faro_reader_t *reader;
    faro_status_t status;
    do {
        status = faro_shuffler_take(run->shufflers[shuffler], timeout_ms, &reader);
    } while (status == FARO_OK && (status = read_all(run, shuffler, reader)) == FARO_OK);
    return status;
}

static faro_status_t read_shuffler(run_t *run, uint32_t number)
{
    faro_shuffler_t *shuffler = run->shufflers[number];
    if (run->crowd->is_streaming) {
        const faro_status_t status = take_all(run, number, FARO_FOREVER);
        return status == FARO_END ? FARO_OK : status;
    }
    const uint32_t *partitions;
    const size_t count = faro_shuffler_local_partitions(shuffler, &partitions);
    faro_status_t status = faro_shuffler_wait(shuffler, FARO_FOREVER);
    for (size_t i = 0; i < count && status == FARO_OK; i++) {
        const uint32_t partition = partitions[run->crowd->is_backwards ? count - 1 - i : i];
        const uint64_t before = run->num_read;
        uint64_t stated;
        faro_reader_t *reader;
        ASSERT_OK(faro_shuffler_partition_size(shuffler, partition, &stated, NULL));
        ASSERT_OK(faro_shuffler_extract(shuffler, partition, &reader));
        status = read_all(run, number, reader);
        ASSERT(status != FARO_OK || run->num_read - before == stated);
    }
    return status;
}

static void expect_all_read(const run_t *run)
{
    const workload_t *workload = &run->crowd->workload;
    uint64_t expected = 0;
    for (uint32_t shuffler = 0; shuffler < run->num_shufflers; shuffler++) {
        for (int source = 0; source < faro_size(run->ctx); source++) {
            for (uint64_t i = 0; i < (uint64_t)run->num_writers * workload->messages; i++) {
                const label_t label = {(uint32_t)(i % run->num_writers),
                                       (uint32_t)(i / run->num_writers)};
                const int owner = owner_of(run, plan_of(run, shuffler, source, label).partition);
                expected += owner == faro_rank(run->ctx) || owner == FARO_ALL_RANKS;
            }
        }
    }
    ck_assert_uint_eq(run->num_read, expected);
}

/* Writing. */

typedef struct open_slot {
    faro_slot_t slot;
    plan_t plan;
    bool is_open;
} open_slot_t;

static faro_status_t commit(faro_shuffler_t *shuffler, open_slot_t *open)
{
    if (!open->is_open) {
        return FARO_OK;
    }
    open->is_open = false;
    const label_t label = {open->plan.writer, open->plan.index};
    memcpy(open->slot.metadata, &label, sizeof label);
    workload_fill(&open->plan, NULL, open->slot.payload);
    return open->slot.payload_size == open->plan.payload_size
               ? faro_shuffler_commit(shuffler, &open->slot)
               : faro_shuffler_commit_partial(shuffler, &open->slot, open->plan.payload_size);
}

/* `last` is the writer's slot that may still be open. */
static faro_status_t write_one(const run_t *run, uint32_t number, faro_writer_t *writer,
                               label_t label, open_slot_t *last)
{
    faro_shuffler_t *shuffler = run->shufflers[number];
    open_slot_t next = {.plan = plan_of(run, number, faro_rank(run->ctx), label), .is_open = true};
    const bool is_untidy = run->crowd->is_untidy;
    const size_t spare = is_untidy && next.plan.key % 4 == 0 ? next.plan.key % SPARE : 0;
    faro_status_t status =
        last->plan.partition == next.plan.partition ? commit(shuffler, last) : FARO_OK;
    if (status == FARO_OK) {
        status = faro_writer_reserve(writer, next.plan.partition, sizeof label,
                                     next.plan.payload_size + spare, &next.slot);
    }
    if (status != FARO_OK || (status = commit(shuffler, last)) != FARO_OK) {
        return status;
    }
    *last = next;
    status = is_untidy ? FARO_OK : commit(shuffler, last);
    const uint32_t every = run->crowd->flush_every;
    return status == FARO_OK && every > 0 && (label.index + 1) % every == 0
               ? faro_writer_flush(writer)
               : status;
}

static faro_status_t write_turn(const run_t *run, uint32_t number, label_t label, uint32_t end)
{
    faro_shuffler_t *shuffler = run->shufflers[number];
    faro_writer_t *writer;
    faro_status_t status = run->crowd->is_short_lived
                               ? faro_shuffler_thread_writer(shuffler, &writer)
                               : faro_shuffler_writer(shuffler, label.writer, &writer);
    open_slot_t last = {0};
    for (; label.index < end && status == FARO_OK; label.index++) {
        status = write_one(run, number, writer, label, &last);
    }
    return status == FARO_OK ? commit(shuffler, &last) : status;
}

/* For the writers from `first`, `step` apart. */
static faro_status_t write_all(run_t *run, uint32_t first, uint32_t step, bool takes)
{
    const uint32_t messages = run->crowd->workload.messages;
    const uint32_t turn = run->crowd->turn > 0 ? run->crowd->turn : messages;
    for (uint32_t index = 0; index < messages; index += turn) {
        for (uint32_t number = 0; number < run->num_shufflers; number++) {
            faro_status_t status = FARO_OK;
            for (uint32_t writer = first; writer < run->num_writers && status == FARO_OK;
                 writer += step) {
                status = write_turn(run, number, (label_t){writer, index},
                                    (uint32_t)faro_min(index + turn, messages));
            }
            if (status == FARO_OK && takes) {
                status = take_all(run, number, 0);
            }
            if (status != FARO_OK && status != FARO_ERR_TIMEOUT) {
                return status;
            }
        }
    }
    return FARO_OK;
}

static void write_on_thread(int index, void *arg)
{
    run_t *run = arg;
    const faro_status_t status = run->crowd->is_short_lived
                                     ? write_all(run, run->short_lived, run->num_writers, false)
                                     : write_all(run, (uint32_t)index, run->crowd->threads, false);
    pthread_mutex_lock(&run->lock);
    faro_failure_keep_first(&run->failure, status);
    pthread_mutex_unlock(&run->lock);
}

static faro_status_t write_crowd(run_t *run)
{
    if (run->crowd->is_short_lived) {
        for (; run->short_lived < run->num_writers; run->short_lived++) {
            test_run_threads(1, write_on_thread, run);
        }
    } else if (run->crowd->threads > 0) {
        test_run_threads((int)run->crowd->threads, write_on_thread, run);
    } else {
        return write_all(run, 0, 1, run->crowd->is_streaming);
    }
    return faro_failure_raise(&run->failure);
}

static faro_status_t shuffle(run_t *run)
{
    const workload_t *workload = &run->crowd->workload;
    faro_shuffler_options_t options = FARO_SHUFFLER_OPTIONS_INIT;
    options.owner = workload->owner;
    options.streaming = run->crowd->is_streaming;
    faro_status_t status = FARO_OK;
    for (uint32_t i = 0; i < run->num_shufflers && status == FARO_OK; i++) {
        status = faro_shuffler_create(run->ctx, workload->id + i, workload->partitions, &options,
                                      &run->shufflers[i]);
    }
    status = status == FARO_OK ? write_crowd(run) : status;
    for (uint32_t i = 0; i < run->num_shufflers && status == FARO_OK; i++) {
        status = faro_shuffler_insert_finished(run->shufflers[i]);
    }
    for (uint32_t i = 0; i < run->num_shufflers && status == FARO_OK; i++) {
        status = read_shuffler(run, i);
    }
    return status;
}

faro_status_t crowd_run(faro_context_t *ctx, const crowd_t *crowd)
{
    run_t run = {.ctx = ctx,
                 .crowd = crowd,
                 .num_shufflers = (uint32_t)faro_max(crowd->shufflers, 1),
                 .num_writers = (uint32_t)faro_max(crowd->workload.writers, 1),
                 .lock = PTHREAD_MUTEX_INITIALIZER};
    run.shufflers = calloc(run.num_shufflers, sizeof(faro_shuffler_t *));
    run.seen = calloc(crowd->is_streaming ? (size_t)run.num_shufflers * (size_t)faro_size(ctx) *
                                                run.num_writers * crowd->workload.partitions
                                          : 1,
                      sizeof run.seen[0]);
    ASSERT(run.shufflers != NULL && run.seen != NULL);

    faro_failure_t failure = {0};
    faro_failure_keep_first(&failure, shuffle(&run));
    for (uint32_t i = 0; i < run.num_shufflers; i++) {
        /* The other ranks may be waiting for any of them. */
        if (failure.status != FARO_OK && run.shufflers[i] != NULL) {
            (void)faro_shuffler_fail(run.shufflers[i], faro_failure_raise(&failure));
        }
        ASSERT_OK(faro_shuffler_destroy(run.shufflers[i]));
    }
    for (size_t i = 0; i < MOST_KEPT; i++) {
        let_go(&run, &run.kept[i]);
    }
    if (failure.status == FARO_OK) {
        expect_all_read(&run);
    }
    free(run.shufflers);
    free(run.seen);
    return faro_failure_raise(&failure);
}
