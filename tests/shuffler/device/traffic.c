/* A workload's messages, written and read by a stream. */
#include "tests/shuffler/device/rig.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MOST_IN_BATCH = 300 };

/* Host memory that a stream uses, and which therefore stays until the end. */
typedef struct note {
    struct note *next;
    plan_t plan;
    faro_message_t message;
    unsigned char bytes[];
} note_t;

typedef struct traffic {
    const rig_t *rig;
    faro_writer_t *writer;
    note_t *notes;
    faro_batch_item_t batch[MOST_IN_BATCH];
    size_t batch_count;
    size_t batch_bytes;
} traffic_t;

/* Its bytes are the payload, and then the metadata. */
static note_t *add_note(note_t **notes, const plan_t *plan)
{
    note_t *note = calloc(1, sizeof *note + plan->payload_size + plan->metadata_size);
    ASSERT(note != NULL);
    note->next = *notes;
    note->plan = *plan;
    *notes = note;
    return note;
}

static void free_notes(note_t *notes)
{
    for (note_t *next; notes != NULL; notes = next) {
        next = notes->next;
        free(notes);
    }
}

faro_buffer_t *rig_upload(const rig_t *rig, const void *bytes, size_t size)
{
    faro_buffer_t *buffer;
    ASSERT_OK(faro_buffer_allocate(rig->buffers, FARO_MEMORY_DEVICE, size, &buffer));
    ASSERT_OK(
        faro_stream_copy(rig->accelerator, rig->stream, faro_buffer_data(buffer), bytes, size));
    ASSERT_OK(faro_buffer_set_ready(buffer, rig->stream));
    return buffer;
}

/* The payloads are packed with no padding, and spoilt as soon as the stream allows. */
static faro_status_t flush_batch(traffic_t *traffic)
{
    const rig_t *rig = traffic->rig;
    const size_t count = traffic->batch_count;
    const size_t size = traffic->batch_bytes;
    traffic->batch_count = traffic->batch_bytes = 0;
    faro_buffer_t *table;
    faro_status_t status =
        count > 0 ? faro_buffer_allocate(rig->buffers, FARO_MEMORY_DEVICE, size, &table) : FARO_END;
    if (status != FARO_OK) {
        return status == FARO_END ? FARO_OK : status;
    }
    char *place = faro_buffer_data(table);
    for (faro_batch_item_t *item = traffic->batch; item < traffic->batch + count; item++) {
        ASSERT_OK(faro_stream_copy(rig->accelerator, rig->stream, place, item->payload,
                                   item->payload_size));
        item->payload = place;
        place += item->payload_size;
    }
    size_t inserted;
    status = faro_writer_insert_device(traffic->writer, traffic->batch, count,
                                       sizeof traffic->batch[0], rig->stream, &inserted);
    if (status == FARO_OK) {
        ck_assert_uint_eq(inserted, count);
        const note_t *zeros = add_note(&traffic->notes, &(plan_t){.payload_size = size});
        ASSERT_OK(faro_stream_copy(rig->accelerator, rig->stream, faro_buffer_data(table),
                                   zeros->bytes, size));
        status = faro_buffer_release_after(table, rig->stream);
    }
    return status;
}

static faro_status_t by_buffer(const traffic_t *traffic, const faro_batch_item_t *item,
                               faro_memory_kind_t kind)
{
    const rig_t *rig = traffic->rig;
    faro_buffer_t *buffer;
    faro_status_t status = faro_buffer_allocate(rig->buffers, kind, item->payload_size, &buffer);
    if (status != FARO_OK) {
        return status;
    }
    ASSERT_OK(faro_stream_copy(rig->accelerator, rig->stream, faro_buffer_data(buffer),
                               item->payload, item->payload_size));
    status = faro_buffer_set_ready(buffer, rig->stream);
    if (status == FARO_OK) {
        status = faro_writer_insert_buffer(traffic->writer, item->partition, item->metadata,
                                           item->metadata_size, buffer);
    }
    faro_buffer_release(buffer);
    return status;
}

static faro_status_t by_slot(const traffic_t *traffic, faro_shuffler_t *shuffler,
                             const faro_batch_item_t *item, faro_memory_kind_t kind, bool discard)
{
    const rig_t *rig = traffic->rig;
    faro_slot_t slot;
    const faro_status_t status =
        faro_writer_reserve_in(traffic->writer, item->partition, item->metadata_size,
                               item->payload_size, kind, rig->stream, &slot);
    if (status != FARO_OK) {
        return status;
    }
    faro_copy(slot.metadata, item->metadata, item->metadata_size);
    ASSERT_OK(faro_stream_copy(rig->accelerator, rig->stream, slot.payload, item->payload,
                               item->payload_size));
    return discard ? faro_shuffler_discard(shuffler, &slot) : faro_shuffler_commit(shuffler, &slot);
}

static way_t choose_way(unsigned ways, const plan_t *plan)
{
    unsigned turn = (unsigned)(plan->key >> 24) % (unsigned)__builtin_popcount(ways);
    while (turn-- > 0) {
        ways &= ways - 1;
    }
    return (way_t)(ways & -ways);
}

static faro_status_t insert(traffic_t *traffic, faro_shuffler_t *shuffler, const plan_t *plan,
                            way_t way)
{
    note_t *note = add_note(&traffic->notes, plan);
    const faro_batch_item_t item = {plan->partition, note->bytes + plan->payload_size,
                                    plan->metadata_size, note->bytes, plan->payload_size};
    workload_fill(plan, note->bytes + plan->payload_size, note->bytes);
    const bool is_full = traffic->batch_count == MOST_IN_BATCH ||
                         traffic->batch_bytes + plan->payload_size >
                             faro_memory_limit(traffic->rig->buffers, FARO_MEMORY_DEVICE) / 8;
    faro_status_t status = way != BY_DEVICE_BATCH || is_full ? flush_batch(traffic) : FARO_OK;
    if (status != FARO_OK) {
        return status;
    }
    const faro_memory_kind_t kind =
        (way & BY_DEVICE) != 0 ? FARO_MEMORY_DEVICE : FARO_MEMORY_PINNED;
    switch (way) {
    case BY_DEVICE_BATCH:
        traffic->batch[traffic->batch_count++] = item;
        traffic->batch_bytes += item.payload_size;
        return FARO_OK;
    case BY_DEVICE_BUFFER:
    case BY_PINNED_BUFFER:
        return by_buffer(traffic, &item, kind);
    case BY_DEVICE_SLOT:
    case BY_PINNED_SLOT:
        status = plan->index % 5 == 0 ? by_slot(traffic, shuffler, &item, kind, true) : FARO_OK;
        return status == FARO_OK ? by_slot(traffic, shuffler, &item, kind, false) : status;
    default:
        return faro_writer_insert_batch(traffic->writer, &item, 1, sizeof item, NULL);
    }
}

typedef struct team {
    const rig_t *rig;
    const workload_t *workload;
    unsigned ways;
    faro_shuffler_t *shuffler;
    struct {
        rig_t rig;
        traffic_t traffic;
        faro_status_t status;
    } members[];
} team_t;

/* Each writer has a stream of its own. */
static void write_all(int number, void *arg)
{
    team_t *team = arg;
    rig_t *rig = &team->members[number].rig;
    traffic_t *traffic = &team->members[number].traffic;
    *rig = *team->rig;
    traffic->rig = rig;
    ASSERT_OK(faro_stream_create(rig->accelerator, &rig->stream));
    faro_status_t status = faro_shuffler_writer(team->shuffler, (uint32_t)number, &traffic->writer);
    for (uint32_t index = 0; index < team->workload->messages && status == FARO_OK; index++) {
        plan_t plan;
        if (workload_plan(team->workload, faro_rank(rig->ctx), (uint32_t)number, index, &plan)) {
            status = insert(traffic, team->shuffler, &plan, choose_way(team->ways, &plan));
        }
    }
    team->members[number].status = status == FARO_OK ? flush_batch(traffic) : status;
}

static uint32_t count_writers(const workload_t *workload)
{
    return workload->writers > 0 ? workload->writers : 1;
}

faro_status_t rig_shuffle(const rig_t *rig, const workload_t *workload, unsigned ways,
                          faro_shuffler_t *shuffler)
{
    const uint32_t count = count_writers(workload);
    team_t *team = calloc(1, sizeof *team + count * sizeof team->members[0]);
    ASSERT(team != NULL);
    *team = (team_t){rig, workload, ways, shuffler};
    if (workload->writers > 0) {
        test_run_threads((int)count, write_all, team);
    } else {
        write_all(0, team);
    }
    faro_status_t status = FARO_OK;
    for (uint32_t i = 0; i < count && status == FARO_OK; i++) {
        status = team->members[i].status;
    }
    status = status == FARO_OK ? workload_finish(shuffler) : status;
    for (uint32_t i = 0; i < count; i++) {
        const rig_t *member = &team->members[i].rig;
        status =
            status == FARO_OK ? faro_stream_synchronize(rig->accelerator, member->stream) : status;
        faro_stream_destroy(rig->accelerator, member->stream);
        free_notes(team->members[i].traffic.notes);
    }
    free(team);
    return status;
}

/* The kernel tells, where a load would end the process. */
static bool is_out_of_reach(const void *address)
{
    return syscall(SYS_faccessat, AT_FDCWD, address, F_OK) != 0 && errno == EFAULT;
}

static void read_later(const rig_t *rig, faro_memory_kind_t kind, faro_reader_t *reader,
                       note_t *note)
{
    faro_message_t *message = &note->message;
    ASSERT_OK(faro_reader_next(reader, message));
    const size_t size = message->payload_size;
    ck_assert_uint_eq(size, note->plan.payload_size);
    ck_assert_uint_eq(message->metadata_size, note->plan.metadata_size);
    ck_assert_uint_eq((uintptr_t)message->payload % (size >= 4096 ? 64 : 8), 0);
    ASSERT(size == 0 || kind != FARO_MEMORY_DEVICE || rig->bench == ON_CUDA ||
           is_out_of_reach(message->payload));
    faro_copy(note->bytes + size, message->metadata, message->metadata_size);
    ASSERT_OK(faro_stream_copy(rig->accelerator, rig->stream, note->bytes, message->payload, size));
}

static void expect_note(const note_t *note)
{
    /* workload_expect also looks at the alignment, which read_later has seen to. */
    const size_t size = note->plan.payload_size;
    void *payload = aligned_alloc(64, faro_align_up(size + 1, 64));
    ASSERT(payload != NULL);
    faro_message_t message = note->message;
    message.payload = memcpy(payload, note->bytes, size);
    message.metadata = note->bytes + size;
    workload_expect(&note->plan, &message);
    free(payload);
}

static void read_on_stream(const rig_t *rig, const workload_t *workload, faro_memory_kind_t kind,
                           uint32_t partition, faro_reader_t *reader, note_t **notes)
{
    const uint32_t writers = count_writers(workload);
    for (uint32_t each = 0; each < (uint32_t)faro_size(rig->ctx) * writers; each++) {
        for (uint32_t index = 0; index < workload->messages; index++) {
            plan_t plan;
            if (workload_plan(workload, (int)(each / writers), each % writers, index, &plan) &&
                plan.partition == partition) {
                read_later(rig, kind, reader, add_note(notes, &plan));
            }
        }
    }
    faro_message_t message;
    ASSERT_STATUS(FARO_END, faro_reader_next(reader, &message));
}

void rig_verify(const rig_t *rig, const workload_t *workload, faro_memory_kind_t kind,
                faro_shuffler_t *shuffler)
{
    if (kind == FARO_MEMORY_HOST) {
        ASSERT_OK(workload_verify(rig->ctx, workload, shuffler));
        return;
    }
    note_t *notes = NULL;
    const uint32_t *partitions;
    const size_t count = faro_shuffler_local_partitions(shuffler, &partitions);
    for (size_t i = 0; i < count; i++) {
        faro_reader_t *reader;
        ASSERT_OK(faro_shuffler_extract_in(shuffler, partitions[i], kind, rig->stream, &reader));
        read_on_stream(rig, workload, kind, partitions[i], reader, &notes);
        faro_reader_close(reader);
    }
    ASSERT_OK(faro_stream_synchronize(rig->accelerator, rig->stream));
    for (const note_t *note = notes; note != NULL; note = note->next) {
        expect_note(note);
    }
    free_notes(notes);
}

void rig_round(const rig_t *rig, const workload_t *workload, unsigned ways, faro_memory_kind_t kind)
{
    test_note("ways %#x, read in kind %d", ways, (int)kind);
    faro_shuffler_t *shuffler = workload_create(rig->ctx, workload);
    ASSERT_OK(rig_shuffle(rig, workload, ways, shuffler));
    rig_verify(rig, workload, kind, shuffler);
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}
