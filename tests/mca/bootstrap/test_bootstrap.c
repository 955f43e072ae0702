/* The bootstrap service: with no launcher, on PMIx alone, and on a PMIx that MPI has started. */
#include "mca/bootstrap/base/base.h"
#include "mca/comm/base/base.h"
#include "tests/support/harness.h"

#include <faro/bootstrap_plugin.h>

#include <stdlib.h>
#include <string.h>

/* A `comm` component that was queried but not initialised, and its bootstrap. */
typedef struct user {
    faro_services_t services;
    faro_mca_t *mca;
    faro_plugin_t *plugin;
    faro_bootstrap_t *bootstrap;
    int rank;
    int size;
} user_t;

static void load(user_t *user, const char *component)
{
    static const faro_framework_t *const frameworks[] = {&faro_bootstrap_framework,
                                                         &faro_comm_framework, NULL};
    const faro_setting_t setting = {"comm", component};
    faro_options_t options = FARO_OPTIONS_INIT;
    options.settings = &setting;
    options.num_settings = 1;
    *user = (user_t){.services.rank = -1};
    ASSERT_OK(faro_mca_create(&user->services, &options, frameworks, &user->mca));

    faro_plugin_t *const *plugins;
    size_t count;
    ASSERT_OK(faro_mca_select(user->mca, &faro_comm_framework, &plugins, &count));
    user->plugin = plugins[0];
}

static void open_as(user_t *user, const char *component)
{
    load(user, component);
    ASSERT_OK(faro_bootstrap_open(user->plugin, &user->bootstrap));
    user->rank = faro_bootstrap_rank(user->bootstrap);
    user->size = faro_bootstrap_size(user->bootstrap);
}

static void close_user(user_t *user)
{
    ASSERT_OK(faro_bootstrap_fence(user->bootstrap));
    faro_bootstrap_close(user->bootstrap);
    faro_mca_destroy(user->mca);
}

static bool can_open(void)
{
    user_t user;
    load(&user, "self");
    const bool result = faro_bootstrap_query(user.plugin) == FARO_OK;
    faro_mca_destroy(user.mca);
    return result;
}

#define BOOTSTRAP_TEST(sentence, ...)                                                              \
    static void sentence##_body(void);                                                             \
    JOB_TEST_AS(sentence, __VA_ARGS__)                                                             \
    {                                                                                              \
        if (!can_open()) {                                                                         \
            SKIP("no bootstrap component fits this launcher");                                     \
        }                                                                                          \
        sentence##_body();                                                                         \
    }                                                                                              \
    static void sentence##_body(void)

static void put_number(const user_t *user, const char *key, int base)
{
    const int number = base + user->rank;
    ASSERT_OK(faro_bootstrap_put(user->bootstrap, key, &number, sizeof number));
}

static void expect_numbers(const user_t *user, const char *key, int base)
{
    for (int peer = 0; peer < user->size; peer++) {
        const void *value;
        size_t size;
        int number;
        ASSERT_OK(faro_bootstrap_get(user->bootstrap, peer, key, &value, &size));
        ck_assert_uint_eq(size, sizeof number);
        memcpy(&number, value, sizeof number);
        ck_assert_int_eq(number, base + peer);
    }
}

BOOTSTRAP_TEST(every_rank_gets_what_each_put_before_a_fence, .ranks = "1 3")
{
    user_t user;
    open_as(&user, "self");
    ck_assert_int_eq(user.size, test_launched() ? (int)test_env_number("FARO_TEST_RANKS", 0) : 1);
    ASSERT(faro_bootstrap_has_started() == test_launched());

    put_number(&user, "first", 100);
    ASSERT_OK(faro_bootstrap_fence(user.bootstrap));
    expect_numbers(&user, "first", 100);
    put_number(&user, "second", 200);
    ASSERT_OK(faro_bootstrap_fence(user.bootstrap));
    expect_numbers(&user, "second", 200);
    expect_numbers(&user, "first", 100);
    close_user(&user);
}

BOOTSTRAP_TEST(empty_and_large_values_arrive_whole, .ranks = "3")
{
    static unsigned char large[100 * 1000];
    for (size_t i = 0; i < sizeof large; i++) {
        large[i] = (unsigned char)(i % 251);
    }
    user_t user;
    open_as(&user, "self");
    ASSERT_OK(faro_bootstrap_put(user.bootstrap, "empty", NULL, 0));
    ASSERT_OK(faro_bootstrap_put(user.bootstrap, "large", large, sizeof large));
    ASSERT_OK(faro_bootstrap_fence(user.bootstrap));

    const int peer = (user.rank + 1) % user.size;
    const void *value;
    size_t size;
    ASSERT_OK(faro_bootstrap_get(user.bootstrap, peer, "empty", &value, &size));
    ck_assert_uint_eq(size, 0);
    ASSERT_OK(faro_bootstrap_get(user.bootstrap, peer, "large", &value, &size));
    ASSERT(size == sizeof large && memcmp(value, large, size) == 0);
    close_user(&user);
}

BOOTSTRAP_TEST(two_contexts_keep_their_keys_apart_and_may_fence_at_once, .ranks = "3")
{
    user_t users[2];
    faro_status_t statuses[2] = {FARO_ERR_AGAIN, FARO_ERR_AGAIN};
    for (int i = 0; i < 2; i++) {
        open_as(&users[i], "self");
        put_number(&users[i], "address", 100 * i);
        ASSERT_OK(faro_bootstrap_fence_start(users[i].bootstrap));
    }
    while (statuses[0] == FARO_ERR_AGAIN || statuses[1] == FARO_ERR_AGAIN) {
        for (int i = 0; i < 2; i++) {
            if (statuses[i] == FARO_ERR_AGAIN) {
                statuses[i] = faro_bootstrap_fence_test(users[i].bootstrap);
            }
        }
        test_sleep_ms(1);
    }
    for (int i = 0; i < 2; i++) {
        ASSERT_OK(statuses[i]);
        expect_numbers(&users[i], "address", 100 * i);
        close_user(&users[i]);
    }
}

BOOTSTRAP_TEST(a_bootstrap_works_after_the_last_one_has_ended_pmix, .engines = "ucx", .ranks = "3",
               .alone = true)
{
    /* Many rounds, since the hazards are races of one rank's hanging up with another's fence, and
     * with the launcher's own bookkeeping. */
    for (int round = 0; round < 30; round++) {
        test_note("round %d", round);
        user_t user;
        open_as(&user, "self");
        put_number(&user, "address", 100 * round);
        ASSERT_OK(faro_bootstrap_fence(user.bootstrap));
        expect_numbers(&user, "address", 100 * round);
        close_user(&user);
    }
}

BOOTSTRAP_TEST(a_query_starts_no_client_library, .engines = "ucx", .ranks = "1", .alone = true)
{
    user_t user;
    load(&user, "ucx");
    ASSERT(!faro_bootstrap_has_started());
    faro_mca_destroy(user.mca);
}

BOOTSTRAP_TEST(a_missing_key_names_the_peer_and_its_other_engine, .engines = "ucx", .ranks = "3")
{
    faro_launcher_t launcher;
    ASSERT(faro_launcher_detect(&launcher));
    user_t user;
    open_as(&user, launcher.rank == 2 ? "self" : "ucx");
    ASSERT_OK(faro_bootstrap_fence(user.bootstrap));
    const void *value;
    size_t size;
    if (user.rank == 0) {
        ASSERT_FAILS(FARO_ERR_MISMATCH, faro_bootstrap_get(user.bootstrap, 2, "x", &value, &size),
                     "rank 0 selected comm/ucx", "rank 2 selected comm/self");
    } else if (user.rank == 1) {
        ASSERT_FAILS(FARO_ERR_NOT_FOUND, faro_bootstrap_get(user.bootstrap, 0, "x", &value, &size),
                     "comm/ucx on rank 0", "'x'");
    }
    close_user(&user);
}

BOOTSTRAP_TEST(bad_keys_ranks_and_orders_are_refused, .ranks = "1")
{
    user_t user;
    open_as(&user, "self");
    char long_key[FARO_BOOTSTRAP_MAX_KEY + 2] = "";
    memset(long_key, 'k', sizeof long_key - 1);
    const void *value;
    size_t size;
    ASSERT_FAILS(FARO_ERR_INVALID, faro_bootstrap_put(user.bootstrap, long_key, "v", 1), "key");
    ASSERT_FAILS(FARO_ERR_INVALID, faro_bootstrap_put(user.bootstrap, "", "v", 1), "key");
    ASSERT_FAILS(FARO_ERR_INVALID, faro_bootstrap_put(user.bootstrap, "k", NULL, 1), "NULL");
    ASSERT_FAILS(FARO_ERR_INVALID, faro_bootstrap_get(user.bootstrap, 1, "k", &value, &size),
                 "no rank 1");
    ASSERT_FAILS(FARO_ERR_STATE, faro_bootstrap_fence_test(user.bootstrap), "no fence");

    put_number(&user, long_key + 1, 7);
    ASSERT_OK(faro_bootstrap_fence(user.bootstrap));
    expect_numbers(&user, long_key + 1, 7);
    close_user(&user);
}

static void count_call(void *count)
{
    ++*(int *)count;
}

SERIAL_TEST(each_dead_rank_is_told_once_and_wakes_the_watcher)
{
    user_t user;
    open_as(&user, "self");
    int wakes = 0;
    int peer;
    faro_bootstrap_watch(user.bootstrap, count_call, &wakes);
    ASSERT(!faro_bootstrap_next_lost(user.bootstrap, &peer));

    faro_bootstrap_report_lost(user.bootstrap, 3);
    ck_assert_int_eq(wakes, 1);
    faro_bootstrap_report_lost(user.bootstrap, 1);
    faro_bootstrap_report_lost(user.bootstrap, 3);
    ASSERT(faro_bootstrap_next_lost(user.bootstrap, &peer) && peer == 3);
    ASSERT(faro_bootstrap_next_lost(user.bootstrap, &peer) && peer == 1);
    ASSERT(!faro_bootstrap_next_lost(user.bootstrap, &peer));
    close_user(&user);
}

SERIAL_TEST(a_launcher_with_no_pmix_is_declined_with_the_reason)
{
    ASSERT(setenv("PMI_RANK", "0", 1) == 0 && setenv("PMI_SIZE", "2", 1) == 0);
    user_t user;
    load(&user, "self");
    ASSERT_FAILS(FARO_ERR_NOT_FOUND, faro_bootstrap_query(user.plugin), "bootstrap");
    ASSERT_STATUS(FARO_ERR_NOT_FOUND, faro_bootstrap_open(user.plugin, &user.bootstrap));
    faro_mca_destroy(user.mca);
}
