/* How accelerator/cuda treats contexts, pools and graph captures, on a runtime that only pretends.
 */
#include "tests/mca/accelerator/notices.h"
#include "tests/mca/accelerator/pretend/pretend.h"
#include "tests/shuffler/workload.h"

#include <dlfcn.h>
#include <stdlib.h>

#define MIB ((size_t)1 << 20)

#define PRETEND_FOLDER TEST_BUILDDIR "/tests/mca/accelerator/pretend/.libs"
#define PRETENDED                                                                                  \
    {                                                                                              \
        "mca_base_component_path", PRETEND_FOLDER ":" TEST_BUILDDIR "/.libs/faro"                  \
    }

static pretend_t *pretend(void)
{
    void *plugin = dlopen(PRETEND_FOLDER "/mca_accelerator_cuda.so", RTLD_NOW | RTLD_NODELETE);
    ASSERT(plugin != NULL);
    pretend_t *state = dlsym(plugin, "faro_pretend");
    ASSERT(state != NULL && dlclose(plugin) == 0);
    return state;
}

static void shuffle_two_words(faro_context_t *ctx, uint32_t op_id)
{
    faro_shuffler_t *shuffler;
    faro_writer_t *writer;
    ASSERT_OK(faro_shuffler_create(ctx, op_id, 1, NULL, &shuffler));
    ASSERT_OK(faro_shuffler_thread_writer(shuffler, &writer));
    const faro_batch_item_t items[] = {{.payload = "one", .payload_size = 4},
                                       {.payload = "two", .payload_size = 4}};
    ASSERT_OK(faro_writer_insert_device(writer, items, 2, sizeof items[0], NULL, NULL));
    ASSERT_OK(workload_finish(shuffler));
    if (faro_rank(ctx) == 0) {
        faro_reader_t *reader;
        ASSERT_OK(faro_shuffler_extract(shuffler, 0, &reader));
        for (size_t i = 0; i < FARO_ARRAY_SIZE(items) * (size_t)faro_size(ctx); i++) {
            faro_message_t message;
            ASSERT_OK(faro_reader_next(reader, &message));
            ck_assert_str_eq(message.payload, items[i % FARO_ARRAY_SIZE(items)].payload);
        }
        faro_reader_close(reader);
    }
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

/* The first thread has no context, and the second has another on the same GPU. */
static void use_from_thread(int index, void *ctx)
{
    struct CUctx_st other = {.device = 1};
    struct CUctx_st **current = pretend()->current();
    *current = index == 1 ? &other : NULL;
    shuffle_two_words(ctx, (uint32_t)index);
    ASSERT(index == 0 || *current == &other);
}

RANK_TEST_AS(cuda_works_in_the_programs_context_and_leaves_each_thread_its_own, .engines = "self",
             .ranks = "1", SETTINGS(PRETENDED))
{
    static struct CUctx_st own = {.device = 1};
    *pretend()->current() = &own;
    faro_accelerator_t *accelerator;
    ASSERT_OK(faro_accelerator(ctx, &accelerator));
    ck_assert_int_eq(faro_accelerator_device(accelerator), 1);
    test_run_threads(2, use_from_thread, ctx);
    ASSERT(*pretend()->current() == &own);
}

RANK_TEST_AS(cuda_shares_out_gpus_and_gives_no_transport_memory_from_a_pool, .ranks = "2",
             SETTINGS(PRETENDED))
{
    faro_accelerator_t *accelerator;
    ASSERT_OK(faro_accelerator(ctx, &accelerator));
    ck_assert_int_eq(faro_accelerator_device(accelerator), faro_rank(ctx));
    ck_assert_int_eq((*pretend()->current())->device, faro_rank(ctx));

    const comm_engine_t *engine = faro_comm_engine(ctx);
    const bool reads_devices =
        (engine->attributes(engine)->capabilities & FARO_COMM_CAP_DEVICE_MEMORY) != 0;
    ASSERT((pretend()->pinned_pools == 0) == test_launched());
    ASSERT((pretend()->device_pools == 0) == (test_launched() && reads_devices));
}

#define ALONE .engines = "self", .ranks = "1"

RANK_TEST_AS(a_shuffle_beside_a_graph_capture_harms_neither, ALONE, SETTINGS(PRETENDED))
{
    static int stream;
    pretend()->capturing = &stream;
    shuffle_two_words(ctx, 0);
    ASSERT(!pretend()->is_capture_broken && pretend()->is_in_global_mode());
}

RANK_TEST_AS(a_stream_that_is_capturing_is_refused_and_the_device_goes_on, ALONE,
             SETTINGS(PRETENDED))
{
    static int stream;
    faro_buffer_t *buffer;
    ASSERT_OK(faro_buffer_allocate(faro_buffer_manager(ctx), FARO_MEMORY_DEVICE, 8, &buffer));
    pretend()->capturing = &stream;
    ASSERT_FAILS(FARO_ERR_INVALID, faro_buffer_set_ready(buffer, &stream), "capturing a graph");
    ASSERT_FAILS(FARO_ERR_INVALID, faro_buffer_release_after(buffer, &stream), "capturing");
    faro_buffer_release(buffer);
    shuffle_two_words(ctx, 0);
    ASSERT(!pretend()->is_capture_broken);
}

static void allocate_and_free(faro_context_t *ctx, faro_memory_kind_t kind, size_t size)
{
    faro_buffer_t *buffer;
    ASSERT_OK(faro_buffer_allocate(faro_buffer_manager(ctx), kind, size, &buffer));
    faro_buffer_release(buffer);
}

RANK_TEST_AS(pinned_memory_comes_from_elsewhere_if_its_pool_refuses, ALONE, SETTINGS(PRETENDED))
{
    pretend()->pinned_pools_refuse = true;
    allocate_and_free(ctx, FARO_MEMORY_PINNED, MIB);
}

static void expect_relaxed_mode(faro_shuffler_t *shuffler, faro_status_t status, void *calls)
{
    (void)shuffler;
    ASSERT(status == FARO_OK && !pretend()->is_in_global_mode());
    ++*(atomic_int *)calls;
}

/* The callback runs where the engine does, on the progress thread or on one that waits. */
RANK_TEST_AS(an_engine_that_reads_device_memory_is_driven_in_the_relaxed_capture_mode,
             .engines = "ucx", .ranks = "2", SETTINGS(PRETENDED, {"comm_ucx_device_memory", "1"}))
{
    atomic_int calls = 0;
    faro_shuffler_options_t options = FARO_SHUFFLER_OPTIONS_INIT;
    options.on_finished = expect_relaxed_mode;
    options.finished_arg = &calls;
    faro_shuffler_t *shuffler;
    allocate_and_free(ctx, FARO_MEMORY_DEVICE, 8);
    ASSERT_OK(faro_shuffler_create(ctx, 0, 1, &options, &shuffler));
    ASSERT_OK(workload_finish(shuffler));
    ASSERT_OK(faro_shuffler_destroy(shuffler));
    ASSERT(calls == 1 && pretend()->is_in_global_mode());
}

/* These buffers are too large for Faro's own pools. */
RANK_TEST_AS(cudas_pools_keep_some_freed_memory_and_give_up_the_rest, ALONE,
             SETTINGS(PRETENDED, {"device_memory_limit", "1G"}, {"memory_limit", "1G"}))
{
    for (int round = 0; round < 3; round++) {
        allocate_and_free(ctx, FARO_MEMORY_DEVICE, 128 * MIB);
    }
    ck_assert_uint_lt(pretend()->pool_growth, 129 * MIB);
    allocate_and_free(ctx, FARO_MEMORY_DEVICE, 768 * MIB);
    allocate_and_free(ctx, FARO_MEMORY_PINNED, 768 * MIB);
    ck_assert_uint_le(pretend()->pool_holdings, (256 + 16) * MIB);
}

RANK_TEST_AS(the_default_limit_is_half_of_what_is_free, ALONE, SETTINGS(PRETENDED))
{
    pretend()->used_by_others = PRETEND_MEMORY - 200 * MIB;
    allocate_and_free(ctx, FARO_MEMORY_DEVICE, 8);
    ck_assert_uint_eq(faro_memory_limit(faro_buffer_manager(ctx), FARO_MEMORY_DEVICE), 100 * MIB);
}

/* The limit, once this rank has heard from all. */
static size_t settled_limit(faro_context_t *ctx)
{
    allocate_and_free(ctx, FARO_MEMORY_DEVICE, 8);
    hear_all_notices(ctx);
    return faro_memory_limit(faro_buffer_manager(ctx), FARO_MEMORY_DEVICE);
}

RANK_TEST_AS(ranks_divide_the_gpu_that_the_program_has_chosen_for_them, .ranks = "3",
             SETTINGS(PRETENDED))
{
    static struct CUctx_st contexts[] = {{.device = 0}, {.device = 0}, {.device = 1}};
    struct CUctx_st **current = pretend()->current();
    *current = &contexts[faro_rank(ctx)];
    ck_assert_uint_eq(settled_limit(ctx), PRETEND_MEMORY / (faro_rank(ctx) < 2 ? 4 : 2));
    *current = NULL;
}

RANK_TEST_AS(a_rank_that_uses_no_gpu_takes_no_share_of_one, .ranks = "3", SETTINGS(PRETENDED))
{
    if (faro_rank(ctx) == 0) {
        ck_assert_uint_eq(settled_limit(ctx), PRETEND_MEMORY / 2);
    } else {
        hear_all_notices(ctx);
    }
}

RANK_TEST_AS(ranks_of_one_process_open_their_gpus_to_each_other, .engines = "self", .ranks = "2",
             SETTINGS(PRETENDED))
{
    (void)settled_limit(ctx);
    ASSERT_OK(faro_barrier(ctx));
    ck_assert_int_eq(pretend()->peer_grants, 2);
}

RANK_TEST_AS(a_block_from_a_pool_reaches_a_gpu_that_has_no_access_to_it, .engines = "self",
             .ranks = "2", SETTINGS(PRETENDED))
{
    pretend()->has_no_peer_access = true;
    (void)settled_limit(ctx);
    ASSERT_OK(faro_barrier(ctx));
    shuffle_two_words(ctx, 0);
    ASSERT_OK(faro_barrier(ctx));
    ck_assert_int_eq(pretend()->peer_copies, 1);
}

static void assert_no_engine_is_loaded(void)
{
    ASSERT(dlopen("libucp.so.0", RTLD_NOW | RTLD_NOLOAD) == NULL);
    ASSERT(dlopen("libmpi.so.40", RTLD_NOW | RTLD_NOLOAD) == NULL);
}

static void read_device(int index, void *ctx)
{
    (void)index;
    faro_accelerator_t *accelerator;
    ASSERT_OK(faro_accelerator(ctx, &accelerator));
    ck_assert_int_eq(faro_accelerator_device(accelerator), 1 - faro_rank(ctx));
}

static void assert_prepared(faro_context_t *ctx, void *arg)
{
    (void)arg;
    ASSERT(pretend()->on_first_context == NULL);
    test_run_threads(1, read_device, ctx);
}

/* The launcher seems to number the ranks backwards, which a later choice would not follow. */
JOB_TEST_AS(naming_cuda_makes_its_context_before_the_engine_starts, .engines = "mpi ucx",
            .ranks = "2", .alone = true)
{
    const char *name = "OMPI_COMM_WORLD_LOCAL_RANK";
    if (getenv(name) == NULL) {
        SKIP("the launcher does not set %s", name);
    }
    ASSERT(setenv(name, test_env_number(name, 0) == 0 ? "1" : "0", 1) == 0);
    pretend()->on_first_context = assert_no_engine_is_loaded;
    test_run_ranks(SETTING_LIST(PRETENDED, {"accelerator", "cuda"}), assert_prepared, NULL);
}
