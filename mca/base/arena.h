/* Small allocations that all end together, so that no failure has anything to undo. */
#ifndef FARO_MCA_BASE_ARENA_H
#define FARO_MCA_BASE_ARENA_H

#include <faro/status.h>

/* All zeros is an empty arena. */
typedef struct faro_arena {
    struct faro_arena_block *blocks;
} faro_arena_t;

/* Both return NULL, with the failure described, when memory is short. Bytes start as zeros. */
void *faro_arena_allocate(faro_arena_t *arena, size_t size);
char *faro_arena_format(faro_arena_t *arena, const char *format, ...) FARO_PRINTF(2, 3);

void faro_arena_release(faro_arena_t *arena);

#endif
