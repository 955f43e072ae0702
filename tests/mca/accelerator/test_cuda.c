/* How accelerator/cuda treats contexts and pools, on a runtime that only pretends. */
#include "tests/mca/accelerator/pretend/pretend.h"
#include "tests/shuffler/workload.h"

#include <dlfcn.h>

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

/* The first thread has no context, and the second has another on the same GPU. */
static void use_from_thread(int index, void *ctx)
{
    struct CUctx_st other = {.device = 1};
    struct CUctx_st **current = pretend()->current();
    *current = index == 1 ? &other : NULL;

    faro_shuffler_t *shuffler;
    faro_writer_t *writer;
    ASSERT_OK(faro_shuffler_create(ctx, (uint32_t)index, 1, NULL, &shuffler));
    ASSERT_OK(faro_shuffler_thread_writer(shuffler, &writer));
    const faro_batch_item_t items[] = {{.payload = "one", .payload_size = 4},
                                       {.payload = "two", .payload_size = 4}};
    ASSERT_OK(faro_writer_insert_device(writer, items, 2, sizeof items[0], NULL, NULL));
    ASSERT_OK(workload_finish(shuffler));
    faro_reader_t *reader;
    ASSERT_OK(faro_shuffler_extract(shuffler, 0, &reader));
    for (size_t i = 0; i < FARO_ARRAY_SIZE(items); i++) {
        faro_message_t message;
        ASSERT_OK(faro_reader_next(reader, &message));
        ck_assert_str_eq(message.payload, items[i].payload);
    }
    faro_reader_close(reader);
    ASSERT_OK(faro_shuffler_destroy(shuffler));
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
