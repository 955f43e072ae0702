/* The memory of accelerator/mock, which all contexts of a process share. */
#include "mock.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static pthread_once_t arena_once = PTHREAD_ONCE_INIT;
static char *arena;
static atomic_size_t arena_used;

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

void *faro_mock_resolve(const void *address)
{
    const uintptr_t start = (uintptr_t)arena_start();
    const bool is_device = start != 0 && (uintptr_t)address - start < MOCK_ALIAS;
    return (void *)((uintptr_t)address + (is_device ? MOCK_ALIAS : 0));
}

faro_status_t faro_mock_allocate(void *module, faro_memory_kind_t kind, size_t size, void **data)
{
    (void)module;
    if (kind == FARO_MEMORY_PINNED) {
        return posix_memalign(data, 64, size) == 0 ? FARO_OK : faro_fail_no_memory("pinned memory");
    }
    const size_t with_guard = in_pages(size) + in_pages(1);
    const size_t offset = atomic_fetch_add(&arena_used, with_guard);
    if (arena_start() == NULL || offset + with_guard > MOCK_ALIAS) {
        return faro_fail_no_memory("the addresses of accelerator/mock");
    }
    if (mprotect(arena + MOCK_ALIAS + offset, in_pages(size), PROT_READ | PROT_WRITE) != 0) {
        return faro_fail_errno(errno, "cannot map the memory of accelerator/mock");
    }
    *data = arena + offset;
    return FARO_OK;
}

void faro_mock_free(void *module, faro_memory_kind_t kind, void *data, size_t size)
{
    (void)module;
    if (kind == FARO_MEMORY_PINNED) {
        free(data);
    } else if (map_nothing(faro_mock_resolve(data), in_pages(size)) == MAP_FAILED) {
        abort();
    }
}
