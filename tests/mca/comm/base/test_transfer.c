/* Regions, handles, get and put. */
#include "tests/mca/comm/base/support.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum { NOTICE = 9, LOCAL_OFFSET = 3, REMOTE_OFFSET = 13, MARGIN = 32 };

/* What a notice must find in place when it is handled. */
typedef struct expectation {
    int count;
    int source;
    const unsigned char *bytes; /* or NULL */
    size_t size;
} expectation_t;

static void check_notice(comm_engine_t *engine, const faro_am_t *notice, void *arg)
{
    expectation_t *expected = arg;
    (void)engine;
    ck_assert_int_eq(notice->source, expected->source);
    ck_assert_uint_eq(notice->header_size, FARO_COMM_MAX_HEADER);
    ck_assert_uint_eq(notice->data_size, 0);
    assert_pattern(notice->header, NOTICE, FARO_COMM_MAX_HEADER);
    if (expected->bytes != NULL) {
        assert_pattern(expected->bytes, (uint64_t)notice->source, expected->size);
    }
    expected->count++;
}

static void assert_zero(const unsigned char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        ASSERT_MSG(bytes[i] == 0, "byte %zu beside the transfer was written", i);
    }
}

/* Puts this rank's pattern to its right, and gets it back from there. */
static void put_and_get_back(comm_engine_t *engine, size_t size)
{
    const uint64_t rank = (uint64_t)engine->rank(engine);
    unsigned char *notice = pattern(NOTICE, FARO_COMM_MAX_HEADER);
    unsigned char *mine = pattern(rank, size);
    unsigned char *local = calloc(1, size + MARGIN);
    faro_region_t *exposed = NULL;
    unsigned char *window = NULL;
    ASSERT(local != NULL);
    memcpy(local + LOCAL_OFFSET, mine, size);
    ASSERT_OK(engine->mem_allocate(engine, size + MARGIN, &exposed));
    ASSERT_OK(engine->mem_query(engine, exposed, (void **)&window, NULL, NULL, NULL));
    memset(window, 0, size + MARGIN);
    expectation_t expected = {0, left_of(engine), window + REMOTE_OFFSET, size};
    ASSERT_OK(engine->tag_register(engine, NOTICE, check_notice, &expected));

    int completed = 0;
    const faro_transfer_t transfer = {.struct_size = sizeof transfer,
                                      .local = register_bytes(engine, local, size + MARGIN),
                                      .local_offset = LOCAL_OFFSET,
                                      .remote = share(engine, exposed, right_of(engine)),
                                      .remote_offset = REMOTE_OFFSET,
                                      .size = size,
                                      .done = count_success,
                                      .arg = &completed,
                                      .notify = true,
                                      .notice_tag = NOTICE,
                                      .notice = notice,
                                      .notice_size = FARO_COMM_MAX_HEADER};
    ck_assert_uint_eq(engine->remote_size(engine, transfer.remote), size + MARGIN);
    ASSERT_OK(engine->put(engine, &transfer));
    await(engine, &completed, 1);
    memset(local, 0, size + MARGIN);
    ASSERT_OK(engine->get(engine, &transfer));
    engine->remote_release(engine, transfer.remote);
    memset(notice, 0, FARO_COMM_MAX_HEADER);
    await(engine, &completed, 2);
    await(engine, &expected.count, 2);

    assert_pattern(local + LOCAL_OFFSET, rank, size);
    assert_zero(local, LOCAL_OFFSET);
    assert_zero(local + LOCAL_OFFSET + size, MARGIN - LOCAL_OFFSET);
    assert_zero(window, REMOTE_OFFSET);
    assert_zero(window + REMOTE_OFFSET + size, MARGIN - REMOTE_OFFSET);
    ASSERT_OK(engine->mem_unregister(engine, exposed)); /* the notice says that it is free */
    ASSERT_OK(engine->mem_unregister(engine, transfer.local));
    ASSERT_OK(engine->tag_unregister(engine, NOTICE));
    free(local);
    free(mine);
    free(notice);
}

void check_transfers_up_to(comm_engine_t *engine, size_t largest)
{
    const size_t eager = engine->attributes(engine)->eager_size;
    const size_t sizes[] = {0, 1, eager, eager + 1, largest};
    for (size_t i = 0; i < FARO_ARRAY_SIZE(sizes); i++) {
        test_note("%zu bytes", sizes[i]);
        put_and_get_back(engine, sizes[i]);
    }
}

RANK_TEST(gets_and_puts_move_just_their_bytes_and_then_give_notice)
{
    check_transfers_up_to(faro_comm_engine(ctx), 2 * FARO_MIB + 5);
}

/* A region of `count` integers that lie `stride` apart. */
static faro_region_t *register_strided(comm_engine_t *engine, int32_t *values, size_t count,
                                       ptrdiff_t stride)
{
    faro_datatype_t *type = NULL;
    faro_region_t *region = NULL;
    ASSERT_OK(engine->datatypes->vector(engine, count, 1, stride,
                                        engine->datatypes->scalar(engine, FARO_INT32), &type));
    ASSERT_OK(engine->mem_register_typed(engine, values, 1, type, &region));
    engine->datatypes->free(engine, type);
    return region;
}

static int32_t value_at(int rank, size_t index, size_t stride)
{
    /* The first element is left out of the transfers. */
    return index % stride == 0 && index > 0 ? rank * 1000000 + (int32_t)(index / stride) : 0;
}

static void move_between_strides(comm_engine_t *engine, size_t count, size_t here, size_t there)
{
    int32_t *local = calloc(count * here, sizeof *local);
    int32_t *exposed = calloc(count * there, sizeof *exposed);
    ASSERT(local != NULL && exposed != NULL);
    for (size_t i = 0; i < count * here; i++) {
        local[i] = value_at(engine->rank(engine), i, here);
    }
    faro_region_t *region = register_strided(engine, exposed, count, (ptrdiff_t)there);
    int completed = 0;
    const faro_transfer_t transfer = {.struct_size = sizeof transfer,
                                      .local =
                                          register_strided(engine, local, count, (ptrdiff_t)here),
                                      .local_offset = sizeof *local,
                                      .remote = share(engine, region, right_of(engine)),
                                      .remote_offset = sizeof *local,
                                      .size = (count - 1) * sizeof *local,
                                      .done = count_success,
                                      .arg = &completed};
    ASSERT_OK(engine->put(engine, &transfer));
    await(engine, &completed, 1);
    memset(local, 0, count * here * sizeof *local);
    ASSERT_OK(engine->get(engine, &transfer));
    await(engine, &completed, 2);
    ASSERT_OK(faro_comm_barrier(engine));

    for (size_t i = 0; i < count * there; i++) {
        ck_assert_int_eq(exposed[i], value_at(left_of(engine), i, there));
    }
    for (size_t i = 0; i < count * here; i++) {
        ck_assert_int_eq(local[i], value_at(engine->rank(engine), i, here));
    }
    engine->remote_release(engine, transfer.remote);
    ASSERT_OK(engine->mem_unregister(engine, transfer.local));
    ASSERT_OK(engine->mem_unregister(engine, region));
    free(local);
    free(exposed);
}

void check_typed_transfers(comm_engine_t *engine, size_t count)
{
    move_between_strides(engine, count, 2, 3);
    move_between_strides(engine, count, 1, 2);
    move_between_strides(engine, count, 3, 1);
}

RANK_TEST_AS(transfers_convert_between_layouts_through_many_windows, .ranks = "1 2")
{
    check_typed_transfers(faro_comm_engine(ctx), 400001);
}

RANK_TEST_AS(a_region_tells_its_size_count_and_type, .ranks = "1")
{
    comm_engine_t *engine = faro_comm_engine(ctx);
    int32_t values[12];
    void *address = NULL;
    size_t size = 0;
    size_t count = 0;
    faro_datatype_t *type = NULL;
    faro_region_t *region = register_strided(engine, values, 4, 3);
    ASSERT_OK(engine->mem_query(engine, region, &address, &size, &count, &type));
    ASSERT(address == values && size == 16 && count == 1);
    ck_assert_uint_eq(engine->datatypes->size(engine, type), 16);

    region = register_bytes(engine, values, 40);
    ASSERT_OK(engine->mem_query(engine, region, NULL, &size, &count, &type));
    ASSERT(size == 40 && count == 40 && type == engine->datatypes->scalar(engine, FARO_BYTE));
    ASSERT_OK(engine->mem_unregister(engine, region));
    ASSERT_FAILS(FARO_ERR_INVALID, engine->mem_unregister(engine, region), "not registered");
    ASSERT_STATUS(FARO_ERR_INVALID,
                  engine->mem_register(engine, NULL, 1, FARO_MEMORY_HOST, &region));
}

static void unregister_own_region(comm_engine_t *engine, faro_status_t status, void *arg)
{
    faro_transfer_t *transfer = arg;
    ASSERT_OK(status);
    ASSERT_OK(engine->mem_unregister(engine, transfer->local));
    transfer->local = NULL;
}

RANK_TEST_AS(regions_may_overlap_and_be_unregistered_in_their_completion, .ranks = "1 2")
{
    enum { COUNT = 100, STEP = 1000, SIZE = (COUNT + 1) * STEP };
    comm_engine_t *engine = faro_comm_engine(ctx);
    unsigned char *source = pattern((uint64_t)faro_rank(ctx), SIZE);
    unsigned char *target = pattern(1000, SIZE);
    faro_remote_t *remote = share(engine, register_bytes(engine, source, SIZE), right_of(engine));
    faro_transfer_t transfers[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        transfers[i] =
            (faro_transfer_t){.struct_size = sizeof *transfers,
                              .local = register_bytes(engine, target + i * STEP, 2 * STEP),
                              .remote = remote,
                              .remote_offset = i * STEP,
                              .size = STEP,
                              .done = unregister_own_region,
                              .arg = &transfers[i]};
        ASSERT_OK(engine->get(engine, &transfers[i]));
    }
    ASSERT_OK(engine->finalize(engine));
    for (size_t i = 0; i < COUNT; i++) {
        ASSERT(transfers[i].local == NULL);
    }
    assert_pattern(target, (uint64_t)right_of(engine), COUNT * STEP);
    free(source);
    free(target);
}

static void check_stale_handle(faro_context_t *ctx, void *arg)
{
    comm_engine_t *engine = faro_comm_engine(ctx);
    char local[1000] = "";
    char exposed[sizeof local] = "";
    int notices = 0;
    outcome_t outcome = {0};
    (void)arg;
    faro_region_t *region = register_bytes(engine, exposed, sizeof exposed);
    faro_transfer_t transfer = {.struct_size = sizeof transfer,
                                .local = register_bytes(engine, local, sizeof local),
                                .remote = share(engine, region, right_of(engine)),
                                .size = sizeof local,
                                .done = note_outcome,
                                .arg = &outcome,
                                .notify = true,
                                .notice_tag = NOTICE};
    ASSERT_OK(engine->tag_register(engine, NOTICE, count_message, &notices));
    ASSERT_OK(engine->mem_unregister(engine, region));
    (void)register_bytes(engine, exposed, sizeof exposed); /* it reuses the record */
    ASSERT_OK(faro_comm_barrier(engine));

    for (int i = 1; i <= 2; i++) {
        memset(local, i, sizeof local);
        ASSERT_OK((i == 1 ? engine->get : engine->put)(engine, &transfer));
        await(engine, &outcome.count, i);
        ASSERT_STATUS(FARO_ERR_INVALID, outcome.status);
        ASSERT_CONTAINS(outcome.message, "refused", "not registered");
    }
    transfer.remote_offset = 1;
    ASSERT_FAILS(FARO_ERR_INVALID, engine->get(engine, &transfer), "outside the remote");
    transfer.local_offset = SIZE_MAX;
    ASSERT_FAILS(FARO_ERR_INVALID, engine->put(engine, &transfer), "outside the local");
    ASSERT_OK(engine->finalize(engine));
    ck_assert_int_eq(notices, 0);
    assert_zero((const unsigned char *)exposed, sizeof exposed);
}

JOB_TEST_AS(a_stale_handle_fails_its_transfer_and_nothing_else, .ranks = "1 2")
{
    test_run_chaos(NULL, check_stale_handle, NULL);
    test_run_chaos(SETTING_LIST({"comm_chaos_max_packet", "64"}), check_stale_handle, NULL);
}

RANK_TEST_AS(a_damaged_or_misdirected_handle_is_refused, .ranks = "2")
{
    comm_engine_t *engine = faro_comm_engine(ctx);
    const int rank = faro_rank(ctx);
    unsigned char handle[FARO_COMM_MAX_HANDLE];
    size_t size = 0;
    faro_remote_t *remote = NULL;
    faro_region_t *region = register_bytes(engine, &size, sizeof size);
    ASSERT_FAILS(FARO_ERR_INVALID, engine->mem_pack(engine, region, 8, handle, &size), "not fit");
    ASSERT_OK(engine->mem_pack(engine, region, sizeof handle, handle, &size));
    for (size_t i = 0; i < size; i++) {
        ASSERT_STATUS(FARO_ERR_CORRUPT, engine->mem_unpack(engine, rank, handle, i, &remote));
        handle[i] ^= 0x10;
        ASSERT_STATUS(FARO_ERR_CORRUPT, engine->mem_unpack(engine, rank, handle, size, &remote));
        handle[i] ^= 0x10;
    }
    ASSERT_STATUS(FARO_ERR_INVALID, engine->mem_unpack(engine, 1 - rank, handle, size, &remote));
    ASSERT_OK(engine->mem_unpack(engine, rank, handle, size, &remote));
    ASSERT_OK(engine->mem_unregister(engine, region));
}

#define HUGE_SIZE (4 * FARO_GIB + 16 * FARO_MIB)
#define TILE (16 * FARO_MIB)

/* HUGE_SIZE bytes of address space that cost little memory: all but the last tile are one. */
static unsigned char *map_huge(void)
{
    const int fd = memfd_create("huge", 0);
    ASSERT(fd >= 0 && ftruncate(fd, (off_t)(2 * TILE)) == 0);
    unsigned char *memory = mmap(NULL, HUGE_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ASSERT(memory != MAP_FAILED);
    for (size_t at = 0; at < HUGE_SIZE; at += TILE) {
        ASSERT(mmap(memory + at, TILE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd,
                    at < 4 * FARO_GIB ? 0 : (off_t)TILE) != MAP_FAILED);
    }
    ASSERT(close(fd) == 0);
    return memory;
}

RANK_TEST_AS(a_get_and_a_put_reach_past_4_gib, .ranks = "2", .timeout_s = 240)
{
    if (test_sanitized()) {
        SKIP("a sanitizer's shadow of 8 GiB is too large");
    }
    comm_engine_t *engine = faro_comm_engine(ctx);
    unsigned char *memory = map_huge();
    test_random_t random = test_random((uint64_t)faro_rank(ctx));
    test_random_fill(&random, memory + 4 * FARO_GIB, TILE);
    int completed = 0;
    faro_transfer_t transfer = {.struct_size = sizeof transfer,
                                .local = register_bytes(engine, memory, HUGE_SIZE),
                                .size = HUGE_SIZE,
                                .done = count_success,
                                .arg = &completed};
    transfer.remote = share(engine, transfer.local, right_of(engine));
    if (faro_rank(ctx) == 0) {
        ASSERT_OK(engine->get(engine, &transfer));
        await(engine, &completed, 1);
        assert_pattern(memory + 4 * FARO_GIB, 1, TILE);
        test_random_t other = test_random(2);
        test_random_fill(&other, memory + 4 * FARO_GIB, TILE);
        ASSERT_OK(engine->put(engine, &transfer));
        await(engine, &completed, 2);
    }
    ASSERT_OK(faro_comm_barrier(engine));
    assert_pattern(memory + 4 * FARO_GIB, 2, TILE);
    ASSERT_OK(faro_comm_barrier(engine));
    if (faro_rank(ctx) == 0) {
        test_random_t other = test_random(3);
        test_random_fill(&other, memory + 4 * FARO_GIB, TILE);
        transfer.local_offset = transfer.remote_offset = 4 * FARO_GIB;
        transfer.size = TILE;
        ASSERT_OK(engine->put(engine, &transfer));
        await(engine, &completed, 3);
    }
    ASSERT_OK(faro_comm_barrier(engine));
    assert_pattern(memory + 4 * FARO_GIB, 3, TILE);
    ASSERT_OK(engine->mem_unregister(engine, transfer.local));
    ASSERT(munmap(memory, HUGE_SIZE) == 0);
}

static void check_huge_message(comm_engine_t *engine, const faro_am_t *message, void *arg)
{
    const unsigned char *data = message->data;
    ck_assert_uint_eq(message->data_size, HUGE_SIZE);
    assert_pattern(data, 1, TILE);
    assert_pattern(data + 4 * FARO_GIB - TILE, 1, TILE);
    assert_pattern(data + 4 * FARO_GIB, 2, TILE);
    count_message(engine, message, arg);
}

RANK_TEST_AS(a_message_of_more_than_4_gib_arrives_whole, .ranks = "2", .timeout_s = 240)
{
    if (test_sanitized() ||
        (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)getpagesize() < 2 * HUGE_SIZE) {
        SKIP("it takes 4 GiB of memory, and no sanitizer");
    }
    comm_engine_t *engine = faro_comm_engine(ctx);
    int ended = 0;
    if (faro_rank(ctx) == 1) {
        ASSERT_OK(engine->tag_register(engine, 0, check_huge_message, &ended));
        await(engine, &ended, 1);
        return;
    }
    unsigned char *memory = map_huge();
    for (size_t tile = 0; tile < 2; tile++) {
        test_random_t random = test_random(tile + 1);
        test_random_fill(&random, memory + tile * 4 * FARO_GIB, TILE);
    }
    ASSERT_OK(engine->send(engine, 1, 0, NULL, 0, memory, HUGE_SIZE, count_success, &ended));
    await(engine, &ended, 1);
    ASSERT(munmap(memory, HUGE_SIZE) == 0);
}

RANK_TEST_AS(a_receiver_with_no_memory_for_a_message_fails_both_ranks, .ranks = "2",
             .engines = "self", .finalizes = true)
{
    comm_engine_t *engine = faro_comm_engine(ctx);
    if (test_sanitized()) {
        ASSERT_OK(faro_finalize(ctx));
        SKIP("a sanitizer cannot run in a limited address space");
    }
    outcome_t outcome = {0};
    if (faro_rank(ctx) == 0) {
        const unsigned char *message = map_huge();
        const struct rlimit room_for_one = {7 * FARO_GIB, 7 * FARO_GIB};
        ASSERT(setrlimit(RLIMIT_AS, &room_for_one) == 0);
        ASSERT_OK(engine->send(engine, 1, 0, NULL, 0, message, HUGE_SIZE, note_outcome, &outcome));
    }
    ASSERT_FAILS(faro_rank(ctx) == 0 ? FARO_ERR_PEER_LOST : FARO_ERR_NO_MEMORY, faro_finalize(ctx),
                 "rank 1", "out of memory for a message");
    ck_assert_int_eq(outcome.count, faro_rank(ctx) == 0);
}
