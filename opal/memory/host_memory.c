/*
 * Where host pools get their memory. Fresh huge pages fill three times as fast as small ones, so
 * blocks are cut one after another from large aligned mappings. Each is unmapped on its own, which
 * makes a freed byte stop being resident at once, whatever became of its neighbours.
 */
#include "opal/memory/host_memory.h"

#include "opal/topology/placement.h"
#include "opal/util/util.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define HUGE_PAGE (2 * FARO_MIB)
#define MAPPING_SIZE (32 * FARO_MIB)
#define SMALLEST_MAPPED (32 * FARO_KIB)
#define HEAP_SLACK (8 * FARO_MIB)

static size_t whole_pages(size_t size)
{
    return faro_align_up(size, (size_t)getpagesize());
}

static void unmap(char *start, size_t size)
{
    /* Splitting a mapping fails when the process has too many. The pages can still go. */
    if (size > 0 && munmap(start, size) != 0) {
        (void)madvise(start, size, MADV_DONTNEED);
    }
}

static faro_status_t map_aligned(const faro_host_memory_t *memory, size_t size, char **start)
{
    char *raw =
        mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (raw == MAP_FAILED) {
        faro_error_set_errno(errno, "out of memory: cannot map %zu bytes", size);
        return FARO_ERR_NO_MEMORY;
    }
    const size_t lead = faro_align_up((uintptr_t)raw, HUGE_PAGE) - (uintptr_t)raw;
    unmap(raw, lead);
    unmap(raw + lead + size, HUGE_PAGE - lead);
    *start = raw + lead;
    (void)madvise(*start, size, MADV_HUGEPAGE); /* a hint, which not every kernel knows */
    faro_placement_bind_memory(memory->placement, *start, size);
    return FARO_OK;
}

static faro_status_t cut(faro_host_memory_t *memory, size_t size, char **start)
{
    faro_status_t status = FARO_OK;
    pthread_mutex_lock(&memory->lock);
    if (size > (size_t)(memory->end - memory->next)) {
        char *mapping;
        status = map_aligned(memory, MAPPING_SIZE, &mapping);
        if (status == FARO_OK) {
            faro_host_memory_cleanup(memory);
            memory->next = mapping;
            memory->end = mapping + MAPPING_SIZE;
        }
    }
    if (status == FARO_OK) {
        *start = memory->next;
        memory->next += size;
    }
    pthread_mutex_unlock(&memory->lock);
    return status;
}

static faro_status_t allocate(void *arg, size_t size, void **data)
{
    if (size < SMALLEST_MAPPED) {
        return posix_memalign(data, 64, size) == 0 ? FARO_OK : faro_fail_no_memory("a buffer");
    }
    char *start = NULL;
    size = whole_pages(size);
    const faro_status_t status =
        size > MAPPING_SIZE / 4 ? map_aligned(arg, size, &start) : cut(arg, size, &start);
    *data = start;
    return status;
}

static void release(void *arg, void *data, size_t size)
{
    faro_host_memory_t *memory = arg;
    if (size >= SMALLEST_MAPPED) {
        unmap(data, whole_pages(size));
        return;
    }
    free(data);
    /* The pools free memory to stay within the limit, so the heap must not sit on it. */
    if (atomic_fetch_add(&memory->freed_to_heap, size) > HEAP_SLACK) {
        atomic_store(&memory->freed_to_heap, 0);
#ifdef __GLIBC__
        (void)malloc_trim(0);
#endif
    }
}

faro_allocator_t faro_host_memory_init(faro_host_memory_t *memory)
{
    *memory = (faro_host_memory_t){.lock = PTHREAD_MUTEX_INITIALIZER};
    return (faro_allocator_t){.struct_size = sizeof(faro_allocator_t),
                              .arg = memory,
                              .allocate = allocate,
                              .free = release};
}

void faro_host_memory_cleanup(faro_host_memory_t *memory)
{
    unmap(memory->next, (size_t)(memory->end - memory->next));
}
