/* The memory of accelerator/mock, which all contexts of a process share. */
#include "mock.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Each device has its own part of the arena. */
#define DEVICE_SPAN (MOCK_ALIAS / MOCK_MOST_DEVICES)

mock_ledger_t faro_mock_ledger;

static pthread_once_t arena_once = PTHREAD_ONCE_INIT;
static char *arena;
static atomic_size_t arena_used[MOCK_MOST_DEVICES];

static void *map_nothing(void *place, size_t size)
{
    return mmap(place, size, PROT_NONE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (place != NULL ? MAP_FIXED : 0), -1,
                0);
}

static void map_arena(void)
{
    void *start = map_nothing(NULL, 2 * MOCK_ALIAS);
    arena = start != MAP_FAILED ? start : NULL;
}

static char *arena_start(void)
{
    pthread_once(&arena_once, map_arena);
    return arena;
}

static size_t in_pages(size_t size)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    return (size + page - 1) / page * page;
}

int faro_mock_device_of(const void *address)
{
    const uintptr_t start = (uintptr_t)arena_start();
    const uintptr_t offset = (uintptr_t)address - start;
    return start != 0 && offset < MOCK_ALIAS ? (int)(offset / DEVICE_SPAN) : -1;
}

void *faro_mock_resolve(const void *address)
{
    return (void *)((uintptr_t)address + (faro_mock_device_of(address) >= 0 ? MOCK_ALIAS : 0));
}

static faro_status_t map_device_memory(int device, size_t size, void **data)
{
    const size_t with_guard = in_pages(size) + in_pages(1);
    const size_t offset = atomic_fetch_add(&arena_used[device], with_guard);
    if (arena_start() == NULL || offset + with_guard > DEVICE_SPAN) {
        return faro_fail(FARO_ERR_DEVICE, "accelerator/mock has run out of addresses");
    }
    char *start = arena + (size_t)device * DEVICE_SPAN + offset;
    if (mprotect(start + MOCK_ALIAS, in_pages(size), PROT_READ | PROT_WRITE) != 0) {
        return faro_fail_errno(errno, "cannot map the memory of accelerator/mock");
    }
    *data = start;
    return FARO_OK;
}

faro_status_t faro_mock_allocate(void *module, faro_memory_kind_t kind, size_t size, void **data)
{
    const mock_t *mock = module;
    if (kind == FARO_MEMORY_PINNED) {
        return posix_memalign(data, 64, size) == 0 ? FARO_OK : faro_fail_no_memory("pinned memory");
    }
    atomic_size_t *used = &faro_mock_ledger.used[mock->device];
    const faro_status_t status = atomic_fetch_add(used, size) + size <= mock->config->memory_size
                                     ? map_device_memory(mock->device, size, data)
                                     : faro_fail(FARO_ERR_NO_MEMORY, "the device is full");
    if (status != FARO_OK) {
        *used -= size;
        faro_mock_ledger.failed_allocations++;
        return status;
    }
    faro_mock_ledger.device_allocations++;
    return FARO_OK;
}

void faro_mock_free(void *module, faro_memory_kind_t kind, void *data, size_t size)
{
    const mock_t *mock = module;
    if (kind == FARO_MEMORY_PINNED) {
        free(data);
        return;
    }
    if (faro_mock_device_of(data) != mock->device ||
        map_nothing(faro_mock_resolve(data), in_pages(size)) == MAP_FAILED) {
        abort();
    }
    faro_mock_ledger.used[mock->device] -= size;
}
