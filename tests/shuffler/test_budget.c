/* Buffers, and a program that shares the memory limit with its shufflers. */
#include "tests/shuffler/workload.h"

#include <stdatomic.h>
#include <stdlib.h>

#define HOST FARO_MEMORY_HOST
#define BUDGET_TEST(sentence, ...)                                                                 \
    RANK_TEST_AS(sentence, .engines = "self", SETTINGS({"memory_limit", "8M"}), __VA_ARGS__)

BUDGET_TEST(a_buffer_is_aligned_and_counts_until_its_last_reference_goes, .ranks = "1")
{
    faro_buffer_manager_t *manager = faro_buffer_manager(ctx);
    ck_assert_uint_eq(faro_memory_limit(manager, HOST), 8 * FARO_MIB);
    for (size_t size = 0; size < 8 * FARO_MIB; size = size * 3 + 1) {
        faro_buffer_t *buffer;
        ASSERT_OK(faro_buffer_allocate(manager, HOST, size, &buffer));
        ASSERT(faro_buffer_size(buffer) == size && faro_buffer_kind(buffer) == HOST);
        ck_assert_uint_eq((uintptr_t)faro_buffer_data(buffer) % 64, 0);

        ck_assert_ptr_eq(faro_buffer_retain(buffer), buffer);
        faro_buffer_release(buffer);
        memset(faro_buffer_data(buffer), 1, size);
        ck_assert_uint_ge(faro_memory_used(manager, HOST), size);
        faro_buffer_release(buffer);
        ck_assert_uint_eq(faro_memory_used(manager, HOST), 0);
        ck_assert_uint_ge(faro_memory_peak(manager, HOST), size);
    }
    faro_buffer_release(NULL);

    faro_buffer_t *refused = NULL;
    ASSERT_FAILS(FARO_ERR_LIMIT, faro_buffer_allocate(manager, HOST, 8 * FARO_MIB + 1, &refused),
                 "memory_limit");
    ASSERT_FAILS(FARO_ERR_LIMIT, faro_buffer_allocate(manager, HOST, SIZE_MAX, &refused),
                 "memory_limit");
    ASSERT_STATUS(FARO_ERR_INVALID,
                  faro_buffer_allocate(manager, (faro_memory_kind_t)3, 1, &refused));
    ck_assert_ptr_null(refused);
}

static void add_size(void *data, size_t size, void *total)
{
    ASSERT(data != NULL);
    *(size_t *)total += size;
}

BUDGET_TEST(wrapped_memory_counts_until_it_is_released_once, .ranks = "1")
{
    faro_buffer_manager_t *manager = faro_buffer_manager(ctx);
    char memory[1000];
    size_t released = 0;
    faro_buffer_t *buffer;
    ASSERT_OK(faro_buffer_wrap(manager, FARO_MEMORY_PINNED, memory, sizeof memory, add_size,
                               &released, &buffer));
    ASSERT(faro_buffer_data(buffer) == memory && faro_buffer_kind(buffer) == FARO_MEMORY_PINNED);
    faro_buffer_release(faro_buffer_retain(buffer));
    ck_assert_uint_eq(released, 0);
    ck_assert_uint_eq(faro_memory_used(manager, HOST), sizeof memory);
    ck_assert_uint_eq(faro_memory_used(manager, FARO_MEMORY_DEVICE), 0);
    faro_buffer_release(buffer);
    ck_assert_uint_eq(released, sizeof memory);
    ck_assert_uint_eq(faro_memory_used(manager, HOST), 0);
}

static const workload_t four_mib = {.id = 1,
                                    .partitions = 4,
                                    .messages = 1024,
                                    .max_payload = 4 * FARO_KIB,
                                    .shape = workload_full_size};

BUDGET_TEST(a_reservation_makes_shufflers_spill_and_is_refused_past_the_limit, .ranks = "1")
{
    faro_buffer_manager_t *manager = faro_buffer_manager(ctx);
    faro_shuffler_t *shuffler = workload_shuffled(ctx, &four_mib);
    size_t spilled = 1;
    ASSERT_OK(faro_memory_spill_excess(manager, &spilled));
    ck_assert_uint_eq(spilled, 0);
    ck_assert_uint_ge(faro_memory_used(manager, HOST), 4 * FARO_MIB);

    ASSERT_OK(faro_memory_reserve(manager, HOST, 7 * FARO_MIB));
    ASSERT_FAILS(FARO_ERR_LIMIT, faro_memory_reserve(manager, HOST, FARO_MIB + 1), "memory_limit");
    ASSERT_OK(workload_verify(ctx, &four_mib, shuffler));
    ASSERT_OK(faro_shuffler_destroy(shuffler));
    ck_assert_uint_le(faro_memory_peak(manager, HOST), 8 * FARO_MIB);

    ASSERT_STATUS(FARO_ERR_INVALID, faro_memory_release(manager, HOST, 7 * FARO_MIB + 1));
    ASSERT_OK(faro_memory_release(manager, HOST, 7 * FARO_MIB));
    ck_assert_uint_eq(faro_memory_used(manager, HOST), 0);
}

BUDGET_TEST(blocks_shrink_to_what_a_reservation_leaves, .ranks = "1 2")
{
    ASSERT_OK(faro_memory_reserve(faro_buffer_manager(ctx), HOST, 7 * FARO_MIB + FARO_MIB / 2));
    workload_t workload = four_mib;
    workload.partitions = 40;
    ASSERT_OK(workload_run(ctx, &workload));
}

BUDGET_TEST(an_insert_that_cannot_fit_is_refused_and_the_shuffle_goes_on, .ranks = "1")
{
    faro_buffer_manager_t *manager = faro_buffer_manager(ctx);
    faro_shuffler_t *shuffler = workload_create(ctx, &four_mib);
    ASSERT_OK(faro_memory_reserve(manager, HOST, 8 * FARO_MIB));
    ASSERT_FAILS(FARO_ERR_LIMIT, workload_insert(ctx, &four_mib, shuffler), "memory_limit");
    ASSERT_OK(faro_memory_release(manager, HOST, 8 * FARO_MIB));
    ASSERT_OK(workload_complete(ctx, &four_mib, shuffler));
}

BUDGET_TEST(shufflers_make_room_for_one_another, .ranks = "1 2")
{
    enum { COUNT = 6 };
    workload_t workloads[COUNT];
    faro_shuffler_t *shufflers[COUNT];
    for (uint32_t i = 0; i < COUNT; i++) {
        workloads[i] = four_mib;
        workloads[i].id = i;
        shufflers[i] = workload_create(ctx, &workloads[i]);
        ASSERT_OK(workload_insert(ctx, &workloads[i], shufflers[i]));
    }
    for (int i = 0; i < COUNT; i++) {
        ASSERT_OK(workload_finish(shufflers[i]));
        ASSERT_OK(workload_verify(ctx, &workloads[i], shufflers[i]));
        ASSERT_OK(faro_shuffler_destroy(shufflers[i]));
    }
}

/* Memory that the program has reserved, and gives up when it is asked. */
typedef struct cache {
    faro_buffer_manager_t *manager;
    atomic_size_t held;
} cache_t;

static size_t drop_cache(faro_memory_kind_t kind, size_t amount, void *arg)
{
    cache_t *cache = arg;
    ASSERT(kind == HOST && amount > 0);
    const size_t held = atomic_exchange(&cache->held, 0);
    ASSERT_OK(faro_memory_release(cache->manager, kind, held));
    return held;
}

static void fill_cache(cache_t *cache, size_t size, int priority)
{
    ASSERT_OK(faro_memory_reserve(cache->manager, HOST, size));
    atomic_store(&cache->held, size);
    ASSERT_OK(faro_memory_add_spill_function(cache->manager, priority, drop_cache, cache));
}

BUDGET_TEST(spill_functions_are_asked_by_priority_around_the_shufflers, .ranks = "1")
{
    faro_buffer_manager_t *manager = faro_buffer_manager(ctx);
    cache_t dear = {.manager = manager};
    cache_t cheap = {.manager = manager};
    fill_cache(&dear, FARO_MIB, -1);
    fill_cache(&cheap, 4 * FARO_MIB, 1);

    faro_shuffler_t *shuffler = workload_shuffled(ctx, &four_mib);
    ASSERT(cheap.held == 0 && dear.held > 0);
    ck_assert_uint_ge(faro_memory_used(manager, HOST), 5 * FARO_MIB);

    ASSERT_OK(faro_memory_reserve(manager, HOST, 4 * FARO_MIB));
    ASSERT(dear.held > 0);
    ASSERT_OK(faro_memory_remove_spill_function(manager, drop_cache, &dear));
    ASSERT_STATUS(FARO_ERR_LIMIT, faro_memory_reserve(manager, HOST, 3 * FARO_MIB + 1));
    ASSERT_OK(faro_memory_add_spill_function(manager, -1, drop_cache, &dear));
    ASSERT_OK(faro_memory_reserve(manager, HOST, 3 * FARO_MIB + 1));
    ASSERT(dear.held == 0);

    ASSERT_OK(faro_memory_remove_spill_function(manager, drop_cache, &dear));
    ASSERT_OK(faro_memory_remove_spill_function(manager, drop_cache, &cheap));
    ASSERT_STATUS(FARO_ERR_NOT_FOUND,
                  faro_memory_remove_spill_function(manager, drop_cache, &dear));
    ASSERT_OK(faro_memory_release(manager, HOST, 7 * FARO_MIB + 1));
    ASSERT_OK(workload_verify(ctx, &four_mib, shuffler));
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

typedef struct crowd {
    faro_buffer_manager_t *manager;
    atomic_int inside;
    atomic_int calls;
} crowd_t;

static size_t linger(faro_memory_kind_t kind, size_t amount, void *arg)
{
    (void)kind, (void)amount;
    crowd_t *crowd = arg;
    ck_assert_int_eq(atomic_fetch_add(&crowd->inside, 1), 0);
    test_sleep_ms(2);
    atomic_fetch_add(&crowd->calls, 1);
    atomic_fetch_sub(&crowd->inside, 1);
    return 0;
}

static void ask_for_too_much(int index, void *arg)
{
    (void)index;
    crowd_t *crowd = arg;
    ASSERT_STATUS(FARO_ERR_LIMIT, faro_memory_reserve(crowd->manager, HOST, 5 * FARO_MIB));
}

BUDGET_TEST(spill_functions_never_run_side_by_side, .ranks = "1")
{
    crowd_t crowd = {.manager = faro_buffer_manager(ctx)};
    ASSERT_OK(faro_memory_reserve(crowd.manager, HOST, 4 * FARO_MIB));
    ASSERT_OK(faro_memory_add_spill_function(crowd.manager, 0, linger, &crowd));
    test_run_threads(4, ask_for_too_much, &crowd);
    ck_assert_int_ge(crowd.calls, 4);
    ASSERT_OK(faro_memory_remove_spill_function(crowd.manager, linger, &crowd));
}

typedef struct heap {
    atomic_size_t outstanding;
    atomic_size_t total;
    bool empty;
} heap_t;

static faro_status_t heap_allocate(void *arg, size_t size, void **data)
{
    heap_t *heap = arg;
    if (heap->empty || posix_memalign(data, 64, size) != 0) {
        return faro_fail(FARO_ERR_NO_MEMORY, "the program's heap is empty");
    }
    heap->outstanding += size;
    heap->total += size;
    return FARO_OK;
}

static void heap_free(void *arg, void *data, size_t size)
{
    heap_t *heap = arg;
    heap->outstanding -= size;
    free(data);
}

static void use_heap(faro_context_t *ctx, heap_t *heap)
{
    const faro_allocator_t allocator = {sizeof allocator, heap, heap_allocate, heap_free};
    ASSERT_OK(faro_memory_set_allocator(faro_buffer_manager(ctx), HOST, &allocator));
}

RANK_TEST_AS(blocks_come_from_the_programs_allocator_and_go_back_to_their_own, .ranks = "2",
             .finalizes = true, SETTINGS({"mpe", "tag"}))
{
    heap_t first = {0};
    heap_t second = {0};
    use_heap(ctx, &first);
    faro_shuffler_t *shuffler = workload_shuffled(ctx, &four_mib);
    ck_assert_uint_ge(first.outstanding, 3 * FARO_MIB);

    use_heap(ctx, &second);
    ASSERT_OK(workload_verify(ctx, &four_mib, shuffler));
    ASSERT_OK(faro_shuffler_destroy(shuffler));
    ASSERT_OK(workload_run(ctx, &four_mib));
    ck_assert_uint_ge(second.total, 3 * FARO_MIB);
    ASSERT_OK(faro_finalize(ctx));
    ASSERT(first.outstanding == 0 && second.outstanding == 0);
}

BUDGET_TEST(a_pool_reuses_its_memory_until_it_needs_the_room, .ranks = "1", .finalizes = true)
{
    heap_t heap = {0};
    use_heap(ctx, &heap);
    ASSERT_OK(workload_run(ctx, &four_mib));
    const size_t total = heap.total;
    ASSERT_OK(workload_run(ctx, &four_mib));
    ck_assert_uint_eq(heap.total, total);

    ASSERT_OK(faro_memory_reserve(faro_buffer_manager(ctx), HOST, 7 * FARO_MIB));
    ck_assert_uint_le(heap.outstanding, FARO_MIB);
    ASSERT_OK(faro_finalize(ctx));
}

RANK_TEST_AS(a_receiver_that_cannot_allocate_fails_every_rank, .ranks = "3", .finalizes = true,
             SETTINGS({"mpe", "tag"}))
{
    heap_t heap = {.empty = true};
    workload_t workload = four_mib;
    workload.shape = workload_all_to_first;
    if (faro_rank(ctx) == 0) {
        use_heap(ctx, &heap);
        workload.messages = 0;
    }
    ASSERT_FAILS(FARO_ERR_NO_MEMORY, workload_run(ctx, &workload), "rank 0",
                 "the program's heap is empty");
    ASSERT_OK(faro_finalize(ctx));
}
