/* Carving blocks from slabs, on a driver that only hands out addresses. */
#include "mca/accelerator/base/slabs.h"
#include "tests/support/harness.h"

#define LIMIT FARO_GIB

typedef struct driver {
    uintptr_t next;
    size_t held;
    size_t room;
    int calls;
} driver_t;

static faro_status_t take(void *arg, size_t size, void **data)
{
    driver_t *driver = arg;
    if (driver->held + size > driver->room) {
        return faro_fail_no_memory("a slab");
    }
    *data = (void *)driver->next;
    driver->next += size;
    driver->held += size;
    driver->calls++;
    return FARO_OK;
}

static void give_back(void *arg, void *data, size_t size)
{
    (void)data;
    ((driver_t *)arg)->held -= size;
}

static void set_up(size_t room, driver_t *driver, faro_slabs_t *slabs)
{
    *driver = (driver_t){.next = FARO_GIB, .room = room};
    faro_slabs_init(slabs, (faro_allocator_t){sizeof(faro_allocator_t), driver, take, give_back});
}

typedef struct block {
    void *data;
    size_t size;
} block_t;

static bool overlap(block_t one, block_t other)
{
    return (uintptr_t)one.data < (uintptr_t)other.data + other.size &&
           (uintptr_t)other.data < (uintptr_t)one.data + one.size;
}

SERIAL_TEST(random_blocks_never_overlap_and_all_slabs_go_back)
{
    enum { BLOCKS = 200, STEPS = 20000 };
    driver_t driver;
    faro_slabs_t slabs;
    set_up(SIZE_MAX / 2, &driver, &slabs);
    block_t blocks[BLOCKS] = {0};
    test_random_t random = test_random(0);
    for (int step = 0; step < STEPS + BLOCKS; step++) {
        block_t *block =
            &blocks[step < STEPS ? test_random_below(&random, BLOCKS) : (size_t)step - STEPS];
        if (block->size > 0) {
            faro_slabs_free(&slabs, block->data, block->size);
            *block = (block_t){0};
        } else if (step < STEPS) {
            block->size =
                1 + test_random_below(&random, (size_t)256 << test_random_below(&random, 16));
            ASSERT_OK(faro_slabs_allocate(&slabs, LIMIT, block->size, &block->data));
            ASSERT((uintptr_t)block->data % 256 == 0);
            for (const block_t *other = blocks; other < blocks + BLOCKS; other++) {
                ASSERT(other == block || !overlap(*block, *other));
            }
        }
    }
    ck_assert_uint_eq(driver.held, 0);
    ck_assert_int_lt(driver.calls, STEPS / 100);
}

SERIAL_TEST(a_nearly_full_device_still_gives_a_block)
{
    driver_t driver;
    faro_slabs_t slabs;
    void *data;
    set_up(FARO_MIB, &driver, &slabs);
    ASSERT_OK(faro_slabs_allocate(&slabs, LIMIT, FARO_MIB, &data));
    ASSERT_STATUS(FARO_ERR_NO_MEMORY, faro_slabs_allocate(&slabs, LIMIT, 1, &(void *){NULL}));
    faro_slabs_free(&slabs, data, FARO_MIB);
}

SERIAL_TEST(holes_that_would_pass_the_limit_are_refused_while_the_caller_frees)
{
    enum { BLOCKS = 1024 };
    driver_t driver;
    faro_slabs_t slabs;
    void *blocks[BLOCKS];
    void *large;
    set_up(SIZE_MAX / 2, &driver, &slabs);
    for (size_t i = 0; i < BLOCKS; i++) {
        ASSERT_OK(faro_slabs_allocate(&slabs, LIMIT, FARO_MIB, &blocks[i]));
    }
    ASSERT(driver.calls < 24 && driver.held <= LIMIT + LIMIT / 16);
    for (size_t i = 0; i < BLOCKS; i += 2) {
        faro_slabs_free(&slabs, blocks[i], FARO_MIB);
    }
    ASSERT_STATUS(FARO_END, faro_slabs_allocate(&slabs, LIMIT, LIMIT / 4, &large));
    faro_slabs_free(&slabs, blocks[1], FARO_MIB);
    ASSERT_STATUS(FARO_END, faro_slabs_allocate(&slabs, LIMIT, LIMIT / 4, &large));
    /* What is left is the program's, and the budget has room. */
    ASSERT_OK(faro_slabs_allocate(&slabs, LIMIT, LIMIT / 4, &large));

    faro_slabs_free(&slabs, large, LIMIT / 4);
    for (size_t i = 3; i < BLOCKS; i += 2) {
        faro_slabs_free(&slabs, blocks[i], FARO_MIB);
    }
    ck_assert_uint_eq(driver.held, 0);
}
