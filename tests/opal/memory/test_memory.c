/* The buffer manager on its own: size classes, headroom, the overdraft, and foreign memory. */
#include "opal/memory/memory.h"
#include "opal/progress/loop.h"
#include "tests/support/harness.h"

#define LIMIT (64 * FARO_MIB)
#define HEADROOM (LIMIT / 8)

/* Each serial test has a process to itself. */
static faro_loop_t *loop;
static faro_buffer_manager_t *manager;

static faro_buffer_t *taken[8];
static size_t num_taken;

static void release_taken(void)
{
    while (num_taken > 0) {
        faro_buffer_release(taken[--num_taken]);
    }
}

#define MEMORY_TEST(sentence)                                                                      \
    static void sentence##_body(void);                                                             \
    SERIAL_TEST(sentence)                                                                          \
    {                                                                                              \
        ASSERT_OK(faro_loop_create(&loop));                                                        \
        ASSERT_OK(                                                                                 \
            faro_memory_create((faro_memory_waiter_t)FARO_LOOP_WAITER(loop), LIMIT, 0, &manager)); \
        sentence##_body();                                                                         \
        release_taken();                                                                           \
        faro_memory_close(manager, NULL, NULL);                                                    \
        faro_loop_destroy(loop);                                                                   \
    }                                                                                              \
    static void sentence##_body(void)

static size_t used(void)
{
    return faro_memory_used(manager, FARO_MEMORY_HOST);
}

static faro_status_t reserve(size_t size)
{
    return faro_memory_reserve(manager, FARO_MEMORY_HOST, size);
}

/* The buffer stays until the test ends. */
static faro_status_t take(size_t size, faro_need_t need)
{
    ASSERT(num_taken < FARO_ARRAY_SIZE(taken));
    const faro_status_t status =
        faro_memory_allocate(manager, FARO_MEMORY_HOST, size, need, &taken[num_taken]);
    num_taken += status == FARO_OK;
    return status;
}

MEMORY_TEST(a_buffer_counts_for_at_most_an_eighth_more_than_its_size)
{
    for (size_t size = 256; size <= LIMIT; size += size / 7) {
        faro_buffer_t *buffer;
        ASSERT_OK(faro_buffer_allocate(manager, FARO_MEMORY_HOST, size, &buffer));
        ASSERT(used() >= size && used() <= (size > LIMIT / 4 ? size : size + size / 8));
        ((volatile char *)buffer->data)[used() - 1] = 1;
        faro_buffer_release(buffer);
        ck_assert_uint_eq(used(), 0);
    }
    ASSERT_FAILS(FARO_ERR_LIMIT, take(SIZE_MAX, FARO_NEED_NOW), "memory_limit");
}

static size_t give_up_reservation(faro_memory_kind_t kind, size_t amount, void *asked)
{
    *(size_t *)asked = amount;
    return faro_memory_release(manager, kind, amount) == FARO_OK ? amount : 0;
}

MEMORY_TEST(spilling_starts_at_the_headroom_and_frees_a_headroom_more)
{
    size_t asked = 0;
    ASSERT_OK(faro_memory_add_spill_function(manager, 0, give_up_reservation, &asked));
    ASSERT_OK(reserve(LIMIT - HEADROOM));
    ck_assert_uint_eq(asked, 0);
    ASSERT_OK(take(256, FARO_NEED_NOW));
    ck_assert_uint_eq(asked, 0);
    ASSERT_OK(reserve(1));
    ck_assert_uint_eq(asked, HEADROOM + 257);
}

MEMORY_TEST(only_data_in_transit_may_use_the_overdraft)
{
    ASSERT_OK(reserve(LIMIT));
    ASSERT_STATUS(FARO_ERR_LIMIT, take(256, FARO_NEED_ORDINARY));
    faro_memory_transit_begin(manager, 256);
    ASSERT_OK(take(256, FARO_NEED_ORDINARY));
    faro_memory_transit_end(manager, 256);
    ASSERT_OK(take(FARO_MEMORY_OVERDRAFT - 256, FARO_NEED_TRANSIT));
    ASSERT_FAILS(FARO_ERR_LIMIT, take(256, FARO_NEED_TRANSIT), "memory_limit", "cannot be spilled");
}

static void reserve_or_return(int index, void *size)
{
    if (index == 0) {
        ASSERT_OK(reserve(LIMIT));
    } else {
        test_sleep_ms(5500);
        faro_memory_move(manager, *(size_t *)size, FARO_SPACE_LEAVING, FARO_SPACE_ABSENT);
    }
}

MEMORY_TEST(a_request_waits_out_a_long_stall_of_more_than_an_overdraft_of_leaving_memory)
{
    size_t size = FARO_MEMORY_OVERDRAFT + 1;
    faro_memory_move(manager, size, FARO_SPACE_ABSENT, FARO_SPACE_LEAVING);
    test_run_threads(2, reserve_or_return, &size);
    ck_assert_uint_eq(used(), LIMIT);
}

static size_t claim_without_freeing(faro_memory_kind_t kind, size_t amount, void *arg)
{
    (void)kind;
    (void)arg;
    return amount;
}

MEMORY_TEST(a_spill_function_that_frees_less_than_it_claims_causes_no_hang)
{
    ASSERT_OK(faro_memory_add_spill_function(manager, 0, claim_without_freeing, NULL));
    ASSERT_OK(reserve(LIMIT));
    ASSERT_STATUS(FARO_ERR_LIMIT, reserve(1));
}

static size_t remove_self(faro_memory_kind_t kind, size_t amount, void *calls)
{
    (void)amount;
    ++*(int *)calls;
    ASSERT_OK(faro_memory_remove_spill_function(manager, remove_self, calls));
    ASSERT_OK(faro_memory_reserve(manager, kind, 1));
    return 0;
}

MEMORY_TEST(a_spill_function_may_remove_itself_and_take_from_the_headroom)
{
    int calls = 0;
    ASSERT_OK(reserve(LIMIT - HEADROOM));
    ASSERT_OK(faro_memory_add_spill_function(manager, 0, remove_self, &calls));
    ASSERT_OK(reserve(1));
    ASSERT_OK(reserve(1));
    ck_assert_int_eq(calls, 1);
}

static void trim_all(size_t amount, void *idle)
{
    ck_assert_uint_eq(amount, 1);
    faro_memory_move(manager, *(size_t *)idle, FARO_SPACE_IDLE, FARO_SPACE_ABSENT);
    *(size_t *)idle = 0;
}

MEMORY_TEST(idle_foreign_memory_is_not_used_and_gives_way_at_the_limit)
{
    size_t idle = LIMIT / 2;
    ASSERT_OK(faro_memory_add_trim_function(manager, trim_all, &idle));
    faro_memory_move(manager, idle, FARO_SPACE_ABSENT, FARO_SPACE_USED);
    ck_assert_uint_eq(used(), idle);
    faro_memory_move(manager, idle, FARO_SPACE_USED, FARO_SPACE_IDLE);
    ck_assert_uint_eq(used(), 0);
    ASSERT_OK(reserve(LIMIT / 2));
    ck_assert_uint_gt(idle, 0);
    ASSERT_OK(reserve(1));
    ck_assert_uint_eq(idle, 0);
}
