/* The transport under floods, tight limits, a peer that stands still, and a failing library. */
#include "tests/mca/comm/mpi/spy.h"
#include "tests/mca/comm/mpi/workload.h"

#include <dlfcn.h>
#include <string.h>

enum { TAG = 3, SMALL = 40, LARGE = 9000, VARIANTS = 251 };

typedef struct traffic {
    comm_engine_t *engine;
    unsigned char bytes[LARGE + VARIANTS];
    int sent;
    atomic_int completed;
    atomic_int received;
    atomic_llong sum_of_numbers;
} traffic_t;

static void on_message(comm_engine_t *engine, const faro_am_t *message, void *arg)
{
    (void)engine;
    traffic_t *traffic = arg;
    int number = 0;
    memcpy(&number, message->header, sizeof number);
    ASSERT(memcmp(message->data, traffic->bytes + number % VARIANTS, message->data_size) == 0);
    ck_assert_uint_eq(message->data_size, number % 2 ? SMALL : LARGE);
    traffic->sum_of_numbers += number;
    traffic->received++;
}

static void on_sent(comm_engine_t *engine, faro_status_t status, void *arg)
{
    (void)engine;
    traffic_t *traffic = arg;
    ASSERT_OK(status);
    traffic->completed++;
}

static void open_traffic(faro_context_t *ctx, traffic_t *traffic)
{
    test_random_t random = test_random(0);
    test_random_fill(&random, traffic->bytes, sizeof traffic->bytes);
    traffic->engine = faro_comm_engine(ctx);
    ASSERT_OK(traffic->engine->tag_register(traffic->engine, TAG, on_message, traffic));
}

/* Large and small in turn, with no progress between them. */
static void send_many(traffic_t *traffic, int peer, int count)
{
    for (int number = 0; number < count; number++, traffic->sent++) {
        ASSERT_OK(traffic->engine->send(traffic->engine, peer, TAG, &number, sizeof number,
                                        traffic->bytes + number % VARIANTS,
                                        number % 2 ? SMALL : LARGE, on_sent, traffic));
    }
}

static void progress_until(const traffic_t *traffic, const atomic_int *counter, int value)
{
    while (*counter < value) {
        if (traffic->engine->progress(traffic->engine) == 0) {
            (void)traffic->engine->wait(traffic->engine, 1);
        }
    }
}

static void flood_everyone(faro_context_t *ctx, void *count_pointer)
{
    const int count = *(const int *)count_pointer;
    const int peers = faro_size(ctx) - 1;
    traffic_t traffic = {0};
    open_traffic(ctx, &traffic);
    for (int i = 0; i < peers; i++) {
        send_many(&traffic, traffic.engine->peers(traffic.engine)[i], count);
    }
    progress_until(&traffic, &traffic.completed, traffic.sent);
    progress_until(&traffic, &traffic.received, peers * count);
    ck_assert_int_eq(traffic.sum_of_numbers, (long long)peers * count * (count - 1) / 2);
    ASSERT_OK(faro_barrier(ctx));
    ck_assert_int_eq(traffic.received, peers * count);
}

static void flood(const faro_setting_t *settings, int count)
{
    test_run_ranks(settings, flood_everyone, &count);
}

JOB_TEST_AS(more_large_sends_than_the_least_tag_bound_wait_for_tags, .engines = "mpi", .ranks = "2")
{
    spy_reset();
    spy.tag_bound = 32767;
    flood(SETTING_LIST({"comm_mpi_max_tag", "100000"}), 2 * 33000);
    ck_assert_int_eq(spy.highest_data_tag, 64);
}

JOB_TEST_AS(no_tag_exceeds_the_bound_of_the_library, .engines = "mpi", .ranks = "3")
{
    spy_reset();
    spy.tag_bound = 5;
    flood(NULL, 200);
    ck_assert_int_eq(spy.highest_data_tag, 5);
}

JOB_TEST_AS(one_tag_one_send_and_one_receive_are_enough, .engines = "mpi", .ranks = "3")
{
    spy_reset();
    flood(SETTING_LIST({"comm_mpi_max_tag", "1"}, {"comm_mpi_max_sends", "1"},
                       {"comm_mpi_receives", "1"}),
          100);
    ck_assert_int_eq(spy.highest_data_tag, 1);
}

RANK_TEST_AS(data_past_the_packet_size_is_split, .engines = "mpi", .ranks = "3",
             SETTINGS({"comm_mpi_max_packet_size", "20000"}))
{
    spy_reset();
    workload_run(ctx);
    ck_assert_int_gt(spy.largest_data, 0);
    ck_assert_int_le(spy.largest_data, 20000);
}

RANK_TEST_AS(a_peer_that_stands_still_holds_up_no_other, .engines = "mpi", .ranks = "3")
{
    enum { COUNT = 400 };
    traffic_t traffic = {0};
    open_traffic(ctx, &traffic);
    ASSERT_OK(faro_barrier(ctx));
    /* Rank 1 stays out of Faro until rank 2 has all that was sent after its own share. */
    if (faro_rank(ctx) == 0) {
        send_many(&traffic, 1, COUNT);
        send_many(&traffic, 2, COUNT);
        progress_until(&traffic, &traffic.completed, traffic.sent);
    } else if (faro_rank(ctx) == 1) {
        MPI_Recv(NULL, 0, MPI_BYTE, 2, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        progress_until(&traffic, &traffic.received, COUNT);
    } else {
        progress_until(&traffic, &traffic.received, COUNT);
        MPI_Send(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    }
    ASSERT_OK(faro_barrier(ctx));
}

static void assert_device_capability(faro_context_t *ctx, void *expected)
{
    const comm_engine_t *engine = faro_comm_engine(ctx);
    ck_assert_uint_eq(engine->attributes(engine)->capabilities & FARO_COMM_CAP_DEVICE_MEMORY,
                      *(const bool *)expected ? FARO_COMM_CAP_DEVICE_MEMORY : 0);
}

JOB_TEST_AS(device_memory_is_offered_only_if_the_library_of_every_rank_can_read_it_now,
            .engines = "mpi", .ranks = "2")
{
    int rank = 0;
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Get_library_version(version, &(int){0});
    bool heeds_its_switch = strstr(version, "Open MPI v4") == NULL;

    spy_reset();
    test_run_ranks(NULL, assert_device_capability, &(bool){false});
    spy.is_cuda_aware = true;
    test_run_ranks(NULL, assert_device_capability, &heeds_its_switch);
    opal_cuda_support = true;
    test_run_ranks(NULL, assert_device_capability, &(bool){true});
    spy.is_cuda_aware = rank == 0;
    test_run_ranks(NULL, assert_device_capability, &(bool){false});
    opal_cuda_support = false;
    spy_reset();
}

/* Open MPI is made to name another pml, whose library has never started and so knows no CUDA. */
JOB_TEST_AS(device_memory_is_not_offered_if_open_mpi_passes_it_to_a_library_without_cuda,
            .engines = "mpi", .ranks = "2")
{
    enum { COMPONENT_HEAD_SIZE = 128 };
    char *pml = dlsym(RTLD_DEFAULT, "mca_pml_base_selected_component");
    char *name = pml != NULL ? memmem(pml, COMPONENT_HEAD_SIZE, "ob1", sizeof "ob1") : NULL;
    if (name == NULL || dlopen("libuct_cuda.so.0", RTLD_LAZY | RTLD_NOLOAD) != NULL) {
        SKIP("it needs Open MPI with pml/ob1, and no UCX with CUDA");
    }
    spy_reset();
    spy.is_cuda_aware = opal_cuda_support = true;
    memcpy(name, "ucx", sizeof "ucx");
    test_run_ranks(NULL, assert_device_capability, &(bool){false});
    memcpy(name, "cm", sizeof "cm");
    test_run_ranks(NULL, assert_device_capability, &(bool){false});
    memcpy(name, "ob1", sizeof "ob1");
    test_run_ranks(NULL, assert_device_capability, &(bool){true});
    opal_cuda_support = false;
    spy_reset();
}

static void on_lost(comm_engine_t *engine, int peer, const char *reason, void *arg)
{
    traffic_t *traffic = arg;
    ck_assert_int_eq(peer, 1 - engine->rank(engine));
    ASSERT_CONTAINS(reason, "MPI_Issend failed");
    traffic->completed++;
}

JOB_TEST_AS(a_failed_mpi_call_loses_the_peer_and_is_named, .engines = "mpi", .ranks = "2",
            .alone = true)
{
    faro_context_t *ctx = NULL;
    MPI_Init(NULL, NULL);
    ASSERT_OK(faro_init(NULL, &ctx));
    traffic_t traffic = {0};
    open_traffic(ctx, &traffic);
    comm_engine_t *engine = traffic.engine;
    ASSERT_OK(engine->watch_peers(engine, on_lost, &traffic));

    spy.fails_data_sends = true;
    (void)engine->send(engine, 1 - faro_rank(ctx), TAG, NULL, 0, traffic.bytes, LARGE, NULL, NULL);
    progress_until(&traffic, &traffic.completed, 1);
    ASSERT_STATUS(FARO_ERR_PEER_LOST, faro_finalize(ctx));
    MPI_Finalize();
}
