/* Memory from mem_allocate, and memory that MPI still holds when a context ends. */
#include "tests/mca/comm/base/support.h"
#include "tests/mca/comm/mpi/spy.h"
#include "tests/mca/comm/mpi/workload.h"

#include <string.h>

enum { SIZE = 100 * 1000 + 1, OFFSET = 11 };

typedef struct side {
    comm_engine_t *engine;
    unsigned char *bytes;
    faro_transfer_t transfer;
    int completed;
} side_t;

/* Each of two ranks allocates a region full of its rank + 1, and unpacks the other's. */
static void open_side(faro_context_t *ctx, side_t *side)
{
    comm_engine_t *engine = side->engine = faro_comm_engine(ctx);
    faro_transfer_t *transfer = &side->transfer;
    *transfer = (faro_transfer_t){.struct_size = sizeof *transfer,
                                  .remote_offset = OFFSET,
                                  .size = SIZE - OFFSET,
                                  .done = count_success,
                                  .arg = &side->completed};
    void *address = NULL;
    ASSERT_OK(engine->mem_allocate(engine, SIZE, &transfer->local));
    ASSERT_OK(engine->mem_query(engine, transfer->local, &address, NULL, NULL, NULL));
    side->bytes = memset(address, faro_rank(ctx) + 1, SIZE);
    transfer->remote = share(engine, transfer->local, right_of(engine));
}

/* Rank 0 puts. Returns whether the data went through MPI, on that rank. */
static bool put_through_mpi(faro_context_t *ctx)
{
    side_t side = {0};
    open_side(ctx, &side);
    spy_reset();
    if (faro_rank(ctx) == 0) {
        ASSERT_OK(side.engine->put(side.engine, &side.transfer));
        await(side.engine, &side.completed, 1);
    }
    ASSERT_OK(faro_barrier(ctx));
    ASSERT(side.bytes[OFFSET - 1] == faro_rank(ctx) + 1);
    ASSERT(side.bytes[OFFSET] == 1 && side.bytes[SIZE - 1] == 1);
    return spy.largest_data > 0;
}

RANK_TEST_AS(allocated_memory_is_shared_up_to_its_limit_and_then_goes_through_mpi, .engines = "mpi",
             .ranks = "2", SETTINGS({"comm_mpi_shared_size", "150K"}))
{
    ASSERT(!put_through_mpi(ctx));
    ck_assert_int_eq(put_through_mpi(ctx), faro_rank(ctx) == 0);
}

RANK_TEST_AS(allocated_memory_is_shared_beside_device_memory_which_goes_through_mpi,
             .engines = "mpi", .ranks = "2", SETTINGS({"comm_mpi_device_memory", "1"}))
{
    static unsigned char said_to_be_on_a_device[SIZE];
    ASSERT(!put_through_mpi(ctx));

    side_t side = {0};
    open_side(ctx, &side);
    ASSERT_OK(side.engine->mem_register(side.engine, said_to_be_on_a_device, SIZE,
                                        FARO_MEMORY_DEVICE, &side.transfer.local));
    ASSERT_OK(side.engine->put(side.engine, &side.transfer));
    await(side.engine, &side.completed, 1);
    ASSERT_OK(faro_barrier(ctx));
    ASSERT(spy.largest_data > 0 && side.bytes[SIZE - 1] == 0);
}

RANK_TEST_AS(allocated_memory_takes_few_file_descriptors, .engines = "mpi", .ranks = "2")
{
    for (int i = 0; i < 64; i++) {
        ASSERT(!put_through_mpi(ctx));
    }
    ck_assert_int_eq(put_through_mpi(ctx), faro_rank(ctx) == 0);
}

JOB_TEST_AS(memory_that_mpi_still_holds_outlives_a_failed_context, .engines = "mpi", .ranks = "2",
            .alone = true)
{
    int rank = 0;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const faro_options_t options =
        test_options(SETTING_LIST({"comm_mpi_shared_size", rank == 0 ? "1M" : "0"}));
    faro_context_t *ctx = NULL;
    ASSERT_OK(faro_init(&options, &ctx));
    side_t side = {0};
    open_side(ctx, &side);

    /* Rank 1 stays out of Faro, so the first put is pending when the second ends the context. */
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        side.transfer.done = NULL;
        ASSERT_OK(side.engine->put(side.engine, &side.transfer));
        spy.fails_data_sends = true;
        ASSERT_OK(side.engine->put(side.engine, &side.transfer));
        ASSERT_STATUS(FARO_ERR_PEER_LOST, faro_finalize(ctx));
        ASSERT(side.bytes[0] == 1 && side.bytes[SIZE - 1] == 1);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1) {
        ASSERT_STATUS(FARO_ERR_PEER_LOST, faro_finalize(ctx));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
}
