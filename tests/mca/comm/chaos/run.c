/* The settings that put comm/chaos in front of the engine under test. */
#include "tests/mca/comm/chaos/run.h"

#include <stdio.h>
#include <stdlib.h>

enum { MAX_SETTINGS = 32 };

typedef void (*runner_fn)(const faro_setting_t *settings, test_rank_fn body, void *arg);

static void run_with(runner_fn run, const faro_setting_t *settings, test_rank_fn body, void *arg)
{
    const char *engine = getenv("FARO_MCA_comm");
    char filter[128];
    char seed[32];
    /* The engine under test may come from a folder of its own. */
    const char *plugins = getenv("FARO_MCA_mca_base_component_path");
    char path[4096];
    (void)snprintf(path, sizeof path, "%s/tests/mca/comm/chaos/.libs:%s", TEST_BUILDDIR,
                   plugins != NULL ? plugins : TEST_BUILDDIR "/.libs/faro");
    (void)snprintf(filter, sizeof filter, "chaos,%s", engine != NULL ? engine : "self");
    (void)snprintf(seed, sizeof seed, "%u", (unsigned)test_seed());

    faro_setting_t all[MAX_SETTINGS] = {
        {"mca_base_component_path", path},
        {"comm", filter},
        {"comm_chaos_seed", seed},
    };
    for (size_t count = 3; settings != NULL && settings->name != NULL; settings++) {
        ASSERT(count < MAX_SETTINGS - 1);
        all[count++] = *settings;
    }
    run(all, body, arg);
}

void test_run_chaos(const faro_setting_t *settings, test_rank_fn body, void *arg)
{
    run_with(test_run_ranks, settings, body, arg);
}

void test_run_finalizing_chaos(const faro_setting_t *settings, test_rank_fn body, void *arg)
{
    run_with(test_run_harmed_ranks, settings, body, arg);
}
