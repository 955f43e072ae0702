/* An arena is a chain of heap blocks, one for each allocation, so sanitizers see every bound. */
#include "mca/base/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

struct faro_arena_block {
    struct faro_arena_block *next;
    max_align_t bytes[];
};

void *faro_arena_allocate(faro_arena_t *arena, size_t size)
{
    struct faro_arena_block *block = size <= SIZE_MAX / 2 ? calloc(1, sizeof *block + size) : NULL;
    if (block == NULL) {
        (void)faro_fail_no_memory("parameters and components");
        return NULL;
    }
    block->next = arena->blocks;
    arena->blocks = block;
    return block->bytes;
}

char *faro_arena_format(faro_arena_t *arena, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const int length = vsnprintf(NULL, 0, format, args);
    va_end(args);

    const size_t size = length < 0 ? SIZE_MAX : (size_t)length + 1;
    char *text = faro_arena_allocate(arena, size);
    if (text != NULL) {
        va_start(args, format);
        (void)vsnprintf(text, size, format, args);
        va_end(args);
    }
    return text;
}

void faro_arena_release(faro_arena_t *arena)
{
    while (arena->blocks != NULL) {
        struct faro_arena_block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
}
