/* comm/ucx on network adapters, which adapter.c stands in for. */
#include "tests/mca/comm/base/support.h"
#include "tests/mca/comm/ucx/adapter.h"
#include "tests/mca/comm/ucx/workload.h"

#include <sys/mman.h>

#define SIZE FARO_MIB
#define ADAPTER_TEST(sentence) JOB_TEST_AS(sentence, .engines = "ucx", .ranks = "2")

static faro_context_t *start_on(const char *transport)
{
    adapter = (adapter_t){.transport = transport};
    faro_context_t *ctx = NULL;
    const faro_options_t options = test_options(
        SETTING_LIST({"mpe", "tag"}, {"comm_ucx_device_memory", "1"}, {"progress_thread", "0"}));
    ASSERT_OK(faro_init(&options, &ctx));
    comm_engine_t *engine = faro_comm_engine(ctx);
    ck_assert_str_eq(engine->attributes(engine)->transports, transport);
    return ctx;
}

static void move(comm_engine_t *engine, bool is_get, faro_region_t *local, faro_remote_t *remote)
{
    int completed = 0;
    const faro_transfer_t transfer = {.struct_size = sizeof transfer,
                                      .local = local,
                                      .remote = remote,
                                      .size = SIZE,
                                      .done = count_success,
                                      .arg = &completed};
    ASSERT_OK(is_get ? engine->get(engine, &transfer) : engine->put(engine, &transfer));
    await(engine, &completed, 1);
    ASSERT_OK(faro_comm_barrier(engine));
}

ADAPTER_TEST(a_rank_that_sleeps_hears_of_messages_on_a_transport_with_no_events)
{
    faro_context_t *ctx = start_on("srd");
    test_sleep_ms(faro_rank(ctx) == 0 ? 200 : 0);
    ASSERT_OK(faro_barrier(ctx));
    ASSERT_OK(workload_run(ctx));
    ASSERT_OK(faro_finalize(ctx));
}

ADAPTER_TEST(a_shuffle_on_rdma_hands_each_get_its_local_registration)
{
    faro_context_t *ctx = start_on("rc_mlx5");
    ASSERT_OK(workload_run(ctx));
    ASSERT_OK(faro_finalize(ctx));
    ck_assert_int_gt(adapter.transfers, 0);
    ck_assert_int_eq(adapter.registered_transfers, adapter.transfers);
}

static void *read_only_pattern(uint64_t stream)
{
    void *pages = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ASSERT(pages != MAP_FAILED);
    unsigned char *bytes = pattern(stream, SIZE);
    ASSERT(mprotect(memcpy(pages, bytes, SIZE), SIZE, PROT_READ) == 0);
    free(bytes);
    return pages;
}

static void expect_peers_pattern(comm_engine_t *engine, const faro_am_t *message, void *count)
{
    assert_pattern(message->data, (uint64_t)message->source, message->data_size);
    count_message(engine, message, count);
}

ADAPTER_TEST(read_only_memory_is_sent_got_and_put_on_rdma)
{
    faro_context_t *ctx = start_on("rc_mlx5");
    comm_engine_t *engine = faro_comm_engine(ctx);
    const int peer = right_of(engine);
    void *pages = read_only_pattern((uint64_t)faro_rank(ctx));
    int events = 0;
    ASSERT_OK(engine->tag_register(engine, 0, expect_peers_pattern, &events));
    ASSERT_OK(engine->send(engine, peer, 0, NULL, 0, pages, 4096, count_success, &events));
    ASSERT_OK(engine->send(engine, peer, 0, NULL, 0, pages, SIZE, count_success, &events));
    await(engine, &events, 4);

    unsigned char *copy = pattern(9, SIZE);
    faro_region_t *source = register_bytes(engine, pages, SIZE);
    faro_region_t *target = register_bytes(engine, copy, SIZE);
    move(engine, true, target, share(engine, source, peer));
    assert_pattern(copy, (uint64_t)peer, SIZE);
    memset(copy, 0, SIZE);
    move(engine, false, source, share(engine, target, peer));
    assert_pattern(copy, (uint64_t)peer, SIZE);
    ASSERT_OK(faro_finalize(ctx));
    free(copy);
    ASSERT(munmap(pages, SIZE) == 0);
}

ADAPTER_TEST(a_read_only_payload_is_shuffled_on_rdma)
{
    faro_context_t *ctx = start_on("rc_mlx5");
    const int peer = 1 - faro_rank(ctx);
    void *pages = read_only_pattern((uint64_t)faro_rank(ctx));
    faro_shuffler_t *shuffler = NULL;
    faro_writer_t *writer = NULL;
    faro_buffer_t *payload = NULL;
    ASSERT_OK(faro_shuffler_create(ctx, 0, 2, NULL, &shuffler));
    ASSERT_OK(faro_shuffler_writer(shuffler, 0, &writer));
    ASSERT_OK(faro_buffer_wrap(faro_buffer_manager(ctx), FARO_MEMORY_HOST, pages, SIZE, NULL, NULL,
                               &payload));
    ASSERT_OK(faro_writer_insert_buffer(writer, (uint32_t)peer, NULL, 0, payload));
    faro_buffer_release(payload);
    ASSERT_OK(faro_shuffler_insert_finished(shuffler));
    ASSERT_OK(faro_shuffler_wait(shuffler, FARO_FOREVER));

    faro_reader_t *reader = NULL;
    faro_message_t message;
    ASSERT_OK(faro_shuffler_extract(shuffler, (uint32_t)faro_rank(ctx), &reader));
    ASSERT_OK(faro_reader_next(reader, &message));
    assert_pattern(message.payload, (uint64_t)peer, SIZE);
    faro_reader_close(reader);
    ASSERT_OK(faro_shuffler_destroy(shuffler));
    ASSERT_OK(faro_finalize(ctx));
    ASSERT(munmap(pages, SIZE) == 0);
}

ADAPTER_TEST(device_memory_moves_in_active_messages_on_rdma)
{
    faro_context_t *ctx = start_on("rc_mlx5");
    comm_engine_t *engine = faro_comm_engine(ctx);
    const int peer = right_of(engine);
    unsigned char *on_device = pattern((uint64_t)faro_rank(ctx), SIZE);
    unsigned char *on_host = pattern(9, SIZE);
    adapter.device = (const char *)on_device;
    adapter.device_size = SIZE;
    faro_region_t *device = NULL;
    faro_region_t *host = register_bytes(engine, on_host, SIZE);
    ASSERT_OK(engine->mem_register(engine, on_device, SIZE, FARO_MEMORY_DEVICE, &device));

    move(engine, true, host, share(engine, device, peer));
    assert_pattern(on_host, (uint64_t)peer, SIZE);
    memset(on_device, 0, SIZE);
    move(engine, true, device, share(engine, host, peer));
    assert_pattern(on_device, (uint64_t)faro_rank(ctx), SIZE);
    ck_assert_int_eq(adapter.transfers, 0);
    ASSERT_OK(faro_finalize(ctx));
    free(on_host);
    free(on_device);
}

static void count_loss(comm_engine_t *engine, int peer, const char *reason, void *count)
{
    (void)engine, (void)peer, (void)reason;
    ++*(int *)count;
}

/* Leaves a get on the wire, whose peer has been given up and whose handles have been released.
 * `calm` is a context that keeps the ranks in step. */
static faro_context_t *lose_peer_under_read(faro_context_t *calm, outcome_t *outcome)
{
    static char offered[SIZE];
    static int losses;
    faro_context_t *ctx = start_on("rc_mlx5");
    comm_engine_t *engine = faro_comm_engine(ctx);
    faro_transfer_t get = {
        .struct_size = sizeof get, .size = SIZE, .done = note_outcome, .arg = outcome};
    get.remote = share(engine, register_bytes(engine, offered, SIZE), right_of(engine));
    ASSERT_OK(engine->mem_allocate(engine, SIZE, &get.local));
    adapter.holds_read = true;
    ASSERT_OK(engine->get(engine, &get));
    ASSERT(adapter_is_reading());
    engine->remote_release(engine, get.remote);
    ASSERT_OK(engine->mem_unregister(engine, get.local));
    ASSERT_OK(faro_barrier(calm));

    losses = 0;
    ASSERT_OK(engine->watch_peers(engine, count_loss, &losses));
    adapter_fail_endpoint();
    await(engine, &losses, 1);
    (void)engine->progress(engine);
    ck_assert_int_eq(outcome->count, 0);
    return ctx;
}

ADAPTER_TEST(a_read_keeps_its_buffer_and_key_after_its_peer_is_given_up)
{
    faro_context_t *calm = start_on("rc_mlx5");
    outcome_t outcome = {0};
    faro_context_t *ctx = lose_peer_under_read(calm, &outcome);
    adapter_finish_read();
    await(faro_comm_engine(ctx), &outcome.count, 1);
    ck_assert_int_eq(outcome.status, FARO_ERR_PEER_LOST);
    ASSERT_STATUS(FARO_ERR_PEER_LOST, faro_finalize(ctx));
    ASSERT_OK(faro_finalize(calm));
}

ADAPTER_TEST(a_read_keeps_its_buffer_past_finalize)
{
    faro_context_t *calm = start_on("rc_mlx5");
    static outcome_t outcome;
    ASSERT_STATUS(FARO_ERR_PEER_LOST, faro_finalize(lose_peer_under_read(calm, &outcome)));
    adapter_write_read();
    ASSERT_OK(faro_finalize(calm));
}
