/*
 * One process's mapping of an arena, and what it counts for.
 *
 * The pages that a buffer of this process lies in are used memory. The kernel maps their neighbours
 * with them, so the rest of their slab counts as idle memory until it is trimmed. The caller holds
 * the module's lock.
 */
#ifndef FARO_MPE_SHM_ARENA_H
#define FARO_MPE_SHM_ARENA_H

#include "bitmap.h"

#include <faro/buffer_plugin.h>
#include <faro/segment.h>

typedef struct shm_slab {
    size_t used_pages;
    bool is_counted;   /* its other pages may be resident */
    bool is_populated; /* in the writer: all its pages exist */
    bool is_split;     /* it may not be mapped as a huge page */
} shm_slab_t;

/* All zeros is an arena that is closed. */
typedef struct shm_arena {
    faro_buffer_manager_t *buffers;
    faro_segment_t segment;
    size_t page_size;
    size_t slab_size;
    size_t num_slabs;
    shm_slab_t *slabs;
    bool gets_huge_pages; /* as far as is known */

    size_t used_pages;
    uint32_t end_of_use; /* no page from here on has ever been used */
    uint32_t first_free; /* no page before it is free */
    uint64_t *used;
    uint64_t *loans; /* see shm_peer_t */
} shm_arena_t;

static inline bool faro_shm_arena_is_open(const shm_arena_t *arena)
{
    return arena->slabs != NULL;
}

/* Takes the segment, whatever it returns. `slab_size` is a multiple of the page size. */
faro_status_t faro_shm_arena_open(faro_buffer_manager_t *buffers, faro_segment_t segment,
                                  size_t slab_size, shm_arena_t *arena);
/* What a peer has mapped stays as it is. */
void faro_shm_arena_close_if_unused(shm_arena_t *arena);
/* The same whatever is in use, once the buffer manager has gone. */
void faro_shm_arena_cleanup(shm_arena_t *arena);

/* The pages that hold these bytes. False unless there are some, and all lie in the arena. */
bool faro_shm_arena_locate(const shm_arena_t *arena, size_t offset, size_t size,
                           shm_pages_t *pages);

/* Finds the lowest pages in the first `slabs` that are neither used nor lent, and hold `size`. */
bool faro_shm_arena_find_free(shm_arena_t *arena, size_t size, size_t slabs, shm_pages_t *pages);
/* The bytes of the slabs that must be populated before these pages are written. */
size_t faro_shm_arena_unpopulated(const shm_arena_t *arena, shm_pages_t pages);
faro_status_t faro_shm_arena_populate(shm_arena_t *arena, shm_pages_t pages);

/* A buffer of this process begins to lie in the pages, or ceases to. */
void faro_shm_arena_use(shm_arena_t *arena, shm_pages_t pages);
void faro_shm_arena_release(shm_arena_t *arena, shm_pages_t pages);
/* The writer has these pages back. */
void faro_shm_arena_end_loan(shm_arena_t *arena, shm_pages_t pages);

/* Gives up idle memory, and returns how much of `amount` is left to find. */
size_t faro_shm_arena_trim(shm_arena_t *arena, size_t amount);

#endif
