/* Contexts with an accelerator, for tests. */
#include "tests/shuffler/device/rig.h"

#include "tests/mca/comm/chaos/run.h"

#include <faro/info.h>

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_SETTINGS = 16 };

typedef struct job {
    bench_t bench;
    void (*body)(const rig_t *rig);
} job_t;

/* Writes why accelerator/cuda cannot be used, if it cannot. */
static bool cuda_declines(size_t size, char *reason)
{
    faro_info_t *info;
    ASSERT_OK(faro_info_create(NULL, &info));
    const char *found = "it was not built";
    for (const faro_info_component_t *const *each = info->components; *each != NULL; each++) {
        if (strcmp((*each)->framework, "accelerator") == 0 && strcmp((*each)->name, "cuda") == 0) {
            ASSERT_MSG((*each)->problem == NULL, "%s", (*each)->problem);
            found = (*each)->declines;
        }
    }
    (void)snprintf(reason, size, "%s", found != NULL ? found : "");
    faro_info_destroy(info);
    return reason[0] != '\0';
}

static bool ranks_can_read_each_other(void)
{
    FILE *file = fopen("/proc/sys/kernel/yama/ptrace_scope", "r");
    const bool is_restricted = file != NULL && fgetc(file) != '0';
    if (file != NULL) {
        (void)fclose(file);
    }
    return !test_launched() || !is_restricted;
}

mock_ledger_t *rig_ledger(void)
{
    void *mock = dlopen(TEST_BUILDDIR "/tests/mca/accelerator/mock/.libs/mca_accelerator_mock.so",
                        RTLD_NOW | RTLD_NODELETE);
    ASSERT(mock != NULL);
    mock_ledger_t *ledger = dlsym(mock, "faro_mock_ledger");
    ASSERT(ledger != NULL && dlclose(mock) == 0);
    return ledger;
}

static void run_rank(faro_context_t *ctx, void *arg)
{
    const job_t *job = arg;
    rig_t rig = {.bench = job->bench, .ctx = ctx, .buffers = faro_buffer_manager(ctx)};
    ASSERT_OK(faro_accelerator(ctx, &rig.accelerator));
    ASSERT_OK(faro_stream_create(rig.accelerator, &rig.stream));
    /* Or a quick rank would find that the others have no device yet. */
    ASSERT_OK(faro_barrier(ctx));
    job->body(&rig);
    faro_stream_destroy(rig.accelerator, rig.stream);
}

void rig_run(bench_t bench, const faro_setting_t *settings, void (*body)(const rig_t *rig))
{
    char text[4096];
    if (bench == ON_CUDA && cuda_declines(sizeof text, text)) {
        SKIP("accelerator/cuda: %s", text);
    }
    if (bench == ON_MOCK_DIRECT && !ranks_can_read_each_other()) {
        SKIP("kernel.yama.ptrace_scope keeps comm/chaos from reading another rank's memory");
    }
    const char *plugins = getenv("FARO_MCA_mca_base_component_path");
    (void)snprintf(text, sizeof text, "%s/accelerator/mock/.libs:%s/comm/chaos/.libs:%s",
                   TEST_BUILDDIR "/tests/mca", TEST_BUILDDIR "/tests/mca",
                   plugins != NULL ? plugins : TEST_BUILDDIR "/.libs/faro");
    faro_setting_t all[MAX_SETTINGS] = {{"mca_base_component_path", text},
                                        {"accelerator", bench == ON_CUDA ? "cuda" : "mock"},
                                        {"comm_chaos_one_sided", "1"},
                                        {"comm_chaos_device_memory", "1"}};
    size_t count = bench == ON_MOCK_DIRECT ? 4 : 2;
    const char *engine = getenv("FARO_MCA_comm");
    if (bench != ON_MOCK_DIRECT) {
        all[count++] = (faro_setting_t){"comm", engine != NULL ? engine : "^chaos"};
    }
    for (; settings != NULL && settings->name != NULL; settings++) {
        ASSERT(count < MAX_SETTINGS - 1);
        all[count++] = *settings;
    }
    all[count] = (faro_setting_t){NULL, NULL};
    job_t job = {bench, body};
    (bench == ON_MOCK_DIRECT ? test_run_chaos : test_run_ranks)(all, run_rank, &job);
}
