/* When an accelerator is selected, which device it takes, and what is said when there is none. */
#include "tests/mca/accelerator/notices.h"
#include "tests/shuffler/workload.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define WITH_MOCK                                                                                  \
    {                                                                                              \
        "mca_base_component_path",                                                                 \
            TEST_BUILDDIR "/tests/mca/accelerator/mock/.libs:" TEST_BUILDDIR "/.libs/faro"         \
    }
#define CUDA_PLUGIN TEST_BUILDDIR "/.libs/faro/mca_accelerator_cuda.so"

static faro_context_t *context_with(const faro_setting_t *settings)
{
    const faro_options_t options = test_options(settings);
    faro_context_t *ctx;
    ASSERT_OK(faro_init(&options, &ctx));
    return ctx;
}

static bool has_loaded(const char *name)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    ASSERT(maps != NULL);
    bool found = false;
    for (char line[4096]; fgets(line, sizeof line, maps) != NULL;) {
        found = found || strstr(line, name) != NULL;
    }
    (void)fclose(maps);
    return found;
}

SERIAL_TEST(no_accelerator_is_loaded_until_its_memory_is_asked_for)
{
    faro_context_t *ctx = context_with(SETTING_LIST(WITH_MOCK));
    const workload_t workload = workload_small(0);
    ASSERT_OK(workload_run(ctx, &workload));
    ASSERT(!has_loaded("mca_accelerator_"));

    faro_buffer_t *buffer;
    ASSERT_OK(faro_buffer_allocate(faro_buffer_manager(ctx), FARO_MEMORY_DEVICE, 8, &buffer));
    ASSERT(has_loaded("mca_accelerator_mock"));
    ASSERT_CONTAINS(faro_components(ctx), "comm/self", "accelerator/mock");
    /* The kernel cannot read it either. */
    ASSERT(syscall(SYS_faccessat, AT_FDCWD, faro_buffer_data(buffer), F_OK) != 0 &&
           errno == EFAULT);
    faro_buffer_release(buffer);
    ASSERT_OK(faro_finalize(ctx));
}

SERIAL_TEST(without_a_gpu_cuda_declines_and_is_an_error_only_by_name)
{
    if (access(CUDA_PLUGIN, F_OK) != 0) {
        SKIP("accelerator/cuda was not built");
    }
    ASSERT(setenv("CUDA_VISIBLE_DEVICES", "", 1) == 0);
    faro_context_t *ctx = context_with(NULL);
    faro_accelerator_t *accelerator;
    faro_buffer_t *buffer;
    ASSERT_FAILS(FARO_ERR_NOT_FOUND, faro_accelerator(ctx, &accelerator),
                 "accelerator/cuda: declines: no ");
    ASSERT_FAILS(FARO_ERR_NOT_FOUND,
                 faro_buffer_allocate(faro_buffer_manager(ctx), FARO_MEMORY_PINNED, 8, &buffer),
                 "accelerator/cuda: declines: no ");
    const workload_t workload = workload_small(0);
    ASSERT_OK(workload_run(ctx, &workload));
    ASSERT_OK(faro_finalize(ctx));

    const faro_options_t named = test_options(SETTING_LIST({"accelerator", "cuda"}));
    ASSERT_FAILS(FARO_ERR_PLUGIN, faro_init(&named, &ctx), "accelerator/cuda: declines: no ");
}

SERIAL_TEST(a_tiny_device_memory_limit_is_refused)
{
    const faro_options_t options = test_options(SETTING_LIST({"device_memory_limit", "4K"}));
    faro_context_t *ctx;
    ASSERT_FAILS(FARO_ERR_INVALID, faro_init(&options, &ctx), "device_memory_limit", "64K");
}

RANK_TEST_AS(the_ranks_of_a_host_share_out_its_devices_and_their_memory, .ranks = "4",
             SETTINGS(WITH_MOCK))
{
    faro_accelerator_t *accelerator;
    ASSERT_OK(faro_accelerator(ctx, &accelerator));
    ck_assert_str_eq(faro_accelerator_name(accelerator), "accelerator/mock");
    const int64_t device = faro_accelerator_device(accelerator);
    int64_t on_second;
    ASSERT_OK(faro_comm_allreduce(faro_comm_engine(ctx), &device, &on_second, 1, FARO_INT64,
                                  FARO_REDUCE_SUM));
    ck_assert_int_eq(on_second, 2);
    hear_all_notices(ctx);
    /* Half of 4G, for two ranks. */
    ck_assert_uint_eq(faro_memory_limit(faro_buffer_manager(ctx), FARO_MEMORY_DEVICE), FARO_GIB);
}

static faro_status_t refuse(void *arg, size_t size, void **data)
{
    (void)arg;
    (void)data;
    return faro_fail(FARO_ERR_NO_MEMORY, "the program's pool has no %zu bytes", size);
}

static void never_free(void *arg, void *data, size_t size)
{
    FAIL("%zu bytes at %p of %p were never allocated", size, data, arg);
}

SERIAL_TEST(an_allocator_of_the_programs_own_stays_when_the_accelerator_starts)
{
    faro_context_t *ctx = context_with(SETTING_LIST(WITH_MOCK));
    faro_buffer_manager_t *buffers = faro_buffer_manager(ctx);
    const faro_allocator_t own = {sizeof own, NULL, refuse, never_free};
    faro_accelerator_t *accelerator;
    faro_buffer_t *buffer;
    ASSERT_OK(faro_memory_set_allocator(buffers, FARO_MEMORY_DEVICE, &own));
    ASSERT_OK(faro_accelerator(ctx, &accelerator));
    ASSERT_FAILS(FARO_ERR_NO_MEMORY, faro_buffer_allocate(buffers, FARO_MEMORY_DEVICE, 8, &buffer),
                 "the program's pool");
    ASSERT_OK(faro_finalize(ctx));
}

static void assert_capability(faro_context_t *ctx, void *expected)
{
    const comm_engine_t *engine = faro_comm_engine(ctx);
    const uint64_t capabilities = engine->attributes(engine)->capabilities;
    ASSERT(((capabilities & FARO_COMM_CAP_DEVICE_MEMORY) != 0) == *(const bool *)expected);
}

JOB_TEST_AS(a_parameter_says_whether_the_engine_is_given_device_memory, .engines = "mpi ucx",
            .ranks = "2")
{
    char name[64];
    (void)snprintf(name, sizeof name, "comm_%s_device_memory", getenv("FARO_MCA_comm"));
    test_run_ranks(SETTING_LIST({name, "1"}), assert_capability, &(bool){true});
    test_run_ranks(SETTING_LIST({name, "0"}), assert_capability, &(bool){false});
}
