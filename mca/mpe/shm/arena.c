/* Which pages of an arena are in use, and which may be resident. */
#include "arena.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define HUGE_PAGE ((size_t)2 << 20)
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* Linux 6.1 */
#endif
#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22 /* Linux 5.14 */
#endif

static bool is_writer(const shm_arena_t *arena)
{
    return arena->segment.fd >= 0;
}

static size_t pages_per_slab(const shm_arena_t *arena)
{
    return arena->slab_size / arena->page_size;
}

static shm_pages_t pages_of_slabs(const shm_arena_t *arena, size_t first, size_t end)
{
    return (shm_pages_t){(uint32_t)(first * pages_per_slab(arena)),
                         (uint32_t)(end * pages_per_slab(arena))};
}

/* The slabs that the pages touch are those from the first up to, but without, the second. */
static size_t first_slab(const shm_arena_t *arena, shm_pages_t pages)
{
    return pages.first / pages_per_slab(arena);
}

static size_t end_slab(const shm_arena_t *arena, shm_pages_t pages)
{
    return (pages.end + pages_per_slab(arena) - 1) / pages_per_slab(arena);
}

static size_t pages_in_slab(const shm_arena_t *arena, shm_pages_t pages, size_t number)
{
    const shm_pages_t slab = pages_of_slabs(arena, number, number + 1);
    return shm_min(pages.end, slab.end) - (pages.first > slab.first ? pages.first : slab.first);
}

/* None of the advice changes the contents, and a kernel may refuse any of it. */
static bool advise(const shm_arena_t *arena, shm_pages_t pages, int advice)
{
    return madvise(arena->segment.start + pages.first * arena->page_size,
                   shm_count(pages) * arena->page_size, advice) == 0;
}

static int page_size_advice(const shm_arena_t *arena)
{
    return arena->slab_size % HUGE_PAGE == 0 ? MADV_HUGEPAGE : MADV_NOHUGEPAGE;
}

static size_t idle_size(const shm_arena_t *arena, const shm_slab_t *slab)
{
    return slab->is_counted ? arena->slab_size - slab->used_pages * arena->page_size : 0;
}

faro_status_t faro_shm_arena_open(faro_buffer_manager_t *buffers, faro_segment_t segment,
                                  size_t slab_size, shm_arena_t *arena)
{
    const size_t page_size = (size_t)getpagesize();
    const size_t words = segment.size / page_size / SHM_WORD_BITS + 1;
    *arena = (shm_arena_t){.buffers = buffers,
                           .segment = segment,
                           .page_size = page_size,
                           .slab_size = slab_size,
                           .num_slabs = segment.size / slab_size,
                           .slabs = calloc(segment.size / slab_size, sizeof arena->slabs[0]),
                           .gets_huge_pages = slab_size % HUGE_PAGE == 0,
                           .used = calloc(words, sizeof arena->used[0]),
                           .loans = calloc(words, sizeof arena->loans[0])};
    if (arena->slabs == NULL || arena->used == NULL || arena->loans == NULL) {
        faro_shm_arena_cleanup(arena);
        return faro_fail_no_memory("an arena");
    }
    advise(arena, pages_of_slabs(arena, 0, arena->num_slabs), page_size_advice(arena));
    return FARO_OK;
}

void faro_shm_arena_cleanup(shm_arena_t *arena)
{
    faro_segment_close(&arena->segment);
    free(arena->slabs);
    free(arena->used);
    free(arena->loans);
    *arena = (shm_arena_t){0};
}

void faro_shm_arena_close_if_unused(shm_arena_t *arena)
{
    if (!faro_shm_arena_is_open(arena) || arena->used_pages > 0) {
        return;
    }
    size_t idle = 0;
    for (size_t i = 0; i < arena->num_slabs; i++) {
        idle += idle_size(arena, &arena->slabs[i]);
    }
    faro_memory_move(arena->buffers, idle, FARO_SPACE_IDLE, FARO_SPACE_ABSENT);
    faro_shm_arena_cleanup(arena);
}

bool faro_shm_arena_locate(const shm_arena_t *arena, size_t offset, size_t size, shm_pages_t *pages)
{
    if (size == 0 || offset >= arena->segment.size || size > arena->segment.size - offset) {
        return false;
    }
    *pages = (shm_pages_t){(uint32_t)(offset / arena->page_size),
                           (uint32_t)((offset + size - 1) / arena->page_size + 1)};
    return true;
}

bool faro_shm_arena_find_free(shm_arena_t *arena, size_t size, size_t slabs, shm_pages_t *pages)
{
    const uint32_t count = (uint32_t)((size + arena->page_size - 1) / arena->page_size);
    const uint32_t end = pages_of_slabs(arena, 0, slabs).end;
    if (arena->first_free >= end) {
        return false;
    }
    arena->first_free =
        shm_bitmap_find(arena->used, arena->loans, (shm_pages_t){arena->first_free, end}, false);
    for (uint32_t first = arena->first_free; count <= end - first;) {
        *pages = (shm_pages_t){first, first + count};
        const uint32_t taken = shm_bitmap_find(arena->used, arena->loans, *pages, true);
        if (taken == pages->end) {
            return true;
        }
        first = shm_bitmap_find(arena->used, arena->loans, (shm_pages_t){taken, end}, false);
    }
    return false;
}

/* From now on any page of the slab may be resident. */
static shm_slab_t *count_slab(shm_arena_t *arena, size_t number)
{
    shm_slab_t *slab = &arena->slabs[number];
    const shm_pages_t pages = pages_of_slabs(arena, number, number + 1);
    if (slab->is_counted) {
        return slab;
    }
    slab->is_counted = true;
    faro_memory_move(arena->buffers, idle_size(arena, slab), FARO_SPACE_ABSENT, FARO_SPACE_IDLE);
    if (slab->is_split) {
        slab->is_split = false;
        advise(arena, pages, page_size_advice(arena));
    }
    if (pages.end > arena->end_of_use) {
        arena->end_of_use = pages.end;
    }
    return slab;
}

size_t faro_shm_arena_unpopulated(const shm_arena_t *arena, shm_pages_t pages)
{
    size_t size = 0;
    for (size_t i = first_slab(arena, pages); i < end_slab(arena, pages); i++) {
        size += arena->slabs[i].is_populated ? 0 : arena->slab_size;
    }
    return size;
}

static faro_status_t populate_slab(shm_arena_t *arena, size_t number)
{
    shm_slab_t *slab = count_slab(arena, number);
    shm_pages_t rest = pages_of_slabs(arena, number, number + 1);
    for (shm_pages_t run; shm_bitmap_next_run(arena->used, arena->loans, false, &rest, &run);) {
        const faro_status_t status = faro_segment_populate(
            &arena->segment, run.first * arena->page_size, shm_count(run) * arena->page_size);
        if (status != FARO_OK) {
            return status;
        }
        /* For pages that are huge already, this only says so. */
        if (shm_count(run) == pages_per_slab(arena) && arena->slab_size % HUGE_PAGE == 0) {
            arena->gets_huge_pages = advise(arena, run, MADV_COLLAPSE);
        }
    }
    slab->is_populated = true;
    return FARO_OK;
}

faro_status_t faro_shm_arena_populate(shm_arena_t *arena, shm_pages_t pages)
{
    for (size_t i = first_slab(arena, pages); i < end_slab(arena, pages); i++) {
        const faro_status_t status =
            arena->slabs[i].is_populated ? FARO_OK : populate_slab(arena, i);
        if (status != FARO_OK) {
            return status;
        }
    }
    return FARO_OK;
}

void faro_shm_arena_use(shm_arena_t *arena, shm_pages_t pages)
{
    for (size_t i = first_slab(arena, pages); i < end_slab(arena, pages); i++) {
        count_slab(arena, i)->used_pages += pages_in_slab(arena, pages, i);
    }
    shm_bitmap_fill(arena->used, pages, true);
    arena->used_pages += shm_count(pages);
    faro_memory_move(arena->buffers, shm_count(pages) * arena->page_size, FARO_SPACE_IDLE,
                     FARO_SPACE_USED);
}

void faro_shm_arena_release(shm_arena_t *arena, shm_pages_t pages)
{
    for (size_t i = first_slab(arena, pages); i < end_slab(arena, pages); i++) {
        count_slab(arena, i)->used_pages -= pages_in_slab(arena, pages, i);
    }
    shm_bitmap_fill(arena->used, pages, false);
    arena->used_pages -= shm_count(pages);
    arena->first_free = (uint32_t)shm_min(arena->first_free, pages.first);
    faro_memory_move(arena->buffers, shm_count(pages) * arena->page_size, FARO_SPACE_USED,
                     FARO_SPACE_IDLE);
}

/* The pages still exist if they have been unmapped, and the reader no longer counts them. */
void faro_shm_arena_end_loan(shm_arena_t *arena, shm_pages_t pages)
{
    for (size_t i = first_slab(arena, pages); i < end_slab(arena, pages); i++) {
        count_slab(arena, i);
    }
    shm_bitmap_fill(arena->loans, pages, false);
    arena->first_free = (uint32_t)shm_min(arena->first_free, pages.first);
}

static void free_unneeded_pages(const shm_arena_t *arena, shm_pages_t rest)
{
    for (shm_pages_t run; shm_bitmap_next_run(arena->used, arena->loans, false, &rest, &run);) {
        faro_segment_evict(&arena->segment, run.first * arena->page_size,
                           shm_count(run) * arena->page_size);
    }
}

static void advise_runs(const shm_arena_t *arena, shm_pages_t rest, bool is_used, int advice)
{
    for (shm_pages_t run; shm_bitmap_next_run(arena->used, arena->used, is_used, &rest, &run);) {
        advise(arena, run, advice);
    }
}

/* A fault on a page that is in use would map its neighbours again. So those pages are mapped here,
 * one by one, before the others are unmapped. */
static void unmap_unused_pages(const shm_arena_t *arena, shm_slab_t *slab, shm_pages_t pages)
{
    if (slab->used_pages == 0) {
        advise(arena, pages, MADV_DONTNEED);
        return;
    }
    slab->is_split = true;
    advise(arena, pages, MADV_NOHUGEPAGE);
    advise(arena, pages, MADV_DONTNEED);
    advise_runs(arena, pages, true, MADV_POPULATE_READ);
    advise_runs(arena, pages, false, MADV_DONTNEED);
}

size_t faro_shm_arena_trim(shm_arena_t *arena, size_t amount)
{
    if (!faro_shm_arena_is_open(arena)) {
        return amount;
    }
    /* The highest first, since blocks are cut from the lowest. */
    for (size_t i = arena->end_of_use / pages_per_slab(arena); i > 0 && amount > 0; i--) {
        shm_slab_t *slab = &arena->slabs[i - 1];
        const shm_pages_t pages = pages_of_slabs(arena, i - 1, i);
        const size_t idle = idle_size(arena, slab);
        if (idle == 0) {
            continue;
        }
        if (is_writer(arena)) {
            free_unneeded_pages(arena, pages);
        }
        unmap_unused_pages(arena, slab, pages);
        slab->is_counted = slab->is_populated = false;
        faro_memory_move(arena->buffers, idle, FARO_SPACE_IDLE, FARO_SPACE_ABSENT);
        amount -= shm_min(amount, idle);
    }
    return amount;
}
